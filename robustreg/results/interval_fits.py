"""`fit` for formulas that name intervals: `x` for the columns `x_lo` and `x_hi`."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from robustreg.data.columns import read_numbers
from robustreg.data.formula import Formula, parse
from robustreg.data.frame import ModelFrame, model_frame
from robustreg.data.sampling import Sampling
from robustreg.data.source import as_frame
from robustreg.estimators.methods import Method, resolve
from robustreg.estimators.parameters import NONE, check_values, one_of
from robustreg.numerics.arrays import Array
from robustreg.report.style import Figure
from robustreg.report.summary import Summary, jsonable
from robustreg.results.base import BaseResult
from robustreg.uncertain import CentreRange, UncertainLAD, UncertainLeastSquares, UncertainSVR
from robustreg.uncertain.base import IntervalRegressor
from robustreg.uncertain.variables import Uncertain, interval_ends, interval_pairs, is_interval_type

METHODS = {
    method.__name__.lower(): method
    for method in (UncertainSVR, UncertainLeastSquares, UncertainLAD, CentreRange)
}


def _estimator(method: Any) -> Any:
    """The estimator for intervals that `method` stands for, or None."""
    if isinstance(method, str):
        method = METHODS.get(method.lower())
    method = method() if isinstance(method, type) and method in METHODS.values() else method
    return method if isinstance(method, IntervalRegressor) else None


def _columns(formula: Formula) -> set[str]:
    variables = [formula.response, *(variable for term in formula.terms for variable in term)]
    return {name for variable in variables for name in variable.columns}


def _typed(frame: pd.DataFrame) -> set[str]:
    return {
        str(name) for name, dtype in frame.dtypes.items() if isinstance(dtype, pd.IntervalDtype)
    }


def _with_bands(formula: str, frame: pd.DataFrame) -> pd.DataFrame:
    """A response in bands from `pandas.cut` is an interval. A predictor in bands stays a factor."""
    bands = {
        str(name): name
        for name, dtype in frame.dtypes.items()
        if isinstance(dtype, pd.CategoricalDtype) and is_interval_type(dtype)
    }
    if not bands:
        return frame
    names = [*dict.fromkeys(map(str, frame.columns)), *interval_pairs(frame)]
    response = parse(formula, names, set()).response
    if not (response.is_column and response.columns[0] in bands):
        return frame
    frame, name = frame.copy(deep=False), bands[response.columns[0]]
    frame[name] = pd.arrays.IntervalArray.from_arrays(*interval_ends(frame[name]))
    return frame


def has_intervals(formula: str, frame: pd.DataFrame, method: Any = None) -> bool:
    """Whether the formula or the method asks for intervals. `.` alone does not pair columns."""
    if _estimator(method) is not None:
        return True
    kinds = set(map(type, frame.dtypes.to_numpy()))
    special = not kinds.isdisjoint((pd.IntervalDtype, pd.CategoricalDtype))
    stems = list(interval_pairs(frame))
    typed = _typed(_with_bands(formula, frame)) if special else set()
    if not (stems or typed):
        return False
    names = list(dict.fromkeys(map(str, frame.columns)))
    try:
        return bool(_columns(parse(formula, names, set())) & typed)
    except ValueError:
        parse(formula, names + stems, set())  # a misspelt name gets a suggestion from them all
        return True


def _as_centres(frame: pd.DataFrame, used: set[str]) -> tuple[pd.DataFrame, dict[str, Array]]:
    """The frame with a column of centres for each interval, and the half-widths of those used."""
    pairs, typed = interval_pairs(frame), _typed(frame)
    centres, radii, added = frame.rename(columns=str), {}, {}
    for name in [*pairs, *typed]:
        centre = np.full(len(frame), np.nan)
        if name in used:
            if name in typed:
                ends = list(interval_ends(centres[name]))
            else:
                ends = [read_numbers(frame[end], end).values for end in pairs[name]]
            table = pd.DataFrame(np.column_stack(ends).astype(np.float64), frame.index)
            known = table.notna().all(axis=1).to_numpy()
            radii[name] = centre.copy()
            if known.any():
                interval = Uncertain.linear(*(table[end][known].rename(name) for end in (0, 1)))
                centre[known] = interval.expected_value()
                radii[name][known] = interval.shapes[0].offset(1.0)
        added[name] = centre
    # Each centre takes the place of its interval, so that `.` keeps the order of the columns.
    places = {name: name for name in typed} | {pair[0]: name for name, pair in pairs.items()}
    unused = {end for ends in pairs.values() for end in ends if end not in used} | typed
    columns = []
    for name, column in centres.items():
        if name in places:
            columns.append(pd.Series(added[places[name]], frame.index, name=places[name]))
        if name not in unused:
            columns.append(column)
    return pd.concat(columns, axis=1), radii


def fit_intervals(
    formula: str,
    frame: pd.DataFrame,
    method: Any,
    sampling: Sampling,
    **parameters: Any,
) -> "IntervalResult":
    """Fit a formula whose intervals enter as plain terms. The default method is `UncertainSVR`."""
    estimator = _estimator("uncertainsvr" if method is None else method)
    if estimator is None:
        raise ValueError(
            f"The formula uses intervals, which the method {method!r} cannot fit. The methods for "
            f"intervals: {', '.join(METHODS)}."
        )
    centres, radii = interval_frame(formula, frame, sampling)
    return IntervalResult(centres, resolve(estimator, **parameters), radii)


def interval_frame(
    formula: str, frame: pd.DataFrame, sampling: Sampling
) -> tuple[ModelFrame, dict[str, Array]]:
    """The model of the intervals' centres, and their half-widths in every row of the data."""
    frame = _with_bands(formula, frame)
    pairs, given = interval_pairs(frame), sampling.columns
    ends = {end for pair in pairs.values() for end in pair}
    names = [*dict.fromkeys(map(str, frame.columns)), *pairs]
    parsed = parse(formula, names, ends | given)
    # If the response is one end of an interval, `.` must not bring that interval in.
    leaks = {name for name in parsed.swept if {*pairs.get(name, ())} & {*parsed.response.columns}}
    parsed = parse(formula, names, ends | given | leaks)
    centres, radii = _as_centres(frame, _columns(parsed) | given)
    centres = centres.drop(columns=list(leaks))
    for term in [(parsed.response,), *parsed.terms]:
        named = [name for variable in term for name in variable.columns if name in radii]
        if named and not (len(term) == 1 and term[0].is_column):
            raise ValueError(
                f"The interval {named[0]!r} can enter only as a plain term, not in "
                f"{':'.join(variable.label for variable in term)!r}. Transform its two ends in "
                "the data instead."
            )
    return model_frame(formula, centres, sampling), radii


