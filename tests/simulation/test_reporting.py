import io
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

import robustreg as rr
from robustreg.simulation.measures import empirical_se, paired

AWKWARD = r"_a$\frac$ & <b>"


@pytest.fixture(scope="module")
def study():
    def fixed_limits(X, y):
        coef = X.T @ y / len(y)
        return {"coef": coef, "lower": coef - 1, "upper": coef + 1}

    design = rr.designs.collinear([20, 40], 3, contamination=[0, 0.1, 0.2])
    return rr.simulate(design, {"ols": "ols", AWKWARD: fixed_limits}, 8)


def test_the_table_agrees_with_pandas(study):
    groups = study.raw.groupby(["n", "contamination", "method"], sort=False)
    for name in ("mse", "mae", "bias", "rmse", "coverage", "time"):
        assert_allclose(study.table[name], groups[name].mean())
        assert_allclose(study.table[f"{name}_se"], groups[name].sem())


def test_comparisons_are_paired(study):
    ours, theirs = (study.raw["mse"][k::2].to_numpy().reshape(6, 8) for k in (1, 0))
    assert_allclose(study.pmse(AWKWARD, "ols")["pmse"], 100 * (1 - ours.mean(1) / theirs.mean(1)))
    assert_allclose(study.difference(AWKWARD, "ols")["difference_se"], stats.sem(ours - theirs, 1))
    assert (study.pmse("ols", "ols")[["pmse", "pmse_se"]] == 0).all(axis=None)


def test_standard_errors_match_the_spread_over_repeated_studies():
    rng = np.random.default_rng(0)
    second = rng.gamma(2, size=(400, 1000))
    found = paired(0.6 * second + rng.gamma(1, 0.2, size=second.shape), second)
    assert found["pmse_se"].mean() == pytest.approx(found["pmse"].std(), rel=0.08)
    sd, se = empirical_se(rng.laplace(size=(400, 1000, 2)))
    assert se.mean() == pytest.approx(sd.std(), rel=0.08)


def test_where_selects_scenarios(study):
    part = study.where(n=40, contamination=[0, 0.2])
    expected = study.table.query("n == 40 and contamination != 0.1").reset_index(drop=True)
    assert_frame_equal(part.table, expected)
    assert_allclose(part.draw(2, contamination=0).y, study.draw(2, n=40, contamination=0).y)


def test_where_selects_and_orders_methods(study):
    part = study.where(method=AWKWARD, n=40)
    expected = study.table[(study.table["method"] == AWKWARD) & (study.table["n"] == 40)]
    assert_frame_equal(part.table, expected.reset_index(drop=True))
    assert_frame_equal(study.where(method=[AWKWARD, "ols"]).means(), study.means().iloc[:, ::-1])
    assert "coverage" not in study.where(method="ols").measures
    with pytest.raises(ValueError, match="Did you mean 'ols'"):
        study.where(method="olss")


def test_summaries_show_mean_and_se_and_keep_labels_as_text(study):
    first = study.table.iloc[0]
    cell = f"{first['mse']:.3g} ± {first['mse_se']:.2g}"
    assert study.summary().iloc[0, 0] == cell
    assert cell in study.to_markdown() and cell in repr(study)
    assert cell.replace("±", r"$\pm$") in study.to_latex()
    assert r"\frac" not in study.to_latex()
    assert "<b>" not in study._repr_html_()


@pytest.mark.parametrize("kind", ["nested", "lines", "pmse", "coverage"])
def test_plots_render_the_numbers_of_the_table(study, kind):
    figure = study.plot(kind)
    figure.savefig(io.BytesIO(), dpi=30)
    axis = figure.axes[0]
    drawn = axis.patches[0].get_data().values if kind == "nested" else axis.lines[0].get_ydata()
    expected = {
        "nested": study.means()["ols"],
        "lines": study.means()["ols"][:3],
        "pmse": study.pmse(AWKWARD, "ols")["pmse"][:3],
        "coverage": study.means("coverage")[AWKWARD][:3],
    }
    assert_allclose(np.array(drawn, float), expected[kind])
    assert axis.get_ylabel() and figure.legends[0].get_texts()


@pytest.mark.parametrize("kind", ["lines", "nested"])
def test_no_text_overlaps_with_five_factors(kind):
    design = rr.designs.collinear(
        [20, 40], [2, 3], [0.8, 0.99], errors=["normal", "heteroscedastic"], slopes=["top", "last"]
    )
    methods = {"ordinary least squares, as in any textbook": "ols", "$k_{HKB}$": "ols"}
    figure = rr.simulate(design, methods, 2).plot(kind, labels={"rho": r"$\rho$"}, math=True)
    figure.draw_without_rendering()
    texts = [t for axis in figure.axes for t in (axis.title, *axis.texts) if t.get_text()]
    assert any(r"$\rho$" in text.get_text() for text in texts)
    legend = figure.legends[0].get_window_extent()
    boxes = [legend, *(text.get_window_extent() for text in texts)]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert not any(legend.overlaps(axis.bbox) for axis in figure.axes)
    assert all(figure.bbox.contains(*box.p0) and figure.bbox.contains(*box.p1) for box in boxes)


def test_each_panel_shows_the_scenarios_that_its_labels_name():
    study = rr.simulate(rr.designs.collinear([20, 30, 40], [2, 3], [0.5, 0.9]), "ols", 2)
    grid = np.reshape(study.plot("lines").axes, (3, 2))
    for (row, column), axis in np.ndenumerate(grid):
        settings = grid[row, -1].texts[0].get_text(), grid[0, column].get_title()
        levels = {name: int(level) for name, level in (s.split(" = ") for s in settings)}
        assert axis.lines[0].get_ydata().tolist() == study.where(**levels).means()["ols"].tolist()


def test_a_study_without_factors_reports_and_plots():
    study = rr.simulate(lambda rng: (rng.normal(size=(9, 1)), rng.normal(size=9), [0]), "ols", 1)
    assert study.to_markdown().count("\n") == 2
    assert np.isnan(study.table["mse_se"][0])
    assert study.plot().axes[0].lines[0].get_ydata()[0] == study.raw["mse"][0]


def test_mistaken_names_are_explained(study):
    with pytest.raises(ValueError, match="Did you mean 'ols'"):
        study.pmse("olss", AWKWARD)
    with pytest.raises(ValueError, match="no measure 'r2'"):
        study.summary("r2")
    with pytest.raises(ValueError, match="x must be a factor that varies"):
        study.plot("lines", x="p")
    with pytest.raises(ValueError, match="no factor 'm'"):
        study.where(m=1)
