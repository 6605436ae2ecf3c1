"""The losses that both a kernel and a reduction can be composed with."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from robustreg.data.model import ModelData
from robustreg.estimators.composition import Composed, Range
from robustreg.estimators.parameters import BOOLEAN, NON_NEGATIVE, POSITIVE, tunable
from robustreg.fits import Fit, Fitter
from robustreg.solvers.losses import Grid, LeastSquares, Loss, Tube
from robustreg.solvers.resistant import Bounded

EPSILON = Range((0.4, 0.1, 0.0), power=1)
_LIGHT = (1e3, 1e4, 1e5)  # the solver cannot certify a fit far beyond these
_FLAT = 0.9  # a bounded loss above this, of its ceiling of 1, hardly pulls on the fit
SATURATION = (
    "The bounded loss has saturated: most residuals are too large, in the units of y, to pull on "
    "the fit, so its coefficients cannot be trusted. Use standardize=True, or centre y and scale "
    "it so that its errors are near 1."
)


class SaturationWarning(UserWarning):
    """A bounded loss on raw numbers treated most rows as outliers."""


def penalty_range(linear: bool) -> Range:
    """The values of C. A kernel's features are shorter than a standardised row, and need more."""
    values = (0.01, 0.1, 1.0, 10.0, 100.0) if linear else (0.1, 1.0, 10.0, 100.0, 1e3)
    return Range(values, power=1, shrinks=-1, if_faint=_LIGHT if linear else ())


class LeastSquaresHead(Composed):
    def _loss(self, grid: Grid) -> Loss:
        return LeastSquares()


@dataclass(repr=False, eq=False, kw_only=True)
class TubeHead(Composed):
    C: Any = "auto"
    epsilon: Any = "auto"

    _rules = {"C": tunable(POSITIVE), "epsilon": tunable(NON_NEGATIVE)}

    def _ranges(self) -> dict[str, Range]:
        return {"epsilon": EPSILON, "C": penalty_range(self._is_linear())}

    def _loss(self, grid: Grid) -> Loss:
        return Tube(grid)


@dataclass(repr=False, eq=False, kw_only=True)
class BoundedHead(Composed):
    C: Any = "auto"
    steepness: Any = "auto"
    tau: float = 1.0
    penalize_intercept: bool = False

    _rules = {
        "C": tunable(POSITIVE),
        "steepness": tunable(POSITIVE),
        "tau": POSITIVE,
        "penalize_intercept": BOOLEAN,
    }

    def _ranges(self) -> dict[str, Range]:
        C = Range((0.1, 1.0, 10.0, 100.0), power=2, shrinks=-1, if_faint=_LIGHT)
        return {"steepness": Range((0.5, 1.0), power=-1, if_faint=(0.125,)), "C": C}

    def _loss(self, grid: Grid) -> Loss:
        return Bounded(grid, self.tau, not self.penalize_intercept, relative=self.standardize)

    def _fitter(self) -> Fitter:
        fitter = super()._fitter()
        return fitter if self.standardize else partial(_noting_saturation, fitter, self.tau)

    def adopt(self, fit: Fit) -> Self:
        warn_if_saturated(fit)
        return super().adopt(fit)


def warn_if_saturated(fit: Fit) -> None:
    if fit.saturated:
        warnings.warn(SATURATION, SaturationWarning, stacklevel=4)


def _noting_saturation(fitter: Fitter, tau: float, data: ModelData) -> Fit:
    fit, w = fitter(data), data.mass
    half = w.sum() / 2
    # A smaller objective rules saturation out, without a pass over the rows.
    if fit.objective_history is None or fit.objective_history[-1] > _FLAT * fit.params["C"] * half:
        r = data.y - fit.predict(data.X)
        loss = np.tanh(fit.params["steepness"] / 2 * np.maximum(r, -tau * r))
        fit.saturated = bool(w @ (loss > _FLAT) > half)
    return fit
