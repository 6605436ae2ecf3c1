"""The one embedded R session: started on first use, and entered by one thread at a time.

Values cross through rpy2's low-level interface, so no converter is registered or consulted, and
nothing that a caller passes is ever parsed as R code.
"""

import functools
import threading
import time
import warnings
from importlib import import_module
from importlib.resources import files
from typing import Any

import numpy as np

PACKAGES = ("e1071", "pls", "robustbase", "MASS", "ldr")

_INSTALL_R = (
    "Install it with `conda install -c conda-forge r-base rpy2 r-e1071 r-pls r-robustbase "
    "r-mass` and activate that environment, or install R and run `pip install rpy2`."
)
_INSTALL_LDR = (
    "It has left CRAN. In R, run install.packages('remotes'); "
    "remotes::install_version('GrassmannOptim'); remotes::install_version('ldr', '1.3.3')."
)
_lock = threading.RLock()


class RUnavailableError(ImportError):
    """R, rpy2 or an R package is missing or broken. The message says how to install it."""


class RError(RuntimeError):
    """An error raised in R."""


class RWarning(UserWarning):
    """A warning raised in R."""


@functools.cache
def _start() -> tuple[Any, Any] | str:
    """rpy2's interface and R's `guarded`, or why not: a failed start cannot safely be retried."""
    try:
        r: Any = import_module("rpy2.rinterface")
        r.initr()
        home = r.baseenv["new.env"](parent=r.evalr("asNamespace('stats')"))
        r.evalr((files(__package__) / "calls.R").read_text(encoding="utf-8"), envir=home)
    except Exception as error:  # a broken R surfaces as ImportError, OSError, ValueError, ...
        return f"R could not be started ({type(error).__name__}: {error}). {_INSTALL_R}"
    return r, home["guarded"]


def _to_r(r: Any, value: Any) -> Any:
    if value is None:
        return r.NULL
    if isinstance(value, str):
        return r.StrSexpVector([value])
    if isinstance(value, bool | np.bool_):
        return r.BoolSexpVector([bool(value)])
    array = np.asarray(value, dtype=np.float64)
    vector = r.FloatSexpVector.from_memoryview(array.ravel(order="F").data)
    if array.ndim > 1:
        vector.do_slot_assign("dim", r.IntSexpVector(array.shape))
    return vector


def _from_r(r: Any, value: Any) -> Any:
    if value is r.NULL:
        return None
    if isinstance(value, r.ListSexpVector):
        return {name: _from_r(r, item) for name, item in zip(value.names, value, strict=True)}
    if isinstance(value, r.StrSexpVector):
        return list(value)
    return np.array(value, order="C") if len(value) else np.zeros(0)


def _run(function: str, arguments: dict[str, Any]) -> dict[str, Any]:
    with _lock:
        started = _start()
        if isinstance(started, str):
            raise RUnavailableError(started)
        r, guarded = started
        with r.openrlib.rlock:
            given = {name: _to_r(r, value) for name, value in arguments.items()}
            start = time.process_time()
            returned = guarded(_to_r(r, function), **given)
            seconds = time.process_time() - start
            answer = _from_r(r, returned)
    for message in answer["warnings"]:
        warnings.warn(message, RWarning, stacklevel=4)
    if "error" in answer:
        raise RError(answer["error"][0])
    return {**answer["value"], "seconds": seconds}


@functools.cache
def require(package: str) -> str:
    """The version of an R package, or of "R" itself; RUnavailableError if it is missing."""
    version = _run("version_of", {"package": package})["version"]
    if version is None:
        advice = _INSTALL_LDR if package == "ldr" else f"In R, run install.packages('{package}')."
        raise RUnavailableError(f"The R package {package} is not installed. {advice}")
    return str(version[0])


def call(package: str, function: str, **arguments: Any) -> dict[str, Any]:
    """Run a function of calls.R that needs the package.

    Numbers come back as numpy arrays. The entry "seconds" is the CPU time spent inside R.
    """
    require(package)
    return _run(function, arguments)


def versions() -> dict[str, str | None]:
    """Versions of R and of the packages that the bridge calls; None for any that is missing."""
    found: dict[str, str | None] = {}
    for package in ("R", *PACKAGES):
        try:
            found[package] = require(package)
        except RUnavailableError:
            found[package] = None
    return found
