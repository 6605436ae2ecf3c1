"""Uncertain SVR against least squares on the centres, under bounded and under normal noise.

Usage: python examples/interval_data.py [REPLICATIONS]
"""

import sys

import robustreg as rr

design = rr.designs.intervals(errors=["uniform", "normal"], contamination=[0, 0.05], magnitude=30)
methods = {
    "vertical": rr.UncertainSVR(),
    "unscreened": rr.UncertainSVR(screen=False),
    "orthogonal": rr.UncertainSVR(distance="orthogonal"),
    "centres": "ols",
}

print(rr.simulate(design, methods, int(sys.argv[1]) if len(sys.argv) > 1 else 100))
