"""The papers' studies, with their settings."""

from robustreg.simulation.studies.claims import tahir_ilyas_claims, tahir_ilyas_verdicts
from robustreg.simulation.studies.components import (
    tahir_ilyas,
    tahir_ilyas_design,
    tahir_ilyas_figures,
    tahir_ilyas_methods,
)
from robustreg.simulation.studies.readings import READINGS
from robustreg.simulation.studies.twins import gupta_gupta, gupta_gupta_methods
from robustreg.simulation.studies.uncertain import (
    uncertain_data,
    uncertain_forecast,
    uncertain_table,
)

__all__ = [
    "READINGS",
    "gupta_gupta",
    "gupta_gupta_methods",
    "tahir_ilyas",
    "tahir_ilyas_claims",
    "tahir_ilyas_design",
    "tahir_ilyas_figures",
    "tahir_ilyas_methods",
    "tahir_ilyas_verdicts",
    "uncertain_data",
    "uncertain_forecast",
    "uncertain_table",
]
