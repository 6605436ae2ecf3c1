"""Mean predictions, their differences and their derivatives, with the fit's own errors.

For a linear fit each of these is a row: weights on the coefficients, and last a known offset. Its
error is that of any other linear combination. For a curved fit the row holds only the value.
"""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from robustreg.data.coding import Values
from robustreg.inference.analysis import Analysis
from robustreg.inference.errors import multiplier
from robustreg.inference.predictors import BLOCK_CELLS, Predictor, Predictors, Settings
from robustreg.inference.tukey import tukey_multipliers, tukey_pvalues
from robustreg.numerics.arrays import Array, Indices
from robustreg.numerics.weighted import scale_about_median

_STEP = 1e-5  # of a central difference, in units of the predictor's spread
_INFERENCE = ("se", "t", "pvalue", "lower", "upper")

Table = dict[str, Array]


class Margins:
    """Averages of a fit over the rows as it used them. A value that is set is never repaired.

    A curved fit costs a prediction for each row, so a figure may average it over some `rows` only.
    """

    def __init__(
        self, predictors: Predictors, analysis: Analysis, rows: Indices | None = None
    ) -> None:
        self.predictors, self.analysis, self.fit = predictors, analysis, analysis.fit
        self.is_linear = self.fit.coef is not None
        self.rows = np.arange(len(analysis.data.y)) if rows is None or self.is_linear else rows
        self.share = analysis.data.mass[self.rows] / analysis.data.mass[self.rows].sum()

    def means(self, settings: Settings) -> Array:
        """A row for the mean prediction at each setting."""
        if self.is_linear:
            return self.predictors.mean_rows(settings)
        count = len(next(iter(settings.values())))
        return np.array([self.share @ self._each(self._held(settings, k)) for k in range(count)])

    def _held(self, settings: Settings, k: int) -> Settings:
        """Every row at the kth setting."""
        return {p: values[np.full(len(self.rows), k)] for p, values in settings.items()}

    def _each(self, settings: Settings, given: Values | None = None) -> Array:
        """For each row of the data, X and the offset; or a curved fit's prediction."""
        data, offset = self.predictors.design(self.rows, settings, given)
        if self.is_linear:
            return np.column_stack([data.X, offset])
        finite = np.isfinite(data.X).all()
        return (self.fit.mean(data) + offset if finite else offset * np.nan)[:, None]

    def slopes(self, predictor: Predictor, by: Settings) -> Array:
        """A row for the mean derivative in a numeric predictor, at each setting of others."""
        count = len(next(iter(by.values()), [None]))
        if not (self.is_linear and predictor.is_plain):
            return np.array([self._derivative(predictor, self._held(by, k)) for k in range(count)])
        terms = self.predictors.terms_of(predictor)
        if all(len(term) == 1 for term in terms.values()):  # the slope is one coefficient
            rows = np.zeros((count, self.predictors.width))
            rows[:, [1 + self.predictors.frame.coding.terms[label].start for label in terms]] = 1.0
            return rows
        at_0, at_1 = (self.means({**by, predictor: np.full(count, x)}) for x in (0.0, 1.0))
        return at_1 - at_0

    def _derivative(self, predictor: Predictor, held: Settings) -> Array:
        """NaN if the fit only jumps with the predictor, or if it does so at one of the rows."""
        x = held.get(predictor, predictor.values[self.rows])
        if len(predictor.distinct) == 2:
            low, high = (np.full(len(x), value) for value in predictor.distinct)
            return self._secant(predictor, low, high, held)
        spread = scale_about_median(predictor.values[self.rows], self.share) or abs(x[0]) or 1.0
        step = _STEP * (np.minimum(x, spread) if x.min() > 0 else spread)  # as for log(x)
        step = np.maximum(step, 4 * np.spacing(np.abs(x)))
        row = self._secant(predictor, x - step, x + step, held)
        if predictor.is_plain:
            return row
        # At a jump, twice the step gives half the quotient.
        wider = self._secant(predictor, x - 2 * step, x + 2 * step, held)
        is_smooth = np.abs(row - wider).max() < 0.01 * np.abs(row).max()
        return row if is_smooth else row * np.nan

    def _secant(self, predictor: Predictor, low: Array, high: Array, held: Settings) -> Array:
        """The mean difference quotient. Factors that are made from the predictor stay put."""
        fixed = self.predictors.factors_of(predictor, self.rows, held)
        below, above = (self._each({**held, predictor: x}, fixed) for x in (low, high))
        with np.errstate(invalid="ignore"):
            change = (self.share / (high - low)) @ (above - below)
        if not self.is_linear:
            return change
        return np.r_[
            0.0, change[:-1], np.zeros(self.predictors.width - len(change) - 1), change[-1]
        ]

    def table(self, rows: Iterable[Array], level: float) -> Table:
        """The estimates, tests and limits of these rows; NaN for what the fit cannot give."""
        size = max(BLOCK_CELLS // self.predictors.width, 1)
        parts = [self._table(block, level) for block in _blocks(iter(rows), size)]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _table(self, rows: Array, level: float) -> Table:
        analysis, known = self.analysis, np.isfinite(rows).all(axis=1)
        rows[~known] = 0.0
        L, offset, span = rows[:, :-1], rows[:, -1], None
        if analysis.why_no_errors:
            table = {"estimate": L @ self.fit.coefficients + offset if self.is_linear else offset}
            table |= dict.fromkeys(_INFERENCE, np.full(len(L), np.nan))
            if self.is_linear and len(analysis.data.X.T) < len(analysis.data.X):
                span = analysis.span  # with more columns than rows, the shrinkage decides
        else:
            table, span = analysis.errors.table(L, level, -offset), analysis.errors.span
        if span:
            known &= span.determines(L)
        return {name: np.where(known, values, np.nan) for name, values in table.items()}

    def for_all_pairs(self, table: Table, adjust: str, n_means: int, level: float) -> Table:
        """A table of pairwise differences, with tests and limits that hold for all at once."""
        known = np.isfinite(table["t"])
        if adjust == "none" or n_means < 3 or not known.any():
            return table
        df = table.get("df", np.full(len(known), self.analysis.errors.kind.df))[known]
        pvalues, multipliers = np.full((2, len(known)), np.nan)
        if adjust == "tukey":
            pvalues[known] = tukey_pvalues(table["t"][known], n_means, df)
            multipliers[known] = tukey_multipliers(level, n_means, df)
        else:
            n_pairs = n_means * (n_means - 1) // 2
            pvalues[known] = np.minimum(n_pairs * table["pvalue"][known], 1.0)
            multipliers[known] = multiplier(df, 1 - (1 - level) / n_pairs)
        centre, half = table.get("unshrunk", table["estimate"]), multipliers * table["se"]
        lower, upper = (
            np.fmin(table["lower"], centre - half),
            np.fmax(table["upper"], centre + half),
        )
        return table | {"pvalue": pvalues, "lower": lower, "upper": upper}


def _blocks(rows: Iterator[Array], size: int) -> Iterator[Array]:
    while block := list(islice(rows, size)):
        yield np.array(block)
