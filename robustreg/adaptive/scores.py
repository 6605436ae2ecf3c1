"""What the errors of the default fit follow from: its scores, bread and noise."""

from dataclasses import dataclass
from functools import cached_property, partial
from math import exp, hypot, sqrt

import numpy as np
from scipy.special import expit, stdtrit

from robustreg.adaptive.averaging import ModelAverage
from robustreg.adaptive.search import free_penalty
from robustreg.adaptive.steps import Solution
from robustreg.fits import Scores
from robustreg.numerics.arrays import Array, Indices, Mask
from robustreg.numerics.linalg import covariance, triangle
from robustreg.numerics.weighted import quantile
from robustreg.robust import constants as c
from robustreg.robust.subsets import squared_lengths, whitener

SATURATED = (
    "The rows that fit the model are too few to determine its coefficients and the error variance, "
    "so coefficients and means have no honest intervals."
)


def _variances(
    solution: Solution, basis: Array, residuals: Array, df: float
) -> tuple[Array, Array]:
    """Those of the rows' scores; and the part of them that is owed to choosing the weights.

    A row's squared score is noisy, so it is drawn towards what the variance function predicts.
    """
    w, weights, robustness = solution.w, solution.weights, solution.judged.robustness
    count, rank, k = float(w @ robustness), basis.shape[1], solution.layout.n_levels
    leverage = np.minimum(weights * np.einsum("ij,ij->i", basis, basis), 1.0)
    F = solution.layout.D[:, :k].copy()
    T = whitener(F, w * weights, free_penalty(solution.layout, k))
    rarity = np.minimum(weights * squared_lengths(F, T), leverage) * (k > 1)
    own = (weights * residuals / solution.slope) ** 2
    shape = (solution.precision * solution.ratios) ** 2
    modelled = robustness * shape * (w @ (own / shape)) / df
    # A remote row draws the fit to itself, so its left-out error speaks for it, as in HC3.
    remote = (leverage - rarity - 2 * rank / count).clip(0, 0.8)
    own = own / (1 - remote) ** 2 + leverage * modelled
    share = 1 / (1 + c.FEW_ROWS / count + c.LEVEL_ROWS * rarity)
    meat = share * own + (1 - share) * modelled * solution.soft * count / (
        (w * robustness) @ solution.soft
    )
    # A row near the cutoff may or may not belong, which moves the fit by its deletion effect.
    deletion = solution.precision * solution.soft * residuals / (1 - leverage.clip(0, 0.8))
    chosen = _doubt(solution) * deletion**2
    # In a small level, a row far short of the cutoff may be wild, and no other row can tell. Where
    # most rows are in such levels, that averages out.
    alone = np.minimum(2 * rarity, 1) ** 2
    alone *= (1 - w @ alone / w.sum()) ** 2
    chosen += alone * modelled * np.interp(np.abs(solution.judged.scores), *c.WILD)
    # Weights that were estimated from these errors make them look smaller than they are.
    softness = 1 - (w * robustness) @ solution.soft / count
    modelling = (
        c.FUNCTION_ROWS * solution.power if solution.found and solution.found.function else 0
    )
    chosen += (meat + chosen) * (2 * softness * rank + modelling) / count
    return meat + chosen, chosen


def _meat(basis: Array, variances: Array) -> Array:
    return covariance(basis, variances + 1e-300) * variances.sum()


def _widened(solution: Solution, chosen: Array, V: Array) -> Array:
    """A covariance from the residuals of dependent rows, with what the weights cost beyond it.

    Such rows seldom prove a variance function, so soft weights stand in for it. The scores then
    have less than their mean slope along the directions of the noisy rows.
    """
    basis, w = solution.layout.D[:, :-1] @ solution.average.fit.root(), solution.w
    if solution.slope < 1:
        slopes = (1 - 2 * solution.power * (1 - solution.soft)) / solution.slope
        u = w * solution.weights
        values, axes = np.linalg.eigh((basis.T * (u * slopes)) @ basis)
        chance = sqrt(np.average((slopes - 1) ** 2, weights=u) * len(V) / solution.distinct)
        inverse = axes / (values + chance).clip(c.LEAST_SLOPE, 1) @ axes.T
        V = inverse @ V @ inverse
    return V + _meat(basis, w * chosen)


