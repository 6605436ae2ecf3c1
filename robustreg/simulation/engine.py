"""Running a Monte Carlo study: what is left to do, how to share it out, and keeping the rows."""

import math
import os
import secrets
import warnings
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, nullcontext
from numbers import Integral
from typing import Any

import numpy as np

from robustreg.estimators.methods import Method, resolve, resolve_all
from robustreg.estimators.parameters import COUNT, FRACTION, NONE, check_values, is_list, number
from robustreg.parallel import count_workers, run_tasks
from robustreg.report.progress import track
from robustreg.simulation.checkpoint import Checkpoint, Manifest
from robustreg.simulation.designs.base import ByScenario, Design, Scenario
from robustreg.simulation.fingerprint import fingerprint
from robustreg.simulation.measures import RESERVED, Measures
from robustreg.simulation.rows import Rows, join, take
from robustreg.simulation.runner import Chunk, run_chunk
from robustreg.simulation.study import Study

CHUNK_SECONDS = 1.0  # the work in a chunk, and so about the most that a kill can cost each worker
MAX_CHUNK_DRAWS = 1000
MAX_ROWS = 50_000_000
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
        further scenarios, methods or replications computes only those.
    measures : list or dict, optional
        Functions of `(draw, fit)` that return a number. "coverage" in the list also computes
        intervals for this package's linear methods. The other built-in measures are always there.
    level : float
        Nominal coverage of the intervals.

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
    run = _Run(
        design, methods, int(replications), int(random_state), Measures.parse(measures, level)
    )
    with store.claim(run.describe()) if store else nullcontext():
        if store:
            run.resume(store)
        with closing(run.work(n_jobs, store)) as draws:
            for _ in track(draws, sum(int(m.any(axis=1).sum()) for m in run.missing), "Simulating"):
                pass
    study = Study(design, run.labels, run.collect(), run.seed, level)
    _warn_of_failures(study)
    return study


class _Run:
    """The state of a study while it runs."""

    def __init__(
        self, design: Design, methods: Any, replications: int, seed: int, measures: Measures
    ) -> None:
        self.design, self.replications = design, replications
        self.seed, self.measures = seed, measures
        for name in set(design.factors) & (RESERVED | measures.custom.keys()):
            raise ValueError(f"The factor {name!r} has the name of a result column; rename it.")
        self.methods = _methods_by_scenario(methods, design.scenarios)
        self.labels = list(self.methods[0])
        size = len(design) * replications * len(self.labels)
        if size > MAX_ROWS:
            raise ValueError(f"The study would have {size:,} rows; the limit is {MAX_ROWS:,}.")
        self.sources = [design.source(scenario, seed) for scenario in design.scenarios]
        self.parts: list[list[Rows]] = [[] for _ in self.sources]
        self.missing = [np.ones((replications, len(self.labels)), bool) for _ in self.sources]
        self.draw_seconds: dict[int, float] = {}

    def describe(self) -> Manifest:
        distinct = {id(m): m.model for methods in self.methods for m in methods.values()}
        prints = {identity: fingerprint(model) for identity, model in distinct.items()}
        scenarios = {}
        for scenario, source, methods in zip(
            self.design.scenarios, self.sources, self.methods, strict=True
        ):
            objects = {k: v for k, v in source.arguments.items() if v is not scenario[k]}
            scenarios[source.key] = {
                "levels": scenario,
                "arguments": fingerprint(objects),
                "methods": {label: prints[id(method)] for label, method in methods.items()},
            }
        return {
            "random_state": self.seed,
            "generator": fingerprint([self.design.generate, self.design.shared]),
            "measures": fingerprint([self.measures.custom, self.measures.level]),
            "scenarios": scenarios,
        }

    def resume(self, store: Checkpoint) -> None:
        for scenario, source in enumerate(self.sources):
            for rows in store.load(source.key):
                rows = take(rows, rows["replication"] < self.replications)
                rows = take(rows, self.missing[scenario][self._cells(rows)])
                if len(rows["replication"]):
                    self._keep(scenario, rows)

    def work(self, n_jobs: int | None, store: Checkpoint | None) -> Generator[None, None, None]:
        """Run what is missing, and yield once for each draw.

        A chunk stops when its time is up, so no guess at the cost of a scenario is needed. What the
        chunks leave undone is shared out again, by then in pieces of a known duration.
        """
        while chunks := list(self._chunks(count_workers(n_jobs))):
            with closing(run_tasks(run_chunk, chunks, n_jobs)) as results:
                for scenario, rows, seconds in results:
                    if store:
                        store.save(self.sources[scenario].key, rows)
                    self._keep(scenario, rows)
                    self.draw_seconds[scenario] = seconds
                    yield from [None] * len(set(rows["replication"].tolist()))

    def collect(self) -> list[Rows]:
        """Each scenario's rows, by replication and then method."""
        scenarios = []
        while self.parts:  # emptied as it goes, so that the rows are never held twice
            rows = join(self.parts.pop())
            scenarios.append(take(rows, np.lexsort(self._cells(rows)[::-1])))
        return scenarios[::-1]

    def _cells(self, rows: Rows) -> tuple[Any, Any]:
        position = {label: k for k, label in enumerate(self.labels)}
        return rows["replication"], np.array([position[m] for m in rows["method"]], np.intp)

    def _keep(self, scenario: int, rows: Rows) -> None:
        self.parts[scenario].append(rows)
        self.missing[scenario][self._cells(rows)] = False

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
                wanted = zip(self.methods[scenario].items(), missing[alike[0]], strict=True)
                methods = dict(item for item, needed in wanted if needed)
                for start in range(0, len(alike), size):
                    replications = alike[start : start + size].tolist()
                    source = self.sources[scenario]
                    yield Chunk(scenario, source, replications, methods, self.measures, limit)


def _methods_by_scenario(methods: Any, scenarios: list[Scenario]) -> list[dict[str, Method]]:
    """Each scenario's methods by label, with their parameters checked."""
    if not (isinstance(methods, Mapping) and methods):
        if any(isinstance(m, ByScenario) for m in (methods if is_list(methods) else [methods])):
            raise TypeError(
                "A ByScenario method needs a label: pass a dict from labels to methods."
            )
        methods = resolve_all(methods)
    # The chosen object is kept beside its Method, so that no other can be given its id.
    ready: dict[int, tuple[Any, Method]] = {}

    def prepare(given: Any, scenario: Scenario) -> Method:
        chosen = given.choose(dict(scenario)) if isinstance(given, ByScenario) else given
        if id(chosen) not in ready:
            method = resolve(chosen)
            method.fitter()
            ready[id(chosen)] = chosen, method
        return ready[id(chosen)][1]

    return [{str(k): prepare(given, s) for k, given in methods.items()} for s in scenarios]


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
