"""The figure of a comparison of methods."""

import pandas as pd

from robustreg.plots import marks
from robustreg.report.style import COLORS, Figure


def plot_scores(scores: pd.DataFrame, response: str) -> Figure:
    """The columns "CV capped MAE" with "gap se" and, if any method has one, "MSEBE"."""
    figure, panels = marks.panel_grid(1 + int(scores["MSEBE"].notna().any()))
    heights = marks.name_rows(panels[0], list(scores.index))
    panels[0].errorbar(scores["CV capped MAE"], heights, xerr=scores["gap se"], fmt="o")
    label = f"Capped mean absolute error in {marks.short(response)}\n± 1 SE of the gap to the best"
    panels[0].set(xlabel=label, title="Held-out error")
    for panel in panels[1:]:
        panel.barh(marks.name_rows(panel, list(scores.index)), scores["MSEBE"], color=COLORS[0])
        panel.set(xlabel="Mean bootstrap standard error of the slopes", title="MSEBE")
    return figure
