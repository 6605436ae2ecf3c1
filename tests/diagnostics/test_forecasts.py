"""`compare` on interval data, and its table for a paper."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold

import robustreg as rr


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, half = rng.uniform(0, 10, 40), rng.uniform(0, 1, (2, 40)) * (np.arange(40) % 5 > 0)
    y = 1 + 2 * x + rng.standard_t(2, 40)
    ends = {
        "x_lo": x - half[0],
        "x_hi": x + half[0],
        "y_lo": y - 6 * half[1],
        "y_hi": y + 6 * half[1],
    }
    return pd.DataFrame(ends | {"g": rng.choice(["a", "b"], 40), "count": rng.integers(1, 4, 40)})


def test_scores_are_those_of_forecasts_made_by_hand(data):
    found = rr.compare("y ~ x + g", data, cv=KFold(4), frequencies="count")
    assert len(found.results) == 4 and not found.errors
    y = np.linspace(data["y_lo"], data["y_hi"], 8001)[1::2]
    for method, scores in found.scores.iterrows():
        parts = []
        for train, test in KFold(4).split(data):
            result = rr.fit("y ~ x + g", data.iloc[train], method, frequencies="count")
            parts.append(result.forecast(data.iloc[test]))
        mean, lower, upper, _ = np.vstack(parts).T
        outside = np.maximum(lower - y, 0) + np.maximum(y - upper, 0)
        expected = {
            "CV MAE": np.abs(y.mean(axis=0) - mean),
            "CV covered": (outside == 0).mean(axis=0),
            "CV width": upper - lower,
            "CV interval score": upper - lower + 40 * outside.mean(axis=0),
        }
        for name, values in expected.items():
            assert scores[name] == pytest.approx(np.average(values, weights=data["count"]), 1e-4)
    assert (found.scores["CV covered"] < 1).all()


def test_other_methods_get_the_centres(data):
    found = rr.compare("y ~ x", data, ["centrerange", "ols"])
    centres = {v: (data[f"{v}_lo"] + data[f"{v}_hi"]) / 2 for v in "xy"}
    plain = rr.compare("y ~ x", centres, ["ols"], n_draws=0)
    assert_allclose(found.coefficients, plain.coefficients.loc[["ols", "ols"]])
    assert_allclose(found.scores["CV RMSE"], plain.scores.loc["ols", "CV RMSE"])
    assert found.scores["CV width"].isna().tolist() == [False, True]
    assert "interval score" in str(found) and json.dumps(found.to_dict()) and found.plot().axes
    assert found.journal_table().entries.loc["CV interval score", "centrerange"].best


def test_intervals_have_no_bootstrap_but_crisp_data_do(data):
    with pytest.raises(ValueError, match="no n_draws"):
        rr.compare("y ~ x", data, n_draws=20)
    assert rr.compare("y_lo ~ x_lo", data, ["uncertainlad"], n_draws=3).scores["MSEBE"].item() > 0


@pytest.mark.parametrize("kind", ["pairs", "residual", "wild"])
def test_the_table_for_a_paper_has_the_bootstrap_errors(kind):
    formula, data = "stack.loss ~ .", rr.datasets.stackloss()
    found = rr.compare(formula, data, ["ols", "pcr"], n_draws=30, kind=kind)
    se = rr.fit(formula, data, "ols").bootstrap(30, kind=kind, random_state=0).se
    assert_allclose(found.standard_errors.loc["ols"], se)
    entries = found.journal_table().entries
    for term, entry in entries["ols"][:4].items():
        decimals = len(entry.value.partition(".")[2])
        assert float(entry.value) == round(found.coefficients.loc["ols", term], decimals) != 0
        assert float(entry.se) == round(se[term], decimals) != 0
    assert entries.loc["MSEBE", found.scores["MSEBE"].idxmin()].best
