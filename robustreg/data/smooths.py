"""The columns of a smooth term `s(x)`: a straight line, then ever more wiggly cubic splines."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline
from scipy.linalg import eigh
from scipy.sparse import csr_array

from robustreg.data.formula import Variable
from robustreg.numerics.arrays import Array
from robustreg.report.wording import examples

KNOTS, MOST_KNOTS = 20, 200
FEWEST_VALUES = 3
MOST_COLUMNS = 2000  # of a model with smooth terms
_WILD = 30.0  # interquartile ranges beyond the quartiles, past which a value gets no knot
_TAIL = 1.5  # interquartile ranges from the centre, past which a curve is stiffened


@dataclass(frozen=True, eq=False)
class Smooth:
    """A penalised block of columns. The first is a line; `roughness` is that of the others.

    The columns' second derivatives are orthogonal, so the penalty matrix is diagonal. A column's
    roughness is their integrated square, relative to the first curve's, as it would be for evenly
    spread x; the actual one would depend on outliers. `level` names the block within a term that
    has one for each level of a factor. It is `capped` if k, and not the number of distinct values,
    limits its knots.
    """

    term: str
    columns: slice
    roughness: Array
    level: str = ""
    capped: bool = False

    @property
    def label(self) -> str:
        return f"{self.term}[{self.level}]" if self.level else self.term


def _knots(values: Array, count: int) -> Array:
    """Some of the sorted values, evenly spread in the mean of rank and distance.

    A gap counts for at most half the interquartile range, so that remote values draw few knots.
    """
    if len(values) <= count:
        return values
    quarter = len(values) // 4
    gaps = np.minimum(np.diff(values), (values[-1 - quarter] - values[quarter]) / 2)
    places = np.r_[0, np.cumsum(gaps / gaps.sum() + 1 / len(gaps))]
    chosen = np.interp(np.linspace(0, 2, count), places, np.arange(len(values)))
    return values[np.unique(chosen.round().astype(np.intp))]


def _penalty(knots: Array, second: Array) -> Array:
    """The integral of the squared second derivative, which is linear between knots.

    Far out in a tail of x a bend would cost next to nothing. There the integral is weighted by the
    cube of the distance, under which log(x) is equally rough in every decade.
    """
    weights = np.diff(knots) * np.maximum(np.abs(knots[1:] + knots[:-1]) / 2 / _TAIL, 1) ** 3
    means, changes = (second[1:] + second[:-1]) / 2, np.diff(second, axis=0)
    return (means.T * weights) @ means + (changes.T * weights) @ changes / 12


def _interpolation(knots: Array, x: Array) -> csr_array:
    """The matrix that takes a cubic spline's values at the knots, followed by its second
    derivatives there, to its values at x. Beyond the knots it goes on as a straight line."""
    n, k = len(x), len(knots)
    left = knots[1:-1].searchsorted(x)
    length = np.diff(knots)[left]
    along = (x - knots[left]) / length
    within, entries = along.clip(0, 1), np.empty((n, 4))
    for side, (a, b) in enumerate([(1 - within, 1 - along), (within, along)]):
        entries[:, side] = b
        entries[:, side + 2] = (a * a * (3 * b - 2 * a) - b) * (length * length / 6)
    places = left[:, None] + np.array([0, 1, k, k + 1])
    return csr_array((entries.ravel(), places.ravel(), np.arange(0, 4 * n + 1, 4)), (n, 2 * k))


class Spline:
    """The basis of one curve: Demmler and Reinsch's, which is orthonormal over the values of x."""

    def __init__(self, x: Array, frequencies: Array, count: int) -> None:
        values = np.unique(x)
        low, high = values[len(values) // 4], values[-1 - len(values) // 4]
        self.origin, self.unit = (low + high) / 2, high - low
        values = (values - self.origin) / self.unit
        values = values[np.abs(values) <= 0.5 + _WILD]
        values = values[np.r_[True, np.diff(values) > 1e-6]]  # closer knots would be one
        self.knots = knots = _knots(values, count)
        self.capped = len(knots) < len(values)
        second = CubicSpline(knots, np.eye(len(knots)))(knots, 2)
        cardinal = np.vstack([np.eye(len(knots)), second])
        columns = _interpolation(knots, values[:: len(values) // 500 + 1]) @ cardinal
        gram = columns.T @ columns / len(columns) + 1e-6 * np.eye(len(knots))
        curves = eigh(_penalty(knots, second), gram, check_finite=False)[1]
        self.roughness = ((np.arange(1, len(knots) - 1) + 0.5) / 1.5) ** 4
        curves = curves[:, 2:] * np.where(curves[0, 2:] < 0, -1, 1)
        self.slope = 1 / values.std()
        self.table = cardinal @ np.column_stack([knots * self.slope, curves])
        z = (x - self.origin) / self.unit
        tame = np.abs(z) <= 0.5 + _WILD
        shares = frequencies[tame] / frequencies[tame].sum()
        means = shares @ _interpolation(knots, z[tame]) @ self.table
        self.table[: len(knots)] -= means
        self.centre = means[0]

    def __call__(self, x: Array) -> Array:
        """The columns, centred over the training rows. Only the line follows a wild value."""
        z = (x - self.origin) / self.unit
        columns = _interpolation(self.knots, z.clip(-2 * _WILD, 2 * _WILD)) @ self.table
        columns[:, 0] = z * self.slope - self.centre
        return columns


def _checked_spline(x: Array, frequencies: Array, count: int, where: str = "") -> Spline:
    if (distinct := len(np.unique(x[:100]))) < FEWEST_VALUES:
        distinct = len(np.unique(x))
    if distinct < FEWEST_VALUES:
        raise ValueError(
            f"a curve needs at least {FEWEST_VALUES} distinct values, and there are {distinct}"
            f"{where}; use the variable without s()"
        )
    return Spline(x, frequencies, count)


def first_states(terms: list[Variable], frequencies: Array) -> dict[Variable, dict[str, Any]]:
    """What each smooth term must know before it meets its variables.

    Beside s(x), the first level of s(x, by=g) gets no curve, and the others get differences.
    """
    calls = {term: cast(ast.Call, ast.parse(term.code, mode="eval").body) for term in terms}
    along = {term: (term.columns[0], *map(ast.dump, call.args)) for term, call in calls.items()}
    plain = {along[term] for term in terms if all(k.arg != "by" for k in calls[term].keywords)}
    return {
        term: {"smooth": {"frequencies": frequencies, "differences": along[term] in plain}}
        for term in terms
    }


def smooth_columns(
    x: Any, *others: Any, by: Any = None, k: Any = KNOTS, _state: dict[str, Any], **unknown: Any
) -> Array:
    """`s(x)`: one curve; one for each level of a factor `by`; or one times a number `by`.

    `_state` starts as in `first_states`, and keeps each level's spline for new rows.
    """
    if others:
        raise ValueError("s() takes one variable; a kernel method such as 'svr' fits a surface")
    if unknown:
        raise ValueError(f"s() takes by and k, but not {examples(list(unknown))}")
    if not (isinstance(k, Integral) and FEWEST_VALUES <= int(k) <= MOST_KNOTS):
        raise ValueError(
            f"k must be a whole number from {FEWEST_VALUES} to {MOST_KNOTS}; got {k!r}"
        )
    if np.ndim(x) != 1 or not (by is None or np.shape(by) == np.shape(x)):
        raise ValueError("x and by must each be a single variable")
    factor = isinstance(by, pd.Categorical)
    if not np.isfinite(x).all():
        return x  # for the caller, which knows the rows' labels, to refuse
    rows: dict[str, Any] = {"": slice(None)}
    if factor:
        rows = {str(by.categories[code]): by.codes == code for code in np.unique(by.codes)}
    if "splines" not in _state:
        w = _state.pop("frequencies")
        if len(rows) * (int(k) - 1) > MOST_COLUMNS:
            raise ValueError(f"{len(rows):,} curves need over {MOST_COLUMNS:,} columns, the limit")
        _state["levels"], skipped = list(rows), int(_state["differences"] and len(rows) > 1)
        _state["splines"] = {
            level: _checked_spline(x[own], w[own], int(k), f" in the level {level!r}" * factor)
            for level, own in list(rows.items())[skipped:]
        }
    splines = _state["splines"]
    if by is None:
        return splines[""](x)
    if not factor:
        unit = _state.setdefault("unit", np.median(np.abs(np.unique(by))) or 1.0)
        return splines[""](x) * (by / unit)[:, None]
    if unseen := [level for level in rows if level not in _state["levels"]]:
        raise ValueError(f"the fit has not seen the level {examples(unseen)}")
    columns = np.zeros((len(x), sum(len(each.knots) - 1 for each in splines.values())))
    for block in smooth_blocks("", 0, _state):
        if block.level in rows:
            columns[rows[block.level], block.columns] = splines[block.level](x[rows[block.level]])
    return columns


def smooth_blocks(term: str, start: int, state: dict[str, Any]) -> list[Smooth]:
    """The blocks of a term whose columns begin at `start`."""
    blocks = []
    for level, spline in state["splines"].items():
        stop = start + 1 + len(spline.roughness)
        blocks.append(Smooth(term, slice(start, stop), spline.roughness, level, spline.capped))
        start = stop
    return blocks


def straightened(X: Array, blocks: Sequence[Smooth]) -> Array:
    """X with one column for each smooth term, which holds its variable in standard units."""
    if not blocks:
        return X
    lines: dict[str, Array] = {}
    for block in blocks:
        lines[block.term] = lines.get(block.term, 0.0) + X[:, block.columns.start]
    curved = np.r_[tuple(block.columns for block in blocks)]
    return np.column_stack([np.delete(X, curved, axis=1), *lines.values()])
