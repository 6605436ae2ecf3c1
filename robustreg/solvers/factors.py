"""Recognise the columns of a design that code factors, from their values alone."""

import numpy as np

from robustreg.solvers.arrays import Array, Mask


def factor_columns(Z: Array, candidates: Mask) -> tuple[Mask, Mask, Mask]:
    """Dummies, their products with other columns, and those other columns.

    A change of reference level mixes these columns among themselves and leaves the rest alone.
    Z is standardised, and `candidates` marks its columns that are not continuous. Many unrelated
    two-valued columns, such as genetic markers, are not taken for factors.
    """
    n, p = Z.shape
    dummies, products, parents = np.zeros((3, p), dtype=bool)
    if not candidates.any():
        return dummies, products, parents
    A = Z[:, candidates]
    low, high = A.min(axis=0), A.max(axis=0)
    dummies[candidates] = (low < high) & ((low == A) | (high == A)).all(axis=0)
    rarer = Z[:, dummies] != 0  # a dummy's median is its commoner value, or midway
    rarer &= Z[:, dummies] == Z[np.abs(Z[:, dummies]).argmax(axis=0), dummies]
    count = dummies.sum()
    if count > n / 4 and (count > 0.8 * n or rarer.sum() > 4 * n):
        dummies[:] = False
    others = np.flatnonzero(~dummies & Z.any(axis=0))
    if not dummies.any() or not len(others):
        return dummies, products, parents
    for level in rarer.T:
        for inside in (level, ~level):
            outside = np.flatnonzero(~inside)
            if len(outside) < 3 or n - len(outside) < 3:
                continue
            flat = others
            for rows in (outside[:8], outside):  # a few rows rule out most columns
                flat = flat[(Z[np.ix_(rows, flat)] == Z[rows[0], flat]).all(axis=0)]
            if len(flat):
                part = Z[np.ix_(inside, others)]
                part -= part.mean(axis=0)
                part /= np.maximum(np.linalg.norm(part, axis=0), 1e-300)
                twins = np.abs(part[:, others.searchsorted(flat)].T @ part) > 1 - 1e-10
                paired = twins.sum(axis=1) > 1
                products[flat[paired]] = True
                parents[others] |= twins[paired].any(axis=0)
    if (dummies | parents).sum() > 0.8 * n:
        products[:] = parents[:] = False
    return dummies, products, parents & ~products
