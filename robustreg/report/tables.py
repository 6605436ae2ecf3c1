"""DataFrames as text, Markdown, LaTeX and HTML.

Numbers are rounded to `digits` significant digits and missing values are blank. Labels and text
cells are escaped, so that they show as typed.
"""

import html
import re
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import pandas as pd

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        # After the \\ that ends a row, these would be read as its options.
        "[": "{[}",
        "*": "{*}",
    }
)
# An underscore inside a word is not emphasis, so it can stay as it is.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|~$&]|(?<![^\W_])_|_(?![^\W_])")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]+")


def format_value(value: Any, digits: int = 4) -> str:
    """One cell or label on one line. Whole digits below a billion are never rounded away."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, tuple):
        return " ".join(filter(None, (format_value(part, digits) for part in value)))
    if isinstance(value, Real) and not isinstance(value, Integral):
        number = float(value) + 0.0  # turns -0.0 into 0.0
        whole = 10**digits - 0.5 <= abs(number) < 1e9
        return f"{number:.0f}" if whole else f"{number:.{digits}g}"
    return _CONTROL.sub(" ", str(value))


def escape_latex(text: str) -> str:
    return text.translate(_LATEX)


def escape_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", text)


def _grid(
    frame: pd.DataFrame, digits: int, index: bool, escape: Callable[[str], str]
) -> tuple[list[list[str]], list[bool]]:
    """Rows of escaped cells, header first, and whether each column is set flush right."""
    columns, right = [], []
    for level in range(frame.index.nlevels if index else 0):
        labels = [frame.index.names[level], *frame.index.get_level_values(level)]
        columns.append([format_value(label, 12) for label in labels])
        right.append(False)
    for name, values in frame.items():
        columns.append([format_value(name, 12), *(format_value(v, digits) for v in values)])
        right.append(not any(isinstance(v, str) and v.strip() for v in values))
    rows = [[escape(cell) for cell in row] for row in zip(*columns, strict=True)]
    return rows or [[]], right


def _padded(rows: list[list[str]], right: list[bool], least: int = 0) -> list[list[str]]:
    widths = [max(least, *map(len, column)) for column in zip(*rows, strict=True)]
    return [
        [c.rjust(w) if r else c.ljust(w) for c, w, r in zip(row, widths, right, strict=True)]
        for row in rows
    ]


def to_text(frame: pd.DataFrame, digits: int = 4, index: bool = True) -> str:
    """Aligned columns for a terminal."""
    header, *body = ("  ".join(row) for row in _padded(*_grid(frame, digits, index, str)))
    return "\n".join(line.rstrip() for line in [header, "-" * len(header), *body])


def to_markdown(frame: pd.DataFrame, digits: int = 4, index: bool = True) -> str:
    """A pipe table."""
    rows, right = _grid(frame, digits, index, escape_markdown)
    header, *body = _padded(rows, right, least=3)
    rule = ["-" * (len(c) - 1) + (":" if r else "-") for c, r in zip(header, right, strict=True)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *body])


def to_latex(frame: pd.DataFrame, digits: int = 4, index: bool = True) -> str:
    """A `tabular` environment; it needs the booktabs package."""
    rows, right = _grid(frame, digits, index, escape_latex)
    header, *body = (" & ".join(row) + r" \\" for row in _padded(rows, right))
    begin = rf"\begin{{tabular}}{{{''.join('r' if r else 'l' for r in right)}}}"
    lines = [begin, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines)


def to_html(frame: pd.DataFrame, digits: int = 4, index: bool = True) -> str:
    """A `table` element."""
    (header, *body), right = _grid(frame, digits, index, html.escape)

    def line(row: list[str], tag: str) -> str:
        cells = (
            f'<{tag} style="text-align:{"right" if r else "left"}">{cell}</{tag}>'
            for cell, r in zip(row, right, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    rows = "\n".join(line(row, "td") for row in body)
    return f"<table>\n<thead>{line(header, 'th')}</thead>\n<tbody>\n{rows}\n</tbody>\n</table>"
