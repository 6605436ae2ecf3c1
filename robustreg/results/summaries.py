"""A result in words and tables."""

from typing import Any

import numpy as np
import pandas as pd

from robustreg.data.frame import ModelFrame
from robustreg.inference.smooths import crowded
from robustreg.numerics.arrays import Mask
from robustreg.numerics.span import Span
from robustreg.report.summary import Summary, jsonable
from robustreg.report.tables import format_value
from robustreg.report.wording import examples
from robustreg.results.coefficients import SHRUNK, for_print, is_shrunk
from robustreg.results.estimates import Estimates
from robustreg.results.weighting import weighting_facts

_LABELS_SHOWN = 12
_MANY_FLAGGED = 0.25


def _listed(labels: pd.Index) -> str:
    shown = ", ".join(format_value(label, 12) for label in labels[:_LABELS_SHOWN])
    return (
        f"{len(labels):,} ({shown}{', ...' * (len(labels) > _LABELS_SHOWN)})" if shown else "none"
    )


def data_facts(frame: ModelFrame) -> dict[str, str]:
    """The formula, and what became of the rows of the data."""
    data = frame.data
    used, total = len(data.y), data.frequencies.sum()
    rows = f"{used:,}" + f" of {len(frame.labels):,}" * (used < len(frame.labels))
    if (data.frequencies != 1).any():
        rows += f", counted as {format_value(total, 6)} by their frequencies"
    if data.weights is not None:
        rows += ", with relative weights"
    if data.groups is not None:
        rows += f", in {data.groups.max() + 1:,} groups"
    facts = {"Formula": frame.formula, "Rows used": rows}
    if frame.parsed.absorbed:
        each = (
            f"{v.label} ({len(frame.absorbed[v].levels):,} levels)" for v in frame.parsed.absorbed
        )
        facts["Absorbed"] = ", ".join(each)
    if len(frame.dropped):
        facts["Rows with missing values"] = _listed(frame.dropped)
    return facts


def _coefficients(result: Estimates, level: float) -> pd.DataFrame | None:
    if result.fit.coef is None:
        return None
    return result.table(level) if result.has_intervals else result.params.to_frame()


def _undetermined(result: Estimates) -> list[str]:
    """Why some coefficients lack a standard error."""
    shown, analysis = result.frame.parameters, result.analysis
    names = pd.Index(shown.names)

    def left_open(span: Span | None) -> Mask:
        if span is None or span.full:
            return np.zeros(len(names), dtype=bool)
        return ~np.concatenate([span.determines(L) for L in shown.blocks()])

    tied = lost = blank = left_open(analysis.open_span)
    if result.has_intervals:
        lost, blank = left_open(analysis.errors.span), result.bse.isna().to_numpy()
    absorbed = ", or do not vary within the absorbed levels" * bool(result.data.absorbed)
    slopes = names != "Intercept"
    reasons = {
        "The data do not determine the slopes of {}: those columns are constant or exact "
        f"combinations of others{absorbed}, and the method shares out their effect.": tied & slopes,
        "Only flagged rows bear on the slopes of {}, so they are not estimated: ignore their "
        "values.": lost & ~tied & slopes,
        "There are no standard errors for {}. They rest on single clusters, or on levels of their "
        "own, whose correlated errors the residuals cannot show.": blank & ~lost & ~tied,
    }
    return [text.format(examples(names[which])) for text, which in reasons.items() if which.any()]


def _is_binary(result: Estimates) -> bool:
    y = result.data.y + result.frame.offset
    return bool(np.isin(y, (0, 1)).all() and np.ptp(y))


