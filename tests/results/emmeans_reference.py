"""Adjusted means, their pairs and trends on real data, as emmeans computes them.

`python -m tests.results.emmeans_reference` stores its answers in emmeans_reference.json.
"""

import json
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from statsmodels import datasets

STORED = Path(__file__).with_suffix(".json")
ADDITIVE, CROSSED = "selfLR ~ party + age + vote", "selfLR ~ party * vote + age * party + TVnews"
CURVED = "selfLR ~ party + ns(age, 3) + log(income)"
LM = "m <- lm({}, d)".format


def means(specs, more=""):
    return f"emmeans(m, ~ {specs}, weights='proportional'{more})"


def trends(specs, variable):
    return f"emtrends(m, ~ {specs}, var='{variable}', weights='proportional', delta.var=1e-7)"


# Each case has the formula, fit's arguments, the call on its result, and R's model and grid.
CASES = {
    "means": (ADDITIVE, {}, lambda r: r.effects("party"), LM(ADDITIVE), means("party")),
    "pairs": (
        ADDITIVE,
        {},
        lambda r: r.contrasts("party"),
        LM(ADDITIVE),
        f"pairs({means('party')})",
    ),
    "bonferroni": (
        ADDITIVE,
        {},
        lambda r: r.contrasts("party", adjust="bonferroni"),
        LM(ADDITIVE),
        f"pairs({means('party')}, adjust='bonferroni')",
    ),
    "crossed": (CROSSED, {}, lambda r: r.effects("party"), LM(CROSSED), means("party")),
    "cells": (CROSSED, {}, lambda r: r.effects("vote:party"), LM(CROSSED), means("party * vote")),
    "pairs within": (
        CROSSED,
        {},
        lambda r: r.contrasts("party", by="vote"),
        LM(CROSSED),
        f"pairs({means('party | vote')})",
    ),
    "pairs at": (
        CROSSED,
        {},
        lambda r: r.contrasts("party", at={"age": 30}),
        LM(CROSSED),
        "pairs(" + means("party", ", at=list(age=30)") + ")",
    ),
    "trends": (
        CROSSED,
        {},
        lambda r: r.slopes("age", by="party"),
        LM(CROSSED),
        trends("party", "age"),
    ),
    "curve": (
        "selfLR ~ party * ns(age, 3)",
        {},
        lambda r: r.effects("age", at=[20, 45, 80]),
        LM("selfLR ~ party * ns(age, 3)"),
        means("age", ", at=list(age=c(20, 45, 80))"),
    ),
    "beside curves": (
        CURVED,
        {},
        lambda r: r.effects("party"),
        LM(CURVED),
        "emmeans(m, 'party', counterfactuals='party')",
    ),
    "no intercept": (
        f"{ADDITIVE} - 1",
        {},
        lambda r: r.effects("vote"),
        LM(f"{ADDITIVE} - 1"),
        means("vote"),
    ),
    "offset": (
        f"{ADDITIVE} + offset(income / 9)",
        {},
        lambda r: r.effects("vote"),
        LM(f"{ADDITIVE} + offset(income / 9)"),
        means("vote"),
    ),
    "absorbed": (
        "selfLR ~ vote + age | party",
        {},
        lambda r: r.effects("vote"),
        LM(ADDITIVE),
        means("vote"),
    ),
    "absorbed pairs": (
        "selfLR ~ vote + age | party",
        {},
        lambda r: r.contrasts("party"),
        LM(ADDITIVE),
        f"pairs({means('party')})",
    ),
    "weights": (
        "selfLR ~ party * vote",
        {"weights": "income"},
        lambda r: r.effects("party"),
        "m <- lm(selfLR ~ party * vote, d, weights=income)",
        means("party"),
    ),
    "HC3": (
        ADDITIVE,
        {"vcov": "HC3"},
        lambda r: r.contrasts("party"),
        LM(ADDITIVE),
        "pairs(" + means("party", ", vcov.=sandwich::vcovHC(m, 'HC3')") + ")",
    ),
    "clusters": (
        ADDITIVE,
        {"vcov": "CR1", "groups": "income"},
        lambda r: r.contrasts("party"),
        LM(ADDITIVE),
        "pairs(" + means("party", ", vcov.=sandwich::vcovCL(m, d$income), df=23") + ")",
    ),
}


@cache
def data():
    """The American National Election Study of 1996, with the parties in three groups."""
    voters = datasets.anes96.load_pandas().data
    party = np.array(["dem", "dem", "ind", "ind", "ind", "rep", "rep"])[voters.PID.astype(int)]
    return voters.assign(party=party, vote=np.where(voters.vote, "dole", "clinton"))


@cache
def live():
    """For each case, the estimates, errors, lower and upper limits, and p-values."""
    lines = [
        "suppressMessages(library(emmeans)); library(splines)",
        "d <- read.csv('voters', stringsAsFactors=TRUE)",
        "out <- function(grid) { s <- summary(grid, infer=TRUE); k <- match('SE', names(s))",
        "  cat(sprintf('%.12g', unlist(s[c(k - 1, k, k + 2, k + 3, k + 5)])), '\\n') }",
        *(f"{model}; out(suppressMessages({grid}))" for *_, model, grid in CASES.values()),
    ]
    with tempfile.TemporaryDirectory() as folder:
        data().to_csv(Path(folder, "voters"))
        Path(folder, "cases.R").write_text("\n".join(lines))
        text = subprocess.check_output(["Rscript", "cases.R"], cwd=folder, text=True)
    rows = [[float(word) for word in line.split()] for line in text.splitlines()]
    return dict(zip(CASES, rows, strict=True))


if __name__ == "__main__":
    rows = (f"{json.dumps(case)}: {numbers}" for case, numbers in live().items())
    STORED.write_text("{\n" + ",\n".join(rows) + "\n}\n")
