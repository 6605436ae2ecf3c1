"""The residual scale, the flagged rows and the row weights of any fit."""

from dataclasses import dataclass, replace

import numpy as np

from robustreg.fits import Fit
from robustreg.numerics.arrays import Array, Mask
from robustreg.numerics.weighted import MAD_TO_SD, median, quantile, scale_about_median
from robustreg.robust.ties import least_scale, tied_share

CUTOFF = 3.0
_EXACT = 1e-7  # residuals below this share of y's spread are a solver's tolerance, not noise


@dataclass(frozen=True)
class Verdict:
    """How a fit sees its rows. The scale is 0 if the rows that it trusts lie on it."""

    scale: float
    flags: Mask
    weights: Array
    centre: float = 0.0
    # The residual rule flags the `judged` residuals beyond this `limit` around the centre.
    judged: Array | None = None
    limit: float = 0.0


def _noise(fit: Fit, y: Array, residuals: Array, w: Array) -> float:
    followed = np.abs(y)[2 * np.abs(residuals) < np.abs(y)]  # a stray 1e20 rounds no other row
    rounding = 1e-14 * (followed.max(initial=0.0) + abs(fit.intercept))
    return _EXACT * scale_about_median(y, w) + rounding


def judge(
    fit: Fit, y: Array, residuals: Array, w: Array, edf: float, scale: float | None = None
) -> Verdict:
    """The method's own verdict if it has one, or else the residual rule.

    The rule flags rows more than `CUTOFF` scales from the median residual. Unless it is given, the
    scale is the MAD without the `edf` smallest deviations, as a fit can pass through that many.
    Where responses tie or are rounded, no row is judged by less than their `least_scale`.
    """
    noise = 0.0 if fit.noise else _noise(fit, y, residuals, w)
    if fit.rows and fit.scale is not None:
        return Verdict(float(fit.scale * (fit.scale > noise)), fit.rows.outliers, fit.rows.weights)
    centre = median(residuals, w)
    deviations = np.abs(residuals - centre)
    if scale is None:
        scale = MAD_TO_SD * quantile(deviations, w, 0.5 + min(edf / w.sum(), 0.6) / 2)
    floor = least_scale(y, w) if scale > noise or tied_share(y - median(y, w), w) else 0.0
    limit = max(CUTOFF * max(scale, floor), 10 * noise * (scale <= noise))
    flags, scale = deviations > limit, float(scale * (scale > noise))
    return Verdict(scale, flags, np.where(flags, 0.0, 1.0), centre, residuals, limit)


def judge_least_squares(fit: Fit, y: Array, residuals: Array, w: Array, edf: float) -> Verdict:
    """The flags of the residual rule, with weights of 1 and the classical scale."""
    df = w.sum() - edf
    scale = float(np.sqrt(w @ residuals**2 / df)) if df > 0 else 0.0
    rule = judge(fit, y, residuals, w, edf)
    scale *= scale > _noise(fit, y, residuals, w)
    return replace(rule, scale=scale, weights=np.ones(len(y)))
