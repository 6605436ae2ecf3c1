"""Cross-validation folds that depend on neither the order of the rows nor their units."""

from numbers import Integral
from typing import Any

import numpy as np

from robustreg.numerics.arrays import Array, Indices, Mask

Split = tuple[Indices, Indices]


def sort_rows(
    X: Array, y: Array, w: Array | Mask, groups: Indices | None = None
) -> tuple[Indices, Mask]:
    """The rows of positive weight, sorted by y, X and group, and which differ from the last."""
    rows = w.nonzero()[0]
    rows = rows[y[rows].argsort()]
    first, ranked = np.ones(len(rows), dtype=bool), y[rows]
    first[1:] = ranked[1:] != ranked[:-1]
    start, p = 0, X.shape[1]
    while not first.all() and start <= p:  # a column or two settle most ties, so few are read
        tied, stop = np.flatnonzero(~first | np.r_[~first[1:], False]), 2 * start + 1
        keys = X[rows[tied], start:stop]
        if stop > p and groups is not None:
            keys = np.column_stack([keys, groups[rows[tied]]])
        order = np.lexsort([*keys.T[::-1], first[tied].cumsum()])
        rows[tied], keys, start = rows[tied[order]], keys[order], stop
        first[tied[1:]] |= (keys[1:] != keys[:-1]).any(axis=1)
    return rows, first


def merge_rows(
    X: Array, y: Array, w: Array, groups: Indices | None = None
) -> tuple[Indices, Array]:
    """The distinct rows of positive weight, sorted by y and then X, and their summed weights."""
    rows, first = sort_rows(X, y, w, groups)
    return rows[first], np.add.reduceat(w[rows], first.nonzero()[0])


def make_folds(
    X: Array, y: Array, w: Array, cv: Any, groups: Indices | None = None
) -> tuple[Array, list[Split]]:
    """Row weights to use, and (train, test) positions among the rows of X.

    For a number of folds, identical rows are merged into one that carries their weight, and rows
    (or groups) are dealt out in order of y. There are no folds if fewer than 2 rows are distinct.
    A splitter or a list of splits is followed as given, without its rows of weight 0.
    """
    if not isinstance(cv, Integral):
        given = cv.split(X, y, groups) if hasattr(cv, "split") else cv
        kept = np.where(w > 0, np.arange(len(y)), -1)
        parts = [(kept[train], kept[test]) for train, test in given]
        splits = [(train[train >= 0], test[test >= 0]) for train, test in parts]
        splits = [(train, test) for train, test in splits if len(train) and len(test)]
        if not splits:
            raise ValueError("cv gave no split with both training and test rows.")
        return w, splits
    rows, merged = merge_rows(X, y, w, groups)
    weights = np.zeros(len(y))
    weights[rows] = merged
    unit = np.arange(len(rows))
    if groups is not None:
        unit = np.unique(groups[rows], return_inverse=True)[1]
        if unit.max() == 0:
            raise ValueError("Cross-validation needs at least 2 groups; got 1.")
    n_folds = min(int(cv), int(unit.max()) + 1)
    fold = unit % n_folds
    return weights, [(rows[fold != k], rows[fold == k]) for k in range(n_folds) if n_folds > 1]


def repeated_rows(w: Array) -> Indices:
    counts = w.astype(np.intp)
    if (counts != w).any():
        raise ValueError(
            "This method takes no sample_weight, so rows are repeated instead, and the weights "
            "must be whole numbers."
        )
    return np.repeat(np.arange(len(w)), counts)
