"""The scores of an outlier rule."""

from robustreg.numerics.arrays import Array, Indices
from robustreg.plots import marks
from robustreg.plots.residuals import Rows, draw_residuals
from robustreg.report.style import Figure


def detection_figure(rows: Rows, positions: Indices, fitted: Array, signed: bool) -> Figure:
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
