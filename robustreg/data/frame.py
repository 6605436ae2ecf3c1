"""From a formula and a data frame to the arrays that methods are fitted on."""

from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from robustreg.data import columns as reading
from robustreg.data.coding import Coding, Values
from robustreg.data.columns import Column
from robustreg.data.formula import Variable, parse
from robustreg.data.model import ModelData
from robustreg.data.transforms import Coded, State, as_numbers, evaluate, readings
from robustreg.data.validation import as_floats, check_weights, group_codes
from robustreg.numerics.arrays import Array, Indices, Mask
from robustreg.report.wording import examples, suggestion


@dataclass(frozen=True)
class ModelFrame:
    """A formula's `ModelData` on the complete rows of positive weight, with its names and labels.

    `labels` is the index of the user's data, `positions` picks the rows used from it, and `dropped`
    labels those that had missing values.
    """

    formula: str
    response: str
    data: ModelData = field(repr=False)
    labels: pd.Index = field(repr=False)
    positions: Indices = field(repr=False)
    dropped: pd.Index = field(repr=False)
    notes: list[str] = field(repr=False)
    coding: Coding = field(repr=False)
    values: Values = field(repr=False)
    states: dict[Variable, State] = field(repr=False)
    kinds: dict[str, str] = field(repr=False)

    @cached_property
    def index(self) -> pd.Index:
        """The labels of the rows used."""
        return (
            self.labels if len(self.labels) == len(self.positions) else self.labels[self.positions]
        )

    @property
    def names(self) -> list[str]:
        """The names of the columns of X."""
        return self.coding.names

    def take(self, rows: Mask) -> "ModelFrame":
        """Some of the rows. Transforms keep what they learnt; levels with no row left go."""
        n_rows = int(rows.sum())
        _check_rows(n_rows, "")
        values = {
            variable: replace(v, values=v.values[rows]) if isinstance(v, Coded) else v[rows]
            for variable, v in self.values.items()
        }
        coding = Coding(list(self.coding.variables.values()), values, n_rows)
        X, data = coding.matrix(values, n_rows), self.data.take(rows)
        data = replace(data, X=X, groups=group_codes(data.groups, n_rows), roles=coding.roles(X))
        values, positions = _detached(values, coding, X), self.positions[rows]
        return replace(self, data=data, positions=positions, coding=coding, values=values)

    def select(self, chosen: Any) -> Mask:
        """Which of the rows used are among the given labels, or true in the given mask."""
        if not pd.api.types.is_list_like(chosen) or (
            isinstance(chosen, tuple) and self.labels.nlevels > 1
        ):
            chosen = [chosen]
        if pd.api.types.infer_dtype(chosen) == "boolean":
            if isinstance(chosen, pd.Series) and self.labels.is_unique:
                return self.select(chosen.index[chosen.to_numpy(dtype=bool, na_value=False)])
            mask = np.asarray(chosen, dtype=bool)
            if len(mask) not in (len(self.positions), len(self.labels)):
                raise ValueError(f"The mask has {len(mask)} entries for {len(self.labels)} rows.")
            return mask if len(mask) == len(self.positions) else mask[self.positions]
        wanted = pd.Index(list(chosen))
        if len(unknown := wanted[~wanted.isin(self.labels)]):
            raise ValueError(f"The data have no rows labelled {examples(unknown)}.")
        rows = self.index.isin(wanted)
        if not self.index[rows].is_unique:
            raise ValueError("Several rows share one of these labels; pass a boolean mask instead.")
        return rows

    def encode(self, new: Any) -> tuple[Array, pd.Index]:
        """X for new rows, matched by column name, and their labels. Incomplete rows are NaN."""
        frame = as_frame(new)
        found = _Source(frame)
        columns = {name: found.read(name, kind) for name, kind in self.kinds.items()}
        complete = ~np.logical_or.reduce([column.missing for column in columns.values()])
        X = np.full((len(frame), len(self.names)), np.nan)
        if complete.any():
            values = _evaluate(self.states, columns, complete, frame.index)
            X[complete] = self.coding.matrix(values, int(complete.sum()))
        return X, frame.index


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


class _Source:
    """A frame's columns by their names as text."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame
        self.labels = {str(label): label for label in frame.columns}
        self.counts = Counter(map(str, frame.columns))

    def series(self, name: str) -> pd.Series:
        if name not in self.labels:
            hint = suggestion(name, self.labels) or f" They have {examples(list(self.labels))}."
            raise ValueError(f"The data have no column {name!r}.{hint}")
        if self.counts[name] > 1:
            raise ValueError(f"The data have {self.counts[name]} columns called {name!r}.")
        return self.frame[self.labels[name]]

    def read(self, name: str, kind: str | None) -> Column:
        series = self.series(name)
        try:
            if kind is None:
                return reading.read_column(series, name)
            if kind == "factor":
                return Column(reading.read_factor(series))
            return reading.read_numbers(series, name, kind.removeprefix("number") or None)
        except TypeError as error:
            raise ValueError(
                f"Column {name!r} holds neither numbers nor levels: {error}."
            ) from None

    def per_row(self, given: Any, role: str) -> pd.Series:
        """Weights or groups, from a column's name, a Series (matched by label) or an array."""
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
        return pd.Series(given)


