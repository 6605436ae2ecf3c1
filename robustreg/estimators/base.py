"""What every regressor shares: one validated entry, and one array-level fit behind it."""

import warnings
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from robustreg.data.model import ModelData
from robustreg.data.validation import check_new_data, check_training_data, group_codes
from robustreg.estimators.parameters import Rule, check_values
from robustreg.fits import Fit, Fitter
from robustreg.numerics.arrays import Array
from robustreg.report.progress import elapsed

_QUICK = 250_000  # cells of X or of its kernel, up to which a fit is too short to need a clock


class Regressor(RegressorMixin, BaseEstimator):
    """Base of the regressors. A subclass states its `_rules` and implements `_fitter`."""

    _rules: ClassVar[dict[str, Rule]] = {}
    # What it can fit beyond a plain model: "no intercept", "no predictors", "absorbed factors".
    honours: ClassVar[frozenset[str]] = frozenset()
    coef_: Array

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
            fit = fitter(ModelData(X, y, w, group_codes(groups, len(y))))
        return self.adopt(fit)

    def adopt(self, fit: Fit) -> Self:
        """Take an array-level fit as this estimator's fitted state."""
        if hasattr(self, "fit_"):
            for name in self.fit_.attributes():
                self.__dict__.pop(f"{name}_", None)
        self.fit_: Fit = replace(
            fit, scores=None, unshrunk=None, span=None
        )  # they hold on to the data
        self.intercept_, self.best_params_ = fit.intercept, fit.params
        self.n_iter_, self.converged_ = fit.n_iter, fit.converged
        self.__dict__.update({f"{name}_": value for name, value in fit.attributes().items()})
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
