"""DataFrames as text, Markdown, LaTeX and HTML.

A column of numbers shares its decimals, a column of p-values reads "< 0.001" below that, and
missing values are blank. Numbers line up on the decimal point, also where they come as text such as
"1.20**", "(0.31)" or "0.52 ± 0.01". Labels and other text are escaped, so that they show as typed.
`rules` are the positions of the rows that get a line above them.
"""

import html
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import reduce
from numbers import Integral, Real
from operator import or_
from typing import Any

import pandas as pd
from rich.cells import cell_len

from robustreg.report.numbers import format_numbers, format_pvalue

_PVALUES = ("pvalue", "p_value", "p-value")
_GREEK = {
    letter: "$\\" + unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda") + "$"
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
_GREEK |= {k.upper(): _GREEK[k].title() for k in "γδθλξπσφψω"}
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | _GREEK
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "×": r"$\times$",
        "−": "$-$",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
        # After the \\ that ends a row, these would be read as its options.
        "[": "{[}",
        "*": "{*}",
    }
)
# An underscore inside a word is not emphasis, so it can stay as it is.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|~$&]|(?<![^\W_])_|_(?![^\W_])")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]+")
_DIGITS = r"(?:\.\d+)?(?:e[-+]\d+)?%?"
# A number up to its decimal point, then the rest: decimals, a second number, a bracket, stars.
_NUMBER = re.compile(
    rf"(?P<whole>[(\[]?(?:[<>] )?[-+]?(?:\d+(?:,\d\d\d)*|inf))"
    rf"(?P<rest>{_DIGITS}(?:(?: ± |, | \()-?(?:\d+|inf){_DIGITS})?[)\]]?\**)"
)
_SIGN = re.compile(r"e[-+]\d+|inf| ± |.")
_LATEX_SIGNS = {"-": "$-$", "<": "$<$", ">": "$>$", "*": "$^{*}$", "inf": r"$\infty$", " ": "~"}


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


@dataclass(frozen=True)
class _Column:
    """A heading and its cells. `rests` holds what follows the whole part of each number."""

    heading: str
    cells: list[str]
    rests: list[str] | None = None

    @staticmethod
    def of(name: Any, values: pd.Series, digits: int) -> "_Column":
        if values.dtype.kind == "f":
            numbers = values.to_numpy(dtype=float, na_value=float("nan"))
            is_p = isinstance(name, str) and name in _PVALUES
            cells = list(map(format_pvalue, numbers)) if is_p else format_numbers(numbers, digits)
        else:
            cells = [format_value(value, digits) for value in values]
        found = [_NUMBER.fullmatch(cell) for cell in cells]
        words = sum(bool(cell and not number) for cell, number in zip(cells, found, strict=True))
        if words > sum(map(bool, found)):
            return _Column(format_value(name, 12), cells)
        return _Column(format_value(name, 12), cells, [n["rest"] if n else "" for n in found])

    @property
    def is_numeric(self) -> bool:
        return self.rests is not None


def _columns(frame: pd.DataFrame, digits: int, index: bool) -> list[_Column]:
    labels = [
        _Column(
            format_value(frame.index.names[level], 12),
            [format_value(label, 12) for label in frame.index.get_level_values(level)],
        )
        for level in range(frame.index.nlevels if index else 0)
    ]
    return labels + [_Column.of(name, values, digits) for name, values in frame.items()]


def _padded(texts: list[str], right: bool, least: int = 0) -> list[str]:
    width = max(least, *map(cell_len, texts))
    spaces = (" " * (width - cell_len(text)) for text in texts)
    return [gap + text if right else text + gap for gap, text in zip(spaces, texts, strict=True)]


def _rows(columns: list[list[str]]) -> list[tuple[str, ...]]:
    return list(zip(*columns, strict=True)) or [()]


def _monospaced(column: _Column, escape: Callable[[str], str], least: int = 0) -> list[str]:
    """The heading and the cells at one width."""
    cells = [escape(cell) for cell in column.cells]
    if column.rests:
        after = [len(escape(rest)) for rest in column.rests]
        longest = max(after)
        cells = [cell + " " * (longest - own) for cell, own in zip(cells, after, strict=True)]
    return _padded([escape(column.heading), *cells], column.is_numeric, least)


