"""Computing stored draws again, to learn whether a call still gives the stored rows."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from robustreg.parallel import run_tasks
from robustreg.report.progress import track
from robustreg.report.tables import format_value
from robustreg.simulation.designs.base import Source
from robustreg.simulation.plan import Plan
from robustreg.simulation.rows import Rows, take
from robustreg.simulation.runner import Chunk, run_chunk
from robustreg.simulation.seeds import is_ours

Sketch = dict[str, list[float]]
Cell = tuple[int, str]  # a scenario's position and a method's label

TOLERANCE = 1e-6  # relative; other processors and libraries differ by far less
_ROUNDING = 1e-12  # of the size of the truth: errors below it are those of an exact fit
_ESTIMATES = {"error", "rmse"}
_COVERAGE = {"covered", "coverage", "interval_width"}
# Labels, what varies from run to run, and what follows from `error`.
_NOT_COMPARED = {"replication", "method", "time", "message", "mse", "mae", "bias", "intercept_mse"}
_DRAWS_PER_TASK = 25
_EVERY = 50  # one in so many stored draws is replayed, beside the most telling ones


def sketch(source: Source) -> Sketch:
    """The size, mean magnitude and one projection of each array of a scenario's first draw.

    Unlike a hash, these can be compared with a tolerance.
    """
    draw, found = source.draw(0), {}
    data = draw.model_data()
    arrays = {name: getattr(data, name) for name in ("X", "y", "groups", "weights", "time")}
    arrays |= {name: getattr(draw, name) for name in ("coef", "intercept", "X_test", "y_test")}
    for name, array in arrays.items():
        if array is not None and (values := np.ravel(array)).size:
            projection = np.cos(np.arange(values.size)) @ values / values.size
            found[name] = [values.size, float(np.abs(values).mean()), float(projection)]
    return found


def same_data(old: Sketch, new: Sketch) -> bool:
    return old.keys() == new.keys() and all(
        old[name][0] == size and np.allclose(old[name][1:], rest, rtol=0, atol=1e-9 * rest[0])
        for name, (size, *rest) in new.items()
    )


@dataclass(frozen=True)
class Change:
    """How a method's rows differ, and whether only its measures do."""

    evidence: str
    of_measures: bool


