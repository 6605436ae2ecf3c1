import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn import linear_model
from sklearn.cross_decomposition import PLSRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import robustreg as rr
from robustreg.data.model import ModelData
from robustreg.estimators.methods import NAMES, resolve, resolve_all

BASELINES = ["ols", "ridge", "pls", "huber", "mm", "lts", "robustpls", "lasso"]


def sample(n=60, p=4, seed=0):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n, p)) + rng.normal(size=(n, 1))) * np.geomspace(0.1, 50, p) + 3
    return X, X @ (1 / X.std(axis=0)) + rng.standard_t(4, n)


def run(method, X, y, w=None, groups=None, **parameters):
    w = np.ones(len(y)) if w is None else w.astype(float)
    return resolve(method, **parameters).fitter()(ModelData(X, y, w, groups))


def least_squares(X, y):
    solution = np.linalg.lstsq(sm.add_constant(X), y)[0]
    return {"coef": solution[1:], "intercept": solution[0], "rows": len(y)}


@pytest.mark.parametrize("name", NAMES)
def test_every_name_resolves_and_pickles(name):
    method = pickle.loads(pickle.dumps(resolve(name.upper())))
    assert method.name == name
    assert callable(method.fitter())


def test_ols_gives_the_certified_longley_values():
    params = rr.fit("TOTEMP ~ .", rr.datasets.longley(), "ols").params
    certified = [-3482258.63459582, 15.0618722713733, 1829.15146461355]  # NIST StRD
    np.testing.assert_allclose(params[["Intercept", "GNPDEFL", "YEAR"]], certified, rtol=1e-10)


@pytest.mark.parametrize(
    ("name", "parameters", "peer", "tolerance"),
    [
        ("ridge", {"alpha": 3.0}, linear_model.Ridge(3.0), 1e-9),
        ("pls", {"n_components": 2}, PLSRegression(2), 1e-9),
        ("lasso", {"alpha": 0.4}, linear_model.Lasso(0.4, tol=1e-13), 1e-9),
    ],
)
def test_baselines_match_scikit_learn(name, parameters, peer, tolerance):
    X, y = sample()
    expected = make_pipeline(StandardScaler(), peer).fit(X, y).predict(X)
    np.testing.assert_allclose(run(name, X, y, **parameters).predict(X), expected, atol=tolerance)


@pytest.mark.parametrize("name", BASELINES)
def test_baselines_ignore_units(name):
    X, y = sample()
    moved = X * [1e6, 1e-6, -1, 7] + [1e7, 0, 5, -2]
    expected = 1e-5 * run(name, X, y).predict(X) + 3
    np.testing.assert_allclose(run(name, moved, 1e-5 * y + 3).predict(moved), expected, atol=1e-9)


@pytest.mark.parametrize(
    "method", [*BASELINES, least_squares, KNeighborsRegressor(3), linear_model.Ridge()]
)
def test_weights_are_frequencies(method):
    X, y = sample()
    w = np.random.default_rng(1).integers(0, 4, len(y))
    repeated = run(method, X.repeat(w, axis=0), y.repeat(w))
    np.testing.assert_allclose(run(method, X, y, w).predict(X), repeated.predict(X), atol=1e-4)


@pytest.mark.parametrize("name", BASELINES)
def test_baselines_take_awkward_data(name):
    X, y = sample(12, 30)
    assert np.isfinite(run(name, X, y, groups=np.arange(12) // 3).coef).all()
    X, y = sample()
    wider = np.column_stack([X, X[:, 0], np.full(len(y), 0.1)])
    fit = run(name, wider, y)
    assert fit.coef[0] == pytest.approx(fit.coef[4])
    assert fit.coef[5] == 0
    np.testing.assert_allclose(run(name, X, np.full(len(y), 7.0)).predict(X), 7)


@pytest.mark.parametrize("name", ["ridge", "pls", "pcr", "liu", "kibrialukman", "lasso"])
def test_frozen_method_repeats_the_fit(name):
    X, y = sample()
    fit = run(name, X, y)
    np.testing.assert_allclose(run(resolve(name).frozen(fit), X, y).coef, fit.coef, rtol=1e-8)


def test_foreign_coefficients_are_in_the_units_of_the_data():
    X, y = sample()
    pipeline = make_pipeline(StandardScaler(), linear_model.LinearRegression())
    np.testing.assert_allclose(run(pipeline, X, y).coef, least_squares(X, y)["coef"])
    assert not hasattr(pipeline[-1], "coef_")
    assert run(linear_model.PoissonRegressor(max_iter=999), X / 50, np.abs(y)).coef is None


def test_function_keeps_its_extras_and_cannot_change_the_data():
    def careless(X, y):
        X[:] = 0
        return {"coef": np.zeros(X.shape[1]), "rows": len(y)}

    X, y = sample()
    assert run(careless, X, y).recorded == {"rows": 60}
    assert X.any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: resolve("pcrsrv"), "Did you mean 'pcrsvr'"),
        (lambda: resolve("svr", kernal="rbf"), "Did you mean 'kernel'"),
        (lambda: resolve_all([rr.SVR(C=1), rr.SVR(C=2)]), "Pass a dict"),
        (lambda: resolve_all([]), "empty"),
        (lambda: run(least_squares, *sample(), np.full(60, 0.5)), "whole numbers"),
        (lambda: run(lambda X, y: {"coef": [1]}, *sample()), "1 slopes for 4"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
