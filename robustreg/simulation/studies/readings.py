"""Ways to read what Tahir & Ilyas (2025) leave open. None of them is known to be the authors'."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, Self

import numpy as np

from robustreg.data.model import ModelData
from robustreg.estimators.base import Regressor
from robustreg.estimators.heads import warn_if_saturated
from robustreg.estimators.parameters import check_values, one_of
from robustreg.fits import Fit, Fitter
from robustreg.numerics.arrays import Array
from robustreg.numerics.linalg import principal_axes
from robustreg.reduction.bases import make_basis
from robustreg.reduction.fitted import fitted_axes
from robustreg.report.wording import suggestion

SHARE = 0.8


@dataclass(frozen=True)
class Reading:
    """One choice on each open point.

    Attributes
    ----------
    outliers : {"max", "shift"}
        "Magnitude 10" means y + 10 max(y), or y + 10.
    scaling : {"none", "undone", "kept"}
        The three tube SVRs see the raw numbers; or inputs and y of SD 1, as by default in R's
        e1071, with the slopes put back in the data's units; or the slopes stay on the scaled axes.
    components : {"variance", "two", "sd"}
        The fewest with 80% of the variance; two; or the fewest principal components with 80% of the
        sum of the SDs, and both fitted components.
    """

    outliers: str = "max"
    scaling: str = "none"
    components: str = "variance"

    @staticmethod
    def of(given: Any) -> "Reading":
        """From a name, or from a mapping of the choices that differ from the default's."""
        if isinstance(given, Mapping) and given.keys() <= {f.name for f in fields(Reading)}:
            check_values("reading", given, _RULES)
            return Reading(**given)
        if isinstance(given, str) and given in READINGS:
            return READINGS[given]
        raise ValueError(
            f"A reading is one of {', '.join(READINGS)}, or a dict with some of the keys "
            f"{', '.join(_RULES)}; got {given!r}.{suggestion(given, READINGS)}"
        )


_RULES = {
    "outliers": one_of("max", "shift"),
    "scaling": one_of("none", "undone", "kept"),
    "components": one_of("variance", "two", "sd"),
}
READINGS = {
    "unscaled": Reading(),
    "rescaled": Reading(scaling="undone"),
    "scaled_axes": Reading(outliers="shift", scaling="kept"),
    "two_components": Reading(components="two"),
    "sd_share": Reading(components="sd"),
}


@dataclass(repr=False, eq=False)
class AsRead(Regressor):
    """A linear `model` on the columns of X, or on "principal" or "fitted" components of them.

    It is for the choices of a `Reading` that the package's own estimators do not offer.
    """

    model: Any
    reduction: str | None = None
    components: str = "variance"
    scaling: str = "none"

    def _fitter(self) -> Fitter:
        return partial(self._fit, self.model.fitter())

    def _fit(self, fitter: Fitter, data: ModelData) -> Fit:
        w, y = data.mass, data.y
        x_mean = w @ data.X / w.sum() if self.reduction else np.zeros(data.X.shape[1])
        axes = self._axes(data.X - x_mean, y, w)
        Z = (data.X - x_mean) @ axes
        if self.scaling == "none":
            fit = fitter(ModelData(Z, y, w))
            slopes, intercept = fit.coefficients[1:], fit.intercept
        else:
            (z_mean, z_sd), (y_mean, y_sd) = _moments(Z, w), _moments(y, w)
            fit = fitter(ModelData((Z - z_mean) / z_sd, (y - y_mean) / y_sd, w))
            slopes = fit.coefficients[1:] * (y_sd / z_sd if self.scaling == "undone" else 1)
            intercept = y_mean + y_sd * fit.intercept - z_mean @ slopes
        coef = axes @ slopes
        intercept = float(intercept - x_mean @ coef)
        return Fit(coef, intercept, fit.n_iter, fit.converged, saturated=fit.saturated)

    def adopt(self, fit: Fit) -> Self:
        warn_if_saturated(fit)
        return super().adopt(fit)

    def _axes(self, centred: Array, y: Array, w: Array) -> Array:
        if self.reduction is None:
            return np.eye(centred.shape[1])
        if self.reduction == "principal":
            values, axes = principal_axes(centred, w)
        else:
            values, axes = fitted_axes(centred, make_basis(y, w, "poly", 2), w)
        if self.components == "two" or (self.components, self.reduction) == ("sd", "fitted"):
            return axes[:, :2]
        held = np.cumsum(np.sqrt(values) if self.components == "sd" else values)
        return axes[:, : held.searchsorted(SHARE * held[-1]) + 1]


def _moments(values: Array, w: Array) -> tuple[Any, Any]:
    """The mean and the SD, with R's divisor n - 1. A constant is left unscaled."""
    mean = w @ values / w.sum()
    sd = np.sqrt(w @ (values - mean) ** 2 / (w.sum() - 1))
    return mean, np.where(sd > 0, sd, 1.0)