class Replay:
    """Compares the `stored` rows of each scenario with what the plan gives now.

    Attributes
    ----------
    changed : dict
        The first `Change` found in each method that has one.
    unsteady : dict
        For each method, the columns that differ even between two replays, and so prove nothing.
    """

    def __init__(self, plan: Plan, stored: list[Rows], sketches: list[Sketch]) -> None:
        self.plan, self.stored, self.sketches = plan, stored, sketches
        self.changed: dict[str, Change] = {}
        self.unsteady: dict[str, set[str]] = defaultdict(set)

    def check(self, cells: Iterable[Cell], n_jobs: int | None, whole: bool = False) -> None:
        """Replay a few draws of each cell, or with `whole` all of them."""
        chunks = [chunk for cell in cells for chunk in self._chunks(*cell, whole)]
        undecided = (chunk for chunk in chunks if not self._settled(*chunk.methods))
        with closing(run_tasks(_run, undecided, n_jobs)) as results:
            for scenario, fresh in track(results, len(chunks), "Checking the checkpoint"):
                if not self._settled(fresh["method"][0]):
                    self._compare(scenario, fresh, n_jobs)

    def unverifiable(self, label: str) -> bool:
        return bool(self.unsteady[label] & _ESTIMATES)

    def _settled(self, label: str) -> bool:
        return label in self.changed or self.unverifiable(label)

    def _chunks(self, scenario: int, label: str, whole: bool) -> Iterator[Chunk]:
        rows = self.stored[scenario]
        own = np.flatnonzero(rows["method"] == label)
        chosen = own if whole else np.union1d(_telling(rows, own), own[_EVERY - 1 :: _EVERY])
        replications = rows["replication"][chosen].tolist()
        for start in range(0, len(replications), _DRAWS_PER_TASK):
            some = replications[start : start + _DRAWS_PER_TASK]
            yield self.plan.chunk(scenario, some, [label], math.inf)

    def _compare(self, scenario: int, fresh: Rows, n_jobs: int | None) -> None:
        label, replications, rows = fresh["method"][0], fresh["replication"], self.stored[scenario]
        own = np.flatnonzero(rows["method"] == label)
        old = take(rows, own[np.searchsorted(rows["replication"][own], replications)])
        found = self._differences(scenario, old, fresh)
        if not found.keys() - self.unsteady[label]:
            return
        chunk = self.plan.chunk(scenario, replications.tolist(), [label], math.inf)
        [(_, again)] = run_tasks(_run, [chunk], n_jobs)
        self.unsteady[label] |= self._differences(scenario, fresh, again).keys()
        names = [name for name in found if name not in self.unsteady[label]]
        if names and not self.unverifiable(label):
            name = next((n for n in ("failed", "error", "rmse") if n in names), names[0])
            row, key = found[name], self.plan.sources[scenario].key
            shown = {"error": "mse", "covered": "coverage"}.get(name, name)
            was, now = (_value(one, shown, row) for one in (old, fresh))
            evidence = (
                f"in replication {replications[row]} of {key}, {shown} was {was} and is {now}"
            )
            dropped = {name for name in names if name not in fresh and name not in _ESTIMATES}
            measured = _COVERAGE | self.plan.measures.custom.keys() | dropped
            self.changed[label] = Change(evidence, measured.issuperset(names))

    def _differences(self, scenario: int, old: Rows, new: Rows) -> dict[str, int]:
        """The columns that differ, each with the first row in which it does."""
        ours = is_ours(self.plan.methods[scenario][new["method"][0]].model)
        asked = _ESTIMATES | _COVERAGE | self.plan.measures.custom.keys()
        found = {}
        for name in sorted((old.keys() | new.keys()) - _NOT_COMPARED):
            was, now = (np.asarray(one.get(name, np.nan), np.float64).T for one in (old, new))
            # A release may take fewer steps to the same fit, or record more about it.
            if ours and (name == "n_iter" or (name not in asked and np.isnan(was).all())):
                continue
            truth = self.sketches[scenario].get({"error": "coef", "rmse": "y"}.get(name, ""))
            differs = ~_close(was, now, _ROUNDING * truth[1] if truth else 0.0)
            if differs.any():
                found[name] = int(np.nonzero(differs)[-1].min())
        return found


def _run(chunk: Chunk) -> tuple[int, Rows]:
    return run_chunk(chunk)[:2]


def _telling(rows: Rows, own: np.ndarray) -> np.ndarray:
    """Of the fits that converged, that stalled and that failed, the one with the largest error.

    Guards, caps and limits on iterations act on such draws first.
    """
    size = np.zeros(len(own))
    for name in ("rmse", "mse"):
        if name in rows:
            size = np.where(np.isnan(rows[name][own]), size, rows[name][own])
    worst_first = own[np.argsort(-size, kind="stable")]
    outcome = 2 * rows["failed"][worst_first] + rows["converged"][worst_first]
    return worst_first[np.unique(outcome, return_index=True)[1]]


def _close(was: np.ndarray, now: np.ndarray, floor: float) -> np.ndarray:
    """Rows are along the last axis. One coefficient's error may be near 0 by chance."""
    if was.ndim == now.ndim == 2 and was.shape != now.shape:
        return np.zeros(now.shape, bool)
    with np.errstate(invalid="ignore"):
        size = np.minimum(np.abs(was), np.abs(now))
        if size.ndim == 2:
            size = size + 1e-3 * np.fmax.reduce(size, axis=0)
        near = np.abs(was - now) <= TOLERANCE * size + floor
    return near | (was == now) | (np.isnan(was) & np.isnan(now))


def _value(rows: Rows, name: str, row: int) -> str:
    return (format_value(rows[name][row].item(), 7) if name in rows else "") or "missing"
