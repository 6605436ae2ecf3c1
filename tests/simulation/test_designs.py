import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import robustreg as rr
from robustreg.simulation.designs import Design, add_noise, collinear, functions, lagged, real_data
from robustreg.simulation.designs.curves import PROBLEMS


def noise_of(draw):
    return draw.y - draw.X @ draw.coef - draw.intercept


def test_correlations_are_as_documented():
    lags = np.abs(np.subtract.outer(range(6), range(6)))
    for covariance, expected in {"equicorrelated": 0.64 ** (lags > 0), "ar1": 0.8**lags}.items():
        draw = collinear(20_000, 6, 0.8, covariance=covariance, n_test=20_000).draw()
        assert_allclose(draw.X.mean(axis=0), 0, atol=1e-12)
        assert_allclose(draw.X.std(axis=0, ddof=1), 1)
        assert_allclose(np.cov(draw.X.T), expected, atol=0.03)
        assert_allclose(np.cov(draw.X_test.T), expected, atol=0.05)


def test_three_factors_leave_a_flat_spectrum_and_are_shared_with_the_test_rows():
    draw = collinear(20_000, 10, 0.8, covariance="factor", n_test=20_000).draw()
    spectrum = np.linalg.eigvalsh(np.cov(draw.X.T))
    assert_allclose(spectrum[:-3], 0.36, atol=0.03)
    assert spectrum[-3] > 0.6
    assert_allclose(np.cov(draw.X_test.T), np.cov(draw.X.T), atol=0.06)


@pytest.mark.parametrize("shape", [(60, 1), (60, 8), (20, 20), (15, 40)])
@pytest.mark.parametrize("rho", [0, 0.4, 0.9])
def test_eigenvector_slopes_match_the_svd(shape, rho):
    design = collinear(*shape, rho, slopes=["top", "last"], covariance=["equicorrelated", "factor"])
    for scenario in design.scenarios:
        draw = design.draw(**scenario)
        rows = np.linalg.svd(draw.X)[2]
        last = min(shape[0] - 1, shape[1]) - 1
        expected = rows[0] if scenario["slopes"] == "top" else 3 * rows[last]
        assert_allclose(draw.coef, expected * np.sign(expected[0]), atol=1e-7)


def test_other_slopes_and_the_intercept():
    draw = collinear(p=4, slopes="sparse", intercept=7, sigma=0).draw()
    assert_array_equal(draw.coef, [2, -1.5, 1, 0])
    assert_allclose(draw.y, 7 + draw.X @ draw.coef)
    assert_allclose(draw.y_test, 7 + draw.X_test @ draw.coef)
    assert np.linalg.norm(collinear(slopes="random").draw().coef) == pytest.approx(1)


@pytest.mark.parametrize(
    ("errors", "law"),
    [
        ("normal", stats.norm()),
        ("uniform", stats.uniform(-(3**0.5), 12**0.5)),
        ("laplace", stats.laplace(scale=0.5**0.5)),
        ("t5", stats.t(5)),
        ("t3", stats.t(3)),
        ("cauchy", stats.cauchy()),
        ("lognormal", stats.lognorm(1, loc=-np.exp(0.5))),
        ("heteroscedastic", stats.norm()),
    ],
)
def test_errors_follow_their_law(errors, law):
    draw = collinear(20_000, 2, errors=errors).draw()
    spread = np.exp(draw.X[:, 0] / 2) if errors == "heteroscedastic" else 1
    assert stats.kstest(noise_of(draw) / spread, law.cdf).pvalue > 0.001


def test_outliers_are_where_the_mask_says():
    design = collinear(200, 4, 0.9, 0.15, outliers=["max", "shift", "leverage"], sigma=0)
    for kind in ("max", "shift", "leverage"):
        draw = design.draw(outliers=kind)
        size = 10 * (draw.X @ draw.coef).max() if kind == "max" else 10
        assert draw.outliers.sum() == 30
        assert_allclose(noise_of(draw), size * draw.outliers, atol=1e-10)
    assert np.linalg.norm(draw.X.mean(axis=0)) == pytest.approx(8 * 0.15)


def test_a_draw_depends_only_on_seed_scenario_and_replication():
    alone = collinear(n=50, contamination=0, n_test=0).draw(3, 11)
    wider = collinear(n=np.array([20, 50]), contamination=[0.1, 0.0], errors=["t3", "normal"])
    assert_array_equal(wider.draw(3, 11, n=50, contamination=0, errors="normal").y, alone.y)
    for other in [(4, 11), (3, 12)]:
        assert not np.isin(collinear(n=50).draw(*other).y, alone.y).any()


