"""Which rows of a checkpoint a call may use, and what the folder must then say of itself."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from robustreg.parallel import run_tasks
from robustreg.simulation.checkpoint import Checkpoint, CheckpointError, Manifest, stored_level
from robustreg.simulation.fingerprint import UNCHECKED, edited, fingerprint
from robustreg.simulation.plan import Plan
from robustreg.simulation.replay import Cell, Change, Replay, same_data, sketch
from robustreg.simulation.rows import Rows, arrange, take


class UnverifiedWarning(UserWarning):
    """Stored rows are used although replay could not confirm them."""


@contextmanager
def resumed(
    store: Checkpoint, plan: Plan, level: float, redo: list[str], n_jobs: int | None
) -> Iterator["Resumption"]:
    """Hold the folder for a study that is the stored one, a part of it or an extension of it."""
    with store.locked():
        resumption = Resumption(store, plan, level, n_jobs)
        resumption.start(redo)
        yield resumption
        resumption.finish()


class Resumption:
    """The `old` description in the folder, the call's `new` one, and the `rows` that both share."""

    def __init__(self, store: Checkpoint, plan: Plan, level: float, n_jobs: int | None) -> None:
        self.store, self.plan, self.n_jobs = store, plan, n_jobs
        self.keys = [source.key for source in plan.sources]
        self.new = _describe(plan, level, n_jobs)
        self.old = store.stored() or self.new
        self.new |= {"editions": dict(self.old["editions"]), "redoing": list(self.old["redoing"])}
        self.absent = [key for key in self.old["scenarios"] if key not in self.new["scenarios"]]
        for difference in self._differences():
            raise store.refusal(f"holds a different study: {difference}")
        self.rows: list[Rows] = []
        self.here: set[str] = set()  # every method with rows in the call's scenarios
        for key in self.keys:
            parts = store.load(key, self.old["editions"])
            self.here.update(*(rows["method"] for rows in parts))
            if any("covered" in rows for rows in parts):
                self._keep_level()
            self.rows.append(arrange(parts, plan.labels))

    def start(self, redo: list[str]) -> None:
        """Verify the rows, set aside those to redo, and bring the description up to date."""
        self._check_narrowing(redo)
        # A redo that was interrupted goes on, unless the method has changed again.
        afresh = [label for label in redo if label not in self.old["redoing"]]
        changed, doubted = self._verify(skip=afresh)
        if stale := {label: change for label, change in changed.items() if label not in redo}:
            raise self._staleness(stale, redo)
        for label in redo:
            if label in self.here and (label in afresh or label in changed):
                self.new["editions"][label] = self.new["editions"].get(label, 0) + 1
                self.rows = [take(rows, rows["method"] != label) for rows in self.rows]
        self.new["redoing"] = sorted({*self.old["redoing"], *redo})
        plan = self.plan
        wanted = plan.replications * len(plan.labels)
        complete = all((r["replication"] < plan.replications).sum() == wanted for r in self.rows)
        self._merge()
        # A folder of version 1 that is only read stays one.
        if doubted or not complete or self.old.get("version") != 1:
            self.store.describe(self.new)

    def save(self, scenario: int, rows: Rows) -> None:
        self.store.save(self.keys[scenario], rows, self.new["editions"])

    def finish(self) -> None:
        if not self.absent and set(self.new["redoing"]) & set(self.plan.labels):
            self.new["redoing"] = sorted(set(self.new["redoing"]) - set(self.plan.labels))
            self.store.describe(self.new)

    def _differences(self) -> Iterator[str]:
        old, new = self.old, self.new
        if old["random_state"] != new["random_state"]:
            yield f"its random_state is {old['random_state']}"
        other_generator = edited(old["generator"], new["generator"])
        if self.absent and new["scenarios"].keys() - old["scenarios"].keys():
            yield "the generator changed, and " * other_generator + (
                f"it has the scenario {self.absent[0]}, in whose place this call has others"
            )
        for scenario, key in enumerate(self.keys):
            if (was := old["scenarios"].get(key)) is None:
                continue
            now = new["scenarios"][key]
            other_objects = edited(was["arguments"], now["arguments"])
            if "draw" not in was:
                differs = other_generator or other_objects
            else:  # a generator that does not repeat itself is noticed by the replay
                differs = not same_data(was["draw"], now["draw"]) and (
                    other_generator
                    or other_objects
                    or same_data(now["draw"], sketch(self.plan.sources[scenario]))
                )
            if differs and other_objects:
                yield f"the objects behind the labels of scenario {key} changed"
            elif differs:
                yield f"the generator changed, or what it reads: scenario {key} has other data"

    def _keep_level(self) -> None:
        """One folder's intervals have one level."""
        if "level" not in self.old:
            self.old["level"] = stored_level(self.old)
        if self.old["level"] not in (None, self.new["level"]):
            if self.plan.measures.level is not None:
                raise self.store.refusal(
                    f"holds a different study: its intervals have the level {self.old['level']}"
                )
            self.new["level"] = self.old["level"]

    def _check_narrowing(self, redo: list[str]) -> None:
        """A call with fewer scenarios must not put two versions of a method under one label."""
        unproved = {label for label in self.plan.labels if label in redo or label not in self.here}
        for key in self.absent if unproved else ():
            for rows in self.store.load(key, self.old["editions"]):
                for label in unproved.intersection(rows["method"]):
                    raise self.store.refusal(
                        f"also has rows of {label!r} in the scenario {key}, which this call lacks",
                        "call with all of its scenarios",
                    )

    def _edited(self, key: str, label: str | None = None) -> bool:
        """Whether fingerprints show an edit to a scenario's data or measures, or to this method."""
        was, now = self.old["scenarios"].get(key), self.new["scenarios"].get(key)
        pairs = [(self.old[part], self.new[part]) for part in ("generator", "measures")]
        if was and now:
            pairs.append((was["arguments"], now["arguments"]))
            if label:
                pairs.append((was["methods"].get(label, UNCHECKED), now["methods"][label]))
        return any(edited(*pair) for pair in pairs)

    def _verify(self, skip: list[str]) -> tuple[dict[str, Change], list[Cell]]:
        """The methods whose rows differ, and the cells whose every draw had to be replayed."""
        cells = [
            (scenario, label)
            for scenario, rows in enumerate(self.rows)
            for label in dict.fromkeys(rows["method"])
            if label not in skip
        ]
        sketches = [self.new["scenarios"][key]["draw"] for key in self.keys]
        replay = Replay(self.plan, self.rows, sketches)
        replay.check(cells, self.n_jobs)
        # An edit may act on a few draws only.
        doubted = [(k, label) for k, label in cells if self._edited(self.keys[k], label)]
        replay.check(doubted, self.n_jobs, whole=True)
        for _, label in doubted:
            if replay.unverifiable(label):
                replay.changed[label] = Change("it was edited, and does not repeat itself", False)
        for label, names in replay.unsteady.items():
            if names and label not in replay.changed:
                what = "fit" if replay.unverifiable(label) else ", ".join(sorted(names))
                _warn(
                    f"The stored {what} of {label!r} cannot be verified, as two runs on one draw "
                    "differ. Take random numbers from `rng` or `numpy.random`, which are seeded."
                )
        others = sorted(self.here - set(self.plan.labels))
        if others and not cells and not self._data_known():
            _warn(
                f"Nothing shows that the stored rows of {others} are from this call's data. "
                "Include one of those methods once, to have that checked."
            )
        return replay.changed, doubted

    def _data_known(self) -> bool:
        """Whether sketches, or failing them the fingerprints, vouch for the draws."""
        return all(
            "draw" in was
            or (self.old["generator"], was["arguments"])
            == (self.new["generator"], self.new["scenarios"][key]["arguments"])
            for key in self.keys
            if (was := self.old["scenarios"].get(key))
        )

    def _staleness(self, stale: dict[str, Change], redo: list[str]) -> CheckpointError:
        reasons = "; ".join(
            f"the measures changed for the method {label!r} ({change.evidence})"
            if change.of_measures
            else f"the method {label!r} changed ({change.evidence})"
            for label, change in stale.items()
        )
        labels = [label for label in self.plan.labels if label in stale or label in redo]
        remedy = f"pass redo={labels} to compute those rows again and keep the earlier ones"
        if not self._data_known() and stale.keys() >= self.here.intersection(self.plan.labels):
            remedy += ", or name another folder if it is the generator that changed"
        error = self.store.refusal(f"has rows that this call does not give: {reasons}", remedy)
        error.methods = labels
        return error

    def _merge(self) -> None:
        """Add to the new description the scenarios and methods that the call left out."""
        scenarios = {}
        for key in self.old["scenarios"] if self.absent else self.keys:
            was, now = self.old["scenarios"].get(key, {}), self.new["scenarios"].get(key, {})
            methods = was.get("methods", {})
            if self._edited(key):
                methods = dict.fromkeys(methods, UNCHECKED)
            called = now.get("methods", {})
            order = called if called.keys() >= methods.keys() else methods
            scenarios[key] = was | now | {"methods": order | methods | called}
            if self.absent:  # all scenarios must name the same factors
                scenarios[key]["levels"] = was["levels"]
        self.new["scenarios"] = scenarios


def _describe(plan: Plan, level: float, n_jobs: int | None) -> Manifest:
    distinct = {id(m): m.model for methods in plan.methods for m in methods.values()}
    prints = {identity: fingerprint(model) for identity, model in distinct.items()}
    sketches = run_tasks(sketch, plan.sources, n_jobs)
    scenarios = {}
    for scenario, source, methods, draw in zip(
        plan.design.scenarios, plan.sources, plan.methods, sketches, strict=True
    ):
        objects = {k: v for k, v in source.arguments.items() if v is not scenario[k]}
        scenarios[source.key] = {
            "levels": scenario,
            "arguments": fingerprint(objects),
            "draw": draw,
            "methods": {label: prints[id(method)] for label, method in methods.items()},
        }
    return {
        "random_state": plan.seed,
        "level": float(level),
        "generator": fingerprint([plan.design.generate, plan.design.shared]),
        "measures": fingerprint([plan.measures.custom, plan.measures.level]),
        "editions": {},
        "redoing": [],
        "scenarios": scenarios,
    }


def _warn(message: str) -> None:
    warnings.warn(message, UnverifiedWarning, stacklevel=7)
