"""Linear hypotheses about coefficients: reading them, and the outcome of a test."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.utils.constraints import LinearConstraints
from scipy.special import fdtrc

from robustreg.data.coding import Coding
from robustreg.data.formula import NUMBER
from robustreg.inference.errors import Errors
from robustreg.numerics.arrays import Array
from robustreg.report.summary import Reportable, Summary, jsonable
from robustreg.report.tables import format_value
from robustreg.report.wording import suggestion

Terms = Mapping[str, slice]


@dataclass(frozen=True, repr=False)
class Test(Reportable):
    """A joint F test, and in `table` each constraint's left side minus its right side."""

    statistic: float
    df: tuple[int, float]
    pvalue: float
    table: pd.DataFrame

    def summary(self) -> Summary:
        degrees = f"{self.df[0]} and {format_value(self.df[1])} degrees of freedom"
        facts = {"F": f"{format_value(self.statistic)} on {degrees}"}
        facts["p-value"] = format_value(self.pvalue)
        return Summary("Wald test", facts, {"Left side minus right side": self.table})

    def to_dict(self) -> dict[str, Any]:
        """The summary's numbers, ready for `json.dumps`."""
        return jsonable(vars(self))


def wald_test(
    hypothesis: Any, names: list[str], terms: Terms, errors: Errors, level: float
) -> Test:
    """Test linear constraints jointly. Those that others imply count once."""
    L, targets, labels = _constraints(hypothesis, names, terms)
    if not L.any(axis=1).all():
        raise ValueError(f"{labels[L.any(axis=1).argmin()]!r} constrains no coefficient.")
    table = pd.DataFrame(errors.table(L, level, targets), labels)
    if table["se"].hasnans:
        raise ValueError(
            f"The data do not determine {table['se'].isna().idxmax()!r}, because its columns "
            "are constant or exact combinations of others."
        )
    C = errors.coordinates(L)
    size = np.linalg.norm(C, axis=1)
    U, s, _ = np.linalg.svd(C / size[:, None], full_matrices=False)
    U, scaled = U[:, s > 1e-12 * s[0]], targets / size
    if np.linalg.norm(scaled - U @ (U.T @ scaled)) > 1e-8 * np.linalg.norm(scaled):
        raise ValueError("The constraints contradict each other.")
    mix, df = U.T / size, U.shape[1]
    F = errors.wald(mix @ L, mix @ targets) / df
    return Test(F, (df, float(errors.df)), float(fdtrc(df, errors.df, F)), table)


def anova(coding: Coding, errors: Errors, sequential: bool) -> pd.DataFrame:
    """Each term, tested on top of the earlier ones or of all those that do not contain it."""
    columns = {label: range(part.start, part.stop) for label, part in coding.terms.items()}
    sets, p = {label: set(term) for label, term in coding.variables.items()}, len(coding.names)
    wider, tests = [label for label in sets if len(sets[label]) > 1], []

    @cache
    def joint(*chosen: int) -> Array:
        at = np.array(chosen, dtype=np.intp)
        rows = errors.span.combinations(at) if errors.span else np.eye(len(at))
        L = np.zeros((len(rows), p + 1))
        L[:, at + 1] = rows
        return np.array([errors.wald(L), len(L)])

    for label, own in columns.items():
        above = [j for other in wider if sets[label] < sets[other] for j in columns[other]]
        above = list(range(own.stop, p)) if sequential else above
        tests.append(joint(*own, *above) - joint(*above))
    statistic, df = np.transpose(tests)
    F = np.maximum(statistic, 0) / np.where(df > 0, df, np.nan)
    table = {"df": df.astype(int), "F": F, "pvalue": fdtrc(df, errors.df, F)}
    return pd.DataFrame(table, index=list(columns))


def _constraints(hypothesis: Any, names: list[str], terms: Terms) -> tuple[Array, Array, list[str]]:
    """L, c and labels for L params = c."""
    if isinstance(hypothesis, str):
        hypothesis = [hypothesis]
    if len(hypothesis) and all(isinstance(part, str) for part in hypothesis):
        equations = [each for text in hypothesis for each in _equations(text, names, terms)]
        rows = [_row(words, names) for words in equations]
        labels = [" ".join(names[w] if isinstance(w, int) else w for w in e) for e in equations]
        return np.array([row for row, _ in rows]), np.array([c for _, c in rows]), labels
    L = np.atleast_2d(np.asarray(hypothesis, dtype=np.float64))
    if L.ndim != 2 or L.shape[1] != len(names) or not np.isfinite(L).all():
        raise ValueError(
            f"A contrast needs {len(names)} finite numbers, the intercept's first; got shape "
            f"{L.shape}."
        )
    return L, np.zeros(len(L)), [f"contrast {k + 1}" for k in range(len(L))]


def _equations(text: str, names: list[str], terms: Terms) -> list[list[int | str]]:
    """Each equation as signs, numbers and positions of coefficients."""
    whole = {label: range(part.start + 1, part.stop + 1) for label, part in terms.items()}
    known: dict[str, Any] = whole | {name: k for k, name in enumerate(names)}
    longest = "|".join(
        re.escape(name) for name in sorted(known, key=len, reverse=True) if name in text
    )
    pattern = rf"`(?P<quoted>[^`]*)`|(?P<number>{NUMBER})(?![\w.]|\s*[^\s,=+*/)-])"
    pattern += rf"|(?P<name>{longest or '(?!)'})(?![\w.\[])|(?P<sign>[-+*/()=,])=?"
    pattern += r"|(?P<other>[^\s=,+*/-]+)"
    clauses: list[list[list[Any]]] = [[[]]]
    for token in re.finditer(pattern, text):
        word = token[token.lastgroup or 0]
        if token.lastgroup == "number":
            clauses[-1][-1].append(np.format_float_positional(float(word), trim="-"))
        elif token.lastgroup != "sign":
            word = token[0] if token[0] in known else word
            if word not in known:
                raise ValueError(f"There is no coefficient {word!r}.{suggestion(word, known)}")
            clauses[-1][-1].append(known[word])
        elif word == ",":
            clauses.append([[]])
        elif word == "=":
            clauses[-1].append([])
        else:
            clauses[-1][-1].append(word)
    equations: list[list[int | str]] = []
    for sides in clauses:
        sides = sides if len(sides) > 1 else [*sides, ["0"]]
        for left, right in zip(sides, sides[1:], strict=False):
            if len(left) == 1 and isinstance(left[0], range) and right == ["0"]:
                equations += [[k, "=", "0"] for k in left[0]]
            elif any(isinstance(word, range) for word in left + right):
                raise ValueError("A whole term can only be set to 0; name one of its coefficients.")
            elif left and right:
                equations.append([*left, "=", *right])
            else:
                raise ValueError(f"Cannot read the hypothesis {text!r}: a side is empty.")
    return equations


def _row(words: list[int | str], names: list[str]) -> tuple[Array, float]:
    used = sorted({word for word in words if isinstance(word, int)})
    text = " ".join(f"b{word}" if isinstance(word, int) else word for word in words)
    left, right = text.split("=")
    try:
        parsed = LinearConstraints.from_spec(f"({left}) - ({right})", [f"b{k}" for k in used])
    except (FormulaicError, RuntimeError, ZeroDivisionError):
        raise ValueError(
            "A hypothesis must be linear in the coefficients, such as 'a = b' or 'a + 2 * b = 1'."
        ) from None
    row = np.zeros(len(names))
    row[used] = parsed.constraint_matrix[0]
    return row, float(parsed.constraint_values[0])
