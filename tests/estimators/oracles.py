"""Independent statements and solutions of the models, sharing no code with the package."""

import clarabel
import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise

INF = np.inf


def gram(kernel, A, B, gamma):
    if kernel == "erbf":
        return np.exp(-gamma * np.linalg.norm(A[:, None] - B, axis=2))
    return pairwise.pairwise_kernels(A, B, metric=kernel, filter_params=True, gamma=gamma)


def solve_qp(P, q, A, b):
    """Minimise x'Px/2 + q'x subject to Ax <= b."""
    options = clarabel.DefaultSettings()
    options.verbose = False
    options.tol_gap_abs = options.tol_gap_rel = options.tol_feas = 1e-11
    cones = [clarabel.NonnegativeConeT(len(b))]
    P, A = sparse.triu(sparse.csc_array(P), format="csc"), sparse.csc_matrix(A)
    solution = clarabel.DefaultSolver(P, q, A, b, cones, options).solve()
    assert "Solved" in str(solution.status)
    return np.array(solution.x), solution.obj_val


def solve_primal(Z, penalty, terms):
    """Minimise sum(penalty theta^2)/2 plus terms, each (sign, target, linear, quadratic).

    With the excess s = (sign (target - Z theta))+, a term adds linear s, or quadratic s^2/2, or
    the cheapest split of s between the two, which is Huber's function. Weights are per row, and
    None leaves a part out. Returns theta and the minimum.
    """
    n, k = Z.shape
    parts = [(t, j) for t, term in enumerate(terms) for j in (2, 3) if term[j] is not None]
    size = k + n * len(parts)
    diagonal, q = np.zeros(size), np.zeros(size)
    diagonal[:k] = penalty
    A = np.zeros((n * len(terms), size))
    for t, (sign, *_) in enumerate(terms):
        A[t * n : (t + 1) * n, :k] = -sign * Z
    for place, (t, j) in enumerate(parts):
        columns = slice(k + place * n, k + (place + 1) * n)
        (q if j == 2 else diagonal)[columns] = terms[t][j]
        A[t * n : (t + 1) * n, columns] = -np.eye(n)
    b = np.concatenate([-sign * target for sign, target, *_ in terms])
    x, value = solve_qp(
        sparse.diags(diagonal), q, np.vstack([A, -np.eye(size)[k:]]), np.r_[b, np.zeros(size - k)]
    )
    return x[:k], value


def features(K):
    """Rows whose inner products are K, and the map from kernel values to them."""
    values, vectors = np.linalg.eigh(K)
    kept = values > 1e-13 * values[-1]
    return vectors[:, kept] / np.sqrt(values[kept])


def bounded_objective(theta, Z, y, C, steepness, tau):
    r = y - Z @ theta
    return theta @ theta / 2 + C * np.tanh(steepness * np.maximum(r, -tau * r) / 2).sum()


def published_eqsvr(Z, y, C, steepness, tau):
    """CCCP with greedy clipped coordinate descent on the dual, both run to convergence.

    The loss is g + h, with g(s) = a s^2/2 + k s convex and h concave, at s = max(r, -tau r). The
    dual of the convex part has a multiplier for each of s >= r and s >= -tau r.
    """
    n = len(y)
    a, k = 2 * steepness**2 / 5, steepness / 2
    signed, target = np.vstack([Z, -tau * Z]), np.r_[y, -tau * y]
    # s is free in sign here, as s >= r and s >= -tau r already make it non-negative.
    Q = signed @ signed.T + np.tile(np.eye(n), (2, 2)) / (C * a)
    dual, theta, pull = np.zeros(2 * n), np.zeros(Z.shape[1]), np.zeros(Z.shape[1])
    for _ in range(2000):
        gain = target - signed @ pull + k / a - Q @ dual
        while True:
            move = np.maximum(gain / Q.diagonal(), -dual)
            j = np.argmax(move * gain)
            if abs(move[j]) * Q[j, j] < 1e-9:
                break
            dual[j] += move[j]
            gain -= move[j] * Q[j]
        previous, theta = theta, signed.T @ dual + pull
        if np.abs(theta - previous).max() < 1e-8:
            return theta
        r = y - Z @ theta
        s = np.maximum(r, -tau * r)
        slope = k / np.cosh(np.minimum(k * s, 300)) ** 2 - a * s - k
        pull = C * Z.T @ (slope * np.where(r > 0, 1, -tau))
    raise AssertionError("CCCP did not converge")
