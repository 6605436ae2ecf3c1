"""Weights, clusters, series and ANOVA: tests keep their size, and bad input is named."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.stats.anova import anova_lm

import robustreg as rr
from benchmarks.inference_designs import CASES, one_strong_slope, two_factors
from robustreg.inference import series
from robustreg.inference.clusters import clustered
from robustreg.simulation.designs.dependent import draw_serial


def frames(draw, share, count):
    return (draw(np.random.default_rng(seed), share) for seed in range(count))


@pytest.mark.parametrize(
    "name",
    ["20 clusters of 15", "panel of 20 firms", "series of 200, correlation 0.7", "60 group means"],
)
def test_default_intervals_cover(name):
    """The bound is 95% less three standard errors."""
    case = CASES[name]
    fits = (rr.fit(case.formula, d, **case.options) for d in frames(case.draw, 0.1, 100))
    limits = np.array([fit.conf_int().loc[["x", "z"]] for fit in fits])
    assert np.mean((limits[..., 0] <= [1, 0]) & (limits[..., 1] >= [1, 0])) >= 0.9


@pytest.mark.parametrize("method", ["ridge", "pcr", "mm"])
def test_other_methods_allow_for_clusters(method):
    data = next(frames(CASES["30 clusters of 15"].draw, 0, 1))
    result = rr.fit("y ~ x + z", data, method, groups="g")
    assert_allclose(result.bse, rr.fit("y ~ x + z", data, "ols", groups="g").bse, rtol=0.25)
    assert "clustered (CR2), 30 clusters" in str(result)


@pytest.mark.parametrize("crossover", [False, True])
def test_anova_keeps_its_size(crossover):
    formula, draws = (
        "y ~ a * b" if crossover else "y ~ a + b",
        frames(partial(two_factors, crossover=crossover), 0, 150),
    )
    assert (
        np.mean([rr.fit(formula, d).anova(not crossover).pvalue["a"] < 0.05 for d in draws]) <= 0.09
    )


@pytest.mark.parametrize("sequential", [False, True])
def test_weighted_anova_is_the_classical_one(frame, sequential):
    w, formula = np.arange(80) % 5 + 1, "y ~ a * b + x + a:x"
    expected = anova_lm(smf.wls(formula, frame, weights=w).fit(), typ=2)
    if sequential:
        formula, terms = "y ~ a + b + x", ["1", "a", "a + b", "a + b + x"]
        expected = anova_lm(*(smf.wls(f"y ~ {each}", frame, weights=w).fit() for each in terms))[1:]
        expected["F"] = (
            expected.ss_diff / expected.df_diff / (expected.ssr / expected.df_resid).iloc[-1]
        )
        expected.index = list("abx")
    found = rr.fit(formula, frame, "ols", weights=w).anova(sequential)
    assert_allclose(found.F, expected.F[found.index])


def test_anova_does_not_depend_on_the_coding_under_any_covariance(frame):
    fits = (
        rr.fit(f"y ~ {a} * b + x", frame, "ols", groups=np.arange(80) // 4)
        for a in ("a", "C(a, Sum)")
    )
    assert_allclose(*(fit.anova() for fit in fits))


def test_joint_degrees_of_freedom_match_the_variance_of_the_estimate():
    """Brute force: the estimate's entries, whitened, have the total variance q (q + 1) / df."""
    rng, g = np.random.default_rng(0), np.arange(12).repeat(np.arange(12) + 2)
    data = pd.DataFrame(rng.lognormal(size=(len(g), 3)), columns=list("xzy"))
    errors = rr.fit("y ~ x + z", data, "ols", groups=g).analysis.errors
    scores, D = errors.scores, errors.scores.design
    estimates = []
    for e in rng.normal(size=(1500, len(g))):
        scores.residuals = e - D @ (e @ D)
        estimates.append(clustered(scores, errors.data, None, "CR2", None)[1][1:, 1:])
    assert_allclose(np.mean(estimates, axis=0), np.eye(2), atol=0.06)
    df = errors.kind.moments(np.eye(3)[None, 1:])[0][0]
    assert np.var(estimates, axis=0).sum() == pytest.approx(6 / df, rel=0.15)


def test_what_one_cluster_determines_has_no_standard_error(frame):
    frame["g"] = np.arange(80) // 8
    frame["treated"] = 1.0 * (frame.g == 0)
    result = rr.fit("y ~ x + treated", frame, "ols", groups="g")
    assert list(result.bse.isna()) == [False, False, True]
    assert "single clusters" in str(result) and "only 10 clusters" in " ".join(
        result.summary().notes
    )
    assert result.predict(interval="prediction").notna().all(axis=None)
    assert np.isnan(rr.fit("y ~ x + C(g)", frame, "ols", groups="g").anova().F["C(g)"])


