"""Shrink a weighted least-squares fit by averaging over priors, each weighed by its evidence."""

from functools import lru_cache
from math import lgamma, log

import numpy as np

from robustreg.reduction.principal import principal_axes
from robustreg.solvers.arrays import Array
from robustreg.solvers.sparse import average_subsets, shortlist

POWERS = np.array([0.0, 0.5, 1.0, 1.5, 2.0, 3.0])
P = dict(smooth=0.3, lead=0.3, spike=0.1, sparse=0.3, width=10)


@lru_cache(maxsize=64)
def _priors(rank: int) -> tuple[Array, Array, Array, Array]:
    """For this rank: masks of leading components, sizes of spikes, log priors and a unit grid."""
    leading, spikes = np.arange(1, min(rank, 7)), np.arange(1, min(rank, 3))
    ways = [lgamma(rank + 1) - lgamma(k + 1) - lgamma(rank - k + 1) for k in spikes]
    priors = np.concatenate(
        [
            np.full(len(POWERS), log(P["smooth"] / len(POWERS))),
            log(P["lead"]) - leading * log(2),
            log(P["spike"]) - spikes * log(2) - np.array(ways),
        ]
    )
    grid = np.linspace(0, 1, min(20 + rank // 2, 100))
    return 1.0 * (np.arange(rank) < leading[:, None]), spikes[:, None], priors[:, None], grid


def _spectral(z: Array, e: Array, rss: float, n: float) -> tuple[float, Array, Array, float]:
    """Log evidence, the mean and variance of each component's factor, and the error variance.

    `z` holds the response's coordinates on the components, and `e` their relative variances. A
    prior gives component j the signal-to-noise ratio S_j = g shape_j, and the factor S/(1 + S).
    """
    masks, spikes, priors, grid = _priors(len(z))
    squares = z * z
    places = (-squares).argsort().argsort()
    shapes = np.concatenate([e ** POWERS[:, None], masks * e, places < spikes])
    span = 7 + log(n / max(rss, 1e-3 if n - len(z) < 1 else 1e-24))
    ratios = np.exp(span * grid - 2)[:, None] * shapes[:, None, :] + 1
    rest = 1 / ratios
    errors = rest @ squares + rss
    evidence = priors - (np.log(ratios).sum(axis=2) + n * np.log(errors)) / 2
    if n - len(z) < 0.1 * n:  # a fit that all but interpolates leaves no way to judge the noise
        evidence[len(z) - rest.sum(axis=2) > 0.9 * n] = -1e300
    top = evidence.max()
    weights = np.exp(evidence - top).ravel()
    total = weights.sum()
    weights /= total
    rest = rest.reshape(-1, len(z))
    mean = weights @ rest
    spread = np.maximum(weights @ (rest * rest) - mean * mean, 0)
    return top + log(total / len(grid)), 1 - mean, spread, float(weights @ errors.ravel() / n)


class Average:
    """The posterior of the coefficients of a design D whose last column is the response.

    The first `n_free` columns have a flat prior. `u` weighs the rows, `n` is their effective
    number, and `inflation` turns the weighted residual variance into that of the estimates.
    `theta` is the posterior mean and `unshrunk` least squares; `edf` and `rank` count the degrees
    of freedom of each, and `variance` is that of an error of weight 1.
    """

    def __init__(
        self, D: Array, n_free: int, u: Array, n: float, inflation: float = 1.0, shrink: bool = True
    ) -> None:
        self.n_free, self.mass = n_free, u.sum()
        self.mean = u @ D / self.mass
        A = D[:, n_free:] - self.mean[n_free:]
        sd = np.sqrt(np.einsum("ij,ij,i->j", A, A, u))
        self.free_root = np.zeros((n_free - 1, 0))
        self.projection = np.zeros((n_free - 1, A.shape[1]))
        if n_free > 1:
            F = D[:, 1:n_free] - self.mean[1:n_free]
            variances, axes = principal_axes(F, u)
            self.free_root = axes / np.sqrt(variances * self.mass)
            basis = F @ self.free_root
            overlap = (basis.T * u) @ A
            self.projection = self.free_root @ overlap
            A -= basis @ overlap
        left = np.sqrt(np.einsum("ij,ij,i->j", A, A, u)) if n_free > 1 else sd
        self.unit = np.where(left > 1e-9 * sd + 1e-13, 1 / np.maximum(sd, 1e-13), 0.0)[:-1]
        Z, y = A[:, :-1], A[:, -1].copy()
        Z *= self.unit
        variances, self.axes = principal_axes(Z, u)
        self.lengths = np.sqrt(variances * self.mass)
        z, residuals = np.zeros(len(variances)), y
        for _ in range(1 if len(z) and variances[-1] > 1e-4 else 3):  # refine if ill-conditioned
            z += (u * residuals) @ Z @ self.axes / self.lengths
            residuals = y - Z @ (self.axes @ (z / self.lengths))
        self.rank = 1 + self.free_root.shape[1] + len(z)
        self.df = n - self.rank
        self.rss = float(u @ residuals**2)
        self.exact = self.rss < 1e-22 * self.mass and (self.df > 0.5 or not z.any())
        slopes = self.axes @ (z / self.lengths)
        self.theta = self.unshrunk = self._complete(slopes)
        self.edf, self.variance = float(self.rank), inflation * self.rss / max(self.df, 0.5)
        self.diagonal, self.beyond = 1 / self.lengths**2, 0.0
        self.columns, self.block = np.zeros(0, dtype=np.intp), np.zeros((0, 0))
        self.contrast = np.zeros(len(slopes))
        if shrink and z.any() and not self.exact:
            self._shrink(Z, y, u, z, inflation)

    def _shrink(self, Z: Array, y: Array, u: Array, z: Array, inflation: float) -> None:
        n, p = max(self.df, 0) + len(z), np.count_nonzero(self.unit)
        total = inflation * self.rss + z @ z
        size = np.sqrt(total)
        relative = (self.lengths / self.lengths[0]) ** 2
        evidence, factors, spread, variance = _spectral(
            z / size, relative, inflation * self.rss / total, n
        )
        slopes, used = self.axes @ (factors * z / self.lengths), factors.sum()
        self.diagonal *= factors + spread * z * z / (total * variance)
        self.beyond = factors[-1] / max(1 - factors[-1], 0.01) / self.lengths[-1] ** 2
        depth = int(min(p - 1, n / 2, 16))
        if depth > 0:
            self.columns = shortlist(Z, y, u, depth)
            roots = np.zeros((len(self.columns) + 1, len(z)))
            roots[:-1], roots[-1] = self.axes[self.columns] * self.lengths, z / size
            gram = roots @ roots.T
            gram[-1, -1] = 1.0
            rival, mean, moment = average_subsets(gram, float(n), float(p), depth, P["width"])
            share = (1 + np.tanh((rival + log(P["sparse"]) - evidence) / 2)) / 2
            variance += share * (mean[-2] - variance)
            used += share * (mean[-1] - used)
            gap = -slopes
            gap[self.columns] += size * mean[:-2]
            slopes = slopes + share * gap
            self.diagonal *= 1 - share
            self.beyond *= 1 - share
            self.block = (moment - np.outer(mean[:-2], mean[:-2])) * (share / variance)
            self.contrast = gap * np.sqrt(share * (1 - share) / (total * variance))
        self.theta, self.variance = self._complete(slopes), total * variance
        self.edf = float(self.rank - len(z) + used)

    def _complete(self, slopes: Array) -> Array:
        """All coefficients, given those of the unit-length shrunken columns."""
        signed = np.append(-slopes * self.unit, 1.0)
        theta = np.concatenate([[0.0], self.projection @ signed, -signed[:-1]])
        theta[0] = self.mean[-1] - self.mean[:-1] @ theta
        return theta

    def leverages(self, D: Array) -> Array:
        """Posterior variance of the fit at each row, over the error variance."""
        k = self.n_free
        F = D[:, 1:k] - self.mean[1:k]
        Z = (D[:, k:-1] - self.mean[k:-1] - F @ self.projection[:, :-1]) * self.unit
        scores, few = (Z @ self.axes) ** 2, Z[:, self.columns]
        h = scores @ self.diagonal + (Z @ self.contrast) ** 2 + 1 / self.mass
        h += np.einsum("ij,ij->i", few @ self.block, few) + ((F @ self.free_root) ** 2).sum(axis=1)
        if scores.shape[1] < Z.shape[1]:
            h += self.beyond * np.maximum(np.einsum("ij,ij->i", Z, Z) - scores.sum(axis=1), 0)
        if self.free_root.shape[1] < k - 1:  # a level that no weighted row has
            seen = np.linalg.qr(self.free_root)[0]
            h[((F - F @ seen @ seen.T) ** 2).sum(axis=1) > 1e-8] = 1e12
        return h

    def studentize(self, D: Array, u: Array) -> Array:
        """Each row's prediction error had it been left out, in units of the errors' SD."""
        h = self.leverages(D)
        rest = np.maximum(1 - u * h, 0.01)
        return (D[:, -1] - D[:, :-1] @ self.theta) / np.sqrt(rest * (rest + h))
