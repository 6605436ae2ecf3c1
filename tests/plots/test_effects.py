import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robustreg as rr
from tests.plots.test_results import drawn


def test_a_curve_has_its_band_and_partial_residuals(frame):
    result = rr.fit("y ~ poly(x, 2) + z + a", frame, "ols")
    panel = drawn(result.effects("x").plot())["Effect of x, 95% band"]
    x, y = panel.lines[0].get_data()
    table = result.effects("x", at=x).table
    assert_allclose(y, table.estimate)
    assert_allclose([x[0], x[-1]], [frame.x.min(), frame.x.max()])
    band = panel.collections[-1].get_paths()[0].vertices[:, 1]
    assert_allclose(np.unique(band), np.unique(table[["lower", "upper"]]))
    partial = result.effects("x", at=frame.x).table.estimate.to_numpy() + result.residuals
    points = np.c_[frame.x, partial][~result.flags]
    assert_allclose(panel.collections[0].get_offsets(), points, atol=1e-3)


def test_means_and_contrasts_are_drawn_with_their_intervals(frame):
    result = rr.fit("y ~ a * b + x", frame, "ols")
    for found in (result.effects("a", by="b"), result.contrasts("a", by="b")):
        (panel,) = drawn(found.plot()).values()
        assert panel.get_legend_handles_labels()[1] == ["b = u", "b = v"]
        limits = np.array(panel.collections[1].get_segments())[:, :, 0]
        assert_allclose(limits, found.table.xs("v", level="b")[["lower", "upper"]])


@pytest.mark.parametrize("method", ["adaptive", rr.LSSVR(kernel="rbf", C=10, gamma=0.1)])
def test_every_effect_can_be_drawn_under_awkward_names(frame, method):
    frame = frame.assign(a=frame.a.map({"p": "$^$", "q": "_q", "r": "r" * 60}))
    result = rr.fit("y ~ `$_x` * a + z", frame.rename(columns={"x": "$_x"}), method)
    for found in (result.effects("a:$_x"), result.effects("z", by="$_x"), result.slopes(by="a")):
        assert len(drawn(found.plot())) == 1


@pytest.mark.parametrize("term", ["poly(x, 3)", "ns(x, 3) * b", "x + I(x^2)"])
def test_a_basis_is_drawn_as_its_curve(frame, term):
    panels = drawn(rr.fit(f"y ~ {term} + z + a", frame, "ols").plot("coefficients"))
    names = [label.get_text() for label in panels["Slopes, 95% intervals"].get_yticklabels()]
    assert names == ["b: v"] * ("b" in term) + ["z", "a: q", "a: r"]
    assert len(panels["Effect of x, 95% band"].lines) == 1 + ("b" in term)


def test_a_spectrum_is_drawn_against_its_wavelength():
    rng, waves = np.random.default_rng(0), 900 + 2.5 * np.arange(60)
    noise = pd.DataFrame(rng.normal(size=(40, 60)), columns=[f"NIR.{w:g} nm" for w in waves])
    spectra = noise.cumsum(axis=1).iloc[:, ::-1]
    result = rr.fit("y ~ .", spectra.assign(y=noise.iloc[:, 5]), rr.PCR(n_components=5))
    panel = drawn(result.plot("coefficients"))["Slopes along the spectrum"]
    assert_allclose(panel.lines[1].get_data(), [waves, result.params[noise.columns]])
    assert panel.get_xlabel() == "NIR nm"
    unrelated = rr.fit("y ~ .", noise.assign(y=noise.iloc[:, 5]), rr.PCR(n_components=5))
    assert list(drawn(unrelated.plot("coefficients"))) == ["Slopes (top 30 of 60)"]


def test_smooth_terms_are_drawn_and_tabled_as_curves(frame):
    result = rr.fit("y ~ s(x, by=b) + s(z) + a", frame)
    panels = drawn(result.plot("coefficients"))
    assert list(panels)[1:] == ["Effect of x, 95% band", "Effect of z, 95% band"]
    x, y = panels["Effect of x, 95% band"].lines[0].get_data()
    table = result.effects("x", at={"x": x, "b": "u"}).table
    assert_allclose(y, table.get("unshrunk", table.estimate))
    means = [result.predict(frame.assign(x=value, b="u")).mean() for value in x[::20]]
    assert_allclose(table.estimate[::20], means)
    assert rr.table([result]).cells.loc["s(z)", "(1)"].endswith("p < 0.001")


@pytest.mark.parametrize(
    ("terms", "names"),
    [("x | a", ["x"]), ("x + b - 1", ["x", "b: u", "b: v"]), ("x + C(g)", ["x"]), ("1", None)],
)
def test_models_without_the_usual_intercept_can_be_drawn(frame, terms, names):
    data = pd.concat([frame] * 4, ignore_index=True).assign(g=np.arange(320) % 107)
    panel = drawn(rr.fit(f"y ~ {terms}", data, "ols").plot()).get("Slopes, 95% intervals")
    assert (panel and [label.get_text() for label in panel.get_yticklabels()]) == names


def test_dates_are_shown_as_dates(frame):
    frame["day"] = pd.date_range("2020-01-01", periods=80, freq="20D")
    result = rr.fit("y ~ poly(day, 2) + x", frame, "ols")
    found = result.effects("day", at=["2021-03-01", "2022-01-15"])
    assert list(map(str, found.table.index)) == ["2021-03-01", "2022-01-15"]
    assert_allclose(
        found.table.estimate,
        [result.predict(frame.assign(day=d)).mean() for d in found.table.index],
    )
    panel = drawn(result.effects("day").plot())["Effect of day, 95% band"]
    assert "2022" in [label.get_text() for label in panel.get_xticklabels()]
