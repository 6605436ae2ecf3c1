"""Factorisations of weighted, centred data."""

import numpy as np
from scipy.linalg import lapack

from robustreg.numerics.arrays import Array
from robustreg.numerics.jit import jit

# A direction whose SD is below this share of the largest is taken for rounding error.
NULL = 1e-10
# Up to this ratio of variances, the covariance matrix gives the smallest one to about 10 digits.
_GRAM_CONDITION = 1e6
_BLOCK_CELLS = 1 << 15


def row_blocks(X: Array) -> list[slice]:
    """Runs of rows that fit in the processor's cache, but are not much shorter than wide."""
    n, p = X.shape
    step = max(_BLOCK_CELLS // max(p, 1), 4 * p)
    return [slice(start, start + step) for start in range(0, n, step)]


def covariance(Xc: Array, w: Array) -> Array:
    """Weighted covariance of centred columns; the divisor is the sum of the weights."""
    if Xc.size <= _BLOCK_CELLS:
        return (Xc.T * w).dot(Xc) / w.sum()
    total = np.zeros((Xc.shape[1], Xc.shape[1]))
    for rows in row_blocks(Xc):
        block = Xc[rows] * np.sqrt(w[rows, None])
        total += block.T @ block
    return total / w.sum()


def column_variances(Xc: Array, w: Array) -> Array:
    """The diagonal of `covariance`, without the rest of it."""
    return np.einsum("i,ij,ij->j", w, Xc, Xc) / w.sum()


def svd(A: Array) -> tuple[Array, Array, Array]:
    """Thin SVD (U, s, V'), without the overhead of numpy's wrapper."""
    if A.size:
        V, s, Ut, failed = lapack.dgesdd(A.T, full_matrices=0)
        if not failed:
            return Ut.T, s, V.T
    return np.linalg.svd(A, full_matrices=False)


def triangle(D: Array, w: Array, top: Array | None = None) -> Array:
    """R with R'R = D' diag(w) D + top' top. It works in blocks, and forms no squares."""
    n, q = D.shape
    R, step = np.empty((0, q)) if top is None else top, max(2000, 10 * q)
    for first in range(0, n, step):
        rows = slice(first, first + step)
        stacked = np.empty((len(w[rows]) + len(R), q), order="F")
        np.multiply(D[rows], np.sqrt(w[rows])[:, None], out=stacked[: len(w[rows])])
        stacked[len(w[rows]) :] = R
        R = np.triu(lapack.dgeqrf(stacked, lwork=64 * q, overwrite_a=True)[0][:q])
    return R


def orient(axes: Array) -> Array:
    """The sign rule: in each column, the entry of largest magnitude is positive.

    Among entries that tie to within rounding, as they do for two standardised predictors, the
    first decides.
    """
    signed = np.array(axes.T, np.float64, order="C")
    _orient_rows(signed)
    return signed.T


@jit
def _orient_rows(rows: Array) -> None:
    for row in range(len(rows)):
        largest, sign = 0.0, 0.0
        for j in range(rows.shape[1]):
            largest = max(largest, abs(rows[row, j]))
        for j in range(rows.shape[1]):
            if sign == 0 and abs(rows[row, j]) >= largest * (1 - 1e-8):
                sign = -1.0 if rows[row, j] < 0 else 1.0
        for j in range(rows.shape[1]):
            rows[row, j] *= sign


def spectrum(Xc: Array, w: Array, mixed_units: bool = True) -> tuple[Array, Array]:
    """`principal_axes` with arbitrary signs.

    With `mixed_units`, rank is judged after bringing the columns to one scale, so that a column
    of small numbers is not mistaken for the rounding error of a column of large ones.
    """
    n, p = Xc.shape
    if n > p > 0:
        values, vectors, failed = lapack.dsyevd(covariance(Xc, w).T, overwrite_a=1)
        if not failed and values[0] * _GRAM_CONDITION > values[-1]:
            return values[::-1], vectors[:, ::-1]
    share = w / w.sum()
    root = triangle(Xc, share) if n > p > 0 else Xc * np.sqrt(share)[:, None]
    norms = np.sqrt(np.einsum("ij,ij->j", root, root))
    if not norms.any():
        return np.zeros(0), np.zeros((p, 0))
    uneven = mixed_units and norms.max() > 10 * norms[norms > 0].min()
    if uneven:
        units = np.maximum(norms, 1e-4 * norms.max())
        root /= units
    _, s, axes = svd(root)
    rank = np.count_nonzero(s > NULL * s[0])
    s, axes = s[:rank], axes[:rank]
    if uneven:
        _, s, axes = svd(s[:, None] * axes * units)
    axes[:, norms == 0] = 0
    return s * s, axes.T


def principal_axes(Xc: Array, w: Array) -> tuple[Array, Array]:
    """Eigenvalues and eigenvectors of the weighted covariance, without its null directions.

    Parameters
    ----------
    Xc : array of shape (n, p)
        Columns of weighted mean 0.
    w : array of shape (n,)
        Frequency weights. Their sum is the divisor of the variances.

    Returns
    -------
    variances : array of shape (rank,)
        In falling order.
    axes : array of shape (p, rank)
        Orthonormal columns, signed by `orient`.
    """
    variances, axes = spectrum(Xc, w)
    return variances, orient(axes)


def with_ones(*blocks: Array) -> Array:
    """A C-ordered design: a column of ones, then the given columns."""
    columns = [block if block.ndim == 2 else block[:, None] for block in blocks]
    return np.ascontiguousarray(np.concatenate([np.ones((len(blocks[0]), 1)), *columns], axis=1))


def likeliest_ridge(
    values: Array, along: Array, total: float, df: float, ridges: Array, floor: float
) -> tuple[float, float, float]:
    """The ridge of greatest restricted likelihood, its penalised sum of squares, and its cost.

    `values` are the eigenvalues of X'X, `along` is X'y on their axes, and `total` is y'y. No fit is
    taken to leave less than the share `floor` of the total. The cost is minus twice the log
    likelihood, without the terms that depend only on `df`.
    """
    sizes = values + ridges[:, None]
    left = np.maximum(total - (along**2 / sizes).sum(axis=1), floor * total + 1e-300)
    costs = df * np.log(left) + np.log(sizes / ridges[:, None]).sum(axis=1)
    best = costs.argmin()
    return ridges[best], left[best], costs[best]
