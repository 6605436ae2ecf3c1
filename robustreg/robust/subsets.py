"""Compiled loops that fit subsets of rows. They share a file because they call each other.

A design `Z` has robustly standardised columns and, for a regression, the response last. `penalty`
is added to the diagonal of its weighted cross-products.
"""

import numpy as np

from robustreg.numerics.arrays import Array
from robustreg.numerics.jit import fortran, in_place, jit, subroutine
from robustreg.robust.constants import SPARE

NULL = 1e-11  # a column within this share of its length of the earlier ones' span is aliased
TIES = 1 + 1e-7  # scores this close are kept or dropped together, whatever the rounding
UNSEEN = 1e7  # the leverage beyond which a row lies outside the span of the fitted ones
CANCELLED = 1e-6  # a pivot this far below its diagonal leaves Cholesky's factor under 10 digits
_BLOCK = 512  # rows that are multiplied at a time, so that memory does not grow with them

# BLAS takes addresses, and reads our rows as its columns.
_dsyrk, _dgemm = fortran("blas", "dsyrk", 10), fortran("blas", "dgemm", 13)
_dpotrf, _dtrtri = fortran("lapack", "dpotrf", 5), fortran("lapack", "dtrtri", 6)
_LETTERS, _FACTORS = np.frombuffer(b"NUT", np.uint8), np.array([0.0, 1.0])


@in_place
def _add_products(A: Array, m: int, C: Array, sizes: Array) -> None:
    """Add A'A, for the first m rows of A, to the lower triangle of C."""
    sizes[0], sizes[1] = len(C), m
    q, no, one = sizes.ctypes.data, _LETTERS.ctypes.data, _FACTORS.ctypes.data + 8
    _dsyrk(no + 1, no, q, q + 4, one, A.ctypes.data, q, one, C.ctypes.data, q)


@in_place
def _invert_root(C: Array, sizes: Array) -> bool:
    """Replace the lower triangle of C by the inverse of its Cholesky factor, if it has one."""
    sizes[0] = len(C)
    q, no = sizes.ctypes.data, _LETTERS.ctypes.data
    _dpotrf(no + 1, q, C.ctypes.data, q, q + 4)
    _dtrtri(no + 1, no, q, C.ctypes.data, q, q + 8)
    return bool(sizes[1] == 0)


@in_place
def _multiply(T: Array, Z: Array, out: Array, sizes: Array) -> None:
    """out = T Z'."""
    sizes[0], sizes[1], sizes[2] = len(Z), len(T), Z.shape[1]
    n, no, zero = sizes.ctypes.data, _LETTERS.ctypes.data, _FACTORS.ctypes.data
    left, right, q = Z.ctypes.data, T.ctypes.data, n + 8
    _dgemm(no + 2, no, n, n + 4, q, zero + 8, left, q, right, q, zero, out.ctypes.data, n)


