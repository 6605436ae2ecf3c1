"""Uncertain support vector regression."""

import warnings
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from robustreg.estimators.parameters import BOOLEAN, COUNT, NON_NEGATIVE, NONE, check_values, one_of
from robustreg.fits import Fit, MinMax
from robustreg.numerics.arrays import Array, Mask
from robustreg.uncertain.base import IntervalRegressor, Sample
from robustreg.uncertain.cuts import Program, releasing_threads
from robustreg.uncertain.native import narrowest_tube, solve_native
from robustreg.uncertain.problem import Problem, Solution

ACTIVE = 1e-6  # a loss or a constraint this close to its limit, relatively, is active
MAX_SEARCHED = 20  # predictors in a branch and bound
MAX_PYOMO_ROWS = 100_000
IPOPT_ROWS = 200  # that Ipopt starts from; it adds the others that turn out to matter


class InfeasibleEpsilon(ValueError):
    """No plane keeps every row within epsilon. `epsilon_min` is the least value that works."""

    epsilon_min: float


@dataclass
class _Setup:
    """A problem on the `kept` rows of a sample, and its narrowest tube."""

    sample: Sample
    kept: Mask
    problem: Problem
    epsilon_min: float
    narrowest: tuple[Array, float]


def _listed(labels: pd.Index, most: int = 12) -> str:
    shown = ", ".join(map(str, labels[:most])) or "none"
    return shown + (f" and {len(labels) - most} more" if len(labels) > most else "")


def _levels(name: str, given: Any, sample: Sample) -> Array:
    """A belief degree for every row."""
    levels, n = np.asarray(given), len(sample.w)
    if levels.dtype.kind not in "fiu" or levels.shape not in ((), (n,)):
        raise ValueError(
            f"{name} must be a number, or one for each of the {n} rows; got {given!r}."
        )
    if not 0.5 <= levels.min() <= levels.max() <= 1:
        wrong = levels.max() if levels.min() >= 0.5 else levels.min()
        raise ValueError(
            f"{name} must be from 0.5 to 1; got {wrong:g}. It is a belief degree such as 0.95, "
            "and below 0.5 the chance constraints are not convex."
        )
    if levels.max() == 1 and not sample.spread.bounded:
        raise ValueError(f"{name} must be below 1: normal and lognormal variables are unbounded.")
    return np.full(n, levels, dtype=np.float64)


