"""The outlier rule's t test against a least-squares SVR, in time linear in the rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular
from scipy.spatial.distance import pdist
from scipy.special import betaln

from robustreg.numerics.arrays import Array, Indices, Mask
from robustreg.numerics.linalg import likeliest_ridge
from robustreg.numerics.weighted import MAD_TO_SD, evenly
from robustreg.robust.constants import SCATTER
from robustreg.robust.studentized import Studentized, readmit, studentize
from robustreg.robust.trimmed import trimmed_regression
from robustreg.solvers.kernels import Kernel, KernelSpace, low_rank

CURVE_RANK = 300  # the most centres of a kernel
STIFF_RANK = 30  # the most components of the trimmed start
START_CUT = 2.5  # scales within which a start trusts a row
NEIGHBOURS = 100
BEYOND_DOUBT = 30  # a larger score needs no check against the neighbours
RIDGES = 10.0 ** np.arange(-9, 3.1, 0.25)


def _typical_gamma(points: Array) -> float:
    """The RBF kernel whose width is the median distance between the points."""
    distances = pdist(points[evenly(len(points), 1000)], "sqeuclidean")
    return 0.5 / float(np.median(distances[distances > 0])) if distances.any() else 1.0


def _stretched(X: Array) -> Array:
    """Columns on a log scale from both ends, where saturation, growth and decay are steepest."""
    columns = X.copy()
    for x in columns.T:
        low, near_low, near_high, high = np.quantile(x, [0, 0.05, 0.95, 1])
        if low < near_low < near_high < high:
            x[:] = np.log(x - low + (near_low - low)) - np.log(high - x + (high - near_high))
            x[:] = (x - x.mean()) / x.std()
    return columns


@dataclass
class _Basis:
    """A kernel on one scale X of the predictors, and its factor on some of the rows."""

    X: Array
    space: KernelSpace

    @staticmethod
    def of(kernel: Kernel, X: Array, rows: Indices) -> "_Basis":
        """An exact factor if one is small enough; otherwise one whose centres follow the rows."""
        points = X[rows]
        space = low_rank(kernel, points, CURVE_RANK, 1e-10)
        if space.error >= 1e-8:
            even = low_rank(kernel, points[evenly(len(rows), CURVE_RANK)], CURVE_RANK, 1e-10)
            space = replace(even, M=even.embed(points).T, error=space.error)
        return _Basis(X, space)

    @cached_property
    def _totals(self) -> tuple[Array, Array]:
        mean = self.space.M.mean(axis=1)
        centred = self.space.M.T - mean
        return mean, centred.T @ centred

    def scatter(self, kept: Mask) -> tuple[Array, Array]:
        """Mean and scatter of the kept rows of the factor, by taking out the few others."""
        (mean, total), count = self._totals, np.count_nonzero(kept)
        others = self.space.M.T[~kept] - mean
        shift = -others.sum(axis=0) / count
        return mean + shift, total - others.T @ others - count * np.outer(shift, shift)


def _bases(X: Array, sample: Indices) -> list[_Basis]:
    """Kernels from wide to as narrow as the rows can fill, on the raw and the stretched scale."""
    p = max(sum(len(np.unique(x)) > 2 for x in X[sample].T), 1)
    finest = np.clip((len(sample) / 7) ** (2 / p), 16, 1024)
    factors, stretched = [f for f in 4.0 ** np.arange(-1, 6) if f <= finest], _stretched(X)
    scales = [(X, factors)] + [(stretched, factors[:3])] * (not np.array_equal(stretched, X))
    return [
        _Basis.of(Kernel("rbf", gamma), scale, sample)
        for scale, multiples in scales
        for gamma in _typical_gamma(scale[sample]) * np.array(multiples)
    ]


class _Curve:
    """Least-squares SVR on the kept rows of a kernel's factor, with the likeliest ridge."""

    def __init__(self, basis: _Basis, y: Array, kept: Mask) -> None:
        self.basis, self.kept, self.rows = basis, kept, np.count_nonzero(kept)
        (self.centre, scatter), self.height = basis.scatter(kept), y[kept].mean()
        y, (values, axes) = np.where(kept, y - self.height, 0), np.linalg.eigh(scatter)
        values, along = values.clip(0), basis.space.M @ y @ axes
        df, total = float(self.rows - 1), float(y @ y)
        self.ridge, self.total, cost = likeliest_ridge(values, along, total, df, RIDGES, 1e-12)
        self.cost = cost + df * (1 - np.log(df))  # comparable between sets of rows
        lengths = np.sqrt(values + self.ridge)
        self.axes, self.coef = axes / lengths, along / lengths
        self.mean_square = float(values @ (self.coef / lengths) ** 2) / self.rows + 1e-300

    @staticmethod
    def likeliest(bases: list[_Basis], y: Array, kept: Mask) -> "_Curve":
        return min((_Curve(basis, y, kept) for basis in bases), key=lambda curve: curve.cost)

    def judge(self, M: Array, y: Array) -> Array:
        """For rows of the factor: residuals, leverages, the variance that the factor misses, and
        the curve's rise above its mean."""
        scores = (M - self.centre) @ self.axes
        leverage = 1 / self.rows + np.einsum("ij,ij->i", scores, scores)
        missed = np.maximum(1 - np.einsum("ij,ij->i", M, M), 0) / self.ridge
        rise = scores @ self.coef
        return np.array([y - self.height - rise, leverage, missed, rise])

    def test(self, judged: Array, kept: Mask, floor: float) -> Studentized:
        """One degree of freedom goes to the intercept, and one to the choice of smoothness.

        The kernel takes the curve to vary alike everywhere, but at a peak or a steep end it errs by
        more than stated. So a stated variance of q times the noise counts as q + q^2 (1 + z^2),
        where the curve is z of its SDs from its mean. That matters only where the rows are few.
        """
        residuals, leverage, missed, rise = judged
        stated = np.where(kept, leverage / np.maximum(1 - leverage, 1e-10), leverage)
        leverage = leverage + np.where(kept, -missed, missed)  # either way, more variance
        result = studentize(residuals, leverage, kept, self.total, self.rows - 2.0, floor)
        extreme = (rise - kept * stated * residuals) ** 2 / self.mean_square  # without the row
        result.scores /= np.sqrt(1 + (1 + extreme) * stated**2 / (1 + stated))
        return result


