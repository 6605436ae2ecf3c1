"""The coordinates in which a loss is minimised."""

from dataclasses import dataclass
from typing import ClassVar

from robustreg.numerics.arrays import Array


@dataclass(slots=True)
class Space:
    """Linear features of the training rows.

    `M` has one row per feature and one column per training row. The features of new rows are
    `X @ axes`, or X itself without `axes`.
    """

    M: Array
    axes: Array | None = None
    dense: bool = False  # M is a Gram matrix, and a function has one coefficient per row
    y_scale: float | None = None  # the size of the signal, where that need not be the MAD of y

    linear: ClassVar[bool] = True

    def embed(self, X: Array) -> Array:
        """Features of new rows, such that the function with coefficients x is `embed(X) @ x`."""
        return X if self.axes is None else X @ self.axes
