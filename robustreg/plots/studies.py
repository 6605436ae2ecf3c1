"""Figures of a study, from frames with one row per scenario."""

import math
import re
import textwrap
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from robustreg.numerics.arrays import Indices
from robustreg.report.journal import Wording
from robustreg.report.style import COLORS, GREY, Figure, new_figure, plain, series_style

MAX_PANELS = 144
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
_MOST_COLUMNS = 12
_FEW_PANELS = 12  # more are drawn smaller, and share their axes' labels
_INCHES_PER_LETTER = 0.08


def label(measure: str, wording: Wording | None = None) -> str:
    return (wording.labels if wording else {}).get(measure) or _LABELS.get(measure, measure)


def nested_loop(
    levels: pd.DataFrame, means: pd.DataFrame, ylabel: str, target: float | None, wording: Wording
) -> Figure:
    """Every scenario along one axis, above steps that show each factor's level.

    This is the nested-loop plot of Rücker & Schwarzer (2014).
    """
    count, depth = len(levels), len(levels.columns)
    size = (min(max(5.5, 3 + count / 16), 11), 4.2 + 0.5 * depth)
    figure, (top, steps) = new_figure(2, 1, size, sharex=True, height_ratios=[3.4, 0.5 * depth])
    edges, means = np.arange(count + 1) + 0.5, means.dropna(axis=1, how="all")
    for k, (name, values) in enumerate(means.items()):
        style = {"color": series_style(k)["color"], "linestyle": _DASHES[k // 3 % len(_DASHES)]}
        top.stairs(
            values,
            edges,
            baseline=None,
            label=_shown(wording.name(name), wording),
            linewidth=1.3,
            **style,
        )
    _finish_axis(top, _needs_log(means, target), target)
    top.set_ylabel(_shown(ylabel, wording))
    for k, (name, values) in enumerate(levels.items()):
        codes, distinct = pd.factorize(values, use_na_sentinel=False)
        steps.stairs(0.45 * codes / max(codes.max(), 1) - k, edges, baseline=None, color=GREY)
        listed = [_level(value, wording) for value in distinct]
        if len(listed) > _MOST_LISTED:
            listed[3:-1] = ["..."]
        steps.text(
            0.5, 0.55 - k, _shown(f"{wording.name(name)}: {', '.join(listed)}", wording), fontsize=9
        )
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
    wording: Wording,
) -> Figure:
    """Means with 95% Monte Carlo intervals against one factor; the others make the panels."""
    if x is not None and x not in levels:
        raise ValueError(f"x must be a factor that varies, one of {list(levels)}; got {x!r}.")
    if not len(levels.columns):
        levels = pd.DataFrame({"Scenario": [1]})
    x = x or levels.columns[-1]
    figure, axes = _panel_grid(levels.drop(columns=x), levels[x].nunique(), wording)
    numeric = levels[x].dtype.kind in "if"
    places, ticks = pd.factorize(levels[x], sort=numeric, use_na_sentinel=False)
    texts = [_level(tick, wording) for tick in ticks]
    room = (figure.get_figwidth() - 1.5) / figure.axes[0].get_gridspec().ncols  # type: ignore[union-attr]
    crowded = len(texts) * (max(map(_letters, texts)) + 1) * _INCHES_PER_LETTER > room
    slant: dict[str, Any] = (
        {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    )
    means = means.dropna(axis=1, how="all")
    count, logarithmic = max(means.shape[1], 1), _needs_log(means, target)
    shifts = (np.arange(count) - (count - 1) / 2) * min(0.06 if numeric else 0.12, 0.6 / count)
    for axis, rows in axes.items():
        rows = rows[places[rows].argsort()]
        for k, name in enumerate(means):
            mean, half = means[name].to_numpy()[rows], 1.96 * ses[name].to_numpy()[rows]
            if logarithmic:  # the interval of the log of the mean, which cannot reach 0
                half = np.abs(mean * np.expm1(np.outer([-1, 1], half / mean)))
            axis.errorbar(
                places[rows] + shifts[k],
                mean,
                half,
                label=_shown(wording.name(name), wording),
                linestyle="-" if numeric else "",
                linewidth=1.2,
                markersize=4,
                **series_style(k),
            )
        axis.set_xlim(-0.5, len(ticks) - 0.5)
        _finish_axis(axis, logarithmic, target)
    for axis in figure.axes:
        axis.set_xticks(range(len(ticks)), [_shown(text, wording) for text in texts], **slant)
    xlabel, ylabel = _shown(wording.name(x), wording), _shown(ylabel, wording)
    if len(axes) <= _FEW_PANELS:
        for axis in axes:
            axis.set_xlabel(xlabel if axis.get_xticklabels() else "")
            axis.set_ylabel(ylabel if axis.get_subplotspec().is_first_col() else "")
    else:
        figure.supxlabel(xlabel, fontsize="medium")
        figure.supylabel(ylabel, fontsize="medium")
    _legend(figure, next(iter(axes)))
    return figure


def _panel_grid(
    others: pd.DataFrame, n_ticks: int, wording: Wording
) -> tuple[Figure, dict[Any, Indices]]:
    """A panel for each setting of these factors, and the scenarios that belong to it.

    The inner factors head the columns and the outer ones label the rows, so that no title has to
    hold them all. Where that makes no tidy grid, the panels are wrapped and each has its title.
    """
    names = list(others)
    panel, headings = _settings(others, wording)
    if len(headings) > MAX_PANELS:
        raise ValueError(
            f"This would need {len(headings)} panels, and the limit is {MAX_PANELS}. Narrow the "
            "study first, as in study.where(n=100).plot(...)."
        )
    splits = [
        (
            _settings(others.drop(columns=list(across)), wording),
            _settings(others[list(across)], wording),
        )
        for size in (1, 2)
        for across in combinations(names, size)
        if size < len(names)
    ]
    tidy = [
        (down, across)
        for down, across in splits
        if len(across[1]) <= _MOST_COLUMNS and len(down[1]) * len(across[1]) <= 1.5 * len(headings)
    ]
    if tidy:  # the squarest grid; of equals, a narrow one with the innermost factors across
        (row, sides), (column, tops) = min(
            tidy[::-1], key=lambda s: (max(len(s[0][1]), len(s[1][1])), len(s[1][1]) > 4)
        )
        nrows, ncols = len(sides), len(tops)
    else:
        ncols = 2 if len(headings) == 4 else min(len(headings), 4 if len(headings) > 6 else 3)
        (row, column), nrows = np.divmod(panel, ncols), math.ceil(len(headings) / ncols)
        sides, tops = [], headings
    width, height = (2.6, 2.2) if len(headings) <= _FEW_PANELS else (2.0, 1.55)
    width = max(width, min(0.3 * n_ticks, 16 / ncols))
    titles = [_lines(parts, width, wording) for parts in tops]
    height += 0.17 * (1 + max(title.count("\n") for title in titles)) * (not sides)
    labels = [_lines(parts, 2.2, wording) for parts in sides]
    margin = max(map(_letters, "\n".join(labels).split("\n"))) * _INCHES_PER_LETTER
    size = (max(0.9 + width * ncols + margin, 5.2), 1.4 + height * nrows)
    figure, grid = new_figure(nrows, ncols, size, squeeze=False, sharey=True)
    for axis, title in zip(grid.flat, titles, strict=False):
        axis.set_title(title, fontsize=10)
    for axis, text in zip(grid[:, -1], labels, strict=False):
        axis.text(1.04, 0.5, text, transform=axis.transAxes, va="center", fontsize=10)
    for place, axis in enumerate(grid.flat):
        axis.set_visible(bool(sides) or place < len(headings))
        axis.tick_params(labelbottom=place + ncols >= (grid.size if sides else len(headings)))
    places = row * ncols + column
    return figure, {grid.flat[k]: np.flatnonzero(places == k) for k in np.unique(places)}


def _settings(levels: pd.DataFrame, wording: Wording) -> tuple[Indices, list[tuple[str, ...]]]:
    """Which setting of these factors each scenario has, and each setting's "name = level"."""
    each = [
        tuple(f"{wording.name(name)} = {_level(levels[name][row], wording)}" for name in levels)
        for row in levels.index
    ]
    exact = [tuple(map(repr, row)) for row in levels.astype(object).to_numpy()]
    place = {key: k for k, key in enumerate(dict.fromkeys(exact))}
    return np.array([place[key] for key in exact]), list(
        dict(zip(exact, each, strict=True)).values()
    )


def _lines(parts: tuple[str, ...], inches: float, wording: Wording) -> str:
    """One part on each line, itself wrapped if it is long and holds no maths."""
    letters = int(inches / _INCHES_PER_LETTER)
    wrapped = (
        part if wording.math and "$" in part else textwrap.fill(part, letters) for part in parts
    )
    return "\n".join(_shown(part, wording) for part in wrapped)


def reductions(
    levels: pd.DataFrame,
    means: pd.DataFrame,
    ses: pd.DataFrame,
    x: str | None,
    measure: str,
    wording: Wording,
) -> Figure:
    """PMSE in panels. It cannot pass 100 but has no floor, so below -100 the scale is a log."""
    figure = panels(
        levels, means, ses, x, f"Reduction in {label(measure, wording)} (%)", 0, wording
    )
    least = means.replace(-np.inf, np.nan).min().min()
    if least < -200:
        decades = [-(10**k) for k in range(2, int(math.log10(-2 * least)) + 1)]
        ticks = [100, 50, 0, -50, *decades]
        figure.axes[0].set_yscale("symlog", linthresh=100, linscale=1.2)
        figure.axes[0].set_yticks(ticks, map(str, ticks))
        figure.axes[0].set_ylim(2 * least, 130)
    return figure


def _level(level: Any, wording: Wording) -> str:
    return wording.name(float(f"{level:.6g}") if isinstance(level, float) else level)


def _shown(text: str, wording: Wording) -> str:
    return wording.written(text, plain, str)


def _letters(text: str) -> int:
    """About how many letters wide a text is, if a command in maths makes one."""
    return len(re.sub(r"\\[A-Za-z]+", "x", text))


def _needs_log(means: pd.DataFrame, target: float | None) -> bool:
    low, high = means.min().min(), means.max().max()
    return target is None and low > 0 and high > 20 * low


def _finish_axis(axis: Any, logarithmic: bool, target: float | None) -> None:
    if target is not None:
        axis.axhline(target, color=GREY, linewidth=0.8, zorder=0)
    if logarithmic:
        axis.set_yscale("log")


def _legend(figure: Figure, axis: Any) -> None:
    """The figure grows by the legend's width, so that it takes no room from the panels."""
    legend = figure.legend(
        *axis.get_legend_handles_labels(), loc="outside right upper", frameon=False
    )
    longest = max((_letters(text.get_text()) for text in legend.get_texts()), default=0)
    figure.set_figwidth(figure.get_figwidth() + 0.7 + longest * _INCHES_PER_LETTER)
    figure.set_figheight(max(figure.get_figheight(), 0.5 + 0.23 * len(legend.get_texts())))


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
