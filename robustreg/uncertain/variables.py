"""Arrays of independent uncertain variables, in the sense of Liu's uncertainty theory."""

from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from os.path import commonprefix
from typing import Any

import numpy as np
import pandas as pd

from robustreg.numerics.arrays import Array, Mask
from robustreg.uncertain.families import (
    SIGMA_TO_SCALE,
    Linear,
    Lognormal,
    Normal,
    Piecewise,
    Shape,
)
from robustreg.uncertain.spread import spread_of

SUFFIXES = ("_lo", "_hi")


def interval_pairs(data: pd.DataFrame, suffixes: tuple[str, str] = SUFFIXES) -> dict[str, Any]:
    """For each `name` whose two ends are columns and which is not one itself, those columns."""
    stems = [
        column.removesuffix(suffixes[0])
        for column in data.columns
        if isinstance(column, str) and column.endswith(suffixes[0])
    ]
    return {
        stem: (stem + suffixes[0], stem + suffixes[1])
        for stem in stems
        if stem + suffixes[1] in data.columns and stem not in data.columns
    }


def _stem(names: tuple[Any, ...]) -> Any:
    """One name for the columns that describe a variable: `x` for `x_lo` and `x_hi`."""
    if len(set(names)) == 1:
        return names[0]
    prefix = commonprefix([str(name) for name in names])
    return prefix[: max(map(prefix.rfind, "_. "))] if set(prefix) & set("_. ") else names[0]


class _Arguments:
    """The arrays given to a constructor, broadcast to rows x columns, with their labels."""

    def __init__(self, **given: Any) -> None:
        labelled = [v for v in given.values() if isinstance(v, pd.Series | pd.DataFrame)]
        self.index = labelled[0].index if labelled else None
        if not all(v.index.equals(self.index) for v in labelled):
            raise ValueError(f"{' and '.join(given)} have different row labels; align them first.")
        headers = [[v.name] if v.ndim == 1 else list(v.columns) for v in labelled]
        if any(np.iscomplexobj(v) for v in given.values()):
            raise ValueError("Complex data not supported.")
        arrays = [np.atleast_1d(np.asarray(v, dtype=np.float64)) for v in given.values()]
        self.ndim = max(array.ndim for array in arrays)
        if self.ndim > 2:
            raise ValueError(f"Uncertain arrays have 1 or 2 dimensions; got {self.ndim}.")
        try:
            self.arrays = [a.reshape(len(a), -1) for a in np.broadcast_arrays(*arrays)]
        except ValueError:
            shapes = " and ".join(str(array.shape) for array in arrays)
            raise ValueError(f"{' and '.join(given)} have shapes {shapes}.") from None
        if any(a.ndim == 1 and a.size > 1 for a in arrays) and (1,) in [
            a.shape[1:] for a in arrays
        ]:
            raise ValueError(f"{' and '.join(given)} mix a single column with a flat array.")
        names = [_stem(group) for group in zip(*headers, strict=False)]
        named = len(names) == self.arrays[0].shape[1] and None not in names
        self.names = names if named else None
        for name, array in zip(given, self.arrays, strict=True):
            advice = "Give an open-ended range a finite end." * bool(np.isinf(array).any())
            self.refuse(~np.isfinite(array), f"{name} is NaN or infinity", advice)

    def refuse(self, bad: Mask, problem: str, advice: str = "") -> None:
        if bad.any():
            row, column = np.argwhere(bad)[0]
            place = f"row {row if self.index is None else self.index[row]}"
            if self.names or self.ndim == 2:
                place += f" of column {self.names[column] if self.names else int(column)!r}"
            values = ", ".join(f"{array[row, column]:g}" for array in self.arrays)
            more = f" and in {bad.sum() - 1} more" if bad.sum() > 1 else ""
            raise ValueError(f"{problem} in {place} ({values}){more}. {advice}".strip())

    def build(self, mean: Array, shape: Callable[[int], Shape]) -> "Uncertain":
        shapes = [shape(j) for j in range(mean.shape[1])]
        return Uncertain(np.array(mean), shapes, self.ndim, self.names, self.index)

    def piecewise(self, values: Array, levels: Array) -> "Uncertain":
        """From knots along the first axis."""
        rises = np.diff(values, axis=0)
        shapes = [Piecewise(levels[..., j], rises[..., j]) for j in range(values.shape[2])]
        heights = np.column_stack([shape.height() for shape in shapes])
        return self.build(values[0] + heights, shapes.__getitem__)


