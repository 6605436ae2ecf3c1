"""The user's columns behind X. One of them may feed `log(x)`, `poly(x, 2)` and `x:g` at once."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from robustreg.data.coding import Coding, Values, level_positions
from robustreg.data.columns import Column
from robustreg.data.formula import Formula, Variable
from robustreg.data.transforms import Coded, State, bridged, evaluate, readings
from robustreg.data.validation import EMPTY_COLUMN
from robustreg.numerics.arrays import Array, Indices, Mask
from robustreg.report.wording import examples

NUMBER, FIXED = 0, -1
MOST_LEVELS = 20  # of a factor whose gaps can be filled


@dataclass(frozen=True, slots=True, repr=False, eq=False)
class Variables:
    """Recorded values, and the way from any such rows to rows of X.

    Attributes
    ----------
    values
        A column for each variable: numbers, or a factor's codes from 0. NaN is a gap.
    levels
        A factor's number of levels, or `NUMBER`; `FIXED` if it is never doubted or filled.
    direct
        The column of X that is the variable's only use; -1 if it enters in any other way.
    transformed
        The variables that pass through a function, which may be undefined beyond their range.
    build
        X from complete rows of `values`. Bare arrays need none, as every variable is direct.
    """

    values: Array
    levels: Indices
    direct: Indices
    transformed: Mask
    build: "Recipe | None" = None

    @classmethod
    def of(cls, X: Array) -> Self:
        """Each column of X as a variable of its own."""
        p = X.shape[1]
        return cls(X, np.zeros(p, dtype=np.intp), np.arange(p), np.zeros(p, dtype=bool))

    def __getitem__(self, rows: Indices | Mask) -> Self:
        return replace(self, values=self.values[rows])

    def design(self, X: Array, changed: Array, rows: Indices, columns: Indices) -> Array:
        """A copy of X, once the listed cells have taken their values in the table `changed`."""
        X, plain = X.copy(), self.direct[columns] >= 0
        X[rows[plain], self.direct[columns[plain]]] = changed[rows[plain], columns[plain]]
        if self.build and len(rebuilt := np.unique(rows[~plain])):
            new = self.build(changed[rebuilt])
            X[rebuilt] = np.where(np.isfinite(new), new, X[rebuilt])
        return X

    def moves(
        self, X: Array, table: Array, rows: Indices, columns: Indices, values: Array
    ) -> sparse.csr_array:
        """For each listed cell alone, how its row of X moves when it takes the given value.

        X is the design of the complete `table`.
        """
        plain = self.direct[columns] >= 0
        cells, targets = np.flatnonzero(plain), self.direct[columns[plain]]
        sizes = (values - table[rows, columns])[plain]
        if self.build and len(others := np.flatnonzero(~plain)):
            moved = table[rows[others]]
            moved[np.arange(len(others)), columns[others]] = values[others]
            change = self.build(moved) - X[rows[others]]
            i, j = np.nonzero((change != 0) & np.isfinite(change))
            cells, targets = np.r_[cells, others[i]], np.r_[targets, j]
            sizes = np.r_[sizes, change[i, j]]
        return sparse.csr_array((sizes, (cells, targets)), shape=(len(rows), X.shape[1]))

    def of_new(self, columns: dict[str, Column], gaps: dict[str, Mask], rows: Mask) -> Self:
        """The same variables in some rows of other data, whose `gaps` hold stand-ins."""
        assert self.build
        return replace(self, values=self.build.table(columns, gaps, rows))


@dataclass(frozen=True, repr=False)
class Recipe:
    """How a formula turns the user's columns into X. `levels` has None for a column of numbers."""

    levels: dict[str, pd.Index | None]
    states: dict[Variable, State]
    coding: Coding

    def table(self, columns: dict[str, Column], gaps: dict[str, Mask], rows: Any) -> Array:
        parts = []
        for name, levels in self.levels.items():
            values = columns[name].values[rows]
            if levels is not None:
                known, factor, values = values.codes >= 0, values, np.full(len(values), np.nan)
                values[known] = level_positions(levels, factor[known], name)
            parts.append(np.where(gaps[name][rows], np.nan, values) if name in gaps else values)
        return np.stack(parts, axis=1, dtype=np.float64)

    def columns(self, table: Array) -> dict[str, Column]:
        """The inverse of `table`."""
        return {
            name: Column(
                values if levels is None else pd.Categorical.from_codes(_codes(values), levels)
            )
            for (name, levels), values in zip(self.levels.items(), table.T, strict=True)
        }

    def values(self, table: Array, variables: Any) -> Values:
        """Those of the formula's variables, from a complete table."""
        columns = self.columns(table)
        return {
            v: evaluate(v, [columns[name].values for name in v.columns], self.states[v])
            for v in variables
        }

    def __call__(self, table: Array) -> Array:
        used = dict.fromkeys(v for term in self.coding.variables.values() for v in term)
        with np.errstate(all="ignore"):
            return self.coding.matrix(self.values(table, used), len(table))


