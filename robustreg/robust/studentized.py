"""A t test of every row against a fit of the trusted rows, and readmission of those that pass."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from robustreg.numerics.arrays import Array, Mask

ROUNDING = 64 * np.finfo(np.float64).eps


@dataclass(slots=True)
class Studentized:
    """Residuals, their t statistics on `df` degrees of freedom, and the residual SD."""

    residuals: Array
    scores: Array
    df: float
    scale: float

    def pvalues(self) -> Array:
        return 2 * stdtr(self.df, -np.abs(self.scores))

    def cutoff(self, level: float) -> float:
        return float(-stdtrit(self.df, level / 2))

    def rejects(self, level: float) -> Mask:
        return np.abs(self.scores) > self.cutoff(level)


def bonferroni(level: float, count: float, df: float) -> float:
    """The size that any of `count` t statistics exceeds with at most the chance `level`."""
    return float(-stdtrit(max(df, 1.0), level / (2 * count)))


def deleted(errors: Array, u: Array, total: float, df: float, floor: Array | float) -> Array:
    """Held-out errors over the SD of the other rows' errors, which is at least `floor`.

    The errors have a common variance. With the weights `u`, from 0 to 1, the rows went into a fit
    whose sum of squares is `total` on `df` degrees of freedom. A row gets 0 if it leaves none.
    """
    left = df - u
    variance = (total - u * errors**2) / np.maximum(left, 0.5)
    return errors / np.sqrt(np.maximum(variance, floor**2 + 1e-300)) * (left > 0.5)


def studentize(
    residuals: Array, leverage: Array, kept: Mask, total: float, df: float, floor: float
) -> Studentized:
    """Deleted residuals of the kept rows and prediction residuals of the others, over their SDs.

    `total` is the fit's sum of squares on `df` degrees of freedom. No SD is below `floor`, the
    size of rounding errors. A row that alone determines a coefficient cannot be tested: it gets 0.
    """
    variance = np.where(kept, 1 - leverage, 1 + leverage)
    errors = residuals / np.sqrt(np.where(variance > 1e-10, variance, np.inf))
    scores, own_df = deleted(errors, kept.astype(float), total, df, floor), max(df - 1, 0.5)
    df = max(df, 0.5)
    # A deleted residual has one degree of freedom less. The large ones are restated with the same
    # p-value on df, so that one cutoff serves all rows.
    large = np.flatnonzero(kept & (np.abs(scores) > (2 if df > 1000 else 0)))
    tail = stdtr(own_df, -np.abs(scores[large]))
    large, tail = large[tail > 1e-100], tail[tail > 1e-100]
    scores[large] = np.copysign(stdtrit(df, tail), scores[large])
    return Studentized(residuals, scores, df, float(np.sqrt(total / df)))


def readmit(test: Callable[[Mask], Studentized], kept: Mask, level: float) -> Studentized:
    """Add the rows that pass the test to the kept ones, never dropping any, until none does.

    Borderline rows come back too, at half the level: the kept rows were picked for their small
    residuals, so in a small sample they understate the noise.
    """
    while True:
        result = test(kept)
        passed = ~kept & ~result.rejects(level / 2)
        if not passed.any():
            return result
        kept = kept | passed
