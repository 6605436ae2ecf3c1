import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import brentq, linprog, minimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score

import robustreg as rr
from robustreg.simulation.studies import uncertain_data as example
from tests.uncertain.oracles import (
    brute_force,
    combination,
    expected_size,
    integral,
    interval_objective,
    intervals,
    mixed,
)

U, SVR = rr.Uncertain, rr.UncertainSVR
OPTIMA = pd.read_csv(Path(__file__).with_name("optima.csv"))
SOLVERS = ["native", pytest.param("ipopt", marks=pytest.mark.ipopt)]
MIXTURES = [("zigzag", "lognormal", "normal"), ("empirical", "crisp", "linear")]


@pytest.mark.parametrize("solver", SOLVERS)
def test_reaches_all_30_global_optima(solver):
    assert len(OPTIMA) == 30
    for row in OPTIMA.itertuples():
        model = SVR(
            distance="orthogonal", epsilon=row.epsilon, alpha=row.alpha, solver=solver, n_starts=2
        )
        model.fit(*example(row.example))
        slopes = [row.global_w1, row.global_w2][: row.example]
        assert_allclose(
            [*model.coef_, model.intercept_], [*slopes, row.global_b], rtol=0, atol=1e-6
        )
        assert_allclose(model.objective_, row.global_objective, rtol=1e-8)
        assert_allclose(model.epsilon_min_, row.epsilon_min, rtol=1e-9)
        assert model.epsilon_binds_ == row.epsilon_binds
        assert model.gap_ <= 1e-8 if solver == "native" else np.isnan(model.gap_)


@cache
def weak_problem(seed):
    X, y, centres, radii = intervals(seed, 12 + 3 * seed, 1 + seed % 2, noise=5)
    epsilon = [1.5, 3, 10][seed % 3] * SVR(screen=False).fit(X, y).epsilon_min_
    return X, y, epsilon, brute_force(centres, radii, epsilon=epsilon)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("seed", range(6))
def test_weak_signals_match_brute_force(seed, solver):
    X, y, epsilon, truth = weak_problem(seed)
    model = SVR(distance="orthogonal", epsilon=epsilon, solver=solver).fit(X, y)
    assert_allclose(model.objective_, truth, rtol=1e-6)


def test_crisp_vertical_fit_is_chebyshev_regression():
    _, _, centres, _ = intervals(0, 3000, 4, noise=1)
    X, y = centres[:, :-1], centres[:, -1]
    D = np.column_stack([X, np.ones(len(y))])
    A = np.column_stack([np.vstack([D, -D]), -np.ones(2 * len(y))])
    truth = linprog(np.eye(6)[-1], A, np.r_[y, -y], bounds=(None, None)).x
    model = SVR(screen=False).fit(X, y)
    assert_allclose([*model.coef_, model.intercept_, model.objective_], truth, atol=1e-8)
    assert_allclose(model.epsilon_min_, truth[-1])
    assert model.active_.sum() == 6


def test_wide_intervals_and_many_rows():
    X, y, centres, radii = intervals(1, 900, 1, noise=0.2, width=4)
    for distance in ("vertical", "orthogonal"):
        model = SVR(distance=distance, screen=False).fit(X, y)
        truth = brute_force(centres, radii, orthogonal=distance == "orthogonal")
        assert_allclose(model.objective_, truth, rtol=1e-7)


@pytest.mark.parametrize("families", MIXTURES)
@pytest.mark.parametrize("distance", ["vertical", "orthogonal"])
def test_mixed_families_with_levels_per_row(families, distance):
    X, y, inverses = mixed(families, 8, seed=3)
    alpha, beta = np.linspace(0.5, 0.99, 8), np.linspace(0.9, 0.6, 8)
    free = SVR(distance=distance, alpha=alpha, beta=beta, screen=False).fit(X, y)
    model = SVR(distance=distance, alpha=alpha, beta=beta, epsilon=1.02 * free.epsilon_min_).fit(
        X, y
    )

    def residuals(plane):
        return [combination(inverses, i, [*plane[:-1], -1], plane[-1]) for i in range(8)]

    def room(plane):
        ends = [(Q(a), -Q(1 - b)) for Q, a, b in zip(residuals(plane), alpha, beta, strict=True)]
        return model.epsilon - np.ravel(ends)

    def norm(plane):
        return np.hypot(1, np.linalg.norm(plane[:-1])) if distance == "orthogonal" else 1

    def losses(plane):
        v = [*plane[:-1], -1]
        return U.column_stack([X, y]).distance(v, plane[-1]) * np.linalg.norm(v) / norm(plane)

    plane = np.append(model.coef_, model.intercept_)
    assert abs(room(plane).min()) < 1e-7 and model.epsilon_binds_
    assert_allclose(model.objective_, max(map(expected_size, residuals(plane))) / norm(plane))
    bounds = {"type": "ineq", "fun": lambda t: np.r_[t[-1] - losses(t[:-1]), room(t[:-1])]}
    start = [*free.coef_, free.intercept_, 5]
    rival = minimize(lambda t: t[-1], start, constraints=bounds, method="SLSQP", tol=1e-10)
    assert_allclose(model.objective_, rival.fun, rtol=1e-6)


