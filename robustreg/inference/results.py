"""What `fit` returns."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from robustreg.estimators.base import Regressor
from robustreg.estimators.baselines import OLS
from robustreg.estimators.methods import Method
from robustreg.estimators.parameters import NONE, check_values, one_of
from robustreg.inference import describe
from robustreg.inference.design import Design
from robustreg.inference.heldout import HeldOut, check_splits
from robustreg.inference.hypotheses import Test, estimates, wald_test
from robustreg.inference.precision import errors_of, fit_with_state, why_no_errors
from robustreg.inference.resampling import Bootstrap
from robustreg.inference.residuals import Verdict, has_own_rule, judge, judge_least_squares
from robustreg.inference.wald import Errors, Span, check_level
from robustreg.report.elapsed import elapsed
from robustreg.report.summary import Reportable, Summary
from robustreg.solvers.arrays import Array
from robustreg.solvers.weighted import MAD_TO_SD

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result(Reportable):
    """A method fitted to a formula. Everything is in the units of the data.

    Attributes
    ----------
    params, bse, tvalues, pvalues : Series
        Coefficients, "Intercept" first, with their standard errors and t tests.
    cov : DataFrame
        The coefficients' error matrix. For a method that shrinks, it includes the bias. The
        default method's matrix, tests and intervals are those of its unshrunken coefficients.
    fitted, residuals, weights : Series
        By the labels of the rows used. The weights run from 0 (an outlier) to 1. Only the
        adaptive method fits with them; for others they are the verdict of the residual rule.
    outliers, dropped : Index
        The labels of the flagged rows, and of those left out for missing values.
    scale, rsquared, edf, nobs : float
        The residual scale, R^2 under the robustness weights, the effective number of coefficients
        and the number of rows, counting frequencies.
    best_params : dict
        The values of the tuning parameters.
    estimator : estimator or None
        The fitted estimator, if it is one of this package's. It takes the columns of `design.X`.
    """

    def __init__(self, design: Design, method: Method) -> None:
        self.design, self.method = design, method
        check_splits(design, getattr(method.model, "cv", None))
        self.fit, self.solved = fit_with_state(method, design)
        self.estimator = None
        if isinstance(method.model, Regressor):
            self.estimator = clone(method.model).adopt(self.fit)
            self.estimator.n_features_in_ = design.X.shape[1]
        self.converged, self.best_params = bool(self.fit.converged), self.fit.params
        self.dropped, self.nobs = design.dropped, float(design.w.sum())
        self.is_least_squares = isinstance(method.model, OLS)

    def _by_row(self, values: Array, name: str) -> pd.Series:
        return pd.Series(values, self.design.index, name=name, copy=True)

    @cached_property
    def _fitted(self) -> Array:
        return self.fit.predict(self.design.X)

    @property
    def fitted(self) -> pd.Series:
        return self._by_row(self._fitted, "fitted")

    @property
    def residuals(self) -> pd.Series:
        return self._by_row(self.design.y - self._fitted, "residual")

    @property
    def scale_is_held_out(self) -> bool:
        """Whether the fit can follow so many rows that its own residuals understate the noise."""
        flexible = self.fit.coef is None or 2 * len(self.fit.coef) >= len(self.design.y) > 4
        return flexible and not (self.is_least_squares or has_own_rule(self.fit))

    @cached_property
    def _verdict(self) -> Verdict:
        design = self.design
        rows = self.fit, design.y, design.y - self._fitted, design.w
        if self.is_least_squares:
            return judge_least_squares(*rows, self.span.rank + 1)
        scale = MAD_TO_SD * self._held_out.half_width(0.5) if self.scale_is_held_out else None
        return judge(*rows, 1 + (self._n_components or design.X.shape[1]), scale)

    @property
    def _n_components(self) -> int | None:
        """The components of a model that finds them without y. Fitted ones may use up all of X."""
        fitted = hasattr(self.method.model, "structure")
        return None if fitted else self.fit.extras.get("n_components")

    @property
    def weights(self) -> pd.Series:
        return self._by_row(self._verdict.weights, "weight")

    @property
    def flags(self) -> Any:
        """For each row used, whether it is among the `outliers`."""
        return self._verdict.flags.copy()

    @cached_property
    def outliers(self) -> pd.Index:
        return self.design.index[self.flags]

    @property
    def scale(self) -> float:
        return self._verdict.scale

    @property
    def exact(self) -> bool:
        """Whether the rows that the method trusts lie on the fit, leaving no noise to measure."""
        return self._verdict.scale == 0

    @property
    def rsquared(self) -> float:
        y, w = self.design.y, self.design.w * self._verdict.weights
        shifted = y - y[w.argmax()]
        total = w @ (shifted - w @ shifted / w.sum()) ** 2
        return float(1 - w @ (y - self._fitted) ** 2 / total) if total > 0 else np.nan

    @property
    def edf(self) -> float | None:
        """Counts the intercept; it is an upper bound for a penalised fit that states none."""
        extras = self.fit.extras
        if "edf" in extras:
            return float(extras["edf"])
        if self.fit.coef is None:
            return None
        return 1.0 + (self._n_components or self.span.rank)

    @cached_property
    def span(self) -> Span:
        return Span(self.design.X, self.design.w)

    @property
    def params(self) -> pd.Series:
        if self.fit.coef is None:
            raise ValueError(
                f"This {self.method.name} fit is not linear, so it has no coefficients."
            )
        values = np.r_[self.fit.intercept, self.fit.coef]
        return pd.Series(values, ["Intercept", *self.design.names], name="estimate")

    @property
    def has_intervals(self) -> bool:
        """Whether there are standard errors."""
        return not self.no_intervals_because

    @property
    def no_intervals_because(self) -> str:
        """Why there are no standard errors; empty if there are."""
        return why_no_errors(self) or self._errors.reason

    @cached_property
    def _errors(self) -> Errors:
        if reason := why_no_errors(self):
            raise ValueError(reason)
        with elapsed("Standard errors"):
            return errors_of(self)

    @cached_property
    def _tested(self) -> tuple[Array, Array]:
        """The coefficients on which the tests rest, and their standard errors."""
        L = np.eye(len(self.design.names) + 1)
        return self._errors.tested(L, self.params.to_numpy()), self._errors.se(L)

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """Each coefficient's estimate, se, t, pvalue, and lower and upper confidence limits."""
        params = self.params
        return estimates(params.to_numpy(), *self._tested, self._errors, level, params.index)

    @property
    def bse(self) -> pd.Series:
        return self.table()["se"]

    @property
    def tvalues(self) -> pd.Series:
        return self.table()["t"]

    @property
    def pvalues(self) -> pd.Series:
        return self.table()["pvalue"]

    @property
    def cov(self) -> pd.DataFrame:
        names = self.params.index
        return pd.DataFrame(self._errors.covariance(np.eye(len(names))), names, names)

    def conf_int(self, level: float = 0.95) -> pd.DataFrame:
        """Confidence intervals for the coefficients, in the columns `lower` and `upper`."""
        return self.table(level)[["lower", "upper"]]

    def anova(self, sequential: bool = False) -> pd.DataFrame:
        """An F test of each term, with all of a factor's columns together.

        A term is tested on top of every term that does not contain it (type II), so neither the
        order of the terms nor a factor's coding matters. `sequential=True` tests it on top of the
        earlier terms only, as R's `anova` does.
        """
        if not isinstance(sequential, bool):
            raise TypeError("anova() tests one fit's terms; to test several jointly, use test().")
        return self._testable().anova(self.design.coding, sequential)

    def test(self, hypothesis: Any, level: float = 0.95) -> Test:
        """Test linear constraints jointly, with an interval for each.

        `hypothesis` is text such as "HC = NOX", "a + 2 * b = 1, c = 0" or the name of a whole
        term; a list of those; or rows of weights on `params`, whose sums are tested against 0.
        """
        return wald_test(hypothesis, self.params, self.design, self._testable(), level)

    def _testable(self) -> Errors:
        if not self.has_intervals:
            raise ValueError(self.no_intervals_because)
        return self._errors

    @cached_property
    def _held_out(self) -> HeldOut:
        return HeldOut(self.design, self.method.frozen(self.fit).fitter())

    def predict(self, new: Any = None, interval: str | None = None, level: float = 0.95) -> Any:
        """Predict the response, on the scale that the formula gives it.

        Parameters
        ----------
        new : DataFrame or dict, optional
            Matched by column name; a row with a missing value gets NaN. By default, the rows used.
        interval : {"confidence", "prediction"}, optional
            For the mean, or for a new response that is not an outlier. A fit without standard
            errors, such as a kernel's, has only the latter, from held-out residuals.
        level : float

        Returns
        -------
        Series, or with `interval` a DataFrame with the columns `mean`, `lower` and `upper`.
        """
        rules = {"interval": one_of("confidence", "prediction") | NONE}
        check_values("predict", {"interval": interval}, rules)
        check_level(level)
        X, index, complete = self._encode(new)
        mean = np.full(len(index), np.nan)
        if len(X):
            mean[complete] = self.fit.predict(X)
        if interval is None:
            return pd.Series(mean, index, name=self.design.response)
        limits = np.full((2, len(index)), np.nan)
        if interval == "prediction" and why_no_errors(self):
            half = self._held_out.half_width(level)
            limits[:] = mean - half, mean + half
        else:
            fresh = interval == "prediction"
            limits[:, complete] = self._errors.bounds(X, mean[complete], level, fresh)
        return pd.DataFrame({"mean": mean, "lower": limits[0], "upper": limits[1]}, index)

    def _encode(self, new: Any) -> tuple[Array, pd.Index, Any]:
        """X for the complete rows, the labels of all rows, and which are complete."""
        X, index = (self.design.X, self.design.index) if new is None else self.design.encode(new)
        complete = ~np.isnan(X[:, 0])
        return X if complete.all() else X[complete], index, complete

    def refit(self, *, drop: Any = None, keep: Any = None) -> "Result":
        """Tune and fit again without the rows in `drop`, or with those in `keep`.

        Each takes labels of the data's rows, or a boolean mask. With `keep`, the fit is to those
        rows and the ones that are not flagged, and the default method trusts them all fully. Other
        methods apply their own loss to them.
        """
        if (drop is None) == (keep is None):
            raise ValueError("Give either drop or keep.")
        chosen = keep if drop is None else drop
        # The flags are by position, so this case works even where labels repeat.
        rows = self.flags if chosen is self.outliers else self.design.select(chosen)
        with elapsed("Fitting"):
            if drop is None:
                return Result(self.design.take(rows | ~self.flags), self.method.trusting())
            return Result(self.design.take(~rows), self.method)

    def bootstrap(
        self,
        n_draws: int = 1000,
        *,
        kind: str = "pairs",
        retune: bool = True,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> Bootstrap:
        """Refit a linear model on resampled data.

        Parameters
        ----------
        n_draws : int
        kind : {"pairs", "residual", "wild"}
            Resample rows (whole groups, if the fit has any), resample residuals, or give residuals
            random signs.
        retune : bool
            Repeat the tuning in each draw. False is faster, but leaves out that source of error.
        random_state : int, Generator or None
            The draws depend on this alone, not on `n_jobs`. None gives fresh ones.
        n_jobs : int, optional
            Workers; -1 uses every core.
        """
        return Bootstrap(self, n_draws, kind, retune, random_state, n_jobs)

    def plot(self, kind: Any = None, new: Any = None) -> "Figure":
        """The diagnostic panels that apply, or those named in `kind`.

        They are "outliers", "residuals", "weights", "coefficients" or "curve" and, for a component
        model, "cv", "loadings" and "distances", which also shows any `new` rows.
        """
        from robustreg.inference.figures import plot_result

        with elapsed("Drawing"):
            return plot_result(self, kind, new)

    def distances(self, new: Any = None) -> pd.DataFrame:
        """A component model's score and orthogonal distances, for new rows or the rows used."""
        from robustreg.inference.figures import component_distances

        X, index, complete = self._encode(new)
        table = component_distances(self.fit, X).set_axis(np.flatnonzero(complete))
        return table.reindex(range(len(index))).set_axis(index)

    def summary(self, level: float = 0.95) -> Summary:
        """A report that prints in a terminal, renders in a notebook and has `to_latex()`."""
        return describe.summarise(self, level)

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """The summary's contents, ready for `json.dumps`."""
        return describe.as_dict(self, level)
