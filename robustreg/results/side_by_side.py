"""`table`: several fits side by side."""

import html
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from robustreg.estimators.parameters import BOOLEAN, COUNT, check_values, one_of
from robustreg.inference.errors import check_level
from robustreg.report import tables
from robustreg.report.numbers import format_estimates, format_fixed, format_pvalue
from robustreg.report.summary import MATHLESS, wrap
from robustreg.report.wording import examples, suggestion
from robustreg.results.base import BaseResult
from robustreg.results.coefficients import baseline_note, is_shrunk, listed, long_terms
from robustreg.results.estimates import Estimates
from robustreg.results.labels import baselines, readable_names, variable_name

_STARS = {0.05: "*", 0.01: "**", 0.001: "***"}
_BELOW = {
    "se": "Standard errors in parentheses.",
    "t": "t statistics in parentheses.",
    "pvalue": "P-values in parentheses.",
    "interval": "{:g}% confidence intervals in brackets.",
}
_NUMBERS = ["estimate", "se", "t", "pvalue", "lower", "upper"]


@dataclass(frozen=True, repr=False)
class Table:
    """Fits side by side. It prints in a terminal and renders in a notebook.

    Attributes
    ----------
    cells : DataFrame
        The text as shown, with a column for each fit.
    estimates : DataFrame
        The numbers behind it, unrounded, by fit and by the label in `params`.
    notes : list of str
    """

    cells: pd.DataFrame
    estimates: pd.DataFrame
    notes: list[str]
    _footer: int

    @property
    def _layout(self) -> dict[str, Any]:
        above = len(self.cells) - self._footer
        return {"rules": [above] * bool(above), "footer": self._footer}

    def to_text(self) -> str:
        """Aligned text for a terminal."""
        body = tables.to_text(self.cells, **self._layout)
        return "\n".join([body, body.splitlines()[1], *(wrap("", note) for note in self.notes)])

    def to_markdown(self) -> str:
        """A pipe table, then the notes."""
        notes = tables.escape_markdown(self._note)
        return "\n\n".join(
            filter(None, [tables.to_markdown(self.cells, footer=self._footer), notes])
        )

    def to_html(self) -> str:
        """An HTML fragment."""
        body, notes = tables.to_html(self.cells, **self._layout), html.escape(self._note)
        return "\n".join([MATHLESS, body, f"<p>{notes}</p>", "</div>"])

    def to_latex(self, caption: str | None = None, label: str | None = None) -> str:
        """A `tabular` with its notes, in a floating `table` if it has a caption or a label.

        It needs the booktabs package. The caption is text, and is escaped.
        """
        *lines, end = tables.to_latex(self.cells, **self._layout).splitlines()
        width = max(len(tables.to_text(self.cells).splitlines()[1]), 45) * 6 // 5  # smaller type
        across = rf"\multicolumn{{{1 + len(self.cells.columns)}}}{{l}}"
        for note in self.notes:
            for line in textwrap.wrap(tables.format_value(note), width):
                lines.append(rf"{across}{{\footnotesize {tables.escape_latex(line)}}} \\")
        lines.append(end)
        if caption is None and label is None:
            return "\n".join(lines)
        head = [r"\begin{table}", r"\centering"]
        head.append(rf"\caption{{{tables.escape_latex(tables.format_value(caption))}}}")
        if label is not None:
            if not re.fullmatch(r"[\w:./+-]+", label):
                raise ValueError(
                    f"A label may hold letters, digits and _:./+- only; got {label!r}."
                )
            head.append(rf"\label{{{label}}}")
        return "\n".join([*head, r"\medskip", *lines, r"\end{table}"])

    @property
    def _note(self) -> str:
        return tables.format_value(" ".join(self.notes))

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()


def _named(fits: Any) -> dict[str, BaseResult]:
    fits = [fits] if isinstance(fits, BaseResult) else fits
    if isinstance(fits, list | tuple):
        fits = {f"({k + 1})": result for k, result in enumerate(fits)}
    if not isinstance(fits, Mapping):
        raise TypeError(f"fits must be a dict or a list of results; got {type(fits).__name__}.")
    for name, result in fits.items():
        if not isinstance(result, BaseResult):
            raise TypeError(f"{name!r} must be a result of fit(); got {type(result).__name__}.")
    named = {tables.format_value(name, 12): result for name, result in fits.items()}
    if not 0 < len(named) == len(fits):
        raise ValueError("Give at least one fit, and each a name of its own.")
    return named


def _coefficients(result: BaseResult, level: float) -> pd.DataFrame:
    if result.fit.coef is None:
        return pd.DataFrame({"estimate": []})
    if isinstance(result, Estimates) and result.has_intervals:
        return result.table(level)
    return result.params.to_frame("estimate")


