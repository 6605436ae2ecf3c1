"""Hashes of parameters, data and a function's own code, which tell when replay must look harder.

They do not follow what a function calls or reads. A library's function or class is known by name.
"""

import dis
import hashlib
import inspect
import json
import os
import site
import sys
import sysconfig
from collections.abc import Mapping
from functools import partial
from numbers import Integral, Real
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

_LIBRARIES = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
_NO_EFFECT = {"n_jobs", "verbose"}
UNCHECKED = "unchecked"  # stands for a fingerprint that matches nothing


def fingerprint(thing: Any) -> str:
    """A hash that is the same in every process for the same function, estimator or data.

    Bytecode differs between versions of Python, so a hash that covers any is led by the version.
    """
    seen: dict[int, Any] = {}
    digest = _digest(json.dumps(_describe(thing, seen), sort_keys=True).encode())
    has_code = any(isinstance(one, FunctionType | type) for one in seen.values())
    return f"{sys.implementation.cache_tag}:{digest}" if has_code else digest


def edited(old: str, new: str) -> bool:
    """Whether two fingerprints show an edit. Those of different versions of Python cannot."""
    return old == UNCHECKED or (old != new and old.rpartition(":")[0] == new.rpartition(":")[0])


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
        steps = [
            (step.opname, inner(step.argval) if step.opcode in dis.hasconst else step.arg)
            for step in dis.get_instructions(thing)
        ]
        return [steps, thing.co_names]
    named = isinstance(thing, ModuleType | np.ufunc) or inspect.isbuiltin(thing)
    if named or (isinstance(thing, FunctionType | type) and _in_library(thing)):
        return f"{(getattr(thing, '__module__', None) or '').partition('.')[0]}.{thing.__name__}"
    if hasattr(thing, "get_params") and not isinstance(thing, type):
        return [inner(type(thing)), inner(_stated_parameters(thing))]
    if id(thing) in seen:  # functions and objects may refer to each other in circles
        return "seen"
    seen[id(thing)] = thing
    if isinstance(thing, FunctionType):
        return inner([thing.__code__, thing.__defaults__, thing.__kwdefaults__])
    if isinstance(thing, type):
        methods = {k: v for k, v in vars(thing).items() if isinstance(v, FunctionType)}
        return inner([thing.__name__, thing.__bases__, methods])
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


def _in_library(thing: FunctionType | type) -> bool:
    name = thing.__module__ or ""
    if name.partition(".")[0] in {"robustreg", *sys.builtin_module_names}:
        return True
    path = getattr(sys.modules.get(name), "__file__", None) or ""
    return name != "__main__" and path.startswith(_LIBRARIES)
