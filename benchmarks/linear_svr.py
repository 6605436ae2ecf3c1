"""Linear SVR and the paper's study beside e1071 and scikit-learn; scaling; compile time."""

import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn import svm

import r_bridge
import robustreg as rr
from benchmarks.harness import cpu_seconds, peak_bytes, publish, verdict


def sample(n, p, rho=0.9, seed=0):
    rng = np.random.default_rng(seed)
    X = np.sqrt(1 - rho**2) * rng.normal(size=(n, p)) + rho * rng.normal(size=(n, 1))
    y = X @ rng.normal(size=p) / np.sqrt(p) + rng.normal(size=n)
    y[: n // 10] += 10
    return X, y


def e1071_seconds(X, y):
    """CPU time inside R, at e1071's default tolerance."""
    return r_bridge.svm(X, y, kernel="linear", C=1, epsilon=0.1, scale=False).seconds


def whole_study(peer_replications=5):
    """All of our study against e1071's three columns, whose time is scaled up from a sample."""
    rr.studies.tahir_ilyas(replications=2, n=50, p=5)
    studies = []
    ours = cpu_seconds(lambda: studies.append(rr.studies.tahir_ilyas(n_jobs=1)))
    assert studies[0].raw["converged"].all()
    design, peer = rr.studies.tahir_ilyas_design(), 0.0
    for scenario in design.scenarios:
        methods = rr.studies.tahir_ilyas_methods(scenario["p"])
        reduced = [each for each in methods.values() if isinstance(each, rr.PCSVR | rr.PFCSVR)]
        for replication in range(peer_replications):
            draw = design.draw(replication, 0, **scenario)
            scores = [draw.X @ each.fit(draw.X, draw.y).components_.T for each in reduced]
            peer += sum(e1071_seconds(X, draw.y) for X in [draw.X, *scores])
    peer *= 100 / peer_replications
    row = {"ours, 6 methods (s)": ours, "e1071, 3 methods (s)": peer, "ratio": peer / ours}
    publish(
        "linear-study", pd.DataFrame([row | {"target": 20, "verdict": verdict(peer >= 20 * ours)}])
    )


def objective(model, X, y):
    coef = np.ravel(model.coef_)
    return coef @ coef / 2 + np.maximum(np.abs(y - model.predict(X)) - 0.1, 0).sum()


def liblinear_seconds(X, y, least):
    """LinearSVR at the loosest tolerance that comes within 1e-4 of the least objective."""
    for tol in 10.0 ** np.arange(-1, -9, -1):
        peer = svm.LinearSVR(epsilon=0.1, tol=tol, max_iter=10**6, random_state=0)
        if objective(peer.set_params(intercept_scaling=3).fit(X, y), X, y) <= least * (1 + 1e-4):
            break
    return cpu_seconds(partial(peer.fit, X, y))


def single_fits():
    rows = []
    for n, p in [(50, 5), (500, 5), (500, 25), (5000, 10), (5000, 100), (100_000, 20)]:
        X, y = sample(n, p)
        model = rr.SVR(C=1, epsilon=0.1, standardize=False)
        least = objective(model.fit(X, y), X, y)
        ours = cpu_seconds(partial(model.fit, X, y))
        row = {"n": n, "p": p, "ours (ms)": 1e3 * ours, "e1071": np.nan, "SVR": np.nan}
        if n <= 5000:  # libsvm takes hours beyond
            row["e1071"] = (
                np.median([e1071_seconds(X, y) for _ in range(9 if n < 1000 else 1)]) / ours
            )
            row["SVR"] = cpu_seconds(partial(svm.SVR(kernel="linear").fit, X, y)) / ours
        row["LinearSVR"] = liblinear_seconds(X, y, least) / ours
        libsvm = np.nanmin([row["e1071"], row["SVR"], np.inf])
        met = row["LinearSVR"] >= 2 and libsvm >= (5 if n >= 500 else 2)
        rows.append(row | {"verdict": verdict(met)})
    publish("linear-single", pd.DataFrame(rows))


def scaling():
    rows = []
    for n in (10_000, 100_000, 1_000_000):
        X, y = sample(n, 20)
        fit = partial(rr.PCRSVR(n_components=10, C=1, steepness=0.5).fit, X, y)
        seconds, memory = cpu_seconds(fit), peak_bytes(fit) / X.nbytes
        row = {"n": n, "seconds": seconds, "microseconds per row": 1e6 * seconds / n}
        rows.append(row | {"peak memory / X": memory, "under 4": verdict(memory < 4)})
    publish("linear-scaling", pd.DataFrame(rows))


FIRST_FIT = """
import time
start = time.perf_counter()
import robustreg as rr
imported = time.perf_counter()
from numba.core import event
with event.install_recorder("numba:compile") as compiled:
    rr.fit("MORT ~ .", rr.datasets.pollution(), {})
print(imported - start, time.perf_counter() - start, len(compiled.buffer) // 2)
"""


def start_up():
    rows = []
    for call in ("method='adaptive'", "method='pcrsvr'", "method='svr', kernel='rbf'"):
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-c", FIRST_FIT.format(call)]
            env = os.environ | {"NUMBA_CACHE_DIR": cache}
            first, later = (subprocess.check_output(command, env=env).split() for _ in range(2))
        row = {"fit": call, "import (s)": float(later[0]), "first process (s)": float(first[1])}
        row |= {"later process (s)": float(later[1]), "compiled later": int(later[2])}
        met = row["import (s)"] < 0.3 and row["first process (s)"] < 10 and not int(later[2])
        rows.append(row | {"verdict": verdict(met)})
    publish("start-up", pd.DataFrame(rows))


if __name__ == "__main__":
    warnings.simplefilter("ignore", r_bridge.RWarning)
    whole_study()
    single_fits()
    scaling()
    start_up()
