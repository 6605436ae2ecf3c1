"""Each kind of file, opened by its library: as rows of cells or, if it stores types, as a frame."""

import bz2
import csv
import gzip
import lzma
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from robustreg.report.wording import examples

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
WHITESPACE = "whitespace"
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_SAMPLE_CHARACTERS = 200_000  # from which the separator is told
_WORD = re.compile(r"""(["'])((?:\\.|\1\1|(?!\1).)*)\1(?!\S)|(\#(?:\s.*|$)|^\s*\#.*)|(\S+)""")

Labels = Mapping[Any, Mapping[Any, str]]  # for each column, the label of each code


def open_text(path: Path, encoding: str) -> Any:
    return _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding=encoding, newline="")


def text_cells(path: Path, separator: str | None, encoding: str) -> Iterator[list[str]]:
    from clevercsv import Detector, Error

    if separator not in (None, WHITESPACE) and len(str(separator)) != 1:
        raise ValueError(f"the separator must be one character or 'whitespace'; got {separator!r}.")
    try:
        with open_text(path, encoding) as file:
            lines = file.readlines(_SAMPLE_CHARACTERS)
            found = None if separator else Detector().detect("".join(lines), list(",;\t|"))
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
    except (Error, csv.Error, LookupError, OSError, EOFError, lzma.LZMAError) as error:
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


def _with_levels(frame: pd.DataFrame, labels: Labels, notes: list[str]) -> pd.DataFrame:
    """A column is a factor, in the order of its codes, if each has a value label of its own."""
    for name, known in labels.items():
        codes = sorted(frame[name].dropna().unique())
        named = {code: known[code] for code in codes if code in known}
        if named and len(set(named.values())) == len(codes):
            frame[name] = pd.Categorical(frame[name], codes).rename_categories(named)
        elif named:
            pairs = examples([f"{code} = {text}" for code, text in named.items()], 3)
            notes.append(
                f"Column {name!r} keeps its codes, as not each has its own label ({pairs})."
            )
    return frame


def _stata(path: Path, _: str | None, notes: list[str]) -> pd.DataFrame:
    frame = pd.read_stata(path, convert_categoricals=False)
    labels = {  # pandas tells which labels belong to a column only by applying them
        name: {k: text for k, text in zip(frame[name], texts, strict=True) if isinstance(text, str)}
        for name, texts in pd.read_stata(path).select_dtypes("category").items()
    }
    return _with_levels(frame, labels, notes)


def _spss(path: Path, _: str | None, notes: list[str]) -> pd.DataFrame:
    import pyreadstat

    frame, about = pyreadstat.read_sav(str(path))
    return _with_levels(frame, about.variable_value_labels, notes)


def _sas(path: Path, _: str | None, notes: list[str]) -> pd.DataFrame:
    """SAS keeps value labels in a catalogue, named after the file or else "formats"."""
    frame = pd.read_sas(path, encoding="infer")
    beside = (path.with_name(f"{stem}.sas7bcat") for stem in (path.stem, "formats"))
    if (catalogue := next(filter(Path.is_file, beside), None)) is None:
        return frame
    import pyreadstat

    try:
        about = pyreadstat.read_sas7bdat(str(path), row_limit=1, catalog_file=str(catalogue))[1]
    except pyreadstat.ReadstatError as error:
        raise ValueError(f"its catalogue {catalogue.name} cannot be read ({error})") from None
    notes.append(f"Value labels were read from {catalogue.name}.")
    return _with_levels(frame, about.variable_value_labels, notes)


def _sas_transport(path: Path, *_: Any) -> pd.DataFrame:
    import pyreadstat  # pandas reads this format's 0 as 5e-79

    return pyreadstat.read_xport(str(path))[0]


class _Labelled(NamedTuple):
    """One of haven's vectors in R, with its declared missing codes blanked."""

    codes: Any
    labels: dict[Any, str]

    @classmethod
    def of(cls, values: Any, about: Mapping[str, Any]) -> Self:
        codes = pd.Series(values)
        gaps = codes.isin(about.get("na_values", ()))
        if "na_range" in about:
            gaps |= codes.between(*about["na_range"])
        known = about.get("labels", np.empty(0))
        # rdata keeps the names of numbers only, so codes that are text label themselves.
        texts = known.coords[known.dims[0]] if hasattr(known, "coords") else known
        labels = dict(zip(np.asarray(known).tolist(), np.asarray(texts).tolist(), strict=True))
        return cls(codes.mask(gaps).array, labels)


def _r_frame(path: Path, name: str | None, notes: list[str]) -> pd.DataFrame:
    import rdata

    usual = rdata.conversion.DEFAULT_CLASS_MAP

    def table(columns: Any, about: Mapping[str, Any]) -> pd.DataFrame:
        plain, labels = dict[str, Any](), {}
        for key, values in columns.items():
            if isinstance(values, _Labelled):
                plain[key], labels[str(key)] = values
            elif np.ndim(values) == 2:  # a spectrum, or what scale() returns
                parts = np.ma.asarray(values).T
                plain |= {key + f".{k + 1}" * (len(parts) > 1): v for k, v in enumerate(parts)}
            else:
                plain[key] = values
        frame = usual["data.frame"](plain, about)
        frame.attrs["labels"] = labels
        return frame

    classes = usual | {
        "data.frame": table,
        "haven_labelled": _Labelled.of,
        "Date": lambda days, _: pd.to_datetime(pd.Series(days), unit="D").array,
        "POSIXct": lambda seconds, _: pd.to_datetime(pd.Series(seconds), unit="s").array,
    }
    with warnings.catch_warnings():  # a tibble is read as a data.frame
        warnings.filterwarnings("ignore", "Missing constructor|Wrong extension|Unknown")
        is_one = path.suffix.lower() == ".rds"
        found = (rdata.read_rds if is_one else rdata.read_rda)(path, constructor_dict=classes)
    objects = {path.stem: found} if is_one else found
    frames = {str(key): v for key, v in objects.items() if isinstance(v, pd.DataFrame)}
    if not frames:
        raise ValueError("it holds no data frame")
    if name is not None and name not in frames:
        raise ValueError(f"it has no data frame {name!r}, only {examples(list(frames), 10)}")
    if name is None and len(frames) > 1:
        notes.append(f"Of {examples(list(frames))} in {path.name}, the first was read.")
    frame = frames[name or next(iter(frames))]
    return _with_levels(frame, frame.attrs.pop("labels"), notes)


TYPED: dict[str, Callable[[Path, str | None, list[str]], pd.DataFrame]] = {
    ".dta": _stata,
    **dict.fromkeys([".sav", ".zsav"], _spss),
    ".sas7bdat": _sas,
    ".xpt": _sas_transport,
    **dict.fromkeys([".rds", ".rdata", ".rda"], _r_frame),
    ".parquet": lambda path, *_: pd.read_parquet(path),
}


def typed_frame(path: Path, name: str | None, notes: list[str]) -> pd.DataFrame:
    """The table in a file of Stata, SPSS, SAS, R or Parquet."""
    try:
        return TYPED[path.suffix.lower()](path, name, notes)
    except ImportError:
        raise ValueError("it needs `pip install 'robustreg[files]'`.") from None
    except Exception as error:  # each library has errors of its own for a damaged file
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise ValueError(f"it is not a usable {path.suffix} file: {cause}.") from None