@pytest.mark.ipopt
@pytest.mark.parametrize("families", MIXTURES)
def test_ipopt_solves_every_family(families):
    X, y, _ = mixed(families, 10, seed=4)
    least = SVR(screen=False).fit(X, y).epsilon_min_
    for settings in ({"screen": False}, {"distance": "orthogonal", "epsilon": 1.1 * least}):
        ours, theirs = (
            SVR(solver=s, n_starts=2, **settings).fit(X, y) for s in ("native", "ipopt")
        )
        assert_allclose(theirs.objective_, ours.objective_, rtol=1e-7)


@pytest.mark.ipopt
def test_a_false_verdict_of_infeasible_is_retried(monkeypatch):
    from robustreg.uncertain import ipopt

    descend = ipopt._descend
    monkeypatch.setattr(
        ipopt, "_descend", lambda *args: "infeasible" if "adaptive" in args else descend(*args)
    )
    model = SVR(distance="orthogonal", epsilon=6, solver="ipopt", n_starts=1).fit(*example(1))
    assert_allclose(model.objective_, 1.8708982551, rtol=1e-7)


@pytest.mark.ipopt
def test_users_can_constrain_the_pyomo_model():
    import pyomo.environ as pyo

    X, y, centres, radii = intervals(2, 300, 2, noise=1)
    estimator = SVR(screen=False)
    model = estimator.pyomo_model(X, y, max_rows=20)
    model.sum = pyo.Constraint(expr=model.w["x1"] + model.w["x2"] == 1)
    model.w["x1"].fix(0.25)
    estimator.fit_pyomo(model)
    assert_allclose(estimator.coef_, [0.25, 0.75], atol=1e-8)
    truth = interval_objective(estimator.coef_[None], centres, radii, orthogonal=False)
    assert_allclose(estimator.objective_, truth, rtol=1e-7)
    assert_allclose(pyo.value(model.b), estimator.intercept_)
    model.impossible = pyo.Constraint(expr=model.w["x2"] >= 5)
    with pytest.raises(ValueError, match="no feasible plane"):
        estimator.fit_pyomo(model)


