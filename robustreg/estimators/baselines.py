"""The classical methods that comparisons are measured against, made unit-free and weighted."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from robustreg.estimators.base import Fit, Fitter, Regressor
from robustreg.estimators.folds import CV, make_folds, merge_rows
from robustreg.estimators.parameters import COUNT, POSITIVE, number, tunable
from robustreg.solvers.arrays import Array, Indices
from robustreg.solvers.weighted import median, robust_scale

MOST_PLS_COMPONENTS = 20


class _Standardised:
    """The rows of positive weight, centred, with X scaled to unit variance."""

    def __init__(self, X: Array, y: Array, w: Array) -> None:
        rows = np.flatnonzero(w)
        self.Z, self.w = X[rows], w[rows]
        share = self.w / self.w.sum()
        # Measuring from the first row leaves constant columns exactly 0.
        self.Z -= X[rows[0]]
        shift = share @ self.Z
        self.Z -= shift
        self.centre = X[rows[0]] + shift
        self.scale = np.sqrt(np.einsum("i,ij,ij->j", share, self.Z, self.Z))
        self.scale[self.scale == 0] = 1.0
        self.Z /= self.scale
        self.level = float(y[rows[0]] + share @ (y[rows] - y[rows[0]]))
        self.y = y[rows] - self.level

    def triangle(self) -> Array:
        """At most p + 1 rows of [Z, y] with the same weighted cross-products."""
        return np.linalg.qr(np.column_stack([self.Z, self.y]) * np.sqrt(self.w)[:, None], "r")

    def restore(self, slopes: Array, offset: float = 0.0, **details: Any) -> Fit:
        coef = slopes / self.scale
        return Fit(coef, self.level + offset - float(self.centre @ coef), **details)


def _fit_ols(X: Array, y: Array, w: Array, groups: Indices | None) -> Fit:
    data = _Standardised(X, y, w)
    R = data.triangle()
    return data.restore(np.linalg.lstsq(R[:, :-1], R[:, -1], rcond=1e-11)[0])


def _fit_ridge(alpha: Any, X: Array, y: Array, w: Array, groups: Indices | None) -> Fit:
    from sklearn import linear_model

    rows, counts = merge_rows(X, y, w, groups)
    data = _Standardised(X[rows], y[rows], counts)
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

    data = _Standardised(X, y, w)
    R = data.triangle()
    rank = int(np.linalg.matrix_rank(R[:, :-1], rtol=1e-11))
    if rank == 0 or not (R[:, -1] @ R[:, :-1]).any():
        return [data.restore(np.zeros(X.shape[1]))] * most
    # PLSRegression takes no weights, but sees only cross-products; mirrored rows have mean 0.
    mirrored, size = np.vstack([R, -R]), np.abs(R[:, -1]).max()
    with warnings.catch_warnings(action="ignore"):  # it warns once y is fitted exactly
        model = PLSRegression(min(most, rank), scale=False)
        model.fit(mirrored[:, :-1], mirrored[:, -1] / size)
    path = size * (model.x_rotations_ * model.y_loadings_).cumsum(axis=1)
    return [data.restore(path[:, min(k, rank - 1)]) for k in range(most)]


def _fit_pls(count: Any, cv: Any, X: Array, y: Array, w: Array, groups: Indices | None) -> Fit:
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


def _fit_huber(epsilon: float, X: Array, y: Array, w: Array, groups: Indices | None) -> Fit:
    from sklearn.linear_model import HuberRegressor

    data = _Standardised(X, y, w)
    level = median(data.y, data.w)
    spread = robust_scale(data.y - level, data.w)
    share = data.w / data.w.sum()
    _, spreads, axes = np.linalg.svd(data.triangle()[:, :-1], full_matrices=False)
    kept = spreads > 1e-11 * spreads[0]
    if spread == 0 or not kept.any():
        return data.restore(np.zeros(X.shape[1]), level)
    # Its quasi-Newton solver stalls on collinear columns, so it gets uncorrelated ones.
    whiten = axes[kept].T * (np.sqrt(data.w.sum()) / spreads[kept])
    model = HuberRegressor(epsilon=epsilon, alpha=0.0, max_iter=1000, tol=1e-7)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(data.Z @ whiten, (data.y - level) / spread, sample_weight=share)
    return data.restore(
        spread * (whiten @ model.coef_),
        level + spread * float(model.intercept_),
        n_iter=max(int(model.n_iter_), 1),
        converged=bool(model.n_iter_ < model.max_iter),
    )


class OLS(Regressor):
    """Least squares. Among equally good fits, the one with the least standardised slopes."""

    def _fitter(self) -> Fitter:
        return _fit_ols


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
