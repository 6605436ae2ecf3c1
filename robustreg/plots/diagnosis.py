"""The figure of a least-squares diagnosis."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from robustreg.numerics.arrays import Indices
from robustreg.plots import marks
from robustreg.report.style import COLORS, Figure


def _inflation(panel: Any, vif: pd.Series, limit: float, remark: str) -> None:
    values = vif.to_numpy()
    top = 2 * values[np.isfinite(values)].max(initial=limit)
    colors = np.where(values > limit, COLORS[1], COLORS[0])
    heights = marks.name_rows(panel, list(vif.index))
    panel.set(xscale="log", xlim=(1, top), xlabel=f"Centred VIF (line at {limit:g})")
    panel.barh(heights, np.minimum(values, top) - 1, left=1, color=colors)
    for height in heights[np.isinf(values)]:
        panel.text(top, height, "infinite ", ha="right", va="center", color="white", fontsize=7)
    panel.axvline(limit, **marks.GUIDE | {"zorder": 2})
    panel.set_title(f"Variance inflation{remark}")


def _correlations(panel: Any, correlation: pd.DataFrame, remark: str) -> None:
    image = panel.imshow(correlation.to_numpy(), cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto")
    places = marks.name_rows(panel, list(correlation.index))
    names = panel.get_yticklabels()
    text, size = [name.get_text() for name in names], names[0].get_fontsize()
    panel.set_xticks(places, text, rotation=90, fontsize=size)
    if len(places) <= 8:
        for (row, column), value in np.ndenumerate(correlation.to_numpy()):
            style = {"color": "white" if abs(value) > 0.6 else "black", "fontsize": 8}
            panel.text(column, row, f"{value:.2f}", ha="center", va="center", **style)
    panel.figure.colorbar(image, ax=panel, label="Correlation")
    panel.set_title(f"Correlations{remark}")


def _influence(panel: Any, cooks: pd.Series, limit: float) -> None:
    places = np.flatnonzero(cooks.notna())
    values, labels, x = cooks.to_numpy()[places], cooks.index[places], places.astype(float)
    if len(x) <= 500:
        panel.vlines(x, 0, values, color=COLORS[0], linewidth=0.8)
    marks.cloud(panel, x, values, color=COLORS[0])
    panel.axhline(limit, **marks.GUIDE)
    marks.label_rows(panel, x, values, labels, (-values).argsort()[: (values > limit).sum()])
    panel.set(xlabel="Position of the row", ylabel="Cook's distance (line at 4/n)")
    panel.set_title("Influence on least squares")
    marks.whole_ticks(panel)


def _quantiles(panel: Any, residuals: pd.Series) -> None:
    ordered = residuals.dropna().sort_values()
    values = ordered.to_numpy()
    normal = ndtri((np.arange(len(values)) + 0.5) / len(values))
    marks.cloud(panel, normal, values, color=COLORS[0])
    panel.axline((0, 0), slope=1, **marks.GUIDE)
    far = (-np.abs(values)).argsort()[: (np.abs(values) > 2.5).sum()]
    marks.label_rows(panel, normal, values, ordered.index, far, 5)
    panel.set(xlabel="Normal quantile", ylabel="Standardised residual", title="Normal QQ plot")


def plot_diagnosis(
    vif: pd.Series,
    correlation: Callable[[Indices], pd.DataFrame],
    cooks: pd.Series,
    residuals: pd.Series,
    limits: tuple[float, float],
) -> Figure:
    """VIFs, correlations and, where they exist, Cook's distances and the residuals' quantiles.

    `correlation` gives the matrix for the predictors at some positions. `limits` are the lines
    drawn for the VIFs and for Cook's distances.
    """
    figure, panels = marks.panel_grid(4 if cooks.notna().any() else 2)
    kept, remark = marks.strongest(vif.to_numpy())
    _inflation(panels[0], vif.iloc[kept], limits[0], remark)
    _correlations(panels[1], correlation(kept), remark)
    if len(panels) == 4:
        _influence(panels[2], cooks, limits[1])
        _quantiles(panels[3], residuals)
    return figure
