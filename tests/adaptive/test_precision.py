"""Nearly collinear columns and nearly exact responses lose no digits that matter."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import robustreg as rr


def test_a_quadratic_in_timestamps_is_the_one_in_elapsed_time():
    rng = np.random.default_rng(0)
    u = rng.random(200)
    y = 40 * (u - 0.5) ** 2 + rng.uniform(-1, 1, 200) + 10 * (np.arange(200) < 10)
    raw, elapsed = (rr.fit("y ~ t + I(t^2)", {"t": t0 + 600 * u, "y": y}) for t0 in (1.7e9, 0))
    assert list(raw.outliers) == list(range(10))
    assert raw.scale == pytest.approx(elapsed.scale, rel=0.01)
    assert raw.params.iloc[2] == pytest.approx(elapsed.params.iloc[2], rel=2e-3)


def test_a_raw_quartic_in_years():
    rng, year = np.random.default_rng(0), np.linspace(1950, 2020, 150)
    s = (year - 1985) / 35
    y = 3 * s**4 - 2 * s**3 + rng.uniform(-0.3, 0.3, 150) + 2 * (np.arange(150) % 15 == 7)
    powers = [values[:, None] ** np.arange(1, 5) for values in (year, s)]
    raw, centred = (rr.AdaptiveRegressor(shrink=False).fit(X, y) for X in powers)
    assert_array_equal(np.flatnonzero(raw.outliers_), np.arange(7, 150, 15))
    assert_allclose(raw.predict(powers[0]), centred.predict(powers[1]), atol=1e-3)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("tiny", ["difference", "noise"])
def test_outliers_are_found_at_a_ten_millionth(tiny, seed):
    rng = np.random.default_rng(seed)
    (x, z), errors = rng.normal(size=(2, 100)), rng.uniform(-1.7, 1.7, 100)
    errors[:10] += 8
    unit = 1e-7 if tiny == "noise" else 1.0
    other = z if tiny == "noise" else x + 1e-7 * z
    result = rr.fit("y ~ .", {"x": x, "other": other, "y": x + 3 * z + unit * errors})
    assert list(result.outliers) == list(range(10))
    (squares,) = np.linalg.lstsq(np.c_[np.ones(100), x, z][10:], errors[10:])[1]
    assert result.scale == pytest.approx(unit * np.sqrt(squares / 87), rel=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_every_way_of_writing_a_model_gives_one_fit(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(80, 2)), columns=["x", "z"]).assign(one=0.3)
    data = data.assign(g=rng.choice(list("abc"), 80), y=data.x + rng.standard_t(2, 80))
    for forms in (
        ["x + g", "x + C(g, Sum)", "x + C(g, Helmert)", "x + g + one"],
        ["g * x + z", "g / x + z", "C(g, Sum) * x + z"],
    ):
        first, *others = (rr.fit(f"y ~ {form}", data).fitted for form in forms)
        assert_allclose(others, [first] * len(others), atol=1e-9)
