import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.svm import SVR

import robustreg as rr

KERNELS = ["linear", "rbf"]
KNOWN = {
    "hbk": ("Y ~ .", range(10)),
    "starsCYG": ("log.light ~ .", [10, 19, 29, 33]),
    "wood": ("y ~ .", [3, 5, 7, 18]),
    "phones": ("calls ~ .", range(13, 21)),
}


def plane(seed, n, p):
    rng = np.random.default_rng([seed, n, p])
    X = rng.normal(size=(n, p))
    return X, X.sum(axis=1) + rng.normal(size=n)


def curve(seed, n, p):
    X, y = plane(seed, n, p)
    return X, np.sin(2 * X[:, 0]) + 0.2 * X.sum(axis=1) + 0.1 * y


def flagged(*data, **settings):
    return list(np.flatnonzero(rr.detect_outliers(*data, **settings).flags))


@pytest.mark.parametrize("name", KNOWN)
def test_finds_the_known_rows(name):
    formula, rows = KNOWN[name]
    assert list(rr.detect_outliers(formula, getattr(rr.datasets, name)()).outliers) == list(rows)


@pytest.mark.parametrize("kernel", KERNELS)
def test_clean_samples_are_rarely_flagged(kernel):
    sizes = [(20, 1), (30, 3), (50, 5), (60, 2)]
    rate = np.mean(
        [bool(flagged(*plane(seed, *size), kernel=kernel)) for size in sizes for seed in range(400)]
    )
    assert 0.025 < rate <= 0.07


def test_pvalues_are_those_of_deleted_and_of_prediction_residuals():
    X, y = plane(1, 40, 3)  # no row is near the cutoff, where it would count in part
    y[0] += 12
    found, D = rr.detect_outliers(X, y), sm.add_constant(X)
    rest = sm.OLS(y[1:], D[1:]).fit()
    assert_allclose(found.pvalues[1:], rest.outlier_test()[:, 1])
    assert_allclose(found.scores[0], sm.OLS(y, D).fit().outlier_test()[0, 0])
    assert_allclose(found.fitted, rr.AdaptiveRegressor(shrink=False).fit(X, y).predict(X))
    assert_array_equal(found.flags, found.pvalues < 0.05 / 40)


@pytest.mark.parametrize("seed", range(5))
def test_a_tight_cluster_at_outlying_x_is_not_masked(seed):
    X, y = plane(seed, 100, 5)
    X[:20] = 0.3 * X[:20] + [4, 0, 0, 0, 0]
    y[:20] = 0.1 * y[:20] - 8
    assert set(range(20)) <= set(flagged(X, y)) and len(flagged(X, y)) <= 21


