"""The average over priors, against brute force and closed forms."""

from itertools import combinations
from math import comb, log

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

from robustreg.adaptive.averaging import ModelAverage
from robustreg.adaptive.sparse import sparse_posterior
from robustreg.numerics.linalg import with_ones

seeds = pytest.mark.parametrize("seed", range(10))


def sample(seed, n=30, p=3):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    return X, X[:, 0] + rng.standard_t(3, n)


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
