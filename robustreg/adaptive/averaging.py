"""Shrink a weighted least-squares fit by averaging over priors, each weighed by its evidence."""

from functools import cached_property, lru_cache
from math import log, pi, sqrt, tanh

import numpy as np
from scipy.linalg import lapack

from robustreg.adaptive.sparse import Sparse, sparse_posterior
from robustreg.numerics.arrays import Array, Indices
from robustreg.numerics.linalg import NULL, svd, triangle
from robustreg.robust import constants as c
from robustreg.robust.subsets import CANCELLED, cross_products

_POWERS = np.array(c.POWERS)[:, None]


@lru_cache(maxsize=64)
def _priors(rank: int) -> tuple[Array, Array, Array]:
    """For this rank: masks of the leading components, the shapes' log priors, and a unit grid."""
    counts, (smooth, leading, single, _) = np.arange(1, min(rank, 6)), c.ODDS
    powers = np.full(len(_POWERS), smooth / len(_POWERS))
    odds = np.r_[powers, leading * 0.25 ** (counts - 1), single / rank]
    grid = np.linspace(0, 1, min(20 + rank // 2, 100))
    masks = (np.arange(rank) < counts[:, None]).astype(np.float64)
    return masks, np.log(odds / len(grid))[:, None], grid


def _spectral(z: Array, e: Array, rss: float, n: float) -> tuple[float, Array, Array, float]:
    """Log evidence, the mean and variance of each component's factor, and the error variance.

    `z` holds the coordinates on the components of a response of length 1, and `e` their relative
    variances. A prior gives component j the signal-to-noise ratio S = g shape_j, and so the
    factor S / (1 + S).
    """
    masks, priors, grid = _priors(len(z))
    squares, spare = z * z, n - len(z)
    shapes = np.concatenate([e**_POWERS, masks * e, [squares >= squares.max() * (1 - 1e-9)]])
    shapes[:3] /= shapes[:3, -1:]
    span = 7 + log(n / max(rss, 1e-3 if spare < 1 else 1e-24))
    ratios = np.exp(span * grid - 2)[:, None] * shapes[:, None, :]
    rest = 1 / (ratios + 1)
    errors = rest @ squares + rss
    evidence = priors + (np.log(rest).sum(axis=2) - n * np.log(errors)) / 2
    if spare < c.SPARE * n:
        evidence[len(z) - rest.sum(axis=2) > (1 - c.SPARE) * n] = -1e300
    top = evidence.max()
    weights = np.exp(evidence - top).ravel()
    total = weights.sum()
    weights /= total
    rest = rest.reshape(-1, len(z))
    mean = weights @ rest
    spread = np.maximum(weights @ (rest * rest) - mean * mean, 0)
    return top + log(total), 1 - mean, spread, float(weights @ errors.ravel() / n)


def _compress(D: Array, u: Array) -> Array:
    """As few rows as have the cross-products of the weighted rows of D."""
    if np.count_nonzero(u) <= D.shape[1]:
        return D[u > 0] * np.sqrt(u[u > 0])[:, None]
    products = cross_products(D, u)
    absent = float(products[0, 0] == 0)  # the intercept's column, of a plane through the origin
    products[0, 0] += absent
    R, failed = lapack.dpotrf(products.T)
    if failed or (R.diagonal() ** 2 < CANCELLED * products.diagonal()).any():
        return triangle(D, u)
    R[0, 0] -= absent
    return R


def _components(Z: Array, y: Array, most: int) -> tuple[Array, Array, Array, Array]:
    """The lengths and axes of Z's components, at most `most`; y's coordinates, and its residuals.

    Where the smaller cross-product matrix is well conditioned, its eigenvectors are faster.
    """
    if (rank := min(most, Z.shape[1])) > 10:
        tall = len(Z) >= Z.shape[1]
        values, vectors = lapack.dsyevd((Z.T @ Z if tall else Z @ Z.T).T, overwrite_a=1)[:2]
        values, vectors = values[: -rank - 1 : -1], vectors[:, : -rank - 1 : -1]
        if values[-1] > CANCELLED * values[0]:
            s = np.sqrt(values)
            axes = np.ascontiguousarray(vectors) if tall else Z.T @ (vectors / s)
            z = y @ Z @ axes / s
            return s, axes, z, y - Z @ (axes @ (z / s))
    U, s, Vt = svd(Z)
    seen = s > NULL * s[:1]
    z = y @ U * seen
    return s[seen], Vt[seen].T, z[seen], y - U @ z


def _steadiness(Z: Array) -> Array:
    """The length to give each unit column: 1, or less if a few rows hold most of it.

    Among many columns, such spiky ones can patch any single error, and their next spike may be far
    higher. They are measured by the height of their spikes, not by their SD.
    """
    squares = Z * Z
    kurtosis = len(Z) * np.einsum("ij,ij->j", squares, squares)
    return np.sqrt(c.SPIKY / np.maximum(kurtosis, c.SPIKY))


class LeastSquares:
    """The last column of A on the `free` columns, and on the principal components of the `rest`.

    The rest are first adjusted for the free columns, by `projection`, and multiplied by `unit` to
    have length 1, or their `_steadiness` if A is wide. Their components have `axes` and `lengths`,
    and the response's coordinates on them are `z`. `free_root` makes the free columns orthonormal,
    but for `unseen` directions.
    """

    def __init__(self, A: Array, free: Indices, rest: Indices, mass: float) -> None:
        self.free, self.rest = free, rest
        norms = np.sqrt(np.einsum("ij,ij->j", A, A))
        sizes = np.maximum(norms[free], 10 * sqrt(mass))  # one size, unless a column is remote
        U, s, Vt = svd(A[:, free] / sizes)
        seen, axes = s > NULL, Vt.T / sizes[:, None]
        U, self.free_root, self.unseen = U[:, seen], axes[:, seen] / s[seen], axes[:, ~seen]
        self.log_det = float(np.log(s[seen]).sum() + np.log(sizes).sum())
        Z, y = A[:, rest], A[:, -1]
        overlap, y_overlap = U.T @ Z, y @ U
        self.projection, self.base = self.free_root @ overlap, self.free_root @ y_overlap
        Z, y = Z - U @ overlap, y - U @ y_overlap
        left = np.sqrt(np.einsum("ij,ij->j", Z, Z))
        self.unit = (left > NULL * (norms[rest] + 1e-3)) / np.maximum(left, 1e-13)
        Z *= self.unit
        if len(A) < A.shape[1]:
            lengths = _steadiness(Z)
            Z, self.unit = Z * lengths, self.unit * lengths
        self.lengths, self.axes, self.z, residuals = _components(Z, y, len(A) - U.shape[1])
        self.rss, self.total = float(residuals @ residuals), float(y @ y)
        self.slopes = self.axes @ (self.z / self.lengths)
        self.rank = self.free_root.shape[1] + len(self.z)

    def complete(self, slopes: Array) -> Array:
        """All coefficients, given the slopes of the scaled columns."""
        theta = np.empty(len(self.free) + len(self.rest))
        theta[self.rest] = slopes = slopes * self.unit
        theta[self.free] = self.base - self.projection @ slopes
        return theta

    def root(self) -> Array:
        """The coefficients of coordinates that are orthonormal: the free ones, then components."""
        k, root = self.free_root.shape[1], np.zeros((len(self.free) + len(self.rest), self.rank))
        root[self.rest, k:] = turn = self.axes / self.lengths * self.unit[:, None]
        root[self.free] = np.column_stack([self.free_root, -self.projection @ turn])
        return root


class ModelAverage:
    """The posterior of the coefficients of a design D whose last column is the response.

    The first `n_free` columns have a flat prior. `u` weighs the rows, `n` is their effective
    number, and `inflation` turns the weighted residual variance into that of the estimates.

    `theta` is the posterior mean and `unshrunk` least squares; `edf` and `rank` count the degrees
    of freedom of each. `cost` is minus the log marginal likelihood. The fit is `exact` if its
    residuals are within `rounding`. A `rough` one samples the sparse prior only briefly.
    """

    def __init__(
        self,
        D: Array,
        n_free: int,
        u: Array,
        n: float,
        inflation: float = 1.0,
        shrink: bool = True,
        rounding: float = 0.0,
        rough: bool = False,
    ) -> None:
        A, columns, mass = _compress(D, u), np.arange(D.shape[1] - 1), float(u.sum())
        self.fit = fit = LeastSquares(A, columns[:n_free], columns[n_free:], mass)
        self.rank, self.edf, self.df = fit.rank, float(fit.rank), n - fit.rank
        noise = rounding**2 * mass + 1e-27 * fit.total
        self.exact = fit.rss <= noise and (self.df > 0.5 or fit.total <= noise)
        self.theta = self.unshrunk = fit.complete(fit.slopes)
        if shrink and self.df >= 2 and not self.exact:
            variances = fit.axes**2 @ fit.lengths**-2 * (inflation * fit.rss / self.df)
            if (huge := fit.slopes**2 > c.OVERWHELMING**2 * variances).any():
                free = np.concatenate([fit.free, fit.rest[huge]])
                self.fit = fit = LeastSquares(A, free, fit.rest[~huge], mass)
        self._n, self._rss = max(self.df, 0) + len(fit.z), inflation * fit.rss
        variance = max(fit.total, 1e-300) / max(self._n, 1)
        self.cost = self._n * (log(2 * pi * variance) + 1) / 2 + fit.log_det
        # Over the error variance, the posterior covariance of the scaled slopes is `_along` the
        # axes and `_beyond` across them, mixed with the sparse prior's by its `_share`.
        self._along, self._beyond, self._share = fit.lengths**-2, 0.0, 0.0
        if shrink and fit.z.any() and not self.exact:
            self._shrink(rough)

    def sparse(self, sweeps: int) -> Sparse:
        """The posterior of the scaled slopes under the spike-and-slab prior alone."""
        fit = self.fit
        response = fit.z / sqrt(self._rss + fit.z @ fit.z)
        return sparse_posterior(fit.axes * fit.lengths, response, self._n, sweeps)

    def _shrink(self, rough: bool) -> None:
        fit, noise, rank = self.fit, self._along, len(self.fit.z)
        size = sqrt(self._rss + fit.z @ fit.z)
        z, rss = fit.z / size, self._rss / size**2
        evidence, factors, spread, variance = _spectral(z, noise[0] / noise, rss, self._n)
        slopes, used = fit.axes @ (factors * z / fit.lengths), factors.sum()
        self._along = noise * (factors + spread * z * z / variance)
        self._beyond = noise[-1] * factors[-1] / max(1 - factors[-1], 0.01)
        if rank > 2 and self._n > 3:
            least, sweeps = c.SWEEPS[0], min(c.SWEEPS[0] + 2 * rank, c.SWEEPS[1])
            sparse = self.sparse(least if rank > least else sweeps)
            if rank > least and not rough and sparse.evidence > evidence - c.HOPELESS:
                sparse = self.sparse(sweeps)
            self._sparse = sparse
            if self.df >= 2:  # columns that are exact combinations of others share out an effect
                sparse.mean = fit.axes @ (sparse.mean @ fit.axes)
            rival = sparse.evidence + log(c.ODDS[-1])
            self._share = share = (1 + tanh((rival - evidence) / 2)) / 2
            variance += share * (sparse.variance - variance)
            self._between = (sparse.mean - slopes) * sqrt(share * (1 - share) / variance)
            slopes += share * (sparse.mean - slopes)
            used += share * (sparse.used - used)
            evidence = float(np.logaddexp(evidence, rival))
        if self.df >= 2 and rank < c.FEW_SLOPES:
            # Directions with under about 1% of the leading variance stay shrunk.
            spanned = 1 / (1 + (0.01 * (noise / noise[0] - 1)) ** 2)
            back = (1 - ((rank - 1) / (c.FEW_SLOPES - 1)) ** 2) * spanned
            slopes += fit.axes @ (back * (z / fit.lengths - slopes @ fit.axes))
            used += back.mean() * (rank - used)
        self.theta, self.cost = fit.complete(size * slopes), self.cost - evidence
        self.edf = float(self.rank - rank + used)

    @cached_property
    def _among_few(self) -> tuple[Indices, Array]:
        return self._sparse.covariance()

    def leverages(self, D: Array) -> Array:
        """Posterior variance of the fit at each row, over the error variance."""
        fit, F = self.fit, D[:, self.fit.free]
        Z = D.take(fit.rest, axis=1)
        Z -= F @ fit.projection
        Z *= fit.unit
        scores = Z @ fit.axes
        h = np.square(scores, out=scores) @ self._along
        if scores.shape[1] < Z.shape[1]:
            h += self._beyond * np.maximum(np.einsum("ij,ij->i", Z, Z) - scores.sum(axis=1), 0)
        if self._share > 1e-3:
            picked, cov = self._among_few
            h += self._share * (np.einsum("ij,ij->i", Z[:, picked] @ cov, Z[:, picked]) - h)
            h += (Z @ self._between) ** 2
        h[(np.abs(F @ fit.unseen) > 1e-8).any(axis=1)] = 1e12  # a level that no weighted row has
        return h + ((F @ fit.free_root) ** 2).sum(axis=1)

    def held_out(self, D: Array, u: Array) -> Array:
        """Each row's prediction error had it been left out, in units of the errors' SD."""
        h = self.leverages(D)
        # A mixture of priors can put a leverage near 1, where the formula no longer holds.
        rest = np.maximum(1 - u * h, max(1 - self.edf / np.count_nonzero(u), c.SPARE) / 2)
        return (D[:, -1] - D[:, :-1] @ self.theta) / np.sqrt(rest * (rest + h))

    def posterior(self) -> Array:
        """The posterior covariance over the error variance, in the coordinates of `fit.root`."""
        fit, along = self.fit, np.diag(self._along)
        if self._share > 1e-3:
            (picked, cov), between = self._among_few, self._between @ fit.axes
            along += self._share * (fit.axes[picked].T @ cov @ fit.axes[picked] - along)
            along += np.outer(between, between)
        posterior, k = np.eye(fit.rank), fit.free_root.shape[1]
        posterior[k:, k:] = along * fit.lengths * fit.lengths[:, None]
        return posterior