@pytest.mark.parametrize("method", ["adaptive", "ols", "svr"])
def test_weights_have_no_unit(frame, method):
    w = np.arange(80) % 7 + 1
    first, second = (
        rr.fit("y ~ x + z", frame, method, weights=each).table() for each in (w, w / 977)
    )
    assert_allclose(first, second, rtol=1e-5)


@pytest.mark.parametrize("method", ["adaptive", "ols", "ridge"])
@pytest.mark.parametrize("name", ["precision weights exp(2 N)", "sampling weights exp(N)"])
def test_flags_allow_for_the_weights(name, method):
    flags = [
        rr.fit("y ~ x + z", d, method, weights="w").flags for d in frames(CASES[name].draw, 0, 20)
    ]
    assert np.mean(flags) < 0.015


@pytest.mark.parametrize("method", ["adaptive", "ols"])
def test_prediction_intervals_follow_the_weights(method):
    data = rr.designs.weighted(n=3000, spread=1.5).draw()
    data = pd.DataFrame({"y": data.y, "x": data.X[:, 0], "w": data.weights})
    result, new = rr.fit("y ~ x", data[:1000], method, weights="w"), data[1000:]
    limits = result.predict(new, "prediction")
    assert (
        new.y.between(limits.lower, limits.upper)
        .groupby(new.w > 1)
        .mean()
        .between(0.92, 0.98)
        .all()
    )
    assert_allclose(result.predict(new[["x"]], "prediction", weights=new.w), limits)


