"""Bad cells and gaps, through formulas, results, `compare` and the command line."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import robustreg as rr
from robustreg.cli.commands import app
from robustreg.simulation.designs.cells import draw_cellwise, draw_missing

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
FORMULA, NUMBERS = "y ~ log(u) + v * g + w + I(w^2) + x", list("uvwx")


def sample(seed=0, n=300):
    """Clean data, the same with slipped decimals, and the mask of those."""
    rng = np.random.default_rng(seed)
    g = rng.choice(list("abc"), n)
    X = 10 + rng.normal(size=(n, 1)) + 0.4 * rng.normal(size=(n, 4)) + 2 * (g == "b")[:, None]
    X[:, 3] += 3 * (g == "c")
    clean = pd.DataFrame(X, [f"r{i}" for i in range(n)], NUMBERS).assign(g=g)
    mean = 10 * np.log(clean.u) + clean.v * (1 + (g == "c")) + 0.3 * (clean.w - 10) ** 2
    clean["y"] = mean + 0.5 * rng.normal(size=n)
    bad = rng.random(X.shape) < 0.03
    return clean, clean.assign(**(clean[NUMBERS] * np.where(bad, 10, 1))), bad


@pytest.fixture(scope="module")
def repaired():
    clean, data, bad = sample()
    return clean, data, bad, rr.fit(FORMULA, data)


def listed(cells):
    return set(zip(cells["row"], cells["column"], strict=True))


def test_variables_are_repaired_in_every_term_that_they_feed(repaired):
    clean, data, bad, result = repaired
    assert listed(result.cells) == {(data.index[i], NUMBERS[j]) for i, j in np.argwhere(bad)}
    assert data.equals(sample()[1]) and result.outliers.empty
    told = rr.fit(FORMULA, clean)
    assert (abs(result.params - told.params) < told.bse).all()
    mended = data.copy()
    for cell in result.cells.itertuples():
        mended.loc[cell.row, cell.column] = cell.expected
    # The fitted values also average the curved terms over each cell's uncertainty.
    assert_allclose(result.fitted, result.predict(mended, repair=False), atol=0.1)
    assert_allclose(result.predict(), result.fitted)
    assert_allclose(result.predict(repair=False), result.predict(data, repair=False))
    assert rr.fit(FORMULA, data, cells=False).cells.empty


def test_a_factors_coding_does_not_matter(repaired):
    other = rr.fit(FORMULA.replace("g +", "C(g, Helmert) +"), repaired[1])
    assert_allclose(other.fitted, repaired[3].fitted, atol=1e-6)


def test_a_factor_shows_a_cell_to_be_wrong_that_is_ordinary_in_its_column():
    rng, g = np.random.default_rng(0), np.arange(200) % 2
    x = 20 * g + rng.normal(size=200)
    data = pd.DataFrame({"x": x, "g": np.array(["a", "b"])[g], "y": x + rng.normal(size=200)})
    data.loc[:5, "x"] = 20 - data.x
    assert listed(rr.fit("y ~ x + g", data).cells) == {(row, "x") for row in range(6)}


@pytest.mark.parametrize("formula", ["y ~ u + v | firm", "y ~ u + v + firm"])
def test_cells_are_judged_and_filled_within_the_levels_of_a_large_factor(formula):
    rng, firm = np.random.default_rng(0), np.arange(400) % 40
    size = np.exp(rng.normal(0, 1.5, 40))[firm, None] * 10
    X = size + rng.normal(size=(400, 1)) + 0.5 * rng.normal(size=(400, 2))
    y = X @ [2, -1] + 3 * size[:, 0] + rng.normal(size=400)
    data = pd.DataFrame(X, columns=["u", "v"]).assign(y=y, firm=pd.Categorical(firm))
    assert rr.fit(formula, data).cells.empty
    data.loc[:9, "u"] += 15
    data.loc[100:159, "v"] = np.nan
    result = rr.fit(formula, data, missing="impute", groups="firm")
    assert listed(result.cells.dropna()) == {(row, "u") for row in range(10)}
    assert_allclose(result.params[["u", "v"]], [2, -1], atol=0.25)
    assert_allclose(result.cells.query("column == 'v'")["expected"], X[100:160, 1], atol=2.5)


def test_weights_and_clusters(repaired):
    _, data, _, plain = repaired
    rng = np.random.default_rng(0)
    result = rr.fit(FORMULA, data, weights=rng.uniform(0.5, 2, 300), groups=np.arange(300) // 5)
    assert listed(result.cells) == listed(plain.cells) and "CR2" in result.vcov
    assert_allclose(result.bse, plain.bse, rtol=0.4)


def test_the_reports_show_the_cells(repaired):
    data = repaired[1].rename(index={repaired[3].cells["row"][0]: "<b>"}).iloc[:100]
    result = rr.fit(FORMULA, data)
    cells = result.cells
    assert result.summary().facts["Cells repaired"].startswith(f"{len(cells)} in ")
    assert "Repaired cells" in str(result) and "&lt;b&gt;" in result.summary().to_html()
    assert json.loads(json.dumps(result.to_dict()))["cells"] == cells.to_dict("records")
    panel = result.plot("cells").axes[0]
    rows, columns = ([t.get_text() for t in a.get_ticklabels()] for a in (panel.yaxis, panel.xaxis))
    drawn = {
        (rows[round(p.get_center()[1])], columns[round(p.get_center()[0])]) for p in panel.patches
    }
    assert drawn == listed(cells)
    assert rr.fit(FORMULA, repaired[0]).plot("cells").axes[0].get_title() == "No cell was replaced"


def test_new_rows_are_repaired_with_a_warning_and_a_wider_interval(repaired):
    clean, _, _, result = repaired
    new = clean.iloc[[0, 0]].set_axis(["good", "bad"])
    new.loc["bad", "v"] *= 10
    with pytest.warns(UserWarning, match="row 'bad', 'v'"):
        found = result.predict(new, "prediction")
    assert listed(result.cells_in(new)) == {("bad", "v")}
    assert abs(found["mean"].diff()["bad"]) < 2 < result.predict(new, repair=False).diff()["bad"]
    assert (found["upper"] - found["lower"]).diff()["bad"] > 0.3


def test_refits_start_from_the_recorded_values(repaired):
    _, data, _, result = repaired
    assert_allclose(result.refit(drop=["r1"]).params, rr.fit(FORMULA, data.drop("r1")).params)
    assert listed(result.refit(keep=["r1"]).cells) == listed(result.cells)


def test_draws_and_folds_repeat_the_repair(repaired, monkeypatch):
    from robustreg.adaptive import repair

    _, data, _, result = repaired
    largest, original = [], repair.fit_cell_model
    monkeypatch.setattr(
        repair, "fit_cell_model", lambda V, *rest: largest.append(V.max()) or original(V, *rest)
    )
    for kind in ("pairs", "wild"):
        assert (result.bootstrap(3, kind=kind).se < 4 * result.bse).all()
    assert len(largest) == 6 and min(largest) > 90
    methods = {"repaired": "adaptive", "recorded": rr.AdaptiveRegressor(cells=False)}
    errors = rr.compare(FORMULA, data, methods, cv=3, n_draws=0).scores["CV MAE"]
    assert len(largest) == 10 and errors["repaired"] < 0.6 < 5 < errors["recorded"]


@pytest.fixture(scope="module")
def gappy():
    clean, _, _ = sample(1)
    data = clean.copy()
    data.loc[data.index[::5], "u"], data.loc[data.index[::11], "g"] = np.nan, None
    return clean, data, rr.fit(FORMULA, data, missing="impute")


def test_imputing_keeps_rows_with_gaps_in_numbers_and_factors(gappy):
    clean, data, result = gappy
    assert result.nobs == 300 and result.dropped.empty and result.cells["recorded"].isna().all()
    assert listed(result.cells) == set(data.isna().stack().loc[lambda gap: gap].index)
    levels = result.cells.query("column == 'g'")
    assert (levels["expected"].to_numpy() == clean.g[levels["row"]].to_numpy()).mean() > 0.75
    told = rr.fit(FORMULA, clean)
    assert (abs(result.params - told.params) < 2 * told.bse).all()
    assert_allclose(result.predict(data), result.fitted)
    again = rr.fit(FORMULA, data.drop("r1"), missing="impute")
    assert_allclose(result.refit(drop=["r1"]).params, again.params)


def test_dropping_is_the_default_and_names_the_option_if_it_costs_many_rows(gappy):
    _, data, _ = gappy
    result = rr.fit(FORMULA, data)
    assert len(result.dropped) == 82 and np.isnan(result.predict(data.iloc[:1]).iloc[0])
    assert "missing='impute', the default method keeps 82" in " ".join(result.summary().notes)
    assert "impute" not in str(rr.fit("y ~ v + g", data))


def test_what_cannot_be_imputed_gets_a_clear_message(gappy):
    _, data, result = gappy
    with pytest.raises(ValueError, match="No value is recorded for 'x'"):
        rr.fit(FORMULA, data.assign(x=np.nan), missing="impute")
    with pytest.raises(ValueError, match="'ols' cannot impute"):
        rr.fit(FORMULA, data, "ols", missing="impute")
    with pytest.raises(ValueError, match="'ridge' cannot impute"):
        rr.compare(FORMULA, data, ["adaptive", "ridge"], missing="impute")
    data = data.copy()
    data.loc["r2", [*NUMBERS, "g"]], data.loc["r3", "y"] = None, np.nan
    fitted = rr.fit(FORMULA, data, missing="impute")
    assert list(fitted.dropped) == ["r2", "r3"]
    assert "Every predictor is missing in the rows labelled 'r2'" in str(fitted.summary().notes)
    with pytest.warns(UserWarning, match="Every predictor is missing in the rows labelled 'r2'"):
        assert result.predict(data[:4]).isna().tolist() == [False, False, True, False]


@pytest.mark.parametrize("mechanism", [None, "predictor", "response"])
def test_intervals_cover(mechanism):
    slopes, responses = [], []
    for seed in range(30):
        rng, size = np.random.default_rng(seed), {"n": 500, "p": 6}
        draw = (
            draw_missing(rng, contamination=0.15, mechanism=mechanism, **size)
            if mechanism
            else draw_cellwise(rng, **size)
        )
        data = pd.DataFrame(draw.X).add_prefix("x").assign(y=draw.y)[lambda d: d.count(axis=1) > 1]
        result = rr.fit("y ~ .", data[:300], missing="impute")
        lower, upper = result.conf_int().to_numpy()[1:].T
        slopes += list((lower < draw.coef) & (draw.coef < upper))
        new = data[300:][draw.extras["cells"].any(axis=1)[data.index[300:]]]
        with pytest.warns(UserWarning) if not mechanism else np.errstate():
            limits = result.predict(new, "prediction")
        responses += list(new.y.between(limits["lower"], limits["upper"]))
    assert np.mean(slopes) > 0.9 and 0.92 < np.mean(responses) < 0.98


def test_the_command_line(gappy, repaired, tmp_path):
    def run(command, data, *options):
        data.to_csv(tmp_path / "data.csv", index=False)
        arguments = [command, str(tmp_path / "data.csv"), FORMULA, "--json", *options]
        return json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)

    _, data, bad, _ = repaired
    report = run("fit", data, "--predict", str(tmp_path / "data.csv"))
    assert len(report["cells"]) == len(report["new_cells"]) == bad.sum()
    assert run("fit", data, "--no-repair")["cells"] == []
    assert run("fit", gappy[1], "--impute")["nobs"] == 300
    assert run("compare", gappy[1], "--impute", "--cv", "2", "--draws", "0")["nobs"] == 300


def test_the_draws_of_a_fit_that_repaired_nothing_take_cells_as_recorded(repaired, monkeypatch):
    result = rr.fit(FORMULA, repaired[0])
    monkeypatch.setattr("robustreg.adaptive.repair.deserves_a_look", None)
    assert result.bootstrap(3).n_failed == 0
    assert "weight^" not in str(repaired[3])


@pytest.mark.r
@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("Fatalities", "I(fatal / pop) ~ beertax + unemp + log(income) | state + year"),
        ("Guns", "log(violent) ~ law + prisoners + density + population + afam | state + year"),
    ],
)
def test_real_panels_stay_untouched(name, formula):
    from benchmarks.from_r import read_frame

    data = read_frame(name, "AER")
    assert rr.fit(formula, data).cells.empty and rr.fit(formula, data, groups="state").cells.empty
