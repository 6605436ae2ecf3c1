"""Inclusion probabilities, and the columns that they select."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robustreg as rr


def sample(seed, n, p, active, size=0.6):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))).add_prefix("x")
    y = size * X.iloc[:, :active] @ (-1.0) ** np.arange(active) + rng.normal(size=n)
    return X.assign(y=y + 12 * (np.arange(n) < n // 10))


@pytest.mark.parametrize(("n", "p", "active"), [(100, 20, 5), (120, 200, 6)])
def test_false_discoveries_are_held_and_true_columns_found(n, p, active):
    true, false, found = {f"x{j}" for j in range(active)}, [], []
    for seed in range(12):
        chosen = set(rr.fit("y ~ .", sample(seed, n, p, active)).selected(fdr=0.1))
        false.append(len(chosen - true) / max(len(chosen), 1))
        found.append(len(chosen & true) / active)
    assert np.mean(false) <= 0.12 and np.mean(found) >= 0.85


def test_pure_noise_selects_next_to_nothing():
    counts = [len(rr.fit("y ~ .", sample(seed, 80, 30, 0)).selected()) for seed in range(20)]
    assert np.count_nonzero(counts) <= 2


def test_dozens_of_active_columns_out_of_a_thousand():
    result = rr.fit("y ~ .", sample(0, 330, 1000, 24, size=1.0))
    assert list(result.outliers) == list(range(33))
    assert_allclose(result.params.iloc[1:25], (-1.0) ** np.arange(24), atol=0.25)
    assert np.abs(result.params.iloc[25:]).max() < 0.15


def test_inclusion_ignores_units_and_order_and_covers_factors():
    data = sample(0, 100, 8, 3, size=0.35).assign(g=list("abcd") * 25)
    data["y"] += 2 * (data.g == "c")
    first = rr.fit("y ~ .", data)
    moved = data.assign(x0=-1e3 * data.x0, y=-data.y).iloc[::-1, ::-1]
    assert_allclose(rr.fit("y ~ .", moved).inclusion[first.inclusion.index], first.inclusion)
    assert "g[T.c]" in first.selected(0.01) and first.inclusion["g[T.b]"] < 0.7


def test_what_cannot_select_says_so():
    data = sample(0, 40, 3, 1)
    with pytest.raises(ValueError, match="default method"):
        rr.fit("y ~ .", data, "ols").selected()
    with pytest.raises(ValueError, match="fdr"):
        rr.fit("y ~ .", data).selected(fdr=10)
