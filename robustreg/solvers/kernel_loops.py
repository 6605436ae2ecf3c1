"""Compiled loops that evaluate a kernel as they go.

A kernel is the array (kind, gamma, degree), to which a product kernel adds each column's strength.
The data are `columns` (p x n) and the rows' squared `lengths`; `whole` is the matrix's diagonal.
"""

import numpy as np

from robustreg.numerics.arrays import Array, Indices
from robustreg.numerics.jit import in_place, jit, jit_in_place

RBF, ERBF, POLY, PRODUCT = 1, 2, 3, 4
_INDEX = (1 << 13) - 1  # the low bits of a sort key, which hold a row number


@in_place
def _decay(x: float) -> float:
    """exp(-x) for x >= 0, to an absolute 1e-15. Unlike a call to exp, it vectorises.

    The series gives e = exp(-x/256) - 1, and e (2 + e) squares 1 + e without losing digits.
    """
    t = -min(x, 40.0) / 256
    e = 1 / 720 + t * (1 / 5040 + t * (1 / 40320 + t / 362880))
    e = t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * e)))))
    for _ in range(8):
        e *= 2 + e
    return 1 + e


@in_place
def _finish(kernel: Array, row: Array, length: float, lengths: Array) -> None:
    """Turn one point's inner products into kernel values."""
    gamma, root = kernel[1], kernel[0] == ERBF
    if kernel[0] == POLY:
        for i in range(len(row)):
            row[i] = (gamma * row[i] + 1) ** int(kernel[2])
        return
    for i in range(len(row)):
        total = length + lengths[i]
        squared = total - 2 * row[i]
        row[i] = squared if squared > 4e-15 * total else 0.0  # less is rounding error
    for i in range(len(row) * root):
        row[i] = np.sqrt(row[i])
    for i in range(len(row)):
        row[i] = _decay(gamma * row[i])


@jit_in_place
def from_products(kernel: Array, K: Array, left_lengths: Array, lengths: Array) -> None:
    """Turn a matrix of inner products into the kernel matrix."""
    for i in range(len(K)):
        _finish(kernel, K[i], left_lengths[i], lengths)


@in_place
def _combine(rows: Array, m: int, at: int, sign: float, out: Array) -> None:
    """out += sign x the inner products of column `at` with each column, over the first m rows."""
    for j in range(0, m - 1, 2):
        first, second = sign * rows[j, at], sign * rows[j + 1, at]
        for i in range(len(out)):
            out[i] += first * rows[j, i] + second * rows[j + 1, i]
    if m % 2:
        last = sign * rows[m - 1, at]
        for i in range(len(out)):
            out[i] += last * rows[m - 1, i]


@in_place
def _product_row(kernel: Array, points: Array, at: int, columns: Array, out: Array) -> None:
    """The product of 1 - a + a / (1 + d^2) over the columns, moved to run from 0 to 1.

    Its constant part is carried apart, so that small strengths lose no digits.
    """
    out.fill(0.0)
    constant, peak = 1.0, 0.0
    for j in range(len(columns)):
        a, x = kernel[3 + j], points[j, at]
        for i in range(len(out)):
            near = a / (1 + (columns[j, i] - x) ** 2)
            out[i] = out[i] * (1 - a + near) + constant * near
        constant, peak = constant * (1 - a), peak + constant * a
    for i in range(len(out)):
        out[i] /= peak


@jit_in_place
def product_matrix(kernel: Array, points: Array, columns: Array, K: Array) -> None:
    for at in range(len(K)):
        _product_row(kernel, points, at, columns, K[at])


@jit
def product_triangle(columns: Array, gammas: Array, strengths: Array) -> Array:
    """The lower triangle of the product of 1 - a + a / (1 + g d^2), with its constant part."""
    p, n = columns.shape
    K = np.zeros((n, n))
    for at in range(n):
        row = K[at]
        for i in range(at + 1):
            row[i] = 1.0
        for j in range(p):
            g, a, x = gammas[j], strengths[j], columns[j]
            for i in range(at):
                row[i] *= 1 - a + a / (1 + g * (x[i] - x[at]) ** 2)
    return K


@jit
def product_gradient(columns: Array, gammas: Array, strengths: Array, by_log_K: Array) -> Array:
    """A function's slopes along each log gamma (first row) and logit strength (second row), from
    its slopes along the logs of the entries of `product_triangle`."""
    p, n = columns.shape
    gradient = np.zeros((2, p))
    for at in range(n):
        row = by_log_K[at]
        for j in range(p):
            g, a, x, by_gamma, by_strength = gammas[j], strengths[j], columns[j], 0.0, 0.0
            for i in range(at):
                distance = g * (x[i] - x[at]) ** 2
                near = 1 / (1 + distance)
                slope = row[i] / (1 - a + a * near)
                by_gamma -= slope * near * near * distance
                by_strength -= slope * (1 - near)
            gradient[0, j] += 2 * a * by_gamma
            gradient[1, j] += 2 * a * (1 - a) * by_strength
    return gradient


