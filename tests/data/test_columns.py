from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import robustreg as rr
from robustreg.data.columns import read_column
from robustreg.data.frame import model_frame

nan = np.nan


def read(values, dtype=object):
    return read_column(pd.Series(values, dtype=dtype), "v")


@pytest.mark.parametrize(
    ("texts", "numbers"),
    [
        (["1,5", "2,25", "3"], [1.5, 2.25, 3]),
        (["1,234.5", "12", "-7.25"], [1234.5, 12, -7.25]),
        (["1.234,5", "1.000.000", "8"], [1234.5, 1e6, 8]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["1 234,5", "2\xa0000", "3'000"], [1234.5, 2000, 3000]),
        ([" 1.5 ", "n/a", "", "NA", None, "-", "1e-3"], [1.5, nan, nan, nan, nan, nan, 1e-3]),
        (["1.250", "3.125"], [1.25, 3.125]),
        (["−2", "+3", ".5"], [-2, 3, 0.5]),
        ([1.234, "2,5", Decimal("0.5")], [1.234, 2.5, 0.5]),
    ],
)
def test_unambiguous_text_is_read_as_numbers(texts, numbers):
    np.testing.assert_array_equal(read(texts).values, numbers)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["1,234", "5,678", "12"], "ambiguous"),
        (["1.234", "999"], "ambiguous"),
        (["1,5", "2.5"], "cannot be read"),
        (["1.5", "2.5", "3.5", "broken"], "'broken'"),
        (["<0.1", "0.4", "0.7"], "'<0.1'"),
        (["12%", "15%"], "'12%'"),
        (["$1,200.00", "$5.00"], "cannot be read"),
        ([f"{k} kg" for k in range(20)], "'0 kg'"),
        (["02134", "10001"], "code or a number"),
    ],
)
def test_doubtful_text_is_refused_by_name(texts, message):
    with pytest.raises(ValueError, match=f"Column 'v'.*{message}"):
        read(texts)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=6), st.booleans())
def test_money_survives_either_convention(cents, european):
    marks = str.maketrans(",.", ".,") if european else {}
    texts = [f"{value / 100:,.2f}".translate(marks) for value in cents]
    np.testing.assert_array_equal(read(texts).values, np.array(cents) / 100)


@pytest.mark.parametrize(
    ("texts", "levels"),
    [
        (["EU", "NA", "None", "", None], ["EU", "NA", "None"]),
        (["b", "a ", "a", "C"], ["a", "b", "C"]),
        (["1st", "2nd", "3rd"], ["1st", "2nd", "3rd"]),
        (["18-24", "25-34", "65+"], ["18-24", "25-34", "65+"]),
    ],
)
@pytest.mark.parametrize("dtype", [object, "string"])
def test_words_are_levels(texts, levels, dtype):
    assert list(read(texts, dtype).values.categories) == levels


def test_formula_settles_a_doubtful_column():
    data = {"y": [1, 2, 4], "v": ["1,234", "5,678", "12"]}
    assert model_frame("y ~ number(v, decimal='.')", data).data.X[:, 0].tolist() == [1234, 5678, 12]
    assert model_frame("y ~ number(v, ',')", data).data.X[:, 0].tolist() == [1.234, 5.678, 12]
    assert model_frame("y ~ C(v)", data).data.X.shape == (3, 2)


def test_new_rows_keep_the_decimal_mark_of_the_training_rows():
    design = model_frame("y ~ v", {"y": [1, 2, 4], "v": ["1,5", "2,5", "4"]})
    assert design.encode({"v": ["1,234"]}).data.X.item() == 1.234
    assert "decimal comma" in design.notes[0]


def test_dates_are_days():
    dates = pd.to_datetime(["1970-01-02", "1970-01-11", None])
    assert model_frame("y ~ t", {"y": [1, 2, 3], "t": dates}).data.X.ravel().tolist() == [1, 10]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("name", [f"unit {k}" for k in range(80)]),
        ("id", range(1000, 1080)),
        ("patientID", np.arange(80) // 4),
        ("Unnamed: 0", range(80)),
    ],
)
def test_dot_does_not_sweep_in_an_identifier(frame, name, values):
    frame[name] = values
    with pytest.raises(ValueError, match=f"{name}' looks like an identifier"):
        model_frame("y ~ .", frame)
    assert len(model_frame(f"y ~ . - `{name}`", frame).names) == 5
    assert name in model_frame(f"y ~ . + `{name}`", frame).coding.terms


@pytest.mark.parametrize("name", ["year", "acid", "HUMID", "time"])
def test_counting_predictors_are_not_identifiers(frame, name):
    assert name in model_frame("y ~ .", frame.assign(**{name: range(80)})).names


@pytest.mark.parametrize(
    "texts",
    [
        ["1970-01-31", "1970-02-01", "n/a"],
        ["31/01/1970", "01/02/1970", ""],
        ["1/31/1970", "2/1/1970", None],
        ["31.01.1970", "01.02.1970", "NA"],
        ["31 Jan 1970", "1 Feb 1970", "-"],
    ],
)
def test_written_dates_are_days(texts):
    np.testing.assert_array_equal(read(texts).values, [30, 31, nan])


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["01/01/2024", "01/02/2024"], "'01/02/2024' may have the day or the month first"),
        (["2024-01-01", "2024-01-02", "soon"], "'soon'"),
        (["1.5-", "2.5-", "3.5"], "'1.5-'"),
        ([f"USD {k}.50" for k in range(20)], "'USD 0.50'"),
    ],
)
def test_doubtful_dates_and_amounts_do_not_become_factors(texts, message):
    with pytest.raises(ValueError, match=f"Column 'v'.*{message}"):
        read(texts)


def test_spellings_of_one_level():
    assert list(read(["TRUE", "false", "True"]).values.categories) == [False, True]
    assert len(read(["São Paulo", "Sa\u0303o\xa0Paulo"]).values.categories) == 1
    assert len(read(["A", "A+", "A-"]).values.categories) == 3


@pytest.mark.parametrize("slip", ["north  east", "North East.", "\uff2eorth East"])
def test_levels_that_may_be_one_are_refused_unless_declared(slip):
    data = {"y": [1.0, 2, 4, 3], "site": ["North East", slip, "South", "South"]}
    with pytest.raises(ValueError, match="'site' has both .* may be one level"):
        model_frame("y ~ site", data)
    assert len(model_frame("y ~ C(site)", data).names) == 2


def test_text_in_a_comparison_is_read_like_the_column():
    data = {"y": [1, 2, 4], "b": ["TRUE", "FALSE", "TRUE"], "v": ["1", "2", "3"]}
    assert model_frame("y ~ I(b == 'TRUE')", data).data.X.ravel().tolist() == [1, 0, 1]
    with pytest.raises(ValueError, match="compares numbers with the text '2'"):
        model_frame("y ~ I(v == '2')", data)


@pytest.mark.parametrize("first", [1998, 2008, 2011])
def test_school_years_are_levels_and_not_months(first):
    years = [f"{year}-{(year + 1) % 100:02}" for year in range(first, first + 4)]
    data = pd.DataFrame({"year": years * 2, "y": [1.0, 5, 2, 7, 3, 7, 4, 9]})
    assert rr.fit("y ~ year", data, "ols").params.to_numpy() == pytest.approx([2, 4, 1, 6])