class UncertainSVR(IntervalRegressor):
    """Min-max regression for imprecise observations.

    With r_i = w.x_i + b - y_i and M the uncertain measure, minimise max_i E|r_i| (vertical) or
    max_i E|r_i| / sqrt(1 + |w|^2) (orthogonal), subject to M{r_i <= epsilon} >= alpha_i and
    M{r_i >= -epsilon} >= beta_i. It suits bounded noise; under normal noise, least squares is
    more accurate.

    Parameters
    ----------
    distance : {"vertical", "orthogonal"}
        The orthogonal distance is the paper's. It depends on the units and is not convex.
    epsilon : float, optional
        Radius of the tube, in the units of y. By default there are no chance constraints.
    alpha, beta : float or array of shape (n,)
        Belief degrees from 0.5 to 1. `beta` defaults to `alpha`.
    screen : bool
        Leave out gross outliers, unless `epsilon` is given: then every row must lie in the tube.
    solver : {"native", "ipopt"}
        Cutting planes with a certificate of global optimality, or Pyomo and Ipopt.
    max_nodes : int
        The native solver's cap on branch-and-bound nodes, for the orthogonal distance.
    n_starts : int
        Ipopt's starting points, for the orthogonal distance.

    Attributes
    ----------
    coef_, intercept_
        The plane. Where several are optimal, the native vertical fit is the one nearest to least
        squares.
    objective_ : float
    gap_ : float
        The global optimum is at least `objective_ * (1 - gap_)`. NaN for Ipopt, which proves none.
    epsilon_min_ : float
        The smallest feasible epsilon, for the rows used.
    epsilon_binds_ : bool
    active_, outliers_ : boolean arrays of shape (n,)
        The rows whose loss or chance constraint is at its limit, and those screened out.
    """

    _rules = {
        "distance": one_of("vertical", "orthogonal"),
        "epsilon": NONE | NON_NEGATIVE,
        "screen": BOOLEAN,
        "solver": one_of("native", "ipopt"),
        "max_nodes": COUNT,
        "n_starts": COUNT,
    }

    def __init__(
        self,
        *,
        distance: str = "vertical",
        epsilon: float | None = None,
        alpha: Any = 0.95,
        beta: Any = None,
        screen: bool = True,
        solver: str = "native",
        max_nodes: int = 10_000,
        n_starts: int = 8,
    ) -> None:
        self.distance, self.epsilon, self.alpha, self.beta = distance, epsilon, alpha, beta
        self.screen, self.solver = screen, solver
        self.max_nodes, self.n_starts = max_nodes, n_starts

    def _both_levels(self, sample: Sample) -> tuple[Array, Array]:
        alpha = _levels("alpha", self.alpha, sample)
        return alpha, alpha if self.beta is None else _levels("beta", self.beta, sample)

    def _set_up(self, sample: Sample) -> tuple[_Setup, Program]:
        (alpha, beta), kept = self._both_levels(sample), sample.w > 0
        if self.screen and self.epsilon is None:
            from robustreg.uncertain.screening import gross_outliers

            kept[kept] = ~gross_outliers(*sample.take(kept))
        levels, orthogonal = (alpha[kept], beta[kept]), self.distance == "orthogonal"
        problem = Problem(*sample.take(kept), levels, self.epsilon, orthogonal)
        program = Program(problem)
        least, z, d = (0.0, problem.tilt, 0.0) if problem.exact else narrowest_tube(program)
        if self.epsilon is not None:
            if self.epsilon < least - 1e-9 * (least + problem.unit):
                reach = np.maximum(
                    *problem.rows.reach(problem.rows.scores @ z + d, problem.basis @ z)
                )
                rows = sample.labels[kept][reach >= reach.max() * (1 - ACTIVE)]
                single = self.beta is None and np.ndim(self.alpha) == 0
                error = InfeasibleEpsilon(
                    f"epsilon={self.epsilon:.10g} is infeasible at "
                    f"{f'alpha={self.alpha:g}' if single else 'these levels'}: the smallest "
                    f"feasible value is {least:.10g} (set by rows {_listed(rows)}). "
                    "Raise or omit epsilon."
                )
                error.epsilon_min = least
                raise error
            problem.epsilon = max(self.epsilon, least + 2e-9 * (least + problem.unit))
        return _Setup(sample, kept, problem, least, (z, d)), program

    @releasing_threads()
    def _solve(self, sample: Sample) -> Fit:
        if self.solver == "ipopt":
            from robustreg.uncertain import ipopt

            ipopt.executable()
        elif self.distance == "orthogonal" and (p := len(sample.table.shapes) - 1) > MAX_SEARCHED:
            raise ValueError(
                f"The certified search for the orthogonal distance takes at most {MAX_SEARCHED} "
                f"predictors; got {p}. Use the vertical distance, or solver='ipopt'."
            )
        setup, program = self._set_up(sample)
        if setup.problem.exact:
            return self._report(setup, Solution(*setup.narrowest, 0.0, 1, True))
        if self.solver == "native":
            return self._report(setup, solve_native(program, setup.narrowest, self.max_nodes))
        model = ipopt.build(setup.problem, sample.table.names[:-1], IPOPT_ROWS)
        return self._report(setup, ipopt.solve(model, setup.narrowest, self.n_starts))

    def _report(self, setup: _Setup, solution: Solution) -> Fit:
        """The fit, with its objective and constraints recomputed from the plane."""
        problem, kept = setup.problem, setup.kept
        problem.check_attained(solution.z, solution.d)
        coef, intercept = solution.line or problem.line(solution.z, solution.d)
        v = np.append(coef, -1.0)
        c = (problem.rows.scores @ solution.z + solution.d) / -(problem.basis[-1] @ solution.z)
        loss = problem.rows.spread.loss(c, v, np.abs(c).max() * (1 - ACTIVE))[0]
        binding = np.zeros(len(c), dtype=bool)
        if self.epsilon is not None and not problem.exact:
            binding = np.maximum(*problem.rows.reach(c, v)) >= self.epsilon * (1 - ACTIVE)
        active = np.zeros(len(kept), dtype=bool)
        exact = problem.exact and solution.line is None  # a user's constraints may bar that plane
        active[kept] = binding | (loss >= loss.max() * (1 - ACTIVE)) | exact
        norm = np.linalg.norm(v) if problem.orthogonal else 1.0
        fit = Fit(coef, intercept, solution.n_iter, bool(solution.converged))
        fit.objective = 0.0 if exact else float(loss.max() / norm)
        epsilon, screened = (
            (float(setup.epsilon_min), bool(binding.any())),
            ~kept & (setup.sample.w > 0),
        )
        fit.minmax = MinMax(float(solution.gap), *epsilon, active, screened)
        return fit

    def adopt(self, fit: Fit) -> Self:
        super().adopt(replace(fit, converged=True))  # its own warning would give the wrong advice
        self.fit_, self.converged_ = fit, fit.converged
        if not fit.converged:
            warnings.warn(self._open_gap(), ConvergenceWarning, stacklevel=3)
        return self

    def _open_gap(self) -> str:
        gap = self.gap_
        if np.isnan(gap):
            return (
                "Ipopt stopped before its optimality test passed; this is its best feasible plane."
            )
        advice = " Raise max_nodes, or use the vertical distance." * (self.distance != "vertical")
        return (
            f"The search stopped at its cap with the gap open: the objective may be up to "
            f"{100 * gap:.2g}% above the global optimum.{advice}"
        )

    def pyomo_model(self, X: Any, y: Any, max_rows: int | None = None) -> Any:
        """The problem as a Pyomo `ConcreteModel`, to extend and pass to `fit_pyomo`.

        `model.w[name]` and `model.b` are the slopes and the intercept, in the units of the data;
        unnamed columns are "x1", "x2", .... With `max_rows`, the model starts with that many of
        the worst rows, and `fit_pyomo` adds any others that matter.
        """
        from robustreg.uncertain import ipopt

        sample = self._sample(X, y, None)
        check_values("pyomo_model", {"max_rows": max_rows}, {"max_rows": NONE | COUNT})
        if min(max_rows or np.inf, len(sample.w)) > MAX_PYOMO_ROWS:
            raise ValueError(
                f"A Pyomo model takes at most {MAX_PYOMO_ROWS:,} rows. Set max_rows={IPOPT_ROWS}: "
                "fit_pyomo adds the others that matter, and reaches the same answer."
            )
        with releasing_threads():
            setup = self._set_up(sample)[0]
        model = ipopt.build(setup.problem, sample.table.names[:-1], max_rows)
        model._setup = setup
        return model

    def fit_pyomo(self, model: Any) -> Self:
        """Solve a model from `pyomo_model` with Ipopt, and take its answer as the fit.

        Variables must be continuous or fixed. A plane that breaks any constraint or bound is an
        error.
        """
        from robustreg.uncertain import ipopt

        solution = ipopt.solve(model, model._setup.narrowest, self.n_starts)
        self.sample_ = model._setup.sample
        return self.adopt(self._report(model._setup, solution))

    def sweep(self, X: Any, y: Any, alpha: Any = None, epsilon: Any = None) -> pd.DataFrame:
        """Fit a copy at every pair of values, as in the paper's Tables 2 and 4.

        The table is indexed by alpha and epsilon. An infeasible pair has only `epsilon_min`.
        """
        alphas: list[Any]
        alphas, epsilons = (
            list(given) if is_list_like(given) else [own if given is None else given]
            for given, own in ((alpha, self.alpha), (epsilon, self.epsilon))
        )
        names = Sample.of(X, y, np.empty(0)).table.names[:-1]
        shown = ["objective", "gap", "epsilon_binds", "epsilon_min"]
        rows = []
        for level, radius in product(alphas, epsilons):
            try:
                fit = clone(self).set_params(alpha=level, epsilon=radius).fit(X, y)
                rows.append(
                    [fit.intercept_, *fit.coef_, *(getattr(fit, f"{key}_") for key in shown), True]
                )
            except InfeasibleEpsilon as error:
                rows.append([np.nan] * (len(names) + 3) + [False, error.epsilon_min, False])
        labels = [level if np.ndim(level) == 0 else "per row" for level in alphas]
        index = pd.MultiIndex.from_product([labels, epsilons], names=["alpha", "epsilon"])
        return pd.DataFrame(rows, index, ["Intercept", *names, *shown, "feasible"])

    def residuals(self) -> pd.DataFrame:
        """The uncertain residual y - f(x) of each training row.

        Columns: its `expected` value; `loss`, the expected value of its size; `lower` and `upper`,
        which the chance constraints keep within epsilon; and the flags `active` and `outlier`.
        """
        table, v = super().residuals(), self._residual_weights
        alpha, beta = self._both_levels(self.sample_)
        return table.assign(
            lower=table["expected"] + self.sample_.spread.offset(1 - alpha, v),
            upper=table["expected"] + self.sample_.spread.offset(beta, v),
            active=self.active_,
            outlier=self.outliers_,
        )

    def _facts(self) -> dict[str, str]:
        labels = self.sample_.labels
        levels = [
            f"{min(a):g} to {max(a):g}" if np.ptp(a) else f"{a[0]:g}"
            for a in self._both_levels(self.sample_)
        ]
        binds = "binding" if self.epsilon_binds_ else "not binding"
        return {
            "Distance": self.distance,
            "Objective": f"{self.objective_:.7g}",
            "Certified gap": "none (Ipopt)" if np.isnan(self.gap_) else f"{self.gap_:.1e}",
            "Alpha, beta": ", ".join(levels),
            "Epsilon": "none" if self.epsilon is None else f"{self.epsilon:g} ({binds})",
            "Smallest epsilon": f"{self.epsilon_min_:.7g}",
            "Active rows": _listed(labels[self.active_]),
            "Screened out": _listed(labels[self.outliers_]),
        }

    def _notes(self) -> list[str]:
        notes = super()._notes() + ([] if self.converged_ else [self._open_gap()])
        if self.objective_ == 0:
            notes.append("The fit is exact: the rows used are crisp and lie on one plane.")
        if self.outliers_.any():
            notes.append("Screened rows take no part in the fit; screen=False keeps them.")
        return notes

    def _tube(self) -> tuple[float, str]:
        if self.epsilon is not None:
            return self.epsilon, f"tube, epsilon = {self.epsilon:.4g}"
        radius = float(self.residuals()[["lower", "upper"]][self._kept].abs().max(axis=None))
        return radius, f"tube at the belief degrees, radius {radius:.4g}"
