"""From a result to its figure: which panels apply, and the numbers that each one shows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtri, ndtri

from robustreg.fits import Fit, Reduction
from robustreg.inference.flags import CUTOFF, judge
from robustreg.numerics.arrays import Array
from robustreg.numerics.weighted import mad, median
from robustreg.plots import reduction, residuals
from robustreg.plots.cells import draw_cells
from robustreg.plots.marks import panel_grid
from robustreg.report.style import Figure, plain
from robustreg.results.estimates import Estimates
from robustreg.robust.trimmed import robust_distances, robust_scaling

_TAIL = 0.025  # the share of normal rows beyond a distance's cutoff


def reduction_of(fit: Fit) -> Reduction:
    if fit.reduction is None:
        raise ValueError(
            "Loadings, scores and distances need a component model, such as method='pcr' or 'pls'."
        )
    return fit.reduction


def by_component(values: Array, index: Any = None) -> pd.DataFrame:
    return pd.DataFrame(values, index, [f"component {k + 1}" for k in range(values.shape[1])])


def component_distances(fit: Fit, X: Array) -> pd.DataFrame:
    """How far rows lie from the training data, within the components' span and away from it.

    `score_distance` is the Mahalanobis distance of a row's scores. `orthogonal_distance` is the
    length of what the components leave of the standardised row.
    """
    found = reduction_of(fit)
    Z = (X - found.x_mean) / found.x_scale
    scores = Z @ found.components.T
    size = np.linalg.norm(Z, axis=1)
    Z -= scores @ found.loadings
    rest = np.linalg.norm(Z, axis=1)
    rest[rest < 1e-12 * size] = 0
    white = np.linalg.solve(np.linalg.cholesky(found.score_covariance), scores.T)
    return pd.DataFrame(
        {"score_distance": np.linalg.norm(white, axis=0), "orthogonal_distance": rest}
    )


def _rows(result: Estimates) -> residuals.Rows:
    """The residuals with the centre and scale that flagged them, not least squares' own scale."""
    data, values = result.data, result.residuals.to_numpy()
    centre, scale = result.analysis.verdict.centre, result.scale
    if result.fit.classical:
        scale = judge(result.fit, data.y, values, data.frequencies, result.edf or 0).scale or scale
    cutoff = CUTOFF
    if scale and result.fit.rows:  # it may trust longer tails than the residual rule
        cutoff = max(cutoff, 1.05 * np.abs(values[~result.flags]).max(initial=0.0) / scale)
    return residuals.Rows(values, result.flags, result.frame.index, centre, scale, cutoff)


def _limit(distances: Array, w: Array) -> float:
    """The cutoff of Hubert, Rousseeuw & Vanden Branden (2005), with median and MAD."""
    roots = distances ** (2 / 3)
    centre = median(roots, w)
    return float(centre - ndtri(_TAIL) * mad(roots - centre, w)) ** 1.5


def _outliers(panel: Any, result: Estimates) -> None:
    X, w = result.data.X, result.data.frequencies
    distances, columns = robust_distances(X, w), max(int(robust_scaling(X, w)[3].sum()), 1)
    far = float(np.sqrt(chdtri(columns, _TAIL)))
    if len(X) < 5 * columns:  # the distances are then far from chi-square
        far = max(far, _limit(distances, w))
    residuals.draw_outlier_map(panel, _rows(result), distances, far)


def _residuals(panel: Any, result: Estimates) -> None:
    residuals.draw_residuals(panel, _rows(result), result.fitted.to_numpy(), result.frame.response)


def _weights(panel: Any, result: Estimates) -> None:
    own = result.fit.rows or result.fit.classical
    title = "Robustness weights" if own else "Weights from the outlier rule"
    residuals.draw_weights(panel, _rows(result), result.weights.to_numpy(), title)


def _coefficients(panel: Any, result: Estimates) -> None:
    table = result.params.to_frame("estimate")
    if result.has_intervals:
        table = pd.concat([table, result.conf_int()], axis=1)
    X, w = result.data.X, result.data.frequencies * ~result.flags
    spreads = np.sqrt(np.average((X - np.average(X, 0, w)) ** 2, 0, w))
    residuals.draw_coefficients(panel, table.iloc[1:].mul(spreads, axis=0), result.frame.response)


def _curve(panel: Any, result: Estimates) -> None:
    data = result.data
    x = data.X[:, 0]
    grid = np.linspace(x.min(), x.max(), 1000)
    curve = grid, result.fit.predict(grid[:, None])
    residuals.draw_curve(
        panel, _rows(result), x, data.y, curve, (result.frame.names[0], result.frame.response)
    )


def _cv(panel: Any, result: Estimates) -> None:
    table = pd.DataFrame(result.fit.cv_results)
    variants = table["structure"] if "structure" in table else np.full(len(table), "least error")
    curves = {
        str(name): part.groupby("n_components")["score"].min()
        for name, part in table.groupby(variants)
    }
    reduction.draw_cv(panel, curves, result.fit.params["n_components"])


def _loadings(panel: Any, result: Estimates) -> None:
    reduction.draw_loadings(panel, reduction_of(result.fit).loadings, result.frame.names)


def _distances(panel: Any, result: Estimates, new: Any = None) -> None:
    data = result.data
    sets = {"fitted rows": component_distances(result.fit, data.X).set_axis(result.frame.index)}
    if new is not None:
        rows = result.frame.encode(new)
        sets["new rows"] = component_distances(result.fit, rows.data.X).set_axis(
            rows.index[rows.complete]
        )
    orthogonal = _limit(sets["fitted rows"]["orthogonal_distance"].to_numpy(), data.frequencies)
    score = np.sqrt(chdtri(len(reduction_of(result.fit).components), _TAIL))
    reduction.draw_distances(panel, sets, (score, orthogonal))


def _cells(panel: Any, result: Estimates) -> None:
    cells, variables = result.fit.cells, result.data.variables
    if cells and variables and variables.build:
        names = list(variables.build.levels)
        draw_cells(panel, cells.rows, cells.variables, cells.z, result.frame.index, names)
    else:
        panel.set(title="No cell was replaced", xticks=[], yticks=[])


def plot_result(
    result: Estimates, kind: str | Sequence[str] | None = None, new: Any = None
) -> Figure:
    """The panels of `Result.plot`."""
    fit = result.fit
    reduced = bool(fit.reduction and fit.reduction.n_components)
    searched = reduced and "n_components" in (fit.cv_results or ())
    panels = {
        "curve": (result.fit.coef is None and result.data.X.shape[1] == 1, _curve),
        "outliers": (True, _outliers),
        "residuals": (True, _residuals),
        "weights": (True, _weights),
        "coefficients": (result.fit.coef is not None, _coefficients),
        "cells": (bool(fit.cells) or "cells" in (kind or ()), _cells),
        "cv": (searched, _cv),
        "loadings": (reduced, _loadings),
        "distances": (reduced, lambda panel, result: _distances(panel, result, new)),
    }
    offered = [name for name, (applies, _) in panels.items() if applies]
    chosen = offered if kind is None else [kind] if isinstance(kind, str) else list(kind)
    if not chosen or not set(chosen) <= set(offered):
        raise ValueError(f"This fit has the panels {', '.join(map(repr, offered))}; got {kind!r}.")
    if new is not None and "distances" not in chosen:
        raise ValueError("New rows are shown only in the 'distances' panel of a component model.")
    figure, axes = panel_grid(len(chosen))
    for name, panel in zip(chosen, axes, strict=True):
        panels[name][1](panel, result)
    figure.suptitle(plain(f"{result.frame.response}: {result.method.name}"))
    return figure
