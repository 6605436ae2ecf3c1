"""The adaptive estimator's working design, and the way back to the units of the data."""

import numpy as np

from robustreg.adaptive.remote import coded
from robustreg.data.roles import Roles, guess_roles
from robustreg.numerics.arrays import Array, Mask
from robustreg.numerics.linalg import principal_axes, with_ones
from robustreg.robust.trimmed import REACH, robust_scaling


class Layout:
    """Distinct rows, standardised and arranged as `D` = [ones, factors, other columns, response].

    The first `n_free` columns are never shrunk. Dummies are replaced by an orthonormal basis of
    their span, and distances between rows use only `plain` (columns of D, the response last) or
    `continuous` (the same without the response and heavily tied columns). So nothing depends on
    how a factor is coded. Constant columns are left out.
    `coded` marks the responses that look like missing
    values, and `miscoded` the rows with such a value in a heavily tied column.
    """

    def __init__(self, X: Array, y: Array, w: Array, roles: Roles | None) -> None:
        D, centre, spread, continuous = robust_scaling(with_ones(X, y), w)
        D[:, 0], tied = 1.0, ~continuous[1:-1]

        def without_codes(j: int, values: Array) -> Mask:
            """Standardise column j by its other values, since codes set the spread of tied ones."""
            if (codes := coded(values, w)).any():
                centre[[j]], spread[[j]] = robust_scaling(values[~codes, None], w[~codes])[1:3]
                D[:, j] = ((values - centre[j]) / spread[j]).clip(-REACH, REACH)
            return codes

        self.coded, self.miscoded = without_codes(-1, y), np.zeros(len(y), dtype=bool)
        for j in np.flatnonzero(
            tied & ~(roles.dummies | roles.products) if roles else tied
        ).tolist():
            self.miscoded |= without_codes(j + 1, X[:, j])
        self.centre, self.spread, varies = centre[1:-1], spread[1:-1], spread[1:-1] < np.inf
        self.y_centre, self.y_unit = centre[-1], spread[-1] if spread[-1] < np.inf else 0.0
        self.order, self.mixing, self.n_free = np.arange(X.shape[1]), np.zeros((0, 0)), 1
        plain = np.ones(len(centre), dtype=bool)
        if tied.any() or (roles and roles.dummies.any()):
            Z = D[:, 1:-1]
            dummies, products, parents = (role & varies for role in roles or guess_roles(Z, tied))
            if (dummies | parents).sum() > 0.8 * len(y):  # too many to leave unshrunken
                products[:] = parents[:] = False
                dummies &= dummies.sum() <= 0.8 * len(y)
            plain[1:-1] = ~(dummies | products)
            kinds = np.select([dummies, products | parents, varies], [0, 1, 2], 3)
            self.order = kinds.argsort(kind="stable")[: varies.sum()]
            mean = w @ Z[:, dummies] / w.sum()
            self.centre[dummies] += mean * self.spread[dummies]
            block = Z[:, dummies] - mean
            variances, axes = principal_axes(block, w)
            self.mixing = axes / np.sqrt(variances)
            rest = np.r_[1 + self.order[dummies.sum() :], -1]
            D = with_ones(block @ self.mixing, D[:, rest])
            lead = np.zeros(1 + len(variances), dtype=bool)
            plain, continuous = np.r_[lead, plain[rest]], np.r_[lead, continuous[rest]]
            self.n_free = len(lead) + int((kinds == 1).sum())
        plain[0] = continuous[-1] = False
        self.D, self.plain, self.continuous = D, plain, plain & continuous

    def arrange(self, X: Array) -> Array:
        """New rows as rows of D, with a response of 0."""
        Z, k = ((X - self.centre) / self.spread)[:, self.order], len(self.mixing)
        return with_ones(Z[:, :k] @ self.mixing, Z[:, k:], np.zeros(len(X)))

    def lift(self, directions: Array, origin: Array | float = 0.0) -> Array:
        """Changes in the coefficients of D (along the first axis) as changes in the user's.

        The first entry is the change in the fit at `origin`; at 0 that is the intercept.
        """
        k = 1 + self.mixing.shape[1]
        lifted = np.zeros((1 + len(self.centre), *directions.shape[1:]))
        lifted[1 + self.order] = np.concatenate([self.mixing @ directions[1:k], directions[k:]])
        lifted[1:] = (lifted[1:].T / self.spread).T
        lifted[0] = directions[0] + (origin - self.centre) @ lifted[1:]
        return lifted * self.y_unit

    def coefficients(self, theta: Array, origin: Array | float = 0.0) -> Array:
        """The fit at `origin` and the slopes, in the units of the data."""
        lifted = self.lift(theta, origin)
        lifted[0] += self.y_centre
        return lifted
