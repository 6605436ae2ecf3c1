"""Relative weights, planes through the origin, and models without predictors."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import robustreg as rr
from robustreg.adaptive.fitting import fit_rows
from robustreg.data.model import ModelData


def weighted(rng, power, spread, n=100):
    """The errors' variance falls as the weight to this power."""
    x, w = rng.normal(size=n), np.exp(spread * rng.normal(size=n))
    return {"x": x, "y": x + rng.normal(size=n) * w ** (-power / 2), "w": w}


@pytest.mark.parametrize(("power", "spread"), [(1, 2), (0, 1)])
def test_precision_and_sampling_weights_keep_the_size_and_flag_nothing(power, spread):
    samples = (weighted(np.random.default_rng(seed), power, spread) for seed in range(150))
    results = [rr.fit("I(y - x) ~ x", data, weights="w") for data in samples]
    assert 0.01 <= np.mean([result.pvalues["x"] < 0.05 for result in results]) <= 0.08
    assert np.mean([result.flags for result in results]) < 0.003


@pytest.mark.parametrize("power", [0, 1])
def test_flags_and_new_responses_allow_for_the_weights(power):
    data = weighted(np.random.default_rng(0), power, 1.5, 3000)
    sd = data["w"] ** (-power / 2)
    data["y"][:30] += 10 * sd[:30]
    result = rr.fit("y ~ x", data, weights="w")
    assert result.flags[:30].all() and result.flags[30:].sum() <= 2
    limits = result.predict(interval="prediction")
    covered = ((limits.lower < data["y"]) & (data["y"] < limits.upper))[30:]
    assert covered.groupby(data["w"][30:] > 1).mean().between(0.925, 0.975).all()


def test_sampling_weights_give_the_plane_of_the_population():
    """Two strata have the slopes 0 and 0.6, and the second is a tenth of the sample only."""
    rng, rare = np.random.default_rng(0), np.arange(4000) < 400
    x = rng.normal(size=4000)
    data = {"x": x, "y": 0.6 * rare * x + rng.normal(size=4000), "w": np.where(rare, 9.0, 1.0)}
    expected = sm.WLS(data["y"], sm.add_constant(x), data["w"]).fit(cov_type="HC2")
    table = rr.fit("y ~ x", data, weights="w").table()
    assert table.unshrunk["x"] == pytest.approx(expected.params[1], abs=0.01)
    assert table.se["x"] == pytest.approx(expected.bse[1], rel=0.1)


@pytest.mark.parametrize("kind", ["plain", "dummies", "ones", "wide"])
def test_a_plane_through_the_origin(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(5, 1, (120, 200 if kind == "wide" else 4))
    if kind == "dummies":
        X[:, 2:] = np.eye(2)[np.arange(120) % 2]
    if kind == "ones":
        X[:, 3] = 2.5
    y = X[:, :4] @ [2, -1, 3, 1] + rng.uniform(-1, 1, 120) + 40 * (np.arange(120) < 15)
    fit = fit_rows(replace(ModelData.of(X, y), intercept=False))
    assert fit.intercept == 0
    assert_array_equal(np.flatnonzero(fit.rows.outliers), np.arange(15))
    if kind == "wide":
        assert_allclose(fit.coef[:4], [2, -1, 3, 1], atol=0.25)
        return
    expected, scores = sm.OLS(y[15:], X[15:]).fit(), fit.scores()
    assert_allclose(fit.unshrunk().coef, expected.params)
    se = np.sqrt(np.diag(scores.bread @ scores.meat @ scores.bread.T))
    assert_allclose(se[1:], expected.bse, rtol=0.12)
    assert scores.df == expected.df_resid


def test_a_model_without_predictors_is_the_mean_of_the_good_rows():
    y = np.random.default_rng(0).uniform(size=50) + 20 * (np.arange(50) < 8)
    result = rr.fit("y ~ 1", {"y": y})
    assert list(result.outliers) == list(range(8))
    assert result.params["Intercept"] == pytest.approx(y[8:].mean())
    assert result.bse["Intercept"] == pytest.approx(y[8:].std(ddof=1) / np.sqrt(42), rel=0.05)
