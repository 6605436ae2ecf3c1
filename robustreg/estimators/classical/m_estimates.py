"""M and MM regression, as MASS::rlm and robustbase::lmrob define them, and their errors."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from robustreg.data.model import ModelData
from robustreg.estimators.base import Regressor
from robustreg.estimators.classical.design import Design, least_distinct
from robustreg.estimators.classical.psi import PSI, Psi
from robustreg.estimators.least_squares import normal_reach
from robustreg.estimators.parameters import NONE, POSITIVE, number, one_of
from robustreg.fits import Fit, Fitter, RowWeights, Scores
from robustreg.numerics.arrays import Array
from robustreg.robust.reweighted import descend
from robustreg.robust.studentized import studentize_residuals
from robustreg.robust.subsets import select

BREAKDOWN, EFFICIENT = 1.54764, 4.685061  # lmrob's bisquare constants: 50%; 95% efficiency
_ROOMY = 15  # rows for each coefficient, from which the pairs bootstrap is sound
_QUARTILE = 0.6745  # of the normal distribution, as rlm rounds it
_TOL, _MOST_STEPS = 1e-9, 1000
# The search for an S-estimate: steps, their tolerance, and the fits that go on (0 for a fifth).
_ROUNDS = ((0, 0.1, 0), (1, 0.1, 35), (2, 0.02, 10), (4, 1e-3, 4), (30, 1e-4, 2))


@dataclass
class Solution:
    """A root of sum psi(r / scale) x = 0, in the coordinates of a design.

    `start` is the S-estimate of an MM fit, whose error enters through the scale.
    """

    design: Design
    coef: Array
    scale: float
    psi: Psi
    epsilon: float
    steps: int
    start: Array | None = None

    @cached_property
    def plane(self) -> Fit:
        steps = max(self.steps, 1)
        return self.design.restore(self.coef, n_iter=steps, converged=steps < _MOST_STEPS)

    @cached_property
    def residuals(self) -> Array:
        """Of all the caller's rows, times the roots of their precision weights."""
        return precise_residuals(self.design.data, self.plane)

    @cached_property
    def sizes(self) -> Array:
        return np.abs(self.residuals) / max(self.scale, self.design.noise)

    @cached_property
    def weights(self) -> Array:
        return self.psi.weights(self.sizes / self.epsilon)

    @cached_property
    def slopes(self) -> Array:
        return self.psi.slopes(self.sizes / self.epsilon)

    @property
    def mean_slope(self) -> float:
        return float(np.average(self.slopes, weights=self.design.data.frequencies))

    def fit(self) -> Fit:
        scale = self.scale * (self.scale > self.design.noise)
        rows = flagged(self.design, self.residuals, self.weights)
        fit, data = (
            replace(self.plane, scale=scale, rows=rows, scores=self.scores),
            self.design.data,
        )
        # In a draw of few rows, a plane through those that are repeated most holds half the weight.
        if self.design.count < _ROOMY * len(self.coef) and data.groups is data.time is None:
            fit.resampling = "residual"
        return fit

    def scores(self) -> Scores:
        """The curvature of the loss, psi', weighs the rows of the design.

        It cannot be 0 for a row that pulls on the fit, so it is raised to a small share of the
        row's weight, and all are scaled to keep their sum.
        """
        data, df = self.design.data, self.design.df
        f, precision = data.frequencies, 1.0 if data.weights is None else data.weights
        reach = partial(normal_reach, self.scale**2, df)
        if df <= 0 or self.mean_slope <= 0:
            reason = "Too few rows lie near the fit to give standard errors."
            return Scores(self.design.origin, self.plane.at(self.design.origin), df, reach, reason)
        curvatures = np.maximum(self.slopes, 1e-4 * self.weights)
        curvatures *= (f @ self.slopes) / (f @ curvatures)
        weights = curvatures * precision
        span = data.span(f * weights)
        origin, bread, rows = span.centre, span.bread, span.basis * np.sqrt(precision)[..., None]
        pulls = self.weights * self.residuals
        meat = self._huber_meat(rows, pulls) if self.start is None else self._mm_meat(rows, pulls)
        roots = np.sqrt(curvatures)
        residuals = np.divide(pulls, roots, out=np.zeros(len(f)), where=roots > 0)
        design, estimate = rows * roots[:, None], self.plane.at(origin)
        return Scores(origin, estimate, df, reach, "", bread, design, residuals, weights, meat)

    def _huber_meat(self, rows: Array, pulls: Array) -> Array:
        """Huber's multiple of (X'X)^-1, with his correction for the number of coefficients."""
        f, n, mean = self.design.data.frequencies, self.design.count, self.mean_slope
        share = f / f.sum()
        correction = 1 + rows.shape[1] * (share @ (self.slopes - mean) ** 2) / ((n - 1) * mean**2)
        variance = (share @ pulls**2) * n / self.design.df * (correction / mean) ** 2
        return variance * np.linalg.inv((rows.T * f) @ rows)

    def _mm_meat(self, rows: Array, pulls: Array) -> Array:
        """lmrob's sandwich, which allows for the error of the scale.

        It is the sum of squares of the rows' influences, less a term that arises because lmrob
        takes the mean of the scale's losses to be 1/2, when it is (n - p) / 2n. The term is left
        out where it would make a variance negative.
        """
        assert self.start is not None
        data = self.design.data
        f, n = data.frequencies, data.frequencies.sum()
        initial = precise_residuals(data, self.design.restore(self.start))
        square = np.minimum(np.abs(initial) / (BREAKDOWN * self.scale), 1) ** 2
        losses, slope = 1 - (1 - square) ** 3, 6 * f @ (square * (1 - square) ** 2)
        inverse = np.linalg.pinv((rows.T * (f * self.slopes)) @ rows, hermitian=True)
        shift = inverse @ ((f * self.slopes * self.residuals) @ rows) / (slope or np.inf)
        influence = (rows * pulls[:, None]) @ inverse - np.outer(losses - f @ losses / n, shift)
        centred = (influence.T * f) @ influence
        meat = centred - n * (0.25 - (f @ losses / n) ** 2) * np.outer(shift, shift)
        definite = np.linalg.eigvalsh(meat).min(initial=0.0) >= -1e-10 * centred.trace()
        return meat if definite else centred


