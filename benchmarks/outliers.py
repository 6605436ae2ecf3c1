"""The outlier rule: false alarms on clean samples, power against other rules, and time."""

from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import stats
from threadpoolctl import threadpool_limits

import robustreg as rr
from benchmarks.harness import cpu_seconds, peak_bytes, publish, verdict

SIZES = {  # n, p and the number of samples
    "linear": [(15, 1, 2000), (20, 3, 2000), (50, 5, 2000), (50, 20, 1000), (100, 2, 2000),
               (200, 10, 1000), (2000, 5, 500)],
    "rbf": [(20, 1, 2000), (30, 3, 2000), (50, 5, 1000), (100, 2, 500), (200, 1, 1000)],
}  # fmt: skip
CURVES = {  # the function on the unit cube, n, p and the noise SD
    "saturation": (lambda x: x / (0.05 + x), 60, 1, 0.02),
    "narrow peak": (lambda x: np.exp(-500 * (x - 0.2) ** 2), 200, 1, 0.07),
    "ten seasons": (lambda x: x + np.sin(20 * np.pi * x), 200, 1, 0.2),
    "exp(x1 sin(pi x2))": (
        lambda a, b: np.exp((2 * a - 1) * np.sin(np.pi * (2 * b - 1))), 150, 2, 0.1
    ),
    "steep growth": (lambda x: np.exp(8 * (x - 1)), 50, 1, 0.01),
    "logistic step": (lambda x: np.tanh(30 * (x - 0.6)), 100, 1, 0.05),
    "corner peak": (lambda a, b: 1 / (1 + 3 * a + 3 * b) ** 2, 100, 2, 0.01),
    "sqrt(x1 x2)": (lambda a, b: np.sqrt(a * b), 80, 2, 0.01),
    "Runge": (lambda x: 1 / (1 + 100 * (2 * x - 1) ** 2), 60, 1, 0.02),
}  # fmt: skip


def plane(seed, n, p):
    rng = np.random.default_rng([2, seed, n, p])
    X = rng.normal(size=(n, p))
    return X, X.sum(axis=1) + rng.normal(size=n)


def flags(X, y, **settings):
    return rr.detect_outliers(X, y, **settings).flags


def false_alarms():
    rows = []
    for kernel, sizes in SIZES.items():
        for n, p, count in sizes:
            rate = np.mean([flags(*plane(s, n, p), kernel=kernel).any() for s in range(count)])
            row = {"kernel": kernel, "n": n, "p": p, "samples": count, "% with a flag": 100 * rate}
            row["standard error"] = 100 * np.sqrt(rate * (1 - rate) / count)
            rows.append(row | {"at most 7%": verdict(rate <= 0.07)})
    return pd.DataFrame(rows)


def least_squares_test(X, y):
    """The Bonferroni test of deleted residuals, as in R's car::outlierTest."""
    fit = sm.OLS(y, sm.add_constant(X)).fit()
    inner, df = fit.get_influence().resid_studentized_internal, fit.df_resid
    return np.abs(inner) * np.sqrt((df - 1) / (df - inner**2)) > stats.t.isf(0.025 / len(y), df - 1)


def bisquare_rule(X, y):
    """Residuals beyond 2.5 scales of statsmodels' bisquare M-estimate."""
    fit = sm.RLM(y, sm.add_constant(X), sm.robust.norms.TukeyBiweight()).fit()
    return np.abs(fit.resid) > 2.5 * fit.scale


def contaminated(seed, count, shift, leverage):
    X, y = plane(seed, 100, 3)
    if leverage:  # a tight cluster, `leverage` SDs out in x1 and `shift` SDs off the plane
        noise, X[:count] = y[:count] - X[:count].sum(axis=1), 0.3 * X[:count] + [leverage, 0, 0]
        y[:count] = X[:count].sum(axis=1) + noise
    y[:count] += shift
    return X, y


