"""The cell model against the normal distribution's closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from robustreg.robust.cells import estimate, fit_cell_model, related_blocks, search
from robustreg.robust.cells_glance import deserves_a_look
from robustreg.robust.cells_margins import Margins
from robustreg.robust.cells_swaps import find_swaps


def autoregressive(q, rho=0.8):
    return rho ** np.abs(np.subtract.outer(range(q), range(q)))


def conditional(covariance, row, wanted, given):
    slopes = np.linalg.solve(covariance[np.ix_(given, given)], covariance[np.ix_(given, wanted)]).T
    left = covariance[np.ix_(wanted, wanted)] - slopes @ covariance[np.ix_(given, wanted)]
    return slopes @ row[given], left


@pytest.mark.parametrize("seed", range(4))
def test_the_search_ends_where_just_the_cells_past_their_limit_are_aside(seed):
    rng, q = np.random.default_rng(seed), 7
    covariance = np.cov(rng.normal(size=(q, q)) @ rng.normal(size=(q, 30)))
    U = rng.multivariate_normal(np.zeros(q), covariance, 40)
    U += (rng.random(U.shape) < 0.15) * rng.normal(0, 20, U.shape)
    limits = rng.choice([0, 3.0, np.inf], U.shape, p=[0.1, 0.8, 0.1])
    w, slopes = rng.random(40), rng.normal(size=U.shape)
    found, total = search(U, np.linalg.inv(covariance), limits, w, slopes), np.zeros((q, q))
    for i, row in enumerate(U):
        aside, kept = np.flatnonzero(found.aside[i]), np.flatnonzero(~found.aside[i])
        for j in range(q):
            (mean,), ((variance,),) = conditional(covariance, row, [j], kept[kept != j])
            assert found.departures[i, j] == pytest.approx(row[j] - mean, abs=1e-7)
            assert found.variances[i, j] == pytest.approx(variance)
            assert found.aside[i, j] == (abs(row[j] - mean) > limits[i, j] * np.sqrt(variance))
        C = conditional(covariance, row, aside, kept)[1]
        total[np.ix_(aside, aside)] += w[i] * C
        assert found.added[i] == pytest.approx(slopes[i, aside] @ C @ slopes[i, aside])
    assert_allclose(found.total, total, atol=1e-8)


def test_em_finds_the_maximum_likelihood_estimate_of_a_monotone_pattern():
    """With x complete, the likelihood factors into x's and that of the regression of z on x."""
    rng, n = np.random.default_rng(0), 4000
    x, z = rng.multivariate_normal([0, 0], autoregressive(2), n).T
    seen = x < 0.5
    U = np.c_[x, np.where(seen, z, np.nan)]
    mean, covariance = estimate(U, np.zeros(U.shape, dtype=bool), np.ones(n))
    slope, intercept = np.polyfit(x[seen], z[seen], 1)
    noise = np.var(z[seen] - slope * x[seen])
    assert_allclose(mean, [x.mean(), intercept + slope * x.mean()], atol=3e-3)
    assert_allclose(covariance[1], [slope * x.var(), noise + slope**2 * x.var()], atol=3e-3)


def test_em_is_not_moved_by_bad_cells():
    rng, truth = np.random.default_rng(1), autoregressive(6)
    clean = rng.multivariate_normal(np.zeros(6), truth, 3000)
    U = clean + 15 * (rng.random(clean.shape) < 0.08)
    mean, covariance = estimate(U, np.ones(U.shape, dtype=bool), np.ones(3000))
    assert_allclose(mean, clean.mean(axis=0), atol=0.02)
    assert_allclose(covariance, np.cov(clean.T), atol=0.04)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_lognormal_column_becomes_normal_and_keeps_its_moments(sign):
    z = stats.norm.ppf((np.arange(4001) + 0.5) / 4001)
    table = (7 + sign * 3 * np.exp(0.6 * z))[:, None]
    margins = Margins.of(table)
    assert margins.skew[0] == pytest.approx(sign * 0.6, abs=0.005)
    inside = (z > -1.5) & (z < 2)
    assert_allclose(margins.scaled(table)[inside, 0], sign * z[inside], atol=0.01)
    back = margins.moments(margins.scaled(table)[:, 0], np.zeros(4001))[0]
    assert_allclose(back, table[:, 0], rtol=1e-9, atol=1e-9)
    mean, sd = margins.moments(np.zeros(1), np.array([0.25]))
    truth = stats.lognorm(0.3, scale=3)
    assert_allclose([sign * (mean[0] - 7), sd[0]], [truth.mean(), truth.std()], rtol=0.01)


