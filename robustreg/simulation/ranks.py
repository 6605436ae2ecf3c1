"""Comparing methods over several data sets by their ranks (Demšar 2006)."""

import html
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from robustreg.estimators.parameters import BOOLEAN, FRACTION, check_values
from robustreg.plots.studies import critical_difference
from robustreg.report.style import Figure
from robustreg.report.tables import to_html, to_text
from robustreg.simulation.study import Study


@dataclass(frozen=True, repr=False, eq=False)
class RankTest:
    """What `friedman` returns.

    Attributes
    ----------
    ranks : DataFrame
        Data sets x methods; 1 is best, and ties share their mean rank.
    chi2, chi2_pvalue : float
        Friedman's statistic, on k - 1 degrees of freedom.
    f, pvalue : float
        Iman and Davenport's statistic, on k - 1 and (k - 1)(N - 1) degrees of freedom.
    critical_difference : float
        Mean ranks further apart than this differ at level `alpha`, by Nemenyi's test.
    """

    ranks: pd.DataFrame
    chi2: float
    chi2_pvalue: float
    f: float
    pvalue: float
    critical_difference: float
    alpha: float

    @property
    def mean_ranks(self) -> pd.Series:
        """Each method's mean rank, in the order of the columns."""
        return self.ranks.mean().rename("mean rank")

    @property
    def nemenyi(self) -> pd.DataFrame:
        """Methods x methods of p-values, adjusted for comparing all pairs."""
        from scipy.stats import studentized_range

        (n, k), means = self.ranks.shape, self.mean_ranks.to_numpy()
        gaps = np.abs(means[:, None] - means) / _range_unit(n, k)
        names = self.ranks.columns
        return pd.DataFrame(studentized_range.sf(gaps, k, np.inf), index=names, columns=names)

    @property
    def groups(self) -> list[list[Any]]:
        """The largest sets of two or more methods that Nemenyi's test does not tell apart."""
        means = self.mean_ranks.sort_values()
        ends = means.searchsorted(means + self.critical_difference, side="right")
        return [
            list(means.index[start:end])
            for start, end in enumerate(ends)
            if end > start + 1 and (start == 0 or end > ends[start - 1])
        ]

    def plot(self) -> Figure:
        """The critical-difference diagram: a bar joins methods that do not differ significantly."""
        return critical_difference(
            self.mean_ranks, self.groups, self.critical_difference, self.alpha
        )

    def _heading(self) -> str:
        n, k = self.ranks.shape
        return (
            f"Friedman test of {k} methods on {n} data sets: chi2({k - 1}) = {self.chi2:.6g}; "
            f"F({k - 1}, {(k - 1) * (n - 1)}) = {self.f:.6g}, p = {self.pvalue:.3g}.\n"
            f"Critical difference at level {self.alpha:g}: {self.critical_difference:.4g}."
        )

    def __repr__(self) -> str:
        return f"{self._heading()}\n{to_text(self.mean_ranks.sort_values().to_frame())}"

    def _repr_html_(self) -> str:
        table = to_html(self.mean_ranks.sort_values().to_frame())
        return f"<p>{html.escape(self._heading())}</p>\n{table}"


def friedman(errors: Any, alpha: float = 0.05, tie_correction: bool = False) -> RankTest:
    """Test whether methods differ in their ranks over independent data sets.

    With N data sets, k methods and mean ranks R, chi2 = 12 N / (k (k + 1)) sum (R - (k + 1)/2)^2
    and F = (N - 1) chi2 / (N (k - 1) - chi2).

    Parameters
    ----------
    errors : DataFrame, array or Study
        Data sets x methods, lower being better; ranks will do. Of a study, its `means()`.
    alpha : float
        Level of the critical difference. Gupta & Gupta use 0.10.
    tie_correction : bool
        Allow for ties in chi2 and F, as R's `friedman.test` does. Demšar's formulas do not.
    """
    from scipy import stats

    settings = {"alpha": alpha, "tie_correction": tie_correction}
    check_values("friedman", settings, {"alpha": FRACTION, "tie_correction": BOOLEAN})
    frame = errors.means() if isinstance(errors, Study) else pd.DataFrame(errors).infer_objects()
    n, k = frame.shape
    if n < 2 or k < 2:
        raise ValueError(f"friedman needs 2 or more data sets (rows) and methods; got {n} x {k}.")
    if frame.columns.has_duplicates:
        raise ValueError("Two methods have the same name.")
    for name, column in frame.items():
        if not pd.api.types.is_numeric_dtype(column):
            raise ValueError(f"The column {name!r} is not numeric; put labels in the index.")
        if column.isna().any():
            raise ValueError(
                f"The method {name!r} has no error on {column.index[column.isna()][0]!r}. Drop "
                "that data set, or enter infinity to rank the method last there."
            )
    ranks = pd.DataFrame(stats.rankdata(frame.to_numpy(float), axis=1), frame.index, frame.columns)
    centred = ranks.to_numpy() - (k + 1) / 2
    # Sums of halves are exact, so that perfect agreement gives exactly F = infinity.
    between = np.square(centred.sum(axis=0)).sum() / n
    total = np.square(centred).sum() if tie_correction else n * k * (k * k - 1) / 12
    agreement = float(between / total) if between else 0.0
    chi2 = n * (k - 1) * agreement
    f = (n - 1) * agreement / (1 - agreement) if agreement < 1 else np.inf
    # The F law would give perfect agreement p = 0; by chance it has this probability.
    unanimous = float(np.exp(-(n - 1) * np.log(np.arange(1, k + 1)).sum()))
    return RankTest(
        ranks,
        chi2,
        float(stats.chi2.sf(chi2, k - 1)),
        f,
        max(float(stats.f.sf(f, k - 1, (k - 1) * (n - 1))), unanimous),
        float(stats.studentized_range.isf(alpha, k, np.inf) * _range_unit(n, k)),
        alpha,
    )


def _range_unit(n: int, k: int) -> float:
    """The standard error of a difference of mean ranks, divided by sqrt(2)."""
    return (k * (k + 1) / (12 * n)) ** 0.5
