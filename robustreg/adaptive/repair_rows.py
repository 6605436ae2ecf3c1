"""Rows of X with their gaps and bad cells replaced by what the cell model expects."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from robustreg.data.variables import FIXED, MOST_LEVELS, NUMBER, Variables
from robustreg.fits import Cells
from robustreg.numerics.arrays import Array, Indices, Mask
from robustreg.numerics.weighted import MAD_TO_SD
from robustreg.robust.cells import Aside, CellModel
from robustreg.robust.cells_tails import CUTOFF, Candidates, Tails

FEWEST_IN_LEVEL = 3  # rows, whose median can tell which of them is wrong
USUAL_IN_LEVEL = 4.0  # of a level's own SDs, within which its cells are not doubted


class _Levels(NamedTuple):
    """For each level: the numbers' medians, counts and spreads."""

    medians: Array
    counts: Array
    spreads: Array


@dataclass(frozen=True, slots=True)
class Columns:
    """How variables become the cell model's table: each column's `variable` and `level`.

    A number has the level -1. A factor has an indicator for every level, so that its coding cannot
    matter. A factor of many levels has none: the numbers are taken less their medians in its
    levels, which `large` lists by the factor's position.
    """

    variable: Indices
    level: Indices
    large: dict[int, _Levels]

    @classmethod
    def of(cls, variables: Variables, rows: Mask) -> Self:
        """Learnt from the given rows."""
        levels = variables.levels
        if not levels.any():
            return cls(np.arange(len(levels)), levels - 1, {})
        many = levels > MOST_LEVELS
        widths = np.select([levels == NUMBER, many | (levels == FIXED)], [1, 0], levels)
        variable = np.repeat(np.arange(len(levels)), widths)
        level = np.arange(len(variable)) - (widths.cumsum() - widths + (levels == NUMBER))[variable]
        columns = cls(variable, level, {})
        for k in np.flatnonzero(many).tolist():
            table = pd.DataFrame(columns.read(variables[rows])[0][:, level < 0])
            codes = variables.values[rows, k].astype(np.intp)
            groups = table.groupby(codes)
            sizes = (table - groups.transform("median")).abs().groupby(codes).median()
            parts = groups.median(), groups.count(), MAD_TO_SD * sizes
            medians, *rest = (part.reindex(range(levels[k])).to_numpy() for part in parts)
            medians = np.where(np.isnan(medians), table.median().fillna(0), medians)
            columns.large[k] = _Levels(medians, *rest)
        return columns

    def read(self, variables: Variables) -> tuple[Array, Array | None]:
        """The table, and any offsets that were taken from it."""
        values, number = variables.values, self.level < 0
        if len(self.variable) == values.shape[1] and number.all():
            return values, None
        table = values.take(self.variable, axis=1)
        codes = table[:, ~number]
        table[:, ~number] = np.where(np.isnan(codes), np.nan, codes == self.level[~number])
        if not self.large:
            return table, None
        offsets = np.zeros(table.shape)
        for k, (medians, counts, _) in self.large.items():
            at = values[:, k].astype(np.intp)
            left = table[:, number] - offsets[:, number]
            judged = (counts[at] >= FEWEST_IN_LEVEL) | np.isnan(left)
            offsets[:, number] += np.where(judged, medians[at], left)
        return table - offsets, offsets

    def candidates(self, model: CellModel, variables: Variables) -> Candidates:
        """The cells that stand out. One that is usual in its level of a large factor is real."""
        table, number = self.read(variables)[0], self.level < 0
        vouched = np.zeros(table.shape, dtype=bool)
        for k, levels in self.large.items():
            usual = USUAL_IN_LEVEL * levels.spreads[variables.values[:, k].astype(np.intp)]
            vouched[:, number] |= np.abs(table[:, number]) <= usual
        return Candidates.of(model, table, vouched)

    def only(self, kept: Mask) -> Self:
        numbers = kept[self.level < 0]
        large = {k: _Levels(*(part[:, numbers] for part in v)) for k, v in self.large.items()}
        return type(self)(self.variable[kept], self.level[kept], large)


@dataclass(frozen=True, slots=True)
class Mended:
    """Rows after some `cells` of their `table` were replaced.

    `values` are the variables, and `plain` is their design. `X` is the design's conditional mean,
    which differs where a term is curved or a level is unknown. `rises` is its change per SD of
    each cell.
    """

    table: Array
    cells: Aside
    variables: Indices
    values: Array
    plain: Array
    X: Array
    rises: sparse.csr_array


