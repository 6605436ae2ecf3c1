"""The native solver: cutting planes, and branch and bound for the orthogonal distance."""

import heapq
import math
from contextlib import suppress

import numpy as np

from robustreg.numerics.arrays import Array
from robustreg.uncertain.cuts import MAX_ROUNDS, TOLERANCE, Check, Program
from robustreg.uncertain.problem import Solution

GAP = 1e-8
RADIUS = math.sqrt(2)  # of the ball that holds every feasible z


def narrowest_tube(program: Program) -> tuple[float, Array, float]:
    """The smallest feasible epsilon, and the plane (z, d) that attains it."""
    k = program.k
    program.set_tilt(1, 1)
    program.set_gain(np.append(np.zeros(k + 1), -1.0))
    x, check = program.converge(loss=False, tube=True)
    return max(x[k + 1] + check.excess, 0.0) * program.problem.unit, x[:k], x[k]


def solve_native(program: Program, narrowest: tuple[Array, float], max_nodes: int) -> Solution:
    """Minimise the largest loss. `narrowest` is a plane known to satisfy the chance constraints."""
    problem, k = program.problem, program.k
    tube = problem.epsilon is not None
    if problem.epsilon is not None:
        program.tie_radius(problem.epsilon)
    program.set_tilt(0, np.inf)
    program.set_box(np.append(np.full(k, -RADIUS), -1), np.append(np.full(k, RADIUS), 1))
    program.set_gain(np.append(problem.tilt, [0, 0]))
    if problem.orthogonal:
        return _Search(program, *narrowest).run(max_nodes)
    x, check = program.converge(loss=True, tube=tube)
    bound = x[k - 1]
    if check.feasible and _has_ties(program):
        with suppress(RuntimeError):  # the optimal set can be too thin to search; x is in it
            nearer = _break_ties(program, bound, tube)
            x, check = nearer if nearer[1].feasible else (x, check)
    if check.excess > 10 * GAP * bound:  # out of rounds while outside the tube
        x = np.append(*narrowest)
        check.worst = problem.worst_loss(*narrowest)
    gap = max(1 - x[k - 1] / check.worst / bound, 0.0)
    return Solution(x[:k], x[k], gap, program.n_solves, gap <= 10 * GAP)


def _has_ties(program: Program) -> bool:
    """Whether fewer constraints bind than it takes to fix the plane."""
    solution, k = program.highs.getSolution(), program.k
    binding = np.abs(solution.row_dual[program.n_lasting :]) > 1e-9
    x = np.array(solution.col_value)
    fixed = program.sizes @ x[:k] + x[k + 2 :] < 1e-12  # slopes held at 0
    return bool(binding.sum() + fixed.sum() < k + 1)


def _break_ties(program: Program, bound: float, tube: bool) -> tuple[Array, Check]:
    """Among the optimal planes, the nearest to least squares in standardised coefficients."""
    problem, k, first = program.problem, program.k, program.size
    q = len(problem.basis)
    program.add_columns(q, 0.0)
    moves = np.zeros((q, program.size))
    moves[:-1, : k - 1], moves[-1, k] = (problem.basis * problem.scale[:, None])[:-1, :-1], 1
    moves /= np.maximum(np.abs(moves).max(), 1)
    slack = np.eye(q, program.size, first)
    program.add_rows(np.vstack([moves - slack, -moves - slack]), 0.0)
    program.n_lasting = len(program.uppers)
    program.set_tilt(bound * (1 - 2 * TOLERANCE), np.inf)
    program.set_gain(-slack.sum(axis=0))
    return program.converge(loss=True, tube=tube, rounds=100)


