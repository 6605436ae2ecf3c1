"""The adaptive estimator's coefficient error, against lmrob and the published PFCRSVR."""

from itertools import product

import numpy as np
import pandas as pd
from sklearn.linear_model import LassoLarsCV, RidgeCV

import robustreg as rr
from benchmarks.adaptive_grid import (
    CONTAMINATIONS,
    FRESH,
    SLOPES,
    draws,
    geometric_mean,
    lmrob,
    wide_draws,
)
from benchmarks.harness import publish, verdict
from robustreg.simulation.studies.components import tahir_ilyas_methods

SEED = 2027


def squared_errors(draw, coef, intercept):
    return np.r_[intercept - draw.intercept, coef - draw.coef] ** 2


def cell_errors(samples, peers):
    """For each cell, the peers' MSE over the adaptive estimator's, the intercept included."""
    rows = []
    for labels, draw, _ in samples:
        models = {"adaptive": rr.AdaptiveRegressor()}
        models["PFCRSVR"] = tahir_ilyas_methods(labels["p"])["pfcrsvr"]
        errors = {peer: squared_errors(draw, *fit(draw)) for peer, fit in peers.items()}
        for name, model in models.items():
            model.fit(draw.X, draw.y)
            errors[name] = squared_errors(draw, model.coef_, model.intercept_)
        row = labels | {name: values.mean() for name, values in errors.items()}
        rows.append(row | {f"{name} intercept": values[0] for name, values in errors.items()})
    cells = pd.DataFrame(rows).groupby(list(labels), sort=False).mean().reset_index()
    for name, part in product((*peers, "PFCRSVR"), ("", " intercept")):
        cells[name + part] /= cells["adaptive" + part]
    return cells


def fit_lmrob(draw):
    fit = lmrob(draw.X, draw.y)
    return fit.coef, fit.intercept


def told(model):
    """A peer that is fitted to the good rows alone."""

    def fit(draw):
        model.fit(draw.X[~draw.outliers], draw.y[~draw.outliers])
        return model.coef_, model.intercept_

    return fit


PEERS = {"lmrob": fit_lmrob, "ridge": told(RidgeCV(np.logspace(-2, 4, 25)))}
PEERS["lasso"] = told(LassoLarsCV())


def by_group(cells, peer):
    table = cells.pivot_table(peer, "slopes", "outliers", geometric_mean, sort=False)
    return table.reindex(index=[s for s in SLOPES if s in table.index], columns=CONTAMINATIONS)


def targets(cells):
    rest = cells[cells.slopes != "top"]
    measures = {
        "lmrob, all cells": (geometric_mean(cells.lmrob), 5),
        "lmrob, without the top eigenvector": (geometric_mean(rest.lmrob), 2),
        "lmrob, worst group": (by_group(cells, "lmrob").min().min(), 0.8),
        "PFCRSVR, all cells": (geometric_mean(cells.PFCRSVR), 3),
        "lmrob, intercept alone": (geometric_mean(cells["lmrob intercept"]), None),
        "lmrob, worst single cell": (cells.lmrob.min(), None),
        "RidgeCV, told the outliers": (geometric_mean(cells.ridge), None),
        "RidgeCV, told, without the top eigenvector": (geometric_mean(rest.ridge), None),
        "LassoLarsCV, told the outliers": (geometric_mean(cells.lasso), None),
        "LassoLarsCV, told, without the top eigenvector": (geometric_mean(rest.lasso), None),
    }
    return pd.DataFrame(
        {"peer": name, "its MSE / adaptive's": ratio}
        | ({"target": f">= {target}", "verdict": verdict(ratio >= target)} if target else {})
        for name, (ratio, target) in measures.items()
    ).fillna("")


def by_factor(cells):
    rest = cells.slopes != "top"
    return pd.DataFrame(
        {
            "cells": f"{factor} = {value}",
            "lmrob": geometric_mean(cells.lmrob[cells[factor] == value]),
            "lmrob, without top": geometric_mean(cells.lmrob[rest & (cells[factor] == value)]),
            "lmrob, intercept": geometric_mean(cells["lmrob intercept"][cells[factor] == value]),
            "ridge, told": geometric_mean(cells.ridge[cells[factor] == value]),
            "lasso, told": geometric_mean(cells.lasso[cells[factor] == value]),
            "PFCRSVR": geometric_mean(cells.PFCRSVR[cells[factor] == value]),
        }
        for factor in ("p", "covariance", "errors", "slopes")
        for value in cells[factor].unique()
    )


def wide():
    cells = cell_errors(wide_draws(6, SEED), {"ridge": PEERS["ridge"]})
    peers = {"RidgeCV, told the outliers": "ridge", "PFCRSVR": "PFCRSVR"}
    tables = {name: by_group(cells, peer) for name, peer in peers.items()}
    return pd.concat(tables, names=["peer"]).reset_index()


if __name__ == "__main__":
    cells = cell_errors(draws(FRESH, 10, SEED), PEERS)
    publish("adaptive-accuracy", targets(cells))
    publish("adaptive-accuracy-groups", by_group(cells, "lmrob").reset_index())
    publish("adaptive-accuracy-factors", by_factor(cells))
    publish("adaptive-accuracy-wide", wide())
