"""Panels of effects: estimates with their intervals, curves with their bands, and spectra.

Each table has the column `estimate`, and `lower` and `upper`, which are NaN if there are no
intervals. With a column `unshrunk`, the intervals belong to it, so both values are drawn.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from robustreg.numerics.arrays import Array, Mask
from robustreg.plots import marks
from robustreg.plots.residuals import near
from robustreg.report.style import COLORS, GREY, MARKERS, plain

MAX_GROUPS = len(COLORS)


def _centres(table: pd.DataFrame, span: float = 0.0) -> tuple[Array, Array | None]:
    """The values that the intervals belong to; and the shrunken ones, if they look different."""
    estimate = table["estimate"].to_numpy()
    if "unshrunk" not in table:
        return estimate, None
    centre, extent = table["unshrunk"].to_numpy(), table["upper"].max() - table["lower"].min()
    return centre, estimate if (
        np.abs(centre - estimate) > 0.01 * max(extent, span)
    ).any() else None


def _legend(panel: Any, shrunk: dict[str, Any] | None) -> None:
    if shrunk is not None:
        panel.plot([], [], color=GREY, label="shrunken fit", **shrunk)
    if count := len(panel.get_legend_handles_labels()[1]):
        marks.legend_below(panel, 3 if count in (3, 5, 6) else 2)


def draw_intervals(
    panel: Any, groups: Mapping[str, pd.DataFrame], strength: Array, most: int = marks.MAX_NAMES
) -> str:
    """Tables with the same rows, side by side. It returns a remark if it leaves rows out."""
    kept, remark = marks.strongest(np.nan_to_num(strength), most)
    heights = marks.name_rows(panel, list(next(iter(groups.values())).index[kept]), 36)
    shifts = (np.arange(len(groups)) - (len(groups) - 1) / 2) * min(0.2, 0.7 / len(groups))
    tick, any_shrunk = {"marker": "|", "markersize": 9, "linestyle": ""}, False
    for k, (name, table) in enumerate(groups.items()):
        table, at, color = table.iloc[kept], heights + shifts[k], COLORS[k % len(COLORS)]
        centre, shrunk = _centres(table)
        marker = MARKERS[k % len(MARKERS)]
        panel.plot(centre, at, marker, color=color, markersize=5, label=plain(name))
        if table["lower"].notna().any():
            panel.hlines(at, table["lower"], table["upper"], color=color)
        if shrunk is not None:
            any_shrunk = True
            panel.plot(shrunk, at, color=color, **tick)
    _legend(panel, tick if any_shrunk else None)
    return remark


def draw_curves(panel: Any, groups: Mapping[str, pd.DataFrame]) -> None:
    """Tables whose index is the horizontal axis."""
    dashed, any_shrunk = {"linestyle": "--", "linewidth": 1.1}, False
    span = panel.dataLim.height if panel.collections else 0.0  # of the partial residuals
    for k, (name, table) in enumerate(groups.items()):
        x, color = table.index.to_numpy(dtype=float), COLORS[k % len(COLORS)]
        centre, shrunk = _centres(table, span)
        marker = "o" if len(x) == 1 else ""
        panel.plot(x, centre, color=color, linewidth=1.8, marker=marker, label=plain(name))
        if table["lower"].notna().any():
            panel.fill_between(x, table["lower"], table["upper"], color=color, alpha=0.22, lw=0)
        if shrunk is not None:
            any_shrunk = True
            panel.plot(x, shrunk, color=color, **dashed)
    _legend(panel, dashed if any_shrunk else None)


def draw_partial_residuals(panel: Any, x: Array, y: Array, flags: Mask, groups: Array) -> str:
    """Rows in the colours of their groups' curves. It returns a remark if it moves far ones."""
    y, remark = near(y, flags)
    alone, faint = not groups.any(), 0.55 if len(x) <= 500 else 0.25
    for k in np.unique(groups[~flags]):
        these = ~flags & (groups == k)
        style = {"color": GREY if alone else COLORS[k % len(COLORS)], "alpha": faint}
        marks.cloud(panel, x[these], y[these], s=12 if len(x) <= 500 else 5, zorder=0.5, **style)
    if flags.any():
        cross = {"marker": "x", "linewidths": 0.9, "s": 22 if flags.sum() <= 50 else 10}
        color = COLORS[1] if alone else "black"
        marks.cloud(panel, x[flags], y[flags], color=color, label="flagged", zorder=0.6, **cross)
    return remark


def date_ticks(panel: Any) -> None:
    """For a horizontal axis in days since 1970, which is also how matplotlib counts."""
    from matplotlib import dates

    locator = dates.AutoDateLocator(minticks=3, maxticks=7)
    panel.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