def _notes(result: Estimates) -> list[str]:
    data, names, notes = result.data, result.frame.names, list(result.frame.notes)
    if result.exact and (result.edf or 0) >= len(data.y):
        notes.append(
            "Exact fit: there are as many coefficients as rows, so the data cannot show any noise, "
            "and there are no standard errors or tests."
        )
    elif result.exact:
        on = np.count_nonzero(~result.flags)
        notes.append(
            f"Exact fit: it passes through {on:,} of the {len(data.y):,} rows. They show no "
            "noise, so there are no standard errors or tests."
        )
    elif reason := result.no_intervals_because:
        notes.append(reason)
    elif note := result.analysis.errors.kind.note:
        notes.append(note)
    if result.has_intervals and is_shrunk(result.table()):
        notes.append(SHRUNK)
    if result.fit.classical and result.flags.any():
        notes.append(
            "The flagged rows stayed in the fit at full weight, as least squares sets none aside. "
            "The default method resists them."
        )
    if _is_binary(result):
        notes.append(
            "The response is 0 or 1, but the model is linear, not logistic: a slope is a change in "
            "probability, and fitted values can leave the range 0 to 1."
        )
    if result.fit.coef is not None and len(names) >= len(data.y) and not data.smooths:
        notes.append("With more coefficients than rows, the method's shrinkage decides each slope.")
    elif result.fit.coef is not None:
        notes += _undetermined(result)
    if (share := data.frequencies @ result.flags / result.nobs) > _MANY_FLAGGED:
        notes.append(
            f"{share:.0%} of the rows are flagged, and the fit describes the others. Unless so "
            "many are errors, look for a missing term, a second population or a transformation."
        )
    if result.fit.cells and not np.isnan(result.fit.cells.z).all():
        notes.append(
            "The repaired cells disagree with the rest of their rows, and the fit uses their "
            "expected values. Check them against the source; cells=False takes them as recorded."
        )
    if result.fit.curves and (full := crowded(data.smooths, result.fit.curves.edf)):
        notes.append(
            f"{examples(full)} used nearly all of the wiggles allowed. Raise k, as in s(x, k=40)."
        )
    if not result.converged:
        notes.append(
            "The solver stopped before passing its optimality test; this is its best point."
        )
    return notes


def _cell_facts(result: Estimates) -> dict[str, str]:
    if not result.fit.cells:
        return {}
    cells, facts = result.cells, {}
    for label, part in cells.groupby(np.where(cells["z"].isna(), "Gaps filled", "Cells repaired")):
        counts = part["column"].value_counts()
        where = ", ".join(f"{name} {count:,}" for name, count in counts[:5].items())
        rows = f"{(n := part['row'].nunique()):,} row{'s' * (n > 1)}"
        facts[str(label)] = f"{len(part):,} in {rows} ({where}{', ...' * (len(counts) > 5)})"
    return facts


def summarise(result: Estimates, level: float, fold: bool) -> Summary:
    facts = data_facts(result.frame)
    if result.best_params:
        pairs = (f"{name}={format_value(value)}" for name, value in result.best_params.items())
        facts["Parameters"] = ", ".join(pairs)
    classical = result.fit.classical
    scale = "Robust scale, held out" if result.analysis.scale_is_held_out else "Robust scale"
    facts["Residual SD" if classical else scale] = format_value(result.scale)
    facts["R-squared" if classical else "Robust R-squared"] = (
        format_value(result.rsquared) or "undefined"
    )
    if result.edf is not None:
        bound = "" if classical or result.fit.edf else "at most "
        facts["Effective degrees of freedom"] = bound + format_value(result.edf)
    if result.vcov:
        facts["Standard errors"] = result.vcov
    facts["Rows flagged as outliers"] = _listed(result.outliers)
    facts |= weighting_facts(result) | _cell_facts(result)
    facts["Converged"] = "yes" if result.converged else "no"
    tables, printed = {}, {}
    notes: list[str] = []
    if (table := _coefficients(result, level)) is not None:
        intervals = f", with {100 * level:g}% confidence intervals" * result.has_intervals
        name = f"Coefficients{intervals}"
        tables[name] = (
            table if is_shrunk(table) else table.drop(columns="unshrunk", errors="ignore")
        )
        printed[name], notes = for_print(result.frame, table, fold)
    if result.fit.cells and len(repaired := result.cells.dropna(subset="z")):
        worst = repaired.sort_values("z", key=abs, ascending=False)[:_LABELS_SHOWN].sort_index()
        part = f", the worst {len(worst)} of {len(repaired):,}" * (len(worst) < len(repaired))
        tables[f"Repaired cells{part}"] = worst.set_index("row").infer_objects()
    if result.data.smooths:
        tables["Smooth terms"] = result.smooths
    title = f"{result.frame.response}: {result.method.name} regression"
    return Summary(title, facts, tables, notes + _notes(result), printed)


def as_dict(result: Estimates, level: float) -> dict[str, Any]:
    names = ("nobs", "scale", "rsquared", "edf", "converged", "exact", "best_params", "vcov")
    return jsonable(
        {
            "formula": result.frame.formula,
            "response": result.frame.response,
            "method": result.method.name,
            **{name: getattr(result, name) for name in names},
            "level": level,
            "coefficients": _coefficients(result, level),
            **({"smooths": result.smooths} if result.data.smooths else {}),
            "outliers": result.outliers,
            "cells": result.cells.to_dict("records") if result.fit.cells else [],
            "dropped": result.dropped,
            "notes": _notes(result),
        }
    )