def _local_scores(bases: list[_Basis], y: Array, kept: Indices, rows: Indices) -> Array:
    """Prediction t statistics of some rows, each from an exact kernel fit to its neighbours.

    A factor of capped rank misses detail of the curve, which would pass for outliers.
    """
    few = kept[evenly(len(kept), 2 * CURVE_RANK)]
    exact = [_Basis(b.X, low_rank(b.space.kernel, b.X[few], len(few), 1e-10)) for b in bases]
    curve = _Curve.likeliest(exact, y[few], np.ones(len(few), dtype=bool))
    X, kernel = curve.basis.X, curve.basis.space.kernel
    points, scores = X[kept], np.empty(len(rows))
    halves, count = np.einsum("ij,ij->i", points, points) / 2, min(NEIGHBOURS, len(kept) - 1)
    for k, row in enumerate(rows):
        distances = np.where(kept == row, np.inf, halves - points @ X[row])
        near = np.append(kept[distances.argpartition(count)[:count]], row)
        K = kernel(X[near], X[near]) / curve.ridge + np.eye(count + 1)
        scores[k] = solve_triangular(np.linalg.cholesky(K), y[near] - curve.height, lower=True)[-1]
    return scores / np.sqrt(curve.total / (curve.rows - 2))


def _stiff_start(X: Array, basis: _Basis, y: Array) -> Mask:
    """The rows near least trimmed squares on a kernel's leading components, and on a narrow X."""
    room = min(len(y) // 8, STIFF_RANK)
    values, axes = np.linalg.eigh(basis.scatter(np.ones(len(y), dtype=bool))[1])
    components = basis.space.M.T @ axes[:, values > 1e-8 * values[-1]][:, ::-1][:, :room]
    columns = np.hstack([X, components])[:, :room] if X.shape[1] <= room else components
    fit = trimmed_regression(columns, y, np.ones(len(y)))
    return np.abs(fit.residuals) <= max(START_CUT * fit.scale, 1e-9)


def _cost(curve: _Curve, result: Studentized, floor: float) -> float:
    """Minus twice the log likelihood of a curve and its outliers, of which any share is as likely.

    An outlier's residual has the density (1 + |r| / s)^-1.5 / 4s, where s is `SCATTER` scales.
    """
    s, strays = SCATTER * max(result.scale, floor, 1e-150), np.abs(result.residuals[~curve.kept])
    each = 2 * np.log(4 * s) - np.log(2 * np.pi) + 3 * np.log1p(strays / s)
    return curve.cost + float(each.sum() - 2 * betaln(len(strays) + 1, curve.rows + 1))


def _settle(X: Array, bases: list[_Basis], y: Array, floor: float, level: float) -> _Curve:
    """The curve that remains after readmitting rows, from the likelier of two starts.

    The stiff start may lack all of a narrow peak or a steep end, so the second trims a curve
    through every row.
    """
    curves: list[_Curve] = []

    def test(rows: Mask) -> Studentized:
        known = next((curve for curve in curves if np.array_equal(curve.kept, rows)), None)
        curves.append(curve := known or _Curve.likeliest(bases, y, rows))
        return curve.test(curve.judge(curve.basis.space.M.T, y), rows, floor)

    supple = np.ones(len(y), dtype=bool)
    for _ in range(4):
        size = np.abs(test(supple).scores)
        previous, supple = supple, size <= START_CUT * MAD_TO_SD * np.median(size)
        if np.count_nonzero(previous != supple) <= len(y) // 200:
            break
    starts = _stiff_start(X, bases[1], y), supple
    found = [(readmit(test, start, level), curves[-1]) for start in starts]
    return min(found, key=lambda each: _cost(each[1], each[0], floor))[1]


def curve_test(X: Array, y: Array, sample: Indices, floor: float, level: float) -> Studentized:
    """Find the rows of the sample that belong, then test all rows against their curve.

    No SD is taken to be below `floor`, the size of rounding errors.
    """
    bases = _bases(X, sample)
    curve = _settle(X[sample], bases, y[sample], floor, level)
    judged, kept, space = np.empty((4, len(y))), np.zeros(len(y), dtype=bool), curve.basis.space
    judged[:, sample], kept[sample] = curve.judge(space.M.T, y[sample]), curve.kept
    others = np.delete(np.arange(len(y)), sample)
    for first in range(0, len(others), 1000):
        rows = others[first : first + 1000]
        judged[:, rows] = curve.judge(space.embed(curve.basis.X[rows]), y[rows])
    result = curve.test(judged, kept, floor)
    doubtful = np.flatnonzero(result.rejects(level) & (np.abs(result.scores) < BEYOND_DOUBT))
    if len(doubtful) and space.error > 1e-8:
        local = _local_scores(bases, y, sample[curve.kept], doubtful)
        smaller = np.abs(local) < np.abs(result.scores[doubtful])
        result.scores[doubtful[smaller]] = local[smaller]
    return result
