"""Smooth terms beside mgcv: accuracy on sums of curves and on real data, bands and tests."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from threadpoolctl import threadpool_limits

import robustreg as rr
from benchmarks.additive import (
    NOISE,
    SHAPES,
    as_frame,
    cells,
    draw,
    formula,
    rmse,
    stored_mgcv,
)
from benchmarks.harness import publish, verdict

REAL = {  # the response comes first
    "airquality": "datasets::airquality[1:4]",
    "environmental": "lattice::environmental[4:1]",
    "Prestige": "carData::Prestige[c(4, 1:3)]",
    "College": "ISLR::College[c(18, 9, 10, 13, 15:17)]",
    "Credit": "ISLR::Credit[c(12, 2, 3, 6)]",
    "Carseats": "ISLR::Carseats[c(1:4, 6, 8)]",
    "diabetes": "faraway::diabetes[c(6, 2:4, 8, 17)]",
    "quakes": "datasets::quakes[5:1]",
    "NOxEmissions": "robustbase::NOxEmissions[seq(1, 8088, 8), 2:4]",
}
KINDS = ["normal", "t3", "one-sided", "skewed", "unequal", "correlated x"]
KINDS += ["weights", "groups", "time"]


def fitted(X, y, **options):
    return rr.fit(formula(X.shape[1]), as_frame(X).assign(y=y), **options)


def accuracy():
    rows = []
    for n, p, errors, seed in cells():
        X, y, new, mean = draw(n, p, errors, seed)
        ours = rmse(fitted(X, y).predict(as_frame(new)), mean)
        peers = {how: rmse(stored_mgcv(X, y, new, how), mean) for how in ("gam", "select")}
        ratios = {how: np.log(ours / error) for how, error in peers.items()}
        told = rmse(fitted(X[n // 10 :], y[n // 10 :]).predict(as_frame(new)), mean)
        ratios["told"] = np.nan if errors in ("normal", "t3") else np.log(told / peers["gam"])
        rows.append({"n": f"n = {n}", "p": f"p = {p}", "errors": errors, **ratios})
    logs = pd.DataFrame(rows)
    print("mgcv fits that failed or took too long:", logs[["gam", "select"]].isna().sum().to_dict())
    parts = [logs.pivot_table("gam", "errors", by, sort=False) for by in ("n", "p")]
    parts.append(logs.groupby("errors", sort=False)[["select", "told", "gam"]].mean())
    table = np.exp(pd.concat(parts, axis=1)).rename(columns={"gam": "all"})
    table.insert(0, "all", table.pop("all"))
    table["target"] = np.where(table.index.str.contains("leverage"), 0.5, 0.85)
    table["verdict"] = (table["all"] <= table["target"]).map(verdict)
    return table.rename(columns={"select": "over select=TRUE"}).round(2).reset_index()


def real():
    """Mean absolute errors in 3 folds, as recorded and with a tenth of the training y spoilt."""
    from rpy2 import robjects

    rows = []
    for name, code in REAL.items():
        y, *columns = np.array(robjects.r(f"data.matrix(na.omit({code}))"), dtype=float).T
        X, rng = np.column_stack(columns), np.random.default_rng(154)
        fold, spoilt = rng.permutation(len(y)) % 3, y + 5 * y.std() * (rng.random(len(y)) < 0.1)
        row = {"data": name, "n": len(y), "p": X.shape[1]}
        for label, given in [("as recorded", y), ("spoilt", spoilt)]:
            ours, peer = np.empty((2, len(y)))
            for test in (fold == k for k in range(3)):
                ours[test] = fitted(X[~test], given[~test]).predict(as_frame(X[test]))
                peer[test] = stored_mgcv(X[~test], given[~test], X[test], "gam")
            row[label] = np.abs(y - ours).mean() / np.abs(y - peer).mean()
        rows.append(row)
    return pd.DataFrame(rows).round(2)


def with_idle_term(kind, n, seed):
    """Two curves and an idle third column; X, y, the means and the options of the fit."""
    rng = np.random.default_rng([155, KINDS.index(kind), n, seed])
    X, errors, options = rng.uniform(size=(n, 3)), rng.normal(size=n), {}
    if kind == "t3":
        errors = rng.standard_t(3, n)
    elif kind == "one-sided":
        errors[: n // 10] += rng.uniform(6, 16, n // 10)
    elif kind == "skewed":
        errors = rng.exponential(size=n) - 1
    elif kind == "unequal":
        errors *= np.exp(2 * X[:, 2] - 1)
    elif kind == "correlated x":
        X[:, 2] = 0.75 * X[:, 0] + 0.25 * X[:, 2]
    elif kind == "weights":
        errors /= np.sqrt(options.setdefault(kind, rng.lognormal(size=n)))
    elif kind == "groups":
        groups = options[kind] = np.arange(n) % 40
        X[:, 1:], errors = X[groups, 1:], errors + rng.normal(size=40)[groups]
    elif kind == "time":
        X[:, 2] = options[kind] = np.arange(n) / n
        errors = lfilter([0.8], [1, -0.6], errors)
    curves = [f(x) for f, x in zip(rng.choice(SHAPES, 2), X.T, strict=False)]
    mean = sum(curve / curve.std() for curve in curves)
    return X, mean + NOISE * errors, mean, options


def calibration(draws=300):
    rows = []
    for kind in KINDS:
        row = {"errors": kind}
        for n in (200, 1000):
            outcomes = []
            for seed in range(draws):
                X, y, mean, options = with_idle_term(kind, n, seed)
                result = fitted(X, y, **options)
                bands = result.predict(as_frame(X[-100:]), interval="confidence")
                covered = (bands.lower <= mean[-100:]) & (mean[-100:] <= bands.upper)
                outcomes.append([covered.mean(), result.smooths.pvalue.iloc[2] < 0.05])
            row[f"covered, n = {n}"], row[f"rejected, n = {n}"] = 100 * np.mean(outcomes, axis=0)
        rows.append(row)
    return pd.DataFrame(rows).round(1)


if __name__ == "__main__":
    with threadpool_limits(1):
        publish("smooths-accuracy", accuracy())
        publish("smooths-real", real())
        publish("smooths-calibration", calibration())
