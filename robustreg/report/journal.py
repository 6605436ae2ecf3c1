"""Tables set as journals set them: grouped rows, spanned columns, the best value in bold."""

import html
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from rich.cells import cell_len, set_cell_size

from robustreg.report.tables import escape_latex, escape_markdown, format_value

_MATHS = re.compile(r"(\$[^$]+\$)")
_KEY = re.compile(r"[A-Za-z0-9:._/+-]+")
_LINES_PER_PAGE = 40
_TEXT_WIDTH = 345  # points, in LaTeX's article class
# Each size of type, the width of a digit in it and the space beside a column, in points.
_SIZES = (
    ("normalsize", 5.0, 6),
    ("small", 4.6, 4),
    ("footnotesize", 4.25, 3),
    ("scriptsize", 4, 2),
)


@dataclass(frozen=True)
class Wording:
    """The `labels` to show in place of names, and whether text between dollar signs is maths."""

    labels: Mapping[str, str] = field(default_factory=dict)
    math: bool = False

    def name(self, name: Any) -> str:
        shown = self.labels.get(name, name) if isinstance(name, str) else name
        return "None" if pd.isna(shown) else format_value(shown, 12)

    def setting(self, factor: str, level: Any) -> str:
        return f"{self.name(factor)} = {self.name(level)}"

    def written(self, text: str, escape: Callable[[str], str], maths: Callable[[str], str]) -> str:
        pieces = _MATHS.split(text) if self.math else [text]
        return "".join(maths(piece) if k % 2 else escape(piece) for k, piece in enumerate(pieces))


@dataclass(frozen=True)
class Entry:
    """A number as text, its standard error, whether it is the best, and the letters of notes."""

    value: str = ""
    se: str = ""
    best: bool = False
    marks: str = ""


@dataclass(frozen=True)
class _Markup:
    """How one format writes the pieces of a table. `bold`, `mark` and `pad` are templates."""

    escape: Callable[[str], str]
    maths: Callable[[str], str]
    number: Callable[[str], str]
    bold: str
    mark: str
    pad: str = ""


def _latex_number(number: str) -> str:
    digits, _, power = number.replace("inf", r"$\infty$").partition("e")
    return digits.replace("-", "$-$") + (power and rf"${{}}\times10^{{{int(power)}}}$")


_TEXT = _Markup(str, str, str, "{}*", "^{}")
_MARKDOWN = _Markup(escape_markdown, lambda s: s.replace("|", r"\vert "), str, "**{}**", "^{}")
_HTML = _Markup(
    html.escape,
    html.escape,
    str,
    "<b>{}</b>",
    "<sup>{}</sup>",
    '<span style="visibility:hidden">{}</span>',
)
_LATEX = _Markup(escape_latex, str, _latex_number, r"\textbf{{{}}}", "$^{{{}}}$", r"\phantom{{{}}}")


