"""The RBF models' relevance for each column, beside mgcv and the plain RBF kernel."""

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import robustreg as rr
from benchmarks.additive import COLUMNS, ERRORS, draw, friedman, rmse, stored_mgcv
from benchmarks.harness import publish, verdict
from robustreg.simulation.designs.curves import PROBLEMS, draw_function


def plain_gammas(p):
    """The numbers that "auto" tries."""
    return [4.0 ** (k - min(p, 3)) / p for k in range(5)]


def error(X, y, new, mean, **settings):
    return rmse(rr.RHNTSVR(kernel="rbf", **settings).fit(X, y).predict(new), mean)


def over_gam(X, y, new, mean, **settings):
    return error(X, y, new, mean, **settings) / rmse(stored_mgcv(X, y, new, "gam"), mean)


def typical(ratios):
    return np.exp(np.nanmean(np.log(ratios)))


def against_gam():
    rows = []
    for errors in ERRORS:
        row = {"truth": f"additive, {errors}"}
        for n, count in [(200, 3), (1000, 1)]:
            samples = [draw(n, p, errors, seed) for p in COLUMNS for seed in range(count)]
            row[f"n = {n}"] = typical([over_gam(*sample) for sample in samples])
        row["n = 5000"] = over_gam(*draw(5000, 6, errors, 0))
        plain = [over_gam(*draw(200, p, errors, 0), gamma=plain_gammas(p)) for p in COLUMNS]
        rows.append(row | {"plain RBF, n = 200": typical(plain), "target": 1.4})
    row = {"truth": "Friedman, 5 idle columns"}
    for n, count in [(200, 5), (1000, 2)]:
        row[f"n = {n}"] = typical([over_gam(*friedman(n, seed)) for seed in range(count)])
    plain = [over_gam(*friedman(200, seed), gamma=plain_gammas(10)) for seed in range(5)]
    table = pd.DataFrame([*rows, row | {"plain RBF, n = 200": typical(plain), "target": 1.0}])
    table["verdict"] = (table.filter(regex="^n =").max(axis=1) <= table["target"]).map(verdict)
    return table


def against_plain(draws=5):
    """The test functions of several columns. With one column there is no relevance to learn."""
    row = {"function": "RMSE over the plain RBF's"}
    for number, problem in PROBLEMS.items():
        ratios = []
        for seed in range(draws * (problem.p > 1)):
            d = draw_function(np.random.default_rng([153, number, seed]), number)
            sample = d.X, d.y, d.X_test, d.y_test
            ratios.append(error(*sample) / error(*sample, gamma=plain_gammas(problem.p)))
        row |= {str(number): typical(ratios)} if ratios else {}
    return pd.DataFrame([row])


if __name__ == "__main__":
    with threadpool_limits(1):
        publish("relevance-gam", against_gam().round(2))
        publish("relevance-functions", against_plain().round(2))
