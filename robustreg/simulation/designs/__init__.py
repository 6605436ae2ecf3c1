"""Designs for `robustreg.simulate`: your own through `Design`, or a built-in one."""

from robustreg.simulation.designs.base import ByScenario, Design, Draw
from robustreg.simulation.designs.cells import cellwise, missing
from robustreg.simulation.designs.curves import functions
from robustreg.simulation.designs.dependent import clustered, serial, weighted
from robustreg.simulation.designs.linear import collinear, intervals
from robustreg.simulation.designs.noise import add_noise
from robustreg.simulation.designs.observed import lagged, real_data
from robustreg.simulation.seeds import fixed_rng

__all__ = [
    "ByScenario",
    "Design",
    "Draw",
    "add_noise",
    "cellwise",
    "clustered",
    "collinear",
    "fixed_rng",
    "functions",
    "intervals",
    "lagged",
    "missing",
    "real_data",
    "serial",
    "weighted",
]
