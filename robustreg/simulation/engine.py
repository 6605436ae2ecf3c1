"""Running a Monte Carlo study: what is left to do, how to share it out, and keeping the rows."""

import math
import os
import secrets
import warnings
from collections.abc import Callable, Generator, Iterator, Set
from contextlib import closing, nullcontext
from itertools import compress
from numbers import Integral
from typing import Any

import numpy as np

from robustreg.estimators.heads import SATURATION, SaturationWarning
from robustreg.estimators.parameters import COUNT, FRACTION, NONE, check_values, is_list, number
from robustreg.parallel import count_workers, run_tasks
from robustreg.report.progress import track
from robustreg.report.wording import suggestion
from robustreg.simulation.checkpoint import Checkpoint
from robustreg.simulation.designs.base import Design
from robustreg.simulation.measures import Measures
from robustreg.simulation.plan import Plan
from robustreg.simulation.resuming import Resumption, resumed
from robustreg.simulation.rows import Rows, arrange, cells, take
from robustreg.simulation.runner import SATURATED, Chunk, run_chunk
from robustreg.simulation.study import Study

CHUNK_SECONDS = 1.0  # the work in a chunk, and so about the most that a kill can cost each worker
MAX_CHUNK_DRAWS = 1000
_SEED = number("an integer >= 0", lambda v: isinstance(v, Integral) and int(v) >= 0)
_RULES = {"replications": COUNT, "random_state": _SEED | NONE, "level": FRACTION}


class FailedFitWarning(UserWarning):
    """Some fits of a study raised an error. They are in its tables, as failures."""


def simulate(
    design: Design | Callable[..., Any],
    methods: Any,
    replications: int = 100,
    *,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    measures: Any = None,
    level: float = 0.95,
    redo: Any = None,
) -> Study:
    """Fit every method to the same draws of every scenario.

    A draw's seed depends only on `random_state`, the scenario's values and the replication number.
    So, but for `time`, no row changes with the workers, the other scenarios or the other methods.

    Parameters
    ----------
    design : Design or callable
        From `robustreg.designs`; or a generator that needs no factors.
    methods : list or dict
        Names, scikit-learn regressors or functions; in a dict from labels, also `ByScenario`.
        A function takes (X, y) and returns a mapping with `coef` and, if it likes, `intercept`,
        `lower`, `upper`, `converged` and other numbers to record. If it has a parameter named
        `draw`, it is also given the `Draw`.
    replications : int
    random_state : int or None
        None picks a new seed, or the checkpoint's; it is kept in `Study.random_state`.
    n_jobs : int, optional
        Workers, as in joblib. Under `joblib.parallel_config(backend="dask")`, the cluster's.
    checkpoint : path, optional
        A folder that keeps the rows as they are made. The same call resumes from it, and one with
        further scenarios, methods or replications computes only those. Stored draws are first
        computed again, and a method that now gives other rows raises a `CheckpointError`.
    measures : list or dict, optional
        Functions of `(draw, fit)` that return a number. "coverage" in the list also computes
        intervals for this package's linear methods. The other built-in measures are always there.
    level : float
        Nominal coverage of the intervals.
    redo : list of str, optional
        Labels of methods whose rows in the checkpoint are to be computed afresh. The earlier rows
        stay in the folder, for `load_study(folder, replaced=True)`.

    Returns
    -------
    Study
    """
    settings = {"replications": replications, "random_state": random_state, "level": level}
    check_values("simulate", settings, _RULES)
    count_workers(n_jobs)
    design = design if isinstance(design, Design) else Design(design)
    store = None if checkpoint is None else Checkpoint(checkpoint)
    if random_state is None:
        stored = store.stored() if store else None
        random_state = stored["random_state"] if stored else secrets.randbits(53)
    plan = Plan(
        design, methods, int(replications), int(random_state), Measures.parse(measures, level)
    )
    redone, run = _labels_to_redo(redo, plan.labels, store), _Run(plan)
    with resumed(store, plan, level, redone, n_jobs) if store else nullcontext() as kept:
        if kept:
            run.take_over(kept.rows)
        with closing(run.work(n_jobs, kept)) as draws:
            for _ in track(draws, sum(int(m.any(axis=1).sum()) for m in run.missing), "Simulating"):
                pass
    study = Study(design, plan.labels, run.collect(), plan.seed, level)
    _warn_of_failures(study)
    return study


