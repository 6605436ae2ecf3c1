"""The look that all figures share."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure
else:
    Figure = Any  # for annotations, without loading matplotlib

# Okabe and Ito's palette: blue, vermilion, green, orange, purple, sky blue, black, yellow.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000", "#F0E442")
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
GREY = "#767676"


def new_figure(
    nrows: int = 1, ncols: int = 1, figsize: tuple[float, float] | None = None, **options: Any
) -> tuple[Figure, Any]:
    """A figure and its axes, as from `pyplot.subplots`, to which `options` belong."""
    from robustreg.report.canvas import ReportFigure

    size = figsize or (2.2 + 3.8 * ncols, 1.0 + 3.0 * nrows)
    figure = ReportFigure(figsize=size, layout="constrained")
    axes = figure.subplots(nrows, ncols, **options)
    for panel in figure.axes:
        panel.set_prop_cycle(color=COLORS)
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def series_style(position: int) -> dict[str, Any]:
    """Colour and marker of the line at this position; the first 56 pairs all differ."""
    return {"color": COLORS[position % len(COLORS)], "marker": MARKERS[position % len(MARKERS)]}


def plain(text: Any) -> str:
    """A label that matplotlib shows as typed: not as mathtext, nor hidden from a legend."""
    label = str(text).replace("$", r"\$")
    return f" {label}" if label.startswith("_") else label
