"""One form for everything that users may pass as a method: a name, an estimator or a function."""

from collections.abc import Callable, Mapping
from copy import copy, deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

import robustreg
from robustreg.data.folds import repeated_rows
from robustreg.data.model import ModelData
from robustreg.data.variables import Variables
from robustreg.estimators.base import Regressor
from robustreg.estimators.classical.lasso import Lasso
from robustreg.estimators.classical.m_estimates import Huber
from robustreg.estimators.least_squares import OLS
from robustreg.estimators.parameters import check_values, one_of
from robustreg.fits import Cells, Fit, Fitter
from robustreg.numerics.arrays import Array, Indices
from robustreg.report.wording import examples, suggestion

_BASELINES = {"ols": OLS, "huber": Huber, "lasso": Lasso}
_CLASSES = {
    name.removesuffix("Regressor").lower(): name
    for name in robustreg.__all__
    if name[0].isupper() and name not in ("PFC", "Uncertain")  # the classes that are regressors
}
NAMES = (*_CLASSES, *_BASELINES)


@dataclass(frozen=True)
class Method:
    """A label and an unfitted estimator or a function. It pickles if they do."""

    name: str
    model: Any

    @property
    def is_native(self) -> bool:
        """Whether it is ours. A subclass with its own `fit` or `predict` must go through those."""
        return _inherits(self.model, "fit") and _inherits(self.model, "predict")

    @property
    def reads_variables(self) -> bool:
        """Whether it needs the user's columns behind X, to repair their cells or to name them."""
        return not isinstance(self.model, Regressor) or (
            self.is_native and hasattr(self.model, "cells")
        )

    def fitter(self) -> Fitter:
        """Check the parameters once, and return the array-level fit."""
        if self.is_native:
            return self.model.fitter()
        return partial(_fit_foreign if hasattr(self.model, "fit") else _fit_function, self.model)

    @property
    def honours(self) -> frozenset[str]:
        return self.model.honours if self.is_native else frozenset()

    @property
    def imputes(self) -> bool:
        return self.is_native and getattr(self.model, "missing", "") == "impute"

    def handling(self, missing: str) -> "Method":
        """This method, set to impute if `missing` asks for that."""
        check_values("fit", {"missing": missing}, {"missing": one_of("drop", "impute")})
        if missing == "drop" or self.imputes:
            return self
        if not (self.is_native and hasattr(self.model, "missing")):
            raise ValueError(
                f"The method {self.name!r} cannot impute; only the default method, 'adaptive', "
                "can. Use that, or missing='drop'."
            )
        return self._with(missing="impute")

    def check(self, data: ModelData) -> None:
        """Refuse a model that the method cannot fit as it is written."""
        for need in sorted(data.needs - self.honours):
            raise ValueError(
                f"The method {self.name!r} cannot fit a model with {need}; the default method can."
                + " Or write the factors as ordinary terms." * ("absorbed" in need)
            )

    def frozen(self, fit: Fit) -> "Method":
        """This method with its tuning parameters fixed at the values that `fit` chose."""
        return self._with(**fit.params) if fit.params else self

    def trusting(self, fit: Fit) -> "Method":
        """This method without any screening of rows. If `fit` repaired cells, it still does."""
        if not (isinstance(self.model, Regressor) and hasattr(self.model, "screen")):
            return self
        method = self.repairing_as(fit)
        if getattr(method.model, "cells", None) == "auto":  # which would follow `screen`
            method = method._with(cells=method.model.screen)
        return method._with(screen=False)

    def repairing_as(self, fit: Fit) -> "Method":
        """This method, set to look for bad cells just if `fit` repaired some.

        Behind a subclass's own `predict` no repair can be seen, so that keeps its setting.
        """
        if not (_inherits(self.model, "predict") and hasattr(self.model, "cells")):
            return self
        return self._with(cells=bool(fit.cells and not np.isnan(fit.cells.z).all()))

    def _with(self, **settings: Any) -> "Method":
        """Unlike `set_params`, this reaches settings that a subclass's `__init__` does not list."""
        model = copy(self.model)
        vars(model).update(settings)
        return Method(self.name, model)


def _inherits(model: Any, call: str) -> bool:
    """Whether it is one of our regressors, and that call is ours too."""
    return isinstance(model, Regressor) and getattr(model, call).__module__.startswith("robustreg.")


