"""The bootstrap of a linear fit, and its percentile and BCa intervals."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from robustreg.data.frame import ModelFrame
from robustreg.data.model import ModelData
from robustreg.estimators.parameters import BOOLEAN, COUNT, check_values, one_of
from robustreg.fits import Fitter
from robustreg.inference import draws as schemes
from robustreg.inference.analysis import Analysis
from robustreg.inference.errors import check_level
from robustreg.numerics.arrays import Array
from robustreg.parallel import run_tasks
from robustreg.report.progress import track
from robustreg.report.summary import Reportable, Summary, jsonable
from robustreg.report.wording import examples

MOST_COMPONENTS = 10
_RULES = {
    "n_draws": COUNT,
    "kind": one_of("pairs", "residual", "wild"),
    "retune": BOOLEAN,
}

Scheme = Callable[[int, np.random.Generator], ModelData]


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
            fit = self.fitter(sample)
        except Exception as error:  # any method may be run here; the failure is counted and shown
            return Draw(None, describe_error(error))
        if fit.coef is None or not np.isfinite(fit.coefficients).all():
            return Draw(None, "the fit has no finite coefficients")
        components = self.components
        if components is not None and fit.reduction:
            components = _aligned(fit.reduction.components, components)
        return Draw(fit.coefficients, "", fit.converged, components)


def describe_error(error: Exception) -> str:
    return str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"


def seed_from(random_state: Any) -> int:
    return int(np.random.default_rng(random_state).integers(2**63))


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
        self, frame: ModelFrame, analysis: Analysis, params: pd.Series,
        n_draws: int, kind: str, retune: bool, random_state: Any, n_jobs: int | None,
    ) -> None:  # fmt: skip
        check_values("bootstrap", {"n_draws": n_draws, "kind": kind, "retune": retune}, _RULES)
        self.params, self.kind, self.retune = params, kind, retune
        self._frame, self._analysis = frame, analysis
        self._seed, self._n_jobs = seed_from(random_state), n_jobs
        method = analysis.method if retune else analysis.method.frozen(analysis.fit)
        reduction = analysis.fit.reduction
        reference = reduction.components[:MOST_COMPONENTS] if reduction else None
        refit = Refit(method.fitter(), self._scheme(), self._seed, reference)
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

    def _scheme(self) -> Scheme:
        analysis, flags = self._analysis, self._analysis.verdict.flags
        if self.kind == "pairs":
            return schemes.Pairs(self._frame, flags)
        if self.kind == "wild" and analysis.fit.quantile != 0.5:
            raise ValueError("Random signs would move a quantile; use kind='pairs' or 'residual'.")
        rejected = flags & bool(analysis.fit.rows)
        fitted, edf = analysis.fitted, analysis.edf or 0.0
        return schemes.FixedX(analysis.data, fitted, flags, rejected, edf, self.kind == "wild")

    def _run(self, refit: Refit, count: int, description: str) -> list[Draw]:
        return list(track(run_tasks(refit, range(count), self._n_jobs), count, description))

    @cached_property
    def acceleration(self) -> pd.Series:
        """BCa's skewness correction, from at most 100 refits with the tuning frozen."""
        if self.kind == "wild":  # random signs leave no skewness
            return pd.Series(0.0, self.params.index, name="acceleration")
        analysis = self._analysis
        jackknife = schemes.Jackknife(analysis.data)
        refit = Refit(analysis.method.frozen(analysis.fit).fitter(), jackknife, self._seed + 1)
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
        return table if self._analysis.verdict.scale else table * np.nan

    def _table(self, level: float, kind: str) -> pd.DataFrame:
        parts = [self.params.rename("estimate"), self.bias, self.se]
        return pd.concat([*parts, self.conf_int(level, kind=kind)], axis=1)

    def summary(self, level: float = 0.95, *, kind: str = "percentile") -> Summary:
        """The estimates with their bias, standard errors and intervals."""
        analysis = self._analysis
        facts = {"Formula": self._frame.formula, "Method": analysis.method.name}
        failed = f", and {self.n_failed:,} that failed" if self.n_failed else ""
        facts["Draws"] = f"{len(self.draws):,}{failed}"
        if analysis.fit.params:
            facts["Tuning"] = "repeated in each draw" if self.retune else "frozen"
        facts["MSEBE"] = f"{self.msebe:.4g}"
        notes = [f"The first failure: {self._failure}"] * bool(self._failure)
        if self.n_unconverged:
            notes.append(f"{self.n_unconverged} draws kept a point that had not converged.")
        if not analysis.verdict.scale:
            notes.append("The fit is exact, so the spread of the draws says nothing of precision.")
        if analysis.method.name not in ("ols", "huber"):
            notes.append("These intervals show spread; they do not allow for shrinkage's bias.")
        rare = list(dict.fromkeys(label for label, _, _ in schemes.rare_cells(self._frame, 5)))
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
