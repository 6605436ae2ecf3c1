"""A table's columns on a common, nearly normal scale.

A column is centred at its median and, if it is skewed, straightened by a shifted logarithm:

    u = log(1 + skew t) / skew,   t = (x - centre) / spread.

A lognormal column becomes normal, and neither its units nor its origin matter. Beyond `KNEES` the
curve goes on as a straight line, so every value has an image, and every image a value.
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from robustreg.numerics.arrays import Array, Mask

OCTILE = 1.1503  # of the standard normal
KNEES = (-1.5, 2.0)  # values of u, on the short side and on the long side
MOST_SKEW = 1.5
# Standard errors of a normal column's skew, times sqrt(n): from its octiles, and from its moments.
OCTILE_SKEW_SE, MOMENT_SKEW_SE = 2.2, 0.82
CLEAR = 3.0  # standard errors, beyond which a skew is believed
ORDINARY = 2.8  # SDs, within which cells start a covariance
FAR = 1e4  # SDs; a cell further out is taken to be here, which keeps sums accurate
ROWS_PER_COLUMN = 3  # that a covariance needs
SUSPECT = 3.5  # SDs

_LOWER_SIXTEENTHS = np.arange(9)[:, None] / 16


def _sixteenths(table: Array) -> tuple[Array, Array]:
    """The 17 quantiles from each column's least value to its greatest, and its number of values."""
    ordered, columns = np.sort(table, axis=0), np.arange(table.shape[1])
    last = np.full(len(columns), len(table) - 1)
    if np.isnan(ordered[-1]).any():
        last = np.maximum(last - np.isnan(ordered).sum(axis=0), 0)
        ordered[0] = np.nan_to_num(ordered[0])
    ranks = (_LOWER_SIXTEENTHS * last + 0.49).astype(np.intp)
    lower, upper = ordered[ranks, columns], ordered[last - ranks, columns]
    lower[-1] += (upper[-1] - lower[-1]) / 2
    return np.concatenate([lower, upper[-2::-1]]), last + 1.0


