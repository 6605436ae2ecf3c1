"""The coefficients that a formula shows, as combinations of those that a fit holds."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from robustreg.data.coding import Coding
from robustreg.data.formula import Variable
from robustreg.data.transforms import Coded
from robustreg.numerics.arrays import Array


@dataclass(frozen=True)
class Parameters:
    """A fit holds an intercept, slopes and the effects of absorbed levels; `lift` maps them.

    It is None where those are the coefficients shown. `terms` slices `names`.
    """

    names: list[str]
    terms: dict[str, slice]
    variables: dict[str, tuple[Variable, ...]]
    lift: sparse.csr_array | None = None

    def of(self, held: Array) -> Array:
        return held if self.lift is None else self.lift @ held

    def combinations(self, L: Array) -> Array:
        """Combinations of the coefficients shown, as combinations of those held."""
        return L if self.lift is None else L @ self.lift

    def rows(self, chosen: Any) -> Array:
        """The combinations that give the coefficients at these positions."""
        chosen = np.asarray(chosen, dtype=np.intp)
        if self.lift is not None:
            return self.lift[chosen].toarray()
        rows = np.zeros((len(chosen), len(self.names)))
        rows[np.arange(len(chosen)), chosen] = 1.0
        return rows

    def blocks(self) -> Iterator[Array]:
        """The `rows` of all coefficients, a few at a time."""
        count = len(self.names)
        for start in range(0, max(count, 1), 500):
            yield self.rows(range(start, min(start + 500, count)))

    @property
    def slopes(self) -> slice:
        return slice(int(self.names[:1] == ["Intercept"]), None)


def _contrasts(factor: Coded, full: bool) -> tuple[sparse.csr_array, sparse.csr_array]:
    """From the effects of a factor's levels to its share of the intercept, and its coefficients."""
    size = len(factor.levels)
    if factor.contrasts is None or full:
        each = sparse.eye_array(size, format="csr")
        return each[[0]], (each - each[np.zeros(size, dtype=np.intp)])[int(not full) :]
    inverse = sparse.csr_array(
        np.asarray(factor.contrasts.get_coefficient_matrix(list(range(size))))
    )
    return inverse[[0]], inverse[1:]


def parameters_of(
    shown: Coding, held: Coding, absorbed: dict[Variable, Coded], sizes: list[int], intercept: bool
) -> Parameters:
    """`held` has the columns of X. `shown` also names the levels of factors that were absorbed
    only for speed. The coefficients of a smooth term mean nothing singly, and are not shown."""
    variables = {label: term for label, term in shown.variables.items() if not term[0].is_smooth}
    names, terms = ["Intercept"] * intercept, {}
    for label in variables:
        start = len(names)
        names += shown.names[shown.terms[label]]
        terms[label] = slice(start, len(names))
    if intercept and not absorbed and len(variables) == len(shown.variables):
        return Parameters(names, terms, shown.variables)
    starts = np.cumsum([1 + len(held.names), *sizes])
    each, places = (
        sparse.eye_array(starts[-1], format="csr"),
        dict(zip(absorbed, starts, strict=False)),
    )
    columns = {term: held.terms[label] for label, term in held.variables.items()}
    base, blocks = each[:1], {}
    for label, term in variables.items():
        if term in columns:
            blocks[label] = each[columns[term].start + 1 : columns[term].stop + 1]
        else:
            factor, start = absorbed[term[0]], places[term[0]]
            effects = each[start : start + len(factor.levels)]
            share, coefficients = _contrasts(factor, label == shown.spanning)
            base, blocks[label] = base + share @ effects, coefficients @ effects
    if (first := shown.spanning) is not None:  # these columns sum to 1, and so take the intercept
        blocks[first] = blocks[first] + base[np.zeros(blocks[first].shape[0], dtype=np.intp)]
    lift = sparse.vstack([base[: int(intercept)], *blocks.values()], format="csr")
    return Parameters(names, terms, variables, lift)
