import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_predict

import r_bridge
import robustreg as rr
from r_bridge import session
from r_bridge.checks import r_scaled

pytestmark = pytest.mark.r


def split(name, response):
    frame = getattr(rr.datasets, name)()
    return frame.drop(columns=response), frame[response]


@pytest.fixture
def stackloss():
    return split("stackloss", "stack.loss")


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
@pytest.mark.parametrize("scale", [True, False])
def test_svm_in_the_units_of_the_data_predicts_as_r_does(stackloss, kernel, scale):
    X, y = stackloss[0] / 50, stackloss[1]
    fit = r_bridge.svm(X, y, kernel=kernel, scale=scale, X_new=(X + 0.1).iloc[:, ::-1])
    assert_allclose(fit.predict(X + 0.1), fit.predictions, rtol=1e-10)


@pytest.mark.parametrize(("kernel", "tolerance"), [("linear", 2e-3), ("rbf", 1e-5)])
@pytest.mark.parametrize(("C", "epsilon"), [(0.1, 0.5), (1.0, 0.1)])
def test_svr_solves_e1071s_problem_on_raw_numbers(stackloss, kernel, tolerance, C, epsilon):
    """libsvm rounds the kernel to single precision, and the raw linear one is about 1e4."""
    X, y = stackloss
    options = {"kernel": kernel, "C": C, "epsilon": epsilon, "gamma": 0.02}
    theirs = r_bridge.svm(X, y, scale=False, tolerance=1e-8, X_new=X, **options)
    ours = rr.SVR(standardize=False, **options).fit(X, y)
    assert_allclose(ours.predict(X), theirs.predictions, atol=tolerance)


def test_default_rbf_svr_on_stackloss_agrees_once_the_conventions_match(stackloss):
    X, y = (part.to_numpy(dtype=float) for part in stackloss)
    theirs = r_bridge.svm(X, y, kernel="rbf", X_new=X).predictions
    model = rr.SVR(kernel="rbf", C=1, epsilon=0.1, gamma=1 / 3, standardize=False)
    assert np.abs(model.fit(X, y).predict(X) - theirs).max() > 15
    matched = model.fit(r_scaled(X), r_scaled(y)).predict(r_scaled(X))
    assert_allclose(matched, (theirs - y.mean()) / y.std(ddof=1), atol=1e-3)  # e1071's tolerance


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize(("rows", "count"), [(60, 1), (60, 4), (60, 15), (10, 6)])
def test_pcr_agrees_with_pls_in_slopes_and_signs(scale, rows, count):
    X, y = (part[:rows] for part in split("pollution", "MORT"))
    ours = rr.PCR(n_components=count, standardize=scale).fit(X, y)
    theirs = r_bridge.pcr(X, y, count, scale=scale)
    assert_allclose(ours.coef_, theirs.coef, rtol=1e-8)
    assert ours.intercept_ == pytest.approx(theirs.intercept, rel=1e-9)
    assert_allclose(ours.components_, theirs.components, atol=1e-9)


def test_lmrob_returns_what_r_itself_reports(stackloss):
    X, y = stackloss
    fit = r_bridge.lmrob(X, y, level=0.9, X_new=X[3:5])
    r = session._start()[0]
    r.evalr("set.seed(0); m <- robustbase::lmrob(stack.loss ~ ., datasets::stackloss)")
    assert_allclose(fit.table[["estimate", "se"]], np.array(r.evalr("coef(summary(m))[, 1:2]")))
    assert_allclose(fit.table[["lower", "upper"]], np.array(r.evalr("confint(m, level = 0.9)")))
    expected = r.evalr("predict(m, datasets::stackloss[4:5, ], interval = 'pred', level = 0.9)")
    assert_allclose(fit.prediction, np.array(expected))
    assert list(fit.prediction.index) == [3, 4] and fit.table.index[1] == X.columns[0]


def test_lmrob_leaves_rs_random_stream_alone(stackloss):
    r_bridge.versions()
    r = session._start()[0]
    expected = r.evalr("set.seed(1); runif(1)")[0]
    r.evalr("set.seed(1)")
    r_bridge.lmrob(*stackloss)
    assert r.evalr("runif(1)")[0] == expected


def test_lmrob_marks_a_collinear_column(stackloss):
    X, y = stackloss
    table = r_bridge.lmrob(X.assign(copy=X.iloc[:, 0]), y).table
    assert table.loc["copy", "estimate"] == 0 and table["se"].isna().tolist() == [0, 0, 0, 0, 1]


