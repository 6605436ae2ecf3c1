"""scikit-learn's own regressors, and users' subclasses of ours, as methods."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector
from sklearn.linear_model import LassoCV, LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import robustreg as rr


@pytest.mark.parametrize(
    "make",
    [
        lambda cv: GridSearchCV(Ridge(), {"alpha": [0.1, 3, 30]}, cv=cv),
        lambda cv: LassoCV(cv=cv),
        lambda cv: make_pipeline(StandardScaler(), LassoCV(cv=cv)),
    ],
)
def test_a_splitter_gets_the_groups(frame, make):
    X, groups = frame[["x", "z"]].to_numpy(), np.arange(80) // 8
    expected = make(list(GroupKFold(3).split(X, groups=groups))).fit(X, frame.y).predict(X)
    assert_allclose(rr.fit("y ~ x + z", frame, make(GroupKFold(3)), groups=groups).fitted, expected)


@pytest.mark.parametrize("pick", [["x"], make_column_selector("^x$"), [1]])
def test_columns_can_be_picked_by_name(frame, pick):
    square = [("square", PolynomialFeatures(2), pick)]
    method = make_pipeline(ColumnTransformer(square, remainder="passthrough"), LinearRegression())
    result, expected = (
        rr.fit("y ~ z + x", frame, method),
        rr.fit("y ~ z + poly(x, 2)", frame, "ols"),
    )
    assert_allclose(result.fitted, expected.fitted)
    assert_allclose(result.predict(frame[:3]), expected.predict(frame[:3]))


def test_a_factor_is_picked_by_its_coded_columns(frame):
    method = make_pipeline(ColumnTransformer([("keep", "passthrough", ["b"])]), Ridge())
    with pytest.raises(ValueError, match=r"selects 'b'.*'b\[T.v\]'"):
        rr.fit("y ~ x + b", frame, method)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda method: method,
        lambda method: GridSearchCV(method, {"linearregression__fit_intercept": [True]}),
        lambda method: TransformedTargetRegressor(method),
    ],
)
def test_weights_pass_through_a_pipeline(frame, wrap):
    method = wrap(make_pipeline(StandardScaler(), LinearRegression()))
    result, expected = (rr.fit("y ~ z + b", frame, m, weights="x") for m in (method, "ols"))
    assert_allclose(result.params, expected.params)


def test_weights_that_cannot_reach_the_regressor_are_refused(frame):
    with pytest.raises(ValueError, match="takes no sample_weight"):
        rr.fit("y ~ z", frame, make_pipeline(StandardScaler(), KNeighborsRegressor()), weights="x")


@pytest.mark.parametrize(
    ("base", "settings"),
    [
        (rr.SVR, {"kernel": "linear", "epsilon": 0.2}),
        (rr.PCRSVR, {"n_components": 1}),
        (rr.Ridge, {"k": "hkb"}),
        (rr.AdaptiveRegressor, {"cells": False}),
    ],
)
def test_a_subclass_may_have_its_own_init(frame, base, settings):
    class Mine(base):
        def __init__(self, label="mine"):
            super().__init__(**settings)
            self.label = label

    mine, ours = (rr.fit("y ~ x + z", frame, method) for method in (Mine(), base(**settings)))
    assert_allclose(mine.params, ours.params)
    assert_allclose(Mine().fit(frame[["x", "z"]], frame.y).coef_, ours.params[1:])
    assert_allclose(mine.refit(keep=[0]).params, ours.refit(keep=[0]).params)
    assert_allclose(mine.bootstrap(20, retune=False).se, ours.bootstrap(20, retune=False).se)


def test_a_subclass_is_fitted_by_its_own_fit(frame):
    class Doubled(rr.Ridge):
        def fit(self, X, y):
            return super().fit(X, 2 * y)

    mine, ours = (rr.fit("y ~ x + z", frame, kind(k=1.0)) for kind in (Doubled, rr.Ridge))
    assert_allclose(mine.params, 2 * ours.params)


class OwnFit(rr.AdaptiveRegressor):
    def fit(self, X, y, sample_weight=None):
        return super().fit(X, y, sample_weight)


@pytest.fixture(scope="module")
def bad_cells():
    rng = np.random.default_rng(0)
    X = 3 * rng.normal(size=(120, 1)) + rng.normal(size=(120, 6))
    y = X.sum(axis=1) + 2 * rng.normal(size=120)
    return pd.DataFrame(X + 15 * (rng.random(X.shape) < 0.08)).add_prefix("x").assign(y=y)


@pytest.mark.filterwarnings("ignore:Repaired")
def test_a_subclass_with_its_own_fit_repairs_cells_as_its_parent_does(bad_cells):
    mine, ours = (rr.fit("y ~ .", bad_cells, method) for method in (OwnFit(), "adaptive"))
    assert_allclose(mine.params, ours.params)
    assert_allclose(mine.predict(bad_cells), ours.predict(bad_cells))
    assert_allclose(mine.fitted, ours.predict(bad_cells))
    assert len(mine.cells) > 50 and mine.cells["column"].isin(bad_cells.columns).all()
    assert "Cells repaired" in str(mine.summary())
    # Without the repair, the slopes run from 0 to 1.9 and their spread is three times as wide.
    assert_allclose(mine.bootstrap(10).se.mean(), ours.bootstrap(10).se.mean(), rtol=0.3)
    assert_allclose(mine.refit(keep=[0]).params, ours.refit(keep=[0]).params)


def test_the_cells_of_a_subclass_are_those_of_the_coded_columns(bad_cells):
    data = bad_cells.assign(g=np.resize([*"abc"], 120))
    alone = rr.fit("y ~ g + .", data, OwnFit())
    compared = rr.compare("y ~ g + .", data, [OwnFit()], cv=2, n_draws=0).results["ownfit"]
    for result in (alone, compared):
        row, column, recorded, *_ = result.cells.iloc[0]
        assert data.loc[row, column] == recorded


def test_a_subclass_with_its_own_predict_is_a_foreign_method(bad_cells):
    class Shifted(rr.AdaptiveRegressor):
        def predict(self, X):
            return super().predict(X, repair=False) + 1

    mine, ours = (rr.fit("y ~ .", bad_cells, method) for method in (Shifted(), "adaptive"))
    assert_allclose(mine.params, ours.params + np.eye(7)[0])
    assert mine.estimator is None and not mine.has_intervals
    assert mine.bootstrap(10).se[1:].mean() < 0.25
    assert_allclose(mine.refit(keep=[0]).params[1:], 1, atol=0.3)


def test_a_foreign_parameter_called_screen_is_left_alone(frame):
    class Screened(LinearRegression):
        def __init__(self, screen=True):
            super().__init__()
            self.screen = screen

    assert rr.fit("y ~ x", frame, Screened()).refit(keep=[0]).method.model.screen
