"""The min-max problem as a Pyomo model, solved by the Ipopt executable from several starts.

Interval losses enter in closed form. The losses of other families enter through their tangent
planes, which `solve` refines until the exact loss agrees. Rows are written in the standardised
coordinates of `Problem`, to which equalities tie the user's `w` and `b`.
"""

import shutil
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import ndtri

from robustreg.numerics.arrays import Array, Indices
from robustreg.uncertain.cuts import largest
from robustreg.uncertain.problem import Problem, Solution
from robustreg.uncertain.spread import LinearSpread, Terms

INSTALL = (
    "solver='ipopt' needs Pyomo and the Ipopt executable. Run `pip install pyomo` and "
    "`conda install -c conda-forge ipopt`, or use solver='native', which needs neither."
)
try:
    import pyomo.environ as pyo
    from pyomo.common.errors import InfeasibleConstraintException
except ImportError as error:
    raise ImportError(INSTALL) from error

OPTIONS = {
    "tol": 1e-10,
    "bound_relax_factor": 0,
    "mumps_pivot_order": 6,
    "max_iter": 500,
}
ADAPTIVE_ROWS = 500  # above this, Ipopt's monotone barrier update is the faster and the surer
TOLERANCE = 1e-8
MAX_REFINEMENTS = 20
_NEARBY = np.concatenate([[0.0], *(sign * 4.0 ** -np.arange(2, 8) for sign in (-1, 1))])


def executable() -> str:
    path = shutil.which("ipopt")
    if path is None:
        raise RuntimeError(f"No `ipopt` is on the PATH. {INSTALL}")
    return path


def _dot(coefficients: Array, variables: Any) -> Any:
    return pyo.quicksum(float(a) * variables[j] for j, a in enumerate(coefficients) if a)


def build(problem: Problem, names: Sequence[Any], max_rows: int | None) -> Any:
    """The model on up to `max_rows` rows. Residuals are in multiples of `problem.unit`."""
    p, rows = len(names), problem.rows
    model = pyo.ConcreteModel("UncertainSVR")
    model._problem, model._members, model._names = problem, set(), list(names)
    model._scale = scale = np.where(problem.scale > 0, problem.scale, 1.0)[:p] / problem.unit
    model._start = problem.line(problem.tilt, 0.0)
    model.w, model.b = pyo.Var(names), pyo.Var()
    model.slope, model.size, model.shift = pyo.Var(range(p)), pyo.Var(range(p)), pyo.Var()
    model.loss = pyo.Var(bounds=(0, None))
    model.width = pyo.Var(range(len(rows.scores)), dense=False, bounds=(1e-9, None))
    model.links, model.losses, model.tube = (pyo.ConstraintList() for _ in range(3))
    w = [model.w[name] for name in names]
    for j in range(p):
        model.links.add(model.slope[j] == scale[j] * w[j])
        if problem.widths[j]:
            model.links.add(model.size[j] >= model.slope[j])
            model.links.add(model.size[j] >= -model.slope[j])
    height = model.b + _dot(problem.centre[:p], w) - problem.centre[p]
    model.links.add(model.shift == height / problem.unit)
    distance = model.loss
    if problem.orthogonal:
        reference = 1 + float(model._start[0] @ model._start[0])
        squares = pyo.quicksum((model.slope[j] / scale[j]) ** 2 for j in range(p))
        distance = distance / pyo.sqrt((1 + squares) / reference)
    model.objective = pyo.Objective(expr=distance)
    loss = rows.spread.loss(rows.scores @ problem.tilt, problem.basis @ problem.tilt)[0]
    _add_rows(model, np.sort(largest(loss, max_rows or len(loss), -1.0)))
    _set_point(model, *model._start)
    return model


def _expressions(model: Any, rows: Indices, factor: Any, terms: Terms) -> list[Any]:
    """For each row, factor * (its expected residual) + skew . v + width . |v|."""
    problem, (skew, width) = model._problem, terms
    factor = np.broadcast_to(factor, len(rows))
    signed = (factor[:, None] * problem.centred[rows] + skew) / problem.unit
    sized = width * (problem.widths > 0) / problem.unit
    return [
        _dot(a[:-1] / model._scale, model.slope)
        + _dot(b[:-1] / model._scale, model.size)
        + float(f) * model.shift
        + float(b[-1] - a[-1])
        for a, b, f in zip(signed, sized, factor, strict=True)
    ]


