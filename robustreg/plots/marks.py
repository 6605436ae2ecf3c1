"""Marks that several figures share: clouds of rows, their labels, and axes of names."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from robustreg.numerics.arrays import Array, Indices
from robustreg.report.style import GREY, new_figure, plain

MAX_POINTS = 5000
MAX_NAMES = 30
GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 0.9, "linestyle": "--", "zorder": 0}


def panel_grid(count: int) -> tuple[Any, list[Any]]:
    """A figure with this many panels, at most three to a row."""
    columns = 2 if count == 4 else min(count, 3)
    rows = -(-count // columns)
    figure, axes = new_figure(rows, columns, (1.2 + 4.6 * columns, 4.3 * rows), squeeze=False)
    for spare in axes.flat[count:]:
        spare.remove()
    return figure, list(axes.flat[:count])


def cloud(panel: Any, x: Array, y: Array, **style: Any) -> None:
    """A scatter plot. Of a large cloud, one point is drawn for each small cell that it occupies."""
    crowded = len(x) > 500
    if len(x) > MAX_POINTS:
        cells = [np.rint((v - v.min()) / (np.ptp(v) or 1.0) * 400) for v in map(_squeezed, (x, y))]
        first = np.unique(cells[0] * 401 + cells[1], return_index=True)[1]
        x, y = x[first], y[first]
    size = {"s": 6, "alpha": 0.5, "rasterized": True} if crowded else {"s": 24, "alpha": 0.85}
    panel.scatter(x, y, **{"linewidths": 0, **size, **style})


def _squeezed(values: Array) -> Array:
    """Pull in the tails, so that a gross outlier does not put all other rows in one cell."""
    low, centre, high = np.quantile(values, [0.05, 0.5, 0.95])
    return np.arcsinh((values - centre) / (high - low or 1.0))


def label_rows(panel: Any, x: Array, y: Array, labels: Any, rows: Indices, most: int = 10) -> None:
    """Name the first few of the given rows, skipping any whose name would cover another."""
    panel.margins(0.08)
    panel.autoscale_view()
    to_panel = panel.transData + panel.transAxes.inverted()
    taken: list[tuple[float, float, float]] = []
    for row in rows[: 5 * most]:
        text = short(labels[row])
        across, up = to_panel.transform((x[row], y[row]))
        width = 0.018 * len(text) + 0.01
        side = -1 if across + width > 1 else 1
        middle = across + side * width / 2
        if len(taken) < most and all(
            abs(middle - m) > (width + w) / 2 or abs(up - u) > 0.04 for m, u, w in taken
        ):
            taken.append((middle, up, width))
            where = {"textcoords": "offset points", "ha": "left" if side > 0 else "right"}
            panel.annotate(text, (x[row], y[row]), (4 * side, 3), fontsize=8, **where)


def short(name: Any, length: int = 24) -> str:
    """A name as plain text, with its middle cut out if it is long."""
    text, half = str(name), length // 2
    return plain(text if len(text) <= length else f"{text[: half - 1]}…{text[-half:]}")


def strongest(strength: Array, most: int = MAX_NAMES) -> tuple[Indices, str]:
    """As many positions as an axis can name, in their own order, and a remark for the title."""
    kept = np.sort(np.argsort(-strength, kind="stable")[:most])
    return kept, f" (top {len(kept)} of {len(strength)})" * (len(kept) < len(strength))


def name_rows(panel: Any, names: Sequence[Any], length: int = 24) -> Indices:
    """List names down the vertical axis, and return their heights."""
    heights = np.arange(len(names))
    labels = [short(name, length) for name in names]
    panel.set_yticks(heights, labels, fontsize=9 if len(names) < 20 else 7)
    panel.set_ylim(len(names) - 0.4, -0.6)
    return heights


def whole_ticks(panel: Any) -> None:
    panel.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)


def legend_below(panel: Any, columns: int = 2) -> None:
    """A legend under the panel, where it covers no data."""
    place = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.17)}
    legend = panel.legend(ncols=columns, frameon=False, fontsize=9, columnspacing=1.0, **place)
    for handle in legend.legend_handles:
        if hasattr(handle, "set_sizes"):  # the dots of a crowded cloud are too small to tell apart
            handle.set(sizes=[24], alpha=1)
