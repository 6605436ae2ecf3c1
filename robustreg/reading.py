"""A table from a file.

`formats` turns text and workbooks into rows of cells. This module finds the table among those rows.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from statistics import median_high
from typing import Any

import numpy as np
import pandas as pd

from robustreg import formats
from robustreg.data.columns import MISSING, fitting_marks, plain_numbers, read_numbers, tidy
from robustreg.report.wording import examples

_SAMPLE_ROWS = 200  # in which the header is looked for
_BLOCK_CELLS = 200_000  # held as text at one time
_TOTAL = re.compile(r"(?i)\s*(?:grand )?(?:totals?|sum|mean|average):?\s*")

Row = tuple[int, list[Any]]  # its number in the file, and its cells


def read_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    skip: int | None = None,
    separator: str | None = None,
    encoding: str = "utf-8-sig",
    missing: Collection[str] = ("NA",),
    index: str | None = None,
    header: bool = True,
    label_rows: int = 0,
    fill: bool = False,
) -> pd.DataFrame:
    """Read a table. What was left out or assumed is listed in its `attrs["notes"]`.

    It takes text, workbooks, and files of Stata, SPSS, SAS, R and Parquet, whose value labels
    become factors. Columns of plain numbers become floats. Other text is left for the formula.

    Parameters
    ----------
    sheet : str, optional
        By default the first visible one that has at least two rows and two columns. In an .RData
        file, the name of a data frame.
    skip : int, optional
        The rows above the header. By default, those too short to be the header.
    separator : str, optional
        A character, or "whitespace" for any run of blanks. By default it is detected.
    encoding : str
        By default UTF-8, with or without a byte-order mark.
    missing : collection of str
        What stands for a missing value, besides a blank.
    index : str, optional
        The column that labels the rows. By default a first column without a name, or 1, 2, ...
    header : bool
        False if no row has the names. The columns are then V1, V2, ...
    label_rows : int
        The rows of labels or units between the names and the data.
    fill : bool
        Whether a short row lacks its last cells, even where those are numbers.
    """
    if label_rows < 0:
        raise ValueError(f"label_rows must be 0 or more; got {label_rows}.")
    path, notes = Path(path), list[str]()
    if not path.is_file():
        raise ValueError(f"{path} is not a file." if path.exists() else f"There is no file {path}.")
    try:
        if (frame := formats.typed_frame(path, sheet, notes)) is not None:
            frame = _without_codes(frame, set(missing) - {"NA"})
        elif path.suffix.lower() in formats.WORKBOOKS:
            cells: Iterable[list[Any]] = formats.sheet_cells(path, sheet, notes)
            frame = _Layout(path, skip, header, label_rows, fill).table(cells, set(missing), notes)
        else:
            cells = formats.text_cells(path, separator, encoding)
            layout = _Layout(path, skip, header, label_rows, fill, encoding)
            frame = layout.table(cells, set(missing), notes)
            if not separator:
                _check_quotes(frame)
        if frame.empty:
            raise ValueError("it has no rows of data.")
        frame = _labelled(frame, index)
    except ValueError as error:
        raise ValueError(f"Cannot read {path}: {error}") from None
    frame.attrs["notes"] = notes
    return frame


@dataclass(frozen=True)
class _Layout:
    """What the user has said about the rows of a file. Only text has an `encoding`."""

    path: Path
    skip: int | None
    header: bool
    label_rows: int
    fill: bool
    encoding: str | None = None

    def table(
        self, cells: Iterable[list[Any]], missing: set[str], notes: list[str]
    ) -> pd.DataFrame:
        numbered = islice(enumerate(cells, 1), self.skip, None)
        rows = (row for row in numbered if any(map(_filled, row[1])))
        top = list(islice(rows, _SAMPLE_ROWS))
        if top and self.skip is None and (start := _header_position(top)):
            top = top[start:]
            notes.append(f"The header of {self.path.name} is in row {top[0][0]}.")
        if top and not self.header:
            top.insert(0, (0, [f"V{k + 1}" for k in range(max(len(row[1]) for row in top))]))
        del top[1 : 1 + self.label_rows]
        if len(top) < 2:
            raise ValueError("it has no rows of data.")
        names = [tidy(_text(cell)).replace("\n", " ") for cell in top[0][1]]
        if self.encoding:
            with formats.open_text(self.path, self.encoding) as file:
                line = next(islice(file, max(top[0][0] - 1, 0), None))
            names = [""] * _has_row_names(top, line) + names
        _check_labels(top[1:])
        body: Iterable[Row] = chain(top[1:], rows)
        if len(names) > 1:
            body = _without_footnotes(body, notes)
        # A number that slipped to the left would go unseen, so only text may be left off the end.
        numeric = [k for _, row in top[1:] for k, cell in enumerate(row) if _is_number(cell)]
        least = 0 if self.fill else max(numeric, default=len(names)) + 1
        frame = _frame(_aligned(body, names, least, notes), names, missing, notes)
        return _without_totals(frame, notes)


def _without_codes(frame: pd.DataFrame, missing: set[str]) -> pd.DataFrame:
    """The user's codes for missing values, whether they are stored as numbers or as labels."""
    codes = [*missing, *pd.to_numeric(pd.Series(list(missing)), errors="coerce").dropna()]
    return frame.mask(frame.isin(codes)) if codes else frame


