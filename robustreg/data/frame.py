"""From a formula and a data frame to the arrays that methods are fitted on."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from robustreg.data import columns as reading
from robustreg.data.coding import Coding, Values, least_width, level_positions
from robustreg.data.columns import Column
from robustreg.data.formula import Formula, Variable, parse
from robustreg.data.model import ModelData
from robustreg.data.parameters import Parameters, parameters_of
from robustreg.data.sampling import (
    Sampling,
    cluster_codes,
    dense_codes,
    read_time,
    read_weights,
    time_ranks,
)
from robustreg.data.smooths import first_states, smooth_blocks
from robustreg.data.source import Source, as_frame
from robustreg.data.transforms import Coded, State, as_numbers, evaluate, is_defined, readings
from robustreg.data.validation import as_floats, check_magnitudes
from robustreg.data.variables import (
    empty_rows,
    fillable,
    unbridged_gaps,
    variables_of,
    with_stand_ins,
)
from robustreg.numerics.arrays import Array, Indices, Mask
from robustreg.report.wording import examples

MANY_LEVELS = 100  # a factor with as many is absorbed, if the method can, and still shown
MANY_DROPPED = 0.1  # the share of the rows, from which the note on gaps mentions imputing
_EMPTY = "Every predictor is missing in the rows labelled {}, so there is nothing to impute from."


@dataclass(frozen=True)
class NewRows:
    """The complete rows of new data, with a response of 0, and which of all rows those are."""

    data: ModelData
    offset: Array | float
    index: pd.Index
    complete: Mask


@dataclass(frozen=True, repr=False)
class ModelFrame:
    """A formula's `ModelData` on the complete rows of positive weight, with its names and labels.

    `data.y` is the response less the `offset`. `labels` is the index of the user's data,
    `positions` picks the rows used from it, and `dropped` labels those that had missing values.
    `absorbed` has the factors that are not in X, and the user's weights average `weight_unit`.
    A gap in one of the `imputed` columns does not make its row incomplete.
    `sources` has the columns that enter only through functions, such as x in log(x).
    """

    formula: str
    parsed: Formula
    sampling: Sampling
    labels: pd.Index
    positions: Indices
    dropped: pd.Index
    notes: list[str]
    states: dict[Variable, State]
    kinds: dict[str, str]
    weight_unit: float
    sources: dict[str, Any]
    data: ModelData
    offset: Array | float
    coding: Coding
    values: Values
    absorbed: dict[Variable, Coded]
    imputed: tuple[str, ...] = ()

    @property
    def response(self) -> str:
        return self.parsed.response.label

    @cached_property
    def parameters(self) -> Parameters:
        """The coefficients as the formula shows them."""
        parsed, shown = self.parsed, self.coding
        sizes = [int(codes.max()) + 1 for codes in self.data.absorbed]
        if len(shown.variables) < len(parsed.terms):
            shown = Coding(parsed.terms, self.values, parsed.intercept)
        return parameters_of(
            shown, self.coding, self.absorbed, sizes, parsed.intercept and not parsed.absorbed
        )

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

    @property
    def variable_levels(self) -> dict[str, pd.Index | None]:
        """The columns in which cells are repaired, with the levels of those that are factors."""
        build = self.data.variables and self.data.variables.build
        return build.levels if build else dict.fromkeys(self.names)

    def take(self, rows: Mask) -> "ModelFrame":
        """Some of the rows. Transforms keep what they learnt; levels with no row left go."""
        _check_rows(int(rows.sum()), "")
        values = {variable: value[rows] for variable, value in self.values.items()}
        data, positions = self.data.take(rows), self.positions[rows]
        if data.groups is not None:
            data.groups = cluster_codes(data.groups, self.labels[positions])
        unit = _normalise(data)
        model = _model(self.parsed, values, self.states, data, list(self.absorbed))
        if (old := self.data.variables) and old.build:
            known = old.build.columns(old.values[rows])
            gaps = {name: known[name].missing for name in self.imputed}
            gaps = {name: gap for name, gap in gaps.items() if gap.any()}
            columns, every = with_stand_ins(known, gaps, known), np.ones(len(positions), dtype=bool)
            model["data"].variables = variables_of(
                self.parsed, self.states, columns, gaps, every, model
            )
        model["sources"] = {name: column[rows] for name, column in self.sources.items()}
        return replace(self, positions=positions, weight_unit=self.weight_unit * unit, **model)

    def with_mended(self, data: ModelData, table: Array) -> "ModelFrame":
        """This frame once a fit has mended its `data`, leaving this `table` of their variables."""
        assert data.variables and data.variables.build
        used = [v for v in self.values if v not in self.absorbed and v not in self.parsed.offsets]
        values, mended = (
            data.variables.build.values(table, used),
            data.variables.build.columns(table),
        )
        sources = {k: mended[k].values if k in mended else v for k, v in self.sources.items()}
        return replace(self, data=data, values=self.values | values, sources=sources)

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

    def rows_of(self, values: Values, n_rows: int) -> tuple[ModelData, Array | float]:
        """Rows with these values of the variables and a response of 0, and their offset."""
        codes = (
            level_positions(f.levels, values[v].values, v.label) for v, f in self.absorbed.items()
        )
        data = ModelData.of(self.coding.matrix(values, n_rows), np.zeros(n_rows))
        return replace(data, absorbed=tuple(codes)), _offset(self.parsed, values)

    def encode(self, new: Any = None, weights: Any = None, checked: bool = False) -> NewRows:
        """New rows, matched by column name; by default the rows used.

        Their `weights` are those given, or else those in the fit's column, if they have it.
        Rows that will be `checked` for bad cells get their `variables`, and may have gaps.
        """
        if new is None and weights is None:
            return NewRows(self.data, self.offset, self.index, np.ones(len(self.index), dtype=bool))
        if new is None:
            raise ValueError("The rows used have their own weights; give weights with new rows.")
        source = Source(frame := as_frame(new))
        columns = source.read_all(self.kinds)
        for name, column in columns.items():
            if column.is_date != (self.kinds[name] == "date") and not column.missing.all():
                new, old = ("dates", "numbers") if column.is_date else ("numbers", "dates")
                raise ValueError(
                    f"Column {name!r} holds {new}, but the fit had {old}, and programs count days "
                    "from different origins. Write both as dates, such as 2024-01-31."
                )
        own = self.data.variables if checked else None
        gaps = {k: gap for k in self.imputed if own and (gap := columns[k].missing).any()}
        empty = empty_rows(self.parsed, columns) if gaps else np.zeros(len(frame), bool)
        if own and own.build and gaps:
            columns = with_stand_ins(columns, gaps, own.build.columns(own.values))
        complete = ~np.logical_or.reduce(
            [empty, *unbridged_gaps(list(self.states), columns).values()]
        )
        if empty.any():
            warnings.warn(
                f"{_EMPTY.format(examples(frame.index[empty]))} They get NaN.", stacklevel=4
            )
        if not complete.any():
            return NewRows(self.data.take(np.arange(0)), 0.0, frame.index, complete)
        values = _evaluate(self.states, columns, complete, frame.index)
        data, offset = self.rows_of(values, int(complete.sum()))
        data.variables = own and own.of_new(columns, gaps, complete)
        if (
            weights is None
            and isinstance(name := self.sampling.weights, str)
            and name in source.labels
        ):
            weights = name
        if weights is not None:
            given = read_weights(source.per_row(weights, "weights"), "weights", frame.index)[
                complete
            ]
            data.weights = np.where(given > 0, given / self.weight_unit, np.nan)
        return NewRows(data, offset, frame.index, complete)


def model_frame(
    formula: str,
    data: Any,
    sampling: Sampling | None = None,
    absorb: bool = False,
    impute: bool = False,
    most_columns: int | None = None,
    variables: bool = True,
) -> ModelFrame:
    """Evaluate a formula on the rows of `data` that are complete and have positive weight.

    `.` leaves out the columns that the `sampling` names. With `absorb`, a factor of many levels
    that enters no interaction gets no columns in X. With `impute`, rows with gaps in their
    predictors are kept, for a method that can fill them. A design that must have more than
    `most_columns` is refused before it is built. Only the repair of cells needs `variables`.
    """
    source, sampling = Source(frame := as_frame(data)), sampling or Sampling()
    parsed = parse(formula, list(source.labels), sampling.columns)
    named = chain(*parsed.terms, parsed.offsets, parsed.absorbed)
    states: dict[Variable, State] = {variable: {} for variable in named}
    declared = _declared([*states, parsed.response])
    columns = source.read_all(declared)
    for name, column in columns.items():
        if name in parsed.swept and declared[name] != "factor":
            reading.check_not_identifier(column, name)
    counts = {
        role: read_weights(source.per_row(given, role), role, frame.index)
        for role in ("weights", "frequencies")
        if (given := getattr(sampling, role)) is not None
    }
    imputed = fillable(parsed, columns) if impute else []
    filled = set(imputed)
    lost = unbridged_gaps([*states, parsed.response], columns)
    lost = {name: gap for name, gap in lost.items() if name not in filled}
    lost |= {f"the {role}": np.isnan(w) for role, w in counts.items()}
    missing, where = _missing(lost, len(frame))
    if imputed and (empty := empty_rows(parsed, columns)).any():
        where = f"{where} {_EMPTY.format(examples(frame.index[empty]))} They were left out.".strip()
        missing |= empty
    used = np.logical_and.reduce([~missing, *(w > 0 for w in counts.values())])
    gaps = {name: gap for name in imputed if (gap := columns[name].missing & used).any()}
    if not impute and missing.mean() > MANY_DROPPED:
        where += _advice(parsed, columns, missing)
    if not used.any():  # name an empty column, if that is the cause
        with_stand_ins(columns, {k: used for k in imputed if columns[k].missing.all()}, columns)
    _check_rows(int(used.sum()), where)
    columns = with_stand_ins(columns, gaps, {k: Column(columns[k].values[used]) for k in gaps})

    if smooths := [variable for variable in states if variable.is_smooth]:
        w, absorb = counts.get("frequencies", np.ones(len(used)))[used], False
        states |= first_states(smooths, w)
    # As in R, knots and scales are learnt before incomplete rows go.
    taught = counts["frequencies"] != 0 if "frequencies" in counts else np.ones(len(used), bool)
    values = _evaluate(states, columns, used, frame.index, taught)
    y = _response(parsed.response, columns, used, frame.index, taught) - _offset(parsed, values)
    if most_columns and (width := least_width(parsed.terms, values)) > most_columns:
        raise ValueError(
            f"This takes at most {most_columns:,} predictors; the formula gives {width:,} or more."
        )
    rows, labels = (
        ModelData.of(np.empty((len(y), 0)), y),
        frame.index if used.all() else frame.index[used],
    )
    for role, w in counts.items():
        setattr(rows, role, w[used])
    unit = _normalise(rows)
    if sampling.groups is not None:
        known = columns.get(sampling.groups) if isinstance(sampling.groups, str) else None
        given = (
            known.values if known and known.is_factor else source.per_row(sampling.groups, "groups")
        )
        factor = reading.read_factor(given)
        rows.groups = cluster_codes(factor.codes[used], labels)
    if sampling.time is not None:
        time = read_time(source.per_row(sampling.time, "time"))[used]
        rows.time = time_ranks(time, rows.groups, rows.frequencies, labels)
    model = _model(
        parsed, values, states, rows, _large_factors(parsed, values) * absorb + parsed.absorbed
    )
    check_magnitudes(model["data"].X, model["coding"].names)
    check_magnitudes(y[:, None], [parsed.response.label])
    if variables:
        model["data"].variables = variables_of(parsed, states, columns, gaps, used, model)
    notes = [column.note for column in columns.values() if column.note] + [where] * bool(where)
    single = [label for label, part in model["coding"].terms.items() if part.start == part.stop]
    notes += [f"Left out, having a single level: {examples(single)}."] * bool(single)
    kinds = {name: columns[name].kind for variable in states for name in variable.columns}
    plain = {variable.columns[0] for variable in states if variable.is_column}
    positions, dropped = np.flatnonzero(used), frame.index[missing]
    return ModelFrame(
        formula,
        parsed,
        sampling,
        frame.index,
        positions,
        dropped,
        notes,
        states,
        kinds,
        unit,
        {name: columns[name].values[used] for name in kinds if name not in plain},
        imputed=tuple(imputed),
        **model,
    )


def _missing(gaps: dict[str, Mask], n_rows: int) -> tuple[Mask, str]:
    """The rows with any gap, and a sentence on where the gaps are."""
    worst = sorted((name for name in gaps if gaps[name].any()), key=lambda k: -gaps[k].sum())
    where = ", ".join(f"{name} ({gaps[name].sum()})" for name in worst[:5])
    where = f"Values are missing in {where}{', ...' * (len(worst) > 5)}." if worst else ""
    return np.logical_or.reduce([np.zeros(n_rows, bool), *(gaps[k] for k in worst)]), where


def _advice(parsed: Formula, columns: dict[str, Column], dropped: Mask) -> str:
    """The end of the note on gaps, if imputing would keep many of the dropped rows."""
    filled = set(fillable(parsed, columns))
    lost = [column.missing for name, column in columns.items() if name not in filled]
    saved = dropped & ~np.logical_or.reduce([*lost, empty_rows(parsed, columns)])
    if saved.mean() <= MANY_DROPPED or any(columns[name].missing.all() for name in filled):
        return ""
    return f" With missing='impute', the default method keeps {saved.sum():,} of those rows."


def _normalise(data: ModelData) -> float:
    """Bring the relative weights to mean 1, and return their old mean. Equal ones are none."""
    if data.weights is None:
        return 1.0
    unit = float(np.average(data.weights, weights=data.frequencies))
    data.weights = data.weights / unit if np.ptp(data.weights) else None
    return unit


def _large_factors(parsed: Formula, values: Values) -> list[Variable]:
    crossed = {variable for term in parsed.terms if term[1:] for variable in term}
    factors = [v for v, *_ in parsed.terms if isinstance(values[v], Coded) and v not in crossed]
    return [v for v in factors if len(values[v].levels) >= MANY_LEVELS and v not in parsed.absorbed]


def _offset(parsed: Formula, values: Values) -> Any:
    return sum((as_numbers(values[variable]) for variable in parsed.offsets), 0.0)


def _model(
    parsed: Formula,
    values: Values,
    states: dict[Variable, State],
    rows: ModelData,
    absorbed: list[Variable],
) -> dict[str, Any]:
    """The fields of a `ModelFrame` that follow from the values of its variables."""
    large = [variable for variable in absorbed if variable not in parsed.absorbed]
    factors = (v for v, *more in parsed.terms if not more and isinstance(values[v], Coded))
    terms = [term for term in parsed.terms if term[0] not in large]
    coding = Coding(terms, values, parsed.intercept or bool(large and next(factors) in large))
    X, intercept = coding.matrix(values, len(rows.y)), bool(coding.intercept or coding.spanning)
    if not (coding.names or intercept):
        raise ValueError("The formula has neither an intercept nor a predictor.")
    codes = tuple(dense_codes(values[variable].values.codes) for variable in absorbed)
    values = _detached(values, coding, X)
    smooths = tuple(
        block
        for label, (variable, *_) in coding.variables.items()
        if variable.is_smooth
        for block in smooth_blocks(label, coding.terms[label].start, states[variable]["smooth"])
    )
    rows = replace(rows, smooths=smooths)
    return {
        "data": replace(rows, X=X, roles=coding.roles(X), intercept=intercept, absorbed=codes),
        "offset": _offset(parsed, values),
        "coding": coding,
        "values": values,
        "absorbed": {variable: values[variable] for variable in absorbed},
    }


def _declared(variables: list[Variable]) -> dict[str, str | None]:
    """How to read each column: number() anywhere decides, and C() if it is the only use."""
    plain = {variable.columns[0] for variable in variables if variable.is_column}
    uses: dict[str, set[str]] = {}
    for variable in (variable for variable in variables if not variable.is_column):
        own = readings(variable)
        for name in variable.columns:
            uses.setdefault(name, {""} if name in plain else set()).add(own.get(name, ""))
    return dict.fromkeys(name for variable in variables for name in variable.columns) | {
        name: "factor" if kinds == {"factor"} else max(kinds - {"factor"}) or None
        for name, kinds in uses.items()
    }


def _detached(values: Values, coding: Coding, X: Array) -> Values:
    """Values that share no memory with the user's data: views of X where it holds them."""
    alone, own = coding.main_effects, Values()
    for variable, value in values.items():
        if isinstance(value, Coded):
            own[variable] = Coded(value.values.copy(), value.contrasts)
        elif part := alone.get(variable):
            own[variable] = X[:, part.start if value.ndim == 1 else part]
        else:
            own[variable] = value.copy()
    return own


