"""Uncertain SVR: the native solver against Pyomo/Ipopt, global optimality, growth and accuracy."""

import resource
import time
from functools import partial

import numpy as np
import pandas as pd

import robustreg as rr
from benchmarks.harness import cpu_seconds, peak_bytes, publish, verdict
from tests.uncertain.oracles import brute_force, intervals

Orthogonal = partial(rr.UncertainSVR, distance="orthogonal")


def with_children(call, repeats):
    """Least CPU time of a call and the Ipopt processes that it starts, and its result."""

    def clock():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    times = []
    for _ in range(repeats):
        start, result = clock(), call()
        times.append(clock() - start)
    return min(times), result


def one_start(X, y, epsilon, max_rows):
    estimator = Orthogonal(epsilon=epsilon, n_starts=1)
    return estimator.fit_pyomo(estimator.pyomo_model(X, y, max_rows))


def cases():
    for number, epsilon in ((1, 6), (1, 10), (2, 6), (2, 20)):
        yield (
            f"Example {number}, epsilon {epsilon}",
            *rr.studies.uncertain_data(number),
            epsilon,
            10,
        )
    for seed, n, p, target in ((0, 200, 3, 10), *((seed, 2000, 5, 100) for seed in range(3))):
        X, y, _, _ = intervals(seed, n, p, noise=1)
        epsilon = 1.5 * rr.UncertainSVR(screen=False).fit(X, y).epsilon_min_
        yield f"n = {n:,}, p = {p}, sample {seed + 1}", X, y, epsilon, target


def against_ipopt():
    rows = []
    for name, X, y, epsilon, target in cases():
        model, repeats = Orthogonal(epsilon=epsilon), 2 if len(y) > 200 else 20
        ours = cpu_seconds(partial(model.fit, X, y))
        theirs, peer = with_children(partial(one_start, X, y, epsilon, None), repeats)
        row = {"problem": name, "native ms": 1e3 * ours, "Ipopt ms": 1e3 * theirs}
        row |= {"speed-up": theirs / ours, "target": target}
        few = (
            with_children(partial(one_start, X, y, epsilon, 200), 2)[0] if len(y) > 200 else theirs
        )
        excess = model.objective_ / peer.objective_ - 1
        row |= {"speed-up, Ipopt on 200 rows": few / ours, "native / Ipopt objective - 1": excess}
        met = theirs >= target * ours and excess <= 1e-9 and model.gap_ <= 1e-8
        rows.append(row | {"verdict": verdict(met)})
    return pd.DataFrame(rows)


def global_optima(count=40):
    """How many weak-signal problems each solver leaves over 1e-6 above a brute-force search."""
    solvers = {
        "native": {},
        "Ipopt, default starts": {"solver": "ipopt"},
        "Ipopt, one start": {"solver": "ipopt", "n_starts": 1},
    }
    rows = []
    for factor in (1.5, 3, 10):
        missed = dict.fromkeys(solvers, 0)
        for seed in range(count):
            X, y, centres, radii = intervals(1000 + seed, 12 + seed, 1 + seed % 2, noise=5)
            epsilon = factor * rr.UncertainSVR(screen=False).fit(X, y).epsilon_min_
            truth = brute_force(centres, radii, epsilon=epsilon)
            for name, settings in solvers.items():
                found = Orthogonal(epsilon=epsilon, **settings).fit(X, y).objective_
                missed[name] += found > truth * (1 + 1e-6)
        met = verdict(missed["native"] == missed["Ipopt, default starts"] == 0)
        rows.append({"epsilon / smallest": factor, "problems": count, **missed, "verdict": met})
    return pd.DataFrame(rows)


def growth():
    rows = []
    sizes = [(n, p) for p in (5, 50) for n in (50, 5000, 100_000, 500_000)]
    for n, p in sorted([*sizes, (1_000_000, 5), (5000, 300)], key=lambda size: size[::-1]):
        X, y, centres, _ = intervals(0, n, p, noise=1)
        fit = partial(rr.UncertainSVR().fit, X, y)
        row = {"n": n, "p": p, "default s": cpu_seconds(fit)}
        row["microseconds per row"] = 1e6 * row["default s"] / n
        if p == 5:
            row["orthogonal s"] = cpu_seconds(partial(Orthogonal().fit, X, y))
        if n >= 100_000:
            row["memory / data"] = peak_bytes(fit) / (2 * centres.nbytes)
        rows.append(row)
    return pd.DataFrame(rows)


def accuracy(draws=200):
    """Median distance from the true slopes, at n = 100 and p = 2."""
    methods = {
        "default": rr.UncertainSVR(),
        "unscreened": rr.UncertainSVR(screen=False),
        "orthogonal, unscreened": Orthogonal(screen=False),
        "least squares": rr.UncertainLeastSquares(),
        "LAD": rr.UncertainLAD(),
        "centre and range": rr.CentreRange(),
    }
    slopes, rows = np.array([1.5, -1.0]), []
    for noise in ("uniform", "normal", "normal, one y + 30", "normal, 10% of x1 + 30"):
        errors = []
        for seed in range(draws):
            rng = np.random.default_rng(seed)
            X = rng.uniform(0, 10, (100, 2))
            e = rng.uniform(-(3**0.5), 3**0.5, 100) if noise == "uniform" else rng.normal(size=100)
            centres = np.column_stack([X, X @ slopes + e])
            centres[0, 2] += 30 * ("one y" in noise)
            centres[:10, 0] += 30 * ("x1" in noise)
            table = rr.Uncertain.linear(centres - 0.25, centres + 0.25)
            fits = (method.fit(table[:, :2], table[:, 2]) for method in methods.values())
            errors.append([np.linalg.norm(fit.coef_ - slopes) for fit in fits])
        rows.append({"noise": noise, **dict(zip(methods, np.median(errors, 0), strict=True))})
    return pd.DataFrame(rows)


if __name__ == "__main__":
    publish("uncertain-speed", against_ipopt())
    publish("uncertain-optima", global_optima())
    publish("uncertain-growth", growth())
    publish("uncertain-accuracy", accuracy())
