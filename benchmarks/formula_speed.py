"""What a formula and a data frame cost, beside the same estimator on arrays."""

from functools import partial

import numpy as np
import pandas as pd

import robustreg as rr
from benchmarks.harness import cpu_seconds, peak_bytes, publish
from robustreg.estimators.least_squares import OLS


def against_arrays():
    rows = []
    for n, p in (50, 5), (60, 20_000), (1_000_000, 20):
        rng = np.random.default_rng([2031, n])
        X = rng.normal(size=(n, p))
        y = X[:, :5].sum(axis=1) + rng.normal(size=n)
        data = pd.DataFrame(X).add_prefix("x").assign(y=y)
        budget = 3.0 if n * p > 1e6 else 0.5
        for method, kind in ("ols", OLS), ("adaptive", rr.AdaptiveRegressor):
            calls = {
                "formula": partial(rr.fit, "y ~ .", data, method),
                "arrays": partial(kind().fit, X, y),
            }
            peaks = {f"{k}, peak / X": peak_bytes(call) / X.nbytes for k, call in calls.items()}
            times = {f"{k}, ms": 1e3 * cpu_seconds(call, budget) for k, call in calls.items()}
            rows.append({"n × p": f"{n:,} × {p:,}", "method": method} | times | peaks)
    return pd.DataFrame(rows)


if __name__ == "__main__":
    rr.fit("stack.loss ~ .", rr.datasets.stackloss())  # loads the compiled code
    publish("formula-speed", against_arrays())
