"""The functions that a formula may call, and the interpreter that calls nothing else."""

import ast
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from formulaic import transforms

from robustreg.data.columns import TRUTHS, read_factor, tidy
from robustreg.data.formula import Variable
from robustreg.data.smooths import smooth_columns
from robustreg.numerics.arrays import Array
from robustreg.report.wording import examples, suggestion

State = dict[str, dict[str, Any]]  # what each call learnt from the training rows

_SIGNS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: np.divide,
    ast.Mod: np.mod,
    ast.Pow: np.float_power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: np.logical_not,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


@dataclass(frozen=True)
class Coded:
    """A factor, and formulaic's contrasts for it (None compares each level with the first)."""

    values: pd.Categorical
    contrasts: Any = None

    @cached_property
    def levels(self) -> pd.Index:
        """Those that occur."""
        values = self.values
        return values.categories[
            np.bincount(values.codes + 1, minlength=len(values.categories) + 1)[1:] > 0
        ].astype(object)


def _factor(
    values: Any, contrasts: Any = None, *, ref: Any = None, levels: Any = None, _state: Any
) -> Coded:
    factor = read_factor(values.values if isinstance(values, Coded) else values)
    if isinstance(contrasts, str | int | float):  # relevel(g, "b"), or Treatment("b")
        contrasts, ref = None, contrasts
    if _state:  # new rows are matched to the levels of the training rows later
        return Coded(factor, contrasts)
    _state["checked"] = True
    if levels is None and ref is None:
        return Coded(factor, contrasts)
    order = list(Coded(factor).levels)
    if levels is not None:
        if others := [level for level in order if level not in levels]:
            raise ValueError(f"levels leaves out {examples(others)}")
        order = list(levels)
    if ref is not None:
        if ref not in order:
            raise ValueError(f"{ref!r} is not among the levels {examples(order)}")
        order = [ref, *(level for level in order if level != ref)]
    return Coded(factor.set_categories(order), contrasts)


def _bs(x: Array, *arguments: Any, **options: Any) -> Any:
    return transforms.basis_spline(x, *arguments, **{"extrapolation": "extend", **options})


def _ns(x: Array, df: int | None = None, **options: Any) -> Any:
    """Natural cubic splines that span the same curves as R's `ns`, up to a constant."""
    if df is not None:
        options["knots"] = np.quantile(x, np.linspace(0, 1, df + 1)[1:-1])
    return transforms.natural_cubic_spline(x, constraints="center", **options)


def _summary(statistic: Callable[[Array], Any]) -> Callable[..., Any]:
    """A number that is computed from the training rows, and kept for new ones."""

    def learn(x: Array, _state: dict[str, Any]) -> Any:
        return _state["value"] if _state else _state.setdefault("value", statistic(x))

    return learn


_ELEMENTWISE = "sqrt cbrt exp expm1 log1p log2 log10 abs sign floor ceil sin cos tan arcsin arctan"
_ELEMENTWISE += " arcsinh tanh square power minimum maximum"
_NUMERIC: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _ELEMENTWISE.split()},
    "log": lambda x, base=np.e: np.log(x) / np.log(base),
    "round": lambda x, digits=0: np.round(x, digits),
    "asin": np.arcsin,
    "atan": np.arctan,
    "asinh": np.arcsinh,
    "ceiling": np.ceil,
    "pmin": np.minimum,
    "pmax": np.maximum,
    "ifelse": lambda test, yes, no: np.where(test, yes, no),
    "where": lambda test, yes, no: np.where(test, yes, no),
    "clip": lambda x, low, high: np.clip(x, low, high),
    "number": lambda x, decimal=None: x,
    "as_numeric": lambda x: x,
    "offset": lambda x: x,
}
_LEARNING: dict[str, Callable[..., Any]] = {
    "scale": transforms.scale,
    "center": transforms.center,
    "poly": transforms.poly,
    "bs": _bs,
    "ns": _ns,
    "mean": _summary(np.mean),
    "median": _summary(np.median),
    "sd": _summary(lambda x: np.std(x, ddof=1)),
    "min": _summary(np.min),
    "max": _summary(np.max),
}
_FACTORS = ("C", "factor", "as_factor", "relevel")
_GENERAL: dict[str, Callable[..., Any]] = {
    "I": lambda x: x,
    "c": lambda *values: list(values),
    **dict.fromkeys(["Treatment", "contr_treatment"], lambda reference=None: reference),
    **dict.fromkeys(["Sum", "contr_sum"], transforms.ContrastsRegistry.sum),
    **dict.fromkeys(["Helmert", "contr_helmert"], transforms.ContrastsRegistry.helmert),
    **dict.fromkeys(["Poly", "contr_poly"], transforms.ContrastsRegistry.poly),
}


def readings(variable: Variable) -> dict[str, str]:
    """Columns that the formula declares: "factor", or "number" followed by any decimal mark."""
    declared = {}
    for node in [] if variable.is_column else ast.walk(ast.parse(variable.code)):
        match node:
            case ast.Call(ast.Name(function), [ast.Name(alias), *rest], keywords):
                column = variable.columns[int(alias[1:])]
                if function in _FACTORS:
                    declared[column] = "factor"
                elif function in ("number", "as_numeric"):
                    marks = [*rest, *(keyword.value for keyword in keywords)]
                    declared[column] = "number" + "".join(str(ast.literal_eval(m)) for m in marks)
    return declared


