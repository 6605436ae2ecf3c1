"""A t test of every row against a fit of the trusted rows, and the readmission of rows that pass."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dgeqrf
from scipy.special import stdtr, stdtrit

from robustreg.solvers.arrays import Array, Mask

ROUNDING = 64 * np.finfo(np.float64).eps


@dataclass(slots=True)
class Studentized:
    """Residuals, their t statistics and degrees of freedom, and the residual SD."""

    residuals: Array
    scores: Array
    df: Array
    scale: float

    def pvalues(self) -> Array:
        return 2 * stdtr(self.df, -np.abs(self.scores))

    def cutoff(self, level: float) -> float:
        """The critical value of a row that was left out of the fit."""
        return float(-stdtrit(self.df.max(), level / 2))

    def rejects(self, level: float) -> Mask:
        size = np.abs(self.scores)
        rejected = size > self.cutoff(level)
        rejected[rejected] = 2 * stdtr(self.df[rejected], -size[rejected]) < level
        return rejected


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
    return Studentized(residuals, scores, own_df, float(np.sqrt(total / max(df, 0.5))))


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


def readmit(test: Callable[[Mask], Studentized], kept: Mask, level: float) -> Studentized:
    """Add the rows that pass the test to the kept ones, never dropping any, until none does."""
    while True:
        result = test(kept)
        passed = ~kept & ~result.rejects(level)
        if not passed.any():
            return result
        kept = kept | passed
