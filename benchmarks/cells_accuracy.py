"""Bad cells and gaps in simulated data: error, and the coverage of intervals."""

import numpy as np
import pandas as pd

import robustreg as rr
from benchmarks.harness import publish, verdict
from robustreg.simulation.designs.cells import draw_cellwise, draw_missing

SEED = 2027
STRUCTURES = {"ar1": 0.8, "factor": 0.95}
CASES = [
    ("moved 4-40 SD", {"damage": "moved"}),
    ("moved, skewed columns", {"damage": "moved", "columns": "skewed"}),
    ("moved, heavy tails", {"damage": "moved", "columns": "heavy"}),
    ("slipped decimal", {"damage": "decimal"}),
    ("swapped within a row", {"damage": "swapped"}),
    ("another row's value", {"damage": "shuffled"}),
    ("missing", {"mechanism": "random"}),
    ("missing, skewed columns", {"mechanism": "random", "columns": "skewed"}),
    ("missing, heavy tails", {"mechanism": "random", "columns": "heavy"}),
    ("missing by a predictor", {"mechanism": "predictor"}),
    ("missing by the response", {"mechanism": "response"}),
]


def draws(case, repeats, shares=(0.02, 0.05, 0.08), n=200, widths=(8, 24)):
    """The data sets of one case. The first repeat has the same ones whatever `repeats` is."""
    options = CASES[case][1]
    generate = draw_cellwise if "damage" in options else draw_missing
    for repeat in range(repeats):
        for p in widths:
            for k, (covariance, rho) in enumerate(STRUCTURES.items()):
                for share in shares:
                    rng = np.random.default_rng([SEED, case, repeat, p, k, round(100 * share)])
                    yield generate(
                        rng, n, p, rho, share, covariance=covariance, n_test=1000, **options
                    )


def frame(X, y):
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def against_clean(repeats=8):
    rows = []
    for case, (label, options) in enumerate(CASES):
        ratios, found, false = [], [], []
        for draw in draws(case, repeats):
            X, y, complete = draw.X, draw.y, ~np.isnan(draw.X).any(axis=1)
            model = rr.AdaptiveRegressor(missing="impute").fit(X, y)
            fits = [
                rr.AdaptiveRegressor(cells=False).fit(X[complete], y[complete]),
                model,
                rr.AdaptiveRegressor(cells=False).fit(draw.extras["clean"], y),
            ]
            *errors, clean = (
                np.mean((f.intercept_ + draw.X_test @ f.coef_ - draw.y_test) ** 2) for f in fits
            )
            ratios.append(np.divide(errors, clean))
            hits = draw.extras["cells"][model.cells_["row"], model.cells_["column"]]
            found.append([hits.sum(), draw.extras["cells"].sum()])
            false.append([(~hits).sum(), len(hits)])
        before, after = np.exp(np.log(ratios).mean(axis=0))
        target = 1.25 if "damage" in options else 1.2
        row = {"cells": label, "row-wise fit": before, "default fit": after}
        row |= {
            "found": np.divide(*np.sum(found, axis=0)),
            "false": np.divide(*np.sum(false, axis=0)),
        }
        rows.append(row | {"target": target, "verdict": verdict(after <= target)})
    return pd.DataFrame(rows)


def coverage(repeats=10):
    rows = []
    settings = [(case, 0.05) for case in range(len(CASES))] + [(9, 0.2), (10, 0.2)]
    for case, share in settings:
        row = {"cells": CASES[case][0], "share": share}
        for n in (200, 1000):
            covered = []
            for draw in draws(case, repeats, [share], n, (8, 12)):
                limits = rr.fit("y ~ .", frame(draw.X, draw.y), missing="impute").conf_int()
                lower, upper = limits.to_numpy()[1:].T
                covered += list((lower <= draw.coef) & (draw.coef <= upper))
            row[f"n = {n}"] = np.mean(covered)
        rows.append(row | {"verdict": verdict(min(row["n = 200"], row["n = 1000"]) >= 0.92)})
    return pd.DataFrame(rows)


def uncorrelated(repeats=100, share=0.05):
    """Here the mean response, given the recorded values, is exactly a flatter plane."""
    rows = []
    for n in (200, 1000):
        covered = []
        for repeat in range(repeats):
            draw = draw_cellwise(
                np.random.default_rng([SEED, n, repeat]), n, 8, 0, share, "shuffled"
            )
            lower, upper = rr.fit("y ~ .", frame(draw.X, draw.y)).conf_int().to_numpy()[1:].T
            slopes = np.outer([1, 1 - share], draw.coef)
            covered.append(((lower <= slopes) & (slopes <= upper)).mean(axis=1))
        true, flatter = np.mean(covered, axis=0)
        rows.append({"n": n, "the true slopes": true, "those of the recorded values": flatter})
    return pd.DataFrame(rows)


if __name__ == "__main__":
    publish("cells-simulated", against_clean())
    publish("cells-coverage", coverage())
    publish("cells-uncorrelated", uncorrelated())
