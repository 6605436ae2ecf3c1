"""Cluster-robust covariances, with the degrees of freedom of Bell & McCaffrey.

The estimate is sum_g (D_g' A_g e_g) (D_g' A_g e_g)', for the design D and the residuals e of each
cluster g. CR1 has a constant A_g. CR2 has A_g = B_gg^(-1/2), where B = I + U K U' is the covariance
that the residuals would have if the errors were independent; then it is unbiased.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from robustreg.data.model import ModelData
from robustreg.fits import Scores
from robustreg.numerics.arrays import Array, Indices
from robustreg.numerics.jit import for_loops
from robustreg.numerics.levels import Levels, add_by_level

MOST_ADJUSTED = 1000  # clusters; with more, CR2 is CR1 to a part in a thousand
MOST_CELLS = 20_000_000  # of U, and of the clusters' cross-products


def _by_size(groups: Indices) -> Iterator[Indices]:
    """For each size of cluster, a matrix with the rows of one cluster in each line."""
    order, sizes = groups.argsort(kind="stable"), np.bincount(groups)
    starts = sizes.cumsum() - sizes
    for size in np.unique(sizes[sizes > 0]):
        yield order[starts[sizes == size, None] + np.arange(size)]


def _whitened(U: Array, K: Array, D: Array) -> Array:
    """(I + U K U')^(-1/2) D for a stack of clusters. Directions without residuals get 0."""
    Q, R = np.linalg.qr(U)
    values, vectors = np.linalg.eigh(np.eye(R.shape[1]) + R @ K @ R.mT)
    change = (values > 1e-10) / np.sqrt(np.maximum(values, 1e-10)) - 1
    Q = Q @ vectors
    return D + Q @ (change[..., None] * (Q.mT @ D))


@dataclass(frozen=True)
class Moments:
    """What gives the mean and variance of the estimate for any combination, under independence.

    `own` holds (A D)' (A D) for each cluster, `shared` holds U' A D, and `target` is D' D.
    """

    own: Array
    shared: Array
    K: Array
    target: Array

    def __call__(self, C: Array) -> tuple[Array, Array]:
        """For a stack of hypotheses, each of q rows: the degrees of freedom of the Wishart law
        that matches their estimated covariance, and its mean over the true covariance.

        For q = 1 that is Satterthwaite's rule. Otherwise it is Pustejovsky & Tipton's.
        """
        (m, q, k), (count, r, _) = C.shape, self.shared.shape
        V = (C.reshape(-1, k) @ self.shared.reshape(-1, k).T).reshape(m, q, -1)
        VK = (V.reshape(-1, r) @ self.K).reshape(V.shape)
        values, vectors = np.linalg.eigh(C @ self.own.sum(axis=0) @ C.mT + VK @ V.mT)
        seen = values.sum(axis=1) / np.einsum("mij,mij->m", C @ self.target, C).clip(1e-300)
        turn = (vectors / np.sqrt(values.clip(1e-300))[:, None]).mT
        W, WK = ((turn @ each).reshape(m, q, count, r).swapaxes(1, 2) for each in (V, VK))
        C = (turn @ C)[:, None]
        own, within = C @ self.own @ C.mT, WK @ W.mT
        M = (W.reshape(m, count, -1).mT @ WK.reshape(m, count, -1)).reshape(m, q, r, q, r)
        variance = np.einsum("msatb,msbta->m", M, M) + np.einsum("msatb,mtbsa->m", M, M)
        for part, sign in ((own + within, 1), (within, -1)):
            squares = (part * part).sum(axis=(2, 3)) + np.einsum("mgii->mg", part) ** 2
            variance += sign * squares.sum(axis=1)
        return q * (q + 1) / variance, seen

    def cost(self, q: int) -> int:
        """About the cells that one hypothesis takes."""
        count, r, _ = self.shared.shape
        return q * r * (count + q * r)


def nested(codes: Indices, groups: Indices) -> bool:
    """Whether each level lies within one cluster."""
    home = np.zeros(codes.max() + 1, dtype=np.intp)
    home[codes] = groups
    return bool((home[codes] == groups).all())


def clustered(
    scores: Scores, data: ModelData, levels: Levels | None, kind: str | None, weights: Array | None
) -> tuple[str, Array, Moments | None]:
    """The kind used, the covariance, and what its degrees of freedom follow from.

    Without a `kind` it is CR2 if that is cheap. With `weights`, it is the errors of the unweighted
    rows that B takes to have equal variances, as in R's estimatr.
    """
    assert data.groups is not None
    groups, n, D, e = data.groups, len(data.y), scores.design, scores.residuals
    count = int(groups.max()) + 1
    if (data.frequencies != 1).any():
        root = np.sqrt(data.frequencies)
        D, e = D * root[:, None], e * root
    U: Array | None = D if kind == "CR2" or (not kind and count <= MOST_ADJUSTED) else None
    if levels and U is not None:  # levels within clusters leave the adjustment as it is
        most = min(MOST_CELLS / n, (MOST_CELLS / count) ** 0.5)
        inside = nested(levels.codes[levels.largest], groups)
        basis = levels.basis(not inside or weights is not None, most)
        basis = levels.basis(False, most) if basis is None and inside else basis
        U = None if basis is None else np.hstack([D, basis * np.sqrt(levels.w)[:, None]])
    if U is not None:
        return "CR2", *_adjusted(D, e, U, groups, weights)
    if kind == "CR2":
        raise ValueError("Too many absorbed levels cross the clusters for CR2; use vcov='CR1'.")
    within = sum(codes.max() for codes in data.absorbed if nested(codes, groups))
    total = scores.df + D.shape[1] + (levels.rank if levels else 0)
    factor = count / (count - 1) * (total - 1) / min(scores.df + within, total - 1)

    def summed(v: Array) -> Array:
        totals = np.zeros((D.shape[1], count))
        for total, column in zip(totals, D.T, strict=True):
            add_by_level(total, groups, for_loops(v), for_loops(column))
        return totals.T

    S, moments = summed(e), None
    if kind is None and 0 < count * D.shape[1] ** 2 <= MOST_CELLS:
        own = np.stack([summed(column) for column in D.T], axis=1)
        unit = np.eye(D.shape[1])
        moments = Moments(factor * own, np.sqrt(factor) * own, -unit, unit)
    return "CR1", factor * S.T @ S, moments


def _adjusted(
    D: Array, e: Array, U: Array, groups: Indices, weights: Array | None
) -> tuple[Array, Moments | None]:
    """CR2, where U is an orthonormal basis of the weighted design."""
    K = -np.eye(U.shape[1])
    if weights is not None:
        root = np.sqrt(weights)[:, None]
        K = np.block([[(U.T * weights) @ U, K], [K, 0 * K]])
        U, D, e = np.hstack([U / root, U * root]), D * root, e / root[:, 0]
    affordable = 0 < (groups.max() + 1) * U.shape[1] * D.shape[1] <= MOST_CELLS
    sums, own, shared = [], [], []
    for rows in _by_size(groups):
        A = _whitened(U[rows], K, D[rows])
        sums.append((e[rows][:, None] @ A)[:, 0])
        if affordable:
            own.append(A.mT @ A)
            shared.append(U[rows].mT @ A)
    S = np.concatenate(sums)
    return S.T @ S, Moments(
        np.concatenate(own), np.concatenate(shared), K, D.T @ D
    ) if affordable else None