def flagged(design: Design, residuals: Array, weights: Array) -> RowWeights:
    """A fit's robustness weights, with the flags of its `precise_residuals`."""
    data = design.data
    test, cutoff = studentize_residuals(
        residuals, data.y, data.frequencies, len(design.Z), design.noise
    )
    return RowWeights(weights, np.abs(test.scores) > cutoff, None, test.scores, cutoff)


def precise_residuals(data: ModelData, fit: Fit) -> Array:
    residuals = data.y - fit.predict(data.X)
    return residuals if data.weights is None else residuals * np.sqrt(data.weights)


def solve_m(data: ModelData, psi: Psi = PSI["huber"], epsilon: float | None = None) -> Solution:
    """Reweight from least squares, and take the scale anew from the residuals at each step."""
    design, epsilon = Design(data, resistant=False), epsilon or psi.epsilon
    coef, scale, steps = design.plain_fit.copy(), 0.0, 0
    for steps in range(1, _MOST_STEPS + 1):  # noqa: B007
        residuals = design.residuals(coef)
        sizes = np.abs(residuals)
        scale = max(select(sizes, design.f, 0.5) / _QUARTILE, design.floor)
        step = design.least_squares(residuals, design.f * psi.weights(sizes / (epsilon * scale)))
        coef += step
        if step @ step <= (_TOL * scale + 0.01 * design.floor) ** 2:
            break
    return Solution(design, coef, scale, psi, epsilon, steps)