def _ruled(lines: list[str], rules: Collection[int], rule: str) -> list[str]:
    return [part for k, line in enumerate(lines) for part in [rule] * (k in rules) + [line]]


def to_text(
    frame: pd.DataFrame, digits: int = 4, index: bool = True, rules: Collection[int] = ()
) -> str:
    """Aligned columns for a terminal."""
    columns = [_monospaced(column, str) for column in _columns(frame, digits, index)]
    header, *body = ("  ".join(row) for row in _rows(columns))
    rule = "-" * cell_len(header)
    return "\n".join(line.rstrip() for line in [header, rule, *_ruled(body, rules, rule)])


def to_markdown(frame: pd.DataFrame, digits: int = 4, index: bool = True) -> str:
    """A pipe table."""
    columns = _columns(frame, digits, index)
    header, *body = _rows([_monospaced(column, escape_markdown, 3) for column in columns])
    rule = tuple(
        "-" * (cell_len(heading) - 1) + (":" if column.is_numeric else "-")
        for heading, column in zip(header, columns, strict=True)
    )
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *body])


def _latex_sign(sign: str) -> str:
    """One sign of a number: a true minus, a power of ten, a raised star, a digit."""
    if power := re.fullmatch(r"e([-+]\d+)", sign):
        return rf"${{}}\times10^{{{int(power[1])}}}$"
    return _LATEX_SIGNS.get(sign) or escape_latex(sign)


def _latex_number(signs: Iterable[str]) -> str:
    return "".join(map(_latex_sign, signs)).replace("*}$$^{", "*")


def _latex_column(column: _Column) -> list[str]:
    """The heading and the cells. Numbers are padded with the signs that only others have."""
    cells = [escape_latex(cell) for cell in column.cells]
    signs = [
        Counter("0" if sign.isdigit() else sign for sign in _SIGN.findall(rest))
        for rest in column.rests or ()
    ]
    every = reduce(or_, signs, Counter[str]())
    for k, own in enumerate(signs):
        if _NUMBER.fullmatch(column.cells[k]):
            cells[k] = _latex_number(_SIGN.findall(column.cells[k]))
        if cells[k] and (lacking := _latex_number((every - own).elements())):
            cells[k] += rf"\phantom{{{lacking}}}"
    return _padded([escape_latex(column.heading), *cells], column.is_numeric)


def to_latex(
    frame: pd.DataFrame, digits: int = 4, index: bool = True, rules: Collection[int] = ()
) -> str:
    """A `tabular` environment; it needs the booktabs package."""
    columns = _columns(frame, digits, index)
    header, *body = (" & ".join(row) + r" \\" for row in _rows(list(map(_latex_column, columns))))
    begin = rf"\begin{{tabular}}{{{''.join('r' if c.is_numeric else 'l' for c in columns)}}}"
    body = _ruled(body, rules, r"\midrule")
    lines = [begin, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines)


def _html_column(column: _Column) -> list[str]:
    align = f"text-align:{'right' if column.is_numeric else 'left'}"
    styles = [align] * len(column.cells)
    if column.rests:  # 1ch is a digit's width, and signs are narrower
        widths = [sum(1 if c.isalnum() else 0.6 for c in rest) for rest in column.rests]
        widest = max(widths)
        styles = [f"{align};padding-right:{1.5 + widest - width:.1f}ch" for width in widths]
    cells = zip(styles, map(html.escape, column.cells), strict=True)
    heading = f'<th style="{align}">{html.escape(column.heading)}</th>'
    return [heading, *(f'<td style="{style}">{cell}</td>' for style, cell in cells)]


def to_html(
    frame: pd.DataFrame, digits: int = 4, index: bool = True, rules: Collection[int] = ()
) -> str:
    """A `table` element."""
    header, *body = map("".join, _rows([_html_column(c) for c in _columns(frame, digits, index)]))
    line = ' style="border-top:1px solid"'
    rows = "\n".join(f"<tr{line * (k in rules)}>{row}</tr>" for k, row in enumerate(body))
    return f"<table>\n<thead><tr>{header}</tr></thead>\n<tbody>\n{rows}\n</tbody>\n</table>"
