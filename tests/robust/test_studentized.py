"""A flag means the same under every method: a studentised residual past a whole-sample cutoff."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import robustreg as rr

METHODS = ["ols", "m", "mm", "lts", "svr", "rhntsvr"]


def plane(seed, n, p=3):
    rng = np.random.default_rng([seed, n, p])
    X = rng.normal(size=(n, p))
    return pd.DataFrame(X).add_prefix("x").assign(y=X.sum(axis=1) + rng.normal(size=n))


@pytest.mark.parametrize("method", METHODS)
def test_clean_samples_are_rarely_flagged_at_any_size(method):
    # Of these 70 samples, a limit of 3 scales would flag rows in about 35.
    samples = [plane(seed, n) for n, count in [(40, 50), (1500, 20)] for seed in range(count)]
    alarms = [rr.fit("y ~ .", data, method).flags.any() for data in samples]
    assert sum(alarms) <= 9 and sum(alarms[50:]) <= 4


@pytest.mark.parametrize("method", METHODS)
def test_many_outliers_do_not_hide_each_other(method):
    data = plane(0, 300)
    data.loc[:59, "y"] += 12
    assert list(rr.fit("y ~ .", data, method).outliers) == list(range(60))


@pytest.mark.parametrize("shift", [0, 3, 4, 5, 20])
def test_least_squares_has_the_bonferroni_test_of_its_deleted_residuals(shift):
    data = plane(2, 60)
    data.loc[0, "y"] += shift
    result = rr.fit("y ~ .", data, "ols")
    test = sm.OLS(data["y"], sm.add_constant(data.iloc[:, :3])).fit().outlier_test()
    assert_array_equal(result.flags, test["bonf(p)"] < 0.05)
    if not result.flags.any():
        assert_allclose(result.analysis.verdict.scores, test["student_resid"])


@pytest.mark.parametrize("method", ["ols", "m", "svr"])
def test_frequencies_repeat_rows_and_units_do_not_matter(method):
    data, counts = plane(1, 40), np.arange(40) % 3 + 1
    data.loc[4, "y"] += 9
    counted = rr.fit("y ~ .", data, method, frequencies=counts)
    copies = data.loc[data.index.repeat(counts)] * 1e-20
    repeated = rr.fit("y ~ .", copies, method)
    assert list(counted.outliers) == [4]
    scores = counted.analysis.verdict.scores.repeat(counts)
    assert_allclose(repeated.analysis.verdict.scores, scores, atol=1e-5)


def test_a_reweighted_curve_does_not_follow_a_run_of_outliers():
    phones = rr.datasets.phones()
    result = rr.fit("calls ~ year", phones, "rhntsvr", kernel="rbf")
    assert list(phones.year[result.outliers]) == list(range(64, 70))
