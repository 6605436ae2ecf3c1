"""Panels that show how a fit treats each row, and what it estimates."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from robustreg.numerics.arrays import Array, Indices, Mask
from robustreg.plots import marks
from robustreg.report.style import COLORS, GREY, MARKERS

ROW_KINDS = ("regular", "vertical outlier", "good leverage", "bad leverage")
_STUDENTISED = "Studentised residual"
_STYLES = tuple(
    {"color": COLORS[color], "marker": MARKERS[k]} for k, color in enumerate((0, 3, 2, 1))
)


@dataclass(frozen=True)
class Rows:
    """Labelled residuals, flagged beyond `cutoff` scales from their centre."""

    residuals: Array
    flags: Mask
    labels: pd.Index
    centre: float
    scale: float
    cutoff: float
    studentised: bool = False

    def worst(self) -> Indices:
        flagged = np.flatnonzero(self.flags)
        return flagged[np.argsort(-np.abs(self.residuals[flagged]), kind="stable")]


def _compress(panel: Any, axis: str, limit: float) -> None:
    """Keep the axis linear up to the power of ten above the limit, and logarithmic after it."""
    edge = 10 ** np.ceil(np.log10(limit))
    getattr(panel, f"set_{axis}scale")("symlog", linthresh=edge, linscale=1.5)
    getattr(panel, f"{axis}axis").set_major_formatter("{x:g}")


def _band(panel: Any, residuals: Array, centre: float, limit: float) -> None:
    """Mark the limits. Beyond them the axis turns logarithmic, if it must to keep them apart."""
    for height in (centre - limit, centre + limit):
        panel.axhline(height, **marks.GUIDE)
    if 0 < 15 * limit < np.abs(residuals).max():
        _compress(panel, "y", limit)


def near(values: Array, flags: Mask) -> tuple[Array, str]:
    """Values whose far, flagged entries are drawn in, so the others fill the axis; and a remark."""
    low, high = values[~flags].min(), values[~flags].max()
    width = high - low
    if not width or np.ptp(values) < 4 * width:
        return values, ""
    return values.clip(low - width / 2, high + width / 2), " (far rows drawn at the edge)"


def _by_flag(panel: Any, x: Array, y: Array, rows: Rows) -> None:
    marks.cloud(panel, x[~rows.flags], y[~rows.flags], label="not flagged", **_STYLES[0])
    if rows.flags.any():
        marks.cloud(panel, x[rows.flags], y[rows.flags], label="flagged", **_STYLES[3])
        marks.legend_below(panel)
    marks.label_rows(panel, x, y, rows.labels, rows.worst())


def draw_outlier_map(panel: Any, rows: Rows, distances: Array, far: float) -> None:
    """Standardised residuals against robust distances (Rousseeuw & van Zomeren 1990)."""
    heights, remote = (rows.residuals - rows.centre) / (rows.scale or 1.0), distances > far
    kinds = rows.flags + 2 * remote
    for kind in np.unique(kinds):
        these = kinds == kind
        style = _STYLES[kind] | {"label": f"{ROW_KINDS[kind]} ({these.sum()})"}
        marks.cloud(panel, distances[these], heights[these], **style)
    _band(panel, heights, 0.0, rows.cutoff if rows.scale else 0.0)
    panel.axvline(far, **marks.GUIDE)
    if 0 < 15 * far < distances.max():
        _compress(panel, "x", far)
        panel.set_xlim(0, 2 * distances.max())
    good = np.flatnonzero(kinds == 2)
    named = np.r_[rows.worst()[:12], good[np.argsort(-distances[good])][:4]]
    marks.label_rows(panel, distances, heights, rows.labels, named, 16)
    ylabel = "Residual / robust scale" if rows.scale else "Residual (exact fit)"
    ylabel = _STUDENTISED if rows.studentised else ylabel
    panel.set(xlabel="Robust distance of the predictors", ylabel=ylabel, title="Outlier map")
    marks.legend_below(panel)


def draw_residuals(panel: Any, rows: Rows, fitted: Array, response: str) -> None:
    _band(panel, rows.residuals, rows.centre, rows.cutoff * rows.scale)
    panel.axhline(0, color=GREY, linewidth=0.6, zorder=0)
    fitted, remark = near(fitted, rows.flags)
    _by_flag(panel, fitted, rows.residuals, rows)
    label = f"Fitted {marks.short(response)}{remark}"
    panel.set(
        xlabel=label, ylabel=_STUDENTISED if rows.studentised else "Residual", title="Residuals"
    )


def draw_curve(
    panel: Any, rows: Rows, x: Array, y: Array, curve: tuple[Array, Array], names: tuple[str, str]
) -> None:
    y, remark = near(y, rows.flags)
    panel.plot(*curve, color="black", linewidth=1.2)
    _by_flag(panel, x, y, rows)
    panel.set(xlabel=marks.short(names[0]), ylabel=marks.short(names[1]) + remark, title="Fit")


def draw_weights(panel: Any, rows: Rows, weights: Array, title: str) -> None:
    panel.set(xlabel="Position of the row", ylabel="Weight", ylim=(-0.05, 1.08))
    _by_flag(panel, np.arange(len(weights), dtype=float), weights, rows)
    panel.set_title(title)
    marks.whole_ticks(panel)
