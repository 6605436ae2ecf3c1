"""Linear models with collinear predictors, outliers and, if wanted, interval data."""

import math
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.linalg import lapack

from robustreg.estimators.parameters import (
    BOOLEAN,
    COUNT,
    NON_NEGATIVE,
    check_values,
    number,
    one_of,
)
from robustreg.numerics.arrays import Array
from robustreg.numerics.jit import jit
from robustreg.simulation.designs.base import Design, Draw
from robustreg.simulation.designs.noise import ERRORS, FINITE, SHARE, pick_rows
from robustreg.simulation.seeds import fixed_rng

N_FACTORS = 3
LEVERAGE_DISTANCE = 8.0
SPARSE_SLOPES = (2.0, -1.5, 1.0)

ROWS = number("an integer >= 3", lambda v: isinstance(v, Integral) and int(v) >= 3)
_TEST_ROWS = number("an integer >= 0", lambda v: isinstance(v, Integral) and int(v) >= 0)
RULES = {
    "n": ROWS,
    "p": COUNT,
    "rho": number("a number from 0 up to, but not including, 1", lambda v: 0 <= v < 1),
    "contamination": SHARE,
    "covariance": one_of("equicorrelated", "ar1", "factor"),
    "slopes": one_of("top", "random", "sparse", "last"),
    "errors": one_of(*ERRORS),
    "outliers": one_of("max", "shift", "leverage"),
    "magnitude": FINITE,
    "intercept": FINITE,
    "sigma": NON_NEGATIVE,
    "width": NON_NEGATIVE,
    "fixed_x": BOOLEAN,
    "n_test": _TEST_ROWS,
}


def collinear(
    n: Any = 100,
    p: Any = 5,
    rho: Any = 0.9,
    contamination: Any = 0.0,
    *,
    n_test: int = 200,
    **factors: Any,
) -> Design:
    """y = intercept + X coef + sigma e, with standardised, correlated columns in X.

    Each argument but `n_test` is a value or a list of levels; all combinations are run. The
    defaults of the further factors give the design of Tahir & Ilyas (2025).

    Parameters
    ----------
    n, p : int
        Rows and predictors; p may exceed n.
    rho : float
        Strength of the collinearity: see `covariance`.
    contamination : float
        Share of the rows that are outliers.
    n_test : int
        Clean rows without noise in y, on which `rmse` is measured. It does not change the others.
    covariance : {"equicorrelated", "ar1", "factor"}
        Correlations rho^2; or rho^|i - j|; or three common factors, with random loadings, that
        explain rho^2 of each variance.
    slopes : {"top", "random", "sparse", "last"}
        The unit top eigenvector of X'X; a random unit vector; (2, -1.5, 1, 0, ...); or 3 times the
        eigenvector of the least non-zero eigenvalue.
    errors : {"normal", "uniform", "laplace", "t5", "t3", "cauchy", "lognormal", "heteroscedastic"}
        The first three have variance 1. Lognormal errors have mean 0. Heteroscedastic ones are
        normal with variance exp(x_1).
    outliers : {"max", "shift", "leverage"}
        Raise y by `magnitude` times the largest of y - intercept; or by `magnitude`; or move x by 8
        along one random direction and put y `magnitude` above the plane.
    magnitude : float, default 10
    intercept : float, default 0
    sigma : float, default 1
    fixed_x : bool, default False
        Draw X, its leverage points, the slopes and the test rows once for each scenario. Only the
        errors and the choice of outliers in y then differ between replications.
    """
    grid = {"n": n, "p": p, "rho": rho, "contamination": contamination, **factors}
    check_values("collinear", {"n_test": n_test}, RULES)
    return Design(partial(draw_collinear, n_test=n_test), grid).checked(RULES)


def intervals(
    n: Any = 100,
    p: Any = 2,
    width: Any = 0.5,
    contamination: Any = 0.0,
    *,
    n_test: int = 200,
    **factors: Any,
) -> Design:
    """Interval data: each x and y of `collinear` is the centre of an interval.

    Half-widths are uniform between 0 and `width`. Estimators for uncertain data get the intervals,
    and all other methods the centres. The further factors are those of `collinear`, here with the
    defaults rho=0, slopes="sparse" and outliers="shift".
    """
    grid = {"n": n, "p": p, "width": width, "contamination": contamination, **factors}
    check_values("intervals", {"n_test": n_test}, RULES)
    generate = partial(draw_collinear, rho=0, slopes="sparse", outliers="shift", n_test=n_test)
    return Design(generate, grid).checked(RULES)


