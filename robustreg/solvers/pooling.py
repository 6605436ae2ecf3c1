"""Exact solutions for very many rows, from the few that lie near a kink of the loss.

Away from its kinks the loss is linear, so all rows above the fit act as one row at their mean, and
so do all rows below (Portnoy & Koenker 1997). The small problem bounds the whole one from below,
and has the same solution once no pooled row has changed sides.
"""

import numpy as np

from robustreg.numerics.arrays import Array
from robustreg.solvers import newton
from robustreg.solvers.newton import BEND, COLD, CURVATURE, TUBE_HI, TUBE_LO


def _band(M: Array) -> int:
    k, n = M.shape
    return int(n ** (2 / 3) * (k + 1) ** 0.5)


def pays(M: Array, problems: Array) -> bool:
    n = M.shape[1]
    return n >= 20_000 and 3 * _band(M) < n and bool(np.isinf(problems[:, CURVATURE]).all())


class _Screen:
    def __init__(self, M: Array, free: bool, t: Array, scale: float, tol: float) -> None:
        self.M, self.free, self.t, self.scale, self.tol = M, free, t, scale, tol
        self.answer, self.residuals, self.steps = np.zeros(len(M) + 3), t, 0.0

    def fit(self, M: Array, t: Array, w: Array, problem: Array) -> None:
        """Solve a small problem, and take the residuals of all rows from it."""
        M = np.ascontiguousarray(M)
        answers, _ = newton.solve(
            M, False, self.free, t[None].copy(), w, problem[None], self.scale, self.tol, COLD
        )
        self.answer = answers[0]
        self.residuals = self.t - self.answer[:-3] @ self.M - self.answer[-3]
        self.steps += self.answer[-2]

    def refine(self, w: Array, problem: Array, size: int) -> None:
        """Solve the whole convex problem, starting with the `size` rows nearest to a kink."""
        low, high, r = -problem[TUBE_LO], problem[TUBE_HI], self.residuals
        distance = np.abs(np.abs(r - (low + high) / 2) - (high - low) / 2)
        sample, near = np.sort(distance[:: max(len(r) // 20_000, 1)]), np.zeros(len(r), bool)
        above, below = r > high, r < low
        while True:
            near |= distance <= (sample[size * len(sample) // len(r)] if size < len(r) else np.inf)
            rows, pools = np.flatnonzero(near), np.stack([above & ~near, below & ~near]) * w
            mass = pools.sum(axis=1)
            used = mass > 0
            self.fit(
                np.hstack([self.M[:, rows], (self.M @ pools.T)[:, used] / mass[used]]),
                np.r_[self.t[rows], (pools @ self.t)[used] / mass[used]],
                np.r_[w[rows], mass[used]],
                problem,
            )
            r = self.residuals
            crossed = (((r > high) != above) | ((r < low) != below)) & ~near
            if not crossed.any():
                return
            if 10 * np.count_nonzero(crossed) < size:
                near |= crossed
            else:
                size *= 2


def solve(
    M: Array, dense: bool, free: bool, targets: Array, w: Array, problems: Array,
    scale: float, tol: float,
) -> tuple[Array, Array]:  # fmt: skip
    """`newton.solve` for a factor M, one target and losses with kinks."""
    screen, size, answers = _Screen(M, free, targets[0], scale, tol), _band(M), []
    for problem in problems:
        convex, share, history = problem.copy(), np.ones(len(w)), []
        convex[BEND], screen.steps = 0, 0
        # Multiples of the golden ratio spread the sample evenly, whatever the period of the rows.
        rows = np.sort(np.arange(size) * 0.6180339887498949 % 1 * len(w)).astype(np.intp)
        screen.fit(M[:, rows], screen.t[rows], w[rows] * (w.sum() / w[rows].sum()), convex)
        screen.refine(w, convex, size)
        moved = np.inf if problem[BEND] else 0.0
        while problem[BEND]:
            x, before = screen.answer[:-3], screen.residuals
            history.append(x @ x / 2 + newton.majorise(before, w, problem, share))
            if moved <= newton.SETTLED * tol * scale or len(history) == newton.MAX_ROUNDS:
                break
            screen.refine(w * share, convex, size if moved > 0.01 * scale else size // 4)
            moved = np.abs(screen.residuals - before).max()
        converged = screen.answer[-1] and moved <= newton.SETTLED * tol * scale
        answers.append(np.r_[screen.answer[:-2], screen.steps, converged])
    return np.array(answers), np.array(history)
