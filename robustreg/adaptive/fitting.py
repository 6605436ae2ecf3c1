"""The default fit, from the caller's rows to the distinct ones and back."""

from functools import partial

import numpy as np

from robustreg.adaptive.layout import Layout
from robustreg.adaptive.scores import scores_of
from robustreg.adaptive.steps import Solution, solve, solve_trusting
from robustreg.data.folds import merge_rows
from robustreg.data.model import ModelData
from robustreg.fits import Fit, RowWeights
from robustreg.numerics.arrays import Array, Indices
from robustreg.robust.trimmed import as_counts


def fit_rows(data: ModelData, shrink: bool = True, screen: bool = True) -> Fit:
    """Fit the distinct rows in a standard order, so that the caller's order cannot matter."""
    rows, w = merge_rows(data.X, data.y, data.frequencies)
    w = as_counts(w)
    layout = Layout(data.X[rows], data.y[rows], w, data.roles)
    solution = (solve if screen else solve_trusting)(layout, w, shrink)
    source, used = _sources(data, rows), data.frequencies > 0
    robustness, fit = solution.robustness[source], _plane(layout, solution.theta)
    fit.rows = RowWeights(used * robustness * solution.soft[source], used & (robustness < 0.5))
    fit.scale, fit.edf = solution.scale * layout.y_unit, solution.average.edf
    fit.scores = partial(scores_of, solution, w, source, used)
    fit.unshrunk = partial(_unshrunk, solution, w) if shrink else None
    return fit


def _plane(layout: Layout, theta: Array) -> Fit:
    coefficients = layout.coefficients(theta)
    return Fit(coefficients[1:], float(coefficients[0]))


def _unshrunk(solution: Solution, w: Array) -> Fit:
    return _plane(solution.layout, solution.unshrunk(w))


def _sources(data: ModelData, rows: Indices) -> Indices:
    """For each row of positive frequency, the position of its equal among the distinct `rows`."""
    source, copies = np.zeros(len(data.y), dtype=np.intp), data.frequencies > 0
    source[rows], copies[rows] = np.arange(len(rows)), False
    if copies.any():
        table = np.column_stack([data.X, data.y]) + 0.0
        keys = table.view(f"V{table.itemsize * table.shape[1]}").ravel()
        order = keys[rows].argsort()
        source[copies] = order[keys[rows[order]].searchsorted(keys[copies])]
    return source
