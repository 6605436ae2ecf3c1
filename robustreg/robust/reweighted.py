"""Compiled steps of M- and S-estimators, and the exact fits to a few rows that start them.

`Z` has one row for each coefficient and one column for each observation, and is about orthonormal
in the mean over the frequencies `f`. Tukey's bisquare loss is rho(u) = 1 - (1 - u^2)+^3, where u is
a residual over the width at which the loss levels off.
"""

import numpy as np

from robustreg.numerics.arrays import Array, Indices
from robustreg.numerics.jit import jit, subroutine

_DAMPING = 1e-10  # per observation: a direction that no weighted row determines stays as it is
_NEAR = 1e-3  # widths
_DEPENDENT = 1e-7  # a row this close to the span of others, relatively, adds nothing to them


@jit
def elemental_fits(rows: Array, picks: Indices, spares: Indices, count: int) -> Array:
    """The coefficients of `count` planes, each through as many rows as it has coefficients.

    The first column of `rows` is the response. Plane s takes them from picks[s q] on, and one
    that depends on those already taken is passed over, as rare levels of a factor require.
    After many such, they are taken from `spares`, which holds every row.
    """
    q = rows.shape[1] - 1
    fits, solved = np.empty((count, q)), np.empty((q + 1, q + 1))
    row, columns = np.empty(q + 1), np.empty(q + 1, np.uintp)
    for s in range(count):
        # Gauss-Jordan elimination. The first `left` columns have no pivot yet, and solved[t] is
        # what remains in them of the equation whose pivot is column q - t.
        for k in range(q + 1):
            columns[k], solved[k, 0] = k, 0.0
        done = 0
        for turn in range(s * q, s * q + 3 * q + len(spares)):
            i = picks[turn] if turn < s * q + 3 * q else spares[turn % len(spares)]
            left, pivot, largest = q + 1 - done, 0, _DEPENDENT
            for k in range(left):
                row[k] = rows[i, columns[k]]
            for t in range(done):
                entry = rows[i, columns[q - t]]
                for k in range(left):
                    row[k] -= entry * solved[t, k]
            for k in range(1, left):
                if abs(row[k]) > largest:
                    pivot, largest = k, abs(row[k])
            if pivot == 0:
                continue
            last = left - 1
            inverse, row[pivot] = 1 / row[pivot], row[last]
            columns[pivot], columns[last] = columns[last], columns[pivot]
            for k in range(last):
                solved[done, k] = row[k] = row[k] * inverse
            for t in range(done):
                entry, solved[t, pivot] = solved[t, pivot], solved[t, last]
                for k in range(last):
                    solved[t, k] -= entry * row[k]
            done += 1
            if done == q:
                break
        for t in range(q):
            fits[s, np.intp(columns[q - t]) - 1] = solved[t, 0]
    return fits


@subroutine
def _solve(Z: Array, curvatures: Array, gradient: Array, step: Array, work: Array) -> bool:
    """Solve Z diag(curvatures) Z' step = gradient; False unless the matrix is positive definite."""
    q, n = Z.shape
    for j in range(q):
        for i in range(n):
            work[j, i] = curvatures[i] * Z[j, i]
    L = np.dot(work, Z.T)
    for j in range(q):  # Cholesky's factor, with its diagonal inverted
        for k in range(j):
            entry = L[j, k]
            for m in range(k):
                entry -= L[j, m] * L[k, m]
            L[j, k] = entry * L[k, k]
        pivot, pull = L[j, j] * (1 + 1e-14) + _DAMPING * n, gradient[j]
        for m in range(j):
            pivot -= L[j, m] ** 2
            pull -= L[j, m] * step[m]
        if not pivot > 0:
            return False
        L[j, j] = 1 / np.sqrt(pivot)
        step[j] = pull * L[j, j]
    for j in range(q - 1, -1, -1):
        step[j] *= L[j, j]
        for m in range(j):
            step[m] -= L[j, m] * step[j]
    return True


@subroutine
def _residuals(Z: Array, y: Array, coef: Array, out: Array) -> None:
    for i in range(len(y)):
        out[i] = y[i]
    for j in range(len(coef)):
        for i in range(len(y)):
            out[i] -= coef[j] * Z[j, i]


