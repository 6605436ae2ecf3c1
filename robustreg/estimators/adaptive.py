"""The default estimator."""

from functools import partial
from typing import ClassVar

from robustreg.adaptive.absorbed import fit_absorbed
from robustreg.adaptive.fitting import fit_rows
from robustreg.data.model import ModelData
from robustreg.estimators.base import Regressor
from robustreg.estimators.parameters import BOOLEAN, Rule
from robustreg.fits import Fit, Fitter


def _fit(data: ModelData, shrink: bool, screen: bool) -> Fit:
    return (fit_absorbed if data.absorbed else fit_rows)(data, shrink, screen)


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

    honours = frozenset({"no predictors", "absorbed factors"})
    _rules: ClassVar[dict[str, Rule]] = dict.fromkeys(("shrink", "screen", "standardize"), BOOLEAN)

    def __init__(
        self, *, shrink: bool = True, screen: bool = True, standardize: bool = True
    ) -> None:
        self.shrink = shrink
        self.screen = screen
        self.standardize = standardize

    def _fitter(self) -> Fitter:
        return partial(_fit, shrink=bool(self.shrink), screen=bool(self.screen))
