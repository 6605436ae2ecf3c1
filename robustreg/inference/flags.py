"""The residual scale, the flagged rows and the row weights of any fit."""

from dataclasses import dataclass, replace

import numpy as np

from robustreg.fits import Fit
from robustreg.numerics.arrays import Array, Mask
from robustreg.numerics.weighted import scale_about_median
from robustreg.robust.studentized import studentize_residuals

_EXACT = 1e-7  # residuals below this share of y's spread are a solver's tolerance, not noise


@dataclass(frozen=True)
class Verdict:
    """How a fit sees its rows. The scale is 0 if the rows that it trusts lie on it.

    Rows are flagged where their studentised residuals, the `scores`, exceed the `cutoff` in size.
    """

    scale: float
    flags: Mask
    weights: Array
    scores: Array | None
    cutoff: float


def _tolerance(fit: Fit, y: Array, residuals: Array, w: Array) -> float:
    followed = np.abs(y)[2 * np.abs(residuals) < np.abs(y)]  # a stray 1e20 rounds no other row
    rounding = 1e-14 * (followed.max(initial=0.0) + abs(fit.intercept))
    return _EXACT * scale_about_median(y, w) + rounding + 1e-150


def judge(
    fit: Fit, y: Array, residuals: Array, w: Array, edf: float, scale: float | None = None
) -> Verdict:
    """The method's own verdict if it has one, or else that of `studentize_residuals`."""
    if fit.rows and fit.noise and fit.scale is not None:
        rows, noise = fit.rows, fit.noise
        return Verdict(float(fit.scale), rows.outliers, rows.weights, noise.scores, noise.cutoff)
    tolerance = _tolerance(fit, y, residuals, w)
    if fit.rows and fit.scale is not None:
        rows, scale = fit.rows, float(fit.scale * (fit.scale > tolerance))
        return Verdict(scale, rows.outliers, rows.weights, rows.scores, rows.cutoff)
    span = fit.span if fit.classical else None
    leverage = span.leverages * span.w / np.where(w > 0, w, 1) if span else None
    test, cutoff = studentize_residuals(residuals, y, w, edf, tolerance, leverage, scale)
    flags = np.abs(test.scores) > cutoff
    return Verdict(test.scale, flags, np.where(flags, 0.0, 1.0), test.scores, cutoff)


def judge_least_squares(fit: Fit, y: Array, residuals: Array, w: Array, edf: float) -> Verdict:
    """The flags of the residual rule, with weights of 1 and the classical scale."""
    df = w.sum() - edf
    scale = float(np.sqrt(w @ residuals**2 / df)) if df > 0 else 0.0
    rule = judge(fit, y, residuals, w, edf)
    scale *= scale > _tolerance(fit, y, residuals, w)
    return replace(rule, scale=scale, weights=np.ones(len(y)))
