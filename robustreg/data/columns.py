"""What a column of real data holds: numbers (perhaps written as text), a factor or identifiers."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from robustreg.numerics.arrays import Array
from robustreg.report.wording import examples

# These mean "missing" among numbers only: "NA" and "None" are ordinary levels of a factor.
MISSING = frozenset(
    ["", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "missing"]
    + ["-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "..", "?"]
    + ["#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"]
)
_NEVER_LEVELS = (".", "#N/A")  # how SAS and Stata, and spreadsheets, write a gap


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}([{thousands}'’\s])\d{{3}}(?:\1\d{{3}})*"
    digits = rf"(?:(?:\d+|{grouped})(?:[{decimal}]\d*)?|[{decimal}]\d+)"
    return re.compile(rf"[-+−]?(?:{digits}(?:[eE][-+]?\d+)?|[iI]nf)")


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_GAPS = {"−": "-"} | dict.fromkeys("'’ \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}")
_PLAIN = {
    ".": str.maketrans(_GAPS | {",": None}),
    ",": str.maketrans(_GAPS | {".": None, ",": "."}),
}
_DECORATED = re.compile(r"[-+−(<>≤≥~$€£¥\s]*[.,]?\d[\d.,'’\s]*(?:[eE][-+]?\d+)?[-%$€£¥)*\s]*")
_WITH_UNIT = re.compile(
    r"[-+−]?[\d.,]*\d\s?(?:[^\W\d]|[°/])[\w°/. ]{0,11}|[^\d\s]{1,4}\s[-+−]?[\d.,']*[.,]\d+"
)
_DATE = re.compile(
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](?:\d\d?|[A-Za-z]{3})[-/. ]\d\d(?:\d\d)?)(?:[T ].*)?"
    r"|(?:1[89]|20)\d\d-(?:0[1-9]|1[0-2])"
)
_DATE_FORMATS = [
    "ISO8601",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d %b %Y",
    "%d-%b-%Y",
]
TRUTHS = {"true": True, "false": False}
_CODE = re.compile(r"0\d+")
_ID_NAME = re.compile(r"(?i:(?:^|[\W_])u?u?id(?:$|[\W_]))|[a-z]I[dD]$")
_ROW_NAME = re.compile(
    r"(?i)unnamed.*|\W*|level_0|index|idx|row[\W_]?(?:names?|num\w*)?s?|n[or]\.?|obs|case|record"
    r"|subject|patient|participant|respondent|sample|serial|key"
)
FEW_LEVELS = 12
DATED = "Column {!r} is in days since 1970-01-01."
LABEL_ROWS = (
    "If that row holds labels or units, read the file with --label-rows 1, or label_rows=1."
)
_DATE_NAME = re.compile(r"(?<![A-Za-z])(?:date|DATE)|Date")
_SERIAL_DAYS = 25_569, 60_000  # a spreadsheet's numbers for the days from 1970 to 2064


@dataclass(slots=True)
class Column:
    """Floats (NaN where missing) or a factor, and how they were read.

    Numbers that are known to be all finite need no further search for gaps.
    """

    values: Any
    decimal: str | None = None
    note: str | None = None
    is_date: bool = False
    is_finite: bool = False

    @property
    def is_factor(self) -> bool:
        return isinstance(self.values, pd.Categorical)

    @property
    def kind(self) -> str:
        """How to read the same column of new rows."""
        if self.is_factor:
            return "factor"
        return "date" if self.is_date else f"number{self.decimal or ''}"

    @property
    def missing(self) -> Any:
        return self.values.codes < 0 if self.is_factor else np.isnan(self.values)


def read_column(series: pd.Series, name: str) -> Column:
    """Read a column as numbers or as a factor, and refuse it by name if that would be a guess."""
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype) or dtype.kind == "b":
        return Column(read_factor(series))
    if dtype.kind != "O" and dtype.kind not in "US":
        return read_numbers(series, name)
    codes, distinct = _distinct(series)
    kind = pd.api.types.infer_dtype(distinct)
    if kind in ("date", "datetime", "period", "timedelta") or _written_dates(distinct):
        return read_numbers(series, name)
    if kind == "string" and (numbers := plain_numbers(distinct)) is not None:
        note = f"Text in column {name!r} was read as numbers."
        mark = "." if any("." in text for text in distinct) else None
        return Column(np.append(numbers, np.nan)[codes], mark, note)
    if kind == "boolean" or not _looks_numeric(codes, distinct):
        factor = _as_factor(codes, distinct)
        _check_spellings(factor, name)
        return Column(factor)
    for value in distinct:
        if isinstance(value, str) and _CODE.fullmatch(value):
            raise ValueError(
                f"Column {name!r} holds text such as {value!r}, which may be a code or a number. "
                "Wrap it in C() for a factor, or in number() for numbers."
            )
    return _as_numbers(codes, distinct, series.index, name, None)


def read_factor(series: Any) -> pd.Categorical:
    """Levels in their declared order, or else sorted. Blanks, "." and "#N/A" are missing."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        return series if isinstance(series, pd.Categorical) else pd.Categorical(series)
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iu":
        values = np.asarray(series)
        if len(values) and values.min() >= 0 and values.max() < 4 * len(values):  # no hashing
            present = np.bincount(values.astype(np.intp, copy=False)) > 0
            codes = (present.cumsum(dtype=np.min_scalar_type(-len(present) - 1)) - 1)[values]
            levels = np.flatnonzero(present)
        else:
            codes, levels = pd.factorize(values, sort=True)
        return pd.Categorical.from_codes(codes, pd.Index(levels), validate=False)
    return _as_factor(*_distinct(series))


