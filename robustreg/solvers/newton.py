"""The one solver behind every SVR, twin and bounded-loss model.

It minimises |v|^2/2 + sum_i w_i loss(t_i - f_i - b). The loss is 0 in a tube; outside, its slope
is c times the excess, up to a cap on each side. An infinite c gives SVR's kink.

`M` is either a factor (k x n, f = M'x and v = x) or a Gram matrix (n x n, `dense`, f = Mx and
|v|^2 = x'Mx). For a finite c the objective is piecewise quadratic: Newton steps with an exact
line search end at its minimum, and only the "active" rows, those on a quadratic piece, enter the
Hessian. A proximal outer loop, with a growing weight sigma, turns a large or infinite c into a
sequence of moderate ones. A bounded loss adds a third loop, which majorises it by lowering each
row's caps.

Rows that meet a condition are listed without a branch, which would be mispredicted: every row is
written to the end of the list, and the list grows only by those that meet it.

The loops share this file because numba's cache does not follow calls into other files.
"""

import numpy as np
from numpy.typing import NDArray

from robustreg.numerics.arrays import Array, Indices, Mask
from robustreg.numerics.jit import fortran, in_place, jit, jit_in_place

# The columns of a table of problems. TARGET is a row of the targets. SIGMA starts the proximal
# loop; 0 derives it from the caps. BEND > 0 replaces the loss L by tanh(BEND L / CAP_HI) CAP_HI /
# BEND. PARENT >= 0 names an earlier problem without a tube that differs only by a larger CAP_LO,
# whose answer may serve again.
TARGET, TUBE_LO, TUBE_HI, CAP_LO, CAP_HI, CURVATURE, SIGMA, BEND, PARENT = range(9)

MAX_STEPS, MAX_PROXIMAL, MAX_ROUNDS = 1000, 300, 1000
SETTLED = 100  # a round that moves no residual by this many tolerances is the last
_START = 1e-2  # the tolerance of a bounded loss's first round, which only gives it a start
_SLOW = 20  # steps in a round, from which its zone was too narrow for the distance that it went
ATTAINABLE = 1e-6  # the tolerance once sigma has long been held at its limit
COLD = np.empty(0)
_BLOCK = 512  # rows gathered at a time for the Hessian
_CACHED = 16  # rows whose features stay in the processor's cache while the others pass

# Rows of the work array: fitted values, multipliers, their proximal centres, the factor on each
# row's caps, shifted residuals, zones now and after a full step, the step in the fitted values.
_F, _U, _CENTRE, _SHARE, _Z, _ZONE, _NEXT, _Q, _A, _LAST = range(10)
# Entries of the memo that describes the stored factorisations.
_SIZE, _FACTOR_C, _DRIFT, _GRAM_C = range(4)

_dsyrk, _dpotrf = fortran("blas", "dsyrk", 10), fortran("lapack", "dpotrf", 5)
_LOWER, _AS_STORED = ord("L"), ord("N")  # Fortran's lower triangle is our upper one
Integers = NDArray[np.int32]  # room for Fortran's arguments


@in_place
def _add_product(M: Array, d: Array, out: Array) -> None:
    """out += M'd, skipping the zeros of d and taking the other rows four at a time."""
    n, held, p, q, r = len(out), 0, 0, 0, 0
    for j in range(len(d)):
        if d[j] != 0:
            held += 1
            if held == 4:
                dp, dq, dr, dj = d[p], d[q], d[r], d[j]
                for i in range(n):
                    out[i] += dp * M[p, i] + dq * M[q, i] + dr * M[r, i] + dj * M[j, i]
                held = 0
            p, q, r = j, p, q
    for _ in range(held):
        dp = d[p]
        for i in range(n):
            out[i] += dp * M[p, i]
        p, q = q, r


@in_place
def _forward(R: Array, m: int, g: Array) -> None:
    """Solve R'x = g in place, for the leading m x m block of an upper triangular R."""
    for i in range(m):
        value = g[i] / R[i, i]
        g[i] = value
        for j in range(np.uint64(i + 1), np.uint64(m)):
            g[j] -= value * R[i, j]


@in_place
def _backward(R: Array, m: int, g: Array) -> None:
    for i in range(m - 1, -1, -1):
        total = 0.0
        for j in range(np.uint64(i + 1), np.uint64(m)):
            total += R[i, j] * g[j]
        g[i] = (g[i] - total) / R[i, i]


