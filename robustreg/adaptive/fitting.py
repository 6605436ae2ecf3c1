"""The default fit, from the caller's rows to the distinct ones and back."""

from functools import partial

import numpy as np

from robustreg.adaptive.averaging import ModelAverage
from robustreg.adaptive.layout import Layout
from robustreg.adaptive.scores import scores_of
from robustreg.adaptive.steps import Solution, solve, solve_trusting
from robustreg.data.folds import sort_rows
from robustreg.data.model import ModelData
from robustreg.fits import ErrorModel, Fit, RowWeights
from robustreg.numerics.arrays import Array, Indices, Mask
from robustreg.numerics.linalg import with_ones
from robustreg.robust import constants as c
from robustreg.robust.subsets import select, whitener
from robustreg.robust.trimmed import REACH, as_counts


def fit_rows(data: ModelData, shrink: bool = True, screen: bool = True) -> Fit:
    """Fit the distinct rows in a standard order, so that the caller's order cannot matter."""
    used = data.mass > 0
    kinds = None if data.weights is None else np.unique(data.weights, return_inverse=True)[1]
    rows, first = sort_rows(data.X, data.y, used, kinds)
    source = np.zeros(len(used), dtype=np.intp)  # each row's position among the distinct ones
    source[rows] = first.cumsum() - 1
    rows, w = rows[first], np.bincount(source, data.frequencies * used)
    w, weights = as_counts(w), None if data.weights is None else data.weights[rows]
    if weights is not None and weights.min() == weights.max():
        weights = None
    layout = Layout(data, rows, w)
    if screen:
        solution = solve(layout, w, weights, _dependence(data, layout, w, source, used), shrink)
    else:
        solution = solve_trusting(layout, w, weights, shrink)
    theta, robustness = solution.levelled(solution.average.theta), solution.judged.robustness
    precision = solution.precision * solution.soft
    precision /= (w * robustness) @ precision / (w @ robustness)
    fit, robustness = _plane(layout, theta), robustness[source]
    fit.rows = RowWeights(used * robustness, used & (robustness < 0.5), used * precision[source])
    fit.scale, fit.edf = solution.scale(theta) * layout.y_unit, solution.average.edf
    fit.noise = _error_model(solution, weights, source, used) if screen else None
    fit.scores = partial(scores_of, solution, source, used)
    fit.unshrunk = partial(_unshrunk, solution) if shrink else None
    fit.inclusion = partial(_inclusion, solution, data.X, rows)
    return fit


def _plane(layout: Layout, theta: Array) -> Fit:
    coefficients = layout.coefficients(theta)
    return Fit(coefficients[1:], float(coefficients[0]))


def _unshrunk(solution: Solution) -> Fit:
    return _plane(solution.layout, solution.levelled(solution.average.unshrunk))


def _dependence(data: ModelData, layout: Layout, w: Array, source: Indices, used: Mask) -> float:
    """How many rows hold the evidence of one, if they share clusters or follow each other in time.

    It is the design effect of the clipped residuals of least squares.
    """
    if data.groups is None and data.time is None:
        return 1.0
    T = whitener(layout.D, w, np.full(layout.D.shape[1], 1e-9))
    residuals = layout.D @ T[-1]
    residuals -= select(residuals, w, 0.5)
    limit = 3 * select(np.abs(residuals), w, 0.5)
    e = residuals.clip(-limit, limit)[source[used]]
    e -= e.mean()
    total = e @ e + 1e-300
    if data.groups is not None:
        return max(float((np.bincount(data.groups[used], e) ** 2).sum() / total), 1.0)
    assert data.time is not None
    sums = np.bincount(data.time[used], e)
    lagged = min(max(float(sums[1:] @ sums[:-1] / (sums @ sums + 1e-300)), 0.0), 0.95)
    return max(float(sums @ sums / total) * (1 + lagged) / (1 - lagged), 1.0)


def _error_model(
    solution: Solution, weights: Array | None, source: Indices, used: Mask
) -> ErrorModel:
    layout, found, judged = solution.layout, solution.found, solution.judged
    assert found is not None
    function, law, driver = found.function, judged.law, None
    if function and function.driver:
        column = function.driver.column
        first = len(layout.mixing) - layout.n_levels
        driver = -1 if column is None else int(layout.order[first + column])
    unshrunk = solution.average.unshrunk
    return ErrorModel(
        used * judged.scores[source], law.cutoff, judged.df, law.lowered,
        stretch=law.side * law.stretch,
        driver=driver,
        by_level=bool(function and function.n_levels > 1),
        weight_power=None if weights is None else found.weight_power,
        heavy=solution.slope < 1,
        power=solution.power,
        shift=float(solution.levelled(unshrunk)[0] - unshrunk[0]) * layout.y_unit,
    )  # fmt: skip


def _inclusion(solution: Solution, X: Array, rows: Indices) -> Array:
    """Under the spike-and-slab prior alone, on all of the caller's columns, dummies included."""
    layout, u = solution.layout, solution.w * solution.weights
    Z = ((X[rows] - layout.centre) / layout.spread).clip(-REACH, REACH)
    D = with_ones(Z, layout.D[:, -1])
    D[:, 0] = layout.intercept
    inflation = solution.inflation * (solution.found.criterion.dependence if solution.found else 1)
    average = ModelAverage(D, 1, u, solution.distinct, inflation, True, layout.rounding)
    inclusion, fit = np.ones(D.shape[1] - 1), average.fit
    inclusion[fit.rest] = average.sparse(c.SWEEPS[2]).inclusion if fit.z.any() else 0.0
    return inclusion[1:]
