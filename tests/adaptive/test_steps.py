"""The building blocks, against brute force and closed forms."""

from itertools import combinations
from math import comb, log

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp, softmax

from robustreg.adaptive.averaging import ModelAverage
from robustreg.adaptive.sparse import sparse_posterior
from robustreg.numerics.linalg import with_ones
from robustreg.robust.studentized import deleted
from robustreg.robust.subsets import held_out, select, whitener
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


@seeds
def test_the_sampler_agrees_with_the_sum_over_all_subsets(seed):
    X, y = sample(seed, 40, 6)
    X, y = X / np.linalg.norm(X, axis=0), y / np.linalg.norm(y)
    sampled = sparse_posterior(X.T.copy(), y, 40.0, 20_000)
    subsets = [list(each) for k in range(7) for each in combinations(range(6), k)]

    def enumerated(ridge):
        logs, slopes = [], []
        for subset in subsets:
            A = X[:, subset]
            cov = np.eye(40) + A @ A.T / ridge
            fitted, prior = np.linalg.solve(cov, y), -log(7 * comb(6, len(subset)))
            logs.append(prior - np.linalg.slogdet(cov)[1] / 2 - 20 * log(y @ fitted))
            slopes.append(np.bincount(np.array(subset, int), A.T @ fitted / ridge, 6))
        return logsumexp(logs), softmax(logs), np.array(slopes)

    likeliest = max(map(enumerated, np.geomspace(0.01, 0.25, 8)), key=lambda each: each[0])
    evidence, chances, slopes = likeliest
    assert sampled.evidence == pytest.approx(evidence, abs=0.6)
    assert_allclose(sampled.mean, chances @ slopes, atol=0.03)
    assert_allclose(sampled.inclusion, chances @ (slopes != 0), atol=0.08)


@seeds
def test_unshrunken_average_is_weighted_least_squares(seed):
    X, y = sample(seed)
    u, D = np.random.default_rng(seed).uniform(0.1, 3, 30), with_ones(X, y)
    average, expected = ModelAverage(D, 2, u, u.sum(), shrink=False), sm.WLS(y, D[:, :-1], u).fit()
    assert_allclose(average.theta, expected.params)
    root = average.fit.root()
    assert_allclose(root @ root.T, expected.normalized_cov_params, atol=1e-12)
