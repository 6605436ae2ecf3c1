"""A design: a generator of data sets, a grid of scenarios, and the seed of every draw."""

import copy
import inspect
import itertools
import json
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from robustreg.data.model import ModelData
from robustreg.data.sampling import time_ranks
from robustreg.data.validation import as_floats, check_weights, group_codes
from robustreg.estimators.parameters import Rule, check_values, is_list
from robustreg.numerics.arrays import Array, Mask
from robustreg.simulation.seeds import Seed, is_ours, seeded_globals

Scenario = dict[str, Any]
MAX_SCENARIOS = 100_000
_ONLY_IN_A_DRAW = ("groups", "weights", "time")  # in a mapping, these are extras like any other


@dataclass(slots=True)
class Draw:
    """One simulated data set and the truth behind it.

    Attributes
    ----------
    X, y : ndarray of shapes (n, p) and (n,)
    coef, intercept : optional
        The true slopes and intercept, for measures of estimation error.
    X_test, y_test : ndarray, optional
        New rows, for prediction error.
    outliers : boolean ndarray of shape (n,), optional
        Which rows were contaminated.
    uncertain : tuple of two `Uncertain`, optional
        The imprecise predictors and response whose centres are `X` and `y`.
    groups, weights, time : ndarray of shape (n,), optional
        Clusters, relative weights and the order in time, as in `fit`. Intervals allow for them.
    extras : dict
        Anything else that a measure or a method may want.
    """

    X: Array
    y: Array
    coef: Array | None = None
    intercept: float | None = None
    X_test: Array | None = None
    y_test: Array | None = None
    outliers: Mask | None = None
    uncertain: tuple[Any, Any] | None = None
    extras: dict[str, Any] = field(default_factory=dict)
    groups: Any = None
    weights: Any = None
    time: Any = None

    def model_data(self) -> ModelData:
        data = ModelData.of(self.X, self.y)
        if self.groups is not None:
            data.groups = group_codes(self.groups, len(self.y))
        if self.weights is not None:
            weights = check_weights(self.weights, len(self.y))
            data.frequencies, data.weights = (
                np.sign(weights),
                as_floats(np.where(weights > 0, weights / weights[weights > 0].mean(), 1.0)),
            )
        if self.time is not None:
            index = pd.RangeIndex(len(self.y))
            data.time = time_ranks(as_floats(self.time), data.groups, data.frequencies, index)
        return data


@dataclass(frozen=True)
class ByScenario:
    """A method that depends on the scenario: `choose(scenario)` gets its dict and returns one."""

    choose: Callable[[Scenario], Any]


def checked_draw(answer: Any) -> Draw:
    """What a user's generator returned, as a `Draw` of finite arrays that fit together."""
    if isinstance(answer, tuple) and 2 <= len(answer) <= 4:
        answer = Draw(*answer)
    elif isinstance(answer, Mapping) and {"X", "y"} <= answer.keys():
        extras = dict(answer)
        known = {
            f.name: extras.pop(f.name)
            for f in fields(Draw)
            if f.name in extras and f.name not in _ONLY_IN_A_DRAW
        }
        answer = Draw(**{"extras": extras, **known})
    if not isinstance(answer, Draw):
        raise TypeError("A generator must return (X, y, coef), a mapping with X and y, or a Draw.")
    arrays: dict[str, Any] = {
        name: as_floats(getattr(answer, name))
        for name in ("X", "y", "coef", "X_test", "y_test")
        if getattr(answer, name) is not None
    }
    X = arrays["X"]
    if X.ndim != 2 or len(X) < 2:
        raise ValueError(f"The generator's X must be a matrix of 2 or more rows; got {X.shape}.")
    if ("X_test" in arrays) != ("y_test" in arrays):
        raise ValueError("The generator must return both X_test and y_test, or neither.")
    (n, p), m = X.shape, np.size(arrays.get("y_test", ()))
    shapes = {"X": (n, p), "y": (n,), "coef": (p,), "X_test": (m, p), "y_test": (m,)}
    for name, values in arrays.items():
        if values.shape != shapes[name]:
            raise ValueError(
                f"The generator's {name} has shape {values.shape}, not {shapes[name]}."
            )
        if not np.isfinite(values).all():
            raise ValueError(f"The generator's {name} contains NaN or infinity.")
    return replace(answer, **arrays)


@dataclass(frozen=True)
class Source:
    """The draws of one scenario under one seed."""

    generate: Callable[..., Any]
    arguments: Scenario
    key: str
    stem: str  # what the seeds of all its replications begin with

    def seed_of(self, replication: int, use: str) -> Seed:
        return Seed(f"{self.stem}:{replication}:{use}", self.stem)

    def draw(self, replication: int) -> Draw:
        rng = self.seed_of(replication, "data").generator()
        try:
            if is_ours(self.generate):
                return self.generate(rng, **self.arguments)
            with seeded_globals(self.seed_of(replication, "generator")):
                return checked_draw(self.generate(rng, **self.arguments))
        except Exception as error:
            error.add_note(f"While drawing replication {replication} of scenario {self.key}.")
            raise


