"""Finding the gross outliers that would otherwise decide a min-max fit alone."""

import numpy as np

from robustreg.adaptive.fitting import fit_rows
from robustreg.data.model import ModelData
from robustreg.numerics.arrays import Array, Mask
from robustreg.robust.constants import LEVEL
from robustreg.robust.studentized import bonferroni
from robustreg.robust.subsets import select
from robustreg.robust.trimmed import as_counts
from robustreg.uncertain.spread import Spread

WIDE = 5.0  # times the upper quartile of the rows' widths


def gross_outliers(means: Array, spread: Spread, w: Array) -> Mask:
    """Rows that lie far from the plane of the others, or are far wider than they are.

    The default fit judges the expected values. A row within the typical width of the plane is never
    far.
    """
    X, y, w = np.ascontiguousarray(means[:, :-1]), means[:, -1].copy(), as_counts(w)
    if w.sum() < 2 * X.shape[1] + 4:  # too few rows to tell
        return np.zeros(len(y), dtype=bool)
    fit = fit_rows(ModelData(X, y, w), shrink=False)
    assert fit.noise and fit.coef is not None and fit.scale is not None
    cutoff = fit.noise.lowered * bonferroni(LEVEL, len(y), fit.noise.df)
    flags = np.abs(fit.noise.scores) > cutoff
    width = 2 * spread.deviation @ np.append(np.abs(fit.coef), 1.0)  # an interval's half-width
    if width.any():
        flags &= np.abs(y - fit.predict(X)) > select(width, w, 0.5)
        flags |= width > _widest_usual(width, w) + 2 * cutoff * fit.scale
    # One interval far wider than its column's range would force that slope to 0.
    for centres, width in zip(X.T, 2 * spread.deviation.T, strict=False):
        if width.any():
            usual = _widest_usual(width, w)
            flags |= width > usual + 3 * np.ptp(centres[width <= usual])
    return flags


def _widest_usual(width: Array, w: Array) -> float:
    return WIDE * select(np.ascontiguousarray(width), w * (width > 0), 0.75)