def resolve(method: Any, /, **parameters: Any) -> Method:
    """Turn a name, a scikit-learn regressor or a function into a `Method`.

    A function takes (X, y) and returns a mapping with `coef` and, if it likes, `intercept`; its
    other entries go to `Fit.recorded`. Keyword `parameters` are set on a copy of the method.
    """
    if isinstance(method, Method):
        return Method(method.name, resolve(method.model, **parameters).model)
    if isinstance(method, str):
        method = _class_named(method)
    if is_new := isinstance(method, type):
        method = method()
    if hasattr(method, "fit") and hasattr(method, "predict"):
        kind = type(method)
        name = kind.__name__.lower()
        name = "adaptive" if name == "adaptiveregressor" else name
        model = method if is_new else clone(method, safe=False)
        if parameters:
            known = list(model.get_params())
            for key in parameters.keys() - set(known):
                raise ValueError(
                    f"The method {name!r} has no parameter {key!r}.{suggestion(key, known)} "
                    f"Its parameters: {', '.join(known) or 'none'}."
                )
            model.set_params(**parameters)
            if "gamma" in parameters and getattr(model, "kernel", None) == "linear":
                raise ValueError("gamma has no effect on a linear kernel. Add kernel='rbf'.")
        return Method(name, model)
    if callable(method):
        name = getattr(getattr(method, "func", method), "__name__", type(method).__name__)
        return Method(name, partial(method, **parameters) if parameters else method)
    raise TypeError(f"A method is a name, a regressor or a function of (X, y); got {method!r}.")


def resolve_all(methods: Any) -> dict[str, Method]:
    """Methods by label, from one method, a list of them or a mapping of labels to them."""
    if isinstance(methods, Mapping):
        resolved = {str(label): resolve(method) for label, method in methods.items()}
    else:
        single = isinstance(methods, str) or hasattr(methods, "fit") or callable(methods)
        resolved = {}
        for method in map(resolve, [methods] if single or isinstance(methods, Method) else methods):
            if method.name in resolved:
                raise ValueError(
                    f"Two methods are called {method.name!r}. Pass a dict from labels to methods."
                )
            resolved[method.name] = method
    if not resolved:
        raise ValueError("methods is empty; name at least one.")
    return resolved


def _class_named(name: str) -> type:
    key = name.lower().replace("-", "")
    key = "adaptive" if key == "adaptiveregressor" else key
    if key not in NAMES:
        raise ValueError(
            f"Unknown method {name!r}.{suggestion(key, NAMES)} The methods: {', '.join(NAMES)}."
        )
    return _BASELINES.get(key) or getattr(robustreg, _CLASSES[key])


def _fit_function(function: Callable[..., Any], data: ModelData) -> Fit:
    X, rows = data.X, repeated_rows(data.mass)
    answer = function(X[rows], data.y[rows])
    if not isinstance(answer, Mapping) or "coef" not in answer:
        raise TypeError("A function used as a method must return a mapping with the key 'coef'.")
    rest = dict(answer)
    coef = np.array(rest.pop("coef"), dtype=np.float64).ravel()
    if len(coef) != X.shape[1]:
        raise ValueError(f"The function returned {len(coef)} slopes for {X.shape[1]} columns.")
    intercept = float(np.squeeze(rest.pop("intercept", 0.0)))
    known = {key: rest.pop(key) for key in ("n_iter", "converged", "lower", "upper") if key in rest}
    return Fit(coef, intercept, recorded=rest, **known)


