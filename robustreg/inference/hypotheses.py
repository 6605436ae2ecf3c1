"""Linear hypotheses about coefficients: reading them, and the outcome of a test."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.utils.constraints import LinearConstraints

from robustreg.estimators.methods import suggestion
from robustreg.inference.design import Design
from robustreg.inference.formula import NUMBER
from robustreg.inference.wald import Errors, quadratic, reaching
from robustreg.report.summary import Reportable, Summary, jsonable
from robustreg.report.tables import format_value
from robustreg.solvers.arrays import Array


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


def estimates(
    values: Array, centre: Array, se: Array, errors: Errors, level: float, labels: Sequence[str]
) -> pd.DataFrame:
    """Estimates with their t tests and confidence intervals, which rest on `centre`."""
    t = centre / np.where(se > 0, se, np.nan)
    lower, upper = reaching(values, centre, errors.multiplier(level) * se)
    table = {"estimate": values} | ({"unshrunk": centre} if errors.shrunk else {})
    table |= {"se": se, "t": t, "pvalue": errors.pvalue(t * t), "lower": lower, "upper": upper}
    return pd.DataFrame(table, index=labels)


def wald_test(
    hypothesis: Any, params: pd.Series, design: Design, errors: Errors, level: float
) -> Test:
    """Test linear constraints jointly. Those that others imply count once."""
    L, targets, labels = _constraints(hypothesis, list(params.index), design.terms)
    if not L.any(axis=1).all():
        raise ValueError(f"{labels[L.any(axis=1).argmin()]!r} constrains no coefficient.")
    gaps, se = L @ params.to_numpy() - targets, errors.se(L)
    if np.isnan(se).any():
        raise ValueError(
            f"The data do not determine {labels[np.isnan(se).argmax()]!r}, because its columns "
            "are constant or exact combinations of others."
        )
    A = errors.standardised(L)
    size = np.linalg.norm(A, axis=1)
    U, s, _ = np.linalg.svd(A / size[:, None], full_matrices=False)
    U = U[:, s > 1e-12 * s[0]]
    scaled = targets / size
    if np.linalg.norm(scaled - U @ (U.T @ scaled)) > 1e-8 * np.linalg.norm(scaled):
        raise ValueError("The constraints contradict each other.")
    mix, df = U.T / size, U.shape[1]
    centre = errors.tested(L, gaps)
    F = quadratic(mix @ centre, mix @ A @ errors.matrix @ (mix @ A).T) / df
    table = estimates(gaps, centre, se, errors, level, labels)
    return Test(F, (df, float(errors.df)), float(errors.pvalue(F, df)), table)


def _constraints(
    hypothesis: Any, names: list[str], terms: Mapping[str, slice]
) -> tuple[Array, Array, list[str]]:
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


def _equations(text: str, names: list[str], terms: Mapping[str, slice]) -> list[list[int | str]]:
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