def _filled(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def _text(cell: Any) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _is_number(cell: Any) -> bool:
    return bool(re.fullmatch(r"\s*[-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?\s*", str(cell)))


def _header_position(rows: list[Row]) -> int:
    """The first row as full as most are; or, if that holds numbers, a row of names just above."""
    counts = [sum(map(_filled, cells)) for _, cells in rows]
    usual = median_high(counts)
    first = next(k for k, count in enumerate(counts) if count >= usual)

    above = first - 1
    numeric = [any(map(_is_number, rows[k][1])) for k in (above, first)]
    named = first and 2 * counts[above] >= usual and numeric == [False, True]
    return above if named else first


def _has_row_names(rows: list[Row], first_line: str) -> bool:
    """Whether the header is one cell short because, as in R's write.table, rows have names.

    A decimal comma adds a cell too, so between commas the names must be quoted or count the rows.
    """
    header, body = rows[0][1], [cells for _, cells in rows[1:]]
    if {len(cells) for cells in body} != {len(header) + 1} or not any(c[-1] for c in body):
        return False
    names = [cells[0] for cells in body]
    counted = names == [str(k + 1) for k in range(len(names))] and len(names) > 3
    return len(set(names)) == len(names) and (counted or "," not in first_line or '"' in first_line)


def _check_labels(rows: list[Row]) -> None:
    """Refuse a first row that has words, and no number, above columns of numbers."""
    (number, first), rest = rows[0], [cells for _, cells in rows[1:]]
    if len(rest) < 3 or any(map(_is_number, first)):
        return
    words = [
        cell
        for cell, column in zip(first, zip(*rest, strict=False), strict=False)
        if str(cell).strip().lower() not in MISSING
        and 2 * sum(map(_is_number, column)) > len(column)
    ]
    if len(words) > 1:
        raise ValueError(
            f"row {number} has {examples(words, 3)} above columns of numbers. If it holds labels "
            "or units, give the number of such rows: --label-rows 1, or label_rows=1."
        )


def _without_footnotes(rows: Iterable[Row], notes: list[str]) -> Iterator[Row]:
    """Leave out the last rows, if each has only a first cell, and that holds several words."""
    held: list[Row] = []
    for row in rows:
        cells = row[1]
        if " " in str(cells[0]).strip() and not any(map(_filled, cells[1:])):
            held.append(row)
        else:
            yield from held
            held.clear()
            yield row
    if held:
        notes.append(f"Left out as notes below the table: {examples([c[0] for _, c in held], 2)}.")


def _aligned(
    rows: Iterable[Row], names: list[str], least: int, notes: list[str]
) -> Iterator[list[Any]]:
    """Rows as wide as the header. Cells that may have slipped to another column are an error."""
    width, named, short = len(names), max(k + 1 for k, name in enumerate(names) if name), []
    for number, cells in rows:
        if len(cells) != width:
            if len(cells) < min(least, named) or any(map(_filled, cells[width:])):
                raise ValueError(
                    f"row {number} has {len(cells)} cells ({examples(cells, 3)}), but the header "
                    f"has {width}. Correct it, or give the separator or the rows to skip."
                    + " If its last cells are missing, give --fill, or fill=True."
                    * (len(cells) < width)
                )
            short += [number] * (len(cells) < named)
            cells = (cells + [""] * width)[:width]
        yield cells
    if short:
        notes.append(f"The last cells of short rows were taken as missing: {examples(short)}.")


def _check_quotes(frame: pd.DataFrame) -> None:
    """Refuse a cell in which two stray quotes have enclosed whole rows."""
    for name, column in frame.select_dtypes(exclude="float").items():
        for cell in column.unique():
            lines = cell.splitlines() if isinstance(cell, str) else []
            if len(lines) > 1 and max(map(cell.count, ",;\t")) >= frame.shape[1] - 1:
                raise ValueError(
                    f"a quote in column {name!r} joins {len(lines)} lines, from {lines[0][:40]!r}, "
                    "into one cell. Remove it or, if that is meant, give the separator."
                )


def _frame(
    rows: Iterator[list[Any]], names: list[str], missing: set[str], notes: list[str]
) -> pd.DataFrame:
    """The named columns, and the others that hold anything."""
    size = max(_BLOCK_CELLS // len(names), _SAMPLE_ROWS)
    parts: list[list[Any]] = [[] for _ in names]
    decimal = None
    while block := list(zip(*islice(rows, size), strict=True)):
        if not parts[0]:
            decimal = _decimal_mark(block)
        for part, cells in zip(parts, block, strict=True):
            part.append(_values(cells, decimal, missing))
    if not parts[0]:
        raise ValueError("it has no rows of data.")
    columns = []
    for k, name in enumerate(names):
        values = np.concatenate(parts[k])
        parts[k].clear()
        column = pd.Series(values, dtype=values.dtype, name=name or f"Unnamed: {k}", copy=False)
        if decimal and values.dtype == object:
            column = _settled(column, decimal, notes)
        if name or column.notna().any():
            columns.append(column)
    return pd.concat(columns, axis=1)


def _decimal_mark(columns: list[tuple[Any, ...]]) -> str | None:
    """The mark of the columns that show theirs, if they agree."""
    texts = ([c for c in cells[:_SAMPLE_ROWS] if isinstance(c, str)] for cells in columns[:100])
    marks = {fitting_marks(cells) for cells in texts} & {".", ","}
    return marks.pop() if len(marks) == 1 else None


def _values(cells: tuple[Any, ...], decimal: str | None, missing: set[str]) -> Any:
    kinds = set(map(type, cells))
    if missing <= {"NA"} and kinds <= {float, int}:
        return np.array(cells, dtype=np.float64)
    if missing != {"NA"} or kinds != {str}:
        cells = tuple("" if _text(cell).strip() in missing else cell for cell in cells)
    plain = kinds == {str} and ("NA" in missing or "NA" not in cells)
    if plain and (numbers := plain_numbers(cells, decimal)) is not None:
        return numbers
    gaps = missing | {""}
    # Equal cells become one object, which keeps a long column of levels small.
    kept = {c: None if c.strip() in gaps else c for c in set(cells) if isinstance(c, str)}
    values = np.array([kept.get(cell, cell) for cell in cells], dtype=object)
    numeric = kinds <= {float, int, str} and not any(kept.values())
    return values.astype(np.float64) if numeric else values


def _settled(column: pd.Series, decimal: str, notes: list[str]) -> pd.Series:
    """Numbers such as 1,234, which either mark would fit, under the mark of the other columns."""
    texts = [cell for cell in column.unique() if isinstance(cell, str)]
    marked = next((text for text in texts if re.search(r"\d[.,]\d", text)), None)
    if marked is None or fitting_marks(texts) != ".,":
        return column
    notes.append(
        f"In column {column.name!r}, {marked!r} was read with the decimal mark {decimal!r}, "
        "which other columns use."
    )
    return pd.Series(read_numbers(column, str(column.name), decimal).values, name=column.name)


def _without_totals(frame: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Leave out last rows that call themselves a total or a mean, or that sum the others."""
    numeric = frame.select_dtypes("float")
    while (last := len(frame) - 1) > 2:
        cells = frame.iloc[last]
        label = next((c for c in cells if isinstance(c, str) and _TOTAL.fullmatch(c)), None)
        if label is not None and (frame == label).to_numpy().sum() == 1:
            notes.append(f"The last row, {label.strip()!r}, was left out.")
        else:
            values, above = numeric.iloc[last], numeric.iloc[:last]
            sums = (values - above.sum()).abs() <= 1e-4 * values.abs()
            sums &= (values.abs() > above.max()) & (values.abs() > -above.min())
            if sums.sum() < 2 or 2 * sums.sum() < values.count():
                break
            notes.append("The last row holds the sums of the others, and was left out.")
        frame = frame.iloc[:last]
    return frame


def _labelled(frame: pd.DataFrame, index: str | None) -> pd.DataFrame:
    names = list(frame.columns)
    if index is None:
        if not frame.index.equals(pd.RangeIndex(len(frame))):  # the file's own row names
            return frame
        first = frame.iloc[:, 0]
        if names[0] != "Unnamed: 0" or first.hasnans or not first.is_unique:
            return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
    elif names.count(index) != 1:
        raise ValueError(f"{names.count(index)} of {examples(names, 8)} are called {index!r}.")
    name = names[0] if index is None else index
    labels = frame[name]
    if labels.dtype.kind == "f" and (labels % 1 == 0).all() and labels.abs().max() < 2**53:
        labels = labels.astype(np.int64)
    return frame.drop(columns=name).set_axis(pd.Index(labels).rename(index))
