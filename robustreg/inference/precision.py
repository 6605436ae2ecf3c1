"""Which fits have standard errors, and where their error matrices come from."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import block_diag

from robustreg.estimators.adaptive import AdaptiveRegressor, Solved
from robustreg.estimators.base import Fit, Regressor
from robustreg.estimators.methods import Method
from robustreg.inference.design import Design
from robustreg.inference.uncertainty import Uncertainty, uncertainty
from robustreg.inference.wald import Errors, Span
from robustreg.solvers.arrays import Array

if TYPE_CHECKING:
    from robustreg.inference.results import Result


def fit_with_state(method: Method, design: Design) -> tuple[Fit, Solved | None]:
    """The fit and, for the adaptive method, the working state from which its errors follow."""
    if type(method.model) is AdaptiveRegressor:
        return method.model.solved(design.X, design.y, design.w)
    return method.fitter()(design.X, design.y, design.w, design.groups), None


def fits_a_quantile(result: "Result") -> bool:
    """Whether the method aims at a quantile other than the median."""
    model = result.method.model
    return getattr(model, "quantile", 0.5) != 0.5 or getattr(model, "tau", 1) != 1


def why_no_errors(result: "Result") -> str:
    """Why this kind of fit has no standard errors; empty if it has."""
    name = result.method.name
    if result.fit.coef is None:
        return (
            f"This {name} fit is not linear, so it has no coefficients to test and no interval "
            "for the mean. predict(interval='prediction') uses held-out residuals."
        )
    if not isinstance(result.method.model, Regressor):
        return f"The method {name!r} has no standard errors here; bootstrap() gives its spread."
    if fits_a_quantile(result):
        return "A fit to a quantile has no standard errors here; bootstrap() gives its spread."
    return ""


def _standardised(fit: Fit, span: Span) -> Array:
    assert fit.coef is not None
    return np.r_[fit.predict(span.centre), fit.coef * span.spread]


def _as_errors(found: Uncertainty, span: Span, shrunk: Errors | None = None) -> Errors:
    estimate, matrix = _standardised(found.fit, span), found.error_matrix(span.centre, span.spread)
    lost, limits = ~found.estimable[1:] & ~span.aliased, found.prediction_limits
    return Errors(span, estimate, matrix, found.df, found.scale, lost, found.reason, limits, shrunk)


def errors_of(result: "Result") -> Errors:
    """The error matrix of a linear fit: NaN, with the reason, where the data cannot give one."""
    fit, span, design = result.fit, result.span, result.design
    estimate, none = _standardised(fit, span), np.zeros(design.X.shape[1], dtype=bool)
    if result.exact:
        blank = np.full((len(estimate), len(estimate)), np.nan)
        reason = "The fit is exact, so there is no noise to give standard errors or tests."
        return Errors(span, estimate, blank, np.nan, np.nan, none, reason)
    if result.is_least_squares:
        inverse = block_diag(1.0, (span.axes / span.variances) @ span.axes.T)
        matrix = result.scale**2 / result.nobs * inverse
        return Errors(span, estimate, matrix, result.nobs - span.rank - 1, result.scale, none)
    found = uncertainty(fit, design.X, design.y, design.w, result.solved)
    own = _as_errors(found, span)
    return _as_errors(found.unshrunk, span, own) if found.unshrunk else own
