"""Decide which rows follow the linear model of the majority."""

from dataclasses import dataclass

import numpy as np

from robustreg.adaptive.averaging import ModelAverage
from robustreg.adaptive.layout import Layout
from robustreg.adaptive.remote import DOUBT, far_cluster, ordinary, wild_bars
from robustreg.numerics.arrays import Array, Mask
from robustreg.numerics.linalg import with_ones
from robustreg.robust.subsets import (
    CUT,
    RIDGE,
    TIES,
    concentrate,
    select,
    settle,
    studentize,
    whitener,
)
from robustreg.robust.trimmed import far_rows, squared_distances, thin, trimmed_candidates

RESOLUTION = 1e-8  # the least scale, relative to the spread of y, that the search can tell from 0


@dataclass(slots=True)
class Screen:
    """Weights of the kept rows, every row's studentised error, their scale, and the cost.

    `doubt` is how far the coefficients may be off because a suspect cluster was kept.
    """

    kept: Array
    errors: Array
    scale: float
    df: float
    cost: float
    doubt: Array | None = None


def settled(D: Array, w: Array, start: Mask, boost: float, floor: float) -> Screen:
    kept = w * start
    return Screen(kept, *settle(D, w, kept, boost, floor))


def plane(D: Array, u: Array) -> Array:
    """Weighted least-squares coefficients of the last column on the others."""
    T = whitener(D, u, RIDGE)
    return -T[-1, :-1] / T[-1, -1]


def _better(best: Screen, other: Screen, w: Array) -> Screen:
    return other if other.cost < best.cost - 1e-6 and other.kept.sum() > w.sum() / 2 else best


def _grid_step(y: Array) -> float:
    """The step to which the values are rounded; 0 if there is none."""
    y = np.sort(y)
    gaps = y[1:] - y[:-1]
    gaps = gaps[gaps > 1e-9]
    if not len(gaps):
        return 0.0
    steps = gaps / gaps.min()
    on_grid = np.count_nonzero(np.abs(steps - steps.round()) < 1e-4)
    return float(gaps.min()) if on_grid > 0.8 * len(gaps) else 0.0


def tied_share(y: Array, w: Array) -> float:
    """The share of a response, centred at its median, that repeats the median."""
    tied = y == 0
    share = float(w @ tied / w.sum())
    return share if share >= (0.2 if np.count_nonzero(tied) > 1 else 0.3) else 0.0


def scale_floor(y: Array, w: Array) -> float:
    """The least scale to judge errors by, for a response centred at its median.

    Where responses tie or are rounded, as counts and ratings are, a plane can pass through most of
    them exactly, but the values a step or two away are no outliers.
    """
    share = tied_share(y, w)
    if not share:
        return max(_grid_step(y) / 2, RESOLUTION)
    others, u = np.abs(y[y != 0]), w[y != 0]
    if not len(u) or len(u) == 1 and u[0] <= w.min() and share >= 0.9:
        return RESOLUTION
    if share > 0.5:
        return 1.5 * select(others, u, 0.5)
    return max(0.7 * others.min(), RESOLUTION)


