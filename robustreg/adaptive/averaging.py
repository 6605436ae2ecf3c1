"""Shrink a weighted least-squares fit by averaging over priors, each weighed by its evidence."""

from functools import lru_cache
from math import log, sqrt, tanh

import numpy as np

from robustreg.adaptive.sparse import average_subsets, shortlist
from robustreg.numerics.arrays import Array
from robustreg.numerics.linalg import spectrum

# Signal in a component grows as this power of its variance: 0 is Zellner's prior, and 1 is ridge.
POWERS = np.array([-3.0, -1.5, -0.5, 0.0, 0.5, 1.0, 1.5, 2.0, 3.0])[:, None]
# Prior odds of the families: the powers; the leading components; any one component; few columns.
SMOOTH, LEADING, SINGLE, SPARSE = 0.45, 0.3, 0.05, 0.6
BEAM = 6
# Shrinkage is eased once it moves the slopes this many times as far (squared) as noise would.
GUARD = 1.5
# Few slopes say little about their prior, so this share of the shrinkage is given back, except
# along directions that hold under about 1% of the leading variance.
FEW_SLOPES = {1: 1.0, 2: 0.7, 3: 0.45, 4: 0.2}
# Half is given back at this F statistic too: huge slopes say nothing about the modest ones.
OVERWHELMING = 2000.0


@lru_cache(maxsize=64)
def _priors(rank: int) -> tuple[Array, Array, Array]:
    """For this rank: masks of the leading components, the shapes' log priors, and a unit grid."""
    counts = np.arange(1, min(rank, 6))
    odds = np.r_[
        np.full(len(POWERS), SMOOTH / len(POWERS)), LEADING * 0.25 ** (counts - 1), SINGLE / rank
    ]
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
    shapes = np.concatenate([e**POWERS, masks * e, [squares >= squares.max() * (1 - 1e-9)]])
    shapes[:3] /= shapes[:3, -1:]
    span = 7 + log(n / max(rss, 1e-3 if spare < 1 else 1e-24))
    ratios = np.exp(span * grid - 2)[:, None] * shapes[:, None, :]
    rest = 1 / (ratios + 1)
    errors = rest @ squares + rss
    evidence = priors + (np.log(rest).sum(axis=2) - n * np.log(errors)) / 2
    if spare < 0.1 * n:  # a fit that all but interpolates leaves no way to judge the noise
        evidence[len(z) - rest.sum(axis=2) > 0.9 * n] = -1e300
    top = evidence.max()
    weights = np.exp(evidence - top).ravel()
    total = weights.sum()
    weights /= total
    rest = rest.reshape(-1, len(z))
    mean = weights @ rest
    spread = np.maximum(weights @ (rest * rest) - mean * mean, 0)
    return top + log(total), 1 - mean, spread, float(weights @ errors.ravel() / n)