def model_frame(formula: str, data: Any, weights: Any = None, groups: Any = None) -> ModelFrame:
    """Evaluate a formula on the rows of `data` that are complete and have positive weight.

    `weights` and `groups` are arrays or names of columns; `.` leaves such columns out.
    """
    frame = as_frame(data)
    source = _Source(frame)
    aside = {given for given in (weights, groups) if isinstance(given, str)}
    parsed = parse(formula, list(source.labels), aside)
    predictors: dict[Variable, State] = {v: {} for term in parsed.terms for v in term}
    declared = _declared([*predictors, parsed.response])
    columns = {name: source.read(name, kind) for name, kind in declared.items()}
    for name, column in columns.items():
        if name in parsed.swept and declared[name] != "factor":
            reading.check_not_identifier(column, name)

    gaps = {name: column.missing for name, column in columns.items()}
    w, labels = np.ones(len(frame)), None
    if weights is not None:
        w = reading.read_numbers(source.per_row(weights, "weights"), "weights").values
        gaps["the weights"] = np.isnan(w)
        w = check_weights(np.where(np.isnan(w), 1.0, w), len(w))
    if groups is not None:
        labels = reading.read_factor(source.per_row(groups, "groups")).codes
        gaps["the groups"] = labels < 0
    gaps = {name: gap for name, gap in gaps.items() if gap.any()}
    missing = np.logical_or.reduce([np.zeros(len(frame), dtype=bool), *gaps.values()])
    used = ~missing & (w > 0)
    n_rows = int(used.sum())
    worst = sorted(gaps, key=lambda name: -gaps[name].sum())
    where = ", ".join(f"{name} ({gaps[name].sum()})" for name in worst[:5])
    where = f"Values are missing in {where}{', ...' * (len(worst) > 5)}." if worst else ""
    _check_rows(n_rows, where)

    values = _evaluate(predictors, columns, used, frame.index)
    coding = Coding(parsed.terms, values, n_rows)
    X = coding.matrix(values, n_rows)
    notes = [column.note for column in columns.values() if column.note] + [where] * bool(where)
    single = [label for label, part in coding.terms.items() if part.start == part.stop]
    notes += [f"Left out, having a single level: {examples(single)}."] * bool(single)
    w = w[used]
    if (np.abs(w - w.round()) > 1e-9 * w).any():
        w = w / w.mean()
        notes.append("The weights are not whole numbers, so they are relative, not counts of rows.")
    kinds = {
        name: "factor" if columns[name].is_factor else "number" + (columns[name].decimal or "")
        for variable in predictors
        for name in variable.columns
    }
    y = _response(parsed.response, columns, used, frame.index)
    codes = None if labels is None else group_codes(labels[used], n_rows)
    return ModelFrame(
        formula=formula,
        response=parsed.response.label,
        data=ModelData(X, y, w, codes, coding.roles(X)),
        labels=frame.index,
        positions=np.flatnonzero(used),
        dropped=frame.index[missing],
        notes=notes,
        coding=coding,
        values=_detached(values, coding, X),
        states=predictors,
        kinds=kinds,
    )


def _declared(variables: list[Variable]) -> dict[str, str | None]:
    """How to read each column: number() anywhere decides, and C() if it is the only use."""
    uses: dict[str, set[str]] = {}
    for variable in variables:
        own = readings(variable)
        for name in variable.columns:
            uses.setdefault(name, set()).add(own.get(name, ""))
    return {
        name: "factor" if kinds == {"factor"} else max(kinds - {"factor"}) or None
        for name, kinds in uses.items()
    }


def _detached(values: Values, coding: Coding, X: Array) -> Values:
    """Values that share no memory with the user's data: views of X where it holds them."""
    alone = coding.main_effects
    return {
        variable: X[:, alone[variable]].reshape(value.shape)
        if variable in alone and not isinstance(value, Coded)
        else deepcopy(value)
        for variable, value in values.items()
    }


def _check_rows(n_rows: int, cause: str) -> None:
    if n_rows < 2:
        raise ValueError(
            f"A fit needs at least 2 complete rows; there are {n_rows}. {cause}".strip()
        )


def _evaluate(
    states: dict[Variable, State], columns: dict[str, Column], rows: Mask, index: pd.Index
) -> Values:
    """The variables on the chosen rows. A value that is not finite is an error, not a gap."""
    chosen = slice(None) if rows.all() else rows
    values = {}
    for variable, state in states.items():
        inputs = [columns[name].values[chosen] for name in variable.columns]
        values[variable] = value = evaluate(variable, inputs, state)
        fine = value.values.codes >= 0 if isinstance(value, Coded) else np.isfinite(value)
        if not fine.all():
            bad = index[chosen][~fine.reshape(len(fine), -1).all(axis=1)]
            raise ValueError(
                f"{variable.label} is infinite or undefined in the rows labelled {examples(bad)}."
            )
    return values


def _response(variable: Variable, columns: dict[str, Column], rows: Mask, index: pd.Index) -> Array:
    value = _evaluate({variable: {}}, columns, rows, index)[variable]
    try:
        y = as_numbers(value)
    except ValueError as error:
        raise ValueError(f"The response {variable.label!r} must be numeric: {error}.") from None
    if y.ndim != 1:
        raise ValueError(f"The response {variable.label!r} must be a single column.")
    return as_floats(y.copy())
