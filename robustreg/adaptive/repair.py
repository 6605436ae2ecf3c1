"""The default fit: the row-wise fit, after mending the predictors where the data call for it.

Gaps are always filled. Bad cells are replaced only on clear evidence that the table has errors;
otherwise the result is exactly the row-wise fit. A mended row is noisier than the others, and is
weighted by its precision.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from robustreg.adaptive.repair_rows import Columns, Mended, Mender
from robustreg.data.folds import merge_rows
from robustreg.data.model import ModelData
from robustreg.data.variables import MOST_LEVELS, NUMBER, Variables
from robustreg.fits import Cells, Fit, Fitter, Scores
from robustreg.numerics.arrays import Array, Indices, Mask
from robustreg.numerics.linalg import column_variances, row_blocks, spectrum, svd
from robustreg.numerics.span import Span
from robustreg.numerics.weighted import MAD_TO_SD, evenly, mad, median, scale_about_median
from robustreg.robust.cells import CellModel, fit_cell_model
from robustreg.robust.cells_glance import deserves_a_look
from robustreg.robust.cells_margins import FAR, ROWS_PER_COLUMN, SUSPECT, Margins, log_t
from robustreg.robust.cells_swaps import find_swaps
from robustreg.robust.cells_tails import Candidates, Tails, explains, response_ratios

FEWEST_ROWS = 15  # that can show a cell to be wrong
# The quick look's sample of a long table; of one too wide for a covariance; the worst-fitted rows.
GLANCE_ROWS, WIDE_ROWS, WORST_ROWS = 2000, 400, 20
# Log Bayes factors. Several gross errors need clear evidence; a lone one, mild ones, and any
# among related rows need decisive evidence.
CLEAR, DECISIVE = np.log(5), np.log(100)
# No model of real tails is exact, and its slight misfit adds up over many cells. Errors give more.
GROSS_PER_CELL, MILD_PER_CELL, FEW_CELLS = 0.75, 0.25, 10
MOST_WIDE = 2000  # columns, if they outnumber the rows, past which cells are taken as recorded
RELATED = 0.25  # the share of a column's variance that the others must explain, to mend it alone
LEAST_NOISE = 1e-6  # of the response's spread, which keeps an exact fit's ratios finite
LEAST_PRECISION = 1e-4
RUN = 8  # periods, within which the rows of a series count as related
SLIGHT = 0.2  # SDs
# Swapped cells are sought in so many columns, with so many rows to each, on a sample of cells.
SWAP_COLUMNS, SWAP_ROWS, SWAP_CELLS = 64, 5, 50_000
SWAPPED = (
    "Some ordinary-looking cells seem to be wrong, as the response follows what their rows predict "
    "for them. The standard errors allow for the bias that they leave; cells=False leaves that out."
)


def fit_cells(data: ModelData, fit_rows: Fitter, repair: bool = True, impute: bool = False) -> Fit:
    """With `impute`, the variables may have gaps, and the fit can fill those of new rows."""
    data = data.recorded()
    if not (repair or impute) or not data.X.size:
        return fit_rows(data)
    fit = _fit_cells(data, fit_rows, repair, impute)
    if repair and fit.scores and data.intercept and not data.absorbed:
        fit.scores = partial(_allowing_for_swaps, fit.scores, data, fit.cells)
    return fit


def _fit_cells(data: ModelData, fit_rows: Fitter, repair: bool, impute: bool) -> Fit:
    variables, used = data.variables or Variables.of(data.X), data.frequencies > 0
    columns = Columns.of(variables, used)
    gaps = impute and bool(np.isnan(columns.read(variables)[0]).any())
    fit, width = None if gaps else fit_rows(data), len(columns.variable)
    repair = repair and width > 1 and _can_show_errors(int(used.sum()), width)
    if repair and fit and fit.rows:
        repair = _deserves_a_look(data, variables, columns, fit)
    if fit and not (repair or impute and width):
        return fit

    table = columns.read(variables)[0]
    keys = np.nan_to_num(table, nan=np.inf) if gaps else table
    rows, frequencies = merge_rows(keys, data.y, data.frequencies)
    table, y, repair = table[rows], data.y[rows], repair and _can_show_errors(len(rows), width)
    if not impute:  # a constant column must change nothing
        varies = (table != table[0]).any(axis=0)
        columns, table = columns.only(varies), table[:, varies]
    mender = Mender.of(columns, fit_cell_model(table, y, frequencies), variables[used])
    problem = _Problem(data, variables, rows, fit_rows)
    if repair and (repaired := _fit_repaired(problem, mender, fit)):
        return repaired
    if fit is None:
        mended = mender.mend(data.X, variables)
        return _fit_mended(problem, mender, mended, _Pilot(problem, mender, mended))
    if impute and fit.coef is not None:
        fit.check = partial(mender.check, fit.coef)
    return fit


def _can_show_errors(n: int, width: int) -> bool:
    return n >= FEWEST_ROWS and width <= max(n, MOST_WIDE)


def _sample(
    read: Callable[[Indices], Array], y: Array, w: Array, size: int,
    errors: Callable[[], Array], worst: int = 0,
) -> tuple[Indices, Array]:  # fmt: skip
    """`merge_rows`, but of a long table only about `size` rows, and so many that fit `worst`.

    The later digits of the standardised `errors` draw them, so that order and units do not matter.
    """

    def merged(rows: Indices) -> tuple[Indices, Array]:
        first, sums = merge_rows(read(rows), y[rows], w[rows])
        return rows[first], sums

    if len(rows := np.flatnonzero(w)) > 2 * size:
        sizes = np.abs(errors()[rows])
        digits = 1000 * np.log(sizes + 1e-300)
        drawn = digits - np.floor(digits) < size / len(rows)
        if worst:
            drawn[np.argpartition(sizes, -worst)[-worst:]] = True
        distinct, sums = merged(rows[drawn])
        if size / 2 < len(distinct) < 2 * size:  # or else the errors are tied
            return distinct, sums
    rows, sums = merged(rows)
    few = evenly(len(rows), size) if len(rows) > 2 * size else slice(None)
    return rows[few], sums[few]


def _deserves_a_look(data: ModelData, variables: Variables, columns: Columns, fit: Fit) -> bool:
    """In a long table, a rare error that matters shows among the rows that fit worst."""
    assert fit.rows
    size = GLANCE_ROWS if ROWS_PER_COLUMN * len(columns.variable) <= GLANCE_ROWS else WIDE_ROWS

    def read(rows: Indices) -> Array:
        return columns.read(variables[rows])[0]

    def errors() -> Array:
        return (data.y - fit.mean(data)) / (fit.scale or np.inf)

    rows = _sample(read, data.y, data.frequencies, size, errors, WORST_ROWS)[0]
    if len(rows) < FEWEST_ROWS:
        return False
    return deserves_a_look(read(rows), data.y[rows], fit.rows.weights[rows])


class _Problem(NamedTuple):
    """The data, their distinct `rows` of positive frequency, and the row-wise fit."""

    data: ModelData
    variables: Variables
    rows: Indices
    fit_rows: Fitter


class _Pilot:
    """A fit to mended rows at equal precision.

    `errors` are held out. Their variance is a whole row's `noise`, plus what mending `added`.
    """

    def __init__(self, problem: _Problem, mender: Mender, mended: Mended) -> None:
        data, rows = replace(problem.data, X=mended.X), problem.rows
        fit = problem.fit_rows(data)
        assert fit.coef is not None and fit.rows
        self.outliers = fit.rows.outliers
        self.coef, self.added = fit.coef, mender.added_variance(mended, fit.coef)
        self.ridge = _Ridge(data, fit)
        self.errors = (data.y - fit.mean(data)) / self.ridge.rest
        errors, w = self.errors[rows], np.ones(len(rows))
        least = LEAST_NOISE * (scale_about_median(data.y[rows], w) or 1.0)
        total = max(mad(errors, w), least)
        # Half of the errors lie within 1 / MAD_TO_SD of their own SDs.
        squares = (MAD_TO_SD * errors.clip(-FAR * total, FAR * total)) ** 2
        self.noise = max(median(squares - self.added[rows], w), total**2 / 10)


class _Ridge:
    """The ridge regression that has a fit's row weights and degrees of freedom.

    It stands in for the fit's uncertainty. `rest` is 1 less the leverage of one copy of each row.
    """

    def __init__(self, data: ModelData, fit: Fit) -> None:
        assert fit.rows and fit.edf
        mass = fit.rows.weights * data.mass
        rows, leverages, edf = mass > 0, np.zeros(len(mass)), fit.edf
        Z, w = data.X[rows], mass[rows] / mass.sum()
        for codes in data.absorbed:
            shares = np.bincount(codes[rows], w)
            leverages[rows] += 1 / shares[codes[rows]] - 1
            edf -= np.count_nonzero(shares) - 1
        Z -= Z[0].copy()  # so that a constant column becomes exactly 0
        Z -= w @ Z
        unit = np.abs(Z).max(axis=0)
        unit[unit == 0] = np.inf
        Z /= unit
        sd = np.sqrt(column_variances(Z, w)) + 1e-12
        variances, axes = spectrum(Z / sd, w, mixed_units=False)
        sizes = variances + np.logspace(-8, 3, 45)[:, None]
        nearest = np.abs(1 + (variances / sizes).sum(axis=1) - edf).argmin()
        root = axes / sd[:, None] / np.sqrt(sizes[nearest])
        leverages[rows] += 1 + ((Z @ root) ** 2).sum(axis=1)
        leverages[rows] *= w / np.maximum(data.frequencies[rows], 1)
        self.rest = np.maximum(1 - leverages, 0.02)
        self._root = root / unit[:, None] / np.sqrt(mass.sum())

    def variances(self, moves: sparse.csr_array) -> Array:
        """Those of the fit's change along each row of `moves`, over the error variance."""
        runs = row_blocks(np.broadcast_to(0, (moves.shape[0], self._root.shape[1])))
        parts = ((moves[run] @ self._root).clip(-FAR, FAR) ** 2 for run in runs)
        return np.concatenate([part.sum(axis=1) for part in parts])


