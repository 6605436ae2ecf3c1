import random
import time
import warnings

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso, LinearRegression

import robustreg as rr
from robustreg.simulation import engine
from robustreg.simulation.designs import ByScenario, Design, collinear


def assert_same_rows(first, second):
    assert_frame_equal(
        *(raw.drop(columns="time").reset_index(drop=True) for raw in (first, second)),
        check_exact=True,
    )


def least_squares(X, y):
    Z = np.c_[np.ones(len(y)), X]
    theta, rss = np.linalg.lstsq(Z, y)[:2]
    df = len(y) - len(theta)
    half = stats.t.ppf(0.975, df) * np.sqrt(rss[0] / df * np.diag(np.linalg.inv(Z.T @ Z)))
    limits = {"lower": theta - half, "upper": theta + half}
    return {"coef": theta[1:], "intercept": theta[0], "variance": rss[0] / df, **limits}


def test_rows_match_fits_made_by_hand():
    measures = {"worst": lambda draw, fit: np.abs(fit.coef - draw.coef).max()}
    methods = {"name": "ols", "estimator": LinearRegression(), "function": least_squares}
    study = rr.simulate(collinear([20, 30], 3, intercept=2), methods, 3, measures=measures)
    assert len(study.raw) == 18
    for row in study.raw.itertuples():
        draw = study.draw(row.replication, n=row.n)
        model = LinearRegression().fit(draw.X, draw.y)
        error, residual = model.coef_ - draw.coef, model.predict(draw.X_test) - draw.y_test
        assert_allclose(
            [row.mse, row.mae, row.bias, row.worst, row.intercept_mse, row.rmse**2],
            [np.mean(error**2), np.mean(abs(error)), error.mean(), abs(error).max()]
            + [(model.intercept_ - 2) ** 2, np.mean(residual**2)],
        )
        assert row.time > 0
        assert np.isnan(row.variance) == (row.method != "function")


def test_least_squares_theory_is_recovered_within_monte_carlo_error():
    X = np.random.default_rng(0).normal(size=(15, 2))
    design = Design(lambda rng: (X, 1 + X @ [2, 3] + rng.normal(size=15), [2, 3], 1))
    study = rr.simulate(design, [least_squares], 1500)
    Z = np.c_[np.ones(15), X]
    variances = np.diag(np.linalg.inv(Z.T @ Z))
    each = {"bias": 0, "empirical_se": variances**0.5, "mse": variances, "coverage": 0.95}
    whole = each | {"mse": variances[1:].mean(), "empirical_se": variances[1:].mean() ** 0.5}
    for frame, truths in [(study.coefficients, each), (study.table, whole | {"variance": 1})]:
        for name, truth in truths.items():
            assert (abs(frame[name] - truth) < 3.5 * frame[f"{name}_se"]).all(), name
    found = study.coefficients
    assert_allclose(found["bias_se"], found["empirical_se"] / 1500**0.5)
    assert_allclose(found["empirical_se_se"], found["empirical_se"] / 2998**0.5, rtol=0.15)
    binomial = np.sqrt(found["coverage"] * (1 - found["coverage"]) / 1499)
    assert_allclose(found["coverage_se"], binomial)


def test_named_methods_get_intervals_on_request():
    design, methods = collinear(40, 3, slopes="sparse"), ["ols", least_squares, "adaptive"]
    study = rr.simulate(design, methods, 60, measures=["coverage"])
    table = study.table.set_index("method")[["coverage", "interval_width"]]
    assert_allclose(table.loc["ols"], table.loc["least_squares"])
    assert table.loc["adaptive", "coverage"] > 0.88
    half = rr.simulate(design, ["ols"], 60, measures="coverage", level=0.5).table
    ratio = half["interval_width"][0] / table.loc["ols", "interval_width"]
    assert ratio == pytest.approx(stats.t.ppf(0.75, 36) / stats.t.ppf(0.975, 36))
    assert "coverage" not in rr.simulate(design, ["ols"], 2).table


@pytest.mark.parametrize("method", ["ols", "adaptive", "pcr"])
def test_intervals_are_those_of_fit(method):
    study = rr.simulate(collinear(40, 3, contamination=0.1), method, 1, measures="coverage")
    draw = study.draw()
    limits = rr.fit(
        "y ~ .", dict(zip("yabc", [draw.y, *draw.X.T], strict=True)), method
    ).conf_int()[1:]
    assert_allclose(study.raw["interval_width"], (limits["upper"] - limits["lower"]).mean())


def random_methods():
    def jittered(X, y):
        return {"coef": stats.norm.rvs(size=X.shape[1]) + random.random()}

    return {"ols": "ols", "trees": ExtraTreesRegressor(2), "jittered": jittered}


def test_results_do_not_depend_on_workers_or_chunks(monkeypatch):
    def run(**options):
        return rr.simulate(collinear([20, 30], 3), random_methods(), 6, **options).raw

    state = random.getstate()
    serial = run()
    assert random.getstate() == state
    assert serial.query("method == 'jittered'")["mse"].is_unique
    assert_same_rows(serial, run(n_jobs=2))
    with joblib.parallel_config(backend="threading"):
        assert_same_rows(serial, run(n_jobs=3))
    monkeypatch.setattr(engine, "CHUNK_SECONDS", 1e-9)
    assert_same_rows(serial, run())


