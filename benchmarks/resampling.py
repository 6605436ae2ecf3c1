"""Coverage of the bootstrap's intervals.

`python -m benchmarks.resampling [--write] [--effort=K] [--linearised]`; K multiplies the
replications, and the last runs only the table of large data.
"""

import sys
from unittest.mock import patch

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
    if kind == "10% near outliers":
        y[: round(0.1 * n)] += 5
    if kind == "t3":
        y = X @ SLOPES + rng.standard_t(3, n)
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


def linearised(kind, replications, n=20_000, draws=99):
    """The same draws, linearised where the first ones allow it and all refitted."""
    used, ratios, moves, hits = [], [], [], []
    for k in range(replications):
        result = rr.fit("y ~ .", linear_data(np.random.default_rng([2, k]), kind, n))
        quick = result.bootstrap(draws, random_state=k)
        with patch("robustreg.inference.bootstrap.LINEAR_ROWS", np.inf):
            exact = result.bootstrap(draws, random_state=k) if quick.n_linearised else quick
        limits = np.array([each.conf_int().to_numpy()[1:].T for each in (quick, exact)])
        hits.append(((limits[:, 0] <= SLOPES) & (limits[:, 1] >= SLOPES)).mean(axis=1))
        used.append(quick.n_linearised > 0)
        if quick.n_linearised:
            ratios += list(quick.se / exact.se)
            moves += list((np.abs(limits[0] - limits[1]) / np.diff(limits[1], axis=0)).ravel())
    ratios, (ours, refitted) = pd.Series(ratios), 100 * np.mean(hits, axis=0)
    return {
        "errors": kind,
        "linearised": np.mean(used),
        "SE ratio, mean": ratios.mean(),
        "least": ratios.min(),
        "greatest": ratios.max(),
        "limits move": pd.Series(moves).mean(),
        "covers %": ours,
        "refits cover %": refitted,
    }


def main():
    kinds = "15% outliers", "10% near outliers", "t3", "uneven"
    rows = [linearised(kind, round(20 * EFFORT)) for kind in kinds]
    publish("bootstrap-linearised", pd.DataFrame(rows))
    if "--linearised" in sys.argv:
        return
    cases = [("ols", "normal", scheme) for scheme in ("pairs", "residual", "wild")]
    cases += [("ols", "uneven", "pairs"), ("ols", "uneven", "wild")]
    rows = [bootstrap_coverage(*case, round(100 * EFFORT)) for case in cases]
    cases = [("adaptive", "15% outliers", scheme) for scheme in ("pairs", "residual", "wild")]
    rows += [bootstrap_coverage(*case, round(40 * EFFORT)) for case in cases]
    publish("bootstrap-coverage", pd.DataFrame(rows))


if __name__ == "__main__":
    main()
