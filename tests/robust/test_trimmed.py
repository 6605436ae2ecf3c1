"""Trimmed fits and their loops, against brute force and closed forms."""

from itertools import combinations
from math import log

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from scipy.linalg import null_space

from robustreg.numerics.linalg import with_ones
from robustreg.robust.studentized import deleted
from robustreg.robust.subsets import held_out, select, settle, whitener
from robustreg.robust.trimmed import robust_distances, trimmed_regression

seeds = pytest.mark.parametrize("seed", range(10))


def sample(seed, n=30, p=3):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    return X, X[:, 0] + rng.standard_t(3, n)


@seeds
def test_weighted_selection_is_the_quantile_of_repeated_values(seed):
    rng = np.random.default_rng(seed)
    values, counts = rng.normal(size=25).round(1), rng.integers(0, 4, 25)
    for share in (0.1, 0.5, 0.75):
        expected = np.quantile(values.repeat(counts), share, method="averaged_inverted_cdf")
        assert select(values, 1.0 * counts, share) == pytest.approx(expected)


@seeds
def test_studentised_errors_match_statsmodels(seed):
    (X, y), w = sample(seed), np.ones(30)
    fit = sm.OLS(y, with_ones(X)).fit()
    influence = fit.get_influence()
    D = with_ones(X, y)
    errors, leverages, rss, df = held_out(D, w, whitener(D, w, np.zeros(5)))
    assert_allclose(errors / np.sqrt(rss / df), influence.resid_studentized_internal)
    assert_allclose(leverages, influence.hat_matrix_diag)
    assert_allclose(deleted(errors, w, rss, df, 0.0), influence.resid_studentized_external)


def test_trimmed_regression_is_near_the_optimum_over_all_subsets():
    def objective(residuals):
        return np.sort(residuals**2)[:8].sum()

    ratios = []
    for seed in range(20):
        X, y = sample(seed, 13, 1)
        A, fits = with_ones(X), map(list, combinations(range(13), 8))
        best = min(objective(y - A @ np.linalg.lstsq(A[rows], y[rows])[0]) for rows in fits)
        ratios.append(objective(trimmed_regression(X, y, np.ones(13)).residuals) / best)
    assert min(ratios) > 1 - 1e-9 and np.median(ratios) < 1 + 1e-9 and np.mean(ratios) < 1.1


def test_robust_distances_are_chi_squared_and_expose_a_cluster():
    X = sample(0, 2000, 4)[0]
    X[:400] += [5, -5, 0, 0]
    squared = robust_distances(X, np.ones(2000)) ** 2
    assert (squared[:400] > stats.chi2.ppf(0.975, 4)).mean() > 0.95
    clean = robust_distances(X[400:], np.ones(1600)) ** 2
    assert stats.kstest(clean, "chi2", (4,)).statistic < 0.03


@pytest.mark.parametrize("gap", [1.0, 1e-4, 1e-8, 0.0])
def test_the_whitener_is_least_squares_at_any_condition_number(gap):
    X, y = sample(0, 40, 3)
    twin = np.c_[X[:, :2], X[:, 0] + gap * X[:, 2]]
    T = whitener(D := with_ones(twin, y), np.ones(40), np.zeros(5))
    expected = sm.OLS(y, with_ones(X if gap else X[:, :2])).fit().resid
    assert_allclose(D @ T[-1] / T[-1, -1], expected, atol=1e-6)


@seeds
@pytest.mark.parametrize("signal", [0, 100])
def test_settling_gives_the_ridge_marginal_likelihood_near_its_peak(seed, signal):
    X, y = sample(seed, 25, 6)
    y += signal * X.sum(axis=1)
    kept, penalty = np.ones(25), np.r_[0, np.full(6, 1e-9), 0]
    cost = settle(with_ones(X, y), np.ones(25), kept, penalty, 1, (99.0, 99.0), 1e-9)[-1]
    contrasts = null_space(np.ones((1, 25)))
    Z, v = contrasts.T @ X, y @ contrasts

    def exact(ridge):
        shape = np.eye(24) + Z @ Z.T / ridge
        cov = shape * (v @ np.linalg.solve(shape, v)) / 24
        return log(25) / 2 - stats.multivariate_normal(cov=cov).logpdf(v)

    assert cost == pytest.approx(exact(penalty[1]))
    assert cost < min(map(exact, np.geomspace(1e-6, 1e4, 100))) + 0.25