def _doubt(solution: Solution) -> Array:
    """The variance of each row's indicator of belonging."""
    judged = solution.judged
    chance = expit((1 - np.abs(judged.scores) / judged.law.cutoff) / c.RAMP)
    return chance * (1 - chance) * ~judged.grouped


def _rivals(solution: Solution, basis: Array) -> list[Array]:
    """Moves to the least-squares planes of rival splits, times the roots of their probabilities."""
    if solution.found is None:
        return []
    best, criterion, D = solution.found.best, solution.found.criterion, solution.layout.D
    odds = {
        split: exp(min(best.cost - split.cost, 0) / c.TEMPER) for split in criterion.found.values()
    }
    total, penalty = sum(odds.values()), free_penalty(solution.layout, D.shape[1])

    def plane(kept: Array) -> Array:
        T = whitener(D, kept * solution.precision, penalty)
        return (solution.w * solution.weights * (D @ (T[-1] / T[-1, -1]))) @ basis

    rivals = [split for split in odds if split is not best and odds[split] > 0.01 * total]
    centre = plane(best.kept) if rivals else 0.0
    # A group moves the plane by many SEs or not at all, so its variance would understate the risk.
    chances = [odds[s] / total * (1 + (np.sum(s.grouped != best.grouped) > 1)) for s in rivals]
    return [sqrt(p) * (plane(each.kept) - centre) for p, each in zip(chances, rivals, strict=True)]


def _level_bias(solution: Solution, residuals: Array) -> float:
    """How far the plane may lie from the errors' mean, beyond the variance of its scores.

    Soft weights lean to the mode. If the errors are skewed, the rows flagged on the long side may
    belong, and the sample may lack the tail's end. Rows that crowd the cutoff err together.
    """
    w = solution.w * solution.precision
    u = w * solution.judged.robustness
    mass, mean = u.sum(), float(u @ residuals / u.sum())
    sd = sqrt(u @ (residuals - mean) ** 2 / mass) + 1e-300
    third = float(u @ ((residuals - mean) / sd) ** 3 / mass)
    se = sd / sqrt(solution.w @ solution.judged.robustness)
    lost = float((w - u) @ residuals.clip(-10 * sd, 10 * sd) / mass)
    clear = float(np.interp(third * np.sign(lost), c.SKEWED, (0, 1)))
    tail = clear * min(abs(lost) + se * min(abs(third), 1), c.UNSEEN_TAIL * se)
    return hypot(abs(mean) + tail, 2 * (w * _doubt(solution)) @ residuals / mass)


def _new_errors(errors: Array, w: Array, df: float, level: float) -> tuple[float, float]:
    """Distances below and above the fit that hold this share of errors like these."""
    n = w.sum()
    t, sd = stdtrit(df, (1 + level) / 2), sqrt(w @ errors**2 / n)
    z = (errors - w @ errors / n) / (sd or 1.0)
    skewness, excess = float(w @ z**3 / n), float(w @ z**4 / n - 3)
    if n * (skewness**2 / 6 + max(excess, 0) ** 2 / 24) < 4:  # Jarque and Bera's statistic
        return t * sd, t * sd
    rank = min((1 + level) / 2 * (n + 1) / n, 1.0)
    below, above = (
        max(quantile(side, w, rank), t * sqrt(np.average(side**2, weights=w * (side >= 0))))
        if (side > 0).any()
        else t * sd
        for side in (-errors, errors)
    )
    return below, above


