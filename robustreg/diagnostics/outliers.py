"""Detection of outliers in a regression, linear or smooth."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtri

from robustreg.data.frame import model_frame
from robustreg.data.model import ModelData
from robustreg.data.validation import check_training_data
from robustreg.diagnostics.outlier_curves import CURVE_RANK, curve_test, typical_gamma
from robustreg.estimators.parameters import FRACTION, check_values, one_of
from robustreg.estimators.svr import SVR
from robustreg.numerics.arrays import Array, Indices, Mask
from robustreg.numerics.weighted import MAD_TO_SD, evenly
from robustreg.report.progress import elapsed
from robustreg.report.style import Figure
from robustreg.report.summary import Reportable, Summary
from robustreg.robust.studentized import ROUNDING, Studentized, linear_test, readmit
from robustreg.robust.trimmed import REACH, robust_distances, robust_scaling
from robustreg.solvers.kernels import DENSE_ROWS
from robustreg.uncertain.screening import resolution, trimmed_start
from robustreg.uncertain.variables import holds_intervals

MAX_COLUMNS = 1000
CURVE_ROWS = 10_000  # the most rows that a curve is fitted on
DECISIVE = 1e-4  # times the level: the median p-value of rows that only the second start flags
_RULES = {
    "method": one_of("residual", "fpsvr"),
    "kernel": one_of("linear", "rbf"),
    "level": FRACTION,
}


@dataclass(frozen=True, repr=False, eq=False)
class Outliers(Reportable):
    """The verdict on each row.

    Attributes
    ----------
    flags, scores, fitted : arrays of shape (n,)
        A row is flagged when the size of its score is above `cutoff`. The scores are t statistics
        or, under the published rule, the sizes of the fitted values. A row with missing values has
        NaN and no flag.
    cutoff : float
    pvalues : array of shape (n,) or None
        Two-sided and unadjusted; the published rule has none.
    index, outliers : Index
        The labels of all rows, and of the flagged ones.
    """

    flags: Mask
    scores: Array
    cutoff: float
    pvalues: Array | None
    fitted: Array
    index: pd.Index
    rule: str

    @property
    def outliers(self) -> pd.Index:
        return self.index[self.flags]

    @property
    def table(self) -> pd.DataFrame:
        """One row per observation."""
        columns = {"fitted": self.fitted, "score": self.scores, "pvalue": self.pvalues}
        known = {name: values for name, values in columns.items() if values is not None}
        return pd.DataFrame(known | {"flag": self.flags}, self.index)

    def summary(self) -> Summary:
        """The rule, and the 20 flagged rows with the largest scores."""
        count = int(self.flags.sum())
        facts = {"Rule": self.rule, "Cutoff": f"{self.cutoff:.4g}"}
        facts["Flagged"] = f"{count} of {len(self.flags)} rows"
        if skipped := np.isnan(self.scores).sum():
            facts["Not tested"] = f"{skipped} with missing values"
        worst = np.sort(np.argsort(-np.abs(self.scores), kind="stable")[: min(count, 20)])
        title = "Flagged rows" if count <= 20 else "The 20 largest scores"
        tables = {title: self.table.iloc[worst].drop(columns="flag")} if count else {}
        notes = []
        if self.pvalues is None:
            notes.append("This rule looks at fitted values, not residuals: it finds large |y|.")
        elif count > max(0.2 * (len(self.flags) - skipped), 5):
            notes.append(
                "Over a fifth of the rows are flagged. Curvature, a jump or a missing predictor "
                "would do that too: look at plot() before calling them outliers."
            )
        return Summary("Outlier detection", facts, tables, notes)

    def plot(self) -> Figure:
        """The scores and the cutoff, against the rows' positions and their fitted values."""
        from robustreg.plots.detection import detection_figure
        from robustreg.plots.residuals import Rows

        used = np.flatnonzero(~np.isnan(self.scores))
        rows = Rows(self.scores[used], self.flags[used], self.index[used], 0.0, 1.0, self.cutoff)
        return detection_figure(rows, used, self.fitted[used], signed=self.pvalues is not None)


