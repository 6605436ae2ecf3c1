"""Other linear regressions for imprecise observations."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from robustreg.estimators.parameters import BOOLEAN
from robustreg.fits import Fit
from robustreg.numerics.arrays import Array
from robustreg.numerics.linalg import triangle
from robustreg.numerics.weighted import median
from robustreg.uncertain.base import IntervalRegressor, Sample
from robustreg.uncertain.descent import minimise
from robustreg.uncertain.problem import Problem
from robustreg.uncertain.spread import LinearSpread, Spread, spread_of


def _least_squares(means: Array, w: Array) -> tuple[Array, float]:
    """Weighted least squares of the last column on the others."""
    problem = Problem(means, LinearSpread(np.zeros(means.shape)), w)
    return problem.line(problem.tilt, 0.0)


def _non_negative(A: Array, b: Array) -> Array:
    lengths = np.linalg.norm(A, axis=0)
    lengths[lengths == 0] = 1
    return nnls(A / lengths, b, maxiter=50 * A.shape[1])[0] / lengths


class UncertainLeastSquares(IntervalRegressor):
    """Yao and Liu's least squares: minimise sum_i E[(y_i - w.x_i - b)^2].

    The imprecision of a predictor shrinks its slope. It does not resist outliers.
    """

    def _solve(self, sample: Sample) -> Fit:
        means, spread, w = sample.take(sample.w > 0)
        if not spread.deviation[:, :-1].any():
            return Fit(*_least_squares(means, w))
        aligned, opposed = spread.comoments(w)
        if not np.isfinite(aligned).all():
            raise ValueError(
                "Least squares needs finite variances: a lognormal variable's sigma must be below "
                "pi / sqrt(12) = 0.9069."
            )
        # The loss is a sum of squares in the positive and negative parts of the slopes.
        problem, q = Problem(means, spread, w), means.shape[1]
        scale = np.tile(np.where(problem.scale > 0, problem.scale, 1.0), 2)
        moments = np.block([[aligned, opposed], [opposed, aligned]]) / np.outer(scale, scale)
        values, vectors = np.linalg.eigh(moments)
        R = triangle(problem.centred, w / w.sum())
        A = np.vstack([np.hstack([R, -R]), (vectors * np.sqrt(values.clip(0))).T * scale])
        parts = _non_negative(np.delete(A, [q - 1, -1], axis=1), -A[:, -1])
        coef = parts[: q - 1] - parts[q - 1 :]
        return Fit(coef, float(problem.centre @ np.append(-coef, 1.0)))


def _least_absolute(problem: Problem, share: Array) -> Fit:
    """The unknowns are z and d, with d in place of z's last entry, which is 1."""
    if problem.exact:
        return Fit(*problem.line(problem.tilt, 0.0))
    scores, spread, basis = problem.rows.scores, problem.rows.spread, problem.basis

    def mean_loss(x: Array) -> tuple[float, Array]:
        z = np.append(x[:-1], 1.0)
        v = basis @ z
        loss, u = spread.loss(scores @ z + x[-1], v)
        pull, (skew, width) = share * (1 - 2 * u), spread.mean_loss_terms(u, share)
        slope = pull @ scores + (skew + width * np.sign(v)) @ basis
        return float(share @ loss), np.append(slope[:-1], pull.sum())

    x, steps, converged = minimise(mean_loss, np.zeros(len(problem.tilt)))
    coef, _ = problem.line(np.append(x[:-1], 1.0), 0.0)
    held = (problem.widths[:-1] > 0) & (np.abs(coef) * problem.scale[:-1] < 1e-7 * problem.unit)
    coef[held] = 0
    intercept = problem.centre @ np.append(-coef, 1.0) + x[-1] * problem.unit
    return Fit(coef, float(intercept), steps, converged)


class UncertainLAD(IntervalRegressor):
    """Liu and Yang's least absolute deviations: minimise sum_i E|y_i - w.x_i - b|.

    It resists outliers in y, but not at outlying x. `objective_` is the mean loss.
    """

    def _solve(self, sample: Sample) -> Fit:
        means, spread, w = sample.take(sample.w > 0)
        pulled = means.copy()
        while True:
            problem = Problem(pulled, spread, w)
            fit = _least_absolute(problem, w / w.sum())
            v = np.append(-np.asarray(fit.coef), 1.0)
            residuals, sizes = pulled @ v - fit.intercept, spread.deviation @ np.abs(v)
            # Gross values of y set the scale of the tolerance. Pulling them in moves no optimum.
            limit = 30 * median(np.abs(residuals), w) + 1e3 * sizes + 1e-4 * problem.unit
            excess = residuals - residuals.clip(-limit, limit)
            if np.abs(excess).max() < problem.unit or problem.unit < 1e-9 * problem.scale[-1]:
                break
            pulled[:, -1] -= excess
        loss = spread.loss(means @ v - fit.intercept, v)[0]
        fit.objective = float(np.average(loss, weights=w))
        return fit


def _centres_and_radii(means: Array, spread: Spread) -> tuple[Array, Array]:
    if not spread.bounded:
        raise ValueError("CentreRange needs bounded variables, not normal or lognormal ones.")
    skew, radii = spread.offset_terms(1.0)
    return means + skew, radii


class CentreRange(IntervalRegressor):
    """The centre-and-range method: least squares on the centres, and again on the half-widths.

    Parameters
    ----------
    constrained : bool
        Keep the half-width coefficients non-negative, so that no predicted interval is inverted.

    Attributes
    ----------
    coef_, intercept_
        The regression of the centres.
    range_coef_, range_intercept_
        The regression of the half-widths.
    """

    _rules = {"constrained": BOOLEAN}

    def __init__(self, *, constrained: bool = True) -> None:
        self.constrained = constrained

    def _solve(self, sample: Sample) -> Fit:
        means, spread, w = sample.take(sample.w > 0)
        centres, radii = _centres_and_radii(means, spread)
        if self.constrained:
            A = np.column_stack([np.ones(len(w)), radii]) * np.sqrt(w)[:, None]
            solution = _non_negative(A[:, :-1], A[:, -1])
            slopes, constant = solution[1:], float(solution[0])
        else:
            slopes, constant = _least_squares(radii, w)
        return Fit(*_least_squares(centres, w), ranges=Fit(slopes, constant))

    def predict(self, X: Any) -> Array:
        """The predicted centre of the response."""
        return self.predict_bounds(X).to_numpy().mean(axis=1)

    def predict_bounds(self, X: Any) -> pd.DataFrame:
        """The predicted ends of the response, as columns `lower` and `upper`."""
        rows = self._new_rows(X)
        centres, radii = _centres_and_radii(rows.means, spread_of(rows.shapes))
        centre = self.fit_.predict(centres)
        radius = radii @ self.range_coef_ + self.range_intercept_
        return pd.DataFrame({"lower": centre - radius, "upper": centre + radius}, rows.index)

    def _notes(self) -> list[str]:
        return []

    def _columns(self) -> dict[str, Any]:
        return {"half-width": [self.range_intercept_, *self.range_coef_]}
