"""Linear models whose collinear predictors have bad cells or gaps."""

from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import special

from robustreg.estimators.parameters import NON_NEGATIVE, check_values, one_of
from robustreg.numerics.arrays import Array
from robustreg.simulation.designs.base import Design, Draw
from robustreg.simulation.designs.linear import RULES, draw_collinear
from robustreg.simulation.designs.noise import SHARE

MEANS = (5.0, 20.0)  # the range of the columns' means, in SDs
MOVES = (4.0, 40.0)  # in SDs
LOGNORMAL_SD = 0.7
TAIL_DF = 4

_RULES = {name: RULES[name] for name in ("n", "p", "rho", "covariance", "sigma", "n_test")} | {
    "contamination": SHARE,
    "signal": NON_NEGATIVE,
    "columns": one_of("normal", "skewed", "heavy"),
}
_DAMAGE = one_of("moved", "decimal", "swapped", "shuffled")
_MECHANISM = one_of("random", "predictor", "response")


def cellwise(
    n: Any = 200,
    p: Any = 12,
    rho: Any = 0.8,
    contamination: Any = 0.05,
    *,
    n_test: int = 200,
    **factors: Any,
) -> Design:
    """y = X coef + sigma e, after which a share `contamination` of X's cells is spoilt.

    Each argument but `n_test` is a value or a list of levels; all combinations are run. The columns
    have SD 1 and means from 5 to 20. The test rows are clean. A draw's `extras` hold the `clean` X
    and the mask of the `cells` that were spoilt.

    Parameters
    ----------
    n, p, rho, n_test
        As in `collinear`.
    damage : {"moved", "decimal", "swapped", "shuffled"}
        A cell moves up or down by 4 to 40 SDs, evenly on the log scale; is multiplied or divided by
        10; changes places with the next cell of its row; or takes the value of another row.
    columns : {"normal", "skewed", "heavy"}
        Normal; lognormal with a log SD of 0.7; or multivariate t on 4 degrees of freedom.
    covariance : {"ar1", "equicorrelated", "factor"}
        As in `collinear`, before the columns are reshaped.
    signal : float, default 2
        The SD of X coef. The slopes have a random direction.
    sigma : float, default 1
    """
    grid = {"n": n, "p": p, "rho": rho, "contamination": contamination, **factors}
    check_values("cellwise", {"n_test": n_test}, _RULES)
    generate = partial(draw_cellwise, n_test=n_test)
    return Design(generate, grid).checked(_RULES | {"damage": _DAMAGE})


def missing(
    n: Any = 200,
    p: Any = 12,
    rho: Any = 0.8,
    contamination: Any = 0.05,
    *,
    n_test: int = 200,
    **factors: Any,
) -> Design:
    """The model of `cellwise`, in which a share `contamination` of X's cells is missing (NaN).

    `AdaptiveRegressor(missing="impute")` gets every row, and other methods the complete ones.

    Parameters
    ----------
    mechanism : {"random", "predictor", "response"}
        Gaps fall completely at random; or their chance is proportional to the normal distribution
        function of the standardised first column, which has none; or to that of the response.
    """
    grid = {"n": n, "p": p, "rho": rho, "contamination": contamination, **factors}
    check_values("missing", {"n_test": n_test}, _RULES)
    generate = partial(draw_missing, n_test=n_test)
    return Design(generate, grid).checked(_RULES | {"mechanism": _MECHANISM})


def _draw_clean(
    rng: Generator,
    n: int,
    p: int,
    rho: float,
    columns: str,
    covariance: str,
    signal: float,
    sigma: float,
    n_test: int,
) -> Draw:
    normal = draw_collinear(rng, n + n_test, p, rho, covariance=covariance, slopes="random")
    X = normal.X
    if columns == "skewed":
        X = np.exp(LOGNORMAL_SD * X)
    elif columns == "heavy":
        X = X / np.sqrt(rng.chisquare(TAIL_DF, (len(X), 1)))
    X = (X - X.mean(axis=0)) / X.std(axis=0) + rng.uniform(*MEANS, p)
    assert normal.coef is not None
    coef = normal.coef * (signal / (X @ normal.coef).std())
    mean = X @ coef
    draw = Draw(X[:n].copy(), mean[:n] + sigma * rng.standard_normal(n), coef, 0.0)
    if n_test:
        draw.X_test, draw.y_test = X[n:], mean[n:]
    draw.extras["clean"] = X[:n]
    return draw


def _spoilt(rng: Generator, X: Array, share: float, damage: str) -> Array:
    if damage == "swapped":
        X, hit = X.copy(), rng.random(X.shape) < share / 2
        for i, j in zip(*np.nonzero(hit), strict=True):
            pair = [j, (j + 1) % X.shape[1]]
            X[i, pair] = X[i, pair[::-1]]
        return X
    hit, signs = rng.random(X.shape) < share, rng.choice([-1.0, 1.0], X.shape)
    if damage == "moved":
        return X + hit * signs * np.exp(rng.uniform(np.log(MOVES[0]), np.log(MOVES[1]), X.shape))
    return np.where(hit, X * 10**signs if damage == "decimal" else rng.permuted(X, axis=0), X)


def draw_cellwise(
    rng: Generator,
    n: int = 200,
    p: int = 12,
    rho: float = 0.8,
    contamination: float = 0.05,
    damage: str = "moved",
    columns: str = "normal",
    covariance: str = "ar1",
    signal: float = 2,
    sigma: float = 1,
    n_test: int = 0,
) -> Draw:
    """One data set of `cellwise`."""
    draw = _draw_clean(rng, n, p, rho, columns, covariance, signal, sigma, n_test)
    draw.X = _spoilt(rng, draw.X, contamination, damage)
    draw.extras["cells"] = draw.extras["clean"] != draw.X
    return draw


def draw_missing(
    rng: Generator,
    n: int = 200,
    p: int = 12,
    rho: float = 0.8,
    contamination: float = 0.05,
    mechanism: str = "random",
    columns: str = "normal",
    covariance: str = "ar1",
    signal: float = 2,
    sigma: float = 1,
    n_test: int = 0,
) -> Draw:
    """One data set of `missing`."""
    draw = _draw_clean(rng, n, p, rho, columns, covariance, signal, sigma, n_test)
    chance = np.ones((n, p))
    if mechanism != "random":
        cause = draw.y if mechanism == "response" else draw.X[:, 0]
        chance *= special.ndtr((cause - cause.mean()) / cause.std())[:, None]
        chance[:, 0] *= mechanism == "response"
    draw.extras["cells"] = rng.random((n, p)) * chance.mean() < contamination * chance
    draw.X[draw.extras["cells"]] = np.nan
    return draw
