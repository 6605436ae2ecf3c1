"""The search for the rows that belong. Starts and suspects only propose; the criterion decides."""

from dataclasses import dataclass, replace
from functools import partial
from math import log

import numpy as np

from robustreg.adaptive.averaging import ModelAverage
from robustreg.adaptive.criterion import Criterion, Split
from robustreg.adaptive.layout import Layout
from robustreg.adaptive.variance import VarianceFunction, fit_log_sd, suggest_function
from robustreg.numerics.arrays import Array, Indices, Mask
from robustreg.robust import constants as c
from robustreg.robust.subsets import NULL, UNSEEN, concentrate, select, squared_lengths, whitener
from robustreg.robust.trimmed import (
    far_rows,
    least_rows,
    spherical_scores,
    squared_distances,
    thin,
    trimmed_candidates,
)

_LEVEL_RIDGE = 1e-12  # gives a level without rows the same effect under every coding


@dataclass(slots=True)
class Found:
    """The `best` split, the `criterion` that it won under, and the variances that it assumes.

    A row's SD is `ratios` times a central row's: the `function`'s ratio, over the row's relative
    weight to half of `weight_power`.
    """

    best: Split
    criterion: Criterion
    ratios: Array
    function: VarianceFunction | None
    weight_power: float


def is_tall(layout: Layout) -> bool:
    """Whether there are rows enough, and columns few enough, for least squares to judge rows."""
    n, slopes = len(layout.D), layout.D.shape[1] - 1 - layout.n_free
    return n >= c.ROWS_PER_SLOPE * slopes + layout.n_free and slopes <= c.SEARCHED_SLOPES


def free_penalty(layout: Layout, columns: int) -> Array:
    """The penalty of least squares, on a design that starts like the layout's."""
    penalty = np.zeros(columns)
    penalty[0], penalty[1 : layout.n_levels] = not layout.intercept, _LEVEL_RIDGE
    return penalty


def _far_sets(layout: Layout, squared: Array, w: Array) -> list[tuple[Mask, float]]:
    """The rows that are far in X and, if a gap parts them, those beyond it.

    A level whose rows are all far is no suspect, since nothing else could judge it.
    """
    far, k = far_rows(squared, w, c.FAR) | layout.miscoded, layout.n_levels
    if k > 1 and far.any():
        F = layout.D[:, :k].copy()
        far &= squared_lengths(F, whitener(F, w * ~far, free_penalty(layout, k))) < UNSEEN
    if not 0 < w @ far < w.sum() / 2:
        return []
    squared = np.where(layout.miscoded, 1e200, squared) + 1e-9
    ranked = np.sort(np.append(squared[far], squared[~far].max()))
    gaps = ranked[1:] / ranked[:-1]
    widest = int(gaps.argmax())
    if widest == 0 or gaps[widest] < c.PARTED:
        return [(far, gaps[0])]
    return [(far, gaps[0]), (far & (squared > ranked[widest]), gaps[widest])]


