"""From a result to its figure: which panels apply, and the numbers that each one shows."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtri, ndtri

from robustreg.data.smooths import straightened
from robustreg.fits import Fit, Reduction
from robustreg.inference.predictors import Predictors
from robustreg.numerics.arrays import Array
from robustreg.numerics.weighted import evenly, mad, median
from robustreg.plots import effects, reduction, residuals
from robustreg.plots.cells import draw_cells
from robustreg.plots.marks import GUIDE, panel_grid, short
from robustreg.report.style import Figure, plain
from robustreg.results import effect_figures
from robustreg.results.estimates import Estimates
from robustreg.results.labels import Series, longest_series, readable_names
from robustreg.robust.trimmed import robust_distances, robust_scaling

_TAIL = 0.025  # the share of normal rows beyond a distance's cutoff
_NEIGHBOURS = 0.7  # the least rank correlation of adjacent columns in a spectrum

Draw = Callable[[Any, Estimates], None]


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
    """The residuals that the rows were flagged by, with the limits that flagged them."""
    verdict, labels = result.analysis.verdict, result.frame.index
    if result.scale and verdict.scores is not None:
        return residuals.Rows(verdict.scores, result.flags, labels, 0.0, 1.0, verdict.cutoff, True)
    values, scale = result.residuals.to_numpy(), result.scale
    widest = np.abs(values[~result.flags]).max(initial=0.0) / scale if scale else 0.0
    return residuals.Rows(values, result.flags, labels, 0.0, scale, max(3.0, 1.05 * widest))


def _limit(distances: Array, w: Array) -> float:
    """The cutoff of Hubert, Rousseeuw & Vanden Branden (2005), with median and MAD."""
    roots = distances ** (2 / 3)
    centre = median(roots, w)
    return float(centre - ndtri(_TAIL) * mad(roots - centre, w)) ** 1.5


def _outliers(panel: Any, result: Estimates) -> None:
    X, w = straightened(result.data.X, result.data.smooths), result.data.frequencies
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


def _slope_panels(result: Estimates) -> list[Draw]:
    """Single slopes; a spectrum's against its wavelength; and curves in place of their bases."""
    frame, predictors = result.frame, Predictors(result.frame)
    curves, spectrum = effect_figures.curved(predictors), _spectrum(result)
    drawn = {
        name
        for p in curves
        for k in predictors.terms_of(p)
        for name in frame.names[frame.coding.terms[k]]
    }
    drawn |= set(spectrum.names if spectrum else ())
    shown = set(frame.parameters.names) - drawn
    rest = [name for name in frame.names if name in shown]
    panels: list[Draw] = [partial(_slopes, names=rest)] * bool(rest)
    if spectrum:
        panels.append(partial(_spectral_slopes, spectrum=spectrum))
    term = partial(effect_figures.draw_term, predictors=predictors)
    return panels + [partial(term, along=predictor) for predictor in curves]


def _limits(result: Estimates) -> pd.DataFrame:
    if result.has_intervals:
        return result.table().filter(effect_figures.VALUES)
    return result.params.to_frame("estimate").assign(lower=np.nan, upper=np.nan)


def _slopes(panel: Any, result: Estimates, names: list[str]) -> None:
    frame = result.frame
    spreads = pd.Series(effect_figures.spread_of(result, result.data.X), frame.names)
    table = _limits(result).loc[names].mul(spreads[names], axis=0)
    table = table.rename(
        index=dict(zip(frame.parameters.names, readable_names(frame), strict=True))
    )
    remark = effects.draw_intervals(panel, {"": table}, table["estimate"].abs().to_numpy())
    panel.axvline(0, **GUIDE)
    panel.set_xlabel(f"Change in {short(frame.response)} per SD of the predictor")
    panel.set_title(effect_figures.titled("Slopes", table, 0.95) + remark)


def _spectrum(result: Estimates) -> Series | None:
    """A numbered series of columns in which neighbours move together."""
    if (series := longest_series(result.frame)) is None:
        return None
    columns = pd.Index(result.frame.names).get_indexer(series.names)
    rows, left = evenly(len(result.data.X), 200), evenly(len(columns) - 1, 200)
    a, b = (pd.DataFrame(result.data.X[np.ix_(rows, columns[left + k])]).rank() for k in (0, 1))
    varying = (a.std() > 0) & (b.std() > 0)
    return series if a.loc[:, varying].corrwith(b.loc[:, varying]).median() > _NEIGHBOURS else None


def _spectral_slopes(panel: Any, result: Estimates, spectrum: Series) -> None:
    table = _limits(result).loc[spectrum.names].set_axis(spectrum.numbers)
    panel.axhline(0, **GUIDE)
    effects.draw_curves(panel, {"": table})
    title = effect_figures.titled("Slopes along the spectrum", table, 0.95, "band")
    xlabel = short(spectrum.stem or "Number in the column's name", 40)
    panel.set(
        xlabel=xlabel, ylabel=f"Change in {short(result.frame.response)} per unit", title=title
    )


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
    if cells := result.fit.cells:
        names = list(result.frame.variable_levels)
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
    panels: dict[str, list[Draw]] = {
        "curve": [_curve] * (fit.coef is None and result.data.X.shape[1] == 1),
        "outliers": [_outliers],
        "residuals": [_residuals],
        "weights": [_weights],
        "coefficients": [] if fit.coef is None else _slope_panels(result),
        "cells": [_cells] * (bool(fit.cells) or "cells" in (kind or ())),
        "cv": [_cv] * searched,
        "loadings": [_loadings] * reduced,
        "distances": [partial(_distances, new=new)] * reduced,
    }
    offered = [name for name, draws in panels.items() if draws]
    chosen = offered if kind is None else [kind] if isinstance(kind, str) else list(kind)
    if not chosen or not set(chosen) <= set(offered):
        raise ValueError(f"This fit has the panels {', '.join(map(repr, offered))}; got {kind!r}.")
    if new is not None and "distances" not in chosen:
        raise ValueError("New rows are shown only in the 'distances' panel of a component model.")
    draws = [draw for name in chosen for draw in panels[name]]
    figure, axes = panel_grid(len(draws))
    for draw, panel in zip(draws, axes, strict=True):
        draw(panel, result)
    figure.suptitle(plain(f"{result.frame.response}: {result.method.name}"))
    return figure
