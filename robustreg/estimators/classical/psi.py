"""The psi functions of M-estimators, as MASS defines them. Each takes residuals over a scale."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from robustreg.numerics.arrays import Array


def _huber_weights(u: Array) -> Array:
    return 1 / np.maximum(u, 1)


def _huber_slopes(u: Array) -> Array:
    return (u <= 1).astype(np.float64)


def _bisquare_weights(u: Array) -> Array:
    return (1 - np.minimum(u, 1) ** 2) ** 2


def _bisquare_slopes(u: Array) -> Array:
    square = np.minimum(u, 1) ** 2
    return (1 - square) * (1 - 5 * square)


def _hampel_weights(u: Array) -> Array:
    return np.clip(2 - u / 2, 0, 1) / np.maximum(u, 1)


def _hampel_slopes(u: Array) -> Array:
    return (u <= 1) - 0.5 * ((u > 2) & (u <= 4))


@dataclass(frozen=True)
class Psi:
    """psi(r) / r and psi'(r), as functions of |r| / (epsilon scale), and the usual epsilon."""

    weights: Callable[[Array], Array]
    slopes: Callable[[Array], Array]
    epsilon: float


PSI = {
    "huber": Psi(_huber_weights, _huber_slopes, 1.345),
    "bisquare": Psi(_bisquare_weights, _bisquare_slopes, 4.685),
    "hampel": Psi(_hampel_weights, _hampel_slopes, 2.0),
}
