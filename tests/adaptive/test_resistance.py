"""Bad rows are found, and good ones kept."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold

import robustreg as rr
from benchmarks.adaptive_breaking import CASES, adaptive, least_squares, mm, squared_errors
from benchmarks.adaptive_classics import CLASSICS, from_r
from benchmarks.adaptive_grid import draw_sparse, excess_error
from benchmarks.from_r import read_frame
from benchmarks.outliers import contaminated
from robustreg.adaptive.fitting import fit_rows
from robustreg.data.model import ModelData

CONTAMINATED = ["20% of y shifted 6 SD", "40% bad leverage points"]


@pytest.mark.parametrize(
    ("name", "formula", "known", "borderline"),
    [
        ("hbk", "Y ~ .", range(1, 11), []),
        ("starsCYG", "log.light ~ .", [11, 20, 30, 34], [7, 9]),
        ("wood", "y ~ .", [4, 6, 8, 19], []),
        ("phones", "calls ~ .", range(15, 22), [14]),
    ],
)
def test_known_outliers(name, formula, known, borderline):
    """Rows count from 1, as in Rousseeuw & Leroy (1987)."""
    flagged = set(np.flatnonzero(rr.fit(formula, getattr(rr.datasets, name)()).flags) + 1)
    assert set(known) <= flagged <= {*known, *borderline}


@pytest.mark.parametrize("distance", [30, 1e3, 1e8, 1e100])
@pytest.mark.parametrize("kind", ["vertical", "scattered", "leverage", "point", "plane", "cloud"])
@pytest.mark.parametrize(("n", "p"), [(100, 1), (400, 5), (3000, 10)])
def test_45_percent_of_outliers_do_not_break_it(n, p, kind, distance):
    rng, m = np.random.default_rng(n), round(0.45 * n)
    X = rng.normal(size=(n, p))
    y = X.sum(axis=1) + rng.normal(size=n)
    if kind == "vertical":
        y[:m] += distance
    elif kind == "scattered":
        y[:m] += distance * rng.choice([-1, 1], m) * rng.uniform(1, 9, m)
    elif kind == "leverage":
        X[:m, 0] += distance
        y[:m] -= distance
    elif kind == "point":
        X[:m], y[:m] = distance, -distance
    elif kind == "plane":
        y[:m] = distance * (3 + X[:m, 0])
    else:
        X[:m] *= distance
        y[:m] = distance * rng.normal(size=m)
    assert_allclose(adaptive(X, y), least_squares(X[m:], y[m:]), atol=2 / np.sqrt(n - m))


@pytest.mark.r
@pytest.mark.parametrize("name", CASES)
def test_breaking_inputs_against_the_better_of_lmrob_and_least_squares(name):
    errors = squared_errors(CASES[name], [adaptive, mm, least_squares], 100, seed=3).mean(axis=1)
    assert errors[0] <= 1.25 * errors[1:].min()


@pytest.mark.parametrize("name", [name for name in CASES if name not in CONTAMINATED])
def test_clean_breaking_inputs_against_least_squares(name):
    errors = squared_errors(CASES[name], [adaptive, least_squares], 100, seed=4).mean(axis=1)
    assert errors[0] <= 1.25 * errors[1]


def models(make, count=40):
    return [rr.AdaptiveRegressor().fit(*make(np.random.default_rng(k))) for k in range(count)]


@pytest.mark.parametrize(("n", "p"), [(8, 1), (15, 4), (30, 12), (100, 5), (40, 100)])
def test_normal_data_are_hardly_ever_flagged(n, p):
    def make(rng):
        X = rng.normal(size=(n, p))
        return X, X[:, 0] + rng.normal(size=n)

    assert np.mean([model.outliers_ for model in models(make, 120)]) < 0.005


@pytest.mark.parametrize(("n", "p"), [(15, 4), (30, 10), (50, 20)])
def test_outliers_are_found_where_rows_are_scarce(n, p):
    def make(rng):
        X = rng.normal(size=(n, p))
        y = X @ rng.normal(size=p) + rng.normal(size=n)
        y[: n // 7] += rng.choice([-1, 1], n // 7) * rng.uniform(15, 40, n // 7)
        return X, y

    assert np.mean([model.outliers_[: n // 7] for model in models(make)]) > 0.95


@pytest.mark.parametrize("rows", [1, 10])
def test_a_missing_value_code_in_a_predictor_does_not_flatten_its_slope(rows):
    def make(rng):
        X = rng.normal(size=(100, 2))
        y = X @ [0.6, 1] + rng.normal(size=100)
        X[:rows, 0] = 999
        return X, y

    found = models(make)
    assert all(model.outliers_[:rows].all() for model in found)
    assert np.mean([model.coef_[0] for model in found]) == pytest.approx(0.6, abs=0.05)


def test_a_noisy_level_is_not_a_group_of_outliers():
    noisy = np.arange(100) < 25

    def make(rng):
        X = np.c_[noisy, rng.normal(size=100)]
        return X, X.sum(axis=1) + rng.normal(size=100) * np.where(noisy, 8, 1)

    assert np.mean([model.outliers_[noisy] for model in models(make)]) < 0.02


def test_small_changes_in_a_rounded_response_are_not_outliers():
    rng = np.random.default_rng(0)
    before, treated = rng.integers(0, 30, 200), np.arange(200) % 2
    X, after = 1.0 * np.c_[before, treated], before + (rng.random(200) < 0.05 + 0.3 * treated)
    assert_allclose(adaptive(X, after), least_squares(X, after), atol=0.01)


def test_a_huge_slope_does_not_hide_the_modest_ones():
    """They are shrunk as if the huge one's column were not there."""

    def make(rng, first=0):
        X = rng.normal(size=(60, 6))[:, first:]
        return X, X @ [1e4, 1, 0.4, 0, 0, 0][first:] + rng.normal(size=60)

    beside, alone = (models(partial(make, first=first)) for first in (0, 1))
    expected = np.mean([model.coef_[1] for model in alone])
    assert np.mean([model.coef_[2] for model in beside]) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("code", [999, 999999, -9999, 9.97e36])