def _reach(
    solution: Solution, df: float, saturated: bool, X: Array, weights: Array | None, level: float
) -> tuple[Array, Array]:
    layout, found, judged = solution.layout, solution.found, solution.judged
    # New responses come from the rows that belong, and from the flagged ends of their tails.
    end = judged.law.cutoff * (c.TAIL if judged.law.lowered == 1 else 1.0)
    inside = (np.abs(judged.scores) <= end) & ~judged.grouped | (judged.robustness >= 0.5)
    variance = np.ones(len(X))
    if weights is not None:
        variance = np.maximum(weights, 1e-300) ** -(found.weight_power if found else 1.0)
    if found and found.function:
        variance = variance * found.function.ratios(layout.arrange(X)) ** 2
    if saturated:
        variance = variance + solution.average.leverages(layout.arrange(X))
    below, above = _new_errors(judged.errors[inside], solution.w[inside], df, level)
    sd = layout.y_unit * np.sqrt(variance)
    return sd * below, sd * above


@dataclass
class _Reshrunk:
    """How the shrunken fit changes if the unshrunken one moves, in the scores' coordinates."""

    solution: Solution

    @cached_property
    def _rows(self) -> tuple[Array, Array, Array]:
        """A few rows and weights with the fit's cross-products, and their responses' moves."""
        solution = self.solution
        u = solution.w * solution.weights
        A = triangle(solution.layout.D, u / u.sum())
        A *= sqrt(len(A))
        return A, np.full(len(A), u.sum() / len(A)), A[:, :-1] @ solution.average.fit.root()

    def __call__(self, move: Array) -> Array:
        solution, layout, (A, u, basis) = self.solution, self.solution.layout, self._rows
        A = np.column_stack([A[:, :-1], A[:, -1] + basis @ move / layout.y_unit])
        average = ModelAverage(A, layout.n_free, u, solution.distinct, solution.inflation)
        return layout.lift(average.theta - solution.average.theta, layout.centre)


def scores_of(solution: Solution, source: Indices, used: Mask) -> Scores:
    """`source` finds each of the caller's rows among the distinct ones."""
    layout, average, w = solution.layout, solution.average, solution.w
    robustness, weights, unit = solution.judged.robustness, solution.weights, layout.y_unit or 1.0
    df = float(w @ robustness - average.rank)
    if saturated := bool(df < 1 or np.count_nonzero(robustness) <= average.rank):
        df = max(robustness.sum() - average.edf, 1.0)
    reach = partial(_reach, solution, df, saturated)
    if saturated or average.exact:
        estimate = layout.coefficients(solution.levelled(average.theta), layout.centre)
        return Scores(layout.centre, estimate, df, reach, SATURATED)
    root, theta = average.fit.root(), solution.levelled(average.unshrunk)
    basis = layout.D[:, :-1] @ root
    residuals = layout.D @ np.append(-average.unshrunk, 1.0)
    variances, chosen = _variances(solution, basis, residuals, df)
    meat, shifts = _meat(basis, w * variances), _rivals(solution, basis)
    if layout.intercept:
        level, u = (w * weights) @ basis, w * robustness * solution.precision
        centred = residuals - (theta[0] - average.unshrunk[0])
        shifts.append(_level_bias(solution, centred) * level)
        if solution.slope < 1:  # the plane's level is then a mean, and no less variable than one
            variance = (u * robustness * solution.precision) @ centred**2 / u.sum() ** 2
            short = variance * (w @ robustness) / df - level @ meat @ level / (level @ level) ** 2
            meat += max(short, 0) * solution.judged.law.skew * np.outer(level, level)
    weights, design = used * weights[source], basis[source]
    design *= np.sqrt(weights)[:, None]
    moves = unit * np.reshape(shifts, (len(shifts), len(meat)))
    return Scores(
        layout.centre, layout.coefficients(theta, layout.centre), df, reach,
        bread=layout.lift(root, layout.centre) / unit,
        design=design,
        residuals=unit * np.sqrt(weights) * residuals[source] / solution.slope,
        weights=weights,
        meat=unit**2 * meat,
        bias=moves.T @ moves,
        posterior=average.posterior(),
        widened=partial(_widened, solution, unit**2 * chosen),
        reshrunk=_Reshrunk(solution),
    )  # fmt: skip
