"""CPU time of smooth terms beside mgcv's bam, and of a relevance beside the plain RBF kernel."""

from functools import partial

import numpy as np
import pandas as pd

import robustreg as rr
from benchmarks.additive import as_frame, draw, formula, mgcv
from benchmarks.harness import cpu_seconds, publish, verdict
from benchmarks.kernel_relevance import plain_gammas


def smooths():
    rows = []
    for n, p in [(200, 3), (200, 10), (1000, 3), (1000, 10), (5000, 3), (5000, 10), (50_000, 6)]:
        X, y, _, _ = draw(n, p, "t3", 0)
        fit = partial(rr.fit, formula(p), as_frame(X).assign(y=y))
        peer = partial(mgcv, X, y, np.empty(0), "bam")
        fit(), peer()
        row = {"n": n, "p": p, "ours (s)": cpu_seconds(fit), "bam (s)": cpu_seconds(peer)}
        row["ratio"] = row["bam (s)"] / row["ours (s)"]
        row["with scat()"] = (
            cpu_seconds(partial(mgcv, X, y, np.empty(0), "robust")) / row["ours (s)"]
        )
        rows.append(row | {"at least 2": verdict(row["ratio"] >= 2)})
    return pd.DataFrame(rows)


def relevance():
    rows = []
    for n, p in [(200, 3), (200, 10), (1000, 6)]:
        X, y, _, _ = draw(n, p, "t3", 0)
        row = {"n": n, "p": p}
        for cls in (rr.RHNTSVR, rr.SVR, rr.LSSVR):
            models = [cls(kernel="rbf", gamma=gamma) for gamma in ("auto", plain_gammas(p))]
            models[0].fit(X[:60], y[:60])
            ours, plain = (cpu_seconds(partial(model.fit, X, y)) for model in models)
            row |= {f"{cls.__name__} (s)": ours, f"{cls.__name__} over plain": ours / plain}
        rows.append(row)
    return pd.DataFrame(rows)


if __name__ == "__main__":
    publish("smooths-speed", smooths())
    publish("relevance-speed", relevance())
