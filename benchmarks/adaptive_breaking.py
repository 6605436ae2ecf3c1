"""Ordinary inputs on which robust estimators discard good rows or miss bad ones.

Each case returns X, y and the true intercept and slopes.
"""

from functools import partial

import numpy as np
import pandas as pd

import r_bridge
import robustreg as rr
from benchmarks.adaptive_grid import lmrob
from benchmarks.harness import publish, verdict


def _linear(X, truth, errors):
    return X, truth[0] + X @ truth[1:] + errors, np.array(truth, dtype=float)


def level(rng, rows, shift=0.0, n=100, effect=10):
    dummy = np.arange(n) < rows
    X = np.c_[rng.normal(size=n) + shift * dummy, dummy]
    return _linear(X, [0, 1, effect], rng.normal(size=n))


def factors_only(rng):
    a, b = rng.integers(3, size=60), rng.integers(2, size=60)
    return _linear(1.0 * np.c_[a == 1, a == 2, b], [1, 2, -1, 0.5], rng.normal(size=60))


def tied(rng, response):
    """The truth is the least-squares line of a very large sample."""
    x = rng.normal(size=200_000)
    y = response(rng, x).astype(float)
    return x[:100, None], y[:100], np.polyfit(x, y, 1)[::-1]


def likert(rng, x):
    return np.clip(np.round(3 + 0.4 * x + 0.45 * rng.normal(size=len(x))), 1, 5)


def counts(rng, x):
    return rng.poisson(np.exp(-0.8 + 0.4 * x))


def five_rows(rng):
    return _linear(rng.normal(size=(5, 1)), [0, 2], rng.normal(size=5))


def curvature(rng):
    x = rng.lognormal(size=100)
    return _linear(np.c_[x, x**2], [0, 1, -0.05], rng.normal(size=100))


def quartic(rng):
    x = rng.normal(size=(100, 1))
    return _linear(x ** np.arange(1, 5), [0, 1, 0, 0, 0.3], rng.normal(size=100))


def interaction(rng):
    a, b = rng.lognormal(size=(2, 100))
    return _linear(np.c_[a, b, a * b], [0, 1, 1, -0.3], rng.normal(size=100))


def plain(rng, errors):
    X = rng.normal(size=(100, 3))
    return _linear(X, [0, 1, 1, 1], errors(rng, X))


def bad_leverage(rng):
    X, y, truth = _linear(rng.normal(size=(100, 1)), [0, 1], rng.normal(size=100))
    X[:40, 0], y[:40] = rng.normal(8, 1, 40), rng.normal(-15, 1, 40)
    return X, y, truth


CASES = {
    "level of 10 rows, covariate shifted 8 SD": partial(level, rows=10, shift=8),
    **{f"level of {k} of 100 rows": partial(level, rows=k) for k in (1, 2, 3, 4)},
    "dummy with 6 ones in 60 rows": partial(level, rows=6, n=60, effect=2),
    "factors only": factors_only,
    "Likert response, over half tied": partial(tied, response=likert),
    "counts, over half zero": partial(tied, response=counts),
    "5 rows": five_rows,
    "x - 0.05 x^2, lognormal x": curvature,
    "quartic term": quartic,
    "lognormal interaction": interaction,
    "20% of y shifted 6 SD": partial(
        plain, errors=lambda rng, X: rng.normal(size=100) + 6 * (np.arange(100) < 20)
    ),
    "40% bad leverage points": bad_leverage,
    "lognormal errors, mean 0": partial(
        plain, errors=lambda rng, X: rng.lognormal(size=100) - np.exp(0.5)
    ),
    "variance exp(x)": partial(
        plain, errors=lambda rng, X: rng.normal(size=100) * np.exp(X[:, 0] / 2)
    ),
}


def adaptive(X, y):
    model = rr.AdaptiveRegressor().fit(X, y)
    return np.r_[model.intercept_, model.coef_]


def least_squares(X, y):
    return np.linalg.lstsq(np.c_[np.ones(len(y)), X], y)[0]


def mm(X, y):
    try:
        fit = lmrob(X, y)
    except r_bridge.RError:
        return np.full(X.shape[1] + 1, np.inf)
    return np.r_[fit.intercept, fit.coef]


def squared_errors(case, methods, count, seed):
    """Mean squared errors, as methods x coefficients."""
    samples = (case(np.random.default_rng([seed, k])) for k in range(count))
    return np.mean([[(f(X, y) - truth) ** 2 for f in methods] for X, y, truth in samples], axis=0)


def against_the_better(count=200, seed=2027):
    rows = []
    for name, case in CASES.items():
        errors = squared_errors(case, [adaptive, mm, least_squares], count, seed)
        slopes, (ours, robust, classical) = errors[:, 1:].mean(axis=1), errors.mean(axis=1)
        row = {"input": name, "MSE": ours, "lmrob": robust, "least squares": classical}
        row |= {"ratio": ours / min(robust, classical), "slopes only": slopes[0] / slopes[1:].min()}
        rows.append(row | {"target": "<= 1.25", "verdict": verdict(row["ratio"] <= 1.25)})
    return pd.DataFrame(rows)


if __name__ == "__main__":
    publish("adaptive-breaking", against_the_better())
