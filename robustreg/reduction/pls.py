"""Partial least squares components for one response."""

import numpy as np

from robustreg.numerics.arrays import Array
from robustreg.numerics.jit import for_loops, in_place, jit
from robustreg.numerics.linalg import NULL


def pls_components(Xc: Array, y: Array, w: Array, count: int) -> tuple[Array, Array, Array]:
    """Rotations, scores and loadings, one row for each component, of centred columns.

    They are those of NIPALS: each direction has length 1 and the greatest covariance with what the
    earlier components leave of y, and the scores `rotations @ Xc.T` are uncorrelated. There are
    fewer than `count` if those already give least squares.
    """
    (n, p), share = Xc.shape, w / w.sum()
    rotations, scores, loadings = np.empty((count, p)), np.zeros((count, n)), np.empty((count, p))
    left = y - y[w.argmax()]
    left -= share @ left
    columns = for_loops(Xc.T)
    size_x = np.sqrt(np.einsum("i,ji,ji->", share, columns, columns))
    least = 1e-14 * size_x * np.sqrt(share @ left**2), NULL * size_x
    k = _nipals(columns, left, share, *least, rotations, scores, loadings, np.empty(count))
    return rotations[:k], scores[:k], loadings[:k]


@in_place
def _inner(share: Array, a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += share[i] * a[i] * b[i]
    return total


@in_place
def _add(factor: float, a: Array, out: Array) -> None:
    for i in range(len(a)):
        out[i] += factor * a[i]


@jit
def _nipals(
    columns: Array, left: Array, share: Array, least_covariance: float, least_sd: float,
    rotations: Array, scores: Array, loadings: Array, variances: Array,
) -> int:  # fmt: skip
    """Fill in components, taking each out of what is `left` of y, and return their number."""
    for k in range(len(scores)):
        rotation, score, length = rotations[k], scores[k], 0.0
        for j in range(len(columns)):
            rotation[j] = _inner(share, left, columns[j])
            length += rotation[j] * rotation[j]
        length = np.sqrt(length)
        if length <= least_covariance:
            return k
        for j in range(len(columns)):
            rotation[j] /= length
            _add(rotation[j], columns[j], score)
        for _ in range(2):  # the second pass corrects the rounding of the first
            for j in range(k):
                overlap = _inner(share, scores[j], score) / variances[j]
                _add(-overlap, scores[j], score)
                _add(-overlap, rotations[j], rotation)
        variances[k] = _inner(share, score, score)
        if variances[k] <= least_sd * least_sd:
            return k
        for j in range(len(columns)):
            loadings[k, j] = _inner(share, score, columns[j]) / variances[k]
        _add(-_inner(share, score, left) / variances[k], score, left)
    return len(scores)
