"""Study an estimator of your own, on a design of your own, with a measure of your own.

Usage: python examples/own_estimator.py [REPLICATIONS]
"""

import sys

import numpy as np
from scipy import stats

import robustreg as rr


def line(rng, n, df):
    """A straight line with Student errors."""
    X = rng.uniform(-1, 1, (n, 1))
    return {"X": X, "y": 1 + 2 * X[:, 0] + rng.standard_t(df, n), "coef": [2], "intercept": 1}


def theil_sen(X, y):
    """The median of the pairwise slopes, with Sen's 95% interval."""
    slope, intercept, lower, upper = stats.theilslopes(y, X[:, 0])
    return {"coef": slope, "intercept": intercept, "lower": lower, "upper": upper}


def far_off(draw, fit):
    return np.abs(fit.coef - draw.coef).max() > 1


study = rr.simulate(
    rr.designs.Design(line, df=[2, 30], n=[15, 30, 60]),
    [theil_sen, "ols"],
    replications=int(sys.argv[1]) if len(sys.argv) > 1 else 500,
    measures=["coverage", far_off],
)

for measure in ("empirical_se", "coverage", "far_off"):
    print(f"{measure}\n{study.to_markdown(measure)}\n")
print(study.pmse("theil_sen", "ols"))
study.plot("coverage").savefig("coverage.png")
