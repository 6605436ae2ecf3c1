"""PLS and RobustPLS, and the component models on real spectra."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.cross_decomposition import PLSRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

import robustreg as rr
from benchmarks.from_r import read_frame
from benchmarks.spectra import spoiled


def mixtures(n=80, p=120, seed=0):
    """Spectra of four substances, and the amount of the first."""
    rng = np.random.default_rng(seed)
    bands = np.exp(-(((np.linspace(0, 1, p) - [[0.2], [0.4], [0.5], [0.8]]) / 0.15) ** 2))
    amounts = rng.uniform(size=(n, 4))
    X = amounts @ bands + 0.005 * rng.normal(size=(n, p))
    return X, amounts[:, 0] + 0.01 * rng.normal(size=n)


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


def test_scores_loadings_and_distances_are_those_of_nipals():
    X, y = mixtures()
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    peer = PLSRegression(3, scale=False).fit(Z, y)
    result = rr.fit("y ~ .", pd.DataFrame(X).add_prefix("x").assign(y=y), "pls", n_components=3)
    model, scores, signs = result.estimator, peer.x_scores_, np.sign(peer.y_loadings_[0])
    assert_allclose(model.transform(X), scores * signs, atol=1e-9)
    assert_allclose(model.loadings_.T, peer.x_loadings_ * signs, atol=1e-9)
    assert_allclose(result.scores(), scores * signs, atol=1e-9)
    assert result.loadings.loc["x7", "component 2"] == model.loadings_[1, 7]
    parts = scores / scores.std(axis=0), Z - peer.inverse_transform(scores)
    assert_allclose(result.distances().T, [np.linalg.norm(part, axis=1) for part in parts])


def test_components_past_the_rank_give_least_squares():
    X, y = mixtures(p=5)
    model = rr.PLS(n_components=9).fit(np.column_stack([X, X[:, 0]]), y)
    assert model.n_components_ == 5
    assert_allclose(model.fit_.coef[1:5], rr.PCR(n_components=5).fit(X, y).coef_[1:], rtol=1e-7)


@pytest.mark.parametrize("fault", ["noise", "spike", "shift"])
def test_robust_pls_flags_bad_rows_and_predicts_as_if_told(fault):
    X, y = mixtures()
    X, y, bad = spoiled(X, y, fault, np.random.default_rng(1))
    robust, new = rr.RobustPLS().fit(X, y), mixtures(500, seed=2)
    assert robust.outliers_[bad].all() and robust.outliers_[~bad].sum() <= 1
    assert rmse(robust, *new) < 1.15 * rmse(rr.PLS().fit(X[~bad], y[~bad]), *new)
    assert rmse(rr.PLS().fit(X, y), *new) > 2 * rmse(robust, *new)


@pytest.mark.r
@pytest.mark.parametrize("seed", range(4))
def test_many_responses_with_one_shift_are_not_masked(seed):
    spectra = read_frame("gasoline", "pls")
    y, bad = spectra.pop("octane"), np.random.default_rng(seed).permutation(60) < 15
    flags = rr.RobustPLS().fit(spectra, y + 3 * y.std() * bad).outliers_
    assert flags[bad].all() and flags[~bad].sum() <= 1


@pytest.mark.parametrize("seed", range(30))
def test_robust_pls_trusts_most_rows_of_small_or_wide_data(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(10 + seed, [2, 12, 200][seed % 3]))
    y = X[:, 0] + rng.normal(size=len(X)) * [1, 0][seed % 2]
    assert rr.RobustPLS().fit(X, y).outliers_.mean() <= 0.25


def test_robust_pls_keeps_a_rare_level():
    rng = np.random.default_rng(0)
    X, level = rng.normal(size=(100, 3)), np.arange(100) < 4
    y = X.sum(axis=1) + 20 * level + 0.1 * rng.normal(size=100)
    assert rr.RobustPLS().fit(np.column_stack([X, level]), y).coef_[3] == pytest.approx(20, abs=0.5)


@pytest.mark.r
def test_component_models_reach_the_faint_components_of_tecator():
    X = read_frame("meatspec", "faraway").to_numpy()
    train, test = (X[:172, :-1], X[:172, -1]), (X[172:, :-1], X[172:, -1])
    pcr = rmse(rr.PCR().fit(*train), *test)
    for model in (rr.PCRSVR(), rr.PCSVR(), rr.PLS(), rr.RobustPLS()):
        assert rmse(model.fit(*train), *test) < 1.15 * pcr


@parametrize_with_checks([rr.PLS(), rr.RobustPLS()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)
