"""A table from a CSV, TSV or spreadsheet file.

CleverCSV and calamine turn a file into rows of cells. This module finds the table among those rows.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from statistics import median_high
from typing import Any

import numpy as np
import pandas as pd

from robustreg.data.columns import fitting_marks, plain_numbers, read_numbers, tidy
from robustreg.report.wording import examples

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
_UNREAD = (".dta", ".sav", ".sas7bdat", ".rds", ".rdata", ".rda", ".parquet", ".gz", ".zip")
_SAMPLE_ROWS = 200  # in which the header is looked for
_SAMPLE_CHARACTERS = 200_000  # from which the separator is told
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
) -> pd.DataFrame:
    """Read a table. What was left out or assumed is listed in its `attrs["notes"]`.

    Columns of plain numbers become floats. Other text is left for a formula to read.

    Parameters
    ----------
    sheet : str, optional
        By default the first that has at least two rows and two columns.
    skip : int, optional
        The rows above the header. By default, those too short to be the header.
    separator : str, optional
        By default it is detected.
    encoding : str
        By default UTF-8, with or without a byte-order mark.
    missing : collection of str
        What stands for a missing value, besides a blank.
    index : str, optional
        The column that labels the rows. By default a first column without a name, or 1, 2, ...
    """
    path, notes = Path(path), list[str]()
    if not path.is_file():
        raise ValueError(f"{path} is not a file." if path.exists() else f"There is no file {path}.")
    try:
        if path.suffix.lower() in _UNREAD:
            raise ValueError(f"{path.suffix} files are not supported. Save it as CSV or xlsx.")
        if workbook := path.suffix.lower() in WORKBOOKS:
            cells: Iterable[list[Any]] = _sheet_cells(path, sheet, notes)
        else:
            cells = _text_cells(path, separator, encoding)
        numbered = islice(enumerate(cells, 1), skip, None)
        rows = (row for row in numbered if any(map(_filled, row[1])))
        top = list(islice(rows, _SAMPLE_ROWS))
        if len(top) < 2:
            raise ValueError("it has no rows of data.")
        start = 0 if skip is not None else _header_position(top)
        if start:
            notes.append(f"The header of {path.name} is in row {top[start][0]}.")
        names = [tidy(_text(cell)).replace("\n", " ") for cell in top[start][1]]
        if len(names) < 2 and re.search(r"[,;\t|]", names[0]) and not separator:
            raise ValueError("its columns could not be told apart. Give the separator.")
        if not workbook and _has_row_names(path, top[start:]):
            names.insert(0, "")
        body: Iterable[Row] = chain(top[start + 1 :], rows)
        if len(names) > 1:
            body = _without_footnotes(body, notes)
        frame = _frame(_aligned(body, names), names, set(missing), notes)
        if not (workbook or separator):
            _check_quotes(frame)
        frame = _labelled(_without_totals(frame, notes), index)
    except ValueError as error:
        raise ValueError(f"Cannot read {path}: {error}") from None
    frame.attrs["notes"] = notes
    return frame


def _text_cells(path: Path, separator: str | None, encoding: str) -> Iterator[list[str]]:
    import clevercsv
    from clevercsv.dialect import SimpleDialect
    from clevercsv.exceptions import NoDetectionResult

    if separator is not None and len(separator) != 1:
        raise ValueError(f"the separator must be one character; got {separator!r}.")
    dialect = SimpleDialect(separator, '"', "") if separator else None
    try:
        # CleverCSV can guess the encoding too, but files of numbers hold too few letters for that.
        yield from clevercsv.stream_table(path, dialect, encoding, _SAMPLE_CHARACTERS)
    except UnicodeError:
        raise ValueError(
            f"it is not {encoding.removesuffix('-sig').upper()} text. Save it as CSV UTF-8, or "
            "give its encoding, such as cp1252 (Excel on Windows) or utf-16 (Unicode text)."
        ) from None
    except NoDetectionResult:
        raise ValueError("its columns could not be told apart. Give the separator.") from None
    except (clevercsv.Error, LookupError) as error:
        raise ValueError(f"{error}.") from None


def _sheet_cells(path: Path, name: str | None, notes: list[str]) -> list[list[Any]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = book.sheet_names
            if name is not None and name not in names:
                raise ValueError(f"it has no sheet {name!r}. Its sheets: {examples(names, 10)}.")
            load = partial(book.get_sheet_by_name, load_merged_cells=False)
            sheet = load(names[0] if name is None else name)
            if name is None and len(names) > 1:
                sheets = chain([sheet], map(load, names[1:]))
                sheet = next((s for s in sheets if min(s.height, s.width) > 1), sheet)
                notes.append(f"Of the {len(names)} sheets in {path.name}, {sheet.name!r} was read.")
            return sheet.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise ValueError(f"it is not a readable workbook ({error}).") from None


def _filled(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def _text(cell: Any) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _header_position(rows: list[Row]) -> int:
    """The first row as full as most are; or, if that holds numbers, a row of names just above."""
    counts = [sum(map(_filled, cells)) for _, cells in rows]
    usual = median_high(counts)
    first = next(k for k, count in enumerate(counts) if count >= usual)

    def has_number(k: int) -> bool:
        return any(re.fullmatch(r"\s*[-+]?[.,]?\d[\d.,]*\s*", str(cell)) for cell in rows[k][1])

    above = first - 1
    named = first and 2 * counts[above] >= usual and has_number(first) and not has_number(above)
    return above if named else first


def _has_row_names(path: Path, rows: list[Row]) -> bool:
    """Whether the first line is one cell short because, as in R's write.table, rows have names.

    Between commas that cannot be told from a decimal comma, which adds a cell too.
    """
    (number, header), body = rows[0], [cells for _, cells in rows[1:]]
    if number > 1 or {len(cells) for cells in body} != {len(header) + 1}:
        return False
    named = len({cells[0] for cells in body}) == len(body) and any(cells[-1] for cells in body)
    with path.open("rb") as file:
        return named and b"," not in file.readline()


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


def _aligned(rows: Iterable[Row], names: list[str]) -> Iterator[list[Any]]:
    """Rows as wide as the header. Cells that may have slipped to another column are an error."""
    width, least = len(names), max(k + 1 for k, name in enumerate(names) if name)
    for number, cells in rows:
        if len(cells) != width:
            if len(cells) < least or any(map(_filled, cells[width:])):
                raise ValueError(
                    f"row {number} has {len(cells)} cells ({examples(cells, 3)}), but the header "
                    f"has {width}. Correct it, or give the separator or the rows to skip."
                )
            cells = (cells + [""] * width)[:width]
        yield cells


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
