"""A table from a file.

`formats` turns text and workbooks into rows of cells. This module finds the table among those rows.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from statistics import median_high
from typing import Any

import numpy as np
import pandas as pd

from robustreg import formats
from robustreg.data.columns import LABEL_ROWS, fitting_marks, plain_numbers, read_numbers, tidy
from robustreg.report.wording import examples

_SAMPLE_ROWS = 200  # in which the header is looked for
_BLOCK_CELLS = 200_000  # held as text at one time
_NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?\s*")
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
        if path.suffix.lower() in formats.TYPED:
            frame = formats.typed_frame(path, sheet, notes)
            if codes := [code for code in missing if code != "NA"]:  # as labels or as numbers
                frame = frame.mask(frame.isin([*codes, *pd.to_numeric(codes, errors="coerce")]))
        else:
            is_text = path.suffix.lower() not in formats.WORKBOOKS
            text = formats.text_cells(path, separator, encoding)
            cells = text if is_text else formats.sheet_cells(path, sheet, notes)
            rows = (r for r in islice(enumerate(cells, 1), skip, None) if any(map(_filled, r[1])))
            top = list(islice(rows, _SAMPLE_ROWS))
            if top and skip is None and (start := _header_position(top)):
                del top[:start]
                notes.append(f"The header of {path.name} is in row {top[0][0]}.")
            if top and not header:
                top.insert(0, (0, [f"V{k + 1}" for k in range(max(len(row[1]) for row in top))]))
            del top[1 : 1 + label_rows]
            if len(top) < 2:
                raise ValueError("it has no rows of data.")
            names = [""] * _has_row_names(top, path, encoding) + list(map(_text, top[0][1]))
            body = _aligned(top[1:], rows, names, fill, notes)
            frame = _without_totals(_frame(body, names, set(missing), notes), notes)
            if is_text and not separator:
                _check_quotes(frame)
        if frame.empty:
            raise ValueError("it has no rows of data.")
        frame = _labelled(frame, index)
    except ValueError as error:
        raise ValueError(f"Cannot read {path}: {error}") from None
    frame.attrs["notes"] = notes
    return frame


def _filled(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def _text(cell: Any) -> str:
    whole = isinstance(cell, float) and cell.is_integer()
    return tidy(str(int(cell) if whole else cell)).replace("\n", " ")


def _has_number(cells: Iterable[Any]) -> bool:
    return any(_NUMBER.fullmatch(str(cell)) for cell in cells)


def _header_position(rows: list[Row]) -> int:
    """The first row as full as most are; or, if that holds numbers, a row of names just above."""
    counts = [sum(map(_filled, cells)) for _, cells in rows]
    usual = median_high(counts)
    k = next(k for k, count in enumerate(counts) if count >= usual)
    named = k and 2 * counts[k - 1] >= usual and not _has_number(rows[k - 1][1])
    return k - 1 if named and _has_number(rows[k][1]) else k


def _has_row_names(rows: list[Row], path: Path, encoding: str) -> bool:
    """R's rule: under a header that is one cell short, the first cells name the rows.

    A decimal comma adds a cell too, so between commas the names must be quoted or count the rows.
    """
    (number, header), body = rows[0], [cells for _, cells in rows[1:]]
    if {len(cells) for cells in body} != {len(header) + 1} or not any(c[-1] for c in body):
        return False
    with formats.open_text(path, encoding) as file:
        line = next(islice(file, number - 1, None))
    names = [cells[0] for cells in body]
    counted = names == [str(k + 1) for k in range(len(names))] and len(names) > 3
    return len(set(names)) == len(names) and (counted or "," not in line or '"' in line)


def _aligned(
    top: list[Row], rest: Iterable[Row], names: list[str], fill: bool, notes: list[str]
) -> Iterator[list[Any]]:
    """Rows as wide as the header, down to any footnotes: last rows of a single cell of words.

    A number that slipped to the left would go unseen, so only text may be left off a row's end.
    """
    width, named = len(names), max(k + 1 for k, name in enumerate(names) if name)
    numeric = (
        k for k in range(named, 0, -1) if _has_number(c[k - 1] for _, c in top if c[k - 1 :])
    )
    least, short, held = 0 if fill else next(numeric, named), [], []
    for row in chain(top, rest):
        held.append(row)
        if width > 1 and " " in str(row[1][0]).strip() and not any(map(_filled, row[1][1:])):
            continue
        for number, cells in held:
            if len(cells) < least or any(map(_filled, cells[width:])):
                raise ValueError(
                    f"row {number} has {len(cells)} cells ({examples(cells, 3)}), but the header "
                    f"has {width}. Correct it, or give the separator or the rows to skip."
                    + " If its last cells are missing, give --fill, or fill=True."
                    * (len(cells) < width)
                    + f" {LABEL_ROWS}" * (number == top[0][0])
                )
            short += [number] * (len(cells) < named)
            yield cells if len(cells) == width else (cells + [""] * width)[:width]
        held.clear()
    if held:
        notes.append(f"Left out as notes below the table: {examples([c[0] for _, c in held], 2)}.")
    if short:
        notes.append(f"The last cells of short rows were taken as missing: {examples(short)}.")


def _frame(
    rows: Iterator[list[Any]], names: list[str], missing: set[str], notes: list[str]
) -> pd.DataFrame:
    """The named columns, and the others that hold anything, under the mark that columns show."""
    size, blocks, decimal = max(_BLOCK_CELLS // len(names), _SAMPLE_ROWS), list[Any](), None
    while block := list(zip(*islice(rows, size), strict=True)):
        if not blocks:
            texts = ([c for c in cells[:_SAMPLE_ROWS] if isinstance(c, str)] for cells in block)
            marks = set(map(fitting_marks, islice(texts, 100))) & {".", ","}
            decimal = marks.pop() if len(marks) == 1 else None
        blocks.append([_values(cells, decimal, missing) for cells in block])
    columns = {}
    for k, values in enumerate(map(np.concatenate, zip(*blocks, strict=True))):
        if names[k] or pd.notna(values).any():
            settle = decimal and values.dtype == object
            columns[k] = _settled(values, names[k], decimal, notes) if settle else values
    frame = pd.DataFrame(columns).infer_objects()
    return frame.rename(columns=lambda k: names[k] or f"Unnamed: {k}")


def _values(cells: Sequence[Any], decimal: str | None, missing: set[str]) -> Any:
    """Floats if all cells spell plain numbers; otherwise the cells, with NaN in the gaps."""
    if missing != {"NA"}:
        cells = ["" if _text(cell) in missing else cell for cell in cells]
    if set(map(type, cells)) == {str} and (numbers := plain_numbers(cells, decimal)) is not None:
        return numbers
    gaps = missing | {""}
    return np.array([np.nan if str(cell).strip() in gaps else cell for cell in cells], object)


def _settled(values: Any, name: str, decimal: str | None, notes: list[str]) -> Any:
    """Numbers such as 1,234, which either mark would fit, under the mark of the other columns."""
    texts = [cell for cell in pd.unique(values) if isinstance(cell, str)]
    if fitting_marks(texts) != ".," or not any(re.search(r"\d[.,]\d", text) for text in texts):
        return values
    notes.append(f"Column {name!r} was read with the decimal mark {decimal!r}, as others use it.")
    return read_numbers(pd.Series(values), name, decimal).values


def _check_quotes(frame: pd.DataFrame) -> None:
    """Refuse a cell in which two stray quotes have enclosed whole rows."""
    for cell in map(str, pd.unique(frame.select_dtypes(exclude="float").to_numpy().ravel())):
        if (lines := cell.splitlines())[1:] and max(map(cell.count, ",;\t")) >= frame.shape[1] - 1:
            raise ValueError(
                f"a quote joins {len(lines)} lines, from {lines[0][:40]!r}, into one cell. "
                "Remove it or, if that is meant, give the separator."
            )


def _without_totals(frame: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Leave out last rows that call themselves a total or a mean, or that sum the others."""
    numbers = frame.select_dtypes(["float", "int"]).to_numpy(np.float64)
    while (last := len(frame) - 1) > 2:
        label = next((c for c in frame.iloc[last] if _TOTAL.fullmatch(str(c))), None)
        values, above = numbers[last], np.nan_to_num(numbers[:last])
        sums = np.isclose(above.sum(axis=0), values, 1e-4, 0) & (abs(values) > abs(above).max(0))
        if label and (frame == label).to_numpy().sum() == 1:
            notes.append(f"The last row, {label.strip()!r}, was left out.")
        elif sums.sum() >= max(2, np.isfinite(values).sum() / 2):
            notes.append("The last row holds the sums of the others, and was left out.")
        else:
            break
        frame = frame.iloc[:last]
    return frame


def _labelled(frame: pd.DataFrame, index: str | None) -> pd.DataFrame:
    """Rows labelled by the `index`, by the file's row names, or else 1, 2, ..."""
    names = list(frame.columns)
    if index is None:
        if not frame.index.equals(pd.RangeIndex(len(frame))):
            return frame
        first = frame.iloc[:, 0]
        if names[0] != "Unnamed: 0" or first.hasnans or not first.is_unique:
            return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
    elif names.count(index) != 1:
        raise ValueError(f"{names.count(index)} of {examples(names, 8)} are called {index!r}.")
    labels = frame[name := index or names[0]].convert_dtypes()  # 1.0 becomes 1
    return frame.drop(columns=name).set_axis(pd.Index(labels.tolist(), name=index))
