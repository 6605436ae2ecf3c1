"""The user's data frame, read by the names of its columns."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from robustreg.data import columns as reading
from robustreg.data.columns import Column
from robustreg.report.wording import examples, suggestion

_R_INTEGER_NA = -(2**31)  # reticulate passes it on as a number
_STORED = frozenset(map(np.dtype, ("float64", "float32", "int64")))
_SHORT, _WIDE = 2_000, 30  # rows and columns of a frame that is quicker to copy than to pick from


def as_frame(data: Any) -> pd.DataFrame:
    """A DataFrame from one, or from a mapping of columns, a single row or a list of records."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):
        return pd.DataFrame([data.to_dict()], index=[0 if data.name is None else data.name])
    if isinstance(data, dict):
        single = all(np.ndim(value) == 0 for value in data.values())
        return pd.DataFrame([data] if single else data)
    if isinstance(data, list | np.ndarray):
        return pd.DataFrame(data)
    if hasattr(data, "to_pandas"):
        return data.to_pandas()
    hint = " The formula comes first." * (isinstance(data, str) and "~" in data)
    raise TypeError(
        f"data must be a DataFrame or a dict of columns; got {type(data).__name__}.{hint}"
    )


class Source:
    """A frame's columns by their names as text."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame
        labels = frame.columns.tolist()
        self.labels = {str(label): label for label in labels}
        self.counts = Counter(map(str, labels))

    def series(self, name: str) -> pd.Series:
        if name not in self.labels:
            hint = suggestion(name, self.labels) or f" They have {examples(list(self.labels))}."
            raise ValueError(f"The data have no column {name!r}.{hint}")
        if self.counts[name] > 1:
            raise ValueError(f"The data have {self.counts[name]} columns called {name!r}.")
        series = self.frame[self.labels[name]]
        if series.dtype == np.int32 and (gaps := series == _R_INTEGER_NA).any():
            return series.mask(gaps)
        return series

    def read_all(self, kinds: Mapping[str, str | None]) -> dict[str, Column]:
        """These columns, each read as its kind. A wide frame's numbers come as one block."""
        found = {}
        if len(self.frame) <= _SHORT and len(kinds) >= _WIDE:
            names = list(map(str, self.frame.columns.tolist()))
            stored = [
                k
                for k, (name, dtype) in enumerate(zip(names, self.frame.dtypes, strict=True))
                if dtype in _STORED
                and kinds.get(name, "unused") in (None, "number")
                and self.counts[name] == 1
            ]
            part = self.frame if len(stored) == len(names) else self.frame.iloc[:, stored]
            block = part.to_numpy(np.float64).T
            finite = np.isfinite(block).all(axis=1).tolist()
            for k, values, is_finite in zip(stored, block, finite, strict=True):
                found[names[k]] = reading.number_column(values, names[k], is_finite)
        return {name: found.get(name) or self.read(name, kind) for name, kind in kinds.items()}

    def read(self, name: str, kind: str | None) -> Column:
        series = self.series(name)
        try:
            if kind is None:
                return reading.read_column(series, name)
            if kind == "factor":
                return Column(reading.read_factor(series))
            if kind == "as_numeric" and isinstance(series.dtype, pd.CategoricalDtype):
                raise ValueError(
                    f"Column {name!r} is a factor, of which R's as.numeric() gives the positions "
                    "of the levels. Write number() for the numbers that its levels spell."
                )
            return reading.read_numbers(series, name, kind.partition("number")[2] or None)
        except TypeError as error:
            raise ValueError(
                f"Column {name!r} holds neither numbers nor levels: {error}."
            ) from None

    def per_row(self, given: Any, role: str) -> pd.Series:
        """A value for each row, from a column's name, a Series (by label) or an array."""
        index = self.frame.index
        if isinstance(given, str):
            return self.series(given)
        if isinstance(given, pd.Series) and not given.index.equals(index):
            if not (given.index.is_unique and index.isin(given.index).all()):
                raise ValueError(f"The labels of {role} do not match the rows of the data.")
            return given.reindex(index)
        if np.shape(given) != index.shape:
            raise ValueError(
                f"{role} has shape {np.shape(given)}, but there are {len(index)} rows."
            )
        return pd.Series(given, index)
