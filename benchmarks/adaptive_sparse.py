"""Sparse, dense and wide data: prediction and selection, against glmnet told the outliers."""

import numpy as np
import pandas as pd
from rpy2 import robjects
from rpy2.robjects import numpy2ri

import robustreg as rr
from benchmarks.adaptive_coverage import frame
from benchmarks.adaptive_grid import SPARSE_FRESH, excess_error, geometric_mean, sparse_draws
from benchmarks.harness import publish, verdict

SEED, DRAWS, FDR = 2047, 6, 0.1
RELAXED = """function(X, y) {
  set.seed(1)
  fit <- glmnet::cv.glmnet(X, as.vector(y), relax = TRUE)
  chosen <- coef(fit, s = "lambda.min", gamma = "gamma.min")
  list(as.vector(chosen), as.matrix(fit$glmnet.fit$beta))
}"""
LASSO = """function(X, y, new) {
  set.seed(1)
  as.vector(predict(glmnet::cv.glmnet(X, as.vector(y)), new, s = "lambda.min"))
}"""


def relaxed_lasso(draw):
    """On the good rows: the cross-validated coefficients, and the plain lasso's path of slopes."""
    good = ~draw.outliers
    with (robjects.default_converter + numpy2ri.converter).context():
        return [np.array(part) for part in robjects.r(RELAXED)(draw.X[good], draw.y[good]).values()]


def discoveries(chosen, true):
    """The share of false discoveries, and of the true columns found, along the first axis."""
    return ~true @ chosen / np.maximum(chosen.sum(axis=0), 1), true @ (1.0 * chosen) / true.sum()


def cell(samples):
    ours, theirs, found, paths = [], [], [], []
    for draw in samples:
        result, (coefficients, path) = rr.fit("y ~ .", frame(draw.X, y=draw.y)), relaxed_lasso(draw)
        ours.append(excess_error(draw, result.params.to_numpy()))
        theirs.append(excess_error(draw, coefficients))
        chosen = result.inclusion.index.isin(result.selected(FDR))
        found.append(discoveries(1.0 * chosen, draw.coef != 0))
        path = np.pad(path, ((0, 0), (0, 100 - path.shape[1])), "edge")
        paths.append(discoveries(1.0 * (path != 0), draw.coef != 0))
    (false, power), (lasso_false, lasso_power) = np.mean(found, axis=0), np.mean(paths, axis=0)
    return {
        "ratio": np.mean(ours) / np.mean(theirs),
        "false discoveries": false,
        "true columns found": power,
        "lasso's": lasso_power[lasso_false <= FDR].max(),  # the best step, known by hindsight
    }


def cells():
    rows = []
    for slopes in ("normal", "equal"):
        for (n, p, active, outliers), samples in sparse_draws(SPARSE_FRESH, DRAWS, SEED, slopes):
            size = f"{n} x {p}, {active} active"
            rows.append({"slopes": slopes, "size": size, "outliers": outliers} | cell(samples))
    return pd.DataFrame(rows)


def expression():
    """Every 13th protein of robustHD's nci60, and the 92nd, on all 22,283 genes, in 5 folds."""
    with (robjects.default_converter + numpy2ri.converter).context():
        robjects.r("data(nci60, package = 'robustHD'); NULL")
        X, proteins = np.array(robjects.r("unname(gene)")), np.array(robjects.r("unname(protein)"))
        lasso, rows = robjects.r(LASSO), []
        for j in [*range(3, 163, 13), 92]:
            y, fold, ours, theirs = proteins[:, j - 1], np.arange(len(X)) % 5, [], []
            for test in (fold == k for k in range(5)):
                model = rr.AdaptiveRegressor().fit(X[~test], y[~test])
                ours.extend(y[test] - model.predict(X[test]))
                theirs.extend(y[test] - lasso(X[~test], y[~test], X[test]))
            sizes = [np.linalg.norm(ours, k) / np.linalg.norm(theirs, k) for k in (2, 1)]
            rows.append(dict(zip(["RMSE / lasso's", "MAE / lasso's"], sizes, strict=True)))
    unseen = pd.DataFrame(rows[:-1])
    shown = {
        "13 unseen proteins, geometric mean": unseen.apply(geometric_mean),
        "the best of them": unseen.min(),
        "the worst of them": unseen.max(),
        "protein 92, in view": pd.Series(rows[-1]),
    }
    return pd.DataFrame(shown).T.rename_axis("response").reset_index()


def targets(table):
    sparse = table[~table["size"].str.contains("33 active")]
    measures = {
        "error / lasso's, geometric mean": (geometric_mean(table.ratio), "<=", 0.6),
        "the same without the dense cells": (geometric_mean(sparse.ratio), "", None),
        "error / lasso's, worst cell": (table.ratio.max(), "<=", 1.25),
        "false discoveries, sparse cells": (sparse["false discoveries"].mean(), "<=", 0.12),
        "true columns found, sparse cells": (
            sparse["true columns found"].mean(), ">=", round(sparse["lasso's"].mean(), 3)
        ),
    }  # fmt: skip
    return pd.DataFrame(
        {"measure": name, "value": value, "target": f"{side} {target}" if side else ""}
        | {"verdict": verdict((value <= target) == (side == "<=")) if side else ""}
        for name, (value, side, target) in measures.items()
    )


if __name__ == "__main__":
    table = cells()
    publish("adaptive-sparse", targets(table))
    errors = table.pivot_table("ratio", ["slopes", "size"], "outliers", sort=False)
    selection = table.groupby(["slopes", "size"], sort=False)[list(table)[-3:]].mean()
    publish("adaptive-sparse-cells", errors.join(selection).reset_index())
    publish("adaptive-expression", expression())
