"""The numbers of an ordinary fit: estimates, tests and predictions."""

from typing import Any

import numpy as np
import pandas as pd

from robustreg.estimators.parameters import NONE, check_values, one_of
from robustreg.inference.errors import Errors, check_level
from robustreg.inference.hypotheses import Test, anova, wald_test
from robustreg.numerics.arrays import Array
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
    def scale(self) -> float:
        return self.analysis.verdict.scale

    @property
    def exact(self) -> bool:
        """Whether the rows that the method trusts lie on the fit, leaving no noise to measure."""
        return self.scale == 0

    @property
    def rsquared(self) -> float:
        y, w = self.data.y, self.data.frequencies * self.analysis.verdict.weights
        shifted = y - y[w.argmax()]
        total = w @ (shifted - w @ shifted / w.sum()) ** 2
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
        return pd.DataFrame(index=self.params.index, data=self.analysis.errors.coefficients(level))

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
        return pd.DataFrame(self.analysis.errors.covariance(np.eye(len(names))), names, names)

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
        return anova(self.frame.coding, self._testable(), sequential)

    def test(self, hypothesis: Any, level: float = 0.95) -> Test:
        """Test linear constraints jointly, with an interval for each.

        `hypothesis` is text such as "HC = NOX", "a + 2 * b = 1, c = 0" or the name of a whole
        term; a list of those; or rows of weights on `params`, whose sums are tested against 0.
        """
        return wald_test(
            hypothesis, list(self.params.index), self.frame.coding.terms, self._testable(), level
        )

    def _testable(self) -> Errors:
        if not self.has_intervals:
            raise ValueError(self.no_intervals_because)
        return self.analysis.errors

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
            return pd.Series(mean, index, name=self.frame.response)
        limits = np.full((2, len(index)), np.nan)
        if interval == "prediction" and self.analysis.lacks_scores:
            half = self.analysis.held_out.half_width(level)
            limits[:] = mean - half, mean + half
        else:
            fresh = interval == "prediction"
            limits[:, complete] = self.analysis.errors.bounds(X, mean[complete], level, fresh)
        return pd.DataFrame({"mean": mean, "lower": limits[0], "upper": limits[1]}, index)

    def _encode(self, new: Any) -> tuple[Array, pd.Index, Any]:
        """X for the complete rows, the labels of all rows, and which are complete."""
        X, index = (self.data.X, self.frame.index) if new is None else self.frame.encode(new)
        complete = ~np.isnan(X[:, 0])
        return X if complete.all() else X[complete], index, complete
