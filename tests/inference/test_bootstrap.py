import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import robustreg as rr
from robustreg.inference.draws import Pairs


def slope(X, y):
    return {"coef": [np.cov(X[:, 0], y)[0, 1] / X[:, 0].var(ddof=1)]}


@pytest.mark.parametrize(
    ("kind", "errors"), [("pairs", "HC1"), ("wild", "HC3"), ("residual", None)]
)
def test_standard_errors_match_the_closed_forms(kind, errors):
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    data = pd.DataFrame({"x": x, "y": x + np.abs(x) * rng.normal(size=400)})
    expected = smf.ols("y ~ x", data).fit(cov_type=errors or "nonrobust").bse
    draws = rr.fit("y ~ x", data, "ols").bootstrap(1500, kind=kind)
    assert_allclose(draws.se, expected, rtol=0.06)  # three Monte Carlo errors
    assert draws.msebe == draws.se["x"]


@pytest.mark.parametrize("kind", ["pairs", "wild"])
def test_groups_are_resampled_whole(kind):
    rng = np.random.default_rng(0)
    g = np.arange(400) // 5
    data = pd.DataFrame({"x": rng.normal(size=80)[g], "y": rng.normal(size=80)[g], "g": g})
    expected = smf.ols("y ~ x", data).fit(cov_type="cluster", cov_kwds={"groups": g}).bse
    result = rr.fit("y ~ x", data, "ols", groups="g")
    assert_allclose(result.bootstrap(800, kind=kind).se, expected, rtol=0.1)


@pytest.mark.parametrize("kind", ["percentile", "bca"])
def test_intervals_match_scipy_on_the_same_draws(kind):
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=40)
    y = x + rng.lognormal(size=40)
    ours = rr.fit("y ~ x", {"x": x, "y": y}, "ols").bootstrap(400)
    earlier = stats.bootstrap((x,), np.mean, n_resamples=9, method="basic", rng=0)
    earlier.bootstrap_distribution = ours.draws["x"].to_numpy()
    theirs = stats.bootstrap(
        (x, y),
        lambda x, y: np.polyfit(x, y, 1)[0],
        paired=True,
        n_resamples=0,
        bootstrap_result=earlier,
        method=kind,
    )
    # scipy reads a share q at place 1 + (B - 1) q among the draws, and we at (B + 1) q.
    ordered, places = np.sort(ours.draws["x"]), np.arange(1, 401)
    shares = (np.interp(theirs.confidence_interval, ordered, places) - 1) / 399
    assert_allclose(ours.conf_int(kind=kind).loc["x"], np.interp(401 * shares, places, ordered))


def test_acceleration_of_many_rows_needs_few_fits():
    calls = []

    def mean(X, y):
        calls.append(len(y))
        return {"coef": [0.0], "intercept": y.mean()}

    y = np.random.default_rng(0).lognormal(0, 1.5, 400)
    result = rr.fit("y ~ x", {"x": np.arange(400), "y": y}, mean)
    found = [result.bootstrap(2, random_state=k).acceleration["Intercept"] for k in range(20)]
    assert len(calls) == 1 + 20 * (2 + 50)
    assert np.mean(found) == pytest.approx(stats.skew(y) / (6 * 20), rel=0.3)


def test_statistic_that_no_deletion_changes_and_failed_draws():
    def median(X, y):
        if X.max() < 19:
            raise RuntimeError("the last row is needed")
        return {"coef": [0.0], "intercept": np.median(y)}

    data = {"x": np.arange(20), "y": [*range(1, 9), *[9] * 4, *range(10, 18)]}
    draws = rr.fit("y ~ x", data, median).bootstrap(300)
    limits = draws.conf_int(kind="bca")
    assert limits.lower["Intercept"] < 9 < limits.upper["Intercept"]
    assert limits.loc["x"].tolist() == [0, 0]
    assert 80 < draws.n_failed == 300 - len(draws.draws) < 140  # (19/20)^20 of them
    assert "the last row is needed" in str(draws)
    assert json.loads(json.dumps(draws.to_dict(kind="bca")))["n_failed"] == draws.n_failed


