"""Summaries and tables of several fits need no editing."""

import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from numpy.testing import assert_allclose

import robustreg as rr
from tests.report.test_tables import cells


def printed(result, **options):
    return next(iter(result.summary(**options).printed.values()))


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ("b * x", ["Intercept", "b: v", "x", "b: v × x"]),
        ("0 + a", ["a: p", "a: q", "a: r"]),
        ("C(a, ref='r')", ["Intercept", "a: p", "a: q"]),
        ("C(a, Sum)", ["Intercept", "a: p (vs mean)", "a: q (vs mean)"]),
        ("C(a, Poly)", ["Intercept", "a: linear", "a: quadratic"]),
        ("I(x > 3) + I(z^2) + log(x)", ["Intercept", "x > 3", "z^2", "log(x)"]),
        ("poly(x, 2) | a", ["poly(x, 2): degree 1", "poly(x, 2): degree 2"]),
        ("odd:x", ["Intercept", "odd: T.]:[ × x", "odd: x[1] × x"]),
        ("x + I(x)", ["Intercept", "x", "I(x)"]),
    ],
)
def test_names_are_readable(frame, terms, names):
    frame["odd"] = frame.b.map({"u": "T.]:[", "v": "x[1]"})
    assert list(printed(rr.fit(f"y ~ {terms}", frame, "ols")).index) == names


def test_programs_keep_their_labels_and_readers_get_none_of_them(frame):
    result = rr.fit("y ~ a + x", frame, "ols")
    summary, labels = result.summary(), ["Intercept", "a[T.q]", "a[T.r]", "x"]
    assert list(result.params.index) == list(result.to_dict()["coefficients"]) == labels
    assert list(next(iter(summary.tables.values())).index) == labels
    for text in (summary.to_text(), summary.to_latex(), summary.to_html(), summary.to_markdown()):
        assert "a: q" in text and "T.q" not in text and "Baseline level: a = p." in text
        assert not re.search(r"\de-\d|times10", text)


def test_an_estimate_its_error_and_its_limits_share_their_decimals(frame):
    summary = rr.fit("y ~ x + I(z * 1000)", frame, "ols").summary()
    rows = cells(re.findall("<table>.*?</table>", summary.to_html(), re.DOTALL)[1])[1:]
    places = [{len(row[k].partition(".")[2]) for k in (1, 2, 5, 6)} for row in rows]
    assert places == [{4}, {4}, {5}]


def test_many_dummies_are_folded_away():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.arange(900) % 300, "x": rng.normal(size=900)})
    result = rr.fit("y ~ C(g) + x", data.assign(y=rng.normal(size=900)), "ols")
    assert list(printed(result).index) == ["Intercept", "x"]
    assert "the 299 coefficients of g" in repr(result)
    assert len(printed(result, fold=False)) == 301
    assert rr.table([result]).cells.loc["g", "(1)"] == "yes"


def test_a_wide_summary_is_short_and_takes_memory_like_x():
    X = np.random.default_rng(0).normal(size=(40, 6000))
    data = pd.DataFrame(X).add_prefix("nm").assign(age=X[:, 0] ** 2, y=9 * X[:, 77])
    result = rr.fit("y ~ .", data, rr.PCR(n_components=30))
    tracemalloc.start()
    text = repr(result)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15 * X.nbytes and len(text.splitlines()) < 45
    assert {"age", "nm77"} < set(printed(result).index) and "nm0 to nm5999" in text


def test_notes_on_least_squares_and_binary_responses(frame):
    hbk = rr.datasets.hbk()
    assert "stayed in the fit" in repr(rr.fit("Y ~ .", hbk, "ols"))
    assert "stayed in the fit" not in repr(rr.fit("Y ~ .", hbk))
    assert "not logistic" in repr(rr.fit("I(y > 16) ~ x", frame, "ols"))
    assert "not logistic" not in repr(rr.fit("y ~ x", frame, "ols"))


