"""A normal model of a table that leaves out bad cells and gaps, and says what they should be.

With precision matrix P, cell j of a row departs from what the other cells predict by
(P (u - mean))_j / P_jj, with variance 1 / P_jj. Sweeping P on the cells that are set aside gives
the same for every cell given only those that are kept, and leaves minus their conditional
covariance in their block.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from robustreg.numerics.arrays import Array, Indices, Mask
from robustreg.numerics.jit import jit
from robustreg.numerics.linalg import row_blocks
from robustreg.numerics.weighted import evenly
from robustreg.robust.cells_margins import ORDINARY, ROWS_PER_COLUMN, SUSPECT, Margins, vouched_for

CUTOFFS = [2.5, 2.5, 2.5, 3.0, 3.0, 3.0, 3.0, 3.0]  # on |z|, in each round of EM
MOST_ROUNDS = 60  # gaps may need more rounds, until the model moves by under
SETTLED = 0.03  # standard errors
FLOOR = 1e-8  # the least share of a column's variance that the others leave unexplained
RIDGE = 0.3  # times columns per row: the share by which each conditional variance is raised
BLOCK_SIZES = (4, 64)
PILOT_ROWS = 2000  # enough to find the skews
EARLY_ROWS = 10_000  # of a long table, which serve all rounds of EM but the last two
ROW_DF = 4  # rows vary in scale as under a multivariate t with these degrees of freedom


@jit
def _search_rows(
    precision: Array,
    limits: Array,
    weights: Array,
    slopes: Array,
    aside: Mask,
    departures: Array,
    variances: Array,
    total: Array,
    added: Array,
    swept: Array,
    pivots: Array,
) -> None:
    """Set aside and readmit each row's cells one by one, until just those past their limit are out.

    On entry `aside` is the start, and `departures` holds P (u - mean). `total` gathers the weighted
    conditional covariances C, and `added` is each row's slopes' C slopes.
    """
    n, q = limits.shape
    for i in range(n):
        A, g = precision, departures[i]
        for _ in range(4 * q):
            chosen, worst, leaving, furthest = -1, 1.0, -1, 1.0
            for j in range(q):
                excess = g[j] * g[j] / (abs(A[j, j]) * limits[i, j] * limits[i, j])
                if not aside[i, j]:
                    if excess > furthest:
                        leaving, furthest = j, excess
                elif A[j, j] > 0:  # aside from the start, but not yet swept
                    chosen = j
                    break
                elif excess < worst:
                    chosen, worst = j, excess
            if chosen < 0:
                chosen = leaving
            if chosen < 0:
                break
            pivot, moved = A[chosen, chosen], g[chosen]
            for j in range(q):
                pivots[j] = A[chosen, j]
            for j in range(q):
                share = pivots[j] / pivot
                g[j] -= share * moved
                for k in range(q):
                    swept[j, k] = A[j, k] - share * pivots[k]
            for j in range(q):
                swept[j, chosen] = swept[chosen, j] = pivots[j] / abs(pivot)
            swept[chosen, chosen], g[chosen] = -1 / pivot, moved / abs(pivot)
            A, aside[i, chosen] = swept, pivot > 0
        for j in range(q):
            if aside[i, j]:
                variances[i, j] = -A[j, j]
                for k in range(q):
                    if aside[i, k]:
                        total[j, k] -= weights[i] * A[j, k]
                        added[i] -= slopes[i, j] * slopes[i, k] * A[j, k]
            else:
                variances[i, j] = 1 / A[j, j]
                g[j] /= A[j, j]


class Search(NamedTuple):
    """Each cell's departure from its mean given the other kept cells, and that one's variance.

    A gap counts as recorded at the model's mean.
    """

    aside: Mask
    departures: Array
    variances: Array
    total: Array
    added: Array


def search(
    centred: Array,
    precision: Array,
    limits: Array,
    weights: Array | None = None,
    slopes: Array | None = None,
    start: Mask | None = None,
) -> Search:
    """Set aside the cells whose |z| passes their limit: always if that is 0, never if infinite.

    By default the search starts without the cells that pass it in their own column.
    """
    n, q = centred.shape
    limits = np.ascontiguousarray(limits)
    aside = np.ascontiguousarray(np.abs(centred) >= limits if start is None else start)
    found = Search(aside, centred @ precision, np.empty((n, q)), np.zeros((q, q)), np.zeros(n))
    weights = np.zeros(n) if weights is None else weights
    slopes = found.variances if slopes is None else np.ascontiguousarray(slopes)
    _search_rows(precision, limits, weights, slopes, *found, np.empty((q, q)), np.empty(q))
    return found


def regular_inverse(covariance: Array, n: int) -> Array:
    """The precision, under a floor for exactly dependent columns and a ridge for scarce rows."""
    floored = covariance + np.diag(FLOOR * np.maximum(covariance.diagonal(), 1.0))
    unexplained = 1 / np.linalg.inv(floored).diagonal()
    return np.linalg.inv(floored + np.diag(RIDGE * len(floored) / n * unexplained))


def _limits(U: Array, doubtable: Mask, cutoff: float) -> Array:
    return np.where(np.isnan(U), 0.0, np.where(doubtable, cutoff, np.inf))


def _ordinary(U: Array, doubtable: Mask) -> Mask:
    """The cells that are near the centre of their column, or of a level that lies apart in it."""
    far = doubtable & (np.abs(U) > ORDINARY)
    levels = np.abs(U[:, ~doubtable.any(axis=0)]) > 0  # the rarer side of each indicator
    apart = levels.T @ far.astype(float) > np.maximum(levels.sum(axis=0) / 2, 1)[:, None]
    for level, j in zip(*np.nonzero(apart), strict=True):
        rows = levels[:, level]
        far[rows, j] &= np.abs(U[rows, j] - np.nanmedian(U[rows, j])) > ORDINARY
    return ~far & ~np.isnan(U)


def _start(U: Array, kept: Mask, share: Array) -> tuple[Array, Array]:
    """The kept cells' means and variances, and covariances that take the others at the mean."""
    seen = np.maximum(share @ kept, 1e-12)
    mean = share @ np.where(kept, U, 0.0) / seen
    Z = np.where(kept, U - mean, 0.0)
    covariance = (Z.T * share) @ Z
    return mean, covariance + np.diag(covariance.diagonal() * (1 / seen - 1))


