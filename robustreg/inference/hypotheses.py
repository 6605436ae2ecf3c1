"""Linear hypotheses about coefficients: reading them, and the outcome of a test."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.utils.constraints import LinearConstraints
from scipy.linalg import solve_triangular
from scipy.special import fdtrc

from robustreg.data.formula import NUMBER
from robustreg.data.parameters import Parameters
from robustreg.inference.errors import Errors
from robustreg.numerics.arrays import Array
from robustreg.numerics.span import Span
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


def wald_test(hypothesis: Any, shown: Parameters, errors: Errors, span: Span, level: float) -> Test:
    """Test linear constraints jointly. Those that others imply count once."""
    L, targets, labels = _constraints(hypothesis, shown.names, shown.terms)
    if not L.any(axis=1).all():
        raise ValueError(f"{labels[L.any(axis=1).argmin()]!r} constrains no coefficient.")
    L = shown.combinations(L)
    table = pd.DataFrame(errors.table(L, level, targets), labels)
    if table["se"].hasnans:
        first = table["se"].isna().argmax()
        cause = (
            "its columns are constant or exact combinations of others"
            if errors.span and not errors.span.determines(L[[first]])
            else "these errors cannot be estimated for it"
        )
        raise ValueError(f"The data do not determine {labels[first]!r}, because {cause}.")
    rows = np.column_stack([L[:, 0], *span.split(L)])
    size = np.linalg.norm(rows, axis=1)
    U, s, _ = np.linalg.svd(rows / size[:, None], full_matrices=False)
    U, scaled = U[:, s > 1e-12 * s[0]], targets / size
    if np.linalg.norm(scaled - U @ (U.T @ scaled)) > 1e-8 * np.linalg.norm(scaled):
        raise ValueError("The constraints contradict each other.")
    mix, q = U.T / size, U.shape[1]
    F, df = errors.joint(mix @ L, mix @ targets)
    if np.isnan(F):
        raise ValueError(
            f"The errors, {errors.kind.name}, have too few degrees of freedom to test {q} "
            "constraints jointly."
        )
    return Test(F, (q, df), float(fdtrc(q, df, F)), table)


def anova(shown: Parameters, errors: Errors, span: Span, sequential: bool) -> pd.DataFrame:
    """Each term, tested on top of the earlier ones or of all those that do not contain it.

    The contrasts are those that least squares would test. They depend on the design alone, so the
    hypothesis is the same under every covariance and every set of robustness weights.
    """
    columns = {label: range(part.start, part.stop) for label, part in shown.terms.items()}
    if sequential and span.full and (errors.span is None or errors.span.full):
        # One factorisation, from the last coefficient back, adjusts each for all later ones.
        L = shown.rows(range(len(shown.names)))[::-1]
        first = len(L) - min((own.start for own in columns.values()), default=len(L))
        L = solve_triangular(np.linalg.cholesky(span.inner(L[:first])), L[:first], lower=True)
        contrasts = [
            L[len(shown.names) - own.stop : len(shown.names) - own.start]
            for own in columns.values()
        ]
    else:
        sets = {label: set(term) for label, term in shown.variables.items()}
        wider, contrasts = [label for label in sets if len(sets[label]) > 1], []
        for label, own in columns.items():
            above: Any = [j for other in wider if sets[label] < sets[other] for j in columns[other]]
            above = range(own.stop, len(shown.names)) if sequential else above
            both, later = (
                (errors.span or span).determined(shown.rows(at)) for at in ([*own, *above], above)
            )
            contrasts.append(_beyond(both, later, span))
    q = np.array([len(L) for L in contrasts], dtype=int)
    F, df = np.reshape([errors.joint(L) for L in contrasts], (-1, 2)).T
    table = {"df": q, "F": F} | ({"df_error": df} if errors.kind.hotelling else {})
    return pd.DataFrame(table | {"pvalue": fdtrc(q, df, F)}, index=list(columns))


def _beyond(both: Array, later: Array, span: Span) -> Array:
    """The combinations of `both` that least squares estimates independently of those `later`."""
    if not len(later):
        return both
    inner = span.inner(np.vstack([both, later]))
    sd, count = np.sqrt(np.diag(inner)), len(both)
    mixes = np.linalg.svd((inner / sd / sd[:, None])[count:, :count])[2][len(later) :]
    return mixes / sd[:count] @ both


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
            f"A contrast needs {len(names)} finite numbers, one for each of params; got shape "
            f"{L.shape}."
        )
    return L, np.zeros(len(L)), [f"contrast {k + 1}" for k in range(len(L))]


def _equations(text: str, names: list[str], terms: Terms) -> list[list[int | str]]:
    """Each equation as signs, numbers and positions of coefficients."""
    whole = {label: range(part.start, part.stop) for label, part in terms.items()}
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
