"""Independent answers: textbook formulas, adaptive quadrature and brute-force search."""

import numpy as np
from scipy.integrate import quad
from scipy.optimize import brentq, minimize

import robustreg as rr

LEVELS = np.array([0.1, 0.35, 0.6, 0.95])
FAMILIES = ["crisp", "linear", "zigzag", "normal", "lognormal", "empirical"]


def column(family, centre, rng):
    """An `Uncertain` near the centres, and its inverse distribution as a function of (row, u)."""
    a, b = rng.uniform(0.1, 1, (2, len(centre)))
    k = np.sqrt(3) / np.pi
    if family == "crisp":
        return rr.Uncertain.crisp(centre), lambda i, u: centre[i]
    if family == "linear":
        lo, hi = centre - a, centre + b
        return rr.Uncertain.linear(lo, hi), lambda i, u: (1 - u) * lo[i] + u * hi[i]
    if family == "zigzag":
        knots = np.column_stack([centre - a, centre, centre + 2 * b])
        return rr.Uncertain.zigzag(*knots.T), lambda i, u: np.interp(u, [0, 0.5, 1], knots[i])
    if family == "normal":
        return rr.Uncertain.normal(
            centre, a
        ), lambda i, u: centre[i] + a[i] * k * np.log(u / (1 - u))
    if family == "lognormal":
        mu, s = np.log(np.abs(centre) + 1), a / 4
        return rr.Uncertain.lognormal(
            mu, s
        ), lambda i, u: np.exp(mu[i]) * (u / (1 - u)) ** (k * s[i])
    knots = centre[:, None] + np.sort(rng.normal(size=(len(centre), 4)))
    return rr.Uncertain.empirical(knots, LEVELS), lambda i, u: np.interp(u, LEVELS, knots[i])


def mixed(families, n, seed):
    """X, y and the inverse distributions of all columns; the last family is that of y."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(1, 6, (n, len(families) - 1))
    y = 12 + X @ np.resize([1.5, -1.0], X.shape[1]) + rng.uniform(-1, 1, n)
    parts, inverses = zip(
        *(column(f, c, rng) for f, c in zip(families, [*X.T, y], strict=True)), strict=True
    )
    return rr.Uncertain.column_stack(parts[:-1]), parts[-1], inverses


def combination(inverses, row, v, b):
    """Liu's operational law for the inverse distribution of v . x + b."""
    return lambda u: (
        b + sum(a * F(row, u if a > 0 else 1 - u) for a, F in zip(v, inverses, strict=True))
    )


def integral(function, root_of=None):
    points = {0.5, *LEVELS, *(1 - LEVELS)}
    if root_of and root_of(1e-14) < 0 < root_of(1 - 1e-14):
        points.add(brentq(root_of, 1e-14, 1 - 1e-14, xtol=1e-15))
    ends = np.unique(np.round([0, *points, 1], 14))
    pieces = zip(ends[:-1], ends[1:], strict=True)
    return sum(quad(function, *piece, epsabs=1e-10, epsrel=1e-10)[0] for piece in pieces)


def expected_size(Q):
    return integral(lambda u: abs(Q(u)), Q)


def intervals(seed, n, p, noise, width=0.5):
    """X, y, and the centres and half-widths of (x, y)."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 10, (n, p))
    centres = np.column_stack([X, X @ rng.normal(size=p) + noise * rng.normal(size=n)])
    radii = rng.uniform(0, width, centres.shape)
    table = rr.Uncertain.linear(centres - radii, centres + radii)
    return table[:, :-1], table[:, -1], centres, radii


def interval_objective(W, centres, radii, epsilon=None, alpha=0.95, orthogonal=True):
    """The objective at each row of slopes, with the best intercept found by bisection."""
    V = np.column_stack([W, -np.ones(len(W))])
    c, h = V @ centres.T, np.abs(V) @ radii.T
    low, high = -c.max(axis=1), -c.min(axis=1)

    def losses(b):
        r = c + b[:, None]
        return r, np.where(np.abs(r) >= h, np.abs(r), (r * r + h * h) / (2 * h))

    for _ in range(44):
        b = (low + high) / 2
        r, loss = losses(b)
        rising = r[np.arange(len(W)), loss.argmax(axis=1)] > 0
        low, high = np.where(rising, low, b), np.where(rising, b, high)
    penalty = 0.0
    if epsilon is not None:
        reach = (2 * alpha - 1) * h
        least, most = (reach - c).max(axis=1) - epsilon, epsilon - (c + reach).max(axis=1)
        b, penalty = np.clip(b, least, most), 100 * np.maximum(least - most, 0)
    return losses(b)[1].max(axis=1) / (np.linalg.norm(V, axis=1) if orthogonal else 1) + penalty


def brute_force(centres, radii, **settings):
    """The least objective on a grid of angles, zoomed in around its best points."""
    p = centres.shape[1] - 1

    def grid(count):
        return np.stack(np.meshgrid(*[np.linspace(-1, 1, count)] * p), axis=-1).reshape(-1, p)

    def value(angles):
        return interval_objective(np.tan(angles), centres, radii, **settings)

    angles = 1.5707 * grid({1: 1001, 2: 61}[p])
    found = []
    for best in angles[value(angles).argsort()[:3]]:
        for step in 0.1 * 0.5 ** np.arange(12):
            trials = best + step * grid(7)
            best = trials[value(trials).argmin()]
        simplex = best + 1e-3 * np.vstack([np.zeros(p), np.eye(p)])
        options = {"xatol": 1e-9, "fatol": 1e-10, "initial_simplex": simplex}
        found.append(
            minimize(lambda a: value(a[None])[0], best, method="Nelder-Mead", options=options).fun
        )
    return min(found)