@pytest.mark.parametrize("share", [0.05, 0.3, 0.45])
@pytest.mark.parametrize("kind", ["binary", "counts"])
def test_missing_value_codes_in_a_tied_response(kind, share, code):
    rng, m = np.random.default_rng(0), round(200 * share)
    x = rng.normal(size=(200, 1))
    y = rng.poisson(np.exp(x[:, 0] / 2 - 1.5)).clip(0, 1 if kind == "binary" else None) * 1.0
    y[:m] = code
    assert_allclose(adaptive(x, y), least_squares(x[m:], y[m:]), atol=0.03)


def test_a_code_that_fills_most_of_a_small_level_is_still_an_outlier():
    rng = np.random.default_rng(0)
    X = np.c_[np.arange(60) < 3, rng.normal(size=60)]
    y = X @ [4, 1] + rng.normal(size=60)
    y[[0, 1, 30, 40]] = 999999
    model = rr.AdaptiveRegressor().fit(X, y)
    assert list(np.flatnonzero(model.outliers_)) == [0, 1, 30, 40]
    assert model.predict(X)[2] == pytest.approx(y[2])
    y[[2, 30, 40]] = 999999, 0, 0  # now the value belongs to that level alone
    assert not rr.AdaptiveRegressor().fit(X, y).outliers_.any()


def test_the_noisy_half_of_the_data_is_not_discarded():
    def make(rng):
        x = rng.normal(size=(200, 1))
        return x, x[:, 0] + np.where(
            x[:, 0] > 0, 10 + 8 * rng.normal(size=200), rng.normal(size=200)
        )

    assert np.mean([model.outliers_ for model in models(make)]) < 0.03


def test_large_counts_are_not_judged_by_a_level_of_small_ones():
    level = np.arange(200) % 4

    def make(rng):
        return np.eye(4)[level, 1:], rng.poisson(np.array([0.3, 1, 2, 30])[level])

    assert np.mean([model.outliers_[level == 3] for model in models(make)]) < 0.01


def test_quiet_rows_do_not_set_the_slope_of_a_curved_mean():
    """The mean is exp(1 + 0.7 x), whose least-squares slope on a normal x is 0.7 times its mean."""

    def make(rng):
        x = rng.normal(size=(400, 1))
        return x, np.exp(1 + 0.7 * x[:, 0]) * rng.gamma(3, 1 / 3, 400)

    slope = np.mean([model.coef_[0] for model in models(make)])
    assert slope == pytest.approx(0.7 * np.exp(1 + 0.7**2 / 2), rel=0.1)


