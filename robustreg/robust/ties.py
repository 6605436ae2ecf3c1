"""Responses that tie, are rounded, or hold codes for missing values."""

import numpy as np

from robustreg.numerics.arrays import Array, Mask
from robustreg.numerics.weighted import robust_scale
from robustreg.robust.constants import GAP, GROUP, TIED
from robustreg.robust.subsets import select
from robustreg.robust.trimmed import enough_rows


def _grid_step(y: Array) -> float:
    """The step to which most values are rounded; 0 if there is none."""
    y = np.sort(y[enough_rows(len(y))])
    gaps = y[1:] - y[:-1]
    gaps = gaps[gaps > 1e-9]
    if not len(gaps):
        return 0.0
    steps = gaps / gaps.min()
    on_grid = np.count_nonzero(np.abs(steps - steps.round()) < 1e-4)
    return float(gaps.min()) if on_grid > 0.8 * len(gaps) else 0.0


def tied_share(y: Array, w: Array) -> float:
    """The share of a response, centred at its median, that repeats the median; 0 if it is small."""
    tied = y == 0
    count = np.count_nonzero(tied)
    share = float(w @ tied / w.sum()) if count else 0.0
    return share if share >= (TIED if count > 1 else 1.5 * TIED) else 0.0


def scale_floor(y: Array, w: Array) -> float:
    """The least scale to judge errors by, for a standardised response; 0 if there is no least.

    Where responses tie or are rounded, as counts and ratings are, a plane can pass through most of
    them exactly, but the values a step or two away are no outliers. A few strays that differ
    from each other, and for which the tie is no bound, show no such scale.
    """
    share = tied_share(y, w)
    if not share:
        return _grid_step(y) / 2
    others, u = y[y != 0], w[y != 0]
    if not len(u):
        return 0.0
    few = share > 0.5 and (u == w.min()).all() and len(np.unique(others)) == len(u) <= GROUP
    if few and (others.min() < 0 < others.max() or len(u) == 1 and share >= 0.9):
        return 0.0
    sizes = np.abs(others)
    return 1.5 * select(sizes, u, 0.5) if share > 0.5 else 0.7 * float(sizes.min())


def least_scale(y: Array, w: Array) -> float:
    """`scale_floor` in the units of any response, whose missing-value codes it leaves out."""
    real = (w > 0) & ~coded(y, w)
    y, w = y[real] - select(y[real], w[real], 0.5), w[real]
    unit = robust_scale(y, w)
    return unit * scale_floor(y / unit, w) if unit else 0.0


def coded(y: Array, w: Array) -> Mask:
    """The values that look like codes for a missing value, such as 999999.

    They take at most three values, on a minority of the rows, and lie `GAP` times as far from the
    median as any other. The gap must be wider where few other rows differ from the median.
    """
    centre = select(y, w, 0.5)
    size = np.abs(y - centre)
    found, ranked = np.zeros(len(y), dtype=bool), np.sort(size)
    top = ranked[-1]
    for _ in range(3):
        gap, top = top, ranked[max(ranked.searchsorted(top) - 1, 0)]
        if top <= 1e-12 * abs(centre):
            break
        if gap > GAP * top and w @ (far := size >= gap) < w.sum() / 2:
            others = np.count_nonzero(size[~far])
            found = far if gap > GAP * top * (1 + 25 / others**2) else found
    return found
