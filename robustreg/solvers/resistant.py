"""What makes a fit resist outliers in y: a pilot fit, row weights and the bounded loss."""

import numpy as np

from robustreg.numerics.arrays import Array
from robustreg.numerics.weighted import MAD_TO_SD, bisquare, quantile, scale_about_median
from robustreg.robust.studentized import studentize_residuals
from robustreg.solvers import conjugate, newton, starts
from robustreg.solvers.losses import TOL, Grid, Loss, Path, minimise, problems, settings
from robustreg.solvers.spaces import Space

_TINY = 1e-6  # residuals below this share of the spread of y count as 0
_MANY_ROWS = 800  # of a kernel matrix, from which a ridge fit tries conjugate gradients
_KNEE = 0.2  # scales over which a search rounds the bounded loss's kink, which saves most steps


def pilot(
    space: Space, y: Array, w: Array, rough: bool, start: starts.Alternating | None = None
) -> tuple[Array, float, float]:
    """Residuals of a median regression, the count of rows that it passes through, and y's scale.

    There is up to one such row per coefficient. Where they could be most of the rows, the penalty
    is raised until they are not.
    """
    unit, total = space.y_scale or scale_about_median(y, w) or 1.0, w.sum()
    forced, start = len(space.M) + 1, start or starts.prepared(space.M, space.dense, True, w)
    roomy = space.linear and 2 * forced <= total
    for C in (100.0,) if roomy else 10.0 ** np.arange(0 if space.linear else 1, -8, -1):
        table = problems((C * unit, C * unit))
        fit = minimise(space.M, space.dense, y, w, table, rough=rough, start=start)
        own = y - fit.coef[0] @ space.M - fit.intercept
        residuals = own if fit.residuals is None else fit.residuals[0]
        zeros = min(w @ (np.abs(residuals) < _TINY * unit), forced)
        if 2 * zeros <= total:
            break
    return residuals, float(zeros), unit


def _mad(residuals: Array, w: Array, zeros: float) -> float:
    """Of the pilot's residuals, without the rows that it passes through."""
    return MAD_TO_SD * quantile(np.abs(residuals), w, (1 + zeros / w.sum()) / 2)


def resistant_weights(space: Space, y: Array, w: Array) -> tuple[Array, Array]:
    """Bisquare weights of the rows, and the residuals behind them.

    The scale is that of the outlier rule for the pilot's residuals, but at most their MAD: where
    the pilot bends towards a run of outliers, the rule readmits them one by one. It stays while
    weighted ridge fits refine the residuals, under a penalty of the noise variance over that of y.
    """
    residuals, zeros, unit = pilot(space, y, w, rough=True)
    test = studentize_residuals(residuals, y, w, zeros, _TINY * unit)[0]
    scale = max(min(test.scale, _mad(residuals, w, zeros)), test.floor)
    weights = bisquare(residuals / scale)
    if scale <= 10 * _TINY * unit:  # most rows lie on the pilot fit exactly
        return weights, residuals
    C = min((unit / scale) ** 2, 1e8)
    ridge, iterate = problems(curvature=C), space.dense and len(y) > _MANY_ROWS
    for _ in range(5):
        target, mass = discount(y, w, weights, residuals)
        left = conjugate.ridge_residuals(space.M, target, mass, C, TOL) if iterate else None
        if left is None:
            fit, iterate = minimise(space.M, space.dense, target, mass, ridge), False
            residuals = y - fit.coef[0] @ space.M - fit.intercept
        else:
            residuals = y - target + left
        previous, weights = weights, bisquare(residuals / scale)
        if np.abs(weights - previous).max() < 0.05:
            break
    return weights, residuals


def discount(y: Array, w: Array, weights: Array, residuals: Array) -> tuple[Array, Array]:
    """y and w with the weights applied. The solver needs positive weights, so a rejected row is
    moved onto the fit and keeps a negligible one."""
    return np.where(weights > 0, y, y - residuals), w * np.maximum(weights, 1e-9)


class Reweighted(Loss):
    """Another loss, on rows discounted by `resistant_weights`."""

    resistant = True

    def __init__(self, loss: Loss) -> None:
        self.loss, self.free, self.at_once = loss, loss.free, loss.at_once

    def solve(self, space: Space, y: Array, w: Array, tol: float = TOL) -> Path:
        weights, residuals = resistant_weights(space, y, w)
        self.loss.rough = self.rough
        return self.loss.solve(space, *discount(y, w, weights, residuals), tol)


class Bounded(Loss):
    """EQSVR: C tanh(steepness max(r, -tau r) / (2 s)).

    With `relative`, s is the MAD of the pilot's residuals without its zeros; otherwise it is 1.
    """

    resistant = at_once = True

    def __init__(self, grid: Grid, tau: float, free: bool, relative: bool) -> None:
        each = settings(grid)
        bend = each["steepness"] / 2
        self.table = problems((tau * each["C"] * bend, each["C"] * bend), bend=bend)
        self.free, self.relative, self.level = free, relative, 1 / (1 + tau)

    def solve(self, space: Space, y: Array, w: Array, tol: float = TOL) -> Path:
        table, scale, M = self.table, 1.0, space.M
        start = starts.prepared(M, space.dense, True, w) if self.free else None
        if self.relative:
            (residuals, zeros, unit), table = pilot(space, y, w, self.rough, start), table.copy()
            scale = _mad(residuals, w, zeros)
            scale = max(scale, 1e-4 * unit)  # a steeper loss would outrun the solver's precision
            table[:, [newton.CAP_LO, newton.CAP_HI, newton.BEND]] /= scale
            if self.rough:
                tol = max(tol, 1e-3 * scale / unit)
                table[:, newton.CURVATURE] = table[:, newton.CAP_HI] / (_KNEE * scale)
        if not self.free:  # a penalised intercept is one more feature
            M = M + 1 if space.dense else np.concatenate([M, np.ones((1, len(y)))])
        path = minimise(M, space.dense, y, w, table, tol, self.free, self.rough, start)
        if not self.free:
            path.intercept = path.coef.sum(axis=1) if space.dense else path.coef[:, -1]
            path.coef = path.coef[:, : len(space.M)]
        path.scale = scale
        return path
