"""A t test of every row against a fit of the trusted rows, and readmission of those that pass."""

from collections.abc import Callable
from dataclasses import dataclass
from math import sqrt

import numpy as np
from scipy.special import stdtr, stdtrit

from robustreg.numerics.arrays import Array, Mask
from robustreg.robust.constants import LEVEL
from robustreg.robust.subsets import select
from robustreg.robust.ties import least_scale, tied_share
from robustreg.robust.trimmed import REACH, as_counts, least_rows

ROUNDING = 64 * np.finfo(np.float64).eps
_MARGIN = 3.0  # tolerances, the scale by which the rows of an exact fit are judged


@dataclass(slots=True)
class Studentized:
    """Residuals, their t statistics on `df` degrees of freedom, the residual SD, and the least SD
    that a row was judged by."""

    residuals: Array
    scores: Array
    df: float
    scale: float
    floor: float = 0.0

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


def studentize_residuals(
    residuals: Array, y: Array, w: Array, edf: float, tolerance: float,
    leverage: Array | None = None, scale: float | None = None,
) -> tuple[Studentized, float]:  # fmt: skip
    """The t statistics of any fit's residuals, and their cutoff at `LEVEL` for the whole sample.

    The fit stays as it is. The residuals' centre and SD come from a trimmed start and the rows that
    are readmitted to it. The start holds the `edf` rows that a fit can pass through, and the nearer
    half of the rest. A `scale` from held-out errors takes the place of that SD. Residuals within
    the `tolerance` are no noise; nor is less than the `least_scale` of y, unless the fit is exact.

    Least squares gives its `leverage`. Other fits may ignore a far row, so a residual has the
    errors' variance, or that of a prediction while its row is set aside.
    """
    w = as_counts(w)
    n, reach = float(w.sum()), REACH * tolerance
    deviations = (residuals - select(residuals, w, 0.5)).clip(-reach, reach) / tolerance
    start = least_rows(np.abs(deviations), w, min((n + edf + 1) / (2 * n), 1.0))
    noisy = np.abs(deviations[start]).max() > 1 if scale is None else scale > tolerance
    floor = 1.0 if noisy else _MARGIN
    if noisy or tied_share(y - select(y, w, 0.5), w):
        floor = max(floor, least_scale(y, w) / tolerance)
    variance = None if leverage is None else np.where(leverage < 1 - 1e-10, 1 - leverage, np.inf)

    def test(kept: Mask) -> Studentized:
        u = w * kept
        centred, df = deviations - u @ deviations / u.sum(), max(u.sum() - edf, 0.5)
        errors = centred / np.sqrt(1 + ~kept * (edf / df) if variance is None else variance)
        total = float(u @ centred**2)
        scores = deleted(errors, np.minimum(u, 1), total, df, floor)
        return Studentized(residuals, scores, max(df - 1, 1.0), tolerance * sqrt(total / df))

    if scale is None:
        result = readmit(test, start, LEVEL / n)
    else:
        scores = deviations / max(scale / tolerance, floor)
        result = Studentized(residuals, scores, max(n - 1, 1.0), scale)
    result.scale *= bool(noisy or result.scale > _MARGIN * tolerance)
    result.floor = floor * tolerance
    return result, result.cutoff(LEVEL / n)
