"""The default estimator."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from robustreg.adaptive.absorbed import fit_absorbed
from robustreg.adaptive.fitting import fit_rows
from robustreg.adaptive.repair import fit_cells
from robustreg.adaptive.repair_rows import cell_table, warn_of_repairs
from robustreg.adaptive.smooth_fitting import fit_smooths
from robustreg.data.model import ModelData
from robustreg.data.validation import check_new_data
from robustreg.estimators.base import Regressor
from robustreg.estimators.parameters import BOOLEAN, Rule, one_of
from robustreg.fits import Cells, Fit, Fitter
from robustreg.numerics.arrays import Array


def _fit_rows(data: ModelData, shrink: bool, screen: bool) -> Fit:
    return (fit_absorbed if data.absorbed else fit_rows)(data, shrink, screen)


def _fit(data: ModelData, shrink: bool, screen: bool, cells: bool, impute: bool) -> Fit:
    if data.smooths and impute:
        raise ValueError("missing='impute' does not combine with s(); ns(x, 4) does.")
    if data.smooths and not data.intercept:
        raise ValueError("A model with s() needs its intercept, since each curve is centred at 0.")
    if data.smooths:
        return fit_smooths(data, shrink, screen)
    return fit_cells(data, partial(_fit_rows, shrink=shrink, screen=screen), cells, impute)


def _labels(X: Any, count: int) -> pd.Index:
    return X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(count)


class AdaptiveRegressor(Regressor):
    """Linear regression that resists outliers and shrinks only as far as the data support.

    It finds the rows that follow the majority's plane, weighs them to suit the tails and variances
    of their errors, and averages ridge-like, principal-component and sparse fits by their evidence.
    Nothing needs tuning or a seed. When n is large against p, over 40% of the rows may be outliers
    in y, in X or in both. X may hold dummies, collinear columns, and more columns than rows.

    Parameters
    ----------
    shrink : bool
        False gives weighted least squares with the same row weights.
    screen : bool
        False trusts every row fully, which gives shrunken least squares.
    cells : bool or "auto"
        Whether to look for bad cells in X, and replace them by what the other columns predict. That
        is done only on clear evidence. "auto" follows `screen`.
    missing : {"raise", "impute"}
        "impute" fills NaN in X by the same model, in `fit` and in `predict`.
    standardize : bool
        Accepted like every estimator's. The method has no constant in the units of the data, so
        both values give the same fit.

    Attributes
    ----------
    coef_, intercept_
        In the units of the data.
    weights_ : array of shape (n,)
        Robustness weights, from 0 (ignored) to 1.
    precision_ : array of shape (n,)
        The further weights for unequal variances and heavy tails, of mean 1.
    outliers_ : boolean array of shape (n,)
    cells_ : DataFrame
        Each replaced cell's `row`, `column`, `recorded` and `expected` value, and `z`.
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

    _rows: Any  # the labels of the training rows, if any cell was replaced
    honours = frozenset({"no intercept", "no predictors", "absorbed factors", "smooth terms"})
    _rules: ClassVar[dict[str, Rule]] = {
        **dict.fromkeys(("shrink", "screen", "standardize"), BOOLEAN),
        "cells": BOOLEAN | one_of("auto"),
        "missing": one_of("raise", "impute"),
    }

    def __init__(
        self,
        *,
        shrink: bool = True,
        screen: bool = True,
        cells: bool | str = "auto",
        missing: str = "raise",
        standardize: bool = True,
    ) -> None:
        self.shrink = shrink
        self.screen = screen
        self.cells = cells
        self.missing = missing
        self.standardize = standardize

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "impute"
        return tags

    def _fitter(self) -> Fitter:
        shrink, screen = bool(self.shrink), bool(self.screen)
        cells = screen if self.cells == "auto" else bool(self.cells)
        return partial(
            _fit, shrink=shrink, screen=screen, cells=cells, impute=self.missing == "impute"
        )

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        super().fit(X, y, sample_weight, groups)
        if self.fit_.cells and isinstance(X, pd.DataFrame):
            self._rows = X.index
        return self

    fit.__doc__ = Regressor.fit.__doc__

    def adopt(self, fit: Fit) -> Self:
        self._rows = range(len(fit.cells.X) if fit.cells else 0)
        if fit.cells:  # the estimator does not hold on to the data
            fit = replace(fit, cells=replace(fit.cells, X=np.empty((0, 0))))
        return super().adopt(fit)

    @property
    def cells_(self) -> pd.DataFrame:
        check_is_fitted(self, "fit_")
        return self._table(self.fit_.cells, self._rows)

    def _table(self, cells: Cells | None, rows: Any) -> pd.DataFrame:
        return cell_table(cells, rows, getattr(self, "feature_names_in_", range(len(self.coef_))))

    def _mended(self, X: Any, repair: bool) -> tuple[Array, Cells | None]:
        check_is_fitted(self, "fit_")
        table = check_new_data(self, X)
        data, cells = self.fit_.mended(ModelData.of(table, np.zeros(len(table))), repair)
        return data.X, cells

    def cells_in(self, X: Any) -> pd.DataFrame:
        """The cells of new rows that `predict` replaces, in the form of `cells_`."""
        table, cells = self._mended(X, True)
        return self._table(cells, _labels(X, len(table)))

    def predict(self, X: Any, *, repair: bool = True) -> Array:
        """Predict the response for the rows of X.

        A fit that repaired cells repairs those of X too, with a warning, unless `repair` is False.
        """
        table, cells = self._mended(X, repair)
        if cells and not np.isnan(cells.recorded).all():
            warn_of_repairs(self._table(cells, _labels(X, len(table))))
        return self.fit_.predict(table)