@elapsed("Testing for outliers")
def detect_outliers(
    X: Any, y: Any, *, method: str = "residual", kernel: str | None = None, level: float = 0.05
) -> Outliers:
    """Flag the rows that do not follow the regression of y on X.

    The default rule trusts the rows close to a resistant fit, tests every row against a
    least-squares fit of the trusted ones, readmits those that pass, and flags p < level / n.

    Parameters
    ----------
    X, y : array-likes of shapes (n, p) and (n,), or a formula and a DataFrame
    method : {"residual", "fpsvr"}
        "fpsvr" reproduces the published fixed-parameter SVR rule, which only finds large |y|.
    kernel : {"linear", "rbf"}, optional
        By default "linear", or "rbf" for the published rule. "rbf" allows a smooth curve, but can
        bend to a cluster of outliers at outlying x.
    level : float
        The chance of any flag in a clean sample with normal errors; heavy tails raise it.

    Returns
    -------
    Outliers
    """
    kernel = ("rbf" if method == "fpsvr" else "linear") if kernel is None else kernel
    check_values("detect_outliers", {"method": method, "kernel": kernel, "level": level}, _RULES)
    X, y, index, used = _arrays(X, y)
    n, p = X.shape
    if p > MAX_COLUMNS:
        raise ValueError(f"detect_outliers takes at most {MAX_COLUMNS:,} predictors; got {p:,}.")

    def per_row(values: Array) -> Array:
        full = np.full(len(index), np.nan)
        full[used] = values
        return full

    if method == "fpsvr":
        fitted, cutoff = _published(X, y, kernel)
        scores, pvalues, rule = np.abs(fitted), None, f"published FP-SVR, {kernel}"
    else:
        if n < (least := p + 4 if kernel == "linear" else 8):
            raise ValueError(f"Testing for outliers needs at least {least} rows here; got {n}.")
        Z, centre, spread, continuous = robust_scaling(np.column_stack([X, y]), np.ones(n))
        y = y.clip(centre[-1] - REACH * spread[-1], centre[-1] + REACH * spread[-1])
        if kernel == "linear":
            X = X.clip(centre[:-1] - REACH * spread[:-1], centre[:-1] + REACH * spread[:-1])
            result = _linear(X, y, Z, continuous[:-1], level / n)
        else:
            result = _smooth(y, Z, continuous[:-1], spread[-1], level / n)
        scores, pvalues, fitted = result.scores, per_row(result.pvalues()), y - result.residuals
        cutoff = result.cutoff(level / n)
        rule = f"studentised residuals, {kernel}, level {level:g}"
    scores = per_row(scores)
    return Outliers(np.abs(scores) > cutoff, scores, cutoff, pvalues, per_row(fitted), index, rule)


def _arrays(X: Any, y: Any) -> tuple[Array, Array, pd.Index, Indices]:
    """The complete rows, the labels of all rows, and the positions of the complete ones."""
    if isinstance(X, str):
        frame = model_frame(X, y)
        if frame.data.needs:
            raise ValueError(
                "detect_outliers needs an intercept and predictors, with factors as ordinary "
                "terms. For other models, see fit(...).outliers."
            )
        return frame.data.X, frame.data.y, frame.labels, frame.positions
    if holds_intervals(X) or holds_intervals(y):
        raise ValueError(
            "For intervals, use UncertainSVR().fit(X, y).outliers_. To take a predictor's bands "
            "as a factor, give a formula."
        )
    labels = [part.index for part in (X, y) if isinstance(part, pd.Series | pd.DataFrame)]
    if len(labels) == 2 and len(X) == len(y) and not labels[0].equals(labels[1]):
        raise ValueError("X and y have different row labels; align them first.")
    try:
        X, y, _ = check_training_data(SVR(), np.c_[X] if np.ndim(X) == 1 else X, y, None)
    except ValueError as error:
        raise ValueError(
            f"{str(error).splitlines()[0].rstrip('.:')}. X and y must hold finite numbers, a row "
            "for each case; detect_outliers('y ~ .', data) codes factors and skips missing values."
        ) from None
    return X, y, labels[0] if labels else pd.RangeIndex(len(y)), np.arange(len(y))


