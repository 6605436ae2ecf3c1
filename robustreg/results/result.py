"""What `fit` returns."""

from copy import copy
from dataclasses import replace
from typing import Any, Self

import pandas as pd

from robustreg.data.frame import ModelFrame
from robustreg.estimators.methods import Method
from robustreg.inference.bootstrap import Bootstrap
from robustreg.inference.covariance import check_kind
from robustreg.inference.heldout import check_splits
from robustreg.report.progress import elapsed
from robustreg.report.style import Figure
from robustreg.report.summary import Summary
from robustreg.results import effects, figures, summaries
from robustreg.results.effects import Effects
from robustreg.results.estimates import Estimates


class Result(Estimates):
    """A method fitted to a formula. Everything is in the units of the data.

    Attributes
    ----------
    params, bse, tvalues, pvalues : Series
        Coefficients, "Intercept" first, with their standard errors and t tests.
    cov : DataFrame
        The coefficients' error matrix. For a method that shrinks, it includes the bias. The
        default method's matrix, tests and intervals are those of its unshrunken coefficients.
    fitted, residuals, weights : Series
        By the labels of the rows used. The weights run from 0 (an outlier) to 1. For a
        method that has none of its own, they are the verdict of the residual rule.
    precision : Series
        What multiplies those weights: relative weights, unequal variances and heavy tails.
    inclusion : Series
        Each slope's probability of not being 0, from the default method. See `selected`.
    cells : DataFrame
        The cells that the default method repaired or filled.
    outliers, dropped : Index
        The labels of the flagged rows, and of those left out for missing values.
    scale, rsquared, edf, nobs : float
        The residual scale, R^2 under the robustness weights, the effective number of coefficients
        and the number of rows, counting frequencies.
    vcov : str or None
        The kind of covariance behind the standard errors.
    best_params : dict
        The values of the tuning parameters.
    estimator : estimator or None
        The fitted estimator, if it is one of this package's and has no `fit` or `predict` of a
        subclass. It takes the columns of `data.X`.
    """

    def __init__(self, frame: ModelFrame, method: Method, vcov: str | None = None) -> None:
        method.check(frame.data)
        check_kind(vcov, frame.data)
        check_splits(frame, getattr(method.model, "cv", None))
        if frame.data.variables and not method.reads_variables:
            frame = replace(frame, data=replace(frame.data, variables=None))
        super().__init__(frame, method, method.fitter()(frame.data), vcov)
        self.estimator = None
        if method.is_native:
            self.estimator = copy(method.model).adopt(self.fit)
            self.estimator.n_features_in_ = frame.data.X.shape[1]

    def _again(self, frame: ModelFrame, method: Method) -> Self:
        return type(self)(frame, method, self.analysis.vcov)

    def bootstrap(
        self,
        n_draws: int = 1000,
        *,
        kind: str | None = None,
        retune: bool = True,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> Bootstrap:
        """Refit a linear model on resampled data.

        Parameters
        ----------
        n_draws : int
        kind : {"pairs", "residual", "wild"}, optional
            Resample rows, resample residuals, or give residuals random signs. Rows of one group,
            or of one block of time, go together. The default is "pairs", but "residual" for an M or
            MM fit with under 15 rows for each coefficient.
        retune : bool
            Repeat the tuning in each draw. False is faster, but leaves out that source of error.
        random_state : int, Generator or None
            The draws depend on this alone, not on `n_jobs`. None gives fresh ones.
        n_jobs : int, optional
            Workers; -1 uses every core.
        """
        kind = self.fit.resampling if kind is None else kind
        return Bootstrap(
            self.frame, self.analysis, self.params, n_draws, kind, retune, random_state, n_jobs
        )

    def effects(self, term: Any, *, by: Any = None, at: Any = None, level: float = 0.95) -> Effects:
        """The mean prediction over the rows used, with a predictor set to each of its values.

        Parameters
        ----------
        term : str or list of str
            A column such as "age", whatever functions of it the formula has, or several as "a:b".
        by : str or list of str, optional
            Predictors to set as well: to each level, or to a number's quartiles.
        at : list or dict, optional
            The values of `term`, or a dict of them for any predictors. By default they are all
            levels, or round numbers across the range.
        level : float

        Returns
        -------
        Effects, with `table` and `plot()`
        """
        return effects.effects(self, term, by, at, level)

    def contrasts(
        self,
        term: Any,
        *,
        by: Any = None,
        at: Any = None,
        adjust: str = "tukey",
        level: float = 0.95,
    ) -> Effects:
        """The differences of all pairs of `effects`, the earlier level minus the later.

        A number is compared at its quartiles. `adjust` is "tukey", "bonferroni" or "none". It
        applies to p-values and intervals, within each value of `by`.
        """
        return effects.contrasts(self, term, by, at, adjust, level)

    def slopes(
        self, term: Any = None, *, by: Any = None, at: Any = None, level: float = 0.95
    ) -> Effects:
        """Average marginal effects, of all predictors or of those in `term`.

        For a number it is the mean derivative of the prediction; for a factor, each level's
        `effects` minus the first's. `by` and `at` set other predictors, as for `effects`.
        """
        return effects.slopes(self, term, by, at, level)

    def plot(self, kind: Any = None, new: Any = None) -> Figure:
        """The diagnostic panels that apply, or those named in `kind`.

        They are "outliers", "residuals", "weights", "coefficients" or "curve", "cells" and, for a
        component model, "cv", "loadings" and "distances", which also shows any `new` rows.
        "coefficients" draws a basis such as `poly(x, 2)` as its curve, and a spectrum against its
        wavelength.
        """
        with elapsed("Drawing"):
            return figures.plot_result(self, kind, new)

    @property
    def loadings(self) -> pd.DataFrame:
        """A component model's loadings on the standardised predictors, one column for each."""
        return figures.by_component(figures.reduction_of(self.fit).loadings.T, self.frame.names)

    def scores(self, new: Any = None) -> pd.DataFrame:
        """A component model's scores, for new rows or the rows used."""
        rows = self.frame.encode(new)
        table = figures.by_component(figures.reduction_of(self.fit).scores(rows.data.X))
        return self._on_all_rows(table, rows.complete, rows.index)

    def distances(self, new: Any = None) -> pd.DataFrame:
        """A component model's score and orthogonal distances, for new rows or the rows used."""
        rows = self.frame.encode(new)
        table = figures.component_distances(self.fit, rows.data.X)
        return self._on_all_rows(table, rows.complete, rows.index)

    def summary(self, level: float = 0.95, *, fold: bool = True) -> Summary:
        """A report that prints in a terminal, renders in a notebook and has `to_latex()`.

        With `fold`, it leaves out long runs of dummies or wavelengths, and says so.
        """
        return summaries.summarise(self, level, fold)

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """The summary's contents, ready for `json.dumps`."""
        return summaries.as_dict(self, level)