@pytest.mark.parametrize("code", [99, 999999, 9.97e36])
@pytest.mark.parametrize("p", [1, 2])
def test_a_missing_value_code_in_a_dummy_does_not_flatten_its_slope(p, code):
    def make(rng):
        X = np.c_[rng.random(150) < 0.3, rng.normal(size=150)][:, :p]
        y = X.sum(axis=1) + rng.normal(size=150)
        X[:4, 0] = code
        return X, y

    found = models(make)
    assert all(model.outliers_[:4].all() for model in found)
    assert np.mean([model.coef_[0] for model in found]) == pytest.approx(1, abs=0.08)


def test_a_level_of_nothing_but_codes_is_named_and_spoils_nothing():
    rng, level = np.random.default_rng(0), np.array(list("abc"))[np.arange(90) % 3]
    x, errors = rng.normal(size=(2, 90))
    bad = (level == "c") | (np.arange(90) < 2)
    result = rr.fit("y ~ x + level", {"x": x, "level": level, "y": np.where(bad, 9999, x + errors)})
    assert (result.flags == bad).all()
    assert result.scale == pytest.approx(errors[~bad].std(), rel=0.1)
    lost, many = result.summary().notes[-2:]
    assert "level[T.c]" in lost and "36%" in many


@pytest.mark.parametrize(("n", "p", "active"), [(100, 30, 5), (100, 30, 30), (120, 150, 8)])
def test_scattered_leverage_points_cost_little(n, p, active):
    """Each points its own way in X, so it can fit itself."""
    errors = []
    for seed in range(6):
        draw = draw_sparse(np.random.default_rng(seed), n, p, active, "scattered", "normal")
        good = ~draw.outliers
        fits = (fit_rows(ModelData.of(draw.X[rows], draw.y[rows])) for rows in (good | True, good))
        errors.append([excess_error(draw, fit.coefficients) for fit in fits])
    blind, told = np.mean(errors, axis=0)
    assert blind < 1.4 * told


@pytest.mark.parametrize("seed", range(3))
def test_noisy_spectra_with_wrong_responses_are_flagged(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, 4)) @ np.sin(np.outer([1, 2, 3, 5], np.linspace(0, 3, 300)))
    y = X[:, 40] - X[:, 200] + 0.1 * rng.normal(size=60)
    X += 0.002 * rng.normal(size=X.shape)
    X[:5] += 0.2 * rng.normal(size=(5, 300))
    y[:5] += 8
    assert rr.AdaptiveRegressor(cells=False).fit(X, y).outliers_[:5].all()


def test_a_few_clusters_of_clean_rows_are_not_outliers():
    flagged = []
    for seed in range(40):
        rng, cluster = np.random.default_rng(seed), np.arange(240) // 40
        x = rng.normal(size=240)
        y = x + 3 * rng.normal(size=6)[cluster] + rng.normal(size=240)
        flagged.append(rr.fit("y ~ x", {"x": x, "y": y, "g": cluster}, groups="g").flags.mean())
    assert np.mean(flagged) < 0.02


@pytest.mark.r
@pytest.mark.parametrize(
    ("source", "rows"),
    [
        ("robustbase::coleman", [3, 18]),
        ("robustbase::salinity", [16]),
        ("robustbase::delivery", [9]),
        ("MASS::Animals", [6, 16, 26]),
    ],
)
def test_textbook_outliers_and_the_rows_that_lmrob_rejects_are_flagged(source, rows):
    result, rejected, _ = from_r(source, CLASSICS[source], both_settings=True)
    assert set(rows) <= set(result.outliers + 1)
    assert result.flags[rejected].all() and result.flags.mean() < 0.2


def test_no_variance_function_is_read_from_three_rows_to_a_column():
    draw = draw_sparse(np.random.default_rng([2031, 0, 0, 5]), 100, 30, 4, "clean", "equal")
    assert excess_error(draw, adaptive(draw.X, draw.y)) < 0.1


def test_three_strays_about_a_flat_exact_fit_are_flagged():
    x, y = np.r_[-4:4, 12.0], np.r_[np.zeros(6), -5, 5, 1]  # Siegel's example
    model = rr.AdaptiveRegressor().fit(x[:, None], y)
    assert list(np.flatnonzero(model.outliers_)) == [6, 7, 8] and model.coef_ == pytest.approx(0)
    assert not rr.AdaptiveRegressor().fit(x[:, None], np.r_[np.zeros(6), 1, 2, 3]).outliers_.any()


