"""The adaptive regression: screen the rows, weigh them, then shrink."""

from dataclasses import dataclass

import numpy as np

from robustreg.solvers.arrays import Array
from robustreg.solvers.averaging import Average
from robustreg.solvers.layout import Layout
from robustreg.solvers.screening import RESOLUTION, scale_floor, screen_tall, screen_wide
from robustreg.solvers.subsets import RIDGE, studentize, whitener

SOFTNESS = np.array([0.0, 0.1, 0.3, 0.8, 2.0, 5.0])[:, None]
P = dict(pen=1.0, penp=1.0, edge=3.9, tight=0.9)


@dataclass(slots=True)
class Solution:
    layout: Layout
    average: Average
    coefficients: Array
    weights: Array
    trust: Array
    scale: float


def _trust(z: Array, w: Array, df: float) -> Array:
    size = np.abs(z)
    crowd = min(1.0, abs(w @ (np.sign(z) * ((size > 3) & (size < 8)))) / (0.08 * w.sum()))
    edge = (P["edge"] - P["tight"] * crowd) * (1 + (3 - 2 * crowd) / df + 8 / df**2)
    ramp = ((edge - size) / (0.3 * edge) + 0.5).clip(0, 1)
    return ramp * ramp * (3 - 2 * ramp)


def _soften(D: Array, u: Array, scale: float, n: float):
    """Cauchy weights 1 / (1 + a z^2), with the `a` that makes the slopes least variable."""
    soft = np.ones(len(u))
    q = D.shape[1] - 1
    u1 = u / u.sum()
    charge = np.log1p(SOFTNESS[:, 0]) * (P["pen"] / np.sqrt(n) + P["penp"] * q / n)
    inflation = 1.0
    for step in range(3):
        z = studentize(D, u * soft, RIDGE)[0] / scale
        squares = z * z
        trial = 1 / (1 + SOFTNESS * squares)
        slope = (trial * (2 * trial - 1)) @ u1
        variance = (trial * trial) @ (squares * u1) / np.maximum(slope, 1e-3) ** 2
        a = SOFTNESS[(np.log(variance + 1e-300) + charge).argmin(), 0]
        if a == 0:
            return np.ones(len(u)), 1.0
        for _ in range(4):
            T = whitener(D, u * soft, RIDGE)
            squares = (D @ T[-1] / (T[-1, -1] * scale)) ** 2
            soft = 1 / (1 + a * squares)
    inflation = (
        (soft * soft * squares)
        @ u1
        / ((soft * (2 * soft - 1)) @ u1) ** 2
        / ((soft * squares) @ u1 / (soft @ u1))
    )
    return soft, inflation


def solve(X: Array, y: Array, w: Array, shrink: bool = True) -> Solution:
    unit = w / w.mean()
    layout = Layout(X, y, w)
    D = layout.D
    n, q = len(w), D.shape[1] - 1
    floor = scale_floor(D[:, -1], w)
    tall = n >= 2.4 * (q - layout.n_free) + layout.n_free and q - layout.n_free <= 150
    screen = (screen_tall if tall else screen_wide)(layout, unit, floor)
    df = max(screen.kept.sum() - (q if tall else 1), 0.1)
    trust = _trust(screen.errors / screen.scale, unit, df)
    weights, inflation = trust, 1.0
    if tall and floor == RESOLUTION < screen.scale:
        soft, inflation = _soften(D, unit * trust, screen.scale, unit @ trust)
        weights = trust * soft
    average = Average(D, layout.n_free, w * weights, w @ trust, inflation, shrink)
    theta = average.theta.copy()
    u = w * trust
    theta[0] += u @ (D[:, -1] - D[:, :-1] @ theta) / u.sum()
    return Solution(
        layout,
        average,
        layout.coefficients(theta),
        weights,
        trust,
        0.0 if average.exact else screen.scale * layout.y_unit,
    )
