"""Absorbed factors, against the same model with a column for each level."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robustreg as rr
from robustreg.numerics import levels


def panel(seed=0, n=900, firms=120, share=0.0):
    rng = np.random.default_rng(seed)
    firm, year, city = rng.permutation(n) % firms, rng.integers(7, size=n), rng.integers(9, size=n)
    effect, (x, z, e) = rng.normal(size=firms)[firm], rng.normal(size=(3, n))
    bad = rng.random(n) < share
    y = x + 0.5 * z + 4 * effect + year / 3 + e + 25 * bad
    columns = {"y": y, "x": x + effect, "z": z, "year": year, "city": city, "bad": bad}
    return pd.DataFrame(columns).assign(
        firm=[f"f{k:03}" for k in firm], w=rng.lognormal(size=n), b=np.array(["u", "v"])[city % 2]
    )


def dense(monkeypatch, *arguments, **options):
    with monkeypatch.context() as patch:
        patch.setattr("robustreg.data.frame.MANY_LEVELS", 10**6)
        return rr.fit(*arguments, **options)


@pytest.mark.parametrize("most_factored", [0, 500])
@pytest.mark.parametrize("factors", ["firm", "firm + year", "firm + year + city"])
def test_least_squares_is_that_with_dummies(factors, most_factored, monkeypatch):
    monkeypatch.setattr(levels, "MOST_FACTORED", most_factored * ("+" in factors or 1))
    data, terms = panel(), " + ".join(f"C({name})" for name in factors.split(" + "))
    absorbed = rr.fit(f"y ~ x + z | {factors}", data, "ols", weights="w")
    expected = dense(monkeypatch, f"y ~ x + z + {terms}", data, "ols", weights="w")
    assert_allclose(absorbed.table(), expected.table().loc[["x", "z"]], rtol=1e-6)
    assert_allclose(absorbed.predict(data[::-1]), expected.fitted[::-1], atol=1e-7)
    if most_factored:
        assert_allclose(absorbed.predict(data, "confidence"), expected.predict(data, "confidence"))


@pytest.mark.parametrize("vcov", [None, "HC3"])
@pytest.mark.parametrize(
    "terms", ["x + firm + b", "0 + firm + x + b", "0 + b + firm + x", "C(firm, Sum) + x * b"]
)
def test_a_large_ordinary_factor_is_swept_out_and_still_shown(terms, vcov, monkeypatch):
    data = panel()
    fast = rr.fit(f"y ~ {terms}", data, "ols", weights="w", vcov=vcov)
    expected = dense(monkeypatch, f"y ~ {terms}", data, "ols", weights="w", vcov=vcov)
    assert fast.data.X.shape[1] <= 3 and list(fast.params.index) == list(expected.params.index)
    assert_allclose(fast.table(), expected.table(), rtol=1e-6, atol=1e-9)
    assert_allclose(fast.cov, expected.cov, atol=1e-9)
    for sequential in (False, True):
        assert_allclose(fast.anova(sequential).F, expected.anova(sequential).F, rtol=1e-6)


def test_what_the_levels_absorb_is_not_estimated():
    data = panel().assign(size=lambda d: d.firm.str[1:].astype(float) ** 2)
    for method in ("ols", "adaptive"):
        result = rr.fit("y ~ x + size | firm", data, method)
        assert list(result.bse.isna()) == [False, True] and "within the absorbed" in " ".join(
            result.summary().notes
        )
    with pytest.raises(ValueError, match="has not seen"):
        result.predict({"x": 0, "size": 1, "firm": "new"})


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("formula", ["y ~ x + z | firm + year", "y ~ x + z + firm + C(year)"])
def test_the_default_is_near_least_squares_on_the_good_rows(formula, seed):
    data = panel(seed, share=0.1)
    result, told = rr.fit(formula, data), rr.fit(formula, data[~data.bad], "ols")
    assert_allclose(result.params[["x", "z"]], told.params[["x", "z"]], atol=0.04)
    assert_allclose(result.bse[["x", "z"]], told.bse[["x", "z"]], rtol=0.25)
    assert np.mean(result.flags != data.bad) < 0.02 and result.scale == pytest.approx(1, rel=0.12)


def test_the_default_resists_bad_leverage_points_and_wild_codes():
    data = panel(1)
    expected = rr.fit("y ~ x + z | firm + year", data[80:], "ols").params
    data.loc[:39, "x"] += 30
    data.loc[40:79, "y"] = 1e12
    result = rr.fit("y ~ x + z | firm + year", data)
    assert result.flags[:80].all()
    assert_allclose(result.params, expected, atol=0.04)


def test_order_units_and_coding_do_not_matter():
    data = panel(2, share=0.05)
    first = rr.fit("y ~ x + z + firm | year", data)
    moved = data.assign(y=7 - 100 * data.y, x=data.x / 50 + 3).sample(frac=1, random_state=0)
    second = rr.fit("y ~ x + z + C(firm, Sum) | year", moved)
    assert_allclose((7 - second.fitted.sort_index()) / 100, first.fitted, atol=1e-6)


def test_a_noisy_firm_is_not_a_group_of_outliers():
    data = panel(3, n=2400)
    noisy = data.firm < "f012"
    data["y"] += 6 * noisy * np.random.default_rng(0).normal(size=2400)
    assert rr.fit("y ~ x + z | firm + year", data).flags[noisy].mean() < 0.05
    shown = rr.fit("y ~ x + z + C(firm, ref='f050') + C(year)", data).bse.filter(like="firm")
    assert shown[:12].mean() > 2 * shown[12:].mean()


def test_everything_that_a_result_offers_works():
    data = panel(4, share=0.05)
    result = rr.fit("y ~ x + z + b | firm + year", data, groups="firm")
    assert list(result.params.index) == ["x", "z", "b[T.v]"] and "firm (120 levels)" in str(result)
    assert_allclose(result.bootstrap(40).se, result.bse, rtol=0.4)
    assert result.anova().pvalue["x"] < 1e-6 and result.plot()
    limits = result.predict(interval="prediction")
    assert data.y.between(limits.lower, limits.upper)[~data.bad].mean() > 0.93
    assert not result.refit(keep=result.outliers).flags.any()
    assert result.refit(drop=data.firm == "f000").frame.data.absorbed[0].max() == 118
