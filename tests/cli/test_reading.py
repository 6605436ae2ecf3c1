import csv
import gzip
import re
import subprocess

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from robustreg import reading
from robustreg.data.frame import model_frame
from robustreg.reading import read_table


@pytest.fixture
def read(tmp_path):
    def read(text, saved_as="utf-8", **options):
        path = tmp_path / "data.csv"
        path.write_bytes(text.encode(saved_as))
        return read_table(path, **options)

    return read


def assert_same_fit_data(found, table):
    found, wanted = (model_frame("y ~ .", data) for data in (found, table))
    assert found.names == wanted.names
    assert list(found.labels) == list(wanted.labels)
    assert_array_equal(found.data.X, wanted.data.X)
    assert_array_equal(found.data.y, wanted.data.y)


def text_of(table, **options):
    return table.to_csv(index=False, lineterminator="\n", **options)


def european(value):
    return f"{value:,}".translate(str.maketrans(",.", ".,"))


def aligned(table):
    rows = [table.columns, *table.itertuples(index=False)]
    cells = [[f'"{cell}"' if " " in str(cell) else cell for cell in row] for row in rows]
    return "".join("".join(f"{cell:>15}" for cell in row) + "\n" for row in cells)


SAVED = {
    "plain": text_of,
    "byte-order mark": lambda t: "\ufeff" + text_of(t),
    "windows": lambda t: text_of(t).replace("\n", "\r\n"),
    "tabs": lambda t: text_of(t, sep="\t"),
    "decimal commas": lambda t: text_of(t, sep=";", decimal=","),
    "thousands points": lambda t: text_of(t, sep=";", float_format=european),
    "quoted": lambda t: text_of(t, quoting=csv.QUOTE_ALL),
    "spaces": lambda t: text_of(t).replace(",", ", "),
    "title": lambda t: "Incomes, 2024\n\n" + text_of(t, sep=";"),
    "group names": lambda t: ",Money,,\n" + text_of(t),
    "blank rows": lambda t: text_of(t).replace("\n", "\n\n  \n,,,\n", 3),
    "trailing separator": lambda t: text_of(t).replace("\n", ",\n"),
    "footnote": lambda t: text_of(t) + "\nSource: the census\n",
    "total": lambda t: text_of(t) + "Total,1,2,3\n",
    "bare sums": lambda t: text_of(t) + ",{},{},{}\n".format(*t.iloc[:, 1:].sum()),
    "row names of R": lambda t: t.to_csv(quoting=csv.QUOTE_NONNUMERIC),
    "aligned": lambda t: aligned(t),
    "aligned, with comments": lambda t: (
        "# Incomes, 2024\n" + aligned(t).replace("\n", " # a, b\n", 2)
    ),
    "aligned, with a title": lambda t: "Incomes\n\n" + aligned(t),
    "aligned, single quotes": lambda t: aligned(t).replace('"', "'"),
    "aligned, decimal commas": lambda t: aligned(t).replace(".", ","),
    "runs of tabs": lambda t: re.sub("  +", lambda m: "\t" * (1 + len(m[0]) % 3), aligned(t)),
    "accents of macOS": lambda t: text_of(t).replace("ü", "u\u0308", 2),
}


@pytest.mark.parametrize("form", SAVED)
def test_text_files_as_people_save_them(read, table, form):
    assert_same_fit_data(read(SAVED[form](table)), table)


def test_what_was_left_out_is_noted(read, table):
    notes = read("Incomes\n" + text_of(table) + "Total,1,2,3\nSource: census\n").attrs["notes"]
    assert [any(word in note for note in notes) for word in ("row 2", "Total", "census")] == [1] * 3


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_asked_for(read, table, encoding):
    with pytest.raises(ValueError, match=f"not UTF-8.*{encoding}"):
        read(text_of(table), encoding)
    assert_same_fit_data(read(text_of(table), encoding, encoding=encoding), table)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows of data"),
        ("x,y\n", "no rows of data"),
        ("x,y\n4,2,5\n1,3,5\n7,4,25\n", "row 2 has 3 cells"),
        ("x,y,z\n1,2,3\n4,5\n6,7,8\n", "row 3 has 2 cells"),
        ("x,y,z\n1,2,3\n4,5,6\n4,5,6,7\n6,7,8\n", "row 4 has 4 cells"),
        ('g,x\n"a",1\n"b,2\nc,3\nd",4\n"e",5\n"f",6\n"g",7\n"h",8\n', "joins 3 lines|row 3"),
    ],
)
def test_broken_files_are_refused(read, text, message):
    with pytest.raises(ValueError, match=f"data.csv.*({message})"):
        read(text)


def test_odd_rows_are_not_taken_for_comments_or_quotes(read):
    found = read("name,x\n't Hart,1\n#2,2\nJones',3\n5\" pipe,4\n")
    assert found.name.tolist() == ["'t Hart", "#2", "Jones'", '5" pipe']


