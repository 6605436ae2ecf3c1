"""One fit to one data set, and all that follows from it, as arrays."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import sqrt
from typing import cast

import numpy as np

from robustreg.adaptive.fitting import fit_rows
from robustreg.adaptive.scores import SATURATED
from robustreg.data.model import ModelData
from robustreg.estimators.methods import Method
from robustreg.fits import Fit
from robustreg.inference.errors import Errors
from robustreg.inference.flags import Verdict, judge, judge_least_squares
from robustreg.inference.heldout import HeldOut, weight_power
from robustreg.numerics.arrays import Array
from robustreg.numerics.span import Span
from robustreg.numerics.weighted import MAD_TO_SD
from robustreg.report.progress import elapsed

OPEN = 1e-6  # what moves by more along the `open_direction` is not determined
EXACT = "The fit is exact, so there is no noise to give standard errors or tests."


def open_direction(data: ModelData) -> Fit | None:
    """A change of the factors' coefficients that moves no row of any weight; None if there is none.

    What it moves, such as the mean of an empty cell, depends on the coding and not on the data. It
    is what least squares misses of arbitrary coefficients, given responses without noise.
    """
    factors = np.any(data.roles, axis=0) if data.roles else np.zeros(data.X.shape[1], dtype=bool)
    if not (data.absorbed or 0 < factors.sum() < len(data.y)):
        return None
    span = (part := replace(data, X=data.X[:, factors])).span(data.mass)
    if span.full:
        return None
    rng = np.random.default_rng(0)
    slopes, effects = (
        rng.uniform(1, 2, len(span.spread)) / span.spread,
        [rng.uniform(1, 2, codes.max() + 1) for codes in data.absorbed],
    )
    intercept, found, levels = span.regress(Fit(slopes, 0.0, effects=effects).mean(part))
    change = Fit(
        np.zeros(len(factors)),
        intercept,
        effects=[a - b for a, b in zip(levels or (), effects, strict=True)],
    )
    cast(Array, change.coef)[factors] = found - slopes
    return change


@dataclass
class Analysis:
    """Results and studies both read a fit through this. Each part is computed on first use."""

    data: ModelData
    method: Method
    fit: Fit
    vcov: str | None = None

    def __post_init__(self) -> None:
        if self.fit.cells:
            self.data = self.data.with_mended(self.fit.cells.X)

    @cached_property
    def fitted(self) -> Array:
        return self.fit.mean(self.data)

    @cached_property
    def span(self) -> Span:
        """The geometry of least squares, whatever the method. A penalty determines smooth terms."""
        if self.data.smooths:
            X = self.data.X.copy()
            for block in self.data.smooths:
                X[:, block.columns] = 0
            return replace(self.data, X=X).span(self.data.mass)
        return (
            self.fit.span
            if self.fit.classical and self.fit.span
            else self.data.span(self.data.mass)
        )

    @property
    def open_span(self) -> Span | None:
        """The `span`; or None if the errors show, at less cost, that it determines everything."""
        return self.span if self.why_no_errors or self.errors.span else None

    @cached_property
    def held_out(self) -> HeldOut:
        return HeldOut(self.data, self.method.frozen(self.fit).fitter())

    @cached_property
    def open_direction(self) -> Fit | None:
        return open_direction(self.data)

    @property
    def edf(self) -> float | None:
        fit = self.fit
        return fit.edf or fit.most_edf or (None if fit.coef is None else float(self.span.rank))

    @property
    def scale_is_held_out(self) -> bool:
        """Whether the fit can follow so many rows that its own residuals understate the noise."""
        fit = self.fit
        flexible = fit.coef is None or 2 * len(fit.coef) >= len(self.data.y) > 4
        return flexible and not (fit.classical or fit.rows)

    @cached_property
    def verdict(self) -> Verdict:
        data = self.data
        residuals = evened = data.y - self.fitted
        if data.weights is not None and not self.fit.rows:  # a light row may be a noisy one
            evened = residuals * data.weights ** (weight_power(residuals, data) / 2)
        rows = self.fit, data.y, evened, data.frequencies
        if self.fit.classical:
            verdict, df = (
                judge_least_squares(*rows, self.span.rank),
                data.frequencies.sum() - self.span.rank,
            )
            return replace(verdict, scale=verdict.scale and sqrt(data.mass @ residuals**2 / df))
        scale = MAD_TO_SD * self.held_out.half_width(0.5) if self.scale_is_held_out else None
        return judge(*rows, self.fit.most_edf or 1 + data.X.shape[1], scale)

    @property
    def _clearly_noisy(self) -> bool:
        """Least squares shows that it is not exact without the quantiles of the `verdict`."""
        y = self.data.y
        return self.fit.classical and np.abs(y - self.fitted).mean() > 1e-4 * np.abs(y).max()

    @property
    def lacks_scores(self) -> str:
        """Why this kind of fit has no standard errors; empty if it has."""
        name = self.method.name
        if self.fit.coef is None:
            return (
                f"This {name} fit is not linear, so it has no coefficients to test and no interval "
                "for the mean. predict(interval='prediction') uses held-out residuals."
            )
        if not self.method.is_native:
            return f"The method {name!r} has no standard errors here; bootstrap() gives its spread."
        if self.fit.quantile != 0.5:
            return "A fit to a quantile has no standard errors here; bootstrap() gives its spread."
        return ""

    @property
    def why_no_errors(self) -> str:
        if self.lacks_scores:
            return self.lacks_scores
        n, p = self.data.X.shape
        if not self.fit.scores and p >= n and self.verdict.scale and self.span.rank >= n:
            return SATURATED  # as the default fit would say, at many times the cost
        return self.errors.scores.reason

    @cached_property
    def errors(self) -> Errors:
        """A method without scores of its own is judged against the default fit."""
        if self.lacks_scores:
            raise ValueError(self.lacks_scores)
        with elapsed("Standard errors"):
            reference = self.fit if self.fit.scores else fit_rows(self.data)
            assert reference.scores
            scores = reference.scores()
        if reference.scale == 0 or not (self._clearly_noisy or self.verdict.scale):
            scores = replace(scores, reason=EXACT, df=np.nan)
        return Errors(self.fit, scores, self.data, self.vcov)