def _add_tangents(model: Any, rows: Indices, levels: Array) -> None:
    """`levels` has one row of levels u for each of the rows."""
    rows, u = np.repeat(rows, levels.shape[1]), levels.ravel().clip(0, 1)
    terms = model._problem.rows.spread.take(rows).loss_terms(u)
    for tangent in _expressions(model, rows, 1 - 2 * u, terms):
        model.losses.add(tangent <= model.loss)


def _add_rows(model: Any, rows: Indices) -> None:
    problem, part = model._problem, model._problem.rows.take(rows)
    model._members.update(rows.tolist())
    if isinstance(part.spread, LinearSpread):
        # E|r| is the least (c^2 / s + s) / 2 over s >= h, for centre c and half-width h.
        nothing = np.zeros_like(part.spread.radius)
        centres = _expressions(model, rows, 1.0, (nothing, nothing))
        halves = _expressions(model, rows, 0.0, (nothing, part.spread.radius))
        for i, c, h in zip(rows.tolist(), centres, halves, strict=True):
            model.losses.add(model.width[i] >= h)
            model.losses.add(c**2 / model.width[i] + model.width[i] <= 2 * model.loss)
    else:
        _add_tangents(model, rows, np.tile(np.linspace(0, 1, 5), (len(rows), 1)))
    if problem.epsilon is not None:
        for sign, levels in ((1.0, part.alpha), (-1.0, part.beta)):
            skew, width = part.spread.offset_terms(levels)
            for reach in _expressions(model, rows, sign, (sign * skew, width)):
                model.tube.add(reach <= problem.epsilon / problem.unit)


def _measure(problem: Problem, w: Array, b: float) -> tuple[Array, Array, Array]:
    """Each row's exact loss, the level that attains it, and its excess over the tube."""
    v = np.append(w, -1.0) / problem.unit
    c = problem.centred @ v + (problem.centre @ v + b / problem.unit)
    radius = np.inf if problem.epsilon is None else problem.epsilon / problem.unit
    return *problem.rows.spread.loss(c, v), np.maximum(*problem.rows.reach(c, v)) - radius


def _set_point(model: Any, w: Array, b: float) -> None:
    problem = model._problem
    worst = float(_measure(problem, w, b)[0].max())
    values = [(model.b, b), (model.loss, worst)]
    values += [(model.shift, (b + problem.centre @ np.append(w, -1.0)) / problem.unit)]
    for j, name in enumerate(model._names):
        slope = w[j] * model._scale[j]
        values += [(model.w[name], w[j]), (model.slope[j], slope), (model.size[j], abs(slope))]
    values += [(width, max(worst, 1e-9)) for width in model.width.values()]
    for variable, value in values:
        if not variable.fixed:
            variable.set_value(float(value), skip_validation=True)


def _starts(model: Any, narrowest: tuple[Array, float], count: int) -> list[tuple[Array, float]]:
    """Least squares, then the best of many feasible planes that point in different directions."""
    problem, rows = model._problem, model._problem.rows.take(sorted(model._members))
    if count == 1 or not problem.orthogonal:
        return [model._start]
    k, tilt, found = len(problem.tilt), problem.tilt, []
    # A low-discrepancy sequence of directions, at distances that span several orders of size.
    draws = np.modf(np.outer(np.arange(1, 64 * count), np.exp(np.arange(1, k + 2) / (k + 2))))[0]
    for draw in draws:
        step = ndtri(draw[:k])
        step = (step - tilt * (tilt @ step)) * 10 ** (2.5 * draw[k] - 1.5)
        for _ in range(12):
            z = narrowest[0] + step
            c, v = rows.scores @ z, problem.basis @ z
            d = -(c.max() + c.min()) / 2
            if problem.epsilon is not None:
                above, below = (
                    side.max() - problem.epsilon / problem.unit for side in rows.reach(c, v)
                )
                if above + below > 0:
                    step *= 0.6
                    continue
                d = np.clip(d, below, -above)
            typical = np.maximum(np.abs(c + d), rows.spread.deviation @ np.abs(v))
            found.append((typical.max() / np.linalg.norm(v), z, d))
            break
    chosen: list[tuple[Array, float]] = []
    for _, z, d in sorted(found, key=lambda entry: entry[0]):
        if len(chosen) < count - 1 and all(
            z @ other < 0.97 * np.linalg.norm(z) * np.linalg.norm(other) for other, _ in chosen
        ):
            chosen.append((z, d))
    return [model._start, *(problem.line(z, d) for z, d in chosen)]


