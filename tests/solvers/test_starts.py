"""A warm start shortens the way to the solver's answer, and leaves the answer as it is."""

import numpy as np
import pytest

from robustreg.solvers import starts
from robustreg.solvers.losses import minimise, problems
from robustreg.solvers.newton import ATTAINABLE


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
