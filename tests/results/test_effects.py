import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.neighbors import KNeighborsRegressor

import robustreg as rr
from robustreg.inference.tukey import tukey_multipliers, tukey_pvalues
from tests.results.emmeans_reference import CASES, STORED, data, live


@pytest.mark.parametrize("source", ["stored", pytest.param("live", marks=pytest.mark.r)])
@pytest.mark.parametrize("case", CASES)
def test_least_squares_equals_emmeans(case, source):
    formula, options, call, *_ = CASES[case]
    table = call(rr.fit(formula, data(), "ols", **options)).table
    answers = live() if source == "live" else json.loads(STORED.read_text())
    expected = np.reshape(answers[case], (5, len(table)))
    assert_allclose(table[["estimate", "se", "lower", "upper"]].T, expected[:4], 1e-6, 1e-7)
    if "pvalue" in table:
        assert_allclose(table.pvalue, expected[4], atol=1e-6)


@pytest.mark.parametrize(("k", "df"), [(3, 1.5), (6, 12), (150, 4000)])
def test_the_studentised_range_is_scipys(k, df):
    t, each = np.array([0.4, -2.5, 6.0]), np.full(3, df)
    tail = stats.studentized_range(k, df).sf
    assert_allclose(tukey_pvalues(t, k, each), tail(np.sqrt(2) * np.abs(t)), atol=1e-8)
    assert tail(np.sqrt(2) * tukey_multipliers(0.9, k, each)[0]) == pytest.approx(0.1, abs=1e-8)


FORMULAS = [
    "y ~ poly(x, 2) * a + z * b",
    "y ~ x * z * a + I(x * z^2) + log(x)",
    "y ~ C(a, Sum) * bs(x, df=4) + I(a == 'q'):z + I(z > 0)",
    "y ~ x:a + I(x^2) + offset(z) + offset(log(x) * z)",
]
METHODS = ["ols", "adaptive", "pcr", rr.SVR(kernel="rbf", C=3, epsilon=0.1, gamma=0.05)]


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("method", METHODS, ids=["ols", "adaptive", "pcr", "rbf"])
def test_effects_and_slopes_are_averages_of_predictions(frame, formula, method):
    frame["count"] = 1 + np.arange(len(frame)) % 3
    result = rr.fit(formula, frame, method, frequencies="count")

    def mean(**changes):
        return np.average(result.predict(frame.assign(**changes)), weights=frame["count"])

    table = result.effects("x", by="a", at=[2, 3.5]).table
    assert_allclose(table.estimate, [mean(x=x, a=a) for x, a in table.index], 1e-9)
    means = [mean(a=a) for a in "pqr"]
    assert_allclose(result.effects("a").table.estimate, means, 1e-9)
    slopes = result.slopes().table.estimate
    assert slopes["a: r - p"] == pytest.approx(means[2] - means[0])
    expected = (mean(x=frame.x + 1e-4) - mean(x=frame.x - 1e-4)) / 2e-4
    assert slopes["x"] == pytest.approx(expected, rel=1e-5)


def test_any_method_has_effects_and_says_why_it_has_no_intervals(frame):
    found = rr.fit("y ~ x + a", frame, KNeighborsRegressor()).contrasts("a")
    assert list(found.table.index) == ["p - q", "p - r", "q - r"]
    assert found.table.estimate.notna().all()
    assert found.table[["se", "pvalue", "lower", "upper"]].isna().all(axis=None)
    assert "not linear" in repr(found) and "Tukey" not in repr(found)


def test_the_slope_of_a_quadratic_has_its_closed_form(frame):
    frame["x"] += 2000  # as for years
    result = rr.fit("y ~ x + I(x^2) + z", frame, "ols", vcov="HC3")
    expected = result.test([[0, 1, 2 * frame.x.mean(), 0], [0, 0, 0, 1]]).table
    assert_allclose(result.slopes().table, expected, 1e-5)


