"""Coverage of adjusted means, Tukey's contrasts and average slopes."""

import numpy as np
import pandas as pd

import robustreg as rr
from benchmarks.harness import publish

DRAWS, ROWS = 200, 120
FORMULA = "y ~ g * x + poly(z, 2) + u + v"
LEVELS = {"a": 0.0, "b": 1.0, "c": 1.0, "d": -0.5}
CASES = ("normal", "t3", "10% outliers", "30 clusters")


def mean(d: pd.DataFrame) -> pd.Series:
    return d.g.map(LEVELS) + d.x * (1 + 0.5 * (d.g == "b")) + 0.5 * d.z**2 + 0.3 * d.u


def sample(case: str, rng: np.random.Generator) -> pd.DataFrame:
    d = pd.DataFrame(rng.normal(size=(ROWS, 4)), columns=[*"xzuv"])
    d["v"] = 0.9 * d.u + 0.44 * d.v
    d["g"] = rng.permutation(np.repeat(list(LEVELS), [48, 36, 21, 15]))
    d["cluster"] = np.arange(ROWS) // 4
    errors = rng.standard_t(3, ROWS) if case == "t3" else rng.normal(size=ROWS)
    if case == "10% outliers":
        errors[: ROWS // 10] += 10
    if case == "30 clusters":
        d["x"] += rng.normal(size=30)[d.cluster]
        errors += rng.normal(size=30)[d.cluster]
    return d.assign(y=mean(d) + errors)


def covered(d: pd.DataFrame, method: str, groups: str | None) -> dict[str, float]:
    result = rr.fit(FORMULA, d, method, groups=groups)
    means = np.array([mean(d.assign(g=level)).mean() for level in LEVELS])
    points = [-1.5, -0.5, 0.5, 1.5]
    curve = [mean(d.assign(z=z)).mean() for z in points]
    slopes = [
        (mean(d.assign(**{k: d[k] + 1})) - mean(d.assign(**{k: d[k] - 1}))).mean() / 2
        for k in "xzuv"
    ]

    def holds(table: pd.DataFrame, truth: object) -> pd.Series:
        return (table["lower"] <= truth) & (table["upper"] >= truth)

    pairs = (means[:, None] - means)[np.triu_indices(len(means), 1)]
    return {
        "Means": holds(result.effects("g").table, means).mean(),
        "Curve": holds(result.effects("z", at=points).table, curve).mean(),
        "All six contrasts": holds(result.contrasts("g").table, pairs).all(),
        "Slopes": holds(result.slopes([*"xzuv"]).table, slopes).mean(),
    }


def main() -> None:
    rows = []
    for case in CASES:
        groups = "cluster" if "clusters" in case else None
        for method in ("adaptive", "ols"):
            draws = (sample(case, np.random.default_rng(seed)) for seed in range(DRAWS))
            shares = pd.DataFrame([covered(d, method, groups) for d in draws]).mean()
            rows.append({"Errors": case, "Method": method, **(100 * shares).round(1)})
    publish("effects-coverage", pd.DataFrame(rows))


if __name__ == "__main__":
    main()
