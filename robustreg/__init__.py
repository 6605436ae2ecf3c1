"""Regression for collinear, contaminated and interval-valued data.

Start with :func:`fit`. Every name loads on first use, so importing the package is instant.
"""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

_EXPORTS = {
    "estimators.adaptive": ["AdaptiveRegressor"],
    "estimators.components": ["PCR", "PFCR", "PCSVR", "PFCSVR", "PCRSVR", "PFCRSVR"],
    "estimators.classical.filters": ["Ridge", "Liu", "KibriaLukman"],
    "estimators.classical.m_estimates": ["M", "MM"],
    "estimators.classical.lts": ["LTS"],
    "estimators.classical.pls": ["PLS", "RobustPLS"],
    "estimators.pfc": ["PFC"],
    "estimators.svr": ["SVR", "LSSVR", "SVQR", "AHSVR", "EQSVR"],
    "estimators.twin": ["TSVR", "HNTSVR", "RHNTSVR", "TLSSVR", "STLSSVR"],
    "uncertain.variables": ["Uncertain"],
    "uncertain.svr": ["UncertainSVR"],
    "uncertain.competitors": ["UncertainLeastSquares", "UncertainLAD", "CentreRange"],
    "results.fitting": ["fit"],
    "results.side_by_side": ["table"],
    "diagnostics.comparison": ["compare"],
    "diagnostics.collinearity": ["diagnose"],
    "diagnostics.outliers": ["detect_outliers"],
    "simulation.engine": ["simulate"],
    "simulation.loading": ["load_study"],
    "simulation.ranks": ["friedman"],
}
_MODULES = {
    "datasets": "datasets",
    "designs": "simulation.designs",
    "studies": "simulation.studies",
}
_HOMES = {name: home for home, names in _EXPORTS.items() for name in names}

__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        value = import_module(f"{__name__}.{_MODULES[name]}")
    elif name in _HOMES:
        value = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    else:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
