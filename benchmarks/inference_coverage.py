"""The default fit's intervals and tests under weights, clusters, panels and series."""

import io
import subprocess
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtr

import robustreg as rr
from benchmarks.harness import publish, verdict
from benchmarks.inference_designs import (
    CASES,
    GROUPS,
    Case,
    level_of_two,
    one_strong_slope,
    two_factors,
)

SEED, DRAWS, PEER_DRAWS, BOOTSTRAPS = 2031, 1000, 100, 200
SHARES = {"clean": 0.0, "10% outliers": 0.1}
PEERS = """
limits <- function(m)
  tryCatch(suppressWarnings(unname(confint(m)['x', ])), error=function(e) c(NA, NA))
for (d in split(all <- read.csv(commandArgs(TRUE)), all$draw))
  cat(if ({dense}) limits(robustbase::lmrob({formula}, d{weights})) else c(NA, NA),
      limits(estimatr::lm_robust({slopes}, d{weights}{more})), '\\n')
"""


def samples(draw, name, share, count):
    key = sum(map(ord, name))
    return [draw(np.random.default_rng([SEED, key, k]), share) for k in range(count)]


def peer_limits(case, frames):
    """lmrob has no clusters, and is not run on absorbed factors. estimatr gives HC2 or CR2."""
    slopes, _, absorbed = case.formula.partition(" | ")
    more = ", clusters=g" * ("groups" in case.options) + f", fixed_effects=~{absorbed}" * bool(
        absorbed
    )
    weights = ", weights=w" * ("weights" in case.options)
    code = PEERS.format(
        dense=str(not absorbed).upper(),
        formula=case.formula,
        slopes=slopes,
        weights=weights,
        more=more,
    )
    with tempfile.TemporaryDirectory() as folder:
        pd.concat(dict(enumerate(frames)), names=["draw"]).to_csv(path := Path(folder, "draws.csv"))
        text = subprocess.run(
            ["Rscript", "-e", code, path], capture_output=True, check=True, text=True
        ).stdout
    limits = np.genfromtxt(io.StringIO(text))
    return {"lmrob": limits[:, :2], "estimatr": limits[:, 2:]}


def holds(limits, value):
    known = limits[~np.isnan(limits[:, 0])]
    return np.mean((known[:, 0] <= value) & (value <= known[:, 1])) if len(known) else np.nan


def intervals():
    """Power is against a slope that lies 0.75 of our median width from the truth."""
    rows = []
    for (name, case), (state, share) in product(CASES.items(), SHARES.items()):
        frames = samples(case.draw, name, share, DRAWS)
        ours = np.array(
            [rr.fit(case.formula, d, **case.options).conf_int().loc["x"] for d in frames]
        )
        width = np.nanmedian(np.diff(ours))
        row = {"design": name, "data": state, "coverage": holds(ours, 1)}
        row |= {
            "verdict": verdict(case.least <= row["coverage"] <= 0.99),
            "power": 1 - holds(ours, 1 - 0.75 * width),
        }
        for peer, limits in peer_limits(case, frames[:PEER_DRAWS]).items():
            ratios = pd.Series(np.diff(limits)[:, 0] / np.diff(ours[:PEER_DRAWS])[:, 0])
            row |= {f"{peer} covers": holds(limits, 1), f"{peer} width": ratios.median()}
            row[f"{peer} power"] = 1 - holds(limits, 1 - 0.75 * width)
        rows.append(row)
    return pd.DataFrame(rows)


def anova_sizes():
    rows = []
    layouts = {
        "large effect of b, sequential": (False, "y ~ a + b"),
        "pure crossover": (True, "y ~ a * b"),
    }
    kinds = {"default": {}, "clustered": GROUPS, "ols, HC3": {"method": "ols", "vcov": "HC3"}}
    for (name, (crossover, formula)), (state, share) in product(layouts.items(), SHARES.items()):
        frames = samples(partial(two_factors, crossover=crossover), name, share, DRAWS)
        sizes = {
            kind: np.mean(
                [
                    rr.fit(formula, d, **options).anova(not crossover).pvalue["a"] < 0.05
                    for d in frames
                ]
            )
            for kind, options in kinds.items()
        }
        rows.append(
            {
                "design": name,
                "data": state,
                **sizes,
                "verdict": verdict(max(sizes.values()) <= 0.08),
            }
        )
    return pd.DataFrame(rows)


def mild_outlier_in_a_pair():
    """The best test knows the errors' SD, and has only the difference of the two rows to go by."""
    rows, frames = [], samples(level_of_two, "mild", 0.0, DRAWS // 2)
    for shift in (0, 2, 3, 4, 5, 6):
        fits = (rr.fit("y ~ x + z", d.assign(y=d.y + shift * (d.index == 0))) for d in frames)
        limits, z = np.array([fit.conf_int().loc["x"] for fit in fits]), shift / np.sqrt(2)
        row = {"shift, SDs": shift, "coverage": holds(limits, 1)}
        row["median width"] = np.nanmedian(np.diff(limits))
        rows.append(row | {"the best 5% test sees it": ndtr(z - 1.96) + ndtr(-z - 1.96)})
    return pd.DataFrame(rows)


def bootstraps():
    strong, rows = Case(one_strong_slope, "y ~ ."), []
    cases = {"60 x 12, one strong slope": strong} | {
        k: CASES[k] for k in ("20 clusters of 15", "series of 200, correlation 0.7")
    }
    for (name, case), (state, share) in product(cases.items(), SHARES.items()):
        frames = samples(case.draw, name, share, BOOTSTRAPS)
        draws = [rr.fit(case.formula, d, **case.options).bootstrap(199) for d in frames]
        covered = {
            kind: holds(np.array([each.conf_int(kind=kind).loc["x"] for each in draws]), 1)
            for kind in ("percentile", "bca")
        }
        met = all(0.92 <= share <= 0.99 for share in covered.values())
        rows.append({"design": name, "data": state, **covered, "verdict": verdict(met)})
    return pd.DataFrame(rows)


if __name__ == "__main__":
    publish("inference-intervals", intervals())
    publish("inference-anova", anova_sizes())
    publish("inference-pair", mild_outlier_in_a_pair())
    publish("inference-bootstrap", bootstraps())
