"""The 24 non-linear test problems of Gupta & Gupta (2021), Tables 2 and 5."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy import cos, exp, pi, sin
from numpy.random import Generator

from robustreg.estimators.parameters import NONE, number, one_of
from robustreg.numerics.arrays import Array
from robustreg.simulation.designs.base import Design, Draw
from robustreg.simulation.designs.linear import ROWS
from robustreg.simulation.designs.noise import FINITE, SHARE, pick_rows

# The scale is the half-width of the uniform, the SD of the normal and b of the Laplace law.
_NOISES: dict[str, Callable[[Generator, int], Array]] = {
    "uniform": lambda rng, n: rng.uniform(-1, 1, n),
    "normal": lambda rng, n: rng.standard_normal(n),
    "laplace": lambda rng, n: rng.laplace(size=n),
}


@dataclass(frozen=True)
class Problem:
    """A function of p inputs on [low, high]^p, and how it is sampled."""

    function: Callable[..., Array]
    p: int
    low: float
    high: float
    noise: str = "uniform"
    scale: float = 0.2
    spread: Callable[[Array], Any] = lambda x: 1.0
    n: int = 150
    n_test: int = 500
    evenly_spaced: bool = False


def _waves(x: Array) -> Array:
    return 4 / (np.abs(x) + 2) + cos(2 * x) + sin(3 * x)


def _products(a: Array, b: Array, c: Array, d: Array, e: Array) -> Array:
    return 0.79 + 1.27 * a * b + 1.56 * a * d + 3.42 * b * e + 2.06 * c * d * e


def _harmonic(a: Array, b: Array) -> Array:
    return 42.659 * (0.1 + a * (0.05 + a**4 - 10 * a**2 * b**2 + 5 * b**4))


def _friedman(a: Array, b: Array, c: Array, d: Array, e: Array) -> Array:
    return 10 * sin(pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


def _additive(a: Array, b: Array) -> Array:
    first = 1.5 * (1 - a) + exp(2 * a - 1) * sin(3 * pi * (a - 0.6) ** 2)
    return 1.3356 * (first + exp(3 * (b - 0.5)) * sin(4 * pi * (b - 0.9) ** 2))


def _two_bells(x: Array) -> Array:
    narrow, broad = exp(-(((x - 2) / 0.3) ** 2) / 2), exp(-(((x - 7) / 1.2) ** 2) / 2)
    return (narrow / 0.3 + broad / 1.2) / np.sqrt(2 * pi)


def _ripple(x: Array) -> Array:
    cubic = 12 + 3 * x - 3.5 * x**2 + 7.2 * x**3
    return 0.02 * cubic * (1 + cos(4 * pi * x)) * (1 + 0.8 * sin(3 * pi * x))


_SINC = Problem(
    lambda x: np.sinc(x / pi), 1, -4 * pi, 4 * pi, spread=lambda x: 0.5 - np.abs(x) / (8 * pi)
)
_BUMP = Problem(
    lambda x: x + 2 * exp(-16 * x**2), 1, -1, 1, spread=lambda x: x + 0.5, evenly_spaced=True
)
_SINE = Problem(
    lambda x: 0.2 * sin(2 * pi * x) + 0.2 * x**2 + 0.3, 1, -1, 1, n=200, evenly_spaced=True
)
# Problems 1-18 come in pairs: uniform noise, then normal noise with the SD given here.
_PAIRS = [
    (Problem(_waves, 1, -10, 10), 0.1),
    (Problem(_products, 5, 0, 1), 0.1),
    (Problem(_harmonic, 2, -0.5, 0.5), 0.1),
    (Problem(_friedman, 5, 0, 1), 0.1),
    (Problem(_waves, 1, -10, 10), 0.2),
    (Problem(_additive, 2, 0, 1), 0.2),
    (Problem(_two_bells, 1, 0, 10, scale=0.5, n=200), 0.1),
    (replace(_SINC, scale=1, n=200), 0.5),
    (replace(_BUMP, scale=1, n=200), 0.5),
]
_LAPLACE = [
    Problem(_waves, 1, -10, 10),
    Problem(lambda a, b: (1 + sin(2 * a + 3 * b)) / (3.5 + sin(a - b)), 2, -2, 2),
    Problem(lambda a, b: exp(a * sin(pi * b)), 2, -1, 1),
    Problem(_ripple, 1, -0.25, 0.25),
    Problem(_friedman, 5, 0, 1),
    replace(_SINE, spread=lambda x: 0.1 * x**2 + 0.05),
]
PROBLEMS = dict(
    enumerate(
        [both for one, sd in _PAIRS for both in (one, replace(one, noise="normal", scale=sd))]
        + [replace(one, noise="laplace", scale=1) for one in _LAPLACE],
        start=1,
    )
)
PROBLEMS[13] = replace(PROBLEMS[13], n_test=450)

_RULES = {
    "function": number("from 1 to 24", lambda v: isinstance(v, Integral) and v in PROBLEMS),
    "n": ROWS | NONE,
    "errors": one_of(*_NOISES) | NONE,
    "contamination": SHARE,
    "magnitude": FINITE,
}


def functions(function: Any = tuple(PROBLEMS), **factors: Any) -> Design:
    """The test functions of Gupta & Gupta (2021), with noise-free test responses.

    Each argument is a value or a list of levels.

    Parameters
    ----------
    function : int, default all
        The paper's number. Of 1-18, the odd ones have uniform noise and the even ones normal noise;
        19-24 have Laplace noise. It is heteroscedastic in 15-18 and 24.
    n : int, optional
        Training rows, in place of the paper's 150 or 200.
    errors : {"uniform", "normal", "laplace"}, optional
        Another law for the noise, with the same scale parameter.
    contamination : float, default 0
        Share of the training responses that are raised by `magnitude`. The paper has none.
    magnitude : float, default 5
    """
    return Design(draw_function, {"function": function, **factors}).checked(_RULES)


def draw_function(
    rng: Generator,
    function: int,
    n: int | None = None,
    errors: str | None = None,
    contamination: float = 0.0,
    magnitude: float = 5,
) -> Draw:
    """One data set of `functions`."""
    problem = PROBLEMS[function]
    n, low, high = n or problem.n, problem.low, problem.high
    if problem.evenly_spaced:
        X = np.linspace(low, high, n, endpoint=False).reshape(n, 1)
    else:
        X = rng.uniform(low, high, (n, problem.p))
    noise = problem.scale * problem.spread(X[:, 0]) * _NOISES[errors or problem.noise](rng, n)
    bad = pick_rows(rng, n, contamination)
    y = problem.function(*X.T) + noise + magnitude * bad
    X_test = rng.uniform(low, high, (problem.n_test, problem.p))
    return Draw(X, y, X_test=X_test, y_test=problem.function(*X_test.T), outliers=bad)