def evaluate(variable: Variable, columns: list[Any], state: State) -> Array | Coded:
    """The values of a variable: a vector or matrix of floats, or a factor."""
    values = columns[0]
    if not variable.is_column:
        try:
            with np.errstate(all="ignore"):
                values = _value(ast.parse(variable.code, mode="eval").body, columns, state)
        except (TypeError, ValueError, IndexError) as error:
            problem = str(error).rstrip(".")
            raise ValueError(f"Cannot compute {variable.label}: {problem}.") from None
    if isinstance(values, Coded):
        return values
    if isinstance(values, pd.Categorical):
        return Coded(values)
    if np.shape(values)[:1] != (len(columns[0]),):
        raise ValueError(f"{variable.label} does not give one value for each row.")
    return Coded(read_factor(values)) if values.dtype.kind in "bUO" else values


def as_numbers(value: Any) -> Any:
    """True and False count as 1 and 0; other factors have no numbers."""
    value = value.values if isinstance(value, Coded) else value
    if isinstance(value, pd.Categorical):
        if pd.api.types.infer_dtype(value.categories) != "boolean":
            raise ValueError(f"a factor ({examples(value.categories, 3)}) is not a number")
        value = np.asarray(value)
    if isinstance(value, np.ndarray) and value.dtype.kind in "bO":
        return value.astype(np.float64)
    return value


def _spelt_like(column: Any, values: Any) -> Any:
    """Text in a comparison, read as the column's own text was."""
    if not isinstance(values, str | list):
        return np.asarray(values, dtype=object)
    if isinstance(values, list):
        return np.array([_spelt_like(column, value).item() for value in values], dtype=object)
    if column.dtype.kind == "f":
        raise ValueError(f"it compares numbers with the text {values!r}")
    truth = pd.api.types.infer_dtype(column) == "boolean"
    return np.array(TRUTHS.get(values.lower(), values) if truth else tidy(values), dtype=object)


def _value(node: ast.expr, columns: list[Any], state: State) -> Any:
    def of(part: ast.expr) -> Any:
        return _value(part, columns, state)

    match node:
        case ast.Constant(value):
            return value
        case ast.Name(alias):
            return columns[int(alias[1:])]
        case ast.List(items) | ast.Tuple(items):
            return [of(item) for item in items]
        case ast.Compare(left, [ast.Eq() | ast.NotEq() | ast.In() as sign], [right]):
            a = np.asarray(of(left))
            b = _spelt_like(a, of(right))
            same = pd.Index(a).isin(b.ravel()) if isinstance(sign, ast.In) else a == b
            return ~same if isinstance(sign, ast.NotEq) else same
        case ast.Compare(left, [sign], [right]) | ast.BinOp(left, sign, right) if (
            type(sign) in _SIGNS
        ):
            return _SIGNS[type(sign)](as_numbers(of(left)), as_numbers(of(right)))
        case ast.BoolOp(sign, parts):
            return _SIGNS[type(sign)].reduce([as_numbers(of(part)) for part in parts])
        case ast.UnaryOp(sign, operand) if type(sign) in _SIGNS:
            return _SIGNS[type(sign)](as_numbers(of(operand)))
        case ast.Call(ast.Name(name), arguments, keywords):
            options = {str(keyword.arg): of(keyword.value) for keyword in keywords}
            if name == "s" and "smooth" in state and not any(map(_holds_smooth, arguments)):
                return _smooth([of(a) for a in arguments], options, state["smooth"])
            return _call(
                name, [of(a) for a in arguments], options, state.setdefault(ast.dump(node), {})
            )
    raise ValueError("only arithmetic, single comparisons and calls are allowed")


def _holds_smooth(node: ast.expr) -> bool:
    return any(isinstance(part, ast.Name) and part.id == "s" for part in ast.walk(node))


def _smooth(arguments: list[Any], options: dict[str, Any], learnt: dict[str, Any]) -> Array:
    by = options.get("by")
    if isinstance(by, np.ndarray) and by.dtype.kind in "bUO":
        by = read_factor(by)
    options["by"] = by.values if isinstance(by, Coded) else by
    return smooth_columns(*map(as_numbers, arguments), _state=learnt, **options)


def _call(name: str, arguments: list[Any], options: dict[str, Any], learnt: dict[str, Any]) -> Any:
    if name in _GENERAL:
        return _GENERAL[name](*arguments, **options)
    if name in _FACTORS:
        return _factor(*arguments, _state=learnt, **options)
    numbers = [as_numbers(a) for a in arguments if name in _NUMERIC or name in _LEARNING]
    if name in _NUMERIC:
        function = _NUMERIC[name]
        if isinstance(function, np.ufunc) and (len(numbers) != function.nin or options):
            raise ValueError(f"{name} takes {function.nin} argument(s)")  # more would be outputs
        return function(*numbers, **options)
    if name in _LEARNING:
        values = _LEARNING[name](*numbers, _state=learnt, **options)
        values = getattr(values, "__wrapped__", values)
        return np.column_stack(list(values.values())) if isinstance(values, dict) else values
    if name == "s":
        raise ValueError("s() must be a term of its own on the right side")
    hint = suggestion(name, [*_NUMERIC, *_LEARNING, *_FACTORS])
    raise ValueError(f"formulas have no function {name!r}.{hint} Add it to the data as a column")
