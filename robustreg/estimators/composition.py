"""A model as features x loss. Scaling, tuning and fitting are written once for all of them."""

from collections.abc import Callable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress
from math import prod
from numbers import Integral
from typing import Any, ClassVar, cast

import numpy as np

from robustreg.data.folds import merge_rows
from robustreg.data.model import ModelData
from robustreg.estimators import tuning
from robustreg.estimators.base import Regressor
from robustreg.estimators.parameters import BOOLEAN, CV, NONE, Rule, is_list, number
from robustreg.fits import Fit, Fitter
from robustreg.numerics.arrays import Array
from robustreg.numerics.scaling import Units, standardize
from robustreg.numerics.weighted import scale_about_median
from robustreg.solvers import starts
from robustreg.solvers.kernels import KernelSpace
from robustreg.solvers.losses import Grid, Loss, Path, reined
from robustreg.solvers.peaks import peak_scale
from robustreg.solvers.spaces import Space

Choices = Mapping[str, list[Any]]
Tuned = tuple[dict[str, Any], dict[str, Array]]  # the best setting, and the table of all
HeldOut = tuple[Array, Array]  # a row of residuals for each setting, and the rows' weights
_SEARCH_TOL = 1e-7
_RACED_ROWS = 500  # with fewer, one fold says too little


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def as_list(value: Any) -> list[Any]:
    values = value if is_list(value) else [value]
    return [each.item() if isinstance(each, np.generic) else each for each in values]


def _column(values: list[Any]) -> Array:
    """An array in which numbers stay numbers, even beside a word."""
    mixed = len({isinstance(each, str) for each in values}) > 1
    return np.array(values, dtype=object if mixed else None)


@dataclass(frozen=True)
class Range:
    """What "auto" searches, in standard units, and the power of y's unit that the values carry.

    The values run from the simplest fit to the most flexible, which suits warm starts and ties.
    Many columns need a heavier penalty: `shrinks` is 1 for the weight of the penalty, and -1 for
    the weight of the loss. The values `if_faint` are added where the features have directions so
    faint that all of the usual values would suppress them.
    """

    values: tuple[float, ...]
    power: int = 0
    shrinks: int = 0
    if_faint: tuple[float, ...] = ()

    def resolve(self, value: Any, y_scale: float, crowding: float, faint: bool) -> Array:
        if is_auto(value):
            values = sorted(self.values + self.if_faint) if faint and self.if_faint else self.values
            return np.array(values) * y_scale**self.power * crowding**self.shrinks
        listed = np.unique(np.asarray(value, dtype=np.float64))
        return listed[::-1] if self.values[0] > self.values[-1] else listed


@dataclass(repr=False, eq=False, kw_only=True)
class Composed(Regressor):
    """Subclasses supply features (`_choices`, `_spaces`) and a loss (`_ranges`, `_loss`)."""

    standardize: bool = True
    cv: Any = None
    n_jobs: int | None = None

    _rules: ClassVar[dict[str, Rule]] = {
        "standardize": BOOLEAN,
        "cv": NONE | CV,
        "n_jobs": NONE | number("a non-zero integer", lambda v: isinstance(v, Integral) and v != 0),
    }

    def _ranges(self) -> dict[str, Range]:
        """The loss's tuning parameters, outermost loop first."""
        return {}

    def _loss(self, grid: Grid) -> Loss:
        raise NotImplementedError

    def _is_linear(self) -> bool:
        return True

    def _centres(self, loss: Loss) -> bool:
        """Whether X is centred even when it is not standardised."""
        return True

    def _crowding(self, X: Array, w: Array) -> float:
        """How much heavier than usual the penalties are that "auto" tries."""
        return 1.0

    def _is_faint(self, X: Array, w: Array, choices: Choices) -> bool:
        """Whether "auto" also tries the values that a `Range` keeps for faint directions."""
        return False

    def _choices(self, X: Array, w: Array) -> Choices:
        """The values of the features' tuning parameters."""
        raise NotImplementedError

    def _finer(self, X: Array, y: Array, w: Array, fit: Fit) -> Choices | None:
        """Other choices to search, if the tuned fit shows that the usual ones fall short."""
        return None

    def _spaces(
        self, X: Array, y: Array, w: Array, choices: Choices
    ) -> Iterator[Space | Exception]:
        """The features for each combination of the choices, or the reason why there are none."""
        raise NotImplementedError

    def _effort(self, p: int) -> tuple[int, int]:
        """By default, the most rows to tune on and the rows beyond which one fold is enough."""
        return 20_000, 500_000 // p

    def _raced(self) -> str | None:
        """The only choice, if the first fold may rule out some of its values for the others."""
        return None

    def _extrapolates(self, choices: Choices) -> bool:
        """Whether settings differ so much far from the data that outliers there could decide."""
        return False

    def _scores(self, residuals: Array, w: Array, loss: Loss) -> Array:
        """The score of each setting, from its row of held-out residuals."""
        return tuning.scores(residuals, w, loss.level)

    def _describe(self, fit: Fit, space: Space, units: Units, w: Array) -> None:
        """Give the fit the parts that are particular to its features."""

    def _solve(
        self, loss: Loss, X: Array, y: Array, w: Array, choices: Choices
    ) -> tuple[Space, Path]:
        """The space and the path of a single setting."""
        space = next(self._spaces(X, y, w, choices))
        if isinstance(space, Exception):
            raise space
        return space, loss.solve(space, y, w)

    def _predictions(
        self, loss: Loss, X: Array, y: Array, w: Array, new: Array, choices: Choices, each: int
    ) -> Array:
        """A row of predictions of the `new` rows for `each` setting of the loss in each space."""
        n_spaces, previous = prod(map(len, choices.values())), None
        predictions = np.full((n_spaces, each, len(new)), np.nan)
        for j, space in enumerate(self._spaces(X, y, w, choices)):
            if space is previous:
                predictions[j] = predictions[j - 1]
            elif isinstance(space, Space):
                path = loss.solve(space, y, w, _SEARCH_TOL)
                predictions[j] = path.coef @ space.embed(new).T + path.intercept[:, None]
            previous = space
        return predictions.reshape(n_spaces * each, -1)

    def _left_out(self, loss: Loss, X: Array, y: Array, w: Array, choices: Choices) -> list[Array]:
        """The exact leave-one-out residuals in each space. The rows are distinct, in order of y."""
        spaces = self._spaces(X, y, w, choices)
        return [loss.leave_one_out(space, y, w) for space in spaces if isinstance(space, Space)]

    def _fitter(self) -> Fitter:
        return _Plan(self)


