"""`compare`: several methods on one data set, by held-out error and by stability."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from robustreg.data.frame import ModelFrame, model_frame
from robustreg.data.model import ModelData
from robustreg.data.sampling import Sampling, dense_codes
from robustreg.data.source import as_frame
from robustreg.diagnostics import forecasts
from robustreg.diagnostics.tabulating import coefficient_entries
from robustreg.estimators.methods import Method, resolve, resolve_all
from robustreg.estimators.parameters import BOOLEAN, NONE, check_values, number, one_of
from robustreg.inference.bootstrap import (
    Refit,
    describe_error,
    mean_slope_error,
    seed_from,
    spread,
    successes,
)
from robustreg.inference.covariance import check_kind
from robustreg.inference.draws import rare_cells
from robustreg.inference.heldout import Folds, check_splits
from robustreg.numerics.arrays import Array
from robustreg.numerics.weighted import median, scale_about_median
from robustreg.parallel import count_workers, run_tasks
from robustreg.plots.comparison import plot_scores
from robustreg.report.journal import JournalTable, Wording
from robustreg.report.progress import track
from robustreg.report.style import Figure
from robustreg.report.summary import Reportable, Summary, jsonable
from robustreg.report.tables import format_value
from robustreg.results import interval_fits
from robustreg.results.interval_fits import IntervalResult
from robustreg.results.result import Result
from robustreg.results.summaries import data_facts
from robustreg.uncertain.base import IntervalRegressor

_PAPER = ("svr", "eqsvr", "pcsvr", "pfcsvr", "pcrsvr", "pfcrsvr")
METHODS = ("adaptive", *_PAPER, "ols", "ridge", "pls", "huber")
SCORES = ["CV capped MAE", "gap se", "CV MAE", "CV median AE", "CV RMSE", "MSEBE"]

_CAP = 3.0  # robust SDs of the response
_SMALL = 2_000  # cells of X up to which the tuning is repeated in every draw
_ENOUGH_HELD_OUT = 1_000
_ENOUGH_DRAWN = 5_000
_RULES = {
    "n_draws": NONE
    | number("0 or at least 2", lambda v: isinstance(v, Integral) and (v == 0 or int(v) > 1)),
    "kind": one_of("pairs", "residual", "wild") | NONE,
    "retune": NONE | BOOLEAN,
}


@dataclass(frozen=True)
class _Effort:
    """The folds and draws that every method gets. `size` is the rows in a draw, if not all."""

    folds: Folds
    n_draws: int
    kind: str | None
    retune: bool
    size: int | None
    seed: int
    n_jobs: int | None

    def held_out(self, result: Result | IntervalResult) -> tuple[Array, dict[str, float]]:
        """The absolute error on each held-out row, and the scores of any forecast intervals."""
        if isinstance(result, IntervalResult):
            errors, scores = forecasts.held_out_forecasts(result, self.folds, self.n_jobs)
        else:
            work = partial(self.folds.residuals, result.method.fitter())
            parts = run_tasks(work, range(len(self.folds.splits)), self.n_jobs)
            errors, scores = np.concatenate(list(parts)), {}
        sizes = np.abs(errors)
        if not np.isfinite(sizes).all():
            raise ValueError("some held-out predictions are not finite")
        return sizes, scores

    def stability(self, result: Result) -> dict[str, Any]:
        if result.fit.coef is None or not self.n_draws:
            return {}
        kind, shown = self.kind or result.fit.resampling, result.frame.parameters
        size = self.size if kind == "pairs" else None
        refit = Refit.of(result.frame, result.analysis, kind, self.retune, self.seed, size)
        draws = successes(list(run_tasks(refit, range(self.n_draws), self.n_jobs)))
        shrink = np.sqrt(size / result.nobs) if size else 1.0
        se = shrink * spread(draws)
        return {"MSEBE": mean_slope_error(se, shown), "se": se, "failed": self.n_draws - len(draws)}

    def facts(self) -> dict[str, str]:
        folds = self.folds
        held = sum(len(test) for _, test in folds.splits)
        count = f"{len(folds.splits)} fold{'s' * (len(folds.splits) > 1)}"
        facts = {"Cross-validation": f"{held:,} held-out rows in {count}, tuned afresh in each"}
        if self.n_draws:
            rows = f" of {self.size:,} rows, rescaled to the full size" if self.size else ""
            tuning = "repeated in each" if self.retune else "frozen"
            kind = f"{self.kind} " * (self.kind not in (None, "pairs"))
            facts["Bootstrap"] = f"{self.n_draws:,} {kind}draws{rows}, with the tuning {tuning}"
        return facts


def _error_scores(sizes: Array, best: Array, rows: ModelData, cap: float) -> dict[str, float]:
    """A method's scores from its absolute errors, and those of the best method on the same rows."""
    w = rows.mass
    share, capped = w / w.sum(), np.minimum(sizes, cap)
    gaps = capped - np.minimum(best, cap)
    terms, copies = share * (gaps - share @ gaps), rows.frequencies
    if rows.groups is not None:
        terms = np.bincount(dense_codes(rows.groups), terms)
        copies = np.ones(len(terms))
    se = np.sqrt(terms**2 @ (1 / copies) * copies.sum() / max(copies.sum() - 1, 1))
    values = share @ capped, se, share @ sizes, median(sizes, w), np.sqrt(share @ sizes**2)
    return dict(zip(SCORES, np.array(values), strict=False))