@pytest.fixture
def fits(frame):
    return {
        "small": rr.fit("y ~ x + a", frame, "ols"),
        "full": rr.fit("y ~ x + z | a", frame, "ols"),
    }


def test_fits_stand_side_by_side(fits):
    found = rr.table(fits).cells
    assert list(found.index[:10:2]) == ["Intercept", "x", "a: q", "a: r", "z"]
    small = fits["small"].table()
    shown = found["small"].iloc[:8].str.strip("()*").astype(float)
    assert_allclose(shown, small[["estimate", "se"]].to_numpy().ravel(), atol=5e-4)
    stars = (small.pvalue.to_numpy()[:, None] < [0.05, 0.01, 0.001]).sum(axis=1)
    assert list(found["small"].iloc[:8:2].str.count(r"\*")) == list(stars)
    assert found.loc["z", "small"] == found.loc["Intercept", "full"] == ""
    assert list(found.loc["a"]) == ["", "yes"] and list(found.loc["Rows"]) == ["80", "80"]


def test_rows_can_be_chosen_and_renamed_and_show_intervals(fits):
    options = {"keep": ["a", "x"], "rename": {"a": "Arm", "x": "Dose"}, "stars": False}
    found = rr.table(fits, show="interval", level=0.9, **options)
    assert list(found.cells.index[:6:2]) == ["Arm: q", "Arm: r", "Dose"]
    limits = [float(text) for text in found.cells["full"].iloc[5].strip("[]").split(",")]
    assert_allclose(limits, fits["full"].conf_int(0.9).loc["x"], atol=5e-4)
    assert "*" not in repr(found) and "90% confidence" in repr(found)


def test_errors_stand_under_the_value_that_they_belong_to():
    data = rr.datasets.pollution()
    result, kernel = rr.fit("MORT ~ .", data), rr.fit("MORT ~ .", data, "lssvr", kernel="rbf")
    found = rr.table({"default": result, "kernel": kernel})
    assert_allclose(found.estimates.loc["default", "estimate"], result.table()["unshrunk"])
    assert found.notes[-2].startswith("Unshrunken") and found.notes[-2].endswith(": default.")
    assert found.notes[-1] == "Not linear, so no coefficients: kernel."


def test_a_fit_to_intervals_has_a_column_without_errors():
    result = rr.fit("y ~ x1", rr.datasets.uncertain_example1())
    found = rr.table({"intervals": result})
    assert_allclose(found.cells["intervals"].iloc[:2].astype(float), result.params, rtol=0.01)
    assert found.notes == ["No standard errors: intervals."]


def test_every_format_holds_the_same_text(frame):
    name = r"<b>50% & $x_1$ \input{a} *|*"
    result = rr.fit("y ~ a + x", frame.assign(a=frame.a.replace("q", name)), "ols")
    found = rr.table({name: result})
    expected = [["", name], *map(list, found.cells.itertuples())]
    for markup in (found.to_html(), MarkdownIt().enable("table").render(found.to_markdown())):
        assert cells(re.search("<table>.*</table>", markup, re.DOTALL)[0]) == expected
        assert "<b>" not in markup
    latex = found.to_latex(caption=name, label="tab:fits_1")
    assert r"\input" not in latex and r"\label{tab:fits_1}" in latex
    assert latex.count(r"50\%") == 3  # the caption, the heading and the baseline


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fits: rr.table({}), "at least one fit"),
        (lambda fits: rr.table({"a": 1}), "must be a result of fit"),
        (lambda fits: rr.table(fits, keep=["xx"]), "Did you mean 'x'"),
        (lambda fits: rr.table(fits, rename={"w": "W"}), "rename has 'w'"),
        (lambda fits: rr.table(fits, show="ci"), "show must be"),
        (lambda fits: rr.table(fits).to_latex(label=r"a}\input{b"), "A label may hold"),
    ],
)
def test_bad_tables_are_refused(fits, call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(fits)
