"""Finding the gross outliers that would otherwise decide a min-max fit alone."""

import numpy as np

from robustreg.numerics.arrays import Array, Mask
from robustreg.robust.studentized import Studentized, linear_test, readmit
from robustreg.robust.subsets import select
from robustreg.robust.trimmed import as_counts, trimmed_regression
from robustreg.uncertain.spread import Spread

LEVEL = 0.05  # about the chance that a clean normal sample loses a row
WIDE = 5.0  # times the upper quartile of the rows' widths


def resolution(y: Array, w: Array) -> float:
    """The size of residual that is never suspect in a response with many ties; 0 for any other.

    Ties can put half of the rows exactly on a plane. If the response is rounded to few values, rows
    one step away are not outliers. Nor are the typical rows away from a value that many share, as
    where spending is often 0, unless they are a mere handful.
    """
    values, which = np.unique(y, return_inverse=True)
    counts, n = np.bincount(which, w), w.sum()
    step = np.diff(values).min() if 1 < len(values) < n / 4 + 1 else 0.0
    away = which != counts.argmax()
    if max(n / 10, 4) <= w @ away <= 0.7 * n:
        step = max(step, select(np.abs(y - values[counts.argmax()]), w * away, 0.75))
    return 1.01 * float(step)


def trimmed_start(X: Array, y: Array, w: Array) -> Mask:
    """The rows within 3 robust SDs of least trimmed squares, and at least half of them."""
    trimmed = trimmed_regression(X, y, w)
    size = np.abs(trimmed.residuals)
    return size <= max(3 * trimmed.scale, select(size, w, 0.5), resolution(y, w))


def gross_outliers(means: Array, spread: Spread, w: Array) -> Mask:
    """Rows that lie far from the plane of the others, or are far wider than they are.

    Least trimmed squares on the expected values gives a trusted subset, and a Bonferroni t test
    judges each row against it. A row within the typical width of the plane is never far.
    """
    X, y, w = means[:, :-1], means[:, -1], as_counts(w)
    if w.sum() < 2 * X.shape[1] + 4:  # too few rows to tell
        return np.zeros(len(y), dtype=bool)
    slopes = np.zeros(X.shape[1])

    def test(kept: Mask) -> Studentized:
        nonlocal slopes
        result, slopes = linear_test(X, y, w, kept)
        return result

    level = LEVEL / w.sum()
    result = readmit(test, trimmed_start(X, y, w), level)
    width = 2 * spread.deviation @ np.append(np.abs(slopes), 1.0)  # an interval's half-width
    flags = result.rejects(level)
    if width.any():
        flags &= np.abs(result.residuals) > select(width, w, 0.5)
        flags |= width > _widest_usual(width, w) + 2 * result.cutoff(level) * result.scale
    # One interval far wider than its column's range would force that slope to 0.
    for centres, width in zip(X.T, 2 * spread.deviation.T, strict=False):
        if width.any():
            usual = _widest_usual(width, w)
            flags |= width > usual + 3 * np.ptp(centres[width <= usual])
    return flags


def _widest_usual(width: Array, w: Array) -> float:
    return WIDE * select(np.ascontiguousarray(width), w * (width > 0), 0.75)
