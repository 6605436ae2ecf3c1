import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression

import robustreg as rr

ROBUST = ["adaptive", "svr", "eqsvr", "pcrsvr", "pfcrsvr", "rhntsvr", "huber"]


def test_default_is_the_adaptive_estimator(frame):
    result = rr.fit("y ~ x + z", frame)
    estimator = rr.AdaptiveRegressor().fit(frame[["x", "z"]], frame.y)
    assert_allclose(result.params, [estimator.intercept_, *estimator.coef_])
    assert_allclose(result.estimator.predict(result.data.X), result.fitted)
    assert_allclose(result.fitted + result.residuals, frame.y)


@pytest.mark.parametrize("method", ROBUST)
def test_outliers_carry_the_callers_labels(frame, method):
    frame.index = [f"row {k}" for k in range(80)]
    frame.loc["row 2", "x"] = np.nan
    frame.loc[["row 5", "row 70"], "y"] += 40
    result = rr.fit("y ~ . + x:b", frame, method)
    assert {"row 5", "row 70"} <= set(result.outliers)
    assert len(result.outliers) <= 4
    assert result.weights["row 5"] <= (0.05 if method == "huber" else 0)  # Huber's never reach 0
    assert "1 (row 2)" in str(result)


@pytest.mark.parametrize("method", ["adaptive", "huber", "eqsvr", "rhntsvr", "pcrsvr"])
def test_exact_fit_is_named_and_has_no_standard_errors(method):
    x = np.arange(1.0, 17)
    result = rr.fit("y ~ x", pd.DataFrame({"x": x, "y": [*x[:-1], 1000]}, range(1, 17)), method)
    assert_allclose(result.params, [0, 1], atol=1e-6)
    assert list(result.outliers) == [16]
    assert "Exact fit: it passes through 15 of the 16 rows" in str(result)
    assert result.bse.isna().all()
    assert result.bootstrap(10).conf_int().isna().all(axis=None)


@pytest.mark.parametrize("method", ["adaptive", "ols", "pcrsvr"])
@pytest.mark.parametrize("case", ["constant y", "constant x", "two rows", "wide"])
def test_degenerate_data_have_a_summary(frame, method, case):
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 30))).add_prefix("x")
    data = {
        "constant y": frame.assign(y=0.1),
        "constant x": frame[["y"]].assign(x=3),
        "two rows": frame[["x", "y"]].iloc[:2],
        "wide": wide.rename(columns={"x0": "y"}),
    }[case]
    result = rr.fit("y ~ .", data, method)
    assert "Intercept" in str(result)
    assert np.isfinite(result.params).all()
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["nobs"] == len(data)


@pytest.mark.parametrize("keep", [[], [0, 3], list(range(10))])
def test_kept_rows_count_in_full_and_other_flagged_rows_not_at_all(keep):
    data = rr.datasets.hbk()
    refit = rr.fit("Y ~ .", data, shrink=False).refit(keep=keep)
    expected = smf.ols("Y ~ X1 + X2 + X3", data.loc[[*keep, *range(10, 75)]]).fit()
    assert_allclose(refit.params, expected.params, atol=1e-7)
    assert refit.scale == pytest.approx(expected.scale**0.5) and refit.has_intervals


def test_refit(frame):
    result = rr.fit("y ~ x + a", frame, "ridge")
    rest = frame.a != "p"
    expected = rr.fit("y ~ x + a", frame[rest], "ridge").params
    for refit in [
        result.refit(drop=frame.index[~rest]),
        result.refit(drop=~rest[::-1]),
        result.refit(drop=~rest.to_numpy()),
    ]:
        pd.testing.assert_series_equal(refit.params, expected)
    assert result.refit(drop=[]).nobs == 80
    with pytest.raises(ValueError, match="level 'p'"):
        refit.predict(frame)
    with pytest.raises(ValueError, match="no rows labelled 80"):
        result.refit(drop=[80])