def test_growing_a_study_leaves_its_rows_unchanged():
    methods = random_methods()
    small = rr.simulate(collinear(20, 3), {"jittered": methods["jittered"]}, 3).raw
    large = rr.simulate(collinear([30, 20], 3, errors=["t3", "normal"]), methods, 5).raw
    kept = large.query(
        "n == 20 and errors == 'normal' and method == 'jittered' and replication < 3"
    )
    assert_same_rows(small, kept.drop(columns="errors"))


def test_a_fresh_seed_is_recorded():
    first, second = (rr.simulate(collinear(), "ols", 2, random_state=None) for _ in range(2))
    assert first.random_state != second.random_state
    assert_same_rows(
        first.raw, rr.simulate(collinear(), "ols", 2, random_state=first.random_state).raw
    )


def test_failures_and_stalls_are_recorded_and_counted():
    def moody(X, y):
        if y[0] > 0:
            raise ZeroDivisionError("positive start")
        return {"coef": np.zeros(3)}

    def stalls(X, y):
        warnings.warn("too slow", ConvergenceWarning, stacklevel=1)
        return {"coef": np.zeros(3)}

    methods = {
        "moody": moody,
        "nan": lambda X, y: {"coef": np.full(3, np.nan)},
        "short": lambda X, y: {"coef": np.zeros(2)},
        "warns": stalls,
        "says": lambda X, y: {"coef": np.zeros(3), "converged": False},
        "lasso": Lasso(1e-4, max_iter=1),
    }
    for n_test in (0, 10):
        with pytest.warns(engine.FailedFitWarning, match="of 72 fits failed"):
            study = rr.simulate(collinear(20, 3, n_test=n_test), methods, 12)
        positive = sum(study.draw(k).y[0] > 0 for k in range(12))
        assert 0 < positive < 12
        assert study.table["failures"].tolist() == [positive, 12, 12, 0, 0, 0]
        assert study.table["not_converged"].tolist() == [0, 0, 0, 12, 12, 12]
        assert study.table["failure_rate"][0] == positive / 12
        assert study.table["mse"].isna().tolist() == [False, True, True, False, False, False]
    assert "ZeroDivisionError: positive start" in set(study.raw["message"])
    assert study.summary()["moody"].iloc[0].endswith(f"({positive} failed)")
    assert study.summary()["warns"].iloc[0].endswith("(12 not converged)")
    assert study.pmse("moody", "warns")["pairs"][0] == 12 - positive


def test_a_study_in_which_everything_fails_still_reports():
    with pytest.warns(engine.FailedFitWarning):
        study = rr.simulate(collinear(), {"broken": lambda X, y: 1 / 0}, 2)
    assert "(2 failed)" in repr(study)


def test_one_method_cannot_spoil_the_data_of_the_next():
    def vandal(X, y, draw):
        truth = draw.coef.copy()
        X[:] = y[:] = draw.X[:] = draw.y[:] = draw.coef[:] = 0
        return {"coef": truth, "n": 3, "mse": 5, "s": 1, "s_se": 2}

    study = rr.simulate(collinear(), [vandal, "ols"], 2)
    raw = study.raw
    assert study.table.loc[0, ["s", "s_se", "fit_s_se"]].tolist() == [1, 0, 2]
    assert raw.loc[0, ["mse", "n", "fit_n", "fit_mse"]].tolist() == [0, 100, 3, 5]
    assert_same_rows(raw[1::2].dropna(axis=1), rr.simulate(collinear(), ["ols"], 2).raw)


def test_a_method_may_depend_on_the_scenario():
    method = ByScenario(lambda scenario: rr.PCR(n_components=scenario["p"] - 1))
    raw = rr.simulate(collinear(p=[3, 6]), {"pcr": method}, 1).raw
    assert raw["n_components"].tolist() == [2, 5]


def test_slow_draws_are_split_into_short_chunks(monkeypatch, tmp_path):
    def slow(X, y):
        time.sleep(0.02)
        return {"coef": np.zeros(5)}

    monkeypatch.setattr(engine, "CHUNK_SECONDS", 0.03)
    study = rr.simulate(collinear(), [slow], 10, checkpoint=tmp_path)
    assert study.raw["replication"].tolist() == list(range(10))
    assert len(list(tmp_path.glob("*.npz"))) >= 5


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"replications": 0}, "replications must be"),
        ({"replications": 10**9}, "the limit is"),
        ({"random_state": 1.5}, "random_state must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"level": 95}, "level must be"),
        ({"methods": ["pcrsv"]}, "Did you mean"),
        ({"methods": [rr.SVR(C=-1)]}, "C must be"),
        ({"methods": [ByScenario(len)]}, "needs a label"),
        ({"measures": ["covrage"]}, "Did you mean 'coverage'"),
        ({"measures": {"mse": len}}, "is taken"),
        ({"design": Design(lambda rng, method: 0, method=1)}, "name of a result column"),
        ({"design": lambda rng: (np.ones((3, rng.integers(1, 9))), np.ones(3))}, "same throughout"),
    ],
)
def test_bad_calls_are_refused(options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        rr.simulate(**{"design": collinear(), "methods": ["ols"]} | options)


def test_an_error_in_the_generator_names_the_draw():
    with pytest.raises(ZeroDivisionError, match='replication 0 of scenario {"n": 0}'):
        rr.simulate(Design(lambda rng, n: 1 / n, n=0), ["ols"])
