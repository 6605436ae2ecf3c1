"""From the values of a formula's variables to the columns of its design matrix."""

import math
import re
from collections import Counter
from collections.abc import Collection
from functools import cached_property
from itertools import chain, product
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula
from formulaic.transforms import C

from robustreg.data.formula import Variable
from robustreg.data.notation.terms import lost_margin
from robustreg.data.roles import Roles, two_level_columns
from robustreg.data.transforms import Coded
from robustreg.numerics.arrays import Array, Indices
from robustreg.report.wording import examples

MOST_CELLS = 250_000_000  # of a matrix that factors and interactions have widened
_BLOCK_ROWS = 20_000  # coded at one time, so that a long X is not held twice
_OPTIONS: dict[str, Any] = {"output": "numpy", "na_action": "ignore"}

Values = dict[Variable, Any]  # an array or a Coded for each variable


def level_positions(levels: pd.Index, factor: pd.Categorical, label: str) -> Indices:
    """Where each value of a factor stands among the levels of the training rows."""
    found = levels.get_indexer(factor.categories.astype(object))
    if (found < 0).any():  # 2 and "2" are one level
        spelt = {str(level): k for k, level in enumerate(levels)}
        found = np.where(found < 0, [spelt.get(str(v), -1) for v in factor.categories], found)
    if ((positions := found[factor.codes]) < 0).any():
        unseen = factor.categories[np.unique(factor.codes[positions < 0])]
        raise ValueError(
            f"{label!r} has the level {examples(unseen)}, which the fit has not seen. "
            f"Its levels: {examples(levels, 10)}."
        )
    return positions


def least_width(terms: list[tuple[Variable, ...]], values: Values) -> int:
    """A bound on the number of columns that costs nothing to find."""
    sizes = {
        variable: len(value.levels) - 1 if isinstance(value, Coded) else value[0].size
        for variable, value in values.items()
    }
    return sum(math.prod(map(sizes.__getitem__, term)) for term in terms)


