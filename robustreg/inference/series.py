"""The covariance of a sum of serially correlated scores: Newey & West's, after prewhitening.

The scores are filtered by a first-order autoregression, summed with Bartlett's weights up to the
lag that Newey & West (1994) choose, and recoloured. In a panel, lags stay within a group.
"""

from dataclasses import dataclass
from typing import cast

import numpy as np

from robustreg.data.model import ModelData
from robustreg.fits import Scores
from robustreg.numerics.arrays import Array, Indices

ROWS_PER_FILTER = 10  # for each coefficient; with fewer, each score is filtered by itself
PERSISTENT = 0.97  # the largest autocorrelation that is allowed for


@dataclass(frozen=True)
class LongRun:
    matrix: Array
    lags: int
    df: float
    persistence: float


def _products(S: Array, runs: Indices, lag: int) -> Array:
    """The sum of s_t s_(t-lag)' within the runs."""
    later, earlier = S[lag:], S[: max(len(S) - lag, 0)]
    return (later.T * (runs[lag:] == runs[: len(earlier)])) @ earlier


def _lags(series: Array, runs: Indices, n: int) -> int:
    sums = np.array(
        [np.trace(_products(series, runs, j)) for j in range(int(3 * (n / 100) ** (2 / 9)) + 1)]
    )
    ratio = 2 * np.arange(len(sums)) @ sums / (2 * sums.sum() - sums[0] or np.inf)
    return min(int(1.1447 * (ratio**2 * n) ** (1 / 3)), n)


def in_order(data: ModelData) -> tuple[Indices, Indices]:
    """The rows by group and time, and the group of each."""
    runs = np.zeros(len(data.y), dtype=np.intp) if data.groups is None else data.groups
    order = np.lexsort([cast(Indices, data.time), runs])
    return order, runs[order]


def long_run(scores: Scores, data: ModelData, leverages: Array | None) -> LongRun:
    """Without `leverages`, this is `NeweyWest` of R's sandwich under its defaults.

    With them, it corrects the residuals and the autocorrelation for their small-sample bias, and
    chooses the lag without regard to the units of X.
    """
    residuals = (
        scores.residuals
        if leverages is None
        else scores.residuals / np.sqrt(1 - leverages.clip(max=0.9))
    )
    order, runs = in_order(data)
    S, follows = (scores.design * residuals[:, None])[order], runs[1:] == runs[:-1]
    (n, k), now, before, runs = S.shape, S[1:][follows], S[:-1][follows], runs[1:][follows]
    if len(now) < 3:
        raise ValueError("HAC errors need a series of at least 4 rows.")
    if len(now) >= (2 if leverages is None else ROWS_PER_FILTER) * k:
        A = np.linalg.lstsq(before, now, rcond=1e-10)[0]
    else:
        A = np.diag((before * now).sum(axis=0) / ((before**2).sum(axis=0) + 1e-300))
    white = now - before @ A
    persistence = float(np.abs(np.linalg.eigvals(A)).max(initial=0.0))
    if leverages is None:
        total = np.sqrt(scores.weights) * (data.X.sum(axis=1) if data.X.shape[1] else 1.0)
        lags = _lags(white @ (total @ scores.design)[:, None], runs, n)
    else:
        A += (np.eye(k) + (2 + k) * A) / len(now)  # for a mean, this is Kendall's correction
        A *= min(1.0, PERSISTENT / np.abs(np.linalg.eigvals(A)).max(initial=1e-9))
        lags, white = _lags(white, runs, n), white * np.sqrt(n / len(now))
    bartlett = 1 - np.arange(1, lags + 1) / (lags + 1)
    half = _products(white, runs, 0) / 2
    for lag, weight in enumerate(bartlett, 1):
        half += weight * _products(white, runs, lag)
    colour = np.linalg.pinv(np.eye(k) - A)
    matrix = colour.T @ (half + half.T) @ colour
    # A run of `memory` rows holds about the evidence of one.
    rho = min(max(float(np.trace(A)) / max(k, 1), 0.0), PERSISTENT)
    memory = (1 + rho) / (1 - rho)
    if leverages is not None:  # each coefficient takes that many rows' worth from the residuals
        matrix *= 1 + k * (memory - 1) / n
    # The relative variance of the estimate, 2 / df, has a part from the kernel and one from A.
    df = len(now) / (1 + 2 * bartlett @ bartlett + 2 * memory)
    return LongRun(matrix, lags, max(float(df), 1.0), persistence)


def blocks(scores: Array, time: Indices) -> Indices:
    """Runs of consecutive rows that are nearly independent of each other, as codes from 0.

    Their length is Carlstein's for a first-order autoregression, up to an eighth of the series.
    """
    order, n = time.argsort(), len(time)
    S = scores[order]
    rho = min(max(np.vdot(S[1:], S[:-1]) / (np.vdot(S, S) or 1.0), 0.3), PERSISTENT)
    length = min((2 * rho / (1 - rho**2)) ** (2 / 3) * n ** (1 / 3), max(n / 8, 1))
    return order.argsort() * max(round(n / max(length, 1)), 2) // n