def estimate(U: Array, doubtable: Mask, frequencies: Array) -> tuple[Array, Array]:
    """The mean and covariance by EM, with gaps (NaN) and the cells that stand out as missing."""
    (n, q), gaps, share = U.shape, np.isnan(U), frequencies / frequencies.sum()
    if n > 2 * EARLY_ROWS:
        few, cutoffs = evenly(n, EARLY_ROWS), CUTOFFS[-2:]
        mean, covariance = estimate(U[few], doubtable[few], frequencies[few])
    else:
        (mean, covariance), cutoffs = _start(U, _ordinary(U, doubtable), share), CUTOFFS
    for cutoff in cutoffs + CUTOFFS[-1:] * (MOST_ROUNDS - len(CUTOFFS)) * bool(gaps.any()):
        precision, shift, squares = regular_inverse(covariance, n), np.zeros(q), np.zeros((q, q))
        for rows in row_blocks(U):
            Z, w = np.where(gaps[rows], 0.0, U[rows] - mean), share[rows]
            found = search(Z, precision, _limits(U[rows], doubtable[rows], cutoff), w)
            Z -= found.aside * found.departures
            shift += w @ Z
            squares += (Z.T * w) @ Z + found.total
        mean, before, covariance = mean + shift, covariance, squares - np.outer(shift, shift)
        if cutoff == CUTOFFS[-1] and np.abs(covariance - before).max() * np.sqrt(n) < SETTLED:
            break
    return mean, covariance