class Coding:
    """The columns of each term, learnt from the training rows. The intercept is not among them.

    The usual dummies and their products are built here, as a call of formulaic takes longer than a
    small fit. formulaic codes all others. It sees only aliases, so no name is read as code.
    """

    def __init__(
        self, terms: list[tuple[Variable, ...]], values: Values, intercept: bool = True
    ) -> None:
        used = dict.fromkeys(chain(*terms))
        self.factors = {v: values[v].levels for v in used if isinstance(values[v], Coded)}
        self.intercept = intercept
        if lost := lost_margin(terms, self.factors, intercept):
            whole, margin = (":".join(variable.label for variable in part) for part in lost)
            raise ValueError(
                f"Without {margin or '1'!r}, the term {whole!r} is ambiguous: R would leave out "
                f"a part of it, depending on the order of the terms. Add '+ {margin or 1}'."
            )
        labels = _labels(terms, used, self.factors)
        self.variables = {":".join(map(labels.__getitem__, term)): term for term in terms}
        crossed = [variable for term in terms if term[1:] for variable in term]
        self._aliases = {v: f"v{k}" for k, v in enumerate(dict.fromkeys([*self.factors, *crossed]))}
        coded = self._coded_names(values, labels)
        self.names: list[str] = []
        self.terms: dict[str, slice] = {}
        for label, term in self.variables.items():
            start = len(self.names)
            if label in coded:
                self.names += coded[label]
            elif (value := values[term[0]]).ndim == 2:
                self.names += [f"{label}[{k + 1}]" for k in range(value.shape[1])]
            else:
                self.names.append(label)
            self.terms[label] = slice(start, len(self.names))

    @property
    def spanning(self) -> str | None:
        """Without an intercept, the first term of factors alone has a column for each cell."""
        alone = (k for k, term in self.variables.items() if self.factors.keys() >= set(term))
        return None if self.intercept else next(alone, None)

    @cached_property
    def main_effects(self) -> dict[Variable, slice]:
        return {term[0]: self.terms[k] for k, term in self.variables.items() if not term[1:]}

    def _check_width(self, values: Values, n_rows: int) -> None:
        width = 0
        for label, term in self.variables.items() if self._aliases else ():
            sizes = (len(self.factors.get(v, ())) or values[v][0].size for v in term)
            width += math.prod(sizes)
            if width > 2 * len(values) and width * n_rows > MOST_CELLS:
                raise ValueError(
                    f"The term {label!r} widens the design to about {width:,} columns of "
                    f"{n_rows:,} rows; the limit is {MOST_CELLS:,} cells."
                )

    def _inputs(self, values: Values, rows: slice) -> dict[str, Any]:
        """The values by alias. Levels are named L0, L1, and so on."""
        inputs = {self._aliases[v]: values[v][rows] for v in self._aliases.keys() - self.factors}
        for v, levels in self.factors.items():
            names = [f"L{k}" for k in range(len(levels))]
            codes = level_positions(levels, values[v].values[rows], v.label)
            factor = pd.Series(pd.Categorical.from_codes(codes, names))
            inputs[self._aliases[v]] = C(factor, values[v].contrasts, levels=names)
        return inputs

    def _is_usual(self, terms: list[tuple[Variable, ...]], values: Values) -> bool:
        """Whether every factor is compared with its first level, in every term.

        That is so under the default contrasts if each term comes after its margins.
        """
        seen: set[frozenset[Variable]] = {frozenset()} if self.intercept else set()
        for term in terms:
            if any(frozenset(term) - {v} not in seen for v in term if v in self.factors):
                return False
            seen.add(frozenset(term))
        return all(
            values[v].contrasts is None and len(self.factors[v]) > 1
            if v in self.factors
            else values[v].ndim == 1
            for v in self._aliases
        )

    def _usual_names(self, term: tuple[Variable, ...], labels: dict[Variable, str]) -> list[str]:
        parts = [
            [f"{labels[v]}[T.{level}]" for level in self.factors[v][1:]]
            if v in self.factors
            else [labels[v]]
            for v in term
        ]
        return [":".join(reversed(each)) for each in product(*reversed(parts))]

    def _fill_usual(self, values: Values, X: Array) -> None:
        """Write the coded terms into X, which has a row for each column of the design."""
        blocks = {v: values[v][None] for v in self._aliases.keys() - self.factors}
        for v, levels in self.factors.items():
            codes = level_positions(levels, values[v].values, v.label)
            blocks[v] = codes == np.arange(1, len(levels))[:, None]
        for label in self._coded:
            block, *others = map(blocks.__getitem__, self.variables[label])
            for other in others:
                block = (other[:, None] * block).reshape(len(other) * len(block), X.shape[1])
            X[self.terms[label]] = block

    def _coded_names(self, values: Values, labels: dict[Variable, str]) -> dict[str, list[str]]:
        """Let formulaic learn its terms from one row, and give its columns the user's names."""
        terms = {k: term for k, term in self.variables.items() if term[0] in self._aliases}
        self._coded, variables = set(terms), list(self._aliases)
        self._spec: Any = None
        if self._is_usual(list(terms.values()), values):
            return {label: self._usual_names(term, labels) for label, term in terms.items()}
        specs = ["1"] * self.intercept + [
            ":".join(map(self._aliases.__getitem__, t)) for t in terms.values()
        ]
        formula, inputs = Formula(specs, _ordering="none"), self._inputs(values, slice(1))
        self._spec = formula.get_model_matrix(
            pd.DataFrame(index=range(1)), context=inputs, **_OPTIONS
        ).model_spec

        def named(found: re.Match[str]) -> str:
            variable, suffix = variables[int(found[1])], found[2] or ""
            if (levels := self.factors.get(variable)) is not None:
                return labels[variable] + re.sub(
                    r"L(\d+)", lambda k: str(levels[int(k[1])]), suffix
                )
            return labels[variable] + (suffix and f"[{int(suffix[1:-1]) + 1}]")

        names = [re.sub(r"v(\d+)(\[.*?\])?", named, name) for name in self._spec.column_names]
        parts = list(self._spec.term_indices.values())[self.intercept :]
        return {label: [names[j] for j in part] for label, part in zip(terms, parts, strict=True)}

    def matrix(self, values: Values, n_rows: int) -> Array:
        """The design matrix. The first variable of an interaction varies fastest, as in R."""
        self._check_width(values, n_rows)
        if n_rows <= _BLOCK_ROWS:
            return np.ascontiguousarray(self._columns(values, n_rows).T)
        X, used = np.empty((n_rows, len(self.names))), set(chain(*self.variables.values()))
        for start in range(0, n_rows, _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            X[rows] = self._columns({v: values[v][rows] for v in used}, len(X[rows])).T
        return X

    def _columns(self, values: Values, n_rows: int) -> Array:
        X = np.empty((len(self.names), n_rows))  # filled by whole columns, which is much faster
        for label, term in self.variables.items():
            if label not in self._coded:
                X[self.terms[label]] = values[term[0]].T
        if self._spec is None:
            self._fill_usual(values, X)
        else:
            inputs, coded = self._inputs(values, slice(None)), np.zeros(len(X), dtype=bool)
            for label in self._coded:
                coded[self.terms[label]] = True
            X[coded] = np.asarray(
                self._spec.get_model_matrix(pd.DataFrame(index=range(n_rows)), inputs)
            ).T[self.intercept :]
        return X

    def roles(self, X: Array) -> Roles:
        """Which columns of X hold factors, counting numeric variables with two values as such."""
        dummies, products, parents = np.zeros((3, X.shape[1]), dtype=bool)
        main = self.main_effects
        for variable in self.factors.keys() & main:
            dummies[main[variable]] = True
        dummies |= two_level_columns(X, ~dummies)
        binary = {v for v in self._aliases if v in main and dummies[main[v]].all()}
        factors, crossed = binary | self.factors.keys(), set()
        for label, term in self.variables.items():
            if term[1:] and not factors.isdisjoint(term):
                numeric = frozenset(term) - factors
                dummies[self.terms[label]], products[self.terms[label]] = not numeric, bool(numeric)
                crossed.add(numeric)
        for label, term in self.variables.items() if crossed else ():
            parents[self.terms[label]] = frozenset(term) in crossed
        return Roles(dummies, products, parents)


def _labels(
    terms: list[tuple[Variable, ...]],
    variables: Collection[Variable],
    factors: Collection[Variable],
) -> dict[Variable, str]:
    """Labels as typed, with back-quotes on a column whose name could pass for another term's."""
    taken = Counter(":".join([variable.label for variable in term]) for term in terms)
    taken["Intercept"] += 1
    prefixes = tuple(f"{v.label}[" for v in variables if not v.is_column or v in factors)
    return {
        v: f"`{v.label}`"
        if v.is_column and (taken[v.label] > 1 or v.label.startswith(prefixes))
        else v.label
        for v in variables
    }