@pytest.mark.parametrize("options", [{}, {"groups": np.arange(80) // 4}, {"time": np.arange(80)}])
@pytest.mark.parametrize("method", ["adaptive", "ridge"])
def test_plain_slopes_are_the_coefficients_in_the_fits_own_covariance(frame, method, options):
    result = rr.fit("y ~ a + x + z", frame, method, **options)
    assert_allclose(result.slopes(level=0.9).table, result.table(0.9)[1:], 1e-8, 1e-12)


def test_intervals_of_a_shrunken_fit_surround_the_unshrunken_value():
    data = rr.datasets.pollution()
    result = rr.fit("MORT ~ .", data)
    found = result.contrasts("HC", at=[0, 1, 2])
    table, slope = found.table, result.table().loc["HC"]
    assert abs(slope.estimate - slope.unshrunk) > 0.1 * slope.se
    assert_allclose(table.iloc[0][["estimate", "unshrunk"]], -slope[["estimate", "unshrunk"]])
    assert_allclose(table.lower + table.upper, 2 * table.unshrunk)
    assert repr(found).splitlines()[4].split()[1:3] == ["unshrunk", "se"]
    centres = found.plot().axes[0].lines[0].get_xdata()
    assert_allclose(centres, table.unshrunk)


def test_a_factor_that_is_absorbed_for_speed_has_the_same_means():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"g": rng.integers(0, 120, 900), "x": rng.normal(size=900)})
    data["y"] = data.x + data.g % 5 + rng.normal(size=900)
    result = rr.fit("y ~ x + C(g)", data, "ols")
    table = result.effects("g").table
    expected = result.predict({"g": table.index, "x": data.x.mean()}, "confidence")
    assert result.frame.absorbed
    assert_allclose(table[["estimate", "lower", "upper"]], expected)


def test_absorbed_clusters_leave_the_level_without_an_error_but_not_the_changes(frame):
    frame["firm"] = np.arange(80) // 4
    result = rr.fit("y ~ x + b | firm", frame, "ols", groups="firm")
    means = result.effects("b")
    assert means.table.se.isna().all() and "single clusters" in repr(means)
    assert_allclose(means.table.estimate, [result.predict(frame.assign(b=b)).mean() for b in "uv"])
    assert result.contrasts("b").table.se.item() == pytest.approx(result.bse["b[T.v]"])
    assert result.effects("x").plot().axes[0].get_title().endswith("band about the mean")


@pytest.mark.parametrize("method", ["ols", "adaptive", "svqr"])
def test_an_empty_cell_is_nan_with_the_reason(frame, method):
    options = {"quantile": 0.7} if method == "svqr" else {}
    result = rr.fit("y ~ a * b + x", frame.query("a != 'r' or b != 'v'"), method, **options)
    found = result.effects("a")
    assert list(found.table.estimate.isna()) == [False, False, True]
    assert "does not determine 'r'" in " ".join(found.notes)
    assert list(result.contrasts("a").table.estimate.isna()) == [False, True, True]
    assert found.plot().axes


def test_steps_have_contrasts_and_no_derivative(frame):
    frame["x"] = frame.x.round(1)
    result = rr.fit("y ~ I(x > 3) + I(x >= 2):z + z", frame, "ols")
    slopes = result.slopes().table.estimate
    assert slopes["I(x > 3): True - False"] == pytest.approx(result.params["I(x > 3)[T.True]"])
    assert "x" not in slopes
    for term in ("floor(x)", "ifelse(x > 3.01, 1, 0)"):
        assert rr.fit(f"y ~ {term}", frame, "ols").slopes().table.estimate.isna().all()
    assert rr.fit("y ~ log(x)", frame, "ols").effects("x", at=[-1, 1]).table.estimate.count() == 1


def test_grids_are_round_and_skip_remote_flagged_rows(frame):
    frame.loc[0, "x"] = 1e4
    found = rr.fit("y ~ x + z + a", frame).effects("x")
    assert list(found.table.index) == [k / 5 for k in range(6, 25)]
    assert "remote predictors (0)" in " ".join(rr.fit("y ~ x + z + a", frame).effects("a").notes)


def test_effects_follow_a_refit_and_not_later_edits_of_the_data(frame):
    result = rr.fit("y ~ log(x) * a", frame, "ols")
    expected = rr.fit("y ~ log(x) * a", frame[5:], "ols").slopes().table
    frame["x"] *= 2
    assert_allclose(result.refit(drop=range(5)).slopes().table, expected)
    found = json.loads(json.dumps(result.effects("a", at={"x": 2}).to_dict()))
    assert found["rows"][1]["at"] == {"a": "q", "x": 2}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.effects("xx"), "no predictor 'xx'. Did you mean 'x'"),
        (lambda r: r.effects("z"), "no predictor 'z'"),
        (lambda r: r.effects(None), "Name a predictor"),
        (lambda r: r.effects("a", at=["p", "s"]), "level 's', which the fit has not seen"),
        (lambda r: r.effects("x", at=[1, np.nan]), "none of them missing"),
        (lambda r: r.effects("x", at=["low"]), "cannot be read as numbers"),
        (lambda r: r.effects("a", by="a"), "both the term and in `by`"),
        (lambda r: r.effects("a", level=95), "level is the coverage"),
        (lambda r: r.contrasts("a", at="p"), "0 contrasts"),
        (lambda r: r.contrasts("x", at=range(1000)), "499,500 contrasts"),
        (lambda r: r.contrasts("a", adjust="holm"), "adjust must be"),
    ],
)
def test_bad_requests_are_named(frame, call, message):
    with pytest.raises(ValueError, match=message):
        call(rr.fit("y ~ x + a", frame, "ols"))


