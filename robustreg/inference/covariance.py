"""Error matrices, from a fit's `Scores` and in the coordinates of their design.

Let V be the covariance of the unshrunken fit. Any other fit, `gap` away from that one, has the
error matrix V + gap gap', so shrinking harder does not narrow its intervals.
"""

from typing import cast

import numpy as np

from robustreg.data.model import ModelData
from robustreg.fits import Fit, Scores
from robustreg.numerics.arrays import Array

# The share of V + gap gap' in the default fit's error matrix. The posterior alone covers on
# average, but too seldom where the signal lies along a poorly determined direction.
CAUTION = 0.3


def error_matrix(fit: Fit, scores: Scores, data: ModelData, V: Array) -> Array:
    """The mean squared error of any linear fit, as an estimate of the plane of the `scores`."""
    if fit.classical:
        return V
    change = fit.at(scores.origin) - scores.estimate
    moved = change[0] + (data.X - scores.origin) @ change[1:]
    gap = (data.frequencies * np.sqrt(scores.weights) * moved) @ scores.design
    matrix = V + np.outer(gap, gap)
    if fit.unshrunk and scores.posterior is not None:
        values, vectors = np.linalg.eigh(V)
        half = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
        matrix = CAUTION * matrix + (1 - CAUTION) * half @ scores.posterior @ half
    else:
        matrix = _guard_slopes(matrix, V, scores.bread[1:], cast(Array, fit.coef), gap)
    return matrix + scores.bias


def _guard_slopes(matrix: Array, cov: Array, rows: Array, slopes: Array, gap: Array) -> Array:
    """Widen the matrix where a prior may mislead about single slopes.

    No slope may be more significant than it is in the unshrunken fit, since a prior can lend a null
    slope the sign of its neighbours. One that stands out there gets its whole variance and bias.
    `rows` turn orthonormal coordinates into slopes.
    """
    pulls, gaps = rows @ cov, rows @ gap
    variances = np.maximum(np.einsum("ij,ij->i", pulls, rows), 0)
    divisors = np.where(variances > 0, variances, np.inf)
    z = np.abs(slopes - gaps) / np.sqrt(divisors)
    prominence = (z + 0.9 - np.sqrt(2 * np.log(len(z)))).clip(0, 1)
    needed = np.maximum((slopes / z.clip(1.6)) ** 2, prominence * (variances + gaps**2))
    short = np.maximum(needed - np.einsum("ij,ij->i", rows @ matrix, rows), 0)
    pulls *= (np.sqrt(short) / divisors)[:, None]
    return matrix + pulls.T @ pulls
