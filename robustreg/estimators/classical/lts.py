"""Least trimmed squares, as robustbase::ltsReg defines it."""

from functools import partial

import numpy as np
from scipy.special import ndtri

from robustreg.data.model import ModelData
from robustreg.estimators.base import Regressor
from robustreg.estimators.classical import m_estimates
from robustreg.estimators.classical.design import Design, least_distinct
from robustreg.estimators.parameters import BOOLEAN, number
from robustreg.fits import Fit, Fitter, RowWeights, Scores
from robustreg.numerics.arrays import Array
from robustreg.robust.subsets import RIDGE, concentrate

_CUT = float(ndtri(0.9875))  # scales within which ltsReg keeps a row for the refit
_ROUNDS = ((0, 250), (1, 60), (2, 20), (50, 4))  # concentration steps, and the fits that go on
_BORDER = 20  # rows on either side of the cut that are tried in an exchange

# ltsReg's small-sample factors are 1 / (1 - a / n^b), fitted to simulations at the coverages 0.5
# and 0.875. With one slope, these are log(a) and b. With p slopes, a / n^b is the power of n that
# equals c / p^d at n = 3 p^2 and at n = 5 p^2, and these are c and d for each.
_ONE_SLOPE = ((0.630869218, 0.650789250), (0.565065391, 1.030441990))
_MORE_SLOPES = (
    ((0.746945887, 0.562649372), (0.535478049, 0.543323462)),
    ((0.458580154, 1.122360711), (0.267178168, 1.102247878)),
)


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


def _squares_after(
    Z: Array, y: Array, f: Array, squares: Array, share: float, steps: int, unit: float
) -> Array:
    """Concentration steps on each row of `squares`, in place; returns the objectives."""
    rows = np.ascontiguousarray(np.column_stack([Z.T, (y / unit).clip(-1e100, 1e100)]))
    return concentrate(rows, f, squares, share, RIDGE, True, steps)


def _candidates(design: Design, share: float) -> Array:
    """Squared residuals, up to a factor, of the best minima that concentration steps reach."""
    sample, unit = design.sample, design.spread
    squares = ((sample.y - design.starts() @ sample.Z) / unit).clip(-1e100, 1e100) ** 2
    for steps, count in _ROUNDS:
        objectives = _squares_after(sample.Z, sample.y, sample.f, squares, share, steps, unit)
        squares = squares[least_distinct(objectives, count, 1e-9)]
    if sample.y is design.y:
        return squares
    roots = [np.sqrt(_least_rows(each, sample.f, share * design.count)) for each in squares]
    fits = [np.linalg.lstsq((sample.Z * root).T, sample.y * root)[0] for root in roots]
    squares = (design.residuals(np.array(fits)) / unit).clip(-1e100, 1e100) ** 2
    objectives = _squares_after(design.Z, design.y, design.f, squares, share, 3, unit)
    squares = squares[least_distinct(objectives, 1, 0.0)]
    _squares_after(design.Z, design.y, design.f, squares, share, 200, unit)
    return squares


def _refit(design: Design, kept: Array) -> Array:
    coef = design.least_squares(design.y, kept)
    return coef + design.least_squares(design.residuals(coef), kept)


def _exchange(design: Design, kept: Array) -> tuple[float, Array, Array]:
    """Swap a kept row for another while that lowers the sum of squares.

    Concentration stops at many subsets that one swap improves. Returns the sum, the coefficients
    and how often each row is kept.
    """
    Z, f = design.Z, design.f
    for _ in range(100):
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
        if change.min(initial=0.0) >= -1e-9 * total - design.noise**2:
            break
        out, into = np.unravel_index(change.argmin(), change.shape)
        kept = kept.copy()
        kept[i[out, 0]] -= 1
        kept[j[into]] += 1
    return total, coef, kept


def _scores(design: Design, coef: Array) -> Scores:
    """Those of the efficient fit that starts here, as LTS's own are far from their limit."""
    scale = m_estimates.m_scale(design, coef)
    return m_estimates.m_step(design, coef, scale, m_estimates.EFFICIENT).scores()


def _fit_lts(coverage: float, reweight: bool, data: ModelData) -> Fit:
    design = Design(data, resistant=True)
    n, q, f = design.count, len(design.Z), design.f
    if design.df <= 0 or not q:
        return m_estimates.solve_m(data).fit()
    half = (n + q + 1) // 2
    size = min(np.floor(2 * half - n + 2 * (n - half) * coverage + 1e-9), n)
    subsets = [_least_rows(squares, f, size) for squares in _candidates(design, size / n)]
    objective, raw, kept = min((_exchange(design, each) for each in subsets), key=lambda x: x[0])
    scale = np.sqrt(objective / size) * _normal_factor(size / n)
    scale *= _small_sample_factor(n, q - 1, coverage)
    coef = raw
    if reweight:
        kept = f * (np.abs(design.residuals(raw)) <= _CUT * max(scale, design.noise))
        coef = _refit(design, kept)
        squares = np.where(kept > 0, design.residuals(coef), 0) ** 2
        scale = np.sqrt(kept @ squares / max(kept.sum() - q, 1)) * _normal_factor(kept.sum() / n)
    fit = design.restore(coef, objective=objective, scale=float(scale * (scale > design.noise)))
    sizes = np.abs(m_estimates.precise_residuals(data, fit)) / max(scale, design.noise)
    weights = (sizes <= _CUT).astype(np.float64)  # for the rows that the fit did not see
    if fit.scale:
        weights[data.frequencies > 0] = kept / f
    fit.rows = RowWeights(weights, sizes > m_estimates.FLAGGED)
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
        1 for the rows that were fitted; whether a row lies over 3 scales from the fit.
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
