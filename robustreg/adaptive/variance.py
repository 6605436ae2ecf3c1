"""The variance function: a log SD that is linear in a driver, the levels and the log weight."""

from dataclasses import dataclass
from math import log, sqrt

import numpy as np
from scipy.special import chdtri, ndtri

from robustreg.numerics.arrays import Array, Mask
from robustreg.numerics.jit import jit
from robustreg.robust import constants as c
from robustreg.robust.subsets import select, whitener


@dataclass(slots=True)
class Driver:
    """log(|v| + floor), where v is a combination of the columns less `origin`, within `limits`.

    `column` names the column of the working design, if v is not the fit.
    """

    direction: Array
    origin: float
    floor: float
    limits: tuple[float, float]
    column: int | None

    def __call__(self, D: Array) -> Array:
        values = np.minimum(np.maximum(D[:, :-1] @ self.direction, self.limits[0]), self.limits[1])
        return np.log(np.abs(values - self.origin) + self.floor)


@dataclass(slots=True)
class VarianceFunction:
    """Log SDs that are linear in a constant, the factors' `n_levels` - 1 columns and a driver."""

    n_levels: int
    driver: Driver | None
    coef: Array

    def terms(self, D: Array) -> Array:
        driven = [self.driver(D)] if self.driver else []
        return np.column_stack([np.ones(len(D)), D[:, 1 : self.n_levels], *driven])

    def ratios(self, D: Array) -> Array:
        """The SD of each row's error, relative to a central row's."""
        return np.exp((self.terms(D) @ self.coef).clip(-c.WIDEST, c.WIDEST))


@jit
def _score_tests(values: Array, size: Array, u: Array, reach: float) -> Array:
    """Two rows of z statistics: for a trend of `size` in each clipped column, and in its size."""
    n, p = values.shape
    sums, out, mass, noise = np.zeros((5, p)), np.empty((2, p)), 0.0, 1e-300
    for i in range(n):
        mass += u[i]
        noise += u[i] * size[i] ** 2
        for j in range(p):
            value = min(max(values[i, j], -reach), reach)
            sums[0, j] += u[i] * value
            sums[1, j] += u[i] * abs(value)
            sums[2, j] += u[i] * size[i] * value
            sums[3, j] += u[i] * size[i] * abs(value)
            sums[4, j] += u[i] * value**2
    for k in range(2):
        for j in range(p):
            squares = max(sums[4, j] - sums[k, j] ** 2 / mass, 1e-9 * mass)
            out[k, j] = sums[2 + k, j] / np.sqrt(squares * noise / mass)
    return out


def _find_driver(
    D: Array,
    points: Array,
    continuous: Mask,
    theta: Array,
    size: Array,
    u: Array,
    bar: float,
    floor: float,
) -> Driver | None:
    """The fit or column along which the errors clearly grow, one way or to both ends."""
    fitted = D[:, :-1] @ theta
    fitted -= u @ fitted / u.sum()
    spread = sqrt(np.pi / 2) * (u @ np.abs(fitted)) / u.sum() + 1e-9
    z = _score_tests(np.concatenate([fitted[:, None] / spread, points], axis=1), size, u, c.CUT)
    merit = np.maximum(np.abs(z[0]), z[1])
    best = int((merit >= merit.max() * (1 - 1e-9)).argmax())
    if merit[best] <= bar * -ndtri(c.VARIANCE_TEST / (3 * len(merit))):  # each has three sides
        return None
    column = int(continuous.nonzero()[0][best - 1]) if best else None
    direction = 1.0 * (np.arange(len(theta)) == column) if best else theta / spread
    direction *= 1 if z[0, best] > 0 else -1
    values = D[:, :-1] @ direction
    low, middle, high = (select(values, u, share) for share in (0.01, 0.5, 1.0))
    if z[1, best] > abs(z[0, best]):
        return Driver(direction, middle, 0.5, (low, high), column)
    return Driver(direction, low, floor * max(middle - low, 0.05), (low, high), column)


def _levels_differ(F: Array, size: Array, u: Array, bar: float) -> bool:
    """Glejser's test, given ample rows to a level."""
    if F.shape[1] < 2 or len(F) < c.AMPLE_ROWS * F.shape[1]:
        return False
    T = whitener(np.column_stack([F, size]), u, np.full(F.shape[1] + 1, 1e-6))
    explained = 1 - 1 / (T[-1, -1] ** 2 * (u @ size**2) + 1e-300)
    return bool(u.sum() * explained > bar**2 * chdtri(F.shape[1] - 1, c.VARIANCE_TEST))


def suggest_function(
    D: Array,
    points: Array,
    continuous: Mask,
    n_levels: int,
    theta: Array,
    z: Array,
    u: Array,
    dependence: float,
    floor: float,
) -> VarianceFunction | None:
    """A function, yet to be fitted, with the terms that the standardised errors `z` call for.

    `points` are the `continuous` columns of D, centred; `theta` is the fit; `u` weighs the rows.
    A driver's `floor` is a share of the range from its low end to its median.
    """
    size, bar = np.minimum(np.abs(z), c.WIDE_CUT + 1), sqrt(dependence)
    size = size * (u.sum() / (u @ size + 1e-300)) - 1
    driver = (
        _find_driver(D, points, continuous, theta, size, u, bar, floor) if points.size else None
    )
    k = n_levels if _levels_differ(D[:, :n_levels], size, u, bar) else 1
    return VarianceFunction(k, driver, np.zeros(k + bool(driver))) if driver or k > 1 else None


def fit_log_sd(terms: Array, errors: Array, u: Array, n_levels: int = 1) -> Array:
    """Fisher scoring for the log of the errors' mean size, with the sizes bounded.

    Each level is drawn towards the others as if by two more rows. Returns the coefficients.
    """
    A, size = np.column_stack([terms, errors]), np.abs(errors)
    penalty = np.full(A.shape[1], 1e-6)
    penalty[1:n_levels] = 2 * n_levels
    logs = np.full(len(u), log(select(size, u, 0.6) + 1e-30))
    for _ in range(20):
        A[:, -1] = logs + np.minimum(size * np.exp(-logs), c.WIDE_CUT) - 1
        T = whitener(A, u, penalty)
        coef = T[-1, :-1] / -T[-1, -1]
        previous, logs = logs, np.maximum(terms @ coef, -99)
        if np.abs(logs - previous).max() < 0.05:
            break
    return coef
