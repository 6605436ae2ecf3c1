"""The kernel with a relevance for each column, and the models that use it."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn import svm
from sklearn.base import clone

import robustreg as rr
from robustreg.solvers.kernels import RelevanceKernel, low_rank
from robustreg.solvers.relevance import _Process


def two_of_six(n=150, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(n + 300, 6))
    mean = np.sin(6 * X[:, 0]) + 8 * (X[:, 1] - 0.5) ** 2
    return X[:n], mean[:n] + 0.2 * rng.normal(size=n), X[n:], mean[n:]


def rmse(model, new, mean):
    return np.sqrt(np.mean((model.predict(new) - mean) ** 2))


def test_the_kernel_and_its_factor_equal_the_formula():
    X, g, a = two_of_six(40)[0][:, :4], np.array([3, 0.1, 0, 20]), np.array([0.9, 0.2, 0, 0.01])
    constant = np.prod(1 - a)
    product = np.prod(1 - a + a / (1 + g * (X[:, None] - X) ** 2), axis=2)
    expected = (product - constant) / (1 - constant)
    kernel = RelevanceKernel(gammas=g, strengths=a, shares=a)
    np.testing.assert_allclose(kernel(X[:7], X), expected[:7], atol=1e-13)
    M = low_rank(kernel, X, 40).M
    np.testing.assert_allclose(M.T @ M, expected, atol=1e-10)


def test_the_gradient_is_that_of_the_cost():
    X, y, _, _ = two_of_six(40)
    process = _Process(3 * X, y, np.linspace(0.5, 1.5, 40))
    process.reweigh()
    at = process.first + np.random.default_rng(1).normal(size=13)
    numeric = approx_fprime(at, lambda parameters: process.cost(parameters)[0], 1e-6)
    np.testing.assert_allclose(process.cost(at)[1], numeric, atol=1e-3)


def test_svr_on_the_learnt_kernel_equals_libsvm():
    X, y, new, _ = two_of_six(80)
    settings = {"C": 3.0, "epsilon": 0.1}
    model = rr.SVR(kernel="rbf", gamma="relevance", standardize=False, **settings).fit(X, y)
    peer = svm.SVR(kernel=model.fit_.curve.function.kernel, tol=1e-8, **settings).fit(X, y)
    np.testing.assert_allclose(model.predict(new), peer.predict(new), atol=1e-4)


@pytest.mark.parametrize("cls", [rr.SVR, rr.EQSVR, rr.RHNTSVR, rr.LSSVR])
def test_idle_columns_are_found_by_default_despite_outliers(cls):
    X, y, new, mean = two_of_six()
    y[:15] += 0 if cls is rr.LSSVR else 50
    model = cls(kernel="rbf").fit(X, y)
    assert model.best_params_["gamma"] == "relevance" and model.relevance_[:2].sum() > 0.98
    plain = cls(kernel="rbf", gamma=sorted(set(model.cv_results_["gamma"]) - {"relevance"}))
    assert rmse(model, new, mean) < 0.4 * rmse(plain.fit(X, y), new, mean)
    assert not hasattr(plain, "relevance_")
    again = clone(model).set_params(**model.best_params_).fit(X, y)
    np.testing.assert_allclose(again.predict(new), model.predict(new))


@pytest.mark.parametrize("seed", range(3))
def test_a_relevance_that_only_fits_noise_is_not_chosen(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, 25))
    model = rr.LSSVR(kernel="rbf").fit(X, X.sum(axis=1) / 5 + 0.7 * rng.normal(size=60))
    assert "relevance" in list(model.cv_results_["gamma"])
    assert model.best_params_["gamma"] != "relevance"


def test_units_order_and_frequencies_do_not_matter():
    X, y, new, _ = two_of_six(80)
    model, counts = rr.LSSVR(kernel="rbf", gamma="relevance", C=100), np.arange(80) % 3
    expected = model.fit(X, y, counts).predict(new)
    rows, units = np.arange(80).repeat(counts)[::-1], 10.0 ** np.arange(-3, 3)
    model.fit(X[rows] * units + 5, 1e3 * y[rows] - 7)
    np.testing.assert_allclose((model.predict(new * units + 5) + 7) / 1e3, expected, atol=1e-5)


@pytest.mark.parametrize("cls", [rr.SVR, rr.LSSVR, rr.RHNTSVR])
def test_degenerate_data_give_their_constant(cls):
    X, y, new, _ = two_of_six(40)
    model = cls(kernel="rbf", gamma="relevance")
    np.testing.assert_allclose(model.fit(X, np.full(40, 3.0)).predict(new), 3, atol=1e-6)
    assert np.ptp(model.fit(np.ones_like(X), y).predict(new)) < 1e-9
    assert np.isfinite(model.fit(X[:2], y[:2]).predict(new)).all()


def test_only_the_rbf_kernel_has_a_relevance():
    with pytest.raises(ValueError, match="needs kernel='rbf'"):
        rr.SVR(kernel="poly", gamma="relevance").fit(*two_of_six()[:2])


def test_the_outlier_rule_keeps_its_level_at_a_steep_end():
    flagged = 0
    for seed in range(200):
        rng = np.random.default_rng([7, seed])
        x = rng.uniform(size=60)
        y = x / (0.05 + x) + 0.02 * rng.normal(size=60)
        flagged += rr.detect_outliers(x, y, kernel="rbf").flags.any()
    assert flagged <= 16  # 5% and two standard errors
