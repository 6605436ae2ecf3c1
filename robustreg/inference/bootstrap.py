"""The bootstrap of a linear fit, and its percentile and BCa intervals."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from robustreg.data.frame import ModelFrame
from robustreg.data.model import ModelData
from robustreg.data.parameters import Parameters
from robustreg.estimators.adaptive import AdaptiveRegressor
from robustreg.estimators.parameters import BOOLEAN, COUNT, check_values, one_of
from robustreg.fits import Fit, Fitter
from robustreg.inference import draws as schemes
from robustreg.inference.analysis import OPEN, Analysis, open_direction
from robustreg.inference.errors import Errors, check_level, multiplier
from robustreg.numerics.arrays import Array
from robustreg.parallel import run_tasks
from robustreg.report.progress import track
from robustreg.report.summary import Reportable, Summary, jsonable
from robustreg.report.wording import examples

MOST_COMPONENTS = 10
LINEAR_ROWS, LINEAR_ROWS_PER_COLUMN = 20_000, 500
COMPARED_DRAWS = 30
AGREEMENT = 0.1  # standard errors, as the root mean square of the draws' differences
_RULES = {
    "n_draws": COUNT,
    "kind": one_of("pairs", "residual", "wild"),
    "retune": BOOLEAN,
}

_UNSHRUNK = AdaptiveRegressor(shrink=False, cells=False).fitter()
Scheme = Callable[[int, np.random.Generator], ModelData]


@dataclass(frozen=True)
class Draw:
    """One refit's coefficients, with and without shrinkage, or else the reason why it failed."""

    params: Array | None
    unshrunk: Array | None = None
    failure: str = ""
    converged: bool = True
    components: Array | None = None


@dataclass(frozen=True)
class Refit:
    """Fits the k-th sample. Its random numbers depend on the seed and k alone.

    If the scheme can lose levels, the coefficients that need them are NaN in that draw.
    """

    fitter: Fitter
    scheme: Scheme
    seed: int
    shown: Parameters
    columns: int
    loses_levels: bool = False
    components: Array | None = None

    @staticmethod
    def of(
        frame: ModelFrame,
        analysis: Analysis,
        kind: str,
        retune: bool,
        seed: int,
        size: int | None = None,
    ) -> "Refit":
        """The bootstrap of a fit. `size` is the number of pairs drawn, if not all."""
        groups, pairs = schemes.resampled_groups(analysis), kind == "pairs"
        scheme: Scheme = (
            schemes.Pairs(frame, groups, analysis.verdict.flags, size)
            if pairs
            else schemes.FixedX(analysis, groups, kind == "wild")
        )
        method = analysis.method if retune else analysis.method.frozen(analysis.fit)
        method = method.repairing_as(analysis.fit)
        loses = pairs and (groups is not None or bool(frame.absorbed))
        return Refit(method.fitter(), scheme, seed, frame.parameters, len(frame.names), loses)

    def _shown(self, fit: Fit) -> Array:
        """The coefficients, without those of any columns that the scheme added."""
        return self.shown.of(replace(fit, coef=cast(Array, fit.coef)[: self.columns]).coefficients)

    def __call__(self, k: int) -> Draw:
        sample = self.scheme(k, np.random.default_rng([self.seed, k]))
        try:
            fit = self.fitter(sample)
        except Exception as error:  # any method may be run here; the failure is counted and shown
            return Draw(None, failure=describe_error(error))
        if fit.coef is None or not np.isfinite(fit.coefficients).all():
            return Draw(None, failure="the fit has no finite coefficients")
        components, params = self.components, self._shown(fit)
        if components is not None and fit.reduction:
            components = _aligned(fit.reduction.components[:, : self.columns], components)
        if self.loses_levels and (change := open_direction(sample)):
            params[np.abs(self._shown(change)) > OPEN] = np.nan
        unshrunk = self._shown(fit.unshrunk()) + 0 * params if fit.unshrunk else params
        return Draw(params, unshrunk, "", fit.converged, components)


