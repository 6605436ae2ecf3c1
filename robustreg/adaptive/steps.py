"""The default estimator: find the rows that belong, model their errors, then shrink."""

from dataclasses import dataclass, replace
from math import sqrt

import numpy as np
from scipy.special import chdtrc, ndtri

from robustreg.adaptive.averaging import ModelAverage
from robustreg.adaptive.layout import Layout
from robustreg.adaptive.search import Found, free_penalty, is_tall, search
from robustreg.adaptive.tails import Law, fit_law, tail_weights
from robustreg.numerics.arrays import Array, Mask
from robustreg.numerics.linalg import row_blocks
from robustreg.numerics.weighted import MAD_TO_SD
from robustreg.robust import constants as c
from robustreg.robust.studentized import deleted
from robustreg.robust.subsets import held_out, select, whitener

_ROUNDS = 6


@dataclass(slots=True)
class Judged:
    """Each row's held-out error over its relative SD, its score under the `law`, and its weight.

    `grouped` rows are outliers as a group. `df` is that of the scores, and `scale` their divisor.
    """

    errors: Array
    scores: Array
    robustness: Array
    grouped: Mask
    law: Law
    scale: float
    df: float


@dataclass(slots=True)
class Solution:
    """A fit on distinct rows with frequencies `w`, in the working units of `layout`.

    A row's weight in the fit is `w` times its robustness, `precision` and `soft`. `precision` is
    the user's weight over the variance function, and `soft` is below 1 under heavy tails; those two
    have the exponent `power`, which falls from 1 to 0 if they move the plane. `slope` is the mean
    slope of the scores over their mean weight. The errors' SDs are `scale` times `ratios`.
    """

    layout: Layout
    w: Array
    found: Found | None
    judged: Judged
    ratios: Array
    precision: Array
    soft: Array
    power: float
    slope: float
    inflation: float
    distinct: float
    average: ModelAverage

    @property
    def weights(self) -> Array:
        return self.judged.robustness * self.precision * self.soft

    def levelled(self, theta: Array) -> Array:
        """Under skewed errors, soft weights find their mode; this moves the plane to their mean."""
        if not (self.judged.law.skew and self.slope < 1):
            return theta
        D, u, theta = self.layout.D, self.w * self.judged.robustness * self.precision, theta.copy()
        theta[0] += self.judged.law.skew * (u @ (D @ np.append(-theta, 1.0))) / u.sum()
        return theta

    def scale(self, theta: Array) -> float:
        """The SD of a central row's error."""
        u = self.w * self.judged.robustness
        residuals = self.layout.D @ np.append(-theta, 1.0) / self.ratios
        df = max(u.sum() * (1 - self.average.edf / self.distinct), 0.5)
        return sqrt(u @ residuals**2 / df) * (not self.average.exact)


def _as_evidence(w: Array, count: int) -> Array:
    """Weights of mean 1 whose heaviest `count` are equal, so that no fewer rows are a majority.

    Copies of a row are no further evidence that it is an outlier, or that it is not.
    """
    count = min(count, len(w))
    capped = np.minimum(w, np.partition(w, -count)[-count])
    return capped * (len(w) / capped.sum())


def _weighed(
    found: Found, noisy: bool, grouped: Mask, z: Array, errors: Array, scale: float, df: float
) -> Judged:
    """Fit the law of the studentised errors `z`, and weigh the rows by it."""
    w, dependence = found.criterion.w, found.criterion.dependence
    clumps = not found.function or bool(np.log(found.ratios).std() < c.MILD)
    law = fit_law(z, w * ~grouped * noisy, df - 1, dependence, clumps)
    scores = law.scores(z, grouped)
    robustness = law.robustness(scores) * ~grouped
    if w @ robustness < w.sum() / 2:  # the majority is what a fit describes
        robustness = np.maximum(robustness, found.best.kept > 0)
    return Judged(errors, scores, robustness, grouped, law, scale, max(df - 1, 1.0))


def _studentised(
    D: Array, u: Array, penalty: Array, floor: Array | float
) -> tuple[Array, Array, float, float]:
    """Each row's t statistic and held-out error, the scale, and its degrees of freedom."""
    errors, _, rss, df = held_out(D, u, whitener(D, u, penalty))
    return deleted(errors, np.minimum(u, 1), rss, df, floor), errors, sqrt(rss / max(df, 1e-3)), df