@pytest.mark.parametrize("names", [(1, 2, 3), ("Audi", "Fiat", "Saab")])
def test_a_header_without_a_cell_for_the_row_names(read, names):
    frame = read('"x" "y"\n' + "".join(f'"{name}" {k} 0.5\n' for k, name in enumerate(names)))
    assert frame.to_dict("index") == {name: {"x": k, "y": 0.5} for k, name in enumerate(names)}


def test_one_column(read):
    assert read("x\n-1.5\n2.25\n-3\n").x.tolist() == [-1.5, 2.25, -3]
    assert read("x\n2020-01-02\n").x.tolist() == ["2020-01-02"]
    assert read("x\nOslo\nLa Paz\nRome\n").x.tolist() == ["Oslo", "La Paz", "Rome"]
    assert read("net income\n1.5\n2\n")["net income"].tolist() == [1.5, 2]
    assert read("x\nOslo\nLa Paz\n", separator=",").x.tolist() == ["Oslo", "La Paz"]


def test_a_name_is_neither_a_pattern_nor_an_address(tmp_path):
    (tmp_path / "a[1].csv").write_text("x,y\n1,2\n")
    (tmp_path / "a1.csv").write_text("x,y\n3,4\n")
    assert read_table(tmp_path / "a[1].csv").x.tolist() == [1]
    for name in (tmp_path / "a*.csv", (tmp_path / "a1.csv").as_uri()):
        with pytest.raises(ValueError, match="no file"):
            read_table(name)


def test_other_columns_settle_a_doubtful_mark(read):
    assert read("x;y\n1.234;0,5\n5.678;2,25\n").x.tolist() == [1234, 5678]
    assert read("x;y\n1.234;0.5\n999;2.25\n").x.tolist() == [1.234, 999]
    with pytest.raises(ValueError, match="'x' is ambiguous"):
        model_frame("y ~ x", read("x;y\n1.234;5\n999;2\n"))


def test_codes_stay_text(read):
    found = read("zip,week,y\n02134,2020_01,1\n10001,2020_02,2\n")
    assert found.iloc[0].tolist() == ["02134", "2020_01", 1]
    assert read("key,y\n12345678901234567890,1\n12345678901234567891,2\n").key.is_unique


def test_missing_values(read):
    text = "g,x\nNA,1\nEU,-999\nEU,\nAS,4\n"
    assert read(text).isna().sum().tolist() == [1, 1]
    assert read(text, missing=["-999"]).isna().sum().tolist() == [0, 2]


def test_text_far_down_a_column_of_numbers(read, monkeypatch):
    monkeypatch.setattr(reading, "_BLOCK_CELLS", 1)
    rows = "".join(f"{k}.5,{k % 7}\n" for k in range(500))
    design = model_frame("y ~ x", read(f"x,y\n{rows}n/a,1\n"))
    assert_array_equal(design.data.X[:, 0], np.arange(500) + 0.5)
    with pytest.raises(ValueError, match="'oops'.*row 501"):
        model_frame("y ~ x", read(f"x,y\n{rows}oops,1\n"))


@settings(max_examples=40, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.integers(0, 10**6), st.integers(2, 12), st.sampled_from([",.", ";.", ";,", "\t.", "\t,"]))
def test_numbers_come_back_exactly(read, seed, n, marks):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n, 3)) * 10.0 ** rng.integers(-8, 8, 3), None, [*"abc"])
    assert_array_equal(read(text_of(table, sep=marks[0], decimal=marks[1])), table)


def test_workbook(tmp_path, table):
    path = tmp_path / "book.XLSX"
    with path.open("wb") as file, pd.ExcelWriter(file, engine="openpyxl") as book:
        pd.DataFrame({"Read me": ["Nothing here"]}).to_excel(book, sheet_name="About", index=False)
        table.to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=1)
        book.sheets["Data"]["A1"] = "Incomes"
        table.head(7).to_excel(book, sheet_name="Few", index=False)
    assert_same_fit_data(read_table(path), table)
    assert len(read_table(path, sheet="Few")) == 7
    with pytest.raises(ValueError, match="no sheet 'data'.*'Data'"):
        read_table(path, sheet="data")
    path.write_text("x,y\n1,2\n")
    with pytest.raises(ValueError, match="not a readable workbook"):
        read_table(path)


def test_hidden_sheets_are_passed_over(tmp_path, table):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        table.head(7).to_excel(book, sheet_name="Old", index=False)
        table.to_excel(book, sheet_name="Data", index=False)
        book.sheets["Old"].sheet_state = "hidden"
    assert len(read_table(path)) == 30 and len(read_table(path, sheet="Old")) == 7


def test_rows_of_labels_are_refused_with_the_option_that_skips_them(read, table):
    text = text_of(table).replace("\n", "\nPlace,Income in euros,Rate,Score\n", 1)
    with pytest.raises(ValueError, match="'Income in euros'.*row 1.*label_rows=1"):
        model_frame("y ~ .", read(text))
    with pytest.raises(ValueError, match="row 2 has 2 cells.*label_rows=1"):
        read(text_of(table).replace("\n", "\nPlace,Euros\n", 1))
    assert_same_fit_data(read(text, label_rows=1), table)