@jit
def select(values: Array, w: Array, share: float) -> float:
    """The weighted quantile of `weighted.quantile`, in linear time, for use inside loops."""
    v, u = np.empty(len(w)), np.empty(len(w))
    n, total, above = 0, 0.0, np.inf
    for i in range(len(w)):
        v[n], u[n] = values[i] if values[i] < np.inf else np.inf, w[i]
        n += w[i] > 0
        total += w[i]
    target, slack = share * total, 1e-12 * total
    while True:
        a, b, c = v[n // 4], v[n // 2], v[3 * n // 4]
        pivot = max(min(a, b), min(max(a, b), c))
        less, most, k = 0.0, 0.0, 0
        for i in range(n):
            less += u[i] if v[i] < pivot else 0.0
            most += u[i] if v[i] <= pivot else 0.0
        if less > 0 and less >= target - slack:
            above = pivot
            for i in range(n):
                v[k], u[k] = v[i], u[i]
                k += v[i] < pivot
        elif most > target + slack:
            return pivot
        else:
            for i in range(n):
                v[k], u[k] = v[i], u[i]
                k += v[i] > pivot
            if most >= target - slack or k == 0:
                for i in range(k):
                    above = min(above, v[i])
                return (pivot + above) / 2 if above < np.inf else pivot
            target -= most
        n = k


@jit
def column_spreads(X: Array, w: Array, factor: float) -> Array:
    """Three rows: each column's median; its spread; 1 if it is continuous.

    The spread is `factor` MADs or, if the column is not continuous, the mean absolute deviation.
    """
    n, p = X.shape
    out, column = np.empty((3, p)), np.empty(n)
    for j in range(p):
        first = other = X[0, j]
        two_valued = True
        for i in range(n):
            column[i] = X[i, j]
            if other == first:
                other = column[i]
            two_valued &= column[i] == first or column[i] == other
        centre, total, mass = select(column, w, np.float64(0.5)), 0.0, 0.0
        for i in range(n):
            column[i] = abs(column[i] - centre)
            total += w[i] * column[i]
            mass += w[i]
        mad = select(column, w, np.float64(0.5))
        continuous = mad > 1e-14 * abs(centre) and not two_valued
        spread = factor * mad if continuous else total / mass
        out[0, j], out[2, j] = centre, continuous
        out[1, j] = spread if spread > 1e-15 * abs(centre) else np.inf  # constant, up to rounding
    return out


@jit
def cross_products(Z: Array, u: Array) -> Array:
    """The lower triangle of Z' diag(u) Z."""
    n, q = Z.shape
    C, block, m = np.zeros((q, q)), np.empty((min(n, _BLOCK), q)), 0
    for i in range(n):
        if u[i] > 0:
            root = np.sqrt(u[i])
            for j in range(q):
                block[m, j] = root * Z[i, j]
            m += 1
        if m == len(block) or (m > 0 and i == n - 1):
            _add_products(block, m, C, np.empty(3, np.int32))
            m = 0
    return C


@subroutine
def _gram_schmidt(Z: Array, u: Array, penalty: Array) -> Array:
    """`whitener` from the rows themselves, which does not square the condition number."""
    n, q = Z.shape
    A, T, least = np.zeros((q, n + q)), np.zeros((q, q)), np.zeros(q)
    for j in range(q):
        for i in range(n):
            A[j, i] = np.sqrt(u[i]) * Z[i, j]
            least[j] += NULL**2 * (A[j, i] ** 2 + u[i])
        A[j, n + j], T[j, j] = np.sqrt(penalty[j]), 1.0
    for j in range(q):
        square = 0.0
        for i in range(n + q):
            square += A[j, i] ** 2
        if square > least[j]:
            for k in range(j + 1, q):
                slope = 0.0
                for i in range(n + q):
                    slope += A[j, i] * A[k, i]
                slope /= square
                for i in range(n + q):
                    A[k, i] -= slope * A[j, i]
                for i in range(j + 1):
                    T[k, i] -= slope * T[j, i]
        # An aliased column has no slope, and a row that departs from it has a huge leverage.
        length = np.sqrt(square if square > least[j] else 1e4 * least[j] + 1e-100)
        for i in range(j + 1):
            T[j, i] /= length
    return T


@jit
def whitener(Z: Array, u: Array, penalty: Array) -> Array:
    """The lower triangular T with T (Z' diag(u) Z + diag(penalty)) T' = I.

    Its last row over its last entry turns a row of Z into its residual.
    """
    T = cross_products(Z, u)
    q, least = len(T), np.empty(len(T))
    for j in range(q):
        least[j] = CANCELLED * T[j, j] + NULL**2
        T[j, j] += penalty[j]
    sound = _invert_root(T, np.empty(3, np.int32))
    for j in range(q):
        sound &= least[j] * T[j, j] ** 2 < 1
    return T if sound else _gram_schmidt(Z, u, penalty)


@jit
def squared_lengths(Z: Array, T: Array) -> Array:
    """The squared length of T z for each row z of Z."""
    out = np.zeros(len(Z))
    for first in range(0, len(Z), _BLOCK):
        block = np.ascontiguousarray(Z[first : first + _BLOCK])
        white = np.empty((len(T), len(block)))
        _multiply(np.ascontiguousarray(T), block, white, np.empty(3, np.int32))
        for j in range(white.shape[0]):
            for i in range(white.shape[1]):
                out[np.uint64(first + i)] += white[j, i] ** 2
    return out


@jit
def concentrate(
    Z: Array, w: Array, scores: Array, share: float, penalty: Array, regress: bool, steps: int
) -> Array:
    """Concentration steps from each row of `scores`, in place; returns the objectives.

    A step fits the rows whose scores are the least `share` of the weight, and scores every row
    anew: by squared residual if `regress`, else by squared Mahalanobis distance. The objective is
    the trimmed mean of the squared residuals, or the log determinant of the covariance.
    """
    n, q = Z.shape
    objectives, u, total = np.empty(len(scores)), np.empty(n), 0.0
    for i in range(n):
        total += w[i]
    for s in range(len(scores)):
        score, objective = scores[s], np.inf
        for step in range(steps + 1):
            limit, moved = select(score, w, share) * TIES + NULL**2, step == 0
            trimmed = mass = 0.0
            for i in range(n):
                kept = w[i] if score[i] <= limit else 0.0
                moved |= kept != u[i]
                u[i] = kept
                mass += kept
                trimmed += kept * (score[i] - limit)
            if regress:
                objective = limit + trimmed / (share * total)
            if step == steps or not moved:
                break
            T = whitener(Z, u, penalty)
            if regress:
                for i in range(n):
                    residual = 0.0
                    for j in range(q):
                        residual += T[q - 1, j] * Z[i, j]
                    score[i] = (residual / T[q - 1, q - 1]) ** 2
            else:
                lengths, objective = squared_lengths(Z, T[1:]), 0.0
                for i in range(n):
                    score[i] = mass * lengths[i]
                for j in range(1, q):
                    objective -= np.log(T[j, j] ** 2 * mass)
        objectives[s] = objective
    return objectives


@jit
def held_out(Z: Array, u: Array, T: Array) -> tuple[Array, Array, float, float]:
    """Judge each row as if it had been left out of the fit whose `whitener` is T.

    Returns the prediction errors over their SDs (in units of the errors' SD), the leverages per
    unit of weight, the residual sum of squares and its degrees of freedom.
    """
    n, q = Z.shape
    errors, h, rss, df = np.empty(n), squared_lengths(Z, T[: q - 1]), 0.0, 0.0
    for i in range(n):
        residual, rest = 0.0, max(1 - u[i] * h[i], 0.0)
        for j in range(q):
            residual += T[q - 1, j] * Z[i, j]
        residual /= T[q - 1, q - 1]
        errors[i] = residual / np.sqrt(rest * (rest + h[i])) if rest * UNSEEN > 1 else 0.0
        rss += u[i] * residual**2
        df += u[i] * rest
    return errors, h, rss, df


@jit
def settle(
    Z: Array,
    w: Array,
    u: Array,
    penalty: Array,
    n_free: int,
    cuts: tuple[float, float],
    floor: float,
) -> tuple[Array, Array, Array, float, float, float]:
    """Refit and keep the rows within a cut, until the kept weights `u` stop changing.

    The columns after the first `n_free` share a ridge penalty, which moves to the value of highest
    marginal likelihood by MacKay's update. `u` and `penalty` change in place. `cuts` holds the
    first cut and the later ones, in scales, and the scale is at least `floor`.

    Returns the held-out errors, the leverages, the whitener, the scale, its degrees of freedom, and
    minus the log marginal likelihood of the kept responses.
    """
    n, q = Z.shape
    slopes = q - 1 - n_free
    for step in range(41):
        T = whitener(Z, u, penalty)
        errors, h, rss, df = held_out(Z, u, T)
        df, mass = max(df, 1e-3), 0.0
        scale = max(np.sqrt(rss / df), floor)
        for i in range(n):
            mass += u[i]
        ridge, trace, size = penalty[q - 2] if slopes else 1.0, 0.0, 1e-100
        for j in range(n_free, q - 1):
            size += (T[q - 1, j] / T[q - 1, q - 1]) ** 2
            for k in range(j, q - 1):
                trace += T[k, j] ** 2
        used = max(slopes - ridge * trace, 1e-6)
        better = min(max(used * scale**2 / size, NULL**2), 1e4 * mass * q)
        if df < SPARE * mass:
            better = max(better, 2 * ridge, 1e-6)
        elif df < 2 * SPARE * mass:
            better = max(better, ridge)
        # The log likelihood is short of its greatest by about a quarter of this.
        moved = slopes > 0 and used * np.log(better / ridge) ** 2 > 0.2
        if step == 40:
            break
        cut = cuts[min(step, 1)] * (1 + 2 / df + 8 / df**2) * scale  # near Student's quantile
        newcomer, changed = -1, 0
        for i in range(n):
            kept = w[i] if abs(errors[i]) <= cut else 0.0
            if kept > 0 and u[i] == 0 and h[i] > UNSEEN:
                if newcomer < 0 or abs(errors[i]) < abs(errors[newcomer]):
                    newcomer = i  # nothing can judge such rows, so they enter one at a time
            else:
                changed += kept != u[i]
                u[i] = kept
        if newcomer >= 0:
            u[newcomer] = w[newcomer]
        elif not moved and changed <= n // 2000 and (step > 0 or cuts[0] == cuts[1]):
            break
        for j in range(n_free, q - 1):
            penalty[j] = better
    spare, total = max(mass - n_free, 1e-3), rss + ridge * size * (slopes > 0)
    variance = max(total / spare, floor**2)
    cost = (spare * np.log(2 * np.pi * variance) + total / variance - slopes * np.log(ridge)) / 2
    for j in range(q - 1):
        cost -= np.log(T[j, j])
    return errors, h, T, scale, df, cost
