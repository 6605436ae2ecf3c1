"""Standard errors and F tests of linear combinations, from a fit's error matrix."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real

import numpy as np
from scipy import sparse, special
from scipy.linalg import solve_triangular

from robustreg.data.model import ModelData
from robustreg.data.parameters import Parameters
from robustreg.fits import Fit, Scores
from robustreg.inference.covariance import Covariance, Root, error_matrix, independent, of_kind
from robustreg.numerics.arrays import Array
from robustreg.numerics.linalg import row_blocks
from robustreg.numerics.span import Span


def check_level(level: float) -> None:
    if not (isinstance(level, Real) and 0.5 <= level < 1):
        raise ValueError(
            f"level is the coverage, at least 0.5 and below 1, such as 0.95; got {level!r}."
        )


# The least share of a combination's variance that the residuals must show. They show nothing of
# what a single cluster determines.
SEEN = 0.9
_BLOCK_CELLS = 2_000_000


@dataclass(frozen=True)
class Errors:
    """The errors of a linear fit, for summaries, tests, predictions and studies alike.

    A combination L weighs the intercept, the slopes and, if it goes on, the effects of absorbed
    levels. Tests rest on the unshrunken fit, where the method has one. What the data leave open is
    NaN. So is what the clusters cannot show, unless `vcov` asks for a textbook formula.
    """

    fit: Fit
    scores: Scores
    data: ModelData
    vcov: str | None = None

    @cached_property
    def kind(self) -> Covariance:
        kind = of_kind(self.scores, self.data, self.fit, self.vcov)
        return replace(kind, note=f"{kind.note} {self.scores.note}".strip())

    @cached_property
    def tested(self) -> Fit:
        return self.fit.unshrunk() if self.fit.unshrunk and not self.scores.reason else self.fit

    @cached_property
    def matrix(self) -> Array:
        return error_matrix(self.tested, self.scores, self.data, self.kind.matrix)

    @cached_property
    def span(self) -> Span | None:
        """That of the rows with any weight, unless they determine every coefficient."""
        if self.fit.span or len(self.scores.bread) == len(self.scores.bread.T):
            return self.fit.span
        return self.data.span(self.data.frequencies * self.scores.weights)

    def coordinates(self, L: Array, bread: Array) -> tuple[Array, Array]:
        """The combinations in the coordinates of a `bread`, and their weights on the levels."""
        span, U = self.span, L[:, :0]
        if span and span.levels:
            slopes, own = span.split(L)
            C, U = slopes * span.spread @ bread[1:], span.levels.solve(own.T).T if own.size else U
        else:
            C = (L - L[:, :1] * np.r_[0.0, self.scores.origin]) @ bread
        if span:
            C[~span.determines(L)] = np.nan
        return C, U

    def _by_levels(self, C: Array, U: Array) -> tuple[Array, Array]:
        """A and B such that the covariance of the combinations is A B'."""
        if not U.size:
            return C @ self.matrix, C
        assert self.span and self.span.levels
        Z, root, v = self.span.levels.Z, np.sqrt(self.scores.weights), self.kind.variances
        if v is None:  # the levels' effects have errors only where rows are independent
            C = np.where(
                np.abs(U).max(axis=1, keepdims=True) * self.data.frequencies.sum() > 1e-9, np.nan, C
            )
            return C @ self.matrix, C
        u = self.data.frequencies * root * v
        cross, among = (
            Z.T @ (self.scores.design * u[:, None]),
            Z.T @ sparse.diags_array(u * root) @ Z,
        )
        return np.hstack([C @ self.matrix + U @ cross, C @ cross.T + U @ among]), np.hstack([C, U])

    def _freedom(self, C: Array) -> tuple[Array, Array]:
        """Each combination's degrees of freedom; and 1, or NaN if the clusters cannot show it."""
        df, seen, moments = np.full(len(C), self.kind.df), np.ones(len(C)), self.kind.moments
        if moments and len(C) * moments.cost(1) <= 100 * _BLOCK_CELLS:
            rows, step = (
                np.flatnonzero(np.abs(C).sum(axis=1) > 0),
                _BLOCK_CELLS // moments.cost(1) + 1,
            )
            for part in (rows[start : start + step] for start in range(0, len(rows), step)):
                df[part], seen[part] = moments(C[part, None])
        return df, np.where((seen < SEEN) & (self.vcov is None), np.nan, 1.0)

    def covariance(self, L: Array) -> Array:
        if self.scores.reason:
            return np.full((len(L), len(L)), np.nan)
        C, U = self.coordinates(L, self.scores.bread)
        (A, B), shown = self._by_levels(C, U), self._freedom(C)[1]
        return A @ B.T * shown * shown[:, None]

    def se_and_df(self, L: Array) -> tuple[Array, Array]:
        if self.scores.reason:
            return np.full(len(L), np.nan), np.full(len(L), np.nan)
        C, U = self.coordinates(L, self.scores.bread)
        (A, B), (df, shown) = self._by_levels(C, U), self._freedom(C)
        se = np.sqrt(np.maximum(np.einsum("ij,ij->i", A, B), 0)) * shown
        return se, np.where(np.isnan(se), np.nan, df)

    def of_parameters(self, shown: Parameters) -> tuple[Array, Array]:
        """`se_and_df` of the coefficients that a formula shows."""
        if self.scores.reason:
            return np.full(len(shown.names), np.nan), np.full(len(shown.names), np.nan)
        se, df = np.hstack([self.se_and_df(L) for L in shown.blocks()])
        return se, df

    def values(self, L: Array, fit: Fit) -> Array:
        return L @ fit.coefficients[: L.shape[1]]

    def table(self, L: Array, level: float, targets: Array | float = 0.0) -> dict[str, Array]:
        """L coefficients - targets, with t tests and intervals."""
        values, centre = (self.values(L, fit) - targets for fit in (self.fit, self.tested))
        return self.tests(values, centre, *self.se_and_df(L), level)

    def tests(
        self, values: Array, centre: Array, se: Array, df: Array, level: float
    ) -> dict[str, Array]:
        """Tests and intervals around `centre`, beside the estimates in `values`."""
        t, half = centre / np.where(se > 0, se, np.nan), multiplier(df, level) * se
        table = {"estimate": values} | ({} if self.tested is self.fit else {"unshrunk": centre})
        table |= {"se": se, "t": t} | (
            {"df": df} if not self.scores.reason and self.kind.moments else {}
        )
        lower, upper = centre - half, centre + half
        return table | {"pvalue": special.fdtrc(1, df, t * t), "lower": lower, "upper": upper}

    def joint(self, L: Array, targets: Array | float = 0.0) -> tuple[float, float]:
        """Wald's F for independent constraints, and its denominator's degrees of freedom.

        Both are NaN if the covariance has too few degrees of freedom for so many constraints.
        """
        q, df, moments = len(L), self.kind.df, self.kind.moments
        if (
            not q
            or np.isnan(V := self.covariance(L)).any()
            or (self.kind.variances is None and q > df)
        ):
            return np.nan, np.nan
        if moments:
            C = np.linalg.qr(self.coordinates(L, self.scores.bread)[0].T)[0].T
            exact = moments.cost(q) <= 10 * _BLOCK_CELLS
            df = float(moments(C[None])[0][0] if exact else 1 / np.mean(1 / self._freedom(C)[0]))
        left = df - (q - 1) * self.kind.hotelling
        if not left > 0:
            return np.nan, np.nan
        return quadratic(self.values(L, self.tested) - targets, V) / q * left / df, left

    def _root(self, kind: Covariance) -> Root:
        """That of the error matrix of the fit itself, shrunken or not."""
        return Root(error_matrix(self.fit, self.scores, self.data, kind.matrix))

    @cached_property
    def _own_root(self) -> Root:
        return self._root(self.kind)

    def _of_means(self, rows: ModelData, kind: Covariance, root: Root) -> tuple[Array, Array]:
        """The root mean squared error of the fit itself at these rows, and its freedom."""
        span, bread, parts = self.span, self.scores.bread, []
        if direct := not kind.moments and len(rows.X) > len(bread):  # one product for each row
            bread = root.after(bread)
        for block in row_blocks(rows.X) or [slice(0)]:
            X, levels = rows.X[block], np.zeros(1)
            if span and span.levels:
                codes = tuple(each[block] for each in rows.absorbed)
                X = X - span.centre - span.levels.indicators(codes) @ span.level_means * span.spread
                levels = span.levels.leverages(codes) * np.mean(
                    np.nan if kind.variances is None else kind.variances
                )
            if span:
                C = self.coordinates(np.insert(X, 0, not rows.absorbed, axis=1), bread)[0]
            else:
                C = (X - self.scores.origin) @ bread[1:]
                C += bread[0]
            df, shown = self._freedom(C) if kind.moments else (np.full(len(C), kind.df), 1.0)
            C = C if direct else root.after(C)
            parts.append([np.sqrt(np.einsum("ij,ij->i", C, C) + levels) * shown, df])
        se, df = np.hstack(parts)
        return se, df

    def bounds(self, rows: ModelData, mean: Array, level: float, new: bool) -> tuple[Array, Array]:
        """Limits around the fit at these rows, for the mean or for a `new` response."""
        scores = self.scores
        if scores.reason:  # the spread of the fit is then part of the reach
            gap = (
                self.fit.predict(rows.X)
                - scores.estimate[0]
                - (rows.X - scores.origin) @ scores.estimate[1:]
            )
            half = gap * (multiplier(scores.df, level) if new else np.nan)
        else:
            se, df = self._of_means(rows, self.kind, self._own_root)
            if new and np.isnan(se).any():  # a level within one cluster still has new responses
                kind = independent(scores, self.data, self.fit.classical)
                own = self._of_means(rows, kind, self._root(kind))
                se, df = np.where(np.isnan(se), own, [se, df])
            half = multiplier(df, level) * se
        below, above = scores.reach(rows.X, rows.weights, level) if new else (0.0, 0.0)
        return mean - np.hypot(half, below), mean + np.hypot(half, above)


def multiplier(df: Array | float, level: float) -> Array:
    """The half-width of an interval, in standard errors."""
    check_level(level)
    distinct, which = np.unique(df, return_inverse=True)
    return special.stdtrit(distinct, (1 + level) / 2)[which]


def quadratic(b: Array, V: Array) -> float:
    """b' V^-1 b; NaN if V is singular."""
    sd = np.sqrt(np.diag(V))
    if not (sd > 0).all():
        return np.nan
    try:
        root = np.linalg.cholesky(V / sd / sd[:, None])
    except np.linalg.LinAlgError:
        return np.nan
    return float(np.square(solve_triangular(root, b / sd, lower=True)).sum())