def _check_continuous(model: Any) -> None:
    """Ipopt would take discrete variables for continuous ones, without a word."""
    free = [v for v in model.component_data_objects(pyo.Var) if not v.fixed]
    discrete = [v for v in free if not v.is_continuous()]
    for part in [*discrete, *model.component_data_objects(pyo.SOSConstraint, active=True)]:
        raise ValueError(
            f"Ipopt solves continuous problems only, but {part.name} is discrete. Fix its value "
            "and fit once for each choice, or give the model to a mixed-integer solver."
        )


def _breach(model: Any) -> str | None:
    """The first of the user's constraints, bounds and domains that the present point breaks."""
    own = (model.links, model.losses, model.tube)  # `_measure` checks those on all rows
    limits = [
        (c.name, pyo.value(c.body, exception=False), c.lb, c.ub)
        for c in model.component_data_objects(pyo.Constraint, active=True)
        if not any(c.parent_component() is each for each in own)
    ]
    for v in model.component_data_objects(pyo.Var):
        if v.value is not None:
            if not v.is_continuous() and v.value not in v.domain:
                return f"{v.name} is {v.value:.6g}, outside its domain"
            limits.append((v.name, v.value, v.lb, v.ub))
    for name, value, lower, upper in limits:
        if value is None:
            return f"{name} cannot be evaluated"
        for sign, limit in ((-1, lower), (1, upper)):
            if limit is not None and sign * (value - limit) > 10 * TOLERANCE * max(abs(limit), 1):
                return f"{name} is {value:.6g}, past its limit of {limit:.6g}"
    return None


def _descend(model: Any, solver: Any, barrier: str) -> tuple[float, bool, Array, float] | str:
    """Objective, convergence and plane from the model's present point; or why there is none."""
    problem = model._problem
    for _ in range(MAX_REFINEMENTS):
        try:
            results = solver.solve(
                model, options=OPTIONS | {"mu_strategy": barrier}, load_solutions=False
            )
        except InfeasibleConstraintException as error:  # seen while Pyomo writes the problem
            return str(error).rstrip(".")
        outcome = str(results.solver.termination_condition)
        if outcome not in ("optimal", "maxIterations"):
            return outcome
        results.solver.status = pyo.SolverStatus.ok  # or Pyomo logs a warning as it loads
        model.solutions.load_from(results)
        w, b = np.array([model.w[name].value for name in model._names]), model.b.value
        loss, level, excess = _measure(problem, w, b)
        missed = np.maximum(loss / max(model.loss.value, 1e-9) - 1, excess)
        if outcome != "optimal" or missed.max() <= TOLERANCE:
            break
        rows = largest(missed, 50, TOLERANCE)
        new = np.array([i for i in rows if i not in model._members], dtype=np.intp)
        if len(new):
            _add_rows(model, new)
        if not isinstance(problem.rows.spread, LinearSpread):
            _add_tangents(model, rows, level[rows, None] + _NEARBY)
        elif not len(new):
            break
        _set_point(model, w, b)
    if excess.max() > 100 * TOLERANCE:
        return "outside the tube"
    if breach := _breach(model):
        return breach
    norm = np.sqrt(1 + w @ w) if problem.orthogonal else 1.0
    return loss.max() / norm, outcome == "optimal" and missed.max() <= 100 * TOLERANCE, w, b


def solve(model: Any, narrowest: tuple[Array, float], n_starts: int) -> Solution:
    """The best plane over the starts. The model is left at that plane."""
    _check_continuous(model)
    solver, problem = pyo.SolverFactory("ipopt", executable=executable()), model._problem
    runs, barriers = [], ["adaptive", "monotone"]
    if len(model._members) > ADAPTIVE_ROWS:
        barriers.reverse()
    for start in _starts(model, narrowest, n_starts):
        for barrier in barriers:  # either one can call a feasible problem infeasible
            _set_point(model, *start)
            if not isinstance(run := _descend(model, solver, barrier), str):
                break
        runs.append((run, [(v, v.value) for v in model.component_data_objects(pyo.Var)]))
    found = [(*run, state) for run, state in runs if not isinstance(run, str)]
    if not found:
        raise ValueError(
            f"Ipopt found no feasible plane ({runs[0][0]}). Check any constraints added to the "
            "model, or use solver='native'. They must be smooth: for abs(w), add a variable t "
            "with t >= w and t >= -w."
        )
    _, converged, w, b, state = min(found, key=lambda run: run[0] * (1 - 1e-7 * run[1]))
    for variable, value in state:
        variable.set_value(value, skip_validation=True)
    return problem.solution_at(w, b, len(runs), converged)