def _judge_tall(layout: Layout, found: Found, noisy: bool, floor: Array | float) -> Judged:
    """Studentise every row by least squares, and weigh it, until the weights come to rest."""
    best, D, w = found.best, found.criterion.D, found.criterion.w
    u, plain, grouped = best.kept * ~best.grouped, free_penalty(layout, D.shape[1]), best.grouped
    # The ridge fit is the sharper judge of what the criterion dropped, unless rows abound.
    dropped = (best.kept == 0) & ~grouped & (len(D) < c.AMPLE_ROWS * D.shape[1])
    for step in range(_ROUNDS):
        z, errors, scale, df = _studentised(D, u, plain, floor)
        if dropped.any():
            ridge = _studentised(D, u, best.penalty, floor)[0]
            z = np.where(dropped & (np.abs(ridge) > np.abs(z)), ridge, z)
        if not step and 0 < np.count_nonzero(grouped) < c.GROUP:
            grouped = grouped & ((np.abs(z) > c.MISSED) | layout.coded)
        judged = _weighed(found, noisy, grouped, z, errors, scale, df)
        before, u = u, w * judged.robustness
        if np.abs(u - before).sum() < 0.3 + len(u) / 1000:
            break
    return judged


def _about_median(z: Array, u: Array) -> tuple[Array, bool]:
    """Scores in the units of their median and MAD, if that is clearly smaller than their SD.

    The MAD of n normal scores over their SD has a standard error of about 1 / sqrt(n).
    """
    gaps = z - select(z, u, 0.5)
    mad = MAD_TO_SD * select(np.abs(gaps), u, 0.5)
    crowded = mad > 0 and (1 - mad / sqrt(u @ z**2 / u.sum())) * sqrt(u.sum()) > c.CUT
    return gaps / mad if crowded else z, crowded


def _uncleared(layout: Layout, found: Found) -> Mask:
    """The far rows that the others must predict first, as the search saw too few components."""
    criterion, w = found.criterion, found.criterion.w
    rows = np.zeros(len(w), dtype=bool)
    if criterion.D.shape[1] < min(layout.D.shape):
        for far, gap in criterion.far:
            if gap > c.PARTED or w @ far > c.MANY * w.sum():
                rows |= far
    return rows


def _judge_wide(
    layout: Layout, found: Found, noisy: bool, floor: Array | float
) -> tuple[Judged, ModelAverage | None]:
    """The same by the search's own errors and then by the average over priors, which is returned
    too if the last weights are its own.

    Where either first judge suspects hidden outliers, a few rounds cut deep. Even one that is left
    in can hide a sparse truth.
    """
    best, w, D = found.best, found.criterion.w, layout.D / found.ratios[:, None]
    u, errors, average = best.kept * ~best.grouped, best.errors, None
    scarce = len(D) < c.ROWS_PER_SLOPE * D.shape[1] and np.sum(best.kept == 0) >= c.GROUP
    deep, both = 0, False  # the step at which the deep cuts end; whether they cut both sides
    for step in range(_ROUNDS + 2):
        if step:
            rough = step < deep
            average = ModelAverage(D, layout.n_free, u, u.sum(), 1.0, True, layout.rounding, rough)
            errors = average.held_out(D, u)
        scale, df = sqrt(u @ errors**2 / u.sum()), max(u.sum() - layout.n_free, 1.0)
        z = deleted(errors, np.minimum(u, 1), df * scale**2, df, floor)
        judged = _weighed(found, noisy, best.grouped, z, errors, scale, df)
        before, u = u, w * judged.robustness
        z, crowded = _about_median(z, u) if noisy else (z, False)
        lopsided = judged.law.skew or scarce and not step
        if step < 2 and (crowded or lopsided and not deep):
            deep = step + _ROUNDS // 2
        if not step:
            u = u * ~_uncleared(layout, found)
        if step < deep:
            worse = z * np.sign(w @ z.clip(-c.WIDE_CUT, c.WIDE_CUT) ** 3)
            both |= crowded
            inside = (np.abs(z) if both else worse) < c.DEEP_CUT
            u = u * inside if u @ inside > w.sum() / 2 else u
        elif step and np.abs(u - before).sum() < 1 + len(u) / 1000:
            if ((before < w / 2) == (u < w / 2)).all():
                return replace(judged, robustness=before / w), average
            break
    return judged, None