def _median_fit(X: Array, y: Array, w: Array, **settings: Any) -> Array:
    """Fitted values of an SVR with no tube."""
    X = np.ascontiguousarray(X)
    return SVR(epsilon=0.0, standardize=False, **settings).fitter()(ModelData(X, y, w)).predict(X)


def _trusted(X: Array, y: Array, w: Array, step: float, most_zeros: int, **settings: Any) -> Mask:
    """Rows within 2.5 robust SDs, or one step, of a median regression on standardised data.

    The fit passes through up to `most_zeros` rows whatever the noise, so the SD leaves those out.
    """
    y = y.clip(-1e6, 1e6)
    size = np.abs(y - _median_fit(X, y, w, **settings))
    zeros = min(int(np.count_nonzero(size < 1e-6)), most_zeros, len(y) - 1)
    scale = MAD_TO_SD * np.median(np.partition(size, zeros)[zeros:])
    return size <= max(2.5 * scale, step, 1e-6)


def _linear(X: Array, y: Array, Z: Array, continuous: Mask, level: float) -> Studentized:
    """Start from a median regression that gives little weight to outlying x.

    A cluster of a fifth of the rows can mislead that start, so least trimmed squares gives a second
    one. Alone it raises too many false flags, so it counts only where its evidence is decisive.
    """
    (n, p), ones = X.shape, np.ones(len(y))
    far = chdtri(max(continuous.sum(), 1), 0.05)
    w = far / np.maximum(robust_distances(X, ones) ** 2, far)
    kept = _trusted(Z[:, :-1], Z[:, -1], w, resolution(Z[:, -1], ones), p + 1, C=100.0)

    def test(rows: Mask) -> Studentized:
        return linear_test(X, y, ones, rows)[0]

    first = readmit(test, kept, level)
    if n < 2 * p + 4:
        return first
    second = readmit(test, trimmed_start(X, y, ones), level)
    masked = np.abs(second.scores[second.rejects(level) & ~first.rejects(level)])
    decisive = len(masked) > 1 and np.median(masked) > second.cutoff(DECISIVE * level)
    return second if decisive else first


def _smooth(raw: Array, Z: Array, continuous: Mask, unit: float, level: float) -> Studentized:
    """The rule for a curve. Of many rows, a sample fits it and the others are predicted."""
    n, X, y, unit = len(Z), Z[:, :-1], Z[:, -1], unit if np.isfinite(unit) else 1.0
    floor = ROUNDING * abs(float(np.median(raw))) / unit
    sample = np.argsort(np.einsum("ij,ij->i", X, X), kind="stable")[evenly(n, CURVE_ROWS)]
    points, start, ones = X[sample], y[sample], np.ones(len(sample))
    if not continuous.all():  # the start is too stiff to follow a large effect of a rare level
        start = start - _median_fit(points[:, ~continuous], start.clip(-1e6, 1e6), ones, C=100.0)
    settings = {"kernel": "rbf", "C": 1.0, "gamma": typical_gamma(points), "max_rank": CURVE_RANK}
    trusted = _trusted(points, start, ones, resolution(y, np.ones(n)), n, **settings)
    result = curve_test(X, y, sample, trusted, floor, level)
    return replace(result, residuals=unit * result.residuals)


def _published(X: Array, y: Array, kernel: str) -> tuple[Array, float]:
    """The fitted values of the fixed-parameter SVR, and the cutoff for their sizes."""
    n, sd = len(y), X.std(axis=0, ddof=1)
    Z = (X - X.mean(axis=0)) / np.where(np.ptp(X, axis=0) > 0, sd, np.inf)
    if kernel == "rbf" and n > DENSE_ROWS:
        raise ValueError(
            f"The published rule needs the whole kernel matrix, so it takes at most {DENSE_ROWS:,} "
            f"rows; got {n:,}. The default rule and kernel='linear' have no such limit."
        )
    fitted = _median_fit(Z, y, np.ones(n), kernel=kernel, C=1e4, gamma=0.5)
    size = np.abs(fitted)
    return fitted, float(2 * np.median(size) + 2 * np.sqrt(np.pi * size.var(ddof=1) / (2 * n)))
