"""One fit to one data set, and all that follows from it, as arrays."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from robustreg.adaptive.fitting import fit_rows
from robustreg.data.model import ModelData
from robustreg.estimators.base import Regressor
from robustreg.estimators.methods import Method
from robustreg.fits import Fit
from robustreg.inference.errors import Errors
from robustreg.inference.flags import Verdict, judge, judge_least_squares
from robustreg.inference.heldout import HeldOut
from robustreg.numerics.arrays import Array
from robustreg.numerics.scaling import Span
from robustreg.numerics.weighted import MAD_TO_SD
from robustreg.report.progress import elapsed

EXACT = "The fit is exact, so there is no noise to give standard errors or tests."


@dataclass
class Analysis:
    """Results and studies both read a fit through this. Each part is computed on first use."""

    data: ModelData
    method: Method
    fit: Fit

    @cached_property
    def fitted(self) -> Array:
        return self.fit.predict(self.data.X)

    @cached_property
    def span(self) -> Span:
        return Span(self.data.X, self.data.frequencies)

    @cached_property
    def held_out(self) -> HeldOut:
        return HeldOut(self.data, self.method.frozen(self.fit).fitter())

    @property
    def edf(self) -> float | None:
        fit = self.fit
        return fit.edf or fit.most_edf or (None if fit.coef is None else 1.0 + self.span.rank)

    @property
    def scale_is_held_out(self) -> bool:
        """Whether the fit can follow so many rows that its own residuals understate the noise."""
        fit = self.fit
        flexible = fit.coef is None or 2 * len(fit.coef) >= len(self.data.y) > 4
        return flexible and not (fit.classical or fit.rows)

    @cached_property
    def verdict(self) -> Verdict:
        data = self.data
        rows = self.fit, data.y, data.y - self.fitted, data.frequencies
        if self.fit.classical:
            return judge_least_squares(*rows, self.span.rank + 1)
        scale = MAD_TO_SD * self.held_out.half_width(0.5) if self.scale_is_held_out else None
        return judge(*rows, self.fit.most_edf or 1 + data.X.shape[1], scale)

    @property
    def lacks_scores(self) -> str:
        """Why this kind of fit has no standard errors; empty if it has."""
        name = self.method.name
        if self.fit.coef is None:
            return (
                f"This {name} fit is not linear, so it has no coefficients to test and no interval "
                "for the mean. predict(interval='prediction') uses held-out residuals."
            )
        if not isinstance(self.method.model, Regressor):
            return f"The method {name!r} has no standard errors here; bootstrap() gives its spread."
        if self.fit.quantile != 0.5:
            return "A fit to a quantile has no standard errors here; bootstrap() gives its spread."
        return ""

    @property
    def why_no_errors(self) -> str:
        return self.lacks_scores or self.errors.scores.reason

    @cached_property
    def errors(self) -> Errors:
        """A method without scores of its own is judged against the default fit."""
        if self.lacks_scores:
            raise ValueError(self.lacks_scores)
        with elapsed("Standard errors"):
            reference = self.fit if self.fit.scores else fit_rows(self.data)
            assert reference.scores
            scores = reference.scores()
        if not self.verdict.scale or reference.scale == 0:
            scores = replace(scores, reason=EXACT, df=np.nan)
        return Errors(self.fit, scores, self.data)