def test_a_table_without_a_header(read):
    assert read("1 2.5\n3 4\n", header=False).to_dict("list") == {"V1": [1, 3], "V2": [2.5, 4]}


def test_short_rows_may_lack_text_but_numbers_only_on_request(read):
    found = read("x,y,remark\n1,2,odd\n3,4\n5,6\n")
    assert found.y.tolist() == [2, 4, 6] and "3, 4" in found.attrs["notes"][0]
    with pytest.raises(ValueError, match="row 3 has 2 cells.*fill=True"):
        read("x,y,z\n1,2,3\n4,5\n6,7,8\n")
    assert read("x,y,z\n1,2,3\n4,5\n6,7,8\n", fill=True).z.isna().tolist() == [False, True, False]


def test_a_first_quote_far_down(read):
    names = ["plain"] * 25_000 + ["Smith, J.", 'say "hi"']
    assert read(text_of(pd.DataFrame({"name": names, "x": 1.5}))).name.tolist() == names


def test_compressed_text(tmp_path, table):
    (path := tmp_path / "data.csv.gz").write_bytes(packed := gzip.compress(text_of(table).encode()))
    assert_same_fit_data(read_table(path), table)
    path.write_bytes(packed[:200])
    with pytest.raises(ValueError, match="Cannot read.*ended before"):
        read_table(path)


@pytest.mark.r
def test_whatever_r_writes_comes_back(tmp_path, table):
    table.loc[3, "city"], table.loc[4, "rate"] = 'O\'Hare "#1", IL', np.nan
    table.to_csv(tmp_path / "source", index=False)
    writers = {
        "table": "write.table(d, f)",
        "commas": "write.table(d, f, sep=',')",
        "tabs": "write.table(d, f, sep='\\t', col.names=NA)",
        "no names": "write.table(d, f, row.names=FALSE, dec=',')",
        "csv": "write.csv(d, f)",
        "csv2": "write.csv2(d, f, row.names=FALSE, na='')",
        "packed.xz": "write.table(d, xzfile(f))",
    }
    code = "; ".join(f"f <- '{name}'; {call}" for name, call in writers.items())
    start = "invisible(Sys.setlocale(locale='C.UTF-8')); d <- read.csv('source', check.names=FALSE)"
    subprocess.run(["Rscript", "-e", f"{start}; {code}"], cwd=tmp_path, check=True)
    for name in writers:
        assert_same_fit_data(read_table(tmp_path / name), table)


def test_the_command_line_takes_the_layout_options(run, table):
    expected = run("fit", "data.csv", "y ~ rate", "-m", "ols")
    with open("data.dat", "w", encoding="utf-8") as file:
        file.write(aligned(table).replace("\n", "\nPlace Euros Percent Points\n", 1))
    assert "--label-rows 1" in run("fit", "data.dat", "y ~ rate")[2]
    assert run("fit", "data.dat", "y ~ rate", "-m", "ols", "--label-rows", "1") == expected
    assert run("diagnose", "data.dat", "V4 ~ V3", "--no-header", "--skip", "2")[0] == 0


def test_a_name_in_another_case_is_used_if_only_one_column_matches(table):
    upper = table.rename(columns=str.upper)
    assert model_frame("y ~ . - city - `net income`", upper).names == ["RATE"]
    assert_array_equal(model_frame("y ~ I(2 * rate)", upper).data.X[:, 0], 2 * table.rate)
    with pytest.raises(ValueError, match="names 'rate', which is not in the data"):
        model_frame("y ~ rate", upper.assign(Rate=1.0))


def test_months_are_a_trend_as_dates_are(read):
    months = pd.period_range("2022-01", periods=24, freq="M")
    data = pd.DataFrame({"month": months, "y": np.arange(24.0)})
    days = (months.start_time - pd.Timestamp(0)).days
    for form in (data, data.astype({"month": object}), read(text_of(data))):
        assert_array_equal(model_frame("y ~ month", form).data.X.T, [days])
        assert len(model_frame("y ~ C(month)", form).names) == 23


def test_days_from_different_origins_are_not_mixed(read):
    dated = read("date,y\n2024-01-05,1\n2024-01-15,3\n2024-02-01,4\n")
    serial = read("date,y\n45296,1\n45306,3\n45323,4\n")
    assert "45296 is a spreadsheet's 2024-01-05" in model_frame("y ~ date", serial).notes[0]
    for old, new, held in ((dated, serial, "numbers"), (serial, dated, "dates")):
        frame = model_frame("y ~ date", old)
        assert_array_equal(frame.encode(old).data.X, frame.data.X)
        assert not frame.encode({"date": np.nan}).complete.any()
        with pytest.raises(ValueError, match=f"'date' holds {held}, but the fit had"):
            frame.encode(new)
