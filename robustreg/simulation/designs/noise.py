"""Error distributions and contamination."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from robustreg.estimators.parameters import NON_NEGATIVE, check_values, number, one_of
from robustreg.numerics.arrays import Array, Mask

SHARE = number("a share from 0 up to, but not including, 1", lambda v: 0 <= v < 1)
FINITE = number("a finite number", lambda v: True)
NOISE_KINDS = one_of("gaussian", "outliers")

# Each takes the generator and the predictors.
ERRORS: dict[str, Callable[[Generator, Array], Array]] = {
    "normal": lambda rng, X: rng.standard_normal(len(X)),
    "uniform": lambda rng, X: rng.uniform(-math.sqrt(3), math.sqrt(3), len(X)),
    "laplace": lambda rng, X: rng.laplace(0, math.sqrt(0.5), len(X)),
    "t5": lambda rng, X: rng.standard_t(5, len(X)),
    "t3": lambda rng, X: rng.standard_t(3, len(X)),
    "cauchy": lambda rng, X: rng.standard_cauchy(len(X)),
    "lognormal": lambda rng, X: rng.lognormal(size=len(X)) - math.exp(0.5),
    "heteroscedastic": lambda rng, X: rng.standard_normal(len(X)) * np.exp(X[:, 0] / 2),
}


def pick_rows(rng: Generator, n: int, share: float) -> Mask:
    """Mark `round(share * n)` rows at random."""
    count = round(share * n)
    return rng.permutation(n) < count if count else np.zeros(n, bool)


def add_noise(
    y: Any, level: float, kind: str = "gaussian", magnitude: float = 10, random_state: Any = 0
) -> Array:
    """A noisy copy of a response.

    Parameters
    ----------
    y : array-like of shape (n,)
    level : float
        For "gaussian", the noise's SD as a share of y's. For "outliers", the share of rows raised.
    kind : {"gaussian", "outliers"}
    magnitude : float
        How far outliers are raised, in SDs of y.
    random_state : int or numpy Generator
    """
    rules = {
        "kind": NOISE_KINDS,
        "level": SHARE if kind == "outliers" else NON_NEGATIVE,
        "magnitude": FINITE,
    }
    check_values("add_noise", {"kind": kind, "level": level, "magnitude": magnitude}, rules)
    y, rng = np.asarray(y, dtype=np.float64), np.random.default_rng(random_state)
    if y.ndim != 1 or len(y) < 2 or not np.isfinite(y).all():
        raise ValueError("y must be a vector of at least 2 finite numbers.")
    if kind == "gaussian":
        return y + level * y.std(ddof=1) * rng.standard_normal(len(y))
    return y + magnitude * y.std(ddof=1) * pick_rows(rng, len(y), level)