def related_blocks(U: Array) -> list[Indices]:
    """Groups of correlated columns, each small enough for a covariance matrix of its own.

    The most central column that is left takes those most correlated with it. So the cost of a wide
    table is nearly linear in its columns, whether it has a few factors or many local correlations.
    """
    n, q = U.shape
    count = -(-q // int(np.clip(n // ROWS_PER_COLUMN, *BLOCK_SIZES)))
    if count == 1:
        return [np.arange(q)]
    Z = np.nan_to_num(U).clip(-2, 2)
    Z -= Z.mean(axis=0)
    Z /= np.linalg.norm(Z, axis=0) + 1e-12
    centrality = (np.linalg.multi_dot([Z, Z.T, Z]) * Z).sum(axis=0)
    taken, blocks = np.zeros(q, dtype=bool), []
    for left in range(count, 0, -1):
        free = np.flatnonzero(~taken)
        closeness = np.abs(Z[:, free[centrality[free].argmax()]] @ Z)[free]
        blocks.append(free[np.argsort(-closeness, kind="stable")[: len(free) // left]])
        taken[blocks[-1]] = True
    return blocks


def row_scales(distances: Array, kept: Indices, usual: float) -> Array:
    """The factor on each row's variances, from its squared distance over so many `kept` cells."""
    return np.maximum((ROW_DF + distances / usual) / (ROW_DF + kept), 1)


class Block(NamedTuple):
    columns: Indices
    mean: Array
    precision: Array


class Aside(NamedTuple):
    """The cells that were set aside, row by row, given the cells that were kept.

    `expected` and `sd` are in the units of the data; `variance` and `z` are on the normal scale.
    A gap has no z. `distances` are the rows' squared Mahalanobis distances over their kept cells,
    and `scales` are the factors by which those raise their variances.
    """

    rows: Indices
    columns: Indices
    expected: Array
    sd: Array
    variance: Array
    z: Array
    distances: Array
    scales: Array


@dataclass(frozen=True, slots=True)
class CellModel:
    """Normal blocks of columns, on the scale of the `margins`.

    A row whose kept cells are all far out is likely to be far out in the others too, so its
    conditional variances grow with its distance per cell over the `usual` one.
    """

    margins: Margins
    blocks: list[Block]
    usual: float = np.inf

    def find(self, table: Array, cutoff: float, among: Mask | None = None) -> Aside:
        """The gaps, and the cells whose |z| passes the cutoff, of all or only `among` some."""
        among, parts = self.margins.doubtable(table) if among is None else among, []
        for rows in self._runs(table):
            limits = _limits(table[rows], among[rows], cutoff)
            cells = self._aside(table[rows], limits)
            if not np.isnan(cells.z).all():  # search again, now that the rows' scales are known
                cells = self._aside(table[rows], limits * np.sqrt(cells.scales)[:, None])
            parts.append(cells._replace(rows=cells.rows + rows.start))
        return Aside(*map(np.concatenate, zip(*parts, strict=True)))

    def _runs(self, table: Array) -> list[slice]:
        return row_blocks(table[:, : len(self.blocks[0].columns)])

    def added_variance(self, table: Array, cells: Aside, rises: Array) -> Array:
        """For each row, the variance of a sum that rises by so much per SD of each cell."""
        slopes, added = np.full(table.shape, np.nan), np.zeros(len(table))
        slopes[cells.rows, cells.columns] = rises / np.sqrt(cells.variance)
        for rows, (columns, _, precision) in product(self._runs(table), self.blocks):
            part = slopes[rows, columns]
            limits = np.where(np.isnan(part), np.inf, 0.0)
            added[rows] += search(np.zeros(part.shape), precision, limits, slopes=part).added
        return added * cells.scales

    def explained(self, column: int) -> float:
        """The share of a column's variance that the others explain."""
        block = next(block for block in self.blocks if column in block.columns)
        j = int(np.argmax(block.columns == column))
        return float(1 - 1 / (block.precision[j, j] * np.linalg.inv(block.precision)[j, j]))

    def _aside(self, table: Array, limits: Array) -> Aside:
        U, aside = self.margins.scaled(table), np.empty(table.shape, dtype=bool)
        means, variances, distances = np.empty(U.shape), np.empty(U.shape), np.zeros(len(U))
        for columns, mean, precision in self.blocks:
            centred = U[:, columns] - mean
            centred[np.isnan(centred)] = 0.0
            # If most of a row is far out, its cells may well agree, and none could come back alone.
            gaps, far = limits[:, columns] == 0, np.abs(centred) >= limits[:, columns]
            few = (far & ~gaps).sum(axis=1) <= np.maximum((~gaps).sum(axis=1) / 2, 2)
            found = search(
                centred, precision, limits[:, columns], start=gaps | (far & few[:, None])
            )
            aside[:, columns], variances[:, columns] = found.aside, found.variances
            means[:, columns] = mean + centred - found.departures
            distances += (~found.aside * centred * found.departures / found.variances).sum(axis=1)
        rows, columns = at = np.nonzero(aside)
        scales = row_scales(distances, (~aside).sum(axis=1), self.usual)
        variance = variances[at] * scales[rows]
        expected, sd = self.margins.at(columns).moments(means[at], variance)
        z = (U[at] - means[at]) / np.sqrt(variance)
        return Aside(rows, columns, expected, sd, variance, z, distances, scales)


def _fit_blocks(
    table: Array, y: Array, frequencies: Array, margins: Margins, groups: list[Indices]
) -> CellModel:
    """y joins each block while it is estimated, so that gaps may depend on it, and then leaves."""
    n, U, doubtable = len(table), margins.scaled(table), margins.doubtable(table)
    response = Margins.of(y[:, None])
    u, doubted = response.scaled(y[:, None]), response.doubtable(y[:, None])
    blocks = []
    for columns in groups:
        joint = np.hstack([U[:, columns], u]), np.hstack([doubtable[:, columns], doubted])
        mean, covariance = estimate(*joint, frequencies)
        # A new row departs further than the rows that made the estimate.
        precision = regular_inverse(covariance[:-1, :-1], n) * (n / (n + len(columns)))
        blocks.append(Block(columns, mean[:-1], precision))
    return CellModel(margins, blocks)


def _without_needless_skews(margins: Margins, clean: Array, groups: list[Indices]) -> Margins:
    """Logarithms spoil linear relations, so a block keeps them only if it is likelier so."""
    skew, n = margins.skew.copy(), len(clean)
    for columns in groups:
        if skew[columns].any():
            values, bent = clean[:, columns], margins.at(columns)
            likelihoods = []
            for trial in (replace(bent, skew=0 * bent.skew), bent):
                precision = regular_inverse(np.atleast_2d(np.cov(trial.scaled(values).T)), n)
                jacobian = np.log(trial.stretch(values)).sum() / n
                likelihoods.append(np.linalg.slogdet(precision)[1] / 2 - jacobian)
            skew[columns] *= likelihoods[1] > likelihoods[0]
    return replace(margins, skew=skew)


def fit_cell_model(table: Array, y: Array, frequencies: Array) -> CellModel:
    """Fit to distinct rows in a standard order. A pilot cleans the table, to find its skews."""
    margins, few = Margins.of(table), evenly(len(y), PILOT_ROWS)
    paired = np.flatnonzero(vouched_for(table[few]))
    margins.trusted[paired[vouched_for(table[:, paired])]] = np.inf
    groups, clean = related_blocks(margins.scaled(table[few])), table[few]
    model = _fit_blocks(clean, y[few], frequencies[few], margins, groups)
    cells = model.find(clean, SUSPECT)
    clean[cells.rows, cells.columns] = cells.expected
    refined = _without_needless_skews(margins.refined(clean), clean, groups)
    if len(clean) < len(y) or (refined.skew != margins.skew).any():
        model = _fit_blocks(table, y, frequencies, refined, groups)
        cells = model.find(table[few], SUSPECT)
    kept = table.shape[1] - np.bincount(cells.rows, minlength=len(clean))
    return replace(model, usual=float(np.median(cells.distances / np.maximum(kept, 1))) or np.inf)
