"""Default intervals cover, and reduce to the classical ones where those are right."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import robustreg as rr
from benchmarks.adaptive_coverage import frame, inside, score_result
from benchmarks.adaptive_power import trial
from robustreg.adaptive.fitting import fit_rows
from robustreg.data.model import ModelData
from robustreg.simulation.designs.linear import draw_collinear


@pytest.mark.parametrize("share", [0, 0.15])
@pytest.mark.parametrize("slopes", ["top", "random", "sparse", "last"])
def test_coverage(slopes, share):
    """The bounds are 92% less two standard errors for what has one trial a draw."""
    scores = []
    for seed in range(80):
        rng = np.random.default_rng(seed)
        draw = draw_collinear(rng, 80, 8, 0.9, share, slopes=slopes, outliers="shift", n_test=20)
        result = rr.fit("y ~ .", frame(draw.X, y=draw.y))
        scores.append(score_result(result, draw, draw.y_test + rng.normal(size=20)))
    covered = pd.DataFrame(scores).mean()
    assert covered[["slopes", "mean", "new response"]].min() >= 0.92
    assert covered[["largest slope", "intercept"]].min() >= 0.86
    assert covered["new responses"] < 4.6  # 3.92 if the plane and the SD were known


def test_a_large_clean_sample_gives_the_classical_intervals():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 3)) + rng.normal(size=(5000, 1))
    y = X @ [1, -2, 3] + rng.normal(size=5000)
    result, classical = rr.fit("y ~ .", frame(X, y=y)), sm.OLS(y, sm.add_constant(X)).fit()
    assert_allclose(result.bse, classical.bse, rtol=0.06)
    expected = classical.get_prediction(sm.add_constant(X[:5])).conf_int(obs=True)
    assert_allclose(result.predict(frame(X[:5]), "prediction").iloc[:, 1:], expected, atol=0.03)


def test_a_biased_method_has_intervals_that_reach_the_truth():
    draw = draw_collinear(np.random.default_rng(0), 400, 5, 0.8, slopes="sparse")
    result = rr.fit("y ~ .", frame(draw.X, y=draw.y), "pcr", n_components=1)
    assert np.abs(result.params.iloc[1:] - draw.coef).max() > 1
    assert inside(result.conf_int(), np.r_[0, draw.coef]).all()


@pytest.mark.parametrize("method", ["adaptive", "ridge"])
def test_a_null_slope_does_not_borrow_significance_from_its_neighbours(method):
    pvalues = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(100, 1)) + 0.3 * rng.normal(size=(100, 10))
        y = X[:, 1:].sum(axis=1) / 4 + rng.normal(size=100)
        pvalues.append(rr.fit("y ~ .", frame(X, y=y), method).pvalues["x0"])
    assert np.less(pvalues, 0.05).mean() <= 0.09


def test_default_tests_are_those_of_the_unshrunken_fit():
    data = rr.datasets.pollution()
    default, plain = rr.fit("MORT ~ .", data), rr.fit("MORT ~ .", data, shrink=False)
    table = default.table()
    assert_allclose(table.unshrunk, plain.params)
    assert_allclose(default.pvalues, plain.pvalues)
    assert_allclose(default.anova(sequential=True), plain.anova(sequential=True))
    hypothesis = "HC = NOX, NONW = 3"
    assert default.test(hypothesis).pvalue == pytest.approx(plain.test(hypothesis).pvalue)
    assert table.estimate.NONW < 0.8 * table.unshrunk.NONW and table.lower.NONW > 0
    assert "unshrunk" in str(default.summary()) and "unshrunk" not in str(plain.summary())


@pytest.mark.parametrize(("effect", "least", "most"), [(0, 0.0, 0.08), (3, 0.75, 1.0)])
def test_size_and_power(effect, least, most):
    """Least squares on the good rows alone has a power of 0.84 at 3 standard errors."""
    rejected = []
    for seed in range(200):
        X, y = trial(np.random.default_rng(seed), (100, 8, 0.9), "top", 0.1, effect)
        table = rr.fit("y ~ .", frame(X, y=y)).table()
        assert_allclose((table.lower + table.upper) / 2, table.unshrunk)
        rejected.append(table.pvalue.iloc[-1] < 0.05)
    assert least <= np.mean(rejected) <= most


def test_skewed_errors_without_a_tail_do_not_widen_the_intercept():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    y = 1.0 * (rng.random(2000) < 0.25 + 0.05 * x)
    expected = sm.OLS(y, sm.add_constant(x)).fit(cov_type="HC1").bse
    assert_allclose(rr.fit("y ~ x", {"x": x, "y": y}).bse, expected, rtol=0.1)


def test_a_summary_does_not_solve_again(monkeypatch):
    result = rr.fit("MORT ~ .", rr.datasets.pollution())
    monkeypatch.delattr("robustreg.adaptive.fitting.solve")
    assert result.has_intervals and "NONW" in str(result.summary())


def test_intervals_follow_unequal_variances():
    rng = np.random.default_rng(0)
    x, level = rng.uniform(1, 10, 4000), np.arange(4000) % 2
    data = pd.DataFrame({"x": x, "level": level})
    data["y"] = 2 * x + level + 0.3 * x * (1 + 3 * level) * rng.normal(size=4000)
    limits = rr.fit("y ~ .", data[:1000]).predict(data, "prediction")
    covered = pd.Series(inside(limits, data.y)).groupby([x > 5.5, level]).mean()
    assert covered.between(0.92, 0.985).all()


def test_new_errors_include_a_long_tail_but_not_a_separate_group():
    rng = np.random.default_rng(0)
    x, skewed = rng.normal(size=5000), rng.lognormal(size=5000)
    limits = rr.fit("y ~ x", {"x": x, "y": x + skewed}).predict({"x": [0]}, "prediction")
    assert np.mean(skewed > limits.upper[0]) < 0.045
    mixed = rng.normal(size=5000) + 5.5 * (np.arange(5000) < 1000)
    limits = rr.fit("y ~ x", {"x": x, "y": x + mixed}).predict({"x": [0]}, "prediction")
    assert limits.lower[0] > -2.5 and limits.upper[0] < 2.5


def test_with_more_columns_than_rows_only_new_responses_have_intervals():
    covered = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        draw = draw_collinear(rng, 50, 80, 0.8, 0.1, slopes="random", n_test=50)
        result = rr.fit("y ~ .", frame(draw.X, y=draw.y))
        assert not result.has_intervals
        limits = result.predict(frame(draw.X_test), "prediction")
        covered.append(inside(limits, draw.y_test + rng.normal(size=50)))
    assert np.mean(covered) >= 0.92


@pytest.mark.parametrize("outliers", [0, 10])
def test_kernel_prediction_intervals_cover(outliers):
    covered = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        x = rng.uniform(-3, 3, 300)
        data = pd.DataFrame({"x": x, "y": np.sin(2 * x) + 0.2 * rng.normal(size=300)})
        data.loc[: outliers - 1, "y"] += 6
        limits = rr.fit("y ~ x", data[:100], "svr", kernel="rbf").predict(data[100:], "prediction")
        covered.append(inside(limits, data.y[100:]))
        assert (limits.upper - limits.lower).max() < 2
    assert np.mean(covered) >= 0.92


def test_scores_are_in_the_callers_order_and_linearise_the_fit():
    draw = draw_collinear(np.random.default_rng(0), 60, 4, 0.9, 0.1)
    rows = np.r_[np.arange(60)[::-1], 3, 3]
    data = ModelData(draw.X[rows], draw.y[rows], 1.0 + np.arange(62) % 3)
    scores = fit_rows(data).scores()
    weighted = np.sqrt(scores.weights)[:, None] * np.c_[np.ones(62), data.X - scores.origin]
    assert_allclose(scores.design, weighted @ scores.bread, atol=1e-10)
    assert_allclose((scores.design.T * data.frequencies) @ scores.design, np.eye(5), atol=1e-10)
    assert_allclose((data.frequencies * scores.residuals) @ scores.design, 0, atol=1e-10)


def rare_level(rng):
    return np.c_[np.arange(400) < 2, rng.normal(size=400)], rng.normal(size=400)


def noisy_at_both_ends(rng):
    X = rng.normal(size=(100, 2))
    return X, X[:, 1] + rng.normal(size=100) * (0.3 + np.abs(X[:, 0]))


@pytest.mark.parametrize("make", [rare_level, noisy_at_both_ends])
def test_a_null_slope_keeps_its_size_where_a_sandwich_is_unreliable(make):
    samples = (make(np.random.default_rng(seed)) for seed in range(300))
    pvalues = [rr.fit("y ~ .", frame(X, y=y)).pvalues["x0"] for X, y in samples]
    assert np.less(pvalues, 0.05).mean() <= 0.09
