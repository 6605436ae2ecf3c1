"""The error of a linear fit, bias included, and the limits for a new response.

Every fit is judged against one reference: the unshrunken adaptive fit, whose sandwich covariance
is V. A fit that lies `gap` away from it has the error matrix V + gap gap'. For the shrunken
adaptive fit, that is blended with its posterior covariance, which serves means and new responses;
its coefficients are tested and bounded through the reference.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from robustreg.estimators.adaptive import Solved, solve_distinct
from robustreg.estimators.base import Fit
from robustreg.inference.newerrors import NewErrors
from robustreg.inference.wald import reaching
from robustreg.solvers.adaptive import Solution
from robustreg.solvers.arrays import Array, Mask
from robustreg.solvers.weighted import median
from robustreg.solvers.weighting import skewness

# The share of V + gap gap' in the shrunken fit's error matrix. The posterior alone covers on
# average, but too seldom where the signal lies along a poorly determined direction.
CAUTION = 0.3
SANDWICH_ROWS = 50  # at this many rows, the sandwich and the equal-variance matrix count alike
LEVEL_ROWS = 10  # and likewise within a level of a factor
EXACT = "The fit is exact, so the data say nothing about the size of its errors."
SATURATED = (
    "The rows that fit the model are too few to determine its coefficients and the error variance, "
    "so coefficients and means have no honest intervals."
)


@dataclass
class Uncertainty:
    """What intervals and tests for a linear fit need.

    Attributes
    ----------
    df : float
        Degrees of freedom of Student's t.
    scale : float
        SD of the errors of the rows that are not outliers.
    estimable : boolean array of shape (p + 1,)
        Which coefficients the trusted rows determine, the intercept first.
    reason : str
        Why coefficients and means have no intervals; empty if they have. Unless the fit is exact,
        `prediction_limits` still works.
    fit : Fit
    unshrunk : Uncertainty or None
        For the shrunken adaptive fit, that of the reference, from which tests and intervals of the
        coefficients come. A test of the shrunken ones that kept its size would have half the power.
    """

    df: float
    scale: float
    estimable: Mask
    reason: str
    fit: Fit
    _solution: Solution
    _root: Array | None = None  # its square is the error matrix of the working coefficients
    _new: NewErrors | None = None
    unshrunk: "Uncertainty | None" = None

    def error_matrix(self, origin: Array | float = 0.0, spread: Array | float = 1.0) -> Array:
        """Mean squared errors and products of the fit at `origin` and the slopes times `spread`.

        It is right for every combination that the data determine, and NaN if there is a `reason`.
        """
        if self._root is None:
            return np.full((len(self.estimable),) * 2, np.nan)
        root = self._solution.layout.lift(self._root, origin)
        root[1:] *= np.reshape(spread, (-1, 1))
        return root @ root.T

    @cached_property
    def cov(self) -> Array:
        """The error matrix of the intercept and the slopes; NaN for those not `estimable`."""
        return np.where(np.outer(self.estimable, self.estimable), self.error_matrix(), np.nan)

    def coefficient_limits(self, level: float = 0.95) -> tuple[Array, Array]:
        """Lower and upper confidence limits for the intercept and the slopes."""
        tested = self.unshrunk or self
        values, centre = (np.r_[each.intercept, each.coef] for each in (self.fit, tested.fit))
        half = stdtrit(self.df, (1 + level) / 2) * np.sqrt(np.diag(tested.cov))
        return reaching(values, centre, half)

    def prediction_limits(self, X: Array, level: float = 0.95) -> tuple[Array, Array]:
        """Lower and upper limits for a new response that is not an outlier, at each row of X."""
        mean, solution = self.fit.predict(X), self._solution
        if self._new is None:
            return mean + np.nan, mean + np.nan
        layout, D = solution.layout, solution.layout.arrange(X)
        t = stdtrit(self.df, (1 + level) / 2)
        below, above = self._new.reach(level)
        noise: Array | float
        if self._root is None:
            noise = 1 + solution.average.leverages(D)
            bias = ((mean - layout.y_centre) / layout.y_unit - D[:, :-1] @ solution.theta) ** 2
        else:
            noise = 1.0 if solution.trend is None else solution.trend.ratios(D) ** 2
            bias = ((D[:, :-1] @ self._root) ** 2).sum(axis=1)
        lower, upper = (np.sqrt(side**2 * noise + t**2 * bias) for side in (below, above))
        return mean - layout.y_unit * lower, mean + layout.y_unit * upper


def _square_root(matrix: Array) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T


def _sandwich(solution: Solution, basis: Array, w: Array, df: float) -> Array:
    """The reference's covariance in orthonormal coordinates.

    The sandwich is noisy in small samples, so it is drawn towards the matrix for equal variances.
    """
    D, average, precision = solution.layout.D, solution.average, solution.precision
    trust, soft, weight = solution.trust, solution.soft, solution.trust * solution.soft
    count, mass, doubt = (float(w @ v) for v in (trust, weight, trust * (1 - trust)))
    leverage = np.minimum(precision * weight * np.einsum("ij,ij->i", basis, basis), 1.0)
    residuals = np.where(trust > 0, D[:, -1] - D[:, :-1] @ average.unshrunk, 0.0)
    # The mean slope of the score over its mean weight. Rows on the ramp of `trust` lower it.
    slope = float(w @ (weight * (2 * soft - 1)) / mass)
    slope = max(slope - 10 * doubt / count, 0.7 * slope, 0.2)
    scores = precision * (weight * residuals / slope) ** 2
    # The residuals of a small level say little about its variance.
    levels = basis[:, 1 : 1 + average.free_root.shape[1]]
    rarity = precision * weight * np.einsum("ij,ij->i", levels, levels)
    pooled, share = w @ scores / df, 1 / (1 + SANDWICH_ROWS / count + LEVEL_ROWS * rarity)
    # A remote row draws the fit to itself, so its left-out error speaks for it, as in HC3.
    remote = (leverage - rarity - 2 * average.rank / count).clip(0, 0.8)
    meat = share * (scores / (1 - remote) ** 2 + leverage * pooled * trust)
    meat += (1 - share) * pooled * weight * count / mass
    cov = (basis.T * (w * precision * meat)) @ basis
    # The score is flatter along directions in which the rows have large errors.
    flatness = w * precision * share * weight * ((2 * soft - 1 - 10 * (1 - trust)) / slope - 1)
    values, axes = np.linalg.eigh((basis.T * flatness) @ basis)
    bread = (axes / (1 + (values - values.mean()).clip(-0.5, 0.5))) @ axes.T
    cov = bread @ cov @ bread
    cov *= 1 + 2 * (1 - mass / count) * average.rank / count  # soft weights overfit
    # The level of the fit is the mean of the trusted residuals, whatever the soft weights.
    u = w * precision * trust
    level = average.mass / u.sum() * (u * trust) @ residuals**2 / df
    cov[0, 0] = max(cov[0, 0], level * (1 + 6 * doubt / count))
    # Rows that crowd around the cut on one side may be on the wrong side of it.
    scale = np.sqrt(u @ residuals**2 / df)
    z = solution.errors / scale
    crowd = w @ (np.sign(z) * ((np.abs(z) > 2.5) & (np.abs(z) < 6))) / count
    cov[0, 0] += average.mass * (crowd * scale) ** 2
    return cov * (1 + abs(crowd))


def _tail_bias(solution: Solution, basis: Array, w: Array, inside: Mask) -> Array:
    """How far the reference would move if the distrusted end of a skewed tail counted in full.

    A small sample shows little of its tail, so there the errors' skewness stands in. But the shift
    is little more than the distrusted rows on that side could cause.
    """
    u, v, errors = w * solution.trust, w * inside, np.where(inside, solution.errors, 0.0)
    count, mean = u.sum(), v @ errors / v.sum()
    lean, tail = abs(mean - median(errors, v)), abs((w - u) @ errors) / count
    sd = np.sqrt(v @ (errors - mean) ** 2 / v.sum()) + 1e-300
    third, noise = v @ ((errors - mean) / sd) ** 3 / v.sum(), sd / np.sqrt(count)
    shift = skewness(errors, v) * min(tail + lean * 14 / np.sqrt(count + 50), 1.2 * lean)
    clear = np.clip((abs(third) * np.sqrt(count / 6) - 1.3) / 1.2, 0, 1)
    shift = max(shift, 4 * noise * clear * min(abs(third), 1))
    possible = (w - u) @ (np.sign(third) * solution.errors).clip(0, 10 * sd) / count
    shift = min(shift, possible + noise * min(abs(third), 1) * 10 / np.sqrt(count + 50))
    return shift * ((u * solution.soft * np.sqrt(solution.precision)) @ basis)


def _guard_slopes(matrix: Array, cov: Array, rows: Array, slopes: Array, gap: Array) -> Array:
    """Widen the matrix where a prior may mislead about single slopes.

    No slope may be more significant than it is in the reference, since a prior can lend a null
    slope the sign of its neighbours. One that stands out there gets its whole variance and bias.
    `rows` turn orthonormal coordinates into slopes.
    """
    pulls, gaps = rows @ cov, rows @ gap
    variances = np.maximum(np.einsum("ij,ij->i", pulls, rows), 0)
    divisors = np.where(variances > 0, variances, np.inf)
    z = np.abs(slopes - gaps) / np.sqrt(divisors)
    prominence = (z + 0.9 - np.sqrt(2 * np.log(len(z)))).clip(0, 1)
    needed = np.maximum((slopes / z.clip(1.6)) ** 2, prominence * (variances + gaps**2))
    short = np.maximum(needed - np.einsum("ij,ij->i", rows @ matrix, rows), 0)
    pulls *= (np.sqrt(short) / divisors)[:, None]
    return matrix + pulls.T @ pulls


def _estimable(solution: Solution, X: Array, basis: Array, root: Array, u: Array) -> Mask:
    """The coefficients that a fit to noiseless responses would recover, whatever their values."""
    layout, p = solution.layout, X.shape[1]
    if solution.average.rank == p + 1:
        return np.ones(p + 1, dtype=bool)
    spread = np.where(layout.constant, 1.0, layout.spread)
    probes = np.cos(np.outer(np.arange(1, p + 1), [1.0, np.e, np.pi]) ** 2) / spread[:, None]
    found = layout.lift(root @ ((basis.T * u) @ ((X - layout.centre) @ probes))) / layout.y_unit
    misses = np.abs(found - np.vstack([-layout.centre @ probes, probes])).max(axis=1)
    return misses * np.r_[1 / (1 + np.abs(layout.centre) @ (1 / spread)), spread] < 1e-6


def uncertainty(
    fit: Fit, X: Array, y: Array, w: Array, solved: Solved | None = None
) -> Uncertainty:
    """The uncertainty of any linear fit to these rows, as an estimate of the majority's plane.

    Parameters
    ----------
    fit : Fit
        A fit with coefficients, by any method.
    X, y, w : arrays
        What it was fitted to; `w` holds frequencies.
    solved : optional
        What `AdaptiveRegressor.solved` returned for these rows, to save solving again.
    """
    if fit.coef is None:
        raise ValueError("Only a linear fit has an error matrix.")
    rows, w, solution = solved or solve_distinct(X, y, w, True)
    layout, average, X = solution.layout, solution.average, X[rows]
    scale, nothing = solution.scale * layout.y_unit, np.zeros(X.shape[1] + 1, dtype=bool)
    if average.exact:
        return Uncertainty(np.nan, 0.0, nothing, EXACT, fit, solution)
    df = float(w @ solution.trust - average.rank)
    if df < 1 or np.count_nonzero(solution.trust) <= average.rank:
        df = max(solution.trust.sum() - average.edf, 1.0)
        new = NewErrors(solution.errors, w, solution.trust, df)
        return Uncertainty(df, scale, nothing, SATURATED, fit, solution, None, new)
    basis, root, posterior = average.orthonormal(layout.D)
    u = w * solution.precision * solution.trust
    reference = layout.D[:, :-1] @ average.unshrunk
    reference += u @ (layout.D[:, -1] - reference) / u.sum()
    cov = _sandwich(solution, basis, w, df)
    new = NewErrors(solution.errors, w, solution.trust, df)
    tail = _tail_bias(solution, basis, w, new.inside)
    doubt = np.zeros(len(cov))
    if solution.doubt is not None:
        doubt = (u * solution.soft * (layout.D[:, :-1] @ solution.doubt)) @ basis
    estimable = _estimable(solution, X, basis, root, u * solution.soft)

    def judged(fit: Fit, shrunk: bool) -> Uncertainty:
        assert fit.coef is not None
        fitted = (X - layout.centre) @ fit.coef + (fit.predict(layout.centre) - layout.y_centre)
        gap = (u * solution.soft * (fitted / layout.y_unit - reference)) @ basis
        matrix = cov + np.outer(gap, gap)
        if shrunk:
            half = _square_root(cov)
            matrix = CAUTION * matrix + (1 - CAUTION) * half @ posterior @ half
        else:
            matrix = _guard_slopes(matrix, cov, layout.lift(root)[1:], fit.coef, gap)
        matrix += np.outer(tail, tail) + np.outer(doubt, doubt)
        working = root @ _square_root(matrix)
        return Uncertainty(df, scale, estimable, "", fit, solution, working, new)

    if not (solution.shrink and np.array_equal(layout.coefficients(solution.theta)[1:], fit.coef)):
        return judged(fit, False)
    plain = layout.coefficients(solution.unshrunk(w))
    return replace(judged(fit, True), unshrunk=judged(Fit(plain[1:], float(plain[0])), False))
