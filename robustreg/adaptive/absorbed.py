"""The default fit with absorbed factors.

The levels are swept out of y and X by means under the current row weights, which leaves each row's
error had it been left out of its levels. The row-wise fit judges those errors and gives new
weights. The slopes are least squares within the levels under the last weights, shrunken as far as
the row-wise fit shrank its own.
"""

from dataclasses import replace
from functools import partial
from math import sqrt
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from robustreg.adaptive.fitting import fit_rows
from robustreg.adaptive.scores import SATURATED
from robustreg.data.model import ModelData
from robustreg.data.validation import as_floats
from robustreg.fits import Fit, RowWeights, Scores
from robustreg.numerics.arrays import Array, Indices
from robustreg.numerics.levels import Levels
from robustreg.numerics.span import Span
from robustreg.numerics.weighted import MAD_TO_SD, evenly

START_ROWS = 5000  # the first slopes need no more
CUT = 3.0  # scales within which a row is trusted at the start
MOST_ROUNDS = 6
SETTLED = 0.005  # the share of the rows that may still change sides in the last round


def _medians(V: Array, codes: Indices) -> Array:
    """The median of each column in each row's level."""
    return pd.DataFrame(V).groupby(codes, sort=False).transform("median").to_numpy()


def _polished(V: Array, absorbed: tuple[Indices, ...]) -> Array:
    """The columns less the medians of each factor's levels in turn: Tukey's median polish."""
    for codes in absorbed + absorbed[:-1]:
        V = V - _medians(V, codes)
    return V


def _start(data: ModelData) -> Array:
    """Weights of 1 or 0, from a fit to the polished columns and the polish of its residuals."""
    swept = _polished(np.column_stack([data.X, data.y]), data.absorbed)
    rows = np.flatnonzero(swept[:, -1])  # a level's median row says nothing
    if len(rows) < 3:
        return np.ones(len(data.y))
    rows = rows[swept[rows, -1].argsort()][evenly(len(rows), START_ROWS)]
    sample = replace(data.take(rows), X=as_floats(swept[rows, :-1]), y=swept[rows, -1], absorbed=())
    residuals = _polished((data.y - fit_rows(sample).predict(data.X))[:, None], data.absorbed)[:, 0]
    size = np.abs(residuals) * (1 if data.weights is None else data.weights**0.25)
    usual = np.median(size[size > 0]) if size.any() else 0.0
    return np.where(size <= CUT * MAD_TO_SD * usual, 1.0, 0.0)


def _level_spreads(errors: Array, w: Array, codes: Indices) -> Array:
    """The SD of each row's level over the usual one, drawn towards 1 as far as chance explains it.

    It comes from the mean log size of the errors, which one outlier moves little.
    """
    size = np.abs(errors)
    if not (w := w * (size > 0)).any():
        return np.ones(len(w))
    logs = np.log(np.clip(size / np.median(size[w > 0]), 0.1, None))
    logs -= w @ logs / w.sum()
    counts = np.bincount(codes, w)
    free = np.maximum(counts - 1, 1e-9)  # the errors of a level of two rows are one error
    means = np.bincount(codes, w * logs) / np.maximum(counts, 1e-9)
    within = w @ (logs - means[codes]) ** 2 / free.sum()
    between = max(free @ (means**2 - within / np.maximum(free, 1)) / free.sum(), 0.0)
    share = between * (free - 1).clip(0) / (between * free + within + 1e-300)
    return np.exp(share * means)[codes]


def _within(data: ModelData, u: Array, precision: Array) -> tuple[Span, Array, Array]:
    """The span under the weights u; X and y within the levels; the factors that studentise them.

    A row that alone has weight in its level cannot be judged, and has the factor 0.
    """
    span = data.span(data.frequencies * u)
    levels, y = cast(Levels, span.levels), data.y - data.y[span.w.argmax()]
    levels.sweep(y[:, None])
    V = np.column_stack([span.Z * span.spread, y])
    h = levels.leverages(levels.codes)
    rest = 1 - levels.w * h
    variance = rest * (rest + h * precision)
    for codes in data.absorbed:  # in a level of nothing but outliers, they judge each other
        if (lost := np.bincount(codes, span.w)[codes] == 0).any():
            V[lost] -= _medians(V[lost], codes[lost])
            variance[lost] = 1 - 1 / np.bincount(codes)[codes[lost]]
    return span, V, (variance > 1e-4) / np.sqrt(np.maximum(variance, 1e-4))


class _Round(NamedTuple):
    """The rows `within` their levels, each level's `spreads`, and the row-wise `fit` to them."""

    within: ModelData
    spreads: Array
    fit: Fit


