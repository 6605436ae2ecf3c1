"""One rule for tied responses, under every outlier rule."""

import numpy as np
import pytest

import robustreg as rr

RULES = {
    "default": lambda x, y: rr.AdaptiveRegressor().fit(x, y).outliers_,
    "linear test": lambda x, y: rr.detect_outliers(x, y).flags,
    "kernel test": lambda x, y: rr.detect_outliers(x, y, kernel="rbf").flags,
    "residual rule": lambda x, y: rr.fit("y ~ x", {"x": x[:, 0], "y": y}, "svr").flags,
    "intervals": lambda x, y: rr.UncertainSVR().fit(x, y).outliers_,
}


@pytest.mark.parametrize("rule", RULES)
def test_ratings_a_step_from_the_commonest_are_not_outliers(rule):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(100, 1)), rng.choice([2.0, 3, 4], 100, p=[0.15, 0.7, 0.15])
    y[7] = 15
    assert list(np.flatnonzero(RULES[rule](x, y))) == [7]


def test_a_twin_keeps_the_slope_of_a_response_that_is_mostly_zero():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 1))
    y = rng.poisson(np.exp(0.5 * x[:, 0] - 1)).astype(float)
    assert rr.RHNTSVR().fit(x, y).predict([[1.5]])[0] > 0.4
