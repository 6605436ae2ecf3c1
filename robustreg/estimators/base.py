"""What every regressor shares: one validated entry, and one array-level fit behind it."""

import warnings
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from robustreg.estimators.parameters import Rule, check_values
from robustreg.estimators.validation import check_new_data, check_training_data
from robustreg.report.elapsed import elapsed
from robustreg.solvers.arrays import Array, Indices

_QUICK = 250_000  # cells of X or of its kernel, up to which a fit is too short to need a clock


@dataclass(slots=True)
class Fit:
    """A fitted function in the units of the data.

    A linear fit has `coef`; any other has `curve`, to which `intercept` is added. `params` holds
    the values of the tuning parameters. `extras` holds what is particular to a method; each entry
    becomes an attribute of the estimator, with a trailing underscore.
    """

    coef: Array | None
    intercept: float
    n_iter: int = 1
    converged: bool = True
    params: dict[str, Any] = field(default_factory=dict)
    extras: dict[str, Any] = field(default_factory=dict)
    curve: Callable[[Array], Array] | None = None

    def predict(self, X: Array) -> Array:
        if self.curve is not None:
            return self.curve(X) + self.intercept
        return X @ cast(Array, self.coef) + self.intercept


# (X, y, w, groups) -> Fit. The arrays are finite, C-ordered float64 and are never modified;
# weights may be 0; groups are integer codes or None. It neither validates nor warns.
Fitter = Callable[[Array, Array, Array, Indices | None], Fit]


def group_codes(groups: Any, n_rows: int) -> Indices | None:
    """Group labels as integers whose order is that of the labels, not of the rows."""
    if groups is None:
        return None
    if np.shape(groups) != (n_rows,):
        raise ValueError(f"groups has shape {np.shape(groups)}, but there are {n_rows} rows.")
    return np.unique(np.asarray(groups), return_inverse=True)[1]


class Regressor(RegressorMixin, BaseEstimator):
    """Base of the regressors. A subclass states its `_rules` and implements `_fitter`."""

    _rules: ClassVar[dict[str, Rule]] = {}

    def _fitter(self) -> Fitter:
        raise NotImplementedError

    def fitter(self) -> Fitter:
        """Check the parameters once, and return the array-level fit for repeated use."""
        for owner in type(self).__mro__:  # each class states the rules for its own parameters
            check_values(type(self).__name__, vars(self), vars(owner).get("_rules", {}))
        return self._fitter()

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to the rows of X.

        Parameters
        ----------
        X : array-like of shape (n, p)
        y : array-like of shape (n,)
        sample_weight : array-like of shape (n,), optional
            Frequencies: 2 equals repeating a row, and 0 deleting it.
        groups : array-like of shape (n,), optional
            Rows of one group stay in one fold while parameters are tuned.
        """
        fitter = self.fitter()
        X, y, w = check_training_data(self, X, y, sample_weight)
        with elapsed("Fitting") if len(X) * max(X.shape) > _QUICK else nullcontext():
            fit = fitter(X, y, w, group_codes(groups, len(y)))
        return self.adopt(fit)

    def adopt(self, fit: Fit) -> Self:
        """Take an array-level fit as this estimator's fitted state."""
        if hasattr(self, "fit_"):
            for name in ("coef", *self.fit_.extras):
                self.__dict__.pop(f"{name}_", None)
        self.fit_: Fit = fit
        if fit.coef is not None:
            self.coef_ = fit.coef
        self.intercept_, self.best_params_ = fit.intercept, fit.params
        self.n_iter_, self.converged_ = fit.n_iter, fit.converged
        self.__dict__.update({f"{name}_": value for name, value in fit.extras.items()})
        if not fit.converged:
            warnings.warn(
                f"{type(self).__name__} stopped after {fit.n_iter} steps without passing its "
                "optimality test, and kept the best point. Check the data for extreme values, "
                "and use standardize=True.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    def predict(self, X: Any) -> Array:
        """Predict the response for the rows of X."""
        check_is_fitted(self, "fit_")
        return self.fit_.predict(check_new_data(self, X))
