"""Each command's outcome as a `Report`."""

import warnings
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from robustreg.cli.output import Report
from robustreg.report.summary import Summary
from robustreg.results.result import Result

if TYPE_CHECKING:
    from robustreg.diagnostics.collinearity import Diagnosis
    from robustreg.diagnostics.comparison import Comparison
    from robustreg.simulation.study import Study


def noting(report: Report, *tables: pd.DataFrame | None) -> Report:
    """The report, with what the reader left out of these tables or assumed of them."""
    notes = [note for table in tables if table is not None for note in table.attrs["notes"]]
    first = report.sections[0]
    report.sections[0] = replace(first, notes=notes + first.notes)
    report.data["notes"] = notes + report.data["notes"]
    return report


def of_fit(result: Any, level: float, anova: bool, hypotheses: list[str] | None) -> Report:
    levels = [level] if isinstance(result, Result) else []  # intervals give no standard errors
    summary = result.summary(*levels)
    table = next(iter(summary.tables.values()), None)
    report = Report([summary], result.to_dict(*levels), table, [result.plot])
    if anova:
        terms = result.anova()
        report.add("anova", Summary("Tests of terms", tables={"Type II F tests": terms}), terms)
    if hypotheses:
        test = result.test(hypotheses, level)
        report.add("test", test.summary(), test.to_dict())
    return report


def add_predictions(report: Report, result: Any, new: pd.DataFrame, level: float) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Repaired ")  # the report lists those cells
        table = result.predict(new, interval="prediction", level=level)
    report.table = table.rename_axis(table.index.name or "row")
    title = f"With {100 * level:g}% prediction intervals"
    rows = {"row": table.index, **{name: table[name].to_numpy() for name in table}}
    report.add("predictions", Summary("Predictions", tables={title: table}), rows)
    if result.fit.check and len(cells := result.cells_in(new)):
        shown = {"Before predicting": cells.set_index("row")}
        report.add("new_cells", Summary("Replaced cells", tables=shown), cells.to_dict("records"))


def of_comparison(found: "Comparison") -> Report:
    if not found.results:
        raise ValueError(f"No method gave a fit. {next(iter(found.errors.values()))}")
    return Report([found.summary()], found.to_dict(), found.table, [found.plot])


def of_diagnosis(found: "Diagnosis") -> Report:
    return Report([found.summary()], found.to_dict(), found.vif.to_frame(), [found.plot])


def of_study(name: str, study: "Study", measure: str | None) -> Report:
    table, means = study.table, study.summary(measure)
    shown = measure or next((m for m in ("mse", "rmse") if m in study.measures), study.measures[0])
    counts = {
        "Scenarios": len(study.design),
        "Replications": study.replications,
        "Seed": study.random_state,
        "Failed fits": table["failures"].sum(),
        "Not converged": table["not_converged"].sum(),
    }
    facts = {key: str(count) for key, count in counts.items()}
    summary = Summary(f"Study: {name}", facts, {f"{shown}, mean ± Monte Carlo SE": means})
    data = {
        "name": name,
        "methods": study.methods,
        "replications": study.replications,
        "seed": study.random_state,
        "table": table.to_dict("records"),
    }
    figure = partial(study.plot, measure=measure)
    return Report([summary], data, table.set_index(table.columns[0]), [figure])
