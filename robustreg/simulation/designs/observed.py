"""Designs that split real data into training and test rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from sklearn.utils.validation import check_X_y

from robustreg.data.validation import as_floats
from robustreg.estimators.parameters import BOOLEAN, COUNT, FRACTION, check_values
from robustreg.numerics.arrays import Array
from robustreg.simulation.designs.base import Design, Draw
from robustreg.simulation.designs.noise import FINITE, NOISE_KINDS, SHARE, add_noise

_RULES = {
    "noise": SHARE,
    "kind": NOISE_KINDS,
    "magnitude": FINITE,
    "test_share": FRACTION,
    "shuffle": BOOLEAN,
}


def real_data(datasets: Mapping[str, tuple[Any, Any]], noise: Any = 0.0, **factors: Any) -> Design:
    """Train on part of each data set, with noise added to y, and predict the untouched rest.

    Each argument but the first is a value or a list of levels. The Monte Carlo error is that of
    the splits and the noise, given the data. All noise levels get the same splits.

    Parameters
    ----------
    datasets : dict
        `(X, y)` by name. The names are the levels of the factor `dataset`.
    noise : float
        The `level` of `add_noise`.
    kind, magnitude
        As in `add_noise`.
    test_share : float, default 0.3
    shuffle : bool, default True
        False tests on the last rows, as a time series needs.
    """
    if not isinstance(datasets, Mapping):
        raise TypeError("datasets must be a dict from names to pairs (X, y).")
    arrays = {
        name: tuple(map(as_floats, check_X_y(X, y, dtype=np.float64, ensure_min_samples=3)))
        for name, (X, y) in datasets.items()
    }
    design = Design(draw_split, {"dataset": arrays, "noise": noise, **factors})
    return design.checked(_RULES).sharing("noise", "kind", "magnitude")


def draw_split(
    rng: Generator,
    dataset: tuple[Array, Array],
    noise: float = 0.0,
    kind: str = "gaussian",
    magnitude: float = 10,
    test_share: float = 0.3,
    shuffle: bool = True,
) -> Draw:
    """One data set of `real_data`."""
    X, y = dataset
    n = len(y)
    order = rng.permutation(n) if shuffle else np.arange(n)
    train, test = np.split(order, [np.clip(n - round(test_share * n), 2, n - 1)])
    noisy = add_noise(y[train], noise, kind, magnitude, rng)
    outliers = noisy != y[train] if kind == "outliers" else None
    return Draw(X[train], noisy, X_test=X[test], y_test=y[test], outliers=outliers)


def lagged(series: Any, lags: int = 5, horizon: int = 1) -> tuple[pd.DataFrame, pd.Series]:
    """A time series as a regression on its own past.

    Parameters
    ----------
    series : array-like of shape (n,)
        Evenly spaced values, oldest first. Rows that would hold a missing value are left out.
    lags : int
        Number of past values in each row.
    horizon : int
        Steps from the latest of them to the response.

    Returns
    -------
    X : DataFrame with the columns `lag1`, `lag2`, ... (from `lag{horizon}`)
    y : Series
    """
    check_values("lagged", {"lags": lags, "horizon": horizon}, {"lags": COUNT, "horizon": COUNT})
    y = pd.Series(series, dtype=np.float64)
    if len(y) < lags + horizon:
        raise ValueError(f"The series has {len(y)} values; one row needs {lags + horizon}.")
    X = pd.DataFrame({f"lag{k}": y.shift(k) for k in range(horizon, horizon + lags)})
    complete = X.notna().all(axis=1).to_numpy() & y.notna().to_numpy()
    return X[complete], y[complete]
