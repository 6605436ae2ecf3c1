"""The calls with which release 0.1.0 wrote the folders in data/format_1.zip.

Beside each folder is NAME.csv, the `raw` that the release returned. Files of rows were then taken
out of "partly", which was first run with one method and fewer replications.
"""

import numpy as np

import robustreg as rr


def marginal(X, y):
    return {"coef": X.T @ y / len(y), "spread": y.std()}


def moody(X, y):
    if y[0] > 0:
        raise ZeroDivisionError("positive start")
    return marginal(X, y)


def shrunk(k):
    return lambda X, y: {"coef": np.linalg.solve(X.T @ X + k * np.eye(X.shape[1]), X.T @ y)}


def skewed(rng, n, law):
    X = rng.normal(size=(n, 2))
    return {"X": X, "y": X @ [1, 2] + law(rng, n), "coef": [1, 2], "intercept": 0}


def worst(draw, fit):
    return np.abs(fit.coef - draw.coef).max()


def calls():
    designs = rr.designs
    laws = {"normal": lambda rng, n: rng.normal(size=n), "t": lambda rng, n: rng.standard_t(3, n)}
    X = np.arange(24.0).reshape(12, 2) ** [1, 0.5]
    two = designs.collinear([20, 30], 3)
    return {
        "by_scenario": {
            "design": designs.collinear(20, [2, 4]).sharing("p"),
            "methods": {"k = p": designs.ByScenario(lambda s: shrunk(s["p"])), "ols": "ols"},
            "random_state": 7,
        },
        "measures": {"design": two, "methods": [moody, "ols"], "measures": [worst]},
        "labelled": {"design": designs.Design(skewed, n=15, law=laws), "methods": [marginal]},
        "real_data": {
            "design": designs.real_data({"line": (X, np.sin(X[:, 0]) + X[:, 1])}, noise=[0, 0.1]),
            "methods": ["ols"],
        },
        "coverage": {"design": two, "methods": ["ols"], "measures": ["coverage"], "level": 0.9},
        "no_factors": {"design": lambda rng: skewed(rng, 9, laws["t"]), "methods": ["ols"]},
        "partly": {"design": designs.collinear([20, 30, 40], 3), "methods": ["ols", marginal]},
        "revised": {
            "design": designs.collinear(40, 3, contamination=[0, 0.1]),
            "methods": ["ols", "huber", "adaptive"],
        },
    }
