"""Decide which rows follow the linear model of the majority."""

from dataclasses import dataclass

import numpy as np

from robustreg.solvers.arrays import Array, Mask
from robustreg.solvers.averaging import Average
from robustreg.solvers.concentration import (
    far_rows,
    squared_distances,
    thin,
    trimmed_candidates,
    with_ones,
)
from robustreg.solvers.layout import Layout
from robustreg.solvers.subsets import CUT, RIDGE, TIES, select, settle, studentize, whitener

RESOLUTION = 1e-8  # the least scale, relative to the spread of y, that the search can tell from 0


@dataclass(slots=True)
class Screen:
    """Weights of the kept rows, every row's studentised error, their scale, and the cost."""

    kept: Array
    errors: Array
    scale: float
    df: float
    cost: float


def settled(D: Array, w: Array, start: Mask, boost: float, floor: float) -> Screen:
    kept = w * start
    return Screen(kept, *settle(D, w, kept, boost, floor))


def _better(best: Screen, other: Screen, w: Array) -> Screen:
    return other if other.cost < best.cost - 1e-6 and other.kept.sum() > w.sum() / 2 else best


def scale_floor(y: Array, w: Array) -> float:
    """The least scale to judge errors by, for a response centred at its median.

    Where many responses tie, as counts and ratings do, the flat line through the ties fits them
    exactly, but the other values are no outliers unless they are very few.
    """
    tied = y == 0
    share = w @ tied / w.sum()
    others = np.abs(y[~tied])
    if share < 0.2 or np.count_nonzero(tied) < 2 and share < 0.3 or not len(others):
        return RESOLUTION
    if len(others) == 1 and w[~tied][0] <= w.min() and share >= 0.9:
        return RESOLUTION
    if share > 0.5:
        return 1.5 * select(others, w[~tied], 0.5)
    return max(0.7 * others.min(), RESOLUTION)


