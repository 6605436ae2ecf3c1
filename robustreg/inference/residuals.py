"""The residual scale, the flagged rows and the row weights of any fit."""

from dataclasses import dataclass

import numpy as np

from robustreg.estimators.base import Fit
from robustreg.solvers.arrays import Array, Mask
from robustreg.solvers.weighted import MAD_TO_SD, median, quantile, robust_scale

CUTOFF = 3.0
_EXACT = 1e-7  # residuals below this share of y's spread are a solver's tolerance, not noise


@dataclass(frozen=True)
class Verdict:
    """How a fit sees its rows. The scale is 0 if the rows that it trusts lie on it."""

    scale: float
    flags: Mask
    weights: Array


def judge(fit: Fit, y: Array, residuals: Array, w: Array, rank: int | None = None) -> Verdict:
    """The method's own verdict if it has one, or else the residual rule.

    The rule flags rows more than `CUTOFF` scales from the median residual. The scale is the MAD
    after leaving out one smallest deviation per coefficient, as a fit can pass through that many.
    For least squares, which passes the `rank` of X, the weights are 1 and the scale is classical.
    """
    rounding = 1e-14 * (np.abs(y).max() + abs(fit.intercept))
    noise = _EXACT * robust_scale(y - median(y, w), w) + rounding
    if {"scale", "outliers", "weights"} <= fit.extras.keys():
        scale, flags = float(fit.extras["scale"]), np.asarray(fit.extras["outliers"], dtype=bool)
        return Verdict(scale * (scale > noise), flags, fit.extras["weights"])
    deviations = np.abs(residuals - median(residuals, w))
    used = 0 if fit.coef is None else fit.extras.get("n_components", len(fit.coef)) + 1
    scale = MAD_TO_SD * quantile(deviations, w, 0.5 + min(used / w.sum(), 0.6) / 2)
    flags = deviations > (CUTOFF * scale if scale > noise else 10 * noise)
    weights = np.where(flags, 0.0, 1.0)
    if rank is not None:
        df = w.sum() - rank - 1
        weights, classical = np.ones(len(y)), np.sqrt(w @ residuals**2 / df) if df > 0 else 0.0
        if scale <= noise:  # ties in y can make most residuals of least squares equal
            flags = deviations > max(CUTOFF * classical, 10 * noise)
        scale = float(classical)
    return Verdict(float(scale * (scale > noise)), flags, weights)
