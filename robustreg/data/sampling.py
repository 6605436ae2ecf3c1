"""How the rows were sampled: their weights, frequencies, clusters and times."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from robustreg.data.columns import read_factor, read_numbers
from robustreg.numerics.arrays import Array, Indices, Mask
from robustreg.report.wording import examples


@dataclass(frozen=True)
class Sampling:
    """The arguments of `fit`, each the name of a column, a value for every row, or None."""

    weights: Any = None
    frequencies: Any = None
    groups: Any = None
    time: Any = None

    @property
    def columns(self) -> set[str]:
        return {given for given in vars(self).values() if isinstance(given, str)}


def read_weights(series: pd.Series, role: str, index: pd.Index) -> Array:
    """Relative "weights" or whole "frequencies"; NaN where missing."""
    values = read_numbers(series, role).values
    wrong = {"are negative": values < 0, "are infinite": np.isinf(values)}
    if role == "frequencies" and not wrong["are infinite"].any():
        wrong["are not whole numbers"] = np.abs(values - values.round()) > 1e-9 * values
        values = values.round()
    for problem, rows in wrong.items():
        if rows.any():
            hint = " Relative weights go in weights=." * ("whole" in problem)
            raise ValueError(
                f"The {role} {problem} in the rows labelled {examples(index[rows])}.{hint}"
            )
    return values


def dense_codes(codes: Any) -> Indices:
    """Codes from 0 without unused ones, in the same order."""
    codes = codes.astype(np.intp, copy=False)
    present = np.bincount(codes) > 0
    return codes if present.all() else (present.cumsum() - 1)[codes]


def _check_known(missing: Mask, what: str, index: pd.Index) -> None:
    if missing.any():
        raise ValueError(
            f"The {what} is missing in the rows labelled {examples(index[missing])}. Fill it in, "
            "or drop those rows."
        )


def cluster_codes(codes: Any, index: pd.Index) -> Indices:
    _check_known(codes < 0, "group label", index)
    if not (codes := dense_codes(codes)).any():
        raise ValueError(
            "All rows are in one group, and clustered errors need at least 2 clusters."
        )
    return codes


def read_time(series: pd.Series) -> Array:
    """Numbers in the order of the times. Text must be numbers, dates, months or quarters."""
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.to_timestamp()
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = (
            series.cat.codes.where(series.notna()) if series.cat.ordered else series.astype(object)
        )
    try:
        return read_numbers(series, "time").values
    except ValueError:
        factor = read_factor(series)
        texts = factor.categories.astype(str).str.replace(" ", "")
        if not texts.str.fullmatch(r"\d{4}(-\d\d|-?Q[1-4])").all():
            raise
        return np.append(pd.PeriodIndex(texts, freq="M").asi8, np.nan)[factor.codes]


def time_ranks(time: Array, groups: Indices | None, frequencies: Array, index: pd.Index) -> Indices:
    """The rank of each row's time. A series has one row for each time, and so has each group."""
    _check_known(np.isnan(time), "time", index)
    ranks = np.unique(time, return_inverse=True)[1]
    keys = pd.Index(ranks if groups is None else groups * (ranks.max() + 1) + ranks)
    if (repeated := keys.duplicated(keep=False) | (frequencies > 1)).any():
        remedy = (
            "For a panel, name its units in groups=."
            if groups is None
            else "A group has one row for each time."
        )
        raise ValueError(
            f"Times are repeated in the rows labelled {examples(index[repeated])}. {remedy}"
        )
    return ranks
