"""The cell map: which cells of which rows were replaced."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from robustreg.numerics.arrays import Array, Indices
from robustreg.plots import marks
from robustreg.report.style import COLORS, GREY


def draw_cells(
    panel: Any, rows: Indices, columns: Indices, z: Array, labels: Any, names: Sequence[str]
) -> None:
    """A square for each listed cell, deeper in colour the further out it was. A gap has no z.

    Of many rows or columns, those with the worst cells are shown.
    """
    badness = np.where(np.isnan(z), 0.1, np.log1p(np.abs(z)))
    across = marks.strongest(np.bincount(columns, badness, len(names)))[0]
    visible = np.isin(columns, across)
    touched, position = np.unique(rows[visible], return_inverse=True)
    down = touched[marks.strongest(np.bincount(position, badness[visible]))[0]]
    visible &= np.isin(rows, down)
    x, y = across.searchsorted(columns[visible]), down.searchsorted(rows[visible])
    z, depth = z[visible], np.clip(badness[visible] / np.log(20), 0.35, 1.0)
    kinds = {
        "too high": (z > 0, COLORS[1]),
        "too low": (z < 0, COLORS[0]),
        "missing": (np.isnan(z), GREY),
    }
    for label, (chosen, color) in kinds.items():
        if chosen.any():
            order = np.flatnonzero(chosen)[np.argsort(-depth[chosen])]
            bars = panel.bar(x[order], 0.9, 0.9, y[order] - 0.45, color=color, label=label)
            for bar, alpha in zip(bars, depth[order], strict=True):
                bar.set_alpha(alpha)
    marks.name_rows(panel, [labels[row] for row in down])
    ticks = [marks.short(names[column], 14) for column in across]
    panel.set_xticks(range(len(across)), ticks, rotation=90, fontsize=9 if len(ticks) < 20 else 7)
    part = f" ({visible.sum()} of {len(rows)})" * (not visible.all())
    panel.set(xlim=(-0.6, len(across) - 0.4), ylabel="Row", title=f"Replaced cells{part}")
    panel.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8)
