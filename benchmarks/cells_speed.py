"""Bad cells: what the check adds to a fit to clean data, and the time of a fit that repairs."""

from functools import partial

import numpy as np
import pandas as pd

import robustreg as rr
from benchmarks.harness import cpu_seconds, peak_bytes, publish, verdict
from robustreg.simulation.designs.cells import draw_cellwise


def fit_all(draws, **parameters):
    for draw in draws:
        rr.AdaptiveRegressor(**parameters).fit(draw.X, draw.y)


def sample(n, p, count, **factors):
    return [draw_cellwise(np.random.default_rng([14, k]), n, p, **factors) for k in range(count)]


def check():
    rows = []
    for n, p in [
        (30, 2),
        (50, 5),
        (200, 10),
        (500, 2),
        (500, 25),
        (5000, 5),
        (50_000, 20),
        (100, 200),
    ]:
        row = {"n": n, "p": p}
        for columns in ("normal", "skewed", "heavy"):
            draws = sample(
                n,
                p,
                30 if n * p <= 2000 else 4 if n <= 5000 else 1,
                contamination=0,
                columns=columns,
            )
            without, checked = (
                cpu_seconds(partial(fit_all, draws, cells=c), 0.3) for c in (False, True)
            )
            row.setdefault("row-wise ms", 1e3 * without / len(draws))
            row[f"check, {columns}"] = 1 - without / checked
        rows.append(row | {"verdict, normal": verdict(row["check, normal"] <= 0.25)})
    return pd.DataFrame(rows)


def repair():
    rows = []
    for n, p in [
        (200, 8),
        (200, 24),
        (2000, 24),
        (20_000, 24),
        (100_000, 24),
        (100, 200),
        (100, 1000),
    ]:
        draws = sample(n, p, 1)
        fit = partial(fit_all, draws)
        seconds = cpu_seconds(fit, 0.3)
        row = {"n": n, "p": p, "ms": 1e3 * seconds, "µs per cell": 1e6 * seconds / (n * p)}
        rows.append(row | {"peak / X": peak_bytes(fit) / draws[0].X.nbytes})
    return pd.DataFrame(rows)


if __name__ == "__main__":
    fit_all(sample(200, 8, 1) + sample(30, 2, 30, contamination=0))  # loads the compiled loops
    publish("cells-check", check())
    publish("cells-speed", repair())
