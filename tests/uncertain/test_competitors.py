import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear, minimize
from sklearn.linear_model import QuantileRegressor
from sklearn.utils.estimator_checks import check_estimator, check_regressors_train

import robustreg as rr
from robustreg.simulation.studies import uncertain_data as example
from tests.uncertain.oracles import combination, intervals, mixed

ALL = [rr.UncertainSVR, rr.UncertainLeastSquares, rr.UncertainLAD, rr.CentreRange]


def plane(model):
    return np.append(model.coef_, model.intercept_)


@pytest.mark.parametrize(
    ("method", "number", "truth"),
    [
        (rr.UncertainLeastSquares, 1, [1.87065, 7.50028]),
        (rr.UncertainLeastSquares, 2, [1.03101, 0.29216, 26.95922]),
        (rr.UncertainLAD, 1, [1.82490, 7.73396]),
        (rr.UncertainLAD, 2, [1.01628, 0.28953, 27.30328]),
    ],
)
def test_the_papers_examples(method, number, truth):
    assert_allclose(plane(method().fit(*example(number))), truth, rtol=1e-4)


@pytest.mark.parametrize(("method", "power"), [(rr.UncertainLeastSquares, 2), (rr.UncertainLAD, 1)])
def test_skewed_data_match_a_direct_search(method, power):
    X, y, inverses = mixed(("zigzag", "empirical", "zigzag"), 10, seed=0)
    u = (np.arange(4000) + 0.5) / 4000

    def loss(t):
        rows = [combination(inverses, i, [*t[:-1], -1], t[-1])(u) for i in range(10)]
        return np.mean(np.abs(rows) ** power)

    assert_allclose(plane(method().fit(X, y)), minimize(loss, [1, -1, 10]).x, atol=2e-3)


def test_crisp_lad_is_median_regression():
    centres = intervals(0, 501, 5, noise=1)[2]
    X, y = centres[:, :-1], centres[:, -1] + 1e3 * (np.arange(501) < 20)
    truth = QuantileRegressor(alpha=0).fit(X, y)
    assert_allclose(plane(rr.UncertainLAD().fit(X, y)), plane(truth), atol=1e-4)
    y[:20] = 1e13
    assert_allclose(plane(rr.UncertainLAD().fit(X, y)), plane(truth), atol=1e-4)


@pytest.mark.parametrize("constrained", [True, False])
def test_centre_and_range(constrained):
    X, y, centres, radii = intervals(1, 40, 3, noise=1)
    model = rr.CentreRange(constrained=constrained).fit(X, y)
    C, R = (np.column_stack([part[:, :-1], np.ones(40)]) for part in (centres, radii))
    centre = C @ np.linalg.lstsq(C, centres[:, -1])[0]
    limits = (0 if constrained else -np.inf, np.inf)
    radius = R @ lsq_linear(R, radii[:, -1], limits, method="bvls").x
    assert_allclose(model.predict_bounds(X), np.column_stack([centre - radius, centre + radius]))
    assert (model.range_coef_.min() >= 0) == constrained


def test_infinite_variance_is_refused():
    X, y = rr.Uncertain.lognormal(np.arange(5.0), 1.0), np.arange(5.0)
    with pytest.raises(ValueError, match="finite variances"):
        rr.UncertainLeastSquares().fit(X, y)
    with pytest.raises(ValueError, match="infinite variance"):
        rr.UncertainSVR().fit(y[:, None], X).forecast([[1.0]])


@pytest.mark.parametrize("method", ALL)
def test_weights_are_frequencies(method):
    X, y, _, _ = intervals(2, 30, 2, noise=1)
    w = np.arange(30) % 3
    rows = np.repeat(np.arange(30), w)
    weighted, repeated = method().fit(X, y, w), method().fit(X[rows], y[rows])
    assert_allclose(weighted.forecast(X), repeated.forecast(X), atol=1e-3)


class IgnoresAlpha(rr.UncertainSVR):
    """scikit-learn's training check takes any `alpha` for a penalty, and sets it to 0.01."""

    def fit(self, X, y):
        self.alpha = 0.95
        return super().fit(X, y)


@pytest.mark.parametrize("method", ALL)
def test_scikit_learn_checks(method):
    expected = {}
    if method is rr.UncertainSVR:
        expected = {"check_regressors_train": "It sets alpha=0.01, which must be refused."}
        check_regressors_train("UncertainSVR", IgnoresAlpha())
    check_estimator(method(), expected_failed_checks=expected, on_skip=None)


@pytest.mark.parametrize("seed", range(20))
def test_lad_passes_over_the_kinks_of_tied_data(seed):
    centres = np.round(intervals(seed, 5 + 2 * seed, 1 + seed % 7, noise=2)[2] / 3)
    X, y = centres[:, :-1], centres[:, -1]
    truth = np.abs(QuantileRegressor(alpha=0).fit(X, y).predict(X) - y).mean()
    assert_allclose(rr.UncertainLAD().fit(X, y).objective_, truth, atol=1e-8)
