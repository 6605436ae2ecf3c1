"""The losses that both a kernel and a reduction can be composed with."""

from dataclasses import dataclass
from typing import Any

from robustreg.estimators.composition import Composed, Range
from robustreg.estimators.parameters import BOOLEAN, NON_NEGATIVE, POSITIVE, tunable
from robustreg.solvers.losses import Grid, LeastSquares, Loss, Tube
from robustreg.solvers.resistant import Bounded

EPSILON = Range((0.4, 0.1, 0.0), power=1)
_LIGHT = (1e3, 1e4, 1e5)  # the solver cannot certify a fit far beyond these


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
