"""Support vector regressions with one function. r is y - f(x), and s+ is max(s, 0)."""

from dataclasses import dataclass
from typing import Any

from robustreg.estimators.composition import Range
from robustreg.estimators.docstrings import documented
from robustreg.estimators.features import KernelFeatures
from robustreg.estimators.heads import BoundedHead, TubeHead
from robustreg.estimators.parameters import FRACTION, POSITIVE, tunable
from robustreg.solvers.losses import Grid, Loss, Pinball, Squared
from robustreg.solvers.twins import AsymmetricHuber

RIDGE = Range((1e-3, 1e-2, 0.1, 1.0, 10.0, 1e2, 1e3, 1e4, 1e5), shrinks=-1)


@documented
@dataclass(repr=False, eq=False, kw_only=True)
class SVR(KernelFeatures, TubeHead):
    """Support vector regression: minimise |w|^2/2 + C sum (|r| - epsilon)+, as libsvm does."""


@documented
@dataclass(repr=False, eq=False, kw_only=True)
class EQSVR(KernelFeatures, BoundedHead):
    """SVR with the bounded exponential quantile loss of Li & Yang (2024).

    Minimise |w|^2/2 + C sum tanh(steepness max(r, -tau r) / (2 s)). With `standardize`, s is a
    robust scale of the residuals (`scale_`); without, it is 1. The objective is not convex: the fit
    is the stationary point reached by descent from the convex pinball fit, and
    `objective_history_` holds the value after each round.
    """


@documented
@dataclass(repr=False, eq=False, kw_only=True)
class SVQR(KernelFeatures, TubeHead):
    """Support vector quantile regression, for the quantile q.

    Minimise |w|^2/2 + C sum [q (r - (1-q) epsilon)+ + (1-q) (-r - q epsilon)+].
    """

    quantile: float = 0.5

    _rules = {"quantile": FRACTION}

    def _loss(self, grid: Grid) -> Loss:
        return Pinball(grid, self.quantile)


@documented
@dataclass(repr=False, eq=False, kw_only=True)
class LSSVR(KernelFeatures):
    """Least-squares SVR: minimise |w|^2/2 + C sum r^2/2. It does not resist outliers.

    By default it is tuned by exact leave-one-out.
    """

    C: Any = "auto"

    _rules = {"C": tunable(POSITIVE)}

    def _ranges(self) -> dict[str, Range]:
        return {"C": RIDGE}

    def _loss(self, grid: Grid) -> Loss:
        return Squared(grid)


@documented
@dataclass(repr=False, eq=False, kw_only=True)
class AHSVR(KernelFeatures, TubeHead):
    """SVR with an asymmetric Huber loss, on the design [X, 1] or [K, 1].

    Minimise |theta|^2/2 + C sum [h_above((r - epsilon)+) + h_below((-r - epsilon)+)], where h is
    Huber's function with the threshold `delta_above` or `delta_below`.
    """

    delta_above: Any = "auto"
    delta_below: Any = "auto"

    _rules = {"delta_above": tunable(POSITIVE), "delta_below": tunable(POSITIVE)}

    def _ranges(self) -> dict[str, Range]:
        delta = Range((1.345, 0.1), power=1)
        return {
            "epsilon": Range((0.1, 0.001), power=1),
            "C": Range((0.01, 0.1, 1.0, 10.0, 1e2, 1e3, 1e4), shrinks=-1),
            "delta_above": delta,
            "delta_below": delta,
        }

    def _loss(self, grid: Grid) -> Loss:
        return AsymmetricHuber(grid)
