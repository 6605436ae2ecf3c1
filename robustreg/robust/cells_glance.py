"""A quick look at a complete table, which spares most fits the search for bad cells.

It asks the search's questions of a rough model, and is content with weaker evidence. The model is
one covariance of the ordinary cells; a wide table is judged column by column.
"""

from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.linalg import lapack

from robustreg.numerics.arrays import Array, Indices, Mask
from robustreg.numerics.weighted import MAD_TO_SD
from robustreg.robust import cells_tails as tails
from robustreg.robust.cells import row_scales
from robustreg.robust.cells_margins import ORDINARY, ROWS_PER_COLUMN, SUSPECT, Margins, skew_step

# Among very many columns, some have their spread badly misjudged, and a few look skewed by chance.
WIDE, WIDE_DF, STRAY_SKEWS = 50, 10, 0.03
SLACK = 2.0  # times as many outlying cells as normal data have are not worth a look
CHANCE = 0.005  # of normal data showing as many suspects, below which they get a closer look
HINT = 0.5  # the log Bayes factor for gross errors from which the search may find clear evidence
FOLLOWED = 2.0  # the log likelihood ratio by which the response vouches for cells


def _inverse(gram: Array, ridge: float) -> Array:
    identity = np.eye(len(gram))
    return lapack.dposv(gram + ridge * identity, identity)[1]


def _middle(values: Array) -> float:
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


class _Doubted(NamedTuple):
    """Cells past the cutoff, with their `predicted` values and |z| on the normal scale.

    `scales` raise their rows' variances. So many cells were `checked`.
    """

    at: tuple[Indices, Indices]
    predicted: Array
    z: Array
    scales: Array
    checked: int


class _Glance:
    """Each cell's value `U` on the normal scale, and its distance `sizes` in SDs.

    That is from its column's centre or from what its row predicts, whichever is more.
    """

    def __init__(self, table: Array) -> None:
        self.table, self.margins, (n, q) = table, Margins.of(table), table.shape
        self.tall = n >= ROWS_PER_COLUMN * q
        if not self.tall and np.count_nonzero(self.margins.skew) < STRAY_SKEWS * q:
            self.margins.skew[:] = 0
        self.U = self.margins.scaled(table)
        self.sizes, self.sd = np.abs(self.U), np.ones(q)
        self.far = (self.sizes > ORDINARY) & (self.margins.trusted < np.inf)
        if self.tall:
            ordinary = np.where(self.far, 0.0, self.U)
            self.mean = ordinary.sum(axis=0) / n
            self.ordinary = ordinary - self.mean
            precision = _inverse(self.ordinary.T @ self.ordinary, 1e-4 * n)
            self.departure = precision / precision.diagonal()
            self.sd = 1 / np.sqrt((n - q) * precision.diagonal())
            self.given_all = np.abs((self.departure / self.sd).T @ (self.U - self.mean).T).T
            self.sizes = np.maximum(self.sizes, self.given_all)

    def beyond_chance(self, sizes: Array) -> bool:
        """Whether for any of these suspects, normal data seldom have as many cells so far out."""
        n, q = self.table.shape
        df = n / 2 if self.tall or q < WIDE else min(n / 4, WIDE_DF)  # octiles give noisy spreads
        expected = SLACK * n * q * 2 * special.stdtr(df, np.sort(-sizes))
        return bool((special.gammainc(np.arange(1, len(sizes) + 1), expected) < CHANCE).any())

    def doubted(self, doubtable: Mask) -> _Doubted:
        """Judge each cell by the ordinary cells of its row, and leave out rows that are odd."""
        far, predicted, z = self.far, np.zeros(self.U.shape), self.sizes
        if self.tall:
            predicted = self.mean + self.ordinary - self.ordinary @ self.departure
            z = np.abs(self.U - predicted) / self.sd
            z = np.where(far, np.minimum(z, self.given_all), z)  # far cells may agree
        distances = (np.minimum(z, tails.CUTOFF) ** 2 * ~far).sum(axis=1)
        kept = far.shape[1] - far.sum(axis=1)
        scales = row_scales(distances, kept, _middle(distances / np.maximum(kept, 1)) or np.inf)
        # A bad cell makes the rest of its row look wrong: the far ones count, or else the worst.
        z, touched = z * doubtable, kept < far.shape[1]
        worst = np.where(touched, np.inf, z.max(axis=1))
        chosen = (z > tails.CUTOFF) & (far | (z == worst[:, None]))
        sound = ~tails.odd(scales * touched, (chosen & (z > SUSPECT)).sum(axis=1))
        rows, columns = np.nonzero(chosen & sound[:, None])
        checked = np.count_nonzero(sound) * np.count_nonzero(self.margins.trusted < np.inf)
        at = rows, columns
        return _Doubted(at, predicted[at], z[at], scales[rows], int(checked))

    def straightened(self, at: tuple[Indices, Indices]) -> tuple[Array, Array]:
        """The factors on these cells' z and SD, had even a doubtful skew been taken out.

        That is the skew of the ordinary cells, and it counts only on its long side. They understate
        it, which is believed the more, the more columns are clearly skewed.
        """
        u, skew = self.U[at], skew_step(np.where(self.far, 0.0, self.U))
        skew = (skew * (1 + 2 * np.mean(self.margins.skew != 0))).clip(-1, 1)
        skew = (skew * (self.margins.trusted < 0))[at[1]]
        bent = Margins(0 * u, np.ones(len(u)), skew * (skew * u > 0), 0 * u)
        return np.divide(bent.scaled(u), u, out=np.ones(len(u)), where=u != 0), bent.stretch(u)


