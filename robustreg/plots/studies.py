"""Figures of a study, from frames with one row per scenario."""

import math
from typing import Any

import numpy as np
import pandas as pd

from robustreg.report.style import COLORS, GREY, Figure, new_figure, plain, series_style
from robustreg.report.tables import format_value

MAX_PANELS = 48
_LABELS = {
    "mse": "MSE",
    "summed_mse": "Summed MSE",
    "mae": "MAE",
    "rmse": "RMSE",
    "bias": "Bias",
    "intercept_mse": "MSE of the intercept",
    "empirical_se": "Empirical SE",
    "coverage": "Coverage",
    "interval_width": "Width of the intervals",
    "failure_rate": "Share of fits that failed",
    "n_iter": "Iterations",
    "time": "Seconds per fit",
}
_DASHES = ("-", "--", "-.", ":")
_MOST_LISTED = 8


def label(measure: str) -> str:
    return _LABELS.get(measure, measure)


def nested_loop(
    levels: pd.DataFrame, means: pd.DataFrame, ylabel: str, target: float | None
) -> Figure:
    """Every scenario along one axis, above steps that show each factor's level.

    This is the nested-loop plot of Rücker & Schwarzer (2014).
    """
    count, depth = len(levels), len(levels.columns)
    size = (min(max(6.5, 4 + count / 16), 12), 4.2 + 0.5 * depth)
    figure, (top, steps) = new_figure(2, 1, size, sharex=True, height_ratios=[3.4, 0.5 * depth])
    edges, means = np.arange(count + 1) + 0.5, means.dropna(axis=1, how="all")
    for k, (name, values) in enumerate(means.items()):
        style = {"color": series_style(k)["color"], "linestyle": _DASHES[k // 3 % len(_DASHES)]}
        top.stairs(values, edges, baseline=None, label=plain(name), linewidth=1.3, **style)
    _finish_axis(top, means, target)
    top.set_ylabel(plain(ylabel))
    for k, (name, values) in enumerate(levels.items()):
        codes, distinct = pd.factorize(values, use_na_sentinel=False)
        steps.stairs(0.45 * codes / max(codes.max(), 1) - k, edges, baseline=None, color=GREY)
        listed = [_text(value) for value in distinct]
        if len(listed) > _MOST_LISTED:
            listed[3:-1] = ["..."]
        steps.text(0.5, 0.55 - k, plain(f"{name}: {', '.join(listed)}"), fontsize=9)
    steps.set(yticks=[], ylim=(0.9 - depth, 0.95), xlim=edges[[0, -1]], xlabel="Scenario")
    steps.locator_params(axis="x", integer=True)
    steps.spines["left"].set_visible(False)
    _legend(figure, top)
    return figure


def panels(
    levels: pd.DataFrame,
    means: pd.DataFrame,
    ses: pd.DataFrame,
    x: str | None,
    ylabel: str,
    target: float | None,
) -> Figure:
    """Means with 95% Monte Carlo intervals against one factor; the others make the panels."""
    if x is not None and x not in levels:
        raise ValueError(f"x must be a factor that varies, one of {list(levels)}; got {x!r}.")
    if not len(levels.columns):
        levels = pd.DataFrame({"Scenario": [1]})
    x = x or levels.columns[-1]
    others = [name for name in levels if name != x]
    titles = [
        ", ".join(f"{name} = {_text(levels[name][row])}" for name in others) for row in levels.index
    ]
    panel_of, headings = pd.factorize(np.array(titles))
    if len(headings) > MAX_PANELS:
        raise ValueError(
            f"This would need {len(headings)} panels, and the limit is {MAX_PANELS}. Narrow the "
            "study first, as in study.where(n=100).plot(...)."
        )
    ncols = _columns(len(headings), levels[others[-1]].nunique() if others else 1)
    nrows = math.ceil(len(headings) / ncols)
    size = (max(2.2 + 2.6 * ncols, 6.5), 1.6 + 2.3 * nrows)
    figure, grid = new_figure(nrows, ncols, size, squeeze=False, sharey=True)
    places, ticks = pd.factorize(
        levels[x], sort=levels[x].dtype.kind in "if", use_na_sentinel=False
    )
    means = means.dropna(axis=1, how="all")
    shifts = (np.arange(means.shape[1]) - (means.shape[1] - 1) / 2) * min(
        0.06, 0.5 / means.shape[1]
    )
    for panel, (axis, heading) in enumerate(zip(grid.flat, headings, strict=False)):
        rows = np.flatnonzero(panel_of == panel)
        rows = rows[places[rows].argsort()]
        for k, name in enumerate(means):
            axis.errorbar(
                places[rows] + shifts[k],
                means[name].to_numpy()[rows],
                1.96 * ses[name].to_numpy()[rows],
                label=plain(name),
                linestyle="-" if levels[x].dtype.kind in "if" else "",
                linewidth=1.2,
                markersize=4,
                **series_style(k),
            )
        texts = [plain(_text(tick)) for tick in ticks]
        axis.set_xticks(
            range(len(ticks)), texts, rotation=60 * (len("".join(texts)) > 70 / ncols + 8)
        )
        axis.set(xlabel=plain(x), xlim=(-0.5, len(ticks) - 0.5))
        axis.set_title(plain(heading), fontsize=10)
        _finish_axis(axis, means, target)
    for axis in grid.flat[len(headings) :]:
        axis.set_visible(False)
    for axis in grid[:, 0]:
        axis.set_ylabel(plain(ylabel))
    _legend(figure, grid[0, 0])
    return figure


def reductions(
    levels: pd.DataFrame, means: pd.DataFrame, ses: pd.DataFrame, x: str | None, measure: str
) -> Figure:
    """PMSE in panels. It cannot pass 100 but has no floor, so below -100 the scale is a log."""
    figure = panels(levels, means, ses, x, f"Reduction in {label(measure)} (%)", 0)
    least = means.replace(-np.inf, np.nan).min().min()
    if least < -200:
        decades = [-(10**k) for k in range(2, int(math.log10(-2 * least)) + 1)]
        ticks = [100, 50, 0, -50, *decades]
        figure.axes[0].set_yscale("symlog", linthresh=100, linscale=1.2)
        figure.axes[0].set_yticks(ticks, map(str, ticks))
        figure.axes[0].set_ylim(2 * least, 130)
    return figure


def _columns(count: int, innermost: int) -> int:
    """Columns of a grid of panels: the levels of the innermost factor, where that is tidy."""
    if count == 4:
        return 2
    return innermost if 3 <= innermost <= 5 or count < 3 else min(count, 4)


def _text(level: Any) -> str:
    return format_value(level, 6) or "None"


def _finish_axis(axis: Any, means: pd.DataFrame, target: float | None) -> None:
    low, high = means.min().min(), means.max().max()
    if target is not None:
        axis.axhline(target, color=GREY, linewidth=0.8, zorder=0)
    elif low > 0 and high > 20 * low:
        axis.set_yscale("log")


def _legend(figure: Figure, axis: Any) -> None:
    figure.legend(*axis.get_legend_handles_labels(), loc="outside right center", frameon=False)


def critical_difference(
    means: pd.Series, groups: list[list[Any]], difference: float, alpha: float
) -> Figure:
    """Mean ranks along an axis, with a bar under each group that a test does not tell apart."""
    means = means.sort_values()
    k, half = len(means), (len(means) + 1) // 2
    depth = 0.5 * len(groups) + half + 0.5
    figure, axis = new_figure(figsize=(8, 1.6 + 0.3 * depth))
    for level, group in enumerate(groups, start=1):
        span = [means[group[0]] - 0.03, means[group[-1]] + 0.03]
        axis.plot(span, [-0.5 * level] * 2, color=COLORS[0], linewidth=4, zorder=3)
    for place, (name, rank) in enumerate(means.items()):
        left = place < half
        edge = 0.8 if left else k + 0.2
        y = -0.5 * len(groups) - 1 - (place if left else k - 1 - place)
        axis.plot([rank, rank, edge], [0, y, y], color=GREY, linewidth=1)
        text = f" {plain(name)} ({rank:.2f}) "
        axis.text(edge, y, text, ha="right" if left else "left", va="center")
    axis.set(xlim=(0.8, k + 0.2), ylim=(-depth, 0), xticks=range(1, k + 1), yticks=[])
    axis.set_xlabel(
        "Mean rank (1 is best)\nBars join methods within the critical difference, "
        f"{difference:.3g} at level {alpha:g}",
        labelpad=8,
    )
    axis.xaxis.set(ticks_position="top", label_position="top")
    axis.spines[["left", "bottom"]].set_visible(False)
    axis.spines["top"].set(visible=True, bounds=(1, k))
    return figure
