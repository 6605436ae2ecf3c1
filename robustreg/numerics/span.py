"""The geometry of weighted least squares: what a design's rows determine, and how well."""

from functools import cached_property

import numpy as np

from robustreg.numerics.arrays import Array, Indices, Mask
from robustreg.numerics.levels import Levels
from robustreg.numerics.linalg import column_variances, spectrum
from robustreg.numerics.scaling import standard_columns

_ALIASED = 1e-6  # the share of a combination that may lie outside the span of the data
_ABSORBED = 1e-8  # a column with less of its SD left within the levels is constant there


class Span:
    """The directions in which X varies, beyond an intercept or the levels of absorbed factors.

    A combination L weighs the intercept, the slopes and then, if it goes on, the effects of the
    levels. Those average 0 under `shares`, so the intercept belongs to an average level.
    """

    def __init__(
        self, X: Array, w: Array, intercept: bool = True, absorbed: tuple[Indices, ...] = (),
        shares: Array | None = None,
    ) -> None:  # fmt: skip
        self.w, self.intercept, self.levels = (
            w,
            intercept,
            Levels(absorbed, w) if absorbed else None,
        )
        self._frequencies = w if shares is None else shares
        if intercept:
            self.centre, self.spread, self.Z = standard_columns(X, w)
        else:
            self.centre, self.spread = np.zeros(X.shape[1]), np.sqrt(column_variances(X, w))
            self.Z = X / np.where(self.spread > 0, self.spread, 1.0)
        self.spread = np.where(np.isfinite(self.spread) & (self.spread > 0), self.spread, 1.0)
        if self.levels:
            self.level_means = self.levels.sweep(self.Z)
            self.Z[:, column_variances(self.Z, w) < _ABSORBED**2] = 0
        self.variances, self.axes = spectrum(self.Z, w, mixed_units=False)

    @property
    def rank(self) -> int:
        """The number of coefficients that the rows determine, with the intercept or the levels."""
        return self.axes.shape[1] + (self.levels.rank if self.levels else self.intercept)

    @cached_property
    def shares(self) -> Array:
        assert self.levels
        if self._frequencies is self.w:
            return self.levels.mass / self.w.sum()
        counts = [np.bincount(codes, self._frequencies) for codes in self.levels.codes]
        return np.concatenate(counts) / self._frequencies.sum()

    @cached_property
    def bread(self) -> Array:
        """From the coordinates of `basis` to the fit at the centre and the slopes."""
        turn = self.axes / np.sqrt(self.variances) / self.spread[:, None]
        first = int(self.intercept and not self.levels)
        bread = np.zeros((1 + len(turn), first + turn.shape[1]))
        bread[0, :first], bread[1:, first:] = 1.0, turn
        return bread / np.sqrt(self.w.sum())

    @cached_property
    def basis(self) -> Array:
        """Columns, orthonormal under the weights, that span the design without its levels."""
        columns = ((self.bread[1:].T * self.spread) @ self.Z.T).T  # stored column by column
        return columns + self.bread[0] if self.bread[0].any() else columns

    @property
    def leverages(self) -> Array:
        """The variance of the fit at each row, over that of a row of weight 1."""
        own = np.einsum("ij,ij->i", self.basis, self.basis)
        return own + self.levels.leverages(self.levels.codes) if self.levels else own

    def regress(
        self, y: Array, slopes: Array | None = None
    ) -> tuple[float, Array, list[Array] | None]:
        """The intercept, slopes and effects of least squares; the slopes may be given.

        Among equally good fits, it is the one with the least standardised slopes.
        """
        w, levels = self.w, self.levels
        mean = self.intercept * (y[w.argmax()] + w @ (y - y[w.argmax()]) / w.sum())
        y = y - mean
        if levels:
            effects = levels.sweep(y[:, None])[:, 0]
        scaled = np.zeros(len(self.spread)) if slopes is None else slopes * self.spread
        for _ in range(2 if slopes is None else 0):  # the second pass corrects the rounding
            residuals = y - self.Z @ scaled if scaled.any() else y
            scaled += self.axes @ ((w * residuals) @ self.Z @ self.axes / self.variances) / w.sum()
        slopes = scaled / self.spread
        if not levels:
            return float(mean - self.centre @ slopes), slopes, None
        effects -= self.level_means @ scaled
        means = np.add.reduceat(self.shares * effects, levels.starts[:-1])
        parts = np.split(effects - means.repeat(np.diff(levels.starts)), levels.starts[1:-1])
        return float(mean + means.sum() - self.centre @ slopes), slopes, parts

    def split(self, L: Array) -> tuple[Array, Array]:
        """Weights on the standardised slopes and on the levels' own means, which are orthogonal."""
        p, levels = len(self.centre), self.levels
        slopes = (L[:, 1 : p + 1] - L[:, :1] * self.centre) / self.spread
        if not levels or not (L[:, 0].any() or L[:, p + 1 :].any()):
            return slopes, L[:, :0]
        own = L[:, p + 1 :] if L.shape[1] > p + 1 else np.zeros((len(L), levels.starts[-1]))
        short = L[:, :1] - np.add.reduceat(own, levels.starts[:-1], axis=1)
        own = own + short.repeat(np.diff(levels.starts), axis=1) * self.shares
        return slopes - own @ self.level_means, own

    def outside(self, L: Array) -> Array:
        """The part of each combination that the data leave open, relative to its size."""
        slopes, own = self.split(L)
        parts = [slopes - slopes @ self.axes @ self.axes.T]
        if self.levels and own.size:
            parts.append(self.levels.outside(own))
        return np.hstack(parts)

    @property
    def full(self) -> bool:
        """Whether the data determine every slope and every contrast of levels."""
        levels = self.levels
        spare = levels.starts[-1] - len(levels.codes) + 1 - levels.rank if levels else 0
        return self.axes.shape[0] == self.axes.shape[1] and not spare

    def _sizes(self, L: Array) -> Array:
        return np.maximum(np.linalg.norm(np.hstack(self.split(L)), axis=1), 1e-3 * abs(L[:, 0]))

    def determines(self, L: Array) -> Mask:
        if self.full:
            return np.ones(len(L), dtype=bool)
        return np.linalg.norm(self.outside(L), axis=1) <= _ALIASED * self._sizes(L)

    def determined(self, L: Array) -> Array:
        """Rows that span the combinations of the independent rows of L that the data determine."""
        if self.full or not len(L):
            return L
        L = L / self._sizes(L)[:, None]
        shares, mixes = np.linalg.eigh((open_part := self.outside(L)) @ open_part.T)
        return mixes[:, shares < _ALIASED**2].T @ L

    def inner(self, L: Array) -> Array:
        """The covariance of the combinations under least squares, over the error variance."""
        slopes, own = self.split(L)
        C = np.column_stack([L[:, 0], slopes * self.spread]) @ self.bread
        return C @ C.T + (own @ self.levels.solve(own.T) if self.levels and own.size else 0.0)
