"""The lasso, on scikit-learn's exact path."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from robustreg.data.model import ModelData
from robustreg.estimators import tuning
from robustreg.estimators.base import Regressor
from robustreg.estimators.parameters import CV, POSITIVE, tunable
from robustreg.fits import Fit, Fitter
from robustreg.numerics.arrays import Array, Mask
from robustreg.numerics.linalg import triangle
from robustreg.numerics.scaling import standard_columns


class _Problem:
    """At most p + 1 rows with the mean cross-products of the standardised X and the centred y."""

    def __init__(self, X: Array, y: Array, w: Array) -> None:
        self.centre, self.sds, Z = standard_columns(X, w)
        first, share = y[w.argmax()], w / w.sum()
        self.mean = float(first + share @ (y - first))
        R = triangle(np.column_stack([Z, y - self.mean]), share)
        self.Z, self.y = R[:, :-1], R[:, -1]
        # Copies of a column stall the path. One stands for all, and they share its slope.
        marks = (np.random.default_rng(0).normal(size=(2, len(R))) @ self.Z).T
        self.signs = np.sign(marks[:, 0])
        marks = (marks * self.signs[:, None]).round(9)
        _, self.first, self.copy_of = np.unique(marks, True, True, axis=0)
        self.largest = float(np.abs(self.y @ self.Z).max())  # the least alpha with no slope

    def solve(self, alphas: Array) -> Array:
        """The standardised slopes, in one row for each alpha."""
        from sklearn.linear_model import lars_path, lasso_path

        least = alphas.min()
        if least >= self.largest:
            return np.zeros((len(alphas), self.Z.shape[1]))
        # lars_path divides the loss by the number of rows, and its tolerance on alpha is absolute.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            Z = (self.Z * self.signs)[:, self.first]
            y, most = self.y * len(self.y) / least, 50 * len(self.y)
            knots, _, path = lars_path(Z, y, alpha_min=1.0, method="lasso", max_iter=most)
        place = np.interp(-alphas / least, -knots, np.arange(len(knots)))
        before = place.astype(np.intp)
        after = np.minimum(before + 1, len(knots) - 1)
        slopes = path[:, before] + (place - before) * (path[:, after] - path[:, before])
        slopes[np.abs(slopes) < 1e-13 * np.abs(slopes).max(axis=0)] = 0  # those that just left
        shares = self.signs / np.bincount(self.copy_of)[self.copy_of]
        slopes = slopes.T[:, self.copy_of] * shares * least / len(self.y)
        # Exact ties, as in balanced designs, throw the path off. Coordinate descent mends it.
        for k in np.flatnonzero(~self.is_optimal(slopes, alphas)):
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                start = {"coef_init": slopes[max(k - 1, 0)].copy(), "tol": 1e-12, "max_iter": 5000}
                found = lasso_path(self.Z, self.y, alphas=alphas[k : k + 1] / len(self.y), **start)
            slopes[k] = found[1][:, 0]
        return slopes

    def is_optimal(self, slopes: Array, alphas: Array) -> Mask:
        pulls, alpha = (self.y - slopes @ self.Z.T) @ self.Z, alphas[:, None]
        excess = np.abs(pulls - alpha * np.sign(slopes)) - alpha * (slopes == 0)
        return excess.max(axis=1) <= 1e-3 * alphas + 1e-9 * self.largest


def _predict(alphas: Array, X: Array, y: Array, w: Array, new: Array) -> Array:
    problem = _Problem(X, y, w)
    return problem.mean + problem.solve(alphas) @ ((new - problem.centre) / problem.sds).T


def _fit_lasso(alpha: Any, cv: Any, data: ModelData) -> Fit:
    data = data.pooled()
    problem, table = _Problem(data.X, data.y, data.frequencies), None
    if isinstance(alpha, str):
        lowest = 1e-4 if data.frequencies.sum() > data.X.shape[1] else 1e-2  # as in glmnet
        alphas = (problem.largest or 1.0) * np.geomspace(1, lowest, 100)
    else:
        alphas = np.unique(np.asarray(alpha, dtype=np.float64))[::-1]
    predict, best = partial(_predict, alphas), float(alphas[0])
    if len(alphas) > 1 and (held_out := tuning.held_out_residuals(predict, data, cv, None)):
        residuals, w = held_out
        errors = np.square(residuals, out=residuals) @ w / w.sum()
        table, best = {"alpha": alphas, "score": errors}, float(alphas[errors.argmin()])
    slopes = problem.solve(np.array([best]))
    coef = slopes[0] / problem.sds
    fit = Fit(coef, problem.mean - float(problem.centre @ coef), params={"alpha": best})
    fit.converged, fit.cv_results = bool(problem.is_optimal(slopes, np.array([best]))[0]), table
    fit.edf = 1.0 + np.count_nonzero(coef)
    return fit


class Lasso(Regressor):
    """Minimise mean(r^2) / 2 + alpha sum |b| for the slopes b of standardised columns.

    `alpha` is glmnet's lambda. "auto" searches 100 values for the least held-out squared error.
    """

    _rules = {"alpha": tunable(POSITIVE), "cv": CV}

    def __init__(self, alpha: Any = "auto", cv: Any = tuning.FOLDS) -> None:
        self.alpha, self.cv = alpha, cv

    def _fitter(self) -> Fitter:
        return partial(_fit_lasso, self.alpha, self.cv)
