"""The values at which predictors are set for their effects."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from robustreg.data.coding import level_positions
from robustreg.data.columns import read_numbers
from robustreg.inference.effects import Margins
from robustreg.inference.predictors import Predictor, Settings
from robustreg.numerics.arrays import Array

MOST_ROWS = 50_000
FEW_VALUES = 10
_MOST_POINTS = 25

Grid = dict[Predictor, Any]  # for each predictor, an array or a Categorical; they are crossed


def grid_of(
    margins: Margins, own: list[Predictor], others: list[Predictor], at: Any, compared: bool = False
) -> Grid:
    """The values of the term's predictors, then of those in `by`, then of any others in `at`."""
    if not (own or others or isinstance(at, Mapping)) or (compared and not own):
        raise ValueError("Name a predictor.")
    given: Grid = {}
    if isinstance(at, Mapping):
        for name, values in at.items():
            found, *rest = margins.predictors.find(name)
            if rest:
                raise ValueError(f"Each key of `at` names one predictor; got {name!r}.")
            given[found] = _checked(found, values)
    elif at is not None:
        given[own[0]] = _checked(own[0], at)
    grid: Grid = {}
    for predictor in dict.fromkeys([*own, *others, *given]):
        is_curve = not compared and predictor in own and all(p.has_levels for p in grid)
        grid[predictor] = (
            given[predictor] if predictor in given else _default(margins, predictor, is_curve)
        )
    if (count := math.prod(map(len, grid.values()))) > MOST_ROWS:
        raise ValueError(f"That is {count:,} combinations of values; the limit is {MOST_ROWS:,}.")
    return grid


def _checked(predictor: Predictor, values: Any) -> Any:
    values = list(values) if pd.api.types.is_list_like(values) else [values]
    if not values or pd.isna(values).any():
        raise ValueError(f"`at` needs values of {predictor.name!r}, none of them missing.")
    if predictor.is_factor:
        known = pd.Index(list(predictor.distinct), dtype=object)
        return predictor.distinct[level_positions(known, pd.Categorical(values), predictor.name)]
    numbers = read_numbers(pd.Series(values), predictor.name).values
    if not np.isfinite(numbers).all():
        raise ValueError(f"`at` needs finite values of {predictor.name!r}.")
    return numbers


def usual_range(margins: Margins, x: Array) -> tuple[float, float]:
    """That of all rows, unless flagged ones would take up most of it."""
    kept = x[~margins.analysis.verdict.flags]
    x = kept if len(kept) and 0 < 2 * np.ptp(kept) < np.ptp(x) else x
    return float(x.min()), float(x.max())


def _default(margins: Margins, predictor: Predictor, is_curve: bool) -> Any:
    """All levels, or a number's few values; else round ones for a curve, or else quartiles."""
    x, distinct = predictor.values, predictor.distinct
    if predictor.has_levels or len(distinct) <= (FEW_VALUES if is_curve else FEW_VALUES // 2):
        return distinct
    if not is_curve:
        return np.unique(np.quantile(x, [0.25, 0.5, 0.75], method="nearest"))
    low, high = usual_range(margins, x)
    power = math.floor(math.log10((high - low) / _MOST_POINTS))
    step = next(s for m in (1, 2, 5, 10) if high - low < _MOST_POINTS * (s := m * 10.0**power))
    points = np.arange(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1) * step
    return points.round(max(-power, 0)).clip(low, high)


def settings_of(grid: Grid) -> Settings:
    """Every combination; the last predictor varies fastest."""
    positions = np.indices([len(values) for values in grid.values()])
    return {p: grid[p][at.ravel()] for p, at in zip(grid, positions, strict=True)}


def _labels(predictor: Predictor, values: Any) -> pd.Index:
    if predictor.is_date:
        moments = pd.to_datetime(values, unit="D")
        values = moments if (values % 1).any() else moments.date
    return pd.Index(list(values), name=predictor.name, tupleize_cols=False)


def crossed(grid: Grid, last: pd.Index | None = None) -> pd.Index:
    """The labels of `settings_of`, each with every one of the labels `last`."""
    parts = [_labels(p, values) for p, values in grid.items()]
    parts += [] if last is None else [last]
    return pd.MultiIndex.from_product(parts) if parts[1:] else parts[0]
