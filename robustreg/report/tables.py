"""DataFrames as text, Markdown, LaTeX and HTML.

A column of numbers shares its decimals, a column of p-values reads "< 0.001" below that, and
missing values are blank. Numbers line up on the decimal point, also where they come as text such as
"1.20**", "(0.31)" or "0.52 ± 0.01". Labels and other text are escaped, so that they show as typed.
`rules` are the positions of the rows that get a line above them. The last rows, as many as
`footer`, hold facts of other kinds, so they are centred and not lined up.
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

import numpy as np
import pandas as pd
from rich.cells import cell_len

from robustreg.report.numbers import format_estimates, format_numbers, format_pvalue

_PVALUES = ("pvalue", "p_value", "p-value")
_ONE_UNIT = ("estimate", "unshrunk", "shrunk", "se", "lower", "upper")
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
    """Its heading, then its cells; and for each number among them, what follows the whole part."""

    texts: list[str]
    rests: list[str | None]
    words_are_centred: bool = False

    @staticmethod
    def of(name: Any, cells: list[str], footer: int) -> "_Column":
        texts, body = [format_value(name, 12), *cells], cells[: len(cells) - footer]
        found = [_NUMBER.fullmatch(cell) for cell in body]
        if 2 * sum(map(bool, found)) < sum(map(bool, body)):
            return _Column(texts, [])
        rests = [None, *(number and number["rest"] for number in found)]
        is_ragged = len({len(number["rest"]) for number in found if number}) > 1
        return _Column(texts, rests, is_ragged or footer > 0)

    @property
    def is_numeric(self) -> bool:
        return bool(self.rests)


def _cells(name: Any, values: pd.Series, digits: int) -> list[str]:
    if values.dtype.kind != "f":
        return [format_value(value, digits) for value in values]
    numbers = values.to_numpy(dtype=float, na_value=np.nan)
    is_pvalue = isinstance(name, str) and name in _PVALUES
    return list(map(format_pvalue, numbers)) if is_pvalue else format_numbers(numbers, digits)


def _in_one_unit(frame: pd.DataFrame, digits: int) -> dict[str, list[str]]:
    """Estimates, their errors and their limits, which share their decimals along each row."""
    names = [n for n, values in frame.items() if values.dtype.kind == "f" and n in _ONE_UNIT]
    if "se" not in names or names[0] == "se" or not frame.columns.is_unique:
        return {}
    first, *others = (frame[name].to_numpy(dtype=float, na_value=np.nan)[:, None] for name in names)
    texts = format_estimates(first, others[names.index("se") - 1], others, digits)
    return {name: [row[0] for row in rows] for name, rows in zip(names, texts, strict=True)}


def _columns(frame: pd.DataFrame, digits: int, index: bool, footer: int) -> list[_Column]:
    labels = [
        _Column([format_value(v, 12) for v in (name, *frame.index.get_level_values(k))], [])
        for k, name in enumerate(frame.index.names if index else ())
    ]
    done = _in_one_unit(frame, digits)
    return labels + [
        _Column.of(name, done.get(name) or _cells(name, values, digits), footer)
        for name, values in frame.items()
    ]


def _padded(texts: list[str], right: bool, least: int = 0) -> list[str]:
    width = max([least, *map(cell_len, texts)])
    spaces = (" " * (width - cell_len(text)) for text in texts)
    return [gap + text if right else text + gap for gap, text in zip(spaces, texts, strict=True)]


def _rows(columns: list[list[str]]) -> list[tuple[str, ...]]:
    return list(zip(*columns, strict=True)) or [()]


def _monospaced(column: _Column, escape: Callable[[str], str], least: int = 0) -> list[str]:
    """The heading and the cells at one width."""
    texts = [escape(text) for text in column.texts]
    if column.words_are_centred:
        after = {k: len(escape(rest)) for k, rest in enumerate(column.rests) if rest is not None}
        longest = max(after.values(), default=0)
        numbers = _padded([texts[k] + " " * (longest - own) for k, own in after.items()], True)
        for k, number in zip(after, numbers, strict=True):
            texts[k] = number
        width = max(map(cell_len, texts))
        texts = [text + " " * ((width - cell_len(text)) // 2) for text in texts]
    return _padded(texts, column.is_numeric, least)


def _ruled(lines: list[str], rules: Collection[int], rule: str) -> list[str]:
    return [part for k, line in enumerate(lines) for part in [rule] * (k in rules) + [line]]


def to_text(
    frame: pd.DataFrame,
    digits: int = 4,
    index: bool = True,
    rules: Collection[int] = (),
    footer: int = 0,
) -> str:
    """Aligned columns for a terminal."""
    columns = [_monospaced(column, str) for column in _columns(frame, digits, index, footer)]
    header, *body = ("  ".join(row) for row in _rows(columns))
    rule = "-" * cell_len(header)
    return "\n".join(line.rstrip() for line in [header, rule, *_ruled(body, rules, rule)])


def to_markdown(frame: pd.DataFrame, digits: int = 4, index: bool = True, footer: int = 0) -> str:
    """A pipe table."""
    columns = _columns(frame, digits, index, footer)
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
    texts = [
        _latex_number(_SIGN.findall(text))
        if column.is_numeric and _NUMBER.fullmatch(text)
        else escape_latex(text)
        for text in column.texts
    ]
    plain = texts.copy()
    if column.words_are_centred:
        texts = [text and rf"\multicolumn{{1}}{{c}}{{{text}}}" for text in texts]
    signs = {
        k: Counter("0" if sign.isdigit() else sign for sign in _SIGN.findall(rest))
        for k, rest in enumerate(column.rests)
        if rest is not None
    }
    every = reduce(or_, signs.values(), Counter[str]())
    for k, own in signs.items():
        lacking = _latex_number((every - own).elements())
        texts[k] = plain[k] + (lacking and rf"\phantom{{{lacking}}}")
    return _padded(texts, column.is_numeric)


def to_latex(
    frame: pd.DataFrame,
    digits: int = 4,
    index: bool = True,
    rules: Collection[int] = (),
    footer: int = 0,
) -> str:
    """A `tabular` environment; it needs the booktabs package."""
    columns = _columns(frame, digits, index, footer)
    header, *body = (" & ".join(row) + r" \\" for row in _rows(list(map(_latex_column, columns))))
    begin = rf"\begin{{tabular}}{{{''.join('r' if c.is_numeric else 'l' for c in columns)}}}"
    body = _ruled(body, rules, r"\midrule")
    lines = [begin, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines)


def _html_column(column: _Column) -> list[str]:
    sides = ["right" if column.is_numeric else "left"] * len(column.texts)
    if column.words_are_centred:
        sides = ["center"] * len(sides)
        widths = {  # 1ch is a digit's width, and other signs are narrower
            k: sum(1 if sign.isalnum() else 0.5 for sign in rest)
            for k, rest in enumerate(column.rests)
            if rest is not None
        }
        widest = max(widths.values(), default=0)
        for k, width in widths.items():
            sides[k] = f"right;padding-right:{1.5 + widest - width:g}ch"
    tags = ["th"] + ["td"] * (len(sides) - 1)
    return [
        f'<{tag} style="text-align:{side}">{html.escape(text)}</{tag}>'
        for tag, side, text in zip(tags, sides, column.texts, strict=True)
    ]


def to_html(
    frame: pd.DataFrame,
    digits: int = 4,
    index: bool = True,
    rules: Collection[int] = (),
    footer: int = 0,
) -> str:
    """A `table` element."""
    header, *body = map(
        "".join, _rows([_html_column(c) for c in _columns(frame, digits, index, footer)])
    )
    line = ' style="border-top:1px solid"'
    rows = "\n".join(f"<tr{line * (k in rules)}>{row}</tr>" for k, row in enumerate(body))
    return f"<table>\n<thead><tr>{header}</tr></thead>\n<tbody>\n{rows}\n</tbody>\n</table>"