@subroutine
def _total_loss(r: Array, f: Array, width: float) -> tuple[float, float]:
    """sum f rho(r / width), and minus its derivative in log(width)."""
    total, slope, inverse = 0.0, 0.0, 1 / width
    for i in range(len(r)):
        square = (r[i] * inverse) ** 2
        square = square if square < 1 else 1.0
        total += f[i] * (1 - (1 - square) ** 3)
        slope += f[i] * square * (1 - square) ** 2
    return total, 6 * slope


@subroutine
def _width(r: Array, f: Array, target: float, width: float, floor: float, tol: float) -> float:
    """The width, at least `floor`, whose total loss is `target`: Newton's method in a bracket."""
    low, high = 0.0, np.inf
    for _ in range(500):
        total, slope = _total_loss(r, f, width)
        if total > target:
            low = width
        elif width <= floor:
            break
        else:
            high = width
        change = min(max((total - target) / (slope + 1e-300), -3.0), 3.0)
        width *= (1 + change / 4) ** 2 / (1 - change / 4) ** 2  # about exp(change)
        if change * change < tol:  # the error after a Newton step is about its square
            break
        width = max(width if low < width < high else np.sqrt(low * high), floor)
    return max(width, floor)


@jit
def descend(
    Z: Array,
    y: Array,
    f: Array,
    fits: Array,
    width: float,
    target: float,
    floor: float,
    most: int,
    tol: float,
) -> tuple[Array, Array]:
    """Improve each row of `fits` in place, by at most `most` steps that lower its objective.

    With a `target`, the objective is the S-estimator's: the width at which the total loss is that
    target; `width` is a first guess. With a target of 0, it is the total loss at the given width.
    The first step is reweighted least squares, and each success moves the next one closer to
    Newton's. At a given width that begins only near the end, so as to reach the same minimum as
    reweighting does. The steps stop below `tol` widths. Returns the objectives and the steps taken,
    which are `most` for a fit that did not stop.
    """
    q, n = Z.shape
    objectives, taken = np.empty(len(fits)), np.empty(len(fits))
    r, trial_r, curvatures, work = np.empty(n), np.empty(n), np.empty(n), np.empty((q, n))
    gradient, step, trial = np.empty(q), np.empty(q), np.empty(q)
    mass = 0.0
    for i in range(n):
        mass += f[i]
    for s in range(len(fits)):
        objective, newton, near, done = np.inf, 0.0, False, False
        for j in range(q):
            step[j] = 0.0
        for count in range(most + 1):
            taken[s] = count
            for j in range(q):
                trial[j] = fits[s, j] + step[j]
            _residuals(Z, y, trial, trial_r)
            if target:
                value = _width(trial_r, f, target, width, floor, max(tol * tol, 1e-16))
            else:
                value = _total_loss(trial_r, f, width)[0]
            if newton == 0 or value <= objective * (1 + 1e-12):
                for j in range(q):
                    fits[s, j] = trial[j]
                r, trial_r, objective = trial_r, r, value
                width = value if target else width
                newton = 1 - (1 - newton) / 2.5 if near else 0.0
            else:
                newton = 0.0
            if done or count == most:
                break
            while True:
                inverse = 1 / width
                for i in range(n):
                    square = (r[i] * inverse) ** 2
                    square = square if square < 1 else 1.0
                    trial_r[i] = f[i] * (1 - square) ** 2 * r[i]
                    curvatures[i] = f[i] * (1 - square) * (1 - square - 4 * newton * square)
                for j in range(q):
                    pull = 0.0
                    for i in range(n):
                        pull += Z[j, i] * trial_r[i]
                    gradient[j] = pull
                if _solve(Z, curvatures, gradient, step, work):
                    break
                if newton == 0:
                    for j in range(q):
                        step[j] = 0.0
                    break
                newton = newton / 2 if newton > 0.2 else 0.0
            moved = 0.0
            for j in range(q):
                moved += gradient[j] * step[j]
            near = target > 0 or moved < mass * (_NEAR * width) ** 2
            done = moved < mass * (tol * width + 0.01 * floor) ** 2
        objectives[s] = objective
    return objectives, taken
