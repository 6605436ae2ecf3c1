"""The one decorator for compiled loops.

numba keeps stale code when a callee in another file changes, and recompiles in every process
when a compiled function is an argument. So loops that call each other share a file and take only
arrays and numbers. Each new array layout (or a read-only array) compiles another copy: pass
writable, C-ordered float64 arrays.
"""

import gc
from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite.binding import add_symbol
from numba.core.compiler import Compiler
from numba.extending import get_cython_function_address

from robustreg.numerics.arrays import Array

F = TypeVar("F", bound=Callable[..., Any])


class _Whole(Compiler):
    """numba's pipeline without Python's garbage collector, which would take a tenth of its time."""

    def compile_extra(self, func: Any) -> Any:
        collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(func)
        finally:
            if collecting:
                gc.enable()


class _Part(Compiler):
    """Leaves a subroutine to be optimised inside its caller, and not at every level of calls."""

    def compile_extra(self, func: Any) -> Any:
        config: Any = numba.config
        level, config.OPT = config.OPT, type(config.OPT)(0)
        try:
            return super().compile_extra(func)
        finally:
            config.OPT = level


# Sums may be reordered, so that loops vectorise; infinities and NaNs keep their meaning.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "nogil": True,
    "no_cfunc_wrapper": True,
    # Without this, the process that compiles calls other copies of the subroutines than the cache
    # holds: unoptimised ones, whose sums differ in the last digits.
    "forceinline": True,
}


def jit(function: F, **options: Any) -> F:
    """Compile on first call, and cache the code on disk if any cache folder is writable."""
    options |= _OPTIONS | {"pipeline_class": _Whole}
    try:
        compiled: Any = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # numba's way of saying that it found no writable folder
        compiled = numba.njit(**options)(function)
    return compiled


def jit_in_place(function: F) -> F:
    """`jit` for a loop that allocates no array, nor calls one that does; see `in_place`."""
    return jit(function, _nrt=False)


def for_loops(values: Array) -> Array:
    """The array in the one layout that the loops are compiled for; a copy only if it must be."""
    values = np.ascontiguousarray(values, np.float64)
    return values if values.flags.writeable else values.copy()


def fortran(library: str, name: str, n_arguments: int) -> Any:
    """A routine of scipy's "blas" or "lapack" for compiled loops, taking addresses as integers.

    Unlike numba's `np.linalg`, it works in place and adds nothing to the compile time. It is linked
    by name, because numba does not cache code that holds a function's address.
    """
    symbol = f"robustreg_{name}"
    add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))
    return numba.types.ExternalFunction(symbol, numba.void(*[numba.intp] * n_arguments))


def subroutine(function: F) -> F:
    """For a loop that only compiled code calls. Without a Python entry it compiles faster, and it
    is cached inside its callers."""
    compiled: Any = numba.extending.register_jitable(pipeline_class=_Part, **_OPTIONS)(function)
    return compiled


def in_place(function: F) -> F:
    """A `subroutine` that allocates no array, nor calls one that does. It need not count the
    references to its arrays, which takes a tenth of the time of a short loop."""
    compiled: Any = numba.extending.register_jitable(pipeline_class=_Part, _nrt=False, **_OPTIONS)(
        function
    )
    return compiled
