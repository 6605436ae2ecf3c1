"""The search against plain refitting, and what it must not depend on."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, cross_val_predict

import robustreg as rr
from robustreg.data.folds import make_folds, merge_rows


def sample(n=50, p=3):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    return X, np.sin(2 * X[:, 0]) + X[:, -1] + 0.2 * rng.standard_t(2, n)


def refitted_scores(model, X, y, cv):
    table = {name: values for name, values in model.cv_results_.items() if name != "score"}
    r = []
    for values in zip(*table.values(), strict=True):
        fixed = clone(model).set_params(**dict(zip(table, values, strict=True)))
        r.append(np.abs(y - cross_val_predict(fixed, X, y, cv=cv)))
    r = np.array(r)
    k = 1.345 * 1.4826022 * np.median(r[r.mean(axis=1).argmin()])
    return np.where(r < k, r**2 / (2 * k), r - k / 2).mean(axis=1)


RBF = {"kernel": "rbf", "gamma": [0.1, 2]}


@pytest.mark.parametrize("p", [1, 3])
@pytest.mark.parametrize(
    "model",
    [
        rr.SVR(**RBF, C=[0.1, 10], epsilon=[0, 0.2]),
        rr.EQSVR(**RBF, C=[1, 10], steepness=[0.5, 1]),
        rr.AHSVR(**RBF, C=[1, 100], epsilon=0.1, delta_above=[0.1, 1], delta_below=1),
        rr.TSVR(**RBF, C=[0.1, 10], epsilon=[0.1, 0.5]),
        rr.TLSSVR(**RBF, C=[0.1, 10]),
        rr.RHNTSVR(**RBF, alpha=[1e-3, 1], C=[1, 1e3], delta=[0.01, 0.5, 9], epsilon=[0.1, 0.9]),
        rr.PFCRSVR(structure=["iso", "aniso", "unstr"], n_components=1, C=[1, 9], steepness=1),
        rr.PCSVR(n_components=[0.5, 0.9], C=[0.1, 10], epsilon=0.1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_warm_started_search_equals_refitting_every_setting(model, p):
    X, y = sample(90, p)
    cv = KFold(3)
    model = clone(model).set_params(cv=cv).fit(X, y)
    expected = refitted_scores(model, X, y, cv)
    np.testing.assert_allclose(model.cv_results_["score"], expected, rtol=1e-3)
    frozen = clone(model).set_params(**model.best_params_).fit(X, y)
    np.testing.assert_array_equal(frozen.predict(X), model.predict(X))
    assert not hasattr(frozen, "cv_results_")


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_leave_one_out_is_exact(kernel):
    X, y = sample(30)
    model = rr.LSSVR(kernel=kernel, gamma=[0.1, 2], C=[0.1, 1e3], standardize=False).fit(X, y)
    expected = refitted_scores(model, X, y, LeaveOneOut())
    np.testing.assert_allclose(model.cv_results_["score"], expected, rtol=1e-6)


def test_workers_do_not_change_the_answer():
    X, y = sample()
    one, two = (rr.PCRSVR(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2))
    np.testing.assert_array_equal(one.cv_results_["score"], two.cv_results_["score"])


def test_groups_and_copies_stay_in_one_fold():
    X, y = sample(40)
    groups = np.arange(40) % 8
    for cv in (5, GroupKFold(4)):
        for train, test in make_folds(X, y, np.ones(40), cv, groups)[1]:
            assert not set(groups[train]) & set(groups[test])
    w, splits = make_folds(np.tile(X, (2, 1)), np.tile(y.round(), 2), np.ones(80), 5)
    tested = np.concatenate([test for _, test in splits])
    assert sorted(tested % 40) == list(range(40)) and np.all(w[tested] == 2)


def test_merging_matches_numpy_unique():
    rng = np.random.default_rng(0)
    table, w = rng.integers(0, 3, (200, 3)).astype(float), rng.integers(0, 3, 200)
    rows, merged = merge_rows(table[:, 1:], table[:, 0], w.astype(float))
    unique, counts = np.unique(table.repeat(w, axis=0), axis=0, return_counts=True)
    np.testing.assert_array_equal(table[rows], unique)
    np.testing.assert_array_equal(merged, counts)


def test_a_quantile_is_tuned_as_a_quantile():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (600, 1))
    y = 3 * X[:, 0] * rng.normal(size=600)  # a flat median, and a 0.9 quantile of slope 3.84
    assert rr.SVQR(quantile=0.9).fit(X, y).coef_[0] == pytest.approx(3.84, abs=0.6)


@pytest.mark.parametrize(("noise", "shortened"), [(3.0, True), (1e-3, False)])
def test_wide_data_stop_the_search_early_only_where_light_penalties_lose(noise, shortened):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 120)) + 3 * rng.normal(size=(300, 1))
    coef = rng.normal(size=120)
    y = X @ (coef - coef.mean()) / 11 + noise * rng.normal(size=300)
    default = rr.SVR().fit(X, y)
    whole = rr.SVR(C=np.array([0.01, 0.1, 1, 10, 100]) / 12).fit(X, y)
    assert (len(default.cv_results_["C"]) < len(whole.cv_results_["C"])) == shortened
    assert default.best_params_ == pytest.approx(whole.best_params_)


def test_kernels_that_the_first_fold_rules_out_leave_the_others_scores_as_they_were():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(500, 1))
    y = np.sin(25 * X[:, 0]) + 0.2 * rng.standard_t(3, 500)
    raced = rr.SVR(kernel="rbf").fit(X, y)
    whole = rr.SVR(kernel="rbf", gamma=[4.0**k for k in range(-1, 4)]).fit(X, y)
    kept = np.isin(whole.cv_results_["gamma"], raced.cv_results_["gamma"])
    assert 0 < kept.mean() < 1 and raced.best_params_ == whole.best_params_
    assert raced.cv_results_["score"] == pytest.approx(whole.cv_results_["score"][kept])