@in_place
def _add_squares(A: Array, m: int, factors: Array, C: Array, ints: Integers) -> None:
    """C = factors[0] A'A + factors[1] C in the upper triangle, for the first m rows of A."""
    ints[0], ints[1], ints[2], ints[3] = _LOWER, _AS_STORED, len(C), m
    i, f = ints.ctypes.data, factors.ctypes.data
    _dsyrk(i, i + 4, i + 8, i + 12, f, A.ctypes.data, i + 8, f + 8, C.ctypes.data, i + 8)


@in_place
def _factorise(R: Array, m: int, ints: Integers) -> None:
    """Replace the upper triangle of the leading m x m block by its Cholesky factor."""
    ints[0], ints[1], ints[2] = _LOWER, m, R.shape[1]
    i = ints.ctypes.data
    _dpotrf(i, i + 4, R.ctypes.data, i + 8, i + 12)
    if ints[3]:
        raise ArithmeticError("The problem is too badly scaled to solve; use standardize=True.")


@in_place
def _delete(R: Array, m: int, gone: int) -> None:
    """Remove one row and column from R'R, restoring the triangle by plane rotations."""
    for i in range(m):
        for j in range(np.uint64(max(gone, i - 1)), np.uint64(m - 1)):
            R[i, j] = R[i, j + np.uint64(1)]
    for i in range(gone, m - 1):
        norm = np.sqrt(R[i, i] ** 2 + R[i + 1, i] ** 2)
        cos, sin = R[i, i] / norm, R[i + 1, i] / norm
        top, bottom = R[i], R[i + 1]
        for j in range(np.uint64(i), np.uint64(m - 1)):
            top[j], bottom[j] = cos * top[j] + sin * bottom[j], cos * bottom[j] - sin * top[j]


@in_place
def _multiply_rows(gathered: Array, slots: Indices, first: int, m: int, products: Array) -> None:
    """Fill in the inner products of the rows in slots[first:m] with those in slots[:m]."""
    for start in range(first, m, _CACHED):
        stop = min(start + _CACHED, m)
        for a in range(stop):
            old = np.uint64(slots[a])
            for s in range(max(a, start), stop, 2):
                one, two = np.uint64(slots[s]), np.uint64(slots[min(s + 1, stop - 1)])
                with_one, with_two = 0.0, 0.0
                for j in range(gathered.shape[1]):
                    with_one += gathered[old, j] * gathered[one, j]
                    with_two += gathered[old, j] * gathered[two, j]
                products[old, one], products[old, two] = with_one, with_two


