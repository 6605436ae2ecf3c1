import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_predict

import robustreg as rr


def test_table_agrees_with_the_single_calls(frame):
    table = rr.compare("y ~ x + z", frame, ["ols", "ridge"], cv=KFold(4), n_draws=20).table
    errors = frame.y - cross_val_predict(LinearRegression(), frame[["x", "z"]], frame.y, cv=4)
    assert table.loc["ols", "CV MAE"] == pytest.approx(errors.abs().mean())
    assert table.loc["ols", "CV RMSE"] == pytest.approx(np.sqrt((errors**2).mean()))
    ridge = rr.fit("y ~ x + z", frame, "ridge")
    assert table.loc["ridge", "MSEBE"] == pytest.approx(ridge.bootstrap(20).msebe)
    np.testing.assert_allclose(table.loc["ridge", ridge.params.index], ridge.params)


def test_failures_and_curves_keep_their_rows(frame):
    def broken(X, y):
        raise ZeroDivisionError("no luck")

    def zero(X, y):
        return {"coef": np.zeros(X.shape[1]), "intercept": y.mean()}

    methods = {"ols": "ols", "broken": broken, "curve": rr.LSSVR(kernel="rbf"), "zero": zero}
    comparison = rr.compare("y ~ .", frame, methods, cv=3, n_draws=5)
    table = comparison.table
    assert list(table.index) == list(methods)
    assert table.loc["broken"].isna().all()
    assert "ZeroDivisionError: no luck" in comparison.errors["broken"] in str(comparison)
    assert table.loc["curve", ["MSEBE", "x"]].isna().all()
    assert table["MSEBE"].idxmin() == table["CV MAE"].idxmax() == "zero"
    contents = json.loads(json.dumps(comparison.to_dict(), allow_nan=False))
    assert contents["scores"]["broken"]["CV MAE"] is None


def test_held_out_rows_stay_unseen():
    rng = np.random.default_rng(0)
    noise = pd.DataFrame(rng.normal(size=(30, 41))).add_prefix("x")
    scores = rr.compare("x0 ~ .", pd.concat([noise, noise]), "ols", n_draws=0).scores
    assert scores.loc["ols", "CV RMSE"] > 1


def test_smaller_draws_of_large_data_are_rescaled():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(40_000, 6))).add_prefix("x")
    comparison = rr.compare("x0 ~ .", data, ["ols"])
    assert "5,000 rows, rescaled" in str(comparison)
    assert comparison.table.loc["ols", "MSEBE"] == pytest.approx(40_000**-0.5, rel=0.15)


def test_workers_do_not_change_the_answer(frame):
    tables = [rr.compare("y ~ .", frame, "pls", n_draws=6, n_jobs=k).table for k in (1, 2)]
    pd.testing.assert_frame_equal(*tables)


def test_the_callers_mistakes_are_raised(frame):
    with pytest.raises(ValueError, match="C must be"):
        rr.compare("y ~ x", frame, [rr.SVR(C=-1)])
    with pytest.raises(ValueError, match="cv must be"):
        rr.compare("y ~ x", frame, "ols", cv=1)
    frame.loc[0, "x"] = np.nan
    with pytest.raises(ValueError, match="some rows were left out"):
        rr.compare("y ~ x", frame, "ols", cv=list(KFold(3).split(frame)))


def test_one_wild_row_does_not_hide_the_better_method():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 90, 100)
    data = pd.DataFrame({"x": np.r_[9999, x[1:]], "y": x + rng.normal(0, 5, 100)})
    scores = rr.compare("y ~ x", data, ["ols", "adaptive"], n_draws=0).scores
    gap = scores["CV capped MAE"].diff(-1)["ols"]
    assert gap > 5 * scores.loc["ols", "gap se"] > scores.loc["adaptive", "gap se"] == 0


def test_each_method_is_resampled_in_its_own_way():
    """Pairs would inflate the errors of MM on so few rows many times."""
    data = rr.datasets.pollution()
    found = rr.compare("MORT ~ .", data, ["mm"], n_draws=30, cv=2)
    assert found.scores["MSEBE"]["mm"] == pytest.approx(found.results["mm"].bse[1:].mean(), rel=0.5)
