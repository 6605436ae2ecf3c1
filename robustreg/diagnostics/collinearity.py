"""Classical diagnostics of collinearity and influence, for the least-squares fit."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from robustreg.data.frame import ModelFrame, model_frame
from robustreg.numerics.arrays import Array, Indices
from robustreg.numerics.linalg import NULL, spectrum, svd, with_ones
from robustreg.numerics.scaling import standardize
from robustreg.plots.diagnosis import plot_diagnosis
from robustreg.report.progress import elapsed
from robustreg.report.style import Figure
from robustreg.report.summary import Reportable, Summary, jsonable
from robustreg.report.wording import examples
from robustreg.results.summaries import data_facts

VIF_LIMIT = 10.0


def _inverse_diagonal(variances: Array, axes: Array) -> Array:
    """The diagonal of the inverse of axes diag(variances) axes'; inf where there is none."""
    squares = axes**2
    return np.where(squares.sum(axis=1) > 1 - 1e-9, squares @ (1 / variances), np.inf)


def _unit_spectrum(root: Array) -> tuple[Array, Array]:
    """Eigenvalues and axes of root'root once the columns have length 1, without null ones."""
    lengths = np.linalg.norm(root, axis=0)
    _, s, axes = svd(root / np.where(lengths > 0, lengths, 1.0))
    kept = s > NULL**1.5 * s[:1]
    return s[kept] ** 2, axes[kept].T