def test_rows_are_averaged_as_repaired_but_values_that_are_set_are_never_repaired():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(10, 1, (300, 1)) + rng.normal(0, 0.3, (300, 4)), None, [*"uvwx"])
    data["y"] = data.sum(axis=1) + data.x**2 / 10 + rng.normal(0, 0.3, 300)
    data.loc[:14, "x"] += 6
    result = rr.fit("y ~ u + v + w + poly(x, 2)", data)
    assert len(result.cells) >= 15
    mended = data.copy()
    for cell in result.cells.itertuples():
        mended.loc[cell.row, cell.column] = cell.expected
    means = result.fitted.mean() + result.params["u"] * (np.array([7, 13]) - mended.u.mean())
    assert_allclose(result.effects("u", at=[7, 13]).table.estimate, means)
    means = [result.predict(mended.assign(x=x), repair=False).mean() for x in (7, 13)]
    assert_allclose(result.effects("x", at=[7, 13]).table.estimate, means)
    above, below = (result.predict(mended.assign(x=mended.x + h), repair=False) for h in (1, -1))
    assert result.slopes("x").table.estimate.item() == pytest.approx((above - below).mean() / 2)


@pytest.mark.parametrize("terms", ["x * z * a * b", "poly(x, 2) * a * b + z"])
def test_slopes_within_levels_and_at_chosen_values(frame, terms):
    result = rr.fit(f"y ~ {terms}", frame, "ols")
    found = result.slopes(["x", "a"], by="b").table.estimate
    for b in "uv":
        expected = result.contrasts("a", at={"b": b}).table.estimate[:2]
        assert_allclose(found[b][["a: q - p", "a: r - p"]], -expected)
        above, below = (result.predict(frame.assign(b=b, x=frame.x + h)) for h in (1, -1))
        assert found[b, "x"] == pytest.approx((above - below).mean() / 2)
    tangents = result.slopes("x", at={"x": [2, 4]}).table.estimate
    means = result.effects("x", at=[1, 3, 5]).table.estimate
    assert_allclose(tangents, np.diff(means) / 2, 1e-6)
