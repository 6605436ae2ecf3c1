"""The coordinates in which M, MM and LTS are computed, and the rows on which they search."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from robustreg.data.model import ModelData
from robustreg.fits import Fit
from robustreg.numerics.arrays import Array, Indices
from robustreg.robust.reweighted import elemental_fits
from robustreg.robust.subsets import select
from robustreg.robust.trimmed import as_counts, robust_scaling

_FAR = 100.0  # MADs beyond which a value of X stops counting in the choice of coordinates


def least_distinct(objectives: Array, count: int, tie: float) -> Indices:
    """Where the `count` least objectives are. Those within the share `tie` count as one."""
    order = objectives.argsort()
    if tie:
        ranked = objectives[order]
        order = order[np.concatenate([[True], ranked[1:] > ranked[:-1] * (1 + tie)])]
    return order[:count]


@cache
def _uniform_numbers() -> Array:
    return np.random.default_rng(0).random(1 << 15)


@dataclass(slots=True)
class Sample:
    """Rows to search on, laid out as in `Design`, and the order in which starts draw them."""

    Z: Array
    y: Array
    f: Array
    picks: Indices


class Design:
    """The rows in use, each times the root of its precision weight, in orthonormal coordinates.

    `Z` has a row for each coefficient that the data determine, and `f` holds the frequencies.
    No scale is taken below `floor`, and one below `noise` is that of an exact fit. If `resistant`,
    the coordinates suit the bulk of the rows, however far off the others lie.
    """

    def __init__(self, data: ModelData, resistant: bool) -> None:
        self.data = data
        used = data if data.frequencies.all() else data.take(data.frequencies > 0)
        X, y, w, self.f = used.X, used.y, used.mass, as_counts(used.frequencies)
        if resistant and X.size:
            standard, _, _, continuous = robust_scaling(X, self.f)
            if np.abs(standard).max() > _FAR:
                w = w / np.abs(standard[:, continuous] / _FAR).max(axis=1, initial=1.0) ** 2
        span, stretch = used.span(w), np.sqrt(w.sum())
        self.origin, self.bread = span.centre, span.bread * stretch
        self.Z = np.multiply(span.basis.T, stretch, order="C")
        centre = select(y, self.f, 0.5)
        self.level = centre if data.intercept else 0.0
        self.y = y - self.level
        if used.weights is not None:
            self.Z *= np.sqrt(used.weights)
            self.y *= np.sqrt(used.weights)
        sizes = np.abs(self.y)
        self.spread = select(sizes, self.f, 0.5) or float(sizes[sizes > 0].min(initial=1.0))
        self.floor = 1e-11 * self.spread + 1e-15 * abs(centre)
        self.noise = 100 * self.floor
        self.count = float(self.f.sum())
        self.df = self.count - len(self.Z)

    def least_squares(self, residuals: Array, w: Array) -> Array:
        """The change of coefficients that fits the residuals; none along undetermined axes."""
        return np.linalg.solve(self.gram(w), self.Z @ (w * residuals))

    def gram(self, w: Array) -> Array:
        """The weighted cross-products of Z, with a ridge that keeps them invertible."""
        gram = (self.Z * w) @ self.Z.T
        gram.flat[:: len(gram) + 1] += 1e-13 * (gram.diagonal() + self.count)
        return gram

    def residuals(self, coef: Array) -> Array:
        return self.y - coef @ self.Z

    def restore(self, coef: Array, **details: Any) -> Fit:
        """The fit in the units of the data."""
        plane = self.bread @ coef
        return Fit(plane[1:], float(self.level + plane[0] - self.origin @ plane[1:]), **details)

    @cached_property
    def sample(self) -> Sample:
        """All rows or, of many, a weighted systematic sample that keeps those of high leverage.

        The rows are put in an order that depends neither on the given one nor on any units.
        """
        Z, y, f = self.Z, self.y, self.f
        leverage = np.einsum("ji,ji->i", Z, Z) / len(Z)
        order = (np.log1p(leverage) + np.log1p(np.abs(y) / self.spread)).argsort()
        size = 1000 + 40 * len(Z)
        if self.count <= size:
            slots = order.repeat(np.ceil(f[order]).astype(np.intp))
        else:
            chance = 1 + leverage.clip(max=self.count) + self.count * (leverage > self.count / size)
            chance = np.minimum(chance, 4 * self.count / size)
            reach = (f * chance)[order].cumsum()
            places = reach.searchsorted((np.arange(size) + 0.5) * reach[-1] / size)
            places, slots, times = np.unique(places, return_inverse=True, return_counts=True)
            rows = order[places]
            Z, y, f = np.ascontiguousarray(Z[:, rows]), y[rows], times / chance[rows]
            f *= self.count / f.sum()
        drawn = slots[(_uniform_numbers()[: 1000 * len(Z)] * len(slots)).astype(np.intp)]
        return Sample(Z, y, f, np.concatenate([drawn, slots]))

    def starts(self, most: int = 500) -> Array:
        """Least squares, and planes through random rows. Every call draws the same numbers.

        With few coefficients, fewer than `most` are enough: one is then free of outliers in 999 of
        1,000 samples, even if half of the rows are outliers.
        """
        sample, count = self.sample, min(most, most // 10 + 7 * 2 ** len(self.Z))
        rows = np.ascontiguousarray(np.column_stack([sample.y, sample.Z.T]))
        planes = elemental_fits(rows, sample.picks, count)
        return np.vstack([planes, self.least_squares(self.y, self.f)])
