"""Standard errors and F tests of linear combinations, from a fit's error matrix."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np
from scipy import special

from robustreg.data.model import ModelData
from robustreg.fits import Fit, Scores
from robustreg.inference.covariance import error_matrix
from robustreg.numerics.arrays import Array
from robustreg.numerics.linalg import row_blocks, with_ones
from robustreg.numerics.scaling import Span


def check_level(level: float) -> None:
    if not (isinstance(level, Real) and 0.5 <= level < 1):
        raise ValueError(
            f"level is the coverage, at least 0.5 and below 1, such as 0.95; got {level!r}."
        )


@dataclass(frozen=True)
class Errors:
    """The errors of a linear fit, for summaries, tests, predictions and studies alike.

    A combination L weighs the intercept, then the slopes. Tests rest on the unshrunken fit, where
    the method has one.
    """

    fit: Fit
    scores: Scores
    data: ModelData

    @property
    def df(self) -> float:
        return self.scores.df

    @cached_property
    def tested(self) -> Fit:
        return self.fit.unshrunk() if self.fit.unshrunk and not self.scores.reason else self.fit

    @cached_property
    def matrix(self) -> Array:
        return error_matrix(self.tested, self.scores, self.data, self.scores.meat)

    @cached_property
    def span(self) -> Span | None:
        """That of the rows with any weight, unless they determine every coefficient."""
        bread, w = self.scores.bread, self.data.frequencies * self.scores.weights
        return None if len(bread) == len(bread.T) else Span(self.data.X, w)

    def centred(self, L: Array) -> Array:
        """The combinations, as weights on the fit at the scores' origin and on the slopes."""
        return L - L[:, :1] * np.r_[0.0, self.scores.origin]

    def coordinates(self, L: Array) -> Array:
        """The combinations in the coordinates of `matrix`; NaN where the data leave one open."""
        C = self.centred(L) @ self.scores.bread
        if self.span:
            C[~self.span.determines(L)] = np.nan
        return C

    def covariance(self, L: Array) -> Array:
        if self.scores.reason:
            return np.full((len(L), len(L)), np.nan)
        C = self.coordinates(L)
        return C @ self.matrix @ C.T

    def se(self, L: Array, matrix: Array | None = None) -> Array:
        if self.scores.reason:
            return np.full(len(L), np.nan)
        C = self.coordinates(L)
        squares = np.einsum("ij,ij->i", C @ (self.matrix if matrix is None else matrix), C)
        return np.sqrt(np.maximum(squares, 0))

    def table(self, L: Array, level: float, targets: Array | float = 0.0) -> dict[str, Array]:
        """L params - targets, with t tests and intervals, stretched to hold the estimates."""
        values, centre = (L @ fit.coefficients - targets for fit in (self.fit, self.tested))
        return self._table(values, centre, self.se(L), level)

    def coefficients(self, level: float) -> dict[str, Array]:
        """The `table` of the intercept and the slopes."""
        return self._table(self.fit.coefficients, self.tested.coefficients, self._own_se, level)

    @cached_property
    def _own_se(self) -> Array:
        return self.se(np.eye(len(self.scores.estimate)))

    def _table(self, values: Array, centre: Array, se: Array, level: float) -> dict[str, Array]:
        t, half = centre / np.where(se > 0, se, np.nan), self.multiplier(level) * se
        table = {"estimate": values} | ({} if self.tested is self.fit else {"unshrunk": centre})
        table |= {"se": se, "t": t, "pvalue": special.fdtrc(1, self.df, t * t)}
        lower, upper = np.minimum(centre - half, values), np.maximum(centre + half, values)
        return table | {"lower": lower, "upper": upper}

    def multiplier(self, level: float) -> float:
        check_level(level)
        return float(special.stdtrit(self.df, (1 + level) / 2))

    def wald(self, L: Array, targets: Array | float = 0.0) -> float:
        """Wald's statistic for independent constraints."""
        return quadratic(L @ self.tested.coefficients - targets, self.covariance(L))

    @cached_property
    def _of_means(self) -> Array:
        return error_matrix(self.fit, self.scores, self.data, self.scores.meat)

    def bounds(self, X: Array, mean: Array, level: float, new: bool) -> tuple[Array, Array]:
        """Limits around the fit at each row of X, for the mean or for a `new` response."""
        scores = self.scores
        if scores.reason:  # the spread of the fit is then part of the reach
            se = mean - scores.estimate[0] - (X - scores.origin) @ scores.estimate[1:]
            se = se if new else se * np.nan
        else:
            parts = [self.se(with_ones(X[rows]), self._of_means) for rows in row_blocks(X)]
            se = np.concatenate([[], *parts])
        half = self.multiplier(level) * se
        below, above = scores.reach(X, None, level) if new else (0.0, 0.0)
        return mean - np.hypot(half, below), mean + np.hypot(half, above)


def quadratic(b: Array, V: Array) -> float:
    """b' V^-1 b; NaN if there is no V."""
    if not len(b):
        return 0.0
    sd = np.sqrt(np.diag(V))
    if not (sd > 0).all():
        return np.nan
    return float(b / sd @ np.linalg.solve(V / sd / sd[:, None], b / sd))
