"""A start for Newton's method on hundreds of features, where each of its steps is dear.

The alternating direction method of multipliers takes cheap steps with one factorisation, and soon
finds nearly all the rows that lie on a kink. It only steers the solver, so float32 will do.
"""

import numpy as np
from scipy.linalg import lapack

from robustreg.numerics.arrays import Array
from robustreg.solvers.newton import BEND, CAP_HI, CAP_LO, CURVATURE, TUBE_HI, TUBE_LO

_MANY_FEATURES = 400
_STAGES, _STEPS = 4, 80
_RELAXATION = 1.7
_WIDTH = 1.0  # of the zone in which a multiplier goes from 0 to its cap, in typical residuals
# The first zone of Newton's method is narrower by these factors. The later rounds of a bounded
# loss move far from the start, which a narrow zone makes slow.
_NARROWER, _NARROWER_IF_BOUNDED = 300, 3


def pays(M: Array, dense: bool, problem: Array) -> bool:
    return not dense and _MANY_FEATURES <= len(M) < M.shape[1] and problem[CURVATURE] == np.inf


def warm_start(
    M: Array, free: bool, t: Array, w: Array, problem: Array, scale: float
) -> tuple[Array, float] | None:
    """x, the intercept and the multipliers in one array, and the sigma that suits them."""
    k, root = len(M), np.sqrt(w)
    A = np.empty((k + 1, len(t)), np.float32)
    np.multiply(M, root, out=A[:k])
    A[k] = root * free
    gram, t = (A @ A.T).astype(np.float64), t.clip(-1e3 * scale, 1e3 * scale)
    rounding, cap = 1e-5 * gram.diagonal(), max(problem[CAP_LO], problem[CAP_HI])
    multipliers, fitted, size = np.zeros(len(t)), np.zeros(len(t)), scale
    for _ in range(_STAGES):
        rho = cap / (_WIDTH * size)
        R, failed = lapack.dpotrf(gram + np.diag(np.r_[np.full(k, 1 / rho), not free] + rounding))
        if failed:
            return None
        u, R = multipliers / rho, R.astype(np.float32)
        for _ in range(_STEPS):
            theta = lapack.spotrs(R, A @ (root * (fitted + u)).astype(np.float32))[0]
            shifted = t - fitted - _RELAXATION * (theta @ A / root - fitted) + u
            excess = shifted - shifted.clip(-problem[TUBE_LO], problem[TUBE_HI])
            u = excess.clip(-problem[CAP_LO] / rho, problem[CAP_HI] / rho)
            fitted = t - (shifted - u)
        multipliers, sizes = rho * u, np.abs(t - fitted)
        size = max(float(np.quantile(sizes, (1 + np.mean(sizes == 0)) / 2)), 1e-3 * scale)
    start = np.r_[theta, multipliers]
    sigma = rho * (_NARROWER_IF_BOUNDED if problem[BEND] else _NARROWER)
    return (start, sigma) if np.isfinite(start).all() else None