@pytest.mark.parametrize(("name", "response"), [("hbk", "Y"), ("wood", "y")])
def test_the_adaptive_estimator_rejects_the_rows_that_lmrob_does(name, response):
    rejected = np.flatnonzero(r_bridge.lmrob(*split(name, response)).weights == 0)
    assert list(rr.fit(f"{response} ~ .", getattr(rr.datasets, name)()).outliers) == list(rejected)


def test_rs_errors_and_warnings_are_pythons(stackloss):
    with pytest.raises(r_bridge.RError, match="Invalid number of components"):
        r_bridge.pcr(*stackloss, 9)
    with pytest.warns(r_bridge.RWarning, match="exact fit"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "initial estim")
        r_bridge.lmrob(np.arange(16.0)[:, None], np.r_[0:15, 1000])
    with pytest.raises(r_bridge.RUnavailableError, match=r"install.packages\('absent'\)"):
        session.require("absent")
    with pytest.raises(ValueError, match="NaN"):
        r_bridge.svm(stackloss[0].replace(80, np.nan), stackloss[1])


def test_names_stay_text(stackloss):
    X, y = stackloss
    names = ["a b", "`x`); stop('parsed')", "é ~ ."]
    renamed = r_bridge.lmrob(X.set_axis(names, axis=1), y)
    assert list(renamed.table.index[1:]) == names
    assert_allclose(renamed.coef, r_bridge.lmrob(X, y).coef)


def test_calls_from_several_threads(stackloss):
    with ThreadPoolExecutor(4) as pool:
        fits = list(pool.map(lambda k: r_bridge.pcr(*stackloss, k % 3 + 1), range(24)))
    for k, fit in enumerate(fits):
        assert_allclose(fit.coef, rr.PCR(n_components=k % 3 + 1).fit(*stackloss).coef_)


@pytest.mark.parametrize(
    "model",
    [
        r_bridge.RSVR(kernel="rbf"),
        r_bridge.RPCR(2),
        r_bridge.RLmrob(),
        pytest.param(r_bridge.RPFCR(1), marks=pytest.mark.ldr),
    ],
    ids=repr,
)
def test_regressors_repeat_weighted_rows_and_pickle(stackloss, model):
    X, y = stackloss
    counts = np.arange(21) % 5 // 2
    rows = X.index.repeat(counts + 1)
    weighted = pickle.loads(pickle.dumps(model.fit(X, y, sample_weight=counts + 1)))
    assert_allclose(weighted.predict(X), model.fit(X.loc[rows], y[rows]).predict(X))


@pytest.mark.ldr
def test_pfc_regression_agrees_with_ldr(stackloss):
    ours = rr.PFCR(n_components=1, structure="unstr").fit(*stackloss)
    assert_allclose(r_bridge.RPFCR(1, "unstr").fit(*stackloss).coef_, ours.coef_)


def test_regressors_are_methods_also_on_several_workers(stackloss):
    methods = {"R": r_bridge.RPCR(2), "ours": rr.PCR(n_components=2), "lmrob": r_bridge.RLmrob()}
    design = rr.designs.collinear(n=60, p=3, rho=0.8, contamination=0)
    raw = rr.simulate(design, methods, replications=4, random_state=0, n_jobs=2).raw
    errors = raw.pivot(index="replication", columns="method", values="mse")
    assert_allclose(errors["R"], errors["ours"])
    assert errors.notna().all(axis=None)
    del methods["lmrob"]
    table = rr.compare("stack.loss ~ .", rr.datasets.stackloss(), methods, n_draws=10).table
    assert table.pop("gap se").max() < 1e-12
    assert_allclose(table.loc["R"], table.loc["ours"])
    assert_allclose(*(cross_val_predict(methods[name], *stackloss) for name in ("R", "ours")))


@pytest.mark.filterwarnings("error::r_bridge.RWarning")
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_a_constant_column_does_not_change_svm(stackloss, kernel):
    X, y = stackloss
    wider, options = X.assign(constant=7.0), {"kernel": kernel, "gamma": 0.3}
    expected = r_bridge.svm(X, y, X_new=X, **options).predictions
    fit = r_bridge.svm(wider, y, X_new=wider, **options)
    assert_allclose(fit.predictions, expected, rtol=1e-10)
    assert_allclose(fit.predict(wider), expected, rtol=1e-10)


@pytest.mark.filterwarnings("ignore::r_bridge.RWarning")
def test_an_exact_lmrob_fit_predicts_without_limits():
    fit = r_bridge.lmrob(np.arange(16.0)[:, None], np.r_[0:15, 1000], X_new=[[20.0]])
    assert_allclose(fit.prediction, [[20, np.nan, np.nan]])
    assert fit.coef == pytest.approx([1])
