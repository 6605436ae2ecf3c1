from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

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
        "a  0.12345     1",
        "b  1        22.3",
    ]