class _Search:
    """Best-first branch and bound for the largest curvature . z^2 over the feasible planes.

    On a box, each square is bounded by its chord. So a node changes only the program's costs and
    bounds, and all nodes share all cuts.
    """

    def __init__(self, program: Program, z: Array, d: float) -> None:
        self.program, self.problem = program, program.problem
        self.curvature = self.problem.curvature
        self.keep(z, d, self.problem.worst_loss(z, d))

    def keep(self, z: Array, d: float, worst: float) -> None:
        self.z, self.d = z / worst, d / worst
        self.value = float(self.curvature @ self.z**2)

    def visit(self, x: Array, slack: float) -> bool:
        """Keep the program's point if it is the best yet. Cut it off, and say so, if its loss
        exceeds 1 by more than `slack` or it leaves the tube."""
        program, k = self.program, self.program.k
        radius = None if self.problem.epsilon is None else x[k + 1]
        check = program.measure(program.pool, x, True, radius)
        value = self.curvature @ x[:k] ** 2

        def improves() -> bool:  # once the point is scaled to a worst loss of 1
            inside = check.excess <= TOLERANCE * check.worst
            return inside and value > self.value * check.worst**2 * (1 + 1e-12) > 1e-24

        if improves():
            check = program.widen(x, check)
            if improves():
                self.keep(x[:k], x[k], check.worst)
        needed = check.worst > 1 + max(slack, TOLERANCE) or check.excess > max(slack, TOLERANCE)
        if needed:
            program.cut(check)
        return needed

    def climb(self) -> None:
        """Follow the tangent from the best plane to a local optimum."""
        for _ in range(MAX_ROUNDS):
            before = self.value
            self.program.set_gain(self.curvature * self.z / math.sqrt(before))
            if not self.visit(self.program.solve(), 0.0) and self.value <= before * (1 + GAP):
                return

    def shrink(self, lower: Array, upper: Array) -> bool:
        """Trim the ends of a box that cannot beat the best plane; False if nothing is left."""
        most = self.curvature * np.maximum(lower * lower, upper * upper)
        spare = most.sum() - self.value * (1 + GAP)
        if spare <= 0:
            return False
        for j in (most > spare).nonzero()[0]:
            least = math.sqrt((most[j] - spare) / self.curvature[j])
            if lower[j] > -least:
                lower[j] = max(lower[j], least)
            elif upper[j] < least:
                upper[j] = min(upper[j], -least)
        return True

    def chords(self, lower: Array, upper: Array) -> tuple[Array, float]:
        """On a box, the value is at most gain . z - constant."""
        return self.curvature * (lower + upper), float(self.curvature @ (lower * upper))

    def tighten(self, lower: Array, upper: Array) -> bool:
        """Pull the ends of a box in to the feasible planes within it that might beat the best one,
        for as long as that pays."""
        size = np.inf
        while size * 0.7 > (size := self.curvature @ (upper - lower) ** 2) > self.value / 1000:
            for j, direction in enumerate(np.eye(len(lower))):
                errors = self.curvature * (upper - lower) ** 2
                if errors[j] < errors.mean() / 2:
                    continue
                if not self.shrink(lower, upper):
                    return False
                gain, constant = self.chords(lower, upper)
                self.program.set_floor(gain, self.value + constant)
                self.program.set_box(lower, upper)
                for sign, ends in ((1, upper), (-1, lower)):
                    self.program.set_gain(sign * direction)
                    while (x := self.program.solve()) is not None and self.visit(x, 0.15):
                        pass
                    if x is None:
                        return False
                    ends[j] = min(max(x[j], lower[j]), upper[j])
        return True

    def bound(self, lower: Array, upper: Array) -> tuple[float, Array] | None:
        """A box's bound and the point that gives it; None if it cannot beat the best plane."""
        if not self.shrink(lower, upper):
            return None
        gain, constant = self.chords(lower, upper)
        self.program.set_box(lower, upper)
        self.program.set_gain(gain)
        for _ in range(MAX_ROUNDS):
            x = self.program.solve()
            if x is None:
                return None
            z = x[: len(lower)]
            bound = float(gain @ z - constant)
            if bound <= self.value * (1 + GAP):
                return None
            if not self.visit(x, (1 - self.curvature @ z**2 / bound) / 4):
                break
        return (bound, z) if bound > self.value * (1 + GAP) else None

    def run(self, max_nodes: int) -> Solution:
        self.climb()
        ends = np.full(self.program.k, RADIUS)
        half = np.append(0.0, ends[1:])
        boxes = [(-half, ends.copy()), (-ends, half)]
        if self.problem.epsilon is None:  # then z and -z are the same plane, with the same losses
            self.program.set_tilt(-np.inf, np.inf)
            boxes.pop()
        boxes = [box for box in boxes if len(ends) < 4 or self.tighten(*box)]
        self.program.set_floor(ends, -np.inf)
        heap: list[tuple[float, int, Array, Array, Array]] = []
        nodes = 0
        while True:
            for lower, upper in boxes:
                nodes += 1
                if found := self.bound(lower, upper):
                    heapq.heappush(heap, (-found[0], nodes, found[1], lower, upper))
            bound = max(-heap[0][0] if heap else 0.0, self.value * (1 + GAP))
            closed = bound <= self.value * (1 + GAP)
            if closed or nodes >= max_nodes:
                break
            _, _, z, lower, upper = heapq.heappop(heap)
            j = (self.curvature * (upper - z) * (z - lower)).argmax()
            middle_low, middle_high = lower.copy(), upper.copy()
            # A split at z closes small searches exactly; nearer the middle, large ones go faster.
            pull = 0.5 if len(z) > 4 else 0.0
            middle_low[j] = middle_high[j] = z[j] + pull * ((lower[j] + upper[j]) / 2 - z[j])
            boxes = [(lower, middle_high), (middle_low, upper)]
        if not closed:
            self.program.set_box(-ends, ends)
            self.climb()
        sign = math.copysign(1, self.problem.tilt @ self.z)
        gap = max(1 - math.sqrt(self.value / bound), 0.0)
        return Solution(sign * self.z, sign * self.d, gap, max(nodes, 1), closed)
