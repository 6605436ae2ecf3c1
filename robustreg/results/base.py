"""What the results of ordinary fits and of fits to intervals share."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from robustreg.data.frame import ModelFrame
from robustreg.estimators.methods import Method
from robustreg.fits import Fit
from robustreg.inference.analysis import Analysis
from robustreg.numerics.arrays import Array, Mask
from robustreg.report.progress import elapsed
from robustreg.report.summary import Reportable


class BaseResult(Reportable):
    """A fit under the names of a formula and the labels of the data's rows."""

    def __init__(
        self, frame: ModelFrame, method: Method, fit: Fit, vcov: str | None = None
    ) -> None:
        self.analysis, self._recorded = Analysis(frame.data, method, fit, vcov), frame
        if fit.cells and frame.data.variables:
            table = frame.data.variables.values.copy()
            table[fit.cells.rows, fit.cells.variables] = fit.cells.expected
            frame = frame.with_mended(self.analysis.data, table)
        elif fit.cells:
            frame = replace(frame, data=self.analysis.data)
        self.frame, self.data, self.method, self.fit = frame, frame.data, method, fit
        self.dropped, self.converged = frame.dropped, bool(fit.converged)

    def _by_row(self, values: Array, name: str) -> pd.Series:
        return pd.Series(values, self.frame.index, name=name, copy=True)

    @property
    def params(self) -> pd.Series:
        if self.fit.coef is None:
            raise ValueError(
                f"This {self.method.name} fit is not linear, so it has no coefficients."
            )
        shown = self.frame.parameters
        return pd.Series(shown.of(self.fit.coefficients), shown.names, name="estimate")

    @property
    def fitted(self) -> pd.Series:
        return self._by_row(self.analysis.fitted + self.frame.offset, "fitted")

    @property
    def residuals(self) -> pd.Series:
        return self._by_row(self.data.y - self.analysis.fitted, "residual")

    @property
    def flags(self) -> Any:
        """For each row used, whether it is among the `outliers`."""
        return self.analysis.verdict.flags.copy()

    @cached_property
    def outliers(self) -> pd.Index:
        return self.frame.index[self.flags]

    def _again(self, frame: ModelFrame, method: Method) -> Self:
        raise NotImplementedError

    def refit(self, *, drop: Any = None, keep: Any = None) -> Self:
        """Tune and fit again without the rows in `drop`, or with those in `keep`.

        Each takes labels of the data's rows, or a boolean mask. With `keep`, the fit is to those
        rows and the ones that are not flagged, and the default method trusts them all fully. Other
        methods apply their own loss to them.
        """
        if (drop is None) == (keep is None):
            raise ValueError("Give either drop or keep.")
        chosen = keep if drop is None else drop
        # The flags are by position, so this case works even where labels repeat.
        rows = self.flags if chosen is self.outliers else self.frame.select(chosen)
        with elapsed("Fitting"):
            if drop is None:
                return self._again(
                    self._recorded.take(rows | ~self.flags), self.method.trusting(self.fit)
                )
            return self._again(self._recorded.take(~rows), self.method)

    @staticmethod
    def _on_all_rows(table: pd.DataFrame, complete: Mask, index: pd.Index) -> pd.DataFrame:
        """A table of the complete new rows, with NaN for the others."""
        if complete.all():
            return table.set_axis(index)
        return table.set_axis(np.flatnonzero(complete)).reindex(range(len(index))).set_axis(index)