def _ask_response(
    T: Array, y: Array, w: Array, cells: _Doubted, shifts: Array, sd: Array
) -> tuple[Array, Mask]:
    """Each cell's `response_ratios`, and whether its row's response is explained.

    The plane is fitted to the table T, once the suspects have lost their `shifts`.
    """
    (n, q), (rows, columns), moved = T.shape, cells.at, cells.z > SUSPECT
    T[cells.at] -= moved * shifts
    T -= w @ T / w.sum()
    y = y - w @ y / w.sum()
    inverse = _inverse((T.T * w) @ T, 1e-3 * n)
    slopes = inverse @ ((w * y) @ T)
    errors = y - T @ slopes
    unit = MAD_TO_SD * _middle(np.abs(errors)) * np.sqrt(n / (n - q))
    if not unit > 0:
        return np.ones((len(rows), 3)), np.ones(len(rows), dtype=bool)
    slopes, noise = slopes[columns] / unit, np.ones(len(rows))
    effects, unknown = shifts * slopes, (sd * slopes) ** 2
    errors = errors[rows] / unit + ~moved * effects
    doubt = inverse.diagonal()[columns] * shifts**2
    unexplained = np.bincount(rows, ~tails.explains(errors, effects, noise + unknown))
    return tails.response_ratios(errors, effects, noise, unknown, doubt), unexplained[rows] == 0


def deserves_a_look(table: Array, y: Array, row_weights: Array) -> bool:
    """Whether cells stand out in rows that are otherwise sound, more like errors than a tail."""
    glance = _Glance(table := np.asfortranarray(table))  # down the columns is faster for few
    if not glance.sizes.max() > SUSPECT:
        return False
    doubtable = glance.margins.doubtable(table)
    if not glance.beyond_chance(glance.sizes[(glance.sizes > SUSPECT) & doubtable]):
        return False
    cells = glance.doubted(doubtable)
    if not (suspects := cells.z > SUSPECT).any():
        return False

    recorded, columns = table[cells.at], cells.at[1]
    margins, variance = glance.margins.at(columns), glance.sd[columns] ** 2 * cells.scales
    expected, sd = margins.moments(cells.predicted, variance)
    responses, explained = np.ones((len(sd), 3)), np.ones(len(sd), dtype=bool)
    if len(table) > 2 * table.shape[1]:
        T, shifts = (
            glance.margins.linear(table),
            margins.linear(recorded) - margins.linear(expected),
        )
        responses, explained = _ask_response(T, y, row_weights, cells, shifts, sd / margins.spread)
    saved = suspects & explained
    if 2 * np.count_nonzero(saved) <= np.count_nonzero(suspects):
        return False  # these rows are bad as rows
    ignored = -np.log(responses[:, 0]) * saved
    if ignored.sum() < -FOLLOWED and np.bincount(columns, ignored).max() < FOLLOWED:
        return False
    mild = saved & ~glance.far[cells.at]  # only the response can tell these from a real tail
    if ignored @ mild > 0 and glance.beyond_chance(cells.z[mild]):
        return True

    nearer, wider = glance.straightened(cells.at)
    z = cells.z * nearer / np.sqrt(cells.scales)
    real, wrong = tails.densities(margins, recorded, expected, z, variance * wider**2)
    kept = explained & (z > tails.CUTOFF)
    return tails.rough_evidence(real[kept], wrong[kept, 0], responses[kept], cells.checked) > HINT
