"""Least squares on real data, as lm, estimatr, sandwich and fixest compute it.

`python -m tests.inference.r_reference` stores their answers in r_reference.json.
"""

import json
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from statsmodels import datasets

STORED = Path(__file__).with_suffix(".json")
FIRMS, WAY = "invest ~ value + capital", "invest ~ value + capital | firm + year"
DUMMIES = "invest ~ value + capital + firm + factor(year)"
CLUSTERED = {"groups": "firm"}


def lm(formula, more=""):
    return f"m <- lm({formula}, d{more}); out(coef(m), sqrt(diag(vcov(m))), m$df.residual)"


def robust(formula, kind, more="", rows=""):
    call = f"m <- estimatr::lm_robust({formula}, d, se_type='{kind}'{more})"
    return f"{call}; out(coef(m)[{rows}], m$std.error[{rows}], m$df[{rows}])"


def feols(formula, more):
    call = f"m <- fixest::feols({formula}, d{more}, fixef.tol=1e-11, notes=FALSE)"
    return f"{call}; out(coef(m), fixest::se(m), fixest::degrees_freedom(m, 't'))"


def newey_west(formula, more=""):
    return f"m <- lm({formula}, d{more}); out(coef(m), sqrt(diag(sandwich::NeweyWest(m))), NULL)"


BY, HEAVY = ", clusters=firm", ", weights=size"
# Each case has the data, our formula and arguments, and the R code.
CASES = {
    "whole weights": ("firms", FIRMS, {"weights": "size"}, lm(FIRMS, HEAVY)),
    "no intercept": ("firms", f"{FIRMS} - 1", {}, lm(f"{FIRMS} - 1")),
    "cell means": ("firms", "invest ~ 0 + firm + value", {}, lm("invest ~ 0 + firm + value")),
    "offset": (
        "firms",
        "invest ~ value + offset(capital / 3)",
        {},
        lm("invest ~ value + offset(capital / 3)"),
    ),
    "mean": ("firms", "invest ~ 1", {"weights": "size"}, lm("invest ~ 1", HEAVY)),
    **{k: ("firms", FIRMS, {"vcov": k}, robust(FIRMS, k)) for k in ("HC0", "HC1", "HC2", "HC3")},
    "weighted HC3": (
        "firms",
        FIRMS,
        {"vcov": "HC3", "weights": "size"},
        robust(FIRMS, "HC3", HEAVY),
    ),
    "CR1": ("firms", FIRMS, CLUSTERED | {"vcov": "CR1"}, robust(FIRMS, "stata", BY)),
    "CR2": ("firms", FIRMS, CLUSTERED, robust(FIRMS, "CR2", BY)),
    "weighted CR2": (
        "firms",
        FIRMS,
        CLUSTERED | {"weights": "size"},
        robust(FIRMS, "CR2", BY + HEAVY),
    ),
    "CR2, dummies": ("firms", DUMMIES, CLUSTERED | {"vcov": "CR2"}, robust(DUMMIES, "CR2", BY)),
    "CR2, absorbed": ("firms", WAY, CLUSTERED, robust(DUMMIES, "CR2", BY, "2:3")),
    "weighted CR2, absorbed": (
        "firms",
        WAY,
        CLUSTERED | {"weights": "size"},
        robust(DUMMIES, "CR2", BY + HEAVY, "2:3"),
    ),
    "HC2, absorbed": ("firms", WAY, {"vcov": "HC2"}, robust(DUMMIES, "HC2", rows="2:3")),
    "one way": (
        "firms",
        f"{FIRMS} | firm",
        CLUSTERED | {"vcov": "CR1"},
        feols(f"{FIRMS} | firm", ", cluster=~firm"),
    ),
    "two ways": ("firms", WAY, CLUSTERED | {"vcov": "CR1"}, feols(WAY, ", cluster=~firm")),
    "two ways, weighted": (
        "firms",
        WAY,
        {"weights": "size"},
        feols(WAY, ", weights=~size, vcov='iid'"),
    ),
    "two ways, HC1": ("firms", WAY, {"vcov": "HC1"}, feols(WAY, ", vcov='hetero'")),
    "HAC": (
        "macro",
        "infl ~ unemp + tbilrate",
        {"time": "t"},
        newey_west("infl ~ unemp + tbilrate"),
    ),
    "HAC, levels": (
        "macro",
        "realinv ~ realgdp + realint",
        {"time": "t", "vcov": "HAC"},
        newey_west("realinv ~ realgdp + realint"),
    ),
    "HAC, mean": ("macro", "infl ~ 1", {"time": "t"}, newey_west("infl ~ 1")),
    "HAC, weighted": (
        "macro",
        "infl ~ unemp",
        {"time": "t", "weights": "m1"},
        newey_west("infl ~ unemp", ", weights=m1"),
    ),
}


@cache
def data(name):
    """Grunfeld's firms, made unbalanced, and US macroeconomic series."""
    if name == "macro":
        return datasets.macrodata.load_pandas().data.assign(t=lambda d: d.year + d.quarter / 4)
    firms = datasets.grunfeld.load_pandas().data
    firms["firm"] = firms.firm.str.lower().str.replace(" ", "_")
    return firms.assign(size=np.ceil(firms.value / 100))[np.arange(len(firms)) % 7 > 0]


@cache
def live():
    lines = ["out <- function(...) cat(sprintf('%.15g', cbind(...)), '\\n')"]
    with tempfile.TemporaryDirectory() as folder:
        for name, *_, code in CASES.values():
            data(name).to_csv(Path(folder, name))
            lines.append(f"d <- read.csv('{name}'); {code}")
        Path(folder, "cases.R").write_text("\n".join(lines))
        text = subprocess.check_output(["Rscript", "cases.R"], cwd=folder, text=True)
    rows = [[float(word) for word in line.split()] for line in text.splitlines()]
    return dict(zip(CASES, rows, strict=True))


if __name__ == "__main__":
    STORED.write_text(
        "{\n" + ",\n".join(f"{json.dumps(k)}: {v}" for k, v in live().items()) + "\n}\n"
    )