def _fit_foreign(estimator: Any, data: ModelData) -> Fit:
    X, y, w = data.X, data.y, data.mass
    # A clone would lose the settings that a subclass's `__init__` does not list.
    model = (
        deepcopy(estimator) if isinstance(estimator, Regressor) else clone(estimator, safe=False)
    )
    rows, options = np.flatnonzero(w), {}
    if (w[rows] != 1).any():
        # Repeated rows reach every step of a pipeline, so whole numbers go that way.
        direct = has_fit_parameter(model, "sample_weight") or (w % 1).any()
        options = dict.fromkeys(_weight_keywords(model) if direct else [], w[rows])
        rows = rows if options else repeated_rows(w)
    X, y, names = X[rows], y[rows], _names_if_selected(model, data)
    if data.groups is not None:
        _split_by_groups(model, X, y, data.groups[rows])
    centre, step = X.mean(axis=0), X.std(axis=0)
    sample = X[:: max(len(X) // 50, 1)].copy()
    model.fit(_labelled(X, names), y, **options)
    if _inherits(model, "predict"):
        return _as_predicted(model.fit_, data.X)
    curved = Fit(None, 0.0, curve=partial(_predict_flat, model, names))
    try:
        return _as_plane(curved, sample, centre, np.where(step > 0, step, 1.0)) or curved
    except ValueError:  # it refuses rows unlike the training data, so it is no plane
        return curved


def _as_predicted(own: Fit, X: Array) -> Fit:
    """What our `predict` takes from a subclass's fit. The rest may describe other rows than X's."""
    fit = Fit(own.coef, own.intercept, curve=own.curve, n_iter=own.n_iter, converged=own.converged)
    if own.check:
        fit.check = partial(_check_columns, own.check)
        fit.cells = fit.check(X, Variables.of(X), True)
    return fit


def _check_columns(check: Callable[..., Cells], X: Array, _: Variables, repair: bool) -> Cells:
    """An estimator's `fit` sees the columns of X, and not the variables that they come from."""
    return check(X, Variables.of(X), repair)


def _weight_keywords(model: Any) -> list[str]:
    """The keywords of `fit` that carry weights to the regressor, and to any steps before it."""
    if has_fit_parameter(model, "sample_weight"):
        return ["sample_weight"]
    if hasattr(model, "steps"):
        steps = [(name, step) for name, step in model.steps if hasattr(step, "fit")]
        keys = [[f"{name}__{key}" for key in _weight_keywords(step)] for name, step in steps]
        return sum(keys, []) if keys and keys[-1] else []
    # A search, or a regressor of a transformed response, passes its keywords on.
    if hasattr(model, "refit") and hasattr(model, "estimator"):
        return _weight_keywords(model.estimator)
    inner = getattr(model, "regressor", None)
    return [] if inner is None else _weight_keywords(inner)


def _split_by_groups(model: Any, X: Array, y: Array, groups: Indices) -> None:
    """Replace a splitter such as GroupKFold by its splits, as few estimators take `groups`."""
    cv = getattr(model, "cv", None)
    if cv is not None and hasattr(cv, "get_metadata_routing"):
        if cv.get_metadata_routing().consumes("split", ["groups"]):
            model.cv = list(cv.split(X, y, groups))
    elif cv is None:
        steps = [step for _, step in getattr(model, "steps", [])]
        for part in [*steps, model.regressor] if hasattr(model, "regressor") else steps:
            _split_by_groups(part, X, y, groups)


def _names_if_selected(model: Any, data: ModelData) -> list[str] | None:
    """The names of X's columns, if a ColumnTransformer picks any by name. Arrays are faster."""
    parts = model.get_params().values() if hasattr(model, "get_params") else []
    picks = [pick for part in parts for *_, pick in getattr(part, "transformers", [])]
    named = [name for pick in picks for name in np.ravel(pick).tolist() if isinstance(name, str)]
    build = data.variables and data.variables.build
    if not (build and (named or any(map(callable, picks)))):
        return None
    if unknown := [name for name in named if name not in build.coding.names]:
        raise ValueError(
            f"The method selects {examples(unknown)}, but it gets the formula's columns, with "
            f"factors already coded: {examples(build.coding.names, 10)}."
        )
    return build.coding.names


def _labelled(X: Array, names: list[str] | None) -> Any:
    return X if names is None else pd.DataFrame(X, columns=names)


def _predict_flat(model: Any, names: list[str] | None, X: Array) -> Array:
    return np.array(model.predict(_labelled(X, names)), dtype=np.float64).ravel()


def _as_plane(fit: Fit, sample: Array, centre: Array, step: Array) -> Fit | None:
    """The same fit with coefficients, if it predicts linearly.

    Probing finds those of a pipeline in the data's units, and is not misled by the `coef_` of a
    model with a link function.
    """
    probes = fit.predict(np.vstack([centre, centre + np.diag(step)]))
    coef = (probes[1:] - probes[0]) / step
    plane = Fit(coef, float(probes[0] - centre @ coef))
    checks = np.vstack([sample, (sample + centre) / 2, 3 * centre - 2 * sample])
    truth = fit.predict(checks)
    tolerance = 1e-8 * np.ptp(truth) + 1e-12 * np.abs(truth).max()
    return plane if np.abs(plane.predict(checks) - truth).max() <= tolerance else None
