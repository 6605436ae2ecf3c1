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
from tests.robust.test_trimmed import sample

seeds = pytest.mark.parametrize("seed", range(10))


@seeds
def test_the_sampler_agrees_with_the_sum_over_all_subsets(seed):
    X, y = sample(seed, 40, 6)
    lengths = np.r_[1, 1, 1, 1, 0.5, 0.7] if seed % 2 else np.ones(6)
    X, y = X * lengths / np.linalg.norm(X, axis=0), y / np.linalg.norm(y)
    favour, harmonic = lengths**4 / np.mean(lengths**4), (1 / np.arange(1, 8)).sum()
    sampled = sparse_posterior(X.T.copy(), y, 40.0, 20_000)
    subsets = [list(each) for k in range(7) for each in combinations(range(6), k)]

    def enumerated(ridge):
        logs, slopes = [], []
        for subset in subsets:
            A = X[:, subset]
            cov = np.eye(40) + A @ A.T / ridge
            fitted, prior = np.linalg.solve(cov, y), -log(comb(6, len(subset)))
            prior += np.log(favour[subset]).sum() - log((len(subset) + 1) * harmonic)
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


def test_spiky_columns_do_not_patch_single_errors():
    """Each training row has a column that spikes on it alone, and on some of the new rows."""
    errors = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        spikes = np.r_[np.eye(50), 3.0 * (rng.random((200, 50)) < 0.05)]
        X = np.c_[rng.normal(size=(250, 30)), spikes + 0.02 * rng.normal(size=(250, 50))]
        D = with_ones(X, 2 * X[:, 0] + rng.standard_t(3, 250))
        theta = ModelAverage(D[:50], 1, np.ones(50), 50.0).theta
        errors.append(np.mean((D[50:, :-1] @ theta - 2 * X[50:, 0]) ** 2))
    assert np.mean(errors) < 3  # the noise's variance; measured by their SDs, they give 19
