"""A formula gives `lm`'s model or a clear refusal."""

import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robustreg as rr
from robustreg.data.coding import Coding
from robustreg.data.frame import model_frame
from tests.data.generated import by_lm, sample, verdict, verdicts

REFUSALS = ("'^' crosses terms", "has no variable", "is ambiguous", "strictly between")


@pytest.mark.r
@pytest.mark.parametrize("seed", range(4))
def test_generated_formulas(seed):
    outcomes = verdicts(seed)
    wrong = [
        (text, outcome)
        for text, outcome in outcomes
        if ":" in outcome and not any(reason in outcome for reason in REFUSALS)
    ]
    assert wrong == []
    assert sum(outcome == "same" for _, outcome in outcomes) >= 0.85 * len(outcomes)


@pytest.mark.r
@pytest.mark.parametrize("gaps", [[], ["y", "t", "a"]])
def test_formulas_that_a_python_reading_would_get_wrong(gaps):
    sides = ["x %in% a", "a + b:x %in% a", "a * x %in% b", "(1 + x):a", "(a + b) / x", "I(2*x%%2)"]
    sides += ["ns(x, 3):a", "0 + ns(x, 3)", "bs(t, df=7)", "ns(t, 4)", "ns(x, 1)", "bs(x, knots=2)"]
    sides += ["C(factor(k), contr.poly(4))", "cut(x, 4)", "I(x * !f)", "I(k + k %in% 1:2)"]
    sides += [". + offset(z)", "ifelse(f, 0, t)", "I(a %in% 'p')", "I(t > 1 | f)", "0 + scale(t)"]
    sides += ["I(factor(k) == '2')", "ifelse(t > 3, 'c', ifelse(x > 2, 'b', 'a'))"]
    sides += ["splines::ns(x, knots=seq(2, 4, by=0.5))"]
    formulas = [f"y ~ {side}" for side in sides]
    data, new = sample(np.random.default_rng(0), gaps)
    answers = zip(formulas, by_lm(formulas, data, new), strict=True)
    outcomes = {text: verdict(text, data, new, expected) for text, expected in answers}
    assert outcomes == dict.fromkeys(formulas, "same")


@pytest.mark.r
def test_splines_and_bands_have_the_coefficients_of_lm(tmp_path):
    formula = "perf ~ ns(cach, 4) + bs(chmin, 6) + poly(mmax, 2) + cut(syct, 3)"
    code = f"library(splines); write.csv(coef(lm({formula}, MASS::cpus)), 'lm.csv')"
    subprocess.run(["Rscript", "-e", code], cwd=tmp_path, check=True, capture_output=True)
    expected = pd.read_csv(tmp_path / "lm.csv", index_col=0)["x"]
    params = rr.fit(formula, rr.datasets.cpus(), "ols").params
    assert_allclose(params, expected, rtol=1e-8)
    assert params.index[-1].replace("[T.", "").removesuffix("]") == expected.index[-1]


@pytest.mark.parametrize(
    ("side", "message"),
    [
        ("x:z + x:a", r"'x:a' is ambiguous.*Add '\+ x'"),
        ("a:x + a:b", r"'a:b' is ambiguous.*Add '\+ a'"),
        ("log(x)^2", "write it inside I"),
        ("x + offset(poly(z, 1))", "single column"),
        ("ifelse(z > 0, 'up', 1)", "text is not a number"),
        ("1 * x", "has no variable"),
        ("x - offset(z)", "must be added"),
        ("I(1 < x < 2)", "not a valid expression"),
        ("I(x * c(1, 2))", "shapes"),
        ("poly(x, z)", "degree must be one whole number"),
        ("poly(round(x / 4), 3)", "needs more than 3 distinct values"),
        ("ns(x, knots=9)", "strictly between"),
        ("ns(x, 1e9)", "df must be one whole number"),
        ("bs(x, deg=2)", "the arguments of bs are x, df, knots, degree, intercept, Boundary.knots"),
        ("C(a, contr.poly(4))", "for 4 levels, but there are 3"),
        ("C(a, poly, 1)", "the arguments of C are"),
        ("cut(x, c(2, 3))", "undefined in the rows"),
        ("cut(x, c(0, 9, 9))", "must be distinct"),
        ("as.numeric(dose)", "positions of the levels"),
    ],
)
def test_refusals_name_their_cause(frame, side, message):
    frame["dose"] = pd.Categorical(np.resize([10, 20, 50], len(frame)))
    with pytest.raises(ValueError, match=message):
        model_frame(f"y ~ {side}", frame)


@pytest.mark.parametrize("missing", ["drop", "impute"])
def test_the_default_fit_keeps_rows_whose_gap_the_formula_bridges(frame, missing):
    frame["hours"] = frame.x.where(frame.b == "v")
    frame["worked"] = frame.hours.fillna(0)
    bridged = rr.fit("y ~ z + a + ifelse(is.na(hours), 0, hours)", frame, missing=missing)
    plain = rr.fit("y ~ z + a + worked", frame, missing=missing)
    assert_allclose(bridged.params, plain.params)
    assert_allclose(bridged.predict(frame), plain.predict(frame))
    assert_allclose(bridged.slopes().table["estimate"], plain.slopes().table["estimate"])
    curve = bridged.effects("ifelse(is.na(hours), 0, hours)").table
    assert_allclose(curve, plain.effects("worked").table)
    assert_allclose(bridged.refit(drop=[0]).params, plain.refit(drop=[0]).params)


def test_rows_of_frequency_0_teach_a_spline_nothing(frame):
    counts = (frame.x > 2).astype(int)
    counted = rr.fit("y ~ ns(x, 3)", frame, "ols", frequencies=counts)
    assert_allclose(counted.params, rr.fit("y ~ ns(x, 3)", frame[frame.x > 2], "ols").params)


@pytest.mark.parametrize(("name", "unit"), [("x", 1e160), ("y", 1e160), ("x", 1e-170)])
@pytest.mark.parametrize("call", [rr.fit, rr.diagnose, rr.detect_outliers])
def test_a_column_that_cannot_be_squared_is_refused_at_once(frame, call, name, unit):
    with pytest.raises(ValueError, match=f"'{name}' has values near .* rescale it"):
        call("y ~ x + z", frame.assign(**{name: frame[name] * unit}))


def test_one_huge_value_is_only_an_outlier(frame):
    frame.loc[3, "x"] = 1e160
    assert 3 in rr.fit("y ~ x + z", frame, cells=False).outliers


def test_the_integer_na_of_r_is_missing(frame):
    frame["k"] = np.r_[-(2**31), np.arange(79) % 3].astype(np.int32)
    assert [list(model_frame(f"y ~ {k}", frame).dropped) for k in ("k", "C(k)")] == [[0], [0]]


@pytest.mark.parametrize("side", ["x + C(k)", "x:C(k)"])
def test_too_many_levels_for_detect_outliers_are_refused_before_any_matrix(side, monkeypatch):
    monkeypatch.delattr(Coding, "matrix")
    data = {"y": np.ones(50_000), "x": np.arange(50_000), "k": np.arange(50_000) % 4000}
    with pytest.raises(ValueError, match="at most 1,000 predictors"):
        rr.detect_outliers(f"y ~ {side}", data)
