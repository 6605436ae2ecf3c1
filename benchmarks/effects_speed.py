"""Time of adjusted means and contrasts, beside emmeans on a fitted lm."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import robustreg as rr
from benchmarks.harness import cpu_seconds, publish

FORMULA = "y ~ g * x + ns(z, 4)"
CALLS = {
    'effects("g")': (lambda r: r.effects("g"), "emmeans(m, ~ g, weights='proportional')"),
    'contrasts("g")': (lambda r: r.contrasts("g"), "pairs(emmeans(m, ~ g))"),
    'slopes("x", by="g")': (lambda r: r.slopes("x", by="g"), "emtrends(m, ~ g, var='x')"),
}


def in_r(data: pd.DataFrame) -> list[float]:
    lines = [
        "suppressMessages(library(emmeans)); library(splines)",
        f"d <- read.csv('d', stringsAsFactors=TRUE); m <- lm({FORMULA}, d)",
        "least <- function(f) min(replicate(3, sum(system.time(summary(f(), infer=TRUE))[1:2])))",
        *(f"cat(least(function() suppressMessages({code})), '')" for _, code in CALLS.values()),
    ]
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(Path(folder, "d"))
        text = subprocess.check_output(["Rscript", "-e", "; ".join(lines)], cwd=folder)
    return [float(word) for word in text.split()]


def main() -> None:
    rng, rows = np.random.default_rng(0), []
    for n, k in ((200, 4), (5_000, 40), (200_000, 4)):
        data = pd.DataFrame(rng.normal(size=(n, 3)), columns=[*"xyz"])
        data["g"] = [f"g{code}" for code in np.arange(n) % k]
        result = rr.fit(FORMULA, data, "ols")
        for (name, (call, _)), theirs in zip(CALLS.items(), in_r(data), strict=True):
            call(result)  # a first call loads compiled code
            ours = cpu_seconds(partial(call, result), 0.2)
            times = {"Ours, ms": 1e3 * ours, "emmeans, ms": 1e3 * theirs, "Ratio": theirs / ours}
            rows.append({"Rows": f"{n:,}", "Levels": k, "Call": name, **times})
    publish("effects-speed", pd.DataFrame(rows))


if __name__ == "__main__":
    main()
