"""From a result to its figure: which panels apply, and the numbers that each one shows."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import chdtri, ndtri

from robustreg.estimators.base import Fit
from robustreg.inference.residuals import CUTOFF, has_own_rule, judge
from robustreg.report import reduction, residuals
from robustreg.report.marks import panel_grid
from robustreg.report.style import plain
from robustreg.solvers.arrays import Array
from robustreg.solvers.concentration import robust_distances, standardize
from robustreg.solvers.weighted import mad, median

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from robustreg.inference.results import Result

_TAIL = 0.025  # the share of normal rows beyond a distance's cutoff


def component_distances(fit: Fit, X: Array) -> pd.DataFrame:
    """How far rows lie from the training data, within the components' span and away from it.

    `score_distance` is the Mahalanobis distance of a row's scores. `orthogonal_distance` is the
    length of what the components leave of the standardised row.
    """
    if "components" not in fit.extras:
        raise ValueError("Distances need a component model, such as method='pcr' or 'pfcrsvr'.")
    components = fit.extras["components"]
    Z = (X - fit.extras["x_mean"]) / fit.extras["x_scale"]
    scores = Z @ components.T
    size = np.linalg.norm(Z, axis=1)
    Z -= scores @ components
    rest = np.linalg.norm(Z, axis=1)
    rest[rest < 1e-12 * size] = 0
    white = np.linalg.solve(np.linalg.cholesky(fit.extras["score_covariance"]), scores.T)
    return pd.DataFrame(
        {"score_distance": np.linalg.norm(white, axis=0), "orthogonal_distance": rest}
    )


def _rows(result: "Result") -> residuals.Rows:
    """The residuals with the centre and scale that flagged them, not least squares' own scale."""
    design, values = result.design, result.residuals.to_numpy()
    centre, scale = result._verdict.centre, result.scale
    if result.is_least_squares:
        scale = judge(result.fit, design.y, values, design.w, result.span.rank + 1).scale or scale
    cutoff = CUTOFF
    if scale and has_own_rule(result.fit):  # it may trust longer tails than the residual rule
        cutoff = max(cutoff, 1.05 * np.abs(values[~result.flags]).max(initial=0.0) / scale)
    return residuals.Rows(values, result.flags, design.index, centre, scale, cutoff)


def _limit(distances: Array, w: Array) -> float:
    """The cutoff of Hubert, Rousseeuw & Vanden Branden (2005), with median and MAD."""
    roots = distances ** (2 / 3)
    centre = median(roots, w)
    return float(centre - ndtri(_TAIL) * mad(roots - centre, w)) ** 1.5


def _outliers(panel: Any, result: "Result") -> None:
    X, w = result.design.X, result.design.w
    distances, columns = robust_distances(X, w), max(int(standardize(X, w)[3].sum()), 1)
    far = float(np.sqrt(chdtri(columns, _TAIL)))
    if len(X) < 5 * columns:  # the distances are then far from chi-square
        far = max(far, _limit(distances, w))
    residuals.draw_outlier_map(panel, _rows(result), distances, far)


def _residuals(panel: Any, result: "Result") -> None:
    residuals.draw_residuals(panel, _rows(result), result.fitted.to_numpy(), result.design.response)


def _weights(panel: Any, result: "Result") -> None:
    own = has_own_rule(result.fit) or result.is_least_squares
    title = "Robustness weights" if own else "Weights from the outlier rule"
    residuals.draw_weights(panel, _rows(result), result.weights.to_numpy(), title)


def _coefficients(panel: Any, result: "Result") -> None:
    table = result.params.to_frame("estimate")
    if result.has_intervals:
        table = pd.concat([table, result.conf_int()], axis=1)
    X, w = result.design.X, result.design.w * ~result.flags
    spreads = np.sqrt(np.average((X - np.average(X, 0, w)) ** 2, 0, w))
    residuals.draw_coefficients(panel, table.iloc[1:].mul(spreads, axis=0), result.design.response)


def _curve(panel: Any, result: "Result") -> None:
    design = result.design
    x = design.X[:, 0]
    grid = np.linspace(x.min(), x.max(), 1000)
    curve = grid, result.fit.predict(grid[:, None])
    residuals.draw_curve(
        panel, _rows(result), x, design.y, curve, (design.names[0], design.response)
    )


def _cv(panel: Any, result: "Result") -> None:
    table = pd.DataFrame(result.fit.extras["cv_results"])
    variants = table["structure"] if "structure" in table else np.full(len(table), "least error")
    curves = {
        str(name): part.groupby("n_components")["score"].min()
        for name, part in table.groupby(variants)
    }
    reduction.draw_cv(panel, curves, result.fit.params["n_components"])


def _loadings(panel: Any, result: "Result") -> None:
    reduction.draw_loadings(panel, result.fit.extras["components"], result.design.names)


def _distances(panel: Any, result: "Result", new: Any = None) -> None:
    design = result.design
    sets = {"fitted rows": component_distances(result.fit, design.X).set_axis(design.index)}
    if new is not None:
        sets["new rows"] = result.distances(new).dropna()
    orthogonal = _limit(sets["fitted rows"]["orthogonal_distance"].to_numpy(), design.w)
    score = np.sqrt(chdtri(len(result.fit.extras["components"]), _TAIL))
    reduction.draw_distances(panel, sets, (score, orthogonal))


def plot_result(
    result: "Result", kind: str | Sequence[str] | None = None, new: Any = None
) -> "Figure":
    """Draw a fit's diagnostics.

    Parameters
    ----------
    result : Result
    kind : str or list of str, optional
        The panels; by default all that apply. Every fit has "outliers", "residuals" and
        "weights". A linear one has "coefficients", and a curve in one predictor "curve". A
        component model has "loadings", "distances" and, if their number was searched, "cv".
    new : DataFrame, optional
        Rows to add to the "distances" panel.
    """
    extras = result.fit.extras
    reduced = len(extras.get("components", ())) > 0
    searched = reduced and "n_components" in extras.get("cv_results", ())
    panels = {
        "curve": (result.fit.coef is None and result.design.X.shape[1] == 1, _curve),
        "outliers": (True, _outliers),
        "residuals": (True, _residuals),
        "weights": (True, _weights),
        "coefficients": (result.fit.coef is not None, _coefficients),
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
    figure.suptitle(plain(f"{result.design.response}: {result.method.name}"))
    return figure
