"""The ridge penalty that maximises a regression's restricted likelihood."""

import numpy as np

from robustreg.solvers.arrays import Array


def likeliest_ridge(
    values: Array, along: Array, total: float, df: float, ridges: Array, floor: float
) -> tuple[float, float, float]:
    """The best of the `ridges`, its penalised sum of squares, and its cost.

    `values` are the eigenvalues of X'X, `along` is X'y on their axes, and `total` is y'y. No fit is
    taken to leave less than the share `floor` of the total. The cost is minus twice the log
    likelihood, without the terms that depend only on `df`.
    """
    sizes = values + ridges[:, None]
    left = np.maximum(total - (along**2 / sizes).sum(axis=1), floor * total + 1e-300)
    costs = df * np.log(left) + np.log(sizes / ridges[:, None]).sum(axis=1)
    best = costs.argmin()
    return ridges[best], left[best], costs[best]
