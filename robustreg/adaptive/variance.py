"""Find and model errors whose SD changes along a predictor or between the levels of a factor."""

from dataclasses import dataclass
from math import log, sqrt

import numpy as np
from scipy.special import chdtri

from robustreg.adaptive.inliers import RESOLUTION, Screen, plane, settled
from robustreg.adaptive.layout import Layout
from robustreg.adaptive.tails import robustness
from robustreg.numerics.arrays import Array
from robustreg.numerics.jit import jit
from robustreg.robust.subsets import RIDGE, select, whitener

REACH = 2.5  # SDs of a driver beyond which a linear trend is flat
WIDEST = 3.5  # no row's SD differs from a central row's by more than e to this power


@dataclass(slots=True)
class Driver:
    """A combination of the columns: as it is or, given an `origin` below 0, on a log scale.

    A `folded` one is the combination's distance from 0, for errors that grow towards both ends.
    """

    direction: Array
    origin: float | None = None
    folded: bool = False

    def __call__(self, D: Array) -> Array:
        values = D[:, :-1] @ self.direction
        if self.folded:
            return np.minimum(np.abs(values), REACH) - 0.7
        if self.origin is None:
            return values.clip(-REACH, REACH)
        return np.log(np.maximum(1 - values / self.origin, 0.13))

    @property
    def steepest(self) -> float:
        return 0.7 if self.origin is None and not self.folded else 1.1


@dataclass(slots=True)
class VarianceFunction:
    """Errors whose log SD is linear in a driver and in the first columns, which code factors."""

    driver: Driver | None
    slope: float
    levels: Array

    def ratios(self, D: Array) -> Array:
        """The SD of each row's error, relative to a central row's."""
        logs = D[:, : len(self.levels)] @ self.levels
        if self.driver:
            logs += self.slope * self.driver(D)
        return np.exp(logs.clip(-WIDEST, WIDEST))


def _sizes(screen: Screen, u: Array) -> Array:
    """The sizes of the errors over their mean, minus 1."""
    size = np.minimum(np.abs(screen.errors), 5 * screen.scale)
    return size * (u.sum() / (u @ size + 1e-300)) - 1


@jit
def _drift(values: Array, size: Array, u: Array) -> Array:
    """Rows: the slope of the errors' log SD on each column, centred in place; its z statistic."""
    n, p = values.shape
    out, mass, noise = np.zeros((2, p)), 0.0, 0.0
    for i in range(n):
        mass += u[i]
        noise += u[i] * size[i] ** 2
        for j in range(p):
            out[0, j] += u[i] * values[i, j]
    squares = np.zeros(p)
    for i in range(n):
        for j in range(p):
            values[i, j] -= out[0, j] / mass
            squares[j] += u[i] * values[i, j] ** 2
            out[1, j] += u[i] * size[i] * values[i, j]
    for j in range(p):
        square = squares[j] + 1e-9 * mass
        out[0, j] = out[1, j] / square
        out[1, j] /= np.sqrt(square * noise / mass + 1e-300)
    return out


def _find_driver(
    layout: Layout, screen: Screen, size: Array, u: Array, bar: float
) -> Driver | None:
    """The fit or the column along which the errors clearly grow, if there is one."""
    D = layout.D
    direction = plane(D, screen.kept)
    fitted = D[:, :-1] @ direction
    centre = u @ fitted / u.sum()
    fitted -= centre
    spread = 1.25 * (u @ np.abs(fitted)) / u.sum() + 1e-6 * screen.scale
    drivers = np.concatenate([fitted[:, None] / spread, D.compress(layout.continuous, 1)], axis=1)
    z = _drift(drivers.clip(-REACH, REACH, out=drivers), size, u)[1]
    least = sqrt(2 * log(1 + len(z))) + bar
    folded = bar > 0 and np.abs(z).max() <= least  # without a bar it would excuse leverage points
    if folded:
        z = np.maximum(_drift(np.abs(drivers, out=drivers), size, u)[1], 0)
    best = int((np.abs(z) >= np.abs(z).max() * (1 - 1e-9)).argmax())
    if abs(z[best]) <= least:
        return None
    if best:
        direction = 1.0 * (np.arange(len(direction)) == layout.continuous.nonzero()[0][best - 1])
    direction *= np.sign(z[best]) / (1.0 if best else spread)
    values = D[:, :-1] @ direction
    low, middle = select(values, u, 0.01), select(values, u, 0.5)
    direction[0] -= middle
    if folded:
        return Driver(direction, folded=True)
    shapes = [Driver(direction), Driver(direction, min(1.15 * (low - middle), -0.1))]
    z = _drift(np.column_stack([shape(D) for shape in shapes]), np.sqrt(size + 1), u)[1]
    return shapes[int(z[1] > z[0] * (1 + 1e-6))]


