"""Interval observations as boxes, around a fitted line and its tube."""

from typing import Any

import numpy as np
import pandas as pd

from robustreg.numerics.arrays import Array, Indices
from robustreg.plots import marks
from robustreg.report.style import COLORS, GREY, MARKERS, Figure

KINDS = ("observation", "active", "screened out")
_COLORS = (COLORS[0], COLORS[1], COLORS[6])
MOST_BOXES = 1500  # of each kind


def _view(ends: Array, kinds: Indices) -> tuple[float, float]:
    """Limits that hold every row, unless screened ones would squash the rest."""
    low, high = ends[0, kinds < 2].min(), ends[1, kinds < 2].max()
    span = (high - low) or 1.0
    low, high = max(ends.min(), low - 2 * span), min(ends.max(), high + 2 * span)
    margin = 0.06 * ((high - low) or 1.0)
    return low - margin, high + margin


def _boxes(panel: Any, x: Array, y: Array, kinds: Indices, labels: pd.Index) -> None:
    from matplotlib.collections import PolyCollection
    from matplotlib.patheffects import withStroke

    limits = _view(x, kinds), _view(y, kinds)
    centres = [
        ends.mean(axis=0).clip(low + (high - low) / 50, high - (high - low) / 50)
        for ends, (low, high) in zip((x, y), limits, strict=True)
    ]
    for kind in np.unique(kinds):
        rows = np.flatnonzero(kinds == kind)
        label, color = f"{KINDS[kind]} ({len(rows)})", _COLORS[kind]
        faint = kind == 0 and len(rows) > 60
        rows = rows[:: -(-len(rows) // MOST_BOXES)]
        corners = np.stack([x[:, rows][[0, 1, 1, 0]].T, y[:, rows][[0, 0, 1, 1]].T], axis=-1)
        colors: dict[str, Any] = {"facecolors": [(color, 0.015 if faint else 0.15)]}
        colors["edgecolors"] = [(color, 0.25 if faint else 0.9)]
        panel.add_collection(PolyCollection(list(corners), linewidths=0.8, **colors))
        style = {"color": color, "marker": MARKERS[kind], "s": 22 if kind else 5, "linewidths": 0}
        panel.scatter(centres[0][rows], centres[1][rows], label=label, zorder=3, **style)
    panel.set(xlim=limits[0], ylim=limits[1])
    named = np.r_[np.flatnonzero(kinds == 2)[:8], np.flatnonzero(kinds == 1)]
    marks.label_rows(panel, centres[0], centres[1], labels, named, 14)
    for text in panel.texts:  # readable on a crowd of boxes
        text.set_path_effects([withStroke(linewidth=2.5, foreground="white")])


def tube_figure(
    x: Array,
    y: Array,
    residuals: Array,
    kinds: Indices,
    labels: pd.Index,
    line: tuple[float, float],
    tube: tuple[float, str] | None,
    names: tuple[Any, Any],
) -> Figure:
    """x, y and the residuals hold lower ends in row 0 and upper ends in row 1."""
    figure, (left, right) = marks.panel_grid(2)
    _boxes(left, x, y, kinds, labels)
    _boxes(right, np.array([x.mean(axis=0)] * 2), residuals, kinds, labels)
    for panel, (slope, intercept) in ((left, line), (right, (0.0, 0.0))):
        across = np.array(panel.get_xlim())
        height = slope * across + intercept
        panel.plot(across, height, color="black", linewidth=1.2, label="fit")
        if tube:
            band = {"color": GREY, "alpha": 0.15, "linewidth": 0, "zorder": 0, "label": tube[1]}
            panel.fill_between(across, height - tube[0], height + tube[0], **band)
        panel.set_xlabel(marks.short(names[0], 40))
    if tube:
        low, high = right.get_ylim()
        right.set_ylim(min(low, -1.1 * tube[0]), max(high, 1.1 * tube[0]))
    left.set(ylabel=marks.short(names[1], 40), title="Observations")
    right.set(ylabel="Residual", title="Uncertain residuals")
    figure.legend(
        *left.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False
    )
    return figure