class ModelAverage:
    """The posterior of the coefficients of a design D whose last column is the response.

    The first `n_free` columns have a flat prior. The others are adjusted for them and scaled to
    length 1. `u` weighs the rows, `n` is their effective number, and `inflation` turns the weighted
    residual variance into that of the estimates.

    `theta` is the posterior mean and `unshrunk` least squares; `edf` and `rank` count the degrees
    of freedom of each. Over the error variance, the posterior covariance of the scaled slopes is
    the sum of `diagonal` along `axes`, `beyond` across them, `block` among `columns`, and the
    square of `contrast`.
    """

    def __init__(
        self, D: Array, n_free: int, u: Array, n: float, inflation: float = 1.0, shrink: bool = True
    ) -> None:
        self.n_free, self.mass = n_free, float(u.sum())
        self.mean = u @ D / self.mass
        A = D[:, n_free:] - self.mean[n_free:]
        sd = left = np.sqrt(np.einsum("ij,ij,i->j", A, A, u))
        self.free_root = np.zeros((n_free - 1, 0))
        self.projection = np.zeros((n_free - 1, A.shape[1]))
        if n_free > 1:
            F = D[:, 1:n_free] - self.mean[1:n_free]
            variances, axes = spectrum(F, u)
            self.free_root = (axes / np.sqrt(variances * self.mass))[:, variances > 1e-20]
            basis = F @ self.free_root
            overlap = (basis.T * u) @ A
            self.projection = self.free_root @ overlap
            A -= basis @ overlap
            left = np.sqrt(np.einsum("ij,ij,i->j", A, A, u))
        varies = left > 1e-9 * sd + 1e-13 * sqrt(self.mass)
        self.unit = (varies / np.maximum(sd, 1e-13))[:-1]
        Z, y = A[:, :-1], A[:, -1].copy()
        Z *= self.unit
        variances, self.axes = spectrum(Z, u, mixed_units=False)
        self.lengths = np.sqrt(variances * self.mass)
        z, residuals = np.zeros(len(variances)), y
        for _ in range(3 if len(z) and self.lengths[-1] < 0.03 else 1):  # iterative refinement
            z += (u * residuals) @ Z @ self.axes / self.lengths
            slopes = self.axes @ (z / self.lengths)
            residuals = y - Z @ slopes
        self.rank = 1 + self.free_root.shape[1] + len(z)
        self.df, self.rss = n - self.rank, float(u @ residuals**2)
        rounding = 1e-22 * self.mass + 1e-27 * sd[-1] ** 2
        self.exact = self.rss < rounding and (self.df > 0.5 or not varies[-1])
        self.theta = self.unshrunk = self._complete(slopes)
        self.edf, self.diagonal, self.beyond = float(self.rank), 1 / self.lengths**2, 0.0
        self.columns, self.block = np.zeros(0, dtype=np.intp), np.zeros((0, 0))
        self.contrast = np.zeros(len(slopes))
        if shrink and z.any() and not self.exact:
            self._shrink(Z, y, u, z, inflation * self.rss)

    def _shrink(self, Z: Array, y: Array, u: Array, z: Array, rss: float) -> None:
        n, p = max(self.df, 0) + len(z), int(np.count_nonzero(self.unit))
        size = sqrt(rss + z @ z)
        z, noise = z / size, self.diagonal
        evidence, factors, spread, variance = _spectral(z, noise[0] / noise, rss / size**2, n)
        slopes, used = self.axes @ (factors * z / self.lengths), factors.sum()
        self.diagonal = noise * (factors + spread * z * z / variance)
        self.beyond = noise[-1] * factors[-1] / max(1 - factors[-1], 0.01)
        depth = int(min(p - 1, n / 2, 16))
        if depth > 0:
            self.columns = shortlist(Z, y, u, depth)
            roots = np.concatenate([self.axes[self.columns] * self.lengths, [z]])
            gram = roots @ roots.T
            gram[-1, -1] = 1.0
            rival, mean, moment = average_subsets(gram, float(n), float(p), depth, BEAM)
            share = (1 + tanh((rival + log(SPARSE) - evidence) / 2)) / 2
            variance += share * (mean[-2] - variance)
            used += share * (mean[-1] - used)
            gap = -slopes
            gap[self.columns] += mean[:-2]
            slopes += share * gap
            self.diagonal *= 1 - share
            self.beyond *= 1 - share
            self.block = (moment - mean[:-2] * mean[:-2, None]) * (share / variance)
            self.contrast = gap * sqrt(share * (1 - share) / variance)
        if self.df >= 2:
            gap = z / self.lengths - slopes @ self.axes
            few, between = self.axes[self.columns], self.contrast @ self.axes
            left = self.diagonal.sum() + np.vdot(self.block @ few, few) + between @ between
            expected = variance * max(noise.sum() - left, 0)
            ease = max(1 - GUARD * expected / (float(gap @ gap) + 1e-300), 0) ** 2
            strength = (float(z @ z) / len(z) / variance / OVERWHELMING) ** 2
            back = max(FEW_SLOPES.get(len(z), 0.0), strength / (1 + strength))
            eased = ease + (1 - ease) * back * self._spanned()
            slopes += self.axes @ (eased * gap)
            used += eased.mean() * (len(z) - used)
        self.theta = self._complete(size * slopes)
        self.edf = float(self.rank - len(z) + used)

    def _spanned(self) -> Array:
        """Near 1 along the components that hold over 1% of the leading variance, else near 0."""
        return 1 / (0.99 + 0.01 * (self.lengths[:1] / self.lengths) ** 2)

    def _complete(self, slopes: Array) -> Array:
        """All coefficients, given the scaled slopes."""
        slopes = slopes * self.unit
        free = self.projection[:, -1] - self.projection[:, :-1] @ slopes
        theta = np.concatenate([[0.0], free, slopes])
        theta[0] = self.mean[-1] - self.mean[:-1] @ theta
        return theta

    def adjusted(self, D: Array) -> tuple[Array, Array]:
        """Rows of D as centred free columns, and as the other columns adjusted and scaled."""
        k = self.n_free
        F, Z = D[:, 1:k] - self.mean[1:k], D[:, k:-1] - self.mean[k:-1]
        if k > 1:
            Z -= F @ self.projection[:, :-1]
        Z *= self.unit
        return F, Z

    def leverages(self, D: Array, wary: bool = False) -> Array:
        """Posterior variance of the fit at each row, over the error variance.

        If `wary`, the prior is believed only in directions where the rows hardly vary.
        """
        F, Z = self.adjusted(D)
        scores, few = (Z @ self.axes) ** 2, Z[:, self.columns]
        h = scores @ self.diagonal + (Z @ self.contrast) ** 2
        h += np.einsum("ij,ij->i", few @ self.block, few)
        if wary:
            h = np.maximum(h, scores @ (self._spanned() / self.lengths**2))
        h += 1 / self.mass + ((F @ self.free_root) ** 2).sum(axis=1)
        if scores.shape[1] < Z.shape[1]:
            h += self.beyond * np.maximum(np.einsum("ij,ij->i", Z, Z) - scores.sum(axis=1), 0)
        if self.free_root.shape[1] < F.shape[1]:  # a level that no weighted row has
            seen = self.free_root / np.linalg.norm(self.free_root, axis=0)
            h[((F - F @ seen @ seen.T) ** 2).sum(axis=1) > 1e-8] = 1e12
        return h

    def studentize(self, D: Array, u: Array) -> Array:
        """Each row's prediction error had it been left out, in units of the errors' SD."""
        h = self.leverages(D)
        rest = np.maximum(1 - u * h, 0.01)
        return (D[:, -1] - D[:, :-1] @ self.theta) / np.sqrt(rest * (rest + h))

    def orthonormal(self, D: Array) -> tuple[Array, Array, Array]:
        """Coordinates in which least squares has unit covariance, over the error variance.

        Returns the rows of D in them, the coefficients of each coordinate, and the posterior
        covariance.
        """
        F, Z = self.adjusted(D)
        k, free = self.n_free, 1 + self.free_root.shape[1]
        turn, first = self.axes / self.lengths, 1 / sqrt(self.mass)
        basis = np.column_stack([np.full(len(D), first), F @ self.free_root, Z @ turn])
        root = np.zeros((D.shape[1] - 1, self.rank))
        root[k:, free:] = turn * self.unit[:, None]
        root[1:k] = -self.projection[:, :-1] @ root[k:]
        root[1:k, 1:free] = self.free_root
        root[0] = -self.mean[:-1] @ root
        root[0, 0] = first
        few, between = self.axes[self.columns], self.contrast @ self.axes
        along = np.diag(self.diagonal) + few.T @ self.block @ few + np.outer(between, between)
        posterior = np.eye(self.rank)
        posterior[free:, free:] = along * self.lengths * self.lengths[:, None]
        return basis, root, posterior