def _predictors(frame: ModelFrame, X: Array, radii: dict[str, Array], index: pd.Index) -> Uncertain:
    half = np.zeros(X.shape)
    for label, (variable, *_) in frame.coding.variables.items():
        if variable.is_column and variable.columns[0] in radii:
            half[:, frame.coding.terms[label].start] = radii[variable.columns[0]]
    table = Uncertain.linear(X - half, X + half)
    table.names, table.index = frame.names, index
    return table


def _fitted(method: IntervalRegressor, frame: ModelFrame, radii: dict[str, Array]) -> Any:
    model = clone(method)
    for name in ("alpha", "beta"):  # levels may be given for every row of the data
        if (levels := np.asarray(getattr(model, name, None))).shape == frame.labels.shape:
            model.set_params(**{name: levels[frame.positions]})
    used = {name: radius[frame.positions] for name, radius in radii.items()}
    radius = used.get(frame.response, 0.0)
    y = Uncertain.linear(frame.data.y - radius, frame.data.y + radius)
    y.names = [frame.response]
    return model.fit(_predictors(frame, frame.data.X, used, frame.index), y, frame.data.mass)


class IntervalResult(BaseResult):
    """A method for imprecise observations, fitted to a formula.

    Attributes
    ----------
    params : Series
        Coefficients, "Intercept" first. They have no standard errors.
    fitted, residuals : Series
        Expected values, by the labels of the rows used.
    outliers, active, dropped : Index
        The labels of the rows screened out, of those that determine a min-max fit, and of those
        left out for missing values.
    estimator : estimator
        The fitted estimator, with its `objective_`, `gap_`, `epsilon_min_` and `residuals()`.
    """

    def __init__(self, frame: ModelFrame, method: Method, radii: dict[str, Array]) -> None:
        """`radii` holds each interval's half-widths in every row of the data, used or not."""
        method.check(frame.data)
        if frame.parsed.offsets or not frame.parsed.intercept:
            raise ValueError("A fit to intervals needs an intercept, and takes no offset.")
        self.estimator, self._radii = _fitted(method.model, frame, radii), radii
        super().__init__(frame, method, self.estimator.fit_)
        self.active = frame.index[self.fit.minmax.active if self.fit.minmax else []]

    @property
    def flags(self) -> Any:
        return (
            self.fit.minmax.outliers.copy() if self.fit.minmax else np.zeros_like(self.data.y, bool)
        )

    def _again(self, frame: ModelFrame, method: Method) -> Self:
        return type(self)(frame, method, self._radii)

    def __getattr__(self, name: str) -> Any:
        if name in ("bse", "pvalues", "conf_int", "anova", "test", "bootstrap"):
            raise AttributeError(
                f"A fit to intervals has no {name}: its data are beliefs, not a random sample. "
                "Use forecast() for an interval."
            )
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def _on_new_rows(self, new: Any, compute: Any) -> pd.DataFrame:
        if new is None:
            return compute(self.estimator.sample_.table[:, :-1]).set_axis(self.frame.index)
        frame, needed = as_frame(new), set(self.frame.kinds)
        centres, radii = _as_centres(frame, needed)
        for name in self._radii.keys() & needed - set(centres.columns):
            raise ValueError(f"The data have neither {name!r} nor both {name}_lo and {name}_hi.")
        for name in radii.keys() - self._radii:
            raise ValueError(f"{name!r} was crisp in the fit, so it cannot be an interval here.")
        found = self.frame.encode(centres)
        rows, index = found.complete, found.index
        if not rows.any():
            raise ValueError("No new row is complete.")
        radii = {name: radius[rows] for name, radius in radii.items()}
        table = compute(_predictors(self.frame, found.data.X, radii, index[rows]))
        return self._on_all_rows(table, rows, index)

    def forecast(self, new: Any = None, level: float = 0.95) -> pd.DataFrame:
        """The estimator's `forecast` for new rows, whose values may be intervals or crisp."""
        return self._on_new_rows(new, lambda X: self.estimator.forecast(X, level))

    def predict(self, new: Any = None, interval: str | None = None, level: float = 0.95) -> Any:
        """The fitted function as a Series or, with `interval="prediction"`, the `forecast`."""
        check_values("predict", {"interval": interval}, {"interval": one_of("prediction") | NONE})
        if interval:
            return self.forecast(new, level)[["mean", "lower", "upper"]]
        table = self._on_new_rows(new, lambda X: pd.DataFrame(self.estimator.predict(X)))
        return table[0].rename(self.frame.response)

    def predict_bounds(self, new: Any = None) -> pd.DataFrame:
        """The predicted ends of the response, from the centre-and-range method."""
        if not isinstance(self.estimator, CentreRange):
            raise ValueError("Only method='centrerange' predicts the two ends. Use forecast().")
        return self._on_new_rows(new, self.estimator.predict_bounds)

    def plot(self) -> Figure:
        """The intervals as boxes, with the fit and its tube."""
        return self.estimator.plot()

    def summary(self) -> Summary:
        """A report that prints in a terminal, renders in a notebook and has `to_latex()`."""
        own = self.estimator.summary()
        facts = {"Formula": self.frame.formula, **own.facts}
        facts["Intervals"] = ", ".join(sorted(self._radii)) or "none"
        if len(self.dropped):
            facts["Rows dropped"] = str(len(self.dropped))
        return Summary(own.title, facts, own.tables, own.notes + self.frame.notes)

    def to_dict(self) -> dict[str, Any]:
        """The summary's contents, ready for `json.dumps`."""
        summary, parts = self.summary(), self.fit.attributes()
        contents = {
            "formula": self.frame.formula,
            "method": self.method.name,
            "coefficients": summary.tables["Coefficients"],
            **{key: value for key, value in parts.items() if np.ndim(value) == 0},
            **{key: getattr(self, key) for key in ("converged", "outliers", "active", "dropped")},
            "notes": summary.notes,
        }
        return jsonable(contents)
