"""Rows whose predictors lie so far from the others that they could set the fit alone."""

import numpy as np

from robustreg.solvers.arrays import Array, Mask
from robustreg.solvers.subsets import select

WILD = 10.0  # robust SDs within which no value is wild


def far_cluster(squared: Array, far: Mask, w: Array) -> Mask:
    """The rows far from the bulk of X, if they lie at one distance rather than along a tail."""
    mass = w @ far
    if np.count_nonzero(far) >= 4 and mass >= 0.03 * w.sum():
        typical = select(squared, w * far, 0.5)
        near = far & (squared > typical / 1.8)
        if w @ (near & (squared < typical * 1.8)) >= 0.7 * mass:
            return near
    return np.zeros(len(w), dtype=bool)


def wild_rows(D: Array, columns: Mask, w: Array) -> Mask:
    """Rows with a value beyond the reach of its column's own tail, such as a typo or a code of 999.

    The columns are robustly standardised. The reach is 12 SDs for a normal column, and grows
    quickly with skewness. Where such values are common, none is called wild.
    """
    wild = np.zeros(len(w), dtype=bool)
    for j in np.flatnonzero(columns & (np.maximum(D.max(axis=0), -D.min(axis=0)) > WILD)):
        size = np.abs(D[:, j])
        middle, upper = select(size, w, 0.5), select(size, w, 0.8)
        wild |= size > max(upper * (upper / middle) ** 3.5, WILD)
    return wild & (w @ wild < w.sum() / 3)


def ordinary(y: Array, u: Array) -> Mask:
    """The responses within 3 SDs of those that `u` weighs."""
    squares = (y - u @ y / u.sum()) ** 2
    return squares < 9 * (u @ squares) / u.sum()
