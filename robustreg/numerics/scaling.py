"""Data in standard units, and the directions in which their rows vary."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from robustreg.numerics.arrays import Array, Indices, Mask
from robustreg.numerics.linalg import principal_axes
from robustreg.numerics.weighted import median, robust_scale

_ALIASED = 1e-6  # the share of a combination that may lie outside the span of the data


@dataclass(slots=True)
class Units:
    """The standard units are (X - x_mean) / x_scale and (y - y_centre) / y_scale."""

    x_mean: Array
    x_scale: Array
    y_centre: float = 0.0
    y_scale: float = 1.0

    def of_x(self, X: Array) -> Array:
        return (X - self.x_mean) / self.x_scale


def standardize(
    X: Array, y: Array, w: Array, scale: bool, centre: bool
) -> tuple[Units, Array, Array]:
    """The units, a copy of X in them stored column by column, and y in them.

    `scale` takes X to mean 0 and SD 1 and y to median 0 and MAD 1. `centre` alone only takes X to
    mean 0. A constant column becomes exactly 0.
    """
    units = Units(np.zeros(X.shape[1]), np.ones(X.shape[1]))
    columns = np.empty(X.shape[::-1])
    for start in range(0, len(X), 2048):  # transposing is faster within the cache
        columns[:, start : start + 2048] = X[start : start + 2048].T
    if scale or centre:
        share, origin = w / w.sum(), X[w.argmax()]
        columns -= origin[:, None]
        mean = columns @ share
        columns -= mean[:, None]
        units.x_mean = origin + mean
    if scale:
        sd = np.sqrt(np.einsum("ji,ji,i->j", columns, columns, share))
        if not np.isfinite(sd).all():
            raise ValueError("X has values too large to square (over 1e150); rescale them.")
        # Columns that differ only in their last bits are constant, not a signal to magnify.
        constant = sd <= 4e-16 * np.abs(units.x_mean)
        columns[constant] = 0
        units.x_scale = np.where(constant, np.inf, sd)
        columns /= units.x_scale[:, None]
        units.y_centre = median(y, w)
        y = y - units.y_centre
        units.y_scale = robust_scale(y, w) or 1.0
        y /= units.y_scale
    return units, columns.T, y


class Span:
    """The centre and spread of X's columns, and the directions in which its rows vary."""

    def __init__(self, X: Array, w: Array) -> None:
        units, Z, _ = standardize(X, np.zeros(len(X)), w, True, True)
        self.centre = units.x_mean
        self.spread = np.where(np.isfinite(units.x_scale), units.x_scale, 1.0)
        self.variances, self.axes = principal_axes(Z, w)

    @property
    def rank(self) -> int:
        return self.axes.shape[1]

    @cached_property
    def aliased(self) -> Mask:
        """The columns whose slopes the data do not determine."""
        return np.einsum("ij,ij->i", self.axes, self.axes) < 1 - _ALIASED**2

    def determines(self, L: Array) -> Mask:
        """Whether the data determine each combination of the intercept and the slopes."""
        rows = (L[:, 1:] - L[:, :1] * self.centre) / self.spread
        outside = np.linalg.norm(rows - rows @ self.axes @ self.axes.T, axis=1)
        return outside <= _ALIASED * np.maximum(np.linalg.norm(rows, axis=1), 1e-3 * abs(L[:, 0]))

    def combinations(self, columns: Indices) -> Array:
        """Rows that span the determined combinations of these slopes alone."""
        part = self.axes[columns]
        shares, vectors = np.linalg.eigh(part @ part.T)
        return vectors[:, shares > 1 - _ALIASED**2].T * self.spread[columns]