def _labels_to_redo(redo: Any, labels: list[str], store: Checkpoint | None) -> list[str]:
    named = [] if redo is None else list(redo) if is_list(redo) or isinstance(redo, Set) else [redo]
    if named and store is None:
        raise ValueError("redo replaces the rows of a checkpoint, and none was given.")
    for label in map(str, named):
        if label not in labels:
            raise ValueError(
                f"redo takes labels of this call's methods, {labels}; got {label!r}."
                + suggestion(label, labels)
            )
    return [label for label in labels if label in map(str, named)]


class _Run:
    """The state of a study while it runs."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.parts: list[list[Rows]] = [[] for _ in plan.sources]
        self.missing = [np.ones((plan.replications, len(plan.labels)), bool) for _ in plan.sources]
        self.draw_seconds: dict[int, float] = {}

    def take_over(self, stored: list[Rows]) -> None:
        while stored:  # emptied as it goes, so that the rows are never held twice
            rows = stored.pop()
            rows = take(rows, rows["replication"] < self.plan.replications)
            if len(rows["replication"]):
                self._keep(len(stored), rows)

    def work(self, n_jobs: int | None, kept: Resumption | None) -> Generator[None, None, None]:
        """Run what is missing, and yield once for each draw.

        A chunk stops when its time is up, so no guess at the cost of a scenario is needed. What the
        chunks leave undone is shared out again, by then in pieces of a known duration.
        """
        while chunks := list(self._chunks(count_workers(n_jobs))):
            with closing(run_tasks(run_chunk, chunks, n_jobs)) as results:
                for scenario, rows, seconds in results:
                    if kept:
                        kept.save(scenario, rows)
                    self._keep(scenario, rows)
                    self.draw_seconds[scenario] = seconds
                    yield from [None] * len(set(rows["replication"].tolist()))

    def collect(self) -> list[Rows]:
        """Each scenario's rows, by replication and then method."""
        scenarios = []
        while self.parts:
            scenarios.append(arrange(self.parts.pop(), self.plan.labels))
        return scenarios[::-1]

    def _keep(self, scenario: int, rows: Rows) -> None:
        self.parts[scenario].append(rows)
        self.missing[scenario][cells(rows, self.plan.labels)] = False

    def _chunks(self, workers: int) -> Iterator[Chunk]:
        unfinished = [k for k, missing in enumerate(self.missing) if missing.any()]
        for scenario in unfinished:
            missing, seconds = self.missing[scenario], self.draw_seconds.get(scenario)
            todo = np.flatnonzero(missing.any(axis=1))
            pieces = 1 if workers == 1 else math.ceil(4 * workers / len(unfinished))
            size = min(math.ceil(len(todo) / pieces), MAX_CHUNK_DRAWS)
            if seconds:
                size = min(size, math.ceil(CHUNK_SECONDS / seconds))
                # An early timing may include imports, so trust it for a few chunks only.
                todo = todo[: size * 4 * workers * len(self.parts[scenario])]
            limit = CHUNK_SECONDS * (3 if seconds else 1)
            # A chunk has one set of methods; after a method is added, replications differ in that.
            changes = np.flatnonzero(np.diff(missing[todo], axis=0).any(axis=1)) + 1
            for alike in np.split(todo, changes):
                labels = list(compress(self.plan.labels, missing[alike[0]]))
                for start in range(0, len(alike), size):
                    replications = alike[start : start + size].tolist()
                    yield self.plan.chunk(scenario, replications, labels, limit)


def _warn_of_failures(study: Study) -> None:
    failed = study.raw[study.raw["failed"]]
    if len(failed):
        first = failed.iloc[0]
        warnings.warn(
            f"{len(failed)} of {len(study.raw)} fits failed; see `failures` in study.table and "
            f"`message` in study.raw. The first, of {first['method']!r}: {first['message']}",
            FailedFitWarning,
            stacklevel=3,
        )
    saturated = study.raw["method"][study.raw["message"] == SATURATED]
    if len(saturated):
        where = f"In {len(saturated)} fits of {', '.join(saturated.unique())}"
        warnings.warn(f"{where}: {SATURATION}", SaturationWarning, stacklevel=3)
