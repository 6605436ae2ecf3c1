"""The outlier rule's t test against a least-squares SVR, in time linear in the rows."""

from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from robustreg.solvers.arrays import Array, Indices, Mask
from robustreg.solvers.kernels import Kernel, KernelSpace, low_rank
from robustreg.solvers.studentized import Studentized, readmit, studentize

CURVE_RANK = 300  # the most centres of a kernel
NEIGHBOURS = 100
BEYOND_DOUBT = 30  # a larger score needs no check against the neighbours
RIDGES = 10.0 ** np.arange(-6, 3.1, 0.25)


class _Curve:
    """Least-squares SVR on the kept rows of a kernel's factor, with the likeliest ridge."""

    def __init__(self, space: KernelSpace, y: Array, kept: Mask) -> None:
        self.space, self.kept, F, y = space, kept, space.M.T[kept], y[kept]
        self.rows, self.centre, self.height = len(y), F.mean(axis=0), y.mean()
        F, y = F - self.centre, y - self.height
        values, axes = np.linalg.eigh(F.T @ F)
        sizes, along = values.clip(0) + RIDGES[:, None], y @ F @ axes
        totals = np.maximum(y @ y - (along**2 / sizes).sum(axis=1), 1e-12 * (y @ y) + 1e-300)
        costs = (len(y) - 1) * np.log(totals) + np.log(sizes / RIDGES[:, None]).sum(axis=1)
        best = costs.argmin()
        # Minus twice the restricted log likelihood, and the sum of squares with its penalty.
        self.cost, self.total, self.ridge = costs[best], totals[best], RIDGES[best]
        self.axes, self.coef = axes / np.sqrt(sizes[best]), along / np.sqrt(sizes[best])

    @staticmethod
    def likeliest(spaces: list[KernelSpace], y: Array, kept: Mask) -> "_Curve":
        return min((_Curve(space, y, kept) for space in spaces), key=lambda curve: curve.cost)

    def judge(self, M: Array, y: Array) -> Array:
        """For rows of the factor: residuals, leverages, and the variance that the factor misses."""
        scores = (M - self.centre) @ self.axes
        leverage = 1 / self.rows + np.einsum("ij,ij->i", scores, scores)
        missed = np.maximum(1 - np.einsum("ij,ij->i", M, M), 0) / self.ridge
        return np.array([y - self.height - scores @ self.coef, leverage, missed])

    def test(self, judged: Array, kept: Mask, floor: float) -> Studentized:
        """One degree of freedom goes to the intercept, and one to the choice of smoothness."""
        residuals, leverage, missed = judged
        leverage = leverage + np.where(kept, -missed, missed)  # either way, more variance
        return studentize(residuals, leverage, kept, self.total, self.rows - 2.0, floor)


def _factor(kernel: Kernel, points: Array) -> KernelSpace:
    """An exact factor if one is small enough; otherwise one whose centres follow the rows."""
    space = low_rank(kernel, points, CURVE_RANK, 1e-10)
    if space.error < 1e-8:
        return space
    even = low_rank(kernel, points[evenly(len(points), CURVE_RANK)], CURVE_RANK, 1e-10)
    return replace(even, M=even.embed(points).T, error=space.error)


def evenly(n: int, count: int) -> Indices:
    count = min(count, n)
    return (2 * np.arange(count) + 1) * n // (2 * count)


def _local_scores(kernels: list[Kernel], X: Array, y: Array, kept: Indices, rows: Indices) -> Array:
    """Prediction t statistics of some rows, each from an exact kernel fit to its neighbours.

    A factor of capped rank misses detail of the curve, which would pass for outliers.
    """
    few = kept[evenly(len(kept), 2 * CURVE_RANK)]
    spaces = [low_rank(kernel, X[few], len(few), 1e-10) for kernel in kernels]
    curve = _Curve.likeliest(spaces, y[few], np.ones(len(few), dtype=bool))
    points, scores = X[kept], np.empty(len(rows))
    halves, count = np.einsum("ij,ij->i", points, points) / 2, min(NEIGHBOURS, len(kept) - 1)
    for k, row in enumerate(rows):
        distances = np.where(kept == row, np.inf, halves - points @ X[row])
        near = np.append(kept[distances.argpartition(count)[:count]], row)
        K = curve.space.kernel(X[near], X[near]) / curve.ridge + np.eye(count + 1)
        scores[k] = solve_triangular(np.linalg.cholesky(K), y[near] - curve.height, lower=True)[-1]
    return scores / np.sqrt(curve.total / (curve.rows - 2))


def curve_test(
    X: Array, y: Array, sample: Indices, trusted: Mask, gamma: float, floor: float, level: float
) -> Studentized:
    """Readmit rows of the sample to its trusted ones, then test all rows against their curve.

    No SD is taken to be below `floor`, the size of rounding errors.
    """
    kernels = [Kernel("rbf", gamma * factor) for factor in (0.25, 1, 4, 16)]
    spaces, curves = [_factor(kernel, X[sample]) for kernel in kernels], []
    judged, kept = np.empty((3, len(y))), np.zeros(len(y), dtype=bool)

    def test(rows: Mask) -> Studentized:
        curves.append(curve := _Curve.likeliest(spaces, y[sample], rows))
        judged[:, sample], kept[sample] = curve.judge(curve.space.M.T, y[sample]), rows
        return curve.test(judged[:, sample], rows, floor)

    readmit(test, trusted, level)
    curve, others = curves[-1], np.delete(np.arange(len(y)), sample)
    for first in range(0, len(others), 1000):
        rows = others[first : first + 1000]
        judged[:, rows] = curve.judge(curve.space.embed(X[rows]), y[rows])
    result = curve.test(judged, kept, floor)
    doubtful = np.flatnonzero(result.rejects(level) & (np.abs(result.scores) < BEYOND_DOUBT))
    if len(doubtful) and curve.space.error > 1e-8:
        local = _local_scores(kernels, X, y, sample[curve.kept], doubtful)
        smaller = np.abs(local) < np.abs(result.scores[doubtful])
        result.scores[doubtful[smaller]] = local[smaller]
    return result