def _propose_majorities(criterion: Criterion, points: Array, squared: Array, tall: bool) -> None:
    """All rows, and the halves that trimmed fits find. `points` ends with the centred response."""
    D, w, settled = criterion.D, criterion.w, criterion.settled
    (n, q), total = D.shape, w.sum()
    settled(w > 0)
    if tall:
        share = max(min(1.0, (total + q) / (2 * total)), min(n, (n + q) // 2, 2 * q) / n)
        for squares in trimmed_candidates(D, w, share, points, [squared], criterion.penalty):
            settled(least_rows(squares, w, share), first_cut=c.WIDE_CUT)
    if n < c.AMPLE_ROWS * q:
        squares, stiff = points[None, :, -1] ** 2, criterion.penalty.copy()
        stiff[criterion.n_free : -1] += 0.1 * total
        concentrate(D, w, squares, 0.6, stiff, True, 4 if tall else 1)
        settled(least_rows(squares[0], w, 0.6), stiff)
    best = criterion.best()
    tight = min(criterion.found.values(), key=lambda split: split.scale)
    if tight.kept.sum() < 0.7 * total and np.count_nonzero(tight.kept == 0) > 2 * q:
        settled(tight.kept == 0)  # a tight clump attracts every trimmed fit
    if not best.kept.all():
        settled(best.kept > 0, best.penalty, c.WIDE_CUT)


def _propose_levels(criterion: Criterion) -> None:
    """The rows that fit once each level of a factor is moved to the median of its residuals."""
    D, best, k = criterion.D, criterion.best(), criterion.n_free
    if k == 1 or best.kept.all():
        return
    levels = np.column_stack([D[:, :k], D[:, -1] - D[:, :-1] @ best.theta])
    residuals, penalty = levels[:, -1], np.append(1e-3 * criterion.penalty[:k], 0.0)
    for _ in range(100):
        T = whitener(levels, criterion.w / np.maximum(np.abs(residuals) / best.scale, 1), penalty)
        previous, residuals = residuals, levels @ (T[-1] / T[-1, -1])
        moved = np.abs(residuals - previous) > 0.05 * best.scale + 1e-9 * np.abs(previous)
        if np.count_nonzero(moved) <= len(D) // 2000:
            break
    if (start := np.abs(residuals) <= c.CUT * best.scale).any():
        criterion.settled(start, best.penalty)


def _bar_codes(criterion: Criterion, coded: Mask, y: Array) -> None:
    """Where a code is an outlier, so are its copies, although a small level may fit them."""
    best = criterion.best()
    if (dropped := coded & (best.kept == 0)).any():
        criterion.codes, criterion.found = np.isin(y, y[dropped]), {}
        criterion.settled(best.kept > 0, best.penalty)


def _propose_without_far(criterion: Criterion) -> None:
    """Far rows can bend the plane to themselves, so they are barred: all, or those that miss."""
    D, best = criterion.D, criterion.best()
    for far, gap in criterion.far:
        judged = gap < c.GAP  # a lone row's held-out error has judged it already
        rest = (best.kept > 0) & ~far
        if np.count_nonzero(best.kept[far]) <= judged or rest.sum() < max(len(D) / 3, 5):
            continue
        near = criterion.settled(rest, barred=far)
        missed = far & (np.abs(D[:, -1] - D[:, :-1] @ near.theta) > c.WIDE_CUT * near.scale)
        if missed.any() and (missed != far).any():
            criterion.settled(near.kept > 0, near.penalty, barred=missed)


def _evened(criterion: Criterion, ratios: Array, charge: float = 0.0) -> Criterion:
    """The criterion for errors whose SDs are further multiplied by `ratios`."""
    offset = criterion.offset + float(criterion.w @ np.log(ratios)) + charge
    D, unit = criterion.D / ratios[:, None], criterion.unit / ratios
    return replace(criterion, D=D, unit=unit, offset=offset, found={})


def _near(criterion: Criterion, split: Split) -> Array:
    """The frequencies of the rows that can speak for the errors' variance."""
    return criterion.w * ((np.abs(split.errors) < c.WIDE_CUT * split.scale) & ~split.grouped)


def _weight_power(criterion: Criterion, logs: Array, power: float) -> float:
    """The power of the weights that evens the errors, given a search under `power`."""
    split, terms = criterion.best(), np.column_stack([np.ones(len(logs)), logs / 2])
    current, evened = power, criterion
    for _ in range(3):
        change = fit_log_sd(terms, split.errors, _near(evened, split))[1]
        current = min(max(current - change, 0.0), 1.0)
        evened = _evened(criterion, np.exp((power - current) * logs / 2))
        split = evened.settled(split.kept > 0, split.penalty)
    return current


def _fit_function(
    layout: Layout, D: Array, criterion: Criterion, function: VarianceFunction, u: Array
) -> tuple[Criterion, VarianceFunction] | None:
    """Alternate between the function and the split, from the rows in `u`."""
    split, w, terms = criterion.best(), criterion.w, function.terms(D)
    errors, charge = split.errors, log(w.sum()) + function.n_levels - 1
    for _ in range(3):
        function.coef = fit_log_sd(terms, errors, u, function.n_levels)
        function.coef[0] -= w @ terms @ function.coef / w.sum()
        ratios = function.ratios(D)
        evened = _evened(replace(criterion, floor=layout.rounding), ratios, charge)
        split = evened.settled(u > 0, split.penalty)
        errors, u = split.errors * ratios, _near(evened, split)
        if split.df < c.LEAST_DF / 2 or split.scale <= c.NOISY * layout.rounding:
            return None  # it has closed in on a few rows
    return evened, function


def _propose_variances(
    layout: Layout, rows: Indices | slice, even: Criterion
) -> tuple[Criterion, VarianceFunction | None]:
    """Variance functions from the rows near the plane and, if many are not, from all rows.

    The latter's SDs range more widely, so their driver has the lower floor.
    """
    best, D, w = even.best(), layout.D[rows], even.w
    chosen: tuple[Criterion, VarianceFunction | None] = even, None
    hidden = layout.tied or best.scale <= c.NOISY * even.floor  # ties hide quiet rows' noise
    exact = best.scale <= c.NOISY * layout.rounding
    if best.df < c.LEAST_DF or exact or (hidden and best.kept.all()):
        return chosen
    if len(D) < c.AMPLE_ROWS / 2 * D.shape[1]:  # a chance function would cost more than a true one
        return chosen
    points, near = layout.points(layout.continuous, rows), _near(even, best)
    columns, z = (points, layout.continuous, layout.n_levels), best.errors / best.scale
    every = w if even.codes is None else w * ~even.codes
    tries = (near, every) if near.sum() < 0.95 * w.sum() else (near,)
    for u, floor in zip(tries, c.DRIVER_FLOORS, strict=False):
        function = suggest_function(D, *columns, best.theta, z, u, even.dependence, floor)
        if function and (fitted := _fit_function(layout, D, even, function, u)):
            split = fitted[0].best()
            gains = u is near or split.kept.sum() > best.kept.sum()
            if gains and split.cost < chosen[0].best().cost:
                chosen = fitted
    return chosen


def _judge_again(layout: Layout, criterion: Criterion) -> Split:
    """The best split, after the whole average of priors has judged a close call on a group.

    Whether its rows fit at a plausible price depends on the prior, and ridge is only one.
    """
    wide = not is_tall(layout)

    def at_issue(one: Split, other: Split) -> float:
        """The rows that one keeps and the other drops as a group or, in a wide fit, in numbers."""
        rows = np.abs(one.kept - other.kept).sum()
        if wide and rows > c.MANY * len(one.kept):
            return float(rows)
        return float(one.kept @ other.grouped + other.kept @ one.grouped)

    rivals = [best := criterion.best()]
    for split in sorted(criterion.found.values(), key=lambda split: split.cost):
        close = split.cost < best.cost + c.CLOSE + at_issue(split, best) / 2
        if close and all(at_issue(split, each) >= c.GROUP for each in rivals):
            rivals.append(split)
    if len(rivals) == 1:
        return best
    D, changes = layout.D * criterion.unit[:, None], {}
    for rival in rivals:
        average = ModelAverage(D, layout.n_free, rival.kept, rival.kept.sum(), rough=True)
        changes[rival] = average.cost - rival.marginal
    for split in criterion.found.values():  # the others share in the change of the nearest rival
        split.cost += changes[min(rivals, key=partial(at_issue, split))]
    return criterion.best()


def _reduced(D: Array, k: int, w: Array) -> Array:
    """The design with its leading components in place of the slopes' columns.

    A few slopes can hide from them, so a long design also keeps the columns that follow the signs
    of their residuals most closely.
    """
    Z, y = D[:, k:-1], D[:, -1].clip(-c.WIDE_CUT, c.WIDE_CUT)
    reduced = np.column_stack([D[:, :k], spherical_scores(Z, w, c.SEARCHED_SLOPES), y])
    columns = Z[:, :0]
    if count := min(len(D) // (2 * c.SEARCHED_SLOPES), c.MOST_ACTIVE):
        residuals = reduced @ whitener(reduced, w, np.ones(reduced.shape[1]))[-1]
        signs = w * np.sign(residuals - select(residuals, w, 0.5))
        columns = Z[:, np.abs(signs @ Z).argsort()[-count:]]
    return np.column_stack([reduced[:, :-1], columns, D[:, -1]])


def search(layout: Layout, w: Array, weights: Array | None, dependence: float) -> Found:
    """The best split of the rows, which have frequencies `w` and perhaps relative `weights`."""
    D, k, tall = layout.D, layout.n_free, is_tall(layout)
    n, slopes = len(D), D.shape[1] - 1 - k
    points, squared = layout.points(layout.plain), np.zeros(n)
    picked, counts = thin(points, w, min(D.shape[1], k + 1 + c.SEARCHED_SLOPES))
    points = points[picked]
    if layout.continuous.any():
        squared = squared_distances(layout.points(layout.continuous), w)
    if slopes > min(n, c.SEARCHED_SLOPES):
        D = _reduced(D, k, w)
    penalty = free_penalty(layout, D.shape[1])
    penalty[k:-1] = NULL**2 if tall else slopes / 4
    far = _far_sets(layout, squared, w)
    whole = Criterion(D, w, np.ones(n), k, penalty, layout.floor, far, dependence)
    rows: Indices | slice = slice(None)
    sample = whole
    if thinned := counts is not w:
        rows = picked
        sets = [(each[rows], gap) for each, gap in far]
        sample = replace(whole, D=D[rows], w=counts, unit=whole.unit[rows], far=sets, found={})
        sample.dependence = 1 + (dependence - 1) * len(counts) / n

    def searched(criterion: Criterion) -> Criterion:
        _propose_majorities(criterion, points, squared[rows], tall)
        _propose_levels(criterion)
        _bar_codes(criterion, layout.coded[rows], layout.D[rows, -1])
        _propose_without_far(criterion)
        return criterion

    ratios, power, function = np.ones(n), 0.0, None
    if weights is None:
        criterion = searched(sample)
    else:
        halfway = searched(_evened(sample, weights[rows] ** -0.25))
        power = _weight_power(halfway, np.log(weights[rows]), 0.5)
        ratios = weights ** (-power / 2)
        criterion = searched(_evened(sample, ratios[rows]))
    if tall:
        criterion, function = _propose_variances(layout, rows, criterion)
        ratios = ratios * function.ratios(layout.D) if function else ratios
    if not thinned:
        return Found(_judge_again(layout, criterion), criterion, ratios, function, power)
    best, floor = criterion.best(), criterion.floor
    whole = replace(_evened(whole, ratios) if function or power else whole, floor=floor)
    start = np.abs(whole.D @ np.append(-best.theta, 1.0)) <= c.CUT * best.scale
    lost = (each for each, _ in far if (best.grouped & each[rows]).sum() > each[rows].sum() / 2)
    whole.settled(start, best.penalty, barred=next(lost, None))
    _propose_levels(whole)
    _bar_codes(whole, layout.coded, layout.D[:, -1])
    return Found(whole.best(), whole, ratios, function, power)
