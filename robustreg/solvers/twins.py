"""Models on the design Z = [X, 1] or [K, 1], whose penalty includes the intercept.

A row of weight w stands for w copies, and so its column of K is scaled by sqrt(w).
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg import blas, lapack

from robustreg.numerics.arrays import Array
from robustreg.numerics.linalg import spectrum
from robustreg.solvers import conjugate, newton, starts
from robustreg.solvers.losses import (
    TOL,
    Grid,
    Loss,
    Path,
    average_bounds,
    locate,
    minimise,
    problems,
    settings,
)
from robustreg.solvers.spaces import Space

_MANY_ROWS = 300  # from which conjugate gradients beat a factorisation for each alpha
_ROUGH = 1e-5  # of the spread of y: the root mean square error that a search allows them


class _Design:
    """Z' (one row per coefficient), and the way back from theta to the space's coordinates."""

    def __init__(self, space: Space, w: Array) -> None:
        self.Zt = np.ones((len(space.M) + 1, len(w)))
        self.scale = np.sqrt(w) if space.dense else np.ones(len(space.M))
        self.root: Array | None = None
        if space.dense or space.linear:
            np.multiply(space.M, self.scale[:, None], out=self.Zt[:-1])
        else:  # K's columns span only the rows of its factor, so that many coefficients will do
            values, vectors = np.linalg.eigh((space.M * w) @ space.M.T)
            self.root = (vectors * np.sqrt(np.maximum(values, 0))).T
            np.matmul(self.root, space.M, out=self.Zt[:-1])

    def restore(self, theta: Array) -> Array:
        """Rows of theta as rows of coefficients in the space, each followed by its intercept."""
        coef = theta[:, :-1] * self.scale if self.root is None else theta[:, :-1] @ self.root
        return np.column_stack([coef, theta[:, -1]])


class AsymmetricHuber(Loss):
    """AHSVR: C times a Huber function of the excess over the tube, with a threshold per side."""

    free, resistant = False, True

    def __init__(self, grid: Grid) -> None:
        each = settings(grid)
        C, epsilon = each["C"], each["epsilon"]
        caps = C * each["delta_below"], C * each["delta_above"]
        self.table = problems(caps, (epsilon, epsilon), C)

    def solve(self, space: Space, y: Array, w: Array, tol: float = TOL) -> Path:
        design = _Design(space, w)
        Zt = design.Zt
        path = minimise(Zt.T @ Zt if space.dense else Zt, space.dense, y, w, self.table, tol, False)
        both = design.restore(path.coef @ Zt.T if space.dense else path.coef)
        return Path(both[:, :-1], both[:, -1], path.steps, path.converged)


def _smoothers(
    Zt: Array, w: Array, alphas: Array, dense: bool
) -> Iterator[tuple[Array, Callable[[Array], Array]]]:
    """For each alpha, H = Z (Z'WZ + alpha I)^-1 Z' as the solver takes it, and the map from the
    solver's coefficients to theta. Z'Z is never formed: alpha may be far below its rounding."""
    if not dense:
        variances, axes = spectrum(Zt.T, w)
        for alpha in alphas:
            turn = (axes / np.sqrt(variances * w.sum() + alpha)).T
            yield turn @ Zt, turn.__rmatmul__
        return
    n, root = len(w), np.sqrt(w)
    Zt = np.multiply(Zt, root, order="F")
    for alpha in alphas:
        # With R'R = ZZ' + alpha I, H = I - alpha (R'R)^-1, both for rows scaled by sqrt(w).
        R = lapack.dtpqrt(
            0, min(n, 32 if n < 2000 else 128), np.sqrt(alpha) * np.eye(n, order="F"), Zt
        )[0]
        inverse = lapack.dpotri(R)[0]
        H = inverse + inverse.T
        H.flat[:: n + 1] = inverse.diagonal() - 1 / alpha
        H *= -alpha / root
        H /= root[:, None]

        def theta(x: Array, R: Array = R) -> Array:
            return blas.dgemm(1.0, Zt, lapack.dpotrs(R, (x / root).T)[0]).T

        yield np.ascontiguousarray(H), theta


class Twin(Loss):
    """Two bounds, each minimising alpha |theta|^2/2 + sum e^2/2 + C g((-e)+).

    e is a row's distance inside the bound, less epsilon. g is Huber's function if the grid has a
    `delta`, and the identity if not. The grid's order is alpha, C, (delta,) epsilon.
    """

    free = False

    def __init__(self, grid: Grid) -> None:
        self.alphas, self.epsilons = grid["alpha"], grid["epsilon"]
        each = settings({name: values for name, values in grid.items() if name != "alpha"})
        C, n_targets = each["C"], len(self.epsilons)
        self.at_once = "delta" in grid  # conjugate gradients need a smooth g
        position = np.arange(len(C))
        if "delta" in grid:
            self.table = problems((C * each["delta"], 0.0), curvature=C)
            before = position - n_targets
            looser = (before >= 0) & (C[before] == C) & (each["delta"][before] > each["delta"])
            self.table[:, newton.PARENT] = np.where(looser, before, -1)
        else:
            self.table = problems((C, 0.0))
        self.table[:, newton.TARGET] = position % n_targets
        # H has norm 1, which makes 10 a moderate first sigma; later problems start nearby.
        self.table[:, newton.SIGMA] = np.where(position == 0, 10, C if "delta" in grid else 100)

    def solve(self, space: Space, y: Array, w: Array, tol: float = TOL) -> Path:
        centre, spread = locate(y)
        spread = max(spread, 1e-4 * abs(centre))
        many = self.rough and space.linear and starts.pays(*space.M.shape)
        if self.at_once and (len(y) >= _MANY_ROWS if space.dense else many):
            allowed = spread * (max(tol, _ROUGH) if self.rough else tol)
            if path := self._iterated(space, y, w, allowed):
                return path
        return self._factorised(space, y, w, spread, tol)

    def _iterated(self, space: Space, y: Array, w: Array, allowed: float) -> Path | None:
        """Both bounds of every setting at once, where g is smooth."""
        shape = 2, len(self.alphas), len(self.table)
        side, which, row = np.indices(shape).reshape(3, -1)
        table = self.table[row]
        epsilon = self.epsilons[table[:, newton.TARGET].astype(np.intp)]
        targets = np.outer(1 - 2 * side, y) - epsilon[:, None]
        C, caps = table.T[[newton.CURVATURE, newton.CAP_LO]]
        M, alphas = space.M if space.dense else _Design(space, w).Zt, self.alphas[which]
        found = conjugate.huber_bounds(M, w, targets, alphas, C, caps, allowed, space.dense)
        if found is None:
            return None
        lower, mirrored = np.split(found[0], 2)
        return average_bounds(
            Path(lower[:, :-1], lower[:, -1], found[1]),
            Path(-mirrored[:, :-1], -mirrored[:, -1], 0),
        )

    def _factorised(self, space: Space, y: Array, w: Array, spread: float, tol: float) -> Path:
        design, parts, steps, converged = _Design(space, w), [], 0, True
        for M, to_theta in _smoothers(design.Zt, w, self.alphas, space.dense):
            bounds = []
            for sign in (1, -1):  # the upper bound is the lower one for -y, negated
                u = sign * y - self.epsilons[:, None]
                ridge = u * w if space.dense else (u * w) @ M.T
                answers, _ = newton.solve(
                    M, space.dense, False, u - ridge @ M, w, self.table, spread, tol, newton.COLD
                )
                x = answers[:, :-3].reshape(-1, *ridge.shape) + ridge
                bounds.append(Path(sign * x.reshape(len(answers), -1), answers[:, -3]))
                steps += int(answers[:, -2].sum())
                converged &= bool(answers[:, -1].all())
            middle = average_bounds(*bounds)
            assert middle.half_width is not None
            mapped = design.restore(to_theta(np.vstack([middle.coef, middle.half_width.coef])))
            parts.append(mapped[:-1])
        both, gap = np.vstack(parts), Path(mapped[-1:, :-1], mapped[-1:, -1])
        return Path(both[:, :-1], both[:, -1], steps, converged, half_width=gap)
