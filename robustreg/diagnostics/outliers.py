"""Detection of outliers in a regression, linear or smooth."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from robustreg.adaptive.fitting import fit_rows
from robustreg.data.frame import model_frame
from robustreg.data.model import ModelData
from robustreg.data.validation import check_training_data
from robustreg.diagnostics.outlier_curves import curve_test
from robustreg.estimators.parameters import FRACTION, check_values, one_of
from robustreg.estimators.svr import SVR
from robustreg.numerics.arrays import Array, Indices, Mask
from robustreg.numerics.weighted import evenly
from robustreg.report.progress import elapsed
from robustreg.report.style import Figure
from robustreg.report.summary import Reportable, Summary
from robustreg.robust.studentized import ROUNDING, Studentized
from robustreg.robust.ties import least_scale
from robustreg.robust.trimmed import robust_scaling
from robustreg.solvers.kernels import DENSE_ROWS
from robustreg.uncertain.variables import holds_intervals

MAX_COLUMNS = 1000
CURVE_ROWS = 10_000  # the most rows that a curve is fitted on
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

    Each row is tested against least squares on the rows that belong, and flagged if p < level / n.
    The linear rule is the default fit's own, so `fit(...).outliers` differs by the level alone.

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
    data, index, used = _arrays(X, y)
    X, y, (n, p) = data.X, data.y, data.X.shape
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
        if kernel == "linear":
            result, cutoff = _linear(data, level / n)
        else:
            result = _smooth(X, y, level / n)
            cutoff = result.cutoff(level / n)
        scores, pvalues, fitted = result.scores, per_row(result.pvalues()), y - result.residuals
        rule = f"studentised residuals, {kernel}, level {level:g}"
    scores = per_row(scores)
    return Outliers(np.abs(scores) > cutoff, scores, cutoff, pvalues, per_row(fitted), index, rule)


def _arrays(X: Any, y: Any) -> tuple[ModelData, pd.Index, Indices]:
    """The complete rows, the labels of all rows, and the positions of the complete ones."""
    if isinstance(X, str):
        frame = model_frame(X, y, most_columns=MAX_COLUMNS)
        if frame.data.needs:
            raise ValueError(
                "detect_outliers needs an intercept and predictors, with factors as ordinary "
                "terms and without s(). For other models, see fit(...).outliers."
            )
        return frame.data, frame.labels, frame.positions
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
    return ModelData.of(X, y), labels[0] if labels else pd.RangeIndex(len(y)), np.arange(len(y))


def _linear(data: ModelData, level: float) -> tuple[Studentized, float]:
    """The default fit's own scores, and its cutoff at this level."""
    fit = fit_rows(data, shrink=False)
    assert fit.noise and fit.scale is not None
    result = Studentized(data.y - fit.predict(data.X), fit.noise.scores, fit.noise.df, fit.scale)
    return result, fit.noise.lowered * result.cutoff(level)


def _smooth(X: Array, raw: Array, level: float) -> Studentized:
    """The rule for a curve. Of many rows, a sample fits it and the others are predicted."""
    n = len(raw)
    Z, centre, spread, _ = robust_scaling(np.column_stack([X, raw]), np.ones(n))
    X, y = Z[:, :-1], Z[:, -1]
    unit = spread[-1] if np.isfinite(spread[-1]) else 1.0
    floor = max(ROUNDING * abs(centre[-1]) / unit, least_scale(y, np.ones(n)))
    sample = np.argsort(np.einsum("ij,ij->i", X, X), kind="stable")[evenly(n, CURVE_ROWS)]
    result = curve_test(X, y, sample, floor, level)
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
    model = SVR(kernel=kernel, C=1e4, gamma=0.5, epsilon=0.0, standardize=False)
    fitted = model.fitter()(ModelData.of(Z := np.ascontiguousarray(Z), y)).predict(Z)
    size = np.abs(fitted)
    return fitted, float(2 * np.median(size) + 2 * np.sqrt(np.pi * size.var(ddof=1) / (2 * n)))
