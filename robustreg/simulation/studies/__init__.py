"""The papers' studies, with their settings."""

from robustreg.simulation.studies.claims import tahir_ilyas_claims
from robustreg.simulation.studies.components import (
    tahir_ilyas,
    tahir_ilyas_design,
    tahir_ilyas_figures,
    tahir_ilyas_methods,
)
from robustreg.simulation.studies.twins import gupta_gupta, gupta_gupta_methods
from robustreg.simulation.studies.uncertain import (
    uncertain_data,
    uncertain_forecast,
    uncertain_table,
)

__all__ = [
    "gupta_gupta",
    "gupta_gupta_methods",
    "tahir_ilyas",
    "tahir_ilyas_claims",
    "tahir_ilyas_design",
    "tahir_ilyas_figures",
    "tahir_ilyas_methods",
    "uncertain_data",
    "uncertain_forecast",
    "uncertain_table",
]
