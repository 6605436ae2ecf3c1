"""Average the regressions on a few columns, found by a beam search."""

from math import lgamma

import numpy as np

from robustreg.numerics.arrays import Array, Indices
from robustreg.numerics.jit import jit

MAX_COLUMNS = 48  # a subset is a sum of powers of two, which a float holds exactly


def shortlist(Z: Array, y: Array, u: Array, depth: int) -> Indices:
    """The columns worth searching: those of a greedy path, then those most correlated with y."""
    if Z.shape[1] <= MAX_COLUMNS:
        return np.arange(Z.shape[1])
    residual, basis = y, np.zeros((depth, len(y)))
    merit = np.abs((u * y) @ Z)
    length = np.einsum("ij,ij,i->j", Z, Z, u)
    least = 1e-9 * length.max()
    for k in range(depth):
        j = (((u * residual) @ Z) ** 2 / np.where(length > least, length, np.inf)).argmax()
        if length[j] <= least:
            break
        merit[j] = np.inf
        basis[k] = (Z[:, j] - (basis @ (u * Z[:, j])) @ basis) / np.sqrt(length[j])
        residual = residual - ((u * basis[k]) @ residual) * basis[k]
        length = length - ((u * basis[k]) @ Z) ** 2
    return np.sort(np.argsort(-merit)[:MAX_COLUMNS])


@jit
def average_subsets(
    gram: Array, n: float, p: float, depth: int, width: int
) -> tuple[float, Array, Array]:
    """Average over the `width` best subsets of each size up to `depth`, out of `p` columns.

    `gram` holds the cross-products of the columns and, last, of a response of length 1 with `n`
    degrees of freedom. Each subset has Zellner's prior with its best g; all sizes are equally
    likely. Returns the log evidence over that of no columns; the posterior mean, followed
    by the error variance and the degrees of freedom used; and the slopes' second moments.
    """
    m = len(gram) - 1
    states, children = np.empty((width, m + 1, m + 1)), np.empty((width, m + 1, m + 1))
    for i in range(m + 1):
        for j in range(m + 1):
            states[0, i, j] = gram[i, j]
    codes, best = np.zeros(width), np.empty((width + 1, 4))  # best: RSS, subset, parent, column
    mean, moment = np.zeros(m + 2), np.zeros((m, m))
    count, top, total = 1, -1e300, 1e-300
    for k in range(1, depth + 1):
        found = 0
        for s in range(count):
            A, bit = states[s], 0.5
            for j in range(m):
                bit *= 2
                if A[j, j] <= 1e-9 * gram[j, j] + 1e-18:  # in the subset already, or aliased
                    continue
                rss = A[m, m] - A[m, j] ** 2 / A[j, j]
                if found == width and rss >= best[width - 1, 0]:
                    continue
                new = True
                for i in range(found):
                    new &= best[i, 1] != codes[s] + bit
                if new:
                    at = found
                    while at > 0 and best[at - 1, 0] > rss + 1e-13:
                        for i in range(4):
                            best[at, i] = best[at - 1, i]
                        at -= 1
                    best[at, 0], best[at, 1], best[at, 2], best[at, 3] = rss, codes[s] + bit, s, j
                    found += found < width
        prior = lgamma(k + 1.0) + lgamma(p - k + 1) - lgamma(p + 1) - np.log(depth)
        for s in range(found):
            A, B, c = states[int(best[s, 2])], children[s], int(best[s, 3])
            codes[s] = best[s, 1]
            for i in range(m + 1):  # the sweep operator
                ratio = A[c, i] / A[c, c]
                for j in range(m + 1):
                    B[i, j] = A[i, j] - ratio * A[c, j]
            for i in range(m + 1):
                B[i, c] = B[c, i] = A[c, i] / A[c, c]
            B[c, c] = -1 / A[c, c]
            rss = max(B[m, m], 1e-14)
            ratio = max((1 - rss) / k / (rss / (n - k)), 1.0)
            factor = 1 - 1 / ratio
            variance = (rss + (1 - rss) / ratio) / n
            evidence = prior - 1 - (k * np.log(ratio) + np.log(k) + n * np.log(n * variance)) / 2
            if evidence < top - 12:
                continue
            fade, weight = np.exp(min(top - evidence, 0.0)), np.exp(min(evidence - top, 0.0))
            top, total = max(top, evidence), fade * total + weight
            for i in range(m):
                inside = weight * factor if B[i, i] < -1e-3 / gram[i, i] else 0.0
                mean[i] = fade * mean[i] + inside * B[m, i]
                for j in range(m):
                    both = inside if B[j, j] * gram[j, j] < -1e-3 else 0.0
                    entry = factor * B[m, i] * B[m, j] - variance * B[i, j]
                    moment[i, j] = fade * moment[i, j] + both * entry
            mean[m] = fade * mean[m] + weight * variance
            mean[m + 1] = fade * mean[m + 1] + weight * factor * k
        states, children, count = children, states, found
    for i in range(m + 2):
        mean[i] /= total
    for i in range(m):
        for j in range(m):
            moment[i, j] /= total
    return top + np.log(total), mean, moment