def _fit_repaired(problem: _Problem, mender: Mender, row_wise: Fit | None) -> Fit | None:
    """The fit with bad cells replaced; None without clear evidence that this is better."""
    data, variables, model = problem.data, problem.variables, mender.model
    table = mender.columns.read(variables)[0]
    found, counted = mender.columns.candidates(model, variables), np.zeros(len(table), dtype=bool)
    # An odd row may be bad as a whole, so it is no evidence of bad cells.
    counted[problem.rows] = ~(found.bad_rows | found.odd_rows)[problem.rows]
    suspects = (np.abs(found.z) > SUSPECT) & found.wrong.any(axis=1)
    if _rows_suffice(model, found.columns[suspects & counted[found.rows]]):
        return None
    trial = mender.mend(data.X, variables, found, suspects)
    pilot = _Pilot(problem, mender, trial)
    if pilot.outliers[np.intersect1d(found.rows[suspects], problem.rows)].mean() > 0.5:
        return None  # repair does not save these rows, so they are bad as rows
    responses, explained = _ask_response(found, variables, mender, trial, pilot)
    counted[found.rows[~explained]] = False
    recorded = (~np.isnan(table[counted])).sum(axis=0) * (model.margins.trusted < np.inf)
    tails = Tails.of(found, counted[found.rows], recorded, responses)
    whole = found.odd_rows & pilot.outliers  # these must not hide behind a repair
    bad = tails.errors(found, responses) & ((data.frequencies > 0) & ~whole)[found.rows]
    if _rows_suffice(model, found.columns[bad]):
        return None
    shown = bad & counted[found.rows]
    units = _related_rows(data, variables)
    cases = len(np.unique(units[found.rows[shown]] * table.shape[1] + found.columns[shown]))
    share = cases / max(int(shown.sum()), 1)  # related rows are one piece of evidence
    needed = CLEAR if cases > 1 and units.max() == len(units) - 1 else DECISIVE
    wide = table.shape[1] >= len(problem.rows)  # then the response vouches less surely
    margin = max(
        share * tails.gross - max(needed, GROSS_PER_CELL * (cases - (0 if wide else FEW_CELLS))),
        share * tails.mild - max(DECISIVE, MILD_PER_CELL * cases * wide),
    )
    if margin < 0 or (row_wise and margin < _loss_to(row_wise, problem, pilot)):
        return None
    mended = mender.mend(data.X, variables, found, bad)
    if np.isnan(mended.cells.z).all():
        return None
    return _fit_mended(problem, replace(mender, tails=tails), mended, pilot)


