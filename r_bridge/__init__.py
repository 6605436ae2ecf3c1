"""R's e1071, pls, robustbase and ldr from Python, and cross-checks against them and MASS.

Importing this package does not start R; the first call does.
"""

from r_bridge.estimators import RPCR, RPFCR, RSVR, RLmrob
from r_bridge.ldr import bf, pfc, screen
from r_bridge.regressions import lmrob, pcr, svm
from r_bridge.report import CrossCheck, crosscheck
from r_bridge.session import RError, RUnavailableError, RWarning, versions

__all__ = [
    "RPCR",
    "RPFCR",
    "RSVR",
    "CrossCheck",
    "RError",
    "RLmrob",
    "RUnavailableError",
    "RWarning",
    "bf",
    "crosscheck",
    "lmrob",
    "pcr",
    "pfc",
    "screen",
    "svm",
    "versions",
]