def test_indicators_and_the_usual_values_of_tied_columns_are_never_doubted():
    rng = np.random.default_rng(0)
    spike = np.where(rng.random(300) < 0.7, 0, rng.uniform(10, 30, 300))
    table = np.c_[np.arange(300) < 4, spike, rng.integers(1, 4, 300)].astype(float)
    table[0, 1:] = 500
    assert_array_equal(np.argwhere(Margins.of(table).doubtable(table)), [[0, 1], [0, 2]])


def test_blocks_gather_the_related_columns():
    rng = np.random.default_rng(0)
    family = rng.permutation(60) % 3
    U = 0.9 * rng.normal(size=(60, 3))[:, family] + 0.4 * rng.normal(size=(60, 60))
    assert sorted(tuple(set(family[block])) for block in related_blocks(U)) == [(0,), (1,), (2,)]


def test_filled_gaps_have_the_variance_that_the_model_states():
    rng, n, slopes = np.random.default_rng(2), 3000, np.array([2.0, -1, 1, 3])
    clean = 50 + 4 * rng.multivariate_normal(np.zeros(4), autoregressive(4), n)
    gaps = rng.random(clean.shape) < 0.2
    table = np.where(gaps, np.nan, clean)
    model = fit_cell_model(table, rng.normal(size=n), np.ones(n))
    cells = model.find(table, np.inf)
    errors = np.bincount(cells.rows, (clean[gaps] - cells.expected) * slopes[cells.columns], n)
    variances = model.added_variance(table, cells, cells.sd * slopes[cells.columns])
    touched = gaps.any(axis=1)
    assert not variances[~touched].any()
    assert 0.85 < np.mean(errors[touched] ** 2 / variances[touched]) < 1.1


@pytest.mark.parametrize("shape", [(30, 2), (100, 15), (3000, 4), (40, 600)])
def test_normal_data_seldom_get_a_closer_look_and_spoilt_data_always(shape):
    clean, spoilt, ones = [], [], np.ones(shape[0])
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=shape) + rng.normal(size=(shape[0], 1))
        y = X[:, 0] + X[:, 1] + rng.normal(size=shape[0])
        clean.append(deserves_a_look(X, y, ones))
        X.flat[::19] += 15
        spoilt.append(deserves_a_look(X, y, ones))
    assert sum(clean) <= 2 and all(spoilt)


def test_the_plane_on_expected_values_undoes_swapped_cells():
    rng, n = np.random.default_rng(0), 20_000
    clean = rng.normal(size=(n, 1)) + 0.5 * rng.normal(size=(n, 4))
    slopes, w, doubtable = np.array([2.0, -1, 0, 1]), np.ones(n), np.ones((n, 4), dtype=bool)
    y = clean @ slopes + rng.normal(size=n)
    X = np.where(rng.random((n, 4)) < 0.04, rng.permuted(clean, axis=0), clean)
    swaps = find_swaps(X, doubtable, y, w, Margins.of(X))
    assert 0.03 < swaps.rate < 0.055
    assert np.abs(np.linalg.lstsq(X, y)[0] - slopes).max() > 0.3
    assert np.abs(swaps.plane(X, doubtable, y, w)[1] - slopes).max() < 0.08
    # The same table is no fault if the response follows it as recorded.
    assert find_swaps(X, doubtable, X @ slopes + rng.normal(size=n), w, Margins.of(X)) is None