class Design:
    """A generator of data sets and the scenarios at which to run it.

    Parameters
    ----------
    generate : callable
        `generate(rng, **scenario)` takes a numpy `Generator` and returns `(X, y, coef)`, a `Draw`,
        or a mapping with a `Draw`'s fields.
    grid : mapping, list of mappings or DataFrame, optional
        Factors as below. Each entry of a list, or row of a frame, adds its own scenarios.
    **factors
        A value or a list of levels for each argument of `generate`; all combinations are run.
        Levels are numbers, text, booleans or None. For other objects pass a dict from labels to
        them: tables and seeds use the label, and the generator gets the object.

    Attributes
    ----------
    factors : list of str
    scenarios : list of dict
    """

    def __init__(self, generate: Callable[..., Any], grid: Any = None, /, **factors: Any) -> None:
        if not callable(generate):
            raise TypeError(f"A design starts from a function of (rng, ...); got {generate!r}.")
        self.generate = generate
        self.shared: list[str] = []
        signature = inspect.signature(generate)
        self._defaults = {
            name: parameter.default
            for name, parameter in signature.parameters.items()
            if _is_level(parameter.default)
        }
        self._objects: dict[str, dict[Any, Any]] = {}
        if isinstance(grid, pd.DataFrame):
            grid = grid.to_dict("records")
        grids = [grid or {}] if grid is None or isinstance(grid, Mapping) else grid
        found: dict[str, Scenario] = {}
        for part in grids:
            levels = {k: self._levels(k, v) for k, v in {**part, **factors}.items()}
            try:
                signature.bind(None, **levels)
            except TypeError as error:
                raise TypeError(f"The factors do not suit the generator: {error}.") from None
            if len(found) + math.prod(map(len, levels.values())) > MAX_SCENARIOS:
                raise ValueError(f"A design may have at most {MAX_SCENARIOS:,} scenarios.")
            for values in itertools.product(*levels.values()):
                scenario = dict(zip(levels, values, strict=True))
                found.setdefault(self.key(scenario), scenario)
        if not found:
            raise ValueError("The design has no scenarios.")
        self.factors = list(dict.fromkeys(name for s in found.values() for name in s))
        for name in set(self.factors) - self._defaults.keys():
            if not all(name in scenario for scenario in found.values()):
                raise ValueError(f"Every part of the grid must give the factor {name!r}.")
        self.scenarios = [
            {name: s.get(name, self._defaults.get(name)) for name in self.factors}
            for s in found.values()
        ]

    def _levels(self, name: str, given: Any) -> list[Any]:
        if isinstance(given, Mapping):
            self._objects.setdefault(name, {}).update(given)
        several = is_list(given) or isinstance(given, Mapping | pd.Series | pd.Index)
        levels = [
            v.item() if isinstance(v, np.generic) else v for v in (given if several else [given])
        ]
        if not levels:
            raise ValueError(f"The factor {name!r} has no levels.")
        for level in levels:
            if not _is_level(level):
                raise ValueError(
                    f"The factor {name!r} has the level {level!r}. Levels are numbers, text, "
                    "booleans or None; for anything else pass a dict from labels to the objects."
                )
        return levels

    def key(self, scenario: Scenario) -> str:
        """The scenario as canonical text, from which its seeds come.

        Order, 1 against 1.0, and stating a default make no difference, so a scenario keeps its
        draws when the grid around it gains a factor.
        """
        stated = {
            name: int(value) if isinstance(value, float) and value.is_integer() else value
            for name, value in scenario.items()
            if name not in self._defaults or value != self._defaults[name]
        }
        return json.dumps(stated, sort_keys=True)

    def source(self, scenario: Scenario, seed: int) -> Source:
        arguments = {k: self._objects.get(k, {}).get(v, v) for k, v in scenario.items()}
        seeded = self.key({k: v for k, v in scenario.items() if k not in self.shared})
        return Source(self.generate, arguments, self.key(scenario), f"{seed}:{seeded}")

    def sharing(self, *factors: str) -> "Design":
        """This design with common random numbers: these factors' levels do not enter the seeds."""
        for name in set(factors) - {*self.factors, *self._defaults}:
            raise ValueError(f"There is no factor {name!r}; the factors are {self.factors}.")
        design = copy.copy(self)
        design.shared = sorted({*self.shared, *factors})
        return design

    def find(self, levels: Mapping[str, Any]) -> list[int]:
        """Positions of the scenarios that have this level, or one of these, of each factor."""
        for name in levels.keys() - set(self.factors):
            raise ValueError(f"There is no factor {name!r}; the factors are {self.factors}.")
        wanted = {name: list(v) if is_list(v) else [v] for name, v in levels.items()}
        found = [
            position
            for position, scenario in enumerate(self.scenarios)
            if all(scenario[name] in values for name, values in wanted.items())
        ]
        if not found:
            raise ValueError(f"No scenario has {dict(levels)}.")
        return found

    def draw(self, replication: int = 0, random_state: int = 0, **levels: Any) -> Draw:
        """The data that `simulate` uses in one replication of the scenario with these levels."""
        first, *others = self.find(levels)
        if others:
            unsettled = varying([self.scenarios[i] for i in (first, *others)])
            raise ValueError(f"Several scenarios match; also give {', '.join(unsettled)}.")
        return self.source(self.scenarios[first], int(random_state)).draw(int(replication))

    def subset(self, positions: Iterable[int]) -> "Design":
        """The design of only the scenarios at these positions."""
        part = copy.copy(self)
        part.scenarios = [self.scenarios[position] for position in positions]
        return part

    def checked(self, rules: Mapping[str, Rule]) -> "Design":
        """This design, after refusing any level that breaks its factor's rule."""
        for scenario in self.scenarios:
            check_values("Design", scenario, rules)
        return self

    def __len__(self) -> int:
        return len(self.scenarios)

    def __repr__(self) -> str:
        levels = {
            name: list(dict.fromkeys(s[name] for s in self.scenarios)) for name in self.factors
        }
        listed = "".join(f", {name}={values}" for name, values in levels.items())
        return f"<Design of {len(self)} scenarios{listed}>"


def varying(scenarios: Iterable[Scenario]) -> list[str]:
    """The factors that take more than one level."""
    first, *others = scenarios
    return [name for name in first if any(other[name] != first[name] for other in others)]


def _is_level(value: Any) -> bool:
    return value is None or (isinstance(value, str | int | float) and value == value)
