"""Descriptions of generators, methods and measures that tell one study from another.

A library's function or class is known by its name. The user's own is known by its code, with the
constants, data and other functions of the user's that it reads, so that an edit is noticed.
"""

import dis
import hashlib
import inspect
import json
import os
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from functools import partial
from numbers import Integral, Real
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

_LIBRARIES = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
_NO_EFFECT = {"n_jobs", "verbose"}
_DATA = (str, bytes, Real, tuple, list, dict, set, range, np.ndarray, pd.DataFrame, pd.Series)
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_MUTATORS = {"append", "extend", "add", "update", "setdefault", "pop", "insert", "clear"}


def fingerprint(thing: Any) -> str:
    """A hash that is the same in every process for the same function, estimator or data."""
    return _digest(json.dumps(_describe(thing, {}), sort_keys=True).encode())


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _describe(thing: Any, seen: dict[int, Any]) -> Any:
    inner = partial(_describe, seen=seen)
    if thing is None or isinstance(thing, str | bool):
        return thing
    if isinstance(thing, Integral):
        return int(thing)
    if isinstance(thing, Real):
        return int(float(thing)) if float(thing).is_integer() else float(thing)
    if isinstance(thing, pd.DataFrame | pd.Series):
        return inner(thing.to_numpy())
    if isinstance(thing, np.ndarray | np.generic):
        plain = thing.dtype != object and thing.ndim
        return [thing.shape, _digest(thing.tobytes())] if plain else inner(thing.tolist())
    if isinstance(thing, Mapping):
        return {str(key): inner(thing[key]) for key in sorted(thing, key=str)}
    if isinstance(thing, list | tuple):
        return [inner(item) for item in thing]
    if isinstance(thing, set | frozenset):
        return sorted(fingerprint(item) for item in thing)
    if isinstance(thing, bytes | complex | range | slice | os.PathLike):
        return repr(thing)
    if isinstance(thing, partial):
        return inner([thing.func, thing.args, thing.keywords])
    if isinstance(thing, MethodType):
        return inner([thing.__func__, thing.__self__])
    if isinstance(thing, CodeType):
        return [_digest(thing.co_code), thing.co_names, inner(thing.co_consts)]
    named = isinstance(thing, ModuleType | np.ufunc) or inspect.isbuiltin(thing)
    if named or (isinstance(thing, FunctionType | type) and _in_library(thing)):
        return f"{(getattr(thing, '__module__', None) or '').partition('.')[0]}.{thing.__name__}"
    if hasattr(thing, "get_params") and not isinstance(thing, type):
        return [inner(type(thing)), inner(_stated_parameters(thing))]
    if id(thing) in seen:  # functions and objects may refer to each other in circles
        return "seen"
    seen[id(thing)] = thing
    if isinstance(thing, FunctionType):
        return inner([thing.__code__, thing.__defaults__, thing.__kwdefaults__, _reads(thing)])
    if isinstance(thing, type):
        members = {k: v for k, v in vars(thing).items() if _counts(v) and not k.startswith("__")}
        special = [vars(thing).get(name) for name in ("__init__", "__call__")]
        return inner([thing.__name__, thing.__bases__, members, special])
    if hasattr(thing, "__wrapped__"):  # a numba function, say
        return inner(thing.__wrapped__)
    public = {k: v for k, v in getattr(thing, "__dict__", {}).items() if not k.startswith("_")}
    return inner([type(thing), public])


def _stated_parameters(estimator: Any) -> dict[str, Any]:
    """Without the defaults, so that a release with one more parameter can resume a study."""
    declared = inspect.signature(type(estimator)).parameters
    return {
        name: value
        for name, value in estimator.get_params(deep=False).items()
        if name not in _NO_EFFECT
        and (name not in declared or fingerprint(value) != fingerprint(declared[name].default))
    }


def _in_library(thing: FunctionType | type | ModuleType) -> bool:
    name = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__ or ""
    if name.partition(".")[0] in {"robustreg", *sys.builtin_module_names}:
        return True
    path = getattr(sys.modules.get(name), "__file__", None) or ""
    return name != "__main__" and path.startswith(_LIBRARIES)


def _counts(value: Any) -> bool:
    """Whether a value can bear on results, unlike a logger, a lock or an open file."""
    return (
        isinstance(value, _DATA) or callable(value) or is_dataclass(value) or hasattr(value, "fit")
    )


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _reads(function: FunctionType) -> dict[str, Any]:
    """The outer variables that a function reads, without those it changes: logs and counters."""
    steps = list(_instructions(function.__code__))
    loads = [step for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF")]
    # The expressions `log.append` and `counts[key] = ...` start where the variable's name does.
    changes = {
        step.positions[::2]
        for step in steps
        if step.positions
        and (
            step.opname in ("STORE_SUBSCR", "STORE_ATTR")
            or (step.opname in _ATTRIBUTE_LOADS and step.argval in _MUTATORS)
        )
    }
    changed = {step.argval for step in loads if step.positions and step.positions[::2] in changes}
    changed |= {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    outer = function.__globals__ | {name: cell.cell_contents for name, cell in cells}
    read = {step.argval for step in loads} - changed
    found = {name: outer[name] for name in read & outer.keys()}
    attributes = {step.argval for step in steps if step.opname in _ATTRIBUTE_LOADS}
    for name, module in list(found.items()):
        if isinstance(module, ModuleType) and not _in_library(module):
            found |= {
                f"{name}.{key}": vars(module)[key] for key in attributes & vars(module).keys()
            }
    return {name: value for name, value in found.items() if _counts(value)}
