"""Bad cells and gaps, through the estimator."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

import robustreg as rr
from robustreg.simulation.designs.cells import draw_cellwise, draw_missing

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def spoilt(seed=0, **factors):
    return draw_cellwise(np.random.default_rng(seed), n_test=500, **factors)


def fit(X, y, w=None, **parameters):
    return rr.AdaptiveRegressor(**parameters).fit(X, y, w)


def replaced(model, shape):
    mask = np.zeros(shape, dtype=bool)
    mask[model.cells_["row"], model.cells_["column"]] = True
    return mask


def excess(model, draw):
    return np.mean((model.predict(draw.X_test, repair=False) - draw.y_test) ** 2)


def over_clean(draws, **parameters):
    """The geometric mean of the excess error, over that of the fit to the clean X."""
    ratios = [
        excess(fit(d.X, d.y, **parameters), d) / excess(fit(d.extras["clean"], d.y), d)
        for d in draws
    ]
    return np.exp(np.mean(np.log(ratios)))


@parametrize_with_checks([rr.AdaptiveRegressor(missing="impute")])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("columns", ["normal", "skewed", "heavy"])
def test_bad_cells_cost_little(columns):
    draws = [spoilt(seed, columns=columns) for seed in range(48)]
    assert over_clean(draws) < 1.5 and over_clean(draws, cells=False) > 3


def test_gaps_cost_little():
    draws = [draw_missing(np.random.default_rng(seed), n_test=500) for seed in range(12)]
    assert over_clean(draws, missing="impute") < 1.3


def test_the_cells_are_listed_under_the_users_labels_and_the_data_stay():
    draw = spoilt()
    X = pd.DataFrame(draw.X, [f"r{i}" for i in range(200)]).add_prefix("x")
    before, cells = X.copy(), fit(X, draw.y).cells_
    at = X.index.get_indexer(cells["row"]), X.columns.get_indexer(cells["column"])
    assert X.equals(before) and list(cells) == ["row", "column", "recorded", "expected", "z"]
    assert_array_equal(cells["recorded"], draw.X[at])
    assert draw.extras["cells"][at].mean() > 0.97 and len(cells) > 0.95 * draw.extras["cells"].sum()
    assert np.std(cells["expected"] - draw.extras["clean"][at]) < 0.6  # the conditional SD is 0.5
    assert_array_equal(np.sign(cells["z"]), np.sign(cells["recorded"] - cells["expected"]))


@pytest.mark.parametrize("columns", ["normal", "skewed", "heavy"])
@pytest.mark.parametrize(("n", "p"), [(60, 4), (200, 12), (40, 80)])
def test_without_errors_it_is_exactly_the_row_wise_fit(columns, n, p):
    draws = [spoilt(seed, n=n, p=p, columns=columns, contamination=0) for seed in range(8)]
    same = [(fit(d.X, d.y).coef_ == fit(d.X, d.y, cells=False).coef_).all() for d in draws]
    assert sum(same) >= 8 - (columns != "normal")


@pytest.mark.parametrize("name", ["stackloss", "hbk", "wood", "pollution", "cpus"])
def test_the_classic_data_sets_have_bad_rows_or_real_tails_but_no_bad_cells(name):
    data = getattr(rr.datasets, name)()
    response = {"stackloss": "stack.loss", "pollution": "MORT", "cpus": "perf"}.get(name)
    assert rr.fit(f"{response or data.columns[-1]} ~ .", data).cells.empty


def test_far_cells_that_the_response_follows_are_real():
    draw = spoilt(p=6)
    draw.X[:, 0] = draw.extras["clean"][:, 0] + 12 * (np.arange(200) < 10)
    y = draw.y + 2 * draw.X[:, 0] + draw.coef[0] * (draw.X - draw.extras["clean"])[:, 0]
    cells = replaced(fit(draw.X, y), draw.X.shape)
    assert not cells[:, 0].any() and cells[:, 1:][draw.extras["cells"][:, 1:]].mean() > 0.9


def test_one_slipped_decimal_is_named():
    draw = spoilt(contamination=0, p=5, signal=4)
    j = int(np.abs(draw.coef).argmax())
    draw.X[17, j] *= 10
    assert fit(draw.X, draw.y).cells_[["row", "column"]].to_numpy().tolist() == [[17, j]]


def test_bad_cells_with_bad_responses_and_bad_rows():
    ratios = []
    for seed in range(6):
        draw, rng = spoilt(seed, n=300), np.random.default_rng([1, seed])
        told = fit(draw.extras["clean"][45:], draw.y[45:])
        draw.y[:45] += 25
        draw.X[:15] += rng.normal(0, 10, (15, 12))
        model = fit(draw.X, draw.y)
        assert model.outliers_[15:45].all() and model.outliers_[45:].mean() < 0.02
        ratios.append(excess(model, draw) / excess(told, draw))
    assert np.exp(np.mean(np.log(ratios))) < 1.6


@pytest.mark.parametrize("covariance", ["ar1", "factor"])
def test_more_columns_than_rows(covariance):
    draws = [spoilt(seed, n=60, p=90, rho=0.95, covariance=covariance) for seed in range(3)]
    assert over_clean(draws) < min(1.4, over_clean(draws, cells=False) / 1.5)


def test_exactly_dependent_columns_mend_each_other():
    rng = np.random.default_rng(0)
    parts = rng.normal(size=(150, 3)) + 2 * rng.normal(size=(150, 1))
    clean = np.c_[parts, parts.sum(axis=1), np.full(150, 4.0)]
    X, y = clean.copy(), parts @ [1, 2, -1] + rng.normal(size=150)
    X[np.arange(12), np.arange(12) % 4] += 40
    model = fit(X, y)
    assert_array_equal(replaced(model, X.shape), clean != X)
    assert_allclose(model.cells_["expected"], clean[clean != X], atol=0.05)
    assert model.cells_in(clean).empty
    assert_allclose(model.coef_[:4], fit(X[:, :4], y).coef_, atol=1e-6)
    assert_allclose(model.coef_, fit(clean, y).coef_, atol=0.02)


@pytest.mark.parametrize("missing", ["raise", "impute"])
def test_units_signs_and_order_do_not_matter(missing):
    draw, rng = spoilt(columns="skewed", p=8), np.random.default_rng(1)
    X, rows = draw.X, rng.permutation(200)
    X[rng.random(X.shape) < 0.05 * (missing == "impute")] = np.nan
    moved = ((X + rng.normal(0, 100, 8)) * np.geomspace(1e-6, 1e6, 8) * np.tile([1, -1], 4))[
        rows, ::-1
    ]
    first = fit(X, draw.y, missing=missing)
    second = fit(moved, 5 - 1e3 * draw.y[rows], missing=missing)
    assert_array_equal(replaced(second, X.shape)[:, ::-1], replaced(first, X.shape)[rows])
    with pytest.warns(UserWarning, match="Repaired"):
        assert_allclose((5 - second.predict(moved)) / 1e3, first.predict(X)[rows], atol=1e-5)


def test_frequencies_delete_and_repeat_rows():
    draw, counts = spoilt(), np.random.default_rng(1).integers(0, 4, 200)
    draw.X[::9, 2] = np.nan
    repeated = fit(draw.X.repeat(counts, axis=0), draw.y.repeat(counts), missing="impute")
    draw.y[counts == 0] = 1e9
    assert_allclose(fit(draw.X, draw.y, counts, missing="impute").coef_, repeated.coef_, atol=1e-8)


@pytest.mark.parametrize("code", [999.0, -9.97e36, 1e150])
def test_the_size_of_a_gross_error_does_not_matter(code):
    draw = spoilt()
    models = [fit(np.where(draw.extras["cells"], v, draw.X), draw.y) for v in (1e4, code)]
    assert replaced(models[1], draw.X.shape)[draw.extras["cells"]].all()
    assert_allclose(models[1].coef_, models[0].coef_, atol=0.03)


def test_noiseless_responses():
    draw = spoilt(p=5, sigma=0)
    assert_allclose(fit(draw.X, draw.y).coef_, draw.coef, atol=0.01)


def test_new_rows_are_checked_only_by_a_fit_that_repaired():
    draw = spoilt()
    model, new = pickle.loads(pickle.dumps(fit(draw.X, draw.y))), draw.X_test[:5].copy()
    j, before = int(np.abs(draw.coef).argmax()), model.predict(new)
    new[3, j] *= 10
    with pytest.warns(UserWarning, match=f"Repaired 1 of the new rows' cells .*row 3, {j}"):
        assert_allclose(model.predict(new), before, atol=2 * abs(draw.coef[j]))
    assert model.cells_in(new)[["row", "column"]].to_numpy().tolist() == [[3, j]]
    assert_allclose(model.predict(new, repair=False), model.intercept_ + new @ model.coef_)
    assert fit(draw.extras["clean"], draw.y).cells_in(new).empty


def test_a_fit_to_complete_rows_fills_new_gaps_with_their_regression_on_the_rest():
    draw = spoilt(n=3000, p=4, contamination=0)
    model, new = fit(draw.X, draw.y, missing="impute"), draw.X_test[:20].copy()
    assert_array_equal(model.coef_, fit(draw.X, draw.y).coef_)
    slopes = np.linalg.lstsq(np.c_[np.ones(3000), draw.X[:, 1:]], draw.X[:, 0])[0]
    new[:, 0] = np.nan
    assert_allclose(model.cells_in(new)["expected"], slopes[0] + new[:, 1:] @ slopes[1:], atol=0.05)


def test_gaps_that_cannot_be_filled_are_refused_by_name():
    draw = spoilt(p=3)
    X = pd.DataFrame(draw.X, columns=list("abc"))
    with pytest.raises(ValueError, match="No value is recorded for 'b'"):
        fit(X.assign(b=np.nan), draw.y, missing="impute")
    X.loc[7] = np.nan
    with pytest.raises(ValueError, match="Every predictor is missing in the rows at positions 7"):
        fit(X, draw.y, missing="impute")
    with pytest.raises(ValueError, match="NaN in column 'a'"):
        fit(X, draw.y)


@pytest.mark.parametrize("seed", range(25))
def test_any_small_table_with_gaps_gives_finite_predictions(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.choice([3, 6, 16, 40]), rng.choice([2, 3, 9, 30])
    kinds = rng.standard_cauchy((n, p)), rng.integers(0, 2, (n, p)), rng.poisson(0.5, (n, p)), 1.0
    X, y = np.choose(rng.integers(4, size=p), kinds), rng.normal(size=n).round(seed % 3)
    X[1:, 1:][rng.random((n - 1, p - 1)) < rng.choice([0.1, 0.7])] = np.nan
    assert np.isfinite(fit(X, y, missing="impute").predict(X, repair=False)).all()


def test_a_new_row_that_is_far_out_in_every_column_still_shows_its_bad_cell():
    rng = np.random.default_rng(0)
    clean = rng.normal(size=(200, 1)) + 0.01 * rng.normal(size=(200, 10))
    X = clean + 6 * (rng.random(clean.shape) < 0.04)
    new = np.full((2, 10), 3.0)
    new[1, 4] = -3
    cells = fit(X, clean.sum(axis=1) + rng.normal(size=200)).cells_in(new)
    assert_allclose(cells[["row", "column", "expected"]], [[1, 4, 3]], atol=0.05)


@pytest.mark.parametrize("seed", range(4))
def test_rows_that_are_noisy_in_every_column_stay_flagged_as_rows(seed):
    draw, rng = (
        spoilt(seed, n=100, p=30, rho=0.7, contamination=0),
        np.random.default_rng([1, seed]),
    )
    draw.X[:10] += rng.normal(0, 2.5, (10, 30))
    draw.y[:10] += rng.choice([-20, 20], 10)
    assert fit(draw.X, draw.y).cells_.empty


@pytest.mark.r
def test_slight_misfit_over_many_real_cells_is_no_evidence():
    from benchmarks.from_r import read_frame

    data = rr.fit("wage ~ ns(age, 5) + year + education", read_frame("Wage", "ISLR"), "ols").data
    assert fit(data.X, data.y).cells_.empty


@pytest.mark.parametrize("sign", [1, -1])
def test_stored_powers_of_a_column_are_not_errors(sign):
    for seed in range(25):
        rng = np.random.default_rng([3, seed])
        X = (sign * rng.normal(size=(100, 1))) ** np.arange(1, 5) * [1, 1, sign, sign]
        y = X @ [1, 0, 0, 0.3] + rng.normal(size=100)
        assert rr.AdaptiveRegressor().fit(X, y).cells_.empty


def test_the_evidence_keeps_growing_with_the_rows():
    draw = spoilt(n=80_000, p=4, contamination=0.08)
    model = fit(draw.X, draw.y)
    assert replaced(model, draw.X.shape)[draw.extras["cells"]].mean() > 0.97
    assert_allclose(model.coef_, draw.coef, atol=0.04)


def test_one_slipped_decimal_is_named_in_a_long_table():
    draw = spoilt(n=20_000, contamination=0, p=5, signal=4)
    j = int(np.abs(draw.coef).argmax())
    draw.X[17, j] *= 10
    draw.y[100:1100] += 15
    assert fit(draw.X, draw.y).cells_[["row", "column"]].to_numpy().tolist() == [[17, j]]


@pytest.mark.parametrize("discrete", [False, True])
def test_the_quick_look_at_a_long_table_ignores_order_and_units(monkeypatch, discrete):
    seen, draw = [], spoilt(n=12_000, p=3, contamination=0)
    monkeypatch.setattr("robustreg.adaptive.repair.deserves_a_look", lambda X, *_: seen.append(X))
    X, y = (draw.X.round(), draw.y.round()) if discrete else (draw.X, draw.y)
    rows = np.random.default_rng(0).permutation(len(y))
    fit(X, y), fit(8 * X[rows], 3 + 1e3 * y[rows])
    assert 500 < len(seen[0]) <= 4000
    assert_array_equal(8 * seen[0], seen[1])


@pytest.mark.parametrize(("n", "p"), [(200, 10), (100, 30), (60, 90)])
def test_rows_that_are_bad_as_a_whole_set_off_no_search(monkeypatch, n, p):
    monkeypatch.setattr("robustreg.adaptive.repair.fit_cell_model", None)
    for seed in range(4):
        draw, rng = spoilt(seed, n=n, p=p, rho=0.5, contamination=0), np.random.default_rng(seed)
        draw.X[: n // 10] += rng.normal(0, 2.5, (n // 10, p))
        draw.y[: n // 10] += rng.choice([-20, 20], n // 10)
        assert_array_equal(fit(draw.X, draw.y).coef_, fit(draw.X, draw.y, cells=False).coef_)


def slope_table(draw, **options):
    result = rr.fit("y ~ .", pd.DataFrame(draw.X).add_prefix("x").assign(y=draw.y), **options)
    return result, result.table()[1:]


@pytest.mark.parametrize("damage", ["shuffled", "swapped"])
def test_intervals_allow_for_wrong_cells_that_look_ordinary(damage):
    covered = []
    for seed in range(15):
        draw = spoilt(seed, n=1000, p=8, damage=damage)
        table = slope_table(draw)[1]
        covered += list((table.lower < draw.coef) & (draw.coef < table.upper))
    assert np.mean(covered) > 0.88


def test_the_summary_tells_of_that_allowance_and_the_order_of_rows_does_not_change_it():
    draw = spoilt(n=14_000, p=8, damage="shuffled")
    result, table = slope_table(draw)
    assert "ordinary-looking" in str(result.summary())
    assert "ordinary-looking" not in str(slope_table(draw, cells=False)[0].summary())
    draw.X, draw.y = 5 + 10 * draw.X[::-1], draw.y[::-1]
    assert_allclose(10 * slope_table(draw)[1].se, table.se, rtol=1e-4)


@pytest.mark.parametrize("columns", ["normal", "skewed", "heavy"])
def test_without_errors_the_standard_errors_hardly_change(columns):
    draws = [spoilt(seed, columns=columns, contamination=0) for seed in range(10)]
    ratios = [slope_table(d)[1].se / slope_table(d, cells=False)[1].se for d in draws]
    assert np.mean(ratios) < 1.02
