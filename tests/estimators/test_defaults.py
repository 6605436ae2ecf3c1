"""The rules that every estimator's defaults follow."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

import robustreg as rr

COMPONENTS = ["PCR", "PFCR", "PCSVR", "PFCSVR", "PCRSVR", "PFCRSVR"]
KERNELS = ["SVR", "EQSVR", "SVQR", "LSSVR", "AHSVR"]
KERNELS += ["TSVR", "HNTSVR", "RHNTSVR", "TLSSVR", "STLSSVR"]
LINEAR = [getattr(rr, name)() for name in COMPONENTS + KERNELS]
CURVED = [getattr(rr, name)(kernel="rbf") for name in KERNELS]
RESISTANT = [rr.PCRSVR(), rr.PFCRSVR(), rr.EQSVR(), rr.HNTSVR(), rr.RHNTSVR()]
every = pytest.mark.parametrize("model", LINEAR + CURVED, ids=repr)
linear = pytest.mark.parametrize("model", LINEAR, ids=repr)
resistant = pytest.mark.parametrize("model", RESISTANT, ids=repr)


def collinear(n=40, p=4, seed=0):
    rng = np.random.default_rng(seed)
    X = 0.45 * rng.normal(size=(n, p)) + 0.9 * rng.normal(size=(n, 1))
    return X, 3 + 2 * X[:, 0] - 1.5 * X[:, 1] + X[:, 2] + 0.3 * rng.normal(size=n)


@parametrize_with_checks(
    LINEAR + [cls(kernel="rbf", gamma=0.1) for cls in (rr.SVR, rr.LSSVR, rr.RHNTSVR, rr.STLSSVR)]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@every
def test_units_and_row_order_do_not_matter(model):
    X, y = collinear()
    y[:3] += 8
    expected = model.fit(X, y).predict(X)
    moved, order = X * [1e6, 1e-6, 3, 1] + [0, 5e-6, -700, 1e4], np.argsort(X[:, 3])
    model.fit(moved[order], 1e3 * y[order] - 5e4)
    np.testing.assert_allclose((model.predict(moved) + 5e4) / 1e3, expected, atol=1e-5)


@every
def test_weights_are_frequencies(model):
    X, y = collinear()
    y, counts = y.round(), np.random.default_rng(1).integers(0, 4, len(y))
    expected = model.fit(X.repeat(counts, axis=0), y.repeat(counts)).predict(X)
    y[counts == 0] = 1e9
    np.testing.assert_allclose(model.fit(X, y, counts).predict(X), expected, atol=1e-6)


@every
def test_inputs_are_untouched_and_fits_can_be_pickled(model):
    X, y = collinear()
    given = [X, y, np.ones(len(y))]
    copies = [each.copy() for each in given]
    clone = pickle.loads(pickle.dumps(model.fit(*given)))
    np.testing.assert_array_equal(clone.predict(X), model.predict(X))
    for each, copy in zip(given, copies, strict=True):
        np.testing.assert_array_equal(each, copy)


@every
def test_degenerate_data_just_work(model):
    X, y = collinear(20)
    np.testing.assert_allclose(model.fit(X, np.full(20, 7.1)).predict(X), 7.1, atol=1e-6)
    flat = model.fit(np.full((20, 2), 0.1), y).predict(np.array([[0.1, 0.1], [5, 9]]))
    assert flat[0] == pytest.approx(flat[1]) and abs(flat[0] - y.mean()) < y.std()
    assert np.isfinite(model.fit(X[:2], y[:2]).predict(X)).all()
    assert model.fit(X[[0, 0, 0]], y[[0, 0, 0]]).predict(X[:1]) == pytest.approx(y[0])


@linear
def test_constant_and_repeated_columns(model):
    X, y = collinear(60)
    wide = np.c_[X, np.full(60, 0.3), X[:, 0]]
    coef = model.fit(wide, y).coef_
    assert coef[4] == pytest.approx(0, abs=1e-12) and coef[0] == pytest.approx(coef[5], abs=1e-6)
    assert model.score(wide, y) > 0.9
    np.testing.assert_allclose(model.predict(wide), wide @ coef + model.intercept_)


@linear
def test_more_columns_than_rows(model):
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(240, 2))
    X = factors @ rng.normal(size=(2, 150)) + 0.3 * rng.normal(size=(240, 150))
    y = factors @ [2, -1] + 0.2 * rng.normal(size=240)
    assert model.fit(X[:40], y[:40]).score(X[40:], y[40:]) > 0.9


@linear
@pytest.mark.parametrize(
    ("name", "response", "floor"), [("pollution", "MORT", 0.55), ("longley", "TOTEMP", 0.98)]
)
def test_raw_data_get_sensible_fits(model, name, response, floor):
    data = getattr(rr.datasets, name)()
    X, y = data.drop(columns=response), data[response]
    assert model.fit(X, y).score(X, y) > floor


@resistant
@pytest.mark.parametrize("shift", [15, 1e9])
@pytest.mark.parametrize("seed", range(3))
def test_slopes_off_the_top_eigenvector_survive_gross_errors(model, shift, seed):
    X, y = collinear(200, 8, seed)
    y[:30] += shift
    model.fit(X, y)
    np.testing.assert_allclose(model.coef_, [2, -1.5, 1, 0, 0, 0, 0, 0], atol=0.25)
    assert model.intercept_ == pytest.approx(3, abs=0.1)


@pytest.mark.parametrize(
    "model",
    [*RESISTANT, rr.SVR(), rr.PFCSVR(), rr.SVQR(), rr.AHSVR(), rr.SVR(kernel="rbf")],
    ids=repr,
)
@pytest.mark.parametrize("count", [6, 24])
def test_the_size_of_a_fill_value_does_not_matter(model, count):
    X, y = collinear(80)
    y[:count] = 999
    expected = model.fit(X, y).predict(X)
    for fill in (999_999_999, 1e20, 1e300):
        y[:count] = fill
        np.testing.assert_allclose(model.fit(X, y).predict(X), expected, atol=0.02)


@pytest.mark.parametrize("cls", [rr.SVR, rr.EQSVR, rr.AHSVR, rr.RHNTSVR])
@pytest.mark.parametrize("outliers", [0, 20])
def test_a_peak_is_fitted_and_scattered_outliers_are_not(cls, outliers):
    rng, grid = np.random.default_rng(0), np.linspace(-9, 9, 300)
    x = rng.uniform(-10, 10, 200)
    y = np.exp(-(x**2)) + 0.002 * rng.normal(size=200) + 3 * (np.arange(200) < outliers)
    fitted = cls(kernel="rbf").fit(x[:, None], y).predict(grid[:, None])
    np.testing.assert_allclose(fitted, np.exp(-(grid**2)), atol=0.02)


def test_a_block_of_fill_values_is_no_peak():
    x = np.linspace(-3, 3, 200)
    y = np.sin(x) + 0.05 * np.random.default_rng(0).normal(size=200)
    y[90:102] = 9999
    fitted = rr.RHNTSVR(kernel="rbf").fit(x[:, None], y).predict(x[:, None])
    np.testing.assert_allclose(fitted[y < 9999], np.sin(x[y < 9999]), atol=0.1)
    assert (np.diff(fitted[89:103]) > 0).all()  # it bridges the gap


@resistant
def test_an_exact_line_is_found_despite_one_outlier(model):
    x = np.arange(1.0, 17)[:, None]
    model.fit(x, np.r_[x[:15, 0], 1000])
    np.testing.assert_allclose([model.coef_[0], model.intercept_], [1, 0], atol=1e-5)


def test_pcr_on_all_components_is_least_squares():
    X, y = collinear()
    X, w = X * [1e3, 1, 1e-3, 5], np.arange(1.0, 41)
    expected = LinearRegression(tol=1e-15).fit(X, y, w)
    for standardize in (True, False):
        model = rr.PCR(n_components=4, standardize=standardize).fit(X, y, w)
        np.testing.assert_allclose(model.coef_, expected.coef_, rtol=1e-7)


def test_a_share_of_variance_takes_the_fewest_components_that_hold_it():
    X, y = collinear(p=9)
    held = np.linalg.eigvalsh(np.corrcoef(X.T))[::-1].cumsum() / 9
    for share in (0.5, 0.8, 0.9, 0.99):
        assert rr.PCR(n_components=share).fit(X, y).n_components_ == np.argmax(held >= share) + 1


def test_reweighted_twin_resists_shifted_responses():
    errors = []
    grid = np.linspace(-10, 10, 400)[:, None]
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X = rng.uniform(-10, 10, (200, 1))
        y = np.sinc(X[:, 0] / np.pi) + 0.1 * rng.normal(size=200)
        dirty = y + 5 * (np.arange(200) < 20)
        fits = rr.RHNTSVR(kernel="rbf").fit(X, dirty), rr.SVR(kernel="rbf").fit(X, y)
        errors.append([np.mean((f.predict(grid) - np.sinc(grid[:, 0] / np.pi)) ** 2) for f in fits])
    twin, svr = np.sqrt(errors).mean(axis=0)
    assert twin < 1.5 * svr


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (rr.SVR(C=-1), "C must be a positive number"),
        (rr.SVR(C=[]), "C must be"),
        (rr.SVR(kernel="gaussian"), "kernel must be 'linear'"),
        (rr.SVQR(quantile=1), "quantile must be"),
        (rr.PCRSVR(steepness=np.nan), "steepness must be"),
        (rr.PCR(n_components=5), "n_components=5 is more than"),
        (rr.PCR(n_components=1.5), "n_components must be"),
        (rr.PFCR(structure="full"), "structure must be"),
        (rr.RHNTSVR(alpha=0), "alpha must be"),
        (rr.TSVR(cv=1), "cv must be"),
    ],
)
def test_bad_parameters_are_named(model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(*collinear())


def test_bad_data_are_named():
    X, y = collinear()
    for data, cause in [
        ((np.where(X > 2, np.nan, X), y), "X contains NaN"),
        ((X, np.r_[np.inf, y[1:]]), "y contains infinity"),
        ((X, y[1:]), "inconsistent numbers of samples"),
        ((X[:1], y[:1]), "minimum of 2"),
        ((X, y, -np.ones(40)), "negative"),
        ((X, y, np.ones(3)), "sample_weight has shape"),
        ((X, y, None, [1, 2]), "groups has shape"),
        ((X * 1e200, y), "too large"),
        ((pd.DataFrame(X).assign(dose="1,5"), y), "'dose' is not numeric"),
        ((pd.DataFrame(X).assign(day=pd.Timestamp(0)), y), "'day' is not numeric"),
        ((pd.DataFrame(X).assign(age=np.nan), y), "NaN in column 'age'"),
    ]:
        with pytest.raises(ValueError, match=cause):
            rr.PCRSVR().fit(*data)


def test_an_unfinished_solve_warns_and_keeps_its_point():
    X, y = collinear()
    with pytest.warns(ConvergenceWarning, match="optimality test"):
        model = rr.SVR(C=1, epsilon=0, standardize=False).fit(X * [1e9, 1, 1, 1], y)
    assert not model.converged_ and np.isfinite(model.coef_).all()


@pytest.mark.parametrize("cls", [rr.PFCR, rr.PFCSVR, rr.PFCRSVR])
def test_fitted_components_find_a_minor_signal_in_wide_data(cls):
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(570, 5))
    X = factors * [5, 5, 5, 5, 1] @ rng.normal(size=(5, 200)) + 0.1 * rng.normal(size=(570, 200))
    y = factors[:, 4] + 0.1 * rng.normal(size=570)
    assert cls().fit(X[:70], y[:70]).score(X[70:], y[70:]) > 0.97


@pytest.mark.parametrize("cls", [rr.LSSVR, rr.SVR])
def test_a_fast_cycle_on_a_trend_is_resolved(cls):
    x = np.linspace(0, 30, 600)
    truth = x + np.sin(2 * np.pi * x)
    y = truth + 0.1 * np.random.default_rng(0).normal(size=600)
    assert np.std(cls(kernel="rbf").fit(x[:, None], y).predict(x[:, None]) - truth) < 0.1
