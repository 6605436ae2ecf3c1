"""The studentised range, for many comparisons at once.

scipy's `studentized_range` integrates afresh for each value, which takes minutes for the pairs of
fifty levels. Here the range of k normals is tabulated once, then averaged over the error SD.
"""

from functools import cache

import numpy as np
from scipy import special
from scipy.interpolate import CubicSpline

from robustreg.numerics.arrays import Array

_WIDEST = 30.0  # a range beyond this has a probability below 1e-90
_NODES = np.linspace(-8, 8, 321)  # normal scores of the error SD
_MASSES = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()


@cache
def _log_tail(k: int) -> CubicSpline:
    """log P(range of k standard normals > w), as a function of w.

    With the largest at z, the range exceeds w unless all others lie above z - w:
    P = k int phi(z) Phi(z)^(k-1) (1 - (1 - Phi(z - w) / Phi(z))^(k-1)) dz.
    """
    w, z = np.linspace(0, _WIDEST, 1001), np.linspace(-9, 24, 331)
    largest = np.exp(-(z**2) / 2 + (k - 1) * special.log_ndtr(z))
    below = np.minimum(special.ndtr(z - w[:, None]) / special.ndtr(z), 1.0)
    beyond = -np.expm1(special.xlog1py(k - 1, -below))
    return CubicSpline(w, np.log(beyond @ largest / largest.sum()))


def _error_sds(df: Array) -> Array:
    """For each df, sqrt(chi-square / df) at the nodes."""
    distinct, row = np.unique(np.minimum(df, 1e10), return_inverse=True)
    return np.sqrt(special.chdtri(distinct[:, None], special.ndtr(_NODES)) / distinct[:, None])[row]


def _tail(t: Array, k: int, sds: Array) -> Array:
    ranges = np.minimum(np.sqrt(2) * np.abs(t)[:, None] * sds, _WIDEST)
    return np.minimum(np.exp(_log_tail(k)(ranges)) @ _MASSES, 1.0)


def tukey_pvalues(t: Array, k: int, df: Array) -> Array:
    """The chance that the largest |t| among all pairs of k equal means exceeds each of these."""
    return _tail(t, k, _error_sds(df))


def tukey_multipliers(level: float, k: int, df: Array) -> Array:
    """The |t| that all pairs stay below with this probability, for each df."""
    distinct, row = np.unique(df, return_inverse=True)
    sds = _error_sds(distinct)
    # It lies between the multiplier for one pair and Bonferroni's.
    low, high = (-special.stdtrit(distinct, (1 - level) / m) for m in (2, k * (k - 1)))
    for _ in range(40):
        middle = (low + high) / 2
        short = _tail(middle, k, sds) > 1 - level
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return high[row]
