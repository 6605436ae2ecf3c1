import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

from robustreg.report.numbers import format_numbers
from robustreg.report.tables import format_value, to_html, to_latex, to_markdown, to_text

LABELS = ["<script>x</script>", "a|b", "*a* _b_ `c`", "[a](b)", "R&amp;D", "a_b", "c:\\", "~~a~~"]


def cells(markup):
    rows = ElementTree.fromstring(markup).iter("tr")
    return [[cell.text or "" for cell in row] for row in rows]


def test_html_and_markdown_read_back_as_typed():
    frame = pd.DataFrame(dict.fromkeys(LABELS, LABELS), index=LABELS)
    expected = [["", *LABELS], *([label] * (len(LABELS) + 1) for label in LABELS)]
    assert cells(to_html(frame)) == expected
    parser = MarkdownIt().enable(["table", "strikethrough"])
    assert cells(parser.render(to_markdown(frame))) == expected


def test_latex_escapes_every_special_character():
    frame = pd.DataFrame({"a": [r"\input{x} 5% & $_#^~"]}, index=["[1]"])
    row = to_latex(frame).splitlines()[4]
    assert row == (
        r"{[}1] & \textbackslash{}input\{x\} 5\% \& \$\_\#\textasciicircum{}\textasciitilde{} \\"
    )


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (1.23456, "1.235"),
        (9999.7, "10000"),
        (123456.7, "123457"),
        (-0.0, "0"),
        (1.5e-9, "1.5e-09"),
        (np.inf, "inf"),
        (np.nan, ""),
        (pd.NA, ""),
        (10**12, "1000000000000"),
        (True, "True"),
        ("two\nlines", "two lines"),
    ],
)
def test_values(value, text):
    assert format_value(value) == text


def test_text_aligns_numbers_right_and_shows_every_index_level():
    frame = pd.DataFrame({"g": ["a", "b"], "rho": [0.12345, 1.0], "x": [1.0, 22.26]})
    assert to_text(frame.set_index(["g", "rho"]), digits=3).splitlines() == [
        "g  rho         x",
        "----------------",
        "a  0.12345   1.0",
        "b  1        22.3",
    ]


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([-39.91967, 0.71564, 1.29529, -0.15212], ["-39.920", "0.716", "1.295", "-0.152"]),
        ([100.0, 2000.0, np.nan, -0.0], ["100", "2000", "", "0"]),
        ([0.5, 0.25, 1.0], ["0.50", "0.25", "1.00"]),
        ([12.341, 56.789, 0.00036], ["12.34", "56.79", "0.00036"]),
        ([0.12341, 0.5, 0.3, 12345678.9], ["0.1234", "0.5000", "0.3000", "12345679"]),
        ([1.5, -2e-12, np.inf], ["1.5", "-2e-12", "inf"]),
        ([], []),
    ],
)
def test_a_column_shares_its_decimals(values, texts):
    assert format_numbers(values) == texts


@pytest.mark.parametrize("digits", [2, 3, 4, 8])
def test_any_column_lines_up_and_keeps_its_digits(digits):
    rng = np.random.default_rng(digits)
    for spread in np.repeat([0.3, 1, 4], 20):
        values = rng.normal(size=6) * 10 ** rng.normal(0, spread, 6)
        lines = to_text(pd.DataFrame({"x": values}), digits, index=False).splitlines()[2:]
        np.testing.assert_allclose(np.float64(lines), values, 5 / 10 ** max(digits - 2, 2))
        assert len({re.match(r" *-?\d+", line).end() for line in lines}) == 1


@pytest.mark.parametrize("name", ["pvalue", "p_value"])
def test_pvalues_have_a_floor(name):
    frame = pd.DataFrame({name: [0.0, 1.55e-95, 0.00099, 0.001, 0.0432, 1.0, np.nan]})
    shown = [row[0] for row in cells(to_html(frame, index=False))[1:]]
    assert shown == ["< 0.001"] * 3 + ["0.001", "0.043", "1.000", ""]


def test_numbers_in_text_line_up_on_the_point():
    frame = pd.DataFrame({"a": ["-1.20**", "(0.31)", "", "1,200", "yes", "2e-09"]})
    assert to_text(frame, index=False, rules=[3]).splitlines()[2:] == [
        "   -1.20**",
        "   (0.31)",
        "",
        "----------",
        "1,200",
        "    yes",
        "    2e-09",
    ]
    lines = to_latex(frame[:4], index=False, rules=[3]).splitlines()[4:9]
    assert [line.removesuffix(r"\\").strip() for line in lines] == [
        r"$-$1.20$^{**}$\phantom{)}",
        r"(0.31)\phantom{$^{**}$}",
        "",
        r"\midrule",
        r"1,200\phantom{.00$^{**}$)}",
    ]
    assert r"2${}\times10^{-9}$" in to_latex(frame)
