"""Adjusted means, their contrasts and average slopes, under the user's names."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from robustreg.estimators.parameters import check_values, one_of
from robustreg.inference.effects import Margins, Table
from robustreg.inference.errors import check_level
from robustreg.inference.predictors import Predictor, Predictors
from robustreg.numerics.arrays import Array
from robustreg.report.progress import elapsed
from robustreg.report.style import Figure
from robustreg.report.summary import Reportable, Summary, jsonable
from robustreg.report.tables import format_value
from robustreg.report.wording import examples
from robustreg.results import effect_figures
from robustreg.results.coefficients import SHRUNK, is_shrunk, led_by_tested
from robustreg.results.estimates import Estimates
from robustreg.results.grids import MOST_ROWS, Grid, crossed, grid_of, settings_of

_ADJUSTMENTS = {"tukey": "Tukey's", "bonferroni": "Bonferroni's", "none": ""}


@dataclass(frozen=True, repr=False)
class Effects(Reportable):
    """Adjusted means, contrasts or slopes.

    Attributes
    ----------
    table : DataFrame
        `estimate`, `se`, `lower` and `upper`; for contrasts and slopes also `t` and `pvalue`. The
        estimate agrees with `predict`. If the method shrinks and has an unshrunken fit, the errors
        belong to that one, in the column `unshrunk`. What the fit cannot give is NaN.
    notes : list of str
        The reasons for any NaN, and how the tests were adjusted.
    """

    title: str
    table: pd.DataFrame
    level: float
    notes: list[str]
    _draw: Callable[[], Figure] = field(compare=False)

    def summary(self) -> Summary:
        """A report that prints in a terminal, renders in a notebook and has `to_latex()`."""
        bounded = self.table["se"].notna().any()
        name = f"Estimates{f', with {100 * self.level:g}% confidence intervals' * int(bounded)}"
        shown = led_by_tested(self.table) if bounded else self.table[["estimate"]]
        return Summary(self.title, {}, {name: self.table}, self.notes, {name: shown})

    def plot(self) -> Figure:
        """Estimates with their intervals; for a numeric predictor, a curve with its band."""
        with elapsed("Drawing"):
            return self._draw()

    def to_dict(self) -> dict[str, Any]:
        """The summary's contents, ready for `json.dumps`."""
        rows = [dict(zip(self.table, row, strict=True)) for row in self.table.to_numpy()]
        labels = self.table.index.to_frame().to_dict("records")
        rows = [{"at": at, **row} for at, row in zip(labels, rows, strict=True)]
        return jsonable(
            {"title": self.title, "level": self.level, "rows": rows, "notes": self.notes}
        )


def _start(
    result: Estimates, term: Any, by: Any, level: float
) -> tuple[Margins, list[Predictor], list[Predictor]]:
    check_level(level)
    predictors = Predictors(result.frame)
    own, others = predictors.find(term), predictors.find(by)
    if both := [predictor.name for predictor in others if predictor in own]:
        raise ValueError(f"{examples(both)} cannot be both the term and in `by`.")
    return Margins(predictors, result.analysis), own, others


def _framed(table: Table, index: pd.Index, tests: bool) -> pd.DataFrame:
    return pd.DataFrame(table, index).drop(columns=[] if tests else ["t", "pvalue"])


def _notes(result: Estimates, table: pd.DataFrame) -> list[str]:
    notes = [result.no_intervals_because] * (not result.has_intervals) + [SHRUNK] * is_shrunk(table)
    if len(lost := table.index[table["estimate"].isna()]):
        labels = [format_value(label, 6) for label in lost]
        notes.append(
            f"The fit does not determine {examples(labels)}: the rows that it uses lack a "
            "combination of levels, columns are exact combinations of others, or a function in the "
            "formula is undefined or jumps there."
        )
    if result.has_intervals and (table["se"].isna() & table["estimate"].notna()).any():
        notes.append(
            "Where a standard error is missing, the value rests on single clusters, or on levels "
            "of their own, whose correlated errors the residuals cannot show. Contrasts and slopes "
            "within those levels have errors."
        )
    elif result.has_intervals and result.analysis.errors.kind.note:
        notes.append(result.analysis.errors.kind.note)
    return notes


def _names(predictors: list[Predictor]) -> str:
    return " and ".join(predictor.name for predictor in predictors)


def _interactions(margins: Margins, own: list[Predictor], fixed: Grid) -> list[str]:
    """A caution that the effect differs between the rows that it is averaged over."""
    terms = margins.predictors.terms_of(*own).values()
    known = {c for p in fixed for c in ([p.name] if p.is_column else p.variables[0].columns)}
    partners = dict.fromkeys(c for term in terms for v in term for c in v.columns if c not in known)
    if not partners:
        return []
    return [
        f"The effect of {_names(own)} depends on {examples(list(partners))}, over which it is "
        f"averaged here; by={next(iter(partners))!r} separates it."
    ]


def _pull(result: Estimates, table: pd.DataFrame) -> list[str]:
    """A caution that remote flagged rows, though they do not move the fit, move its average."""
    flags, fitted, w = result.flags, result.fitted.to_numpy(), result.data.mass
    if result.fit.classical or flags.all():
        return []
    low, high = fitted[~flags].min(), fitted[~flags].max()
    remote = flags & (np.abs(2 * fitted - low - high) > 2 * (high - low))
    shift = np.average(fitted, weights=w) - np.average(fitted[~remote], weights=w[~remote])
    if not remote.any() or abs(shift) < table["se"].min():
        return []
    return [
        "The means are over all rows used. Flagged rows with remote predictors "
        f"({examples(result.frame.index[remote])}) move the mean prediction by "
        f"{format_value(shift, 3)}; refit(drop=result.outliers) leaves them out."
    ]