def read_numbers(series: pd.Series, name: str, decimal: str | None = None) -> Column:
    """Read a column that must hold numbers. `decimal` settles the decimal mark of text."""
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ','; got {decimal!r}.")
    kind = series.dtype.kind
    if kind in "fiub":
        values = series.to_numpy(dtype=np.float64, na_value=np.nan)
        return number_column(values, name, bool(np.isfinite(values).all()))
    if kind == "c":
        raise ValueError(f"Column {name!r} holds complex numbers.")
    held = pd.api.types.infer_dtype(series)
    if held == "period":
        series, kind = pd.Series(pd.PeriodIndex(series).start_time), "M"
    codes, distinct = _distinct(series) if kind not in "Mm" else (None, [])
    if _written_dates(distinct):
        series, kind = pd.Series(_as_dates(distinct, name).take(codes, allow_fill=True)), "M"
    if kind == "M" or held in ("date", "datetime"):
        series = pd.to_datetime(series, utc=True) - pd.Timestamp(0, tz="UTC")
        return Column(_days(series), note=DATED.format(name), is_date=True)
    if kind == "m" or held == "timedelta":
        return Column(_days(pd.to_timedelta(series)), note=f"Column {name!r} is in days.")
    return _as_numbers(codes, distinct, series.index, name, decimal)


def number_column(values: Array, name: str, is_finite: bool) -> Column:
    """Stored numbers, which stay as they are even if they look like a spreadsheet's dates."""
    known: Any = values[~np.isnan(values)] if _DATE_NAME.search(name) else ()
    if not (len(known) and _SERIAL_DAYS[0] <= known.min() and known.max() <= _SERIAL_DAYS[1]):
        return Column(values, is_finite=is_finite)
    day = np.datetime64(int(known[0]) - _SERIAL_DAYS[0], "D")
    note = (
        f"Column {name!r} is used as numbers. If {known[0]:g} is a spreadsheet's {day}, they "
        "count days from 1899-12-30, and not from 1970-01-01 as dates do."
    )
    return Column(values, note=note, is_finite=is_finite)


def plain_numbers(texts: Sequence[str], decimal: str | None = None) -> Array | None:
    """The quick way to read ordinary numbers, "NA" and blanks; None if the texts need more care."""
    joined = "\n" + "\n".join(texts)
    if "_" in joined or re.search(r"\n0\d", joined) or joined.count("\n") != len(texts):
        return None
    if "." in joined and (decimal == "," or (not decimal and "," in fitting_marks(texts))):
        return None
    if decimal == ",":
        texts = joined[1:].replace(",", ".").split("\n")
    if "NA" in joined or "" in texts:
        texts = ["nan" if text in ("", "NA") else text for text in texts]
    try:
        numbers = np.fromiter(map(float, texts), np.float64, len(texts))
    except ValueError:
        return None
    return None if "." not in joined and (numbers > 2**53).any() else numbers  # long keys


