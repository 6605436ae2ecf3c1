"""Location and scale under frequency weights: a weight of 2 equals repeating the row."""

import numpy as np

from robustreg.numerics.arrays import Array, Indices

MAD_TO_SD = 1.482602218505602


def quantile(values: Array, w: Array, level: float) -> float:
    """The minimiser of the weighted pinball loss; the midpoint where there are several."""
    if len(w) > 1000 and w.min() == w.max():  # selecting is quicker than sorting
        return float(np.quantile(values, level, method="averaged_inverted_cdf"))
    order = values.argsort()
    mass = w[order].cumsum()
    target, slack = level * mass[-1], 1e-12 * mass[-1]
    low = mass.searchsorted(max(target - slack, slack))
    high = mass.searchsorted(min(target + slack, mass[-1] - slack))
    return float(values[order[low]] + values[order[high]]) / 2


def median(values: Array, w: Array) -> float:
    return quantile(values, w, 0.5)


def mad(deviations: Array, w: Array) -> float:
    """Median absolute value, as an estimate of a normal SD. It is 0 when over half are 0."""
    return MAD_TO_SD * median(np.abs(deviations), w)


def robust_scale(deviations: Array, w: Array) -> float:
    """The MAD or, where ties make that 0, the MAD of the non-zero deviations; 0 if none."""
    moved = deviations != 0
    if not moved.any():
        return 0.0
    return mad(deviations, w) or mad(deviations[moved], w[moved])


def scale_about_median(y: Array, w: Array) -> float:
    return robust_scale(y - median(y, w), w)


def bisquare(z: Array) -> Array:
    """Tukey's weights for standardised residuals, at 95% normal efficiency."""
    return np.maximum(1 - (z / 4.685) ** 2, 0) ** 2


def evenly(n: int, count: int) -> Indices:
    """At most `count` of n positions, evenly spread."""
    count = min(count, n)
    return (2 * np.arange(count) + 1) * n // (2 * count)