def _hausman(layout: Layout, u: Array, extra: Array, slope: float, dependence: float) -> float:
    """How clearly `extra` weights move the slopes of least squares under `u`, as a z statistic.

    They do so only if the mean is not linear, or if skewed errors differ in shape or size.
    """
    D, penalty = layout.D, free_penalty(layout, layout.D.shape[1])
    plain, weighted = whitener(D, u, penalty), whitener(D, u * extra, penalty)
    before, after = (D @ (T[-1] / T[-1, -1]) for T in (plain, weighted))
    # Coordinates in which the plain fit is orthonormal; the first is the intercept's.
    turn = np.linalg.solve(plain[:-1, :-1].T, weighted[:-1, :-1].T)
    pulls = plain[1:-1].T, weighted[:-1].T @ turn[1:].T
    if not (k := len(turn) - 1):
        return 0.0
    gap = (u * (before - after)) @ D @ pulls[0]
    # The weighted fit's residuals serve both, as a noisy remote row hides its own in the plain one.
    scores = u * after
    cov = 0.05 * (scores @ scores / u.sum()) * np.eye(k)  # a move of a fifth of an SE is nothing
    for rows in row_blocks(D):
        influence = D[rows] @ pulls[1] * (extra[rows] / slope)[:, None] - D[rows] @ pulls[0]
        influence *= scores[rows, None]
        cov += influence.T @ influence
    return float(-ndtri(chdtrc(k, gap @ np.linalg.solve(cov, gap) / dependence) / 2))


def _slope(u: Array, soft: Array, power: float) -> float:
    """The mean derivative of z soft(z)^power, over the mean of soft^power."""
    v = u * soft**power
    return max(float(v @ (1 - 2 * power * (1 - soft)) / v.sum()), c.LEAST_SLOPE)


def _inflation(u: Array, extra: Array, squares: Array) -> float:
    """The variance of a mean under the weights `extra`, over what precisions would imply."""
    v = u * extra
    return float(u.sum() * ((v * extra) @ squares) / (v.sum() * (v @ squares) + 1e-300))


def solve(
    layout: Layout, w: Array, weights: Array | None, dependence: float, shrink: bool
) -> Solution:
    """Fit distinct rows with positive frequencies `w`, and perhaps relative `weights`."""
    D, ones, tall = layout.D, np.ones(len(w)), is_tall(layout)
    evidence = _as_evidence(w, c.GROUP * D.shape[1])
    found = search(layout, evidence, weights, dependence)
    noisy = found.best.scale > c.NOISY * layout.floor and not layout.tied
    least = found.criterion.floor
    floor = least if noisy else np.maximum(least, layout.floor / found.ratios)
    if tall:
        judged, average = _judge_tall(layout, found, noisy, floor), None
    else:
        judged, average = _judge_wide(layout, found, noisy, floor)
    u, precision = evidence * judged.robustness, ones if weights is None else weights
    soft, power, slope, inflation = None, 1.0, 1.0, 1.0
    if tall and noisy and judged.df >= c.LEAST_DF:
        evened, penalty = found.criterion.D, free_penalty(layout, D.shape[1])
        if layout.intercept or not judged.law.skew:
            soft = tail_weights(evened, u, judged.errors / judged.scale, judged.scale, penalty)
        if found.function or soft is not None:
            modelled = found.function.ratios(D) ** -2 if found.function else ones
            tails = ones if soft is None else soft
            z = _hausman(layout, u * precision, modelled * tails, _slope(u, tails, 1), dependence)
            power = min(max((c.MOVED[1] - z) / (c.MOVED[1] - c.MOVED[0]), 0.0), 1.0)
            precision = precision * modelled**power
    if soft is not None and power:
        slope, squares, soft = _slope(u, soft, power), 1 / soft - 1, soft**power
        inflation = _inflation(u, soft, squares) / slope**2
    else:
        soft = ones
    if weights is not None:
        inflation *= _inflation(u, precision, found.ratios**2)
    # Where rows are scarce, their copies must not make a near interpolation look exact.
    distinct = float((w if tall else evidence) @ judged.robustness)
    if average is None or weights is not None or not shrink or (w != evidence).any():
        u = w * judged.robustness * precision * soft
        average = ModelAverage(D, layout.n_free, u, distinct, inflation, shrink, layout.rounding)
    ratios = found.ratios if noisy or weights is not None else ones
    parts = ratios, precision, soft, power, slope, inflation, distinct
    return Solution(layout, w, found, judged, *parts, average)


def solve_trusting(layout: Layout, w: Array, weights: Array | None, shrink: bool) -> Solution:
    """`solve` with every row at its full weight, and relative weights taken as precisions."""
    n, ones = len(w), np.ones(len(w))
    precision, distinct = ones if weights is None else weights, w.sum() if is_tall(layout) else n
    u = w * precision
    average = ModelAverage(layout.D, layout.n_free, u, distinct, 1.0, shrink, layout.rounding)
    errors = average.held_out(layout.D * np.sqrt(precision)[:, None], w)
    scale = max(sqrt(w @ errors**2 / w.sum()), layout.rounding)
    df = max(distinct - average.edf, 1.0)
    judged = Judged(errors, errors / scale, ones, np.zeros(n, dtype=bool), Law(np.inf), scale, df)
    parts = precision**-0.5, precision, ones, 1.0, 1.0, 1.0, float(distinct)
    return Solution(layout, w, None, judged, *parts, average)
