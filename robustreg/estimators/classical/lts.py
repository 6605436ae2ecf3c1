"""Least trimmed squares, as robustbase::ltsReg defines it."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from scipy.special import ndtri

from robustreg.data.model import ModelData
from robustreg.estimators.base import Regressor
from robustreg.estimators.classical import m_estimates
from robustreg.estimators.classical.design import Design, Sample, least_distinct
from robustreg.estimators.parameters import BOOLEAN, number
from robustreg.fits import Fit, Fitter, Scores
from robustreg.numerics.arrays import Array
from robustreg.robust.subsets import concentrate

_CUT = float(ndtri(0.9875))  # scales within which ltsReg keeps a row for the refit
# The rounds of a search: concentration steps, and the fits that go on.
_QUICK, _THOROUGH = ((0, 250), (1, 60), (2, 20), (50, 20)), ((2, 50), (50, 50))
_FINAL = ((3, 6), (8, 2), (200, 2))  # on all rows, after a search on a sample
_FEW = 6  # coefficients, up to which the quick search is enough
_MOST_SWAPS = 100
_BORDER = 20  # rows on either side of the cut that are tried in an exchange

# ltsReg's small-sample factors are 1 / (1 - a / n^b), fitted to simulations at the coverages 0.5
# and 0.875. With one slope, these are log(a) and b. With p slopes, a / n^b is the power of n that
# equals c / p^d at n = 3 p^2 and at n = 5 p^2, and these are c and d for each.
_ONE_SLOPE = ((0.630869218, 0.650789250), (0.565065391, 1.030441990))
_MORE_SLOPES = (
    ((0.746945887, 0.562649372), (0.535478049, 0.543323462)),
    ((0.458580154, 1.122360711), (0.267178168, 1.102247878)),
)


Rounds = tuple[tuple[int, int], ...]


@dataclass(order=True)
class Subset:
    """A sum of squares, its coefficients, and how often each row enters it."""

    objective: float
    coef: Array = field(compare=False)
    kept: Array = field(compare=False)


def _small_sample_factor(n: float, p: int, coverage: float) -> float:
    if p <= 1:
        shortfalls = [np.exp(log_a) / n**b for log_a, b in _ONE_SLOPE]
    else:
        place = np.log(n / (3 * p * p)) / np.log(5 / 3)
        ends = [[c / p**d for c, d in pair] for pair in _MORE_SLOPES]
        shortfalls = [first * (second / first) ** place for first, second in ends]
    return 1 / max(1 - float(np.interp(coverage, [0.5, 0.875, 1], [*shortfalls, 0])), 0.1)


def _normal_factor(share: float) -> float:
    """A normal SD over the root mean square of the central `share` of its values."""
    edge = ndtri((1 + min(share, 1 - 1e-15)) / 2)
    return float(1 - np.sqrt(2 / np.pi) * edge * np.exp(-(edge**2) / 2) / share) ** -0.5


def _least_rows(squares: Array, f: Array, size: float) -> Array:
    """How often each row is among the `size` least squares."""
    order, kept = squares.argsort(), np.empty(len(f))
    kept[order] = np.clip(size - f[order].cumsum() + f[order], 0, f[order])
    return kept


def _concentrated(
    rows: Design | Sample, fits: Array, share: float, rounds: Rounds, unit: float
) -> tuple[Array, Array]:
    """The objectives and squared residuals, in the `unit`, of the fits that last, best first."""
    table = np.column_stack([rows.Z.T, (rows.y / unit).clip(-1e100, 1e100)])
    table = np.ascontiguousarray(table)
    squares = ((rows.y - fits @ rows.Z) / unit).clip(-1e100, 1e100) ** 2
    for steps, count in rounds:
        objectives = concentrate(
            table, rows.f, squares, share, np.zeros(table.shape[1]), True, steps
        )
        best = objectives.argsort()[:count]
        objectives, squares = objectives[best], squares[best]
    return objectives, squares


def _nearby(design: Design, best: list[Subset], starts: Array, reach: float) -> Array:
    """The best fits, moved towards the starts by up to `reach` times a typical residual."""
    centres = np.resize([each.coef for each in best], starts.shape)
    moves, typical = starts - centres, np.sqrt(best[0].objective / best[0].kept.sum())
    lengths = np.median(np.abs(moves @ design.sample.Z), axis=1) + design.floor
    return (
        centres + moves * (reach * typical * np.geomspace(0.2, 1, len(starts)) / lengths)[:, None]
    )


def _search(design: Design, size: float) -> Subset:
    """Concentration from random starts; then, where there are many minima, from near the best."""
    starts, sample = design.starts(), design.sample
    concentrated = partial(_concentrated, share=size / design.count, unit=design.spread)

    def minima(fits: Array, rounds: Rounds, count: int) -> list[Subset]:
        objectives, squares = concentrated(design, fits, rounds=rounds)
        best = squares[least_distinct(objectives, count, 1e-9)]
        return sorted(_exchange(design, _least_rows(each, design.f, size)) for each in best)

    if sample.y is not design.y:
        objectives, squares = concentrated(sample, starts, rounds=_QUICK)
        best = squares[least_distinct(objectives, 4, 1e-9)]
        roots = np.sqrt([_least_rows(each, sample.f, size) for each in best])
        fits = np.array([np.linalg.lstsq((sample.Z * u).T, sample.y * u)[0] for u in roots])
        found = minima(fits, _FINAL, 1)
        return min(found + minima(_nearby(design, found, starts[:12], 1.0), _FINAL, 1))
    if len(design.Z) <= _FEW:
        return minima(starts, _QUICK, 4)[0]
    found = minima(starts, _THOROUGH, 8)
    for some in (starts[0::5], starts[1::5], starts[2::5]):
        found = sorted(found + minima(_nearby(design, found[:4], some, 5.0), _THOROUGH, 4))
    return found[0]


def _refit(design: Design, kept: Array) -> Array:
    coef = design.least_squares(design.y, kept)
    return coef + design.least_squares(design.residuals(coef), kept)


def _exchange(design: Design, kept: Array) -> Subset:
    """Swap a kept row for another while that lowers the sum of squares.

    Concentration stops at many subsets that one swap improves.
    """
    Z, f = design.Z, design.f
    for swaps in range(_MOST_SWAPS + 1):
        solved = np.linalg.inv(design.gram(kept)) @ Z
        coef = solved @ (kept * design.y)
        coef += solved @ (kept * design.residuals(coef))
        r, h = design.residuals(coef).clip(-1e150, 1e150), np.einsum("ji,ji->i", solved, Z)
        total, stay = float(kept @ r**2), np.maximum(1 - h, 1e-6)
        leaving, entering = np.flatnonzero(kept >= 1), np.flatnonzero(f - kept >= 1)
        i = leaving[(r**2 / stay)[leaving].argsort()[-_BORDER:]][:, None]
        j = entering[(r**2 / (1 + h))[entering].argsort()[:_BORDER]]
        cross = solved[:, i[:, 0]].T @ Z[:, j]
        change = r[j] ** 2 * stay[i] - r[i] ** 2 * (1 + h[j]) + 2 * r[i] * r[j] * cross
        change /= stay[i] * (1 + h[j]) + cross**2
        if swaps == _MOST_SWAPS or change.min(initial=0.0) >= -1e-9 * total - design.noise**2:
            break
        out, into = np.unravel_index(change.argmin(), change.shape)
        kept = kept.copy()
        kept[i[out, 0]] -= 1
        kept[j[into]] += 1
    return Subset(total, coef, kept)


def _scores(design: Design, coef: Array) -> Scores:
    """Those of the efficient fit that starts here, as LTS's own are far from their limit."""
    scale = m_estimates.m_scale(design, coef)
    return m_estimates.m_step(design, coef, scale, m_estimates.EFFICIENT).scores()


