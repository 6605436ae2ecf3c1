"""Rows whose values lie so far from the others that they could set the fit alone."""

import numpy as np

from robustreg.numerics.arrays import Array, Mask
from robustreg.robust.subsets import select

WILD = 10.0  # robust SDs within which no value is wild
DOUBT = 2.0  # scales of error that suffice against a row whose predictors look miscoded
GAP = 20.0


def far_cluster(squared: Array, far: Mask, w: Array) -> Mask:
    """The rows far from the bulk of X, if they lie at one distance rather than along a tail."""
    mass = w @ far
    count = np.count_nonzero(far)
    if count >= 3 and mass >= (0.03 if count > 3 else 0.08) * w.sum():
        typical = select(squared, w * far, 0.5)
        near = far & (squared > typical / 1.8)
        if w @ (near & (squared < typical * 1.8)) >= 0.7 * mass:
            return near
    return np.zeros(len(w), dtype=bool)


def wild_bars(D: Array, columns: Mask, miscoded: Mask, w: Array) -> Array:
    """The scales of error that suffice against each row: infinite unless it has a wild value.

    That is one beyond the reach of its column's own tail, such as a typo or a code of 999. The bar
    is twice `DOUBT` at the reach, and falls to `DOUBT` far beyond it and for `miscoded` rows.

    The columns are robustly standardised. The reach is 12 SDs for a normal column, and grows
    quickly with skewness. Where such values are common, none is called wild.
    """
    nearness = np.where(miscoded, 0.0, np.inf)
    for j in np.flatnonzero(columns & (np.maximum(D.max(axis=0), -D.min(axis=0)) > WILD)):
        size = np.abs(D[:, j])
        middle, upper = select(size, w, 0.5), select(size, w, 0.8)
        reach = max(upper * (upper / middle) ** 3.5, WILD)
        beyond = size > reach
        nearness[beyond] = np.minimum(nearness[beyond], reach / size[beyond])
    if w @ np.isfinite(nearness) >= w.sum() / 3:
        nearness[:] = np.inf
    return DOUBT * (1 + nearness)


def ordinary(y: Array, u: Array) -> Mask:
    """The responses within 3 SDs of those that `u` weighs."""
    squares = (y - u @ y / u.sum()) ** 2
    return squares < 9 * (u @ squares) / u.sum()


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
