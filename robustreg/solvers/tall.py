"""The triangular factor of a tall matrix, from blocks of rows that fit in the processor's cache."""

import numpy as np
from scipy.linalg.lapack import dgeqrf

from robustreg.solvers.arrays import Array


def triangle(D: Array, w: Array, top: Array | None = None) -> Array:
    """R with R'R = D' diag(w) D + top' top. The squares are never formed."""
    n, q = D.shape
    R, step = np.empty((0, q)) if top is None else top, max(2000, 10 * q)
    for first in range(0, n, step):
        rows = slice(first, first + step)
        stacked = np.empty((len(w[rows]) + len(R), q), order="F")
        np.multiply(D[rows], np.sqrt(w[rows])[:, None], out=stacked[: len(w[rows])])
        stacked[len(w[rows]) :] = R
        R = np.triu(dgeqrf(stacked, lwork=64 * q, overwrite_a=True)[0][:q])
    return R