def _draw_size(frame: ModelFrame) -> int | None:
    """Fewer rows than the data have, if they are ample for every column and every level."""
    data = frame.data
    total = data.frequencies.sum()
    size = max(_ENOUGH_DRAWN, 100 * data.X.shape[1])
    if data.groups is not None or data.time is not None or data.absorbed or len(data.y) < 2 * size:
        return None
    cells = [data.frequencies[rows].sum() for _, rows, _ in rare_cells(frame, 30 * total / size)]
    size = max(size, round(30 * total / min(cells, default=total)))
    return size if 2 * size <= total else None


class Comparison(Reportable):
    """The outcome of `compare`.

    Attributes
    ----------
    table : DataFrame
        One row per method: the scores, then the coefficients. What does not apply is NaN.
    scores, coefficients : DataFrame
        The two halves of `table`.
    standard_errors : DataFrame
        The bootstrap's, in the shape of `coefficients`.
    results : dict
        The `Result` of each method that gave a fit.
    errors : dict
        What went wrong, for each method with a failure.
    """

    def __init__(
        self,
        frame: ModelFrame,
        methods: dict[str, Method],
        effort: _Effort,
        fit: Callable[[Method], Any],
    ) -> None:
        self.frame, self._effort, data = frame, effort, frame.data
        self.results: dict[str, Any] = {}
        self.errors: dict[str, str] = {}
        scores: dict[str, dict[str, Any]] = {label: {} for label in methods}
        sizes: dict[str, Array] = {}
        steps = [(label, stage) for label in methods for stage in ("fit", "folds", "bootstrap")]
        for label, stage in track(steps, len(steps), "Comparing"):
            try:
                if stage == "fit":
                    self.results[label] = fit(methods[label])
                elif label in self.results and stage == "folds":
                    sizes[label], scores[label] = effort.held_out(self.results[label])
                elif label in self.results:
                    scores[label] |= effort.stability(self.results[label])
            except Exception as error:  # one method's failure must not cost the others' work
                self.errors.setdefault(label, f"The {stage} failed: {describe_error(error)}")
        self._cap = _CAP * scale_about_median(data.y, data.frequencies) or np.inf
        tested = effort.folds.tested
        w = tested.mass
        best = min(sizes.values(), key=lambda each: w @ np.minimum(each, self._cap), default=w)
        for label, score in scores.items():
            if label in sizes:
                score |= _error_scores(sizes[label], best, tested, self._cap)
            if failed := score.pop("failed", 0):
                self.errors.setdefault(label, f"{failed} of {effort.n_draws} draws gave no fit.")
        index = pd.Index(list(methods), name="method")
        self._forecasts = any(isinstance(one, IntervalResult) for one in self.results.values())
        shown = SCORES + forecasts.FORECAST_SCORES * self._forecasts
        self.scores = pd.DataFrame(list(scores.values()), index, shown, dtype=np.float64)
        linear = {
            k: result.params for k, result in self.results.items() if result.fit.coef is not None
        }
        names = frame.parameters.names
        self.coefficients = pd.DataFrame(linear, names, index, dtype=np.float64).T
        spreads = {label: score["se"] for label, score in scores.items() if "se" in score}
        self.standard_errors = pd.DataFrame(spreads, names, index, dtype=np.float64).T
        apart = self.coefficients.rename(columns={name: f"`{name}`" for name in shown})
        self.table = pd.concat([self.scores, apart], axis=1)

    def _troubles(self) -> list[str]:
        notes = [f"{label}: {error}" for label, error in self.errors.items()]
        return notes + [
            f"{k} did not converge." for k, r in self.results.items() if not r.converged
        ]

    def _notes(self) -> list[str]:
        notes = self._troubles()
        for label, result in self.results.items():
            if result.fit.cells:
                gaps = np.isnan(result.fit.cells.z)
                notes.append(
                    f"{label} repaired {(~gaps).sum():,} cells and filled {gaps.sum():,} gaps. It "
                    "does that afresh in each fold and draw, and for the held-out rows."
                )
        notes.append(
            f"The capped MAE counts no error as more than {format_value(self._cap, 3)}, so that a "
            "few wild rows cannot decide the ranking. 'gap se' is the standard error of its gap to "
            "the best."
        )
        if self.scores["MSEBE"].notna().any():
            notes.append(
                "MSEBE is the mean bootstrap standard error of the slopes. Shrinking lowers it "
                "whether or not the fit is right, so read it beside the held-out errors."
            )
        return notes + forecasts.NOTES * self._forecasts + self.frame.notes

    def _ranked(self) -> pd.DataFrame:
        return self.scores.sort_values(SCORES[0], kind="stable")

    def summary(self) -> Summary:
        """The scores, least held-out error first, and the coefficients."""
        ranked = self._ranked()
        tables = {"Held-out error and stability": ranked.dropna(axis=1, how="all")}
        linear = self.coefficients.loc[ranked.index].dropna(how="all")
        if len(linear):
            tables["Coefficients"] = linear.T
        facts = data_facts(self.frame) | self._effort.facts()
        return Summary(f"{self.frame.response}: methods compared", facts, tables, self._notes())

    def journal_table(
        self,
        *,
        caption: str | None = None,
        label: str | None = None,
        se: str | bool = "below",
        labels: Mapping[str, str] | None = None,
        math: bool = False,
    ) -> JournalTable:
        """Coefficients with bootstrap errors, then scores. The options are a study's table's."""
        names = [SCORES[0], "CV RMSE", "MSEBE", forecasts.FORECAST_SCORES[0]]
        scores = self.scores.filter(names).dropna(axis=1, how="all")
        entries = coefficient_entries(self.coefficients, self.standard_errors, scores)
        notes = [f"{name}: {fact}." for name, fact in self._effort.facts().items()]
        notes += ["Bootstrap standard errors are in parentheses."] * bool(se and "MSEBE" in scores)
        notes += ["The lowest of each score is in bold.", *self._troubles()]
        wording, breaks = Wording(labels or {}, math), [len(entries) - scores.shape[1]]
        return JournalTable(entries, se, caption, label, notes, wording, breaks)

    def plot(self) -> Figure:
        """Each method's held-out error, with the SE of its gap to the best, and its MSEBE."""
        return plot_scores(self._ranked(), self.frame.response)

    def to_dict(self) -> dict[str, Any]:
        """The summary's contents, ready for `json.dumps`."""
        return jsonable(
            {
                "formula": self.frame.formula,
                "nobs": self.frame.data.frequencies.sum(),
                "dropped": self.frame.dropped,
                "effort": self._effort.facts(),
                "scores": self.scores,
                "coefficients": self.coefficients,
                "errors": self.errors,
                "notes": self._notes(),
            }
        )