def power(draws=200):
    """At n = 100 and p = 3: % of planted rows found, and in brackets clean rows flagged."""
    rules = {
        "default": flags,
        "least-squares test": least_squares_test,
        "bisquare, 2.5 scales": bisquare_rule,
        "published, linear": partial(flags, method="fpsvr", kernel="linear"),
    }
    rows = []
    for case in [(1, 4, 0), (1, 6, 0), (10, 6, 0), (25, 10, 0), (10, 10, 5), (20, 15, 5)]:
        samples, count = [contaminated(seed, *case) for seed in range(draws)], case[0]
        row = dict(zip(("outliers", "SDs off the plane", "SDs out in x"), case, strict=True))
        for name, rule in rules.items():
            share = np.mean([rule(*sample) for sample in samples], axis=0)
            row[name] = f"{100 * share[:count].mean():.0f} ({share[count:].sum():.2f})"
        rows.append(row)
    return pd.DataFrame(rows)


def curves(draws=300):
    """The kernel rule on clean curves, with 5% of the responses raised by 8 SDs, and, in a third
    of the draws, with 20% raised by 8 to 20 SDs."""
    rows = []
    for name, (function, n, p, noise) in CURVES.items():
        outcomes, many = [], []
        for seed in range(draws):
            rng = np.random.default_rng([3, seed])
            X, raised = rng.uniform(size=(n, p)), np.arange(n) < n // 20
            y = function(*X.T) + noise * rng.normal(size=n)
            clean, dirty = (flags(X, y + size * noise * raised, kernel="rbf") for size in (0, 8))
            outcomes.append([100 * clean.any(), clean.sum(), 100 * dirty[raised].mean()])
            if seed % 3 == 0:
                y[: n // 5] += noise * rng.uniform(8, 20, n // 5)
                found = flags(X, y, kernel="rbf")
                many.append([100 * found[: n // 5].mean(), found[n // 5 :].sum()])
        columns = ("% of clean samples with a flag", "flags per clean sample", "% of raised found")
        means = dict(zip(columns, np.mean(outcomes, axis=0), strict=True))
        fifth = "{:.0f} ({:.2f})".format(*np.mean(many, axis=0))
        rows.append({"curve": name, "n": n, **means, "of a fifth (clean rows flagged)": fifth})
    return pd.DataFrame(rows)


def other_methods(draws=200):
    """% of clean samples with a flag; and % found of ten rows that are 6 SDs off the plane."""
    settings = {
        "ols": {},
        "m": {},
        "mm": {},
        "lts": {},
        "svr": {"C": 1.0, "epsilon": 0.1},
        "rhntsvr": {"C": 1.0, "alpha": 0.1, "delta": 1.345},
    }

    def flagged(X, y, method):
        data = pd.DataFrame(X).add_prefix("x").assign(y=y)
        return rr.fit("y ~ .", data, method, **settings[method]).flags

    rows = {}
    for n, p in (20, 3), (50, 5), (50, 20), (1000, 3):
        samples = [plane(seed, n, p) for seed in range(draws)]
        rows[f"clean, {n} × {p}"] = {
            method: np.mean([flagged(*each, method).any() for each in samples])
            for method in settings
        }
    samples = [contaminated(seed, 10, 6, 0) for seed in range(draws)]
    rows["found, 100 × 3"] = {
        method: np.mean([flagged(*each, method)[:10] for each in samples]) for method in settings
    }
    return (100 * pd.DataFrame(rows).T).round(1).rename_axis("%").reset_index()


def speed():
    rows = []
    for n, p in [(50, 5), (5000, 1), (5000, 5), (5000, 50), (500_000, 5), (100_000, 50)]:
        X, y = plane(0, n, p)
        y[: n // 20] += 10
        row = {"n": n, "p": p}
        for kernel in SIZES:
            row[f"{kernel} s"] = cpu_seconds(partial(flags, X, y, kernel=kernel))
        row["least-squares test s"] = cpu_seconds(partial(least_squares_test, X, y))
        rows.append(row | {"linear MB": peak_bytes(partial(flags, X, y)) / 1e6})
    return pd.DataFrame(rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        publish("outliers-false-alarms", false_alarms())
        publish("outliers-power", power())
        publish("outliers-curves", curves())
        publish("outliers-methods", other_methods())
        publish("outliers-speed", speed())
