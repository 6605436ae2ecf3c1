"""Performance measures: of single fits, and over replications with their Monte Carlo errors."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from robustreg.data.model import ModelData
from robustreg.estimators.methods import Method
from robustreg.fits import Fit
from robustreg.inference.analysis import Analysis
from robustreg.numerics.arrays import Array
from robustreg.report.tables import format_value
from robustreg.report.wording import suggestion
from robustreg.simulation.designs.base import Draw
from robustreg.simulation.rows import Rows
from robustreg.simulation.seeds import is_ours

# In the order of the tables' columns.
PER_FIT = ("mse", "mae", "bias", "intercept_mse", "rmse", "coverage", "interval_width")
BOOKKEEPING = ("failed", "converged", "n_iter", "time", "message")
COUNTS = ("replications", "failures", "not_converged")
_BUILT_IN = (*PER_FIT, "empirical_se", "failure_rate", "time")
_NAMED = (*_BUILT_IN, "summed_mse")  # not reserved: a measure of the user's may take its place
RESERVED = frozenset(
    [*_BUILT_IN, *BOOKKEEPING, *COUNTS, *(f"{name}_se" for name in _BUILT_IN)]
    + ["replication", "method", "error", "covered", "term", "pairs", "pmse", "difference"]
)


@dataclass(frozen=True)
class Measures:
    """What to measure beyond what is always recorded."""

    custom: dict[str, Callable[[Draw, Fit], float]]
    level: float | None  # of the intervals of our own linear methods; None computes none

    @classmethod
    def parse(cls, given: Any, level: float) -> "Measures":
        """From None, a name, a function, a list of those, or a mapping from names to them."""
        if isinstance(given, str) or callable(given):
            given = [given]
        pairs = (
            list(given.items())
            if isinstance(given, Mapping)
            else [(getattr(one, "__name__", str(one)), one) for one in given or ()]
        )
        custom: dict[str, Callable[[Draw, Fit], float]] = {}
        for name, measure in pairs:
            if not callable(measure):
                if measure not in _NAMED:
                    raise ValueError(
                        f"Unknown measure {measure!r}.{suggestion(measure, _NAMED)} A measure "
                        f"is a function of (draw, fit) or one of {', '.join(_NAMED)}."
                    )
            elif name in RESERVED or name in custom:
                raise ValueError(f"The name {name!r} is taken; pass a dict from names to measures.")
            else:
                custom[str(name)] = measure
        return cls(custom, level if any(one == "coverage" for _, one in pairs) else None)

    def bounds(self, fit: Fit, draw: Draw, data: ModelData, method: Method) -> Array | None:
        """Lower and upper limits, 2 x (p + 1), intercept first; None if the method has none."""
        if fit.lower is None and fit.upper is None:
            if self.level is None or draw.coef is None or not is_ours(method.model):
                return None
            analysis = Analysis(data, method, fit)
            if analysis.why_no_errors:
                return None
            table = analysis.errors.table(np.eye(len(draw.coef) + 1), self.level)
            return np.array([table["lower"], table["upper"]])
        p = draw.X.shape[1]
        limits = [np.ravel(() if side is None else side) for side in (fit.lower, fit.upper)]
        if len(limits[0]) != len(limits[1]) or len(limits[0]) not in (p, p + 1):
            raise ValueError(
                f"lower and upper must each hold {p} limits, or the intercept's first."
            )
        bounds = np.full((2, p + 1), np.nan)
        bounds[:, -len(limits[0]) :] = limits
        return bounds


def estimation_errors(estimates: Array, truth: Array, bounds: dict[int, Array]) -> Rows:
    """Measures of each row of estimates (intercept first), given limits for some of the rows."""
    error = estimates - truth
    if np.isnan(error).all():
        return {}
    slopes = error[:, 1:]
    with np.errstate(over="ignore", invalid="ignore"):
        rows = {
            "error": error,
            "mse": np.square(slopes).mean(axis=1),
            "mae": np.abs(slopes).mean(axis=1),
            "bias": slopes.mean(axis=1),
            "intercept_mse": np.square(error[:, 0]),
        }
    if bounds:
        at = list(bounds)
        lower, upper = np.stack(list(bounds.values()), axis=1)
        covered, width = np.full(error.shape, np.nan), np.full(len(error), np.nan)
        covered[at] = (lower <= truth[at]) & (truth[at] <= upper)  # a NaN limit covers nothing
        covered[np.array(at)[np.isnan(lower[:, 0])], 0] = np.nan
        covered[np.isnan(truth)] = np.nan
        width[at] = (upper - lower)[:, 1:].mean(axis=1)
        rows |= {
            "covered": covered,
            "coverage": covered[:, 1:].mean(axis=1),
            "interval_width": width,
        }
    return rows


def mean_and_se(values: Array) -> tuple[Array, Array]:
    """Means over the first axis, leaving out NaN, and their Monte Carlo standard errors."""
    known = ~np.isnan(values)
    count = known.sum(axis=0)
    with np.errstate(all="ignore"):
        mean = np.where(known, values, 0).sum(axis=0) / count
        squares = np.where(known, np.square(values - mean), 0).sum(axis=0)
        return mean, np.where(count > 1, np.sqrt(squares / (count * (count - 1))), np.nan)


def empirical_se(errors: Array) -> tuple[Array, Array]:
    """Root of the variance over the first axis, averaged over the last, and its standard error.

    The delta method uses the observed fourth moments: the usual formula, SD / sqrt(2 (R - 1)),
    assumes normal estimates and is too small for the heavy tails that outliers cause.
    """
    known = ~np.isnan(errors)
    count = known.sum(axis=0)
    with np.errstate(all="ignore"):
        centred = errors - np.where(known, errors, 0).sum(axis=0) / count
        squares = np.einsum("...j,...j->...", centred, centred) / errors.shape[-1]
        variance, se = mean_and_se(squares * (count / (count - 1))[..., 0])
        sd = np.sqrt(variance)
        return sd, np.where(sd == 0, 0, se / (2 * sd))


def paired(first: Array, second: Array) -> dict[str, Any]:
    """Compare two methods on the replications, along the first axis, in which both have a value.

    The standard error of PMSE = 100 (1 - mean(first) / mean(second)) is by the delta method.
    """
    missing = np.isnan(first) | np.isnan(second)
    first, second = np.where(missing, np.nan, first), np.where(missing, np.nan, second)
    with np.errstate(all="ignore"):
        difference, difference_se = mean_and_se(first - second)
        base = mean_and_se(second)[0]
        ratio = mean_and_se(first)[0] / base
        ratio_se = mean_and_se(first - ratio * second)[1] / np.abs(base)
    return {
        "difference": difference,
        "difference_se": difference_se,
        "pmse": 100 * (1 - ratio),
        "pmse_se": 100 * ratio_se,
        "pairs": (~missing).sum(axis=0),
    }


def plus_minus(mean: float, se: float, digits: int) -> str:
    """The text "mean ± SE", with the SE to two significant digits; blank without a mean."""
    if pd.isna(mean) or pd.isna(se):
        return format_value(mean, digits)
    return f"{format_value(mean, digits)} ± {format_value(se, 2)}"
