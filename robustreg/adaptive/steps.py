"""The adaptive regression: screen the rows, weigh them, then shrink."""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from robustreg.adaptive.averaging import ModelAverage
from robustreg.adaptive.inliers import RESOLUTION, scale_floor, screen_tall, screen_wide, tied_share
from robustreg.adaptive.layout import Layout
from robustreg.adaptive.tails import level, robustness, skewness, soften, within_tails
from robustreg.adaptive.variance import VarianceFunction, curvature, find_variance_function
from robustreg.numerics.arrays import Array
from robustreg.robust.subsets import RIDGE, studentize

ROWS_PER_SLOPE = 2  # with fewer, a trimmed fit nearly interpolates its rows
MAX_SEARCHED = 150  # slopes; the trimmed search costs their cube


@dataclass(slots=True)
class Solution:
    """A fit on distinct rows, in the working units of `layout`.

    A row's weight in the fit is its frequency, times `robustness` (0 for an outlier), times `soft`
    (below 1 under heavy tails), times `precision` (1 unless the variance has a `trend`).
    `errors` are the studentised errors, evened by the trend; `scale` is the SD of the trusted ones.
    `doubt` is that of the `Screen`, and `heavy` that of `level`.
    """

    layout: Layout
    average: ModelAverage
    theta: Array
    robustness: Array
    soft: Array
    precision: Array
    trend: VarianceFunction | None
    errors: Array
    scale: float
    doubt: Array | None
    heavy: float

    def unshrunk(self, w: Array) -> Array:
        """What `theta` would be without shrinkage."""
        u = w * self.robustness * self.precision
        return _levelled(self.layout.D, self.average.unshrunk, u, self.heavy)[0]


def _levelled(D: Array, theta: Array, u: Array, heavy: float) -> tuple[Array, Array]:
    """The coefficients with their intercept at the `level` of the residuals, and the residuals."""
    theta, residuals = theta.copy(), D[:, -1] - D[:, :-1] @ theta
    shift = level(residuals, u, heavy)
    theta[0] += shift
    return theta, residuals - shift


def _evened(w: Array, count: int) -> Array:
    """Weights of mean 1 whose heaviest `count` are equal, so that no fewer rows are a majority."""
    count = min(count, len(w))
    capped = np.minimum(w, np.partition(w, -count)[-count])
    return capped * (len(w) / capped.sum())


def _finish(
    layout: Layout, average: ModelAverage, u: Array, heavy: float, count: float, distinct: float
) -> tuple[Array, float]:
    """The coefficients and the scale, from `count` rows that hold the evidence of `distinct`."""
    theta, residuals = _levelled(layout.D, average.theta, u, heavy)
    df = count * (1 - average.edf / distinct)
    return theta, sqrt(u @ residuals**2 / max(df, 0.5)) * (not average.exact)


def _is_tall(layout: Layout) -> tuple[bool, int]:
    """Whether there are rows enough for a trimmed search, and the number of slopes."""
    slopes = int(np.count_nonzero(layout.D[:, layout.n_free : -1].any(axis=0)))
    enough = len(layout.D) >= ROWS_PER_SLOPE * slopes + layout.n_free
    return enough and slopes <= MAX_SEARCHED, slopes


def solve_trusting(layout: Layout, w: Array, shrink: bool) -> Solution:
    """`solve` with every row at its full weight."""
    ones, count = np.ones(len(w)), float(w.sum())
    distinct = count if _is_tall(layout)[0] else len(w)
    average = ModelAverage(layout.D, layout.n_free, w, distinct, 1.0, shrink)
    theta, scale = _finish(layout, average, w, 0.0, count, distinct)
    errors = average.studentize(layout.D, w)
    return Solution(layout, average, theta, ones, ones, ones, None, errors, scale, None, 0)


def solve(layout: Layout, w: Array, shrink: bool = True) -> Solution:
    """Fit distinct rows with positive frequencies `w`."""
    D, n_free = layout.D, layout.n_free
    n, (tall, slopes) = len(w), _is_tall(layout)
    # Copies of a row are no further evidence that it is an outlier, or that it is not.
    unit = _evened(w, 3 * (slopes + n_free + 1))
    real = D[~layout.coded, -1], w[~layout.coded]
    floor = scale_floor(*real)
    screen = (screen_tall if tall else screen_wide)(layout, unit, floor)
    trusted, doubt = robustness(screen, unit), screen.doubt
    soft = precision = np.ones(n)
    trend, inflation, skew = None, 1.0, 0.0
    if tall and screen.df >= 10 and screen.scale > 3 * floor and not tied_share(*real):
        trend, screen = find_variance_function(layout, unit, screen, unit * trusted)
        evened, bent = D, 0.0
        if trend is not None:
            ratios = trend.ratios(D)
            evened, precision, trusted = D / ratios[:, None], ratios**-2, robustness(screen, unit)
            bent = curvature(D, trend, unit * trusted)
        skew = skewness(screen.errors, unit * trusted)
        # Soft weights follow the mode, whose slopes are not the mean's if skewed errors also grow.
        if trend is None or skew < 0.7 and not bent:
            soft, inflation = soften(evened, unit * trusted, screen)
        if skew and (trend is not None or soft.min() < 1):  # a long tail is good data
            trusted = np.maximum(trusted, skew * within_tails(screen.errors, unit, trusted))
        if trend is not None and bent:  # the plane must suit the noisy rows too
            trend.slope *= 1 - bent
            ratios = trend.ratios(D)
            errors = studentize(D / ratios[:, None], unit * trusted, RIDGE)[0]
            precision, screen.errors = ratios**-2, np.where(np.isinf(screen.errors), np.inf, errors)
    elif tall and screen.df >= 10 and floor > RESOLUTION and trusted.min() < 0.5:
        # Ties hide the noise of the quiet rows, so a trend may only clear the noisy ones.
        uneven, cleared = find_variance_function(layout, unit, screen, unit * trusted)
        if uneven is not None:
            trusted = np.maximum(trusted, robustness(cleared, unit))
    u, count = w * trusted * precision, float(w @ trusted)
    # Where rows are scarce, their copies must not make a near interpolation look exact.
    distinct = count if tall else float(unit @ trusted)
    average = ModelAverage(D, n_free, u * soft, distinct, inflation, shrink)
    heavy = (1 - skew) * (soft.min() < 1)
    theta, scale = _finish(layout, average, u, heavy, count, distinct)
    rows = trusted, soft, precision, trend, screen.errors
    return Solution(layout, average, theta, *rows, scale, doubt, heavy)
