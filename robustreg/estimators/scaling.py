"""Moving data into standard units, and fitted functions back out of them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from robustreg.estimators.base import Fit
from robustreg.solvers.arrays import Array
from robustreg.solvers.kernels import KernelSpace
from robustreg.solvers.losses import Path
from robustreg.solvers.spaces import Space
from robustreg.solvers.weighted import median, robust_scale


@dataclass(slots=True)
class Units:
    """The standard units are (X - x_mean) / x_scale and (y - y_centre) / y_scale."""

    x_mean: Array
    x_scale: Array
    y_centre: float = 0.0
    y_scale: float = 1.0

    def of_x(self, X: Array) -> Array:
        return (X - self.x_mean) / self.x_scale

    def restore(self, space: Space, path: Path, centred: bool = True) -> Fit:
        """The path's only function, in the units of the data. A difference is not `centred`."""
        x = path.coef[0] * self.y_scale
        intercept = float(path.intercept[0]) * self.y_scale + centred * self.y_centre
        if isinstance(space, KernelSpace):
            curve = _Curve(self, space.function(x))
            return Fit(None, intercept, path.steps, path.converged, curve=curve)
        coef = (x if space.axes is None else space.axes @ x) / self.x_scale
        return Fit(coef, intercept - float(self.x_mean @ coef), path.steps, path.converged)


@dataclass(slots=True)
class _Curve:
    units: Units
    function: Callable[[Array], Array]

    def __call__(self, X: Array) -> Array:
        return self.function(self.units.of_x(X))


def standardise(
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
