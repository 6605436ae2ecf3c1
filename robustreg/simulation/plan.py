"""What a call of `simulate` asks for, checked and laid out by scenario."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from robustreg.estimators.methods import Method, resolve, resolve_all
from robustreg.estimators.parameters import is_list
from robustreg.simulation.designs.base import ByScenario, Design, Scenario
from robustreg.simulation.measures import RESERVED, Measures
from robustreg.simulation.runner import Chunk

MAX_ROWS = 50_000_000


class Plan:
    """`sources` and `methods` have an entry for each scenario of the design."""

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

    def chunk(
        self, scenario: int, replications: Sequence[int], labels: Iterable[str], seconds: float
    ) -> Chunk:
        methods = {label: self.methods[scenario][label] for label in labels}
        source = self.sources[scenario]
        return Chunk(scenario, source, replications, methods, self.measures, seconds)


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
