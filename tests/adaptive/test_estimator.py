"""The adaptive estimator's protocol, invariances and degenerate inputs."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.utils.estimator_checks import parametrize_with_checks

import robustreg as rr

SHAPES = [(12, 2), (24, 8), (80, 4), (30, 60), (2500, 3)]
KINDS = ["outliers", "heavy", "growing", "factor", "miscoded", "rounded"]
varied = pytest.mark.parametrize(("kind", "shape"), [(k, s) for k in KINDS for s in SHAPES])


def sample(kind, shape, seed=0):
    rng, n = np.random.default_rng(seed), shape[0]
    X, errors = rng.normal(size=shape) + rng.normal(size=(n, 1)), rng.normal(size=n)
    if kind == "heavy":
        errors = rng.lognormal(size=n)
    if kind == "growing":
        errors *= np.exp(X[:, 0] / 2)
    if kind == "factor":
        X[:, 1] = np.arange(n) % 3 == 0
        errors *= 1 + 4 * X[:, 1]
    y = 3 + 2 * X[:, 0] - 1.5 * X[:, 1] + errors
    y[: n // 10] += 25
    if kind == "miscoded":
        X[-1, 0] = 999
    return X, y.round() if kind == "rounded" else y


def fit(X, y, w=None, **parameters):
    return rr.AdaptiveRegressor(**parameters).fit(X, y, w)


@parametrize_with_checks([rr.AdaptiveRegressor(), rr.AdaptiveRegressor(shrink=False)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@varied
def test_units_signs_and_order_do_not_matter(kind, shape):
    X, y = sample(kind, shape)
    rng, (n, p) = np.random.default_rng(1), shape
    units, rows = rng.choice([-1, 1], p) * np.geomspace(1e-6, 1e6, p), rng.permutation(n)
    moved = ((X + rng.normal(0, 100, p)) * units)[:, ::-1]
    first, second = fit(X, y), fit(moved[rows], 5e4 - 1e3 * y[rows])
    assert_allclose((5e4 - second.predict(moved)) / 1e3, first.predict(X), atol=1e-5, rtol=1e-6)
    assert_array_equal(second.outliers_, first.outliers_[rows])
    assert second.scale_ == pytest.approx(1e3 * first.scale_)


@varied
def test_weights_delete_and_repeat_rows(kind, shape):
    X, y = sample(kind, shape)
    counts = np.random.default_rng(1).integers(0, 4, len(y))
    repeated = fit(X.repeat(counts, axis=0), y.repeat(counts))
    y[counts == 0] = 1e9
    weighted = fit(X, y, counts)
    assert_allclose(weighted.coef_, repeated.coef_, atol=1e-10)
    assert_allclose(weighted.weights_.repeat(counts), repeated.weights_, atol=1e-10)
    assert not weighted.outliers_[counts == 0].any()


def test_weights_that_sum_to_one_act_as_proportions():
    X, y = sample("outliers", (80, 4))
    assert_allclose(fit(X, y, np.full(80, 1 / 80)).coef_, fit(X, y).coef_)


@pytest.mark.parametrize("seed", range(5))
def test_without_shrinkage_it_is_least_squares_on_the_good_rows(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(200, 4))
    y = X @ [1, 0, 2, -1] + rng.uniform(-1, 1, 200) + 30 * (np.arange(200) < 40)
    model, expected = fit(X, y, shrink=False), LinearRegression().fit(X[40:], y[40:])
    assert_allclose(model.predict(X), expected.predict(X), atol=1e-9)
    residuals = y[40:] - expected.predict(X[40:])
    assert model.scale_ == pytest.approx(np.sqrt(residuals @ residuals / 155))


@pytest.mark.parametrize("seed", range(5))
def test_the_reference_level_does_not_matter(seed):
    rng = np.random.default_rng(seed)
    level, x, z = rng.integers(4, size=90), *rng.normal(size=(2, 90))
    y = np.array([0, 1, 7, 2])[level] + x * (1 + level) + rng.standard_t(3, 90) * (1 + level)
    fits = [
        rr.fit("y ~ g * x + z", {"y": y, "x": x, "z": z, "g": np.array(list(names))[level]}).fitted
        for names in ("abcd", "dcba", "bcad")
    ]
    assert_allclose(fits[1:], [fits[0]] * 2, atol=1e-6)


@pytest.mark.parametrize("n", [30, 90, 1500])
@pytest.mark.parametrize("seed", range(8))
def test_neither_a_factors_coding_nor_a_constant_column_matters(seed, n):
    rng = np.random.default_rng(seed)
    g, x, z, u = rng.permutation(n) % 4, *rng.normal(size=(3, n))
    y = np.array([0, 1, 7, 2])[g] + x * (1 + g) + rng.standard_t(3, n) + 20 * (rng.random(n) < 0.1)
    data = {"y": y, "x": x, "z": z, "u": u, "g": np.array(list("abcd"))[g], "one": np.ones(n)}
    for sign in "+*":
        codings = ["C(g, Sum)", "C(g, Helmert)", "C(g, Poly)", "C(g, ref='c')", "one + g"]
        terms = [f"{coding} {sign} x" for coding in ["g", *codings]]
        first, *others = (rr.fit(f"y ~ z + u + {each}", data).fitted for each in terms)
        assert_allclose(others, [first] * len(others), atol=1e-6)


def test_exact_collinearity():
    X, y = sample("outliers", (100, 3))
    wider = np.c_[X, X[:, 0], np.full(100, 0.3), X[:, 1] + X[:, 2]]
    model = fit(wider, y)
    assert model.coef_[0] == pytest.approx(model.coef_[3]) and model.coef_[4] == 0
    assert model.outliers_[:10].all()
    assert_array_equal(model.outliers_, fit(X, y).outliers_)
    assert_allclose(model.predict(wider), wider @ model.coef_ + model.intercept_)
    unshrunk = fit(wider, y, shrink=False).predict(wider)
    assert_allclose(unshrunk, fit(X, y, shrink=False).predict(X), atol=1e-6)


@pytest.mark.parametrize("sparse", [False, True])
def test_more_columns_than_rows(sparse):
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(560, 3))
    X = factors @ rng.normal(size=(3, 300)) + rng.normal(size=(560, 300))
    mean = 3 * X[:, 0] - 3 * X[:, 1] if sparse else 3 * factors[:, 0]
    y = mean[:60] + rng.normal(size=60) + 50 * (np.arange(60) < 9)
    model, told = fit(X[:60], y), RidgeCV(np.logspace(-1, 4)).fit(X[9:60], y[9:])
    assert_array_equal(np.flatnonzero(model.outliers_), np.arange(9))
    ours, theirs = (np.mean((m.predict(X[60:]) - mean[60:]) ** 2) for m in (model, told))
    assert ours < (0.2 if sparse else 1.1) * theirs


def test_exact_line_with_one_outlier():
    data = pd.DataFrame({"x": np.arange(1.0, 17), "y": np.r_[1:16, 1000.0]})
    result = rr.fit("y ~ x", data)
    assert_allclose(result.params, [0, 1], atol=1e-10)
    assert list(result.outliers) == [15] and result.exact and not result.has_intervals


def test_degenerate_data():
    X, y = sample("outliers", (20, 3))
    flat = fit(X, np.full(20, 7.1))
    assert flat.intercept_ == 7.1 and not flat.coef_.any() and flat.scale_ == 0
    model = fit(np.full((20, 2), 0.1), y)
    assert not model.coef_.any() and model.intercept_ == pytest.approx(y[2:].mean(), abs=0.5)
    assert fit(X[[0, 0, 0]], y[[0, 0, 0]]).predict(X[:1]) == pytest.approx(y[0])
    assert_allclose(fit([[0.0], [1]], [1.0, 3]).predict([[0.5]]), 2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(150))
def test_any_small_table_gives_a_finite_fit_and_a_summary(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.choice([2, 3, 5, 8, 15, 40, 90]), rng.choice([1, 2, 3, 6, 12])
    makers = [
        lambda: rng.normal(size=n),
        lambda: rng.standard_cauchy(n) ** 3,
        lambda: rng.integers(2, size=n),
        lambda: rng.poisson(0.3, n),
        lambda: rng.integers(1, 6, n),
        lambda: np.full(n, 0.1),
        lambda: 1e9 + np.arange(n),
        lambda: rng.lognormal(size=n) * (rng.random(n) < 0.5),
    ]
    table = pd.DataFrame({f"x{j}": makers[rng.integers(8)]() for j in range(p + 1)}).astype(float)
    if seed % 3 == 0:
        table["x0"] += 2 * table["x1"]
    weights = rng.integers(1, 50, n) if seed % 4 == 0 else None
    result = rr.fit("x0 ~ .", table, weights=weights)
    assert np.isfinite(result.params).all() and np.isfinite(result.scale)
    assert result.weights.between(0, 1).all() and not result.flags.all()
    assert "Intercept" in str(result.summary())
    limits = result.predict(interval="prediction")
    assert result.exact or (limits.lower <= limits.upper).all()


def test_inputs_are_untouched_and_fits_can_be_pickled():
    given = [*sample("factor", (80, 4)), np.ones(80)]
    copies = [each.copy() for each in given]
    model = fit(*given)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(given[0]), model.predict(given[0]))
    for each, copy in zip(given, copies, strict=True):
        assert_array_equal(each, copy)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: fit(X, np.r_[np.nan, y[1:]]), "NaN"),
        (lambda X, y: fit(np.where(X > 2, np.inf, X), y), "infinity"),
        (lambda X, y: fit(X, y[1:]), "inconsistent numbers"),
        (lambda X, y: fit(X[:1], y[:1]), "minimum of 2"),
        (lambda X, y: fit(X, y, -np.ones(len(y))), "negative"),
        (lambda X, y: fit(X, y, np.zeros(len(y))), "zero"),
        (lambda X, y: fit(X, y, shrink="no"), "shrink"),
        (lambda X, y: fit(X, y).predict(X[:, 1:]), "3 features"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(*sample("outliers", (80, 4)))


PROCESS = """
import numba.core.event, numpy as np, robustreg as rr
with numba.core.event.install_recorder("numba:compile") as compiled:
    for formula, data in [("MORT ~ .", rr.datasets.pollution()), ("perf ~ .", rr.datasets.cpus())]:
        print(rr.fit(formula, data).table().to_numpy().tobytes().hex())
print(len(compiled.buffer))
"""


def test_a_second_process_compiles_nothing_and_agrees_bit_for_bit(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (
        subprocess.check_output([sys.executable, "-c", PROCESS], env=environment).split()
        for _ in range(2)
    )
    assert first[:-1] == second[:-1]
    assert int(first[-1]) > 0 and int(second[-1]) == 0
