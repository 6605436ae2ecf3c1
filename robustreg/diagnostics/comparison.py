"""`compare`: several methods on one data set, by held-out error and by stability."""

from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from robustreg.data.frame import ModelFrame, model_frame
from robustreg.data.model import ModelData
from robustreg.data.sampling import Sampling, dense_codes
from robustreg.estimators.methods import Method, resolve, resolve_all
from robustreg.estimators.parameters import BOOLEAN, NONE, check_values, number
from robustreg.inference.bootstrap import (
    Refit,
    describe_error,
    mean_slope_error,
    seed_from,
    spread,
    successes,
)
from robustreg.inference.covariance import check_kind
from robustreg.inference.draws import Pairs, rare_cells, resampled_groups
from robustreg.inference.heldout import Folds, check_splits
from robustreg.numerics.arrays import Array
from robustreg.numerics.weighted import median, scale_about_median
from robustreg.parallel import count_workers, run_tasks
from robustreg.plots.comparison import plot_scores
from robustreg.report.progress import track
from robustreg.report.style import Figure
from robustreg.report.summary import Reportable, Summary, jsonable
from robustreg.report.tables import format_value
from robustreg.results.result import Result
from robustreg.results.summaries import data_facts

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
    "retune": NONE | BOOLEAN,
}


@dataclass(frozen=True)
class _Effort:
    """The folds and draws that every method gets. `size` is the rows in a draw, if not all."""

    folds: Folds
    n_draws: int
    retune: bool
    size: int | None
    seed: int
    n_jobs: int | None

    def held_out(self, result: Result) -> Array:
        """The absolute error on each held-out row."""
        work = partial(self.folds.residuals, result.method.fitter())
        parts = run_tasks(work, range(len(self.folds.splits)), self.n_jobs)
        sizes = np.abs(np.concatenate(list(parts)))
        if not np.isfinite(sizes).all():
            raise ValueError("some held-out predictions are not finite")
        return sizes

    def stability(self, result: Result) -> dict[str, float]:
        if result.fit.coef is None or not self.n_draws:
            return {}
        method = result.method if self.retune else result.method.frozen(result.fit)
        groups, shown = resampled_groups(result.analysis), result.frame.parameters
        scheme = Pairs(result.frame, groups, result.flags, self.size)
        refit = Refit(
            method.fitter(),
            scheme,
            self.seed,
            shown,
            len(result.frame.names),
            groups is not None or bool(result.data.absorbed),
        )
        draws = successes(list(run_tasks(refit, range(self.n_draws), self.n_jobs)))
        shrink = np.sqrt(self.size / result.nobs) if self.size else 1.0
        return {
            "MSEBE": shrink * mean_slope_error(spread(draws), shown),
            "failed": self.n_draws - len(draws),
        }

    def facts(self) -> dict[str, str]:
        folds = self.folds
        held = sum(len(test) for _, test in folds.splits)
        count = f"{len(folds.splits)} fold{'s' * (len(folds.splits) > 1)}"
        facts = {"Cross-validation": f"{held:,} held-out rows in {count}, tuned afresh in each"}
        if self.n_draws:
            rows = f" of {self.size:,} rows, rescaled to the full size" if self.size else ""
            tuning = "repeated in each" if self.retune else "frozen"
            facts["Bootstrap"] = f"{self.n_draws:,} draws{rows}, with the tuning {tuning}"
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
    results : dict
        The `Result` of each method that gave a fit.
    errors : dict
        What went wrong, for each method with a failure.
    """

    def __init__(
        self, frame: ModelFrame, methods: dict[str, Method], effort: _Effort, vcov: str | None
    ) -> None:
        self.frame, self._effort, data = frame, effort, frame.data
        self.results: dict[str, Result] = {}
        self.errors: dict[str, str] = {}
        scores: dict[str, dict[str, float]] = {label: {} for label in methods}
        sizes: dict[str, Array] = {}
        steps = [(label, stage) for label in methods for stage in ("fit", "folds", "bootstrap")]
        for label, stage in track(steps, len(steps), "Comparing"):
            try:
                if stage == "fit":
                    self.results[label] = Result(frame, methods[label], vcov)
                elif label in self.results and stage == "folds":
                    sizes[label] = effort.held_out(self.results[label])
                elif label in self.results:
                    scores[label] = effort.stability(self.results[label])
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
        self.scores = pd.DataFrame(list(scores.values()), index, SCORES, dtype=np.float64)
        linear = {
            k: result.params for k, result in self.results.items() if result.fit.coef is not None
        }
        names = frame.parameters.names
        self.coefficients = pd.DataFrame(linear, names, index, dtype=np.float64).T
        apart = self.coefficients.rename(columns={name: f"`{name}`" for name in SCORES})
        self.table = pd.concat([self.scores, apart], axis=1)

    def _notes(self) -> list[str]:
        notes = [f"{label}: {error}" for label, error in self.errors.items()]
        notes += [f"{k} did not converge." for k, fit in self.results.items() if not fit.converged]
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
        return notes + self.frame.notes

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
    retune: bool | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Comparison:
    """Compare methods by their coefficients, cross-validated errors and MSEBE.

    MSEBE (Tahir & Ilyas, 2025) is the mean of the slopes' bootstrap standard errors. All methods
    get the same folds and the same random numbers. One that fails keeps its row, with the cause in
    `errors`.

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
        Draws of the pairs bootstrap; 0 skips MSEBE. By default 50, which on large data are of
        fewer rows, with the standard errors rescaled.
    retune : bool, optional
        Repeat the tuning in each draw. By default, if X has at most 2,000 cells.
    random_state : int, Generator or None
    n_jobs : int, optional
        Workers; -1 uses every core. They do not change the answer.

    Returns
    -------
    Comparison
    """
    check_values("compare", {"n_draws": n_draws, "retune": retune}, _RULES)
    count_workers(n_jobs)
    if missing == "impute" and (methods is None or methods is METHODS):
        methods = {"adaptive": "adaptive", "cells as recorded": resolve("adaptive", cells=False)}
    resolved = resolve_all(METHODS if methods is None else methods)
    resolved = {label: method.handling(missing) for label, method in resolved.items()}
    for method in resolved.values():
        method.fitter()  # a bad parameter is the caller's mistake, not the method's failure
    absorb = all("absorbed factors" in method.honours for method in resolved.values())
    frame = model_frame(
        formula, data, Sampling(weights, frequencies, groups, time), absorb, missing == "impute"
    )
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
        retune=small if retune is None else retune,
        size=_draw_size(frame) if n_draws is None else None,
        seed=seed_from(random_state),
        n_jobs=n_jobs,
    )
    return Comparison(frame, resolved, effort, vcov)