def _judge(
    data: ModelData, robustness: Array, precision: Array, shrink: bool, screen: bool
) -> _Round:
    span, V, factor = _within(data, robustness * precision, precision)
    spreads = np.ones(len(factor))
    if screen:
        errors = V @ np.r_[-span.regress(data.y)[1], 1.0] * factor
        errors *= 1 if data.weights is None else np.sqrt(precision)
        largest = data.absorbed[cast(Levels, span.levels).largest]
        spreads = _level_spreads(errors, data.frequencies, largest)
    if np.count_nonzero(frequencies := data.frequencies * (factor > 0)) < 2:
        raise ValueError("The absorbed factors leave no variation: each level has one row.")
    V *= (factor / spreads)[:, None]
    within = replace(data, X=as_floats(V[:, :-1]), y=as_floats(V[:, -1]), absorbed=())
    within = within.counted(frequencies)
    return _Round(within, spreads, fit_rows(within, shrink, screen))


def fit_absorbed(data: ModelData, shrink: bool = True, screen: bool = True) -> Fit:
    used, robustness = data.frequencies > 0, np.ones(len(data.y))
    precision = robustness.copy() if data.weights is None else data.weights
    if screen:
        robustness[used] = _start(data.take(used))
    for _ in range(MOST_ROUNDS):
        last = _judge(data, robustness, precision, shrink, screen)
        inner, judged = last.fit, last.within.frequencies > 0
        rows, previous = cast(RowWeights, inner.rows), robustness
        robustness = np.where(judged, rows.weights, used)
        precision = np.where(judged, cast(Array, rows.precision), precision)
        if np.mean((previous > 0.1) != (robustness > 0.1), where=used) <= SETTLED:
            break
    span = data.span(data.frequencies * robustness * precision)
    fit = plain = _plane(data, span, None)
    if inner.unshrunk:
        shrinkage = (inner.coefficients - inner.unshrunk().coefficients)[1:]
        fit = _plane(data, span, cast(Array, plain.coef) + shrinkage)
    rows = RowWeights(robustness, rows.outliers, precision)
    spread = sqrt(np.average(last.spreads**2, weights=data.frequencies * robustness))
    noise = inner.noise and replace(
        inner.noise, shift=0.0, by_level=inner.noise.by_level or spread > 1.05
    )
    return replace(
        fit, span=span, rows=rows, noise=noise, inclusion=inner.inclusion,
        scale=spread * cast(float, inner.scale),
        edf=cast(Levels, span.levels).rank + cast(float, inner.edf) - 1,
        scores=partial(_scores, data, replace(plain, span=span, rows=rows), last, spread),
        unshrunk=partial(replace, plain) if shrink else None,
    )  # fmt: skip


def _plane(data: ModelData, span: Span, slopes: Array | None) -> Fit:
    """Least squares, or the effects that go with given slopes. A level with no weight goes through
    the median of its rows."""
    intercept, slopes, effects = span.regress(data.y, slopes)
    fit = Fit(slopes, intercept, effects=effects)
    for own, codes in zip(effects or (), data.absorbed, strict=True):
        if (lost := (np.bincount(codes, span.w)[codes] == 0) & (data.frequencies > 0)).any():
            own[codes[lost]] += _medians((data.y - fit.mean(data))[lost], codes[lost])[:, 0]
    return fit


def _scores(data: ModelData, plain: Fit, last: _Round, spread: float) -> Scores:
    """Weighted least squares within the levels, with HC2 as its own covariance.

    Weights that fall with the residual flatten the score, as much as in the row-wise fit.
    """
    assert plain.span and plain.rows and last.fit.scores
    span, own, within = plain.span, last.fit.scores(), last.within
    df = float(data.frequencies @ ~plain.rows.outliers - span.rank)
    scores = Scores(span.centre, plain.at(span.centre), max(df, 1.0), partial(_reach, own, spread))
    if own.reason or df < 1:
        return replace(scores, reason=SATURATED)
    raw = within.y - own.estimate[0] - (within.X - own.origin) @ own.estimate[1:]
    flatness = np.linalg.norm(own.residuals[own.weights > 0]) / sqrt(own.weights @ raw**2)
    scores.weights = plain.rows.weights * cast(Array, plain.rows.precision)
    scores.bread, scores.design = span.bread, span.basis * np.sqrt(scores.weights)[:, None]
    scores.residuals = flatness * np.sqrt(scores.weights) * (data.y - plain.mean(data))
    variances = scores.residuals**2 / np.maximum(1 - scores.weights * span.leverages, 1e-4)
    scores.meat = (scores.design.T * (data.frequencies * variances)) @ scores.design
    scores.spreads = last.spreads / spread
    return scores


def _reach(
    inner: Scores, ratio: float, X: Array, weights: Array | None, level: float
) -> tuple[Any, Any]:
    below, above = inner.reach(np.zeros_like(X), weights, level)
    return ratio * below, ratio * above
