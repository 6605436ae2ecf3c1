"""Coverage of the bootstrap's intervals and of prediction intervals from held-out residuals.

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


def errors(rng, kind, size):
    """Errors of the rows that are not outliers; `size` is their SD when that varies."""
    n = len(size)
    if kind == "t(3)":
        return rng.standard_t(3, n)
    if kind == "skewed":
        return rng.exponential(size=n) - 1
    return rng.normal(size=n) * (size if kind == "uneven" else 1)


def linear_data(rng, kind, n=100):
    X = rng.normal(size=(n, len(SLOPES))) + rng.normal(size=(n, 1))
    y = X @ SLOPES + errors(rng, kind, np.exp(X[:, 0] / 3))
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


def curved_data(rng, kind, n):
    X = rng.uniform(-2, 2, (n, 2))
    y = 3 * np.sin(2 * X[:, 0]) + X[:, 1] ** 2 + 0.5 * errors(rng, kind, np.exp(X[:, 0] / 2))
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def held_out_coverage(method, kind, n, replications):
    """The share of fresh responses, free of outliers, that the 95% intervals cover."""
    covered, widths = [], []
    for k in range(replications):
        rng = np.random.default_rng([2, k])
        data, new = curved_data(rng, kind, n), curved_data(rng, kind, 1000)
        if kind == "15% outliers":
            data.loc[: round(0.15 * n) - 1, "y"] += 15
        table = rr.fit("y ~ .", data, method, kernel="rbf").predict(new, interval="prediction")
        covered.append(100 * new.y.between(table.lower, table.upper).mean())
        widths.append((table.upper - table.lower).iloc[0])
    return {
        "method": method,
        "errors": kind,
        "n": n,
        "coverage %": np.mean(covered),
        "MC error": np.std(covered, ddof=1) / np.sqrt(replications),
        "median width": np.median(widths),
        "target": TARGET,
        "verdict": verdict(np.mean(covered) >= TARGET),
    }


def main():
    cases = [("ols", "normal", scheme) for scheme in ("pairs", "residual", "wild")]
    cases += [("ols", "uneven", "pairs"), ("ols", "uneven", "wild")]
    rows = [bootstrap_coverage(*case, round(100 * EFFORT)) for case in cases]
    cases = [("adaptive", "15% outliers", scheme) for scheme in ("pairs", "residual", "wild")]
    rows += [bootstrap_coverage(*case, round(40 * EFFORT)) for case in cases]
    publish("bootstrap-coverage", pd.DataFrame(rows))

    kinds = ("normal", "t(3)", "skewed", "uneven", "15% outliers")
    cases = [("svr", kind, 50) for kind in kinds] + [("lssvr", kind, 200) for kind in kinds[:4]]
    cases += [("rhntsvr", "15% outliers", 100)]
    rows = [held_out_coverage(*case, round(20 * EFFORT)) for case in cases]
    publish("held-out-coverage", pd.DataFrame(rows))


if __name__ == "__main__":
    main()
