"""The functions that a formula may call, and the interpreter that calls nothing else."""

import ast
import inspect
import operator
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial, reduce, wraps
from typing import Any

import numpy as np
import pandas as pd
from formulaic import transforms

from robustreg.data.columns import TRUTHS, Column, read_factor, tidy
from robustreg.data.formula import Variable
from robustreg.data.notation import bases
from robustreg.data.smooths import smooth_columns
from robustreg.numerics.arrays import Array, Mask
from robustreg.report.wording import examples, suggestion

State = dict[str, dict[str, Any]]  # what each call learnt from the training rows

_SIGNS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: np.divide,
    ast.Mod: np.mod,
    ast.FloorDiv: np.floor_divide,
    ast.Pow: np.float_power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_ORDERS: dict[type, Any] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
# Where a variable can have a value although one of its columns has none.
_BRIDGES_GAPS = re.compile(r"\b(?:ifelse|where|is_na|in|and|or)\b")


@dataclass(frozen=True)
class Coded:
    """A factor, and formulaic's contrasts for it (None compares each level with the first)."""

    values: pd.Categorical
    contrasts: Any = None

    def __getitem__(self, rows: Any) -> "Coded":
        return Coded(self.values[rows], self.contrasts)

    @cached_property
    def levels(self) -> pd.Index:
        """Those that occur."""
        values = self.values
        return values.categories[
            np.bincount(values.codes + 1, minlength=len(values.categories) + 1)[1:] > 0
        ].astype(object)


@dataclass(frozen=True)
class _Contrasts:
    """A `coding` for `size` levels. Without one, each is compared with the `base`-th level."""

    coding: Any = None
    size: Any = None
    base: Any = None


def _level(name: Any, levels: Iterable[Any]) -> Any:
    """The level of that name: 2 and "2" are one."""
    return next((level for level in levels if level == name or str(level) == str(name)), name)


def _factor(
    x: Any, contr: Any = None, *, ref: Any = None, levels: Any = None, _state: Any
) -> Coded:
    factor = read_factor(x.values if isinstance(x, Coded) else x)
    if isinstance(contr, str | int | float):  # relevel(g, "b"), or Treatment("b")
        contr, ref = None, contr
    elif isinstance(contr, list):  # factor(g, c("b", "a"))
        contr, levels = None, contr
    if not isinstance(contr := contr or _Contrasts(), _Contrasts):
        raise ValueError("its second argument must be contrasts, such as contr.sum")
    if _state:  # new rows are matched to the levels of the training rows later
        return Coded(factor, contr.coding)
    _state["checked"] = True
    if levels is None and ref is None and contr == _Contrasts():
        return Coded(factor)
    order = list(Coded(factor).levels)
    if contr.size not in (None, len(order), len(factor.categories)):
        raise ValueError(f"the contrasts are for {contr.size} levels, but there are {len(order)}")
    if levels is not None:
        levels = [_level(level, order) for level in levels]
        if others := [level for level in order if level not in levels]:
            raise ValueError(f"levels leaves out {examples(others)}")
        order = levels
    if contr.base is not None:
        if contr.base not in range(len(order) + 1):
            raise ValueError(f"base must be a position from 1 to {len(order)}")
        ref = order[int(contr.base) - 1]
    if ref is not None:
        if (ref := _level(ref, order)) not in order:
            raise ValueError(f"{ref!r} is not among the levels {examples(order)}")
        order = [ref, *(level for level in order if level != ref)]
    return Coded(factor.set_categories(order), contr.coding)


def _contrasts(coding: Callable[[], Any]) -> Callable[..., _Contrasts]:
    return lambda n=None: _Contrasts(coding(), n)


def _logical(truth: Any, unknown: Any) -> Any:
    """R's three values: true, false and, where an input is missing, unknown."""
    if not np.any(unknown):
        return truth
    codes = np.where(unknown, -1, truth)
    return pd.Categorical.from_codes(codes, pd.Index([False, True], dtype=object))


def _is_logical(value: Any) -> bool:
    values = value.categories if isinstance(value, pd.Categorical) else np.ravel(value)
    return pd.api.types.infer_dtype(values) == "boolean"


def _ifelse(test: Any, yes: Any, no: Any) -> Any:
    """Numbers, truth values or, if both branches are text, levels."""
    texts = [pd.api.types.infer_dtype(np.ravel(branch)) == "string" for branch in (yes, no)]
    if all(texts) and not any(isinstance(branch, pd.Categorical) for branch in (yes, no)):
        test = as_numbers(test)
        return np.where(np.isnan(test), None, np.where(test, yes, no))
    test, *branches = _operands(test, yes, no)
    numbers = np.where(np.isnan(test), np.nan, np.where(test, *branches))
    if _is_logical(yes) and _is_logical(no):
        return _logical(numbers == 1, np.isnan(numbers))
    return numbers


def _offset(x: Any) -> Array:
    if np.ndim(x := as_numbers(x)) > 1:
        raise ValueError("an offset is a single column")
    return x


