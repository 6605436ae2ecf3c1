"""How smooth each curve is: the prior variances of its coefficients, from the marginal likelihood.

A term is nothing, a line, or a line plus a curve whose variances fall with roughness in one of a
few `spectra`, from a size on a grid. Each candidate keeps a share of each coefficient. Those shares
are averaged by the candidates' posterior probabilities, and restated as variances in units of the
noise.
"""

import numpy as np

from robustreg.numerics.arrays import Array, Indices
from robustreg.numerics.jit import jit, subroutine

NOTHING, LINE, CURVE = 0.5, 0.2, 0.3  # prior probabilities
SIZES = np.exp(np.arange(0, 24, 0.6))  # the first curved column's signal over its noise
LINE_SIZE = 3.0  # a line's is this many times as large
NEGLIGIBLE = 0.003  # a column that keeps a smaller share is left out
ALIASED = 1e-9  # the mean square below which a column adds nothing to the linear terms
FREE_LINE = 1e3  # the least signal over noise of a line that is not to be shrunk


def spectra(roughness: Array) -> Array:
    """Rows of prior variances: a cubic spline's, two steeper powers, and three RBF kernels'."""
    powers = roughness ** -np.array([[1.0], [1.5], [2.0]])
    return np.vstack([powers, np.exp((1 - np.sqrt(roughness)) * np.array([[1.0], [0.5], [0.25]]))])


@subroutine
def _given_others(gram: Array, variances: Array, start: int, stop: int) -> Array:
    """Cross-products of one block's columns and y, with the other columns integrated out."""
    order, others = np.empty(len(gram), np.intp), 0
    for j in range(len(variances)):
        if variances[j] > 0 and not start <= j < stop:
            order[others] = j
            others += 1
    size = others + stop - start + 1
    for j in range(start, stop):
        order[others + j - start] = j
    order[size - 1] = len(variances)
    A = np.empty((size, size))
    for i in range(size):
        for j in range(i + 1):
            A[i, j] = gram[order[i], order[j]]
    for i in range(size):  # Cholesky's elimination, of the other columns only
        for j in range(i + 1):
            total = A[i, j]
            for k in range(min(j, others)):
                total -= A[i, k] * A[j, k]
            if j >= others:
                A[i, j] = A[j, i] = total
            elif j < i:
                A[i, j] = total / A[j, j]
            else:
                A[i, i] = np.sqrt(max(total, 0.0) + 1 / variances[order[i]])
    own = np.empty((size - others, size - others))
    for i in range(len(own)):
        for j in range(len(own)):
            own[i, j] = A[others + i, others + j]
    return own


@subroutine
def _tridiagonalise(A: Array) -> None:
    """Householder's reflections, from the last row up. They leave the last coordinate alone."""
    v, u = np.empty(len(A)), np.empty(len(A))
    for m in range(len(A) - 1, 1, -1):
        length = 0.0
        for j in range(m):
            v[j] = A[m, j]
            length += v[j] ** 2
        if length < 1e-200:
            continue
        A[m, m - 1] = -np.sqrt(length) if v[m - 1] > 0 else np.sqrt(length)
        half = length - A[m, m - 1] * v[m - 1]
        v[m - 1] -= A[m, m - 1]
        along = 0.0
        for i in range(m):
            total = 0.0
            for j in range(m):
                total += A[i, j] * v[j]
            u[i] = total / half
            along += u[i] * v[i] / (2 * half)
        for i in range(m):
            u[i] -= along * v[i]
        for i in range(m):
            for j in range(m):
                A[i, j] -= v[i] * u[j] + u[i] * v[j]