@pytest.mark.parametrize("vcov", [None, "HC3", "CR1"])
def test_frequencies_repeat_rows_within_their_clusters(frame, vcov):
    frame = frame.assign(g=np.arange(80) // 5, n=np.arange(80) % 3, w=frame.x)
    counted, repeated = (
        rr.fit("y ~ x + a", data, "ols", groups="g", weights="w", frequencies=n, vcov=vcov).table()
        for data, n in ((frame, "n"), (frame.loc[frame.index.repeat(frame.n)], None))
    )
    assert_allclose(counted, repeated)


@pytest.mark.parametrize(
    "spell",
    [
        lambda p: p,
        lambda p: p.astype(str),
        lambda p: p.to_timestamp(),
        lambda p: p.asfreq("M").astype(str),
    ],
)
def test_times_in_any_form_and_order(frame, spell):
    expected = rr.fit("y ~ x", frame, time=np.arange(80)).bse
    frame["t"] = spell(pd.period_range("1995Q3", periods=80, freq="Q"))
    assert_allclose(rr.fit("y ~ x", frame.sample(frac=1, random_state=0), time="t").bse, expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": np.ones(80)}, "one group"),
        (
            {"groups": np.r_[np.nan, np.arange(79) // 4]},
            "group label is missing in the rows labelled 0",
        ),
        ({"time": np.arange(80) // 2}, "Times are repeated.*groups="),
        ({"time": np.arange(80) // 2, "groups": "b"}, "Times are repeated"),
        ({"time": "a"}, "'time' cannot be read as numbers"),
        ({"weights": "z"}, "weights are negative"),
        ({"frequencies": "x"}, "not whole numbers.*weights="),
        ({"vcov": "CR2"}, "groups="),
        ({"vcov": "HAC"}, "time="),
        ({"vcov": "robust"}, "'HC3'"),
    ],
)
def test_bad_input_is_named(frame, options, message):
    with pytest.raises(ValueError, match=message):
        rr.fit("y ~ x", frame, **options)


@pytest.mark.parametrize(
    ("formula", "cause"),
    [("y ~ x - 1", "no intercept"), ("y ~ 1", "no predictors"), ("y ~ x | a", "absorbed factors")],
)
def test_a_method_says_what_it_cannot_honour(frame, formula, cause):
    with pytest.raises(ValueError, match=f"'svr' cannot fit a model with {cause}"):
        rr.fit(formula, frame, "svr")
    comparison = rr.compare(formula, frame, n_draws=3, cv=3)
    assert {"adaptive", "ols"} <= comparison.results.keys() and not comparison.errors
    for result in comparison.results.values():
        assert result.has_intervals and str(result) and result.plot()


@pytest.mark.parametrize("method", ["adaptive", "ols", "pcr"])
def test_offsets_and_cell_means_are_the_same_models(frame, method):
    plain = rr.fit("I(y - z) ~ a + x", frame, method)
    offset = rr.fit("y ~ a + x + offset(z)", frame, method)
    assert_allclose(offset.params, plain.params)
    assert_allclose(offset.fitted, plain.fitted + frame.z)
    assert_allclose(
        offset.predict(frame, "prediction"), plain.predict(frame, "prediction").add(frame.z, axis=0)
    )
    cells = rr.fit("y ~ 0 + a + x + offset(z)", frame, method)
    assert_allclose(cells.params["a[q]"], cells.predict({"a": "q", "x": 0, "z": 0}))
    if method != "pcr":
        assert_allclose(cells.fitted, offset.fitted)
        assert cells.test("a[q] = a[p]").pvalue == pytest.approx(offset.pvalues["a[T.q]"])


@pytest.mark.parametrize("coding", ["a", "C(a, Sum)", "C(a, ref='r')"])
@pytest.mark.parametrize("method", ["adaptive", "ols", "ridge"])
def test_an_empty_cell_has_no_prediction(frame, method, coding):
    empty = (frame.a == "r") & (frame.b == "v")
    result = rr.fit(f"y ~ {coding} * b + x", frame[~empty], method)
    with pytest.warns(UserWarning, match="empty cell"):
        limits = result.predict(frame, "prediction")
    assert (limits.isna().all(axis=1) == empty).all() and limits[~empty].notna().all(axis=None)


@pytest.mark.parametrize(
    ("method", "kind"), [("adaptive", "pairs"), ("adaptive", "wild"), ("pcr", "pairs")]
)
def test_bootstrap_intervals_of_a_shrunken_fit_hold_the_truth(method, kind):
    fits = (rr.fit("y ~ .", d, method) for d in frames(one_strong_slope, 0, 12))
    limits = np.array([f.bootstrap(60, kind=kind, retune=False).conf_int().loc["x"] for f in fits])
    assert np.mean((limits[:, 0] < 1) & (limits[:, 1] > 1)) > 0.8


def test_the_bootstrap_of_a_series_draws_blocks():
    data = next(frames(CASES["series of 200, correlation 0.7"].draw, 0, 1))
    rows, blocks = (rr.fit("y ~ x", data, "ols", time=t).bootstrap(200) for t in (None, "t"))
    assert blocks.se["Intercept"] > 1.5 * rows.se["Intercept"] and "blocks of time" in str(blocks)


@pytest.mark.parametrize(
    "design", [rr.designs.clustered(), rr.designs.weighted(spread=2), rr.designs.serial(rho=0.5)]
)
def test_studies_allow_for_the_sampling(design):
    study = rr.simulate(design, ["adaptive", "ols"], 100, measures=["coverage"])
    assert study.table.coverage.between(0.9, 0.99).all()


def test_flagged_rows_do_not_hide_the_correlation_of_a_series():
    ratios = []
    for seed in range(20):
        draw = draw_serial(np.random.default_rng(seed), n=600, rho=0.9)
        data = pd.DataFrame({"x": draw.X[:, 0], "y": draw.y, "t": draw.time})
        spoilt = data.assign(y=data.y + 15 * (data.t % 8 == 0))
        clean, found = (rr.fit("y ~ x", d, time="t", vcov="HAC").bse["x"] for d in (data, spoilt))
        ratios.append(found / clean)
    assert 0.93 < np.mean(ratios) < 1.1


def test_a_short_persistent_series_covers():
    covered = []
    for seed in range(150):
        draw = draw_serial(np.random.default_rng([1, seed]), n=60, rho=0.9, contamination=0.1)
        result = rr.fit("y ~ x", {"x": draw.X[:, 0], "y": draw.y}, time=draw.time)
        lower, upper = result.conf_int().loc["x"]
        covered.append(lower < 1 < upper)
    assert np.mean(covered) >= 0.92 and "modelled" in result.vcov


def test_the_model_of_a_series_matches_dense_algebra(monkeypatch):
    """Two runs of 15 rows, under one choice of correlation and noise."""
    for name, value in {"CORRELATIONS": 0.6, "NOISE_SHARES": 0.3, "NOISE_PRIOR": 1.0}.items():
        monkeypatch.setattr(series, name, np.array([value]))
    rng, t = np.random.default_rng(0), np.arange(15)
    D, e = rng.normal(size=(30, 3)), rng.normal(size=30)
    R = 0.7 * np.kron(np.eye(2), 0.6 ** np.abs(t - t[:, None])) + 0.3 * np.eye(30)
    Z = np.linalg.solve(np.linalg.cholesky(R), np.c_[D, e])
    variance = np.linalg.lstsq(Z[:, :3], Z[:, 3])[1][0] / 27
    matrix, df = series._autoregressive(D, e, np.arange(1, 30) != 15)
    assert_allclose(matrix, variance * D.T @ R @ D, rtol=1e-8)
    assert df == pytest.approx(27)


def test_the_interval_of_a_level_of_two_holds_what_each_row_says():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": 1.0 * (np.arange(80) < 2), "y": rng.normal(size=80)})
    data.loc[:1, "y"] = [0.0, 3.2]
    result = rr.fit("y ~ x", data)
    lower, upper = result.conf_int().loc["x"]
    assert result.weights[:2].min() > 0.9 and lower < -1 and upper > 4.2
