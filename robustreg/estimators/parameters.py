"""Legal parameter values, stated as data."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Rule:
    """A test of one value, and the words that describe it in an error."""

    words: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(f"{self.words} or {other.words}", lambda v: self.accepts(v) or other.accepts(v))


def number(words: str, test: Callable[[Any], bool]) -> Rule:
    """A finite number that passes the test."""
    return Rule(
        words,
        lambda v: isinstance(v, Real) and not isinstance(v, bool) and math.isfinite(v) and test(v),
    )


def one_of(*choices: str) -> Rule:
    return Rule(", ".join(map(repr, choices)), lambda v: isinstance(v, str) and v in choices)


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or (
        isinstance(value, np.ndarray) and value.ndim == 1
    )


def tunable(rule: Rule) -> Rule:
    """One value (fixed), a list of them (searched) or "auto"."""
    listed = Rule(
        "a list of those", lambda v: is_list(v) and len(v) > 0 and all(map(rule.accepts, v))
    )
    return rule | listed | one_of("auto")


POSITIVE = number("a positive number", lambda v: v > 0)
NON_NEGATIVE = number("a number >= 0", lambda v: v >= 0)
FRACTION = number("a number strictly between 0 and 1", lambda v: 0 < v < 1)
COUNT = number("a positive integer", lambda v: isinstance(v, Integral) and int(v) > 0)
BOOLEAN = Rule("True or False", lambda v: isinstance(v, bool | np.bool_))
NONE = Rule("None", lambda v: v is None)


def check_values(owner: str, values: Mapping[str, Any], rules: Mapping[str, Rule]) -> None:
    """Raise ValueError for the first value that breaks its rule."""
    for name, value in values.items():
        if name in rules and not rules[name].accepts(value):
            raise ValueError(f"{owner}: {name} must be {rules[name].words}; got {value!r}.")


CV = number("a number of folds >= 2", lambda v: isinstance(v, Integral) and int(v) >= 2) | Rule(
    "a scikit-learn splitter or a list of (train, test) rows",
    lambda v: not isinstance(v, str) and (hasattr(v, "split") or isinstance(v, Iterable)),
)
