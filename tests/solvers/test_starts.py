"""A warm start shortens the way to the solver's answer, and leaves the answer as it is."""

import numpy as np
import pytest

import robustreg as rr
from robustreg.solvers import starts
from robustreg.solvers.losses import minimise, problems
from robustreg.solvers.newton import ATTAINABLE
from robustreg.solvers.resistant import resistant_weights
from robustreg.solvers.spaces import Space


@pytest.mark.parametrize("free", [True, False])
@pytest.mark.parametrize(
    ("C", "tube", "noise"), [(100, 0, 1), (0.01, 0.2, 1), (1, 0.1, 1), (100, 0, 0), (1e4, 0, 1e-4)]
)
def test_the_answer_is_that_of_a_cold_start(C, tube, noise, free, monkeypatch):
    rng = np.random.default_rng(0)
    M, w = rng.normal(size=(100, 300)) + rng.normal(size=300), rng.uniform(0.2, 3, 300)
    M[5], M[6] = M[4], 0
    y = M[:5].sum(axis=0) + noise * rng.normal(size=300) + 1e4 * (rng.random(300) < 0.05)
    arguments = M, False, y, w, problems((C, 2 * C), (tube, tube)), 1e-9, free
    cold = minimise(*arguments)
    monkeypatch.setattr(starts, "_MANY_FEATURES", 100)
    warm = minimise(*arguments)
    assert warm.converged
    allowed = 10 * ATTAINABLE if C > 1e3 else 1e-6  # under such a C, neither start reaches 1e-9
    assert warm.coef == pytest.approx(cold.coef, abs=allowed)
    assert warm.intercept == pytest.approx(cold.intercept, abs=allowed)
    assert noise < 1 or warm.steps < cold.steps


def test_a_bounded_loss_descends_to_the_same_point(monkeypatch):
    rng = np.random.default_rng(1)
    M = rng.normal(size=(100, 300))
    y = M[:5].sum(axis=0) + rng.normal(size=300) + 15 * (rng.random(300) < 0.1)
    arguments = M, False, y, np.ones(300), problems((0.05, 0.05), bend=0.25)
    cold = minimise(*arguments)
    monkeypatch.setattr(starts, "_MANY_FEATURES", 100)
    warm = minimise(*arguments)
    assert warm.converged and np.all(np.diff(warm.history) <= 1e-8 * warm.history[0])
    assert warm.coef == pytest.approx(cold.coef, abs=1e-6)


@pytest.mark.parametrize("free", [True, False])
@pytest.mark.parametrize("units", [1.0, 1e3, 1e-6])
def test_near_solutions_of_a_whole_grid_are_within_a_tenth_of_the_noise(units, free, monkeypatch):
    rng = np.random.default_rng(2)
    M, w = rng.normal(size=(100, 400)) + rng.normal(size=400), rng.uniform(0.5, 2, 400)
    y = M.mean(axis=0) * 10 + rng.normal(size=400) + 15 * (rng.random(400) < 0.1)
    M[:3] *= units  # single precision alone would lose the smaller columns
    C, tube = np.array([0.01, 0.1, 10, 0.1]), np.array([0, 0, 0, 0.5])
    arguments = M, False, y, w, problems((C, 2 * C), (tube, tube)), 1e-9, free
    exact = minimise(*arguments, rough=True)
    monkeypatch.setattr(starts, "_MANY_FEATURES", 100)
    near = minimise(*arguments, rough=True)
    gaps = (near.coef - exact.coef) @ M + (near.intercept - exact.intercept)[:, None]
    assert near.residuals is not None and np.sqrt((gaps**2).mean(axis=1)).max() < 0.1


@pytest.mark.parametrize("model", [rr.SVR, rr.EQSVR])
def test_a_search_on_near_solutions_has_the_scores_of_the_exact_one(model, monkeypatch):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(300, 60))
    y = X.mean(axis=1) * 20 + rng.standard_t(2, 300)
    exact = model().fit(X, y)
    monkeypatch.setattr(starts, "_MANY_FEATURES", 60)
    near = model().fit(X, y)
    assert near.best_params_ == exact.best_params_
    assert near.cv_results_["score"] == pytest.approx(exact.cv_results_["score"], rel=0.02)
    assert near.predict(X) == pytest.approx(exact.predict(X), abs=1e-4)


@pytest.mark.parametrize("noise", [1.0, 1e-2, 1e-4, 1e-6])
def test_a_rough_pilot_finds_noise_far_below_the_outliers(noise, monkeypatch):
    rng = np.random.default_rng(4)
    space, w = Space(rng.normal(size=(100, 400))), np.ones(400)
    y = space.M.mean(axis=0) * 10 + noise * rng.normal(size=400) + 15 * (np.arange(400) < 40)
    exact = resistant_weights(space, y, w)[0]
    monkeypatch.setattr(starts, "_MANY_FEATURES", 100)
    weights = resistant_weights(space, y, w)[0]
    assert not weights[:40].any() and np.abs(weights - exact).mean() < 0.02
