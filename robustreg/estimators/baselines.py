"""The classical methods that comparisons are measured against, made unit-free and weighted."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from robustreg.data.folds import make_folds, merge_rows
from robustreg.data.model import ModelData
from robustreg.estimators.base import Regressor
from robustreg.estimators.parameters import COUNT, CV, POSITIVE, number, tunable
from robustreg.fits import Fit, Fitter
from robustreg.numerics.arrays import Array
from robustreg.numerics.linalg import NULL, principal_axes, triangle
from robustreg.numerics.scaling import standardize

MOST_PLS_COMPONENTS = 20


class _Standardized:
    """The rows of positive weight, in the standard units of `standardize`."""

    def __init__(self, data: ModelData) -> None:
        data = data if data.frequencies.all() else data.take(data.frequencies > 0)
        X, y, w = data.X, data.y, data.mass
        self.units, self.Z, self.y = standardize(X, y, w, True, True)
        self.w, self.mean = w, float(w @ self.y / w.sum())

    def triangle(self) -> Array:
        """At most p + 1 rows with the weighted cross-products of Z and the centred y."""
        return triangle(np.column_stack([self.Z, self.y - self.mean]), self.w)

    def restore(self, slopes: Array, intercept: float | None = None, **details: Any) -> Fit:
        """A fit in the units of the data; by default it passes through the means."""
        units = self.units
        coef = slopes * units.y_scale / units.x_scale
        level = units.y_centre + units.y_scale * (self.mean if intercept is None else intercept)
        return Fit(coef, level - float(units.x_mean @ coef), **details)


def _fit_ridge(alpha: Any, given: ModelData) -> Fit:
    from sklearn import linear_model

    X, y, w, groups = given.X, given.y, given.mass, given.groups
    rows, counts = merge_rows(X, y, w, groups)
    data = _Standardized(ModelData(X[rows], y[rows], counts))
    alphas = counts.sum() * np.logspace(-7, 3, 21) if isinstance(alpha, str) else np.ravel(alpha)
    if len(alphas) == 1 or len(rows) < 3:
        model = linear_model.Ridge(alphas[0])
    else:
        folds = None if groups is None else make_folds(data.Z, data.y, counts, 5, groups[rows])[1]
        model = linear_model.RidgeCV(alphas, cv=folds, scoring=folds and "neg_mean_squared_error")
    model.fit(data.Z, data.y, sample_weight=counts)
    chosen = float(getattr(model, "alpha_", alphas[0]))
    return data.restore(model.coef_, float(model.intercept_), params={"alpha": chosen})


def _pls_path(X: Array, y: Array, w: Array, most: int) -> list[Fit]:
    """The fits with 1, 2, ..., `most` components; past the rank, the last one repeats."""
    from sklearn.cross_decomposition import PLSRegression

    data = _Standardized(ModelData(X, y, w))
    R = data.triangle()
    rank = int(np.linalg.matrix_rank(R[:, :-1], rtol=NULL))
    if rank == 0 or not (R[:, -1] @ R[:, :-1]).any():
        return [data.restore(np.zeros(X.shape[1]))] * most
    # PLSRegression takes no weights, but sees only cross-products; mirrored rows have mean 0.
    mirrored, size = np.vstack([R, -R]), np.abs(R[:, -1]).max()
    with warnings.catch_warnings(action="ignore"):  # it warns once y is fitted exactly
        model = PLSRegression(min(most, rank), scale=False)
        model.fit(mirrored[:, :-1], mirrored[:, -1] / size)
    path = size * (model.x_rotations_ * model.y_loadings_).cumsum(axis=1)
    return [data.restore(path[:, min(k, rank - 1)]) for k in range(most)]


def _fit_pls(count: Any, cv: Any, data: ModelData) -> Fit:
    X, y, w, groups = data.X, data.y, data.mass, data.groups
    every = np.arange(min(X.shape[1], MOST_PLS_COMPONENTS)) + 1
    counts = every if isinstance(count, str) else np.unique(count)
    errors = np.zeros(len(counts))
    if len(counts) > 1:
        weights, folds = make_folds(X, y, w, cv, groups)
        for train, test in folds:
            path = _pls_path(X[train], y[train], weights[train], counts[-1])
            held = X[test]
            errors += [weights[test] @ (y[test] - path[k - 1].predict(held)) ** 2 for k in counts]
    best = int(counts[np.argmax(errors <= errors.min() * (1 + 1e-9))])
    fit = _pls_path(X, y, w, best)[-1]
    fit.params = {"n_components": best}
    return fit


def _fit_huber(epsilon: float, given: ModelData) -> Fit:
    from sklearn.linear_model import HuberRegressor

    data = _Standardized(given)
    variances, axes = principal_axes(data.Z, data.w)
    if not (data.y.any() and len(variances)):
        return data.restore(np.zeros(len(axes)), 0.0)
    # Its quasi-Newton solver stalls on collinear columns, so it gets uncorrelated ones.
    whiten = axes / np.sqrt(variances)
    model = HuberRegressor(epsilon=epsilon, alpha=0.0, max_iter=1000, tol=1e-7)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(data.Z @ whiten, data.y, sample_weight=data.w / data.w.sum())
    steps = int(model.n_iter_)
    details = {"n_iter": max(steps, 1), "converged": steps < model.max_iter}
    return data.restore(whiten @ model.coef_, float(model.intercept_), **details)


class Ridge(Regressor):
    """scikit-learn's ridge on standardised X: minimise sum w r^2 + alpha |b|^2.

    `alpha` is chosen by leaving out each distinct row, or by five folds of whole groups.
    """

    _rules = {"alpha": tunable(POSITIVE)}

    def __init__(self, alpha: Any = "auto") -> None:
        self.alpha = alpha

    def _fitter(self) -> Fitter:
        return partial(_fit_ridge, self.alpha)


class PLS(Regressor):
    """scikit-learn's partial least squares on standardised X.

    `n_components`, at most 20 under "auto", is chosen by cross-validated squared error.
    """

    _rules = {"n_components": tunable(COUNT), "cv": CV}

    def __init__(self, n_components: Any = "auto", cv: Any = 5) -> None:
        self.n_components, self.cv = n_components, cv

    def _fitter(self) -> Fitter:
        return partial(_fit_pls, self.n_components, self.cv)


class Huber(Regressor):
    """scikit-learn's Huber regression, unpenalised; the loss turns linear at `epsilon` scales."""

    _rules = {"epsilon": number("a number >= 1", lambda v: v >= 1)}

    def __init__(self, epsilon: float = 1.35) -> None:
        self.epsilon = epsilon

    def _fitter(self) -> Fitter:
        return partial(_fit_huber, self.epsilon)
