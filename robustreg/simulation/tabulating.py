"""From a study's long table to the entries of a journal's table."""

import math
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from robustreg.estimators.parameters import is_list
from robustreg.numerics.arrays import Array, Mask
from robustreg.report.journal import Entry
from robustreg.report.numbers import decimals_for, format_fixed
from robustreg.report.tables import format_value
from robustreg.report.wording import suggestion
from robustreg.simulation.designs.base import Design, varying
from robustreg.simulation.measures import PER_FIT

_LOWER_IS_BETTER = {*PER_FIT, "summed_mse", "empirical_se", "failure_rate", "n_iter", "time"}
_MOST_DECIMALS, _HUGE = 6, 1e6
_MARKS = {
    "a": ("failures", "some fits failed, and are left out"),
    "b": ("not_converged", "some fits did not converge, and are counted"),
}


def usual_best(measure: str, target: float | None) -> Any:
    """What makes a value of this measure the best; False where that is not known."""
    if target is not None:
        return target
    return "lowest" if measure in _LOWER_IS_BETTER - {"coverage"} else False


def entries(
    table: pd.DataFrame, measure: str, n_methods: int, best: Any, decimals: int | None
) -> tuple[list[Entry], list[str]]:
    """An entry for each row of `Study.table`, and the notes that they need."""
    mean, se = table[measure].to_numpy(), table[f"{measure}_se"].to_numpy()
    winners, notes = _winners(mean.reshape(-1, n_methods), best)
    if decimals is None:
        if power := _power(mean):
            mean, se = mean * 10.0**power, se * 10.0**power
            notes.append(f"Entries are multiplied by {10.0**power:g}.")
        shared = _shared_decimals(mean, se)
        texts = [_texts(*pair, shared) for pair in zip(mean, se, strict=True)]
    else:
        texts = [tuple(format_fixed(v, decimals) for v in pair) for pair in np.c_[mean, se]]
    marks = np.full(len(table), "", object)
    for letter, (count, meaning) in _MARKS.items():
        if table[count].any():
            marks[table[count] > 0] += letter
            notes.append(f"{letter}: {meaning} (at most {table[count].max()} in an entry).")
    found = zip(texts, winners.ravel().tolist(), marks, strict=True)
    return [Entry(value, error, wins, mark) for (value, error), wins, mark in found], notes


def lay_out(
    table: pd.DataFrame, cells: list[Entry], design: Design, rows: Any, columns: Any
) -> pd.DataFrame:
    """The entries with `columns` across and all else that varies down, `rows` outermost."""
    names = [*design.factors, "method"]
    across, down = ([] if v is None else list(v) if is_list(v) else [v] for v in (columns, rows))
    for name in across + down:
        if name not in names or (across + down).count(name) > 1:
            raise ValueError(
                f"rows and columns take each of {names} at most once; got {name!r}."
                + suggestion(name, set(names) - {name})
            )
    if not across:
        raise ValueError(f"columns needs at least one of {names}.")
    down += [name for name in [*varying(design.scenarios), "method"] if name not in across + down]
    (row, index), (column, heading) = _axis(table, down), _axis(table, across)
    grid = np.full((len(index), len(heading)), Entry(), object)
    grid[row, column] = cells
    return pd.DataFrame(grid, index, heading)


def _axis(table: pd.DataFrame, names: list[str]) -> tuple[Any, pd.Index]:
    """Each row's place along an axis, and its labels. Levels keep the design's order."""
    if not names:
        return np.zeros(len(table), int), pd.RangeIndex(1)
    codes = np.column_stack([pd.factorize(table[name], use_na_sentinel=False)[0] for name in names])
    _, first, place = np.unique(codes, axis=0, return_index=True, return_inverse=True)
    return place.ravel(), pd.MultiIndex.from_frame(table[names].iloc[first])


def _winners(means: Array, best: Any) -> tuple[Mask, list[str]]:
    """The best of each scenario's methods, and the note that says so."""
    if best in ("lowest", "highest"):
        loss, words = means if best == "lowest" else -means, f"the {best} value"
    elif isinstance(best, Real) and not isinstance(best, bool):
        loss, words = np.abs(means - float(best)), f"the value closest to {format_value(best)}"
    elif best is not False:
        raise ValueError(f'best must be "lowest", "highest", a target or False; got {best!r}.')
    if best is False or means.shape[1] == 1:
        return np.zeros(means.shape, bool), []
    least = np.fmin.reduce(loss, axis=1, keepdims=True)
    return np.isclose(loss, least, rtol=1e-9, atol=0), [f"In each scenario {words} is in bold."]


def _sizes(values: Array) -> Array:
    return np.abs(values[np.isfinite(values) & (values != 0)])


def _power(mean: Array) -> int:
    """A power of 1,000 that brings a table of very small or very large values into sight."""
    typical = float(np.median(_sizes(mean))) if len(_sizes(mean)) else 1.0
    return 0 if 1e-4 <= typical < _HUGE else -3 * math.floor(math.log10(typical) / 3)


def _shared_decimals(mean: Array, se: Array) -> int:
    """Three digits for the median entry, and two for the smallest that is not lost in its SE."""
    sizes = _sizes(np.fmax(np.abs(mean), 2 * se))
    if not len(sizes):
        return 0
    needed = max(decimals_for(float(np.median(sizes)), 3), decimals_for(sizes.min(), 2))
    return min(needed, _MOST_DECIMALS)


def _texts(mean: float, se: float, decimals: int) -> tuple[str, ...]:
    """A value that the shared decimals would hide, or that is huge, gets an exponent."""
    hidden = 0 < abs(mean) < 10.0**-decimals / 2 and not abs(mean) < 2 * se
    if hidden or _HUGE <= abs(mean) < np.inf:
        return tuple("" if np.isnan(value) else f"{value:.1e}" for value in (mean, se))
    return format_fixed(mean, decimals), format_fixed(se, decimals)
