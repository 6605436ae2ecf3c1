"""The default estimator."""

from functools import partial
from typing import ClassVar

import numpy as np

from robustreg.estimators.base import Fit, Fitter, Regressor
from robustreg.estimators.folds import merge_rows
from robustreg.estimators.parameters import BOOLEAN, Rule
from robustreg.solvers.adaptive import Solution, solve
from robustreg.solvers.arrays import Array, Indices
from robustreg.solvers.concentration import as_counts


def solve_distinct(X: Array, y: Array, w: Array, shrink: bool) -> tuple[Indices, Array, Solution]:
    """The distinct rows of positive weight, their frequencies, and the solution on them."""
    rows, merged = merge_rows(X, y, w)
    merged = as_counts(merged)
    return rows, merged, solve(X[rows], y[rows], merged, shrink)


def _fit(X: Array, y: Array, w: Array, groups: Indices | None, shrink: bool) -> Fit:
    rows, _, solution = solve_distinct(X, y, w, shrink)
    weights, outliers = np.zeros(len(y)), np.zeros(len(y), dtype=bool)
    weights[rows], outliers[rows] = solution.trust * solution.soft, solution.trust < 0.5
    copies = w > 0
    copies[rows] = False
    if copies.any():
        # A copy has the same key as its distinct row, and sorts next to it.
        table = np.column_stack([X, y]) + 0.0
        keys = table.view(f"V{table.itemsize * table.shape[1]}").ravel()
        order = rows[keys[rows].argsort()]
        source = order[keys[order].searchsorted(keys[copies])]
        weights[copies], outliers[copies] = weights[source], outliers[source]
    extras = {
        "weights": weights,
        "scale": solution.scale * solution.layout.y_unit,
        "outliers": outliers,
        "edf": solution.average.edf,
    }
    coefficients = solution.layout.coefficients(solution.theta)
    return Fit(coefficients[1:], float(coefficients[0]), extras=extras)


class AdaptiveRegressor(Regressor):
    """Linear regression that resists outliers and shrinks only as far as the data support."""

    _rules: ClassVar[dict[str, Rule]] = {"shrink": BOOLEAN, "standardize": BOOLEAN}

    def __init__(self, *, shrink: bool = True, standardize: bool = True) -> None:
        self.shrink = shrink
        self.standardize = standardize

    def _fitter(self) -> Fitter:
        return partial(_fit, shrink=bool(self.shrink))
