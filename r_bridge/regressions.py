"""Typed calls to e1071, pls and robustbase. Results are in the units of the data, and pickle."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.utils import check_array, check_X_y

from r_bridge.session import call
from robustreg.numerics.arrays import Array, Indices
from robustreg.numerics.linalg import orient

_KERNELS = {"linear": "linear", "rbf": "radial", "poly": "polynomial"}


def checked(X: Any, y: Any) -> tuple[Array, Array]:
    """Finite floats of matching lengths. R would silently drop rows with missing values."""
    X, y = check_X_y(X, y, dtype=np.float64, ensure_min_samples=2)
    return X, check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")


def column_names(X: Any) -> list[Any]:
    return list(getattr(X, "columns", [f"x{j}" for j in range(np.shape(X)[1])]))


def _new_rows(X_new: Any, X: Any) -> Array | None:
    if X_new is None:
        return None
    if isinstance(X_new, pd.DataFrame) and isinstance(X, pd.DataFrame):
        X_new = X_new[X.columns]
    new: Array = check_array(X_new, dtype=np.float64, input_name="X_new")
    if new.shape[1] != np.shape(X)[1]:
        raise ValueError(f"X_new has {new.shape[1]} columns, but X has {np.shape(X)[1]}.")
    return new


def _given(value: Any, default: Any) -> Any:
    return default if value is None else value


@dataclass(frozen=True)
class KernelSum:
    """A weighted sum of kernels centred on support vectors, as a function of unscaled rows."""

    kernel: dict[str, Any]
    centres: Array
    weights: Array
    x_mean: Array
    x_scale: Array

    def __call__(self, X: Array) -> Array:
        if not len(self.weights):
            return np.zeros(len(X))
        Z = (X - self.x_mean) / self.x_scale
        return pairwise_kernels(Z, self.centres, filter_params=True, **self.kernel) @ self.weights


@dataclass(frozen=True)
class SVMFit:
    """`coef` is None unless the kernel is linear.

    `predictions` are R's own, for `X_new`. `seconds` is the CPU time spent inside R.
    """

    coef: Array | None
    intercept: float
    support: Indices
    curve: KernelSum | None
    predictions: Array | None
    seconds: float

    def predict(self, X: Any) -> Array:
        X = check_array(X, dtype=np.float64)
        return (X @ self.coef if self.curve is None else self.curve(X)) + self.intercept


def svm(
    X: Any,
    y: Any,
    *,
    kernel: str = "linear",
    C: float = 1.0,
    epsilon: float = 0.1,
    gamma: float | None = None,
    degree: int = 3,
    coef0: float = 0.0,
    scale: bool = True,
    tolerance: float = 1e-3,
    X_new: Any = None,
) -> SVMFit:
    """Epsilon-regression by `e1071::svm`.

    The defaults are e1071's, except that `kernel` ("linear", "rbf" or "poly") is linear, as
    everywhere in robustreg. With `scale`, X and y are scaled by mean and SD (divisor n - 1), and
    `C`, `epsilon` and `gamma` (by default 1/p) apply in those units. A constant column is only
    centred.
    """
    if kernel not in _KERNELS:
        raise ValueError(f"kernel must be 'linear', 'rbf' or 'poly'; got {kernel!r}.")
    new = _new_rows(X_new, X)
    X, y = checked(X, y)
    # At a constant column e1071 gives up scaling everything, so that column is set to 0 instead.
    varies, level = np.ptp(X, axis=0) > 0, np.zeros(X.shape[1])
    if scale:
        level[~varies] = X[0, ~varies]
    data = {"X": X - level, "y": y, "new": None if new is None else new - level}
    shape = {"gamma": _given(gamma, 1 / X.shape[1]), "degree": degree, "coef0": coef0}
    loss = {"cost": C, "epsilon": epsilon, "scale": varies & scale, "tolerance": tolerance}
    fit = call("e1071", "fit_svm", kernel=_KERNELS[kernel], **data, **shape, **loss)
    x_mean, x_scale = level, np.ones(X.shape[1])
    x_mean[varies], x_scale[varies] = _given(fit["x_mean"], 0.0), _given(fit["x_scale"], 1.0)
    y_mean, y_scale = _given(fit["y_mean"], [0.0])[0], _given(fit["y_scale"], [1.0])[0]
    support = fit["rows"].astype(np.intp) - 1
    centres, weights = (X[support] - x_mean) / x_scale, fit["dual"] * y_scale
    intercept = float(y_mean - y_scale * fit["rho"][0])
    if kernel == "linear":
        coef, curve = weights @ centres / x_scale, None
        intercept -= float(x_mean @ coef)
    else:
        coef, curve = (
            None,
            KernelSum({"metric": kernel, **shape}, centres, weights, x_mean, x_scale),
        )
    return SVMFit(coef, intercept, support, curve, fit["predictions"], fit["seconds"])


@dataclass(frozen=True)
class PCRFit:
    """The rows of `components` follow robustreg's sign rule; `explained` holds variance shares."""

    coef: Array
    intercept: float
    components: Array
    explained: Array
    fitted: Array