@subroutine
def _average(gram: Array, shapes: Array, inflation: Array, noise: float, kept: Array) -> float:
    """The log Bayes factor, against no signal, of columns with these cross-products, y's last.

    A row of `shapes` times one of the `SIZES` gives their prior variances, in units of the variance
    of the first one's estimate. The mean share of each that the candidates keep goes into `kept`.
    """
    k, highest = len(kept), -np.inf
    logs, signals = np.empty((len(shapes), len(SIZES))), np.empty((len(shapes), k))
    A, sd = np.zeros((k + 1, k + 1)), np.empty(k)
    for a in range(len(shapes)):
        for i in range(k):
            sd[i] = np.sqrt(shapes[a, i] / inflation[i] * inflation[0] / gram[0, 0])
            for j in range(i + 1):
                A[i, j] = A[j, i] = gram[i, j] * sd[i] * sd[j]
            A[k, i], signals[a, i] = gram[k, i] * sd[i] / np.sqrt(noise * inflation[i]), A[i, i]
        _tridiagonalise(A)
        for b in range(len(SIZES)):  # the pivots of I + size A give its determinant and inverse
            size, pivot, product, total = SIZES[b], 1.0, 1.0, 0.0
            for i in range(k):
                below = (size * A[i, i - 1]) ** 2 / pivot if i else 0.0
                pivot = max(1 + size * A[i, i] - below, 1.0)
                product *= pivot
                if product > 1e200:
                    total, product = total + np.log(product), 1.0
            logs[a, b] = (size * A[k, k - 1] ** 2 / pivot - total - np.log(product)) / 2
            highest = max(highest, logs[a, b])
    mass = 0.0
    kept.fill(0.0)
    for a in range(len(shapes)):
        for b in range(len(SIZES)):
            weight = np.exp(logs[a, b] - highest)
            mass += weight
            for j in range(k * (weight > 1e-9)):
                signal = SIZES[b] * signals[a, j]
                kept[j] += weight * signal / (1 + signal)
    for j in range(k):
        kept[j] = min(kept[j] / mass, 1 - 1e-12)
    return float(highest + np.log(mass / logs.size))


@jit
def update_variances(
    gram: Array, bounds: Indices, shapes: Array, inflation: Array, df: float, floor: float,
    variances: Array, generous: Array,
) -> None:  # fmt: skip
    """Update the `variances` of each block in turn, given the others.

    `gram` holds the cross-products of the blocks' columns and y; block b has the columns from
    bounds[b] to bounds[b + 1]. `shapes` holds each block's `spectra`, after a column for its line.
    The noise is the penalised sum of squares, at least `floor`, over `df`; a column's evidence sees
    `inflation` times as much. `generous` gets the variances given that each term is a curve.
    """
    zero, straight = bounds[0], np.full((1, 1), LINE_SIZE)  # a literal 0 would compile a copy
    for b in range(len(bounds) - 1):
        start, stop = bounds[b], bounds[b + 1]
        size, own, effects = stop - start, variances[start:stop], inflation[start:stop]
        A = _given_others(gram, variances, start, stop)
        noise = max(_given_others(A, own, zero, zero)[0, 0], floor) / df
        for j in range(size):
            A[j, j] = max(A[j, j], 0.0) + 1e-12 * max(gram[start + j, start + j], ALIASED * df)
        kept, alone, bends = np.empty(size), np.zeros(size), np.empty((len(shapes), size - 1))
        line = _average(_given_others(A, alone, zero, zero + 1), straight, effects, noise, kept[:1])
        beside_curve = _given_others(A, own, zero, zero + 1)
        _average(beside_curve, straight, effects, noise, kept[:1])
        alone[0] = max(FREE_LINE / A[0, 0], own[0])
        for a in range(len(shapes)):
            for j in range(1, size):
                bends[a, j - 1] = shapes[a, start + j]
        beside_line = _given_others(A, alone, zero + 1, size)
        curve = _average(beside_line, bends, effects[1:], noise, kept[1:])
        curve += max(line, -1.0)  # a curve may be level
        top = max(line, curve, 0.0)
        of_line, of_curve = LINE * np.exp(line - top), CURVE * np.exp(curve - top)
        total = NOTHING * np.exp(-top) + of_line + of_curve
        for j in range(size):
            information = beside_line[j - 1, j - 1] if j else beside_curve[0, 0]
            share = kept[j] * (of_curve + of_line * (j == 0)) / total
            own[j] = (share >= NEGLIGIBLE) * share / (1 - share) / information
            least = FREE_LINE if j == 0 else 1e-8
            generous[start + j] = max(kept[j] / (1 - kept[j]), least) / information
            if gram[start + j, start + j] < ALIASED * df:  # as the line of s(x) is, beside x
                own[j], generous[start + j] = 0.0, ALIASED / df
