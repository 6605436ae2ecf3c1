"""The filters against their closed forms, their rules against definitions, and the lasso."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from sklearn.linear_model import Lasso, LassoCV, RidgeCV
from sklearn.model_selection import KFold
from sklearn.utils.estimator_checks import parametrize_with_checks

import robustreg as rr
from r_bridge import session
from robustreg.estimators.methods import resolve

X = rr.datasets.pollution()
y = X.pop("MORT").to_numpy(dtype=float)
X = X.to_numpy(dtype=float)
(n, p), centred = X.shape, X - X.mean(axis=0)
Z, identity = centred / X.std(axis=0), np.eye(p)
values, axes = np.linalg.eigh(Z.T @ Z)
slopes, (rss,), *_ = np.linalg.lstsq(Z, y - y.mean())
alpha, variance = slopes @ axes, rss / (n - p - 1)

MATRICES = {
    rr.Ridge: lambda S, k: np.linalg.solve(S + k * identity, S),
    rr.Liu: lambda S, d: np.linalg.solve(S + identity, S + d * identity),
    rr.KibriaLukman: lambda S, k: np.linalg.solve(S + k * identity, S - k * identity),
}


def constant(model):
    (value,) = model.fit(X, y).best_params_.values()
    return value


@pytest.mark.parametrize("kind", MATRICES)
@pytest.mark.parametrize("base", ["ols", "m", "mm"])
@pytest.mark.parametrize(
    ("standardize", "scale"),
    [(True, X.std(axis=0)), ("length", np.linalg.norm(centred, axis=0)), (False, 1.0)],
)
def test_closed_forms(kind, base, standardize, scale):
    S, start = (centred / scale).T @ (centred / scale), resolve(base).model.fit(X, y)
    expected = MATRICES[kind](S, 0.3) @ (start.coef_ * scale) / scale
    model = kind(0.3, base, standardize).fit(X, y)
    assert_allclose(model.coef_, expected, rtol=1e-6)
    centre = np.average(X, axis=0, weights=getattr(start, "weights_", None))[None]
    assert_allclose(model.predict(centre), start.predict(centre))


@pytest.mark.parametrize(
    ("rule", "k"),
    [
        ("hk", variance / (alpha**2).max()),
        ("hkb", p * variance / (slopes @ slopes)),
        ("lw", n * p * variance / ((Z @ slopes) ** 2).sum()),
        ("am", variance / p * (alpha**-2).sum()),
        ("gm", variance / np.prod(alpha**2) ** (1 / p)),
        ("median", np.median(variance / alpha**2)),
    ],
)
def test_ridge_rules(rule, k):
    assert constant(rr.Ridge(rule)) == pytest.approx(k)
    assert constant(rr.Ridge(rule, standardize="length")) == pytest.approx(k / n)


@pytest.mark.r
def test_the_rules_of_lm_ridge():
    session.require("MASS")
    code = """m <- MASS::lm.ridge(Employed ~ ., datasets::longley, lambda = seq(0, 0.01, 1e-6))
              c(m$kHKB, m$kLW, m$lambda[which.min(m$GCV)])"""
    fits = [
        rr.fit("TOTEMP ~ .", rr.datasets.longley(), "ridge", k=k) for k in ("mhkb", "mlw", "gcv")
    ]
    ours = [fit.best_params["k"] for fit in fits]
    assert_allclose(ours, np.array(session._start()[0].evalr(code)), rtol=1e-3)


def squared_error(factors, squares=alpha**2):
    return factors**2 * variance / values + (1 - factors) ** 2 * squares


def residual_squares(kind, value):
    matrix = MATRICES[kind](Z.T @ Z, value)
    return ((y - y.mean() - Z @ matrix @ slopes) ** 2).sum(), matrix.trace()


@pytest.mark.parametrize(
    ("rule", "criterion"),
    [
        ("opt", lambda d: squared_error((values + d) / (values + 1)).sum()),
        (
            "mm",
            lambda d: squared_error(
                (values + d) / (values + 1), alpha**2 - variance / values
            ).sum(),
        ),
        ("cl", lambda d: np.dot(residual_squares(rr.Liu, d), [1 / variance, 2])),
        ("gcv", lambda d: (fit := residual_squares(rr.Liu, d))[0] / (n - 1 - fit[1]) ** 2),
    ],
)
def test_lius_rules_minimise_their_criteria(rule, criterion):
    best = minimize_scalar(criterion, bounds=(-20, 2), options={"xatol": 1e-9}).x
    assert constant(rr.Liu(rule)) == pytest.approx(best, rel=1e-5)


def test_kibria_lukmans_rules_summarise_the_best_k_of_each_axis():
    def best(j):
        return minimize_scalar(
            lambda k: squared_error((values - k) / (values + k))[j],
            bounds=(0, values[j]),
            options={"xatol": 1e-10},
        ).x

    ks = np.array([best(j) for j in range(p)])
    assert constant(rr.KibriaLukman()) == pytest.approx(ks.min(), rel=1e-5)
    assert constant(rr.KibriaLukman("harmonic")) == pytest.approx(p / (1 / ks).sum(), rel=1e-5)


def test_a_users_rule_reads_the_canonical_form():
    def rule(c):
        return c.variance * c.p / c.n / (c.eigenvalues[-1] * c.coefficients[0] ** 2)

    assert constant(rr.Ridge(rule)) == pytest.approx(variance * p / n / values[0] / alpha[-1] ** 2)


def test_the_default_ridge_leaves_each_row_out():
    peer = RidgeCV(n * np.logspace(-7, 3, 21)).fit(Z, y)
    model = rr.Ridge().fit(X, y)
    assert model.best_params_ == {"alpha": pytest.approx(peer.alpha_)}
    assert_allclose(model.predict(X), peer.predict(Z))


@pytest.mark.parametrize(
    "model", [rr.Ridge(), rr.Ridge("hkb"), rr.Liu(), rr.KibriaLukman()], ids=repr
)
def test_a_robust_base_ignores_outliers_and_lends_its_tests(model):
    data = rr.datasets.hbk()
    result, base = rr.fit("Y ~ .", data, model, base="mm"), rr.fit("Y ~ .", data, "mm")
    moved = rr.fit("Y ~ .", data.assign(Y=data.Y + 1e3 * (data.index < 10)), model, base="mm")
    assert list(result.outliers) == list(range(10))
    assert_allclose(moved.params, result.params, rtol=1e-6)
    assert_allclose(result.pvalues, base.pvalues)


@pytest.mark.parametrize(
    ("model", "rows", "message"),
    [
        (rr.Ridge("hkb"), 16, "no degree of freedom"),
        (rr.Ridge(lambda c: -1), 60, "k=-1.0"),
        (rr.Liu(lambda c: np.nan), 60, "a finite number"),
        (rr.Ridge(1.0, alpha=2.0), 60, "only one"),
        (rr.Ridge("opt"), 60, "'hkb'"),
        (rr.Liu(base="lts"), 60, "'mm'"),
    ],
)
def test_mistakes_are_named(model, rows, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X[:rows], y[:rows])


def test_the_lasso_chooses_as_scikit_learn_does():
    model = resolve("lasso", cv=KFold(5)).model.fit(X, y)
    peer = LassoCV(alphas=model.cv_results_["alpha"], cv=KFold(5), tol=1e-9, max_iter=10**5)
    assert_allclose(model.predict(X), peer.fit(Z, y).predict(Z), rtol=3e-3)


@pytest.mark.parametrize("seed", range(8))
def test_the_lasso_meets_its_optimality_conditions(seed):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(30, [5, 80][seed % 2])) / 10 ** (seed // 2) + rng.normal(size=(30, 1))
    A = np.column_stack([A, A[:, 0], np.ones(30)])
    b = 1e-6 * (A[:, 0] - A[:, 1] + 0.1 * rng.normal(size=30))
    model = resolve("lasso", alpha=1e-9).model.fit(A, b)
    pull = (b - model.predict(A)) @ A[:, :-1] / (30 * A[:, :-1].std(axis=0) * 1e-9)
    active = model.coef_[:-1] != 0
    assert np.abs(pull).max() < 1 + 1e-3 and model.coef_[-1] == 0
    assert_allclose(pull[active], np.sign(model.coef_[:-1][active]), atol=1e-3)


def test_the_lasso_on_a_balanced_design_with_ties():
    rows = np.arange(24)
    A = np.column_stack([np.eye(4)[rows % 4], np.eye(3)[rows % 3]])
    for seed in range(10):
        b = np.random.default_rng(seed).integers(0, 3, 24).astype(float)
        peer = Lasso(0.01, tol=1e-12, max_iter=10**5).fit(A / A.std(axis=0), b)
        ours = resolve("lasso", alpha=0.01).model.fit(A, b)
        assert_allclose(ours.predict(A), peer.predict(A / A.std(axis=0)), atol=1e-4)


@parametrize_with_checks(
    [rr.Ridge(), rr.Liu(0.5), rr.KibriaLukman(0.1, "mm"), resolve("lasso").model]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
