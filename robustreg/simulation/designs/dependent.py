"""Linear models whose rows are clustered, weighted or correlated in time.

All have y = X coef + e, with independent columns in X and the slopes 1, 0, 1, 0, ... Outliers are
rows whose error is raised by `magnitude` of its own SDs. Each argument is a value or a list of
levels, and all combinations are run.
"""

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from robustreg.estimators.parameters import COUNT, NON_NEGATIVE, number, one_of
from robustreg.numerics.arrays import Array
from robustreg.simulation.designs.base import Design, Draw
from robustreg.simulation.designs.linear import ROWS
from robustreg.simulation.designs.noise import FINITE, SHARE, pick_rows

_CORRELATION = number("a number from 0 up to, but not including, 1", lambda v: 0 <= v < 1)
_RULES = {
    "n": ROWS,
    "p": COUNT,
    "n_clusters": ROWS,
    "size": COUNT,
    "icc": _CORRELATION,
    "rho": _CORRELATION,
    "spread": NON_NEGATIVE,
    "kind": one_of("precision", "sampling"),
    "contamination": SHARE,
    "magnitude": FINITE,
}


def clustered(
    n_clusters: Any = 30, size: Any = 15, icc: Any = 0.5, contamination: Any = 0.0, **factors: Any
) -> Design:
    """Clusters of `size` rows, which share `icc` of the variance of each column and of the errors.

    The further factors are `p` (2) and `magnitude` (10).
    """
    grid = {"n_clusters": n_clusters, "size": size, "icc": icc, "contamination": contamination}
    return Design(draw_clustered, grid | factors).checked(_RULES)


def weighted(
    n: Any = 100,
    kind: Any = "precision",
    spread: Any = 1.0,
    contamination: Any = 0.0,
    **factors: Any,
) -> Design:
    """Relative weights whose logarithms are normal with SD `spread`.

    A row's error variance is the inverse of its "precision" weight. Under "sampling" weights all
    errors have variance 1. The further factors are `p` (2) and `magnitude` (10).
    """
    grid = {"n": n, "kind": kind, "spread": spread, "contamination": contamination}
    return Design(draw_weighted, grid | factors).checked(_RULES)


def serial(n: Any = 200, rho: Any = 0.7, contamination: Any = 0.0, **factors: Any) -> Design:
    """A series whose columns and errors are stationary autoregressions with correlation `rho`.

    The further factors are `p` (2) and `magnitude` (10).
    """
    grid = {"n": n, "rho": rho, "contamination": contamination}
    return Design(draw_serial, grid | factors).checked(_RULES)


def _draw(
    rng: Generator, V: Array, contamination: float, magnitude: float, sd: Any = 1.0, **sampling: Any
) -> Draw:
    """V holds the predictors and, last, errors of variance 1."""
    X, bad = np.ascontiguousarray(V[:, :-1]), pick_rows(rng, len(V), contamination)
    coef = np.resize([1.0, 0.0], X.shape[1])
    return Draw(
        X, X @ coef + sd * (V[:, -1] + magnitude * bad), coef, 0.0, outliers=bad, **sampling
    )


def draw_clustered(
    rng: Generator, n_clusters: int = 30, size: int = 15, icc: float = 0.5,
    contamination: float = 0.0, p: int = 2, magnitude: float = 10,
) -> Draw:  # fmt: skip
    groups = np.arange(n_clusters).repeat(size)
    V = math.sqrt(icc) * rng.standard_normal((n_clusters, p + 1))[groups]
    V += math.sqrt(1 - icc) * rng.standard_normal(V.shape)
    return _draw(rng, V, contamination, magnitude, groups=groups)


def draw_weighted(
    rng: Generator, n: int = 100, kind: str = "precision", spread: float = 1.0,
    contamination: float = 0.0, p: int = 2, magnitude: float = 10,
) -> Draw:  # fmt: skip
    V, weights = rng.standard_normal((n, p + 1)), rng.lognormal(0, spread, n)
    sd = weights**-0.5 if kind == "precision" else 1.0
    return _draw(rng, V, contamination, magnitude, sd, weights=weights)


def draw_serial(
    rng: Generator, n: int = 200, rho: float = 0.7,
    contamination: float = 0.0, p: int = 2, magnitude: float = 10,
) -> Draw:  # fmt: skip
    from scipy.signal import lfilter

    shocks = rng.standard_normal((n, p + 1))
    shocks[1:] *= math.sqrt(1 - rho**2)
    V = lfilter([1.0], [1.0, -rho], shocks, axis=0)
    return _draw(rng, V, contamination, magnitude, time=np.arange(n))