@in_place
def _track_rows(
    M: Array, dense: bool, w: Array, c: float, zone: Array, n_active: int, R: Array,
    rows: Indices, slots: Indices, member: Mask, gathered: Array, products: Array, g: Array,
    memo: Array, ints: Integers,
) -> None:  # fmt: skip
    """Bring R to the Cholesky factor of G_AA + diag(1/(c w)), by updates if few rows changed.

    For a factor M, the features of rows[a] stay in gathered[slots[a]] while that row is active,
    and its products with the later rows in products[slots[a]].
    """
    before, stay = int(memo[_SIZE]), 0
    for a in range(before):
        stay += zone[rows[a]] > 0
    # Updates run at the speed of memory, and a new factorisation at that of the processor.
    affordable = 4 + min(n_active // 6, 12 + n_active // 60)
    afresh = memo[_FACTOR_C] != c or before + n_active - 2 * stay > affordable
    m = 0
    for a in range(before):
        if zone[rows[a]] > 0:
            rows[m], slots[m], slots[a] = rows[a], slots[a], slots[m]
            m += 1
        else:
            member[rows[a]] = False
            if not afresh:
                _delete(R, before - (a - m), m)
    for i in range(len(zone)):
        if m == n_active:
            break
        rows[np.uint64(m)] = i
        m += (zone[i] > 0) > member[i]
    for a in range(stay, m):
        row, slot = np.uint64(rows[a]), np.uint64(slots[a])
        member[row] = True
        for j in range(gathered.shape[1]):
            gathered[slot, j] = M[j, row]
    if not dense:
        _multiply_rows(gathered, slots, stay, m, products)
    G, place = (M, rows) if dense else (products, slots)
    if afresh and m > 12:
        for a in range(m):
            at = np.uint64(place[a])
            for s in range(np.uint64(a), np.uint64(m)):
                R[a, s] = G[at, np.uint64(place[s])]
            R[a, a] += 1 / (c * w[rows[a]])
        _factorise(R, m, ints)
    else:
        for s in range(0 if afresh else stay, m):
            for a in range(s + 1):
                g[a] = M[rows[s], rows[a]] if dense else products[slots[a], slots[s]]
            _forward(R, s, g)
            for a in range(s):
                R[a, s] = g[a]
                g[s] -= g[a] * g[a]
            R[s, s] = np.sqrt(max(g[s], 0.0) + 1 / (c * w[rows[s]]))
    memo[_SIZE], memo[_FACTOR_C] = m, c


@in_place
def _track_columns(
    M: Array, free: bool, w: Array, c: float, zone: Array, n_active: int,
    R: Array, gram: Array, counted: Mask, block: Array, factors: Array, listed: Indices,
    memo: Array, ints: Integers,
) -> None:  # fmt: skip
    """Bring R to the factor of I/c + the active rows' cross-products; the intercept comes last."""
    k, n = M.shape
    changes = 0
    for i in range(n):
        changes += counted[i] != (zone[i] > 0)
    if changes == 0 and memo[_GRAM_C] == c:
        return
    memo[_DRIFT] += changes
    if memo[_DRIFT] >= n_active:  # starting again is cheaper, and sheds rounding error
        gram.fill(0.0)
        counted.fill(False)
        memo[_DRIFT] = 0
    changes = 0
    for i in range(n):
        listed[np.uint64(changes)] = i
        changes += counted[i] != (zone[i] > 0)
    for entering in (True, False):
        factors[0], factors[1], size = 2.0 * entering - 1, 1.0, 0
        for a in range(changes):
            row = np.uint64(listed[a])
            if (zone[row] > 0) == entering:
                counted[row], root = entering, np.sqrt(w[row])
                for j in range(k):
                    block[size, j] = root * M[j, row]
                block[size, k] = root
                size += 1
            if size == len(block) or (size and a == changes - 1):
                _add_squares(block, size, factors, gram, ints)
                size = 0
    for a in range(k + 1):
        for j in range(a, k + 1):
            R[a, j] = gram[a, j]
        R[a, a] += (a < k) / c
    _factorise(R, k + free, ints)
    memo[_GRAM_C] = c


@in_place
def _locate(work: Array, problem: Array, c: float, step: float, into: int) -> int:
    """Set the multipliers and zones after a step, and count the active rows.

    Zones rise with the residual as 0, 1, -2, 3, -4 (without a tube: 0, 1, -2), so that the
    quadratic ones are positive.
    """
    lo, hi, tube_lo, tube_hi = problem[CAP_LO], problem[CAP_HI], problem[TUBE_LO], problem[TUBE_HI]
    Z, Q, share, U, zone = work[_Z], work[_Q], work[_SHARE], work[_U], work[into]
    tube, n_active = tube_lo + tube_hi > 0, 0
    for i in range(len(Z)):
        z = Z[i] - step * Q[i]
        slope = c * (z - min(max(z, -tube_lo), tube_hi))
        U[i] = min(max(slope, -lo * share[i]), hi * share[i])
        above = slope > hi * share[i]
        code = -2.0 if above else 1.0
        if tube:
            code = (-4.0 if above else 3.0) if z > tube_hi else (-2.0 if z > -tube_lo else 1.0)
        zone[i] = 0.0 if slope < -lo * share[i] else code
        n_active += zone[i] > 0
    return n_active


@in_place
def _line_search(
    work: Array, w: Array, problem: Array, c: float, slope: float, curvature: float, knots: Array,
    listed: Indices,
) -> float:  # fmt: skip
    """The exact minimum along the step, in (0, 1]; -1 if no row changes zone on the way.

    The derivative is piecewise linear, with a knot wherever a row crosses between zones. Its root
    is bracketed by a few secants, the knots outside the bracket are discarded, and so on.
    """
    at, jump, m = knots[0], knots[1], 0
    changes, now, then = 0, work[_ZONE], work[_NEXT]
    for row in range(len(now)):
        changes += now[row] != then[row]
    if changes == 0:
        return -1.0
    changes = 0
    for row in range(len(now)):
        listed[np.uint64(changes)] = row
        changes += now[row] != then[row]
    tube_lo, tube_hi = problem[TUBE_LO], problem[TUBE_HI]
    low, high, tube = problem[CAP_LO] / c, problem[CAP_HI] / c, tube_lo + tube_hi > 0
    for a in range(changes):
        i = np.uint64(listed[a])
        old, new, q, share = abs(now[i]), abs(then[i]), work[_Q, i], work[_SHARE, i]
        z, inverse, size = work[_Z, i], 1 / q, c * w[i] * q * abs(q)
        for edge in range(4 if tube else 2):  # the one between the zones edge and edge + 1
            outer = -tube_lo - low * share if edge == 0 else tube_hi + high * share
            place = outer if edge in (0, 3) or not tube else (-tube_lo if edge == 1 else tube_hi)
            at[np.uint64(m)] = min(max((z - place) * inverse, 0.0), 1.0)
            jump[np.uint64(m)] = size if edge % 2 else -size
            m += (min(old, new) <= edge) & (edge < max(old, new))
    left, right, pivot, at_right, counted = 0.0, 1.0, 1.0, 0.0, -1.0
    while True:
        start, base, bend = left, slope, curvature
        for _ in range(3 if m > 16 else 1):
            value, rise = base + bend * (pivot - start), 0.0
            for j in range(m):
                passed = jump[j] * (at[j] <= pivot)
                value += passed * (pivot - at[j])
                rise += passed
            if value < 0:
                left, counted, slope, curvature = pivot, pivot, value, bend + rise
            else:
                right, at_right = pivot, value
            if not left < right:
                return right
            pivot = left + (right - left) * slope / (slope - at_right)
        kept = 0
        for j in range(m):
            place = at[j]
            at[np.uint64(kept)], jump[np.uint64(kept)] = place, jump[j]
            kept += (place > counted) & (place < right)
        m = kept
        if m == 0:
            return min(left - slope / curvature, right) if curvature > 0 else right
        pivot = at[m // 2]


@in_place
def _centre_intercept(work: Array, t: Array, problem: Array, b: float) -> float:
    """Where no multiplier is strictly inside its box, the midpoint of the optimal intercepts."""
    low, high = -np.inf, np.inf
    slack = 1e-9 * max(problem[CAP_LO], problem[CAP_HI])
    for i in range(len(t)):
        u, r, share = work[_U, i], t[i] - work[_F, i], work[_SHARE, i]
        if u > slack - problem[CAP_LO] * share:
            high = min(high, r - problem[TUBE_HI] if u > slack else r + problem[TUBE_LO])
        if u < problem[CAP_HI] * share - slack:
            low = max(low, r + problem[TUBE_LO] if u < -slack else r - problem[TUBE_HI])
    return (low + high) / 2 if -np.inf < low < high < np.inf else b


@in_place
def _newton(
    M: Array, dense: bool, free: bool, w: Array, problem: Array, c: float, scale: float,
    tol: float, x: Array, b: float, work: Array, small: Array, knots: Array, R_rows: Array,
    R_columns: Array, gram: Array, gathered: Array, products: Array, rows: Indices,
    slots: Indices, flags: Mask, block: Array, listed: Indices, memo: Array, ints: Integers,
) -> tuple[float, int]:  # fmt: skip
    """Minimise for a finite c, from the residuals in `work`. Returns b and the number of steps."""
    k, n = M.shape
    F, U, Z, Q, A, zone = work[_F], work[_U], work[_Z], work[_Q], work[_A], work[_ZONE]
    d, g, ones, extra = small[0], small[1], small[2], small[3]
    for steps in range(1, MAX_STEPS + 1):
        n_active, pull, mass = _locate(work, problem, c, 0.0, _ZONE), 0.0, 0.0
        for i in range(n):
            A[i], Q[i] = w[i] * U[i], 0.0
            pull += A[i]
            mass += abs(A[i])
        for j in range(k):  # minus the gradient
            total = A[j] if dense else 0.0
            if not dense:
                for i in range(n):
                    total += M[j, i] * A[i]
            d[j] = total - x[j]
        db, slide = 0.0, free and n_active == 0 and abs(pull) > 1e-12 * mass
        if slide:  # nothing gives the intercept curvature: move it alone, past some rows
            d.fill(0.0)
            nearest = np.inf
            for i in range(n):
                db = max(db, abs(Z[i]))
                nearest = min(nearest, abs(Z[i]) if U[i] * pull > 0 else np.inf)
            db = min(db, nearest + 100 * scale)  # on a longer step, rounding merges the knots
            db = (2 * db + problem[TUBE_LO] + problem[TUBE_HI]) * (1 if pull > 0 else -1)
        elif not dense and n_active > k:
            _track_columns(
                M, free, w, c, zone, n_active, R_columns, gram, flags[0], block, g, listed, memo,
                ints,
            )  # fmt: skip
            d[k] = pull
            _forward(R_columns, k + free, d)
            _backward(R_columns, k + free, d)
            for j in range(k + 1):
                d[j] /= c
            db = d[k] if free else 0.0
        elif n_active > 0 or dense:
            _track_rows(
                M, dense, w, c, zone, n_active, R_rows, rows, slots, flags[1], gathered, products,
                g, memo, ints,
            )  # fmt: skip
            for a in range(n_active):
                total, slot = 0.0, slots[a]
                if dense:  # take the active rows' own part out of the product with M
                    total, pull = -d[rows[a]] / (c * w[rows[a]]), pull - d[rows[a]]
                    d[rows[a]] = 0.0
                for j in range(gathered.shape[1]):
                    total += gathered[slot, j] * d[j]
                g[a], ones[a] = -total, 1.0
            if dense:
                _add_product(M, d[:k], Q)
                extra.fill(0.0)
                for a in range(n_active):
                    g[a] -= Q[rows[a]]
            _forward(R_rows, n_active, g)
            if free and n_active > 0:
                _forward(R_rows, n_active, ones)
                total = 0.0
                for a in range(n_active):
                    pull += ones[a] * g[a]
                    total += ones[a] * ones[a]
                db = pull / total
                for a in range(n_active):
                    g[a] -= db * ones[a]
            _backward(R_rows, n_active, g)
            for a in range(n_active):
                if dense:
                    d[rows[a]] = extra[rows[a]] = g[a]
                weight, slot = g[a], slots[a]
                for j in range(gathered.shape[1]):
                    d[j] += weight * gathered[slot, j]
        if not slide:
            _add_product(M, extra[:k] if dense else d[:k], Q)
        curvature, largest = 0.0, 0.0
        for j in range(k):
            curvature += d[j] * (Q[j] if dense else d[j])
        for i in range(n):
            Q[i] += db
            curvature += c * w[i] * Q[i] * Q[i] if zone[i] > 0 else 0.0
            largest += Q[i] * Q[i]
        _locate(work, problem, c, 1.0, _NEXT)
        slope = -db * pull if slide else -curvature
        step = _line_search(work, w, problem, c, slope, curvature, knots, listed)
        done = step < 0 or largest <= (1e-4 * tol * scale) ** 2
        step = 1.0 if done else step
        for j in range(k):
            x[j] += step * d[j]
        for i in range(n):
            Z[i] -= step * Q[i]
            F[i] += step * (Q[i] - db)
        b += step * db
        if done:
            return b, steps
    return b, MAX_STEPS


@jit_in_place
def majorise(residuals: Array, w: Array, problem: Array, share: Array) -> float:
    """The summed bounded loss. `share` gets its slope at each residual, relative to that at 0."""
    bend, ratio, total = problem[BEND], problem[CAP_LO] / problem[CAP_HI], 0.0
    for i in range(len(residuals)):
        # exp(-x) as the 1024th power of a series, to 12 digits. A call to exp would not vectorise.
        t, decay = min(2 * bend * max(residuals[i], -ratio * residuals[i]), 100.0) / 1024, 1.0
        for order in range(8, 0, -1):
            decay = 1 - t * decay * (1 / order)
        decay = decay**1024
        inverse = 1 / (1 + decay)
        share[i] = 4 * decay * inverse * inverse
        total += w[i] * (1 - decay) * inverse
    return total * problem[CAP_HI] / bend


@jit
def solve(
    M: Array, dense: bool, free: bool, targets: Array, w: Array, problems: Array,
    scale: float, tol: float, first: Array,
) -> tuple[Array, Array]:  # fmt: skip
    """Solve each problem in turn, starting from the answer before.

    `first` holds x, the intercept, the multipliers and the shares of their caps to begin with, or
    is `COLD`.

    Weights must be positive. `free` adds an unpenalised intercept. The optimality conditions are
    met to `tol * scale` in the units of the targets. Returns one row per problem, holding x, then
    the intercept, the steps taken and 1 if it converged; and the objective after each round of
    the last problem, if its loss is bounded.
    """
    k, n = M.shape
    side, wide = min(k, n), 0 if dense or k >= n else k + 1
    work, small, knots = np.zeros((10, n)), np.zeros((5, k + 2)), np.empty((2, 4 * n))
    R_rows, gathered = np.empty((side, side)), np.empty((side, 0 if dense else k))
    R_columns, gram = np.empty((wide, wide)), np.zeros((wide, wide))
    products = np.empty((0 if dense else side, side))
    block, flags = np.empty((min(n, _BLOCK), wide)), np.empty((2, n), np.bool_)
    rows, slots = np.empty(side + 1, np.intp), np.empty(side, np.intp)
    listed, ints = np.empty(n, np.intp), np.empty(4, np.int32)
    for a in range(side):
        slots[a] = a
    for i in range(n):
        flags[0, i] = flags[1, i] = False
    x, memo, history = small[4][:k], np.zeros((1, 4))[0], np.empty((1, MAX_ROUNDS))[0]
    answers, peak = np.empty((len(problems), k + 3)), np.zeros((1, len(problems)))[0]
    F, U, centre, share, last = work[_F], work[_U], work[_CENTRE], work[_SHARE], work[_LAST]
    b, trace, rounds = 0.0, 1e-300, 0
    if len(first):
        for j in range(k):
            x[j] = first[j]
        for i in range(n):
            U[i], share[i] = first[k + 1 + i], first[k + 1 + n + i]
        b = float(first[k])
        _add_product(M, first[:k], F)
    for j in range(k):
        if dense:
            trace += 100 * w[j] * M[j, j]
        else:
            for i in range(n):
                trace += w[i] * M[j, i] * M[j, i]
    limit = min(1e13 / trace, 1e150)  # beyond this, 1/sigma is lost in the Hessian's rounding
    for p in range(len(problems)):
        problem, answer, parent = problems[p], answers[p], int(problems[p, PARENT])
        if parent >= 0 and peak[parent] <= problem[CAP_LO]:
            peak[p] = peak[parent]
            for j in range(k + 3):
                answer[j] = answers[parent, j]
            continue
        t, bend = targets[int(problem[TARGET])], problem[BEND]
        sigma = start = problem[SIGMA] or 30 * max(problem[CAP_LO], problem[CAP_HI]) / scale
        cold = p > 0 or not len(first)
        if cold:
            share.fill(1.0)
        steps, converged, rounds = 0, False, 0
        while rounds < MAX_ROUNDS:
            converged, before = False, steps
            for attempt in range(MAX_PROXIMAL):
                sigma = min(sigma, limit)
                exact = sigma >= problem[CURVATURE]
                relax = 0.0 if exact else 1 / sigma
                c = 1 / (1 / problem[CURVATURE] + relax)
                for i in range(n):
                    centre[i] = U[i]
                    work[_Z, i] = t[i] - F[i] - b + relax * U[i]
                b, taken = _newton(
                    M, dense, free, w, problem, c, scale, tol, x, b, work, small, knots,
                    R_rows, R_columns, gram, gathered, products, rows, slots, flags, block, listed,
                    memo, ints,
                )  # fmt: skip
                steps += taken
                beyond, allowed = 0, scale * (tol if attempt < 50 else max(tol, ATTAINABLE))
                allowed = max(allowed, _START * scale * (bend > 0 and rounds == 0))
                for i in range(n):
                    beyond += not relax * abs(U[i] - centre[i]) <= allowed
                if beyond == 0 or taken == MAX_STEPS:
                    converged = taken < MAX_STEPS
                    break
                sigma *= 300 if taken == 1 else 50 if taken == 2 else 4
            if free and problem[CURVATURE] == np.inf:
                b = _centre_intercept(work, t, problem, b)
            if bend == 0:
                break
            objective, beyond, moved = 0.0, 0, 0.0
            for j in range(k):
                objective += x[j] * (F[j] if dense else x[j]) / 2
            for i in range(n):
                r = t[i] - F[i] - b
                beyond += rounds == 0 or abs(r - last[i]) > SETTLED * tol * scale
                moved += (r - last[i]) ** 2
                last[i] = r
            objective += majorise(last, w, problem, share)
            history[rounds] = objective
            rounds += 1
            if beyond == 0 or not converged:
                break
            converged = False
            if rounds == 1 and cold:
                sigma = 30 * start
            elif rounds > 1 and steps - before > _SLOW:  # widen the zone to a tenth of the move
                sigma = min(sigma, max(30 * start, 10 * problem[CAP_HI] / np.sqrt(moved / n)))
        for j in range(k):
            answer[j] = x[j]
        answer[k], answer[k + 1], answer[k + 2] = b, steps, converged
        for i in range(n):  # the steepest slope that the loss would have without its lower cap
            peak[p] = max(peak[p], -problem[CURVATURE] * (t[i] - F[i] - b))
    return answers, history[:rounds]
