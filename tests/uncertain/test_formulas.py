import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robustreg as rr

U = rr.Uncertain
EXAMPLE = rr.datasets.uncertain_example1()
WEATHER = rr.datasets.newark_weather()


def plane(model):
    return [model.intercept_, *model.coef_]


def as_pandas_intervals(data):
    ends = {name: (data[f"{name}_lo"], data[f"{name}_hi"]) for name in ("x1", "y")}
    return pd.DataFrame({k: pd.arrays.IntervalArray.from_arrays(*v) for k, v in ends.items()})


@pytest.mark.parametrize("form", [lambda d: d, as_pandas_intervals, lambda d: d.astype(str) + ",0"])
def test_the_papers_example_from_any_form_of_columns(form):
    result = rr.fit("y ~ .", form(EXAMPLE.astype(int)), distance="orthogonal", epsilon=6)
    assert_allclose(result.params[["Intercept", "x1"]], [6.425, 1.95])
    for new in ({"x1_lo": 25, "x1_hi": 26}, {"x1": [pd.Interval(25, 26)]}):
        assert_allclose(result.predict(new), 6.425 + 1.95 * 25.5)
        limits = result.predict(new, interval="prediction").iloc[0]
        assert_allclose(limits, 56.08 + 6.6857 * np.array([0, -1, 1]), atol=5e-5)
    assert_allclose(result.forecast({"x1": 25.5})["radius"], 6.6857 - 0.95 * 1.95 / 2, atol=5e-5)


@pytest.mark.parametrize(
    "method", [rr.UncertainSVR, rr.UncertainLeastSquares, rr.UncertainLAD, rr.CentreRange]
)
def test_factors_weights_and_gaps_match_the_estimator(method):
    data = WEATHER.assign(summer=np.where(WEATHER["month"].between(6, 8), "yes", "no"))
    data.loc[5, "dewp_hi"] = np.nan
    result = rr.fit("temp ~ dewp + summer", data, method.__name__.lower(), weights="day")
    rows = data.drop(5)
    X = U.column_stack([U.from_frame(rows, "dewp"), 1.0 * (rows["summer"] == "yes")])
    truth = method().fit(X, U.from_frame(rows, "temp"), rows["day"])
    assert_allclose(result.params, plane(truth), rtol=1e-6)
    assert list(result.dropped) == [5]
    predicted = result.predict(data)
    assert np.isnan(predicted[5])
    assert_allclose(predicted.drop(5), result.fitted)


def test_reports_name_the_callers_rows():
    data = WEATHER.set_axis([f"{m}/{d}" for m, d in zip(WEATHER.month, WEATHER.day, strict=True)])
    result = rr.fit("temp ~ dewp + wind_speed", data)
    assert list(result.outliers) == ["2/12"]
    assert result.summary().facts["Screened out"] == "2/12"
    assert json.loads(json.dumps(result.to_dict()))["outliers"] == ["2/12"]
    unscreened = rr.fit("temp ~ dewp + wind_speed", data, screen=False)
    assert_allclose(result.refit(keep=result.outliers).params, unscreened.params)
    assert "2/12" in [text.get_text() for text in result.plot().axes[0].texts]
    with pytest.raises(AttributeError, match="beliefs"):
        result.conf_int()


def test_refit_keeps_each_rows_level():
    alpha = np.linspace(0.5, 1, 15)
    result = rr.fit("y ~ x1", EXAMPLE, alpha=alpha, epsilon=6)
    rest = EXAMPLE.drop(result.active)
    truth = rr.fit("y ~ x1", rest, alpha=alpha[rest.index], epsilon=6)
    again = result.refit(drop=result.active)
    assert_allclose(again.params, truth.params)
    assert_allclose(again.estimator.epsilon_min_, truth.estimator.epsilon_min_)
    assert again.estimator.objective_ < result.estimator.objective_


