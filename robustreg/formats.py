"""Each kind of file, opened by its library: as rows of cells or, if it stores types, as a frame."""

import bz2
import csv
import gzip
import lzma
import re
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from robustreg.report.wording import examples

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
WHITESPACE = "whitespace"
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_SAMPLE_CHARACTERS = 200_000  # from which the separator is told
_WORD = re.compile(r"""(["'])((?:\\.|\1\1|(?!\1).)*)\1(?!\S)|(\#(?:\s.*|$)|^\s*\#.*)|(\S+)""")


def open_text(path: Path, encoding: str) -> Any:
    return _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding=encoding, newline="")


def text_cells(path: Path, separator: str | None, encoding: str) -> Iterator[list[str]]:
    from clevercsv import Detector

    if separator not in (None, WHITESPACE) and len(str(separator)) != 1:
        raise ValueError(f"the separator must be one character or 'whitespace'; got {separator!r}.")
    try:
        # CleverCSV can guess the encoding too, but files of numbers hold too few letters for that.
        with open_text(path, encoding) as file:
            lines = file.readlines(_SAMPLE_CHARACTERS)
            if "\0" in (sample := "".join(lines)):
                raise UnicodeError
            found = None if separator else Detector().detect(sample, list(",;\t|"))
            delimiter = separator or (found and found.delimiter) or ""
            if separator == WHITESPACE or (not separator and _is_spaced(lines, delimiter)):
                yield from map(_words, chain(lines, file))
                return
            # The first quote may come after the sample. CleverCSV's own reader would take an inch
            # sign for one.
            yield from csv.reader(
                chain(lines, file),
                delimiter=delimiter or ",",
                quotechar=(found and found.quotechar) or '"',
                escapechar="\\" if found and found.escapechar == "\\" else None,
                skipinitialspace=delimiter != " ",
            )
    except UnicodeError:
        raise ValueError(
            f"it is not {encoding.removesuffix('-sig').upper()} text. Save it as CSV UTF-8, or "
            "give its encoding, such as cp1252 (Excel on Windows) or utf-16 (Unicode text)."
        ) from None
    except (csv.Error, LookupError, OSError, EOFError, lzma.LZMAError) as error:
        raise ValueError(f"{error}.") from None


def _words(line: str) -> list[str]:
    """The cells of a line as R's read.table sees them: between blanks, quoted, and before a #."""
    if not re.search("[\"'#]", line):
        return line.split()
    return [
        word or inside.replace(f"\\{quote}", quote).replace(2 * quote, quote)
        for quote, inside, comment, word in _WORD.findall(line)
        if not comment
    ]


def _is_spaced(lines: list[str], delimiter: str) -> bool:
    """Whether blanks separate the columns, where the detected delimiter does not."""
    if len(rows := [(line, words) for line in lines if (words := _words(line))]) < 2:
        return False
    (first, names), (_, last) = rows[0], rows[-1]
    widths = {len(words) for _, words in rows[1:]}
    regular = widths in ({len(names)}, {len(names) + 1}) and (len(names) > 1 or '"' in first)
    if not delimiter:
        return len(last) > 1 and (regular or any(word[-1:].isdigit() for word in last))
    if delimiter == "\t":
        tabs = {line.count("\t") for line, _ in rows[1:]}
        return regular and tabs not in ({first.count("\t")}, {first.count("\t") + 1})
    unquoted = "".join(word for *_, word in _WORD.findall(first))
    return regular and len(names) > 1 and delimiter not in unquoted


def sheet_cells(path: Path, name: str | None, notes: list[str]) -> list[list[Any]]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = book.sheet_names
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            load = partial(book.get_sheet_by_name, load_merged_cells=False)
            if name is None:
                filled = (s for s in map(load, shown) if min(s.height, s.width) > 1)
                sheet = next(filled, None) or load((shown or names)[0])
            elif name in names:
                sheet = load(name)
            else:
                raise ValueError(f"it has no sheet {name!r}. Its sheets: {examples(names, 10)}.")
            if name is None and len(names) > 1:
                notes.append(f"Of the {len(names)} sheets in {path.name}, {sheet.name!r} was read.")
            return sheet.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise ValueError(f"it is not a readable workbook ({error}).") from None


def _with_levels(read: Callable[..., pd.DataFrame], path: Path, notes: list[str]) -> pd.DataFrame:
    """A column is a factor, in the order of its codes, if each has a value label of its own."""
    frame = read(path, convert_categoricals=False)
    labelled = read(path, convert_categoricals=True).select_dtypes("category")
    for name, column in labelled.items():
        labels = column.astype(object).groupby(frame[name]).first()
        named = {code: text for code, text in labels.items() if isinstance(text, str)}
        if len(set(named.values())) == len(labels):
            frame[name] = pd.Categorical(column.astype(object), labels)
        elif named:
            pairs = examples([f"{code} = {text}" for code, text in named.items()], 3)
            notes.append(
                f"Column {name!r} keeps its codes, as not each has its own label ({pairs})."
            )
    return frame


def _r_frame(path: Path, name: str | None, notes: list[str]) -> pd.DataFrame:
    import rdata

    with warnings.catch_warnings():  # a tibble is read as a data.frame, and a Date as days
        warnings.filterwarnings("ignore", "Missing constructor|Wrong extension|Unknown")
        is_one = path.suffix.lower() == ".rds"
        objects = {path.stem: rdata.read_rds(path)} if is_one else rdata.read_rda(path)
    frames = {str(key): v for key, v in objects.items() if isinstance(v, pd.DataFrame)}
    if not frames:
        raise ValueError("it holds no data frame")
    if name is not None and name not in frames:
        raise ValueError(f"it has no data frame {name!r}, only {examples(list(frames), 10)}")
    if name is None and len(frames) > 1:
        notes.append(f"Of {examples(list(frames))} in {path.name}, the first was read.")
    return frames[name or next(iter(frames))]


def _sas_transport(path: Path) -> pd.DataFrame:
    import pyreadstat  # pandas reads this format's 0 as 5e-79

    return pyreadstat.read_xport(str(path))[0]


_TYPED: dict[str, Callable[[Path, str | None, list[str]], pd.DataFrame]] = {
    ".dta": lambda path, _, notes: _with_levels(pd.read_stata, path, notes),
    **dict.fromkeys(
        [".sav", ".zsav"], lambda path, _, notes: _with_levels(pd.read_spss, path, notes)
    ),
    ".sas7bdat": lambda path, *_: pd.read_sas(path, encoding="infer"),
    ".xpt": lambda path, *_: _sas_transport(path),
    **dict.fromkeys([".rds", ".rdata", ".rda"], _r_frame),
    ".parquet": lambda path, *_: pd.read_parquet(path),
}


def typed_frame(path: Path, name: str | None, notes: list[str]) -> pd.DataFrame | None:
    """The table in a file of Stata, SPSS, SAS, R or Parquet; None for any other kind."""
    if (read := _TYPED.get(path.suffix.lower())) is None:
        return None
    try:
        return read(path, name, notes)
    except ImportError:
        raise ValueError(f"{path.suffix} files need `pip install 'robustreg[files]'`.") from None
    except Exception as error:  # each library has errors of its own for a damaged file
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise ValueError(f"it is not a usable {path.suffix} file: {cause}.") from None
