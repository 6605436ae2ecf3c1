"""Absorbed factors with clustered errors: time against fixest, and growth with the rows."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import robustreg as rr
from benchmarks.harness import cpu_seconds, peak_bytes, publish, verdict

FORMULA = "y ~ x + z | firm + year"
FEOLS = f"""
d <- read.csv(commandArgs(TRUE)); fixest::setFixest_nthreads(1)
once <- function() sum(system.time(for (k in 1:3) fixest::se(
  fixest::feols({FORMULA}, d, cluster=~firm, notes=FALSE)))[1:2]) / 3
cat(min(replicate(5, once())))
"""


def panel(n, firms, years=20):
    """An unbalanced panel with 5% outliers, whose predictors go with both sets of effects."""
    rng = np.random.default_rng([2030, n])
    firm, year = rng.integers(firms, size=n), rng.integers(years, size=n)
    effects = rng.normal(size=firms)[firm] + rng.normal(size=years)[year]
    x, z = rng.normal(size=(2, n)) + effects
    y = x - z + 2 * effects + rng.normal(size=n) + 10 * (rng.random(n) < 0.05)
    return pd.DataFrame({"y": y, "x": x, "z": z, "firm": firm, "year": year})


def errors(data, method, formula=FORMULA):
    return rr.fit(formula, data, method, groups="firm").bse


def feols_seconds(data):
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder, "panel.csv"))
        return float(subprocess.check_output(["Rscript", "-e", FEOLS, path]))


def against_fixest():
    rows = []
    for n, firms, years in (2_000, 100, 20), (200_000, 10_000, 20), (200_000, 10_000, 2_000):
        data = panel(n, firms, years)
        theirs = feols_seconds(data)
        for method, most in ("ols", 1), ("adaptive", 20):
            errors(data, method)  # compiles
            ours = cpu_seconds(partial(errors, data, method), 1.0)
            row = {"rows": n, "levels": f"{firms:,} + {years:,}", "method": method}
            row |= {"ms": 1e3 * ours, "feols ms": 1e3 * theirs, "ratio": ours / theirs}
            aimed = (n, years) == (200_000, 20)
            rows.append(row | {"target": f"<= {most}: {verdict(ours <= most * theirs)}" * aimed})
    return pd.DataFrame(rows)


def growth():
    rows = []
    for n in 50_000, 200_000, 800_000:
        row = {"rows": n}
        for method in "ols", "adaptive":
            call = partial(errors, panel(n, n // 20), method)
            row[f"{method}, µs a row"] = 1e6 * cpu_seconds(call) / n
            row[f"{method}, bytes a row"] = peak_bytes(call) / n
        rows.append(row)
    return pd.DataFrame(rows)


if __name__ == "__main__":
    publish("panel-speed", against_fixest())
    publish("panel-growth", growth())
