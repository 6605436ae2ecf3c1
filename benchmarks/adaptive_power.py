"""Size and power of the default fit's t tests, beside the unshrunken fit's and lmrob's."""

from itertools import product

import numpy as np
import pandas as pd
from scipy.special import stdtr

import r_bridge
import robustreg as rr
from benchmarks.adaptive_coverage import frame
from benchmarks.adaptive_grid import FRESH, lmrob
from benchmarks.harness import publish
from robustreg.simulation.designs.linear import draw_collinear

SEED = 2029
SIZES = [(80, 3, 0.5), *FRESH[:3]]
EFFECTS = [0, 2, 3, 4]  # standard errors of least squares on the good rows


def pvalues(X, y):
    """Of the last slope. lmrob has none when it does not converge."""
    data = frame(X, y=y)
    found = {
        "default": rr.fit("y ~ .", data).pvalues.iloc[-1],
        "shrink=False": rr.fit("y ~ .", data, shrink=False).pvalues.iloc[-1],
    }
    try:
        fit = lmrob(X, y)
    except r_bridge.RError:
        return found
    t = abs(fit.coef[-1]) / fit.table.se.iloc[-1]
    return found | {"lmrob": 2 * stdtr(len(y) - X.shape[1] - 1, -t)}


def trial(rng, size, others, share, effect):
    """Data whose last slope is `effect` standard errors from 0, on either side."""
    draw = draw_collinear(rng, *size, share, slopes=others, outliers="shift")
    good = draw.X[~draw.outliers]
    good = good - good.mean(axis=0)
    slope = rng.choice([-1, 1]) * effect * np.sqrt(np.linalg.inv(good.T @ good)[-1, -1])
    return draw.X, draw.y + (slope - draw.coef[-1]) * draw.X[:, -1]


def rejections(count=50, seed=SEED):
    rows = []
    cells = product(SIZES, ["top", "random", "sparse"], [0, 0.15], EFFECTS)
    for (cell, (size, others, share, effect)), k in product(enumerate(cells), range(count)):
        found = pvalues(*trial(np.random.default_rng([seed, cell, k]), size, others, share, effect))
        rejected = {name: float(p < 0.05) for name, p in found.items() if np.isfinite(p)}
        rows.append({"slope / se": effect, "other slopes": others} | rejected)
    return pd.DataFrame(rows).groupby(["slope / se", "other slopes"]).mean().reset_index()


if __name__ == "__main__":
    publish("adaptive-power", rejections())
