"""Likelihood-ratio tests and information criteria for principal fitted components.

The statistics are twice the gain in log-likelihood. Before they are referred to chi-square they
get Bartlett's small-sample factor, without which a test among 15 predictors on 60 rows rejects
several times too often.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc

from robustreg.reduction.fitted import InverseRegression

Columns = dict[str, Any]

_NESTED = (("iso", "aniso"), ("iso", "unstr"), ("aniso", "unstr"), ("unstr2", "unstr"))


def _score(model: InverseRegression, structure: str, d: int | None, log_units: float) -> Columns:
    """`log_units` converts ln det Delta from the model's units to the user's."""
    solution, n = model.solve(structure, d), model.w.sum()
    p, r, d = model.dimension(structure), len(model.slopes), len(solution.eigenvalues)
    spread = {"iso": min(p, 1), "aniso": p}.get(structure, p * (p + 1) // 2)
    count = p + spread + d * r + (0 if structure == "unstr2" else d * (p - d))
    deviance = n * (p * (1 + np.log(2 * np.pi)) + solution.log_det + log_units)
    aic, bic = deviance + 2 * count, deviance + np.log(n) * count
    return {"loglik": -deviance / 2, "n_parameters": count, "aic": aic, "bic": bic}


def _test(null: Columns, alternative: Columns, factor: float) -> Columns:
    statistic = np.maximum(2 * (alternative["loglik"] - null["loglik"]), 0)
    df = alternative["n_parameters"] - null["n_parameters"]
    p_value = np.where((df > 0) & (factor > 0), chdtrc(df, statistic * factor), np.nan)
    return {"statistic": statistic, "df": df, "p_value": p_value[()]}


def dimension_table(
    model: InverseRegression, structure: str, largest: int, log_units: float
) -> Columns:
    """Each dimension from 0 up, tested against the unrestricted regression on the basis."""
    # Largest first, so that a problem past a limit is refused before any work on the others.
    scores = [_score(model, structure, d, log_units) for d in range(largest, -1, -1)][::-1]
    table = {name: np.array([score[name] for score in scores]) for name in scores[0]}
    full = _score(model, structure.removesuffix("2"), None, log_units)
    n, r = model.w.sum(), len(model.slopes)
    lost = {"iso": 0, "aniso": 2}.get(structure, model.dimension(structure) + 1)
    return table | _test(table, full, (n - 1 - (r + lost) / 2) / n)


def _structure_factor(pair: tuple[str, str], n: float, p: int, r: int, d: int) -> float:
    """Bartlett's factors for equal variances, sphericity and independence; Wilks's for unstr2."""
    lost = {
        ("iso", "aniso"): d + (p + 1) / (3 * p),
        ("iso", "unstr"): d + (2 * p * p + p + 2) / (6 * p),
        ("aniso", "unstr"): d + (2 * p + 5) / 6,
        ("unstr2", "unstr"): (r + p + 1) / 2,
    }
    return (n - 1 - lost[pair]) / n


def structure_table(model: InverseRegression, d: int, structures: list[str]) -> pd.DataFrame:
    """Every nested pair of the structures, at one dimension."""
    scores = {structure: _score(model, structure, d, 0.0) for structure in structures}
    n, p, r = model.w.sum(), max(model.dimension("iso"), 1), len(model.slopes)
    rows = {}
    for pair in _NESTED:
        if set(pair) <= scores.keys() and model.dimension(pair[0]) == model.dimension(pair[1]):
            null, alternative = (scores[structure] for structure in pair)
            rows[pair] = _test(null, alternative, _structure_factor(pair, n, p, r, d))
            for name in ("aic", "bic"):
                rows[pair] |= {f"{name}_null": null[name], f"{name}_alternative": alternative[name]}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["null", "alternative"])


def screening_table(model: InverseRegression) -> Columns:
    """The F test of each predictor's regression on the basis; NaN for a constant predictor."""
    r, df = len(model.slopes), model.w.sum() - len(model.slopes) - 1
    with np.errstate(divide="ignore", invalid="ignore"):
        F = (
            (model.slopes**2).sum(axis=0)
            / model.residual_variances
            / r
            * (df if df > 0 else np.nan)
        )
    return {"F": F, "p_value": fdtrc(r, df, F)}