def test_draws_depend_on_the_seed_alone(frame):
    result = rr.fit("y ~ .", frame, "ridge")
    serial = result.bootstrap(12, random_state=3).draws
    pd.testing.assert_frame_equal(serial, result.bootstrap(12, random_state=3, n_jobs=2).draws)
    assert not serial.equals(result.bootstrap(12, random_state=4).draws)
    assert not serial.equals(result.bootstrap(12, random_state=3, retune=False).draws)


def test_no_draw_loses_a_level(frame):
    frame.loc[:1, "a"] = "a rare baseline"
    frame["dummy"] = (frame.index == 9) * 1.0
    result = rr.fit("y ~ a * x + dummy", frame, "ols")
    scheme, rng = Pairs(result.frame, None, result.flags), np.random.default_rng(0)
    for _ in range(100):
        X, counts = result.data.X, scheme(0, rng).frequencies
        assert np.linalg.matrix_rank(X[counts > 0] - X[counts > 0].mean(axis=0)) == X.shape[1]
    assert "at most 5 rows" in " ".join(result.bootstrap(5).summary().notes)


@pytest.mark.parametrize("kind", ["pairs", "residual", "wild"])
def test_repeated_outliers_do_not_break_the_draws(kind):
    rng = np.random.default_rng(0)
    x = rng.normal(size=60)
    y = x + rng.normal(size=60)
    x[:18] += 10
    y[:18] -= 30
    se = rr.fit("y ~ x", {"x": x, "y": y}).bootstrap(200, kind=kind).se["x"]
    clean = rr.fit("y ~ x", {"x": x[18:], "y": y[18:]}, "ols").bse["x"]
    assert 0.7 < se / clean < 1.6


def test_component_signs_are_aligned():
    rng = np.random.default_rng(0)
    t = rng.normal(size=100)
    X = np.outer(t, [1, -1, 1, -1]) + 0.3 * rng.normal(size=(100, 4))
    data = pd.DataFrame(X).add_prefix("x").assign(y=t)
    result = rr.fit("y ~ .", data, "pcr", n_components=1)
    assert (result.bootstrap(50).components[:, 0] @ result.fit.reduction.components[0] > 0.99).all()


def test_mistakes_are_named(frame):
    result = rr.fit("y ~ x", frame, slope)
    with pytest.raises(ValueError, match="kind must be"):
        result.bootstrap(kind="block")
    with pytest.raises(ValueError, match="not linear"):
        rr.fit("y ~ x", frame, "lssvr", kernel="rbf").bootstrap()
    with pytest.raises(ValueError, match="move a quantile"):
        rr.fit("y ~ x", frame, "svqr", quantile=0.9).bootstrap(kind="wild")
    with pytest.raises(ValueError, match="ignores groups"):
        rr.fit("y ~ x", frame, "ols", groups="a").bootstrap(kind="residual")


def long_table(errors, n=20_000):
    rng = np.random.default_rng(5)
    X = rng.normal(size=(n, 5)) + rng.normal(size=(n, 1))
    e = rng.normal(size=n)
    e = {"outliers": e + 15 * (rng.random(n) < 0.1), "skewed": np.exp(e)}[errors]
    return pd.DataFrame(1 + X).add_prefix("x").assign(y=X @ [2, -1, 0.02, 0, 0] + e)


@pytest.mark.parametrize("method", ["adaptive", "ols"])
def test_linearised_draws_of_a_long_table_match_refits(monkeypatch, method):
    result = rr.fit("y ~ .", long_table("outliers"), method)
    quick = result.bootstrap(50, random_state=0)
    monkeypatch.setattr("robustreg.inference.bootstrap.LINEAR_ROWS", np.inf)
    exact = result.bootstrap(50, random_state=0)
    assert (quick.n_linearised, exact.n_linearised) == (20, 0)
    assert "20 draws were linearised" in str(quick.summary())
    assert ((quick.draws - exact.draws)[30:].std() < 0.15 * exact.se).all()
    np.testing.assert_allclose(quick.se, exact.se, rtol=0.03)
    assert ((quick.conf_int() - exact.conf_int()).abs().max(axis=1) < 0.3 * result.bse).all()


def test_draws_are_refitted_where_the_first_ones_disagree():
    assert rr.fit("y ~ .", long_table("skewed")).bootstrap(31, random_state=0).n_linearised == 0