def test_missing_ipopt_gives_the_install_command(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises((RuntimeError, ImportError), match="conda-forge ipopt.*native"):
        SVR(solver="ipopt").fit(*example(1))


def test_the_papers_forecast():
    model = SVR(distance="orthogonal", epsilon=6).fit(*example(1))
    assert_allclose(model.residual_moments(), [-0.07, 8.1308083], atol=1e-7)
    row = model.forecast(U.linear(25, 26), level=0.95).iloc[0]
    assert_allclose([row["mean"], row["radius"]], [56.08, 6.6857], atol=5e-5)
    assert_allclose(row[["lower", "upper"]], 56.08 + row["radius"] * np.array([-1, 1]))


def test_skewed_forecast_holds_its_level():
    X, y, inverses = mixed(MIXTURES[0], 6, seed=5)
    model = SVR(screen=False).fit(X, y)
    errors = [combination(inverses, i, [*-model.coef_, 1], -model.intercept_) for i in range(6)]
    e = np.mean([integral(Q) for Q in errors])
    variance = np.mean([integral(lambda u, Q=Q: (Q(u) - e) ** 2) for Q in errors])
    assert_allclose(model.residual_moments(), [e, variance], rtol=1e-7)
    signal = combination(inverses[:-1], 0, model.coef_, model.intercept_ + e)

    def belief(value):
        scale = np.sqrt(3 * variance) / np.pi
        return brentq(lambda u: signal(u) + scale * np.log(u / (1 - u)) - value, 1e-9, 1 - 1e-9)

    row = model.forecast(X[:1], level=0.8).iloc[0]
    assert_allclose(belief(row["upper"]) - belief(row["lower"]), 0.8, atol=1e-7)


def test_default_fit_ignores_units_and_row_order():
    X, y = example(2)
    model = SVR().fit(X, y)
    assert_allclose([*model.coef_, model.intercept_], [0.9473684, 0.3684211, 25.8684211], atol=1e-7)
    units, order = np.array([1e6, 1e-6]), np.random.default_rng(0).permutation(20)
    moved = U.linear(*((X.inverse(u) + 1e4) * units for u in (0, 1)))
    other = SVR().fit(moved[order], U.linear(-1e-3 * y.inverse(1), -1e-3 * y.inverse(0))[order])
    assert_allclose(other.coef_ * units, -1e-3 * model.coef_, rtol=1e-7)
    assert_array_equal(other.active_, model.active_[order])


def test_a_tie_goes_to_the_plane_nearest_least_squares():
    group = np.repeat([0.0, 1.0], 4)[:, None]
    y = np.array([-5, 5, -1, 1, 9, 11, 9.5, 10.5])  # any effect from 6 to 14 is optimal
    model = SVR(screen=False).fit(group, y)
    assert_allclose([model.coef_[0], model.intercept_, model.objective_], [10, 0, 5], atol=1e-6)


def test_screening_removes_gross_rows_only():
    X, y, centres, radii = intervals(3, 100, 2, noise=1)
    clean = SVR().fit(X[12:], y[12:])
    assert not clean.outliers_.any()
    centres[:10] += [30, 30, -200]
    centres[10, -1] += 30
    radii[11, -1] = 500
    table = U.linear(centres - radii, centres + radii)
    model = SVR().fit(table[:, :-1], table[:, -1])
    assert_array_equal(np.flatnonzero(model.outliers_), range(12))
    assert_allclose(model.coef_, clean.coef_)
    assert "0, 1, 2" in model.summary().facts["Screened out"]
    for settings in ({"screen": False}, {"epsilon": 1e3}):
        assert not SVR(**settings).fit(table[:, :-1], table[:, -1]).outliers_.any()


def test_exact_and_redundant_data():
    x = np.arange(1.0, 17)
    model = SVR().fit(x[:, None], np.r_[x[:-1], 1000])
    assert_allclose([*model.coef_, model.intercept_, model.objective_], [1, 0, 0], atol=1e-12)
    assert list(np.flatnonzero(model.outliers_)) == [15] and "exact" in str(model.summary())
    X, y = np.column_stack([x, 2 * x, np.full(16, 0.1)]), x + np.sin(x)
    assert_allclose(SVR().fit(X, y).predict(X), SVR().fit(X[:, :1], y).predict(X[:, :1]))
    with pytest.raises(ValueError, match="constant or collinear"):
        SVR(distance="orthogonal").fit(X, y)
    on_line = SVR(distance="orthogonal").fit(U.linear(x - 1, x + 1), U.linear(2 * x - 1, 2 * x + 1))
    truth = brute_force(np.column_stack([x, 2 * x]), np.ones((16, 2)))
    assert_allclose(on_line.objective_, truth, rtol=1e-7)


def test_infeasible_epsilon_gives_the_smallest_that_works():
    with pytest.raises(ValueError, match=r"smallest feasible value is 5.4275 \(set by rows \d"):
        SVR(epsilon=5.4).fit(*example(1))
    for distance in ("vertical", "orthogonal"):
        model = SVR(epsilon=5.4275, distance=distance).fit(*example(1))
        assert_allclose(model.residuals()[["lower", "upper"]].abs().max(), 5.4275)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_vertical_plane_is_refused(solver):
    x, y = np.array([0, 0, 1, 1.0]), np.array([0, 10, 0, 10.0])
    data = U.linear(x - 0.1, x + 0.1), U.linear(y - 0.1, y + 0.1)
    with pytest.raises(ValueError, match="closest plane is vertical"):
        SVR(distance="orthogonal", solver=solver).fit(*data)
    model = SVR(distance="orthogonal", epsilon=1000, solver=solver).fit(*data)
    assert_allclose(abs(model.coef_[0]), (1000 - 5.09) / 0.59, rtol=1e-3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"alpha": 0.3}, "alpha must be from 0.5 to 1.*not convex"),
        ({"beta": [0.9] * 3}, "one for each of the 15 rows"),
        ({"alpha": np.nan}, "alpha must be from"),
        ({"alpha": 1}, "unbounded"),
        ({"distance": "euclid"}, "distance must be"),
        ({"epsilon": -1}, "epsilon must be"),
    ],
)
def test_bad_settings_are_named(settings, message):
    X, y = example(1)
    with pytest.raises(ValueError, match=message):
        SVR(**settings).fit(X, U.normal(y.expected_value(), 1))