def _search(
    D: Array, w: Array, plain: Mask, extra: list[Array], floor: float, free: slice = slice(0)
) -> Screen:
    """The least costly split that is reached from trimmed fits, or from keeping every row."""
    share = min(1.0, (w.sum() + D.shape[1]) / (2 * w.sum()))
    share = max(share, min(len(w), (len(w) + D.shape[1]) // 2, 2 * D.shape[1]) / len(w))
    best = settled(D, w, w > 0, 1.0, floor)
    for squares in trimmed_candidates(D, w, share, plain, extra, 3):
        start = squares <= select(squares, w, share) * TIES + 1e-18
        best = _better(best, settled(D, w, start, 1.5, floor), w)
    if 2 < D.shape[1] > len(w) / 8:  # trimmed fits have slopes to spare, and bend to outliers
        squares, ridged = D[None, :, -1] ** 2, D.copy()
        ridged[:, free] *= 1e4  # out of the ridge's reach, or their coding would matter
        concentrate(ridged, w, squares, 0.75, 0.15, True, 5)
        start = squares[0] <= 4 * select(squares[0], w, 0.7) + 1e-18
        best = _better(best, settled(D, w, start, 1.0, floor), w)
    if best.kept.sum() < 0.7 * w.sum() and np.count_nonzero(best.kept == 0) > 2 * D.shape[1]:
        # A tight clump of outliers attracts every trimmed fit, which then drops the good rows.
        best = _better(best, settled(D, w, best.kept == 0, 1.0, floor), w)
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


def _without(D: Array, w: Array, suspects: Mask, best: Screen, floor: float) -> Screen | None:
    """The screen of the other rows alone, if they are enough to judge the suspects."""
    rest = (best.kept > 0) & ~suspects
    if np.count_nonzero(rest) < max(2 * D.shape[1], len(w) / 3):
        return None
    return settled(D, w * ~suspects, rest, 1.0, floor)


def _ban(D: Array, w: Array, banned: Mask, bulk: Screen, floor: float) -> Screen:
    bulk = settled(D, w * ~banned, bulk.kept > 0, 1.0, floor)
    bulk.errors[banned] = np.inf
    return bulk


def _judge_cluster(layout: Layout, w: Array, cluster: Mask, best: Screen, floor: float) -> Screen:
    """Judge a far cluster by the other rows alone, since it can bend the fit to itself cheaply.

    A large cluster with ordinary responses is more often a real group than an error, so it takes
    more evidence, unless it is so remote that its predictors must be wrong.
    """
    D = layout.D
    bulk = _without(D, w, cluster, best, floor)
    if bulk is None:
        return best
    size, u = np.abs(bulk.errors) / bulk.scale, w[cluster]
    typical = select(size[cluster], u, 0.5)
    if typical < 6:
        average = ModelAverage(D, layout.n_free, bulk.kept, bulk.kept.sum())
        raw = np.abs(D[cluster, -1] - D[cluster, :-1] @ average.theta) / bulk.scale
        leverages = average.leverages(D[cluster], wary=True)
        size[cluster] = np.maximum(size[cluster], raw / np.sqrt(1 + leverages))
        typical, bar = select(size[cluster], u, 0.5), 3.0
        if u @ ordinary(D[:, -1], bulk.kept)[cluster] > u.sum() / 2:
            remote = select(leverages, u, 0.5) > 100
            bar = DOUBT if remote else 3.3 + 20 * max(u.sum() / w.sum() - 0.17, 0.0)
        if typical < min(bar, 6.0) or select(raw, u, 0.5) < 6.5:
            if (excess := typical - max(min(bar, 6.0) - 1.8, 1.5)) > 0:
                change = plane(D, bulk.kept) - plane(D, best.kept)
                best.doubt = min(excess / 2, 0.6) * change
            return best
    return _ban(D, w, cluster & (size > min(typical / 2, 4.0)), bulk, floor)


def _judge_wild(D: Array, w: Array, bars: Array, best: Screen, floor: float) -> Screen:
    """Ban rows whose wild predictor would set a slope that the other rows contradict."""
    wild, earlier = np.isfinite(bars), np.isinf(best.errors)
    bulk = _without(D, w, wild | earlier, best, floor)
    if bulk is None:
        return best
    banned = wild & ordinary(D[:, -1], bulk.kept) & (np.abs(bulk.errors) > bars * bulk.scale)
    return _ban(D, w, banned | earlier, bulk, floor) if banned.any() else best


def _judge_far(D: Array, w: Array, far: Mask, best: Screen, floor: float) -> Screen:
    """Where most far rows are bad, their own leverage must not excuse the others' residuals.

    If they are spread evenly across the plane, those that lie on it do so by chance.
    """
    if not (far & (best.kept > 0)).any() or w @ (far & (best.kept == 0)) <= max(w @ far / 2, 3):
        return best
    bulk = _without(D, w, far, best, floor)
    if bulk is None:
        return best
    raw = (D[:, -1] - D[:, :-1] @ plane(D, bulk.kept)) / bulk.scale
    below, on, above = (float(w @ (far & (np.abs(raw - at) <= 6.5))) for at in (-13, 0, 13))
    banned = far if min(below, above) > max(on / 2, 4) else far & (np.abs(raw) > 6.5)
    return _ban(D, w, banned | np.isinf(best.errors), bulk, floor)


def _judge_codes(layout: Layout, w: Array, best: Screen, floor: float) -> Screen:
    """Where a code in y is an outlier, so are its copies, although a small level may fit them."""
    y = layout.D[:, -1]
    banned = np.isin(y, y[layout.coded & (best.kept == 0)])
    return _ban(layout.D, w, banned, best, floor) if best.kept[banned].any() else best


def screen_tall(layout: Layout, w: Array, floor: float) -> Screen:
    """Screen by least trimmed squares, for designs with several rows per column."""
    D = layout.D
    squared = None
    if layout.continuous.any():
        squared = squared_distances(D.compress(layout.continuous, axis=1), w)
    rows, counts = thin(D.compress(layout.plain, axis=1), w, D.shape[1])
    extra, free = (
        [] if squared is None else [squared[rows]],
        slice(1 + layout.mixing.shape[1], layout.n_free),
    )
    best = _search(D[rows], counts, layout.plain, extra, floor, free)
    if counts is not w:
        errors = studentize(D, np.bincount(rows, best.kept, len(w)).astype(float), RIDGE)[0]
        best = settled(D, w, np.abs(errors) <= CUT * best.scale, 1.0, floor)
    if layout.n_free > 1 and not best.kept.all():
        start = _recentre_levels(D, w, layout.n_free, best)
        if start.any():
            other = settled(D, w, start, 1.0, floor)
            fuller = other.kept.sum() > best.kept.sum() + 1e-9 and other.scale < 1.2 * best.scale
            best = other if fuller else _better(best, other, w)
        if layout.coded.any():
            best = _judge_codes(layout, w, best, floor)
    if squared is not None and (far := far_rows(squared, w, 3.0)).any():
        if (cluster := far_cluster(squared, far, w)).any():
            best = _judge_cluster(layout, w, cluster, best, floor)
        best = _judge_far(D, w, far, best, floor)
    if (bars := wild_bars(D, layout.continuous, layout.miscoded, w)).min() < np.inf:
        best = _judge_wild(D, w, bars, best, floor)
    return best


def screen_wide(layout: Layout, w: Array, floor: float) -> Screen:
    """Screen by the left-out errors of the shrunken fit, which needs no rows to spare."""
    D, plain = layout.D, np.array([False, True])
    size = np.abs(D[:, -1])
    kept = size <= max(select(size, w, 0.55) * TIES, 2 * floor)
    cluster = np.zeros(len(w), dtype=bool)
    if layout.continuous.any():
        squared = squared_distances(D.compress(layout.continuous, axis=1), w)
        near = ~far_rows(squared, w, 3.0)
        cluster = far_cluster(squared, ~near, w)
        kept = near & (size <= max(select(size, w * near, 0.55) * TIES, 2 * floor))
    bars = wild_bars(D, layout.continuous, layout.miscoded, w)
    wild = np.isfinite(bars)
    wild &= ordinary(D[:, -1], w * ~wild)
    for step in range(8):
        u = w * kept
        average = ModelAverage(D, layout.n_free, u, u.sum())
        errors = average.studentize(D, u)
        best = _search(with_ones(errors), w, plain, [], floor)
        best.errors, best.df = errors, max(u.sum() - average.edf, 1.0)
        if cluster.any() and select(np.abs(errors), w * cluster, 0.5) > 2.5 * best.scale:
            best.kept[cluster], errors[cluster] = 0.0, np.inf
        wild &= ~kept & (np.abs(errors) > bars * best.scale)
        best.kept[wild], errors[wild] = 0.0, np.inf
        cut = CUT * best.scale * (1 + 2 / best.df + 8 / best.df**2)
        previous, kept = kept, (best.kept > 0) | (np.abs(errors) < cut)
        if step < 2:
            size = np.abs(errors)
            kept &= ~cluster & (size <= max(select(size, w, 0.65) * TIES, 2 * floor))
        elif np.count_nonzero(previous != kept) <= len(w) / 200:
            break
    return best
