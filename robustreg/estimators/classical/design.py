"""The coordinates in which M, MM and LTS are computed, and the rows on which they search."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from scipy.linalg import lapack

from robustreg.data.model import ModelData
from robustreg.fits import Fit
from robustreg.numerics.arrays import Array, Indices
from robustreg.robust.reweighted import elemental_fits
from robustreg.robust.subsets import select
from robustreg.robust.trimmed import as_counts, robust_scaling

_MOST_STARTS = 500
_FAR = 100.0  # MADs beyond which a value of X stops counting in the choice of coordinates


def least_distinct(objectives: Array, count: int, tie: float) -> Indices:
    """Where the `count` least objectives are. Those within the share `tie` count as one."""
    order = objectives.argsort()
    if tie:
        ranked = objectives[order]
        order = order[np.concatenate([[True], ranked[1:] > ranked[:-1] * (1 + tie)])]
    return order[:count]


@lru_cache(maxsize=16)
def _uniform_numbers(count: int) -> Array:
    return np.random.default_rng(0).random(count)


def _systematic(sizes: Array, count: int) -> Indices:
    """`count` evenly spaced draws, with chances in proportion to the sizes."""
    reach = sizes.cumsum()
    return reach.searchsorted((np.arange(count) + 0.5) * reach[-1] / count)


@dataclass(slots=True)
class Sample:
    """Rows to search on, laid out as in `Design`, and the orders in which starts draw them."""

    Z: Array
    y: Array
    f: Array
    picks: Indices
    spares: Indices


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
        pull = self.Z @ (w * residuals)
        return lapack.dgesv(self.gram(w), pull)[2] if len(pull) else pull

    def gram(self, w: Array) -> Array:
        """The weighted cross-products of Z, with a ridge that keeps them invertible."""
        gram = (self.Z * w) @ self.Z.T
        diagonal = gram.ravel()[:: len(gram) + 1]
        diagonal += 1e-13 * (diagonal + self.count)
        return gram

    def residuals(self, coef: Array) -> Array:
        return self.y - coef @ self.Z

    def restore(self, coef: Array, **details: Any) -> Fit:
        """The fit in the units of the data."""
        plane = self.bread @ coef
        intercept = float(self.level + plane[0] - self.origin @ plane[1:])
        return Fit(plane[1:], intercept, edf=float(len(coef)), **details)

    @cached_property
    def _leverage(self) -> Array:
        return np.einsum("ji,ji->i", self.Z, self.Z) / len(self.Z)

    @cached_property
    def _oddness(self) -> Array:
        """How far each row lies from the centre in X and y, whatever their units."""
        return np.log1p(self._leverage) + np.log1p(np.abs(self.y) / self.spread)

    @cached_property
    def sample(self) -> Sample:
        """All rows or, of many, a weighted systematic sample that keeps those of high leverage.

        The rows are put in an order that depends neither on the given one nor on any units.
        """
        Z, y, f, leverage, key = self.Z, self.y, self.f, self._leverage, self._oddness
        order, size = key.argsort(), 1000 + 40 * len(Z)
        if self.count <= size:
            common = order.repeat(np.ceil(f[order]).astype(np.intp))
            spares = common
        else:
            most = 4 * self.count / size  # at which a row is sure to be drawn
            chance = np.where(leverage > self.count / size, most, 1 + leverage)
            rows, times = np.unique(
                order[_systematic((f * chance)[order], size)], return_counts=True
            )
            spares = np.argsort(key[rows])
            Z, y, f = np.ascontiguousarray(Z[:, rows]), y[rows], times / chance[rows]
            f *= self.count / f.sum()
            common = spares[_systematic(f[spares], size)]
        count = (_MOST_STARTS + 3) * len(Z)
        numbers = _uniform_numbers(count + len(spares))
        picks = common[(numbers[:count] * len(common)).astype(np.intp)]
        return Sample(Z, y, f, picks, spares[numbers[: len(spares)].argsort()])

    @cached_property
    def plain_fit(self) -> Array:
        """The coefficients of least squares."""
        return self.least_squares(self.y, self.f)

    @property
    def is_trivial(self) -> bool:
        """Whether there is nothing to search for: no coefficient, or a plane through every row."""
        exact = np.abs(self.residuals(self.plain_fit)).max() <= self.noise
        return bool(exact or self.df <= 0 or not len(self.Z))

    def starts(self, most: int = _MOST_STARTS) -> Array:
        """Least squares on all rows and on the central half; and planes through random rows.

        Every call draws the same numbers. With few coefficients, fewer than `most` planes are
        enough: one is free of outliers in 999 of 1,000 samples, even if half of the rows are bad.
        """
        sample, count = self.sample, min(most, 50 + 7 * 2 ** len(self.Z))
        rows = np.ascontiguousarray(np.column_stack([sample.y, sample.Z.T]))
        planes = elemental_fits(rows, sample.picks, sample.spares, count)
        central = self.f * (self._oddness <= select(self._oddness, self.f, 0.5) * (1 + 1e-9))
        return np.vstack([planes, self.plain_fit, self.least_squares(self.y, central)])