@pytest.mark.parametrize(("n", "p"), [(150, 1), (12_000, 1), (2500, 4)])
def test_the_kernel_rule_follows_a_curve(n, p):
    X, y = curve(0, n, p)
    rows = np.sort(np.argsort(np.abs(X).max(axis=1))[: n // 2 : n // 20])
    y[rows] += 1.2
    assert flagged(X, y, kernel="rbf") == list(rows)
    assert not set(rows) <= set(flagged(X, y))


@pytest.mark.parametrize(
    ("shape", "n", "noise"),
    [
        (lambda x: np.exp(-500 * (x - 0.2) ** 2), 80, 0.07),
        (lambda x: x / (0.05 + x), 60, 0.02),
        (lambda x: np.cos(40 * x) + np.sin(60 * x), 150, 0.1),
    ],
    ids=["narrow peak", "saturation", "waves"],
)
def test_sharp_features_are_neither_outliers_nor_cover_for_them(shape, n, noise):
    false_alarms = found = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x = rng.uniform(size=n)
        y = shape(x) + noise * rng.normal(size=n)
        false_alarms += bool(flagged(x, y, kernel="rbf"))
        y[:5] += 10 * noise
        found += rr.detect_outliers(x, y, kernel="rbf").flags[:5].sum()
    assert false_alarms <= 4 and found >= 90


def test_a_fifth_of_outliers_about_a_curve_do_not_pass_for_noise():
    raised = np.r_[np.linspace(1, 2, 30), np.zeros(120)]
    samples = [curve(seed, 150, 1) for seed in range(5)]
    found = np.array([rr.detect_outliers(X, y + raised, kernel="rbf").flags for X, y in samples])
    assert found[:, :30].mean() >= 0.9 and found[:, 30:].sum() <= 3


def test_detail_that_a_capped_kernel_misses_is_not_flagged():
    assert flagged(*curve(0, 4000, 5), kernel="rbf") == []


@pytest.mark.parametrize("kernel", KERNELS)
def test_units_and_row_order_do_not_matter(kernel):
    X, y = plane(1, 60, 2)
    y[:3] += 10
    order = np.random.default_rng(0).permutation(60)
    found = rr.detect_outliers(X, y, kernel=kernel)
    moved = rr.detect_outliers(
        ((X + 50) * [1e6, -1e-6])[order], 1e5 * y[order] + 1e7, kernel=kernel
    )
    assert list(found.outliers) == [0, 1, 2]
    assert_allclose(moved.scores, found.scores[order], atol=1e-5)


@pytest.mark.parametrize("kernel", KERNELS)
def test_exact_discrete_and_extreme_data(kernel):
    x = np.arange(1.0, 17)
    assert flagged(x, np.r_[x[:-1], 1000], kernel=kernel) == [15]
    assert flagged(x, 3 * x + 0.1, kernel=kernel) == flagged(x, np.ones(16), kernel=kernel) == []
    X, y = plane(3, 60, 1)
    assert flagged(X, 1.0 * (np.arange(60) % 3 == 0), kernel=kernel) == []
    rare = np.arange(60) < 6
    X, y = np.column_stack([X, rare]), y + 20 * rare
    assert flagged(X, y, kernel=kernel) == []
    y[30] = 1e300
    assert flagged(X, y, kernel=kernel) == [30]


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_published_rule_matches_libsvm(kernel):
    X, y = plane(3, 25, 2)
    Z = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)
    size = np.abs(SVR(kernel=kernel, C=1e4, gamma=0.5, epsilon=0, tol=1e-8).fit(Z, y).predict(Z))
    found = rr.detect_outliers(X, y, method="fpsvr", kernel=kernel)
    assert_allclose(found.scores, size, atol=0.02)  # libsvm keeps its kernel in single precision
    cutoff = 2 * np.median(size) + 2 * np.sqrt(np.pi * size.var(ddof=1) / 50)
    assert_array_equal(found.flags, size > cutoff)


def test_the_published_rule_on_hbk():
    data = rr.datasets.hbk()
    assert flagged("Y ~ .", data, method="fpsvr") == list(range(10))
    assert flagged("Y ~ .", data, method="fpsvr", kernel="linear") == list(range(14))
    assert flagged("Y ~ .", data.assign(Y=data["Y"] + 1000), method="fpsvr") == []


@pytest.mark.parametrize("method", ["residual", "fpsvr"])
def test_flags_summary_and_plot_line_up_with_incomplete_data(method):
    data = rr.datasets.hbk().rename(index="case {}".format)
    data.iloc[2, 0] = np.nan
    found = rr.detect_outliers("Y ~ .", data, method=method)
    assert list(data[found.flags].index) == [f"case {k}" for k in range(10) if k != 2]
    assert list(found.summary().tables["Flagged rows"].index) == list(found.outliers)
    for panel in found.plot().axes:
        assert sorted(len(points.get_offsets()) for points in panel.collections) == [9, 65]
        assert panel.get_xlabel() and panel.get_ylabel()


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (plane(0, 6, 3), {}, "at least 7 rows"),
        (plane(0, 9, 1001), {}, "at most 1,000 predictors"),
        (plane(0, 5001, 1), {"method": "fpsvr"}, "at most 5,000 rows"),
        (plane(0, 20, 1), {"kernel": "poly"}, "kernel must be"),
        (plane(0, 20, 1), {"level": 5}, "level must be"),
        (([np.nan, 1, 2], [1, 2, 3]), {}, "NaN.*skips missing values"),
        ((pd.Series([1, 2]), pd.Series([1, 2], [1, 0])), {}, "row labels"),
        (rr.studies.uncertain_data(1), {}, "For intervals"),
    ],
)
def test_bad_input_is_named(data, settings, message):
    with pytest.raises(ValueError, match=message):
        rr.detect_outliers(*data, **settings)


def test_a_response_that_is_mostly_zero_is_not_an_exact_fit():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 2)), rng.uniform(5, 10, 200) * (np.arange(200) % 5 < 2)
    y[1] = 100
    assert flagged(X, y) == [1]
    assert list(np.flatnonzero(rr.UncertainSVR().fit(X, y).outliers_)) == [1]


def test_the_summary_doubts_the_model_when_many_rows_are_flagged():
    dose = np.tile([0, 0.1, 1, 10, 100], 6)
    y = dose / (1 + dose) + 0.03 * np.random.default_rng(0).normal(size=30)
    assert "Curvature" in rr.detect_outliers(dose, y).summary().notes[0]
    assert rr.detect_outliers(dose, y, kernel="rbf").summary().notes == []
