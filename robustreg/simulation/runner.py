"""What a worker does: fit the methods to some draws of one scenario, and measure the fits."""

import copy
import inspect
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from robustreg.data.model import ModelData
from robustreg.estimators.heads import SATURATION, SaturationWarning
from robustreg.estimators.methods import Method, resolve
from robustreg.fits import Fit
from robustreg.numerics.arrays import Array
from robustreg.simulation.designs.base import Draw, Source
from robustreg.simulation.measures import RESERVED, Measures, estimation_errors
from robustreg.simulation.rows import Rows
from robustreg.simulation.seeds import is_ours, seeded_globals

_NUMBERS = (float, int, np.floating, np.integer, np.bool_)
_MESSAGE_LENGTH = 300
SATURATED = f"{SaturationWarning.__name__}: {SATURATION}"
_WARM_UP_ROWS = 40
_BATCH_DRAWS, _BATCH_CELLS, _BATCH_SECONDS = 25, 100_000, 0.03  # the most in one batch of draws
_warmed_up: set[tuple[type, Any]] = set()


@dataclass(frozen=True)
class Chunk:
    """Replications to run in order; those not begun within `seconds` are left for later."""

    scenario: int
    source: Source
    replications: Sequence[int]
    methods: dict[str, Method]
    measures: Measures
    seconds: float


class _Contender:
    """One method, made ready once for all the draws of a chunk."""

    def __init__(self, method: Method, source: Source) -> None:
        self.method, self.source, self.fitter = method, source, method.fitter()
        self.ours = is_ours(method.model)
        self.wants_draw = not hasattr(method.model, "fit") and _has_draw_argument(method.model)
        self.takes_intervals = type(method.model).__module__.startswith("robustreg.uncertain")

    def warm_up(self, draw: Draw) -> None:
        """Load compiled code and lazy imports on a few rows, so that `time` does not count them."""
        kind = type(self.method.model), getattr(self.method.model, "kernel", None)
        if self.ours and kind not in _warmed_up:
            _warmed_up.add(kind)
            rows = ModelData.of(draw.X[:_WARM_UP_ROWS], draw.y[:_WARM_UP_ROWS])
            with suppress(Exception):  # a fault that matters recurs in the real fit
                self.fitter(self.usable(rows))

    def usable(self, data: ModelData) -> ModelData:
        """A method that does not impute gets the complete rows."""
        if self.method.imputes or not np.isnan(data.X).any():
            return data
        if np.count_nonzero(complete := ~np.isnan(data.X).any(axis=1)) < 2:
            raise ValueError("Fewer than 2 rows are complete, and the method does not impute.")
        return data.take(complete)

    def run(self, draw: Draw, data: ModelData, replication: int) -> tuple[Fit, float, str]:
        """The fit, its duration, and the first warning that it gave."""
        if self.ours and not (self.takes_intervals and draw.uncertain):
            start = perf_counter()
            fit = self.fitter(data)
            return fit, perf_counter() - start, SATURATED if fit.saturated else ""
        call = self._call(draw, data)
        seed = self.source.seed_of(replication, "method")
        with seeded_globals(seed), warnings.catch_warnings(record=True, action="always") as seen:
            start = perf_counter()
            fit = call()
            seconds = perf_counter() - start
        stalled = [one for one in seen if one.category.__name__ == ConvergenceWarning.__name__]
        fit = replace(fit, converged=bool(fit.converged) and not stalled)
        return fit, seconds, _describe((stalled or seen)[0].message) if seen else ""

    def _call(self, draw: Draw, data: ModelData) -> Callable[[], Fit]:
        if self.takes_intervals and draw.uncertain:
            model, intervals = resolve(self.method).model, draw.uncertain
            return lambda: model.fit(*intervals).fit_
        fitter = self.fitter
        if self.wants_draw:
            fitter = resolve(self.method, draw=copy.deepcopy(draw)).fitter()
        return partial(fitter, data)


