"""A report of facts, tables and notes that shows in a terminal, a notebook or a paper."""

import html
import math
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from robustreg.report import tables
from robustreg.report.tables import escape_latex, escape_markdown, format_value

WIDTH = 88
# These classes stop notebooks from reading the text between two dollar signs as maths.
MATHLESS = '<div class="tex2jax_ignore mathjax_ignore">'


@dataclass(frozen=True, repr=False)
class Summary:
    """A title, labelled facts, titled tables and notes. All text is escaped when it is shown.

    `tables` are whole and keep the labels that programs use. Where a reader is better served by
    fewer rows or other names, `printed` has that form under the same title.
    """

    title: str
    facts: dict[str, str] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    printed: dict[str, pd.DataFrame] = field(default_factory=dict)

    @property
    def _shown(self) -> dict[str, pd.DataFrame]:
        return self.tables | self.printed

    def to_text(self, digits: int = 4) -> str:
        """Aligned text for a terminal."""
        indent = max(map(len, self.facts), default=0) + 3
        facts = [wrap(f"{key}:".ljust(indent), value) for key, value in self.facts.items()]
        title = format_value(self.title)
        parts = ["\n".join([title, "=" * min(len(title), WIDTH), *facts])]
        parts += [f"{name}\n{tables.to_text(t, digits)}" for name, t in self._shown.items()]
        parts += ["\n".join(wrap("- ", note) for note in self.notes)]
        return "\n\n".join(filter(None, parts))

    def to_markdown(self, digits: int = 4) -> str:
        """Markdown with pipe tables."""
        facts = [f"{key}: {value}" for key, value in self.facts.items()]
        parts = [f"**{_markdown(self.title)}**", "\n".join(f"- {_markdown(f)}" for f in facts)]
        for name, table in self._shown.items():
            parts += [_markdown(name), tables.to_markdown(table, digits)]
        return "\n\n".join(filter(None, [*parts, *map(_markdown, self.notes)]))

    def to_html(self, digits: int = 4) -> str:
        """An HTML fragment."""
        left = 'style="text-align:left"'
        facts = "".join(
            f"<tr><th {left}>{html.escape(key)}</th><td {left}>{html.escape(value)}</td></tr>"
            for key, value in self.facts.items()
        )
        parts = [f"<h3>{html.escape(self.title)}</h3>", f"<table>{facts}</table>" if facts else ""]
        for name, table in self._shown.items():
            parts += [f"<h4>{html.escape(name)}</h4>", tables.to_html(table, digits)]
        parts += [f"<p>{html.escape(note)}</p>" for note in self.notes]
        return "\n".join([MATHLESS, *parts, "</div>"])

    def to_latex(self, digits: int = 4) -> str:
        """LaTeX paragraphs and `tabular` environments; they need the booktabs package."""
        parts = [rf"\noindent\textbf{{{_latex(self.title)}}}"]
        if self.facts:
            rows = [rf"{_latex(key)} & {_latex(value)} \\" for key, value in self.facts.items()]
            parts += ["\n".join([r"\begin{tabular}{lp{0.6\linewidth}}", *rows, r"\end{tabular}"])]
        for name, table in self._shown.items():
            parts += [_latex(name), tables.to_latex(table, digits)]
        return "\n\n\\medskip\\noindent ".join([*parts, *map(_latex, self.notes)])

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()


class Reportable:
    """An object that shows as its summary."""

    def summary(self) -> Summary:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.summary().to_text()

    def _repr_html_(self) -> str:
        return self.summary().to_html()


def wrap(lead: str, text: str) -> str:
    hanging = " " * len(lead)
    return textwrap.fill(format_value(text), WIDTH, initial_indent=lead, subsequent_indent=hanging)


def _markdown(text: str) -> str:
    return escape_markdown(format_value(text))


def _latex(text: str) -> str:
    return escape_latex(format_value(text))


def jsonable(value: Any) -> Any:
    """Plain dicts, lists, numbers and text. A table maps row labels to rows; NaN becomes None."""
    if isinstance(value, pd.DataFrame):
        columns = list(map(str, value.columns))
        rows = zip(value.index, value.itertuples(index=False, name=None), strict=True)
        value = {label: dict(zip(columns, row, strict=True)) for label, row in rows}
    if isinstance(value, Mapping | pd.Series):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic | pd.Index):
        return jsonable(value.tolist())
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or value is pd.NA or value is pd.NaT:
        return None
    return value if isinstance(value, int | str) else str(value)
