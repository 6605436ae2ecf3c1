"""Partial least squares components for one response."""

import numpy as np

from robustreg.numerics.arrays import Array
from robustreg.numerics.linalg import NULL


def pls_components(Xc: Array, y: Array, w: Array, count: int) -> tuple[Array, Array, Array]:
    """Rotations, scores and loadings, one row for each component, of centred columns.

    They are those of NIPALS: each direction has length 1 and the greatest covariance with what the
    earlier components leave of y, and the scores `rotations @ Xc.T` are uncorrelated. There are
    fewer than `count` if those already give least squares.
    """
    (n, p), share = Xc.shape, w / w.sum()
    rotations, scores, loadings = np.empty((count, p)), np.empty((count, n)), np.empty((count, p))
    variances, left = np.empty(count), y - y[w.argmax()]
    left -= share @ left
    size_x = np.sqrt(np.einsum("i,ij,ij->", share, Xc, Xc))
    rounding = 1e-14 * size_x * np.sqrt(share @ left**2)
    for k in range(count):
        direction = (share * left) @ Xc
        length = np.sqrt(direction @ direction)
        if length <= rounding:
            return rotations[:k], scores[:k], loadings[:k]
        rotation = direction / length
        score = Xc @ rotation
        for _ in range(2):  # the second pass corrects the rounding of the first
            overlap = scores[:k] @ (share * score) / variances[:k]
            score -= overlap @ scores[:k]
            rotation -= overlap @ rotations[:k]
        variances[k] = share @ score**2
        if variances[k] <= (NULL * size_x) ** 2:
            return rotations[:k], scores[:k], loadings[:k]
        weighted = share * score / variances[k]
        rotations[k], scores[k], loadings[k] = rotation, score, weighted @ Xc
        left -= (weighted @ left) * score
    return rotations, scores, loadings
