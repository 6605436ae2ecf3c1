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
def _sweep(A: Array, k: int, variance: float) -> None:
    """Goodnight's sweep of column k of a cross-product matrix, under a prior variance."""
    pivot = max(A[k, k], 0.0) + 1 / variance
    row = A[k]
    for i in range(len(A)):
        if i != k:
            other, factor = A[i], A[i, k] / pivot
            for j in range(len(A)):
                other[j] -= factor * row[j]
            other[k] = -factor
    for j in range(len(A)):
        row[j] /= pivot
    row[k] = 1 / pivot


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
def _average(shapes: Array, squares: Array, kept: Array) -> float:
    """The log Bayes factor for columns with these squared z statistics, against no signal.

    A row of `shapes` times one of the `SIZES` is each column's signal over its noise. The mean
    share of each column that the candidates keep goes into `kept`.
    """
    logs, highest = np.empty((len(shapes), len(SIZES))), -np.inf
    for a in range(len(shapes)):
        for b in range(len(SIZES)):
            total, product = 0.0, 1.0
            for j in range(len(squares)):
                signal = SIZES[b] * shapes[a, j]
                total += squares[j] * signal / (1 + signal)
                product *= 1 + signal
                if product > 1e200:
                    total, product = total - np.log(product), 1.0
            logs[a, b] = (total - np.log(product)) / 2
            highest = max(highest, logs[a, b])
    mass = 0.0
    kept.fill(0.0)
    for a in range(len(shapes)):
        for b in range(len(SIZES)):
            weight = np.exp(logs[a, b] - highest)
            mass += weight
            for j in range(len(squares) * (weight > 1e-9)):
                signal = SIZES[b] * shapes[a, j]
                kept[j] += weight * signal / (1 + signal)
    for j in range(len(squares)):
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
    for b in range(len(bounds) - 1):
        start, size = bounds[b], bounds[b + 1] - bounds[b]
        A = _given_others(gram, variances, start, start + size)
        for j in range(size):
            if variances[start + j] > 0:
                _sweep(A, j, variances[start + j])
        noise = max(A[size, size], floor) / df
        # What the data say of each coefficient, given the priors of all the others.
        information, squares, kept = np.empty(size), np.empty(size), np.empty(size)
        for j in range(size):
            precision, score = A[j, j], A[j, size]
            if variances[start + j] > 0:
                precision, score = 1 / precision - 1 / variances[start + j], score / precision
            information[j] = max(precision, 1e-6 * gram[start + j, start + j] + 1e-9)
            squares[j] = score**2 / (information[j] * noise * inflation[start + j])
        own = np.empty((len(shapes), size - 1))
        for j in range(1, size):
            ratio = information[j] / inflation[start + j] * inflation[start + 1] / information[1]
            for a in range(len(shapes)):
                own[a, j - 1] = shapes[a, start + j] * ratio
        line = _average(np.full((1, 1), LINE_SIZE), squares[:1], kept[:1])
        curve = _average(own, squares[1:], kept[1:]) + max(line, -1.0)  # a curve may be level
        top = max(line, curve, 0.0)
        nothing = NOTHING * np.exp(-top)
        straight, bent = LINE * np.exp(line - top), CURVE * np.exp(curve - top)
        for j in range(size):
            share = kept[j] * (bent + straight * (j == 0)) / (nothing + straight + bent)
            variances[start + j] = (share >= NEGLIGIBLE) * share / (1 - share) / information[j]
            least = FREE_LINE if j == 0 else 1e-8
            generous[start + j] = max(kept[j] / (1 - kept[j]), least) / information[j]
            if gram[start + j, start + j] < ALIASED * df:  # as the line of s(x) is, beside x
                variances[start + j], generous[start + j] = 0.0, ALIASED / df