def compare(
    formula: str,
    data: Any,
    methods: Any = METHODS,
    *,
    weights: Any = None,
    frequencies: Any = None,
    groups: Any = None,
    time: Any = None,
    vcov: str | None = None,
    missing: str = "drop",
    cv: Any = None,
    n_draws: int | None = None,
    kind: str | None = None,
    retune: bool | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Comparison:
    """Compare methods by their coefficients, cross-validated errors and MSEBE.

    MSEBE (Tahir & Ilyas, 2025) is the mean of the slopes' bootstrap standard errors. All methods
    get the same folds and the same random numbers. One that fails keeps its row, with the cause in
    `errors`.

    If the formula names intervals, the methods for them are scored on held-out forecasts, and are
    the default. Other methods get the centres. Intervals have no bootstrap.

    Parameters
    ----------
    formula, data, weights, frequencies, groups, time, vcov, missing
        As for `fit`. With missing="impute" every method must be able to impute, and the default
        is "adaptive" with and without the repair of bad cells.
    methods : list or dict
        Names, estimators or functions; a dict also gives them labels. By default "adaptive", the
        paper's six and the baselines "ols", "ridge", "pls" and "huber".
    cv : int, splitter or list of splits, optional
        By default 10 folds if X has at most 2,000 cells; otherwise as many of 5 folds as hold out
        1,000 rows.
    n_draws : int, optional
        Draws of the bootstrap; 0 skips MSEBE. By default 50, which for pairs on large data are of
        fewer rows, with the standard errors rescaled.
    kind : {"pairs", "residual", "wild"}, optional
        As in `Result.bootstrap`, whose default each method gets.
    retune : bool, optional
        Repeat the tuning in each draw. By default, if X has at most 2,000 cells.
    random_state : int, Generator or None
    n_jobs : int, optional
        Workers; -1 uses every core. They do not change the answer.

    Returns
    -------
    Comparison
    """
    check_values("compare", {"n_draws": n_draws, "kind": kind, "retune": retune}, _RULES)
    count_workers(n_jobs)
    data, usual = as_frame(data), methods is None or methods is METHODS
    if usual and interval_fits.has_intervals(formula, data):
        methods = list(interval_fits.METHODS)
    elif usual and missing == "impute":
        methods = {"adaptive": "adaptive", "cells as recorded": resolve("adaptive", cells=False)}
    resolved = resolve_all(METHODS if methods is None else methods)
    resolved = {label: method.handling(missing) for label, method in resolved.items()}
    for method in resolved.values():
        method.fitter()  # a bad parameter is the caller's mistake, not the method's failure
    sampling = Sampling(weights, frequencies, groups, time)
    frame, radii = _frame(formula, data, sampling, resolved, missing)
    if radii:
        if n_draws or vcov is not None or time is not None or missing != "drop":
            raise ValueError(
                "Intervals have no standard errors and no imputation, so they take no n_draws, "
                "vcov, time or missing. To forecast a series, pass a splitter as cv."
            )
        n_draws = 0
    check_kind(vcov, frame.data)
    if methods is None or methods is METHODS:
        resolved = {
            k: method for k, method in resolved.items() if frame.data.needs <= method.honours
        }
    check_splits(frame, cv)
    small = frame.data.X.size <= _SMALL
    if cv is None:
        folds = Folds.of(frame.data, 10 if small else 5, _ENOUGH_HELD_OUT)
    else:
        folds = Folds.of(frame.data, cv)
    effort = _Effort(
        folds,
        n_draws=50 if n_draws is None else n_draws,
        kind=kind,
        retune=small if retune is None else retune,
        size=_draw_size(frame) if n_draws is None and kind in (None, "pairs") else None,
        seed=seed_from(random_state),
        n_jobs=n_jobs,
    )

    def fit(method: Method) -> Result | IntervalResult:
        if radii and isinstance(method.model, IntervalRegressor):
            return IntervalResult(frame, method, radii)
        return Result(frame, method, vcov)

    return Comparison(frame, resolved, effort, fit)


def _frame(
    formula: str, data: pd.DataFrame, sampling: Sampling, methods: dict[str, Method], missing: str
) -> tuple[ModelFrame, dict[str, Array]]:
    """The model, and the half-widths of any intervals in it."""
    if any(interval_fits.has_intervals(formula, data, m.model) for m in methods.values()):
        frame, radii = interval_fits.interval_frame(formula, data, sampling)
        if radii:
            return frame, radii
    absorb = all("absorbed factors" in method.honours for method in methods.values())
    return model_frame(formula, data, sampling, absorb, missing == "impute"), {}