def _check_rows(n_rows: int, cause: str) -> None:
    if n_rows < 2:
        raise ValueError(
            f"A fit needs at least 2 complete rows; there are {n_rows}. {cause}".strip()
        )


def _evaluate(
    states: dict[Variable, State],
    columns: dict[str, Column],
    rows: Mask,
    index: pd.Index,
    taught: Mask | None = None,
) -> Values:
    """The variables on the chosen rows. A value that is not finite is an error, not a gap.

    Functions learn from the rows `taught`, which include the chosen ones.
    """
    chosen = slice(None) if (every := rows.all()) else rows
    values = {}
    for variable, state in states.items():
        if variable.is_column and (column := columns[variable.columns[0]]).is_finite:
            values[variable] = column.values[chosen]
            continue
        if taught is None or variable.is_column or variable.is_smooth or every:
            value = evaluate(variable, [columns[k].values[chosen] for k in variable.columns], state)
        else:
            value = evaluate(variable, [columns[k].values[taught] for k in variable.columns], state)
            value = value[rows[taught]]
        if not (fine := is_defined(value)).all():
            raise ValueError(
                f"{variable.label} is infinite or undefined in the rows labelled "
                f"{examples(index[chosen][~fine])}."
            )
        values[variable] = value
    return values


def _response(
    variable: Variable, columns: dict[str, Column], rows: Mask, index: pd.Index, taught: Mask
) -> Array:
    value = _evaluate({variable: {}}, columns, rows, index, taught)[variable]
    try:
        y = as_numbers(value)
    except ValueError as error:
        raise ValueError(f"The response {variable.label!r} must be numeric: {error}.") from None
    if y.ndim != 1:
        raise ValueError(f"The response {variable.label!r} must be a single column.")
    return as_floats(y.copy())