def _search(D: Array, w: Array, plain: Mask, extra: list[Array], floor: float) -> Screen:
    """The least costly split that is reached from trimmed fits, or from keeping every row."""
    share = min(1.0, (w.sum() + D.shape[1]) / (2 * w.sum()))
    share = max(share, min(len(w), (len(w) + D.shape[1]) // 2, 2 * D.shape[1]) / len(w))
    best = settled(D, w, w > 0, 1.0, floor)
    for squares in trimmed_candidates(D, w, share, plain, extra, 3):
        start = squares <= select(squares, w, share) * TIES + 1e-18
        best = _better(best, settled(D, w, start, 1.5, floor), w)
    if not best.kept.all():
        best = _better(best, settled(D, w, best.kept > 0, 1.7, floor), w)
    return best


def _recentre_levels(D: Array, w: Array, n_free: int, best: Screen) -> Mask:
    """The rows that fit once each level of a factor is moved to the median of its residuals."""
    T = whitener(D, best.kept, RIDGE)
    levels = with_ones(D[:, 1:n_free], D @ T[-1] / T[-1, -1])
    residuals = levels[:, -1]
    for _ in range(100):
        T = whitener(levels, w / np.maximum(np.abs(residuals), best.scale), 1e-3 * RIDGE)
        previous, residuals = residuals, levels @ T[-1] / T[-1, -1]
        if (np.abs(residuals - previous) <= 0.05 * best.scale + 1e-9 * np.abs(previous)).all():
            break
    return np.abs(residuals) <= CUT * best.scale


def _cluster(squared: Array, w: Array) -> Mask:
    """The rows far from the bulk of X, if they lie at one distance rather than along a tail."""
    far = far_rows(squared, w, 3.0)
    mass = w @ far
    if np.count_nonzero(far) >= 4 and mass >= 0.03 * w.sum():
        typical = select(squared, w * far, 0.5)
        near = far & (squared > typical / 1.8)
        if w @ (near & (squared < typical * 1.8)) >= 0.7 * mass:
            return near
    return np.zeros(len(w), dtype=bool)


def _disowned(layout: Layout, w: Array, cluster: Mask, best: Screen, floor: float) -> Screen:
    """Judge a far cluster by the other rows alone, since it can bend the fit to itself cheaply."""
    D, rest = layout.D, (best.kept > 0) & ~cluster
    if np.count_nonzero(rest) < max(2 * D.shape[1], len(w) / 3):
        return best
    bulk = settled(D, w * ~cluster, rest, 1.0, floor)
    size = np.abs(bulk.errors) / bulk.scale
    typical = select(size, w * cluster, 0.5)
    if typical < 0.5:
        return best
    if typical < 6:
        average = Average(D, layout.n_free, bulk.kept, bulk.kept.sum())
        y, fitted = D[cluster, -1], D[cluster, :-1] @ average.theta
        raw = np.abs(y - fitted) / bulk.scale
        extreme = (
            w[cluster] @ (np.abs(y - average.mean[-1]) - np.abs(fitted - average.mean[-1])) > 0
        )
        size[cluster] = raw / np.sqrt(1 + average.leverages(D[cluster]))
        typical = select(size, w * cluster, 0.5)
        if typical < (2.5 if extreme else 3.5) or select(raw, w[cluster], 0.5) < 5:
            return best
    banned = cluster & (size > min(typical / 2, 4.0))
    bulk = settled(D, w * ~banned, bulk.kept > 0, 1.0, floor)
    bulk.errors[banned] = np.inf
    return bulk


def screen_tall(layout: Layout, w: Array, floor: float) -> Screen:
    """Screen by least trimmed squares, for designs with several rows per column."""
    D = layout.D
    squared = None
    if layout.continuous.any():
        squared = squared_distances(D.compress(layout.continuous, axis=1), w)
    rows, counts = thin(D.compress(layout.plain, axis=1), w, D.shape[1])
    best = _search(D[rows], counts, layout.plain, [] if squared is None else [squared[rows]], floor)
    if counts is not w:
        errors = studentize(D, np.bincount(rows, best.kept, len(w)).astype(float), RIDGE)[0]
        best = settled(D, w, np.abs(errors) <= CUT * best.scale, 1.0, floor)
    if layout.n_free > 1 and not best.kept.all():
        start = _recentre_levels(D, w, layout.n_free, best)
        if start.any():
            other = settled(D, w, start, 1.0, floor)
            fuller = other.kept.sum() > best.kept.sum() + 1e-9 and other.scale < 1.2 * best.scale
            best = other if fuller else _better(best, other, w)
    if squared is not None and (cluster := _cluster(squared, w)).any():
        return _disowned(layout, w, cluster, best, floor)
    return best


def screen_wide(layout: Layout, w: Array, floor: float) -> Screen:
    """Screen by the left-out errors of the shrunken fit, which needs no rows to spare."""
    D, plain = layout.D, np.array([False, True])
    size = np.abs(D[:, -1])
    kept = size <= max(select(size, w, 0.55) * TIES, 2 * floor)
    cluster = np.zeros(len(w), dtype=bool)
    if layout.continuous.any():
        squared = squared_distances(D.compress(layout.continuous, axis=1), w)
        near, cluster = ~far_rows(squared, w, 3.0), _cluster(squared, w)
        kept = near & (size <= max(select(size, w * near, 0.55) * TIES, 2 * floor))
    for step in range(8):
        u = w * kept
        average = Average(D, layout.n_free, u, u.sum())
        errors = average.studentize(D, u)
        best = _search(with_ones(errors), w, plain, [], floor)
        best.errors, best.df = errors, max(u.sum() - average.edf, 1.0)
        if cluster.any() and select(np.abs(errors), w * cluster, 0.5) > 2.5 * best.scale:
            best.kept[cluster], errors[cluster] = 0.0, np.inf
        previous, kept = (
            kept,
            (best.kept > 0)
            | (np.abs(errors) < CUT * best.scale * (1 + 2 / best.df + 8 / best.df**2)),
        )
        if step < 2:
            size = np.abs(errors)
            kept &= ~cluster & (size <= max(select(size, w, 0.65) * TIES, 2 * floor))
        elif np.count_nonzero(previous != kept) <= len(w) / 200:
            break
    return best
