"""The covariance of a sum of serially correlated scores: Newey & West's, after prewhitening.

The scores are filtered by a first-order autoregression, summed with Bartlett's weights up to the
lag that Newey & West (1994) choose, and recoloured. In a panel, lags stay within a group.
A short or persistent series says little that way, so its estimate is drawn towards a model's.
"""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from scipy import special
from scipy.linalg import lapack

from robustreg.data.model import ModelData
from robustreg.fits import Scores
from robustreg.numerics.arrays import Array, Indices, Mask

ROWS_PER_FILTER = 10  # for each coefficient; with fewer, each score is filtered by itself
PERSISTENT = 0.97  # the largest autocorrelation that is allowed for
# The model's errors are a first-order autoregression plus a share of white noise. These are the
# choices of each, with their prior weights; the correlation has the arcsine law.
CORRELATIONS = np.tanh(np.linspace(-1, 2.5, 15))
NOISE_SHARES, NOISE_PRIOR = np.array([0, 0.15, 0.35, 0.6]), np.array([0.55, 0.15, 0.15, 0.15])
MODEL_DF = 20  # with so many degrees of freedom, the kernel's estimate and the model's count alike
AMPLE_DF = 1000  # with more, the model is not fitted


@dataclass(frozen=True)
class LongRun:
    matrix: Array
    lags: int
    df: float
    persistence: float
    modelled: float = 0.0  # the model's share of the matrix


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


def _counted(scores: Scores, data: ModelData) -> tuple[Indices, Indices]:
    """`in_order`, without the rows that were set aside. Their zeros would hide the correlation."""
    order, runs = in_order(data)
    kept = scores.weights[order] > 0
    return order[kept], runs[kept]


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
    order, runs = in_order(data) if leverages is None else _counted(scores, data)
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


def _autoregressive(D: Array, e: Array, follows: Mask) -> tuple[Array, float]:
    """The covariance of D' errors under the model, and its degrees of freedom.

    The choices are averaged by their restricted likelihood, and their sizes on the log scale.
    Filtered by its autoregression, a series has a tridiagonal covariance.
    """
    (n, k), Z = D.shape, np.column_stack([D, e])
    plain, ridge = D.T @ D, 1e-10 * np.eye(k + 1)
    logs, matrices = [], []
    for correlation in CORRELATIONS:
        r = correlation * np.r_[False, follows]  # each row's correlation with the one before
        filtered, fresh = Z - r[:, None] * np.roll(Z, 1, axis=0), 1 - r * r
        # The autoregression's own correlation matrix has a tridiagonal inverse.
        inverse = 1 / fresh + np.roll(r * r / fresh, -1), -(r / fresh)[1:]
        serial = D.T @ lapack.dptsv(*inverse, D)[2]
        for share, prior in zip(NOISE_SHARES, NOISE_PRIOR, strict=True):
            bands = fresh + 2 * share * r * r, -share * r[1:]
            pivots, _, solved, _ = lapack.dptsv(*bands, filtered)
            roots = np.linalg.cholesky(filtered.T @ solved + ridge).diagonal()
            cost = np.log(pivots).sum() / 2 + np.log(roots[:-1]).sum() + (n - k) * np.log(roots[-1])
            logs.append(np.log(prior * np.sqrt(1 - correlation**2)) - cost)
            matrices.append(roots[-1] ** 2 / (n - k) * ((1 - share) * serial + share * plain))
    posterior = special.softmax(logs)
    sizes = np.array([np.linalg.slogdet(each + ridge[1:, 1:] / n)[1] / k for each in matrices])
    sizes -= posterior @ sizes
    matrix = np.tensordot(posterior / np.exp(sizes), matrices, 1)
    return matrix, 2 / float(posterior @ sizes**2 + 2 / (n - k))


def steadied(found: LongRun, scores: Scores, data: ModelData) -> LongRun:
    """The kernel's estimate, drawn towards the model's as far as either finds the rows few."""
    order, runs = _counted(scores, data)
    D, e = scores.design[order], scores.residuals[order]
    spare, size = len(D) - D.shape[1], np.linalg.norm(e)
    if found.df > AMPLE_DF or not (spare > 2 and D.size and size):
        return found
    matrix, df = _autoregressive(D, e / size, runs[1:] == runs[:-1])
    matrix *= size**2 * max(spare / scores.df, 1)  # absorbed levels take from the residuals too
    share = MODEL_DF / (MODEL_DF + min(found.df, df))
    return replace(found, matrix=share * matrix + (1 - share) * found.matrix, modelled=share)


def blocks(scores: Array, time: Indices) -> Indices:
    """Runs of consecutive rows that are nearly independent of each other, as codes from 0.

    Their length is Carlstein's for a first-order autoregression, up to an eighth of the series.
    """
    order, n = time.argsort(), len(time)
    S = scores[order]
    rho = min(max(np.vdot(S[1:], S[:-1]) / (np.vdot(S, S) or 1.0), 0.3), PERSISTENT)
    length = min((2 * rho / (1 - rho**2)) ** (2 / 3) * n ** (1 / 3), max(n / 8, 1))
    return order.argsort() * max(round(n / max(length, 1)), 2) // n
