"""The one tuning mechanism: cross-validation with an outlier-resistant score."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from robustreg.data.folds import Split, make_folds, merge_rows
from robustreg.data.model import ModelData
from robustreg.numerics.arrays import Array, Mask
from robustreg.numerics.weighted import evenly, mad
from robustreg.parallel import run_tasks
from robustreg.report.progress import track

FOLDS = 5
_CAP = 5.0
_BEATEN = 3.0
_TIE = 1e-5  # scores this close, relatively, are equal, and the earlier setting wins

# (X, y, w, new X) -> one row of predictions per setting; NaN where a setting cannot be fitted.
Predictor = Callable[[Array, Array, Array, Array], Array]


def scores(residuals: Array, w: Array, level: float) -> Array:
    """The mean loss of each row of held-out residuals; infinite for a row with NaN.

    For the median it is Huber's loss, scaled to grow like |r|, with one threshold for all rows:
    1.345 MADs of the row with the least absolute error. For other quantiles it is the pinball loss.
    Either way an outlier adds nearly the same to every row.
    """
    share, size = w / w.sum(), np.abs(residuals)
    absolute = np.nan_to_num(size @ share, nan=np.inf)
    if level != 0.5:
        total = absolute + (2 * level - 1) * (residuals @ share)
    elif (threshold := 1.345 * mad(residuals[absolute.argmin()], w)) > 0:
        size -= threshold
        np.minimum(size, 0, out=size)
        total = absolute + (np.square(size, out=size) @ share - threshold**2) / (2 * threshold)
    else:
        total = absolute
    return np.nan_to_num(total, nan=np.inf, posinf=np.inf)


def capped(residuals: Array, w: Array) -> Array:
    """The residuals, cut at `_CAP` MADs of the row with the least absolute error, if not 0."""
    limit = _CAP * mad(residuals[(np.abs(residuals) @ w).argmin()], w)
    return residuals.clip(-limit, limit) if limit else residuals


def choose(score: Array, residuals: Array, w: Array) -> int:
    """The first setting whose score is as good as the best, up to the solver's tolerance."""
    best = int(score.argmin())
    return int(np.argmax(score <= score[best] + _TIE * mad(residuals[best], w)))


def contenders(residuals: Array, w: Array, level: float, count: int) -> Mask:
    """Which of `count` equal runs of settings may still win: those whose best setting does not
    trail the best of all by `_BEATEN` standard errors of the paired difference in loss."""
    score = scores(residuals, w, level).reshape(count, -1)
    best = residuals.reshape(*score.shape, -1)[np.arange(count), score.argmin(axis=1)]
    losses, share = np.abs(best) + (2 * level - 1) * best, w / w.sum()
    gaps = losses - losses[score.min(axis=1).argmin()]
    mean = gaps @ share
    return mean <= _BEATEN * np.sqrt((gaps - mean[:, None]) ** 2 @ share**2)


def _residuals(predict: Predictor, data: ModelData, split: Split) -> Array:
    train, test = data.take(split[0]), split[1]
    return data.y[test] - predict(train.X, train.y, train.frequencies, data.X[test])


def thin(data: ModelData, most: int) -> ModelData:
    """At most `most` distinct rows, evenly spread over the order of y."""
    rows, merged = merge_rows(data.X, data.y, data.frequencies, data.groups)
    kept = evenly(len(rows), most)
    return data.take(rows[kept]).counted(merged[kept])


def held_out_residuals(
    predict: Predictor, data: ModelData, cv: Any, n_jobs: int | None, folds: slice = slice(None)
) -> tuple[Array, Array] | None:
    """Residuals of every setting (rows) on the test rows of these `folds` (columns),
    and the weights of those rows. None if there are too few distinct rows for any fold."""
    w, splits = make_folds(data.X, data.y, data.frequencies, cv, data.groups)
    if not (splits := splits[folds]):
        return None
    found = run_tasks(partial(_residuals, predict, data.counted(w)), splits, n_jobs)
    residuals = np.hstack(list(track(found, len(splits), "Tuning")))
    return residuals, np.concatenate([w[test] for _, test in splits])
