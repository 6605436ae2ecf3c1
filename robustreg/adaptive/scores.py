"""What the errors of the default fit follow from: its scores, bread and noise."""

from functools import partial

import numpy as np

from robustreg.adaptive.steps import Solution
from robustreg.adaptive.tails import NewErrors, skewness
from robustreg.fits import Scores
from robustreg.numerics.arrays import Array, Indices, Mask
from robustreg.numerics.weighted import median

SANDWICH_ROWS = 50  # at this many rows, the sandwich and the equal-variance matrix count alike
LEVEL_ROWS = 10  # and likewise within a level of a factor
SATURATED = (
    "The rows that fit the model are too few to determine its coefficients and the error variance, "
    "so coefficients and means have no honest intervals."
)


def _sandwich(solution: Solution, basis: Array, w: Array, df: float) -> tuple[Array, Array]:
    """The unshrunken fit's covariance in orthonormal coordinates, and the rows' score residuals.

    The sandwich is noisy in small samples, so it is drawn towards the matrix for equal variances.
    """
    D, average, precision = solution.layout.D, solution.average, solution.precision
    robustness, soft, weight = (
        solution.robustness,
        solution.soft,
        solution.robustness * solution.soft,
    )
    count, mass, doubt = (float(w @ v) for v in (robustness, weight, robustness * (1 - robustness)))
    leverage = np.minimum(precision * weight * np.einsum("ij,ij->i", basis, basis), 1.0)
    residuals = np.where(robustness > 0, D[:, -1] - D[:, :-1] @ average.unshrunk, 0.0)
    # The mean slope of the score over its mean weight. Rows on the ramp of `robustness` lower it.
    slope = float(w @ (weight * (2 * soft - 1)) / mass)
    slope = max(slope - 10 * doubt / count, 0.7 * slope, 0.2)
    scores = precision * (weight * residuals / slope) ** 2
    # The residuals of a small level say little about its variance.
    levels = basis[:, 1 : 1 + average.free_root.shape[1]]
    rarity = precision * weight * np.einsum("ij,ij->i", levels, levels)
    pooled, share = w @ scores / df, 1 / (1 + SANDWICH_ROWS / count + LEVEL_ROWS * rarity)
    # A remote row draws the fit to itself, so its left-out error speaks for it, as in HC3.
    remote = (leverage - rarity - 2 * average.rank / count).clip(0, 0.8)
    meat = share * (scores / (1 - remote) ** 2 + leverage * pooled * robustness)
    meat += (1 - share) * pooled * weight * count / mass
    cov = (basis.T * (w * precision * meat)) @ basis
    # The score is flatter along directions in which the rows have large errors.
    flatness = w * precision * share * weight * ((2 * soft - 1 - 10 * (1 - robustness)) / slope - 1)
    values, axes = np.linalg.eigh((basis.T * flatness) @ basis)
    bread = (axes / (1 + (values - values.mean()).clip(-0.5, 0.5))) @ axes.T
    cov = bread @ cov @ bread
    cov *= 1 + 2 * (1 - mass / count) * average.rank / count  # soft weights overfit
    # The level of the fit is the mean of the trusted residuals, whatever the soft weights.
    u = w * precision * robustness
    level = average.mass / u.sum() * (u * robustness) @ residuals**2 / df
    cov[0, 0] = max(cov[0, 0], level * (1 + 6 * doubt / count))
    # Rows that crowd around the cut on one side may be on the wrong side of it.
    scale = np.sqrt(u @ residuals**2 / df)
    z = solution.errors / scale
    crowd = w @ (np.sign(z) * ((np.abs(z) > 2.5) & (np.abs(z) < 6))) / count
    cov[0, 0] += average.mass * (crowd * scale) ** 2
    return cov * (1 + abs(crowd)), np.sqrt(precision * weight) * residuals / slope


def _tail_bias(solution: Solution, basis: Array, w: Array, inside: Mask) -> Array:
    """How far the fit would move if the distrusted end of a skewed tail counted in full.

    A small sample shows little of its tail, so there the errors' skewness stands in. But the shift
    is little more than the distrusted rows on that side could cause.
    """
    u, v, errors = w * solution.robustness, w * inside, np.where(inside, solution.errors, 0.0)
    count, mean = u.sum(), v @ errors / v.sum()
    lean, tail = abs(mean - median(errors, v)), abs((w - u) @ errors) / count
    sd = np.sqrt(v @ (errors - mean) ** 2 / v.sum()) + 1e-300
    third, noise = v @ ((errors - mean) / sd) ** 3 / v.sum(), sd / np.sqrt(count)
    shift = skewness(errors, v) * min(tail + lean * 14 / np.sqrt(count + 50), 1.2 * lean)
    clear = np.clip((abs(third) * np.sqrt(count / 6) - 1.3) / 1.2, 0, 1)
    shift = max(shift, 4 * noise * clear * min(abs(third), 1))
    possible = (w - u) @ (np.sign(third) * solution.errors).clip(0, 10 * sd) / count
    shift = min(shift, possible + noise * min(abs(third), 1) * 10 / np.sqrt(count + 50))
    return shift * ((u * solution.soft * np.sqrt(solution.precision)) @ basis)


def _reach(
    solution: Solution,
    new: NewErrors,
    saturated: bool,
    X: Array,
    weights: Array | None,
    level: float,
) -> tuple[Array, Array]:
    D = solution.layout.arrange(X)
    sd = np.full(len(X), solution.layout.y_unit)
    if saturated:
        sd *= np.sqrt(1 + solution.average.leverages(D))
    elif solution.trend is not None:
        sd *= solution.trend.ratios(D)
    below, above = new.reach(level)
    return sd * below, sd * above


def scores_of(solution: Solution, w: Array, source: Indices, used: Mask) -> Scores:
    """`w` counts the distinct rows, and `source` finds each of the caller's rows among them."""
    layout, average, robustness = solution.layout, solution.average, solution.robustness
    df, unit = float(w @ robustness - average.rank), layout.y_unit or 1.0
    if saturated := df < 1 or np.count_nonzero(robustness) <= average.rank:
        df = max(robustness.sum() - average.edf, 1.0)
    new = NewErrors(solution.errors, w, robustness, df)
    reach = partial(_reach, solution, new, bool(saturated))
    if saturated or average.exact:
        estimate = layout.coefficients(solution.theta, layout.centre)
        return Scores(layout.centre, estimate, df, reach, SATURATED)
    basis, root, posterior = average.orthonormal(layout.D)
    u, theta = w * solution.precision * robustness, average.unshrunk.copy()
    theta[0] += u @ (layout.D[:, -1] - layout.D[:, :-1] @ theta) / u.sum()
    meat, residuals = _sandwich(solution, basis, w, df)
    shifts = [_tail_bias(solution, basis, w, new.inside)]
    if solution.doubt is not None:
        shifts.append((u * solution.soft * (layout.D[:, :-1] @ solution.doubt)) @ basis)
    weights = used * (solution.precision * robustness * solution.soft)[source]
    return Scores(
        layout.centre, layout.coefficients(theta, layout.centre), df, reach,
        bread=layout.lift(root, layout.centre) / unit,
        design=basis[source] * np.sqrt(weights)[:, None],
        residuals=unit * residuals[source],
        weights=weights,
        meat=unit**2 * meat,
        bias=unit**2 * sum(np.outer(shift, shift) for shift in shifts),
        posterior=posterior,
    )  # fmt: skip
