"""Running independent tasks through joblib, with one BLAS thread each."""

import functools
import os
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterable
from contextlib import AbstractContextManager
from itertools import islice
from numbers import Integral
from typing import Any, TypeVar

from joblib import Parallel, delayed, effective_n_jobs, wrap_non_picklable_objects
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

Task = TypeVar("Task")
Result = TypeVar("Result")

_worker = threading.local()
_WATCH_SECONDS = 0.25
_TASKS_PER_WAVE = 8  # for each worker


@functools.lru_cache(maxsize=1)
def _controller(n_modules: int) -> ThreadpoolController:
    """Finding the loaded libraries takes milliseconds, so repeat it only after an import."""
    return ThreadpoolController()


def one_thread() -> AbstractContextManager[Any]:
    """A context in which BLAS uses one thread."""
    return _controller(len(sys.modules)).limit(limits=1, user_api="blas")


def in_worker() -> bool:
    """Whether this thread is running one of several parallel tasks."""
    return getattr(_worker, "busy", False)


def count_workers(n_jobs: int | None) -> int:
    """How many tasks `run_tasks` would run at once."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a non-zero integer; got {n_jobs!r}.")
    return 1 if n_jobs == 1 or in_worker() else int(effective_n_jobs(n_jobs))


def _backend_is(name: str) -> bool:
    return type(get_active_backend()[0]).__name__ == name


def _end_with(parent: int) -> None:
    """Make this worker exit when its parent is gone. Left alone, it would idle for minutes."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_WATCH_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _work(job: tuple[Callable[[Any], Result], Any]) -> Result:
    # The job is one tuple because joblib scatters other large arguments over a Dask cluster, and
    # Dask cannot recover scattered data when the worker that held it dies.
    function, task = job
    _worker.busy = True
    try:
        with one_thread():
            return function(task)
    finally:
        _worker.busy = False


def _serial(
    function: Callable[[Task], Result], tasks: Iterable[Task]
) -> Generator[Result, None, None]:
    for task in tasks:
        with one_thread():
            result = function(task)
        yield result


def _shared_out(
    function: Callable[[Task], Result], tasks: Iterable[Task], n_jobs: int | None
) -> Generator[Result, None, None]:
    backend = get_active_backend()[0]
    # Copy-on-write maps are writable, so compiled loops need no second, read-only version.
    options: dict[str, Any] = {"n_jobs": n_jobs, "mmap_mode": "c"}
    if _backend_is("LokyBackend") and "initializer" not in backend.backend_kwargs:
        options |= {"initializer": _end_with, "initargs": (os.getpid(),)}
    jobs = ((function, task) for task in tasks)
    with one_thread():  # workers that are threads of this process cannot set the limit themselves
        if backend.supports_return_generator:
            yield from Parallel(return_as="generator", **options)(map(delayed(_work), jobs))
            return
        # "multiprocessing" returns only whole lists, and by itself cannot send a lambda.
        with Parallel(**options) as pool:
            while wave := list(islice(jobs, _TASKS_PER_WAVE * count_workers(n_jobs))):
                sent = (wrap_non_picklable_objects(job, keep_wrapper=False) for job in wave)
                yield from pool(map(delayed(_work), sent))


def run_tasks(
    function: Callable[[Task], Result], tasks: Iterable[Task], n_jobs: int | None = None
) -> Generator[Result, None, None]:
    """Yield `function(task)` for each task, in order.

    `n_jobs` is as in joblib: -1 uses every core, and None is serial unless `joblib.parallel_config`
    says otherwise, as it does for a Dask cluster. 1 is always serial, and so is any call made from
    inside a worker.
    """
    alone = count_workers(n_jobs) == 1
    # A cluster of one worker must still be given the work.
    if n_jobs == 1 or in_worker() or (alone and not _backend_is("DaskDistributedBackend")):
        return _serial(function, tasks)
    return _shared_out(function, tasks, n_jobs)
