"""What the default fit did to the rows beyond flagging them, in words."""

import numpy as np

from robustreg.fits import ErrorModel
from robustreg.report.tables import format_value
from robustreg.results.estimates import Estimates
from robustreg.robust.constants import RAMP


def _variance_function(noise: ErrorModel, names: list[str]) -> str:
    parts = []
    if noise.driver is not None:
        parts.append(f"changes with {'the fit' if noise.driver < 0 else names[noise.driver]}")
    if noise.by_level:
        parts.append("differs between levels")
    if noise.weight_power is not None:
        power = round(noise.weight_power, 2)
        parts.append(f"goes as 1 / weight^{power:.2f}" if power else "is the same at every weight")
    return "; ".join(parts)


def weighting_facts(result: Estimates) -> dict[str, str]:
    """The variance function, the errors' tails, the precision weights and the cutoff."""
    noise, facts = result.fit.noise, {}
    if noise is None or result.exact:
        return {}
    names = list(result.frame.names)
    for block in result.data.smooths:
        names[block.columns.start] = block.label
    if variance := _variance_function(noise, names):
        facts["Error variance"] = variance
    tails = ["heavy, so large residuals weigh less"] * noise.heavy
    if abs(noise.stretch) > 1:
        side = "upper" if noise.stretch > 0 else "lower"
        tails.append(
            f"the {side} one is long, so its scores are divided by {abs(noise.stretch):.3g}"
        )
    if noise.shift:
        tails.append(f"the intercept is moved by {format_value(noise.shift)} to the errors' mean")
    if tails:
        facts["Tails"] = "; ".join(tails)
    if noise.power < 1:
        kept = f"cut to the power {noise.power:.2f}" if noise.power else "not used"
        facts["Estimated precisions"] = f"{kept}, as they move the slopes beyond noise"
    low, high = np.percentile(result.precision[~result.flags], [0, 100])
    if high > low:
        facts["Precision weights"] = f"{low:.2g} to {high:.2g}"
    if result.flags.any():
        lowered = ", lowered as a group adjoins the others" * (noise.lowered < 1)
        facts["Outlier cutoff"] = f"studentised residuals beyond {noise.cutoff:.3g}{lowered}"
        if raised := np.count_nonzero(np.abs(noise.scores) == (1 + RAMP) * noise.cutoff):
            facts["Outlier cutoff"] += f"; {raised:,} flagged with their group, not alone"
    return facts
