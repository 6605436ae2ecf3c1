"""The principal fitted components transformer."""

import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from robustreg.data.validation import check_new_data, check_training_data
from robustreg.estimators import parameters as rules
from robustreg.numerics.arrays import Array
from robustreg.numerics.linalg import orient, row_blocks
from robustreg.numerics.scaling import standardize
from robustreg.plots.reduction import plot_reduction
from robustreg.reduction.bases import BASES, make_basis
from robustreg.reduction.criteria import dimension_table, screening_table, structure_table
from robustreg.reduction.fitted import STRUCTURES, InverseRegression, Solution
from robustreg.report.style import Figure
from robustreg.report.summary import Summary

_CRITERIA = rules.one_of("auto", "aic", "bic", "lrt")
_RULES = {
    "n_components": rules.COUNT | rules.FRACTION | _CRITERIA | rules.NONE,
    "structure": rules.one_of(*STRUCTURES),
    "basis": rules.one_of(*BASES) | rules.Rule("a function of y", callable),
    "degree": rules.number("an integer >= 0", lambda v: isinstance(v, Integral) and int(v) >= 0),
    "n_slices": rules.COUNT,
    "standardize": rules.BOOLEAN,
    "significance": rules.FRACTION,
}


class PFC(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Principal fitted components (Cook 2007; Cook & Forzani 2008).

    Fits X | y = mu + Gamma B f(y) + error by maximum likelihood, where f is a basis of r
    functions, Gamma is p x d, and the error is normal with covariance Delta. Under that model,
    the d scores Gamma' Delta^-1 (x - mu) hold all that x says about y. Like least squares, the
    fit does not resist outliers; `PFCRSVR` does.

    Parameters
    ----------
    n_components : int, float, None or {"auto", "bic", "aic", "lrt"}, default "auto"
        A count, which is cut to min(r, p); a share of the sum of the eigenvalues; None for all;
        or a criterion, which may choose 0. "auto" is "bic", but keeps at least one.
    structure : {"iso", "aniso", "unstr", "unstr2"}, default "iso"
        Delta is a multiple of I; diagonal; unrestricted; or unrestricted but with the errors
        inside and outside span(Gamma) independent. The last two need over p + r distinct rows.
    basis : {"poly", "fourier", "categ", "pcont", "pdisc"} or callable, default "poly"
        Polynomials, sines and cosines, indicators of y's labels, or piecewise polynomials that
        are continuous or not. A callable maps y to an n x r matrix.
    degree : int, default 2
        Of the polynomials, or the number of Fourier frequencies. "pdisc" allows 0.
    n_slices : int, default 5
        Pieces of equal weight for "pcont" and "pdisc".
    standardize : bool, default True
        Divide each column by its SD first. Only "iso" and "unstr2" depend on it; False is ldr.
    significance : float, default 0.05
        The level of the tests for `n_components="lrt"`.

    Attributes
    ----------
    components_ : array of shape (d, p)
        Rows span the reduction in X's units: the scores are `(X - mean_) @ components_.T`.
    loadings_ : array of shape (d, p)
        `components_ * scale_`, whose rows are orthonormal.
    eigenvalues_ : array of shape (d,)
    loglik_, aic_, bic_ : float
        Of the chosen model, for X in its own units.
    dimensions_ : DataFrame
        Log-likelihood, criteria and likelihood-ratio test for each dimension from 0 up.
    gamma_, beta_, basis_ : arrays of shapes (p, d), (d, r) and (n, r)
        The fitted mean of X is `mean_ + basis_ @ beta_.T @ gamma_.T`; `gamma_` is orthonormal.
    error_covariance_ : array of shape (p, p)
        Delta, formed when asked for.
    scores_ : array of shape (n, d)
        Of the training rows.
    """

    def __init__(
        self,
        n_components: int | float | str | None = "auto",
        structure: str = "iso",
        basis: str | Callable[[Array], Any] = "poly",
        degree: int = 2,
        n_slices: int = 5,
        standardize: bool = True,
        significance: float = 0.05,
    ) -> None:
        self.n_components, self.structure = n_components, structure
        self.basis, self.degree, self.n_slices = basis, degree, n_slices
        self.standardize, self.significance = standardize, significance

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _make_basis(self, y: Array, w: Array) -> Array:
        if isinstance(self.basis, str):
            return make_basis(y, w, self.basis, self.degree, self.n_slices)
        F = check_array(self.basis(y.copy()), dtype=np.float64, ensure_2d=False, input_name="basis")
        if len(F) != len(y):
            raise ValueError(f"The basis function returned {len(F)} rows for {len(y)} values of y.")
        return standardize(F.reshape(len(y), -1), y, w, scale=True, centre=True)[1]

    def _regress(self, X: Any, y: Any, sample_weight: Any) -> InverseRegression:
        rules.check_values("PFC", vars(self), _RULES)
        self._labels = None
        if self.basis == "categ" and y is not None:
            y, self._labels = pd.factorize(column_or_1d(pd.DataFrame(y)), sort=True)
            if (y < 0).any():
                raise ValueError("Input y contains missing values.")
        elif pd.api.types.infer_dtype(np.asarray(y).ravel()) == "string":
            raise ValueError("y holds text. Pass numbers, or use basis='categ' for labels.")
        X, self._y, self._w = check_training_data(self, X, y, sample_weight)
        self._y, self._w = self._y.copy(), self._w.copy()
        units, Xc, _ = standardize(X, self._y, self._w, self.standardize, centre=True)
        self.mean_, self.scale_ = units.x_mean, np.nan_to_num(units.x_scale, posinf=1.0)
        self.basis_ = self._make_basis(self._y, self._w)
        return InverseRegression(Xc, self.basis_, self._w)

    def _log_units(self, model: InverseRegression) -> float:
        """What undoing the scaling adds to ln det Delta, within the span of the data."""
        if model.dimension(self.structure) == model.dimension("iso"):
            return 2 * float(np.log(self.scale_).sum())
        stretched = np.linalg.qr(model.principal[1] * self.scale_[:, None], mode="r")
        return 2 * float(np.log(np.abs(np.diagonal(stretched))).sum())

    def _choose(self, model: InverseRegression) -> int:
        wanted = self.n_components
        eigenvalues = model.solve(self.structure.removesuffix("2")).eigenvalues
        d = len(eigenvalues)
        if isinstance(wanted, Integral):
            d = min(int(wanted), d)
        elif wanted is not None and not isinstance(wanted, str) and d:
            mass = model.solve(self.structure).eigenvalues.cumsum()
            d = int(mass.searchsorted(wanted * mass[-1])) + 1
        table = self._dimensions = dimension_table(model, self.structure, d, self._log_units(model))
        if wanted == "lrt":
            return int(min(np.flatnonzero(table["p_value"] > self.significance), default=d))
        if isinstance(wanted, str):
            best = int(table["aic" if wanted == "aic" else "bic"].argmin())
            return max(best, min(d, 1)) if wanted == "auto" else best
        return d

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the reduction. Weights are frequencies; y may hold labels if `basis="categ"`."""
        model = self._regress(X, y, sample_weight)
        d = self.n_components_ = self._n_features_out = self._choose(model)
        solution = model.solve(self.structure, d)
        self.eigenvalues_, self.loadings_ = solution.eigenvalues, solution.axes.T
        self.components_ = self.loadings_ / self.scale_
        self.loglik_, self.aic_, self.bic_ = (
            float(self._dimensions[name][d]) for name in ("loglik", "aic", "bic")
        )
        patterns = solution.patterns * self.scale_
        self.gamma_ = orient(np.linalg.qr(patterns.T)[0])
        self.beta_ = (model.whitener @ solution.signals @ (patterns @ self.gamma_)).T
        self.scores_ = model.Xc @ solution.axes
        self._errors = self._error_model(model, solution)
        self._screening = screening_table(model)
        self.converged_ = solution.converged
        if not self.converged_:
            warnings.warn(
                f"PFC with structure={self.structure!r} stopped without passing its optimality "
                "test, and kept the best point. Use standardize=True, or structure='unstr'.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def _error_model(self, model: InverseRegression, solution: Solution) -> Array:
        """Delta in standardised units, or just its diagonal where the rest is 0."""
        if self.structure.startswith("unstr"):
            variances, axes = model.principal
            S, mean = axes * variances @ axes.T, solution.signals @ solution.patterns
            if self.structure == "unstr2":
                inside = solution.axes @ solution.axes.T
                across = inside @ S - inside @ S @ inside
                S = S - across - across.T
            return S - mean.T @ mean
        diagonal = model.unexplained(solution.signals, solution.patterns)
        if self.structure == "iso":
            return (model.variances > 0) * diagonal.sum() / max(model.dimension("iso"), 1)
        return diagonal

    @property
    def dimensions_(self) -> pd.DataFrame:
        return pd.DataFrame(self._dimensions).rename_axis("d")

    @property
    def error_covariance_(self) -> Array:
        delta = self._errors if self._errors.ndim == 2 else np.diag(self._errors)
        return delta * np.outer(self.scale_, self.scale_)

    def transform(self, X: Any) -> Array:
        """The scores of the rows of X."""
        check_is_fitted(self, "components_")
        X = check_new_data(self, X)
        return np.vstack([(X[rows] - self.mean_) @ self.components_.T for rows in row_blocks(X)])

    def _names(self) -> Any:
        if hasattr(self, "feature_names_in_"):
            return self.feature_names_in_
        return [f"x{j}" for j in range(self.n_features_in_)]

    def screen(self, cutoff: float = 0.1) -> pd.DataFrame:
        """The predictors whose regression on the basis has a p-value of at most `cutoff`.

        The columns are F and p_value, strongest first. Each test is marginal and unadjusted.
        """
        check_is_fitted(self, "components_")
        share = rules.number("a number from 0 to 1", lambda v: 0 <= v <= 1)
        rules.check_values("screen", {"cutoff": cutoff}, {"cutoff": share})
        table = pd.DataFrame(self._screening, index=self._names())
        return table[table["p_value"] <= cutoff].sort_values("F", ascending=False)

    def compare_structures(self, X: Any, y: Any, sample_weight: Any = None) -> pd.DataFrame:
        """Likelihood-ratio tests, AIC and BIC for each nested pair of covariance structures.

        All are fitted with this model's basis and dimension, and to X as it stands: scaling by
        SDs from the same data would invalidate the tests of "iso" and "unstr2". A pair is left
        out if there are too few rows, exactly collinear columns, or too many for "unstr2".
        """
        check_is_fitted(self, "components_")
        model = clone(self).set_params(standardize=False)._regress(X, y, sample_weight)
        structures = list(STRUCTURES if model.supports_full_covariance else STRUCTURES[:2])
        if "unstr2" in structures and not model.supports_envelope(self.n_components_):
            structures.remove("unstr2")
        return structure_table(model, self.n_components_, structures)

    def summary(self) -> Summary:
        """The loadings, the eigenvalues and the evidence on the dimension."""
        check_is_fitted(self, "components_")
        labels = [f"PFC{j + 1}" for j in range(self.n_components_)]
        strength = pd.DataFrame({"eigenvalue": self.eigenvalues_}, index=labels)
        if self._labels is None:
            root = np.sqrt(self._w)
            yc = (self._y - np.average(self._y, weights=self._w)) * root
            explained = (yc @ np.linalg.qr(self.scores_ * root[:, None])[0]) ** 2
            strength["cumulative R² for y"] = explained.cumsum() / (yc @ yc)
        facts = {
            "Rows": f"{self._w.sum():.12g}",
            "Structure": self.structure,
            "Basis": f"{getattr(self.basis, '__name__', self.basis)}, r = {self.basis_.shape[1]}",
            "Components": str(self.n_components_),
            "Log-likelihood": f"{self.loglik_:.2f}",
        }
        units = "standardised predictors" if self.standardize else "predictors as given"
        tables = {
            f"Loadings on the {units}": pd.DataFrame(self.loadings_.T, self._names(), labels),
            "Components": strength,
            "Dimension": self.dimensions_,
        }
        note = (
            "Each dimension is tested against the unrestricted regression on the basis. The "
            f"tests and criteria assume normal errors with the {self.structure!r} structure."
        )
        return Summary("Principal fitted components", facts, tables, [note])

    def plot(self) -> Figure:
        """The first four scores against y or, for labels, against each other; then the criteria."""
        check_is_fitted(self, "components_")
        rows = self._w > 0
        criteria = self.dimensions_[["aic", "bic"]]
        return plot_reduction(self.scores_[rows], self._y[rows], self._labels, criteria)