def _related_rows(data: ModelData, variables: Variables) -> Indices:
    """Each row's cluster, level of a large factor or run of time; or else its own position."""
    if data.groups is not None:
        return data.groups
    if len(large := np.flatnonzero(variables.levels > MOST_LEVELS)):
        return variables.values[:, large[0]].astype(np.intp)
    if data.absorbed:
        return data.absorbed[0]
    return np.arange(len(data.y)) if data.time is None else data.time // RUN


def _loss_to(row_wise: Fit, problem: _Problem, pilot: _Pilot) -> float:
    """How much better the row-wise fit predicts held-out responses, in log likelihood."""
    data, rows = problem.data, problem.rows
    errors = (data.y - row_wise.mean(data)) / _Ridge(data, row_wise).rest
    gains = log_t(errors[rows], pilot.noise) - log_t(pilot.errors[rows], pilot.noise)
    return float(gains.sum())


def _rows_suffice(model: CellModel, columns: Indices) -> bool:
    """Whether bad cells in these columns are better left to the row-wise fit.

    So they are if they share one column that the others say little about: nothing can mend them.
    """
    return not len(columns) or (np.ptp(columns) == 0 and model.explained(columns[0]) < RELATED)


def _ask_response(
    found: Candidates,
    variables: Variables,
    mender: Mender,
    trial: Mended,
    pilot: _Pilot,
) -> tuple[Array, Mask]:
    """Each candidate's `response_ratios`, and whether any reading of it explains the response."""
    rows, columns = found.rows, mender.columns.variable[found.columns]
    offsets = mender.columns.read(variables)[1]
    centre = found.expected + (0.0 if offsets is None else offsets[rows, found.columns])
    points = mender.within(centre + np.array([[0.0], [1.0], [-1.0]]) * found.sd, columns)
    points = np.r_[points.ravel(), variables.values[rows, columns]]
    moves = variables.moves(
        trial.plain, trial.values, np.tile(rows, 4), np.tile(columns, 4), points
    )
    expected, up, down, recorded = (moves @ pilot.coef).reshape(4, -1)
    unknown, errors = ((up - down) / 2) ** 2, pilot.errors[rows] - expected
    replaced = trial.values[rows, columns] != variables.values[rows, columns]
    noise = pilot.noise + np.maximum(pilot.added[rows] - replaced * unknown, 0)
    rest = pilot.ridge.rest  # a remote row's held-out error is larger than the others'
    noise *= np.maximum(np.median(rest[rest < 1]) / rest[rows], 1)
    effects = recorded - expected
    doubt = pilot.noise * pilot.ridge.variances(moves[3 * len(rows) :] - moves[: len(rows)])
    explained = explains(errors, effects, noise + unknown)
    return response_ratios(errors, effects, noise, unknown, doubt), explained


