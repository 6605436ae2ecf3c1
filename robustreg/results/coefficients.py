"""The table of coefficients as it is printed: readable, short, and led by the tested values."""

import numpy as np
import pandas as pd

from robustreg.data.frame import ModelFrame
from robustreg.results.labels import baselines, longest_series, readable_names, variable_name

MOST_OF_A_TERM = 20
MOST_ROWS = 50
ROWS_KEPT = 15
SHRUNK = (
    "Standard errors, tests and intervals belong to the unshrunk values. The shrunk ones have a "
    "lower error, and are those that predict() uses."
)


def is_shrunk(table: pd.DataFrame) -> bool:
    """Whether the column `unshrunk` differs from the estimates in the digits shown."""
    if "unshrunk" not in table:
        return False
    return not np.allclose(table["estimate"], table["unshrunk"], 1e-4, 0, equal_nan=True)


def led_by_tested(table: pd.DataFrame) -> pd.DataFrame:
    """With the value that the errors belong to in front of them, and any shrunken one last."""
    if not is_shrunk(table):
        return table.drop(columns="unshrunk", errors="ignore")
    return table.drop(columns="estimate").assign(shrunk=table["estimate"])


def baseline_note(levels: dict[str, str]) -> list[str]:
    pairs = [f"{name} = {level}" for name, level in levels.items()]
    shown = ", ".join(pairs[:ROWS_KEPT]) + ", ..." * (len(pairs) > ROWS_KEPT)
    return [f"Baseline level{'s' * (len(pairs) > 1)}: {shown}."] * bool(pairs)


def long_terms(frame: ModelFrame) -> dict[str, slice]:
    """The terms with too many coefficients to list, by their readable names."""
    shown = frame.parameters
    return {
        " × ".join(map(variable_name, shown.variables[label])): part
        for label, part in shown.terms.items()
        if part.stop - part.start > MOST_OF_A_TERM
    }


def _strength(frame: ModelFrame, table: pd.DataFrame) -> pd.Series:
    """|t| or, without tests, the size of the slope per SD of its column."""
    if "t" in table:
        return table["t"].abs().fillna(0.0)
    spreads = pd.Series(frame.data.X.std(axis=0), frame.names)
    return (table["estimate"].abs() * spreads.reindex(table.index)).fillna(0.0)


def listed(frame: ModelFrame, table: pd.DataFrame) -> tuple[pd.Series, str]:
    """Which coefficients to list, and the weak ones that are left out, in words.

    Long terms go first. If too many remain, only the strongest stay: of a numbered series such as
    a spectrum, if that is enough, or else of all slopes.
    """
    shown = pd.Series(True, table.index)
    for part in long_terms(frame).values():
        shown.iloc[part] = False
    if shown.sum() <= MOST_ROWS:
        return shown, ""
    pool, which = shown.index[shown].drop("Intercept", errors="ignore"), "slopes"
    series = longest_series(frame)
    if series and shown.sum() - len(series.names) + ROWS_KEPT <= MOST_ROWS:
        pool, which = series.names, f"slopes of {series.names[0]} to {series.names[-1]}"
    shown[pool] = False
    shown[_strength(frame, table)[pool].nlargest(ROWS_KEPT).index] = True
    by = "|t|" if "t" in table else "size per SD"
    return shown, f"the {len(pool):,} {which}, except the {ROWS_KEPT} of largest {by}"


def for_print(frame: ModelFrame, table: pd.DataFrame, fold: bool) -> tuple[pd.DataFrame, list[str]]:
    """The table of coefficients as a summary prints it, and the notes that go with it."""
    printed, levels = led_by_tested(table).set_axis(readable_names(frame)), baselines(frame)
    if not fold:
        return printed, baseline_note(levels)
    (shown, weak), long = listed(frame, table), long_terms(frame)
    gone = [f"the {part.stop - part.start:,} coefficients of {name}" for name, part in long.items()]
    gone[5:] = [f"those of {len(gone) - 5:,} more terms"] * (len(gone) > 5)
    notes = baseline_note({name: level for name, level in levels.items() if name not in long})
    if gone := gone + [weak] * bool(weak):
        notes.append(f"Not listed: {'; '.join(gone)}. summary(fold=False) lists all.")
    return printed[shown.to_numpy()], notes
