"""EQSVR is not convex, so it is held to descent, stationarity and the published algorithm."""

import numpy as np
import pytest
from scipy.optimize import lsq_linear

import robustreg as rr
from tests.estimators.oracles import bounded_objective, gram, published_eqsvr

PAPER = {"C": 0.2, "steepness": 0.5, "tau": 0.7, "penalize_intercept": True, "standardize": False}


def contaminated(seed, n=40, p=4):
    rng = np.random.default_rng(seed)
    X = 0.6 * rng.normal(size=(n, p)) + 0.8 * rng.normal(size=(n, 1))
    y = X.sum(axis=1) / np.sqrt(p) + rng.normal(size=n)
    y[: n * (seed % 4) // 10] += 10
    return X, y


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(("C", "penalized"), [(0.2, True), (20, True), (5, False)])
def test_descends_to_a_stationary_point(seed, kernel, C, penalized):
    X, y = contaminated(seed, n=80)
    changes = {"C": C, "penalize_intercept": penalized, "kernel": kernel, "gamma": 0.2}
    model = rr.EQSVR(**PAPER | changes).fit(X, y)
    history, r = model.objective_history_, y - model.predict(X)
    assert len(history) > 1 and np.all(np.diff(history) <= 1e-8 * history[0])

    # Stationary: the fit is K a for slopes a of the loss, which are free only at its kink.
    K = gram(kernel, X, X, 0.2) + penalized
    fitted = model.predict(X) - (0 if penalized else model.intercept_)
    kink = np.abs(r) < 1e-6
    a = C / 4 / np.cosh(np.maximum(r, -0.7 * r) / 4) ** 2 * np.where(r > 0, 1, -0.7) * ~kink
    if not penalized:
        K, fitted = np.vstack([K, np.ones(80)]), np.r_[fitted, 0]
    if kink.any():
        a[kink] = lsq_linear(K[:, kink], fitted - K @ a, (-0.7 * C / 4, C / 4), "bvls").x
    np.testing.assert_allclose(K @ a, fitted, atol=1e-5 * C)
    loss = C * np.tanh(np.maximum(r, -0.7 * r) / 4).sum()
    assert history[-1] == pytest.approx(a @ fitted[:80] / 2 + loss, rel=1e-5)


def test_ends_no_higher_than_the_published_algorithm_on_average():
    gaps = []
    for seed in range(12):
        X, y = contaminated(seed)
        Z, model = np.c_[X, np.ones(len(y))], rr.EQSVR(**PAPER).fit(X, y)
        thetas = np.r_[model.coef_, model.intercept_], published_eqsvr(Z, y, 0.2, 0.5, 0.7)
        ours, theirs = (bounded_objective(theta, Z, y, 0.2, 0.5, 0.7) for theta in thetas)
        gaps.append(ours - theirs)
    assert np.mean(gaps) <= 1e-9
    assert np.median(np.abs(gaps)) < 1e-7  # the oracle does solve the same problem


def test_tau_sets_the_quantile():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(4000, 1)), rng.normal(size=4000)
    shares = [
        np.mean(y < rr.EQSVR(C=1, steepness=0.1, tau=tau).fit(X, y).predict(X)) for tau in (1, 0.25)
    ]
    np.testing.assert_allclose(shares, [0.5, 0.8], atol=0.02)