class Diagnosis(Reportable):
    """What :func:`diagnose` found. Series are labelled by predictor or by the caller's rows.

    Attributes
    ----------
    vif : Series
        Centred variance inflation factors, 1 / (1 - R^2) from regressing each column on the others
        and an intercept. Infinite in an exact dependence; NaN for a constant column.
    condition_indices : Series
        Belsley's: the largest singular value over each one, for the uncentred design with its
        intercept and columns of length 1. Infinite for each exact dependence.
    condition_index : float
        The largest of them.
    centred_condition_index : float
        The same for the standardised predictors, which ignores collinearity with the intercept.
    variance_proportions : DataFrame
        The share of each coefficient's variance (columns) due to each finite index (rows).
    leverage, residuals, standardized_residuals, cooks_distance : Series
        Of least squares. The last two are NaN for a row of leverage 1 and for an exact fit.
    r_squared, residual_sd : float
    """

    def __init__(self, frame: ModelFrame) -> None:
        self.frame, data = frame, frame.data
        if data.needs or not frame.parsed.intercept:
            raise ValueError(
                "diagnose needs an intercept and predictors, with factors as ordinary terms and "
                "without s()."
            )
        p = data.X.shape[1]
        units, Z, _ = standardize(data.X, data.y, data.frequencies, scale=True, centre=True)
        self._means, self._scales = units.x_mean, np.nan_to_num(units.x_scale, posinf=0.0)
        self._variances, self._axes = spectrum(Z, data.frequencies)
        self.rank = len(self._variances)
        self._varies: Any = self._axes.any(axis=1)
        vif = _inverse_diagonal(self._variances, self._axes)
        self.vif = pd.Series(np.where(self._varies, vif, np.nan), frame.names, name="vif")
        ratio = self._variances[0] / self._variances[-1] if self.rank == p else np.inf
        self.centred_condition_index = float(np.sqrt(ratio))
        self._decompose()
        self._measure_influence(with_ones(Z @ (self._axes / np.sqrt(self._variances))))

    def _root(self) -> Array:
        """A short matrix with the cross products of the intercept and the raw predictors."""
        spread = (self._axes * np.sqrt(self._variances)).T * self._scales
        return np.block([[1.0, self._means], [np.zeros((self.rank, 1)), spread]])

    def _decompose(self) -> None:
        values, axes = _unit_spectrum(self._root())
        indices = np.full(len(axes), np.inf)
        indices[: len(values)] = np.sqrt(values[0] / values)
        self.condition_indices = pd.Series(indices, name="condition_index")
        self.condition_index = float(indices[-1])
        self.variance_proportions = pd.DataFrame(
            (axes**2 / values).T,
            pd.Index(indices[: len(values)], name="condition_index"),
            ["Intercept", *self.frame.names],
        ).pipe(lambda parts: parts / parts.sum())

    def _measure_influence(self, scores: Array) -> None:
        """The columns of `scores` are orthogonal, with a mean square of 1."""
        (n, k), y = scores.shape, self.frame.data.y - self.frame.data.y[0]
        residuals, leverage = (
            y - scores @ np.linalg.solve(scores.T @ scores, y @ scores),
            np.einsum("ij,ij->i", scores, scores) / n,
        )
        self._exact = np.abs(residuals).max() <= 1e-12 * np.abs(self.frame.data.y).max()
        self.residual_sd = float(np.sqrt(residuals @ residuals / (n - k))) if n > k else np.nan
        self.r_squared = float(1 - residuals.var() / y.var()) if y.any() else np.nan
        rest = np.where(self._exact | (leverage > 1 - 1e-10), np.nan, 1 - leverage)
        standardized = residuals / (self.residual_sd * np.sqrt(rest))
        cooks = standardized**2 * leverage / (k * rest)
        index = self.frame.index
        self.leverage = pd.Series(leverage, index, name="leverage")
        self.residuals = pd.Series(residuals, index, name="residual")
        self.standardized_residuals = pd.Series(standardized, index, name="standardized_residual")
        self.cooks_distance = pd.Series(cooks, index, name="cooks_distance")

    @property
    def _cooks_limit(self) -> float:
        return 4 / len(self.frame.data.y)

    @property
    def influential(self) -> pd.Index:
        """Labels of the rows whose Cook's distance exceeds 4/n."""
        return self.frame.index[self.cooks_distance.to_numpy() > self._cooks_limit]

    @cached_property
    def uncentred_vif(self) -> pd.Series:
        """VIFs from regressions without an intercept. They change with each column's origin."""
        vif = _inverse_diagonal(*_unit_spectrum(self._root()[:, 1:]))
        return pd.Series(vif, self.frame.names, name="uncentred_vif")

    @cached_property
    def gvif(self) -> pd.DataFrame:
        """Fox and Monette's generalised VIF of each term, which no coding of a factor changes.

        `adjusted` is gvif^(1/df), on the scale of an ordinary VIF.
        """
        root, rows = np.sqrt(self._variances), {}
        for term, columns in self.frame.coding.terms.items():
            vif, axes = self.vif.to_numpy()[columns], self._axes[columns]
            if len(vif):
                value = vif.max()
                if np.isfinite(value):
                    value = np.prod(svd(axes * root)[1] * svd(axes / root)[1][::-1]) ** 2
                rows[term] = {"gvif": value, "df": len(vif), "adjusted": value ** (1 / len(vif))}
        return pd.DataFrame.from_dict(rows, orient="index")

    @cached_property
    def correlation(self) -> pd.DataFrame:
        """Pearson correlations of the predictors."""
        return self._correlation(np.arange(len(self.vif)))

    def _correlation(self, columns: Indices) -> pd.DataFrame:
        loadings, names = self._axes[columns] * np.sqrt(self._variances), self.vif.index[columns]
        defined = np.outer(self._varies[columns], self._varies[columns])
        values = np.where(defined, (loadings @ loadings.T).clip(-1, 1), np.nan)
        return pd.DataFrame(values, names, names)

    def _notes(self) -> list[str]:
        found = {
            "Constant": self.vif.index[self.vif.isna()],
            "Exactly collinear": self.vif.index[np.isinf(self.vif)],
            f"VIF above {VIF_LIMIT:g}": self.vif.index[self.vif.between(VIF_LIMIT, 1e300, "right")],
        }
        if not self._exact:
            alone = self.frame.index[self.cooks_distance.isna().to_numpy()]
            found["Rows of leverage 1, which have no Cook's distance"] = alone
        influence = (
            "Least squares fits every row exactly, so influence is undefined."
            if self._exact
            else "Cook's distance can miss outliers that come in groups; a robust fit finds those."
        )
        return [
            *(f"{what}: {examples(names)}." for what, names in found.items() if len(names)),
            *self.frame.notes,
            "VIFs are centred. The condition index is Belsley's: uncentred, with the intercept.",
            influence,
        ]

    def summary(self) -> Summary:
        """The largest VIFs and Cook's distances, with what they show."""
        facts = data_facts(self.frame) | {
            "Predictors": f"{len(self.vif)} (rank {self.rank})",
            "R-squared": f"{self.r_squared:.4f}",
            "Residual SD": f"{self.residual_sd:.5g}",
            "Condition index": f"{self.condition_index:.5g}",
            "Centred condition index": f"{self.centred_condition_index:.5g}",
            "Cook's distances above 4/n": str(len(self.influential)),
        }
        tables = {"Largest variance inflation factors": self.vif.nlargest(20).to_frame()}
        if len(factors := self.gvif.query("df > 1")):
            tables["Terms with several columns"] = factors
        if count := min(len(self.influential), 10):
            worst = np.argsort(-self.cooks_distance.to_numpy())[:count]
            columns = self.cooks_distance, self.leverage, self.standardized_residuals
            values = {column.name: column.to_numpy()[worst] for column in columns}
            tables["Most influential rows"] = pd.DataFrame(values, self.frame.index[worst])
        return Summary(
            f"{self.frame.response}: diagnosis of least squares", facts, tables, self._notes()
        )

    def to_dict(self) -> dict[str, Any]:
        """The summary's numbers, ready for `json.dumps`. An infinite one becomes None."""
        names = "rank r_squared residual_sd condition_index centred_condition_index vif influential"
        found = {name: getattr(self, name) for name in names.split()}
        data = {"formula": self.frame.formula, "nobs": len(self.frame.data.y)}
        return jsonable(data | found | {"dropped": self.frame.dropped, "notes": self._notes()})

    def plot(self) -> Figure:
        """VIFs, the correlation map, Cook's distances and a normal QQ plot of the residuals."""
        rows = self.cooks_distance, self.standardized_residuals
        return plot_diagnosis(self.vif, self._correlation, *rows, (VIF_LIMIT, self._cooks_limit))


def diagnose(formula: str, data: Any) -> Diagnosis:
    """Measure collinearity, and the influence of single rows on least squares.

    Parameters
    ----------
    formula : str
        As for :func:`fit`. Rows with missing values are dropped.
    data : DataFrame

    Returns
    -------
    Diagnosis
        With `vif`, `condition_index`, `cooks_distance`, `summary()` and `plot()`.
    """
    with elapsed("Diagnosing"):
        return Diagnosis(model_frame(formula, data))
