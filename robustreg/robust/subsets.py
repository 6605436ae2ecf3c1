"""Compiled loops that fit subsets of rows. They share a file because they call each other.

A design `Z` has a first column of ones, robustly standardised predictors and, for a regression,
the response in its last column.
"""

from math import lgamma

import numpy as np

from robustreg.numerics.arrays import Array
from robustreg.numerics.jit import jit

RIDGE = 1e-12  # keeps singular subsets solvable without moving any other fit
CUT = 2.7  # scales within which a row is kept
TIES = 1 + 1e-7  # scores this close are kept or dropped together, whatever the rounding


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
def standardize_columns(X: Array, w: Array, factor: float, reach: float) -> tuple[Array, Array]:
    """The standardised columns, clipped at `reach`, and the rows: median; spread; 1 if continuous.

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
    Z = np.empty((n, p))
    for i in range(n):
        for j in range(p):
            Z[i, j] = min(max((X[i, j] - out[0, j]) / out[1, j], -reach), reach)
    return Z, out


@jit
def whitener(Z: Array, u: Array, ridge: float) -> Array:
    """The lower triangular T with T (C + ridge I) T' = I, for the mean cross-products C.

    Its last row over its last entry gives the regression of the last column on the others.
    """
    n, q = Z.shape
    mass, m = 0.0, 0
    for i in range(n):
        mass += u[i]
        m += u[i] > 0
    A, m = np.empty((m, q)), 0
    for i in range(n):
        if u[i] > 0:
            root = np.sqrt(u[i] / mass)
            for j in range(q):
                A[m, j] = root * Z[i, j]
            m += 1
    C, T = np.dot(A.T, A), np.zeros((q, q))
    for j in range(q):
        least = (ridge if j else 0.0) + 1e-14 * C[j, j]
        pivot = C[j, j] + least
        T[j, j] = 1.0
        for k in range(j):
            entry = 0.0
            for i in range(k + 1):
                entry += T[k, i] * C[j, i]
            pivot -= entry * entry
            for i in range(k + 1):
                T[j, i] -= entry * T[k, i]
        root = 1 / np.sqrt(max(pivot, least))
        for i in range(j + 1):
            T[j, i] *= root
    return T


@jit
def concentrate(
    Z: Array, w: Array, scores: Array, share: float, ridge: float, regress: bool, steps: int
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
            limit, moved, trimmed = select(score, w, share) * TIES + 1e-18, step == 0, 0.0
            for i in range(n):
                kept = w[i] if score[i] <= limit else 0.0
                moved |= kept != u[i]
                u[i] = kept
                trimmed += kept * (score[i] - limit)
            if regress:
                objective = limit + trimmed / (share * total)
            if step == steps or not moved:
                break
            T = whitener(Z, u, ridge)
            if regress:
                for i in range(n):
                    residual = 0.0
                    for j in range(q):
                        residual += T[q - 1, j] * Z[i, j]
                    score[i] = (residual / T[q - 1, q - 1]) ** 2
            else:
                white, objective = np.dot(T, Z.T), 0.0
                for i in range(n):
                    score[i] = 0.0
                for j in range(1, q):
                    objective -= 2 * np.log(T[j, j])
                    for i in range(n):
                        score[i] += white[j, i] ** 2
        objectives[s] = objective
    return objectives


@jit
def studentize(Z: Array, u: Array, ridge: float) -> tuple[Array, Array, float, float]:
    """Least squares under weights `u`, judging each row as if it had been left out.

    Returns the prediction errors over their SDs (in units of the errors' SD), the leverages per
    unit of weight, the residual sum of squares and its degrees of freedom.
    """
    n, q = Z.shape
    T = whitener(Z, u, ridge)
    white, t, h, mass = np.dot(T, Z.T), np.empty(n), np.zeros(n), 0.0
    for i in range(n):
        mass += u[i]
    for j in range(q - 1):
        for i in range(n):
            h[i] += white[j, i] ** 2 / mass
    rss, df = 0.0, mass
    for i in range(n):
        residual, rest = white[q - 1, i] / T[q - 1, q - 1], max(1 - u[i] * h[i], 0.0)
        t[i] = residual / np.sqrt(rest * (rest + h[i])) if rest > 1e-7 else 0.0
        rss += u[i] * residual**2
        df -= u[i] * h[i]
    return t, h, rss, df


@jit
def settle(
    Z: Array, w: Array, u: Array, boost: float, floor: float
) -> tuple[Array, float, float, float]:
    """Refit and keep the rows within 2.7 scales until the kept weights `u` stop changing.

    `boost` widens the first cut, and the scale never falls below `floor`. Returns the studentised
    errors, the scale, and the cost of describing the data as normal errors plus outliers: about
    minus the log-likelihood, with a bounded charge for each outlier that is least in a cluster.
    """
    n = len(w)
    for step in range(41):
        t, h, rss, df = studentize(Z, u, np.float64(RIDGE))
        df = max(df, 1e-3)
        scale = max(np.sqrt(rss / df / 0.95), floor)
        cut = CUT * (1 + 2 / df + 8 / (df * df)) * scale * (1.0 if step else boost)
        moved, newcomer = False, -1
        if step == 40:
            break
        for i in range(n):
            kept = w[i] if abs(t[i]) <= cut else 0.0
            if kept > 0 and u[i] == 0 and h[i] > 1e7:  # nothing can judge it: one at a time
                if newcomer < 0 or abs(t[i]) < abs(t[newcomer]):
                    newcomer = i
            else:
                moved |= kept != u[i]
                u[i] = kept
        if newcomer >= 0:
            u[newcomer] = w[newcomer]
        elif not moved and (step > 0 or boost == 1):
            break
    out, total, lost, first, second = np.empty(n), 0.0, 0.0, 0.0, 0.0
    for i in range(n):
        out[i] = w[i] - u[i]
        total += w[i]
        lost += out[i]
        first += u[i] * Z[i, -1]
        second += u[i] * Z[i, -1] ** 2
    mass = total - lost + 1e-300
    slopes, signal = max(mass - df - 1, 0.0), (second - first * first / mass - rss) / mass
    cost = (df + lost) * np.log(scale) + slopes * np.log(
        max(signal, scale**2 * slopes / mass) + 1e-300
    ) / 2
    if lost > 0:
        centre, squares, scattered = select(t, out, np.float64(0.5)), 0.0, 0.0
        for i in range(n):
            if out[i] > 0:
                square = ((t[i] - centre) / scale) ** 2
                squares += out[i] * square
                scattered += out[i] * (0.4 + min(6.0, 1.3 * np.log(1 + square / 2)))
        width = np.log((squares + 3) / (lost + 1)) / 2
        # A tight half amid a wide one is common in real data, and seldom the only model.
        grouped = lost * (0.1 + width) + 80 * max(width, 0.0) * (lost / total) ** 2
        cost += lgamma(total + 1) - lgamma(lost + 1) - lgamma(total - lost + 1) + 3 + 8 / df
        cost += min(scattered, grouped)
    return t, scale, df, cost
