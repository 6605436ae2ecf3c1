"""A t test of every row against a fit of the trusted rows, and readmission of those that pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dgeqrf
from scipy.special import stdtr, stdtrit

from robustreg.solvers.arrays import Array, Mask
from robustreg.solvers.kernels import Kernel, low_rank

ROUNDING = 64 * np.finfo(np.float64).eps


@dataclass(slots=True)
class Studentized:
    """Residuals, their t statistics on `df` degrees of freedom, and the residual SD."""

    residuals: Array
    scores: Array
    df: float
    scale: float

    def pvalues(self) -> Array:
        return 2 * stdtr(self.df, -np.abs(self.scores))

    def cutoff(self, level: float) -> float:
        return float(-stdtrit(self.df, level / 2))

    def rejects(self, level: float) -> Mask:
        return np.abs(self.scores) > self.cutoff(level)


def studentize(
    residuals: Array, leverage: Array, kept: Mask, total: float, df: float, floor: float
) -> Studentized:
    """Deleted residuals of the kept rows and prediction residuals of the others, over their SDs.

    `total` is the fit's sum of squares on `df` degrees of freedom. No SD is below `floor`, the
    size of rounding errors. A row that alone determines a coefficient cannot be tested: it gets 0.
    """
    variance = np.where(kept, 1 - leverage, 1 + leverage)
    own_df = np.where(kept, df - 1, df)
    testable = (variance > 1e-10) & (own_df > 0.5)
    squares = np.divide(residuals**2, variance, out=np.zeros(len(kept)), where=testable)
    own_df = np.maximum(own_df, 0.5)
    noise = np.maximum((total - kept * squares) / own_df, max(floor, 1e-150) ** 2)
    scores = np.sign(residuals) * np.sqrt(squares) / np.sqrt(noise)
    df = max(df, 0.5)
    # A deleted residual has one degree of freedom less. The large ones are restated with the same
    # p-value on df, so that one cutoff serves all rows.
    large = np.flatnonzero(kept & (np.abs(scores) > (2 if df > 1000 else 0)))
    tail = stdtr(own_df[large], -np.abs(scores[large]))
    large, tail = large[tail > 1e-100], tail[tail > 1e-100]
    scores[large] = np.copysign(stdtrit(df, tail), scores[large])
    return Studentized(residuals, scores, df, float(np.sqrt(total / df)))


def linear_test(X: Array, y: Array, w: Array, kept: Mask) -> tuple[Studentized, Array]:
    """The test against weighted least squares on the kept rows, and that fit's slopes."""
    u, p = w * kept, X.shape[1]
    first = kept.argmax()
    origin = np.append(X[first], y[first])
    D = np.column_stack([X, y]) - origin  # first, so that a constant column becomes exactly 0
    D -= u @ D / u.sum()
    R = np.triu(
        dgeqrf(np.multiply(D, np.sqrt(u)[:, None], order="F"), overwrite_a=True)[0][: p + 1]
    )
    spread = np.sqrt((R * R).sum(axis=0))
    size = np.abs(origin) + spread / np.sqrt(u.sum())
    scale = np.where(spread > ROUNDING * size * np.sqrt(u.sum()), spread, np.inf)[:p]
    U, s, Vt = np.linalg.svd(R[:, :p] / scale, full_matrices=False)
    precision = ROUNDING * np.sqrt(u.sum() * p) * (size[:p] / scale).max()
    rank = np.count_nonzero(s > max(precision, 1e-11))
    directions = (Vt[:rank] / scale).T / s[:rank]
    coef = directions @ (R[:, p] @ U[:, :rank])
    residuals, scores = D @ np.append(-coef, 1.0), D[:, :p] @ directions
    leverage = 1 / u.sum() + np.einsum("ij,ij->i", scores, scores)
    if rank < p:  # a row outside the span of the kept ones, as from a rare level, is not predicted
        rest = D[~kept, :p]
        unit = np.where(np.isfinite(scale), scale, np.abs(D[:, :p]).max(axis=0) + 1e-9 * size[:p])
        rest = rest / np.maximum(unit, 1e-300)
        unseen = np.abs(rest - rest @ Vt[:rank].T @ Vt[:rank]).max(axis=1)
        leverage[np.flatnonzero(~kept)[unseen > 1e-5 * np.abs(rest).max(axis=1)]] = np.inf
    floor = ROUNDING * (size[p] + size[:p] @ np.abs(coef))
    total = float(u[kept] @ residuals[kept] ** 2)
    return studentize(residuals, leverage, kept, total, u.sum() - rank - 1, floor), coef


class SmoothTest:
    """The test against least-squares SVR, whose kernel and ridge maximise restricted likelihood.

    Each kernel enters through a factor of bounded rank, so time and memory are linear in the rows.
    """

    RIDGES = 10.0 ** np.arange(-6, 3.1, 0.25)

    def __init__(self, kernels: Sequence[Kernel], X: Array, y: Array) -> None:
        self.y = y - np.median(y)
        self.floor = ROUNDING * abs(float(np.median(y)))
        self.factors = [low_rank(k, X, self.rank_limit(len(y)), 1e-10).M for k in kernels]

    @staticmethod
    def rank_limit(n_rows: int) -> int:
        return min(max(10**7 // n_rows, 40), 300)

    def _best_ridge(self, M: Array, kept: Mask) -> tuple[float, float, Array, Array]:
        """Minus twice the restricted log likelihood, the ridge, and the factor's spectrum."""
        F, y = M[:, kept], self.y[kept]
        F -= F.mean(axis=1, keepdims=True)
        y = y - y.mean()
        values, axes = np.linalg.eigh(F @ F.T)
        values = values.clip(0)
        explained = (axes.T @ (F @ y)) ** 2 / (values + self.RIDGES[:, None])
        totals = np.maximum(y @ y - explained.sum(axis=1), 1e-12 * (y @ y) + 1e-300)
        costs = (len(y) - 1) * np.log(totals) + np.log1p(values / self.RIDGES[:, None]).sum(axis=1)
        return costs.min(), self.RIDGES[costs.argmin()], values, axes

    def __call__(self, kept: Mask) -> Studentized:
        fits = [(*self._best_ridge(M, kept), M) for M in self.factors]
        _, ridge, values, axes, M = min(fits, key=lambda fit: fit[0])
        n, y = kept.sum(), self.y - self.y[kept].mean()
        scores = (M.T - M @ kept / n) @ (axes / np.sqrt(values + ridge))
        residuals = y - scores @ (y[kept] @ scores[kept])
        leverage = 1 / n + np.einsum("ij,ij->i", scores, scores)
        total = max(float(residuals[kept] @ y[kept]), 0.0)  # includes the penalty
        df = n - 2.0  # one for the intercept, and one for choosing the smoothness
        return studentize(residuals, leverage, kept, total, df, self.floor)


def readmit(test: Callable[[Mask], Studentized], kept: Mask, level: float) -> Studentized:
    """Add the rows that pass the test to the kept ones, never dropping any, until none does.

    Borderline rows come back too, at half the level: the kept rows were picked for their small
    residuals, so in a small sample they understate the noise.
    """
    while True:
        result = test(kept)
        passed = ~kept & ~result.rejects(level / 2)
        if not passed.any():
            return result
        kept = kept | passed
