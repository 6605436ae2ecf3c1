"""The classical path, against statsmodels and R."""

import io
import subprocess

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.stats.anova import anova_lm

import robustreg as rr
from robustreg.inference.covariance import Root

FORMULA = "y ~ a * b + x * b + z"


@pytest.fixture
def pair(frame):
    return rr.fit(FORMULA, frame, "ols"), smf.ols(FORMULA, frame).fit()


def test_coefficients(pair):
    ours, theirs = pair
    names = ours.params.index
    for name in ["params", "bse", "tvalues", "pvalues"]:
        assert_allclose(getattr(ours, name), getattr(theirs, name)[names], rtol=1e-8)
    assert_allclose(ours.cov, theirs.cov_params().loc[names, names], rtol=1e-8)
    assert_allclose(ours.conf_int(0.9), theirs.conf_int(0.1).loc[names])
    assert_allclose([ours.scale**2, ours.rsquared], [theirs.scale, theirs.rsquared])


@pytest.mark.parametrize(("interval", "prefix"), [("confidence", "mean"), ("prediction", "obs")])
def test_intervals(pair, frame, interval, prefix):
    ours, theirs = pair
    new = frame.iloc[:5].assign(x=9.0)
    expected = theirs.get_prediction(new).summary_frame()
    columns = ["mean", f"{prefix}_ci_lower", f"{prefix}_ci_upper"]
    assert_allclose(ours.predict(new, interval), expected[columns])


def test_type_two_anova(pair):
    ours, theirs = pair
    table = ours.anova()
    assert_allclose(table, anova_lm(theirs, typ=2).loc[table.index, ["df", "F", "PR(>F)"]])


@pytest.mark.parametrize(
    ("hypothesis", "spelt_out"),
    [
        ("x = z", "x = z"),
        ("2*x - z/2 = 1e-1, a[T.q] == 0", "2*x - z/2 = 0.1, a[T.q] = 0"),
        ("a", "a[T.q] = 0, a[T.r] = 0"),
        ("a[T.q] = a[T.r] = 0", "a[T.q] = 0, a[T.r] = 0"),
        (["a:b", "x:b[T.v] = -1"], "a[T.q]:b[T.v] = 0, a[T.r]:b[T.v] = 0, x:b[T.v] = -1"),
        ("x = 2, 2 * x = 4", "x = 2"),
        ("Intercept + 3 * (x - z) = 20", "Intercept + 3 * x - 3 * z = 20"),
        ([0, 1, -1, 0, 0, 0, 0, 0, 0], "a[T.q] = a[T.r]"),
    ],
)
def test_contrasts(pair, hypothesis, spelt_out):
    test, expected = pair[0].test(hypothesis), pair[1].f_test(spelt_out)
    assert_allclose([test.statistic, test.pvalue], [expected.fvalue, expected.pvalue], rtol=1e-7)
    assert test.df == (expected.df_num, expected.df_denom)


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("xx = 0", "Did you mean 'x'"),
        ("x * z = 1", "linear"),
        ("x = 1, x = 2", "contradict"),
        ("a = x", "whole term"),
        ("x = x", "constrains no"),
        ("x =", "empty"),
        ([1, 2], "9 finite numbers"),
    ],
)
def test_bad_hypotheses(pair, hypothesis, message):
    with pytest.raises(ValueError, match=message):
        pair[0].test(hypothesis)


def test_frequencies_count_as_rows(frame):
    w = np.arange(80) % 3
    repeated = rr.fit(FORMULA, frame.loc[frame.index.repeat(w)], "ols")
    assert_allclose(rr.fit(FORMULA, frame, "ols", frequencies=w).table(), repeated.table())


def test_predictors_far_from_zero_lose_no_precision(frame):
    near, far = frame, frame.assign(x=frame.x + 1e9)
    expected = rr.fit("y ~ x + z", near, "ols").predict(near, "confidence")
    assert_allclose(rr.fit("y ~ x + z", far, "ols").predict(far, "confidence"), expected, rtol=1e-6)


def test_aliased_columns(frame):
    frame["twice"] = 2 * frame.x
    result, plain = rr.fit("y ~ x + twice + z", frame, "ols"), rr.fit("y ~ x + z", frame, "ols")
    assert result.bse.isna().tolist() == [False, True, True, False]
    assert result.bse["z"] == pytest.approx(plain.bse["z"])
    assert result.test("x + 2 * twice").pvalue == pytest.approx(plain.pvalues["x"], rel=1e-9, abs=0)
    assert "do not determine the slopes of 'x', 'twice'" in result.summary().notes[0]
    with pytest.raises(ValueError, match="do not determine"):
        result.test("x")


@pytest.mark.r
@pytest.mark.parametrize(
    "formula",
    [
        "log(y) ~ a * x + b + poly(z, 2)",
        "y ~ ns(x, 3) + bs(z, df=5) + a / b",
        "y ~ x + I(2 * x) + z + I(x + z) + a",
    ],
)
def test_against_lm(frame, tmp_path, formula):
    frame.loc[3, "x"] = np.nan
    frame.to_csv(tmp_path / "data.csv", index=False)
    code = f"""library(splines); d <- read.csv("data.csv"); m <- lm({formula}, d)
    write.csv(anova(m)); cat("@")
    write.csv(predict(m, na.omit(d), interval="prediction")); cat("@"); write.csv(confint(m))"""
    run = subprocess.run(["Rscript", "-e", code], cwd=tmp_path, capture_output=True, check=True)
    anova, predicted, limits = (
        pd.read_csv(io.BytesIO(part), index_col=0) for part in run.stdout.split(b"@")
    )
    result = rr.fit(formula, frame, "ols")
    ours = result.anova(sequential=True).query("df > 0")
    assert_allclose(ours, anova.iloc[:-1][["Df", "F value", "Pr(>F)"]], rtol=1e-7)
    assert_allclose(result.predict(interval="prediction"), predicted, rtol=1e-8)
    assert_allclose(result.conf_int().loc["a[T.r]"], limits.loc["ar"], rtol=1e-8)


def test_intervals_with_hundreds_of_coefficients_equal_the_closed_form():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(700, 521))).add_prefix("x")
    result, X = rr.fit("x0 ~ .", data, "ols"), np.c_[np.ones(700), data.iloc[:, 1:]]
    se = result.scale * np.linalg.norm(np.linalg.qr(X)[0], axis=1)
    for rows in (slice(3), slice(None)):
        limits = result.predict(data[rows], "confidence")
        np.testing.assert_allclose(limits.upper - limits["mean"], 1.9733 * se[rows], rtol=1e-4)


def test_a_triangular_root_serves_as_the_symmetric_one_does():
    A, B = np.random.default_rng(0).normal(size=(2, 510, 600))
    V, root = A @ A.T, Root(A @ A.T)
    assert root.triangular
    np.testing.assert_allclose(root.around(np.eye(510)), V, atol=1e-9)
    np.testing.assert_allclose(root.around(B @ B.T), root.R @ B @ B.T @ root.R.T, atol=1e-6)
