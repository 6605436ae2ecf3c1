"""The comparison of Gupta & Gupta (2021), Neural Processing Letters 53, 459-515."""

import os
from typing import Any

from numpy.random import Generator

from robustreg import datasets as shipped
from robustreg.data.validation import as_floats
from robustreg.estimators.parameters import check_values, is_list, one_of
from robustreg.estimators.svr import AHSVR, SVQR, SVR
from robustreg.estimators.twin import HNTSVR, RHNTSVR, TSVR
from robustreg.simulation.designs import Design, Draw, lagged
from robustreg.simulation.designs.curves import PROBLEMS, draw_function
from robustreg.simulation.designs.noise import NOISE_KINDS, SHARE
from robustreg.simulation.designs.observed import draw_split
from robustreg.simulation.engine import simulate
from robustreg.simulation.study import Study

_RESPONSES = {
    "cpus": "perf",
    "pollution": "MORT",
    "stackloss": "stack.loss",
    "starsCYG": "log.light",
    "wood": "y",
    "phones": "calls",
    "longley": "TOTEMP",
}
_SERIES = "newark_temperature"
_FUNCTIONS = {f"function {number}": number for number in PROBLEMS}


def gupta_gupta_methods(grid: str = "auto") -> dict[str, Any]:
    """The paper's six estimators, as published (no reweighting), with the RBF kernel.

    `grid="paper"` searches its Table 1 in 10 folds, on standardised data; "auto" searches this
    package's smaller default ranges. Either way SVQR estimates the median, and the twins' epsilon,
    which cancels from their average, is fixed.
    """
    check_values("gupta_gupta", {"grid": grid}, {"grid": one_of("auto", "paper")})
    methods = {
        "svr": SVR(kernel="rbf"),
        "tsvr": TSVR(kernel="rbf"),
        "ahsvr": AHSVR(kernel="rbf"),
        "svqr": SVQR(kernel="rbf"),
        "hntsvr": HNTSVR(kernel="rbf", reweight=False),
        "rhntsvr": RHNTSVR(kernel="rbf", reweight=False),
    }
    if grid == "paper":
        decades, tenths = [10.0**k for k in range(-5, 6)], [0.1, 0.3, 0.5, 0.7, 0.9]
        deltas = [0.1, 1.0, 1.345]
        own: dict[str, dict[str, Any]] = {
            "svr": {"epsilon": 0.1},
            "tsvr": {},
            "ahsvr": {"epsilon": [0.001, 0.01, 0.1], "delta_above": deltas, "delta_below": deltas},
            "svqr": {"epsilon": tenths},
            "hntsvr": {"delta": tenths},
            "rhntsvr": {"delta": tenths, "alpha": decades},
        }
        for label, method in methods.items():
            method.set_params(C=decades, gamma=[2.0**k for k in range(-5, 6)], cv=10, **own[label])
    return methods


def gupta_gupta(
    replications: int = 1,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    *,
    functions: Any = tuple(PROBLEMS),
    datasets: Any = (*_RESPONSES, _SERIES),
    noise: Any = (0.0, 0.05, 0.1),
    kind: str = "gaussian",
    grid: str = "auto",
    redo: Any = None,
) -> Study:
    """Compare six kernel SVRs by test RMSE, on the paper's functions and on the shipped real data.

    Rank them with, say, `friedman(study.where(noise=0))`. The same data at two noise levels are not
    independent, so test one level at a time.

    Parameters
    ----------
    replications, random_state, n_jobs, checkpoint, redo
        As in `simulate`. The paper has one replication; standard errors need more.
    functions : int or list of int
        Numbers of `designs.functions`. They have their own noise, and appear with `noise` 0.
    datasets : str or list of str
        Of "cpus" (the paper's Machine CPU), "pollution", "stackloss", "starsCYG", "wood", "phones",
        "longley" and "newark_temperature" (daily maxima on five lags). 30% of each is held out.
    noise, kind
        As in `designs.real_data`. The paper does not define its levels; by default they are the SD
        of normal noise added to the training responses, as a share of the responses' SD.
    grid : {"auto", "paper"}
        See `gupta_gupta_methods`.
    """
    numbers, names = (list(v) if is_list(v) else [v] for v in (functions, datasets))
    labels = [f"function {number}" for number in numbers]
    for label in set(labels) - _FUNCTIONS.keys():
        raise ValueError(f"There is no {label}; they are numbered from 1 to 24.")
    for name in names:
        check_values("gupta_gupta", {"datasets": name}, {"datasets": one_of(*_RESPONSES, _SERIES)})
    parts = [{"dataset": labels, "noise": 0.0}, {"dataset": names, "noise": noise}]
    if kind != "gaussian":
        parts[1]["kind"] = kind
    design = Design(_draw, [part for part in parts if part["dataset"]])
    return simulate(
        design.checked({"noise": SHARE, "kind": NOISE_KINDS}).sharing("noise", "kind"),
        gupta_gupta_methods(grid),
        replications,
        random_state=random_state,
        n_jobs=n_jobs,
        checkpoint=checkpoint,
        redo=redo,
    )


def _draw(rng: Generator, dataset: str, noise: float, kind: str = "gaussian") -> Draw:
    if dataset in _FUNCTIONS:
        return draw_function(rng, _FUNCTIONS[dataset])
    if dataset == _SERIES:
        X, y = lagged(shipped.newark_weather()["temp_hi"])
    else:
        X = getattr(shipped, dataset)()
        y = X.pop(_RESPONSES[dataset])
    return draw_split(rng, (as_floats(X), as_floats(y)), noise, kind, shuffle=dataset != _SERIES)
