"""Which fits have standard errors, and where their error matrices come from."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import block_diag

from robustreg.inference.wald import Errors

if TYPE_CHECKING:
    from robustreg.inference.results import Result


def why_no_errors(result: "Result") -> str:
    """Why this kind of fit has no standard errors; empty if it has."""
    name = result.method.name
    if result.fit.coef is None:
        return (
            f"This {name} fit is not linear, so it has no coefficients to test and no interval "
            "for the mean. predict(interval='prediction') uses held-out residuals."
        )
    if not result.is_least_squares:
        return f"The method {name!r} has no standard errors; bootstrap() gives its spread."
    return ""


def errors_of(result: "Result") -> Errors:
    """The error matrix of a linear fit; NaN for an exact one."""
    fit, span, total = result.fit, result.span, result.nobs
    estimate = np.r_[fit.predict(span.centre), fit.coef * span.spread]
    if result.exact:
        return Errors(span, estimate, np.full((len(estimate),) * 2, np.nan), np.nan, np.nan)
    inverse = block_diag(1.0, (span.axes / span.variances) @ span.axes.T)
    matrix = result.scale**2 / total * inverse
    return Errors(span, estimate, matrix, total - span.rank - 1, result.scale)
