"""Designs on which ordinary intervals and tests fail.

Each takes a generator and a share of outliers, whose errors rise by 10 of their own SDs, and gives
a data frame. The coefficient of x is 1.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from robustreg.simulation.designs.dependent import draw_clustered, draw_serial, draw_weighted


class Case(NamedTuple):
    draw: object
    formula: str = "y ~ x + z"
    options: dict = {}
    least: float = 0.92  # the coverage aimed at


def noise(rng, n, share):
    return rng.normal(size=n) + 10 * (rng.random(n) < share)


def built_in(generate, **factors):
    def draw(rng, share):
        d = generate(rng, contamination=share, **factors)
        columns = {
            "y": d.y,
            "x": d.X[:, 0],
            "z": d.X[:, 1],
            "g": d.groups,
            "w": d.weights,
            "t": d.time,
        }
        return pd.DataFrame({name: v for name, v in columns.items() if v is not None})

    return draw


def group_means(rng, share):
    (x, z), size = rng.normal(size=(2, 60)), rng.integers(5, 500, 60)
    return pd.DataFrame(
        {"y": x + 10 * noise(rng, 60, share) / np.sqrt(size), "x": x, "z": z, "w": size}
    )


def panel(rng, share, firms, years=8, treated=False):
    """Two-way effects, with x and the errors correlated over time, and firms unequally noisy."""
    g, t = np.divmod(np.arange(firms * years), years)
    a, b = rng.normal(size=firms)[g], rng.normal(size=years)[t]
    x, e = (rng.normal(size=(2, firms, years)).cumsum(axis=2) / 2).reshape(2, -1)
    x = 1.0 * (t >= rng.integers(2, 2 * years, firms)[g]) if treated else x + a
    e = (e + noise(rng, len(g), 0) + 15 * (rng.random(len(g)) < share)) * rng.lognormal(
        0, 0.4, firms
    )[g]
    return pd.DataFrame(
        {"y": x + 3 * a + b + e, "x": x, "z": rng.normal(size=len(g)), "g": g, "t": t}
    )


def short_panel(rng, share, size, tails=1e6):
    g = np.arange(600) // size
    a, (x, z) = rng.normal(size=600)[g], rng.normal(size=(2, 600))
    e = rng.standard_t(tails, 600) + 10 * (rng.random(600) < share)
    return pd.DataFrame({"y": x + 4 * a + e, "x": x + a, "z": z, "g": g})


def growing_errors(rng, share):
    x = np.exp(1.3 * rng.normal(size=150))
    return pd.DataFrame({"y": x + x * noise(rng, 150, share), "x": x, "z": rng.normal(size=150)})


def uneven_series(rng, share):
    """The errors' variance is 0.2 + 0.8 x^2, so a few episodes hold most of the noise."""
    d = built_in(draw_serial, n=100)(rng, share)
    return d.assign(y=d.x + (d.y - d.x) * np.sqrt(0.2 + 0.8 * d.x**2))


def level_of_two(rng, share):
    """With outliers, one of the level's two rows is wild too."""
    x, z, e = 1.0 * (np.arange(80) < 2), rng.normal(size=80), noise(rng, 80, share)
    e[:2] = rng.normal(size=2) + [10 * (share > 0), 0]
    return pd.DataFrame({"y": x + z + e, "x": x, "z": z})


def few_leverage_points(rng, share):
    n = rng.integers(20, 31)
    X = np.sqrt(0.9) * rng.normal(size=(n, 1)) + np.sqrt(0.1) * rng.normal(size=(n, 3))
    bad, move = np.arange(n) < rng.integers(2, 4) * (share > 0), rng.normal(size=3)
    X[bad] += 8 * move / np.linalg.norm(move)
    return pd.DataFrame(X, columns=list("xzu")).assign(
        y=X.sum(axis=1) + rng.normal(size=n) + 15 * bad
    )


WEIGHTS, GROUPS, TIME = {"weights": "w"}, {"groups": "g"}, {"time": "t"}
TWO_WAY = "y ~ x + z | g + t"
CASES = {
    "60 group means": Case(group_means, options=WEIGHTS),
    "precision weights exp(2 N)": Case(built_in(draw_weighted, spread=2), options=WEIGHTS),
    "sampling weights exp(N)": Case(built_in(draw_weighted, kind="sampling"), options=WEIGHTS),
    **{
        f"{k} clusters of 15": Case(built_in(draw_clustered, n_clusters=k), options=GROUPS)
        for k in (20, 30, 200)
    },
    **{f"panel of {k} firms": Case(partial(panel, firms=k), TWO_WAY, GROUPS) for k in (20, 200)},
    "staggered treatment, 40 firms": Case(partial(panel, firms=40, treated=True), TWO_WAY, GROUPS),
    **{
        f"absorbed levels of {k} rows": Case(partial(short_panel, size=k), "y ~ x + z | g")
        for k in (2, 4)
    },
    "the same of 6 rows, t3 errors": Case(partial(short_panel, size=6, tails=3), "y ~ x + z | g"),
    "series of 200, correlation 0.7": Case(built_in(draw_serial), options=TIME),
    "series of 200, correlation 0.9": Case(built_in(draw_serial, rho=0.9), options=TIME),
    "series of 50, correlation 0.7": Case(built_in(draw_serial, n=50), options=TIME),
    "series of 100, noise grows with abs(x)": Case(uneven_series, options=TIME),
    "x = exp(1.3 N), errors x N": Case(growing_errors),
    "a level of two rows": Case(level_of_two),
    "20-30 collinear rows, bad leverage": Case(few_leverage_points, "y ~ x + z + u", least=0.9),
}


def two_factors(rng, share, crossover):
    """A balanced 3 x 2 layout in which `a` has no main effect."""
    a, b = np.divmod(np.arange(60) % 6, 2)
    signal = 3 * (a - 1) * (2 * b - 1) if crossover else 5 * b
    return pd.DataFrame(
        {
            "y": signal + noise(rng, 60, share),
            "a": a.astype(str).astype(object) + "a",
            "b": np.array(["u", "v"])[b],
            "g": np.arange(60) // 3,
        }
    )


def one_strong_slope(rng, share):
    X = np.sqrt(0.9) * rng.normal(size=(60, 1)) + np.sqrt(0.1) * rng.normal(size=(60, 12))
    y = X @ np.r_[1, np.full(11, 0.2)] + noise(rng, 60, share)
    return pd.DataFrame(X).add_prefix("x").rename(columns={"x0": "x"}).assign(y=y)
