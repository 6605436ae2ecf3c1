"""The test that a smooth term is zero."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import ndtr

from robustreg.data.smooths import Smooth
from robustreg.inference.errors import Errors
from robustreg.numerics.arrays import Array

DECAY = 1.5  # the power by which a column's weight in the test falls with its place in the term
CROWDED = 0.85  # the share of its columns' degrees of freedom that a curve may use without remark


def smooth_test(errors: Errors, blocks: Sequence[Smooth]) -> tuple[float, float, float]:
    """Degrees of freedom, F and the p-value of a score test that the blocks have no effect.

    A column's score is its product with the residuals of the other terms. The statistic sums their
    squares with fixed weights, so it does not depend on how smooth the data made the curve. Its law
    is a weighted sum of chi-squares, whose degrees of freedom are given by Satterthwaite's rule.
    """
    curves, bread = errors.fit.curves, errors.scores.bread[1:]
    assert curves and errors.tested.coef is not None
    own = np.concatenate([np.arange(b.columns.start, b.columns.stop) for b in blocks])
    places = np.concatenate([np.arange(1.0, 2 + len(b.roughness)) for b in blocks])
    lengths = np.linalg.norm(bread[own], axis=1)
    rows = bread[own] / lengths[:, None]
    # The inverse of the coefficients' posterior covariance turns them back into their scores.
    to_scores = np.linalg.inv(rows @ rows.T) * (places ** (-DECAY / 2) / lengths)[:, None]
    scores, directions = to_scores @ (errors.tested.coef[own] / lengths), to_scores @ rows
    # Smoothing the other terms may bias these scores; under the hypothesis, smoothing these cannot.
    biases = np.delete(bread * np.sqrt(curves.penalties)[:, None], own, axis=0) @ directions.T
    covariance = directions @ errors.kind.matrix @ directions.T + biases.T @ biases
    values = np.linalg.eigvalsh(covariance).clip(0)
    if not (total := values.sum()) > 0:
        return np.nan, np.nan, np.nan
    shares, F = values / total, float(scores @ scores / total)
    return float(1 / (shares @ shares)), F, exceedance(F, shares, errors.kind.df)


def exceedance(F: float, shares: Array, df: float) -> float:
    """The chance that a weighted mean of chi-squares on 1 degree of freedom, over a mean square on
    `df`, exceeds F. It is the saddlepoint approximation to their difference."""
    F = 1.002 if abs(F - 1) < 0.002 else max(F, 1e-9)  # the formula is 0 / 0 at the mean
    weights, counts = np.append(shares, -F / df), np.append(np.ones(len(shares)), df)
    ends = (1 - 1e-14) / (2 * np.array([weights[-1], shares.max()]))
    t = brentq(lambda t: counts @ (weights / (1 - 2 * t * weights)), *ends, xtol=1e-14, maxiter=500)
    w = np.sign(t) * np.sqrt(counts @ np.log1p(-2 * t * weights))
    v = t * np.sqrt(2 * counts @ (weights / (1 - 2 * t * weights)) ** 2)
    return float(ndtr(-w - np.log(v / w) / w))


def smooth_table(blocks: Sequence[Smooth], edf: Any, errors: Errors | None) -> pd.DataFrame:
    """Each curve's effective degrees of freedom and, if the fit has errors, its test."""
    tests = [smooth_test(errors, [block]) if errors else (np.nan,) * 3 for block in blocks]
    table = pd.DataFrame(tests, [block.label for block in blocks], ["df", "F", "pvalue"])
    table.insert(0, "edf", edf)
    return table


def with_smooths(table: pd.DataFrame, errors: Errors, sequential: bool) -> pd.DataFrame:
    """An analysis of variance of the linear terms, followed by a row for each smooth term."""
    if sequential:
        raise ValueError("A smooth term is tested on top of all others, so not sequentially.")
    blocks = errors.data.smooths
    terms = list(dict.fromkeys(block.term for block in blocks))
    tests = [smooth_test(errors, [b for b in blocks if b.term == term]) for term in terms]
    more = pd.DataFrame(tests, terms, ["df", "F", "pvalue"]).assign(df_error=errors.kind.df)
    return pd.concat([table, more[table.columns]]) if len(table) else more[table.columns]


def crowded(blocks: Sequence[Smooth], edf: Any) -> list[str]:
    """The curves that more knots would probably change."""
    pairs = zip(blocks, edf, strict=True)
    return [b.label for b, used in pairs if b.capped and used > CROWDED * (1 + len(b.roughness))]