class _Plan:
    """The array-level fit of a `Composed` estimator, with all that does not depend on the data."""

    def __init__(self, model: Composed) -> None:
        self.model = copy(model)  # safe from later set_params
        self.ranges = model._ranges()
        self.cv = model.cv
        if isinstance(self.cv, Iterator):  # splits that can be read only once
            self.cv = list(self.cv)
        self.automatic = any(is_auto(getattr(model, name)) for name in self.ranges)

    def _grid(self, y_scale: float, crowding: float, faint: bool = False) -> Grid:
        return {
            name: allowed.resolve(getattr(self.model, name), y_scale, crowding, faint)
            for name, allowed in self.ranges.items()
        }

    @cached_property
    def given(self) -> tuple[Grid, Loss]:
        grid = self._grid(1.0, 1.0)
        return grid, self.model._loss(grid)

    def __call__(self, data: ModelData) -> Fit:
        data = data.pooled()
        fit = self._tuned(data, self.model._choices(data.X, data.frequencies))
        finer = self.model._finer(data.X, data.y, data.frequencies, fit)
        return self._tuned(data, finer) if finer else fit

    def _tuned(self, data: ModelData, choices: Choices) -> Fit:
        model, crowding, X, y, w = self.model, 1.0, data.X, data.y, data.frequencies
        if self.automatic:
            y_scale = 1.0 if model.standardize else scale_about_median(y, w) or 1.0
            crowding = model._crowding(X, w)
            grid = self._grid(y_scale, crowding, model._is_faint(X, w, choices))
            loss = model._loss(grid)
        else:
            grid, loss = self.given
        if model.standardize and loss.resistant:
            y = reined(y, w)
        table = None
        if max([*map(len, choices.values()), *map(len, grid.values())]) > 1:
            costly = crowding > 10 and w.sum() > 200 and not loss.exact_leave_one_out
            if self.cv is None and loss.at_once:
                costly &= not starts.pays(X.shape[1], len(y) * (1 - 1 / tuning.FOLDS))
            tune = partial(self._tune, replace(data, y=y), choices)
            params, table = self._stepwise(tune, grid) if costly else tune(grid)
            choices = {name: [params[name]] for name in choices}
            grid = {name: np.array([params[name]]) for name in grid}
            loss = model._loss(grid)
        fit = self._fit(X, y, w, choices, loss)
        fit.params = {name: values[0] for name, values in choices.items()}
        fit.params |= {name: values.item() for name, values in grid.items()}
        fit.cv_results = table
        return fit

    def _stepwise(self, tune: Callable[[Grid], Tuned], grid: Grid) -> Tuned:
        """Try the heavier penalties first, and stop if the lightest of them already overfits.

        With many columns the light ones take nearly all the time.
        """
        for name, allowed in self.ranges.items():
            if allowed.shrinks and is_auto(getattr(self.model, name)):
                half = (len(grid[name]) + 1) // 2
                for values in (grid[name][:half], grid[name][: half + 1]):
                    params, table = tune(grid | {name: values})
                    score = table["score"]
                    if score[table[name] == values[-1]].min() > 1.005 * score.min():
                        return params, table
        return tune(grid)

    def _tune(self, data: ModelData, choices: Choices, grid: Grid) -> Tuned:
        each = prod(map(len, grid.values()))
        searched = [name for part in (choices, grid) for name in part if len(part[name]) > 1]
        choices, score, best = self._search(data, choices, self.model._loss(grid), each)
        options = {**choices, **{name: values.tolist() for name, values in grid.items()}}
        shape = [len(values) for values in options.values()]
        places = dict(zip(options, np.indices(shape).reshape(len(shape), -1), strict=True))
        table = {name: _column(options[name])[places[name]] for name in searched}
        params = {name: options[name][places[name][best]] for name in options}
        return params, {**table, "score": score}

    def _standardize(self, X: Array, y: Array, w: Array, loss: Loss) -> tuple[Units, Array, Array]:
        model = self.model
        units, X, y = standardize(X, y, w, model.standardize, model._centres(loss))
        if model.standardize and not model._is_linear():
            factor = peak_scale(X, y)
            units.y_scale *= factor
            y /= factor
        return units, X, y

    def _fit(self, X: Array, y: Array, w: Array, choices: Choices, loss: Loss) -> Fit:
        model = self.model
        if not model._is_linear():  # one order of the rows gives one choice of centres
            rows, w = merge_rows(X, y, w)
            X, y = X[rows], y[rows]
        elif np.count_nonzero(w) < len(w):
            X, y, w = X[w > 0], y[w > 0], w[w > 0]
        units, X, y = self._standardize(X, y, w, loss)
        space, path = model._solve(loss, X, y, w, choices)
        fit = _restore(units, space, path)
        fit.quantile, fit.objective_history = loss.level, path.history
        model._describe(fit, space, units, w)
        if path.scale is not None:
            fit.scale = path.scale * units.y_scale
        if path.half_width is not None:
            fit.half_width = _restore(units, space, path.half_width, centred=False)
        return fit

    def _search(
        self, data: ModelData, choices: Choices, loss: Loss, each: int
    ) -> tuple[Choices, Array, int]:
        """The choices that were scored, the score of `each` setting of the loss under each of
        them, and the position of the best."""
        model, cv, patience, raced = self.model, self.cv, None, None
        if cv is None:
            most, ample = model._effort(data.X.shape[1])
            data, cv, loss.rough = tuning.thin(data, most), tuning.FOLDS, True
            patience = max(min(tuning.FOLDS * ample // len(data.y), tuning.FOLDS), 1)
            raced = model._raced() if patience > 1 and len(data.y) >= _RACED_ROWS else None

        def held_out(choices: Choices, folds: slice) -> HeldOut | None:
            predict = partial(self._predict, choices, loss, each)
            return tuning.held_out_residuals(predict, data, cv, model.n_jobs, folds)

        judged = tuning.capped if model._extrapolates(choices) else lambda residuals, w: residuals
        one_out = (self.cv is None and data.groups is None) or type(cv).__name__ == "LeaveOneOut"
        found: HeldOut | None
        if one_out and loss.exact_leave_one_out and len(data.y) > 1:
            found = self._leave_one_out(data, choices, loss)
        elif (found := held_out(choices, slice(1 if raced else patience))) and raced:
            kept = tuning.contenders(judged(*found), found[1], loss.level, len(choices[raced]))
            choices = {raced: list(compress(choices[raced], kept))}
            residuals, w = cast(HeldOut, held_out(choices, slice(1, patience)))
            found = np.hstack([found[0][kept.repeat(each)], residuals]), np.r_[found[1], w]
        if found is None:  # all rows are the same, and so are all fits
            return choices, np.zeros(each * prod(map(len, choices.values()))), 0
        found = judged(*found), found[1]
        score = model._scores(*found, loss)
        return choices, score, tuning.choose(score, *found)

    def _predict(
        self, choices: Choices, loss: Loss, each: int, X: Array, y: Array, w: Array, new: Array
    ) -> Array:
        units, X, y = self._standardize(X, y, w, loss)
        predictions = self.model._predictions(loss, X, y, w, units.of_x(new), choices, each)
        return predictions * units.y_scale + units.y_centre

    def _leave_one_out(self, data: ModelData, choices: Choices, loss: Loss) -> tuple[Array, Array]:
        rows, w = merge_rows(data.X, data.y, data.frequencies)
        units, X, y = standardize(data.X[rows], data.y[rows], w, self.model.standardize, False)
        return np.vstack(self.model._left_out(loss, X, y, w, choices)) * units.y_scale, w


@dataclass(slots=True)
class _Curve:
    units: Units
    function: Callable[[Array], Array]

    def __call__(self, X: Array) -> Array:
        return self.function(self.units.of_x(X))


def _restore(units: Units, space: Space, path: Path, centred: bool = True) -> Fit:
    """The path's only function, in the units of the data. A difference is not `centred`."""
    x = path.coef[0] * units.y_scale
    intercept = float(path.intercept[0]) * units.y_scale + centred * units.y_centre
    if isinstance(space, KernelSpace):
        curve = _Curve(units, space.function(x))
        return Fit(None, intercept, path.steps, path.converged, curve=curve)
    coef = (x if space.axes is None else space.axes.dot(x)) / units.x_scale
    return Fit(coef, intercept - float(units.x_mean.dot(coef)), path.steps, path.converged)
