"""Ordinary and weighted least squares."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import stdtrit

from robustreg.data.model import ModelData
from robustreg.estimators.base import Regressor
from robustreg.fits import Fit, Fitter, Scores
from robustreg.numerics.arrays import Array
from robustreg.numerics.span import Span


def _fit(data: ModelData) -> Fit:
    span = data.span(data.mass)
    intercept, coef, effects = span.regress(data.y)
    fit = Fit(coef, intercept, classical=True, effects=effects, span=span)
    return replace(fit, scores=partial(_scores, data, fit, span))


def _scores(data: ModelData, fit: Fit, span: Span) -> Scores:
    design, residuals = span.basis, data.y - fit.mean(data)
    if data.weights is not None:
        root = np.sqrt(data.weights)
        design, residuals = design * root[:, None], residuals * root
    df = float(data.frequencies.sum() - span.rank)
    variance = float(data.frequencies @ residuals**2 / df) if df > 0 else np.nan
    return Scores(
        span.centre, fit.at(span.centre), df, partial(normal_reach, variance, df),
        bread=span.bread,
        design=design,
        residuals=residuals,
        weights=np.ones(len(data.y)) if data.weights is None else data.weights,
        meat=variance * np.eye(span.bread.shape[1]),
    )  # fmt: skip


def normal_reach(
    variance: float, df: float, X: Array, weights: Array | None, level: float
) -> tuple[Any, Any]:
    half = stdtrit(df, (1 + level) / 2) * np.sqrt(variance / (1 if weights is None else weights))
    return half, half


class OLS(Regressor):
    """Least squares. Among equally good fits, the one with the least standardised slopes."""

    honours = frozenset({"no intercept", "no predictors", "absorbed factors"})

    def _fitter(self) -> Fitter:
        return _fit