class Uncertain:
    """A vector, or a rows x columns table, of independent uncertain variables.

    Build one with `linear`, `zigzag`, `normal`, `lognormal`, `empirical`, `crisp` or `from_frame`,
    and mix families with `column_stack`. Arguments broadcast; pandas labels are kept. `X[rows]`,
    `X[rows, columns]` and `X["name"]` select, rows by position.

    Attributes
    ----------
    names : list or None
        Column names.
    index : pandas.Index or None
        Row labels.
    """

    def __init__(
        self, means: Array, shapes: Sequence[Shape], ndim: int, names: Any, index: Any
    ) -> None:
        self.means, self.shapes, self.ndim = means, list(shapes), ndim
        self.names, self.index = names, index

    @staticmethod
    def crisp(values: Any) -> "Uncertain":
        """Exactly known values."""
        given = _Arguments(value=values)
        (mean,) = given.arrays
        return given.build(mean, lambda _: Linear(np.zeros(len(mean))))

    @staticmethod
    def linear(lower: Any, upper: Any) -> "Uncertain":
        """Intervals L(a, b), with inverse distribution (1 - u) a + u b."""
        given = _Arguments(lower=lower, upper=upper)
        a, b = given.arrays
        given.refuse(a > b, "The lower bound is above the upper bound")
        radius = (b - a) / 2
        return given.build(a + radius, lambda j: Linear(radius[:, j]))

    @staticmethod
    def zigzag(lower: Any, median: Any, upper: Any) -> "Uncertain":
        """Z(a, b, c): the inverse distribution joins a, b and c at levels 0, 1/2 and 1."""
        given = _Arguments(lower=lower, median=median, upper=upper)
        a, b, c = given.arrays
        given.refuse(a > c, "The lower bound is above the upper bound")
        given.refuse((a > b) | (b > c), "The median is outside its bounds")
        values = np.array(given.arrays)
        return given.piecewise(values, np.broadcast_to([[[0.0]], [[0.5]], [[1.0]]], values.shape))

    @staticmethod
    def normal(mean: Any, sigma: Any) -> "Uncertain":
        """N(e, sigma), with inverse distribution e + sigma (sqrt(3) / pi) ln(u / (1 - u))."""
        given = _Arguments(mean=mean, sigma=sigma)
        e, s = given.arrays
        given.refuse(s < 0, "sigma is negative")
        return given.build(e, lambda j: Normal(SIGMA_TO_SCALE * s[:, j]))

    @staticmethod
    def lognormal(mu: Any, sigma: Any) -> "Uncertain":
        """The exponential of N(mu, sigma). Its mean is finite for sigma < pi / sqrt(3)."""
        given = _Arguments(mu=mu, sigma=sigma)
        e, s = given.arrays
        given.refuse(s < 0, "sigma is negative")
        given.refuse(
            (s >= np.pi / 3**0.5) | (e > 600),
            "The lognormal variable has an infinite mean",
            "sigma must be below pi / sqrt(3) = 1.8138; mu and sigma are on the log scale.",
        )
        power = SIGMA_TO_SCALE * s
        mean = np.exp(e) / np.sinc(power)
        return given.build(mean, lambda j: Lognormal(mean[:, j], power[:, j]))

    @staticmethod
    def empirical(values: Any, levels: Any) -> "Uncertain":
        """Elicited points: the belief that the variable is at most `values[..., k]` is
        `levels[..., k]`. The inverse distribution joins them and is flat beyond them.

        Parameters
        ----------
        values : array-like of shape (n, K) or (n, p, K)
        levels : array-like of shape (K,), or of the shape of `values`
            Strictly increasing, from 0 to 1 at most.
        """
        index = values.index if isinstance(values, pd.DataFrame) else None
        x, u = np.broadcast_arrays(np.asarray(values, np.float64), np.asarray(levels, np.float64))
        x, u = (np.moveaxis(np.atleast_2d(array), -1, 0) for array in (x, u))
        if len(x) < 2:
            raise ValueError("An empirical distribution needs at least 2 points.")
        if not ((u >= 0).all() and (u <= 1).all() and (np.diff(u, axis=0) > 0).all()):
            raise ValueError("levels must increase strictly, between 0 and 1.")
        given = _Arguments(**{f"value {k + 1}": knot for k, knot in enumerate(x)})
        given.index, knots = index, np.array(given.arrays)
        given.refuse(np.diff(knots, axis=0).min(axis=0, initial=0) < 0, "The values decrease")
        return given.piecewise(knots, u.reshape(knots.shape).copy())

    @staticmethod
    def from_frame(
        data: pd.DataFrame, columns: Any = None, suffixes: tuple[str, str] = SUFFIXES
    ) -> "Uncertain":
        """Intervals and crisp values from a DataFrame.

        `x` is the interval from `x_lo` to `x_hi`, a column of pandas intervals, or a crisp column.
        One name gives a vector and a list gives a table; the default is every variable.
        """
        pairs = interval_pairs(data, suffixes)
        stems = {end: stem for stem, ends in pairs.items() for end in ends}
        known = list(dict.fromkeys(stems.get(column, column) for column in data.columns))

        def variable(name: Any) -> Uncertain:
            if name in pairs:
                return Uncertain.linear(*(data[end].rename(name) for end in pairs[name]))
            if name not in data.columns:
                close = get_close_matches(str(name), map(str, known), 1)
                hint = f" Did you mean {close[0]!r}?" if close else ""
                ends = " and ".join(repr(f"{name}{suffix}") for suffix in suffixes)
                raise ValueError(f"The data have neither {name!r} nor both {ends}.{hint}")
            return as_uncertain(data[name])

        if columns is not None and not pd.api.types.is_list_like(columns):
            return variable(columns)
        return Uncertain.column_stack(
            {n: variable(n) for n in (known if columns is None else columns)}
        )

    @staticmethod
    def column_stack(columns: Sequence[Any] | Mapping[Any, Any]) -> "Uncertain":
        """Join uncertain and crisp columns, from a list or from a dict of named columns."""
        named = isinstance(columns, Mapping)
        parts = [as_uncertain(part) for part in (columns.values() if named else columns)]  # type: ignore[union-attr]
        if len({len(part) for part in parts}) != 1:
            raise ValueError(f"The columns have {[len(part) for part in parts]} rows.")
        indexes = [part.index for part in parts if part.index is not None]
        if not all(index.equals(indexes[0]) for index in indexes):
            raise ValueError("The columns have different row labels; align them first.")
        shapes = [shape for part in parts for shape in part.shapes]
        names = list(columns) if named else [name for part in parts for name in part.names or []]
        if named and len(names) != len(shapes):
            raise ValueError("Each name must stand for one column.")
        means = np.hstack([part.means for part in parts])
        labels = names if len(names) == len(shapes) else None
        return Uncertain(means, shapes, 2, labels, indexes[0] if indexes else None)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.means.shape[: self.ndim]

    def __len__(self) -> int:
        return len(self.means)

    def __getitem__(self, key: Any) -> "Uncertain":
        if isinstance(key, str) or (isinstance(key, list) and key and isinstance(key[0], str)):
            key = (slice(None), key)
        rows, columns = key if isinstance(key, tuple) else (key, ...)
        rows = np.atleast_1d(np.arange(len(self))[rows])
        if np.asarray(columns).dtype.kind == "U":
            wanted = np.asarray(columns)
            if unknown := set(wanted.flat) - set(self.names or []):
                raise KeyError(f"No column {str(unknown.pop())!r} among {self.names}.")
            columns = np.reshape([self.names.index(name) for name in wanted.flat], wanted.shape)
        picked = np.arange(len(self.shapes))[columns]
        ndim, picked = min(self.ndim, picked.ndim + 1), np.atleast_1d(picked)
        return Uncertain(
            self.means[np.ix_(rows, picked)],
            [self.shapes[j].take(rows) for j in picked],
            ndim,
            self.names and [self.names[j] for j in picked],
            None if self.index is None else self.index[rows],
        )

    def __repr__(self) -> str:
        families = ", ".join(dict.fromkeys(type(shape).__name__.lower() for shape in self.shapes))
        return f"Uncertain(shape={self.shape}, families=[{families}], names={self.names})"

    def expected_value(self) -> Array:
        """The integral of the inverse distribution, for every entry."""
        return self.means.reshape(self.shape).copy()

    def inverse(self, u: Any) -> Array:
        """The inverse uncertainty distribution at level u: one number, or one per row."""
        u = np.asarray(u, dtype=np.float64)
        if u.shape not in ((), (len(self),)) or not ((u >= 0) & (u <= 1)).all():
            raise ValueError("u must be a level from 0 to 1, or one such level per row.")
        offsets = np.column_stack([shape.offset(u) for shape in self.shapes])
        return (self.means + offsets).reshape(self.shape)

    def distance(self, normal: Any, intercept: float = 0.0) -> Array:
        """Each row's distance to a hyperplane: E|normal . x + intercept| / |normal|."""
        v = np.atleast_1d(np.asarray(normal, dtype=np.float64))
        if v.shape != (len(self.shapes),) or not v.any() or not np.isfinite([*v, intercept]).all():
            raise ValueError(f"normal must be {len(self.shapes)} finite numbers, not all zero.")
        return spread_of(self.shapes).loss(self.means @ v + intercept, v)[0] / np.linalg.norm(v)


