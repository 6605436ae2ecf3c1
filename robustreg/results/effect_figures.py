"""From effects to their figures, and the curves of terms for `Result.plot`."""

import math
from typing import Any

import numpy as np
import pandas as pd

from robustreg.inference.effects import Margins
from robustreg.inference.predictors import Predictor, Predictors
from robustreg.numerics.arrays import Array
from robustreg.numerics.weighted import evenly
from robustreg.plots import effects, marks
from robustreg.report.style import Figure, new_figure, plain
from robustreg.report.tables import format_value
from robustreg.results.estimates import Estimates
from robustreg.results.grids import FEW_VALUES, Grid, crossed, grid_of, settings_of, usual_range

_POINTS = 100
_MOST_CURVES = 20
_MOST_INTERVALS = 60
_ROWS_AVERAGED = 300  # for drawing a kernel's curve, where each point costs a prediction per row
VALUES = ["estimate", "unshrunk", "lower", "upper"]


def spread_of(result: Estimates, X: Array) -> Any:
    """The SD of each column over the rows that are not flagged."""
    w = result.data.frequencies * ~result.analysis.verdict.flags
    return np.sqrt(np.average((X - np.average(X, 0, w)) ** 2, 0, w))


def titled(title: str, table: pd.DataFrame, level: float, noun: str = "intervals") -> str:
    return title + f", {100 * level:g}% {noun}" * bool(table["lower"].notna().any())


def _split(table: pd.DataFrame, axis: int) -> dict[str, pd.DataFrame]:
    """A table for each combination of the other levels of the index, named by them."""
    others = [k for k in range(table.index.nlevels) if k != axis]
    if not others:
        return {"": table}
    names = [marks.short(table.index.names[k]) for k in others]
    labels = [
        ", ".join(f"{name} = {format_value(key[k])}" for name, k in zip(names, others, strict=True))
        for key in table.index
    ]
    groups = dict(list(table.droplevel(others).groupby(np.array(labels), sort=False)))
    if len(groups) > effects.MAX_GROUPS:
        raise ValueError(
            f"A figure can tell {effects.MAX_GROUPS} groups apart, and this has {len(groups)}; "
            "choose some with `at`."
        )
    return groups


def _interval_figure(table: pd.DataFrame, axis: int, centre: float) -> tuple[Figure, Any, str]:
    """The rows nearest to `centre` are left out if there are too many."""
    if len(table) > effects.MAX_GROUPS * table.index.get_level_values(axis).nunique():
        table = table.set_axis([format_value(key) for key in table.index])
    groups = {
        name: part.set_axis([format_value(label, 6) for label in part.index])
        for name, part in _split(table, axis if table.index.nlevels > 1 else 0).items()
    }
    strength = np.fmax.reduce([np.abs(t["estimate"].to_numpy() - centre) for t in groups.values()])
    height = 1.9 + min(len(strength), _MOST_INTERVALS) * (0.08 + 0.08 * len(groups))
    figure, panel = new_figure(
        figsize=(6.4, min(max(height, 3.2 if len(groups) == 1 else 4.0), 12.0))
    )
    return figure, panel, effects.draw_intervals(panel, groups, strength, _MOST_INTERVALS)


def of_differences(table: pd.DataFrame, title: str, axis: str, level: float, scale: Any) -> Figure:
    """Contrasts or slopes, times `scale`. The last level of the index runs down the side."""
    table = table.filter(VALUES).mul(scale, axis=0)
    figure, panel, remark = _interval_figure(table, table.index.nlevels - 1, 0.0)
    panel.axvline(0, **marks.GUIDE)
    panel.set(xlabel=marks.short(axis, 70), title=titled(title, table, level) + remark)
    return figure


def of_means(
    result: Estimates, margins: Margins, grid: Grid, table: pd.DataFrame, level: float, given: bool
) -> Figure:
    """A curve in the first number that has several values, or else intervals."""
    along = next((p for p, values in grid.items() if not p.has_levels and len(values) > 2), None)
    if along is None:
        figure, panel, remark = _interval_figure(table, 0, table["estimate"].mean())
        title = titled("Adjusted means", table, level) + remark
        panel.set(xlabel=marks.short(result.frame.response), title=title)
        panel.set_ylabel(marks.short(table.index.names[0]))
        return figure
    figure, panel = new_figure(figsize=(6.4, 4.6))
    ends = (grid[along].min(), grid[along].max()) if given else None
    by = {p: values for p, values in grid.items() if p is not along}
    draw_effect(panel, result, margins, along, by, level, ends)
    return figure


