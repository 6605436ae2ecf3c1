"""A comparison's coefficients and scores as the entries of a journal's table."""

import numpy as np
import pandas as pd

from robustreg.report.journal import Entry
from robustreg.report.numbers import decimals_for, format_fixed, needs_exponent


def coefficient_entries(
    coefficients: pd.DataFrame, ses: pd.DataFrame, scores: pd.DataFrame
) -> pd.DataFrame:
    """Terms and then scores down the side, methods across. Each frame has a row per method."""
    terms = coefficients.dropna(axis=1, how="all").columns
    rows = [_row(coefficients[term], ses[term], np.nan, 3) for term in terms]
    rows += [_row(score, np.nan * score, score.min(), 4) for _, score in scores.items()]
    return pd.DataFrame(rows, pd.Index([*terms, *scores], name=""), coefficients.index)


def _row(values: pd.Series, ses: pd.Series, best: float, digits: int) -> list[Entry]:
    """A row has units of its own, and so its own decimals: `digits` of its median entry."""
    sizes = values.abs()[np.isfinite(values) & (values != 0)]
    typical = float(sizes.median()) if len(sizes) else 1.0

    def text(value: float) -> str:
        if needs_exponent(typical) and np.isfinite(value):
            return f"{value:.2e}"
        return format_fixed(value, decimals_for(typical, digits))

    wins = np.isclose(values, best, rtol=1e-9, atol=0).tolist()
    return [Entry(text(v), text(se), win) for v, se, win in zip(values, ses, wins, strict=True)]