@dataclass(frozen=True, repr=False, eq=False)
class JournalTable:
    """It prints, shows in a notebook, and has `to_latex`, `to_markdown` and `to_html`.

    Attributes
    ----------
    entries : DataFrame of Entry
        The outer levels of its index group the rows, and those of its columns span them.
    se : {"below", "beside", False}
    caption, label : str or None
    notes : list of str
    wording : Wording
    breaks : collection of int
        Further rows that start a group.
    """

    entries: pd.DataFrame
    se: str | bool = "below"
    caption: str | None = None
    label: str | None = None
    notes: Sequence[str] = ()
    wording: Wording = field(default_factory=Wording)
    breaks: Collection[int] = ()

    def __post_init__(self) -> None:
        if self.se not in (True, False, "below", "beside"):
            raise ValueError(f'se must be "below", "beside" or False; got {self.se!r}.')
        if self.label is not None and not _KEY.fullmatch(str(self.label)):
            raise ValueError(f"label may hold letters, digits and : . _ / + -; got {self.label!r}.")

    def to_latex(self) -> str:
        """A `table` that needs booktabs; or, beyond a page, a `longtable`, which needs that too."""
        head = list(self._latex_head())
        body: list[str] = []
        for starts_group, is_se, row in self._body(_LATEX):
            if is_se:
                body[-1] += "*"  # no page break between a value and its standard error
            body += [r"\addlinespace"] * starts_group + [" & ".join(row) + r" \\"]
        size, gap = self._latex_size()
        # Series b is as wide as the ordinary digits, so bold ones stay in line.
        style = rf"\{size}\setlength{{\tabcolsep}}{{{gap}pt}}\renewcommand{{\bfdefault}}{{b}}"
        shape = "l" * len(self._stub_names) + "r" * self.entries.shape[1]
        caption = "" if self.caption is None else rf"\caption{{{self._text(self.caption, _LATEX)}}}"
        if self.label:
            caption = (caption or r"\caption{}") + rf"\label{{{self.label}}}"
        notes = " ".join(self._text(note, _LATEX) for note in self.notes)
        notes = rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {notes}}}" * bool(notes)
        if sum(line != r"\addlinespace" for line in body) <= _LINES_PER_PAGE:
            lines = [r"\begin{table}[htbp]", r"\centering", caption, r"\smallskip", style]
            lines += [rf"\centerline{{\begin{{tabular}}{{{shape}}}", *head, *body, r"\bottomrule"]
            lines += [r"\end{tabular}}", notes, r"\end{table}"]
        else:
            centred = r"\setlength{\LTleft}{-20cm plus 1fill}\setlength{\LTright}{\LTleft}"
            lines = [r"\begingroup", style, centred, rf"\begin{{longtable}}{{{shape}}}"]
            lines += [caption and caption + r" \\", *head, r"\endfirsthead", *head, r"\endhead"]
            lines += [r"\bottomrule", r"\endfoot", *body, r"\end{longtable}"]
            lines += [notes.replace(r"\smallskip", r"\noindent", 1), r"\endgroup"]
        return "\n".join(filter(None, lines)) + "\n"

    def to_markdown(self) -> str:
        """A pipe table, between its caption and its notes."""
        rows = [self._flat_head(_MARKDOWN), *(row for *_, row in self._body(_MARKDOWN))]
        rows.insert(1, ["---"] * len(self._stub_names) + ["--:"] * self.entries.shape[1])
        return self._framed("\n".join(f"| {' | '.join(row)} |" for row in rows), _MARKDOWN)

    def to_html(self) -> str:
        """A `table` element."""
        lines = ["<table>"]
        if self.caption:
            lines.append(f"<caption>{self._text(self.caption, _HTML)}</caption>")
        for spans in self._head(_HTML):
            cells = (f'<th colspan="{n}" style="text-align:center">{s}</th>' for s, n in spans)
            lines.append(f"<tr>{''.join(cells)}</tr>")
        for starts_group, _, row in self._body(_HTML):
            rule = ' style="border-top:1px solid"' * starts_group
            cells = (f'<td style="text-align:right">{cell}</td>' for cell in row)
            lines.append(f"<tr{rule}>{''.join(cells)}</tr>")
        notes = " ".join(self._text(note, _HTML) for note in self.notes)
        return "\n".join([*lines, "</table>", *[f"<p>{notes}</p>"] * bool(notes)])

    _repr_html_ = to_html

    def __repr__(self) -> str:
        starts, _, rows = zip(*self._body(_TEXT), strict=True)
        depth, heads = len(self._stub_names), [_first_of(spans) for spans in self._head(_TEXT)]
        columns = []
        for k, cells in enumerate(zip(*rows, strict=True)):
            texts = [*(line[k] for line in heads), *(cells if k < depth else _on_the_point(cells))]
            columns.append([set_cell_size(text, max(map(cell_len, texts))) for text in texts])
        lines = ["  ".join(line) for line in zip(*columns, strict=True)]
        for k in np.flatnonzero([True, *starts[1:]])[::-1]:
            lines.insert(len(heads) + k, "-" * cell_len(lines[0]))
        text = "\n".join(map(str.rstrip, lines))
        return self._framed(text, _TEXT) + " Here a star stands for bold." * any(
            entry.best for entry in self.entries.to_numpy().flat
        )

    def _framed(self, table: str, markup: _Markup) -> str:
        notes = " ".join(self._text(note, markup) for note in self.notes)
        return "\n\n".join(filter(None, [self._text(self.caption or "", markup), table, notes]))

    def _text(self, text: str, markup: _Markup) -> str:
        return self.wording.written(format_value(text), markup.escape, markup.maths)

    def _name(self, name: Any, markup: _Markup) -> str:
        return self._text(self.wording.name(name), markup)

    @property
    def _stub_names(self) -> list[Any]:
        return [name for name in self.entries.index.names if name is not None]

    def _head(self, markup: _Markup) -> Iterator[list[tuple[str, int]]]:
        """Each line of the heading, as texts and the number of columns under them."""
        keys, names = _keys(self.entries.columns), self.entries.columns.names
        depth = len(self._stub_names)
        for level, name in enumerate(names, start=1):
            factor = "" if name in (None, "method") else self._name(name, markup)
            groups = [
                (key[-1], len(list(under))) for key, under in groupby(k[:level] for k in keys)
            ]
            if level < len(names):
                named = f"{factor} = " * bool(factor)
                yield [("", 1)] * depth + [(named + self._name(v, markup), n) for v, n in groups]
                continue
            if factor:  # named once above its levels, which keeps the columns narrow
                outer = groupby(key[: level - 1] for key in keys)
                yield [("", 1)] * depth + [(factor, len(list(under))) for _, under in outer]
            yield [(self._name(v, markup), 1) for v in [*self._stub_names, *(v for v, _ in groups)]]

    def _flat_head(self, markup: _Markup) -> list[str]:
        lines = ([s for s, width in spans for _ in range(width)] for spans in self._head(markup))
        return [" ".join(filter(None, parts)) for parts in zip(*lines, strict=True)]

    def _body(self, markup: _Markup) -> Iterator[tuple[bool, bool, list[str]]]:
        """For each line: whether it starts a group, whether it holds only SEs, and its cells."""
        depth, above = len(self._stub_names), None
        columns = [self._column(list(column), markup) for _, column in self.entries.items()]
        for row, (key, *cells) in enumerate(zip(_keys(self.entries.index), *columns, strict=True)):
            first = next((k for k in range(depth) if not above or key[k] != above[k]), 0)
            starts_group = (bool(above) and first < depth - 1) or row in self.breaks
            # A group is named in full, so that it can be read wherever a page begins.
            first = 0 if starts_group else first
            stub = [self._name(key[k], markup) if k >= first else "" for k in range(depth)]
            values, ses = map(list, zip(*cells, strict=True))
            yield starts_group, False, stub + values
            if any(ses):
                yield False, True, [""] * depth + ses
            above = key

    def _column(self, entries: list[Entry], markup: _Markup) -> list[tuple[str, str]]:
        """Each entry's line and the line below it, padded so that the decimal points align."""
        beside = self.se == "beside"
        below = bool(self.se) and not beside and any(entry.se for entry in entries)
        decimals = max(len(_decimals(entry.value)) for entry in entries)
        longest = max(len(entry.se) for entry in entries)

        def pad(lacking: str) -> str:
            return markup.pad.format(lacking) if lacking else ""

        def tail(number: str) -> str:
            return ("." + "0" * (decimals - 1))[len(_decimals(number)) : decimals]

        def mark(letters: str) -> str:
            return letters and markup.mark.format(letters)

        cells, most = [], max((entry.marks for entry in entries), key=len)
        for entry in entries:
            value = markup.number(entry.value)
            value = markup.bold.format(value) if entry.best else value
            marks = mark(entry.marks) + pad(mark(most[len(entry.marks) :]))
            se = f"({markup.number(entry.se)})" if entry.se else ""
            if beside and longest:
                rest = pad("0" * (longest - len(entry.se)) + "()" * (not se))
                cells.append((f"{value}{pad(tail(entry.value))} {se}{marks}{rest}".strip(), ""))
            else:
                value += marks + pad(tail(entry.value) + ")" * below)
                se = se + pad(tail(entry.se) + mark(most)) if below and se else ""
                cells.append((value, se))
        return cells

    def _latex_head(self) -> Iterator[str]:
        *outer, inner = self._head(_LATEX)
        yield r"\toprule"
        for spans in outer:
            yield " & ".join(s and rf"\multicolumn{{{n}}}{{c}}{{{s}}}" for s, n in spans) + r" \\"
            ends = np.cumsum([width for _, width in spans])
            yield "".join(
                rf"\cmidrule(lr){{{end - width + 1}-{end}}}"
                for (text, width), end in zip(spans, ends, strict=True)
                if text
            )
        depth, texts = len(self._stub_names), [text for text, _ in inner]
        centred = (rf"\multicolumn{{1}}{{c}}{{{text}}}" for text in texts[depth:])
        yield " & ".join([*texts[:depth], *centred]) + r" \\"
        yield r"\midrule"

    def _latex_size(self) -> tuple[str, int]:
        """The largest type in which the table is likely to fit the page."""
        visible = _Markup(str, lambda s: re.sub(r"\\[A-Za-z]+", "x", s).strip("$"), str, "{}", "{}")
        *_, heading = self._head(visible)
        rows = [[text for text, _ in heading], *(row for *_, row in self._body(visible))]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for size, digit, gap in _SIZES:
            if sum(widths) * digit + 2 * gap * len(widths) <= _TEXT_WIDTH:
                return size, gap
        return size, gap


def _first_of(spans: list[tuple[str, int]]) -> list[str]:
    """Each text over the first of its columns."""
    return [cell for text, width in spans for cell in [text, *[""] * (width - 1)]]


def _on_the_point(cells: Sequence[str]) -> list[str]:
    """Indented so that the first number of each cell ends its whole part at one place."""
    wholes = [len(cell) - len(cell.lstrip("(-0123456789")) for cell in cells]
    return [" " * (max(wholes) - whole) + cell for whole, cell in zip(wholes, cells, strict=True)]


def _keys(index: pd.Index) -> list[tuple[Any, ...]]:
    """Tuples in which a missing level is None, and so equals itself."""
    keys = (key if isinstance(key, tuple) else (key,) for key in index)
    return [tuple(None if pd.isna(level) else level for level in key) for key in keys]


def _decimals(number: str) -> str:
    """The point and the digits after it, unless the number has an exponent."""
    return "" if "e" in number else "".join(number.partition(".")[1:])
