"""Panels for models built on components."""

from typing import Any

import numpy as np
import pandas as pd

from robustreg.numerics.arrays import Array
from robustreg.plots import marks
from robustreg.report.style import COLORS, GREY, Figure, series_style


def plot_reduction(scores: Array, y: Array, labels: Any, criteria: pd.DataFrame) -> Figure:
    """Up to four scores, and the criteria by dimension. With `labels`, y holds their positions."""
    d = scores.shape[1]
    shown = min(d, 4) if labels is None or d < 2 else min(d - 1, 3)
    figure, panels = marks.panel_grid(shown + 1)
    for j, panel in enumerate(panels[:-1]):
        if labels is None:
            _against_response(panel, y, scores[:, j])
            panel.set(xlabel="Response", ylabel=f"PFC{j + 1}", title=f"Component {j + 1}")
            continue
        codes = np.unique(y).astype(int)
        for position, code in enumerate(codes):
            rows = np.flatnonzero(y == code)
            height = scores[rows, j + 1] if d > 1 else rows.astype(float)
            style = series_style(position) | {"label": marks.short(labels[code])}
            marks.cloud(panel, scores[rows, 0], height, **style)
        panel.set(xlabel="PFC1", ylabel=f"PFC{j + 2}" if d > 1 else "Row", title="Scores by class")
        if len(codes) <= 12:
            marks.legend_below(panel, 3)
    for position, (name, values) in enumerate(criteria.items()):
        panels[-1].plot(values, label=str(name).upper(), **series_style(position))
    panels[-1].axvline(d, label="fitted", **marks.GUIDE)
    panels[-1].set(xlabel="Number of components", ylabel="Criterion", title="Dimension")
    panels[-1].legend(frameon=False)
    marks.whole_ticks(panels[-1])
    return figure


def _against_response(panel: Any, y: Array, score: Array) -> None:
    from statsmodels.nonparametric.smoothers_lowess import lowess

    marks.cloud(panel, y, score, color=COLORS[0])
    if len(np.unique(y)) > 5:
        rows = y.argsort()[:: max(len(y) // 1000, 1)]
        panel.plot(*lowess(score[rows], y[rows]).T, color=COLORS[1], label="lowess")
        panel.legend(frameon=False)


def draw_cv(panel: Any, curves: dict[str, pd.Series], chosen: float) -> None:
    """Cross-validated error by number of components, one line for each named variant."""
    for position, (name, errors) in enumerate(curves.items()):
        panel.plot(errors, label=marks.short(name), markersize=4, **series_style(position))
    panel.axvline(chosen, label="chosen", **marks.GUIDE)
    xlabel = "Share of the eigenvalues" if 0 < chosen < 1 else "Number of components"
    panel.set(xlabel=xlabel, ylabel="Robust error score", title="Cross-validation")
    panel.legend(frameon=False, fontsize=9)
    marks.whole_ticks(panel)


def draw_loadings(panel: Any, loadings: Array, names: list[str]) -> None:
    """The first three rows of `loadings`: as bars or, for many predictors, as profiles."""
    shown = loadings[:3]
    if len(names) > marks.MAX_NAMES:
        for j, row in enumerate(shown):
            panel.plot(row, linewidth=1, linestyle=("-", "--", ":")[j], label=f"component {j + 1}")
        panel.set(xlabel="Position of the predictor", ylabel="Loading")
    else:
        heights, width = marks.name_rows(panel, names), 0.8 / len(shown)
        for j, row in enumerate(shown):
            panel.barh(heights - 0.4 + (j + 0.5) * width, row, width, label=f"component {j + 1}")
        panel.axvline(0, color=GREY, linewidth=0.8)
        panel.set_xlabel("Loading")
    panel.set_title("Loadings" + f" (first 3 of {len(loadings)})" * (len(loadings) > 3))
    marks.legend_below(panel, 3)


def draw_distances(panel: Any, sets: dict[str, pd.DataFrame], cutoffs: tuple[float, float]) -> None:
    """Score against orthogonal distance for each named set, with the far rows named."""
    for position, (name, frame) in enumerate(sets.items()):
        marks.cloud(panel, *frame.to_numpy().T, label=name, **series_style(position))
    panel.axvline(cutoffs[0], **marks.GUIDE)
    panel.axhline(cutoffs[1], **marks.GUIDE)
    frame = pd.concat(sets.values())
    score, orthogonal = frame.to_numpy().T
    excess = np.maximum(score / cutoffs[0], orthogonal / (cutoffs[1] or np.inf))
    far = (-excess).argsort()[: np.count_nonzero(excess > 1)]
    marks.label_rows(panel, score, orthogonal, frame.index, far)
    panel.set(xlabel="Score distance", ylabel="Orthogonal distance", title="Distances in X")
    if len(sets) > 1:
        marks.legend_below(panel)
