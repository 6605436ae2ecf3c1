"""Kernels, and their matrices in dense or low-rank form."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from scipy.linalg import blas, solve_triangular

from robustreg.numerics.arrays import Array, Indices
from robustreg.solvers import kernel_loops as loops
from robustreg.solvers.losses import TOL, Path, locate
from robustreg.solvers.newton import CAP_HI, CAP_LO, TUBE_HI, TUBE_LO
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

    @property
    def code(self) -> Array:
        """The kernel as the compiled loops take it."""
        return np.array([KERNELS.index(self.name), self.gamma, self.degree], dtype=np.float64)

    def prepare(self, X: Array, origin: Array) -> tuple[Array, Array]:
        """X's columns as rows, and its rows' squared lengths. Distances are taken from inner
        products, which are more accurate about an origin among the data."""
        columns = np.ascontiguousarray((X if self.name == "poly" else X - origin).T)
        return columns, np.einsum("ji,ji->i", columns, columns)

    def diagonal(self, lengths: Array) -> Array:
        """k(a, a) for points of these squared lengths."""
        poly = self.name == "poly"
        return (self.gamma * lengths + 1) ** self.degree if poly else np.ones(len(lengths))

    def __call__(self, A: Array, B: Array) -> Array:
        origin = B.mean(axis=0)
        (left, left_lengths), (right, lengths) = self.prepare(A, origin), self.prepare(B, origin)
        K = left.T @ right
        loops.from_products(self.code, K, left_lengths, lengths)
        return K


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class RelevanceKernel(Kernel):
    """An RBF kernel with a gamma and a strength for each column; see `relevance`."""

    name: str = "rbf"
    gamma: float = 1.0
    gammas: Array
    strengths: Array
    shares: Array  # of the function's prior variance

    @property
    def code(self) -> Array:
        return np.r_[loops.PRODUCT, 1.0, 0.0, self.strengths[self.strengths > 0]]

    def prepare(self, X: Array, origin: Array) -> tuple[Array, Array]:
        used = self.strengths > 0
        columns = (X[:, used] - origin[used]) * np.sqrt(self.gammas[used])
        return np.ascontiguousarray(columns.T), np.zeros(len(X))

    def __call__(self, A: Array, B: Array) -> Array:
        origin, K = B.mean(axis=0), np.empty((len(A), len(B)))
        loops.product_matrix(self.code, self.prepare(A, origin)[0], self.prepare(B, origin)[0], K)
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


def _for_loops(kernel: Kernel, X: Array) -> tuple[Array, Array, Array, Array]:
    columns, lengths = kernel.prepare(X, X.mean(axis=0))
    return kernel.code, columns, lengths, kernel.diagonal(lengths)


def _pivoted_cholesky(
    kernel: Kernel, X: Array, limit: int, tol: float, give_up: bool
) -> tuple[Array, Indices, Array]:
    """A factor of at most `limit` rows, its pivots and the share missed on each diagonal entry.

    With `give_up`, it stops early if the pivots fall too slowly to reach `tol` within the limit.
    """
    M, pivots, missed = np.empty((limit, len(X))), np.empty(limit, np.intp), np.ones(len(X))
    review = max(limit // 4, min(limit // 2, 20)) if give_up else -1
    rank = loops.pivoted_cholesky(*_for_loops(kernel, X), tol, review, M, pivots, missed)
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
        diagonal = kernel.diagonal(np.einsum("ij,ij->i", X, X))
        missed = 1 - np.einsum("ij,ij->j", space.M, space.M) / diagonal
    space.error = max(float(missed.mean()), 0.0) if missed.max() > EXACT else 0.0
    return space


def factored(kernel: Kernel, X: Array, max_rank: int | None = None) -> KernelSpace | None:
    """An exact low-rank factor or, for many rows, a capped one; None if the matrix is better.

    By default the rank is unlimited up to `DENSE_ROWS` rows. Beyond, it is at most 1,000, falling
    to 100 as the rows grow, so that the factor takes 400 MB up to 500,000 rows.
    """
    n = len(X)
    if max_rank is None and n > DENSE_ROWS:
        max_rank = min(max(5 * 10**7 // n, 100), 1000)
    if max_rank is not None and (max_rank < n or n * n > MAX_CELLS):
        return low_rank(kernel, X, max_rank)
    if n < 32:
        return None
    space = low_rank(kernel, X, n // 4, give_up=True)
    return None if space.error else space


def dense_space(kernel: Kernel, X: Array) -> KernelSpace:
    return KernelSpace(kernel(X, X), dense=True, kernel=kernel, centres=X)


def kernel_space(kernel: Kernel, X: Array, max_rank: int | None = None) -> KernelSpace:
    """The cheapest form of the kernel matrix."""
    return factored(kernel, X, max_rank) or dense_space(kernel, X)


def pair_descent(
    kernel: Kernel, X: Array, y: Array, w: Array, problem: Array
) -> tuple[KernelSpace, Path] | None:
    """Solve one SVR problem on a high-rank kernel by moving two multipliers at a time.

    It evaluates only the kernel rows that it needs and factorises nothing, so it beats Newton's
    method on well-conditioned problems. It gives up, with None, at about the cost of that method.
    """
    n, (centre, spread) = len(y), locate(y, resistant=True)
    if n > DENSE_ROWS:
        return None
    K, a = np.empty((n, n)), np.zeros(n)
    limits = problem[[TUBE_LO, TUBE_HI, CAP_LO, CAP_HI]]
    b, steps = loops.pair_descent(
        *_for_loops(kernel, X), y - centre, w, limits, TOL * spread, n * (20 + n // 60), K, a,
        np.empty((4, n)),
    )  # fmt: skip
    if steps < 0:
        return None
    space = KernelSpace(K[:0], dense=True, kernel=kernel, centres=X)
    return space, Path(a[None], np.array([b + centre]), steps)
