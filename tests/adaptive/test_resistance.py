"""Bad rows are found, and good ones kept."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import robustreg as rr
from benchmarks.adaptive_breaking import CASES, adaptive, least_squares, mm, squared_errors

CONTAMINATED = ["20% of y shifted 6 SD", "40% bad leverage points"]


@pytest.mark.parametrize(
    ("name", "formula", "known", "borderline"),
    [
        ("hbk", "Y ~ .", range(1, 11), []),
        ("starsCYG", "log.light ~ .", [11, 20, 30, 34], [7, 9]),
        ("wood", "y ~ .", [4, 6, 8, 19], []),
        ("phones", "calls ~ .", range(15, 22), [14]),
    ],
)
def test_known_outliers(name, formula, known, borderline):
    """Rows count from 1, as in Rousseeuw & Leroy (1987)."""
    flagged = set(np.flatnonzero(rr.fit(formula, getattr(rr.datasets, name)()).flags) + 1)
    assert set(known) <= flagged <= {*known, *borderline}


@pytest.mark.parametrize("distance", [30, 1e3, 1e8, 1e100])
@pytest.mark.parametrize("kind", ["vertical", "scattered", "leverage", "point", "plane", "cloud"])
@pytest.mark.parametrize(("n", "p"), [(100, 1), (400, 5), (3000, 10)])
def test_45_percent_of_outliers_do_not_break_it(n, p, kind, distance):
    rng, m = np.random.default_rng(n), round(0.45 * n)
    X = rng.normal(size=(n, p))
    y = X.sum(axis=1) + rng.normal(size=n)
    if kind == "vertical":
        y[:m] += distance
    elif kind == "scattered":
        y[:m] += distance * rng.choice([-1, 1], m) * rng.uniform(1, 9, m)
    elif kind == "leverage":
        X[:m, 0] += distance
        y[:m] -= distance
    elif kind == "point":
        X[:m], y[:m] = distance, -distance
    elif kind == "plane":
        y[:m] = distance * (3 + X[:m, 0])
    else:
        X[:m] *= distance
        y[:m] = distance * rng.normal(size=m)
    assert_allclose(adaptive(X, y), least_squares(X[m:], y[m:]), atol=2 / np.sqrt(n - m))


@pytest.mark.r
@pytest.mark.parametrize("name", CASES)
def test_breaking_inputs_against_the_better_of_lmrob_and_least_squares(name):
    errors = squared_errors(CASES[name], [adaptive, mm, least_squares], 100, seed=3).mean(axis=1)
    assert errors[0] <= 1.25 * errors[1:].min()


@pytest.mark.parametrize("name", [name for name in CASES if name not in CONTAMINATED])
def test_clean_breaking_inputs_against_least_squares(name):
    errors = squared_errors(CASES[name], [adaptive, least_squares], 100, seed=4).mean(axis=1)
    assert errors[0] <= 1.25 * errors[1]


def models(make, count=40):
    return [rr.AdaptiveRegressor().fit(*make(np.random.default_rng(k))) for k in range(count)]


@pytest.mark.parametrize(("n", "p"), [(8, 1), (15, 4), (30, 12), (100, 5), (40, 100)])
def test_normal_data_are_hardly_ever_flagged(n, p):
    def make(rng):
        X = rng.normal(size=(n, p))
        return X, X[:, 0] + rng.normal(size=n)

    assert np.mean([model.outliers_ for model in models(make)]) < 0.005


@pytest.mark.parametrize(("n", "p"), [(15, 4), (30, 10), (50, 20)])
def test_outliers_are_found_where_rows_are_scarce(n, p):
    def make(rng):
        X = rng.normal(size=(n, p))
        y = X @ rng.normal(size=p) + rng.normal(size=n)
        y[: n // 7] += rng.choice([-1, 1], n // 7) * rng.uniform(15, 40, n // 7)
        return X, y

    assert np.mean([model.outliers_[: n // 7] for model in models(make)]) > 0.95


@pytest.mark.parametrize("rows", [1, 10])
def test_a_missing_value_code_in_a_predictor_does_not_flatten_its_slope(rows):
    def make(rng):
        X = rng.normal(size=(100, 2))
        y = X @ [0.6, 1] + rng.normal(size=100)
        X[:rows, 0] = 999
        return X, y

    found = models(make)
    assert all(model.outliers_[:rows].all() for model in found)
    assert np.mean([model.coef_[0] for model in found]) == pytest.approx(0.6, abs=0.05)


def test_a_noisy_level_is_not_a_group_of_outliers():
    noisy = np.arange(100) < 25

    def make(rng):
        X = np.c_[noisy, rng.normal(size=100)]
        return X, X.sum(axis=1) + rng.normal(size=100) * np.where(noisy, 8, 1)

    assert np.mean([model.outliers_[noisy] for model in models(make)]) < 0.02


def test_small_changes_in_a_rounded_response_are_not_outliers():
    rng = np.random.default_rng(0)
    before, treated = rng.integers(0, 30, 200), np.arange(200) % 2
    X, after = 1.0 * np.c_[before, treated], before + (rng.random(200) < 0.05 + 0.3 * treated)
    assert_allclose(adaptive(X, after), least_squares(X, after), atol=0.01)


def test_a_huge_slope_does_not_hide_the_modest_ones():
    def make(rng):
        X = rng.normal(size=(60, 6))
        return X, X @ [1e4, 1, 0.4, 0, 0, 0] + rng.normal(size=60)

    assert np.mean([model.coef_[2] for model in models(make)]) == pytest.approx(0.4, abs=0.05)
