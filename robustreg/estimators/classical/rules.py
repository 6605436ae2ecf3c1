"""A regression in canonical form, and the published rules for k and d that read it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from robustreg.numerics.arrays import Array


@dataclass(frozen=True)
class Canonical:
    """A base fit on the principal axes of the centred and scaled predictors Z.

    Attributes
    ----------
    eigenvalues : array
        Those of Z'Z that are not 0, in falling order: the papers' lambda.
    coefficients : array
        The base fit's slopes on those axes: the papers' alpha.
    variance : float
        sigma^2, such that a coefficient's variance is about sigma^2 / lambda.
    n, p : float, int
        The numbers of rows and of eigenvalues.
    unit : float
        The sum of squares of a scaled column; 1 if the columns are not scaled.
    """

    eigenvalues: Array
    coefficients: Array
    variance: float
    n: float
    p: int
    unit: float

    @property
    def ratios(self) -> Array:
        """sigma^2 / alpha^2: the ridge constant of least squared error for each axis alone."""
        return self.variance / self.coefficients**2

    @property
    def explained(self) -> Array:
        """The regression sum of squares along each axis."""
        return self.eigenvalues * self.coefficients**2

    def squares_left(self, factors: Array) -> Array:
        """The residual sum of squares when the coefficients are multiplied by the factors."""
        return self.variance * (self.n - self.p - 1) + (1 - factors) ** 2 @ self.explained


Rule = Callable[[Canonical], float]


def _least_gcv(c: Canonical, factors: Callable[[Array, Array], Array]) -> float:
    """The k of least RSS / (n - trace)^2. As in MASS::lm.ridge, the intercept is not counted."""

    def criterion(log_k: Array) -> Array:
        shrunk = factors(c.eigenvalues, np.exp(log_k)[..., None])
        return c.squares_left(shrunk) / (c.n - shrunk.sum(axis=-1)) ** 2

    grid = np.linspace(np.log(c.eigenvalues[-1]) - 20, np.log(c.eigenvalues[0]) + 12, 300)
    best = int(criterion(grid)[1:-1].argmin()) + 1
    bounds = grid[best - 1], grid[best + 1]
    return float(np.exp(minimize_scalar(criterion, bounds=bounds, options={"xatol": 1e-7}).x))


def ridge_factors(eigenvalues: Array, k: Array | float) -> Array:
    return eigenvalues / (eigenvalues + k)


def liu_factors(eigenvalues: Array, d: Array | float) -> Array:
    return (eigenvalues + d) / (eigenvalues + 1)


def kibria_lukman_factors(eigenvalues: Array, k: Array | float) -> Array:
    return 2 * ridge_factors(eigenvalues, k) - 1


RIDGE_RULES: dict[str, Rule] = {
    "hk": lambda c: c.ratios.min(),
    "hkb": lambda c: c.p * c.variance / (c.coefficients**2).sum(),
    "lw": lambda c: c.p * c.variance * c.unit / c.explained.sum(),
    "mhkb": lambda c: max(c.p - 2, 0) * c.variance / (c.coefficients**2).sum(),
    "mlw": lambda c: max(c.p - 2, 0) * c.variance * c.unit / c.explained.sum(),
    "am": lambda c: c.ratios.mean(),
    "gm": lambda c: np.exp(np.log(c.ratios).mean()),
    "median": lambda c: float(np.median(c.ratios)),
    "gcv": lambda c: _least_gcv(c, ridge_factors),
}


def _best_for_each_axis(c: Canonical) -> Array:
    """Kibria and Lukman's k of least squared error, for each axis alone."""
    return c.variance / (2 * c.coefficients**2 + c.variance / c.eigenvalues)


KIBRIA_LUKMAN_RULES: dict[str, Rule] = {
    "min": lambda c: _best_for_each_axis(c).min(),
    "harmonic": lambda c: 1 / (1 / _best_for_each_axis(c)).mean(),
    **RIDGE_RULES,
    "gcv": lambda c: _least_gcv(c, kibria_lukman_factors),
}


def _liu_optimal(c: Canonical) -> float:
    squares, values = c.coefficients**2, c.eigenvalues
    gain = (squares - c.variance) / (values + 1) ** 2
    return float(gain.sum() / ((c.variance + c.explained) / (values * (values + 1) ** 2)).sum())


def _liu_unbiased(c: Canonical) -> float:
    noise = c.variance / (c.eigenvalues * (c.eigenvalues + 1))
    return float(1 - noise.sum() / ((c.coefficients / (c.eigenvalues + 1)) ** 2).sum())


def _liu_cl(c: Canonical) -> float:
    """The d of least Mallows' C_L, which is also that of least RSS / (n - 1 - trace)^2."""
    noise = c.variance / (c.eigenvalues + 1)
    return float(1 - noise.sum() / (c.explained / (c.eigenvalues + 1) ** 2).sum())


LIU_RULES: dict[str, Rule] = {
    "opt": _liu_optimal,
    "mm": _liu_unbiased,
    "cl": _liu_cl,
    "gcv": _liu_cl,
}
