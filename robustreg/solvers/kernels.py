"""Kernels, and their matrices in dense or low-rank form."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from scipy.linalg import blas, solve_triangular
from scipy.spatial.distance import cdist

from robustreg.solvers.arrays import Array, Indices
from robustreg.solvers.spaces import Space

KERNELS = ("linear", "rbf", "erbf", "poly")
EXACT = 1e-12  # a factor is exact when no diagonal entry misses more than this share
DENSE_ROWS = 5000  # above this many rows, the kernel matrix is never formed by default
MAX_CELLS = 5 * 10**8  # the largest factor or kernel matrix that may be asked for: 4 GB
_BLOCK_CELLS = 1 << 17


@dataclass(frozen=True, slots=True)
class Kernel:
    """exp(-gamma |a-b|^2) ("rbf"), exp(-gamma |a-b|) ("erbf") or (gamma a.b + 1)^degree."""

    name: str
    gamma: float
    degree: int = 3

    def __call__(self, A: Array, B: Array) -> Array:
        if self.name == "poly":
            return (self.gamma * (A @ B.T) + 1) ** self.degree
        if self.name == "erbf":
            K = cdist(A, B)
        elif min(*A.shape, len(B)) <= 8:
            K = cdist(A, B, "sqeuclidean")
        else:  # a matrix product is much faster in many dimensions
            centre = B.mean(axis=0)
            A, B = A - centre, B - centre
            K = A @ (-2 * B.T)
            K += np.einsum("ij,ij->i", A, A)[:, None]
            K += np.einsum("ij,ij->i", B, B)
        K *= -self.gamma
        # Entries below e^-50 change nothing, but their products would be slow subnormal numbers.
        return np.exp(np.clip(K, -50.0, 0.0, out=K), out=K)

    def diagonal(self, X: Array) -> Array:
        if self.name == "poly":
            return (self.gamma * np.einsum("ij,ij->i", X, X) + 1) ** self.degree
        return np.ones(len(X))

    def gram(self, X: Array) -> Array:
        """The symmetric matrix, of which only one triangle is evaluated."""
        K = np.empty((len(X), len(X)))
        step = 64 if len(X) < 1000 else 128
        for start in range(0, len(X), step):
            block = self(X[start : start + step], X[start:])
            K[start : start + step, start:], K[start:, start : start + step] = block, block.T
        np.fill_diagonal(K, self.diagonal(X))
        return K


@dataclass(slots=True)
class Expansion:
    """The function sum_j coef_j k(x, centre_j)."""

    kernel: Kernel
    centres: Array
    coef: Array

    def __call__(self, X: Array) -> Array:
        if not len(self.coef):
            return np.zeros(len(X))
        step = max(_BLOCK_CELLS // len(self.coef), 64)
        blocks = [X[start : start + step] for start in range(0, len(X), step)]
        return np.concatenate([self.kernel(rows, self.centres) @ self.coef for rows in blocks])


@dataclass(slots=True, kw_only=True)
class KernelSpace(Space):
    """The kernel matrix itself (`dense`), or a factor M'M of it that is exact on `centres`."""

    kernel: Kernel
    centres: Array
    triangle: Array = field(default_factory=lambda: np.empty((0, 0)))  # M's columns at the centres
    error: float = 0.0  # the share of the kernel's trace that the factor misses

    linear: ClassVar[bool] = False

    def embed(self, X: Array) -> Array:
        K = self.kernel(X, self.centres)
        return K if self.dense else blas.dtrsm(1.0, self.triangle, K.T, trans_a=1, overwrite_b=1).T

    def function(self, x: Array) -> Expansion:
        coef = x if self.dense else solve_triangular(self.triangle, x, check_finite=False)
        return Expansion(self.kernel, self.centres[coef != 0], coef[coef != 0])


def _pivoted_cholesky(
    kernel: Kernel, X: Array, limit: int, tol: float, give_up: bool
) -> tuple[Array, Indices, Array]:
    """A factor of at most `limit` rows, its pivots and the share missed on each diagonal entry.

    With `give_up`, it stops early if the pivots fall too slowly to reach `tol` within the limit.
    """
    diagonal = kernel.diagonal(X)
    missed = np.ones(len(X))
    M, pivots = np.empty((limit, len(X))), np.empty(limit, np.intp)
    left = diagonal.copy()
    # Far from the chosen pivots, rows tie at 1 but for rounding error; the first of them wins.
    preference = np.linspace(1 + 1e-9, 1, len(X))
    rank, review = 0, max(limit // 4, min(limit // 2, 20))
    while rank < limit:
        pivot = (left * preference).argmax()
        if missed.max() <= tol or (give_up and rank == review and missed.mean() > 0.01):
            break
        row = kernel(X[pivot : pivot + 1], X)[0]
        row -= M[:rank, pivot] @ M[:rank]
        np.divide(row, np.sqrt(left[pivot]), out=M[rank])
        left -= M[rank] ** 2
        np.divide(left, diagonal, out=missed)
        left[missed <= tol / 10] = 0
        pivots[rank] = pivot
        rank += 1
    return M[:rank], pivots[:rank], missed


def low_rank(
    kernel: Kernel, X: Array, limit: int, tol: float = EXACT, give_up: bool = False
) -> KernelSpace:
    """The factor of the least rank, up to `limit`, that meets the tolerance."""
    n, limit = len(X), min(limit, len(X))
    if n * limit > MAX_CELLS:
        raise MemoryError(
            f"A kernel of rank {limit:,} on {n:,} rows needs {8e-9 * n * limit:,.1f} GB, and the "
            f"limit is {8e-9 * MAX_CELLS:.0f} GB. Use max_rank={max(MAX_CELLS // n, 1)} or less."
        )
    # Each pivot costs a pass over the whole factor, so many pivots are chosen on a sample.
    stride, sampled = n // max(4 * limit, 2000), False
    if stride > 1 and limit > 64:
        M, pivots, _ = _pivoted_cholesky(kernel, X[::stride], limit, max(tol, 1e-8), False)
        sampled = len(pivots) > 64
    if not sampled:
        stride = 1
        M, pivots, missed = _pivoted_cholesky(kernel, X, limit, tol, give_up)
    space = KernelSpace(
        M, kernel=kernel, centres=X[pivots * stride], triangle=np.asfortranarray(M[:, pivots])
    )
    if sampled:
        space.M = np.empty((len(pivots), n))
        for start in range(0, n, 1024):
            space.M[:, start : start + 1024] = space.embed(X[start : start + 1024]).T
        missed = 1 - np.einsum("ij,ij->j", space.M, space.M) / kernel.diagonal(X)
    space.error = max(float(missed.mean()), 0.0) if missed.max() > EXACT else 0.0
    return space


def kernel_space(kernel: Kernel, X: Array, max_rank: int | None = None) -> KernelSpace:
    """The cheapest exact form of the kernel matrix or, for many rows, a capped factor.

    By default the rank is unlimited up to `DENSE_ROWS` rows. Beyond, it is at most 1,000, falling
    to 100 as the rows grow, so that the factor takes 400 MB up to 500,000 rows.
    """
    n = len(X)
    if max_rank is None and n > DENSE_ROWS:
        max_rank = min(max(5 * 10**7 // n, 100), 1000)
    if max_rank is not None and (max_rank < n or n * n > MAX_CELLS):
        return low_rank(kernel, X, max_rank)
    if n >= 32:
        space = low_rank(kernel, X, n // 4, give_up=True)
        if not space.error:
            return space
    return KernelSpace(kernel.gram(X), dense=True, kernel=kernel, centres=X)
