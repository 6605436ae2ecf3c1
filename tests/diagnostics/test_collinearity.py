import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.stats.outliers_influence import variance_inflation_factor

import robustreg as rr


def sample(n=40, p=3):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(n, p)) + rng.normal(size=(n, 1))).add_prefix("x")
    return frame.assign(y=frame["x0"] + rng.normal(size=n))


def test_pollution_agrees_with_statsmodels_on_the_raw_design():
    data = rr.datasets.pollution()
    found = rr.diagnose("MORT ~ .", data)
    X = sm.add_constant(data.drop(columns="MORT"))
    influence = sm.OLS(data["MORT"], X).fit().get_influence()
    assert_allclose(found.vif, [variance_inflation_factor(X.to_numpy(), j) for j in range(1, 16)])
    assert_allclose(found.cooks_distance, influence.cooks_distance[0])
    assert_allclose(found.leverage, influence.hat_matrix_diag)
    assert_allclose(found.correlation, data.drop(columns="MORT").corr(), atol=1e-12)
    assert list(found.influential + 1) == [2, 6, 28, 29, 32, 37, 48, 59]
    assert_allclose([found.r_squared, found.residual_sd], [0.76488, 34.929], rtol=2e-5)


def test_longley_gives_the_published_figures_under_each_convention():
    data = rr.datasets.longley()
    five, six = rr.diagnose("TOTEMP ~ . - YEAR", data), rr.diagnose("TOTEMP ~ .", data)
    assert_allclose(five.vif, [130.83, 639.05, 10.79, 2.51, 339.01], atol=0.005)
    assert_allclose(five.uncentred_vif, [5209.48, 306.54, 37.74, 39.98, 2825.30], atol=0.005)
    assert_allclose([five.condition_index, six.condition_index], [1094.2, 43275], rtol=2e-5)
    X = sm.add_constant(data.drop(columns="TOTEMP")).to_numpy()
    _, s, V = np.linalg.svd(X / np.linalg.norm(X, axis=0))
    parts = (V / s[:, None]) ** 2
    assert_allclose(six.variance_proportions, parts / parts.sum(axis=0), atol=1e-9)
    assert six.centred_condition_index == pytest.approx(np.linalg.cond(np.corrcoef(X.T[1:])) ** 0.5)


def test_origins_and_units_change_neither_vifs_nor_influence():
    data = sample()
    before, after = (rr.diagnose("y ~ .", d) for d in (data, (data + 1e6) * [1e-9, 1, 1e9, 1e3]))
    assert_allclose(after.vif, before.vif, rtol=1e-8)
    assert_allclose(after.cooks_distance, before.cooks_distance, atol=1e-9)
    assert "centred" in str(after)


def test_a_factor_has_one_generalised_vif():
    data = sample().assign(g=lambda d: pd.qcut(d["x1"], 3, labels=list("abc")))
    found = rr.diagnose("y ~ x0 + g + x2", data)
    R, det = found.correlation.to_numpy(), np.linalg.det
    expected = det(R[1:3, 1:3]) * det(R[::3, ::3]) / det(R)
    assert_allclose(found.gvif["gvif"], [found.vif["x0"], expected, found.vif["x2"]])


def test_exact_dependence_constants_and_lone_rows_are_named():
    data = sample().assign(lone=np.arange(40) == 7)
    plain = rr.diagnose("y ~ .", data)
    found = rr.diagnose("y ~ .", data.assign(both=data["x0"] + data["x1"], flat=0.1))
    assert list(found.vif.index[np.isinf(found.vif)]) == ["x0", "x1", "both"]
    assert np.isnan(found.vif["flat"]) and found.vif["x2"] == pytest.approx(plain.vif["x2"])
    assert np.isinf(found.condition_indices).sum() == 2
    assert_allclose(found.cooks_distance, plain.cooks_distance)
    assert list(np.flatnonzero(found.cooks_distance.isna())) == [7]
    assert all(word in str(found) for word in ("Exactly collinear", "Constant", "leverage 1"))
    found.plot().savefig(io.BytesIO(), dpi=30)


@pytest.mark.parametrize(
    "data", [sample(12, 50), sample().assign(y=0.1), sample().eval("y = 2 * x1 + 1")]
)
def test_an_exact_fit_has_no_influence_measures(data):
    found = rr.diagnose("y ~ .", data)
    assert found.cooks_distance.isna().all() and "exactly" in str(found)
    assert "Normal QQ plot" not in [panel.get_title() for panel in found.plot().axes]


def test_labels_survive_dropped_rows_and_stay_text():
    data = sample().set_axis([f"$r_{{{i}$" for i in range(40)]).rename(columns={"x0": "<b>$^$"})
    data.iloc[3, 1], data.iloc[9, 3] = np.nan, 50
    found = rr.diagnose("y ~ .", data)
    assert found.cooks_distance.idxmax() == "$r_{9$" and len(found.cooks_distance) == 39
    assert "<b>" not in found._repr_html_()
    found.plot().savefig(io.BytesIO(), dpi=30)
