"""Error matrices, from a fit's `Scores` and in the coordinates of their design.

Let V be the covariance of the unshrunken fit. Any other fit, `gap` away from that one, has the
error matrix V + gap gap', so shrinking harder does not narrow its intervals.
"""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from scipy.linalg import blas, lapack

from robustreg.data.model import ModelData
from robustreg.estimators.parameters import NONE, check_values, one_of
from robustreg.fits import Fit, Scores
from robustreg.inference.clusters import Moments, clustered
from robustreg.inference.series import long_run, steadied
from robustreg.numerics.arrays import Array
from robustreg.numerics.levels import Levels

# The share of V + gap gap' in the default fit's error matrix. The posterior alone covers on
# average, but too seldom where the signal lies along a poorly determined direction.
CAUTION = 0.3
MOST_SYMMETRIC = 500  # coefficients; a symmetric root takes 25 times as long as Cholesky's
FEW_CLUSTERS = 20
FEW = "With only {} clusters the errors are rough: that is too few clusters for precise intervals."
TRENDING = (
    "The errors are so persistent that no standard error can be trusted. The series may have a "
    "trend or a unit root; try its differences."
)

KINDS = ("classical", "HC0", "HC1", "HC2", "HC3", "CR1", "CR2", "HAC")


@dataclass(frozen=True)
class Covariance:
    """V, its name and its degrees of freedom.

    `moments` gives each combination degrees of freedom of its own. `variances` are those of the
    score residuals, if the rows are independent. With `hotelling`, joint tests allow for V's noise.
    """

    name: str
    matrix: Array
    df: float
    variances: Array | float | None = None
    moments: Moments | None = None
    hotelling: bool = False
    note: str = ""


def check_kind(vcov: Any, data: ModelData) -> None:
    check_values("fit", {"vcov": vcov}, {"vcov": one_of(*KINDS) | NONE})
    if vcov in ("CR1", "CR2") and data.groups is None:
        raise ValueError(f"vcov={vcov!r} needs the clusters; name them in groups=.")
    if vcov == "HAC" and data.time is None:
        raise ValueError("vcov='HAC' needs the order of the rows; name it in time=.")


def _leverages(scores: Scores, levels: Levels | None) -> Array:
    h = np.einsum("ij,ij->i", scores.design, scores.design)
    return h + scores.weights * levels.leverages(levels.codes) if levels else h


def _pooled(scores: Scores, data: ModelData) -> float:
    return float(data.frequencies @ scores.residuals**2 / scores.df)


def independent(scores: Scores, data: ModelData, classical: bool) -> Covariance:
    """The method's own estimate."""
    pooled = _pooled(scores, data)
    return Covariance(
        "classical" if classical else "robust", scores.meat, scores.df, pooled * scores.spreads**2
    )


def of_kind(scores: Scores, data: ModelData, fit: Fit, kind: str | None) -> Covariance:
    """V of this kind or, by default, of the one that the data's groups and times imply."""
    levels, w = fit.span.levels if fit.span else None, data.frequencies
    if kind is None and data.groups is None and data.time is None:
        return independent(scores, data, fit.classical)
    if kind == "classical":
        pooled = _pooled(scores, data)
        return Covariance(kind, pooled * np.eye(len(scores.meat)), scores.df, pooled)
    if kind in ("HC0", "HC1", "HC2", "HC3"):
        variances = scores.residuals**2
        if kind == "HC1":
            variances *= 1 + (len(scores.meat) + (levels.rank if levels else 0)) / scores.df
        elif kind != "HC0":
            rest = 1 - _leverages(scores, levels)
            variances /= np.where(rest > 1e-10, rest, np.inf) ** (1 if kind == "HC2" else 2)
        return Covariance(
            kind, (scores.design.T * (w * variances)) @ scores.design, scores.df, variances
        )
    # The residuals do not show what choosing the weights costs. Textbook formulas leave it out.
    widened = scores.widened if kind is None and scores.widened else np.asarray
    if kind == "HAC" or data.groups is None:
        found = long_run(scores, data, None if fit.classical else _leverages(scores, levels))
        if kind is None and not fit.classical:
            found = steadied(found, scores, data)
        model = f"; {found.modelled:.0%} modelled" * bool(found.modelled)
        name = f"HAC (Newey-West, prewhitened, {found.lags} lag{'s' * (found.lags != 1)}{model})"
        note = TRENDING * (found.persistence > 0.9)
        df = min(found.df, scores.df)
        return Covariance(name, widened(found.matrix), df, hotelling=True, note=note)
    used, matrix, moments = clustered(
        scores, data, levels, kind, data.weights if fit.classical else None
    )
    count = int(data.groups.max()) + 1
    note = FEW.format(count) * (count < FEW_CLUSTERS)
    name = f"clustered ({used}), {count:,} clusters"
    return Covariance(name, widened(matrix), count - 1.0, None, moments, kind != "CR1", note)


class Root:
    """R with R R' = V. It is symmetric, and so free of the coordinates, where that is cheap."""

    def __init__(self, V: Array) -> None:
        self.triangular = False
        if len(V) > MOST_SYMMETRIC:
            self.R, failed = lapack.dpotrf(V.T, lower=True)
            self.triangular = not failed
        if not self.triangular:
            values, vectors = np.linalg.eigh(V)
            self.R = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T

    def after(self, A: Array) -> Array:
        """A R."""
        if self.triangular and A.size:
            return blas.dtrmm(1.0, self.R, A.T, lower=True, trans_a=True).T
        return A @ self.R

    def around(self, A: Array) -> Array:
        """R A R', for a symmetric A."""
        if self.triangular:
            half = blas.dtrmm(1.0, self.R, A.T, lower=True)
            return blas.dtrmm(1.0, self.R, half, 1, True, True, overwrite_b=True).T
        return self.R @ A @ self.R


def error_matrix(fit: Fit, scores: Scores, data: ModelData, V: Array) -> Array:
    """The mean squared error of any linear fit, as an estimate of the plane of the `scores`."""
    if fit.classical or not V.size:
        return V
    gap = scores.gap(fit.at(scores.origin), data.X, data.frequencies)
    matrix = V + np.outer(gap, gap)
    if fit.unshrunk and scores.posterior is not None:
        matrix *= CAUTION
        matrix += (1 - CAUTION) * Root(V).around(scores.posterior)
    elif gap @ gap > 1e-16 * V.trace():  # or else it is that plane
        matrix += _guard_slopes(V, scores.bread[1:], cast(Array, fit.coef), gap)
    return matrix + scores.bias


def _guard_slopes(cov: Array, rows: Array, slopes: Array, gap: Array) -> Array:
    """What to add to the matrix where a prior may mislead about single slopes.

    No slope may be more significant than it is in the unshrunken fit, since a prior can lend a null
    slope the sign of its neighbours. `rows` turn orthonormal coordinates into slopes.
    """
    pulls, gaps = rows @ cov, rows @ gap
    variances = np.maximum(np.einsum("ij,ij->i", pulls, rows), 0)
    divisors = np.where(variances > 0, variances, np.inf)
    z = np.abs(slopes - gaps) / np.sqrt(divisors)
    short = np.maximum((slopes / z.clip(1.6)) ** 2 - variances - gaps**2, 0)
    pulls = (pulls * (np.sqrt(short) / divisors)[:, None])[short > 0]
    return pulls.T @ pulls
