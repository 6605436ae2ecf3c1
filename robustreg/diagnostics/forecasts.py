"""Held-out forecasts of the methods for intervals, and their scores."""

from functools import partial

import numpy as np
from sklearn.base import clone

from robustreg.inference.heldout import Folds
from robustreg.numerics.arrays import Array
from robustreg.parallel import run_tasks
from robustreg.results.interval_fits import IntervalResult
from robustreg.uncertain.base import IntervalRegressor, Sample

LEVEL = 0.95
FORECAST_SCORES = ["CV interval score", "CV covered", "CV width"]
NOTES = [
    "The errors are those of each forecast's mean from the centre of the held-out response. "
    "Methods that are not for intervals get the centres, and give no forecast interval.",
    f"'CV covered' is the mean share of the held-out response that lies in the {LEVEL:.0%} "
    f"forecast. The interval score, to be kept low, is its width plus {2 / (1 - LEVEL):.0f} times "
    "the mean distance by which the response falls outside it.",
]


def held_out_forecasts(
    result: IntervalResult, folds: Folds, n_jobs: int | None
) -> tuple[Array, dict[str, float]]:
    """The error of each held-out row's forecast mean, and the scores of the forecast intervals."""
    sample, tested = result.estimator.sample_, folds.tested
    work = partial(_forecast, clone(result.estimator), sample, folds)
    mean, lower, upper = np.vstack(list(run_tasks(work, range(len(folds.splits)), n_jobs))).T
    y = sample.table[np.concatenate([test for _, test in folds.splits]), -1]
    low, high = np.ravel(y.inverse(0)), np.ravel(y.inverse(1))
    below, short = _beyond(lower - high, lower - low)
    above, over = _beyond(low - upper, high - upper)
    each = [upper - lower + 2 / (1 - LEVEL) * (short + over), 1 - below - above, upper - lower]
    scores = np.average(each, axis=1, weights=tested.mass)
    return tested.y - mean, dict(zip(FORECAST_SCORES, scores.tolist(), strict=True))


def _forecast(estimator: IntervalRegressor, sample: Sample, folds: Folds, fold: int) -> Array:
    (train, test), w = folds.splits[fold], np.zeros(len(folds.w))
    w[train] = folds.w[train]
    X, y = sample.table[:, :-1], sample.table[:, -1]
    fitted = clone(estimator).fit(X, y, folds.data.counted(w).mass)
    return fitted.forecast(X[test], LEVEL)[["mean", "lower", "upper"]].to_numpy()


def _beyond(least: Array, most: Array) -> tuple[Array, Array]:
    """For d spread evenly from `least` to `most`: the share with d > 0, and the mean of d+."""
    start, end = np.maximum(least, 0), np.maximum(most, 0)
    share = np.divide(end - start, most - least, out=1.0 * (most > 0), where=most > least)
    return share, share * (start + end) / 2
