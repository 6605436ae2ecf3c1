"""The bootstrap of a linear fit, and its percentile and BCa intervals."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from robustreg.estimators.base import Fitter
from robustreg.estimators.parameters import BOOLEAN, COUNT, check_values, one_of
from robustreg.inference import draws as schemes
from robustreg.inference.columns import examples
from robustreg.inference.precision import fits_a_quantile
from robustreg.inference.residuals import has_own_rule
from robustreg.inference.wald import check_level
from robustreg.parallel import run_tasks
from robustreg.report.progress import track
from robustreg.report.summary import Reportable, Summary, jsonable
from robustreg.solvers.arrays import Array

if TYPE_CHECKING:
    from robustreg.inference.results import Result

MOST_COMPONENTS = 10
_RULES = {
    "n_draws": COUNT,
    "kind": one_of("pairs", "residual", "wild"),
    "retune": BOOLEAN,
}

Scheme = Callable[[int, np.random.Generator], schemes.Sample]


@dataclass(frozen=True)
class Draw:
    """One refit's intercept and slopes, or else the reason why it failed."""

    params: Array | None
    failure: str = ""
    converged: bool = True
    components: Array | None = None


@dataclass(frozen=True)
class Refit:
    """Fits the k-th sample. Its random numbers depend on the seed and k alone."""

    fitter: Fitter
    scheme: Scheme
    seed: int
    components: Array | None = None

    def __call__(self, k: int) -> Draw:
        sample = self.scheme(k, np.random.default_rng([self.seed, k]))
        try:
            fit = self.fitter(*sample)
        except Exception as error:  # any method may be run here; the failure is counted and shown
            return Draw(None, describe_error(error))
        if fit.coef is None or not np.isfinite([*fit.coef, fit.intercept]).all():
            return Draw(None, "the fit has no finite coefficients")
        components = self.components
        if components is not None:
            components = _aligned(fit.extras["components"], components)
        return Draw(np.r_[fit.intercept, fit.coef], "", fit.converged, components)


def describe_error(error: Exception) -> str:
    return str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"


def seed_from(random_state: Any) -> int:
    return int(np.random.default_rng(random_state).integers(2**63))


def unnumbered(
    scheme: Callable[[np.random.Generator], schemes.Sample], k: int, rng: np.random.Generator
) -> schemes.Sample:
    return scheme(rng)


def _aligned(components: Array, reference: Array) -> Array:
    """Components signed to point the way that the reference's do; NaN for those a draw lacks."""
    aligned = np.full(reference.shape, np.nan)
    d = min(len(components), len(reference))
    opposed = np.einsum("ij,ij->i", components[:d], reference[:d]) < 0
    aligned[:d] = np.where(opposed[:, None], -components[:d], components[:d])
    return aligned


def successes(outcomes: list[Draw]) -> Array:
    """The coefficients of the draws that gave any, if those are at least half."""
    rows = [draw.params for draw in outcomes if draw.params is not None]
    if len(rows) < max(2, len(outcomes) / 2):
        cause = next((draw.failure for draw in outcomes if draw.failure), "ask for more draws")
        raise ValueError(f"Only {len(rows)} of {len(outcomes)} bootstrap draws gave a fit: {cause}")
    return np.array(rows)


def spread(draws: Array) -> Array:
    """Standard deviations that are exactly 0 when all draws agree."""
    return (draws - draws[0]).std(axis=0, ddof=1)


