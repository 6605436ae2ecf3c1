"""From the values of a formula's variables to the columns of its design matrix."""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from robustreg.inference.columns import examples
from robustreg.inference.formula import Variable
from robustreg.inference.transforms import Coded
from robustreg.solvers.arrays import Array

MOST_CELLS = 250_000_000  # of a matrix that factors and interactions have widened

Values = dict[Variable, Any]  # an array or a Coded for each variable
Block = tuple[tuple[Variable, bool], ...]  # variables to multiply; True keeps all of the levels


@dataclass(frozen=True)
class _Levels:
    """The levels that a factor had in the training rows."""

    levels: pd.Index
    contrasts: Any

    def positions(self, factor: pd.Categorical, label: str) -> Any:
        found = self.levels.get_indexer(factor.categories.astype(object))
        if (found < 0).any():  # 2 and "2" are one level
            spelt = {str(level): k for k, level in enumerate(self.levels)}
            found = np.where(found < 0, [spelt.get(str(v), -1) for v in factor.categories], found)
        positions = found[factor.codes]
        if (positions < 0).any():
            unseen = factor.categories[np.unique(factor.codes[positions < 0])]
            raise ValueError(
                f"{label!r} has the level {examples(unseen)}, which the fit has not seen. "
                f"Its levels: {examples(self.levels, 10)}."
            )
        return positions

    def suffixes(self, full: bool) -> list[str]:
        if full or self.contrasts is None:
            return (
                [f"[{v}]" for v in self.levels] if full else [f"[T.{v}]" for v in self.levels[1:]]
            )
        fields = self.contrasts.get_coding_column_names(list(self.levels))
        return [self.contrasts.FACTOR_FORMAT_REDUCED.format(name="", field=v) for v in fields]

    def columns(self, positions: Any, full: bool) -> Array:
        if full or self.contrasts is None:
            return positions[:, None] == np.arange(0 if full else 1, len(self.levels))
        return np.asarray(self.contrasts.get_coding_matrix(list(self.levels)), float)[positions]


class Coding:
    """The columns of each term, learnt from the training rows. The intercept is not among them."""

    def __init__(self, terms: list[tuple[Variable, ...]], values: Values, n_rows: int) -> None:
        self.factors = {
            variable: _Levels(
                v.values.remove_unused_categories().categories.astype(object), v.contrasts
            )
            for variable, v in values.items()
            if isinstance(v, Coded)
        }
        self.blocks: list[Block] = []
        self.names: list[str] = []
        self.terms: dict[str, slice] = {}
        self.variables: dict[str, tuple[Variable, ...]] = {}
        labels = _labels(terms, self.factors)
        spanned: set[frozenset[Variable]] = {frozenset()}
        for term in terms:
            start = len(self.names)
            for block in self._new_blocks(term, spanned):
                parts = [
                    [labels[v] + s for s in self._suffixes(v, full, values)] for v, full in block
                ]
                width = len(self.names) + math.prod(map(len, parts))
                if width > 2 * len(values) and width * n_rows > MOST_CELLS:
                    raise ValueError(
                        f"The term {':'.join(v.label for v in term)!r} widens the design to "
                        f"{width:,} columns of {n_rows:,} rows; the limit is {MOST_CELLS:,} cells."
                    )
                self.names += [":".join(reversed(names)) for names in product(*reversed(parts))]
                self.blocks.append(block)
            label = ":".join(labels[variable] for variable in term)
            self.terms[label], self.variables[label] = slice(start, len(self.names)), term
        if not self.names:
            raise ValueError("No predictor is left: every factor has a single level.")

    def _suffixes(self, variable: Variable, full: bool, values: Values) -> list[str]:
        if variable in self.factors:
            return self.factors[variable].suffixes(full)
        shape = values[variable].shape
        return [""] if len(shape) == 1 else [f"[{k + 1}]" for k in range(shape[1])]

    def _new_blocks(self, term: tuple[Variable, ...], spanned: set[Any]) -> list[Block]:
        """Blocks that span the term, without what earlier terms span.

        A term is the sum of one block of contrasts for each subset of its factors. Two blocks that
        differ by one factor join into one that has a column for each of that factor's levels.
        """
        factors = [variable for variable in term if variable in self.factors]
        numeric = frozenset(term).difference(factors)
        blocks: list[dict[Variable, bool]] = []
        for size in range(len(factors) + 1):
            for subset in combinations(factors, size):
                if numeric.union(subset) not in spanned:
                    spanned.add(numeric.union(subset))
                    block = dict.fromkeys([*numeric, *subset], False)
                    while join := _find_join(block, blocks):
                        blocks.remove(join[0])
                        block[join[1]] = True
                    blocks.append(block)
        return [tuple((v, block[v]) for v in term if v in block) for block in blocks]

    def matrix(self, values: Values, n_rows: int) -> Array:
        """The design matrix. The first variable of an interaction varies fastest, as in R."""
        positions = {v: f.positions(values[v].values, v.label) for v, f in self.factors.items()}
        X = np.empty((len(self.names), n_rows))  # filled by whole columns, which is much faster
        start = 0
        for block in self.blocks:
            columns = None
            for variable, full in block:
                if variable in self.factors:
                    part = self.factors[variable].columns(positions[variable], full).T
                else:
                    part = np.atleast_2d(values[variable].T)
                columns = part if columns is None else (part[:, None] * columns).reshape(-1, n_rows)
            assert columns is not None
            X[start : start + len(columns)] = columns
            start += len(columns)
        return np.ascontiguousarray(X.T)


def _find_join(
    block: dict[Variable, bool], blocks: list[dict[Variable, bool]]
) -> tuple[dict[Variable, bool], Variable] | None:
    for other in blocks:
        extra = dict(block.items() - other.items())
        if len(other) == len(block) - 1 and list(extra.values()) == [False]:
            return other, next(iter(extra))
    return None


def _labels(terms: list[tuple[Variable, ...]], factors: dict[Variable, Any]) -> dict[Variable, str]:
    """Labels as typed, with back-quotes on a column whose name could pass for another term's."""
    variables = dict.fromkeys(variable for term in terms for variable in term)
    taken = Counter(":".join(variable.label for variable in term) for term in terms)
    taken["Intercept"] += 1
    prefixes = tuple(f"{v.label}[" for v in variables if v in factors or not v.is_column)
    return {
        v: f"`{v.label}`"
        if v.is_column and (taken[v.label] > 1 or v.label.startswith(prefixes))
        else v.label
        for v in variables
    }