def test_grids_take_lists_frames_and_labelled_objects():
    def generate(rng, n, law=np.ones, shift=0):
        return {"X": rng.normal(size=(n, 1)), "y": law(n) + shift, "note": "kept"}

    design = Design(generate, [{"n": [4, 5, 4]}, {"n": 6, "shift": 2}], law={"zero": np.zeros})
    assert [(s["n"], s["shift"]) for s in design.scenarios] == [(4, 0), (5, 0), (6, 2)]
    draw = design.draw(n=6)
    assert_array_equal(draw.y, np.full(6, 2))
    assert draw.extras == {"note": "kept"}
    assert len(Design(generate, pd.DataFrame({"n": [4, 5], "shift": [1, 2]}))) == 2


def test_generators_may_spawn_and_use_the_global_state():
    def generate(rng):
        first, second = rng.spawn(2)
        X = np.column_stack([first.normal(size=5), second.normal(size=5)])
        return X, stats.norm.rvs(size=5)

    one, again, other = (Design(generate).draw(k) for k in (0, 0, 1))
    assert_array_equal(one.y, again.y)
    assert_array_equal(one.X, again.X)
    assert not np.isin(one.y, other.y).any()
    assert not np.isin(one.X[:, 0], one.X[:, 1]).any()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: collinear(contamination=15), "contamination must be a share"),
        (lambda: collinear(rho=1), "rho must be"),
        (lambda: collinear(n=[]), "no levels"),
        (lambda: collinear(slopes="flat"), "slopes must be"),
        (lambda: collinear(slope="top"), "slope"),
        (lambda: collinear(n=range(3, 1000), p=range(1, 1000)), "at most 100,000"),
        (lambda: collinear(sigma=[np.ones(2)]), "dict from labels"),
        (lambda: collinear(n=[20, 30]).draw(), "also give n"),
        (lambda: collinear().draw(n=7), "No scenario"),
        (lambda: Design(lambda rng, law=abs: 0, [{}, {"law": 1}]), "must give the factor 'law'"),
        (lambda: functions(25), "from 1 to 24"),
        (lambda: Design(lambda rng: (np.ones((4, 2)), np.ones(3))).draw(), "y has shape"),
        (lambda: Design(lambda rng: (np.ones((2, 1)), [1, np.nan])).draw(), "NaN"),
        (lambda: Design(lambda rng: 3).draw(), "must return"),
        (lambda: lagged([1, 2, 3], lags=3), "needs 4"),
    ],
)
def test_bad_designs_are_refused(call, words):
    with pytest.raises((ValueError, TypeError), match=words):
        call()


@pytest.mark.parametrize(
    ("number", "point", "value"),
    [
        (1, [0], 3),
        (3, [1] * 5, 9.1),
        (5, [0.5, 0], 42.659 * 0.15625),
        (7, [1, 0.5, 0, 1, 1], 30),
        (11, [0.6, 0.9], 1.3356 * 0.6),
        (13, [2.5], stats.norm.pdf(2.5, 2, 0.3) + stats.norm.pdf(2.5, 7, 1.2)),
        (15, [np.pi / 2], 2 / np.pi),
        (17, [0.25], 0.25 + 2 / np.e),
        (20, [0, 0], 1 / 3.5),
        (21, [1, 0.5], np.e),
        (22, [0], 0.48),
        (24, [0.25], 0.5125),
    ],
)
def test_functions_at_points_worked_by_hand(number, point, value):
    assert PROBLEMS[number].function(*np.array(point, float)) == pytest.approx(value)


def test_noise_of_the_24_functions():
    sds = dict.fromkeys(range(1, 12, 2), 0.2 / 3**0.5) | dict.fromkeys((2, 4, 6, 8, 14), 0.1)
    sds |= {10: 0.2, 12: 0.2, 13: 0.5 / 3**0.5, 15: 3**-0.5, 16: 0.5, 17: 3**-0.5, 18: 0.5}
    sds |= dict.fromkeys(range(19, 25), 2**0.5)
    for number in range(1, 25):
        draw = functions(number, n=20_001).draw()
        x, truth = draw.X[:, 0], PROBLEMS[number].function
        spreads = dict.fromkeys((15, 16), 0.5 - abs(x) / (8 * np.pi))
        spreads |= {17: x + 0.5, 18: x + 0.5, 24: 0.1 * x**2 + 0.05}
        noise = (draw.y - truth(*draw.X.T)) / spreads.get(number, 1)
        assert noise.std() == pytest.approx(sds[number], rel=0.04), number
        assert_array_equal(draw.y_test, truth(*draw.X_test.T))
    assert_allclose(functions(17).draw().X[:, 0], 0.01 * np.arange(200) - 1, atol=1e-12)


