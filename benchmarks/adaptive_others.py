"""Coverage of the intervals and size of the tests that `fit` prints for every method."""

import numpy as np
import pandas as pd

import robustreg as rr
from benchmarks.adaptive_coverage import (
    COVERED,
    NEW_ROWS,
    SEED,
    frame,
    inside,
    new_responses,
    score_result,
)
from benchmarks.adaptive_grid import FRESH, draws
from benchmarks.harness import publish, verdict
from robustreg.estimators.methods import NAMES, resolve

# Least squares prints its classical intervals, which are exact under their own assumptions.
# The methods for uncertain data have none.
LINEAR = [
    name for name in NAMES if name != "ols" and "uncertain" not in resolve(name).model.__module__
]


def factor_pvalue(method, rng):
    """A test of a whole factor without effect, whose levels go with a predictor that has one."""
    x, z = rng.normal(size=(2, 80))
    level = np.array(list("abcd"))[np.digitize(x + rng.normal(size=80), [-1, 0, 1])]
    y = x + 0.5 * z + rng.standard_t(5, 80) + 10 * (np.arange(80) < 6)
    data = {"y": y, "x": x, "z": x + z, "level": level}
    return rr.fit("y ~ x + z + level", data, method).anova().pvalue["level"]


def linear_methods():
    samples = [
        (draw, new_responses(labels, draw, rng))
        for labels, draw, rng in draws(FRESH[:2], 1, SEED, n_test=NEW_ROWS)
    ]
    rows = []
    for name in LINEAR:
        scores, nulls = [], []
        for draw, responses in samples:
            result = rr.fit("y ~ .", frame(draw.X, y=draw.y), name)
            scores.append(score_result(result, draw, responses))
            nulls += list(result.pvalues.to_numpy()[1:][draw.coef == 0])
        factors = [factor_pvalue(name, np.random.default_rng([SEED, k])) for k in range(400)]
        covered = pd.DataFrame(scores)[COVERED].mean()
        sizes = {"t test": np.less(nulls, 0.05).mean(), "F test": np.less(factors, 0.05).mean()}
        met = covered.min() >= 0.92 and max(sizes.values()) <= 0.08
        rows.append({"method": name, **covered, **sizes, "verdict": verdict(met)})
    return pd.DataFrame(rows)


NOISES = {
    "normal": lambda rng, x: rng.normal(size=len(x)),
    "t3": lambda rng, x: rng.standard_t(3, len(x)),
    "lognormal": lambda rng, x: rng.lognormal(size=len(x)),
    "growing": lambda rng, x: rng.normal(size=len(x)) * np.exp(x / 3),
}


def curve_coverage(name, noise, outliers, seed):
    rng = np.random.default_rng([SEED, seed])
    X = rng.uniform(-3, 3, (260, 1 + seed % 2))
    y = np.sinc(X[:, 0] / 1.5) + 0.15 * NOISES[noise](rng, X[:, 0])
    y[:outliers] += 3
    result = rr.fit("y ~ .", frame(X[:60], y=y[:60]), name, kernel="rbf")
    return inside(result.predict(frame(X[60:]), "prediction"), y[60:]).mean()


def kernel_methods():
    cases = {noise: (noise, 0) for noise in NOISES} | {"10% outliers": ("normal", 6)}
    rows = []
    for name in (name for name in LINEAR if hasattr(resolve(name).model, "kernel")):
        shares = {
            label: np.mean([curve_coverage(name, *case, seed) for seed in range(60)])
            for label, case in cases.items()
        }
        rows.append({"method": name, **shares, "verdict": verdict(min(shares.values()) >= 0.92)})
    return pd.DataFrame(rows)


if __name__ == "__main__":
    publish("intervals-linear", linear_methods())
    publish("intervals-kernel", kernel_methods())