def _curve(margins: Margins, grid: Grid, level: float) -> tuple[pd.DataFrame, str]:
    """The means, and what their band is. Absorbed clusters hide the error of the overall level."""
    means = margins.means(settings_of(grid))
    table = pd.DataFrame(margins.table(means, level), crossed(grid))
    if margins.analysis.why_no_errors or table["lower"].notna().all():
        return table, "band"
    changes = pd.DataFrame(margins.table(means - margins.predictors.mean_row, level), table.index)
    if changes["lower"].count() <= table["lower"].count():
        return table, "band"
    overall = table["estimate"] - changes["estimate"]
    return changes.filter(VALUES).add(overall, axis=0), "band about the mean"


def draw_effect(
    panel: Any,
    result: Estimates,
    margins: Margins,
    along: Predictor,
    by: Grid,
    level: float = 0.95,
    ends: tuple[float, float] | None = None,
) -> None:
    """The mean prediction along a number, with its band and the partial residuals."""
    x = along.values
    low, high = ends or usual_range(margins, x)
    points = np.r_[np.linspace(low, high, _POINTS), np.quantile(x, np.linspace(0, 1, 21))]
    grid = {along: np.unique(points.clip(low, high))} | by
    margins = Margins(margins.predictors, result.analysis, evenly(len(x), _ROWS_AVERAGED))
    table, band = _curve(margins, grid, level)
    curves, settings = _split(table, 0), settings_of(by)
    group, heights = np.full(len(x), -1), np.zeros(len(x))
    # Rows belong to a level, but not to a value that a continuous predictor passes through.
    has_rows = all(p.has_levels or len(p.distinct) <= FEW_VALUES for p in by)
    for k, name in enumerate(curves):
        curves[name] = curve = curves[name].set_axis(grid[along])
        rows = (low <= x) & (x <= high) & has_rows
        for predictor, values in settings.items():
            rows &= np.asarray(predictor.values == values[k])
        if rows.any():
            group[rows], heights[rows] = k, np.interp(x[rows], curve.index, curve["estimate"])
            if by and ends is None:  # stop each curve where its group's data do
                first = max(curve.index.searchsorted(x[rows].min(), "right") - 1, 0)
                curves[name] = curve.iloc[first : curve.index.searchsorted(x[rows].max()) + 1]
    shown, remark = (group >= 0) & np.isfinite(heights), ""
    if (shown & ~result.flags).any():
        y = heights + result.residuals.to_numpy()
        remark = effects.draw_partial_residuals(
            panel, x[shown], y[shown], result.flags[shown], group[shown]
        )
    effects.draw_curves(panel, curves)
    if along.is_date:
        effects.date_ticks(panel)
    title = titled(f"Effect of {marks.short(along.name)}", table, level, band)
    ylabel = marks.short(result.frame.response) + plain(remark)
    panel.set(xlabel=marks.short(along.name), ylabel=ylabel, title=title)


def curved(predictors: Predictors) -> list[Predictor]:
    """The numbers that enter through a basis, such as poly(x, 2), s(x) or x + I(x^2)."""
    values, found = predictors.frame.values, []
    for p in predictors.named.values():
        if p.has_levels:
            continue
        used = {v for term in predictors.terms_of(p).values() for v in term} - predictors.factors
        own = [
            v for v in used if v.columns[0] == p.name and (values[v].ndim > 1 or not v.columns[1:])
        ]
        if sum(values[v][0].size for v in own) > 1 or any(v.is_smooth for v in own):
            found.append(p)
    return found[:_MOST_CURVES]


def draw_term(panel: Any, result: Estimates, predictors: Predictors, along: Predictor) -> None:
    """A curve for each level of the factors that it is crossed with, if they are few."""
    margins, terms = Margins(predictors, result.analysis), predictors.terms_of(along).values()
    partners = predictors.find([name for term in terms for v in term for name in v.columns])
    factors = [p for p in partners if p is not along and (p.is_factor or len(p.distinct) == 2)]
    few = len(factors) > 0 and math.prod(len(p.distinct) for p in factors) <= effects.MAX_GROUPS
    draw_effect(panel, result, margins, along, grid_of(margins, [], factors, None) if few else {})
