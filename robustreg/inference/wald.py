"""Standard errors and F tests of linear combinations, from a fit's error matrix."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np
import pandas as pd
from scipy import linalg, special

from robustreg.estimators.scaling import standardise
from robustreg.inference.coding import Coding
from robustreg.reduction.principal import principal_axes, row_blocks
from robustreg.solvers.arrays import Array, Indices, Mask

_ALIASED = 1e-6  # the share of a combination that may lie outside the span of the data


def check_level(level: float) -> None:
    if not (isinstance(level, Real) and 0.5 <= level < 1):
        raise ValueError(
            f"level is the coverage, at least 0.5 and below 1, such as 0.95; got {level!r}."
        )


def reaching(values: Array, centre: Array, half: Array) -> tuple[Array, Array]:
    """The limits `half` away from `centre`, stretched where needed to hold the `values`."""
    return np.minimum(centre - half, values), np.maximum(centre + half, values)


class Span:
    """The centre and spread of X's columns, and the directions in which its rows vary."""

    def __init__(self, X: Array, w: Array) -> None:
        units, Z, _ = standardise(X, np.zeros(len(X)), w, True, True)
        self.centre = units.x_mean
        self.spread = np.where(np.isfinite(units.x_scale), units.x_scale, 1.0)
        self.variances, self.axes = principal_axes(Z, w)

    @property
    def rank(self) -> int:
        return self.axes.shape[1]

    @cached_property
    def aliased(self) -> Mask:
        """The columns whose slopes the data do not determine."""
        return np.einsum("ij,ij->i", self.axes, self.axes) < 1 - _ALIASED**2

    def determines(self, rows: Array) -> Mask:
        """Whether the data determine each combination of standardised slopes."""
        if not self.aliased.any():
            return np.ones(len(rows), dtype=bool)
        outside = np.linalg.norm(rows - rows @ self.axes @ self.axes.T, axis=1)
        return outside <= _ALIASED * np.maximum(np.linalg.norm(rows, axis=1), 1e-3)

    def combinations(self, columns: Indices) -> Array:
        """Orthonormal rows that span the determined combinations of these slopes alone."""
        part = self.axes[columns]
        shares, vectors = np.linalg.eigh(part @ part.T)
        return vectors[:, shares > 1 - _ALIASED**2].T


@dataclass(frozen=True)
class Errors:
    """The mean at the centre of X and the standardised slopes, with their error matrix.

    In these coordinates nothing cancels, however far from zero the predictors lie. `scale` is the
    SD of a new response about its mean, and `df` the degrees of freedom of t. `lost` marks slopes
    that only outliers determine, `reason` says why the matrix is NaN, and `limits` is a method's
    own rule for prediction intervals. If `estimate` has had its shrinkage undone, `shrunk` holds
    the errors of the fit itself.
    """

    span: Span
    estimate: Array
    matrix: Array
    df: float
    scale: float
    lost: Mask
    reason: str = ""
    limits: Callable[[Array, float], tuple[Array, Array]] | None = None
    shrunk: "Errors | None" = None

    def tested(self, L: Array, values: Array) -> Array:
        """The fit's `values` of these combinations, as they are under `estimate`."""
        if self.shrunk is None:
            return values
        return values + self.standardised(L) @ (self.estimate - self.shrunk.estimate)

    def _determines(self, A: Array) -> Mask:
        return self.span.determines(A[:, 1:]) & ~A[:, 1:][:, self.lost].any(axis=1)

    def bounds(self, X: Array, mean: Array, level: float, new: bool) -> tuple[Array, Array]:
        """Limits at each row of X, for the mean or for a `new` response."""
        if self.shrunk:
            return self.shrunk.bounds(X, mean, level, new)
        if new and self.limits:
            return self.limits(X, level)
        parts = [self.se(np.insert(X[rows], 0, 1.0, axis=1)) for rows in row_blocks(X)]
        half = self.multiplier(level) * np.hypot(np.concatenate([[], *parts]), new * self.scale)
        return mean - half, mean + half

    def standardised(self, L: Array) -> Array:
        """Combinations of the intercept and the slopes, as combinations of `estimate`."""
        slopes = (L[:, 1:] - L[:, :1] * self.span.centre) / self.span.spread
        return np.column_stack([L[:, 0], slopes])

    def covariance(self, L: Array) -> Array:
        A = self.standardised(L)
        known = np.where(self._determines(A), 1.0, np.nan)
        return A @ self.matrix @ A.T * known * known[:, None]

    def se(self, L: Array) -> Array:
        """Standard errors of the combinations; NaN where the data do not determine one."""
        A = self.standardised(L)
        variances = np.maximum(np.einsum("ij,ij->i", A @ self.matrix, A), 0)
        return np.where(self._determines(A), np.sqrt(variances), np.nan)

    def multiplier(self, level: float) -> float:
        check_level(level)
        return float(special.stdtrit(self.df, (1 + level) / 2))

    def pvalue(self, F: Array | float, df: Array | float = 1) -> Array:
        return special.fdtrc(df, self.df, F)

    def joint(self, columns: Sequence[int]) -> Array:
        """Wald's statistic for these slopes being 0, and the number of constraints."""
        chosen = np.asarray(columns, dtype=np.intp)
        b, V = self.estimate[chosen + 1], self.matrix[np.ix_(chosen + 1, chosen + 1)]
        if self.span.aliased[chosen].any():
            A = self.span.combinations(chosen)
            b, V = A @ b, A @ V @ A.T
        return np.array([np.nan if self.lost[chosen].any() else quadratic(b, V), len(b)])

    def anova(self, coding: Coding, sequential: bool) -> pd.DataFrame:
        """Each term, tested on top of the earlier ones or of all those that do not contain it."""
        columns = {label: range(part.start, part.stop) for label, part in coding.terms.items()}
        if sequential:
            tests = self._sequential(list(columns.values()))
        else:
            sets = {label: set(term) for label, term in coding.variables.items()}
            wider = [label for label in sets if len(sets[label]) > 1]
            tests = []
            for label, own in columns.items():
                above = [j for other in wider if sets[label] < sets[other] for j in columns[other]]
                tests.append(self.joint([*own, *above]) - self.joint(above))
        statistic, df = np.transpose(tests)
        F = np.maximum(statistic, 0) / np.where(df > 0, df, np.nan)
        table = {"df": df.astype(int), "F": F, "pvalue": self.pvalue(F, df)}
        return pd.DataFrame(table, index=list(columns))

    def _sequential(self, terms: list[range]) -> list[Array]:
        p = len(self.estimate) - 1
        if self.span.aliased.any() or self.lost.any():
            tails = [self.joint(range(start, p)) for start in [*(t.start for t in terms), p]]
            return list(-np.diff(tails, axis=0))
        # One factorisation, from the last slope back, gives the tests of all the tails.
        root = np.linalg.cholesky(self.matrix[:0:-1, :0:-1])
        parts = linalg.solve_triangular(root, self.estimate[:0:-1], lower=True)[::-1] ** 2
        return [np.array([parts[term].sum(), len(term)]) for term in terms]


def quadratic(b: Array, V: Array) -> float:
    """b' V^-1 b; NaN if there is no V."""
    if not len(b):
        return 0.0
    sd = np.sqrt(np.diag(V))
    if not (sd > 0).all():
        return np.nan
    return float(b / sd @ np.linalg.solve(V / sd / sd[:, None], b / sd))
