"""BFGS for convex functions with kinks, with a stopping test from their tangent planes."""

from collections import deque
from collections.abc import Callable

import numpy as np
from scipy.optimize import nnls

from robustreg.numerics.arrays import Array

TOLERANCE = 1e-9

Tangent = tuple[Array, float, Array]  # a point, and the value and a subgradient there


def _shortfall(tangents: deque[Tangent], x: Array, value: float) -> float:
    """A bound on how far the function falls below `value` within distance 1 of x.

    Any average of tangent planes is a lower bound; we take one that is flat and high.
    """
    points, values, slopes = map(np.array, zip(*tangents, strict=True))
    errors = np.maximum(value - values - np.einsum("ij,ij->i", slopes, x - points), 0)
    A = np.vstack([slopes.T, errors, np.ones(len(errors))])
    shares = nnls(A, np.eye(len(A))[-1], maxiter=50 * len(errors))[0]
    return float((errors @ shares + np.linalg.norm(shares @ slopes)) / shares.sum())


def minimise(function: Callable[[Array], tuple[float, Array]], x: Array) -> tuple[Array, int, bool]:
    """The minimiser, the steps taken, and whether it passed the test. Scale x and values to 1.

    A line search that asks only for the weak Wolfe conditions lets BFGS pass over kinks.
    """
    k, rng = len(x), np.random.default_rng(0)
    value, slope = function(x)
    inverse, tangents = np.eye(k), deque([(x, value, slope)], maxlen=6 * k + 60)
    for count in range(1, 200 * k + 200):
        direction = -inverse @ slope
        rate, low, high, length = direction @ slope, 0.0, np.inf, 1.0
        for _ in range(40):
            trial = x + length * direction
            reached, turned = function(trial)
            tangents.append((trial, reached, turned))
            if reached > value + 1e-4 * length * rate + 1e-15 * value:
                high = length
            elif direction @ turned < 0.9 * rate:
                low = length
            else:
                break
            length = min(2 * length, (low + high) / 2)
        step, change, gain = trial - x, turned - slope, value - reached
        if found := gain > -1e-15 * value and step @ change > 0:
            x, value, slope = trial, reached, turned
            curvature, moved = step @ change, inverse @ change
            half = np.outer(step / curvature, step * (1 + change @ moved / curvature) / 2 - moved)
            inverse += half + half.T
        if not found or (gain < 1e-4 * TOLERANCE and count % (1 + k // 5) == 0):
            shortfall = _shortfall(tangents, x, value)
            if shortfall <= TOLERANCE:
                return x, count, True
            if not found:  # exactly on a kink, where a subgradient need not point uphill: step off
                x, inverse = x + 1e-3 * shortfall * rng.normal(size=k), np.eye(k)
                value, slope = function(x)
    return x, count, False