@in_place
def _kernel_row(kernel: Array, columns: Array, lengths: Array, at: int, out: Array) -> None:
    if kernel[0] == PRODUCT:
        _product_row(kernel, columns, at, columns, out)
        return
    out.fill(0.0)
    _combine(columns, len(columns), at, 1.0, out)
    _finish(kernel, out, lengths[at], lengths)


@jit_in_place
def pivoted_cholesky(
    kernel: Array, columns: Array, lengths: Array, whole: Array, tol: float, review: int,
    M: Array, pivots: Indices, missed: Array,
) -> int:  # fmt: skip
    """Fill rows of M until no share `missed` of a diagonal entry exceeds tol; return the rank.

    It gives up at the rank `review` if over 1% of the trace is still missed. There and at twice
    that rank, also if that share is far from tol and has not fallen tenfold since half the rank.
    """
    n, reviewed = len(lengths), 0.0
    for rank in range(len(M)):
        pivot, largest, total = 0, 0.0, 0.0
        for i in range(n):
            total += missed[i]
            # Far from the pivots, rows tie but for rounding error; the first of them wins.
            if missed[i] * whole[i] > largest and missed[i] > tol:
                pivot, largest = i, missed[i] * whole[i] * (1 + 1e-9)
        due = rank == review or rank == 2 * review
        slow = due and total > max(0.1 * reviewed, 1e4 * tol * n)
        reviewed = total if due or rank == review // 2 else reviewed
        if largest == 0 or slow or (rank == review and total > 0.01 * n):
            return rank
        row, pivots[rank] = M[rank], pivot
        _kernel_row(kernel, columns, lengths, pivot, row)
        _combine(M, rank, pivot, -1.0, row)
        scale = 1 / np.sqrt(missed[pivot] * whole[pivot])
        for i in range(n):
            row[i] *= scale
            missed[i] -= row[i] * row[i] / whole[i]
    return len(M)


@in_place
def _key(value: float, row: int) -> int:
    """An integer that sorts like the value and ends in the row: an argmax that vectorises."""
    bits = np.float64(value).view(np.int64)
    return ((bits ^ 0x7FFFFFFFFFFFFFFF if bits < 0 else bits) & ~_INDEX) | row  # type: ignore[return-value]


@jit_in_place
def pair_descent(
    kernel: Array, columns: Array, lengths: Array, whole: Array, y: Array, w: Array, limits: Array,
    tol: float, budget: int, K: Array, a: Array, state: Array,
) -> tuple[float, int]:  # fmt: skip
    """Sequential minimal optimisation of SVR's dual, for at most 8,192 rows.

    Each step raises the multiplier that gains most, and lowers the partner with the best
    second-order gain (Fan, Chen & Lin 2005). Rows of K are filled on first use, and `state` is
    4 x n room. Returns the intercept and the number of steps, which is -1 if the budget ran out.
    """
    n = len(y)
    tube_lo, tube_hi, cap_lo, cap_hi = limits[0], limits[1], limits[2], limits[3]
    # Raising a multiplier gains r + up, and lowering it loses r + down; infinite at a cap.
    r, up, down, known = state[0], state[1], state[2], state[3]
    for s in range(n):
        r[s], up[s], down[s], known[s] = y[s], -tube_hi, tube_lo, 0.0
    for steps in range(1, budget):
        highest = lowest = -(1 << 63)
        for s in range(n):
            highest = max(highest, _key(r[s] + up[s], s))
            lowest = max(lowest, _key(-r[s] - down[s], s))
        i, j = highest & _INDEX, lowest & _INDEX
        top, bottom = r[i] + up[i], r[j] + down[j]
        if top - bottom <= tol:
            return (top + bottom) / 2, steps
        if not known[i]:
            _kernel_row(kernel, columns, lengths, i, K[i])
        first, best, known[i], own = K[i], 0, 1.0, whole[i]
        for s in range(n):
            gap = max(top - r[s] - down[s], 0.0)
            best = max(best, _key(gap * gap / max(own + whole[s] - 2 * first[s], 1e-12), s))
        j = best & _INDEX
        if not known[j]:
            _kernel_row(kernel, columns, lengths, j, K[j])
        second, known[j] = K[j], 1.0
        ceiling = 0.0 if a[i] < 0 else cap_hi * w[i]
        floor = 0.0 if a[j] > 0 else -cap_lo * w[j]
        move = (top - r[j] - down[j]) / max(own + whole[j] - 2 * first[j], 1e-12)
        move = min(move, ceiling - a[i], a[j] - floor)
        near = move * (1 + 1e-12)  # land exactly on a bound
        a[i] = ceiling if ceiling - a[i] <= near else a[i] + move
        a[j] = floor if a[j] - floor <= near else a[j] - move
        for s in (i, j):
            up[s] = -np.inf if a[s] >= cap_hi * w[s] else (-tube_hi if a[s] >= 0 else tube_lo)
            down[s] = np.inf if a[s] <= -cap_lo * w[s] else (-tube_hi if a[s] > 0 else tube_lo)
        for s in range(n):
            r[s] -= move * (first[s] - second[s])
    return 0.0, -1
