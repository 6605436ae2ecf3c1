"""Row weights that suit the errors' outliers, tails and unequal variances."""

from dataclasses import dataclass
from math import log, sqrt

import numpy as np

from robustreg.solvers.arrays import Array
from robustreg.solvers.inliers import RESOLUTION, Screen, settled
from robustreg.solvers.layout import Layout
from robustreg.solvers.subsets import RIDGE, select, studentize, whitener
from robustreg.solvers.weighted import MAD_TO_SD, bisquare

SOFTNESS = np.array([0.0, 0.1, 0.3, 0.8, 2.0, 5.0])
STEEPEST = 0.7  # slope of the log SD: no row weighs over 1,100 times another


@dataclass(slots=True)
class Trend:
    """Errors whose log SD is linear in one combination of the columns, up to 2.5 of its SDs."""

    direction: Array
    slope: float

    def ratios(self, D: Array) -> Array:
        """The SD of each row's error, relative to a central row's."""
        return np.exp(self.slope * (D[:, :-1] @ self.direction).clip(-2.5, 2.5))


def trust(screen: Screen, w: Array) -> Array:
    """1 for rows that fit, falling smoothly to 0 for outliers.

    The half-way point is at 3.9 scales, and more when the scale is uncertain. It moves in to 3
    when rows crowd just beyond that on one side, since such a group also reaches below it.
    """
    z, df = screen.errors / screen.scale, screen.df
    size = np.abs(z)
    if size.max() < 2.5:
        return np.ones(len(w))
    beyond = w @ (np.sign(z) * ((size > 3.4) & (size < 8))) / w.sum()
    shoulder = w @ ((size < 3.4) & (z > 2 if beyond > 0 else z < -2)) / w.sum()
    crowd = min(max((abs(beyond) - 1.5 * shoulder) / 0.05, 0.0), 1.0)
    tail = min(max((shoulder - 0.03) / 0.03, 0.0), 1.0) * (1 - crowd) * min(abs(beyond) / 0.04, 1.0)
    edge = (3.9 - 0.9 * crowd + 2 * tail) * (1 + (1 - 0.6 * crowd) * (3.5 / df + 14 / df**2))
    ramp = np.minimum(np.maximum((edge - size) / (0.3 * edge) + 0.5, 0), 1)
    return ramp * ramp * (3 - 2 * ramp)


def _drift(values: Array, screen: Screen, u: Array) -> tuple[Array, Array]:
    """The slope of the log SD of the errors on each column of values, and its z statistic."""
    size, mass = np.minimum(np.abs(screen.errors), 5 * screen.scale), u.sum()
    mean = u @ size / mass
    size -= mean
    values = values - u @ values / mass
    squares = u @ values**2 + 1e-9 * mass
    products = (u * size) @ values
    return products / (squares * mean), products / np.sqrt(squares * (u @ size**2) / mass + 1e-300)


def find_trend(layout: Layout, w: Array, screen: Screen, u: Array) -> tuple[Trend | None, Screen]:
    """A trend in the errors' SD along the fit or one column, if clear, and the screen under it."""
    D = layout.D
    T = whitener(D, screen.kept, RIDGE)
    fit = -T[-1, :-1] / T[-1, -1]
    fitted = D[:, :-1] @ fit
    centre = u @ fitted / u.sum()
    fitted -= centre
    spread = 1.25 * (u @ np.abs(fitted)) / u.sum() + 1e-6 * screen.scale
    drivers = np.concatenate([fitted[:, None] / spread, D[:, layout.continuous]], axis=1)
    slopes, z = _drift(drivers.clip(-2.5, 2.5, out=drivers), screen, u)
    best = int((np.abs(z) >= np.abs(z).max() * (1 - 1e-9)).argmax())
    bar = sqrt(2 * log(1 + len(z))) + 1.5
    if abs(z[best]) <= bar:
        return None, screen
    fit[0] -= centre
    trend = Trend(fit / spread, 0.0)
    if best:
        trend.direction = 1.0 * (np.arange(len(fit)) == layout.continuous.nonzero()[0][best - 1])
    change, banned = slopes[best], np.isinf(screen.errors)
    for step in range(2):
        if step:
            change = _drift(drivers[:, [best]], screen, w * trust(screen, w))[0][0]
        trend.slope = min(max(trend.slope + change, -STEEPEST), STEEPEST)
        evened = D / trend.ratios(D)[:, None]
        screen = settled(evened, w * ~banned, screen.kept > 0, 1.0, RESOLUTION)
        screen.errors[banned] = np.inf
    return trend, screen


def soften(D: Array, u: Array, screen: Screen) -> tuple[Array, float]:
    """Weights 1 / (1 + a z^2) with the `a` that makes the slopes least variable; 0 is normal.

    Also returns the factor by which the weighted residual variance understates that variance.
    """
    n, soft = u.sum(), np.ones(len(u))
    charge = np.log1p(SOFTNESS) * (1 / sqrt(n) + (D.shape[1] - 1) / n)
    charge[(n / D.shape[1] - 2) / 4 < SOFTNESS] = np.inf
    z = np.where(u > 0, screen.errors, 0.0) / screen.scale
    for step in range(3):
        if step:
            z = studentize(D, u * soft, RIDGE)[0] / screen.scale
        squares = (z - select(z, u, 0.5)) ** 2
        trial = 1 / (1 + SOFTNESS[:, None] * squares)
        mean = trial @ u
        trial *= trial
        variance = trial @ (squares * u) / np.maximum(2 * (trial @ u) - mean, 1e-3 * n) ** 2
        a = SOFTNESS[(np.log(variance + 1e-300) + charge).argmin()]
        if a == 0:
            return np.ones(len(u)), 1.0
        for _ in range(4):
            T = whitener(D, u * soft, RIDGE)
            squares = (D @ (T[-1] / (T[-1, -1] * screen.scale))) ** 2
            soft = 1 / (1 + a * squares)
    v = u * soft
    slope = max(v @ (2 * soft - 1), 0.2 * v.sum())
    return soft, float((v * soft) @ squares / (v @ squares + 1e-300) * v.sum() * n / slope**2)


def level(residuals: Array, u: Array, heavy: bool) -> float:
    """The centre of the residuals: their mean or, under heavy tails, Tukey's biweight.

    Soft weights suit the slopes, but would pull the intercept to the mode of skewed errors.
    """
    if not heavy:
        return float(u @ residuals / u.sum())
    centre = select(residuals, u, 0.5)
    scale = 0.93 * MAD_TO_SD * select(np.abs(residuals - centre), u, 0.5) + 1e-300
    for _ in range(3):
        v = u * bisquare((residuals - centre) / scale)
        centre = v @ residuals / v.sum()
    return float(centre)
