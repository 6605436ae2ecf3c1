"""The default estimator."""

from functools import partial
from typing import ClassVar

import numpy as np

from robustreg.estimators.base import Fit, Fitter, Regressor
from robustreg.estimators.folds import merge_rows
from robustreg.estimators.parameters import BOOLEAN, Rule
from robustreg.solvers.adaptive import Solution, solve, solve_trusting
from robustreg.solvers.arrays import Array, Indices
from robustreg.solvers.concentration import as_counts

# The distinct rows of positive weight, their frequencies, and the solution on them.
Solved = tuple[Indices, Array, Solution]


def solve_distinct(X: Array, y: Array, w: Array, shrink: bool, screen: bool = True) -> Solved:
    rows, merged = merge_rows(X, y, w)
    merged = as_counts(merged)
    return rows, merged, (solve if screen else solve_trusting)(X[rows], y[rows], merged, shrink)


def _as_fit(X: Array, y: Array, w: Array, solved: Solved) -> Fit:
    rows, _, solution = solved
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


def _fit(X: Array, y: Array, w: Array, groups: Indices | None, shrink: bool, screen: bool) -> Fit:
    return _as_fit(X, y, w, solve_distinct(X, y, w, shrink, screen))


class AdaptiveRegressor(Regressor):
    """Linear regression that resists outliers and shrinks only as far as the data support.

    It finds the rows that follow the majority's plane, weighs them to suit the tails and variances
    of their errors, and averages ridge-like, principal-component and sparse fits by their evidence.
    Nothing is tuned or random. When n is large against p, over 40% of the rows may be outliers in
    y, in X or in both. X may hold dummies, collinear columns, and more columns than rows.

    Parameters
    ----------
    shrink : bool
        False gives weighted least squares with the same row weights.
    screen : bool
        False trusts every row fully, which gives shrunken least squares.
    standardize : bool
        Accepted like every estimator's. The method has no constant in the units of the data, so
        both values give the same fit.

    Attributes
    ----------
    coef_, intercept_
        In the units of the data.
    weights_ : array of shape (n,)
        Robustness weights, from 0 (ignored) to 1.
    outliers_ : boolean array of shape (n,)
    scale_ : float
        SD of the other rows' errors; 0 if they lie on the fit.
    edf_ : float
        Effective number of coefficients, with the intercept.

    Examples
    --------
    >>> import robustreg as rr
    >>> stars = rr.datasets.starsCYG()
    >>> model = rr.AdaptiveRegressor().fit(stars[["log.Te"]], stars["log.light"])
    >>> bool(model.coef_[0] > 0), bool(model.outliers_[[10, 19, 29, 33]].all())
    (True, True)
    """

    _rules: ClassVar[dict[str, Rule]] = dict.fromkeys(("shrink", "screen", "standardize"), BOOLEAN)

    def __init__(
        self, *, shrink: bool = True, screen: bool = True, standardize: bool = True
    ) -> None:
        self.shrink = shrink
        self.screen = screen
        self.standardize = standardize

    def _fitter(self) -> Fitter:
        return partial(_fit, shrink=bool(self.shrink), screen=bool(self.screen))

    def solved(self, X: Array, y: Array, w: Array) -> tuple[Fit, Solved]:
        """The array-level fit, with the working state from which its intervals follow."""
        self.fitter()
        solved = solve_distinct(X, y, w, bool(self.shrink), bool(self.screen))
        return _as_fit(X, y, w, solved), solved
