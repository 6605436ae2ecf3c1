"""The scenarios on which the adaptive estimator meets lmrob."""

import warnings
from itertools import product

import numpy as np

import r_bridge
from robustreg.simulation.designs.base import Draw
from robustreg.simulation.designs.linear import draw_collinear

# (n, p, rho). The estimator's constants were chosen on the first list, with other seeds.
TUNED = [(50, 5, 0.9), (100, 15, 0.9), (100, 15, 0.99), (300, 25, 0.8)]
FRESH = [(60, 6, 0.9), (120, 12, 0.95), (130, 18, 0.99), (250, 22, 0.8)]
WIDE = [(45, 70, 0.9), (70, 200, 0.8)]
# (n, p, active columns). The constants were chosen on other sizes.
SPARSE_FRESH = [(100, 30, 4), (130, 33, 33), (120, 180, 10), (160, 90, 18), (250, 400, 35)]
SLOPES = ["top", "random", "sparse", "last"]
COVARIANCES = ["equicorrelated", "ar1", "factor"]
ERROR_SDS = {"normal": 1.0, "t3": 3**0.5, "lognormal": 2.161, "heteroscedastic": np.exp(0.25)}
CONTAMINATIONS = {
    "none": {},
    "15% y + 10": {"contamination": 0.15, "outliers": "shift"},
    "30% y + 10 max": {"contamination": 0.3, "outliers": "max"},
    "15% leverage": {"contamination": 0.15, "outliers": "leverage", "magnitude": 15},
    "20% y + 5-8 SD": {"contamination": 0.2, "outliers": "shift"},
}


def settings(sizes, widened):
    """Each size with normal errors and equal correlations, and with each law of the errors and
    one other covariance in turn."""
    found = [(*size, "equicorrelated", "normal") for size in sizes]
    for (i, size), (j, errors) in product(
        enumerate(sizes), enumerate(ERROR_SDS if widened else ())
    ):
        found.append((*size, COVARIANCES[(i + j) % 3 if j else 1 + i % 2], errors))
    return found


def draws(sizes, count, seed, slopes=SLOPES, n_test=0, widened=True):
    """The labels and data of `count` draws in each cell. New responses are never outliers."""
    cells = product(settings(sizes, widened), slopes, CONTAMINATIONS)
    for cell, ((n, p, rho, covariance, errors), pattern, kind) in enumerate(cells):
        labels = {"cell": cell, "n": n, "p": p, "covariance": covariance, "errors": errors}
        labels |= {"slopes": pattern, "outliers": kind}
        for k in range(count):
            rng = np.random.default_rng([seed, cell, k])
            factors = {"covariance": covariance, "errors": errors, **CONTAMINATIONS[kind]}
            if "SD" in kind:
                factors["magnitude"] = rng.uniform(5, 8) * ERROR_SDS[errors]
            draw = draw_collinear(rng, n, p, rho, slopes=pattern, n_test=n_test, **factors)
            yield labels, draw, rng


def wide_draws(count, seed, n_test=0):
    """The same with p > n, where lmrob has no fit and the last eigenvector carries no signal."""
    return draws(WIDE, count, seed, SLOPES[:3], n_test)


def _ar1(p):
    return 0.7 ** np.abs(np.subtract.outer(np.arange(p), np.arange(p)))


def draw_sparse(rng, n, p, active, outliers, slopes):
    """AR(1) columns, an R^2 of 0.9 and unit noise. The slopes are "normal" or of "equal" size.

    A tenth of the rows may be "shifted" by 10, or "scattered": they get noise of SD 2.5 in every
    column, and the opposite of their mean as the response.
    """
    X, coef = rng.standard_normal((n, p)) @ np.linalg.cholesky(_ar1(p)).T, np.zeros(p)
    coef[rng.choice(p, active, replace=False)] = rng.standard_normal(active)
    coef = np.sign(coef) if slopes == "equal" else coef
    coef *= 3 / np.sqrt(coef @ _ar1(p) @ coef)
    y, bad = X @ coef + rng.standard_normal(n), np.arange(n) < (outliers != "clean") * (n // 10)
    if outliers == "shifted":
        y[bad] += 10
    if outliers == "scattered":
        X[bad] += 2.5 * rng.standard_normal((bad.sum(), p))
        y[bad] = -X[bad] @ coef
    return Draw(X, y, coef, 0.0, outliers=bad)


def sparse_draws(sizes, count, seed, slopes):
    """The labels of each cell, and its `count` draws."""
    for (i, size), (j, kind) in product(
        enumerate(sizes), enumerate(("clean", "shifted", "scattered"))
    ):
        rngs = (np.random.default_rng([seed, i, j, k]) for k in range(count))
        yield (*size, kind), [draw_sparse(rng, *size, kind, slopes) for rng in rngs]


def excess_error(draw, coefficients):
    """The mean squared error of prediction at new rows of `draw_sparse`, beyond the noise."""
    miss = coefficients[1:] - draw.coef
    return coefficients[0] ** 2 + miss @ _ar1(len(miss)) @ miss


def lmrob(X, y, **options):
    """lmrob with its default settings; a fit that it warns about still counts."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", r_bridge.RWarning)
        return r_bridge.lmrob(X, y, **options)


def geometric_mean(values):
    return float(np.exp(np.log(values).mean()))
