"""The subspace of the "unstr2" model, by Newton's method on the Grassmann manifold.

The objective ln det(G' S_res G) + ln det(G0' S G0), with [G, G0] orthogonal, equals
ln det(G' S_res G) + ln det(G' S^-1 G) + ln det S. Both matrices are passed as roots R with
R'R equal to them, which keeps small eigenvalues accurate.
"""

import numpy as np
from scipy.linalg import lapack

from robustreg.numerics.arrays import Array

Roots = tuple[Array, Array]

_POLISHED_STARTS = 6
_MAX_STEPS = 300


def _objective(roots: Roots, G: Array) -> float:
    triangles = np.linalg.qr(np.stack([root @ G for root in roots]), mode="r")
    return 2 * float(np.log(np.abs(np.diagonal(triangles, axis1=1, axis2=2))).sum())


def _derivatives(roots: Roots, G: Array, G0: Array) -> tuple[Array, Array, Array]:
    """Half the gradient and Hessian in K of span(G + G0 K), and the Hessian's positive part."""
    size = G0.shape[1] * G.shape[1]
    gradient, metric, hessian = np.zeros(size), np.zeros((size, size)), -2 * np.eye(size)
    for root in roots:
        Q, R = np.linalg.qr(root @ G)
        inverse, rest = np.linalg.inv(R), root @ G0
        explained = Q.T @ rest
        slope = (inverse @ explained).T
        rest -= Q @ explained
        gradient += slope.ravel()
        metric += np.kron(rest.T @ rest, inverse @ inverse.T)
        hessian -= np.einsum("ib,ja->iajb", slope, slope).reshape(size, size)
    return gradient, hessian + metric, metric


def _descend(roots: Roots, G: Array) -> tuple[float, Array, bool]:
    """Damped Newton steps, until the predicted gain is negligible."""
    d, value, damping = G.shape[1], _objective(roots, G), 1e-3
    for _ in range(_MAX_STEPS):
        G0 = np.linalg.qr(G, mode="complete")[0][:, d:]
        gradient, hessian, metric = _derivatives(roots, G, G0)
        while damping < 1e12:
            _, step, indefinite = lapack.dposv(hessian + damping * metric, -gradient)
            if not indefinite:
                moved = np.linalg.qr(G + G0 @ step.reshape(-1, d))[0]
                new_value = _objective(roots, moved)
                if damping < 10 and -gradient @ step < 1e-12:
                    return new_value, moved, True
                if new_value <= value:
                    break
            damping = max(4 * damping, 1e-6)
        else:
            break
        G, value, damping = moved, new_value, damping / 8
    return value, G, False


def _greedy_subsets(roots: Roots, pool: Array, d: int) -> list[Array]:
    """Sets of d columns of an orthogonal matrix, grown greedily from each of the best few."""
    matrices = np.stack([root @ pool for root in roots])
    alone = (matrices**2).sum(axis=1).prod(axis=0)
    subsets = set()
    for first in alone.argsort()[:_POLISHED_STARTS]:
        chosen = [first]
        while len(chosen) < d:
            Q = np.linalg.qr(matrices[:, :, chosen])[0]
            cost = ((matrices - Q @ (Q.mT @ matrices)) ** 2).sum(axis=1).prod(axis=0)
            cost[chosen] = np.inf
            chosen.append(cost.argmin())
        subsets.add(tuple(sorted(chosen)))
    return [pool[:, subset] for subset in sorted(subsets)]


def _grown(roots: Roots, G: Array) -> Array:
    """G and the best eigenvector of S within its complement, which cannot raise the objective."""
    G0 = np.linalg.qr(G, mode="complete")[0][:, G.shape[1] :]
    pool = np.linalg.svd(G0 / roots[1].diagonal()[:, None], full_matrices=False)[2] @ G0.T
    return min((np.column_stack([G, g]) for g in pool), key=lambda G: _objective(roots, G))


def envelope(
    variances: Array, residual_root: Array, guesses: list[Array], smaller: Array
) -> tuple[float, Array, bool]:
    """The least objective found, its G, and whether that passed the optimality test.

    The coordinates are principal axes, so that S = diag(variances). The objective has local
    minima: the search starts from each of the orthonormal `guesses`, from the best sets of
    eigenvectors of S and of S_res, and from the solution one dimension `smaller`.
    """
    p, d = guesses[0].shape
    roots = residual_root, np.diag(variances**-0.5)
    if d == p:
        value, G, converged = _objective(roots, guesses[0]), guesses[0], True
    else:
        pools = np.eye(p), np.linalg.svd(residual_root)[2].T
        subsets = [G for pool in pools for G in _greedy_subsets(roots, pool, d)]
        subsets.sort(key=lambda G: _objective(roots, G))
        starts = [*guesses, _grown(roots, smaller), *subsets[:_POLISHED_STARTS]]
        ends = [_descend(roots, G) for G in starts]
        value, G, converged = min(ends, key=lambda end: end[0] - 1e-9 * end[2])
    return value + float(np.log(variances).sum()), G, converged
