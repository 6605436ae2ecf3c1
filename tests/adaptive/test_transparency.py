"""The flags, the weights, the plot, the summary and `detect_outliers` tell one story."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import robustreg as rr

ERRORS = {
    "shifted": lambda rng, x: rng.normal(size=len(x)) + 9 * (np.arange(len(x)) < 20),
    "adjoining": lambda rng, x: rng.normal(size=len(x)) + 4.5 * (np.arange(len(x)) < 50),
    "heavy": lambda rng, x: rng.standard_t(2, len(x)),
    "skewed": lambda rng, x: rng.lognormal(size=len(x)),
    "growing": lambda rng, x: rng.normal(size=len(x)) * np.exp(0.7 * x),
}


def sample(kind, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, 300))
    return pd.DataFrame({"x": x, "z": z, "y": 0.3 * x + 2 * z + ERRORS[kind](rng, x)})


@pytest.mark.parametrize("kind", ERRORS)
def test_flags_weights_plot_and_detection_agree(kind):
    data = sample(kind)
    result, found = rr.fit("y ~ .", data), rr.detect_outliers("y ~ .", data)
    assert_array_equal(result.flags, result.weights < 0.5)
    assert_array_equal(result.flags, found.flags)
    assert found.flags.sum() >= rr.detect_outliers("y ~ .", data, level=1e-4).flags.sum()
    panel = result.plot("residuals").axes[0]
    limit = max(line.get_ydata()[0] for line in panel.lines)
    heights = np.concatenate([points.get_offsets()[:, 1] for points in panel.collections])
    assert np.count_nonzero(np.abs(heights) > limit) == result.flags.sum()


@pytest.mark.parametrize("kind", ERRORS)
def test_the_weights_give_the_unshrunken_fit(kind):
    data = sample(kind)
    result = rr.fit("y ~ .", data)
    weights = result.weights * result.precision
    expected = sm.WLS(data.y, sm.add_constant(data[["x", "z"]]), weights).fit().params.to_numpy()
    assert_allclose(result.table().unshrunk, expected + [result.fit.noise.shift, 0, 0])
    assert ("intercept is moved" in str(result.summary().facts)) == bool(result.fit.noise.shift)


@pytest.mark.parametrize(
    ("kind", "fact", "words"),
    [
        ("growing", "Error variance", "changes with x"),
        ("heavy", "Tails", "heavy"),
        ("skewed", "Tails", "upper"),
        ("adjoining", "Outlier cutoff", "lowered"),
    ],
)
def test_the_summary_says_what_was_done(kind, fact, words):
    assert words in rr.fit("y ~ .", sample(kind)).summary().facts[fact]


def test_plain_errors_get_equal_precisions():
    result = rr.fit("y ~ .", sample("shifted"))
    assert (result.precision == 1).all() and "Precision weights" not in result.summary().facts


def test_precisions_that_move_the_plane_are_given_up():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    result = rr.fit("y ~ x", {"x": x, "y": np.exp(1 + 0.7 * x) * rng.gamma(8, 1 / 8, 2000)})
    assert (result.precision == 1).all()
    assert "not used" in result.summary().facts["Estimated precisions"]
