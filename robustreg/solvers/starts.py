"""Near-solutions for hundreds of features, where each of Newton's steps is dear.

The alternating direction method of multipliers takes cheap steps, for all settings at once, and
soon finds nearly all the rows that lie on a kink. That is close enough to compare settings, and to
start Newton's method, so the steps are in single precision.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import eigh

from robustreg.numerics.arrays import Array
from robustreg.solvers.newton import BEND, CAP_HI, CAP_LO, CURVATURE, TUBE_HI, TUBE_LO, majorise

_MANY_FEATURES = 200
_STEPS = 10  # in a round, after which the steps' weight and a bounded loss's caps are set anew
_RELAXATION = 1.7
_WIDTH = 0.3  # of the zone in which a multiplier goes from 0 to its cap, in typical residuals
_NARROWER = 100  # the factor by which the first zone of Newton's method is narrower
_FINEST = 1e-4  # the least typical residual, as a share of the target's scale
_CONVEX = 0.05  # the tolerance of the convex fit from which a bounded loss descends
# For comparing settings and for a start: the most rounds, and the tolerance, which is how far the
# last round may move the fit, or leave it from its copy, in zones.
_ROUGH, _CLOSE = (40, 2e-2), (100, 3e-4)


def pays(features: int, rows: float) -> bool:
    return _MANY_FEATURES <= features < rows


@dataclass
class Near:
    """Each array has a row for each problem. The `residuals` are exactly on any kink, the `shares`
    are what a bounded loss leaves of each row's caps, and Newton's method goes on with `sigma`."""

    coef: Array
    intercept: Array
    residuals: Array
    multipliers: Array
    shares: Array
    sigma: Array


class Alternating:
    """The features on orthonormal axes, where a ridge fit of any penalty is two products."""

    def __init__(self, M: Array, free: bool, w: Array) -> None:
        self.w, self.mean = w, M @ w / w.sum() * free
        unit = max(M.max(), -M.min()) or 1.0
        for precision in (np.float32, np.float64):  # the second only if there are faint directions
            A = np.empty(M.shape, precision)
            np.multiply(M - self.mean[:, None], np.sqrt(w / w.sum()) / unit, out=A)
            values, axes = eigh(A @ A.T, driver="evd", overwrite_a=True, check_finite=False)
            rounding = 10 * float(np.finfo(precision).eps) * float(values[-1]) + 1e-30
            if values[0] > 5 * rounding:
                break
        axes /= np.sqrt(values.clip(0) + rounding)
        self.A = np.empty((len(M) + 1, len(w)), np.float32)
        self.A[:-1], self.A[-1] = axes.T @ A, np.sqrt(w / w.sum()) * free
        self.axes = axes.astype(np.float64) / (unit * np.sqrt(w.sum()))
        self.penalty = np.r_[np.einsum("ij,ij->j", self.axes, self.axes), 0.0]

    def _round(self, t: Array, problems: Array, rho: Array, theta: Array, state: Array) -> None:
        """Steps of weight `rho`, in place. The `state` holds the fit's residuals r, the copies e
        that the loss sees, the multipliers over rho that tie the two, and the shares."""
        (r, e, u, shares), root = state, np.sqrt(self.w).astype(np.float32)
        column, ridge = problems.T[:, :, None], self.penalty / rho
        limits = -column[TUBE_LO], column[TUBE_HI], -column[CAP_LO] / rho, column[CAP_HI] / rho
        below, above, low, high, soft = np.array([*limits, 1 + rho / column[CURVATURE]], np.float32)
        low, high = low * shares, high * shares
        for _ in range(_STEPS):
            theta += ((self.A @ (root * (r - e + u)).T).T - ridge * theta) / (1 + ridge)
            r[:] = t - theta.astype(np.float32) @ self.A / root
            shifted = e + _RELAXATION * (r - e) + u
            excess = shifted - np.minimum(np.maximum(shifted, below), above)
            u[:] = np.minimum(np.maximum(excess / soft, low), high)
            e[:] = shifted - u

    def solve(self, t: Array, table: Array, scale: float, rough: bool) -> Near:
        """Near-solutions of the table's problems, for a target t of about this scale."""
        (most, tol), w, count = _ROUGH if rough else _CLOSE, self.w, len(table)
        problems, t = table.copy(), (t / scale).clip(-1e3, 1e3).astype(np.float32)
        problems[:, [TUBE_LO, TUBE_HI, CAP_LO, CAP_HI]] /= scale
        caps = problems[:, [CAP_LO, CAP_HI]].max(axis=1, keepdims=True)
        theta = np.zeros((count, len(self.A)))
        state: Any = np.zeros((4, count, len(t)), np.float32)
        r, e, u, shares = state
        r[:], e[:], shares[:] = t, t, 1.0
        zones, share = np.ones((count, 1)), np.empty(len(t))
        moving, descending = np.arange(count), np.zeros(count, dtype=bool)
        for turn in range(most):
            own, coef, before = state[:, moving], theta[moving], r[moving]
            self._round(t, problems[moving], caps[moving] / zones[moving], coef, own)
            state[:, moving], theta[moving] = own, coef
            zeros = np.minimum(np.count_nonzero(e[moving] == 0, axis=1), len(self.A))
            zone = _WIDTH * np.array(list(map(_typical, r[moving], zeros)))[:, None]
            u[moving] *= zone / zones[moving]
            squares = (r[moving] - before) ** 2 + (_STEPS * (r - e)[moving]) ** 2
            zones[moving], unrest = zone, np.sqrt(squares @ w / w.sum()) / zone[:, 0]
            for at, j in enumerate(moving):
                if table[j, BEND] and (descending[j] or unrest[at] < _CONVEX or 2 * turn > most):
                    majorise(scale * e[j].astype(np.float64), w, table[j], share)
                    unrest[at] = unrest[at] if descending[j] else np.inf
                    shares[j], descending[j] = share, True
            if not len(moving := moving[unrest > tol]):
                break
        _, e, u, shares = state.astype(np.float64)
        x, rho = scale * theta[:, :-1] @ self.axes.T, caps / zones
        intercept = scale * theta[:, -1] / np.sqrt(w.sum()) - x @ self.mean
        return Near(x, intercept, scale * e, scale * rho * u, shares, _NARROWER * rho[:, 0])


def _typical(residuals: Array, zeros: int) -> float:
    """The median size beyond the rows on the fit, and no less than single precision can follow."""
    middle = (zeros + len(residuals) - 1) // 2
    return max(float(np.partition(np.abs(residuals), middle)[middle]), _FINEST)


def prepared(M: Array, dense: bool, free: bool, w: Array) -> Alternating | None:
    return Alternating(M, free, w) if not dense and pays(*M.shape) else None
