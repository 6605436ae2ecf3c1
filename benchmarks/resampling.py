"""Coverage of the bootstrap's intervals.

`python -m benchmarks.resampling [--write] [--effort=K]`; K multiplies the replications.
"""

import sys

import numpy as np
import pandas as pd

import robustreg as rr
from benchmarks.harness import publish, verdict

EFFORT = next((float(a.split("=")[1]) for a in sys.argv if a.startswith("--effort=")), 1.0)
TARGET = 92.0
SLOPES = np.array([2.0, -1.5, 1.0, 0.0, 0.5, 0.0])
DRAWS = 199


def linear_data(rng, kind, n=100):
    X = rng.normal(size=(n, len(SLOPES))) + rng.normal(size=(n, 1))
    y = X @ SLOPES + rng.normal(size=n) * (np.exp(X[:, 0] / 3) if kind == "uneven" else 1)
    if kind == "15% outliers":
        y[: round(0.15 * n)] += 15
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def bootstrap_coverage(method, kind, scheme, replications):
    """The share of slopes that the 95% intervals cover."""
    hits = {"percentile": [], "bca": []}
    for k in range(replications):
        result = rr.fit("y ~ .", linear_data(np.random.default_rng([1, k]), kind), method)
        draws = result.bootstrap(DRAWS, kind=scheme, random_state=k)
        for rule, found in hits.items():
            lower, upper = draws.conf_int(kind=rule).to_numpy()[1:].T
            found.append(np.mean((lower <= SLOPES) & (upper >= SLOPES)))
    percentile, bca = (100 * np.array(found) for found in hits.values())
    return {
        "method": method,
        "errors": kind,
        "scheme": scheme,
        "percentile %": percentile.mean(),
        "BCa %": bca.mean(),
        "MC error": percentile.std(ddof=1) / np.sqrt(replications),
        "target": TARGET,
        "verdict": verdict(min(percentile.mean(), bca.mean()) >= TARGET),
    }


def main():
    cases = [("ols", "normal", scheme) for scheme in ("pairs", "residual", "wild")]
    cases += [("ols", "uneven", "pairs"), ("ols", "uneven", "wild")]
    rows = [bootstrap_coverage(*case, round(100 * EFFORT)) for case in cases]
    cases = [("adaptive", "15% outliers", scheme) for scheme in ("pairs", "residual", "wild")]
    rows += [bootstrap_coverage(*case, round(40 * EFFORT)) for case in cases]
    publish("bootstrap-coverage", pd.DataFrame(rows))


if __name__ == "__main__":
    main()