def _fit_lts(coverage: float, reweight: bool, data: ModelData) -> Fit:
    design = Design(data, resistant=True)
    n, q, f = design.count, len(design.Z), design.f
    half = (n + q + 1) // 2
    size = min(np.floor(2 * half - n + 2 * (n - half) * coverage + 1e-9), n)
    if design.is_trivial:
        fit, squares = m_estimates.solve_m(data).fit(), design.residuals(design.plain_fit) ** 2
        return replace(fit, objective=float(_least_rows(squares, f, size) @ squares))
    best = _search(design, size)
    objective, raw, kept = best.objective, best.coef, best.kept
    scale = np.sqrt(objective / size) * _normal_factor(size / n)
    scale *= _small_sample_factor(n, q - 1, coverage)
    coef = raw
    if reweight:
        kept = f * (np.abs(design.residuals(raw)) <= _CUT * max(scale, design.noise))
        coef = _refit(design, kept)
        squares = np.where(kept > 0, design.residuals(coef), 0) ** 2
        scale = np.sqrt(kept @ squares / max(kept.sum() - q, 1)) * _normal_factor(kept.sum() / n)
    fit = design.restore(coef, objective=objective, scale=float(scale * (scale > design.noise)))
    residuals = m_estimates.precise_residuals(data, fit)
    sizes = np.abs(residuals) / max(scale, design.noise)
    weights = (sizes <= _CUT).astype(np.float64)  # for the rows that the fit did not see
    if fit.scale:
        weights[data.frequencies > 0] = kept / f
    fit.rows = m_estimates.flagged(design, residuals, weights)
    fit.scores = partial(_scores, design, raw)
    return fit


class LTS(Regressor):
    """Least trimmed squares: minimise the sum of the h smallest squared residuals.

    It resists up to half of the rows, wherever they lie, but is far less efficient than `MM`. The
    search is the same in every call. Standard errors are those of the MM fit that starts from it,
    widened by the distance between the two.

    Parameters
    ----------
    coverage : float, default=0.5
        ltsReg's `alpha`. h runs from (n + p + 2) // 2 at 0.5, with p slopes, to n at 1.
    reweight : bool, default=False
        Refit by least squares on the rows within 2.24 scales. That gives ltsReg's `coefficients`,
        and False its `raw.coefficients`.

    Attributes
    ----------
    coef_, intercept_, scale_
    objective_ : float
        The trimmed sum of squares, before any reweighting.
    weights_, outliers_
        1 for the rows that were fitted; whether a row's studentised residual flags it.
    """

    _rules = {
        "coverage": number("a number from 0.5 to 1", lambda v: 0.5 <= v <= 1),
        "reweight": BOOLEAN,
    }
    honours = m_estimates.M.honours

    def __init__(self, coverage: float = 0.5, reweight: bool = False) -> None:
        self.coverage, self.reweight = coverage, reweight

    def _fitter(self) -> Fitter:
        return partial(_fit_lts, self.coverage, self.reweight)
