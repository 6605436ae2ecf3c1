"""The result of a Monte Carlo study, and its tables."""

import html
from collections.abc import Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from robustreg.estimators.parameters import NONE, check_values, is_list, number, one_of
from robustreg.numerics.arrays import Array, Mask
from robustreg.plots import studies as plots
from robustreg.report import tables
from robustreg.report.journal import JournalTable, Wording
from robustreg.report.style import Figure
from robustreg.report.wording import suggestion
from robustreg.simulation import measures, tabulating
from robustreg.simulation.designs.base import Design, Draw, varying
from robustreg.simulation.rows import Rows, arrange, cells, join

_SHOWN_SCENARIOS = 30
_DECIMALS = number(
    "an integer from 0 to 15", lambda v: isinstance(v, Integral) and 0 <= int(v) <= 15
)


class Study:
    """What `simulate` and `load_study` return.

    Attributes
    ----------
    design : Design
    methods : list of str
    replications : int
        In an unfinished study, the most that any scenario and method has reached.
    random_state : int
    level : float or None
        Nominal coverage of the intervals; None if a loaded study did not store it.
    """

    def __init__(
        self,
        design: Design,
        methods: list[str],
        rows: list[Rows],
        random_state: int,
        level: float | None,
    ) -> None:
        self.design, self.methods, self._rows = design, methods, rows
        self.random_state, self.level = random_state, level
        self.replications = 1 + max(int(part["replication"].max(initial=0)) for part in rows)
        self._present = np.ones((len(rows), self.replications, len(methods)), bool)
        for present, part in zip(self._present, rows, strict=True):
            if len(part["method"]) < present.size:
                present[:] = False
                present[cells(part, methods)] = True

    @cached_property
    def scenarios(self) -> pd.DataFrame:
        """One row per scenario, one column per factor."""
        return pd.DataFrame(self.design.scenarios, index=range(len(self.design)))

    @cached_property
    def raw(self) -> pd.DataFrame:
        """One row per scenario, replication and method."""
        columns = join([{k: v for k, v in rows.items() if v.ndim == 1} for rows in self._rows])
        first, blank = ["replication", "method", *measures.PER_FIT], np.nan * columns["time"]
        taken = {*self.design.factors, *(f"{name}_se" for name in columns)}
        kept = {
            f"fit_{name}" if name in taken else name: columns[name]
            for name in first + sorted(columns.keys() - {*first, *measures.BOOKKEEPING})
            if not pd.isna(columns.get(name, blank)).all()
        }
        kept |= {name: columns.get(name, blank) for name in measures.BOOKKEEPING}
        return self._beside_factors(kept, self._present.sum(axis=(1, 2)))

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per scenario and method: each measure's mean, and its Monte Carlo SE in `_se`.

        Fits that raised are counted in `failures` and have no measures. Those that stopped short of
        convergence are counted in `not_converged`, and are in the means.
        """
        failed, converged = self._cube("failed"), self._cube("converged")
        columns: dict[str, Any] = {
            "method": np.tile(np.array(self.methods, object), len(self.design)),
            "replications": self._present.sum(axis=1),
            "failures": (failed == 1).sum(axis=0),
            "not_converged": (converged + failed == 0).sum(axis=0),
        }
        for name in self.measures:
            if name == "empirical_se":
                slopes = (self._terms(k, "error")[..., 1:] for k in range(len(self.design)))
                mean, se = np.stack([measures.empirical_se(each) for each in slopes], axis=1)
            else:
                mean, se = measures.mean_and_se(self._cube(name))
            columns[name], columns[f"{name}_se"] = mean, se
        return self._beside_factors({name: np.ravel(values) for name, values in columns.items()})

    @cached_property
    def measures(self) -> list[str]:
        """The names of the measures that this study has."""
        others = {*self.design.factors, "replication", "method", *measures.BOOKKEEPING}
        names = [name for name in self.raw if name not in others]
        if "bias" in names:
            names.insert(names.index("bias") + 1, "empirical_se")
        if "mse" in names and "summed_mse" not in self.raw:
            names.insert(names.index("mse") + 1, "summed_mse")
        return [*names, "failure_rate", "n_iter", "time"]

    @cached_property
    def coefficients(self) -> pd.DataFrame:
        """Bias, empirical SE, MSE and coverage of each coefficient, with Monte Carlo SEs."""
        self._measure("mse")
        frames = []
        for k, scenario in enumerate(self.design.scenarios):
            error = self._terms(k, "error")
            found = {
                "bias": measures.mean_and_se(error),
                "empirical_se": measures.empirical_se(error[..., None]),
                "mse": measures.mean_and_se(error**2),
            }
            if "covered" in self._rows[k]:
                found["coverage"] = measures.mean_and_se(self._terms(k, "covered"))
            terms = ["Intercept", *(f"x{j}" for j in range(1, error.shape[-1]))]
            columns = scenario | {
                "method": np.repeat(self.methods, len(terms)),
                "term": np.tile(terms, len(self.methods)),
            }
            for name, (mean, se) in found.items():
                columns[name], columns[f"{name}_se"] = mean.ravel(), se.ravel()
            frames.append(pd.DataFrame(columns))
        return pd.concat(frames).dropna(subset="bias").reset_index(drop=True)

    def pmse(self, proposed: str, competitor: str, measure: str | None = None) -> pd.DataFrame:
        """Per scenario, the percentage by which `proposed` lowers the competitor's mean error.

        `pmse` is 100 (competitor - proposed) / competitor, by default of the MSE; `pmse_se` is its
        Monte Carlo SE, paired over the `pairs` draws on which both methods gave a result.
        """
        return self._paired("pmse", proposed, competitor, measure)

    def difference(self, first: str, second: str, measure: str | None = None) -> pd.DataFrame:
        """Per scenario, the mean of `first` minus `second`, with its paired Monte Carlo SE."""
        return self._paired("difference", first, second, measure)

    def means(self, measure: str | None = None) -> pd.DataFrame:
        """Scenarios x methods of a measure's means, as `friedman` takes them."""
        return self._wide(self.table[self._measure(measure)])

    def summary(self, measure: str | None = None, digits: int = 3) -> pd.DataFrame:
        """Scenarios x methods of "mean ± SE", with counts of the fits that went wrong."""
        name = self._measure(measure)
        texts = []
        needed = self.table[[name, f"{name}_se", "failures", "not_converged"]]
        for mean, se, failures, stalled in needed.itertuples(index=False):
            counts = {"failed": failures, "not converged": stalled}
            notes = [f"({count} {what})" for what, count in counts.items() if count]
            texts.append(" ".join([measures.plus_minus(mean, se, digits), *notes]).strip())
        return self._wide(texts)

    def to_markdown(self, measure: str | None = None, digits: int = 3) -> str:
        """`summary` as a Markdown table."""
        return tables.to_markdown(self.summary(measure, digits), index=bool(self.design.factors))

    def to_latex(self, measure: str | None = None, digits: int = 3) -> str:
        """`summary` as a plain LaTeX table, which needs booktabs. See also `journal_table`."""
        return tables.to_latex(self.summary(measure, digits), index=bool(self.design.factors))

    def journal_table(
        self,
        measure: str | None = None,
        *,
        caption: str | None = None,
        label: str | None = None,
        se: str | bool = "below",
        best: Any = None,
        decimals: int | None = None,
        rows: Any = None,
        columns: Any = "method",
        labels: Mapping[str, str] | None = None,
        math: bool = False,
    ) -> JournalTable:
        """A measure's means as a table for a paper: call `to_latex()` on it, or print it.

        Parameters
        ----------
        measure : str, optional
            By default `mse`, or `rmse` where there are no true slopes.
        caption, label : str, optional
        se : {"below", "beside", False}
            Where the Monte Carlo standard errors go.
        best : {"lowest", "highest", False} or float, optional
            Which of a scenario's methods is set in bold; a number is a target. By default the
            lowest error, the bias nearest 0 or the coverage nearest its level, and for a measure
            of your own none.
        decimals : int, optional
            By default enough for three digits of the median entry and two of the smallest.
        rows, columns : str or list of str
            Factors or "method", outermost first. Those not named go down the side. A factor with
            one level goes to the note.
        labels : dict, optional
            Text to show in place of a factor's, a method's or a level's name.
        math : bool
            Read text between dollar signs, such as "$k_{HKB}$", as maths. All else stays text.
        """
        name, wording = self._measure(measure), Wording(labels or {}, math)
        check_values("journal_table", {"decimals": decimals}, {"decimals": NONE | _DECIMALS})
        best = tabulating.usual_best(name, self._target(name)) if best is None else best
        entries, notes = tabulating.entries(self.table, name, len(self.methods), best, decimals)
        grid = tabulating.lay_out(self.table, entries, self.design, rows, columns)
        fixed, shown = self.design.scenarios[0], [*grid.index.names, *grid.columns.names]
        held = [wording.setting(k, v) for k, v in fixed.items() if k not in shown]
        errors = ", with Monte Carlo standard errors in parentheses" * bool(
            se and self.replications > 1
        )
        note = f"{plots.label(name, wording)} over {self._depth()} replications{errors}"
        notes.insert(0, f"{note}; {', '.join(held)}." if held else f"{note}.")
        return JournalTable(grid, se, caption, label, notes, wording)

    def where(self, method: str | Sequence[str] | None = None, **levels: Any) -> "Study":
        """The part of the study with this level, or one of these, of each factor named.

        `method` keeps these methods, in this order.
        """
        found = self.design.find(levels)
        labels, rows = self.methods, [self._rows[position] for position in found]
        if method is not None:
            labels = list(dict.fromkeys(map(str, method if is_list(method) else [method])))
            self._check_methods(labels)
            rows = [arrange([part], labels) for part in rows]
        if not any(len(part["method"]) for part in rows):
            raise ValueError("No rows of the study are left after this choice.")
        return Study(self.design.subset(found), labels, rows, self.random_state, self.level)

    def draw(self, replication: int = 0, **levels: Any) -> Draw:
        """Make again the data set of one replication of the scenario with these levels."""
        return self.design.draw(replication, self.random_state, **levels)

    def plot(
        self,
        kind: str = "nested",
        measure: str | None = None,
        *,
        x: str | None = None,
        pairs: Sequence[tuple[str, str]] | None = None,
        labels: Mapping[str, str] | None = None,
        math: bool = False,
    ) -> Figure:
        """Plot a measure over the scenarios; `where` narrows them first.

        Parameters
        ----------
        kind : {"nested", "lines", "pmse", "coverage"}
            A nested-loop plot of all scenarios; or, with 95% Monte Carlo intervals and one panel
            for each setting of the other factors, the measure, PMSE or coverage against `x`.
        measure : str, optional
            By default `mse`, or `rmse` where there are no true slopes.
        x : str, optional
            The factor along the horizontal axis; by default the last that varies.
        pairs : list of (proposed, competitor), optional
            For "pmse"; by default the last method against each other one.
        labels, math
            As in `journal_table`.
        """
        check_values(
            "plot", {"kind": kind}, {"kind": one_of("nested", "lines", "pmse", "coverage")}
        )
        name = self._measure("coverage" if kind == "coverage" else measure)
        levels, wording = (
            self.scenarios[varying(self.design.scenarios)],
            Wording(labels or {}, math),
        )
        if kind == "pmse":
            pairs = pairs or [(self.methods[-1], other) for other in self.methods[:-1]]
            if not pairs:
                raise ValueError("PMSE compares two methods, and this study has one.")
            found = {
                f"{wording.name(a)} vs {wording.name(b)}": self.pmse(a, b, name) for a, b in pairs
            }
            mean, se = (
                pd.DataFrame({k: f[c] for k, f in found.items()}) for c in ("pmse", "pmse_se")
            )
            return plots.reductions(levels, mean, se, x, name, wording)
        mean, se = (self._wide(self.table[c]).reset_index(drop=True) for c in (name, f"{name}_se"))
        target, ylabel = self._target(name), plots.label(name, wording)
        if kind == "nested" and len(self.design) > 1:
            return plots.nested_loop(levels, mean, ylabel, target, wording)
        return plots.panels(levels, mean, se, x, ylabel, target, wording)

    def __repr__(self) -> str:
        heading, shown = self._overview()
        return f"{heading}\n{tables.to_text(shown, index=bool(self.design.factors))}"

    def _repr_html_(self) -> str:
        heading, shown = self._overview()
        table = tables.to_html(shown, index=bool(self.design.factors))
        return f"<p>{html.escape(heading)}</p>\n{table}"

    def _overview(self) -> tuple[str, pd.DataFrame]:
        count, wrong = len(self.design), self.table[["failures", "not_converged"]].sum()
        part = f", first {_SHOWN_SCENARIOS} scenarios" if count > _SHOWN_SCENARIOS else ""
        heading = (
            f"Scenarios: {count}; methods: {len(self.methods)}; replications: {self._depth()}; "
            f"failed fits: {wrong['failures']}; not converged: {wrong['not_converged']}.\n"
            f"{plots.label(self._measure(None))}, mean ± Monte Carlo SE{part}:"
        )
        return heading, self.summary().head(_SHOWN_SCENARIOS)

    def _target(self, measure: str) -> float | None:
        return {"coverage": self.level, "bias": 0.0}.get(measure)

    def _depth(self) -> str:
        least, most = self.table["replications"].agg(["min", "max"])
        return str(most) if least == most else f"{least} to {most} (unfinished)"

    def _check_methods(self, labels: Sequence[str]) -> None:
        for label in set(labels) - set(self.methods):
            hint = suggestion(label, self.methods)
            raise ValueError(f"This study has no method {label!r}.{hint} It has {self.methods}.")

    def _measure(self, name: str | None) -> str:
        if name is None:
            return next((m for m in ("mse", "rmse") if m in self.measures), self.measures[0])
        if name not in self.measures:
            hint = suggestion(name, self.measures)
            if name == "coverage":
                hint = ' Pass measures=["coverage"] to simulate, or return lower and upper.'
            raise ValueError(f"This study has no measure {name!r}.{hint} It has {self.measures}.")
        return name

    def _cube(self, name: str) -> Array:
        """A measure of single fits as replications x scenarios x methods; NaN without a row."""
        if name == "summed_mse" and name not in self.raw:
            slopes = [rows["error"].shape[1] - 1 if "error" in rows else 0 for rows in self._rows]
            return self._cube("mse") * np.array(slopes)[:, None]
        values = self.raw["failed" if name == "failure_rate" else name].to_numpy(np.float64)
        return _scattered(values, self._present).swapaxes(0, 1)

    def _terms(self, scenario: int, name: str) -> Array:
        """A value per coefficient, as replications x methods x (intercept and slopes)."""
        rows = self._rows[scenario]
        values = rows.get(name, np.full((len(rows["method"]), 2), np.nan))
        return _scattered(values, self._present[scenario])

    def _paired(self, what: str, first: str, second: str, measure: str | None) -> pd.DataFrame:
        self._check_methods([first, second])
        if measure == "empirical_se":
            raise ValueError("empirical_se has no value on a single draw, so it cannot be paired.")
        cube = self._cube(self._measure(measure))
        found = measures.paired(
            *(cube[..., self.methods.index(label)] for label in (first, second))
        )
        return self._beside_factors({name: found[name] for name in (what, f"{what}_se", "pairs")})

    def _beside_factors(self, columns: dict[str, Any], counts: Any = None) -> pd.DataFrame:
        """Lead the rows with their scenarios, each of which has `counts` rows, or equally many."""
        frame = pd.DataFrame(columns, copy=False)
        counts = len(frame) // len(self.design) if counts is None else counts
        repeated = self.scenarios.index.repeat(counts)
        return pd.concat([self.scenarios.take(repeated).reset_index(drop=True), frame], axis=1)

    def _wide(self, values: Any) -> pd.DataFrame:
        frame = pd.DataFrame(np.reshape(values, (len(self.design), -1)), columns=self.methods)
        if not self.design.factors:
            return frame
        return frame.set_index([self.scenarios[name] for name in self.design.factors])


def _scattered(values: Array, present: Mask) -> Array:
    """The rows in the places that are `present`, and NaN in the others."""
    shape = (*present.shape, *values.shape[1:])
    if len(values) == present.size:
        return values.reshape(shape)
    full = np.full(shape, np.nan)
    full[present] = values
    return full