def fitting_marks(texts: Sequence[str]) -> str:
    """The decimal marks under which each text is a number or missing."""
    return "".join(
        mark
        for mark, number in _NUMBER.items()
        if all(number.fullmatch(t.strip()) or t.strip().lower() in MISSING for t in texts)
    )


def check_not_identifier(column: Column, name: str) -> None:
    """Refuse a column that `.` swept in, if it names the rows instead of describing them."""
    if column.is_factor:
        counts = np.bincount(column.values.codes + 1)[1:]
        levels, rows = np.count_nonzero(counts), counts.sum()
        found = levels == rows > 3 or (levels > FEW_LEVELS and 2 * levels > rows)
        evidence = f"{levels} distinct values in {rows} rows"
    else:
        anywhere, unique = _ID_NAME.search(name), _ROW_NAME.fullmatch(name)
        if not (anywhere or unique):
            return
        values = column.values[~column.missing]
        found = (values == values.round()).all() and (
            bool(anywhere) or len(np.unique(values)) == len(values)
        )
        evidence = "whole numbers under such a name"
    if found:
        quoted = name if name.isidentifier() else f"`{name}`"
        raise ValueError(
            f"Column {name!r} looks like an identifier ({evidence}), and '.' would make it a "
            f"predictor. Write '. - {quoted}' to leave it out, or '. + {quoted}' to use it."
        )


def _days(spans: pd.Series) -> Array:
    return (spans / pd.Timedelta(days=1)).to_numpy(dtype=np.float64, na_value=np.nan)


def _distinct(series: Any) -> tuple[Any, list[Any]]:
    """Each row's position among the distinct values (-1 if missing), and those values, trimmed."""
    codes, distinct = pd.factorize(series)
    return codes, [tidy(v) if isinstance(v, str) else v for v in distinct.tolist()]


