"""Data in standard units."""

from dataclasses import dataclass

import numpy as np

from robustreg.numerics.arrays import Array
from robustreg.numerics.jit import for_loops, jit
from robustreg.numerics.weighted import median, robust_scale


@dataclass(slots=True)
class Units:
    """The standard units are (X - x_mean) / x_scale and (y - y_centre) / y_scale."""

    x_mean: Array
    x_scale: Array
    y_centre: float = 0.0
    y_scale: float = 1.0

    def of_x(self, X: Array) -> Array:
        return (X - self.x_mean) / self.x_scale


@jit
def _transpose(X: Array, w: Array, centre: bool, means: Array, columns: Array) -> None:
    """Copy X's columns into rows and, with `centre`, take out their weighted means.

    The heaviest row is taken out first, so that a constant column becomes exactly 0.
    """
    (n, p), heaviest, mass = X.shape, 0, 0.0
    for start in range(0, n, 64):  # transposing is faster within the cache
        for j in range(p):
            for i in range(np.uint64(start), np.uint64(min(start + 64, n))):
                columns[j, i] = X[i, j]
    for row in range(n):
        mass += w[row]
        heaviest = row if w[row] > w[heaviest] else heaviest
    for j in range(p * centre):
        origin, total = X[heaviest, j], 0.0
        for row in range(n):
            columns[j, row] -= origin
            total += w[row] * columns[j, row]
        for row in range(n):
            columns[j, row] -= total / mass
        means[j] = origin + total / mass


def standard_columns(
    X: Array, w: Array, scale: bool = True, centre: bool = True
) -> tuple[Array, Array, Array]:
    """The means, the SDs, and a copy of X in those units, stored column by column.

    `centre` alone only takes X to mean 0. A constant column becomes exactly 0, with SD infinity.
    """
    means, sds, columns = np.zeros(X.shape[1]), np.ones(X.shape[1]), np.empty(X.shape[::-1])
    _transpose(for_loops(X), for_loops(w), bool(scale or centre), means, columns)
    if scale:
        sd = np.sqrt(np.einsum("ji,ji,i->j", columns, columns, w / w.sum()))
        if not np.isfinite(sd).all():
            raise ValueError("X has values too large to square (over 1e150); rescale them.")
        # Columns that differ only in their last bits are constant, not a signal to magnify.
        constant = sd <= 4e-16 * np.abs(means)
        columns[constant] = 0
        sds = np.where(constant, np.inf, sd)
        columns /= sds[:, None]
    return means, sds, columns.T


def standardize(
    X: Array, y: Array, w: Array, scale: bool, centre: bool
) -> tuple[Units, Array, Array]:
    """The units, and X and y in them. `scale` also takes y to median 0 and MAD 1."""
    means, sds, columns = standard_columns(X, w, scale, centre)
    units = Units(means, sds)
    if scale:
        units.y_centre = median(y, w)
        y = y - units.y_centre
        units.y_scale = robust_scale(y, w) or 1.0
        y /= units.y_scale
    return units, columns, y
