"""The rows of a calibration that agree with the others, in their response and in their predictors.

Each row is judged by a ridge regression that leaves it out. With the penalty that predicts best,
ridge uses about the same directions as PLS, and one SVD gives every row's left-out residual and
leverage. That leverage joins the score and the orthogonal distance in one number, which is large
for a bad scan to the extent that the scan matters to the regression.
"""

import numpy as np

from robustreg.data.model import ModelData
from robustreg.fits import RowWeights
from robustreg.numerics.arrays import Array, Mask
from robustreg.numerics.linalg import spectrum
from robustreg.numerics.weighted import mad, median, quantile, robust_scale
from robustreg.robust.constants import LEVEL
from robustreg.robust.studentized import bonferroni
from robustreg.robust.trimmed import robust_distances, robust_scaling, trimmed_regression

FEWEST_ROWS = 10  # distinct ones; with fewer, none is judged
CORE = 0.65  # the share of the rows from which the trusted set grows
CUT, WRONG = 4.0, 7.0  # scales of the studentised residual, at which the weight falls and ends
FAR, REMOTE = 10.0, 1000.0  # leverages, over their median, at which the weight falls and ends
MAD_EFFICIENCY = 0.37  # a MAD of n normal errors is as precise as an SD of this share of them


def _left_out(Z: Array, y: Array, u: Array) -> tuple[Array, Array]:
    """Each row's residual and leverage, in the best ridge fit to the others under weights `u`."""
    total, fitted = u.sum(), u > 0
    Z, y = Z - u @ Z / total, y - u @ y / total
    variances, axes = spectrum(Z[fitted], u[fitted])
    scores, eigenvalues = Z @ axes, variances * total
    ridges = (eigenvalues.sum() or 1.0) * np.logspace(1, -11, 25)
    inverse = 1 / (eigenvalues + ridges[:, None])
    leverages = 1 / total + inverse @ (scores**2).T
    stay = np.maximum(1 - u * leverages, 1e-12)
    residuals = (y - (inverse * ((u * y) @ scores)) @ scores.T) / stay
    best = int((np.abs(residuals) @ u).argmin())
    outside = np.where(fitted, 0, ((Z - scores @ axes.T) ** 2).sum(axis=1))
    return residuals[best], (leverages[best] + outside / ridges[best]) / stay[best]


class _Rows:
    """Distinct rows with their frequencies and precisions, in robust standard units."""

    def __init__(self, X: Array, y: Array, f: Array, precision: Array) -> None:
        self.Z, _, _, self.continuous = robust_scaling(X, f)
        y = y - median(y, f)
        self.unit = robust_scale(y, f) or 1.0
        self.y = (y / self.unit).clip(-1e100, 1e100)
        self.f, self.precision = f, precision

    def judged_by(self, kept: Mask) -> tuple[Array, Array, Array]:
        """Sizes of the residuals, plain and studentised, and leverages over their median.

        The last leave out dummies, as a rare level is no fault.
        """
        u = self.f * self.precision * kept
        residuals, leverages = _left_out(self.Z, self.y, u)
        sizes = np.abs(residuals) * np.sqrt(self.precision)
        studentised = sizes / np.sqrt(1 + self.precision * leverages)
        if not self.continuous.all():
            leverages = _left_out(self.Z[:, self.continuous], self.y, u)[1]
        return sizes, studentised, leverages / median(leverages, self.f)

    def scale(self, sizes: Array, among: Mask) -> float:
        return max(mad(sizes, self.f * among), 1e-8)


def _start(X: Array, rows: _Rows) -> Mask:
    """Of the three quarters nearest in X, those near a trimmed fit on their leading components."""
    distances = robust_distances(X, rows.f)
    near = distances <= quantile(distances, rows.f, 0.75)
    Z, y, f = rows.Z[near], rows.y[near], rows.f[near]
    Z -= f @ Z / f.sum()
    scores = Z @ spectrum(Z, f)[1][:, : min(len(y) // 8, 10)]
    sizes = np.abs(trimmed_regression(scores, y, f).residuals)
    near[near] = sizes <= quantile(sizes, f, CORE) + 1e-8
    return near


def _weights(X: Array, rows: _Rows) -> tuple[Array, Mask, float]:
    f, kept = rows.f, _start(X, rows)
    for _ in range(4):  # concentration steps on residual and leverage together
        sizes, _, leverages = rows.judged_by(kept)
        oddness = sizes / rows.scale(sizes, kept) + np.sqrt(leverages)
        kept = oddness <= quantile(oddness, f, CORE)
    # Rows of ordinary leverage come back first. The others are measured from these alone, so that
    # bad scans with a common fault cannot vouch for each other.
    for _ in range(10):
        sizes, studentised, leverages = rows.judged_by(kept)
        near = leverages <= FAR
        before, kept = kept, near & (studentised <= CUT * rows.scale(studentised, near))
        if (before == kept).all():
            break
    ordinary, scale = kept, rows.scale(studentised, kept)
    # Then all rows that are not far off enter the fit, so that sound ones in a sparse or curved
    # region can vouch for each other's responses.
    for _ in range(10):
        before, kept = kept, (leverages <= REMOTE) & (studentised <= WRONG * scale)
        if (before == kept).all():
            break
        scale = rows.scale(studentised := rows.judged_by(kept)[1], ordinary)
    agreement = np.clip((WRONG - studentised / scale) / (WRONG - CUT), 0, 1)
    weights = np.where(kept, agreement * np.minimum(FAR / leverages, 1), 0.0)
    cutoff = bonferroni(LEVEL, f.sum(), MAD_EFFICIENCY * f[ordinary].sum())
    flags = (studentised > cutoff * scale) | (weights < 0.5)
    return weights, flags, rows.unit * mad(sizes, f * ordinary)


def trusted_weights(data: ModelData) -> tuple[RowWeights, float | None]:
    """Robustness weights: 0 for a bad response or a remote X, and less than 1 for a far X.

    Also returns a robust scale of the left-out residuals, if the rows were judged.
    """
    table = np.column_stack([data.y, data.X])
    _, first, which = np.unique(table, axis=0, return_index=True, return_inverse=True)
    f, mass = np.bincount(which, data.frequencies), np.bincount(which, data.mass)
    weights, used, scale = np.ones(len(f)), f > 0, None
    flags = np.zeros(len(f), dtype=bool)
    if used.sum() >= FEWEST_ROWS:
        X, y = data.X[first[used]], data.y[first[used]]
        weights[used], flags[used], scale = _weights(X, _Rows(X, y, f[used], mass[used] / f[used]))
    return RowWeights(weights[which], flags[which]), scale
