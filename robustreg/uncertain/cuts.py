"""One warm HiGHS linear program that approximates the feasible planes from outside."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import highspy
import numpy as np

from robustreg.numerics.arrays import Array, Indices
from robustreg.uncertain.problem import Problem, Rows
from robustreg.uncertain.spread import Terms

TOLERANCE = 1e-9
MAX_ROUNDS = 2000
POOL = 400  # above this many rows, cuts come from a working set that grows as needed
_OPTIONS: dict[str, Any] = {
    "output_flag": False,
    "presolve": "off",
    "solver": "simplex",
    "simplex_strategy": 1,  # dual
    "simplex_scale_strategy": 0,
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-10,
    "small_matrix_value": 1e-12,
}
_STATUS = highspy.HighsModelStatus
# At those tolerances, the dual method may fail to settle whether a very thin set is empty.
_RESCUES: list[dict[str, Any]] = [
    {"simplex_strategy": 4},  # primal
    {"presolve": "on", "simplex_scale_strategy": 2, "primal_feasibility_tolerance": 1e-9},
    {"solver": "ipm", "primal_feasibility_tolerance": 1e-8, "dual_feasibility_tolerance": 1e-8},
]


@contextmanager
def releasing_threads() -> Iterator[None]:
    """End HiGHS's pool of threads afterwards.

    The first run fixes the pool's size, and any later run that asks for another size fails.
    """
    try:
        yield
    finally:
        highspy.Highs.resetGlobalScheduler(True)


def largest(values: Array, count: int, above: float) -> Indices:
    """Positions of up to `count` of the largest values that exceed a threshold."""
    rows = (values > above).nonzero()[0]
    return rows if len(rows) <= count else rows[values[rows].argpartition(-count)[-count:]]


class Program:
    """Columns: z, the offset d, the tube's radius e, and one s_j for each imprecise v_j.

    |v_j| is bounded by +-v_j + s_j, with the sign of least squares. So s_j stays at 0 and out of
    the basis unless v_j changes sign. Row 0 is tilt . z >= 0, row 1 ties e to epsilon once
    `tie_radius` is called, and row 2 is empty unless `set_floor` fills it.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.n_solves = problem, 0
        self.k = k = len(problem.tilt)
        self.imprecise = problem.widths.nonzero()[0]
        m = len(self.imprecise)
        self.highs = highspy.Highs()
        self._configure(_OPTIONS)
        if problem.orthogonal:  # many short solves, and Devex weights are the cheapest to restart
            self._configure({"simplex_dual_edge_weight_strategy": 1})
        self.size, self.uppers = 0, np.empty(0)
        self.add_columns(k + 1, -np.inf)
        self.add_columns(m + 1, 0.0)
        rows = np.zeros((3 + m, self.size))
        rows[0, :k], rows[1, k + 1] = -problem.tilt, -1
        scaled = (problem.basis * problem.widths[:, None])[self.imprecise]
        self.sizes = np.copysign(1.0, scaled @ problem.tilt)[:, None] * scaled
        rows[3:, :k], rows[3:, k + 2 :] = -2 * self.sizes, -np.eye(m)
        self.add_rows(rows, 0.0)
        self.n_lasting = len(rows)  # the rows after these are cuts, which may be dropped
        self.pool, self.members, self.batch = problem.rows, None, max(POOL, 20 * k)
        if len(problem.rows.scores) > self.batch:
            residual = np.abs(problem.rows.scores @ problem.tilt)
            residual += problem.rows.spread.deviation @ np.abs(problem.basis @ problem.tilt)
            self.members = largest(residual, self.batch, -1.0)
            self.pool = problem.rows.take(self.members)

    def _configure(self, options: dict[str, Any]) -> None:
        for name, value in options.items():
            self.highs.setOptionValue(name, value)

    def add_columns(self, count: int, lower: float) -> None:
        self.highs.addVars(count, np.full(count, lower), np.full(count, np.inf))
        self.size += count
        self.columns = np.arange(self.size, dtype=np.int32)

    def add_rows(self, rows: Array, upper: float) -> None:
        """Require rows @ columns <= upper."""
        count, (row, column) = len(rows), rows.nonzero()
        starts = row.searchsorted(np.arange(count))
        bounds = np.full(count, -np.inf), np.full(count, upper)
        self.highs.addRows(count, *bounds, len(row), starts, column, rows[row, column])
        self.uppers = np.append(self.uppers, bounds[1])

    def set_box(self, lower: Array, upper: Array) -> None:
        self.highs.changeColsBounds(len(lower), self.columns[: len(lower)], lower, upper)

    def set_tilt(self, lower: float, upper: float) -> None:
        self.highs.changeRowBounds(0, -upper, -lower)

    def set_gain(self, gain: Array) -> None:
        """Maximise gain . (the first columns)."""
        self.highs.changeColsCost(len(gain), self.columns[: len(gain)], -gain)

    def set_floor(self, gain: Array, least: float) -> None:
        """Require gain . z >= least."""
        for j, value in enumerate(gain):
            self.highs.changeCoeff(2, j, -value)
        self.highs.changeRowBounds(2, -np.inf, -least)

    def tie_radius(self, epsilon: float) -> None:
        radius = epsilon / self.problem.unit
        for j, tilt in enumerate(self.problem.tilt):
            self.highs.changeCoeff(1, j, -tilt * min(radius, 1.0))
        self.highs.changeCoeff(1, self.k + 1, 1 / max(radius, 1.0))

    def solve(self) -> Any:
        """The optimal columns, or None if there is no feasible point."""
        self.n_solves += 1
        self.highs.run()
        status = self.highs.getModelStatus()
        for rescue in _RESCUES:
            if status in (_STATUS.kOptimal, _STATUS.kInfeasible):
                break
            self.highs.clearSolver()
            self._configure(rescue)
            self.highs.run()
            status = self.highs.getModelStatus()
            self._configure(_OPTIONS)
        if status == _STATUS.kInfeasible:
            return None
        if status != _STATUS.kOptimal:
            raise RuntimeError(f"HiGHS failed on a subproblem: {status.name}.")
        return np.array(self.highs.getSolution().col_value)

    def cut_rows(self, scores: Array, factor: Array, terms: Terms) -> Array:
        """factor * (scores . z + d) + skew . v + width . |v| as rows of the program."""
        k, imprecise, (skew, width) = self.k, self.imprecise, terms
        rows = np.zeros((len(scores), self.size))
        width = width[:, imprecise] / self.problem.widths[imprecise]
        rows[:, :k] = factor[:, None] * scores + skew @ self.problem.basis + width @ self.sizes
        rows[:, k], rows[:, k + 2 : k + 2 + len(imprecise)] = factor, width
        return rows

    def measure(self, rows: Rows, x: Array, loss: bool, radius: float | None) -> "Check":
        return Check(rows, x[: self.k], x[self.k], self.problem.basis @ x[: self.k], loss, radius)

    def _prune(self) -> None:
        """Drop the slackest cuts once there are many: every row slows each simplex step."""
        most = 60 + 3 * self.k
        if self.highs.getNumRow() - self.n_lasting > most:
            values = np.array(self.highs.getSolution().row_value)
            slack = (self.uppers - values)[self.n_lasting :]
            rows = self.n_lasting + np.sort(largest(slack, len(slack) - most // 2, 100 * TOLERANCE))
            self.highs.deleteRows(len(rows), rows)
            self.uppers = np.delete(self.uppers, rows)

    def cut(self, check: "Check") -> None:
        """Add the cuts that the last solution violates most, within the working set."""
        self._prune()
        pool, count = self.pool, self.k + 2
        if check.worst > 1 + TOLERANCE:
            rows = largest(check.loss, count, 1 + TOLERANCE)
            u = check.level[rows]
            terms = pool.spread.take(rows).loss_terms(u)
            self.add_rows(self.cut_rows(pool.scores[rows], 1 - 2 * u, terms), 1.0)
        if check.excess > TOLERANCE:
            rows = largest(check.outside, count, TOLERANCE)
            sign = np.where(check.above[rows], 1.0, -1.0)
            u = np.where(check.above[rows], pool.alpha[rows], pool.beta[rows])
            skew, width = pool.spread.take(rows).offset_terms(u)
            cuts = self.cut_rows(pool.scores[rows], sign, (sign[:, None] * skew, width))
            cuts[:, self.k + 1] = -1
            self.add_rows(cuts, 0.0)

    def widen(self, x: Array, check: "Check") -> "Check":
        """Measure a point on all rows; those that are worse than the working set's join it."""
        if self.members is None:
            return check
        asked = check.worst > 0, check.radius
        full = self.measure(self.problem.rows, x, *asked)
        new = [self.members]
        if full.worst > check.worst:
            new.append(largest(full.loss, self.batch // 4, check.worst))
        if full.excess > check.excess:
            new.append(largest(full.outside, self.batch // 4, check.excess))
        if len(new) == 1:
            return check
        self.members = np.unique(np.concatenate(new))
        self.pool = self.problem.rows.take(self.members)
        return self.measure(self.pool, x, *asked)

    def converge(self, loss: bool, tube: bool, rounds: int = MAX_ROUNDS) -> tuple[Array, "Check"]:
        """Solve and cut until the optimum is feasible for all rows, or the rounds run out."""
        x = np.empty(0)
        for remaining in reversed(range(rounds)):
            previous, x = x, self.solve()
            if x is None:
                raise RuntimeError("HiGHS found a feasible subproblem infeasible.")
            check = self.measure(self.pool, x, loss, x[self.k + 1] if tube else None)
            stalled = not check.feasible and np.array_equal(x, previous)  # at rounding level
            if check.feasible or stalled or not remaining:
                pool, check = self.pool, self.widen(x, check)
                if self.pool is pool or check.feasible:
                    break
            self.cut(check)
        return x, check


class Check:
    """A plane's losses (`worst` is the largest) and its `excess` over a tube, on some rows."""

    def __init__(
        self, rows: Rows, z: Array, d: float, v: Array, loss: bool, radius: float | None
    ) -> None:
        c = rows.scores @ z + d
        self.worst, self.excess, self.radius = 0.0, 0.0, radius
        if loss:
            self.loss, self.level = rows.spread.loss(c, v, np.abs(c).max())
            self.worst = max(float(self.loss.max()), 1e-300)
        if radius is not None:
            above, below = rows.reach(c, v)
            self.above, self.outside = above > below, np.maximum(above, below) - radius
            self.excess = float(self.outside.max())
        self.feasible = self.worst <= 1 + TOLERANCE and self.excess <= TOLERANCE