def test_added_noise_has_the_stated_size():
    y = np.linspace(0, 50, 10_000)
    before = y.copy()
    assert (add_noise(y, 0.1) - y).std() == pytest.approx(0.1 * y.std(), rel=0.03)
    shifts = add_noise(y, 0.05, "outliers") - y
    assert_allclose(shifts[shifts != 0], np.full(500, 10 * y.std(ddof=1)))
    assert_array_equal(y, before)


def test_real_data_are_split_and_only_the_training_responses_are_noisy():
    X = np.arange(40.0).reshape(-1, 1)
    design = real_data({"line": (X, 2 * X[:, 0])}, noise=0.1, shuffle=[True, False])
    draw = design.draw(shuffle=True)
    assert_array_equal(np.sort(np.r_[draw.X, draw.X_test], axis=0), X)
    assert_array_equal(draw.y_test, 2 * draw.X_test[:, 0])
    assert (draw.y != 2 * draw.X[:, 0]).all()
    assert_array_equal(design.draw(shuffle=False).X_test, X[28:])


def test_shared_factors_get_common_random_numbers():
    design = collinear(sigma=[1, 2]).sharing("sigma")
    assert_allclose(2 * noise_of(design.draw(sigma=1)), noise_of(design.draw(sigma=2)))
    splits = real_data({"line": (np.arange(40).reshape(-1, 1), np.arange(40))}, noise=[0, 0.1])
    assert_array_equal(splits.draw(noise=0).X, splits.draw(noise=0.1).X)
    assert (splits.draw(0, noise=0).X != splits.draw(1, noise=0).X).any()


def test_lagged_rows_hold_only_the_past_and_skip_gaps():
    X, y = lagged([0, 1, 2, 3, 4, np.nan, 6, 7, 8, 9], lags=2, horizon=2)
    assert list(X) == ["lag2", "lag3"]
    assert y.tolist() == [3, 4, 6, 9]
    assert_array_equal(X, np.column_stack([y - 2, y - 3]))


def test_interval_estimators_get_intervals_and_others_the_centres():
    design = rr.designs.intervals(n=30, width=1.0)
    study = rr.simulate(design, ["uncertainsvr", "ols"], 2)
    draw = study.draw(1)
    direct = [rr.UncertainSVR().fit(*draw.uncertain).coef_]
    direct.append(np.linalg.lstsq(np.c_[draw.X, np.ones(30)], draw.y)[0][:-1])
    assert_allclose(study.raw["mse"][2:], np.square(direct - draw.coef).mean(axis=1))
    assert not np.allclose(direct[0], rr.UncertainSVR().fit(draw.X, draw.y).coef_)


@pytest.mark.parametrize("outliers", ["shift", "leverage"])
def test_a_fixed_x_is_the_same_in_every_replication(outliers):
    design = rr.designs.intervals(
        [20, 30], 3, 0.5, 0.2, fixed_x=True, slopes="random", outliers=outliers, covariance="factor"
    )
    first, second = design.draw(0, n=20), design.draw(1, n=20)
    for name in ("X", "coef", "X_test", "y_test"):
        assert (getattr(first, name) == getattr(second, name)).all()
    assert (first.y != second.y).all()
    assert (first.outliers == second.outliers).all() == (outliers == "leverage")
    assert (first.X != design.draw(0, random_state=1, n=20).X).all()


def test_summed_mse_on_a_fixed_x_is_the_trace_of_the_covariance():
    study = rr.simulate(rr.designs.collinear(20, [2, 4], fixed_x=True, n_test=0), "ols", 1000)
    traces = [np.trace(np.linalg.inv((X := study.draw(p=p).X).T @ X)) for p in (2, 4)]
    assert (abs(study.table["summed_mse"] - traces) < 3 * study.table["summed_mse_se"]).all()


def test_a_generator_of_ones_own_can_hold_part_of_the_data_fixed():
    def generate(rng):
        X = np.column_stack([rr.designs.fixed_rng(rng).normal(size=9) for _ in range(2)])
        return X, rng.normal(size=9)

    first, second = map(rr.designs.Design(generate).draw, (0, 1))
    assert (first.X == second.X).all() and (first.y != second.y).all()
    assert (first.X[:, 0] != first.X[:, 1]).all()
    with pytest.raises(ValueError, match="rng that a Design gives"):
        generate(np.random.default_rng(0))