def is_interval_type(dtype: Any) -> bool:
    """Whether this is the type of pandas intervals, or of the bands from `pandas.cut`."""
    held = dtype.categories.dtype if isinstance(dtype, pd.CategoricalDtype) else dtype
    return isinstance(held, pd.IntervalDtype)


def interval_ends(column: Any) -> tuple[Array, Array]:
    """The two ends of a column of such a type."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        ends, codes = interval_ends(column.dtype.categories), pd.Categorical(column).codes
        return np.append(ends[0], np.nan)[codes], np.append(ends[1], np.nan)[codes]
    intervals = pd.IntervalIndex(column)
    return np.asarray(intervals.left, np.float64), np.asarray(intervals.right, np.float64)


def holds_intervals(values: Any) -> bool:
    """Whether this is an `Uncertain`, or pandas data with a column of intervals."""
    if isinstance(values, pd.DataFrame):
        return any(map(is_interval_type, values.dtypes))
    return isinstance(values, Uncertain) or is_interval_type(getattr(values, "dtype", None))


def as_uncertain(values: Any) -> Uncertain:
    """Uncertain variables as they are, pandas intervals as linear ones, and numbers as crisp."""
    if isinstance(values, Uncertain):
        return values
    if not holds_intervals(values):
        return Uncertain.crisp(values)
    if isinstance(values, pd.DataFrame):
        return Uncertain.column_stack(dict(values.items()))
    column, ends = pd.Series(values), interval_ends(values)
    return Uncertain.linear(*(pd.Series(end, column.index, name=column.name) for end in ends))
