"""A formula's predictors as the user knows them, and the design with some of them set by hand."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from robustreg.data.coding import Values
from robustreg.data.columns import DATED
from robustreg.data.formula import Variable
from robustreg.data.frame import ModelFrame
from robustreg.data.model import ModelData
from robustreg.data.transforms import Coded, evaluate, readings
from robustreg.numerics.arrays import Array, Indices
from robustreg.report.wording import examples, suggestion

BLOCK_CELLS = 2_000_000
_MOST_CELLS = 50_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Predictor:
    """A column of the data, or a factor such as `I(x > 0)` that the formula makes from numbers.

    `values` are those of the rows used. The `variables` change with it.
    """

    name: str
    values: Any
    variables: tuple[Variable, ...]
    is_column: bool = True
    is_date: bool = False

    @property
    def is_factor(self) -> bool:
        return isinstance(self.values, pd.Categorical)

    @property
    def is_plain(self) -> bool:
        """Whether it enters through no function."""
        return all(variable.is_column for variable in self.variables)

    @property
    def has_levels(self) -> bool:
        """Whether it can take no values but its `distinct` ones."""
        return self.is_factor or any(readings(v).get(self.name) == "factor" for v in self.variables)

    @cached_property
    def distinct(self) -> Any:
        """Each of its values once, in order."""
        if not self.is_factor:
            return np.unique(self.values)
        return pd.Categorical.from_codes(np.unique(self.values.codes), dtype=self.values.dtype)


Settings = Mapping[Predictor, Any]  # for each predictor, an array or a Categorical


class Predictors:
    """The predictors of a frame by name, in the order of the formula."""

    def __init__(self, frame: ModelFrame) -> None:
        self.frame = frame
        self.factors = {v for v, value in frame.values.items() if isinstance(value, Coded)}
        self._terms: dict[Variable, list[str]] = defaultdict(list)
        for label, term in frame.coding.variables.items():
            for variable in term:
                self._terms[variable].append(label)
        uses: dict[str, list[Variable]] = defaultdict(list)
        # A variable that bridges gaps, as ifelse(is.na(x), 0, x) does, stands for itself.
        gappy = {name for name, values in frame.sources.items() if pd.isna(values).any()}
        bridges = [v for v in frame.states if not gappy.isdisjoint(v.columns)]
        for variable in frame.states:
            for name in () if variable in bridges else variable.columns:
                uses[name].append(variable)
        notes = set(frame.notes)
        self.named = {
            name: Predictor(
                name, self._column(name), tuple(variables), is_date=DATED.format(name) in notes
            )
            for name, variables in uses.items()
        }
        for v in bridges:
            if v not in self.factors and frame.values[v].ndim == 1:
                self.named[v.label] = Predictor(v.label, frame.values[v], (v,), False)
        for v in filter(self.factors.__contains__, frame.states):
            if v in bridges or not all(self.named[name].is_factor for name in v.columns):
                made = Predictor(v.label, frame.values[v].values, (v,), False)
                self.named.setdefault(v.label, made)

    def _column(self, name: str) -> Any:
        frame = self.frame
        values = frame.sources[name] if name in frame.sources else frame.values[Variable((name,))]
        return values.values if isinstance(values, Coded) else values

    def find(self, names: Any) -> list[Predictor]:
        """The predictors in a column's name, a term such as "poly(x, 2)" or "a:b", or a list."""
        if names is None:
            return []
        if isinstance(names, list | tuple):
            return list(dict.fromkeys(found for name in names for found in self.find(name)))
        if not isinstance(names, str):
            raise TypeError(f"Name a predictor by text, or several by a list; got {names!r}.")
        if predictor := self.named.get(names) or self.named.get(names.strip("` ")):
            return [predictor]
        for variable in self.frame.states:
            if variable.label.replace(" ", "") == names.replace(" ", ""):
                own = [variable.label] if variable.label in self.named else variable.columns
                if self.named.keys() >= set(own):
                    return [self.named[name] for name in own]
        if ":" in names:
            return self.find(names.split(":"))
        known = list(self.named)
        hint = suggestion(names, known) or f" Its predictors: {examples(known, 10)}."
        raise ValueError(f"The model has no predictor {names!r}.{hint}")

    def terms_of(self, *predictors: Predictor) -> dict[str, tuple[Variable, ...]]:
        """The terms of X that change with these predictors."""
        labels = (label for p in predictors for v in p.variables for label in self._terms[v])
        return {label: self.frame.coding.variables[label] for label in labels}

    def design(
        self, rows: Indices, settings: Settings, given: Values | None = None
    ) -> tuple[ModelData, Array]:
        """These rows and their offsets, with predictors set row by row and variables `given`."""
        frame, terms = self.frame, self.terms_of(*settings)
        changed = self._changed(rows, settings) | (given or {})
        if all(v not in self.factors and (v,) in terms.values() for v in changed) and all(
            len(term) == 1 for term in terms.values()
        ):  # numeric main effects alone need no coding
            data, offset = frame.data.take(rows), np.broadcast_to(frame.offset, len(frame.index))
            for label, (variable,) in terms.items():
                data.X[:, frame.coding.terms[label]] = changed[variable].reshape(len(rows), -1)
            return data, offset[rows]
        values = {v: value[rows] for v, value in frame.values.items() if v not in changed}
        data, offsets = frame.rows_of(values | changed, len(rows))
        return data, np.broadcast_to(offsets, len(rows))

    def factors_of(self, predictor: Predictor, rows: Indices, settings: Settings) -> Values:
        """The factors that the formula makes from a numeric predictor, as recorded or as set."""
        values, changed = self.frame.values, self._changed(rows, settings)
        made = self.factors.intersection(predictor.variables)
        return {v: changed.get(v) or values[v][rows] for v in made}

    def _changed(self, rows: Indices, settings: Settings) -> Values:
        columns = {p.name: values for p, values in settings.items() if p.is_column}
        changed: Values = {}
        for v in {v for p in settings if p.is_column for v in p.variables}:
            inputs = [columns[c] if c in columns else self.named[c].values[rows] for c in v.columns]
            changed[v] = evaluate(v, inputs, self.frame.states[v])
        for p, values in settings.items():
            if not p.is_column:
                (v,) = p.variables
                changed[v] = replace(self.frame.values[v], values=values) if p.is_factor else values
        return changed

    @cached_property
    def width(self) -> int:
        """Of a mean row: the intercept, the columns of X, the absorbed levels, and the offset."""
        return 2 + len(self.frame.names) + sum(len(f.levels) for f in self.frame.absorbed.values())

    def _summed(self, shares: Any, data: ModelData, offset: Array) -> Array:
        """A mean row for each sparse row of shares."""
        n, levels = len(offset), []
        for codes, factor in zip(data.absorbed, self.frame.absorbed.values(), strict=True):
            dummies = sparse.csr_array((np.ones(n), (np.arange(n), codes)), (n, len(factor.levels)))
            levels.append((shares @ dummies).toarray())
        return np.column_stack(
            [np.ones(shares.shape[0]), shares @ data.X, *levels, shares @ offset]
        )

    @cached_property
    def mean_row(self) -> Array:
        """That of the rows as they are, weighted by their mass."""
        data = self.frame.data
        shares = sparse.csr_array(data.mass[None] / data.mass.sum())
        return self._summed(shares, data, np.broadcast_to(self.frame.offset, len(data.y)))[0]

    def _moving(self, settings: Settings) -> Indices:
        """The positions in a mean row that change with these predictors."""
        frame, moving = self.frame, {v for p in settings for v in p.variables}
        columns = np.zeros(len(frame.names), dtype=bool)
        for label in self.terms_of(*settings):
            columns[frame.coding.terms[label]] = True
        levels = [np.full(len(f.levels), v in moving) for v, f in frame.absorbed.items()]
        return np.flatnonzero(
            np.r_[False, columns, *levels, bool(moving & {*frame.parsed.offsets})]
        )

    def mean_rows(self, settings: Settings) -> Array:
        """For each setting in turn, the mean row with every row set to it.

        Only the terms of these predictors change. Within a cell of the other factors in them, they
        are linear in any one other numeric variable, so a single row stands for the cell.
        """
        count, w = len(next(iter(settings.values()))), self.frame.data.mass
        if count * self.width > _MOST_CELLS:
            raise ValueError(
                f"{count:,} means of {self.width - 1:,} coefficients are too many (the limit is "
                f"{_MOST_CELLS:,} cells); choose some values with `at`."
            )
        cells, partners = self._cells(settings)
        first, mass = np.unique(cells, return_index=True)[1], np.bincount(cells, w) / w.sum()
        averaged = {v: _cell_means(self.frame.values[v], cells, w) for v in partners}
        means, moving = np.tile(self.mean_row, (count, 1)), self._moving(settings)
        step = max(BLOCK_CELLS // (len(first) * (len(self.frame.names) + 1)), 1)
        for start in range(0, count, step):
            block = np.arange(start, min(start + step, count))
            each, cell = np.divmod(np.arange(len(block) * len(first)), len(first))
            chosen = {predictor: values[block[each]] for predictor, values in settings.items()}
            rows = self.design(first[cell], chosen, {v: m[cell] for v, m in averaged.items()})
            shares = sparse.csr_array((mass[cell], (each, np.arange(len(cell)))))
            means[np.ix_(block, moving)] = self._summed(shares, *rows)[:, moving]
        return means

    def _cells(self, settings: Settings) -> tuple[Indices, set[Variable]]:
        """Each row's cell, and the numeric variables that are averaged within the cells."""
        n, moving = len(self.frame.index), {v for p in settings for v in p.variables}
        others = [set(term) - moving for term in self.terms_of(*settings).values()]
        offsets = set(self.frame.parsed.offsets)
        if offsets & moving:
            others += [{variable} for variable in offsets - moving]
        if any(len(term - self.factors) > 1 for term in others):
            return np.arange(n), set()
        partners = set().union(*others)
        keys = [self.frame.values[v].values for v in partners & self.factors]
        inputs = {name for p in settings if p.is_column for v in p.variables for name in v.columns}
        keys += [self.named[name].values for name in inputs - {p.name for p in settings}]
        cells = np.zeros(n, dtype=np.intp)
        for key in keys:
            cells = pd.factorize(cells * n + pd.factorize(key)[0])[0]
        return cells, partners - self.factors


def _cell_means(values: Array, cells: Indices, w: Array) -> Array:
    sums = np.transpose([np.bincount(cells, w * v) for v in values.reshape(len(w), -1).T])
    return (sums / np.bincount(cells, w)[:, None]).reshape(-1, *values.shape[1:])
