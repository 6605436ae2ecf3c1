"""Regression for imprecise observations."""

from robustreg.uncertain.competitors import CentreRange, UncertainLAD, UncertainLeastSquares
from robustreg.uncertain.svr import InfeasibleEpsilon, UncertainSVR
from robustreg.uncertain.variables import Uncertain

__all__ = [
    "CentreRange",
    "InfeasibleEpsilon",
    "Uncertain",
    "UncertainLAD",
    "UncertainLeastSquares",
    "UncertainSVR",
]
