"""The imprecision of linear combinations of uncertain columns.

For weights v, row i of the combination has the inverse distribution c_i + offset_i(u), where c_i
is its expected value. Its expected absolute value is the maximum over u of

    (1 - 2u) c_i + skew_i(u) . v + width_i(u) . |v|,

attained where the inverse distribution is 0. With u frozen, this is a cutting plane.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from robustreg.numerics.arrays import Array
from robustreg.uncertain.families import Linear, Lognormal, Normal, Shape, add, comoment

Terms = tuple[Array, Array]  # the coefficients of v and of |v|, one row per observation


def increasing_root(function: Callable[[Array], Array], size: int, bits: int = 36) -> Array:
    """Where each of `size` increasing functions on (0, 1) crosses 0, or the nearer end."""
    parts = min(max(1024 // max(size, 1), 2), 64)  # few rows: many trial points in each pass
    steps = np.arange(1, parts)[:, None]
    low, width = np.zeros(size), 1.0
    for _ in range(math.ceil(bits / math.log2(parts))):
        width /= parts
        low += width * (function(low + width * steps) < 0).sum(axis=0)
    return low + width / 2


class Spread:
    """Columns of any families."""

    def __init__(self, shapes: Sequence[Shape]) -> None:
        self.shapes = shapes

    @property
    def bounded(self) -> bool:
        return not any(isinstance(shape, Normal | Lognormal) for shape in self.shapes)

    @property
    def symmetric(self) -> bool:
        return all(isinstance(shape, Linear | Normal) for shape in self.shapes)

    def take(self, rows: Any) -> "Spread":
        return Spread([shape.take(rows) for shape in self.shapes])

    @cached_property
    def deviation(self) -> Array:
        """Expected absolute deviation of every entry from its median."""
        return np.column_stack([np.maximum(-2 * shape.area(0.5), 0) for shape in self.shapes])

    @cached_property
    def _reach(self) -> Array:
        """An upper bound on every entry's expected absolute deviation from its mean."""
        return self.deviation + np.abs(self.offset_terms(0.5)[0])

    def offset(self, u: Any, v: Array) -> Array:
        """The inverse distribution of each row's combination at u, less its expected value."""
        total = np.zeros(np.broadcast_shapes(np.shape(u), self.shapes[0].size.shape[-1:]))
        for shape, weight in zip(self.shapes, v, strict=True):
            if weight:
                total += weight * shape.offset(u if weight > 0 else 1 - u)
        return total

    def merged(self, v: Array) -> tuple["Spread", Array]:
        """The same combination in fewer columns: those of one form and sign add up."""
        groups: list[tuple[Shape, float]] = []
        for shape, weight in zip(self.shapes, v, strict=True):
            if not weight and v.any():
                continue
            scaled, sign = shape.resized(abs(weight) * shape.size), math.copysign(1, weight)
            for j, (other, side) in enumerate(groups):
                if side == sign and (total := add(other, scaled)):
                    groups[j] = total, sign
                    break
            else:
                groups.append((scaled, sign))
        return Spread([shape for shape, _ in groups]), np.array([sign for _, sign in groups])

    def _both_ends(self, method: str, u: Any) -> Terms:
        return tuple(  # type: ignore[return-value]
            np.column_stack([getattr(shape, method)(level) for shape in self.shapes])
            for level in (u, 1 - u)
        )

    def offset_terms(self, u: Any) -> Terms:
        """`offset` as a linear function of v and |v|."""
        at, mirror = self._both_ends("offset", u)
        return (at + mirror) / 2, (at - mirror) / 2

    def loss_terms(self, u: Any) -> Terms:
        """The skew and width of the cutting plane at u."""
        at, mirror = self._both_ends("area", u)
        return mirror - at, -(at + mirror)

    def mean_loss_terms(self, u: Array, share: Array) -> Terms:
        skew, width = self.loss_terms(u)
        return share @ skew, share @ width

    def loss(self, c: Array, v: Array, floor: float = -1.0) -> tuple[Array, Array]:
        """Expected absolute values, and the levels u that attain them.

        Rows that cannot exceed `floor` get only the lower bound |c|.
        """
        loss, u = np.abs(c), (c < 0).astype(np.float64)
        rows = np.flatnonzero(loss + self._reach @ np.abs(v) > floor)
        (few, signs), centre = (self if len(rows) == len(c) else self.take(rows)).merged(v), c[rows]
        root = increasing_root(lambda level: centre + few.offset(level, signs), len(rows))
        skew, width = few.loss_terms(root)
        value = (1 - 2 * root) * centre + skew @ signs + width.sum(axis=1)
        inside = value > loss[rows]
        loss[rows[inside]], u[rows[inside]] = value[inside], root[inside]
        return loss, u

    def comoments(self, w: Array) -> tuple[Array, Array]:
        """Weighted means of `comoment` for all pairs of columns: aligned, and opposed."""
        size = len(self.shapes)
        moments = np.zeros((2, size, size))
        for opposed, j, k in np.ndindex(moments.shape):
            if j <= k:
                rows = comoment(self.shapes[j], self.shapes[k], bool(opposed))
                moments[opposed, j, k] = moments[opposed, k, j] = np.average(rows, weights=w)
        return moments[0], moments[1]


class LinearSpread(Spread):
    """Intervals and crisp columns only, for which nothing needs a root search."""

    bounded = symmetric = True

    def __init__(self, radius: Array) -> None:
        self.radius = radius

    def take(self, rows: Any) -> "LinearSpread":
        return LinearSpread(self.radius[rows])

    @cached_property
    def deviation(self) -> Array:
        return self.radius / 2

    def offset(self, u: Any, v: Array) -> Array:
        return (2 * u - 1) * (self.radius @ np.abs(v))

    def merged(self, v: Array) -> tuple["Spread", Array]:
        return LinearSpread((self.radius @ np.abs(v))[:, None]), np.ones(1)

    def _scaled(self, factor: Any) -> Terms:
        return np.zeros(self.radius.shape), (self.radius.T * factor).T

    def offset_terms(self, u: Any) -> Terms:
        return self._scaled(2 * u - 1)

    def loss_terms(self, u: Any) -> Terms:
        return self._scaled(2 * u * (1 - u))

    def mean_loss_terms(self, u: Array, share: Array) -> Terms:
        return np.zeros(self.radius.shape[1]), (2 * u * (1 - u) * share) @ self.radius

    def loss(self, c: Array, v: Array, floor: float = -1.0) -> tuple[Array, Array]:
        h = self.radius @ np.abs(v)
        t = c / np.maximum(np.maximum(h, np.abs(c)), 1e-300)
        return t * c + (1 - t * t) * h / 2, (1 - t) / 2

    def comoments(self, w: Array) -> tuple[Array, Array]:
        moments = (self.radius.T * w) @ self.radius / (3 * w.sum())
        return moments, moments


def spread_of(shapes: Sequence[Shape]) -> Spread:
    radii = [shape.radius for shape in shapes if isinstance(shape, Linear)]
    return LinearSpread(np.array(radii).T) if len(radii) == len(shapes) else Spread(shapes)
