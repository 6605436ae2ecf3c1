"""M, MM and LTS against R on real data; their resistance; and the coverage of their intervals."""

import warnings

import numpy as np
import pandas as pd

import r_bridge
import robustreg as rr
from benchmarks.from_r import read_frame
from benchmarks.harness import publish
from r_bridge.checks import CHECKS, NotComparable

# None of these was in view while the searches were tuned.
SETS = [
    ("attitude", "datasets", "rating ~ ."),
    ("rock", "datasets", "log(perm) ~ ."),
    ("trees", "datasets", "Volume ~ ."),
    ("USJudgeRatings", "datasets", "RTEN ~ ."),
    ("cloud", "robustbase", "CloudPoint ~ ."),
    ("pension", "robustbase", "Reserves ~ ."),
    ("birthwt", "MASS", "bwt ~ age + lwt + factor(race) + smoke + ht + ui"),
    ("cats", "MASS", "Hwt ~ Bwt * Sex"),
    ("Rubber", "MASS", "loss ~ ."),
    ("road", "MASS", "deaths ~ ."),
    ("cheddar", "faraway", "taste ~ ."),
    ("chredlin", "faraway", "involact ~ ."),
    ("ozone", "faraway", "O3 ~ ."),
    ("sat", "faraway", "total ~ expend + ratio + salary + takers"),
    ("teengamb", "faraway", "gamble ~ ."),
    ("CASchools", "AER", "read ~ students + teachers + lunch + expenditure + income + english"),
    ("CPS1988", "AER", "log(wage) ~ education + experience + I(experience^2) + ethnicity"),
]


def real_data():
    checks = {check.name: check for check in CHECKS}
    for name, package, formula in SETS:
        data = rr.fit(formula, read_frame(name, package), "ols").data
        row = {"Data": name, "n": len(data.y), "p": data.X.shape[1]}
        for method in ("M", "MM"):
            try:
                row[method] = f"{max(checks[method].run(data.X, data.y)):.0e}"
            except NotComparable as reason:
                row[method] = str(reason).removesuffix(".")
        theirs = r_bridge.session.call("robustbase", "fit_lts", X=data.X, y=data.y)
        peer = np.sort((data.y - theirs["raw"]) ** 2)[: int(theirs["size"][0])].sum()
        yield row | {"ltsReg / LTS": f"{peer / rr.LTS().fit(data.X, data.y).objective_:.5f}"}


def resistance(draws=20):
    rng = np.random.default_rng(16)
    for n, p in [(100, 5), (100, 15), (200, 25)]:
        for share in (0.2, 0.3):
            found, bad = [], np.arange(n) < share * n
            for _ in range(draws):
                X = rng.normal(size=(n, p))
                y = X.sum(axis=1) + rng.normal(size=n) + 60 * bad
                X[bad, 0] += 10
                weights = rr.MM().fit(X, y).weights_, r_bridge.lmrob(X, y, max_iter=2000).weights
                found.append([not each[bad].any() for each in weights])
            ours, theirs = 100 * np.mean(found, axis=0)
            yield {"n": n, "p": p, "Bad, %": round(100 * share), "MM, %": ours, "lmrob, %": theirs}


def coverage(draws=300):
    methods = {"M": "m", "MM": "mm", "LTS": "lts", "LTS, reweighted": rr.LTS(reweight=True)}
    methods["Ridge on MM"] = rr.Ridge("hkb", "mm")
    rng = np.random.default_rng(16)
    for label, n, shifted, clusters in [
        ("30 rows", 30, 0.0, None),
        ("100 rows", 100, 0.0, None),
        ("100 rows, 10% shifted", 100, 0.1, None),
        ("30 clusters of 10", 300, 0.0, 30),
    ]:
        covered = {name: [] for name in methods}
        for _ in range(draws):
            values, g = rng.normal(size=(n, 4)), np.arange(n) % (clusters or n)
            values += rng.normal(size=(n, 4))[g]
            data = pd.DataFrame(values, columns=list("abcy")).assign(g=g)
            data["y"] += values[:, :3].sum(axis=1) + 15 * (np.arange(n) < shifted * n)
            for name, method in methods.items():
                fit = rr.fit("y ~ a + b + c", data, method, groups=clusters and "g")
                lower, upper = fit.conf_int().to_numpy()[1:].T
                covered[name].append((lower <= 1) & (upper >= 1))
        yield {"Data": label} | {name: 100 * np.mean(each) for name, each in covered.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore", r_bridge.RWarning)
    publish("competitors-real", pd.DataFrame(real_data()))
    publish("competitors-resistance", pd.DataFrame(resistance()))
    publish("competitors-coverage", pd.DataFrame(coverage()))