def pcr(X: Any, y: Any, n_components: int | None = None, *, scale: bool = True) -> PCRFit:
    """Principal component regression by `pls::pcr`, by default on all components.

    Unlike pls, `scale` is on by default, and `coef` applies to the unscaled columns.
    """
    X, y = checked(X, y)
    count = _given(n_components, min(len(X) - 1, X.shape[1]))
    fit = call("pls", "fit_pcr", X=X, y=y, ncomp=count, scale=scale)
    coef = fit["coef"][1:] / _given(fit["x_scale"], 1.0)
    components = orient(fit["loadings"]).T
    return PCRFit(coef, float(fit["coef"][0]), components, fit["explained"], fit["fitted"])


@dataclass(frozen=True)
class LmrobFit:
    """An MM fit. `cov` and `table` have the intercept first.

    A column that R drops as collinear has a slope of 0 and NaN for its uncertainty. `confidence`
    and `prediction` hold the columns mean, lower and upper for the rows of `X_new`; the limits are
    NaN if the fit is exact or has not converged. `seconds` is the CPU time spent inside R.
    """

    coef: Array
    intercept: float
    cov: Array
    lower: Array
    upper: Array
    scale: float
    weights: Array
    fitted: Array
    converged: bool
    names: list[Any]
    confidence: pd.DataFrame | None
    prediction: pd.DataFrame | None
    seconds: float

    @property
    def table(self) -> pd.DataFrame:
        """Estimates, standard errors and confidence limits."""
        estimate, se = np.r_[self.intercept, self.coef], np.sqrt(self.cov.diagonal())
        columns = {"estimate": estimate, "se": se, "lower": self.lower, "upper": self.upper}
        return pd.DataFrame(columns, index=["Intercept", *self.names])


def lmrob(
    X: Any,
    y: Any,
    *,
    setting: str | None = None,
    max_iter: int | None = None,
    level: float = 0.95,
    random_state: int = 0,
    X_new: Any = None,
) -> LmrobFit:
    """MM regression by `robustbase::lmrob`, with an intercept.

    `setting` is None for lmrob's defaults, "KS2011" or "KS2014". `max_iter` replaces its caps
    `k.max` and `max.it`. `random_state` seeds the subsampling without disturbing R's own random
    stream. `lower` and `upper` are the limits at `level`, intercept first.
    """
    if not 0 < level < 1:
        raise ValueError(f"level must lie strictly between 0 and 1; got {level!r}.")
    arrays = dict(zip("Xy", checked(X, y), strict=True), new=_new_rows(X_new, X))
    options = {"setting": setting, "max_iter": max_iter, "level": level, "seed": random_state}
    fit = call("robustbase", "fit_lmrob", **arrays, **options)
    estimate = np.nan_to_num(fit["coef"])
    margin = fit["quantile"] * np.sqrt(fit["cov"].diagonal())
    index = X_new.index if isinstance(X_new, pd.DataFrame) else None
    confidence, prediction = (
        None if X_new is None else pd.DataFrame(fit[kind], index, ["mean", "lower", "upper"])
        for kind in ("confidence", "prediction")
    )
    return LmrobFit(
        coef=estimate[1:],
        intercept=float(estimate[0]),
        cov=fit["cov"],
        lower=estimate - margin,
        upper=estimate + margin,
        scale=float(fit["scale"][0]),
        weights=fit["weights"],
        fitted=fit["fitted"],
        converged=bool(fit["converged"][0]),
        names=column_names(X),
        confidence=confidence,
        prediction=prediction,
        seconds=fit["seconds"],
    )
