"""Conjugate gradients for smooth losses on a large kernel matrix, or on many features.

Each function returns None if it has not converged at a fraction of the cost of a factorisation.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, eigh, qr
from scipy.sparse.linalg import LinearOperator, cg

from robustreg.numerics.arrays import Array
from robustreg.numerics.jit import jit
from robustreg.numerics.linalg import spectrum, svd
from robustreg.numerics.weighted import evenly

_SKETCH = 200  # columns of the kernel matrix that precondition it
_SINGLE = 2e-6  # the least relative tolerance that products in single precision can meet


def _times(K: Array, rows: Array) -> Array:
    """rows @ K for a symmetric K. A few rows cost less one by one, reading half of K."""
    if len(rows) > 4:
        return rows @ K
    return np.array([blas.dsymv(1.0, K.T, row) for row in rows])


def ridge_residuals(K: Array, y: Array, w: Array, C: float, tol: float) -> Array | None:
    """Residuals of the f = Kx + b that minimises x'Kx/2 + C sum w r^2/2."""
    n, root, share = len(y), np.sqrt(C * w), w / w.sum()

    def centred(values: Array) -> Array:
        return values - share @ values

    def function(z: Array) -> Array:
        x = root * z
        return centred(blas.dsymv(1.0, K.T, x - share * x.sum()))

    system = LinearOperator((n, n), lambda z: z + root * function(z), dtype=np.float64)
    z, failed = cg(system, root * centred(y), rtol=tol, maxiter=n // 30)
    return None if failed else centred(y) - function(z)


@dataclass
class _Coordinates:
    """A design Z, such as [K sqrt(W), 1], in orthonormal coordinates. Each map acts on rows."""

    fitted: Callable[[Array], Array]  # theta to Z theta
    pulled: Callable[[Array], Array]  # v to Z'v
    divided: Callable[[Array, Array], Array]  # g, alpha to P^-1 g, for a P <= Z'WZ + alpha I
    restored: Callable[[Array], Array]  # theta to the kernel's coefficients and the intercept
    budget: int  # of steps


def _eigenvectors(K: Array, w: Array, precision: type) -> _Coordinates:
    """On the axes of K, Z'WZ is diagonal but for the intercept, and so P is exact for any alpha.

    Only the turns to and from those axes have the given `precision`.
    """
    root = np.sqrt(w)
    values, axes = eigh(
        K * root * root[:, None], driver="evd", overwrite_a=True, check_finite=False
    )
    ones, turn = root @ axes, (axes / root[:, None]).astype(precision)
    border = values * ones

    def fitted(theta: Array) -> Array:
        along = theta[:, :-1] * values + theta[:, -1:] * ones
        return (along.astype(precision) @ turn.T).astype(np.float64)

    def pulled(v: Array) -> Array:
        along = v.astype(precision) @ turn
        return np.column_stack([along * values, along @ ones])

    def divided(g: Array, alpha: Array) -> Array:
        inverse = 1 / (values**2 + alpha[:, None])
        b = (g[:, -1] - (g[:, :-1] * inverse) @ border) / (alpha * (1 + inverse @ ones**2))
        return np.column_stack([(g[:, :-1] - b[:, None] * border) * inverse, b])

    def restored(theta: Array) -> Array:
        return np.column_stack([theta[:, :-1] @ axes.T * root, theta[:, -1]])

    return _Coordinates(fitted, pulled, divided, restored, 100)


def _components(Zt: Array, w: Array, precision: type) -> _Coordinates:
    """On the principal axes of any design, Z'WZ is diagonal."""
    variances, axes = spectrum(Zt.T, w)
    scores: Array = (axes.T @ Zt).astype(precision)
    return _Coordinates(
        lambda theta: (theta.astype(precision) @ scores).astype(np.float64),
        lambda v: (v.astype(precision) @ scores.T).astype(np.float64),
        lambda g, alpha: g / (variances * w.sum() + alpha[:, None]),
        lambda theta: theta @ axes.T,
        100,
    )


def _sketched(K: Array, w: Array, alpha: float) -> _Coordinates | None:
    """P holds the part of Z in the span of a few of its columns, if that is most of it."""
    n, root = len(w), np.sqrt(w)
    basis = qr((K[evenly(n, _SKETCH)] * root).T, mode="economic", check_finite=False)[0].T * root
    _, lengths, axes = svd(np.column_stack([basis @ K * root, basis.sum(axis=1)]))
    missed = np.einsum("ij,ij,j->i", K, K, w) @ w + w.sum() - lengths @ lengths
    if missed > 30 * n * alpha:
        return None

    def restored(theta: Array) -> Array:
        return theta * np.append(root, 1.0)

    def divided(g: Array, alpha: Array) -> Array:
        along = g @ axes.T
        rest = g - along @ axes
        rest -= rest @ axes.T @ axes  # 1 / alpha would magnify what rounding left on the axes
        return along / (lengths**2 + alpha[:, None]) @ axes + rest / alpha[:, None]

    return _Coordinates(
        lambda theta: _times(K, theta[:, :-1] * root) + theta[:, -1:],
        lambda v: np.column_stack([_times(K, v) * root, v.sum(axis=1)]),
        divided,
        restored,
        n // 20,
    )


@jit
def _step_lengths(
    e: Array, q: Array, w: Array, C: Array, caps: Array, slopes: Array, bends: Array
) -> Array:
    """For each problem, the minimum over t of the loss at e - t q, plus the penalty, whose
    derivative is slope + t bend. Newton's method, with bisection if it leaves its bracket."""
    lengths = np.empty(len(e))
    for p in range(len(e)):
        t, low, high = 0.0, 0.0, np.inf
        for _ in range(50):
            first, second = slopes[p] + t * bends[p], bends[p]
            for i in range(len(w)):
                r, pull = e[p, i] - t * q[p, i], w[i] * q[p, i]
                hinge = min(max(C[p] * r, -caps[p]), 0.0)
                first -= pull * (r + hinge)
                second += pull * q[p, i] * (1 + C[p] * (hinge == C[p] * r))
            low, high = (t, high) if first < 0 else (low, t)
            move = -first / second
            if not abs(move) > 1e-4 * t:
                break
            t = t + move if low < t + move < high else (low + high) / 2
        lengths[p] = t
    return lengths


def huber_bounds(
    K: Array, w: Array, targets: Array, alpha: Array, C: Array, caps: Array, tol: float,
    dense: bool = True,
) -> tuple[Array, int] | None:  # fmt: skip
    """Minimise alpha |theta|^2/2 + sum w [e^2/2 + g(e)] with e = target - Z theta, for each row of
    the targets. The slope of g is C e, cut to [-cap, 0]. Unless `dense`, K is Z' itself.

    The Hessian lies between 1 and 1 + C times that of a ridge regression, which preconditions it.
    Since P is below the Hessian, g'P^-1 g bounds the error: the fitted values are within a
    weighted root mean square of `tol`. Returns the coefficients and the intercept in a
    row for each problem, and the number of steps.
    """
    precision = np.float32 if tol > _SINGLE * np.sqrt(w @ targets[0] ** 2 / w.sum()) else np.float64
    Z: _Coordinates | None
    if dense:
        Z = _eigenvectors(K, w, precision) if np.ptp(alpha) else _sketched(K, w, alpha[0])
    else:
        Z = _components(K, w, precision)
    if Z is None:
        return None
    answers = np.zeros((len(targets), Z.pulled(targets[:1]).shape[1]))
    theta, direction, before = answers.copy(), answers.copy(), answers.copy()
    e, size, unsolved = targets.copy(), np.ones(len(targets)), np.arange(len(targets))
    for steps in range(1, Z.budget):
        slope = e + (C[:, None] * e).clip(-caps[:, None], 0)
        descent = Z.pulled(w * slope) - alpha[:, None] * theta
        scaled = Z.divided(descent, alpha)
        momentum = np.maximum(np.vecdot(scaled, descent - before) / size, 0)  # Polak and Ribiere
        direction, size = scaled + momentum[:, None] * direction, np.vecdot(scaled, descent)
        solved = np.abs(size) <= tol**2 * w.sum()
        answers[unsolved[solved]] = theta[solved]
        if solved.all():
            return Z.restored(answers), steps
        state = unsolved, theta, direction, descent, e, size, alpha, C, caps
        unsolved, theta, direction, before, e, size, alpha, C, caps = (v[~solved] for v in state)
        q = Z.fitted(direction)
        penalty = alpha * np.vecdot(theta, direction), alpha * np.vecdot(direction, direction)
        lengths = _step_lengths(e, q, w, C, caps, *penalty)[:, None]
        theta += lengths * direction
        e -= lengths * q
    return None