def _fit_mended(problem: _Problem, mender: Mender, mended: Mended, pilot: _Pilot) -> Fit:
    data, added = problem.data, mender.added_variance(mended, pilot.coef)
    precision = np.maximum(pilot.noise / (pilot.noise + added), LEAST_PRECISION)
    weights = precision if data.weights is None else precision * data.weights
    mended = replace(mended, X=_with_exact_relations(mended, data.frequencies))
    fit = problem.fit_rows(replace(data, X=mended.X, weights=weights))
    assert fit.coef is not None
    if fit.noise and data.weights is None:  # these weights are not the user's
        fit.noise.weight_power = None
    fit.cells = mender.report(mended, problem.variables, fit.coef)
    fit.check = partial(mender.check, fit.coef)
    return fit


def _with_exact_relations(mended: Mended, frequencies: Array) -> Array:
    """X with the mended rows put back on any linear relation that the others obey exactly.

    Expected values miss such a relation slightly, and would seem to tell its columns apart.
    """
    X, whole = mended.X, frequencies > 0
    whole[rows := np.unique(mended.cells.rows)] = False
    if np.count_nonzero(whole) < 2 * X.shape[1]:
        return X
    span = Span(X[whole], frequencies[whole])
    if span.full:
        return X
    Z = (X[rows] - span.centre) / span.spread
    Z -= Z @ span.axes @ span.axes.T
    directions = svd(Z)[2]
    misses = Z @ directions.T
    slight = np.abs(misses).max(axis=0) < SLIGHT  # or else it is, say, a level of mended rows
    X = X.copy()
    X[rows] -= misses[:, slight] @ directions[slight] * span.spread
    return X


def _allowing_for_swaps(own: Callable[[], Scores], data: ModelData, cells: Cells | None) -> Scores:
    """The scores, with the bias from swapped cells that were not replaced, if there are any."""
    scores, variables, p = own(), data.variables or Variables.of(data.X), data.X.shape[1]
    plain = variables.direct[(variables.direct >= 0) & (variables.levels == NUMBER)]
    if scores.reason or not (len(plain) and 1 < p <= SWAP_COLUMNS):
        return scores
    mended = X = cells.X if cells else data.X
    mass, errors = data.frequencies * scores.weights, scores.residuals
    rows, w = _sample(
        X.__getitem__, data.y, mass, SWAP_CELLS // p, lambda: errors / (np.abs(errors).max() or 1.0)
    )
    if len(rows) < max(SWAP_ROWS * p, FEWEST_ROWS):
        return scores
    margins = Margins.of(X[rows])
    doubtable = np.broadcast_to(np.isin(np.arange(p), plain) & (margins.trusted < 0), X.shape)
    if cells:  # the response helped to choose the mild repairs, so they go back
        listed = variables.direct[cells.variables] >= 0
        at = cells.rows[listed], variables.direct[cells.variables[listed]]
        mild = np.abs(margins.at(at[1]).scaled(cells.recorded[listed])) <= SUSPECT
        X, doubtable = X.copy(), doubtable.copy()
        X[at], doubtable[at] = np.where(mild, cells.recorded[listed], X[at]), mild & doubtable[at]
    swaps = find_swaps(X[rows], doubtable[rows], data.y[rows], w, margins)
    if swaps is None:
        return scores
    used = mass > 0
    level, slopes = swaps.plane(X[used], doubtable[used], data.y[used], mass[used])
    gap = scores.gap(
        np.r_[level + (scores.origin - margins.centre) @ slopes, slopes], mended, data.frequencies
    )
    return replace(scores, bias=scores.bias + np.outer(gap, gap), note=SWAPPED)
