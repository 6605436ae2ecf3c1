"""PFC: speed and agreement against ldr::pfc, growth with n, and the size of its tests."""

from functools import partial

import numpy as np
import pandas as pd

import r_bridge
import robustreg as rr
from benchmarks.harness import cpu_seconds, peak_bytes, publish, verdict
from r_bridge.checks import largest_angle


def sample(n, p, seed=0, spread=1.0):
    """Two dimensions of signal, with error SDs from 1 to `spread`."""
    rng = np.random.default_rng(seed)
    y = rng.normal(size=n)
    X = rng.normal(size=(n, p))
    X *= np.linspace(1, spread, p)
    X += np.c_[y, np.abs(y)] @ rng.normal(size=(2, p))
    return X, y


def against_ldr():
    rows = []
    for n, p in ((100, 10), (500, 25), (5000, 25)):
        X, y = sample(n, p, spread=2.0)
        for structure in ("iso", "aniso", "unstr"):
            model = rr.PFC(2, structure, degree=3, standardize=False)
            ours = cpu_seconds(partial(model.fit, X, y))
            target = 10 if n == 5000 else 2
            row = {"n": n, "p": p, "structure": structure, "PFC ms": 1e3 * ours}
            if r_bridge.versions()["ldr"] is None:
                rows.append(row | {"target": target, "verdict": "not run"})
                continue
            repeats = 2 if n == 5000 else 10
            fits = [r_bridge.pfc(X, y, 2, structure=structure, degree=3) for _ in range(repeats)]
            theirs = min(fit.seconds for fit in fits)
            row |= {"ldr ms": 1e3 * theirs, "speed-up": theirs / ours, "target": target}
            row["angle"] = largest_angle(model.components_, fits[0].components)
            rows.append(row | {"verdict": verdict(theirs >= target * ours)})
    return pd.DataFrame(rows)


def growth():
    rows = []
    for n in (10_000, 100_000, 1_000_000):
        X, y = sample(n, 25, spread=2.0)
        for structure in ("iso", "aniso", "unstr", "unstr2"):
            fit = partial(rr.PFC(2, structure, degree=3).fit, X, y)
            seconds, copies = cpu_seconds(fit), peak_bytes(fit) / X.nbytes
            row = {"n": n, "structure": structure, "seconds": seconds, "memory / X": copies}
            rows.append(row | {"target": "< 2", "verdict": verdict(copies < 2)})
    return pd.DataFrame(rows)


def sizes(draws=500):
    """How often a true hypothesis is rejected at 5%, with and without Bartlett's factor."""
    from scipy.stats import chi2

    rows = []
    for n, p in ((60, 15), (200, 5)):
        tests = {}
        for seed in range(draws):
            rng = np.random.default_rng(seed)
            y = rng.normal(size=n)
            X = rng.normal(size=(n, p)) + y[:, None]
            for structure in ("iso", "aniso", "unstr", "unstr2"):
                fit = rr.PFC(1, structure, degree=3, standardize=False).fit(X, y)
                tests.setdefault(f"d = 1, {structure}", []).append(fit.dimensions_.loc[1])
            for pair, test in fit.compare_structures(X, y).iterrows():
                tests.setdefault(" within ".join(pair), []).append(test)
        for name, found in tests.items():
            table = pd.DataFrame(found)
            size = (table["p_value"] < 0.05).mean()
            plain = (chi2.sf(table["statistic"], table["df"]) < 0.05).mean()
            row = {"n": n, "p": p, "hypothesis": name, "rejected": size, "uncorrected": plain}
            rows.append(row | {"target": "<= 0.08", "verdict": verdict(size <= 0.08)})
    return pd.DataFrame(rows)


if __name__ == "__main__":
    publish("pfc-speed", against_ldr())
    publish("pfc-growth", growth())
    publish("pfc-tests", sizes())
