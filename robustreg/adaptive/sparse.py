"""A spike-and-slab prior on the slopes, explored by a collapsed Gibbs sampler.

The number k of columns in a subset S has a prior in proportion to 1 / (k + 1). Subsets of one size
are equally likely, but for each column's `favour`: the fourth power of its length, over their mean.
The slopes are normal, with the errors' variance over `ridge`. With G the columns' cross-products
and c those with a response of length 1 on n degrees of freedom, the likelihood of S over that of
the empty set is

    det(I + G_SS / ridge)^(-1/2) (1 - c_S' (G_SS + ridge I)^-1 c_S)^(-n/2).
"""

from dataclasses import dataclass
from math import lgamma

import numpy as np

from robustreg.numerics.arrays import Array, Indices
from robustreg.numerics.jit import jit, subroutine
from robustreg.robust import constants as c

_CACHED = 4_000_000  # entries of G
_RENEWAL = 8  # sweeps between estimates of the ridge, which also clear the rounding errors
_STORED = 16  # subsets, for the posterior covariance
_MODULUS = 2**31 - 1  # of Park and Miller's generator, which always starts from 1


@subroutine
def _sweep(
    j: int, own: Array, k: int, active: Indices, rows: Array, diagonal: Array, response: Array
) -> int:
    """Sweep column j into or out of G + ridge I, whose row j is `own`; returns the new k.

    Of the swept matrix, only the rows of the k `active` columns, the diagonal and the response's
    row are held. An active column's diagonal entry is minus its slope's posterior variance.
    """
    pivot, p, row = diagonal[j], len(diagonal), rows[-1]
    if pivot > 0:
        for m in range(p):
            row[m] = own[m]
        for i in range(k):
            entry = own[active[i]]
            for m in range(p):
                row[m] -= entry * rows[i, m]
        for i in range(k):
            row[active[i]] = rows[i, j]
    else:
        at, k = 0, k - 1
        while active[at] != j:
            at += 1
        active[at] = active[k]
        for m in range(p):
            row[m], rows[at, m] = rows[at, m], rows[k, m]
    for i in range(k):
        ratio = rows[i, j] / pivot
        for m in range(p):
            rows[i, m] -= ratio * row[m]
        rows[i, j] = ratio if pivot > 0 else -ratio
    ratio, inverse = response[j] / pivot, 1 / pivot
    for m in range(p):
        response[m] -= ratio * row[m]
        rows[k, m] = row[m] * inverse
        diagonal[m] -= row[m] * rows[k, m]
    response[j] = ratio if pivot > 0 else -ratio
    diagonal[j], rows[k, j], active[k] = -inverse, -inverse, j
    return k + (pivot > 0)