def _seq(first: float, last: float, by: float | None = None) -> list[float]:
    """Also R's `first:last`."""
    by = np.copysign(1, last - first) if by is None else by
    steps = np.divide(last - first, by)
    if np.ndim(steps) or not 0 <= steps <= 100_000:
        raise ValueError("a sequence goes from one number to another, in up to 100,000 steps")
    values = first + by * np.arange(int(steps + 1e-10) + 1)
    return values.clip(min(first, last), max(first, last)).tolist()


def _summary(statistic: Callable[..., Any]) -> Callable[..., Any]:
    """A number that is computed from the training rows, and kept for new ones."""

    def learn(x: Array, *, na_rm: bool = True, _state: dict[str, Any]) -> Any:
        return _state["value"] if _state else _state.setdefault("value", statistic(_known(x)))

    return learn


def _quantile(
    x: Array, probs: Any = (0, 0.25, 0.5, 0.75, 1), *, na_rm: bool = True, _state: dict[str, Any]
) -> Any:
    return _summary(partial(np.quantile, q=probs))(x, _state=_state)


def _known(x: Array) -> Array:
    if not len(known := x[np.isfinite(x)]):
        raise ValueError("it has no finite value")
    return known


def _skipping_gaps(transform: Callable[..., Any]) -> Callable[..., Any]:
    """A transform of one column that learns from its finite values, and gives NaN for others."""

    @wraps(transform)
    def skipping(x: Array, *arguments: Any, **options: Any) -> Array:
        if np.ndim(x) != 1:
            raise ValueError(f"{transform.__name__} takes a single column")
        part = np.asarray(transform(_known(x), *arguments, **options))
        if len(part) == len(x):
            return part
        values = np.full((len(x), *part.shape[1:]), np.nan)
        values[np.isfinite(x)] = part
        return values

    return skipping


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
    "trunc": np.trunc,
    "seq": _seq,
    "clip": lambda x, low, high: np.clip(x, low, high),
    "number": lambda x, decimal=None: x,
    "as_numeric": lambda x: x,
}
_LEARNING: dict[str, Callable[..., Any]] = {
    "scale": _skipping_gaps(transforms.scale),
    "center": _skipping_gaps(transforms.center),
    "poly": _skipping_gaps(bases.poly),
    "bs": _skipping_gaps(bases.bs),
    "ns": _skipping_gaps(bases.ns),
    "cut": bases.cut,
    "quantile": _quantile,
    "mean": _summary(np.mean),
    "median": _summary(np.median),
    "sd": _summary(lambda x: np.std(x, ddof=1)),
    "min": _summary(np.min),
    "max": _summary(np.max),
}
_FACTORS = ("C", "factor", "as_factor", "relevel")
_GENERAL: dict[str, Callable[..., Any]] = {
    "I": lambda x: x,
    "c": lambda *values: [v for part in values for v in np.ravel(np.array(part, dtype=object))],
    "ifelse": _ifelse,
    "where": _ifelse,
    "offset": _offset,
    "is_na": lambda x: pd.isna(x.values if isinstance(x, Coded) else x),
    "Treatment": lambda reference=None: reference,
    "contr_treatment": lambda n=None, base=1: (
        n if isinstance(n, str) else _Contrasts(size=n, base=base)
    ),
    "contr_SAS": lambda n=None: _Contrasts(size=n, base=0),  # 0 wraps round to the last
    **dict.fromkeys(["Sum", "contr_sum"], _contrasts(transforms.ContrastsRegistry.sum)),
    **dict.fromkeys(["Helmert", "contr_helmert"], _contrasts(transforms.ContrastsRegistry.helmert)),
    **dict.fromkeys(["Poly", "contr_poly"], _contrasts(transforms.ContrastsRegistry.poly)),
}


def readings(variable: Variable) -> dict[str, str]:
    """Columns that the formula declares: "factor", "as_numeric", or "number" and its mark."""
    declared = {}
    for node in [] if variable.is_column else ast.walk(ast.parse(variable.code)):
        match node:
            case ast.Call(ast.Name(function), [ast.Name(alias), *rest], keywords):
                column = variable.columns[int(alias[1:])]
                if function in _FACTORS:
                    declared[column] = "factor"
                elif function in ("number", "as_numeric"):
                    marks = [*rest, *(keyword.value for keyword in keywords)]
                    declared[column] = function + "".join(str(ast.literal_eval(m)) for m in marks)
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
    if not isinstance(values, np.ndarray) or np.shape(values)[:1] != (len(columns[0]),):
        raise ValueError(f"{variable.label} does not give one value for each row.")
    return Coded(read_factor(values)) if values.dtype.kind in "bUO" else values