@dataclass(frozen=True, slots=True)
class Margins:
    """The columns' scales. A cell within `trusted` of its column's centre is never doubted.

    That distance is negative for a continuous column, and infinite for one with two values or one
    that is `vouched_for`. In a column where a quarter of the rows share a value, it spans the
    central 7/8 of them, and twice the usual departure from the median: no normal model describes
    such a column closely enough to doubt its usual values.
    """

    centre: Array
    spread: Array
    skew: Array
    trusted: Array

    @classmethod
    def of(cls, table: Array) -> Self:
        """From quantiles, so an eighth of the cells on each side may be wrong. NaN is a gap."""
        quantiles, count = _sixteenths(table)
        centre = quantiles[8]
        below, above = centre - quantiles[2], quantiles[14] - centre
        spread, trusted = (below + above) / (2 * OCTILE), np.full(len(centre), -1.0)
        if (tied := (quantiles[4:] == quantiles[:-4]).any(axis=0)).any():
            values, ends = table[:, tied], np.abs(quantiles[[1, 15]] - centre).max(axis=0)[tied]
            departures = np.abs(values - centre[tied])
            moved = departures > 0
            usual = _sixteenths(np.where(moved, departures, np.nan))[0][8]
            between = (values > quantiles[0, tied]) & (values < quantiles[-1, tied])
            trusted[tied] = np.where(between.any(axis=0), np.maximum(2 * usual, ends), np.inf)
            sd = np.maximum(usual * np.sqrt(moved.sum(axis=0) / count[tied]), ends / 2)
            flat = (below == 0) | (above == 0)
            spread[flat], below[flat], above[flat] = np.where(sd > 0, sd, 1.0)[flat[tied]], 1.0, 1.0
        skew = (np.log(above) - np.log(below)) / OCTILE
        skew = _believed(skew, OCTILE_SKEW_SE / np.sqrt(count))
        if (bent := skew != 0).any():
            spread[bent] *= skew[bent] * OCTILE / np.sinh(skew[bent] * OCTILE)
        return cls(centre, spread, skew, trusted)

    def refined(self, clean: Array) -> Self:
        """With the skews that make a table without bad cells symmetric, by Newton's method."""
        trial, may_bend = self, (self.trusted < 0) | (self.skew != 0)
        for _ in range(4):
            U = trial.scaled(clean)
            skew = (trial.skew + skew_step(U - U.mean(axis=0))).clip(
                -MOST_SKEW, MOST_SKEW
            ) * may_bend
            trial = replace(self, skew=skew)
        return replace(self, skew=_believed(trial.skew, MOMENT_SKEW_SE / np.sqrt(len(clean))))

    def at(self, columns: np.ndarray) -> Self:
        """The margins of these columns, which may repeat: one for each cell in a list."""
        parts = self.centre, self.spread, self.skew, self.trusted
        return type(self)(*(part[columns] for part in parts))

    def doubtable(self, table: Array) -> Mask:
        return np.abs(table - self.centre) > self.trusted

    def linear(self, table: Array) -> Array:
        """t at each cell."""
        reach = FAR * self.spread
        return np.minimum(np.maximum(table - self.centre, -reach), reach) / self.spread

    def _between_knees(self, ratio: Array) -> Array:
        size = np.abs(self.skew)
        return ratio.clip(np.exp(KNEES[0] * size), np.exp(KNEES[1] * size))

    def stretch(self, table: Array) -> Array:
        """dt / du at each cell."""
        return self._between_knees(1 + self.skew * self.linear(table))

    def scaled(self, table: Array) -> Array:
        """u at each cell."""
        U = self.linear(table)
        if (bent := self.skew != 0).any():
            part = self.at(bent)
            ratio = 1 + part.skew * U[..., bent]
            held = part._between_knees(ratio)
            U[..., bent] = (np.log(held) + ratio / held - 1) / part.skew
        return U

    def _linear_at(self, u: Array) -> Array:
        """t at each u."""
        if not self.skew.any():
            return u
        size = np.abs(self.skew)
        held = (self.skew * u).clip(KNEES[0] * size, KNEES[1] * size)
        ratio = np.exp(held) * (1 + self.skew * u - held)
        return np.divide(ratio - 1, self.skew, out=u.copy(), where=size > 0)

    def unscaled(self, U: Array) -> Array:
        """The inverse of `scaled`."""
        return self.centre + self.spread * self._linear_at(U)

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The mean and SD in the data's units of a normal u, by three-point Gauss-Hermite rule."""
        t = self._linear_at(mean + np.sqrt(3 * variance) * np.array([[-1.0], [0.0], [1.0]]))
        rule = np.array([1, 4, 1]) / 6
        first = rule @ t
        return self.centre + self.spread * first, self.spread * np.sqrt(rule @ (t - first) ** 2)


def skew_step(U: Array) -> Array:
    """To first order, the skew that would take away each centred column's third moment."""
    squares = U * U
    return len(U) * (squares * U).sum(axis=0) / (3 * squares.sum(axis=0) ** 2 + 1e-12)


def _believed(skew: Array, se: Array) -> Array:
    return np.minimum(np.maximum(skew, -MOST_SKEW), MOST_SKEW) * (np.abs(skew) > CLEAR * se)


def vouched_for(table: Array) -> Mask:
    """The columns that rank the rows exactly as another does, or in reverse.

    One was computed from the other, as x^3 from x, and an error in either would break the match.
    """
    columns = np.ascontiguousarray(table.T)
    # Twice the mid-ranks, about their middle. Gaps tie with each other, at the top.
    ranks = [
        ordered.searchsorted(column) + ordered.searchsorted(column, "right") - len(table)
        for column, ordered in zip(columns, np.sort(columns), strict=True)
    ]
    keys = [min(each.tobytes(), (-each).tobytes()) for each in ranks]
    counts = Counter(keys)
    return np.array([counts[key] > 1 for key in keys], dtype=bool)


def log_t(errors: Array, variance: Array | float) -> Array:
    """The log density of Student's t(4) with this squared scale, up to a constant."""
    sd = np.sqrt(variance)
    return -5 * np.log(np.hypot(1, errors / (2 * sd))) - np.log(sd)
