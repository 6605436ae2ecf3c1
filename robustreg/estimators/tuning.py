"""The one tuning mechanism: cross-validation with an outlier-resistant score."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from robustreg.estimators.folds import Split, make_folds, merge_rows
from robustreg.parallel import run_tasks
from robustreg.report.progress import track
from robustreg.solvers.arrays import Array, Indices
from robustreg.solvers.weighted import mad

FOLDS = 5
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


def choose(score: Array, residuals: Array, w: Array) -> int:
    """The first setting whose score is as good as the best, up to the solver's tolerance."""
    best = int(score.argmin())
    return int(np.argmax(score <= score[best] + _TIE * mad(residuals[best], w)))


@dataclass
class _Fold:
    predict: Predictor
    X: Array
    y: Array
    w: Array

    def __call__(self, split: Split) -> Array:
        train, test = split
        return self.y[test] - self.predict(
            self.X[train], self.y[train], self.w[train], self.X[test]
        )


def thin(X: Array, y: Array, w: Array, groups: Indices | None, most: int) -> tuple[Indices, Array]:
    """At most `most` distinct rows, evenly spread over the order of y, and their weights."""
    rows, merged = merge_rows(X, y, w, groups)
    if len(rows) <= most:
        return rows, merged
    kept = ((np.arange(most) + 0.5) * len(rows) / most).astype(np.intp)
    return rows[kept], merged[kept]


def held_out_residuals(
    predict: Predictor,
    X: Array,
    y: Array,
    w: Array,
    cv: Any,
    groups: Indices | None,
    n_jobs: int | None,
    patience: int | None = None,
) -> tuple[Array, Array] | None:
    """Residuals of every setting (rows) on the test rows of the first `patience` folds (columns),
    and the weights of those rows. None if there are too few distinct rows for any fold."""
    w, splits = make_folds(X, y, w, cv, groups)
    if not splits:
        return None
    splits = splits[:patience]
    folds = run_tasks(_Fold(predict, X, y, w), splits, n_jobs)
    residuals = np.hstack(list(track(folds, len(splits), "Tuning")))
    return residuals, np.concatenate([w[test] for _, test in splits])