def bridged(variable: Variable, columns: dict[str, Column]) -> Mask | None:
    """The rows with a gap in which a variable such as ifelse(z > 0, x, 0) still has a value."""
    if variable.is_smooth or not _BRIDGES_GAPS.search(variable.code):
        return None
    inputs = [columns[name] for name in variable.columns]
    if not (gaps := np.logical_or.reduce([column.missing for column in inputs])).any():
        return None
    rows = gaps & is_defined(evaluate(variable, [column.values for column in inputs], {}))
    return rows if rows.any() else None


def is_defined(value: Array | Coded) -> Mask:
    """The rows in which a variable has a level, or finite numbers."""
    if isinstance(value, Coded):
        return value.values.codes >= 0
    return np.isfinite(value) if value.ndim == 1 else np.isfinite(value).all(axis=1)


def as_numbers(value: Any) -> Any:
    """True and False count as 1 and 0; other factors have no numbers."""
    value = value.values if isinstance(value, Coded) else value
    if isinstance(value, pd.Categorical):
        if pd.api.types.infer_dtype(value.categories) != "boolean":
            raise ValueError(f"a factor ({examples(value.categories, 3)}) is not a number")
        value = np.asarray(value)
    if isinstance(value, list):
        return np.array(value)
    if isinstance(value, np.ndarray) and value.dtype.kind in "bO":
        return value.astype(np.float64)
    return value


def _operands(*values: Any) -> list[Any]:
    """Numbers that can be combined row by row."""
    numbers = [v + 0 if isinstance(v, bool) else as_numbers(v) for v in values]
    if any(np.asarray(v).dtype.kind == "U" for v in numbers):
        raise ValueError("text is not a number")
    if len(shapes := {np.shape(v) for v in numbers} - {(), (1,)}) > 1:
        raise ValueError(f"it combines values of the shapes {' and '.join(map(str, shapes))}")
    return numbers


def _spelt_like(column: Any, values: Any) -> Any:
    """Text in a comparison, read as the column's own text was."""
    if isinstance(values, int | float) and pd.api.types.infer_dtype(column) == "string":
        values = f"{values:.15g}"
    if not isinstance(values, str | list):
        return np.asarray(values, dtype=object)
    if isinstance(values, list):
        return np.array([_spelt_like(column, value).item() for value in values], dtype=object)
    if column.dtype.kind == "f":
        raise ValueError(f"it compares numbers with the text {values!r}")
    if pd.api.types.infer_dtype(column) == "boolean":
        return np.array(TRUTHS.get(values.lower(), values), dtype=object)
    return np.array(_level(tidy(values), pd.unique(column.ravel())), dtype=object)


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
            a, b = (v.values if isinstance(v, Coded) else v for v in (of(left), of(right)))
            a, b = (b, a) if isinstance(a, str) and not isinstance(sign, ast.In) else (a, b)
            b = _spelt_like(a := np.asarray(a), b)
            if isinstance(sign, ast.In):
                return pd.Index(a).isin(b.ravel())
            return _logical((a == b) != isinstance(sign, ast.NotEq), pd.isna(a) | pd.isna(b))
        case ast.Compare(left, [sign], [right]) if type(sign) in _ORDERS:
            a, b = _operands(of(left), of(right))
            return _logical(_ORDERS[type(sign)](a, b), np.isnan(a) | np.isnan(b))
        case ast.BinOp(left, sign, right) if type(sign) in _SIGNS:
            return _SIGNS[type(sign)](*_operands(of(left), of(right)))
        case ast.BoolOp(sign, parts):
            sides, decisive = _operands(*map(of, parts)), isinstance(sign, ast.Or)
            settled = reduce(np.logical_or, [np.abs(np.sign(v)) == decisive for v in sides])
            unknown = reduce(np.logical_or, map(np.isnan, sides))
            return _logical(settled == decisive, unknown & ~settled)
        case ast.UnaryOp(ast.Not(), operand):
            return _logical((a := as_numbers(of(operand))) == 0, np.isnan(a))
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
    function: Any = _factor if name in _FACTORS else (_GENERAL | _NUMERIC | _LEARNING).get(name)
    if name == "s":
        raise ValueError("s() must be a term of its own on the right side")
    if function is None:
        hint = suggestion(name, [*_NUMERIC, *_LEARNING, *_FACTORS, *_GENERAL]).replace("_", ".")
        raise ValueError(
            f"formulas have no function {name.replace('_', '.')!r}.{hint} Add it to the data as "
            "a column"
        )
    if name in _NUMERIC or name in _LEARNING:
        arguments = [as_numbers(argument) for argument in arguments]
    if isinstance(function, np.ufunc):
        if len(arguments) != function.nin or options:  # more would be outputs
            raise ValueError(f"{name} takes {function.nin} argument(s)")
        return function(*_operands(*arguments))
    signature = inspect.signature(function)
    state: dict[str, Any] = {"_state": learnt} if "_state" in signature.parameters else {}
    try:
        signature.bind(*arguments, **options, **state)
    except TypeError:
        takes = [key.replace("_", ".") for key in signature.parameters if key != "_state"]
        raise ValueError(f"the arguments of {name} are {', '.join(takes)}") from None
    return function(*arguments, **options, **state)