def effects(result: Estimates, term: Any, by: Any, at: Any, level: float) -> Effects:
    """See `Result.effects`."""
    margins, own, others = _start(result, term, by, level)
    grid = grid_of(margins, own, others, at)
    index = crossed(grid)
    with elapsed("Averaging"):
        table = _framed(margins.table(margins.means(settings_of(grid)), level), index, False)
    notes = _notes(result, table) + _interactions(margins, own, grid) + _pull(result, table)
    title = f"Mean {result.frame.response} by {_names(list(grid))}, adjusted for the other terms"
    draw = partial(effect_figures.of_means, result, margins, grid, table, level, at is not None)
    return Effects(title, table, level, notes, draw)


def _labels(values: Any) -> list[str]:
    """With as many digits as it takes to tell them apart."""
    short = [format_value(value, 4) for value in values]
    return short if len(set(short)) == len(short) else [format_value(value, 15) for value in values]


def contrasts(result: Estimates, term: Any, by: Any, at: Any, adjust: str, level: float) -> Effects:
    """See `Result.contrasts`."""
    check_values("contrasts", {"adjust": adjust}, {"adjust": one_of(*_ADJUSTMENTS)})
    margins, own, others = _start(result, term, by, level)
    grid = grid_of(margins, own, others, at, compared=True)
    levels = _labels(crossed({p: grid[p] for p in own}))
    strata = {p: values for p, values in grid.items() if p not in own}
    k, n_strata = len(levels), len(crossed(grid)) // len(levels)
    if not 0 < (count := n_strata * k * (k - 1) // 2) <= MOST_ROWS:
        raise ValueError(
            f"{_names(own)} has {k:,} level(s), which gives {count:,} contrasts; there must be "
            f"from 1 to {MOST_ROWS:,}. Choose some levels with `at`."
        )
    pairs = list(combinations(range(k), 2))
    with elapsed("Averaging"):
        means = margins.means(settings_of(strata | {p: grid[p] for p in own}))
        rows = (own[i] - own[j] for own in means.reshape(n_strata, k, -1) for i, j in pairs)
        found = margins.for_all_pairs(margins.table(rows, level), adjust, k, level)
    labels = pd.Index([f"{levels[i]} - {levels[j]}" for i, j in pairs], name="contrast")
    table = _framed(found, crossed(strata, labels), True)
    notes = _notes(result, table) + _interactions(margins, own, grid)
    if k > 2 and adjust != "none" and result.has_intervals:
        within = f" at each value of {_names(list(strata))}" * (n_strata > 1)
        notes.insert(
            0,
            f"P-values and intervals have {_ADJUSTMENTS[adjust]} adjustment for {k} means{within}.",
        )
    title = f"Differences in mean {result.frame.response} by {_names(own)}"
    axis = f"Difference in {result.frame.response}"
    draw = partial(effect_figures.of_differences, table, "Contrasts", axis, level, 1.0)
    return Effects(title, table, level, notes, draw)


def _slope_rows(margins: Margins, own: list[Predictor], strata: Grid) -> Iterator[Array]:
    """Each slope in turn, at every combination of the strata."""
    for predictor in own:
        if predictor.is_factor:
            means = margins.means(settings_of({predictor: predictor.distinct} | strata))
            first, *rest = np.split(means, len(predictor.distinct))
            yield from (row for level in rest for row in level - first)
        else:
            yield from margins.slopes(predictor, settings_of(strata))


def _with_slopes(predictors: Predictors) -> list[Predictor]:
    """Not offsets or absorbed factors; nor a number that enters only through factors."""
    return [
        p
        for p in predictors.named.values()
        if predictors.terms_of(p)
        and (p.is_factor or not predictors.factors.issuperset(p.variables))
    ]


def slopes(result: Estimates, term: Any, by: Any, at: Any, level: float) -> Effects:
    """See `Result.slopes`."""
    margins, own, others = _start(result, term, by, level)
    if not (at is None or isinstance(at, Mapping)):
        raise TypeError("For slopes, `at` maps predictors to values, as in at={'age': [30, 50]}.")
    strata = grid_of(margins, [], others, at) if others or at else {}
    if both := [p.name for p in own if p.is_factor and p in strata]:
        raise ValueError(
            f"For the differences of some levels of {examples(both)}, use contrasts()."
        )
    if term is None:
        own = [p for p in _with_slopes(margins.predictors) if p not in strata]
    labels, units = [], []
    for p in own:
        if p.is_factor:
            first, *rest = _labels(p.distinct)
            labels += [f"{p.name}: {other} - {first}" for other in rest]
            units += [1.0] * len(rest)
        else:
            labels.append(p.name)
            units.append(effect_figures.spread_of(result, p.values))
    if not labels:
        raise ValueError("No predictor is left to have a slope.")
    index = crossed(strata, pd.Index(labels, name="term"))
    with elapsed("Averaging"):
        found = margins.table(_slope_rows(margins, own, strata), level)
    by_stratum = {name: values.reshape(len(labels), -1).T.ravel() for name, values in found.items()}
    table = _framed(by_stratum, index, True)
    response, scaled = result.frame.response, len(own) > 1 and not all(p.is_factor for p in own)
    axis = f"Change in {response}" + " per SD of a number" * scaled
    axis += ", or between levels" * (scaled and any(p.is_factor for p in own))
    scale = np.resize(units, len(table)) if scaled else 1.0
    draw = partial(effect_figures.of_differences, table, "Average slopes", axis, level, scale)
    title = f"Average slopes of {response}: per unit of a number, or between levels"
    return Effects(title, table, level, _notes(result, table), draw)
