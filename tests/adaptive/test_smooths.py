"""Smooth terms in the default fit."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import trapezoid
from scipy.interpolate import CubicSpline
from scipy.special import softmax
from scipy.stats import f, norm

import robustreg as rr
from robustreg.adaptive import smoothness
from robustreg.data.smooths import Spline, straightened
from robustreg.inference.smooths import exceedance

MODEL = "y ~ s(wave) + s(line) + s(idle) + z"


def sample(n=200, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.uniform(size=(n, 4)), columns=["wave", "line", "idle", "z"])
    data["g"] = rng.choice(["a", "b"], n)
    data["mean"] = np.sin(2 * np.pi * data.wave) + 2 * data.line + data.z
    return data.assign(y=data["mean"] + 0.3 * rng.normal(size=n))


def rmse(result, data):
    return np.sqrt(np.mean((result.predict(data) - data["mean"]) ** 2))


def test_the_columns_are_cubic_splines_with_a_diagonal_penalty():
    x = np.random.default_rng(0).uniform(size=300)
    spline = Spline(x, np.ones(300), 12)
    knots = spline.origin + spline.unit * spline.knots
    peer = CubicSpline(knots, spline(knots))
    grid = np.linspace(knots[0], knots[-1], 4001)
    np.testing.assert_allclose(spline(grid), peer(grid), atol=1e-10)
    for end, step in [(knots[0], -0.4), (knots[-1], 0.7)]:
        np.testing.assert_allclose(
            spline(np.array([end + step]))[0], peer(end) + step * peer(end, 1)
        )
    bends = peer(grid, 2)
    penalty = trapezoid(bends[:, :, None] * bends[:, None], grid, axis=0)
    sizes = np.sqrt(np.r_[penalty[1, 1], penalty.diagonal()[1:]])
    np.testing.assert_allclose((sizes[1:7] / sizes[1]) ** 2, spline.roughness[:6], rtol=0.25)
    np.testing.assert_allclose(penalty / sizes / sizes[:, None], np.diag([0] + [1] * 10), atol=1e-4)
    np.testing.assert_allclose(spline(x).T @ spline(x) / 300, np.eye(11), atol=1e-3)


def test_the_shares_kept_are_posterior_means_in_an_orthogonal_design():
    z, roughness, df = np.array([2.5, 3.0, -1.5, 0.5]), np.array([1.0, 8, 30]), 1e9
    gram = np.block([[1e3 * np.eye(4), 1e3**0.5 * z[:, None]], [1e3**0.5 * z, df]])
    shapes, (variances, generous) = smoothness.spectra(np.r_[1, roughness]), np.zeros((2, 4))
    smoothness.update_variances(
        gram, np.array([0, 4]), shapes, np.ones(4), df, 0.0, variances, generous
    )
    lines = smoothness.LINE_SIZE * smoothness.SIZES
    curves = [size * shape for shape in shapes[:, 1:] for size in smoothness.SIZES]
    signals = [np.zeros(4), *(np.r_[a, 0, 0, 0] for a in lines)]
    signals = np.array(signals + [np.r_[a, b] for a in lines for b in curves])
    counts = np.array([1, len(lines), len(lines) * len(curves)])
    prior = np.repeat([smoothness.NOTHING, smoothness.LINE, smoothness.CURVE] / counts, counts)
    posterior = softmax(np.log(prior) + norm.logpdf(z, scale=np.sqrt(1 + signals)).sum(axis=1))
    expected = posterior @ (signals / (1 + signals))
    np.testing.assert_allclose(1e3 * variances / (1 + 1e3 * variances), expected, rtol=1e-6)


def test_terms_shrink_to_a_line_or_to_nothing():
    result = rr.fit(MODEL, data := sample(500))
    edf, pvalues = result.smooths["edf"], result.smooths["pvalue"]
    assert 3.5 < edf["s(wave)"] < 9 and 0.95 < edf["s(line)"] < 1.5 and edf["s(idle)"] < 0.3
    assert pvalues[:2].max() < 1e-10 and pvalues["s(idle)"] > 0.05
    assert result.edf == pytest.approx(2 + edf.sum()) and rmse(result, data) < 0.06
    assert rr.fit(MODEL, data, shrink=False).smooths["edf"].min() > 1.5


@pytest.mark.r
def test_clean_data_give_mgcv_curve_slope_and_bands():
    from rpy2 import robjects

    data = sample(1000)
    columns = {name: robjects.FloatVector(data[name]) for name in ("y", "wave", "z")}
    columns["y"] = robjects.FloatVector(data.y - 2 * data.line)
    gam = robjects.r("""function(d) {
        fit <- mgcv::gam(y ~ s(wave, bs = "cr", k = 20) + z, data = d, method = "REML")
        p <- predict(fit, se.fit = TRUE)
        list(c(p$fit), c(p$se.fit), summary(fit)$p.table["z", 1:2]) }""")
    mean, se, slope = (np.array(part) for part in gam(robjects.DataFrame(columns)))
    result = rr.fit("y ~ s(wave) + z + offset(2 * line)", data)
    bands = result.predict(interval="confidence").sub(2 * data.line, axis=0)
    assert np.sqrt(np.mean(((bands["mean"] - mean) / se) ** 2)) < 0.6
    assert 0.75 < np.mean((bands.upper - bands.lower) / 3.92 / se) < 1.1
    assert abs(result.params["z"] - slope[0]) < 0.2 * slope[1]
    assert result.bse["z"] == pytest.approx(slope[1], rel=0.1)


@pytest.mark.parametrize("size", [3, 1e3, 1e30])
@pytest.mark.parametrize("where", [None, "wave", "z"])
def test_a_fifth_of_the_rows_may_be_outliers(where, size):
    data = sample()
    spoilt = data.copy()
    spoilt.loc[:39, "y"] += size * np.linspace(1, 2, 40)
    if where:
        spoilt.loc[:39, [where, "y"]] += 10 * size * np.array([1, -5])
    result = rr.fit(MODEL, spoilt)
    assert set(range(40)) <= set(result.outliers) and len(result.outliers) < 44
    assert rmse(result, data) < 0.13
    assert np.isfinite(result.predict(data, interval="confidence")).all(axis=None)


@pytest.mark.parametrize(
    ("draw", "shape"),
    [("uniform", lambda x: 10 * np.exp(-300 * (x - 0.3) ** 2)), ("lognormal", np.log)],
)
def test_a_narrow_peak_and_a_long_tail_of_x_are_not_outliers(draw, shape):
    flagged = 0
    for seed in range(10):
        x = getattr(rng := np.random.default_rng(seed), draw)(size=200)
        data = pd.DataFrame({"x": x, "mean": shape(x), "y": shape(x) + 0.5 * rng.normal(size=200)})
        flagged += len((result := rr.fit("y ~ s(x)", data)).outliers)
        assert rmse(result, data) < 0.25
    assert flagged <= 3


@pytest.mark.parametrize("kind", ["independent", "weights", "groups", "time"])
def test_bands_cover_and_the_null_test_keeps_its_size(kind):
    covered, rejected = [], 0
    for seed in range(40):
        data, rng = sample(150, seed), np.random.default_rng([1, seed])
        noise, rows, given = 0.3 * rng.standard_t(5, 150), np.arange(150), None
        if kind == "weights":
            noise /= np.sqrt(given := rng.lognormal(size=150))
        elif kind == "groups":
            data["idle"] = rng.uniform(size=30)[given := rows % 30]
            noise += 0.4 * rng.normal(size=30)[given]
        elif kind == "time":
            data["idle"] = given = rows
            noise = np.convolve(noise, 0.6 ** np.arange(20))[:150]
        options = {} if given is None else {kind: given}
        result = rr.fit(MODEL, data.assign(y=data["mean"] + noise), **options)
        bands = result.predict(interval="confidence")
        covered.append(data["mean"].between(bands.lower, bands.upper).mean())
        rejected += result.smooths.loc["s(idle)", "pvalue"] < 0.05
    assert np.mean(covered) > 0.92 and rejected <= 5


def test_a_curve_for_each_level_brings_the_levels_means():
    data = sample(300)
    data["mean"] = np.where(data.g == "a", np.sin(2 * np.pi * data.wave), 5)
    data["y"] = data["mean"] + 0.2 * np.random.default_rng(1).normal(size=300)
    result = rr.fit("y ~ s(wave, by=g)", data)
    np.testing.assert_allclose(result.fitted, rr.fit("y ~ g + s(wave, by=g)", data).fitted)
    assert list(result.smooths.index) == ["s(wave, by=g)[a]", "s(wave, by=g)[b]"]
    assert result.smooths["edf"].iloc[0] > 3 and result.smooths["edf"].iloc[1] < 0.5
    assert list(result.anova().index) == ["g", "s(wave, by=g)"] and rmse(result, data) < 0.06
    assert result.predict({"wave": 0.25, "g": "b"}).item() == pytest.approx(5, abs=0.06)
    with pytest.raises(ValueError, match="has not seen"):
        result.predict({"wave": 0.25, "g": "c"})


@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
def test_a_number_in_by_gives_a_varying_slope(unit):
    data = sample(300)
    data["mean"] = (data.z - 0.5) * 4 * np.cos(5 * data.wave)
    data["y"] = data["mean"] + 0.2 * np.random.default_rng(1).normal(size=300)
    data["dose"] = (data.z - 0.5) * unit
    assert rmse(rr.fit("y ~ s(wave, by=dose)", data), data) < 0.05


def test_a_variable_beside_its_smooth_takes_the_line():
    data = sample()
    result = rr.fit("y ~ line + s(line) + s(wave) + z", data)
    assert result.conf_int().loc["line"].tolist() == pytest.approx([1.85, 2.15], abs=0.15)
    assert result.smooths.loc["s(line)", "pvalue"] > 0.05


def test_units_row_order_coding_and_frequencies_do_not_matter():
    data, counts = sample(120), np.arange(120) % 3 + 1
    data.loc[:5, "y"] += 4
    expected = rr.fit(MODEL + " + g", data, frequencies=counts)
    moved = data.assign(wave=1e9 - 1e4 * data.wave, z=1e-7 * data.z, y=1e3 * data.y + 1e6)
    result = rr.fit(MODEL + " + C(g, Sum)", moved.loc[data.index.repeat(counts)][::-1])
    bands = (result.predict(moved, interval="confidence") - 1e6) / 1e3
    np.testing.assert_allclose(bands, expected.predict(interval="confidence"), atol=1e-5)
    np.testing.assert_allclose(result.smooths, expected.smooths, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("slope", [0, 2])
def test_an_exact_line_is_exact(slope):
    data = sample(60).assign(y=lambda d: 1 + slope * d.line)
    data.loc[0, "y"] = 50
    result = rr.fit("y ~ s(line) + s(idle)", data)
    assert result.exact and list(result.outliers) == [0] and "Exact" in str(result.summary())
    np.testing.assert_allclose(result.fitted, 1 + slope * data.line, atol=1e-7)


def test_more_columns_than_rows_and_few_distinct_values():
    data = sample(40).assign(idle=lambda d: (2 * d.idle).round())
    result = rr.fit(MODEL, data)
    assert rmse(result, data) < 0.2 and result.pvalues["z"] < 0.01
    assert "determine" not in str(result.summary())


def test_the_result_shows_curves_and_not_their_columns():
    result = pickle.loads(pickle.dumps(rr.fit(MODEL, data := sample())))
    assert list(result.params.index) == ["Intercept", "z"] == list(result.table().index)
    assert "Smooth terms" in str(result.summary()) and "[1]" not in str(result.summary())
    assert "s(wave)" in json.dumps(result.to_dict()["smooths"])
    assert result.test("z = 0").statistic == pytest.approx(result.anova().loc["z", "F"])
    assert result.bootstrap(40).se["z"] == pytest.approx(result.bse["z"], rel=0.4)
    assert rmse(result.refit(drop=range(20)), data) < 0.1
    limits = result.predict(fresh := sample(500, 1), interval="prediction")
    assert 0.92 < fresh.y.between(limits.lower, limits.upper).mean() < 0.98
    assert "Raise k" in str(rr.fit("y ~ s(wave, k=4) + line + z", data).summary())


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ s(wave)", {"method": "ols"}, "cannot fit a model with smooth terms"),
        ("y ~ s(wave) | g", {}, "absorbed"),
        ("y ~ s(wave) * g", {}, "cannot be crossed"),
        ("y ~ I(2 * s(wave))", {}, "term of its own"),
        ("y ~ s(s(wave))", {}, "term of its own"),
        ("s(y) ~ wave", {}, "term of its own"),
        ("y ~ s(wave, z)", {}, "one variable"),
        ("y ~ s(wave, bs='cr')", {}, "takes by and k"),
        ("y ~ s(wave, k=2)", {}, "k must be"),
        ("y ~ s(g)", {}, "not a number"),
        ("y ~ s(round(wave))", {}, "3 distinct values"),
        ("y ~ s(log(wave - 0.5))", {}, "undefined in the rows"),
        ("y ~ s(wave) + bs(z, df=20)", {}, "needs at least"),
    ],
)
def test_what_cannot_be_fitted_is_named(formula, options, message):
    with pytest.raises(ValueError, match=message):
        rr.fit(formula, sample(40), **options)


@pytest.mark.parametrize(
    "shape", [lambda x: 1.0 * (x > 0.6), lambda x: 20 * np.maximum(x - 0.7, 0), np.exp]
)
def test_precise_data_are_followed_to_their_ends(shape):
    data = sample(300).assign(mean=lambda d: shape(d.wave))
    data["y"] = data["mean"] + 0.002 * np.random.default_rng(1).normal(size=300)
    result = rr.fit("y ~ s(wave)", data)
    far = (data.wave - 0.6).abs() > 0.1
    assert (result.fitted - data["mean"])[far].abs().max() < 0.1


def test_the_bayes_factor_of_correlated_columns_is_the_gaussian_one():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12, 5)) + 2 * rng.normal(size=(12, 1))
    y, shapes = X[:, 1] + rng.normal(size=12), smoothness.spectra(np.arange(1.0, 6) ** 4)
    priors = [size * shape / (X[:, 0] @ X[:, 0]) for shape in shapes for size in smoothness.SIZES]
    logs = []
    for prior in priors:
        covariance = np.eye(12) + X * prior @ X.T
        logs.append(
            (y @ (y - np.linalg.solve(covariance, y)) - np.linalg.slogdet(covariance)[1]) / 2
        )
    D = np.column_stack([X, y])
    found = smoothness._average(D.T @ D, shapes, np.ones(5), 1.0, np.empty(5))
    assert found == pytest.approx(np.log(np.mean(np.exp(logs))), rel=1e-8)


@pytest.mark.r
def test_the_long_tail_of_bostons_crime_rate_is_followed():
    from rpy2 import robjects

    data = pd.DataFrame({k: np.array(robjects.r(f"MASS::Boston${k}")) for k in ("medv", "crim")})
    result, tail = rr.fit("medv ~ s(crim)", data), data.crim > 15
    assert not tail[result.outliers].any()
    assert result.fitted[tail].median() == pytest.approx(data.medv[tail].median(), abs=1.5)


@pytest.mark.parametrize("F", [1e-12, 0.05, 0.7, 1, 2.5, 8, 300, 1e18])
@pytest.mark.parametrize(("count", "df"), [(1, 30), (4, 12), (10, 1000)])
def test_with_equal_weights_the_tests_law_is_fishers(F, count, df):
    found = exceedance(F, np.full(count, 1 / count), df)
    assert found == pytest.approx(f.sf(F, count, df), rel=0.1, abs=1e-15)


def test_the_outlier_map_sees_variables_and_not_their_splines():
    result = rr.fit("y ~ s(wave, by=g) + z", data := sample())
    X = straightened(result.data.X, result.data.smooths)
    assert X.shape[1] == 3 and np.corrcoef(X[:, -1], data.wave)[0, 1] > 0.98


def test_beside_a_common_curve_the_levels_get_differences():
    data = sample(450).assign(g=np.resize(["a", "b", "c"], 450))
    extra = (data.g == "c") * 4 * (data.wave - 0.5) ** 2
    result = rr.fit("y ~ s(wave) + s(wave, by=g) + line + z", data.assign(y=data.y + extra))
    pvalues = result.smooths["pvalue"]
    assert list(pvalues.index) == ["s(wave)", "s(wave, by=g)[b]", "s(wave, by=g)[c]"]
    assert pvalues.iloc[0] < 1e-10 and pvalues.iloc[1] > 0.01 and pvalues.iloc[2] < 1e-4
    assert rmse(result, data.assign(mean=data["mean"] + extra)) < 0.07


def test_incomplete_rows_are_left_out():
    data = sample().assign(count=np.arange(200) % 3)
    data.loc[:4, "wave"], data.loc[5:9, "z"], data.loc[10:14, "g"] = np.nan, np.nan, None
    formula = "y ~ s(wave, by=g) + s(line) + z"
    result = rr.fit(formula, data, frequencies="count")
    expected = rr.fit(formula, data[15:].query("count > 0"), frequencies="count")
    np.testing.assert_allclose(result.fitted, expected.fitted, atol=1e-8)
