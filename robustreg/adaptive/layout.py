"""The default estimator's working design, and the way back to the units of the data."""

import numpy as np

from robustreg.data.model import ModelData
from robustreg.data.roles import Roles, guess_roles
from robustreg.numerics.arrays import Array, Indices, Mask
from robustreg.numerics.linalg import principal_axes, row_blocks, with_ones
from robustreg.robust.constants import MOST_FREE
from robustreg.robust.subsets import NULL
from robustreg.robust.ties import coded, scale_floor, tied_share
from robustreg.robust.trimmed import REACH, robust_scaling

_ROUNDING = 4 * float(np.finfo(np.float64).eps)


class Layout:
    """Distinct rows, standardised and arranged as `D` = [ones, factors, other columns, response].

    Dummies are replaced by an orthonormal basis of their span, so that nothing depends on how a
    factor is coded. Constant columns are left out. Without an intercept nothing is centred, and the
    first column is 0.

    Attributes
    ----------
    n_levels, n_free
        The first `n_levels` columns span the factors, and the first `n_free` are never shrunk.
    plain, continuous
        The columns that no coding changes; the same without the response and heavily tied columns.
    coded, miscoded
        The rows with a missing-value code in the response, or in a heavily tied column.
    rounding, floor, tied
        The response's rounding error, the least scale to judge it by, and its `tied_share`.
    """

    def __init__(self, data: ModelData, rows: Indices, w: Array) -> None:
        """From these `rows` of the data, with the frequencies `w`."""
        X, y, roles, intercept = data.X, data.y[rows], data.roles, data.intercept
        D = np.empty((len(rows), X.shape[1] + 2))
        for block in row_blocks(D):
            D[block, 0], D[block, 1:-1], D[block, -1] = 1.0, X.take(rows[block], axis=0), y[block]
        D, centre, spread, continuous = robust_scaling(D, w, overwrite=True)
        tied = ~continuous[1:-1]

        def without_codes(j: int, values: Array) -> Mask:
            """Standardise column j by its other values, since codes set the spread of tied ones."""
            if (codes := coded(values, w)).any():
                centre[[j]], spread[[j]] = robust_scaling(values[~codes, None], w[~codes])[1:3]
                D[:, j] = ((values - centre[j]) / spread[j]).clip(-REACH, REACH)
            return codes

        self.coded, self.miscoded = without_codes(-1, y), np.zeros(len(y), dtype=bool)
        self.coded |= np.abs(D[:, -1]) == REACH
        for j in np.flatnonzero(
            tied & ~(roles.dummies | roles.products) if roles else tied
        ).tolist():
            self.miscoded |= without_codes(j + 1, X[rows, j])
        real = D[:, -1][~self.coded], w[~self.coded]
        self.rounding = NULL + _ROUNDING * abs(centre[-1] / spread[-1])
        self.floor, self.tied = max(scale_floor(*real), self.rounding), tied_share(*real)
        if roles is None and tied.any():
            roles = guess_roles(D[:, 1:-1], tied)
        self.intercept = intercept
        self._middle: Array = np.zeros(len(centre))
        if not intercept:
            constant = (spread == np.inf) & (centre != 0)
            spread[constant] = np.abs(centre[constant])
            self._middle, centre = centre / spread, np.zeros(len(centre))
            D += self._middle
            if roles and constant[1:-1].any():
                roles = roles._replace(dummies=roles.dummies | constant[1:-1])
        D[:, 0] = intercept
        self.centre, self.spread = centre[1:-1], spread[1:-1]
        self.y_centre, self.y_unit = centre[-1], spread[-1] if spread[-1] < np.inf else 0.0
        self.order, self.mixing = np.arange(X.shape[1]), np.zeros((0, 0))
        self.D, self.n_levels, self.n_free = D, 1, 1
        self.plain = np.arange(len(centre)) > 0
        if roles and (tied.any() or roles.dummies.any()):
            continuous = continuous[self._gather_factors(roles, w)]
        self.continuous = self.plain & continuous
        self.continuous[-1] = False

    def _gather_factors(self, roles: Roles, w: Array) -> Indices:
        """Put the free columns first; returns the old position of each, and 0 for the levels."""
        Z, varies = self.D[:, 1:-1], self.spread < np.inf
        dummies, products, parents = (role & varies for role in roles)
        if (dummies | parents).sum() > MOST_FREE * len(Z):
            products[:] = parents[:] = False
            dummies &= dummies.sum() <= MOST_FREE * len(Z)
        kinds = np.select([dummies, products | parents, varies], [0, 1, 2], 3)
        self.order = kinds.argsort(kind="stable")[: varies.sum()]
        mean: Array = np.dot(w, Z[:, dummies]) / w.sum() * self.intercept
        self.centre[dummies] += mean * self.spread[dummies]
        block = Z[:, dummies] - mean
        variances, axes = principal_axes(block, w)
        self.mixing = axes / np.sqrt(variances)
        self.n_levels = 1 + len(variances)
        self.n_free = self.n_levels + int((kinds == 1).sum())
        old: Indices = np.r_[np.zeros(self.n_levels, np.intp), 1 + self.order[dummies.sum() :], -1]
        self.D = np.ascontiguousarray(self.D[:, old])
        self.D[:, 1 : self.n_levels] = block @ self.mixing
        self.plain, self._middle = np.r_[False, ~products, True][old], self._middle[old]
        return old

    def points(self, columns: Mask, rows: Indices | slice = slice(None)) -> Array:
        """Some columns of D, centred at their medians, for distances between rows."""
        at = np.flatnonzero(columns)
        adjacent = len(at) and at[-1] - at[0] < len(at)  # then they need no copy
        points = self.D[rows][:, slice(at[0], at[-1] + 1) if adjacent else at]
        return points if self.intercept else points - self._middle[columns]

    def arrange(self, X: Array) -> Array:
        """New rows as rows of D, with a response of 0."""
        Z, k = ((X - self.centre) / self.spread)[:, self.order], len(self.mixing)
        D = with_ones(Z[:, :k] @ self.mixing, Z[:, k:], np.zeros(len(X)))
        D[:, 0] = self.intercept
        return D

    def lift(self, directions: Array, origin: Array | float = 0.0) -> Array:
        """Changes in the coefficients of D (along the first axis) as changes in the user's.

        The first entry is the change in the fit at `origin`; at 0 that is the intercept.
        """
        k = self.n_levels
        lifted = np.zeros((1 + len(self.centre), *directions.shape[1:]))
        lifted[1 + self.order] = np.concatenate([self.mixing @ directions[1:k], directions[k:]])
        lifted[1:] = (lifted[1:].T / self.spread).T
        lifted[0] = self.intercept * directions[0] + (origin - self.centre) @ lifted[1:]
        return lifted * self.y_unit

    def coefficients(self, theta: Array, origin: Array | float = 0.0) -> Array:
        """The fit at `origin` and the slopes, in the units of the data."""
        lifted = self.lift(theta, origin)
        lifted[0] += self.y_centre
        return lifted
