"""Residuals of rows that a fit did not see, for prediction errors and prediction intervals."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from robustreg.data.folds import Split, make_folds
from robustreg.data.frame import ModelFrame
from robustreg.data.model import ModelData
from robustreg.estimators.parameters import CV, check_values, is_list
from robustreg.fits import Fitter
from robustreg.inference.series import blocks
from robustreg.numerics.arrays import Array, Indices
from robustreg.numerics.weighted import median, robust_scale
from robustreg.report.progress import track

GROSS = 6.0  # scales beyond which a held-out residual is an outlier's, not a new response's


def weight_power(residuals: Array, data: ModelData) -> float:
    """The power of its weight by which a row's variance is divided, from 0 to 1.

    It is 1 for precision weights and 0 for sampling weights, and is taken to be one of those
    unless the residuals clearly say otherwise.
    """
    if data.weights is None or (w := data.frequencies * (residuals != 0)).sum() < 3:
        return 1.0
    x, y = np.log(data.weights), -2 * np.log(np.abs(residuals) + 1e-300)
    x, y = x - w @ x / w.sum(), y - w @ y / w.sum()
    power = w @ (x * y) / (spread := w @ x**2 + 1e-300)
    doubt = 2 * np.sqrt(w @ (y - power * x) ** 2 / w.sum() / spread)
    return 1.0 if power > 1 - doubt else 0.0 if power < doubt else float(power)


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
    groups: Indices | None

    @classmethod
    def of(cls, data: ModelData, cv: object, enough: int | None = None) -> "Folds":
        """The splits that `cv` gives, or only as many of them as hold out `enough` rows."""
        check_values("Cross-validation", {"cv": cv}, {"cv": CV})
        groups = data.groups
        if groups is None and data.time is not None:  # neighbours in time would leak
            groups = blocks(data.y - data.y.mean(), data.time)
        own = [each for each in (data.weights, *data.absorbed) if each is not None]
        X: Any = np.column_stack([data.X, *own]) if own else data.X  # to keep such rows apart
        w, splits = make_folds(X, data.y, data.frequencies, cv, groups)
        if not splits:
            raise ValueError("Cross-validation needs at least 2 distinct rows.")
        if enough:
            held = np.cumsum([len(test) for _, test in splits])
            splits = splits[: held.searchsorted(enough) + 1]
        return cls(data, w, splits, groups)

    @property
    def tested(self) -> ModelData:
        """The test rows, fold after fold. Blocks of time count as groups."""
        return replace(self.data, frequencies=self.w, groups=self.groups).take(
            np.concatenate([test for _, test in self.splits])
        )

    def residuals(self, fitter: Fitter, fold: int) -> Array:
        """The residuals of one fold's test rows under a fit to its training rows."""
        (train, test), data = self.splits[fold], self.data
        w = np.zeros(len(self.w))
        w[train] = self.w[train]
        fit = fitter(data.counted(w))
        residuals = data.y[test] - fit.mean(fit.mended(data.take(test))[0])
        for codes in data.absorbed:  # a level that was held out whole is judged by its slopes
            unseen = np.bincount(codes, w)[codes[test]] == 0
            residuals -= (
                unseen * pd.Series(residuals).groupby(codes[test]).transform("median").to_numpy()
            )
        return residuals


class HeldOut:
    """The sizes of a method's held-out residuals, without those of gross outliers."""

    def __init__(self, data: ModelData, fitter: Fitter) -> None:
        folds = Folds.of(data, 10, enough=2000)
        steps = track(range(len(folds.splits)), len(folds.splits), "Held-out residuals")
        residuals = np.concatenate([folds.residuals(fitter, fold) for fold in steps])
        tested = folds.tested
        w, self.power = tested.frequencies, weight_power(residuals, tested)
        residuals = residuals * self.evening(tested.weights)
        deviations = residuals - median(residuals, w)
        kept = np.abs(deviations) <= GROSS * robust_scale(deviations, w)
        sizes = np.abs(residuals[kept])
        order = sizes.argsort()
        self.sizes, self.mass = sizes[order], w[kept][order].cumsum()

    def evening(self, weights: Array | None) -> Array | float:
        """The factors that give rows of these weights errors of one size."""
        return 1.0 if weights is None else weights ** (self.power / 2)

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