def tidy(text: str) -> str:
    """One spelling for texts that look the same."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")
    return text.strip()


def _check_spellings(factor: pd.Categorical, name: str) -> None:
    """Refuse levels that may be one: "north" is a slip for "North", but "aa" is not "AA"."""
    seen: dict[str, Any] = {}
    for level in factor.categories:
        words = unicodedata.normalize("NFKC", str(level)).casefold().rstrip(".,;").split()
        if (first := seen.setdefault(" ".join(words), level)) != level:
            raise ValueError(
                f"Column {name!r} has both {first!r} and {level!r}, which may be one level. "
                "Correct the data, or wrap the column in C() to keep them apart."
            )


def _spans_two_years(text: str) -> bool:
    """Whether it is a school year or a season, such as 2010-11."""
    years = re.fullmatch(r"(\d{4})[-/](\d\d)", text)
    return years is not None and (int(years[1]) + 1) % 100 == int(years[2])


def _written_dates(distinct: list[Any]) -> bool:
    """Whether most of the first values are dates, and some of them are text."""
    first = [v for v in distinct[:50] if str(v).lower() not in MISSING]
    dated = sum(bool(_DATE.fullmatch(str(v))) for v in first)
    if all(_spans_two_years(str(v)) for v in first):
        return False
    return 2 * dated > len(first) and pd.api.types.infer_dtype(distinct) in ("string", "mixed")


def _as_dates(distinct: list[Any], name: str) -> Any:
    """Text as dates, if every format that fits it all gives the same ones."""
    texts = pd.Series([None if str(v).lower() in MISSING else str(v) for v in distinct])
    tries = [pd.to_datetime(texts, format=f, errors="coerce", utc=True) for f in _DATE_FORMATS]
    fitting = [dates for dates in tries if dates.count() == texts.count()]
    if fitting and all(dates.equals(fitting[0]) for dates in fitting):
        return fitting[0].array
    if fitting:
        odd, problem = (fitting[0] != fitting[1]), "may have the day or the month first"
    else:
        odd, problem = max(tries, key=pd.Series.count).isna(), "is not in the format expected"
    raise ValueError(
        f"Column {name!r} holds dates, but {texts[odd].dropna().iloc[0]!r} {problem}. Write them "
        "as 2024-01-31, or wrap the column in C() if it is a factor."
        + f" {LABEL_ROWS}"
        * (texts[odd].dropna().index.tolist() == [0] and not fitting)
    )


def _as_factor(codes: Any, distinct: list[Any]) -> pd.Categorical:
    # 2.0 and 2 are one level, as a gap in a column of whole numbers turns them into floats.
    distinct = [int(v) if isinstance(v, float) and v.is_integer() else v for v in distinct]
    distinct = ["" if isinstance(v, str) and v in _NEVER_LEVELS else v for v in distinct]
    if all(str(v).lower() in TRUTHS for v in distinct if v != ""):
        distinct = [TRUTHS.get(str(v).lower(), "") for v in distinct]
    levels = sorted(set(distinct) - {""}, key=_level_order)
    position = {level: k for k, level in enumerate(levels)}
    recode = np.array([position.get(v, -1) for v in distinct] + [-1])
    return pd.Categorical.from_codes(recode[codes], pd.Index(levels, dtype=object))


def _level_order(level: Any) -> tuple[Any, ...]:
    """Numbers first, then text alphabetically whatever its case."""
    return (0, level) if isinstance(level, Number) else (1, str(level).casefold(), str(level))


def _looks_numeric(codes: Any, distinct: list[Any]) -> bool:
    """Whether at least half of the distinct values, or of the rows, are meant as numbers."""
    present = np.array([str(v).lower() not in MISSING for v in distinct], dtype=bool)
    # A few values such as "10mg" or "1st" are levels; many are measurements.
    many = len(distinct) > FEW_LEVELS
    numeric = present & np.array(
        [
            bool(_DECORATED.fullmatch(v) or (many and _WITH_UNIT.fullmatch(v)))
            if isinstance(v, str)
            else isinstance(v, Number)
            for v in distinct
        ],
        dtype=bool,
    )
    counts = np.bincount(codes + 1, minlength=len(distinct) + 1)[1:]
    return bool(2 * numeric.sum() >= present.sum() or 2 * counts @ numeric >= counts @ present)


def _as_numbers(
    codes: Any, distinct: list[Any], index: pd.Index, name: str, decimal: str | None
) -> Column:
    texts = [str(v) for v in distinct if not isinstance(v, Number)]
    written = [text for text in texts if text.lower() not in MISSING]
    misfits = {m: [t for t in written if not _NUMBER[m].fullmatch(t)] for m in decimal or ".,"}
    if all(misfits.values()):
        odd = min(misfits.values(), key=len)
        first = np.argmax(codes == list(map(str, distinct)).index(odd[0]))
        raise ValueError(
            f"Column {name!r} cannot be read as numbers because of {examples(odd)} (first in row "
            f"{index[first]}). Correct the data, or wrap the column in C() if it is a factor."
            + f" {LABEL_ROWS}"
            * bool(first == 0 and len(odd) == 1)
        )
    fitting = [mark for mark in misfits if not misfits[mark]]
    mark = fitting[0] if len(fitting) == 1 else _usual_mark(written, name)
    parsed = {text: float(text.translate(_PLAIN[mark or "."])) for text in written}
    numbers = [v if isinstance(v, Number) else parsed.get(str(v), np.nan) for v in distinct]
    values = np.array([*numbers, np.nan], dtype=np.float64)[codes]
    if not texts:
        return Column(values)
    how = " with a decimal comma" if mark == "," else ""
    gaps = [text for text in texts if text and text not in parsed]
    how += f", and {examples(gaps)} as missing" if gaps else ""
    return Column(values, mark, f"Text in column {name!r} was read as numbers{how}.")


def _usual_mark(texts: list[str], name: str) -> str | None:
    """The decimal mark of texts that are numbers under either; None if none has any mark."""
    marked = [text for text in texts if "." in text or "," in text]
    if not marked:
        return None
    # Every mark is followed by three digits. A point in every value is an ordinary "%.3f".
    if all("." in text for text in texts):
        return "."
    raise ValueError(
        f"Column {name!r} is ambiguous: the mark in {marked[0]!r} may separate decimals or "
        "thousands. Wrap the column in number(..., decimal=',') or number(..., decimal='.')."
    )
