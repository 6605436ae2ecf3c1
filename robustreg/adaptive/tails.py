"""Row weights that suit the errors' outliers and tails."""

from math import sqrt

import numpy as np
from scipy.special import stdtrit

from robustreg.adaptive.inliers import Screen
from robustreg.numerics.arrays import Array, Mask
from robustreg.numerics.jit import jit
from robustreg.numerics.weighted import MAD_TO_SD, bisquare, quantile
from robustreg.robust.subsets import RIDGE, select, studentize, whitener

SOFTNESS = (0.0, 0.1, 0.3, 0.8, 2.0, 5.0)
FENCE = 2.9
TAIL = 0.07  # more distrusted rows than this share are a group of their own, not a tail


def robustness(screen: Screen, w: Array) -> Array:
    """1 for rows that fit, falling smoothly to 0 for outliers.

    The half-way point is at 3.9 scales, and more when the scale is uncertain. It moves in to 3
    when rows crowd just beyond that on one side, since such a group also reaches below it.
    """
    z, df = screen.errors / screen.scale, screen.df
    size = np.abs(z)
    if size.max() < 2.5:
        return np.ones(len(w))
    beyond = float(w @ (np.sign(z) * ((size > 3.4) & (size < 8))) / w.sum())
    shoulder = float(w @ ((size < 3.4) & (z > 2 if beyond > 0 else z < -2)) / w.sum())
    crowd = min(max((abs(beyond) - 1.5 * shoulder) / 0.05, 0.0), 1.0)
    tail = min(max((shoulder - 0.03) / 0.03, 0.0), 1.0) * (1 - crowd) * min(abs(beyond) / 0.04, 1.0)
    edge = (3.9 - 0.9 * crowd + 2 * tail) * (1 + (1 - 0.6 * crowd) * (3.5 / df + 14 / df**2))
    ramp = np.minimum(np.maximum((edge - size) / (0.3 * edge) + 0.5, 0), 1)
    return ramp * ramp * (3 - 2 * ramp)


def within_tails(errors: Array, w: Array, trusted: Array) -> Mask:
    """The trusted rows, and those that continue their tails.

    Each side is followed outwards to `FENCE` times its own outer decile: 3.7 SDs for normal errors.
    """
    inside, room = trusted >= 0.5, TAIL * (w @ trusted) + 2
    for _ in range(10):
        if inside.all():
            break
        low, centre, high = (select(errors, w * inside, q) for q in (0.1, 0.5, 0.9))
        near = errors >= centre - FENCE * (centre - low)
        near &= errors <= centre + FENCE * (high - centre)
        if not (near & ~inside).any() or w @ (near & (trusted < 0.5)) > room:
            break
        inside |= near
    return inside


@jit
def _best_softness(z: Array, u: Array, columns: int) -> float:
    """The `a` of least estimated variance, after a charge for softness where rows are few."""
    best, least = 0.0, np.inf
    for a in SOFTNESS:
        n, slope, scores = 0.0, 0.0, 0.0
        for i in range(len(z)):
            soft = 1 / (1 + a * z[i] ** 2)
            n += u[i]
            slope += u[i] * soft * (2 * soft - 1)
            scores += u[i] * (soft * z[i]) ** 2
        cost = np.log(scores / max(slope, 1e-3 * n) ** 2 + 1e-300)
        cost += np.log(1 + a) * (1 / np.sqrt(n) + (columns - 1) / n)
        if cost < least and a <= (n / columns - 2) / 4:
            best, least = a, cost
    return best


def soften(D: Array, u: Array, screen: Screen) -> tuple[Array, float]:
    """Weights 1 / (1 + a z^2) with the `a` that makes the slopes least variable; 0 is normal.

    Also returns the factor by which the weighted residual variance understates that variance.
    """
    n, soft = u.sum(), np.ones(len(u))
    z = np.where(u > 0, screen.errors, 0.0) / screen.scale
    for step in range(3):
        if step:
            z = studentize(D, u * soft, RIDGE)[0] / screen.scale
        a = _best_softness(z - select(z, u, 0.5), u, D.shape[1])
        if a == 0:
            return np.ones(len(u)), 1.0
        for _ in range(4):
            T = whitener(D, u * soft, RIDGE)
            squares = (D @ (T[-1] / (T[-1, -1] * screen.scale))) ** 2
            soft = 1 / (1 + a * squares)
    v = u * soft
    slope = max(float(v @ (2 * soft - 1)), 0.2 * v.sum())
    return soft, float((v * soft) @ squares / (v @ squares + 1e-300) * v.sum() * n / slope**2)


def skewness(errors: Array, u: Array) -> float:
    """How clearly the mean of the errors differs from their median, from 0 to 1."""
    n = u.sum()
    gaps = np.where(u > 0, errors - select(errors, u, 0.5), 0.0)
    z = abs(float(u @ gaps)) / sqrt(0.55 * (u @ gaps**2) + 1e-300)
    # In a large sample even a negligible difference is significant.
    return min(max((z / max(1.0, sqrt(n) / 20) - 1.2) / 1.2, 0.0), 1.0)


def level(residuals: Array, u: Array, heavy: float) -> float:
    """The mean of the residuals, moved the share `heavy` of the way to Tukey's biweight.

    Soft weights suit the slopes, but would pull the intercept to the mode of skewed errors.
    """
    mean = float(u @ residuals / u.sum())
    if not heavy:
        return mean
    centre = select(residuals, u, 0.5)
    scale = 0.93 * MAD_TO_SD * select(np.abs(residuals - centre), u, 0.5)
    if not scale:
        return mean
    for _ in range(3):
        v = u * bisquare((residuals - centre) / scale)
        centre = float(v @ residuals / v.sum())
    return float(mean + heavy * (centre - mean))


class NewErrors:
    """The errors that belong to the bulk's distribution, long tails included.

    A fit may distrust the far end of a skewed or heavy tail, but new responses will still come
    from there.
    """

    def __init__(self, errors: Array, w: Array, robustness: Array, df: float) -> None:
        self.inside = inside = within_tails(errors, w, robustness)
        self.errors, self.w, self.df = errors[inside], w[inside], df

    def reach(self, level: float) -> tuple[float, float]:
        """Distances below and above the fit that hold this share of new errors."""
        e, w, n = self.errors, self.w, self.w.sum()
        t, sd = stdtrit(self.df, (1 + level) / 2), sqrt(w @ e**2 / n)
        z = (e - w @ e / n) / (sd or 1.0)
        skewness, excess = float(w @ z**3 / n), float(w @ z**4 / n - 3)
        if n * (skewness**2 / 6 + max(excess, 0) ** 2 / 24) < 4:  # Jarque and Bera's statistic
            return t * sd, t * sd
        rank = min((1 + level) / 2 * (n + 1) / n, 1.0)
        below, above = (
            max(quantile(side, w, rank), t * sqrt(np.average(side**2, weights=w * (side >= 0))))
            if (side > 0).any()
            else t * sd
            for side in (-e, e)
        )
        return below, above