def s_estimate(design: Design) -> tuple[Array, float, int]:
    """The coefficients whose residuals have the least M-scale; that scale; and the steps taken."""
    # Among many coefficients a plane through random rows is costly, and seldom free of outliers.
    sample, fits = design.sample, design.starts(min(max(5000 // len(design.Z), 150), 500))
    width, target, floor = design.spread, design.df / 2, design.floor
    for steps, tol, count in _ROUNDS:
        widths = descend(sample.Z, sample.y, sample.f, fits, width, target, floor, steps, tol)[0]
        best = least_distinct(widths, count or len(fits) // 5 + 15, 1e-6 * (steps > 2))
        fits, width = fits[best], widths[best[0]]
    rows = design.Z, design.y, design.f
    widths, taken = descend(*rows, fits, width, target, floor, _MOST_STEPS, _TOL)
    least = widths.argmin()
    return fits[least], float(widths[least]) / BREAKDOWN, int(taken[least])


def m_scale(design: Design, coef: Array) -> float:
    """The scale that an S-estimate minimises, at these coefficients."""
    rows, target = (design.Z, design.y, design.f), design.df / 2
    widths = descend(*rows, coef[None].copy(), design.spread, target, design.floor, 0, _TOL)[0]
    return float(widths[0]) / BREAKDOWN


def m_step(design: Design, start: Array, scale: float, epsilon: float, steps: int = 0) -> Solution:
    """Descend on the bisquare loss from a resistant start, keeping its scale."""
    fits, more = start[None].copy(), 0
    if scale > design.noise:
        rows = design.Z, design.y, design.f
        (more,) = descend(*rows, fits, epsilon * scale, 0.0, design.floor, _MOST_STEPS, _TOL)[1]
    return Solution(design, fits[0], scale, PSI["bisquare"], epsilon, max(steps, int(more)), start)


def solve_mm(data: ModelData, epsilon: float = EFFICIENT) -> Solution:
    design = Design(data, resistant=True)
    if design.is_trivial:
        return solve_m(data)
    start, scale, steps = s_estimate(design)
    return m_step(design, start, scale, epsilon, steps)


def _fit(solve: Any, data: ModelData) -> Fit:
    solution: Solution = solve(data)
    return solution.fit()


class M(Regressor):
    """The M-estimator of MASS::rlm. It resists outliers in y, but not leverage points.

    It solves sum psi(r / s) x = 0 by reweighting from least squares, where s is the median of |r|
    over 0.6745. The standard errors are those of `summary.rlm`.

    Parameters
    ----------
    psi : {"huber", "bisquare", "hampel"}, default="huber"
    epsilon : float, optional
        The tuning constant, in scales: by default 1.345, 4.685 and 2. Hampel's psi bends at 1, 2
        and 4 times this.

    Attributes
    ----------
    coef_, intercept_, scale_
    weights_, outliers_
        Each row's robustness weight, and whether its studentised residual flags it.
    """

    _rules = {"psi": one_of(*PSI), "epsilon": NONE | POSITIVE}
    honours = frozenset({"no intercept", "no predictors"})

    def __init__(self, psi: str = "huber", epsilon: float | None = None) -> None:
        self.psi, self.epsilon = psi, epsilon

    def _fitter(self) -> Fitter:
        return partial(_fit, partial(solve_m, psi=PSI[self.psi], epsilon=self.epsilon))


class Huber(M):
    """`M` under the name "huber"."""


class MM(Regressor):
    """The MM-estimator of robustbase::lmrob. It resists up to half of the rows, wherever they lie.

    An S-estimate gives the scale, and the start of a descent on Tukey's bisquare loss. The standard
    errors are lmrob's. The search is the same in every call.

    Parameters
    ----------
    epsilon : float, default=4.685061
        The scales at which a row's weight reaches 0. The default gives 95% efficiency for normal
        errors; 3.44 gives 85%, and less bias from outliers.

    Attributes
    ----------
    coef_, intercept_, scale_
    weights_, outliers_
        Each row's robustness weight, and whether its studentised residual flags it.
    """

    _rules = {"epsilon": number(f"a number >= {BREAKDOWN}", lambda v: v >= BREAKDOWN)}
    honours = M.honours

    def __init__(self, epsilon: float = EFFICIENT) -> None:
        self.epsilon = epsilon

    def _fitter(self) -> Fitter:
        return partial(_fit, partial(solve_mm, epsilon=float(self.epsilon)))
