"""The numbers of an ordinary fit: estimates, tests and predictions."""

import warnings
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from robustreg.adaptive.repair_rows import cell_table, warn_of_repairs
from robustreg.data.frame import NewRows
from robustreg.estimators.parameters import BOOLEAN, FRACTION, NONE, check_values, one_of
from robustreg.fits import Cells
from robustreg.inference.analysis import OPEN
from robustreg.inference.errors import Errors, check_level
from robustreg.inference.hypotheses import Test, anova, wald_test
from robustreg.inference.smooths import smooth_table, with_smooths
from robustreg.numerics.arrays import Array
from robustreg.report.progress import elapsed
from robustreg.report.wording import examples
from robustreg.results.base import BaseResult


class Estimates(BaseResult):
    """The part of `Result` that its summaries and figures read."""

    @property
    def nobs(self) -> float:
        return float(self.data.frequencies.sum())

    @property
    def best_params(self) -> dict[str, Any]:
        return self.fit.params

    @property
    def weights(self) -> pd.Series:
        return self._by_row(self.analysis.verdict.weights, "weight")

    @property
    def precision(self) -> pd.Series:
        """What multiplies each robustness weight in the fit, on average 1.

        That is the row's relative weight and, in the default fit, its weights for unequal variances
        and heavy tails.
        """
        own = self.fit.rows.precision if self.fit.rows else None
        given = np.ones(len(self.data.y)) if self.data.weights is None else self.data.weights
        return self._by_row(given if own is None else own, "precision")

    @cached_property
    def inclusion(self) -> pd.Series:
        """Each slope's probability of not being 0, under a spike-and-slab prior."""
        if self.fit.inclusion is None:
            raise ValueError(
                "Inclusion probabilities come from the default method, with neither smooth terms "
                "nor absorbed factors."
            )
        with elapsed("Sampling subsets of columns"):
            return pd.Series(self.fit.inclusion(), self.frame.names, name="inclusion")

    def selected(self, fdr: float = 0.1) -> list[str]:
        """The most slopes among which the expected share of zeros is at most `fdr`.

        They come in the order of `params`, and each is likelier to be there than not.
        """
        check_values("selected", {"fdr": fdr}, {"fdr": FRACTION})
        ranked = self.inclusion.sort_values(ascending=False, kind="stable")
        chosen = ranked[((1 - ranked).expanding().mean() <= fdr) & (ranked > 0.5)]
        return list(self.inclusion.index[self.inclusion.index.isin(chosen.index)])

    @property
    def scale(self) -> float:
        return self.analysis.verdict.scale

    @property
    def exact(self) -> bool:
        """Whether the rows that the method trusts lie on the fit, leaving no noise to measure."""
        return self.scale == 0

    @property
    def rsquared(self) -> float:
        """As in R, it is about 0 if there is no intercept."""
        y, w = self.data.y, self.data.mass * self.analysis.verdict.weights
        shifted = y - y[w.argmax()]
        total = w @ (shifted - w @ shifted / w.sum() if self.data.intercept else y) ** 2
        return float(1 - w @ (y - self.analysis.fitted) ** 2 / total) if total > 0 else np.nan

    @property
    def edf(self) -> float | None:
        """Counts the intercept; it is an upper bound for a penalised fit that states none."""
        return self.analysis.edf

    @property
    def has_intervals(self) -> bool:
        """Whether there are standard errors."""
        return not self.no_intervals_because

    @property
    def no_intervals_because(self) -> str:
        """Why there are no standard errors; empty if there are."""
        return self.analysis.why_no_errors

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """Each coefficient's estimate, se, t, pvalue, and lower and upper confidence limits."""
        params, errors = self.params, self.analysis.errors
        centre = self.frame.parameters.of(errors.tested.coefficients)
        return pd.DataFrame(
            errors.tests(params.to_numpy(), centre, *self._se_and_df, level), params.index
        )

    @cached_property
    def _se_and_df(self) -> tuple[Array, Array]:
        return self.analysis.errors.of_parameters(self.frame.parameters)

    @property
    def vcov(self) -> str | None:
        """The kind of covariance behind the standard errors, if there are any."""
        return self.analysis.errors.kind.name if self.has_intervals else None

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
        L = self.frame.parameters.rows(range(len(names)))
        return pd.DataFrame(self.analysis.errors.covariance(L), names, names)

    def conf_int(self, level: float = 0.95) -> pd.DataFrame:
        """Confidence intervals for the coefficients, in the columns `lower` and `upper`."""
        return self.table(level)[["lower", "upper"]]

    @property
    def smooths(self) -> pd.DataFrame:
        """Each curve's effective degrees of freedom, and the F test that it is zero."""
        edf = self.fit.curves.edf if self.fit.curves else np.empty(0)
        errors = self.analysis.errors if self.data.smooths and self.has_intervals else None
        return smooth_table(self.data.smooths, edf, errors)

    def anova(self, sequential: bool = False) -> pd.DataFrame:
        """An F test of each term, with all of a factor's columns together.

        A term is tested on top of every term that does not contain it (type II), so neither the
        order of the terms nor a factor's coding matters. `sequential=True` tests it on top of the
        earlier terms only, as R's `anova` does.
        """
        if not isinstance(sequential, bool):
            raise TypeError("anova() tests one fit's terms; to test several jointly, use test().")
        table = anova(self.frame.parameters, self._testable(), self.analysis.span, sequential)
        return with_smooths(table, self.analysis.errors, sequential) if self.data.smooths else table

    def test(self, hypothesis: Any, level: float = 0.95) -> Test:
        """Test linear constraints jointly, with an interval for each.

        `hypothesis` is text such as "HC = NOX", "a + 2 * b = 1, c = 0" or the name of a whole
        term; a list of those; or rows of weights on `params`, whose sums are tested against 0.
        """
        return wald_test(
            hypothesis, self.frame.parameters, self._testable(), self.analysis.span, level
        )

    def _testable(self) -> Errors:
        if not self.has_intervals:
            raise ValueError(self.no_intervals_because)
        return self.analysis.errors

    def predict(
        self,
        new: Any = None,
        interval: str | None = None,
        level: float = 0.95,
        *,
        weights: Any = None,
        repair: bool = True,
    ) -> Any:
        """Predict the response, on the scale that the formula gives it.

        Parameters
        ----------
        new : DataFrame or dict, optional
            Matched by column name; a row with a missing value gets NaN, unless the fit imputes.
            By default, the rows used.
        interval : {"confidence", "prediction"}, optional
            For the mean, or for a new response that is not an outlier. A fit without standard
            errors, such as a kernel's, has only the latter, from held-out residuals.
        level : float
        weights : str or array-like, optional
            The new rows' relative weights, for prediction intervals. By default they are in the
            column that the fit used or, failing that, average.
        repair : bool
            A fit that repaired cells repairs those of new rows too, with a warning. False takes
            the rows as given. Intervals widen for a row with a repaired or filled cell.

        Returns
        -------
        Series, or with `interval` a DataFrame with the columns `mean`, `lower` and `upper`.
        """
        rules = {"interval": one_of("confidence", "prediction") | NONE, "repair": BOOLEAN}
        check_values("predict", {"interval": interval, "repair": repair}, rules)
        check_level(level)
        rows, cells = self._mended(new, weights, repair)
        data, analysis = rows.data, self.analysis
        if cells and new is not None:
            warn_of_repairs(self._cell_table(cells, rows))
        mean = self.fit.mean(data) + rows.offset if len(data.y) else data.y
        if new is not None:
            mean = self._where_determined(mean, rows)
        columns = {"mean": mean}
        if interval == "prediction" and analysis.lacks_scores:
            half = analysis.held_out.half_width(level) / analysis.held_out.evening(data.weights)
            columns |= {"lower": mean - half, "upper": mean + half}
        elif interval:
            limits = analysis.errors.bounds(data, mean, level, interval == "prediction")
            if cells:
                half = ndtri((1 + level) / 2) * np.sqrt(cells.added_variance)
                limits = (
                    mean - np.hypot(mean - limits[0], half),
                    mean + np.hypot(limits[1] - mean, half),
                )
            columns |= dict(zip(("lower", "upper"), limits, strict=True))
        table = self._on_all_rows(pd.DataFrame(columns), rows.complete, rows.index)
        return table if interval else table["mean"].rename(self.frame.response)

    def _mended(self, new: Any, weights: Any, repair: bool) -> tuple[NewRows, Cells | None]:
        rows = self.frame.encode(new, weights, checked=self.fit.check is not None)
        if new is None and repair:
            return rows, self.fit.cells
        data, cells = self.fit.mended(rows.data, repair)
        return replace(rows, data=data), cells

    def _cell_table(self, cells: Cells | None, rows: NewRows) -> pd.DataFrame:
        levels = self.frame.variable_levels
        table = cell_table(cells, rows.index[rows.complete], list(levels))
        if any(levels[name] is not None for name in table["column"].unique()):
            pairs = zip(map(levels.get, table["column"]), table["expected"], strict=True)
            named = [value if names is None else names[int(value)] for names, value in pairs]
            table["expected"] = pd.Series(named, dtype=object)
        return table

    @property
    def cells(self) -> pd.DataFrame:
        """The cells that the fit replaced: row, column, recorded and expected value, and z.

        A filled gap has no recorded value and no z.
        """
        return self._cell_table(self.fit.cells, self.frame.encode())

    def cells_in(self, new: Any) -> pd.DataFrame:
        """The cells of new rows that `predict` replaces, in the form of `cells`."""
        rows, cells = self._mended(new, None, True)
        return self._cell_table(cells, rows)

    def _where_determined(self, mean: Array, rows: NewRows) -> Array:
        """The means, with NaN and a warning for rows in a cell of the factors that has no data."""
        crossed = self.frame.coding.factors or self.frame.absorbed
        change = self.analysis.open_direction if crossed and self.fit.coef is not None else None
        if not change or not (empty := np.abs(change.mean(rows.data)) > OPEN).any():
            return mean
        warnings.warn(
            f"The rows labelled {examples(rows.index[rows.complete][empty])} combine levels in a "
            "way that the data do not determine, such as an empty cell. Their predictions are NaN.",
            stacklevel=3,
        )
        return np.where(empty, np.nan, mean)
