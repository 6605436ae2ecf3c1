"""What the regressors for imprecise data share: input, residual analysis and forecasts."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.utils.validation import check_is_fitted

from robustreg.data.model import ModelData
from robustreg.data.validation import check_new_data, check_training_data, check_training_weights
from robustreg.estimators.base import Regressor
from robustreg.estimators.parameters import FRACTION, check_values
from robustreg.fits import Fit, Fitter
from robustreg.numerics.arrays import Array, Mask
from robustreg.report.progress import elapsed
from robustreg.report.style import Figure
from robustreg.report.summary import Summary
from robustreg.uncertain.families import SIGMA_TO_SCALE
from robustreg.uncertain.spread import Spread, increasing_root, spread_of
from robustreg.uncertain.variables import Uncertain, as_uncertain, holds_intervals

MAX_PREDICTORS = 300


@dataclass
class Sample:
    """The table of (x, y), with y last, and the weights of its rows."""

    table: Uncertain
    w: Array

    @staticmethod
    def of(X: Any, y: Any, w: Array) -> "Sample":
        X, y = as_uncertain(X), as_uncertain(y)
        if len(X.shapes) > MAX_PREDICTORS:
            raise ValueError(
                f"The methods for intervals take at most {MAX_PREDICTORS} predictors; got "
                f"{len(X.shapes):,}. Drop columns, or merge the levels of factors."
            )
        names = X.names or [f"x{j + 1}" for j in range(len(X.shapes))]
        index = y.index if X.index is None else X.index
        means, shapes = np.hstack([X.means, y.means]), X.shapes + y.shapes
        return Sample(Uncertain(means, shapes, 2, [*names, *(y.names or ["y"])], index), w)

    @cached_property
    def spread(self) -> Spread:
        return spread_of(self.table.shapes)

    @property
    def labels(self) -> pd.Index:
        return pd.RangeIndex(len(self.w)) if self.table.index is None else self.table.index

    def take(self, rows: Mask) -> tuple[Array, Spread, Array]:
        if rows.all():
            return self.table.means, self.spread, self.w
        return self.table.means[rows], self.spread.take(rows), self.w[rows]


class IntervalRegressor(Regressor):
    """Base of the linear regressors that take `Uncertain` data. A subclass implements `_solve`."""

    def _solve(self, sample: Sample) -> Fit:
        raise NotImplementedError

    def _fitter(self) -> Fitter:
        return self._fit_crisp

    def _fit_crisp(self, data: ModelData) -> Fit:
        return self._solve(Sample.of(data.X, data.y, data.mass))

    def _sample(self, X: Any, y: Any, sample_weight: Any) -> Sample:
        """Check the parameters and the data, and record the columns."""
        self.fitter()
        if not (holds_intervals(X) or holds_intervals(y)):
            checked = check_training_data(self, X, y, sample_weight)
            X = X if isinstance(X, pd.DataFrame) else checked[0]
            return Sample.of(X, y if isinstance(y, pd.Series) else checked[1], checked[2])
        X, y = as_uncertain(X), as_uncertain(y)
        if len(y.shapes) != 1 or len(y) != len(X):
            raise ValueError(f"y must be one column of {len(X)} rows, like X; got {y.shape}.")
        if not (X.index is None or y.index is None or X.index.equals(y.index)):
            raise ValueError("X and y have different row labels; align them first.")
        w = check_training_weights(sample_weight, len(y))
        self.n_features_in_ = len(X.shapes)
        if hasattr(self, "feature_names_in_"):
            delattr(self, "feature_names_in_")
        if X.names and all(isinstance(name, str) for name in X.names):
            self.feature_names_in_ = np.array(X.names, dtype=object)
        return Sample.of(X, y, w)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to imprecise or crisp observations.

        Parameters
        ----------
        X : Uncertain or array-like of shape (n, p)
            Columns of pandas intervals count as linear uncertain variables.
        y : Uncertain or array-like of shape (n,)
        sample_weight : array-like of shape (n,), optional
            Frequencies: 2 equals repeating a row, and 0 deleting it.
        groups : ignored
            Nothing is tuned.
        """
        self.sample_ = self._sample(X, y, sample_weight)
        n, q = self.sample_.table.shape
        with elapsed("Fitting") if n > 10_000 or q > 6 else nullcontext():
            fit = self._solve(self.sample_)
        return self.adopt(fit)

    def _new_rows(self, X: Any) -> Uncertain:
        check_is_fitted(self, "fit_")
        if not holds_intervals(X):
            rows = Uncertain.crisp(check_new_data(self, X))
            rows.index = X.index if isinstance(X, pd.DataFrame) else None
            return rows
        rows, names = as_uncertain(X), list(getattr(self, "feature_names_in_", []))
        if names and rows.names and rows.names != names:
            if missing := [name for name in names if name not in rows.names]:
                raise ValueError(f"X lacks the columns {missing}; it has {rows.names}.")
            rows = rows[names]
        if len(rows.shapes) != len(self.coef_):
            raise ValueError(
                f"X has {len(rows.shapes)} features, but {type(self).__name__} is expecting "
                f"{len(self.coef_)} features as input. A single row has shape (1, p)."
            )
        return rows

    def predict(self, X: Any) -> Array:
        """The fitted function at the expected values of the rows of X."""
        means = self._new_rows(X).means
        return self.fit_.predict(means)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R^2 of the predictions against the expected values of y."""
        truth = as_uncertain(y).means if holds_intervals(y) else y
        return super().score(X, truth, sample_weight)

    @property
    def _kept(self) -> Mask:
        """The training rows that the fit used."""
        check_is_fitted(self, "sample_")
        minmax = self.fit_.minmax
        return (self.sample_.w > 0) & (~minmax.outliers if minmax else True)

    @property
    def _residual_weights(self) -> Array:
        return np.append(-self.coef_, 1.0)

    def residuals(self) -> pd.DataFrame:
        """The uncertain residual y - f(x) of each training row.

        Columns: its `expected` value, and `loss`, the expected value of its size.
        """
        check_is_fitted(self, "sample_")
        v = self._residual_weights
        expected = self.sample_.table.means @ v - self.intercept_
        loss = self.sample_.spread.loss(expected, v)[0]
        return pd.DataFrame({"expected": expected, "loss": loss}, index=self.sample_.labels)

    def residual_moments(self) -> tuple[float, float]:
        """Lio and Liu's estimates of the error's expected value and variance, from the rows used.

        They are the means of E[r] and of E[(r - e)^2] over the uncertain residuals r.
        """
        kept = self._kept
        means, spread, w = self.sample_.take(kept)
        v = self._residual_weights
        expected = means @ v - self.intercept_
        mean = np.average(expected, weights=w)
        few, signs = spread.merged(v)
        moments = np.where(np.outer(signs, signs) < 0, *few.comoments(w)[::-1])
        variance = np.average((expected - mean) ** 2, weights=w) + moments.sum()
        return float(mean), float(variance)

    def forecast(self, X: Any, level: float = 0.95) -> pd.DataFrame:
        """Lio and Liu's forecast of the response: columns `mean`, `lower`, `upper` and `radius`.

        The forecast variable is f(x) plus a normal uncertain error with the `residual_moments`.
        The interval is the narrowest about its expected value over which its distribution rises
        by `level`. That is a belief degree, not a frequency of coverage.
        """
        check_values("forecast", {"level": level}, {"level": FRACTION})
        rows, (bias, variance) = self._new_rows(X), self.residual_moments()
        if not np.isfinite(variance):
            raise ValueError(
                "The residuals have infinite variance, so there is no forecast interval: a "
                "lognormal variable needs sigma below pi / sqrt(12) = 0.9069."
            )
        spread, scale = spread_of(rows.shapes), SIGMA_TO_SCALE * np.sqrt(variance)

        def offset(u: Any) -> Array:
            return spread.offset(u, self.coef_) + scale * logit(u)

        low: Any = (1 - level) / 2
        if not spread.symmetric:
            low = (1 - level) * increasing_root(
                lambda t: offset(t * (1 - level)) + offset(t * (1 - level) + level), len(rows)
            )
        radius = np.maximum(offset(low + level), -offset(low))
        mean = self.fit_.predict(rows.means) + bias
        columns = {"mean": mean, "lower": mean - radius, "upper": mean + radius, "radius": radius}
        return pd.DataFrame(columns, index=rows.index)

    def summary(self) -> Summary:
        """The coefficients and the residual analysis; it prints, and renders in a notebook."""
        bias, variance = self.residual_moments()
        *names, response = self.sample_.table.names
        columns = {"estimate": [self.intercept_, *self.coef_], **self._columns()}
        tables = {"Coefficients": pd.DataFrame(columns, ["Intercept", *names])}
        facts = {
            "Response": str(response),
            "Rows used": f"{self._kept.sum()} of {len(self._kept)}",
            "Residual mean": f"{round(bias, 12):.4g}",
            "Residual SD": f"{np.sqrt(variance):.4g}",
        }
        return Summary(type(self).__name__, facts | self._facts(), tables, self._notes())

    def _columns(self) -> dict[str, Any]:
        return {}

    def _facts(self) -> dict[str, str]:
        return {}

    def _notes(self) -> list[str]:
        means, spread, _ = self.sample_.take(self._kept)
        wide = spread.deviation.any(axis=0) & (np.ptp(means, axis=0) > 0)
        held = np.flatnonzero(wide[:-1] & (self.coef_ == 0))
        names = ", ".join(str(self.sample_.table.names[j]) for j in held)
        note = (
            f"Slopes held at 0 by the width of the predictor: {names}. That does not show that the "
            "midpoints are unrelated; CentreRange regresses those."
        )
        return [note] if len(held) else []

    def _tube(self) -> tuple[float, str] | None:
        return None

    def plot(self) -> Figure:
        """The observations as boxes, with the fitted line and its tube, and their residuals.

        With several predictors, the horizontal axis is the fitted value. Unbounded variables are
        drawn from level 0.025 to 0.975.
        """
        from robustreg.plots.tubes import tube_figure

        kept, table, spread = self._kept, self.sample_.table, self.sample_.spread
        single, tail = len(self.coef_) == 1, 0.0 if spread.bounded else 0.025

        def ends(v: Array, shift: float = 0.0) -> Array:
            return (
                np.array([spread.offset(u, v) for u in (tail, 1 - tail)]) + table.means @ v + shift
            )

        across = np.append(1.0 if single else self.coef_, 0.0)
        kinds = np.where(kept, self.fit_.minmax.active if self.fit_.minmax else 0, 2)
        shown = self.sample_.w > 0
        return tube_figure(
            ends(across, 0.0 if single else self.intercept_)[:, shown],
            ends(np.eye(len(across))[-1])[:, shown],
            ends(self._residual_weights, -self.intercept_)[:, shown],
            kinds[shown],
            self.sample_.labels[shown],
            line=(self.coef_[0], self.intercept_) if single else (1.0, 0.0),
            tube=self._tube(),
            names=(table.names[0] if single else f"Fitted {table.names[-1]}", table.names[-1]),
        )