class _Sheet:
    """The rows of a chunk while they are filled in. Most measures are computed once, at the end."""

    def __init__(self, chunk: Chunk, p: int) -> None:
        self.chunk, self.p = chunk, p
        size = len(chunk.replications) * len(chunk.methods)
        self.estimates = np.full((size, p + 1), np.nan)
        self.truth = np.full((len(chunk.replications), p + 1), np.nan)
        self.linear, self.converged = np.zeros(size, bool), np.zeros(size, bool)
        self.failed, self.message = np.zeros(size, bool), np.full(size, "", object)
        self.bounds: dict[int, Array] = {}
        self.numbers: dict[str, Array] = defaultdict(partial(np.full, size, np.nan))
        self.seconds = self.numbers["time"]
        self.reserved = RESERVED | chunk.measures.custom.keys()

    def record_batch(self, first: int, contenders: list[_Contender], draws: list[Draw]) -> None:
        """Each method fits all the draws in turn, while its code is in the processor's cache."""
        batch = []
        for at, draw in enumerate(draws, first):
            if draw.X.shape[1] != self.p:
                raise ValueError(
                    "The number of columns of X must be the same throughout a scenario."
                )
            if draw.coef is not None:
                self.truth[at, 1:] = draw.coef
            if draw.intercept is not None:
                self.truth[at, 0] = draw.intercept
            data = draw.model_data()
            batch.append((at, draw, data, bool(np.isnan(data.X).any())))
        for place, contender in enumerate(contenders):
            for at, draw, data, gaps in batch:
                row = at * len(contenders) + place
                self.record(row, contender, draw, data, self.chunk.replications[at], gaps)

    def record(
        self,
        row: int,
        contender: _Contender,
        draw: Draw,
        data: ModelData,
        replication: int,
        gaps: bool,
    ) -> None:
        measures = self.chunk.measures
        try:
            data = contender.usable(data) if gaps else data
            fit, self.seconds[row], self.message[row] = contender.run(draw, data, replication)
            if draw.X_test is not None and draw.y_test is not None:
                self.numbers["rmse"][row] = _rmse(fit.predict(draw.X_test) - draw.y_test)
            bounds = measures.bounds(fit, draw, data, contender.method)
        except Exception as error:
            self.failed[row], self.message[row] = True, _describe(error)
            return
        self.converged[row] = fit.converged
        if fit.coef is not None:
            self.linear[row] = True
            self.estimates[row, 0], self.estimates[row, 1:] = fit.intercept, fit.coef
        if bounds is not None:
            self.bounds[row] = bounds
        self.numbers["n_iter"][row] = fit.n_iter
        for name, value in fit.attributes().items():
            if isinstance(value, _NUMBERS) and name not in ("lower", "upper"):
                self.numbers[f"fit_{name}" if name in self.reserved else str(name)][row] = value
        if fit.cv_results:
            for name, value in fit.params.items():
                if isinstance(value, _NUMBERS):
                    self.numbers[f"best_{name}"][row] = value
        for name, measure in measures.custom.items():
            with seeded_globals(self.chunk.source.seed_of(replication, "measure")):
                self.numbers[name][row] = measure(draw, fit)

    def finish(self, n_draws: int) -> Rows:
        labels = np.array(list(self.chunk.methods), object)
        size = n_draws * len(labels)
        broken = self.linear & ~np.isfinite(self.estimates).all(axis=1)
        self.message[broken] = "The coefficients contain NaN or infinity."
        self.failed |= broken
        truth = self.truth[:n_draws].repeat(len(labels), axis=0)
        numbers = {name: column[:size] for name, column in self.numbers.items()}
        numbers |= estimation_errors(self.estimates[:size], truth, self.bounds)
        for column in numbers.values():
            column[self.failed[:size]] = np.nan
        return numbers | {
            "replication": np.repeat(self.chunk.replications[:n_draws], len(labels)),
            "method": np.tile(labels, n_draws),
            "failed": self.failed[:size],
            "converged": (self.converged & ~self.failed)[:size],
            "message": self.message[:size],
        }


def run_chunk(chunk: Chunk) -> tuple[int, Rows, float]:
    """The scenario's position, the rows of at least one draw, and the seconds that a draw took."""
    contenders = [_Contender(method, chunk.source) for method in chunk.methods.values()]
    draw = chunk.source.draw(chunk.replications[0])
    for contender in contenders:
        contender.warm_up(draw)
    sheet = _Sheet(chunk, draw.X.shape[1])
    # Users' code may carry state from a draw to its fits, and so gets one draw at a time.
    ours = all(contender.ours for contender in contenders) and not chunk.measures.custom
    most = min(_BATCH_CELLS // max(draw.X.size, 1), _BATCH_DRAWS) if ours else 1
    start, draws, done = perf_counter(), [draw], 0
    while draws:
        sheet.record_batch(done, contenders, draws)
        done += len(draws)
        spent = perf_counter() - start
        if spent > chunk.seconds:
            break
        size = max(int(min(most, _BATCH_SECONDS * done / (spent or 1.0))), 1)
        draws = [chunk.source.draw(each) for each in chunk.replications[done : done + size]]
    return chunk.scenario, sheet.finish(done), (perf_counter() - start) / done


def _rmse(errors: Array) -> float:
    value = float(errors @ errors / len(errors)) ** 0.5
    if not np.isfinite(value):
        raise ValueError("The predictions contain NaN or infinity.")
    return value


def _describe(problem: BaseException | str) -> str:
    return f"{type(problem).__name__}: {problem}"[:_MESSAGE_LENGTH]


def _has_draw_argument(function: Callable[..., Any]) -> bool:
    return "draw" in inspect.signature(function).parameters