def _by_level(F: Array, size: Array, u: Array) -> tuple[Array, float]:
    """The change in log SD between levels, and its chi-squared statistic.

    Each level is drawn towards the others as if by four more rows.
    """
    inverse = np.linalg.inv((F.T * u) @ F + 1e-6 * np.eye(F.shape[1]))
    means = F @ (inverse @ ((u * size) @ F))
    statistic = u.sum() * (u @ means**2) / (u @ size**2 + 1e-300)
    means /= 1 + 4 * np.einsum("ij,ij->i", F @ inverse, F)
    return inverse @ ((u * np.log1p(means.clip(-0.7, 3))) @ F), float(statistic)


def _fit_trend(
    layout: Layout, w: Array, screen: Screen, u: Array, bar: float
) -> tuple[VarianceFunction | None, Screen]:
    """A trend from this screen; a driver's z must exceed the largest null one by about `bar`."""
    D, size = layout.D, _sizes(screen, u)
    k = layout.mixing.shape[1]
    F = D[:, : 1 + k]
    grouped, banned = False, np.isinf(screen.errors)
    w = w * ~banned
    if 0 < k <= len(w) / 8:  # a noisy level has few trusted rows, so all rows are tried too
        overall = _sizes(screen, w)
        grouped = max(_by_level(F, size, u)[1], _by_level(F, overall, w)[1]) > chdtri(k, 0.005)
    driver = _find_driver(layout, screen, size, u, bar) if layout.continuous.any() else None
    if not (grouped or driver):
        return None, screen
    even = screen
    trend = VarianceFunction(driver, 0.0, np.zeros(1 + k))
    ratios, values = np.ones(len(w)), driver(D) if driver else np.zeros(len(w))
    for step in range(8):
        if grouped:
            change = (_by_level(F, size, u) if step else _by_level(F, overall, w))[0]
            trend.levels += change
            size = (size + 1) * np.exp(-F @ change)
            size = size * (u.sum() / (u @ size + 1e-300)) - 1
        if driver:
            slope = trend.slope + _drift(values[:, None].copy(), size, u)[0][0]
            trend.slope = min(max(slope, 0.0), driver.steepest)
        previous, ratios = ratios, trend.ratios(D)
        screen = settled(D / ratios[:, None], w, screen.kept > 0, 1.0, RESOLUTION)
        if screen.df < 5 or screen.scale <= 3 * RESOLUTION:  # it has closed in on a few rows
            return None, even
        screen.errors[banned] = np.inf
        if step and np.abs(np.log(ratios / previous)).max() < 0.2:
            break
        u = w * robustness(screen, w)
        size = _sizes(screen, u)
    return trend, screen


def _cost(D: Array, w: Array, trend: VarianceFunction | None, screen: Screen) -> float:
    """The screen's cost in the units of the response, with a charge for the trend."""
    if trend is None:
        return screen.cost
    return screen.cost + float(w @ np.log(trend.ratios(D))) + log(w.sum())


def find_variance_function(
    layout: Layout, w: Array, screen: Screen, u: Array
) -> tuple[VarianceFunction | None, Screen]:
    """A trend in the errors' SD, if there is a clear one, and the screen under it.

    Many distrusted rows may be the noisy end of a trend that the others hardly show, so the search
    then starts from all rows too.
    """
    found = _fit_trend(layout, w, screen, u, 1.5)
    banned = np.isinf(screen.errors)
    lost = (w - u) * ~banned
    if lost.sum() < 0.12 * w.sum():
        return found
    gaps = np.abs(screen.errors - select(screen.errors, lost, 0.5))
    if select(gaps, lost, 0.5) < screen.scale:  # they are hardly noisier than the others
        return found
    whole = settled(layout.D, w * ~banned, ~banned, 1.0, RESOLUTION)
    whole.errors[banned] = np.inf
    if whole.kept.sum() < u.sum() + 0.05 * w.sum():
        return found
    other = _fit_trend(layout, w, whole, w * robustness(whole, w), 0.0)
    costs = [_cost(layout.D, w * ~banned, *each) for each in (found, other)]
    return other if other[0] and costs[1] < costs[0] + 2 else found


def curvature(D: Array, trend: VarianceFunction, u: Array) -> float:
    """How clearly weighing rows by their precision moves the plane, from 0 to 1.

    It does so only if the mean is not linear. This is the idea of Hausman's test, along the driver.
    """
    if trend.driver is None:
        return 0.0
    ratios, values = trend.ratios(D), trend.driver(D)
    evened = D / ratios[:, None]
    errors = evened @ whitener(evened, u, RIDGE)[-1]
    evened[:, -1] = (values - u @ values / u.sum()) * ratios
    scores = errors * (evened @ whitener(evened, u, RIDGE)[-1])
    z = abs(u @ scores) / sqrt(u @ scores**2 + 1e-300)
    return min(max((z - 2) / 1.5, 0.0), 1.0)