def _rows(
    fits: dict[str, BaseResult], found: dict[str, pd.DataFrame], keep: Any
) -> tuple[dict[str, str], list[str]]:
    """The readable name of each coefficient to list, and the notes on those left out."""
    names: dict[str, str] = {}
    terms: dict[str, list[str]] = {}
    chosen, notes = set(), []
    for key, result in fits.items():
        if len(table := found[key]):
            shown = result.frame.parameters
            names |= dict(zip(shown.names, readable_names(result.frame), strict=True))
            for label, part in shown.terms.items():
                for spelling in {label, ":".join(map(variable_name, shown.variables[label]))}:
                    terms.setdefault(spelling, []).extend(shown.names[part])
            mask, weak = listed(result.frame, table)
            chosen |= set(table.index[mask])
            notes += [f"Not listed for {key}: {weak}."] * bool(weak)
    if keep is None:
        order = sorted(names, key=lambda label: label != "Intercept")
        return {label: names[label] for label in order if label in chosen}, notes
    known = {name: [label] for label, name in names.items()} | {k: [k] for k in names} | terms
    wanted = [keep] if isinstance(keep, str) else list(keep)
    for word in wanted:
        if word not in known:
            raise ValueError(f"No fit has a term or coefficient {word!r}.{suggestion(word, known)}")
    rows = {label: names[label] for word in wanted for label in known[word]}
    left = len(names) - len(rows)
    return rows, [f"{left:,} more coefficient{'s are' if left > 1 else ' is'} not listed."] * bool(
        left
    )


def _renamed(rows: dict[str, str], rename: Mapping[str, str]) -> dict[str, str]:
    """By label or readable name, or by a variable's name wherever it occurs."""
    used = set()

    def swapped(*spellings: str) -> str | None:
        found = [word for word in spellings if word in rename]
        used.update(found)
        return str(rename[found[0]]) if found else None

    def by_parts(name: str) -> str:
        parts = (part.partition(": ") for part in name.split(" × "))
        return " × ".join((swapped(own) or own) + colon + level for own, colon, level in parts)

    renamed = {label: swapped(label, name) or by_parts(name) for label, name in rows.items()}
    if unknown := [word for word in rename if word not in used]:
        hint = suggestion(unknown[0], rows.values())
        raise ValueError(f"rename has {examples(unknown)}, which the table does not list.{hint}")
    return renamed


def _coefficient_cells(
    numbers: dict[str, pd.DataFrame], show: str, stars: bool, digits: int
) -> tuple[list[list[str]], list[list[str]]]:
    """For each coefficient and fit, the estimate, and what stands below it."""
    part = {name: np.transpose([t[name] for t in numbers.values()]) for name in _NUMBERS}
    shown = {"se": ["se"], "interval": ["lower", "upper"]}.get(show, [])
    estimates, *rest = format_estimates(
        part["estimate"], part["se"], [part[k] for k in shown], digits
    )
    upper, lower = [], []
    for j, pvalues in enumerate(part["pvalue"]):
        marks = ["*" * int(sum(p < limit for limit in _STARS)) * stars for p in pvalues]
        upper.append([text + mark for text, mark in zip(estimates[j], marks, strict=True)])
        if show == "interval":
            lower.append([a and f"[{a}, {b}]" for a, b in zip(rest[0][j], rest[1][j], strict=True)])
            continue
        texts = (
            rest[0][j]
            if rest
            else (
                map(format_pvalue, pvalues)
                if show == "pvalue"
                else (format_fixed(t, 2) for t in part["t"][j])
            )
        )
        lower.append([text and f"({text})" for text in texts])
    return upper, lower


def _whole_terms(result: BaseResult) -> dict[str, str]:
    """Terms whose coefficients are not listed: large factors, and curves with their flexibility."""
    factors = [*map(variable_name, result.frame.parsed.absorbed), *long_terms(result.frame)]
    terms = dict.fromkeys(factors, "yes")
    if isinstance(result, Estimates) and result.data.smooths:
        for label, (edf, p) in result.smooths[["edf", "pvalue"]].iterrows():
            test = f", p {'= ' * (p >= 0.001)}{format_pvalue(p)}" * (p >= 0)
            terms[re.sub(r"\)\[(.*)\]$", r"): \1", str(label))] = f"edf {edf:.1f}{test}"
    return terms


def _facts(result: BaseResult) -> dict[str, Any]:
    data = result.data
    facts: dict[str, Any] = {"Response": result.frame.response, "Method": result.method.name}
    if isinstance(result, Estimates) and result.vcov:
        facts["Standard errors"] = re.sub(r",.*?(\))?$", r"\1", result.vcov)
    if data.weights is not None:
        facts["Weighted"] = "yes"
    facts["Rows"] = f"{data.frequencies.sum():,.10g}"
    if data.groups is not None:
        facts["Clusters"] = f"{data.groups.max() + 1:,}"
    if not result.fit.classical:
        facts["Rows flagged"] = f"{data.frequencies @ result.flags:,.10g}"
    if isinstance(result, Estimates):
        classical = result.fit.classical
        facts["Residual SD" if classical else "Robust scale"] = float(result.scale)
        facts["R-squared" if classical else "Robust R-squared"] = float(result.rsquared)
    return facts


