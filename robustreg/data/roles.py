"""Which columns of X code factors: known from a formula, and guessed for bare arrays."""

from typing import NamedTuple

import numpy as np

from robustreg.numerics.arrays import Array, Mask


class Roles(NamedTuple):
    """The columns that code factors, their products with other columns, and those other columns.

    A change of coding mixes these columns among themselves and leaves the rest alone.
    """

    dummies: Mask
    products: Mask
    parents: Mask


def two_level_columns(X: Array, candidates: Mask) -> Mask:
    """The candidates with just two values, which are factors whatever they are called.

    Many unrelated ones, such as genetic markers, do not count: they need shrinking.
    """
    found, n = np.zeros(X.shape[1], dtype=bool), len(X)
    first = np.sort(X[:16], axis=0)  # a few rows rule out most columns
    candidates = candidates & ((first[1:] != first[:-1]).sum(axis=0) < 2)
    A = X[:, candidates]
    low, high = A.min(axis=0) == A, A.max(axis=0) == A
    found[candidates] = two = (low != high).all(axis=0)
    count, rarer = two.sum(), np.minimum(low.sum(axis=0), high.sum(axis=0)) @ two
    return found & (count <= n / 4 or (count <= 0.8 * n and rarer <= 4 * n))


def guess_roles(Z: Array, candidates: Mask) -> Roles:
    """From the values alone. Z is standardised, and `candidates` are not continuous."""
    n, (products, parents) = len(Z), np.zeros((2, Z.shape[1]), dtype=bool)
    dummies = two_level_columns(Z, candidates)
    others = np.flatnonzero(~dummies & Z.any(axis=0))
    for level in (Z[0] == Z).T[dummies] if len(others) else ():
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
    return Roles(dummies, products, parents & ~products)
