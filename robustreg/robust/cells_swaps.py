"""What cells that hold another row's value do to a plane, although few of them can be named.

Such a cell is ordinary in its column, and independent of its row. Among correlated columns each
cell has a probability of being one, and so an expected true value. The response is linear in those
expected values, with the true slopes. Columns that are not normal can mimic such cells, so they
are believed only if the response sides with the expected values.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from robustreg.numerics.arrays import Array, Mask
from robustreg.numerics.linalg import NULL, row_blocks, with_ones
from robustreg.robust.cells import regular_inverse
from robustreg.robust.cells_margins import FAR, ORDINARY, SUSPECT, Margins

FIRST_RATE, ROUNDS = 0.03, 20
MOST_RATE = 1 / 8  # what needs more errors than the margins resist is the columns' real shape
# The response must side with the expected values by this z, after the first round and the last,
HINTED, SHOWN = 1.0, 2.0
FOLLOWED = 3.0  # and by what the model says, within this factor, as many rows show any slight curve
DOUBTED_WEIGHT = 0.2  # of a row that surely has an error, beside 1.2 for one that surely has none


class _Posterior(NamedTuple):
    """Each cell's `chance` of being its row's one error, and its conditional departure."""

    chance: Array
    departures: Array
    variances: Array


@dataclass(frozen=True, slots=True)
class Swaps:
    """Normal columns on the scale of the `margins`, whose cells are swapped at this `rate`."""

    margins: Margins
    mean: Array
    sd: Array
    correlation: Array
    rate: float
    n: int

    def _standard(self, table: Array) -> Array:
        return (self.margins.scaled(table) - self.mean) / self.sd

    def _posterior(self, U: Array, doubtable: Mask) -> _Posterior:
        precision = regular_inverse(self.correlation, self.n)
        variances = 1 / precision.diagonal()
        departures = U @ (precision * variances)
        logs = np.minimum(departures**2 / variances - U * U, 200) / 2
        odds = self.rate * np.sqrt(variances) * np.exp(logs) * (doubtable & (abs(U) < ORDINARY))
        return _Posterior(odds / (1 + odds.sum(axis=1))[:, None], departures, variances)

    def shifts(self, table: Array, doubtable: Mask) -> tuple[Array, Array]:
        """Each cell less its expected true value; and each row's chance of having no error."""
        shifts, whole = np.empty(table.shape), np.empty(len(table))
        for rows in row_blocks(table):
            U = self._standard(table[rows])
            chance, departures, _ = self._posterior(U, doubtable[rows])
            predicted = self.margins.unscaled(self.mean + self.sd * (U - departures))
            shifts[rows], whole[rows] = chance * (table[rows] - predicted), 1 - chance.sum(axis=1)
        return shifts, whole

    def plane(self, table: Array, doubtable: Mask, y: Array, w: Array) -> tuple[float, Array]:
        """Least squares on the expected true values: the fit at the margins' centre, and slopes."""
        (shifts, whole), margins = self.shifts(table, doubtable), self.margins
        root = np.sqrt(w * (DOUBTED_WEIGHT + whole))
        D = with_ones((table - shifts - margins.centre) / margins.spread) * root[:, None]
        coef = np.linalg.lstsq(D, y * root, rcond=NULL)[0]
        return float(coef[0]), coef[1:] / margins.spread


def _improving(table: Array, doubtable: Mask, margins: Margins) -> Iterator[Swaps]:
    """The model after each round of EM."""
    n, U = len(table), margins.scaled(table)
    mean, sd = U.mean(axis=0), U.std(axis=0) + 1 / FAR
    U = (U - mean) / sd
    products = U.T @ U
    model = Swaps(margins, mean, sd, products / n, FIRST_RATE, n)
    for _ in range(ROUNDS):
        chance, departures, variances = model._posterior(U, doubtable)
        shifts = chance * departures
        cross, own = U.T @ shifts, (shifts * departures + chance * variances).sum(axis=0)
        rate = chance.sum() / (doubtable.sum(axis=1) @ (1 - chance.sum(axis=1)) + 1)
        correlation = (products - cross - cross.T + np.diag(own)) / n
        yield (model := replace(model, correlation=correlation, rate=float(rate)))


class _Response:
    """The errors of weighted least squares on the `table`, and on some further `curves`."""

    def __init__(self, table: Array, curves: Array, y: Array, w: Array, margins: Margins) -> None:
        self.root = np.sqrt(w / w.sum())
        self.D = D = with_ones(margins.linear(table), curves) * self.root[:, None]
        gram, q = D.T @ D + NULL * np.eye(D.shape[1]), table.shape[1] + 1
        y = (y - self.root**2 @ y) * self.root
        self.slopes = np.linalg.solve(gram[:q, :q], y @ D[:, :q])[1:] / margins.spread
        self.inverse = np.linalg.inv(gram)
        self.errors = self._left(y)

    def _left(self, values: Array) -> Array:
        return values - self.D @ (self.inverse @ (values @ self.D))

    def siding(self, shifts: Array) -> tuple[float, float]:
        """The errors' slope on what taking away these shifts adds to the plane, and its z."""
        added = self._left(-self.root * (shifts @ self.slopes))
        noise = np.linalg.norm(self.errors) / np.sqrt(len(self.D) - self.D.shape[1])
        if not (size := np.linalg.norm(added)) > NULL * noise > 0:
            return 0.0, 0.0
        along = float(self.errors @ added / size)
        return float(along / size), float(along / noise)


def find_swaps(table: Array, doubtable: Mask, y: Array, w: Array, margins: Margins) -> Swaps | None:
    """The model of swapped cells, if the response bears it out. `w` weighs the rows' responses."""
    models = _improving(table, doubtable, margins)
    shifts = next(models).shifts(table, doubtable)[0]
    if _Response(table, table[:, :0], y, w, margins).siding(shifts)[1] < HINTED:
        return None
    *_, last = models
    if last.rate > MOST_RATE:
        return None
    # A response that curves in a column also ignores part of its remote values.
    U = margins.scaled(table)[:, doubtable.any(axis=0)].clip(-SUSPECT, SUSPECT)
    response = _Response(table, np.hstack([U * U, U**3]), y, w, margins)
    slope, z = response.siding(last.shifts(table, doubtable)[0])
    return last if z > SHOWN and 1 / FOLLOWED < slope < FOLLOWED else None