def test_a_node_cap_reports_an_honest_gap():
    X, y, _, _ = intervals(0, 60, 4, noise=10)
    settings = {"distance": "orthogonal", "epsilon": 100}
    with pytest.warns(ConvergenceWarning, match="gap open"):
        capped = SVR(max_nodes=3, **settings).fit(X, y)
    best = SVR(**settings).fit(X, y).objective_
    assert not capped.converged_ and capped.gap_ > 1e-3
    assert capped.objective_ * (1 - capped.gap_) <= best <= capped.objective_ * (1 + 1e-8)


def test_sweep_marks_infeasible_pairs():
    table = SVR(distance="orthogonal").sweep(*example(2), alpha=[0.9, 0.99], epsilon=[5, 6])
    assert list(table["feasible"]) == [True, True, False, True]
    assert_allclose(table.loc[(0.99, 6), "objective"], 1.8446596880)
    assert_allclose(table.loc[(0.99, 5), "epsilon_min"], 5.1212)


def test_prediction_matches_columns_by_name():
    X, y = example(2)
    model = pickle.loads(pickle.dumps(SVR().fit(X, y)))
    assert_allclose(
        model.predict(X[["x2", "x1"]]), X.expected_value() @ model.coef_ + model.intercept_
    )
    with pytest.raises(ValueError, match="lacks the columns"):
        model.predict(X[["x2"]])
    assert cross_val_score(SVR(), X, y, cv=2).min() > 0


def test_plot_draws_a_box_for_every_row():
    for X, y in (example(1), mixed(MIXTURES[0], 15, seed=0)[:2]):
        figure = SVR().fit(X, y).plot()
        boxes = [c for c in figure.axes[0].collections if type(c).__name__ == "PolyCollection"]
        assert sum(len(c.get_paths()) for c in boxes) == 15
        assert all(panel.get_xlabel() and panel.get_ylabel() for panel in figure.axes)


def test_the_study_sets_the_printed_tables_beside_the_optima():
    tables = pd.concat([rr.studies.uncertain_table(number) for number in (1, 2)])
    assert_allclose(tables["objective"], OPTIMA["global_objective"], rtol=1e-8)
    assert_allclose(tables["printed_objective"], OPTIMA["printed_objective"], rtol=1e-8)
    assert_allclose(tables["printed_Intercept"], OPTIMA["printed_b"])
    assert (tables["excess"] > 0.1).sum() == 18
    assert_allclose(rr.studies.uncertain_forecast()["radius"], [6.6857, 6.4507, 6.4507], atol=5e-5)


def test_many_predictors_reach_the_optimum_after_cuts_are_dropped():
    X, y, centres, radii = intervals(5, 600, 30, noise=0.3, width=1)
    model = SVR(screen=False).fit(X, y)

    def room(t):  # t holds the slopes' positive and negative parts, the intercept and the objective
        c = centres @ np.r_[t[:30] - t[30:60], -1] + t[60]
        h = radii @ np.r_[t[:30] + t[30:60], 1]
        return t[61] - np.where(np.abs(c) >= h, np.abs(c), (c * c + h * h) / (2 * h))

    rival = minimize(
        lambda t: t[61],
        np.r_[np.full(61, 0.1), 100],
        bounds=[(0, None)] * 60 + [(None, None)] * 2,
        constraints={"type": "ineq", "fun": room},
        method="SLSQP",
        options={"maxiter": 500, "ftol": 1e-10},
    )
    assert_allclose(model.objective_, rival.fun, rtol=1e-6)


def test_a_rounded_response_loses_no_rows():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 2)), rng.choice([-1.0, 0, 1], 200, p=[0.15, 0.7, 0.15])
    assert not SVR().fit(X, y).outliers_.any()


def test_input_past_the_limits_is_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="at most 300 predictors"):
        SVR().fit(rng.normal(size=(5, 301)), np.arange(5))
    with pytest.raises(ValueError, match="at most 20 predictors"):
        SVR(distance="orthogonal").fit(rng.normal(size=(50, 21)), np.arange(50))


@pytest.mark.ipopt
def test_a_huge_pyomo_model_is_refused():
    with pytest.raises(ValueError, match="max_rows=200"):
        SVR().pyomo_model(np.zeros((100_001, 1)), np.zeros(100_001))


def test_misaligned_rows_are_refused():
    X, y = example(1)
    with pytest.raises(ValueError, match="row labels"):
        SVR().fit(X, y[::-1])