@dataclass(frozen=True, slots=True)
class Mender:
    """A cell model for a fit's variables, which a function may only be given from `low` to `high`.

    Without `tails` the training data showed no errors, and only gaps are filled.
    """

    columns: Columns
    model: CellModel
    low: Array
    high: Array
    tails: Tails | None = None

    @classmethod
    def of(cls, columns: Columns, model: CellModel, variables: Variables) -> Self:
        low = np.where(variables.transformed, np.fmin.reduce(variables.values), -np.inf)
        high = np.where(variables.transformed, np.fmax.reduce(variables.values), np.inf)
        return cls(columns, model, low, high)

    def within(self, values: Array, variables: Indices) -> Array:
        return values.clip(self.low[variables], self.high[variables])

    def mend(
        self,
        X: Array,
        variables: Variables,
        found: Candidates | None = None,
        bad: Mask | None = None,
    ) -> Mended:
        """Fill the gaps, and replace the `bad` ones of the cells that were `found`.

        One that no longer stands out, once the good ones are back in its row, stays as it is.
        """
        table, offsets = self.columns.read(variables)
        doubted = np.zeros(table.shape, dtype=bool)
        if found is not None:
            doubted[found.rows[bad], found.columns[bad]] = True
        cells = self.model.find(table, CUTOFF, doubted)
        rows, columns, level = (
            cells.rows,
            self.columns.variable[cells.columns],
            self.columns.level[cells.columns],
        )
        number, values = level < 0, variables.values.copy()
        offset = 0.0 if offsets is None else offsets[rows, cells.columns]
        expected = self.within(cells.expected + offset, columns)

        # A gap in a factor takes its likeliest level, and X then averages over the levels.
        gap = np.unique(rows * len(variables.levels) + columns, return_inverse=True)[1]
        chance = np.where(number, 1.0, cells.expected.clip(1e-6))
        chance /= np.bincount(gap, chance)[gap]
        order = np.lexsort((-chance, gap))
        likeliest = order[np.unique(gap[order], return_index=True)[1]]
        values[rows[likeliest], columns[likeliest]] = np.where(number, expected, level)[likeliest]
        plain = variables.design(X, values, rows, columns)

        # A number is tried one SD up and one down; a level is tried against the likeliest.
        upper = np.where(number, self.within(expected + cells.sd, columns), level)
        lower = np.where(number, self.within(expected - cells.sd, columns), values[rows, columns])
        both = variables.moves(
            plain, values, np.tile(rows, 2), np.tile(columns, 2), np.r_[upper, lower]
        )
        up, down = both[: len(rows)], both[len(rows) :]
        rises = sparse.diags_array(np.where(number, 0.5, cells.sd)) @ (up - down)
        mean = plain
        if (curved := np.flatnonzero(variables.direct[columns] < 0)).size:
            weights = np.where(number, 0.5, chance)[curved], (rows[curved], curved)
            mean = plain + sparse.csr_array(weights, shape=(len(X), len(rows))) @ (up + down)
        return Mended(table, cells, columns, values, plain, mean, rises)

    def added_variance(self, mended: Mended, coef: Array) -> Array:
        """b'Cb: what the replaced cells add to each row's error variance."""
        return self.model.added_variance(mended.table, mended.cells, mended.rises @ coef)

    def report(self, mended: Mended, variables: Variables, coef: Array) -> Cells:
        cells = mended.cells
        first = np.unique(cells.rows * len(self.low) + mended.variables, return_index=True)[1]
        at = cells.rows[first], mended.variables[first]
        added = self.added_variance(mended, coef)
        return Cells(*at, variables.values[at], mended.values[at], cells.z[first], mended.X, added)

    def check(self, coef: Array, X: Array, variables: Variables, repair: bool) -> Cells:
        """Fill the gaps of new rows and, with `repair`, replace their likely errors."""
        if repair and self.tails:
            found = self.columns.candidates(self.model, variables)
            mended = self.mend(X, variables, found, self.tails.errors(found))
        else:
            mended = self.mend(X, variables)
        return self.report(mended, variables, coef)


def cell_table(cells: Cells | None, rows: Any, names: Any) -> pd.DataFrame:
    """A line for each replaced cell, under the labels of the `rows` and the variables' `names`."""
    at, none = np.zeros(0, dtype=np.intp), np.zeros(0)
    cells = cells or Cells(at, at, none, none, none, none, none)
    where = {
        "row": pd.Index(rows)[cells.rows].to_flat_index(),
        "column": pd.Index(names)[cells.variables],
    }
    return pd.DataFrame(
        where | {"recorded": cells.recorded, "expected": cells.expected, "z": cells.z}
    )


def warn_of_repairs(table: pd.DataFrame) -> None:
    """Tell the caller of `predict` which recorded cells of a `cell_table` were changed."""
    if len(changed := table[table["recorded"].notna()]):
        each = [
            f"row {cell.row!r}, {cell.column!r}: {cell.recorded:.5g} to {cell.expected:.5g}"
            for cell in changed[:3].itertuples()
        ]
        warnings.warn(
            f"Repaired {len(changed):,} of the new rows' cells before predicting "
            f"({'; '.join(each)}{'; ...' * (len(changed) > 3)}). cells_in() lists them, and "
            "repair=False takes the rows as given.",
            stacklevel=3,
        )
