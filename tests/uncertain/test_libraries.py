"""The user's own Pyomo constraints and HiGHS runs."""

import highspy
import numpy as np
import pytest
from numpy.testing import assert_allclose

import robustreg as rr


@pytest.fixture
def pyo():
    return pytest.importorskip("pyomo.environ")


@pytest.fixture
def svr():
    return rr.UncertainSVR(screen=False)


@pytest.fixture
def model(svr):
    return svr.pyomo_model(*rr.studies.uncertain_data(2))


@pytest.mark.ipopt
def test_a_cap_on_the_slopes_holds_or_is_an_error(pyo, svr, model):
    model.cap = pyo.Constraint(expr=abs(model.w["x1"]) + abs(model.w["x2"]) <= 0.1)
    try:
        assert np.abs(svr.fit_pyomo(model).coef_).sum() <= 0.1 + 1e-7
    except ValueError as error:
        assert "must be smooth" in str(error)
    model.cap.deactivate()
    model.t, model.smooth = pyo.Var(["x1", "x2"]), pyo.ConstraintList()
    for name, sign in [("x1", 1), ("x1", -1), ("x2", 1), ("x2", -1)]:
        model.smooth.add(model.t[name] >= sign * model.w[name])
    model.smooth.add(model.t["x1"] + model.t["x2"] <= 0.1)
    assert np.abs(svr.fit_pyomo(model).coef_).sum() == pytest.approx(0.1, abs=1e-7)


@pytest.mark.ipopt
@pytest.mark.parametrize("kind", ["abs", "square", "fixed", "bound", "domain"])
def test_an_impossible_model_is_an_error(pyo, svr, model, kind):
    w = model.w["x1"]
    if kind in ("fixed", "bound", "domain"):
        w.fix(0.5)
    if kind == "bound":
        w.setub(0.0)
    elif kind == "domain":
        w.domain = pyo.Binary
    else:
        model.never = pyo.Constraint(expr={"abs": abs(w), "square": w**2, "fixed": w}[kind] <= -1)
    with pytest.raises(ValueError, match="no feasible plane"):
        svr.fit_pyomo(model)
    assert not hasattr(svr, "coef_")


@pytest.mark.ipopt
def test_discrete_variables_must_be_fixed(pyo, svr, model):
    model.used = pyo.Var(domain=pyo.Binary)
    model.switch = pyo.Constraint(expr=model.w["x1"] == model.used)
    with pytest.raises(ValueError, match="used is discrete"):
        svr.fit_pyomo(model)
    model.used.fix(1)
    assert svr.fit_pyomo(model).coef_[0] == pytest.approx(1)


@pytest.mark.ipopt
def test_a_constraint_that_bars_an_exact_plane_leaves_a_loss(pyo, svr):
    x = np.arange(11.0)
    model = svr.pyomo_model(x[:, None], 2 * x)
    model.cap = pyo.Constraint(expr=model.w["x1"] <= 1)
    svr.fit_pyomo(model)
    assert_allclose([*svr.coef_, svr.intercept_, svr.objective_], [1, 5, 5], atol=1e-6)


def test_a_fit_leaves_highs_free_to_use_any_number_of_threads(svr):
    for threads in (3, 2):  # the second fit starts with the user's pool running
        svr.fit(*rr.studies.uncertain_data(2))
        highs = highspy.Highs()
        highs.setOptionValue("output_flag", False)
        highs.setOptionValue("threads", threads)
        highs.addVar(0, 1)
        assert highs.run() == highspy.HighsStatus.kOk
