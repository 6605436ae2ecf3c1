"""Partial least squares as features in the composition, and its form for contaminated spectra."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from robustreg.data.model import ModelData
from robustreg.data.validation import check_new_data
from robustreg.estimators import tuning
from robustreg.estimators.composition import Choices, Composed, as_list, is_auto
from robustreg.estimators.parameters import COUNT, tunable
from robustreg.fits import Fit, Fitter, Reduction
from robustreg.numerics.arrays import Array
from robustreg.numerics.linalg import covariance
from robustreg.numerics.scaling import Units
from robustreg.reduction.pls import pls_components
from robustreg.reduction.trusted import trusted_weights
from robustreg.solvers.losses import TOL, Grid, Loss, Path
from robustreg.solvers.spaces import Space

MOST_COMPONENTS = 20  # that "auto" tries


@dataclass(slots=True, kw_only=True)
class _LoadedSpace(Space):
    loadings: Array


class _OnUncorrelated(Loss):
    """Least squares on centred and uncorrelated features, which is one ratio for each."""

    def solve(self, space: Space, y: Array, w: Array, tol: float = TOL) -> Path:
        weighted, mean = space.M * w, w @ y / w.sum()
        coef = weighted @ (y - mean) / np.einsum("ji,ji->j", weighted, space.M)
        return Path(coef[None], np.array([mean]))


@dataclass(repr=False, eq=False, kw_only=True)
class PLSFeatures(TransformerMixin, Composed):
    n_components: Any = "auto"

    _rules = {"n_components": tunable(COUNT)}

    def _choices(self, X: Array, w: Array) -> Choices:
        if is_auto(self.n_components):
            return {"n_components": list(range(1, min(X.shape[1], MOST_COMPONENTS) + 1))}
        return {"n_components": sorted(set(as_list(self.n_components)))}

    def _spaces(self, X: Array, y: Array, w: Array, choices: Choices) -> Iterator[Space]:
        sizes = choices["n_components"]
        rotations, scores, loadings = pls_components(X, y, w, min(sizes[-1], *X.shape))
        counts = [min(size, len(scores)) for size in sizes]
        spaces = {
            k: _LoadedSpace(scores[:k], rotations[:k].T, loadings=loadings[:k]) for k in counts
        }
        return (spaces[count] for count in counts)

    def _describe(self, fit: Fit, space: Space, units: Units, w: Array) -> None:
        assert isinstance(space, _LoadedSpace) and space.axes is not None
        parts = space.axes.T, covariance(space.M.T, w), units.x_mean, units.x_scale, space.loadings
        fit.reduction = Reduction(len(space.M), *parts)

    def transform(self, X: Any) -> Array:
        """The scores of the rows of X, in one column for each component."""
        check_is_fitted(self, "fit_")
        return cast(Reduction, self.fit_.reduction).scores(check_new_data(self, X))


@dataclass(repr=False, eq=False, kw_only=True)
class PLS(PLSFeatures):
    """Partial least squares, as in pls::plsr with `scale=TRUE`. It does not resist outliers.

    Parameters
    ----------
    n_components : int, list or "auto", default="auto"
        "auto" tries up to 20, for the least held-out squared error.
    standardize : bool, default=True
        Scale the columns to SD 1. They are always centred.
    cv : int, splitter or list of splits, default=5
    n_jobs : int or None
        Workers for tuning, as in joblib.

    Attributes
    ----------
    coef_, intercept_
        In the units of the data.
    components_, loadings_ : arrays of shape (n_components_, p)
        The first turn standardised rows into the scores of `transform`, and the second turn back.
    best_params_, cv_results_
        The number of components, and the root mean squared error of each number tried.
    """

    cv: Any = tuning.FOLDS

    def _loss(self, grid: Grid) -> Loss:
        return _OnUncorrelated()

    def _predictions(
        self, loss: Loss, X: Array, y: Array, w: Array, new: Array, choices: Choices, size: int
    ) -> Array:
        """The scores are uncorrelated, so each component adds one term to the last prediction."""
        *_, space = self._spaces(X, y, w, {"n_components": choices["n_components"][-1:]})
        path = loss.solve(space, y, w)
        terms = np.vstack([np.full(len(new), path.intercept[0]), path.coef.T * space.embed(new).T])
        return terms.cumsum(axis=0)[np.minimum(choices["n_components"], len(space.M))]

    def _scores(self, residuals: Array, w: Array, loss: Loss) -> Array:
        return np.sqrt(residuals**2 @ w / w.sum())


def _fit_trusted(fitter: Fitter, data: ModelData) -> Fit:
    rows, scale = trusted_weights(data)
    fit = fitter(data.counted(data.frequencies * rows.weights))
    return replace(fit, rows=rows, scale=scale)


@dataclass(repr=False, eq=False, kw_only=True)
class RobustPLS(PLS):
    """`PLS` on the rows that agree with the others, for bad reference values and bad scans.

    A row gets the weight 0 if the others cannot predict its response, and a weight that falls to 0
    as its predictors lie far from theirs. Up to about a third of the rows may be bad. The
    parameters are those of `PLS`.

    Attributes
    ----------
    weights_, outliers_
        Each row's robustness weight, and whether that is below 1/2 or its residual flags it.
    scale_ : float
        A robust SD of the residuals of rows that were left out in turn.
    """

    def _fitter(self) -> Fitter:
        return partial(_fit_trusted, super()._fitter())
