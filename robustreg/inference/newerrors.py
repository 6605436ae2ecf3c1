"""How far the error of a new response reaches, judged from the left-out errors of a fit."""

from math import sqrt

import numpy as np
from scipy.special import stdtrit

from robustreg.solvers.arrays import Array
from robustreg.solvers.weighted import quantile
from robustreg.solvers.weighting import within_tails


class NewErrors:
    """The errors that belong to the bulk's distribution, long tails included.

    A fit may distrust the far end of a skewed or heavy tail, but new responses will still come
    from there.
    """

    def __init__(self, errors: Array, w: Array, trust: Array, df: float) -> None:
        self.inside = inside = within_tails(errors, w, trust)
        self.errors, self.w, self.df = errors[inside], w[inside], df

    def reach(self, level: float) -> tuple[float, float]:
        """Distances below and above the fit that hold this share of new errors."""
        e, w, n = self.errors, self.w, self.w.sum()
        t, sd = stdtrit(self.df, (1 + level) / 2), sqrt(w @ e**2 / n)
        z = (e - w @ e / n) / (sd or 1.0)
        skewness, excess = float(w @ z**3 / n), float(w @ z**4 / n - 3)
        if n * (skewness**2 / 6 + max(excess, 0) ** 2 / 24) < 4:  # Jarque and Bera's statistic
            return t * sd, t * sd
        rank = min((1 + level) / 2 * (n + 1) / n, 1.0)
        below, above = (
            max(quantile(side, w, rank), t * sqrt(np.average(side**2, weights=w * (side >= 0))))
            if (side > 0).any()
            else t * sd
            for side in (-e, e)
        )
        return below, above
