"""Losses on f = w.phi(x) + b with the penalty |w|^2/2. Each solves a whole grid of settings."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from robustreg.numerics.arrays import Array
from robustreg.numerics.linalg import spectrum
from robustreg.solvers import newton, pooling, starts
from robustreg.solvers.spaces import Space

# Values of each tuning parameter. The settings are their product, with the last changing fastest.
Grid = dict[str, Array]

TOL = 1e-9  # of the optimality conditions, relative to the spread of y
_NEAR = 0.2  # typical residuals: a search lets rows this near an expectile keep the other weight
_GAP, _FAR = 100.0, 1e8


@dataclass(slots=True)
class Path:
    """One function per setting, in the coordinates of a space."""

    coef: Array
    intercept: Array
    steps: int = 1
    converged: bool = True
    history: Array | None = None  # of the objective, for the last setting
    scale: float | None = None  # of the residuals, where the loss is relative to it
    half_width: "Path | None" = None  # half the gap between a twin model's last bounds
    residuals: Array | None = None  # of near-solutions, whose own miss the kinks


def settings(grid: Grid) -> Grid:
    """The value of each parameter in each setting."""
    mesh = np.meshgrid(*grid.values(), indexing="ij")
    return {name: values.ravel() for name, values in zip(grid, mesh, strict=True)}


def problems(
    caps: tuple[Any, Any] = (np.inf, np.inf),
    tube: tuple[Any, Any] = (0.0, 0.0),
    curvature: Any = np.inf,
    bend: Any = 0.0,
) -> Array:
    """The solver's table. Pairs are for negative and positive residuals."""
    columns = np.broadcast_arrays(np.zeros(1), *tube, *caps, curvature, 0.0, bend, -1.0)
    return np.column_stack(columns)