def test_a_dot_leaves_out_the_interval_of_a_response_that_is_one_end():
    result = rr.fit("y_hi ~ .", EXAMPLE, "uncertainsvr")
    assert list(result.params.index) == ["Intercept", "x1"]


def test_an_interval_response_with_an_awkward_name_keeps_its_width():
    data = EXAMPLE.rename(columns=lambda name: name.replace("y_", "y (cm)_"))
    objectives = [
        rr.fit(*given).estimator.epsilon_min_
        for given in (("`y (cm)` ~ .", data), ("y ~ x1", EXAMPLE))
    ]
    assert_allclose(objectives, 5.4275)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rr.fit("log(y) ~ x1", EXAMPLE), "only as a plain term"),
        (lambda: rr.fit("y ~ x1", EXAMPLE, "ols"), "methods for intervals"),
        (lambda: rr.fit("temp ~ dwep", WEATHER), "Did you mean 'dewp'"),
        (lambda: rr.fit("y ~ x1", EXAMPLE.assign(y_hi=0)), "above the upper bound.*'y'"),
        (lambda: rr.fit("y ~ x1", EXAMPLE).predict({"x1_lo": 1}), "neither 'x1' nor both"),
    ],
)
def test_bad_formulas_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_summary_names_slopes_that_widths_hold_at_zero():
    data = rr.datasets.newark_weather()
    for method in ("uncertainsvr", "uncertainleastsquares", "uncertainlad"):
        result = rr.fit("temp ~ dewp + humid", data, method=method)
        assert result.params["humid"] == 0
        assert "width of the predictor: humid." in result.summary().notes[0]
    assert rr.fit("temp ~ dewp + humid", data, method="centrerange").summary().notes == []


def test_centre_and_range_predicts_the_ends_of_new_rows():
    data = rr.datasets.newark_weather()
    result = rr.fit("temp ~ dewp", data, method="centrerange")
    (x, y), (dx, dy) = (
        [(data[f"{name}_hi"] + sign * data[f"{name}_lo"]) / 2 for name in ("dewp", "temp")]
        for sign in (1, -1)
    )
    centre, radius = np.polyval(np.polyfit(x, y, 1), x), np.polyval(np.polyfit(dx, dy, 1), dx)
    assert_allclose(result.predict_bounds(data[5:]), np.c_[centre - radius, centre + radius][5:])
    with pytest.raises(ValueError, match="Only method='centrerange'"):
        rr.fit("temp ~ dewp", data).predict_bounds()


def test_bands_from_cut_are_intervals():
    x = np.linspace(0.1, 9.9, 60)
    lower = 5 * np.floor(3 * x / 5)
    expected = plane(rr.UncertainSVR().fit(x[:-1, None], U.linear(lower, lower + 5)[:-1]))
    data = pd.DataFrame({"x": x, "y": pd.cut(3 * x, range(0, 31, 5), right=False)})
    data.loc[59, "y"] = np.nan
    assert_allclose(rr.fit("y ~ x", data).params, expected)
    assert_allclose(plane(rr.UncertainSVR().fit(data[["x"]][:-1], data["y"][:-1])), expected)
    assert len(rr.fit("x ~ y", data, method="ols").params) == 6  # as a predictor, a factor
    with pytest.raises(ValueError, match="open-ended range"):
        rr.fit("y ~ x", data.assign(y=pd.cut(x, [0, 5, np.inf])))


@pytest.mark.filterwarnings("error")
def test_a_dot_takes_many_intervals_in_order():
    centres = np.random.default_rng(0).normal(size=(150, 120))
    ends = {"lo": centres - 0.01, "hi": centres + 0.01}
    data = pd.DataFrame({f"v{j}_{end}": ends[end][:, j] for j in range(120) for end in ends})
    params = rr.fit("v0 ~ .", data, method="centrerange").params
    assert list(params.index[1:]) == [f"v{j}" for j in range(1, 120)]
    assert_allclose(params, np.linalg.lstsq(np.c_[np.ones(150), centres[:, 1:]], centres[:, 0])[0])
