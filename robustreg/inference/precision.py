"""Which fits have standard errors, and where their error matrices come from."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import block_diag

from robustreg.estimators.base import Regressor
from robustreg.inference.wald import Errors

if TYPE_CHECKING:
    from robustreg.inference.results import Result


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


def errors_of(result: "Result") -> Errors:
    """The error matrix of a linear fit: NaN, with the reason, where the data cannot give one."""
    fit, span, design = result.fit, result.span, result.design
    assert fit.coef is not None
    estimate = np.r_[fit.predict(span.centre), fit.coef * span.spread]
    none = np.zeros(len(fit.coef), dtype=bool)
    if result.exact:
        blank = np.full((len(estimate), len(estimate)), np.nan)
        reason = "The fit is exact, so there is no noise to give standard errors or tests."
        return Errors(span, estimate, blank, np.nan, np.nan, none, reason)
    if result.is_least_squares:
        inverse = block_diag(1.0, (span.axes / span.variances) @ span.axes.T)
        matrix = result.scale**2 / result.nobs * inverse
        return Errors(span, estimate, matrix, result.nobs - span.rank - 1, result.scale, none)

    from robustreg.inference.uncertainty import uncertainty

    found = uncertainty(fit, design.X, design.y, design.w)
    matrix = found.error_matrix(span.centre, span.spread)
    lost = ~found.estimable[1:] & ~span.aliased
    limits = found.prediction_limits
    return Errors(span, estimate, matrix, found.df, found.scale, lost, found.reason, limits)
