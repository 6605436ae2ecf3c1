"""The scores of an outlier rule."""

from typing import TYPE_CHECKING

from robustreg.report import marks
from robustreg.report.residuals import Rows, draw_residuals
from robustreg.solvers.arrays import Array, Indices

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def detection_figure(rows: Rows, positions: Indices, fitted: Array, signed: bool) -> "Figure":
    """Scores against position and against fitted value; dashed lines mark the cutoff."""
    figure, panels = marks.panel_grid(2)
    across = {"Position of the row": positions.astype(float), "Fitted value": fitted}
    for panel, (label, x) in zip(panels, across.items(), strict=True):
        draw_residuals(panel, rows, x, "")
        score = "Studentised residual" if signed else "Size of the fitted value"
        panel.set(xlabel=label, ylabel=score, title="")
        if not signed:
            panel.set_ylim(bottom=0)
    marks.whole_ticks(panels[0])
    figure.suptitle(f"{rows.flags.sum()} of {len(fitted)} rows beyond the cutoff {rows.cutoff:.3g}")
    return figure