@jit
def _sample(
    columns: Array,
    products: Array,
    favour: Array,
    known: tuple[Array, Array, Indices],
    n: float,
    most: int,
    sweeps: int,
    least_slab: float,
) -> tuple[Array, Array, Array, float, float, float, float]:
    """The fields of `Sparse`, from at most `most` columns at a time. `columns` holds one a row.

    `known` holds the diagonal of G, a store of its rows, and the number of the row in each slot.
    The log evidence is the mean log posterior plus the posterior's entropy. That lies between the
    sums of the indicators' conditional and marginal entropies, and is taken halfway.
    """
    norms, gram, owners = known
    p, slots = len(columns), len(gram)
    rows, active = np.empty((most + 2, p)), np.zeros(most + 1, np.intp)
    diagonal, response, inside = np.zeros(p), np.zeros(p), np.zeros(p)
    mean, inclusion, subsets = np.zeros(p), np.zeros(p), np.zeros((_STORED, p))
    ridge, state, k, rss, burn = 1 / max(least_slab, n / 4), 1, 0, 1.0, sweeps // 4
    count = squares = evidence = variance = used = log_det = sizes = 0.0
    for size in range(most + 1):
        sizes += 1 / (size + 1)
    for sweep in range(sweeps):
        renew, entropy = sweep % _RENEWAL == 0, 0.0
        if renew:
            ridge = min(max(count / squares if count else ridge, 1e-9), 1 / least_slab)
            k, rss, log_det, count, squares = 0, 1.0, 0.0, 0.0, 0.0
            for j in range(p):
                diagonal[j], response[j] = norms[j] + ridge, products[j]
        for turn in range(-p if renew else 0, p):  # the negative turns put the subset back
            j = turn + p if turn < 0 else turn
            pivot = diagonal[j]
            other = max(rss - response[j] ** 2 / pivot, 1e-12)
            growth = pivot / ridge if pivot > 0 else -pivot * ridge  # of the determinant
            if turn >= 0:
                size = k + (pivot > 0)  # of the subset with column j
                prior = favour[j] * size * size / ((p - size + 1) * (size + 1)) * (size <= most)
                prior = prior if pivot > 0 else 1 / prior
                odds = prior * np.exp(min(n / 2 * np.log(rss / other), 600.0)) / np.sqrt(growth)
                state = state * 48271 % _MODULUS
                enters = odds / (1 + odds) if pivot > 0 else 1 / (1 + odds)
                inside[j] = state < enters * _MODULUS
                if sweep >= burn:
                    inclusion[j] += enters
                    chance = enters if inside[j] else 1 - enters
                    entropy += 1 - chance if chance > 0.99 else -np.log(chance)
            if (inside[j] > 0) == (pivot > 0):
                if owners[j % slots] != j:
                    for m in range(p):
                        product = 0.0
                        for i in range(columns.shape[1]):
                            product += columns[m, i] * columns[j, i]
                        gram[j % slots, m] = product
                    owners[j % slots] = j
                k = _sweep(j, gram[j % slots], k, active, rows, diagonal, response)
                rss, log_det = other, log_det + np.log(growth)
        for i in range(k):
            count += 1
            squares += response[active[i]] ** 2 * n / rss - diagonal[active[i]]
        if sweep >= burn:
            for i in range(k):
                mean[active[i]] += response[active[i]]
                evidence += np.log(favour[active[i]])
                used += 1 + ridge * diagonal[active[i]]
            for j in range(p):
                subsets[(sweep - burn) * _STORED // (sweeps - burn), j] = inside[j]
            variance += rss / n
            evidence += lgamma(k + 1.0) + lgamma(p - k + 1.0) - lgamma(p + 1.0)
            evidence -= np.log((k + 1) * sizes)
            evidence += (entropy - log_det - n * np.log(rss)) / 2
    kept = sweeps - burn
    for j in range(p):
        mean[j] /= kept
        inclusion[j] /= kept
        chance = min(max(inclusion[j], 1e-12), 1 - 1e-12)
        evidence -= kept * (chance * np.log(chance) + (1 - chance) * np.log(1 - chance)) / 2
    return mean, inclusion, subsets, evidence / kept, variance / kept, used / kept, ridge


@dataclass(slots=True)
class Sparse:
    """The posterior: mean slopes, inclusion probabilities, some of the subsets, the log evidence
    over that of no columns, the errors' variance, the degrees of freedom used, and the ridge."""

    columns: Array
    products: Array
    mean: Array
    inclusion: Array
    subsets: Array
    evidence: float
    variance: float
    used: float
    ridge: float

    def covariance(self) -> tuple[Indices, Array]:
        """The columns of the stored subsets, and their slopes' covariance over the errors'."""
        picked = np.flatnonzero(self.subsets.any(axis=0))
        columns, subsets = self.columns[picked], self.subsets[:, picked] > 0
        gram = columns @ columns.T + self.ridge * np.eye(len(picked))
        within, means = np.zeros_like(gram), np.zeros(subsets.shape)
        for mean, subset in zip(means, subsets, strict=True):
            block = np.ix_(subset, subset)
            inverse = np.linalg.inv(gram[block])
            within[block] += inverse
            mean[subset] = inverse @ self.products[picked[subset]]
        means -= means.mean(axis=0)
        return picked, (within + means.T @ means / self.variance) / len(subsets)


def sparse_posterior(columns: Array, response: Array, n: float, sweeps: int) -> Sparse:
    """For columns, given as rows, and a response, all of length at most 1.

    The rest of the response's unit length is residual. The columns are visited in the order of
    their correlations with it, so that their own order and signs do not matter.
    """
    products, p = columns @ response, len(columns)
    order = np.argsort(-np.abs(products).round(9), kind="stable")
    norms = np.einsum("ij,ij->i", columns, columns)
    order = order[norms[order] > 1e-6]
    most = int(max(min(len(order), n / 2, c.MOST_ACTIVE), 1))
    ordered, m = np.ascontiguousarray(columns[order]), len(order)
    gram, owners = np.empty((min(m, _CACHED // m + 1), m)), np.full(m, -1)
    if len(gram) == m and m <= 4 * columns.shape[1]:  # one product is then cheaper than many
        gram, owners = ordered @ ordered.T, np.arange(m)
    favour, known = norms[order] ** 2, (norms[order], gram, owners)
    arguments = ordered, products[order], favour * (m / favour.sum()), known, float(n), most
    drawn = _sample(*arguments, sweeps, c.LEAST_SLAB)
    mean, inclusion, subsets = np.zeros(p), np.zeros(p), np.zeros((_STORED, p))
    mean[order], inclusion[order], subsets[:, order] = drawn[:3]
    return Sparse(columns, products, mean, inclusion, subsets, *drawn[3:])
