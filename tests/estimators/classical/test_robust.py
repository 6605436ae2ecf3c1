"""M, MM and LTS against R, against brute force, and on the inputs that break such fits."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.utils.estimator_checks import parametrize_with_checks

import robustreg as rr
from r_bridge import session
from robustreg.data.model import ModelData
from robustreg.robust.reweighted import elemental_fits

MODELS = [rr.M(), rr.M("bisquare"), rr.MM(), rr.LTS(), rr.LTS(0.75, reweight=True)]
every = pytest.mark.parametrize("model", MODELS, ids=repr)
resistant = pytest.mark.parametrize("model", MODELS[2:4], ids=repr)
REAL = [
    ("datasets::stackloss", "stack.loss ~ ."),
    ("datasets::longley", "Employed ~ ."),
    ("datasets::mtcars", "mpg ~ ."),
    ("robustbase::coleman", "Y ~ ."),
    ("robustbase::starsCYG", "log.light ~ log.Te"),
    ("robustbase::education[-1]", "Y ~ X1 + X2 + factor(Region)"),
    ("robustbase::NOxEmissions[-1]", "LNOx ~ LNOxEm + sqrtWS"),
]
MODELS_WITH_WEIGHTS = [
    ("datasets::swiss", "Fertility ~ Education + Catholic", "Agriculture"),
    ("datasets::swiss", "Fertility ~ 0 + Education + Catholic", None),
    ("robustbase::salinity", "Y ~ 1", None),
]
CASES = [(*each, None) for each in REAL] + MODELS_WITH_WEIGHTS


def r(code):
    session.require("R")
    return np.array(session._start()[0].evalr(code))


def from_r(source):
    names = r(f"d <- {source}; set.seed(1); names(d)")
    return pd.DataFrame(r("data.matrix(d) + 0"), columns=names)


def sample(n=60, p=3, seed=0, bad=0.15):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    return X, 2 + X.sum(axis=1) + rng.normal(size=n) + 12 * (np.arange(n) < bad * n)


def agrees_with_m(result, weights, scale):
    table = r("coef(summary(m))")
    assert_allclose(result.params, table[:, 0], rtol=1e-5)
    assert_allclose(result.bse, table[:, 1], rtol=1e-5)
    assert result.scale * np.sqrt(np.mean(weights)) == pytest.approx(r(scale)[0], rel=1e-5)


@pytest.mark.r
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("source", "formula", "weights"), CASES)
def test_mm_is_lmrob(source, formula, weights):
    data = from_r(source)
    tight = "k.max = 5000, max.it = 500, refine.tol = 1e-10, rel.tol = 1e-10"
    r(f"m <- robustbase::lmrob({formula}, d, weights = {weights or 'NULL'}, {tight}); 0")
    result = rr.fit(formula, data, "mm", weights=weights)
    agrees_with_m(result, data[weights] if weights else 1, "m$scale")
    assert_allclose(result.weights, r("m$rweights"), atol=1e-5)


@pytest.mark.r
@pytest.mark.parametrize("psi", ["huber", "bisquare", "hampel"])
@pytest.mark.parametrize(("source", "formula", "weights"), CASES[:2] + CASES[5:])
def test_m_is_rlm(source, formula, weights, psi):
    data = from_r(source)
    options = f"psi = MASS::psi.{psi}, acc = 1e-11, maxit = 999"
    r(f"m <- MASS::rlm({formula}, d, {f'weights = {weights},' if weights else ''} {options}); 0")
    result = rr.fit(formula, data, "huber", weights=weights, psi=psi)
    agrees_with_m(result, data[weights] if weights else 1, "m$s")


@pytest.mark.r
@pytest.mark.parametrize("coverage", [0.5, 0.8])
@pytest.mark.parametrize(("source", "formula"), REAL)
def test_lts_reaches_ltsregs_objective_and_reweights_as_it_does(source, formula, coverage):
    data = from_r(source)
    size = int(
        r(f"m <- robustbase::ltsReg({formula}, d, alpha = {coverage}, mcd = FALSE); m$quan")[0]
    )
    theirs = np.sort(r("m$raw.resid * m$raw.scale") ** 2)[:size].sum()
    raw = rr.fit(formula, data, "lts", coverage=coverage)
    ours = np.sort(raw.residuals**2)[:size].sum()
    assert ours == pytest.approx(raw.estimator.objective_)
    assert ours <= theirs * (1 + 1e-9)
    if ours == pytest.approx(theirs, rel=1e-9):
        assert raw.scale == pytest.approx(r("m$raw.scale")[0], rel=1e-6)
        refit = rr.fit(formula, data, "lts", coverage=coverage, reweight=True)
        assert_allclose(refit.params, r("coef(m)"), rtol=1e-6)


@pytest.mark.r
def test_clustered_errors_of_m_are_the_sandwich():
    data = from_r("datasets::ChickWeight[1:2]").assign(chick=r("c(datasets::ChickWeight$Chick)"))
    r("m <- MASS::rlm(weight ~ Time, d, acc = 1e-11, maxit = 999); 0")
    cov = r("sandwich::vcovCL(m, datasets::ChickWeight$Chick, type = 'HC1')")
    result = rr.fit("weight ~ Time", data, "m", groups="chick", vcov="CR1")
    assert_allclose(result.bse, np.sqrt(cov.diagonal()), rtol=1e-3)


@pytest.mark.parametrize("method", ["m", "mm", "lts"])
def test_copies_of_a_row_in_one_cluster_add_no_precision(method):
    X, y = sample(200, 1)
    once = pd.DataFrame({"x": X[:, 0], "y": y, "g": np.arange(200)})
    copies = once.loc[once.index.repeat(5)]
    plain, clustered = (rr.fit("y ~ x", copies, method, groups=g).bse["x"] for g in (None, "g"))
    assert clustered == pytest.approx(rr.fit("y ~ x", once, method).bse["x"], rel=0.15)
    assert clustered > plain


@pytest.mark.parametrize("seed", range(5))
def test_lts_finds_the_best_of_all_subsets(seed):
    X, y = sample(12, 2, seed)
    D = np.column_stack([np.ones(12), X])
    least = min(
        np.linalg.lstsq(D[[*rows]], y[[*rows]])[1][0] for rows in combinations(range(12), 8)
    )
    assert rr.LTS().fit(X, y).objective_ == pytest.approx(least)


def test_elemental_fits_pass_over_dependent_rows():
    X, y = sample(40, 2)
    D = np.column_stack([np.ones(40), X, np.arange(40) == 33])
    fits = elemental_fits(np.column_stack([y, D]), np.arange(50) % 30, np.arange(40), 8)
    on_plane = np.abs(y - fits @ D.T) < 1e-9
    assert (on_plane.sum(axis=1) == 4).all() and on_plane[:, 33].all()


@every
@pytest.mark.parametrize("n", [60, 3000])
def test_units_and_order_do_not_matter(model, n):
    X, y = sample(n)
    moved, rows = X * [1e6, -1e-6, 3] + [1e8, 0, 5], np.random.default_rng(1).permutation(n)
    expected = model.fit(X, y).predict(X)
    assert_allclose(
        (7 - model.fit(moved[rows], 7 - y[rows] / 1e4).predict(moved)) * 1e4, expected, atol=1e-6
    )


@every
def test_frequencies_repeat_rows_also_in_the_errors(model):
    X, y = sample()
    data = pd.DataFrame(X, columns=list("abc")).assign(y=y, f=np.arange(60) % 3)
    counted = rr.fit("y ~ a + b + c", data, model, frequencies="f")
    repeated = rr.fit("y ~ a + b + c", data.loc[data.index.repeat(data.f)], model)
    assert_allclose(counted.table(), repeated.table(), rtol=1e-5, atol=1e-12)


@resistant
@pytest.mark.parametrize("n", [100, 5000])
@pytest.mark.parametrize("far", [10, 1e12])
def test_forty_percent_of_bad_leverage_points(model, n, far):
    X, y = sample(n, bad=0)
    bad = np.arange(n) < 0.4 * n
    X[bad, 0] += far
    y[bad] -= 3 * far
    assert_allclose(model.fit(X, y).coef_, 1, atol=0.5)
    assert model.outliers_[bad].all() and not model.weights_[bad].any()


@every
def test_an_absurd_response_is_one_more_outlier(model):
    X, y = sample()
    y[0] = 1e3
    expected = model.fit(X, y).coef_
    y[0] = 1e20
    assert_allclose(model.fit(X, y).coef_, expected, atol=1e-6)


@every
def test_an_exact_fit_is_named(model):
    result = rr.fit("y ~ x", pd.DataFrame({"x": np.arange(16.0), "y": np.r_[0:15, 1000]}), model)
    assert_allclose(result.params, [0, 1], atol=1e-8)
    assert result.exact and list(result.outliers) == [15] and not result.has_intervals


@resistant
@pytest.mark.parametrize("n", [60, 20_000])
def test_a_rare_level_keeps_its_effect(model, n):
    X, y = sample(n, 1, bad=0)
    dummy = np.arange(n) >= n - 6
    y[-1] += 100
    assert model.fit(np.column_stack([X, dummy]), y + 30 * dummy).coef_[1] == pytest.approx(
        30, abs=2
    )


@pytest.mark.parametrize("method", ["m", "mm", rr.Ridge(0.0, "mm")])
def test_the_default_bootstrap_does_not_explode_on_few_rows(method):
    result = rr.fit("MORT ~ .", rr.datasets.pollution(), method)
    assert 0.7 < (result.bootstrap(40).se / result.bse).median() < 2


@every
def test_scores_keep_their_identities(model):
    X, y = sample()
    f, weights = np.arange(60.0) % 3, np.linspace(0.5, 1.5, 60)
    scores = model.fitter()(ModelData(X, y, f, weights=weights)).scores()
    rows = np.column_stack([np.ones(60), X - scores.origin]) * np.sqrt(scores.weights)[:, None]
    assert_allclose(scores.design, rows @ scores.bread, atol=1e-12)
    assert_allclose((scores.design.T * f) @ scores.design, np.eye(4), atol=1e-12)
    assert_allclose((f * scores.residuals) @ scores.design, 0, atol=1e-6)


@pytest.mark.parametrize(
    ("model", "message"),
    [(rr.M("tukey"), "'bisquare'"), (rr.MM(1.0), ">= 1.54764"), (rr.LTS(0.3), "from 0.5 to 1")],
)
def test_bad_parameters_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*sample())


@parametrize_with_checks([rr.M(), rr.MM(), rr.LTS()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)
