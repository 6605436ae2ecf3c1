import numpy as np
import pytest
from numpy.testing import assert_allclose

import r_bridge
import robustreg as rr
from r_bridge.checks import largest_angle
from tests.reduction.ldr_reference import CASES, load, recorded, run_ldr


@pytest.mark.parametrize("source", ["recorded", pytest.param("live", marks=pytest.mark.ldr)])
@pytest.mark.parametrize("case", CASES)
def test_pfc_agrees_with_ldr(case, source):
    theirs = recorded()[case] if source == "recorded" else run_ldr(case)
    data, structure, *basis = CASES[case]
    X, y = load(data, basis[0])
    (n, p), aniso = X.shape, structure == "aniso"
    ours = rr.PFC(2, structure, *basis, standardize=False).fit(X, y)
    first = rr.PFC(1, structure, *basis, standardize=False).fit(X, y)

    assert largest_angle(ours.components_, np.array(theirs["components"])) < 1e-8
    # By default ldr stops iterating "aniso" at a change of 1e-3.
    angle = largest_angle(first.components_, np.array(theirs["default_components"]))
    assert angle < (1e-3 if aniso else 1e-8)

    divisor = n / (n - 1)  # ldr's covariances divide by n - 1
    loglik = np.array(theirs["loglik"]) + (not aniso) * n * p / 2 * np.log(divisor)
    valid = slice(int(aniso), None)  # ldr's "aniso" is wrong at d = 0
    assert_allclose(ours.dimensions_["loglik"].to_numpy()[valid], loglik[valid], rtol=1e-9)
    assert ours.dimensions_["n_parameters"].tolist() == theirs["n_parameters"]
    eigenvalues = ours.eigenvalues_ * (1 if structure == "unstr" else divisor)
    assert_allclose(eigenvalues, theirs["eigenvalues"], rtol=1e-7)
    row = ours.error_covariance_[0] * (1 if aniso else divisor)
    assert_allclose(row, theirs["covariance_row"], rtol=1e-7)
    assert_allclose(ours.screen(1)["F"].sort_index(), theirs["screening_F"], atol=1e-5)


def test_the_record_is_from_ldr_1_3_3():
    assert recorded()["versions"]["ldr"] == "1.3.3"


@pytest.mark.ldr
def test_the_faults_that_the_manual_lists_are_ldrs():
    X, y = load("curved", "poly")
    assert np.abs(r_bridge.bf(np.arange(9.0), "fourier")).max() < 1e-12
    grid = np.linspace(0, 1, 300)
    assert np.abs(np.diff(r_bridge.bf(grid, "pcont", 1, 3), axis=0)).max() > 0.3
    theirs = r_bridge.pfc(X, y, structure="aniso", all_dimensions=True).dimensions
    independent = -len(y) / 2 * np.log(2 * np.pi * np.e * X.var(axis=0)).sum()
    assert rr.PFC(structure="aniso").fit(X, y).dimensions_["loglik"][0] == pytest.approx(
        independent
    )
    assert theirs["loglik"][0] > independent + 10
    with pytest.raises(r_bridge.RError, match="objfun"):
        r_bridge.pfc(X, y, 1, structure="unstr2")