def draw_collinear(
    rng: Generator,
    n: int = 100,
    p: int = 5,
    rho: float = 0.9,
    contamination: float = 0.0,
    covariance: str = "equicorrelated",
    slopes: str = "top",
    errors: str = "normal",
    outliers: str = "max",
    magnitude: float = 10,
    intercept: float = 0,
    sigma: float = 1,
    width: float | None = None,
    n_test: int = 0,
    fixed_x: bool = False,
) -> Draw:
    """One data set of `collinear` or, given a width, of `intervals`."""
    x_rng = fixed_rng(rng) if fixed_x else rng
    loadings = _unit(x_rng.standard_normal((N_FACTORS, p))) if covariance == "factor" else None
    X = _predictors(x_rng, n, p, rho, covariance, loadings)
    centre, scale = np.zeros(p), np.zeros(p)
    _standardize(X, centre, scale)
    coef = _slopes(x_rng, X, slopes)
    y = X @ coef + sigma * ERRORS[errors](rng, X)
    bad = pick_rows(x_rng if outliers == "leverage" else rng, n, contamination)
    if outliers == "leverage":
        move = LEVERAGE_DISTANCE * _unit(x_rng.standard_normal(p))
        X[bad] += move
        y += bad * (move @ coef + magnitude)
    else:
        np.add(y, magnitude * y.max() if outliers == "max" else magnitude, out=y, where=bad)
    draw = Draw(X, y + intercept, coef, intercept, outliers=bad)
    if width is not None:
        draw.uncertain = (_blur(x_rng, draw.X, width), _blur(rng, draw.y, width))
    if n_test:
        draw.X_test = (_predictors(x_rng, n_test, p, rho, covariance, loadings) - centre) / scale
        draw.y_test = draw.X_test @ coef + intercept
    return draw


def _blur(rng: Generator, centres: Array, width: float) -> Any:
    from robustreg.uncertain.variables import Uncertain

    half = rng.uniform(0, width, centres.shape)
    return Uncertain.linear(centres - half, centres + half)


def _unit(columns: Any) -> Array:
    return columns / np.linalg.norm(columns, axis=0)


def _predictors(
    rng: Generator, n: int, p: int, rho: float, covariance: str, loadings: Array | None
) -> Array:
    X, own = rng.standard_normal((n, p)), math.sqrt(1 - rho**2)
    if loadings is not None:
        return own * X + rng.standard_normal((n, N_FACTORS)) @ (rho * loadings)
    if covariance == "ar1":
        for j in range(1, p):
            X[:, j] = rho * X[:, j - 1] + own * X[:, j]
    else:
        _mix(X, own, rng.normal(0, rho, n))
    return X


# numpy takes longer over these two steps, on rows this short, than over the random numbers.
@jit
def _mix(X: Array, own: float, common: Array) -> None:
    for i in range(X.shape[0]):
        for j in range(X.shape[1]):
            X[i, j] = own * X[i, j] + common[i]


@jit
def _standardize(X: Array, centre: Array, scale: Array) -> None:
    """In place. The means and SDs go to `centre` and `scale`, which must start at 0."""
    n, p = X.shape
    for i in range(n):
        for j in range(p):
            centre[j] += X[i, j] * (1 / n)
    for i in range(n):
        for j in range(p):
            X[i, j] -= centre[j]
            scale[j] += X[i, j] * X[i, j]
    for j in range(p):
        scale[j] = math.sqrt(scale[j] / (n - 1))
    for i in range(n):
        for j in range(p):
            X[i, j] /= scale[j]


def _slopes(rng: Generator, X: Array, pattern: str) -> Array:
    n, p = X.shape
    if pattern == "random":
        return _unit(rng.standard_normal(p))
    if pattern == "sparse":
        return np.r_[SPARSE_SLOPES, np.zeros(p)][:p]
    # With p >= n, X X' is the smaller matrix, and centring has made its least eigenvalue 0.
    wide = p >= n
    gram = X @ X.T if wide else X.T @ X
    vector = np.ones(len(gram))
    if pattern == "last" or wide or not _power_iteration(gram, vector, np.empty(p)):
        which = len(gram) if pattern == "top" else 1 + wide
        vector = lapack.dsyevx(gram, range="I", il=which, iu=which)[1][:, 0]
        if wide:
            vector = _unit(vector @ X)
        vector = vector * math.copysign(1, vector[0])
    return vector if pattern == "top" else 3 * vector


@jit
def _power_iteration(gram: Array, vector: Array, product: Array) -> bool:
    """Turn a vector of ones into the top eigenvector, if all of gram is positive and it is quick.

    With positive entries the top eigenvector is positive too, so the start cannot miss it.
    """
    p = len(vector)
    for i in range(p):
        for j in range(p):
            if gram[i, j] <= 0:
                return False
    for _ in range(60):
        size, change = 0.0, 0.0
        for i in range(p):
            total = 0.0
            for j in range(p):
                total += gram[i, j] * vector[j]
            product[i] = total
            size += total * total
        size = math.sqrt(size)
        for i in range(p):
            change += abs(product[i] / size - vector[i])
            vector[i] = product[i] / size
        if change < 1e-14:
            return True
    return False