class Bootstrap(Reportable):
    """The refits of `Result.bootstrap`.

    Attributes
    ----------
    draws : DataFrame
        One row of coefficients for each draw that gave a fit.
    se, bias : Series
        The draws' standard deviation, and their mean minus the estimate.
    msebe : float
        The mean of the slopes' standard errors.
    n_failed : int
        The draws that gave no fit.
    components : array of shape (draws, components, p) or None
        A component model's first ten components, signed like those of the fit.
    """

    def __init__(
        self,
        result: "Result",
        n_draws: int,
        kind: str,
        retune: bool,
        random_state: Any,
        n_jobs: int | None,
    ) -> None:
        check_values("bootstrap", {"n_draws": n_draws, "kind": kind, "retune": retune}, _RULES)
        self.params, self.kind, self.retune = result.params, kind, retune
        self._result, self._seed, self._n_jobs = result, seed_from(random_state), n_jobs
        method = result.method if retune else result.method.frozen(result.fit)
        reference = result.fit.extras.get("components")
        reference = None if reference is None else reference[:MOST_COMPONENTS]
        refit = Refit(method.fitter(), partial(unnumbered, self._scheme()), self._seed, reference)
        outcomes = self._run(refit, n_draws, "Bootstrap")
        self.draws = pd.DataFrame(successes(outcomes), columns=self.params.index)
        self.se = pd.Series(spread(self.draws.to_numpy()), self.params.index, name="se")
        self.bias = (self.draws.mean() - self.params).rename("bias")
        self.msebe = float(self.se.iloc[1:].mean())
        self.n_failed = n_draws - len(self.draws)
        self.n_unconverged = sum(not draw.converged for draw in outcomes)
        self._failure = next((draw.failure for draw in outcomes if draw.failure), "")
        found = [draw.components for draw in outcomes if draw.components is not None]
        self.components = np.array(found) if found else None

    def _scheme(self) -> Callable[[np.random.Generator], schemes.Sample]:
        result = self._result
        if self.kind == "pairs":
            return schemes.Pairs(result.design, result.flags)
        if self.kind == "wild" and fits_a_quantile(result):
            raise ValueError("Random signs would move a quantile; use kind='pairs' or 'residual'.")
        rejected = result.flags & has_own_rule(result.fit)
        fitted, edf = result.fitted.to_numpy(), result.edf or 0.0
        return schemes.FixedX(
            result.design, fitted, result.flags, rejected, edf, self.kind == "wild"
        )

    def _run(self, refit: Refit, count: int, description: str) -> list[Draw]:
        return list(track(run_tasks(refit, range(count), self._n_jobs), count, description))

    @cached_property
    def acceleration(self) -> pd.Series:
        """BCa's skewness correction, from at most 100 refits with the tuning frozen."""
        if self.kind == "wild":  # random signs leave no skewness
            return pd.Series(0.0, self.params.index, name="acceleration")
        result = self._result
        jackknife = schemes.Jackknife(result.design)
        refit = Refit(result.method.frozen(result.fit).fitter(), jackknife, self._seed + 1)
        outcomes = self._run(refit, len(jackknife.weights), "Jackknife")
        values = successes(outcomes)
        w = jackknife.weights[[draw.params is not None for draw in outcomes]]
        values -= values[0]
        influence = w @ values / w.sum() - values
        size = np.sqrt(w @ influence**2)
        size[size <= 1e-9 * self.se.to_numpy()] = np.inf  # no deletion changes the estimate
        return pd.Series(w @ (influence / size) ** 3 / 6, self.params.index, name="acceleration")

    def conf_int(self, level: float = 0.95, *, kind: str = "percentile") -> pd.DataFrame:
        """Intervals from the draws' quantiles, plain ("percentile") or corrected ("bca").

        They describe the estimator's spread. For a method that shrinks, `Result.conf_int` also
        allows for its bias. They are NaN for an exact fit.
        """
        check_level(level)
        check_values("conf_int", {"kind": kind}, {"kind": one_of("percentile", "bca")})
        draws, estimate = self.draws.to_numpy(), self.params.to_numpy()
        z = np.tile(ndtri([(1 - level) / 2, (1 + level) / 2]), (len(estimate), 1))
        if kind == "bca":
            below = ((draws < estimate).mean(axis=0) + (draws <= estimate).mean(axis=0)) / 2
            least = 0.5 / len(draws)
            z0 = ndtri(below.clip(least, 1 - least))[:, None]
            stretch = 1 - self.acceleration.to_numpy()[:, None] * (z0 + z)
            z = z0 + (z0 + z) / np.maximum(stretch, 1e-9)
        # The (B + 1) q-th of B draws has q of their distribution below it, on average.
        limits = [
            np.quantile(column, q, method="weibull")
            for column, q in zip(draws.T, ndtr(z), strict=True)
        ]
        table = pd.DataFrame(limits, index=self.params.index, columns=["lower", "upper"])
        return table * np.nan if self._result.exact else table

    def _table(self, level: float, kind: str) -> pd.DataFrame:
        parts = [self.params.rename("estimate"), self.bias, self.se]
        return pd.concat([*parts, self.conf_int(level, kind=kind)], axis=1)

    def summary(self, level: float = 0.95, *, kind: str = "percentile") -> Summary:
        """The estimates with their bias, standard errors and intervals."""
        result = self._result
        facts = {"Formula": result.design.formula, "Method": result.method.name}
        failed = f", and {self.n_failed:,} that failed" if self.n_failed else ""
        facts["Draws"] = f"{len(self.draws):,}{failed}"
        if result.fit.params:
            facts["Tuning"] = "repeated in each draw" if self.retune else "frozen"
        facts["MSEBE"] = f"{self.msebe:.4g}"
        notes = [f"The first failure: {self._failure}"] * bool(self._failure)
        if self.n_unconverged:
            notes.append(f"{self.n_unconverged} draws kept a point that had not converged.")
        if result.exact:
            notes.append("The fit is exact, so the spread of the draws says nothing of precision.")
        if result.method.name not in ("ols", "huber"):
            notes.append("These intervals show spread; they do not allow for shrinkage's bias.")
        rare = list(dict.fromkeys(label for label, _, _ in schemes.rare_cells(result.design, 5)))
        if rare and self.kind != "residual":
            notes.append(
                f"Levels of {examples(rare)} have at most 5 rows, so their spread is understated; "
                "kind='residual' does better there."
            )
        name = f"Coefficients, with {100 * level:g}% {'BCa' if kind == 'bca' else kind} intervals"
        title = f"{self.kind.capitalize()} bootstrap"
        return Summary(title, facts, {name: self._table(level, kind)}, notes)

    def to_dict(self, level: float = 0.95, *, kind: str = "percentile") -> dict[str, Any]:
        """The summary's numbers, ready for `json.dumps`."""
        counts = {"n_draws": len(self.draws), "n_failed": self.n_failed, "msebe": self.msebe}
        intervals = {"level": level, "interval": kind, "coefficients": self._table(level, kind)}
        return jsonable({"kind": self.kind, **counts, **intervals})