def _codes(values: Array) -> Indices:
    return np.nan_to_num(values, nan=-1).astype(np.intp)


def _used_levels(column: Column, rows: Any) -> pd.Index:
    factor = column.values
    counts = np.bincount(factor.codes[rows] + 1, minlength=len(factor.categories) + 1)
    return factor.categories[counts[1:] > 0].astype(object)


def _fixed_columns(parsed: Formula, columns: dict[str, Column]) -> set[str]:
    """Those that the response or an offset uses, numbers that also serve as levels, and columns
    whose gaps the formula itself deals with."""
    fixed = {name for v in (parsed.response, *parsed.offsets) for name in v.columns}
    for v in {v for term in parsed.terms for v in term if not v.is_column}.union(parsed.absorbed):
        declared = (name for name, kind in readings(v).items() if kind == "factor")
        fixed.update(name for name in declared if name in columns and not columns[name].is_factor)
        if bridged(v, columns) is not None:
            fixed.update(name for name in v.columns if columns[name].missing.any())
    return fixed


def variables_of(
    parsed: Formula,
    states: dict[Variable, State],
    columns: dict[str, Column],
    gaps: dict[str, Mask],
    rows: Mask,
    model: dict[str, Any],
) -> Variables | None:
    """The predictors' columns in the given rows, for a `model`'s data, coding and values."""
    coding, X, chosen = model["coding"], model["data"].X, slice(None) if rows.all() else rows
    uses = Counter(name for term in coding.variables.values() for v in term for name in v.columns)
    if not uses:
        return None
    names = list(dict.fromkeys([*uses, *(name for v in model["absorbed"] for name in v.columns)]))
    factors = {k: _used_levels(columns[k], chosen) for k in names if columns[k].is_factor}
    recipe = Recipe({name: factors.get(name) for name in names}, states, coding)
    inside = [v for v in states if not v.is_column]
    transformed = {name for v in inside for name in v.columns}
    cut = {name for v in inside if isinstance(model["values"][v], Coded) for name in v.columns}
    fixed = _fixed_columns(parsed, columns) | (cut - factors.keys() - gaps.keys())
    alone = {v.columns[0]: part.start for v, part in coding.main_effects.items() if v.is_column}
    direct = np.array(
        [alone.get(k, -1) if uses[k] == 1 and k not in factors else -1 for k in names]
    )
    plain = not gaps and np.array_equal(direct, np.arange(X.shape[1]))
    return Variables(
        X if plain else recipe.table(columns, gaps, chosen),
        np.array([FIXED if name in fixed else len(factors.get(name, ())) for name in names]),
        direct,
        np.array([name in transformed and name not in factors for name in names]),
        recipe,
    )


def fillable(parsed: Formula, columns: dict[str, Column]) -> list[str]:
    """The columns whose gaps can be imputed: predictors, but not factors of many levels."""
    absorbed = {name for v in parsed.absorbed for name in v.columns}
    names = dict.fromkeys(name for term in parsed.terms for v in term for name in v.columns)
    barred = absorbed | _fixed_columns(parsed, columns)
    return [
        name
        for name in names
        if name not in barred
        and not (
            columns[name].is_factor and len(_used_levels(columns[name], slice(None))) > MOST_LEVELS
        )
    ]


def with_stand_ins(
    columns: dict[str, Column], gaps: dict[str, Mask], known: dict[str, Column]
) -> dict[str, Column]:
    """The columns with their gaps taken by `known` values, evenly spread over their distribution.

    So a formula can be evaluated, and learns about the knots and scales of the recorded values.
    """
    if empty := [name for name in gaps if known[name].missing.all()]:
        raise ValueError(EMPTY_COLUMN.format(examples(empty)))
    columns = dict(columns)
    for name, gap in gaps.items():
        pool, count = known[name].values[~known[name].missing], int(gap.sum())
        drawn = pool[pool.argsort()[(2 * np.arange(count) + 1) * len(pool) // (2 * count)]]
        values = columns[name].values.copy()
        if columns[name].is_factor:
            values = values.add_categories(
                [v for v in drawn.unique() if v not in values.categories]
            )
            drawn = np.asarray(drawn, dtype=object)
        values[gap] = drawn
        columns[name] = replace(columns[name], values=values)
    return columns


def unbridged_gaps(variables: list[Variable], columns: dict[str, Column]) -> dict[str, Mask]:
    """For each column, the rows in which its gap leaves one of the variables without a value."""
    gaps: dict[str, Any] = {}
    for variable in variables:
        if variable.is_column and columns[variable.columns[0]].is_finite:
            continue
        spared = bridged(variable, columns)
        for name in variable.columns:
            lost = columns[name].missing if spared is None else columns[name].missing & ~spared
            gaps[name] = gaps[name] | lost if name in gaps else lost
    return gaps


def empty_rows(parsed: Formula, columns: dict[str, Column]) -> Mask:
    """The rows in which every predictor is missing."""
    names = {name for term in parsed.terms for v in term for name in v.columns}
    return np.logical_and.reduce([columns[name].missing for name in names] or [False])