def locate(y: Array, resistant: bool = False) -> tuple[float, float]:
    """A rough centre and a positive spread. They steer the solver, not its answer.

    Outliers may hold a quartile. For a `resistant` loss, the spread stops at the gap before them.
    """
    ordered = np.sort(y)
    centre, quarter = float(ordered[len(y) // 2]), len(y) // 4
    low, high = float(ordered[quarter]), float(ordered[-1 - quarter])
    spread = (high - low) / 1.35 or float(ordered[-1] - ordered[0])
    if resistant and spread > _GAP * min(centre - low, high - centre):
        sizes = np.sort(np.abs(y - centre))[len(y) // 2 :]
        sizes = sizes[(sizes > 1e-12 * abs(centre)) & (sizes < 2 * spread)]
        if len(before := sizes[:-1][sizes[1:] / _GAP > sizes[:-1]]):
            spread = float(before[-1])
    return centre, spread or abs(centre) or 1.0


def reined(y: Array, w: Array) -> Array:
    """y with values such as 1e20 moved in to where they no longer drown the others in rounding.

    A resistant fit stays the same, as it depends only on which side of it such rows lie.
    """
    centre, spread = locate(y[w > 0], resistant=True)
    return y.clip(centre - _FAR * spread, centre + _FAR * spread)


def minimise(
    M: Array, dense: bool, y: Array, w: Array, table: Array, tol: float = TOL, free: bool = True,
    rough: bool = False, start: starts.Alternating | None = None,
) -> Path:  # fmt: skip
    """Solve every problem of the table for the response y.

    If `rough`, near-solutions will do. A `start` saves preparing one for the same M and w again.
    """
    capped = table[0, newton.CAP_HI] < np.inf
    centre, spread = locate(y, capped)
    if not free:  # y cannot be centred, so its rounding error grows with its distance from 0
        centre, spread = 0.0, max(spread, 1e-4 * abs(centre))
    targets, first = (y - centre)[None], newton.COLD
    if pooling.pays(M, table):
        answers, history = pooling.solve(M, dense, free, targets, w, table, spread, tol)
    else:
        wanted = capped and (rough or table[0, newton.CURVATURE] == np.inf)
        if wanted and (start := start or starts.prepared(M, dense, free, w)):
            if rough:
                near = start.solve(targets[0], table, spread, rough)
                return Path(near.coef, near.intercept + centre, residuals=near.residuals)
            near, table = start.solve(targets[0], table[:1], spread, rough), table.copy()
            first = np.r_[near.coef[0], near.intercept, near.multipliers[0], near.shares[0]]
            table[0, newton.SIGMA] = near.sigma[0]
        answers, history = newton.solve(M, dense, free, targets, w, table, spread, tol, first)
    steps, converged = map(sum, answers.T[-2:].tolist())
    rounds = history if len(history) else None
    intercept = answers[:, -3] + centre
    return Path(answers[:, :-3], intercept, int(steps), converged == len(table), rounds)


class Loss:
    """A loss, with the values of its tuning parameters."""

    free: bool = True  # whether the intercept escapes the penalty
    level: float = 0.5  # the quantile of y that it estimates, which decides how to score a fit
    rough: bool = False  # whether it may err by a small share of the noise, if it knows that
    exact_leave_one_out: ClassVar[bool] = False
    at_once: bool = False  # whether a rough search on many features solves a grid at once
    resistant: ClassVar[bool] = False  # whether the pull of an outlier in y is bounded
    table: Array

    def solve(self, space: Space, y: Array, w: Array, tol: float = TOL) -> Path:
        return minimise(space.M, space.dense, y, w, self.table, tol, rough=self.rough)

    def leave_one_out(self, space: Space, y: Array, w: Array) -> Array:
        """Each setting's residuals for each row, when that row is left out of the fit."""
        raise NotImplementedError


class LeastSquares(Loss):
    """r^2 without a penalty, for centred features."""

    def solve(self, space: Space, y: Array, w: Array, tol: float = TOL) -> Path:
        variances, axes = spectrum(space.M.T, w)
        share = w / w.sum()
        mean = share @ y
        coef = axes @ ((space.M @ (share * (y - mean))) @ axes / variances)
        return Path(coef[None], np.array([mean]))


class Tube(Loss):
    """C (|r| - epsilon)+."""

    resistant = at_once = True

    def __init__(self, grid: Grid) -> None:
        each = settings(grid)
        self.table = problems((each["C"], each["C"]), (each["epsilon"], each["epsilon"]))


class Pinball(Loss):
    """C q (r - (1-q) epsilon)+ + C (1-q) (-r - q epsilon)+, for the quantile q."""

    resistant = at_once = True

    def __init__(self, grid: Grid, quantile: float) -> None:
        each, below = settings(grid), 1 - quantile
        C, epsilon = each["C"], each["epsilon"]
        self.table = problems((C * below, C * quantile), (epsilon * quantile, epsilon * below))
        self.level = quantile


class Squared(Loss):
    """C r^2/2."""

    exact_leave_one_out = True

    def __init__(self, grid: Grid) -> None:
        self.table = problems(curvature=grid["C"])

    def leave_one_out(self, space: Space, y: Array, w: Array) -> Array:
        share, root = w / w.sum(), np.sqrt(w)
        centred = space.M - (space.M @ share)[:, None]
        if space.dense:
            values, U = np.linalg.eigh((centred - share @ centred) * root * root[:, None])
        else:
            variances, axes = spectrum(centred.T, w)
            values = variances * w.sum()
            U = centred.T @ (axes / np.sqrt(values)) * root[:, None]
        values = np.maximum(values, 0)
        kept = values / (values + 1 / self.table[:, newton.CURVATURE, None])
        y = y - share @ y
        residuals = y - (kept * ((root * y) @ U)) @ U.T / root
        return residuals / (1 - share - kept @ (U * U).T)


class Expectiles(Loss):
    """TLSSVR: two bounds, each with C v r^2/2, where v is 1.6 outside it and 0.4 inside."""

    def __init__(self, grid: Grid) -> None:
        each = settings(grid)
        self.table, self.epsilon = problems(curvature=each["C"]), each["epsilon"]

    def solve(self, space: Space, y: Array, w: Array, tol: float = TOL) -> Path:
        lower, upper = (self._bound(space, y, w, side, tol) for side in (-1, 1))
        return average_bounds(lower, upper)

    def _bound(self, space: Space, y: Array, w: Array, side: int, tol: float) -> Path:
        path = Path(np.empty((len(self.table), len(space.M))), np.empty(len(self.table)), 0)
        v, spread = np.ones(len(y)), locate(y)[1]
        for j, problem in enumerate(self.table):
            for _ in range(100):
                fit = minimise(space.M, space.dense, y, w * v, problem[None], tol)
                excess = side * (y - fit.coef[0] @ space.M - fit.intercept)
                used, v = v, np.where(excess > 0, 1.6, 0.4)
                path.steps += 1
                slack = tol * spread + (
                    _NEAR * np.sort(np.abs(excess))[len(y) // 2] if self.rough else 0
                )
                if settled := bool(np.all((v == used) | (np.abs(excess) <= slack))):
                    break
            path.coef[j], path.intercept[j] = fit.coef[0], fit.intercept[0]
            path.converged &= settled and fit.converged
        path.intercept += side * self.epsilon
        return path


def average_bounds(lower: Path, upper: Path) -> Path:
    """The prediction of a twin model."""
    return Path(
        (lower.coef + upper.coef) / 2,
        (lower.intercept + upper.intercept) / 2,
        lower.steps + upper.steps,
        lower.converged and upper.converged,
        half_width=Path(
            (upper.coef[-1:] - lower.coef[-1:]) / 2,
            (upper.intercept[-1:] - lower.intercept[-1:]) / 2,
        ),
    )