def test_refit_with_repeated_labels_drops_only_the_flagged_rows(frame):
    frame.loc[4, "y"] += 50
    result = rr.fit("y ~ .", frame.set_axis(frame.index // 2))
    assert result.refit(drop=result.outliers).nobs == 80 - len(result.outliers) < 80
    with pytest.raises(ValueError, match="share one of these labels"):
        result.refit(drop=[2])


def test_prediction_matches_columns_by_name_and_keeps_incomplete_rows(frame):
    result = pickle.loads(pickle.dumps(rr.fit("y ~ poly(x, 2) + C(a, Sum)", frame, "ols")))
    new = frame.loc[[9, 4, 7], ["a", "x"]].assign(extra="ignored")
    new.loc[4, "a"] = None
    table = result.predict(new, interval="prediction")
    assert list(table.index) == [9, 4, 7]
    assert table.loc[4].isna().all()
    assert_allclose(table["mean"][[9, 7]], result.fitted[[9, 7]])
    assert result.predict(frame.loc[9]).item() == pytest.approx(result.fitted[9])
    assert result.predict(frame.iloc[:0], "confidence").empty
    with pytest.raises(ValueError, match="no column 'x'. Did you mean 'X'"):
        result.predict({"X": 1, "a": "p"})
    with pytest.raises(ValueError, match="such as 0.95"):
        result.conf_int(0.05)


@pytest.mark.parametrize("contaminated", [False, True])
def test_kernel_prediction_intervals_cover(contaminated):
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, 4400)
    data = pd.DataFrame({"x": x, "y": np.sin(2 * x) + 0.2 * rng.normal(size=4400)})
    data.loc[:39, "y"] += 5 * contaminated
    result = rr.fit("y ~ x", data[:400], "svr", kernel="rbf", gamma=3.0, C=3.0, epsilon=0.1)
    table, y = result.predict(data[400:], interval="prediction", level=0.9), data.y[400:]
    assert y.between(table.lower, table.upper).mean() == pytest.approx(0.9, abs=0.04)
    for ask in [lambda: result.params, result.anova, lambda: result.predict(data, "confidence")]:
        with pytest.raises(ValueError, match="not linear"):
            ask()
    assert result.to_dict()["coefficients"] is None


def test_foreign_method_gets_no_unmeasured_intervals(frame):
    result = rr.fit("y ~ x", frame[:12], LinearRegression())
    assert "bootstrap()" in result.summary().notes[0]
    with pytest.raises(ValueError, match="no standard errors"):
        result.conf_int()
    with pytest.raises(ValueError, match="needs 19 rows"):
        result.predict(interval="prediction")


@pytest.mark.parametrize("method", ["adaptive", "pcrsvr"])
def test_tests_intervals_and_covariance_agree(frame, method):
    result = rr.fit("y ~ .", frame, method)
    assert_allclose(result.bse**2, np.diag(result.cov))
    assert result.anova().pvalue["z"] == pytest.approx(result.pvalues["z"], rel=1e-9, abs=0)
    assert result.anova().F["a"] == pytest.approx(result.test("a").statistic)
    assert result.test(f"x = {result.conf_int().lower['x']:.17g}").pvalue == pytest.approx(0.05)
    if method == "adaptive":  # its means are bounded around the shrunken fit, unlike coefficients
        result = rr.fit("y ~ .", frame, shrink=False)
    origin = result.predict({"x": 0, "z": 0, "a": "p", "b": "u"}, "confidence")
    assert_allclose(origin.iloc[0, 1:], result.conf_int().loc["Intercept"])


def test_names_stay_text_in_every_format(frame):
    frame["a"] = frame.a.replace("q", "q<script>alert(1)</script>")
    frame = frame.rename(columns={"y": r"\input{x} 5% <i>"})
    summary = rr.fit(r"`\input{x} 5% <i>` ~ a", frame, "ols").summary()
    assert "<script>" not in summary.to_html()
    assert "<i>" not in summary.to_html()
    assert "&lt;script&gt;" in summary._repr_html_()
    assert r"\input" not in summary.to_latex()
    assert r"5\%" in summary.to_latex()
    assert r"\<script\>" in summary.to_markdown()


def test_distances_keep_labels_and_gaps(frame):
    result = rr.fit("y ~ x + z", frame, "pcr", n_components=1)
    new = pd.DataFrame({"x": [2, np.nan, 50], "z": 0.0}, index=list("abc"))
    table = result.distances(new)
    assert table.loc["b"].isna().all()
    assert (table.loc["c"] > 10 * table.loc["a"]).all()
    assert result.plot("residuals").axes[0].get_xlabel()


@pytest.mark.parametrize(
    ("method", "kernel", "p"), [("eqsvr", "rbf", 30), ("svr", "rbf", 15), ("tsvr", "linear", 100)]
)
def test_a_fit_that_can_interpolate_is_not_called_exact(method, kernel, p):
    flagged = 0
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(40, p)) + rng.normal(size=(40, 1))
        data = pd.DataFrame(X).add_prefix("x").assign(y=X[:, :3].sum(1) + rng.normal(size=40))
        result = rr.fit("y ~ .", data, method, kernel=kernel)
        assert result.scale > 0.7 and "held out" in str(result)
        flagged += len(result.outliers)
    assert flagged <= 3


def test_fitted_components_count_every_predictor():
    data = rr.datasets.pollution()
    edf = [rr.fit("MORT ~ .", data, method, n_components=1).edf for method in ("pcr", "pfcr")]
    assert edf == [2, 16]


@pytest.mark.parametrize("method", ["adaptive", "pcrsvr"])
def test_a_fill_value_does_not_make_the_fit_look_exact(method):
    rng = np.random.default_rng(0)
    x = rng.normal(size=100)
    y = np.r_[1e20, (x + rng.normal(size=100))[1:]]
    result = rr.fit("y ~ x", {"x": x, "y": y}, method)
    assert 0 in result.outliers and result.scale == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_fractional_weights_are_precisions(frame, unit):
    w = unit * np.random.default_rng(0).uniform(0.1, 2, len(frame))
    result = rr.fit("y ~ x + z", frame, "ols", weights=w)
    np.testing.assert_allclose(result.bse, smf.wls("y ~ x + z", frame, weights=w).fit().bse)
    assert "relative weights" in str(result)


def test_a_dot_in_a_factor_is_missing(frame):
    result = rr.fit("y ~ h", frame.assign(h=np.resize(["a", "b", "."], len(frame))), "ols")
    assert len(result.params) == 2 and list(result.dropped) == list(frame.index[2::3])


def test_gamma_without_a_kernel_is_refused(frame):
    with pytest.raises(ValueError, match="kernel='rbf'"):
        rr.fit("y ~ x", frame, "svr", gamma=1)
