"""The adaptive estimator's working design, and the way back to the units of the data."""

import numpy as np

from robustreg.reduction.principal import principal_axes
from robustreg.solvers.arrays import Array, Mask
from robustreg.solvers.concentration import REACH, standardize, with_ones
from robustreg.solvers.factors import factor_columns
from robustreg.solvers.remote import coded


class Layout:
    """Distinct rows, standardised and arranged as `D` = [ones, factors, other columns, response].

    The first `n_free` columns are never shrunk. Dummies are replaced by an orthonormal basis of
    their span, and distances between rows use only `plain` (columns of D, the response last) or
    `continuous` (the same without the response and heavily tied columns). So nothing depends on
    which level of a factor is the reference. `coded` marks the responses that look like missing
    values, and `miscoded` the rows with such a value in a heavily tied column.
    """

    def __init__(self, X: Array, y: Array, w: Array) -> None:
        D, centre, spread, continuous = standardize(with_ones(X, y), w)
        D[:, 0] = 1.0

        def without_codes(j: int, values: Array) -> Mask:
            """Standardise column j by its other values, since codes set the spread of tied ones."""
            if (codes := coded(values, w)).any():
                centre[[j]], spread[[j]] = standardize(values[~codes, None], w[~codes])[1:3]
                D[:, j] = ((values - centre[j]) / spread[j]).clip(-REACH, REACH)
            return codes

        self.coded, self.miscoded = without_codes(-1, y), np.zeros(len(y), dtype=bool)
        for j in np.flatnonzero(~continuous[1:-1]).tolist():
            self.miscoded |= without_codes(j + 1, X[:, j])
        self.constant = spread[1:-1] == np.inf
        self.centre, self.spread = centre[1:-1], spread[1:-1]
        self.y_centre, self.y_unit = centre[-1], spread[-1] if spread[-1] < np.inf else 0.0
        self.order = np.arange(X.shape[1])
        self.mixing, self.n_free = np.zeros((0, 0)), 1
        plain = np.ones(len(centre), dtype=bool)
        if not continuous[1:-1].all():
            Z = D[:, 1:-1]
            dummies, products, parents = factor_columns(Z, ~continuous[1:-1])
            plain[1:-1] = ~(dummies | products | self.constant)
            if dummies.any():
                kinds = np.select([dummies, products | parents], [0, 1], 2)
                self.order = kinds.argsort(kind="stable")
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
        lifted = np.empty((1 + len(self.order), *directions.shape[1:]))
        lifted[1 + self.order] = np.concatenate([self.mixing @ directions[1:k], directions[k:]])
        lifted[1:] = (lifted[1:].T / self.spread).T
        lifted[0] = directions[0] + (origin - self.centre) @ lifted[1:]
        return lifted * self.y_unit

    def coefficients(self, theta: Array) -> Array:
        """The intercept and slopes in the units of the data."""
        lifted = self.lift(theta)
        lifted[0] += self.y_centre
        return lifted