_FACTS = (
    "Response", "Method", "Standard errors", "Weighted", "Rows", "Clusters", "Rows flagged",
    "Residual SD", "Robust scale", "R-squared", "Robust R-squared",
)  # fmt: skip


def _footer(fits: Iterable[BaseResult], digits: int) -> dict[str, list[str]]:
    each = [_whole_terms(result) for result in fits]
    rows = {name: [own.get(name, "") for own in each] for terms in each for name in terms}
    each = [_facts(result) for result in fits]
    for name in _FACTS:
        values = [facts.get(name) for facts in each]
        if any(isinstance(value, float) for value in values):
            numbers = np.array(values, dtype=float)
            fixed = [format_fixed(value, digits) for value in numbers]
            rows[name] = (
                fixed
                if name.endswith("R-squared")
                else format_estimates(numbers[None], numbers[None], [], digits)[0][0]
            )
        elif any(values) and (name != "Response" or len(set(values)) > 1):
            rows[name] = [value or "" for value in values]
    return rows


def _shared_baselines(fits: Iterable[BaseResult], names: Iterable[str]) -> list[str]:
    levels: dict[str, dict[str, None]] = {}
    listed = {part.partition(": ")[0] for name in names for part in name.split(" × ")}
    for result in fits:
        for name, level in baselines(result.frame).items():
            if name in listed:
                levels.setdefault(name, {})[level] = None
    return baseline_note(
        {name: " or ".join(found) + ", by fit" * (len(found) > 1) for name, found in levels.items()}
    )


def table(
    fits: Mapping[Any, Any] | Sequence[Any],
    *,
    show: str = "se",
    stars: bool = True,
    keep: Sequence[str] | None = None,
    rename: Mapping[str, str] | None = None,
    digits: int = 3,
    level: float = 0.95,
) -> Table:
    """Set the coefficients of several fits side by side, above the facts of each fit.

    Parameters
    ----------
    fits : dict or list of results
        The keys head the columns; those of a list are numbered.
    show : {"se", "interval", "t", "pvalue"}
        What stands below each estimate.
    stars : bool
        Mark p-values below 0.05, 0.01 and 0.001.
    keep : list of str, optional
        The terms or coefficients to list, in this order. By default all, except that a factor of
        many levels gets one row that says "yes".
    rename : dict, optional
        New names for variables or coefficients.
    digits : int
        The significant digits of a typical entry.
    level : float

    Returns
    -------
    Table, with `to_latex()`, `to_html()` and `to_markdown()`

    Examples
    --------
    >>> import robustreg as rr
    >>> data = rr.datasets.stackloss()
    >>> fits = {name: rr.fit("stack.loss ~ .", data, name) for name in ("ols", "adaptive")}
    >>> rr.table(fits).cells.loc["Air.Flow", "ols"]
    '0.716***'
    """
    rules = {"show": one_of(*_BELOW), "stars": BOOLEAN, "digits": COUNT}
    check_values("table", {"show": show, "stars": stars, "digits": digits}, rules)
    check_level(level)
    named = _named(fits)
    found = {name: _coefficients(result, level) for name, result in named.items()}
    rows, left_out = _rows(named, found, keep)
    # Errors and stars belong to the unshrunken value, so that is the one above them.
    numbers = {
        name: own.assign(estimate=own.get("unshrunk", own["estimate"])).reindex(
            index=list(rows), columns=_NUMBERS
        )
        for name, own in found.items()
    }
    labels, lines = [], []
    cells = _coefficient_cells(numbers, show, stars, digits)
    for name, estimates, below in zip(_renamed(rows, rename or {}).values(), *cells, strict=True):
        labels += [name] + [""] * any(below)
        lines += [estimates] + [below] * any(below)
    footer = _footer(named.values(), digits)
    text = pd.DataFrame([*lines, *footer.values()], [*labels, *footer], list(named))

    notes = []
    if any(own["se"].notna().any() for own in numbers.values()):
        legend = ", ".join(f"{mark} p < {p}" for p, mark in _STARS.items())
        notes += [_BELOW[show].format(100 * level)] + [legend + "."] * stars
    notes += _shared_baselines(named.values(), rows.values()) + left_out
    remarks = {
        "Unshrunken coefficients, to which the errors and tests belong": is_shrunk,
        "No standard errors": lambda own: len(own) and "se" not in own,
        "Not linear, so no coefficients": lambda own: not len(own),
    }
    for remark, applies in remarks.items():
        if which := [name for name, own in found.items() if applies(own)]:
            notes.append(f"{remark}: {', '.join(which)}.")
    estimates = pd.concat(numbers, names=["fit", "coefficient"]).dropna(how="all")
    return Table(text, estimates, notes, len(footer))
