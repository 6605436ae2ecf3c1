"""Sums of curves, and mgcv's fits to them. Those take minutes, so they are kept on disk."""

import itertools
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Memory

SHAPES = [  # on [0, 1]; the first three are those of mgcv's gamSim
    lambda x: np.sin(np.pi * x),
    lambda x: np.exp(2 * x),
    lambda x: 0.2 * x**11 * (10 * (1 - x)) ** 6 + 10 * (10 * x) ** 3 * (1 - x) ** 10,
    lambda x: -x,
    lambda x: x / (0.2 + x),
    lambda x: np.cos(3 * np.pi * x),
    lambda x: np.maximum(x - 0.5, 0),
]
ERRORS = ["normal", "t3", "one-sided", "scattered leverage", "leverage cluster"]
COLUMNS = {3: 3, 6: 3, 10: 5}  # all of them, and the active ones
DRAWS = {200: 6, 1000: 3, 5000: 1}
NOISE = 0.5
_GAM = """function(X, y, new, how) {
  rows <- data.frame(X); model <- reformulate(sprintf("s(%s)", names(rows)), "y"); rows$y <- c(y)
  setTimeLimit(cpu = 40); on.exit(setTimeLimit())
  fit <- try(silent = TRUE, suppressWarnings(switch(how,
    gam = mgcv::gam(model, mgcv::scat(), rows, method = "REML"),
    select = mgcv::gam(model, mgcv::scat(), rows, method = "REML", select = TRUE),
    bam = mgcv::bam(model, data = rows, discrete = TRUE),
    robust = mgcv::bam(model, mgcv::scat(), rows, discrete = TRUE))))
  if (inherits(fit, "try-error")) NaN else if (length(new)) c(predict(fit, data.frame(new))) else 0
}"""


def cells() -> Iterator[tuple[int, int, str, int]]:
    for n, p, errors in itertools.product(DRAWS, COLUMNS, ERRORS):
        yield from ((n, p, errors, seed) for seed in range(DRAWS[n]))


def draw(n, p, errors, seed):
    """X, y, 1,000 clean new rows and their means. Each active curve has variance 1."""
    rng = np.random.default_rng([151, n, p, ERRORS.index(errors), seed])
    shapes, grid = rng.choice(SHAPES, COLUMNS[p], replace=False), np.linspace(0, 1, 1001)

    def mean(X):
        pairs = zip(shapes, X.T, strict=False)
        return sum((f(x) - f(grid).mean()) / f(grid).std() for f, x in pairs)

    X, new, bad = rng.uniform(size=(n, p)), rng.uniform(size=(1000, p)), n // 10
    y = mean(X) + NOISE * (rng.standard_t(3, n) if errors == "t3" else rng.normal(size=n))
    if errors == "one-sided":
        y[:bad] += NOISE * rng.uniform(6, 16, bad)
    elif errors == "scattered leverage":
        X[:bad] += 2.5 * 12**-0.5 * rng.normal(size=(bad, p))
        y[:bad] *= -1
    elif errors == "leverage cluster":
        X[:bad] = 2 + 0.1 * rng.normal(size=(bad, p))
        y[:bad] = NOISE * (20 + rng.normal(size=bad))
    return X, y, new, mean(new)


def friedman(n, seed):
    """Friedman's function of five columns, beside five idle ones, with noise of SD 1."""
    rng = np.random.default_rng([152, n, seed])
    X = rng.uniform(size=(n + 1000, 10))
    a, b, c, d, e = X.T[:5]
    mean = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e
    return X[:n], mean[:n] + rng.normal(size=n), X[n:], mean[n:]


def as_frame(X):
    return pd.DataFrame(X).add_prefix("x")


def formula(p):
    return "y ~ " + " + ".join(f"s(x{j})" for j in range(p))


def rmse(predicted, mean):
    return float(np.sqrt(np.mean((np.asarray(predicted) - mean) ** 2)))


@cache
def _gam():
    from rpy2 import robjects

    return robjects.r(_GAM)


def mgcv(X, y, new, how):
    """Predictions for the new rows, if any; NaN if the fit fails or takes over 40 seconds."""
    from rpy2 import robjects
    from rpy2.robjects import numpy2ri

    gam = _gam()
    with (robjects.default_converter + numpy2ri.converter).context():
        return np.array(gam(X, y, new, how))


stored_mgcv = Memory(Path(tempfile.gettempdir()) / "robustreg-mgcv", verbose=0).cache(mgcv)
