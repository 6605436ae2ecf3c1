"""Conjugate gradients against the normal equations and the exact Newton solver."""

import numpy as np
import pytest

import robustreg as rr
from robustreg.solvers import conjugate, starts, twins
from robustreg.solvers.kernels import Kernel, dense_space


def sample(seed, n=320, p=8):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    y = np.sin(X[:, 0]) + X[:, 1] + 0.3 * rng.standard_t(2, n)
    return X, y, np.where(rng.random(n) < 0.1, 1e-9, rng.uniform(0.3, 3, n))


def test_ridge_residuals_solve_the_normal_equations():
    X, y, w = sample(0, n=900)
    K, ones = Kernel("rbf", 0.002)(X, X), np.ones((len(y), 1))
    system = np.block([[K + np.diag(1 / (3 * w)), ones], [ones.T, np.zeros((1, 1))]])
    *x, b = np.linalg.solve(system, np.append(y, 0))
    assert conjugate.ridge_residuals(K, y, w, 3, 1e-10) == pytest.approx(y - K @ x - b, abs=1e-7)
    assert conjugate.ridge_residuals(Kernel("rbf", 0.1)(X, X), y, w, 1e6, 1e-10) is None


@pytest.mark.parametrize(
    ("gamma", "alphas", "weights"),
    [(0.003, [10, 1e-3], [0.1, 10]), (1.0, [10, 1e-7], [0.1, 10]), (0.003, [1e-3], [0.5])],
)
def test_twin_bounds_are_those_of_the_exact_solver(gamma, alphas, weights):
    X, y, w = sample(1)
    space = dense_space(Kernel("rbf", gamma), X)
    grid = {"alpha": alphas, "C": weights, "delta": [1.345, 0.1], "epsilon": [0.0, 0.2]}
    loss = twins.Twin({name: np.array(values) for name, values in grid.items()})
    found, exact = loss._iterated(space, y, w, 1e-9), loss._factorised(space, y, w, 1.0, 1e-10)
    new = space.embed(sample(2)[0]).T
    for ours, theirs in (found, exact), (found.half_width, exact.half_width):
        expected = theirs.coef @ new + theirs.intercept[:, None]
        assert ours.coef @ new + ours.intercept[:, None] == pytest.approx(expected, abs=1e-5)


def test_a_tiny_alpha_meets_the_optimality_conditions():
    """Given which residuals lie on which piece of the loss, least squares gives theta."""
    X, y, w = sample(1)
    K, alphas, C, cap = Kernel("rbf", 0.003)(X, X), np.array([1e-7, 1e-5]), 10.0, 3.0
    settings = alphas, np.full(2, C), np.full(2, cap)
    answers, _ = conjugate.huber_bounds(K, w, np.array([y, y]), *settings, 1e-9)
    Z = np.column_stack([K * np.sqrt(w), np.ones(len(y))])
    for alpha, answer in zip(alphas, answers, strict=True):
        fitted = K @ answer[:-1] + answer[-1]
        capped = C * (y - fitted) < -cap
        root = np.sqrt(w * (1 + C * ((y < fitted) & ~capped)))
        stacked = np.vstack([Z * root[:, None], np.sqrt(alpha) * np.eye(len(y) + 1)])
        theta = np.linalg.lstsq(stacked, np.r_[root * (y - cap * capped), np.zeros(len(y) + 1)])[0]
        assert fitted == pytest.approx(Z @ theta, abs=1e-6)


@pytest.mark.parametrize("gamma", ["auto", 0.5])
def test_tuning_and_falling_back_give_the_exact_fit(gamma, monkeypatch):
    X, y, _ = sample(3, n=400, p=60)
    model = rr.RHNTSVR(kernel="rbf", gamma=gamma, alpha=[1.0, 1e-3])
    found = model.fit(X, y).fit_
    monkeypatch.setattr(twins, "_MANY_ROWS", np.inf)
    exact = model.fit(X, y).fit_
    assert found.params == exact.params
    assert found.cv_results["score"] == pytest.approx(exact.cv_results["score"], rel=1e-4)
    assert found.predict(X) == pytest.approx(exact.predict(X), abs=1e-6)


def test_a_search_on_many_columns_has_the_scores_of_the_exact_solver(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 40)) + rng.normal(size=(200, 1))
    y = X[:, :5].sum(axis=1) + rng.standard_t(3, 200)
    exact = rr.RHNTSVR(reweight=False).fit(X, y).cv_results_["score"]
    monkeypatch.setattr(starts, "_MANY_FEATURES", 40)
    iterated = rr.RHNTSVR(reweight=False).fit(X, y).cv_results_["score"]
    assert iterated == pytest.approx(exact, rel=1e-4) and (iterated != exact).all()
