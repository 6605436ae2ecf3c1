"""R's estimators as scikit-learn regressors, and so as methods for `compare` and `simulate`.

A fit holds arrays only. It pickles, and predicts without R. Each worker process starts its own R.
Sample weights must be whole numbers, because rows are repeated to honour them.
"""

from functools import partial
from typing import Any, ClassVar

import numpy as np

from r_bridge.ldr import pfc
from r_bridge.regressions import lmrob, pcr, svm
from robustreg.data.folds import repeated_rows
from robustreg.data.model import ModelData
from robustreg.estimators import parameters as rules
from robustreg.estimators.base import Regressor
from robustreg.fits import Fit, Fitter
from robustreg.numerics.arrays import Array
from robustreg.reduction.bases import BASES


def _fit_repeated(model: "RRegressor", data: ModelData) -> Fit:
    rows = repeated_rows(data.mass)
    return model._fit_in_r(data.X[rows], data.y[rows])


class RRegressor(Regressor):
    """Base of the regressors that R fits. A subclass's parameters are those of its R call."""

    _rules: ClassVar[dict[str, rules.Rule]] = {
        "C": rules.POSITIVE,
        "epsilon": rules.NON_NEGATIVE,
        "gamma": rules.POSITIVE | rules.NONE,
        "tolerance": rules.POSITIVE,
        "scale": rules.BOOLEAN,
        "n_components": rules.COUNT | rules.NONE,
        "setting": rules.one_of("KS2011", "KS2014") | rules.NONE,
        "basis": rules.one_of(*BASES),
    }

    def _fit_in_r(self, X: Array, y: Array) -> Fit:
        raise NotImplementedError

    def _fitter(self) -> Fitter:
        return partial(_fit_repeated, self)


class RSVR(RRegressor):
    """`e1071::svm`. The parameters are those of :func:`r_bridge.svm`."""

    def __init__(
        self,
        kernel: str = "linear",
        C: float = 1.0,
        epsilon: float = 0.1,
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 0.0,
        scale: bool = True,
        tolerance: float = 1e-3,
    ) -> None:
        self.kernel, self.C, self.epsilon, self.gamma = kernel, C, epsilon, gamma
        self.degree, self.coef0, self.scale, self.tolerance = degree, coef0, scale, tolerance

    def _fit_in_r(self, X: Array, y: Array) -> Fit:
        fit = svm(X, y, **self.get_params())
        return Fit(fit.coef, fit.intercept, curve=fit.curve)


class RPCR(RRegressor):
    """`pls::pcr`. The parameters are those of :func:`r_bridge.pcr`."""

    def __init__(self, n_components: int | None = None, scale: bool = True) -> None:
        self.n_components, self.scale = n_components, scale

    def _fit_in_r(self, X: Array, y: Array) -> Fit:
        fit = pcr(X, y, self.n_components, scale=self.scale)
        return Fit(fit.coef, fit.intercept)


class RLmrob(RRegressor):
    """`robustbase::lmrob`. The parameters are those of :func:`r_bridge.lmrob`.

    Exposes `scale_`, and the slopes' 95% confidence limits as `lower_` and `upper_`.
    """

    def __init__(self, setting: str | None = None, random_state: int = 0) -> None:
        self.setting, self.random_state = setting, random_state

    def _fit_in_r(self, X: Array, y: Array) -> Fit:
        fit = lmrob(X, y, **self.get_params())
        parts: dict[str, Any] = {"scale": fit.scale, "lower": fit.lower[1:], "upper": fit.upper[1:]}
        return Fit(fit.coef, fit.intercept, converged=fit.converged, **parts)


class RPFCR(RRegressor):
    """Least squares on the reduction from `ldr::pfc`; see :func:`r_bridge.pfc`."""

    def __init__(
        self,
        n_components: int | None = None,
        structure: str = "iso",
        basis: str = "poly",
        degree: int = 2,
        n_slices: int = 5,
    ) -> None:
        self.n_components, self.structure = n_components, structure
        self.basis, self.degree, self.n_slices = basis, degree, n_slices

    def _fit_in_r(self, X: Array, y: Array) -> Fit:
        axes, centre = pfc(X, y, **self.get_params()).components.T, X.mean(axis=0)
        coef = axes @ np.linalg.lstsq((X - centre) @ axes, y - y.mean())[0]
        return Fit(coef, float(y.mean() - centre @ coef))