class Linearised:
    """A fitter for the same rows under other frequencies, to first order in their change.

    The unshrunken fit moves by the sum of the rows' influences, and is then shrunk afresh.
    """

    def __init__(self, analysis: Analysis) -> None:
        scores, fit = analysis.errors.scores, analysis.fit
        self.pulls = np.ascontiguousarray(scores.design.T * scores.residuals)
        self.balance = self.pulls @ analysis.data.frequencies
        self.origin, self.bread = scores.origin, scores.bread
        self.reshrunk = scores.reshrunk if fit.unshrunk else None
        self.planes = fit.at(self.origin), analysis.errors.tested.at(self.origin)

    @staticmethod
    def may_serve(analysis: Analysis, refit: Refit) -> bool:
        """Whether the rows so outnumber the coefficients that it is worth comparing with refits."""
        data, scheme = analysis.data, refit.scheme
        return (
            len(data.y) >= max(LINEAR_ROWS, LINEAR_ROWS_PER_COLUMN * data.X.shape[1])
            and isinstance(scheme, schemes.Pairs)
            and not (scheme.nested or data.absorbed or data.smooths)
            and analysis.fit.scores is not None
            and not analysis.why_no_errors
        )

    def calibrate(self, estimate: Array, refits: Array, linearised: Array) -> None:
        """Scale the influences to match refits. Rows that cross the cutoff move a fit further."""
        exact, quick = refits - estimate, linearised - estimate
        gain = np.median((exact * quick).sum(axis=0) / ((quick * quick).sum(axis=0) + 1e-300))
        self.pulls *= gain
        self.balance *= gain

    def _fit(self, plane: Array) -> Fit:
        return Fit(plane[1:], float(plane[0] - self.origin @ plane[1:]))

    def __call__(self, sample: ModelData) -> Fit:
        move = self.pulls @ sample.frequencies - self.balance
        change = self.bread @ move
        fit = self._fit(self.planes[0] + (self.reshrunk(move) if self.reshrunk else change))
        fit.unshrunk = partial(self._fit, self.planes[1] + change)
        return fit


def _agree(refits: list[Draw], linearised: list[Draw]) -> bool:
    """Whether, draw by draw, every coefficient differs by little against its standard error."""
    exact, quick = (
        np.hstack([successes(draws), successes(draws, unshrunk=True)])
        for draws in (refits, linearised)
    )
    se = np.maximum(*exact.std(axis=0).reshape(2, -1))
    return bool((np.sqrt(((exact - quick) ** 2).mean(axis=0)) <= AGREEMENT * np.tile(se, 2)).all())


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


def successes(outcomes: list[Draw], unshrunk: bool = False) -> Array:
    """The coefficients of the draws that gave any, if those are at least half."""
    rows = [
        draw.unshrunk if unshrunk else draw.params for draw in outcomes if draw.params is not None
    ]
    if len(rows) < max(2, len(outcomes) / 2):
        cause = next((draw.failure for draw in outcomes if draw.failure), "ask for more draws")
        raise ValueError(f"Only {len(rows)} of {len(outcomes)} bootstrap draws gave a fit: {cause}")
    return np.array(rows)


def spread(draws: Array) -> Array:
    """Standard deviations that are exactly 0 when all draws agree. NaN draws do not count."""
    table = pd.DataFrame(draws)
    return (table - table.max()).std().to_numpy()


def mean_slope_error(se: Array, shown: Parameters) -> float:
    """MSEBE."""
    return float(pd.Series(se[shown.slopes]).mean())


