"""The Monte Carlo study of Tahir & Ilyas (2025), PLoS One 20(6) e0321102, section 3."""

import os
from functools import cache, partial
from typing import Any

from robustreg.estimators.components import PCRSVR, PCSVR, PFCRSVR, PFCSVR
from robustreg.estimators.svr import EQSVR, SVR
from robustreg.report.style import Figure
from robustreg.simulation.designs import ByScenario, Design, collinear
from robustreg.simulation.designs.base import Scenario, varying
from robustreg.simulation.engine import simulate
from robustreg.simulation.studies.readings import SHARE, AsRead, Reading
from robustreg.simulation.study import Study

_GRID = {
    "n": [50, 100, 300, 500],
    "p": [5, 15, 25],
    "rho": [0.8, 0.9, 0.99],
    "contamination": [0.0, 0.05, 0.15, 0.3],
}
PAIRS = (("pcrsvr", "pcsvr"), ("pfcrsvr", "pfcsvr"), ("pcrsvr", "eqsvr"), ("pfcrsvr", "eqsvr"))


def tahir_ilyas_design(**factors: Any) -> Design:
    """The paper's 144 scenarios. Arguments of `designs.collinear` replace or add factors."""
    return collinear(**{**_GRID, "n_test": 0, **factors})


def tahir_ilyas_methods(p: int, reading: Any = "unscaled") -> dict[str, Any]:
    """The paper's six estimators, with its settings for p predictors.

    It does not state those of the SVRs; C = 1 and epsilon = 0.1 are the defaults of R's e1071. The
    settings presume a response near 0 with errors of SD near 1. For `reading`, see `tahir_ilyas`.
    """
    read = Reading.of(reading)
    tube: dict[str, Any] = {"standardize": False, "C": 1.0, "epsilon": 0.1}
    bounded: dict[str, Any] = {
        "standardize": False,
        "C": 0.04 if p == 25 else 0.2,
        "tau": 0.7,
        "steepness": 0.5,
        "penalize_intercept": True,
    }
    principal: dict[str, Any] = {"n_components": min(2, p) if read.components == "two" else SHARE}
    fitted: dict[str, Any] = {
        **principal,
        "structure": "iso",
        "basis": "poly",
        "degree": 2,
        "reweight": False,
    }
    methods: dict[str, Any] = {
        "svr": SVR(**tube),
        "eqsvr": EQSVR(**bounded),
        "pcsvr": PCSVR(**principal, **tube),
        "pfcsvr": PFCSVR(**fitted, **tube),
        "pcrsvr": PCRSVR(**principal, **bounded),
        "pfcrsvr": PFCRSVR(**fitted, **bounded),
    }
    if read.scaling != "none" or read.components == "sd":
        for label, kind in {"svr": None, "pcsvr": "principal", "pfcsvr": "fitted"}.items():
            methods[label] = AsRead(SVR(**tube), kind, read.components, read.scaling)
    if read.components == "sd":
        for label, kind in {"pcrsvr": "principal", "pfcrsvr": "fitted"}.items():
            methods[label] = AsRead(EQSVR(**bounded), kind, read.components)
    return methods


def tahir_ilyas(
    replications: int = 100,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    *,
    reading: Any = "unscaled",
    redo: Any = None,
    **factors: Any,
) -> Study:
    """Run the paper's study: six methods in 144 scenarios.

    Parameters
    ----------
    replications, random_state, n_jobs, checkpoint, redo
        As in `simulate`.
    reading : {"unscaled", "rescaled", "scaled_axes", "two_components", "sd_share"} or dict
        How to settle what the paper leaves open; docs/simulation.md lists the choices. A dict
        combines them freely, as in `{"outliers": "shift", "scaling": "undone"}`.
    **factors
        Arguments of `designs.collinear` that replace the paper's levels, such as `n=[50, 100]`,
        `slopes="sparse"` or `outliers="shift"`.
    """
    for_p = cache(partial(tahir_ilyas_methods, reading=reading))
    if (outliers := Reading.of(reading).outliers) != "max":
        factors = {"outliers": outliers} | factors

    def choose(label: str, scenario: Scenario) -> Any:
        return for_p(scenario["p"])[label]

    return simulate(
        tahir_ilyas_design(**factors),
        {label: ByScenario(partial(choose, label)) for label in for_p(5)},
        replications,
        random_state=random_state,
        n_jobs=n_jobs,
        checkpoint=checkpoint,
        redo=redo,
    )


def tahir_ilyas_figures(study: Study) -> dict[str, Figure]:
    """The paper's Figs 2-7 and S1-S3, by file name: PMSE for each pair of p and rho."""
    figures = {}
    for p, rho in dict.fromkeys((s["p"], s["rho"]) for s in study.design.scenarios):
        part = study.where(p=p, rho=rho)
        x = "contamination" if "contamination" in varying(part.design.scenarios) else None
        figure = part.plot("pmse", x=x, pairs=PAIRS)
        figure.suptitle(f"p = {p}, rho = {rho}")
        figures[f"pmse_p{p}_rho{rho}"] = figure
    return figures
