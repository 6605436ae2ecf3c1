from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.stats import multivariate_normal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.utils.estimator_checks import parametrize_with_checks

import robustreg as rr
from r_bridge.checks import largest_angle
from robustreg.reduction.fitted import STRUCTURES


def sample(n=200, p=5, seed=0, mixing=0.3):
    """Two dimensions of signal; the errors are isotropic when `mixing` is 0."""
    rng = np.random.default_rng(seed)
    y = rng.normal(size=n)
    noise = rng.normal(size=(n, p)) @ (np.eye(p) + mixing * rng.normal(size=(p, p)))
    return 5 + np.c_[y, y**2] @ rng.normal(size=(2, p)) + noise, y


def too_few_rows(estimator):
    reason = "its data have more predictors than rows, which a full covariance must refuse"
    check = "check_sample_weight_equivalence_on_dense_data"
    return {check: reason} if estimator.structure.startswith("unstr") else {}


@parametrize_with_checks(
    [rr.PFC(structure=structure) for structure in STRUCTURES], expected_failed_checks=too_few_rows
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("standardize", [True, False])
def test_the_likelihood_and_reduction_are_those_of_the_reported_parameters(structure, standardize):
    X, y = sample()
    X *= [1, 10, 0.1, 3, 1]
    fit = rr.PFC(2, structure, degree=3, standardize=standardize).fit(X, y)
    errors = X - fit.mean_ - fit.basis_ @ fit.beta_.T @ fit.gamma_.T
    density = multivariate_normal(cov=fit.error_covariance_)
    assert fit.loglik_ == pytest.approx(density.logpdf(errors).sum(), rel=1e-10)
    reduction = np.linalg.solve(fit.error_covariance_, fit.gamma_).T
    assert largest_angle(fit.components_, reduction) < 1e-8
    assert_allclose(fit.transform(X), fit.scores_, atol=1e-10)


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize("seed", range(3))
def test_unstr2_matches_a_general_optimiser_from_many_starts(d, seed):
    X, y = sample(n=60, seed=seed, mixing=0.6)
    residuals = sm.OLS(X, np.vander(y, 4)).fit().resid
    S, S_res = np.cov(X.T, bias=True), np.cov(residuals.T, bias=True)

    def objective(flat):
        G, G0 = np.hsplit(np.linalg.qr(flat.reshape(5, d), mode="complete")[0], [d])
        return np.linalg.slogdet(G.T @ S_res @ G)[1] + np.linalg.slogdet(G0.T @ S @ G0)[1]

    # Local minima abound: for some of these data, 1 random start in 40 reaches the least.
    starts = sorted(np.random.default_rng(seed).normal(size=(1000, 5 * d)), key=objective)[:4]
    starts += [np.transpose(G).ravel() for G in combinations(np.linalg.eigh(S_res)[1].T, d)]
    best = min((minimize(objective, start) for start in starts), key=lambda end: end.fun)
    fit = rr.PFC(d, "unstr2", degree=3, standardize=False).fit(X, y)
    assert fit.loglik_ == pytest.approx(-30 * (5 * np.log(2 * np.pi * np.e) + best.fun), abs=1e-6)
    assert largest_angle(fit.components_, best.x.reshape(5, d).T) < 1e-4


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("data", ["longley", "pollution"])
def test_the_likelihood_rises_with_dimension_on_raw_collinear_data(structure, data):
    frame = getattr(rr.datasets, data)()
    y = frame.pop("MORT" if data == "pollution" else "TOTEMP")
    fit = rr.PFC(None, structure, degree=3, standardize=False).fit(frame, y)
    assert fit.converged_ and (np.diff(fit.dimensions_["loglik"]) > 0).all()


@pytest.mark.parametrize("structure", STRUCTURES)
def test_units_and_constant_columns_do_not_change_the_scores(structure):
    X, y = sample()
    scales = np.array([1e-6, 1, 1e6, 3, 7])
    fit = rr.PFC(2, structure).fit(X, y)
    moved = rr.PFC(2, structure).fit(np.c_[(X + 100) * scales, 0 * y + 0.1], 1e4 - 50 * y)
    assert_allclose(moved.scores_, fit.scores_, atol=1e-7)
    assert moved.loglik_ == pytest.approx(fit.loglik_ - len(y) * np.log(scales).sum())


def test_standardising_does_not_change_the_likelihood_of_collinear_columns():
    X, y = sample()
    X = np.c_[X, 5 * X[:, 0] - X[:, 1]]
    fits = [rr.PFC(1, "unstr", standardize=flag).fit(X, y) for flag in (True, False)]
    assert fits[0].loglik_ == pytest.approx(fits[1].loglik_)


def test_unstr_is_least_squares_for_a_line_and_discriminant_analysis_for_labels():
    X, y = sample()
    slopes = sm.OLS(y, sm.add_constant(X)).fit().params[None, 1:]
    assert largest_angle(rr.PFC(1, "unstr", degree=1).fit(X, y).components_, slopes) < 1e-10
    labels = pd.cut(pd.Series(y), [-9, -0.5, 0.5, 9], labels=["low", "middle", "high"])
    directions = LinearDiscriminantAnalysis().fit(X, labels).scalings_.T
    for given in (labels, labels.astype("string"), list(labels)):
        fit = rr.PFC(2, "unstr", "categ").fit(X, given)
        assert largest_angle(fit.components_, directions) < 1e-10


def test_a_function_can_be_the_basis():
    X, y = sample()
    own = rr.PFC(2, basis=lambda y: np.c_[1e9 * y, y**2, 0 * y + 1]).fit(X, y)
    assert_allclose(own.components_, rr.PFC(2).fit(X, y).components_, atol=1e-10)


@pytest.mark.parametrize("criterion", ["auto", "aic", "bic", "lrt"])
@pytest.mark.parametrize("structure", STRUCTURES)
def test_the_criteria_find_the_dimension(criterion, structure):
    X, y = sample(n=500, mixing=0)
    model = rr.PFC(criterion, structure, degree=4, standardize=False)
    assert model.fit(X, y).n_components_ == 2
    noise = np.random.default_rng(1).normal(size=X.shape)
    assert model.fit_transform(noise, y).shape == (500, int(criterion == "auto"))


def test_counts_and_shares():
    X, y = sample()
    values = rr.PFC(None, degree=3).fit(X, y).eigenvalues_
    share = values[0] / values.sum()
    chosen = [rr.PFC(n, degree=3).fit(X, y).n_components_ for n in (share - 1e-3, share + 1e-3, 9)]
    assert chosen == [1, 2, 3]


def test_p_values_are_uniform_under_the_null_with_few_rows():
    rng, p_values = np.random.default_rng(0), []
    for _ in range(150):
        y = rng.normal(size=40)
        X = rng.normal(size=(40, 12)) + y[:, None]
        fit = rr.PFC(1, "unstr").fit(X, y)
        p_values.append([fit.dimensions_["p_value"][1], *fit.compare_structures(X, y)["p_value"]])
    assert_allclose(np.mean(p_values, axis=0), 0.5, atol=0.08)  # 3.4 standard errors


def test_structures_are_told_apart():
    X, y = sample(n=500, mixing=0)

    def rejected(X):
        table = rr.PFC(2).fit(X, y).compare_structures(X, y)
        return set(table.index[table["p_value"] < 1e-3])

    assert rejected(X) == set()
    unequal = {("iso", "aniso"), ("iso", "unstr"), ("unstr2", "unstr")}
    assert rejected(X * [1, 2, 3, 4, 5]) == unequal
    assert ("aniso", "unstr") in rejected(sample(n=500)[0])
    wide = sample(n=20, p=40)
    assert list(rr.PFC().fit(*wide).compare_structures(*wide).index) == [("iso", "aniso")]


def test_screening_and_summary_agree_with_least_squares():
    X, y = sample()
    frame = pd.DataFrame(X, columns=list("abcde")).assign(flat=1.0, noise=np.cos(np.arange(200)))
    fit = rr.PFC(2).fit(frame, y)
    table, single = fit.screen(0.01), sm.OLS(frame["b"], np.vander(y, 3)).fit()
    assert_allclose(table.loc["b"], [single.fvalue, single.f_pvalue])
    assert table["F"].is_monotonic_decreasing and not {"flat", "noise"} & set(table.index)
    r_squared = sm.OLS(y, sm.add_constant(fit.scores_)).fit().rsquared
    assert fit.summary().tables["Components"].iloc[-1, -1] == pytest.approx(r_squared)
    assert list(fit.set_output(transform="pandas").transform(frame)) == ["pfc0", "pfc1"]


def test_a_constant_response_gives_no_components():
    X, y = sample()
    fit = rr.PFC().fit(X, 0 * y + 0.1)
    assert fit.transform(X).shape == (200, 0) and "Dimension" in str(fit.summary())
    assert fit.screen(1).empty and len(fit.plot().axes) == 1


@pytest.mark.parametrize(
    ("options", "y", "cause"),
    [
        ({"structure": "diag"}, range(6), "structure must be"),
        ({"n_components": 0}, range(6), "n_components must be"),
        ({"degree": 0}, range(6), "degree >= 1"),
        ({"basis": lambda y: y[:3]}, range(6), "returned 3 rows"),
        ({"basis": "categ"}, ["a", "b", None, "a", "b", "a"], "missing"),
        ({}, list("ababab"), "basis='categ'"),
    ],
)
def test_bad_input_names_its_cause(options, y, cause):
    with pytest.raises(ValueError, match=cause):
        rr.PFC(**options).fit(sample(n=6)[0], list(y))


def test_unstr2_refuses_a_problem_past_its_limit():
    X, y = sample(n=400, p=150)
    with pytest.raises(ValueError, match="limited to"):
        rr.PFC(structure="unstr2", basis="pdisc").fit(X, y)
    assert "unstr2" not in rr.PFC(9, basis="pdisc").fit(X, y).compare_structures(X, y).index
