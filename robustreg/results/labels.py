"""A formula's coefficients as a reader would name them."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from robustreg.data.formula import Variable
from robustreg.data.frame import ModelFrame
from robustreg.data.transforms import Coded
from robustreg.numerics.arrays import Array

_SHORTEST_SERIES = 30
_NUMBERED = re.compile(r"(\D*)(\d+(?:\.\d+)?)(.*)", re.DOTALL)
_CONTRASTS = {"T.": "{}", "S.": "{} (vs mean)", "H.": "{} (vs earlier levels)"}
_DEGREES = {".L": "linear", ".Q": "quadratic", ".C": "cubic"}


def variable_name(variable: Variable) -> str:
    """Without a wrapper that only tells the formula how to read it, such as C() or I()."""
    if re.match(r"(C|factor|as_factor|relevel|number|as_numeric)\(_0[,)]", variable.code):
        return variable.columns[0]
    if variable.code.startswith("I(") and variable.label.startswith("I("):
        return variable.label[2:-1].strip()
    return variable.label


def readable_names(frame: ModelFrame) -> list[str]:
    """For example "rank: Prof × years" for "rank[T.Prof]:years". No two are the same."""
    shown = frame.parameters
    levels = {v: set(map(str, f.levels)) for v, f in frame.values.items() if isinstance(f, Coded)}
    names = list(shown.names)
    for label, term in shown.variables.items():
        if len(term) == 1 and term[0].is_column and term[0] not in levels:
            continue
        parts = (rf"`?{re.escape(v.label)}`?(?:\[(.*)\])?" for v in term)
        pattern = re.compile(":".join(parts), re.DOTALL)
        for j in range(len(names))[shown.terms[label]]:
            if found := pattern.fullmatch(names[j]):
                pairs = zip(term, found.groups(), strict=True)
                names[j] = " × ".join(_part(v, column, levels.get(v)) for v, column in pairs)
    taken = Counter(names)
    return [new if taken[new] == 1 else old for new, old in zip(names, shown.names, strict=True)]


def _part(variable: Variable, column: str | None, levels: set[str] | None) -> str:
    """One variable's share of a name; `column` is what the square brackets held."""
    name = variable_name(variable)
    if column is None:
        return name
    if levels is None:
        return f"{name}: {'degree' if name.startswith('poly(') else 'basis'} {column}"
    if column[:2] in _CONTRASTS and column[2:] in levels:
        column = _CONTRASTS[column[:2]].format(column[2:])
    elif column not in levels:
        column = _DEGREES.get(column, column.replace("^", "degree "))
    is_condition = column == "True" and name != variable.columns[0]
    return name if is_condition else f"{name}: {column}"


def baselines(frame: ModelFrame) -> dict[str, str]:
    """The level that each factor's other levels are compared with, where there is one."""
    shown, found = frame.parameters, {}
    for label, (variable, *more) in shown.variables.items():
        factor, names = frame.values[variable], shown.names[shown.terms[label]]
        if more or not isinstance(factor, Coded) or not 0 < len(names) < len(factor.levels):
            continue
        if names[-1].endswith(f"[T.{factor.levels[-1]}]") and str(factor.levels[0]) != "False":
            found[variable_name(variable)] = str(factor.levels[0])
    return found


@dataclass(frozen=True)
class Series:
    """Columns whose names differ only in a number, such as nm900, nm902, ...; by rising number."""

    names: list[str]
    numbers: Array
    stem: str


def longest_series(frame: ModelFrame) -> Series | None:
    """Among the numeric columns that enter as they are; None if no series is long."""
    found: dict[tuple[str, ...], dict[float, str]] = defaultdict(dict)
    for variable, part in frame.coding.main_effects.items():
        is_plain = variable.is_column and variable not in frame.coding.factors
        if is_plain and (name := _NUMBERED.fullmatch(variable.label)):
            found[name[1], name[3]][float(name[2])] = frame.names[part.start]
    stem = max(found, key=lambda stem: len(found[stem]), default=())
    if len(numbers := sorted(found[stem])) < _SHORTEST_SERIES:
        return None
    words = " ".join(filter(None, (word.strip(" ._") for word in stem)))
    return Series([found[stem][number] for number in numbers], np.array(numbers), words)
