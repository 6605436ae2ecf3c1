"""Least squares equals lm, estimatr, sandwich and fixest."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import robustreg as rr
from benchmarks.from_r import read_frame
from tests.inference.r_reference import CASES, STORED, data, live

SOURCES = ["stored", pytest.param("live", marks=pytest.mark.r)]


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("case", CASES)
def test_estimates_errors_and_degrees_of_freedom(case, source):
    name, formula, options, _ = CASES[case]
    table = rr.fit(formula, data(name).sample(frac=1, random_state=0), "ols", **options).table()
    if case == "CR2, dummies":  # R keeps the terms' order
        table = table.iloc[np.argsort(table.index.str.startswith("factor"), kind="stable")]
    expected = np.reshape(
        (live() if source == "live" else json.loads(STORED.read_text()))[case], (-1, len(table))
    )
    assert_allclose([table.estimate, table.se], expected[:2], rtol=1e-6)
    if len(expected) > 2:
        assert_allclose(
            table.upper - table.estimate, stats.t.ppf(0.975, expected[2]) * expected[1], rtol=1e-6
        )


@pytest.mark.r
def test_whole_number_weights_are_relative():
    schools = read_frame("CASchools", "AER")
    for weights in (schools.students, schools.students + 1e-6, schools.students / 1e4):
        result = rr.fit("read ~ income", schools, "ols", weights=weights)
        assert result.bse["income"] == pytest.approx(0.0896998479, rel=1e-6)


@pytest.mark.r
@pytest.mark.parametrize("terms", ["beertax + state + C(year)", "beertax | state + year"])
def test_cluster_bootstrap_beside_fixed_effects(terms):
    """sandwich's vcovBS gives 0.376."""
    panel, formula = read_frame("Fatalities", "AER"), f"fatal / pop * 1e4 ~ {terms}"
    classical = rr.fit(formula, panel, "ols", groups="state")
    assert classical.bootstrap(400).se["beertax"] == pytest.approx(0.376, rel=0.1)
    assert classical.bse["beertax"] == pytest.approx(0.376, rel=0.02)
    default = rr.fit(formula, panel, groups="state")
    assert 0.25 < default.bootstrap(100).se["beertax"] < 0.45