class Bootstrap(Reportable):
    """The refits of `Result.bootstrap`.

    Attributes
    ----------
    draws : DataFrame
        One row of coefficients for each draw that gave a fit; NaN for a level that it lacks.
    se, bias : Series
        The draws' standard deviation, and their mean minus the estimate.
    msebe : float
        The mean of the slopes' standard errors.
    n_failed : int
        The draws that gave no fit.
    n_linearised : int
        The draws that were found to first order, without a refit. That needs very many rows.
    components : array of shape (draws, components, p) or None
        A component model's first ten components, signed like those of the fit.
    """

    def __init__(
        self, frame: ModelFrame, analysis: Analysis, params: pd.Series,
        n_draws: int, kind: str, retune: bool, random_state: Any, n_jobs: int | None,
    ) -> None:  # fmt: skip
        check_values("bootstrap", {"n_draws": n_draws, "kind": kind, "retune": retune}, _RULES)
        self.params, self.kind, self.retune = params, kind, retune
        self._frame, self._analysis, self._n_jobs = frame, analysis, n_jobs
        self._groups, reduction = schemes.resampled_groups(analysis), analysis.fit.reduction
        self._refit = Refit.of(frame, analysis, kind, retune, seed_from(random_state))
        reference = reduction.components[:MOST_COMPONENTS] if reduction else None
        self._outcomes, self.n_linearised = self._draw(n_draws, reference)
        outcomes = self._outcomes
        self.draws = pd.DataFrame(successes(outcomes), columns=params.index)
        self.se = pd.Series(spread(self.draws.to_numpy()), params.index, name="se")
        self.bias = (self.draws.mean() - params).rename("bias")
        self.msebe = mean_slope_error(self.se.to_numpy(), frame.parameters)
        self.n_failed = n_draws - len(self.draws)
        self.n_unconverged = sum(not draw.converged for draw in outcomes)
        self._failure = next((draw.failure for draw in outcomes if draw.failure), "")
        found = [draw.components for draw in outcomes if draw.components is not None]
        self.components = np.array(found) if found else None

    def _run(self, draws: range, description: str = "Bootstrap", **changes: Any) -> list[Draw]:
        steps = run_tasks(replace(self._refit, **changes), draws, self._n_jobs)
        return list(track(steps, len(draws), description))

    def _draw(self, count: int, components: Array | None) -> tuple[list[Draw], int]:
        """The draws, and how many were linearised, as the first ones showed that they may be."""
        if count <= COMPARED_DRAWS or not Linearised.may_serve(self._analysis, self._refit):
            return self._run(range(count), components=components), 0
        first, rest = range(COMPARED_DRAWS), range(COMPARED_DRAWS, count)
        refits, fitter = self._run(first), Linearised(self._analysis)
        quick = replace(self._refit, fitter=fitter)
        if all(draw.params is not None and np.isfinite(draw.params).all() for draw in refits):
            estimate = self._frame.parameters.of(self._analysis.errors.tested.coefficients)
            pairs = (successes(each, unshrunk=True) for each in (refits, list(map(quick, first))))
            fitter.calibrate(estimate, *pairs)
            if _agree(refits, list(map(quick, first))):
                return refits + list(track(map(quick, rest), len(rest), "Bootstrap")), len(rest)
        return refits + self._run(rest), 0

    @property
    def _borrows(self) -> bool:
        """Whether the method is one of ours that may shrink, and cannot undo that itself."""
        return not (self._analysis.fit.scores or self._analysis.lacks_scores)

    @cached_property
    def _unbiased(self) -> tuple[Array, Array]:
        """The coefficients without shrinkage, and their draws."""
        analysis, outcomes, fit = self._analysis, self._outcomes, self._analysis.fit
        if self._borrows:
            fit = _UNSHRUNK(analysis.data)
            outcomes = self._run(range(len(outcomes)), fitter=_UNSHRUNK)
        estimate = self._frame.parameters.of((fit.unshrunk() if fit.unshrunk else fit).coefficients)
        # At fixed X the responses are drawn around the shrunken fit.
        shift = 0.0 if self.kind == "pairs" else estimate - self.params.to_numpy()
        return estimate, successes(outcomes, unshrunk=True) + shift

    @cached_property
    def acceleration(self) -> pd.Series:
        """BCa's skewness correction, from at most 100 refits with the tuning frozen."""
        if self.kind == "wild":  # random signs leave no skewness
            return pd.Series(0.0, self.params.index, name="acceleration")
        analysis = self._analysis
        jackknife = schemes.Jackknife(analysis.data, self._groups)
        method = analysis.method.frozen(analysis.fit).repairing_as(analysis.fit)
        fitter = _UNSHRUNK if self._borrows else method.fitter()
        outcomes = self._run(
            range(len(jackknife.weights)),
            "Jackknife",
            fitter=fitter,
            scheme=jackknife,
            seed=self._refit.seed + 1,
        )
        values = successes(outcomes, unshrunk=True)
        w = jackknife.weights[[draw.params is not None for draw in outcomes]]
        values = np.nan_to_num(values - pd.DataFrame(values).median().to_numpy())
        influence = w @ values / w.sum() - values
        size = np.sqrt(w @ influence**2)
        size[~(size > 1e-9 * self.se.to_numpy())] = np.inf  # no deletion changes the estimate
        return pd.Series(w @ (influence / size) ** 3 / 6, self.params.index, name="acceleration")

    def _widening(self, draws: Array, level: float) -> Array | float:
        """The factor that a few groups or blocks need, as their draws vary too little.

        It takes the normal quantile to Student's, and the spread to at least the standard error.
        """
        analysis, shown = self._analysis, self._frame.parameters
        if self._groups is None:
            return (
                np.nan
                if not analysis.verdict.scale
                or (analysis.why_no_errors and not analysis.lacks_scores)
                else 1.0
            )
        count, normal = int(self._groups.max()) + 1, ndtri((1 + level) / 2)
        if analysis.lacks_scores:
            return multiplier(count - 1, level) / normal * np.sqrt(count / (count - 1))
        reference = (
            Errors(_UNSHRUNK(analysis.data), analysis.errors.scores, analysis.data)
            if self._borrows
            else replace(analysis.errors, vcov=None)
        )
        se, df = reference.of_parameters(shown)
        return multiplier(df, level) / normal * np.maximum(se / (spread(draws) + 1e-300), 1)

    def conf_int(self, level: float = 0.95, *, kind: str = "percentile") -> pd.DataFrame:
        """Intervals from quantiles of the draws, plain ("percentile") or corrected ("bca").

        They are for the true coefficients, so for a method of this package that shrinks, they come
        from the unshrunken default fit to the same draws. They are NaN for an exact fit, and with
        as many coefficients as rows.
        """
        check_level(level)
        check_values("conf_int", {"kind": kind}, {"kind": one_of("percentile", "bca")})
        estimate, draws = self._unbiased
        z = np.tile(ndtri([(1 - level) / 2, (1 + level) / 2]), (len(estimate), 1))
        if kind == "bca":
            count = np.maximum(np.isfinite(draws).sum(axis=0), 1)
            below = ((draws < estimate).sum(axis=0) + (draws <= estimate).sum(axis=0)) / 2
            z0 = ndtri(below.clip(0.5, count - 0.5) / count)[:, None]
            stretch = 1 - self.acceleration.to_numpy()[:, None] * (z0 + z)
            z = z0 + (z0 + z) / np.maximum(stretch, 1e-9)
        # The (B + 1) q-th of B draws has q of their distribution below it, on average.
        limits = np.full(z.shape, np.nan)
        for j, column in enumerate(draws.T):
            if (known := np.isfinite(column)).sum() > 1:
                limits[j] = np.quantile(column[known], ndtr(z[j]), method="weibull")
        limits = estimate + (limits.T - estimate) * self._widening(draws, level)
        return pd.DataFrame(limits.T, index=self.params.index, columns=["lower", "upper"])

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
        if self._groups is not None:
            units = "blocks of time" if analysis.data.groups is None else "clusters"
            facts["Resampled"] = f"{self._groups.max() + 1:,} {units}"
        facts["MSEBE"] = f"{self.msebe:.4g}"
        notes = [f"The first failure: {self._failure}"] * bool(self._failure)
        if self.n_unconverged:
            notes.append(f"{self.n_unconverged} draws kept a point that had not converged.")
        if self.n_linearised:
            notes.append(
                f"{self.n_linearised:,} draws were linearised. In the first {COMPARED_DRAWS}, that "
                f"gave the refits' coefficients to within {AGREEMENT} standard errors."
            )
        if not analysis.verdict.scale:
            notes.append("The fit is exact, so the spread of the draws says nothing of precision.")
        if analysis.lacks_scores:
            notes.append(
                "These intervals show spread; they do not allow for any bias of the method."
            )
        elif self._borrows or analysis.fit.unshrunk:
            notes.append(
                "bias and se describe the method's own estimates. The intervals come from the "
                f"unshrunken {'default ' * self._borrows}fit to the same draws, so that shrinkage "
                "does not bias them."
            )
        rare = list(dict.fromkeys(label for label, _, _ in schemes.rare_cells(self._frame, 5)))
        if rare and self.kind != "residual" and self._groups is None:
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