@pytest.mark.parametrize("seed", [30, 39, 49, 66])
def test_a_far_cluster_is_not_taken_for_a_noisy_end(seed):
    assert rr.AdaptiveRegressor().fit(*contaminated(seed, 10, 10, 5)).outliers_[:10].all()


def test_a_tight_clump_of_two_fifths_does_not_capture_the_fit():
    found = []
    for rng in map(np.random.default_rng, range(40)):
        X = rng.normal(size=(80, 4))
        y = X.sum(axis=1) + rng.normal(size=80)
        X[:34], y[:34] = 0.1 * X[:34] + rng.normal(size=4), 12 + 0.1 * rng.normal(size=34)
        found.append(fit_rows(ModelData.of(X, y)).rows.outliers[:34].all())
    assert np.mean(found) >= 0.85


def test_good_leverage_points_of_a_strong_fit_are_not_flagged():
    flagged = []
    for rng in map(np.random.default_rng, range(100)):
        X = rng.lognormal(0, 1.2, size=(45, 2))
        fit = fit_rows(ModelData.of(X, 10 * X.sum(axis=1) + rng.normal(size=45)))
        flagged.append(fit.rows.outliers.sum())
    assert np.mean(flagged) < 0.15


@pytest.mark.parametrize("seed", range(3))
def test_an_adjoining_clump_is_found_under_a_variance_function(seed):
    rng = np.random.default_rng(seed)
    x, shifted = rng.normal(size=(3000, 1)), np.arange(3000) < 300
    fit = fit_rows(ModelData.of(x, np.exp(x[:, 0] / 5) * rng.normal(size=3000) + 5 * shifted))
    assert fit.noise.driver is not None and abs(fit.intercept) < 0.1


@pytest.mark.parametrize("sides", [[1], [-1, 1]])
@pytest.mark.parametrize(
    ("n", "share", "shift"), [(450, 0.1, 12), (2000, 0.4, 50), (2000, 0.4, 1e6)]
)
def test_outliers_do_not_hide_each_other_among_hundreds_of_slopes(n, share, shift, sides):
    rng, bad = np.random.default_rng(n), np.arange(n) < share * n
    X = rng.normal(size=(n, 200))
    y = X @ rng.normal(size=200) + rng.normal(size=n) + bad * shift * rng.choice(sides, n)
    flags = fit_rows(ModelData.of(X, y)).rows.outliers
    assert flags[bad].all() and flags[~bad].sum() <= 1


@pytest.mark.parametrize("kind", ["cluster", "one column"])
def test_far_rows_are_judged_by_the_others_among_hundreds_of_slopes(kind):
    rng, bad = np.random.default_rng(1), np.arange(700) < 100
    X, slopes = rng.normal(size=(700, 250)), rng.normal(size=250)
    X[bad] += (kind == "cluster") * rng.normal(size=250) / 2
    y = X @ slopes + rng.normal(size=700) + 15 * bad * (kind == "cluster")
    X[bad, np.abs(slopes).argmax()] += 10 * (kind == "one column")
    assert (fit_rows(ModelData.of(X, y)).rows.outliers == bad).all()


@pytest.mark.r
def test_a_large_real_subgroup_is_not_dropped_as_far():
    """In robustbase's toxicity, P is near 1.47 in most rows, and near 12 in the rest."""
    data = read_frame("toxicity", "robustbase")
    y, X = data.pop("toxicity").to_numpy(), data.to_numpy()
    for train, test in KFold(5, shuffle=True, random_state=2029).split(X):
        predicted = rr.AdaptiveRegressor().fit(X[train], y[train]).predict(X[test])
        assert np.abs(predicted - y[test]).max() < np.ptp(y)


def test_errors_in_proportion_to_a_skewed_column_are_modelled_and_kept():
    slopes, flagged = [], []
    for rng in map(np.random.default_rng, range(100)):
        x = np.exp(1.3 * rng.normal(size=(150, 1)))
        fit = fit_rows(ModelData.of(x, x[:, 0] * (1 + rng.normal(size=150))))
        slopes, flagged = [*slopes, fit.coef[0]], [*flagged, fit.rows.outliers.sum()]
    # Least squares with the true precisions has an SD of about 0.1.
    assert np.std(slopes) < 0.125 and np.mean(flagged) < 0.5
