"""Residuals of rows that a fit did not see, for prediction errors and prediction intervals."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from robustreg.data.folds import Split, make_folds
from robustreg.data.frame import ModelFrame
from robustreg.data.model import ModelData
from robustreg.estimators.parameters import CV, check_values, is_list
from robustreg.fits import Fitter
from robustreg.numerics.arrays import Array
from robustreg.numerics.weighted import median, robust_scale
from robustreg.report.progress import track

GROSS = 6.0  # scales beyond which a held-out residual is an outlier's, not a new response's


def check_splits(frame: ModelFrame, cv: object) -> None:
    """Refuse splits by position where the positions no longer match the data's."""
    if (is_list(cv) or isinstance(cv, Iterator)) and len(frame.positions) < len(frame.labels):
        raise ValueError(
            "cv lists positions of rows, but some rows were left out. Pass a splitter or groups."
        )


@dataclass(frozen=True)
class Folds:
    """Splits of the rows, and the weights to use with them."""

    data: ModelData
    w: Array
    splits: list[Split]

    @classmethod
    def of(cls, data: ModelData, cv: object, enough: int | None = None) -> "Folds":
        """The splits that `cv` gives, or only as many of them as hold out `enough` rows."""
        check_values("Cross-validation", {"cv": cv}, {"cv": CV})
        w, splits = make_folds(data.X, data.y, data.frequencies, cv, data.groups)
        if not splits:
            raise ValueError("Cross-validation needs at least 2 distinct rows.")
        if enough:
            held = np.cumsum([len(test) for _, test in splits])
            splits = splits[: held.searchsorted(enough) + 1]
        return cls(data, w, splits)

    @property
    def test_weights(self) -> Array:
        return np.concatenate([self.w[test] for _, test in self.splits])

    def residuals(self, fitter: Fitter, fold: int) -> Array:
        """The residuals of one fold's test rows under a fit to its training rows."""
        (train, test), data = self.splits[fold], self.data
        w = np.zeros(len(self.w))
        w[train] = self.w[train]
        fit = fitter(data.counted(w))
        return data.y[test] - fit.predict(data.X[test])


class HeldOut:
    """The sizes of a method's held-out residuals, without those of gross outliers."""

    def __init__(self, data: ModelData, fitter: Fitter) -> None:
        folds = Folds.of(data, 10, enough=2000)
        steps = track(range(len(folds.splits)), len(folds.splits), "Held-out residuals")
        residuals = np.concatenate([folds.residuals(fitter, fold) for fold in steps])
        w = folds.test_weights
        deviations = residuals - median(residuals, w)
        kept = np.abs(deviations) <= GROSS * robust_scale(deviations, w)
        sizes = np.abs(residuals[kept])
        order = sizes.argsort()
        self.sizes, self.mass = sizes[order], w[kept][order].cumsum()

    def half_width(self, level: float) -> float:
        """The conformal quantile: the ceil(level (N + 1))-th smallest of N sizes."""
        rank = level * (self.mass[-1] + 1) - 1e-9
        if rank > self.mass[-1]:
            raise ValueError(
                f"A {level:.4g} interval from held-out residuals needs "
                f"{math.ceil(level / (1 - level) - 1e-9)} rows that are not outliers; there are "
                f"{self.mass[-1]:.0f}. Ask for a lower level."
            )
        return float(self.sizes[self.mass.searchsorted(rank)])
