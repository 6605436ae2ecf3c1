"""The usual competitors, timed against the R functions that they stand for."""

from functools import partial

import numpy as np
import pandas as pd
import rpy2.robjects as robjects

import robustreg as rr
from benchmarks.harness import cpu_seconds, publish, verdict
from robustreg.estimators.methods import resolve

MM_SIZES = [
    (50, 3),
    (50, 10),
    (50, 20),
    (200, 25),
    (1000, 10),
    (5000, 5),
    (50_000, 3),
    (50_000, 25),
]
SIZES = [(100, 4), (100, 15), (10_000, 15)]
PEERS = {
    "M": ("m", "MASS::rlm(y ~ X)"),
    "LTS": ("lts", "robustbase::ltsReg(X, y, mcd = FALSE)"),
    "Ridge": (rr.Ridge("mhkb"), "MASS::lm.ridge(y ~ X)"),
    "lasso": ("lasso", "glmnet::cv.glmnet(X, y, nfolds = 5)"),
    "PLS": ("pls", "pls::plsr(y ~ X, scale = TRUE, validation = 'CV', segments = 5)"),
}


def timed(method, code, n, p, target):
    rng = np.random.default_rng([n, p])
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    y = X.sum(axis=1) + rng.normal(size=n) + 10 * (np.arange(n) < n / 10)
    robjects.globalenv["X"] = robjects.r.matrix(robjects.FloatVector(X.ravel("F")), nrow=n)
    robjects.globalenv["y"] = robjects.FloatVector(y)
    peer = robjects.r(f"function() {{ set.seed(1); suppressWarnings({code}); NULL }}")
    model, frame = resolve(method).model, pd.DataFrame(X).add_prefix("x").assign(y=y)
    calls = partial(model.fit, X, y), partial(rr.fit, "y ~ .", frame, model), peer
    for call in calls:  # loads libraries and compiled loops
        call()
    ours, formula, theirs = (1e3 * cpu_seconds(call, 0.15) for call in calls)
    row = {"n": n, "p": p, "ms": ours, "ms by formula": formula, "R ms": theirs}
    return row | {"speed-up": theirs / ours, "verdict": verdict(theirs >= target * ours)}


if __name__ == "__main__":
    rows = [timed("mm", "robustbase::lmrob(y ~ X)", n, p, 5) for n, p in MM_SIZES]
    publish("mm-speed", pd.DataFrame(rows))
    rows = [{"Method": name} | timed(*PEERS[name], *size, 2) for name in PEERS for size in SIZES]
    publish("competitors-speed", pd.DataFrame(rows))
