"""The adaptive estimator: speed against lmrob, and growth of time and memory."""

from functools import partial

import numpy as np
import pandas as pd
from rpy2 import robjects
from rpy2.robjects import numpy2ri

import robustreg as rr
from benchmarks.adaptive_grid import SPARSE_FRESH, draw_sparse, lmrob
from benchmarks.harness import cpu_seconds, peak_bytes, publish, verdict
from robustreg.simulation.designs.linear import draw_collinear


def sample(n, p, seed=0):
    """Odd seeds give clean data, and even ones 10% of outliers."""
    rng, share = np.random.default_rng([7, seed]), 0.0 if seed % 2 else 0.1
    draw = draw_collinear(rng, n, p, 0.8, share, slopes="random", outliers="shift")
    return draw.X, draw.y


def against_lmrob():
    rows = []
    rr.AdaptiveRegressor().fit(*sample(100, 5))  # loads the compiled loops
    sizes = [(30, 2), (50, 5), (100, 3), (100, 15), (200, 10), (500, 2), (500, 5), (500, 25)]
    for n, p in [*sizes, (5000, 5), (5000, 50), (50_000, 20)]:
        ours = theirs = 0.0
        count = 6 if n <= 500 else 2
        for seed in range(count):
            X, y = sample(n, p, seed)
            ours += cpu_seconds(partial(rr.AdaptiveRegressor().fit, X, y), 0.05) / count
            theirs += min(lmrob(X, y).seconds for _ in range(3 if n <= 500 else 1)) / count
        target = 5 if n <= 500 else 2
        row = {"n": n, "p": p, "adaptive ms": 1e3 * ours, "lmrob ms": 1e3 * theirs}
        row |= {"speed-up": theirs / ours, "target": target}
        rows.append(row | {"verdict": verdict(theirs >= target * ours)})
    return pd.DataFrame(rows)


SPARSE_LTS = """function(X, y) system.time(robustHD::sparseLTS(
  X, as.vector(y), lambda = c(0.2, 0.1, 0.05, 0.02), mode = "fraction", ncores = 1
))[["user.self"]]"""


def against_sparse_lts():
    rows = []
    for n, p, active in SPARSE_FRESH[::2][:2]:
        draw = draw_sparse(np.random.default_rng(7), n, p, active, "scattered", "normal")
        models = rr.AdaptiveRegressor(), rr.AdaptiveRegressor(cells=False)
        models[0].fit(draw.X, draw.y)  # loads the compiled loops
        ours, row_wise = (cpu_seconds(partial(each.fit, draw.X, draw.y), 0.2) for each in models)
        with (robjects.default_converter + numpy2ri.converter).context():
            robjects.r("loadNamespace('robustHD'); NULL")
            (theirs,) = robjects.r(SPARSE_LTS)(draw.X, draw.y)
        row = {"n": n, "p": p, "adaptive ms": 1e3 * ours, "sparseLTS ms": 1e3 * theirs}
        row |= {"speed-up": theirs / ours, "with cells=False": theirs / row_wise}
        rows.append(row | {"at least 100": verdict(theirs > 100 * ours)})
    return pd.DataFrame(rows)


def growth():
    rows = []
    long = [(10_000, 20), (100_000, 20), (1_000_000, 20), (500_000, 5), (500_000, 50)]
    for n, p in [*long, (50, 50), (50, 2000), (5000, 2000)]:
        X, y = sample(n, p)
        fit = partial(rr.AdaptiveRegressor().fit, X, y)
        seconds, peak = cpu_seconds(fit, 4), peak_bytes(fit)
        row = {"n": n, "p": p, "seconds": seconds, "peak MB": peak / 1e6}
        row["time / lstsq's"] = seconds / cpu_seconds(partial(np.linalg.lstsq, X, y), 4)
        rows.append(row | {"peak / X": peak / X.nbytes})
    return pd.DataFrame(rows)


if __name__ == "__main__":
    publish("adaptive-speed", against_lmrob())
    publish("adaptive-speed-sparse", against_sparse_lts())
    publish("adaptive-growth", growth())
