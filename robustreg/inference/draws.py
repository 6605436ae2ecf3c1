"""The ways to resample: pairs, residuals, wild signs, and deletions for the jackknife."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from robustreg.data.folds import repeated_rows
from robustreg.data.frame import ModelFrame
from robustreg.data.model import ModelData
from robustreg.data.transforms import Coded
from robustreg.numerics.arrays import Array, Indices, Mask
from robustreg.numerics.scaling import Span

RARE = 15  # a level with more rows than this is lost in under one draw in three million
OUTLIER_CAP = 0.3
EXACT_JACKKNIFE = 100
JACKKNIFE_BLOCKS = 50


def rare_cells(frame: ModelFrame, most: float = RARE) -> Iterator[tuple[str, Indices, int]]:
    """The term, the rows and the number of them needed, for each small level or cell.

    A numeric column that nearly always has one value, such as a 0/1 dummy, counts as a factor.
    """
    w = frame.data.frequencies
    for label, term in frame.coding.variables.items():
        values = [frame.values[variable] for variable in term]
        codes = [value.values.codes for value in values if isinstance(value, Coded)]
        columns = frame.data.X[:, frame.coding.terms[label]]
        if codes:
            shape = [int(code.max()) + 1 for code in codes]
            cell = np.ravel_multi_index(codes, shape)
        elif columns.shape[1] == 1:
            usual = np.sort(columns[: 2 * RARE + 1, 0])[min(len(w) // 2, RARE)]
            cell = (columns[:, 0] != usual).astype(np.intp)
            if 2 * cell.sum() > len(w):
                continue
        else:
            continue
        mass = np.bincount(cell, w)
        for small in np.flatnonzero((mass > 0) & (mass <= most)):
            rows = np.flatnonzero(cell == small)
            yield label, rows, min(len(rows), 1 + (0 < len(codes) < len(term)))


def _within_cap(drawn: float, observed: float) -> bool:
    """Whether a draw's share of flagged rows is small enough for a robust method to survive."""
    return drawn <= max(observed, OUTLIER_CAP) + 1e-12


class Pairs:
    """Rows, or whole groups, drawn with replacement and passed on as counts.

    A draw in which flagged rows exceed both their observed share and 30% is repeated. A level that
    a draw misses gets one of its rows back. `size` rows are drawn, if fewer than all are wanted.
    """

    def __init__(self, frame: ModelFrame, flags: Mask, size: int | None = None) -> None:
        self.data, self.w, self.groups = frame.data, frame.data.frequencies, frame.data.groups
        self.flags = flags
        self.share = float(self.w @ flags / self.w.sum())
        self.cells = [(rows, needed) for _, rows, needed in rare_cells(frame)]
        self.mass = self.w if self.groups is None else np.ones(self.groups.max() + 1)
        self.even = bool((self.mass == 1).all())
        self.size = size or round(self.mass.sum())
        if self.size < 2:
            raise ValueError(
                "A bootstrap needs at least 2 groups, or weights that sum to 2 or more."
            )

    def _counts(self, rng: np.random.Generator) -> Array:
        if self.even:
            drawn = np.bincount(
                rng.integers(len(self.mass), size=self.size), minlength=len(self.mass)
            )
        else:
            drawn = rng.multinomial(self.size, self.mass / self.mass.sum())
        return drawn.astype(np.float64) if self.groups is None else drawn[self.groups] * self.w

    def __call__(self, k: int, rng: np.random.Generator) -> ModelData:
        counts = self._counts(rng)
        while not _within_cap(counts[self.flags].sum() / counts.sum(), self.share):
            counts = self._counts(rng)
        for rows, needed in self.cells:
            while np.count_nonzero(counts[rows]) < needed:
                row = rng.choice(rows[counts[rows] == 0])
                if self.groups is None:
                    counts[row] = 1
                else:
                    counts += self.w * (self.groups == self.groups[row])
        return self.data.counted(counts)


def _leverages(X: Array, edf: float) -> Array:
    """The hat values of least squares, scaled to sum to the fit's degrees of freedom."""
    span = Span(X, np.ones(len(X)))
    scores = (X - span.centre) / span.spread @ span.axes
    return (1 + scores**2 @ (1 / span.variances)) / len(X) * edf / (span.rank + 1)


class FixedX:
    """New responses at the observed X: the fit plus redrawn residuals, or residuals of random sign.

    Rows that the method itself rejected keep their responses: a bad leverage point that was given
    an ordinary residual would pin the fit.
    """

    def __init__(
        self, data: ModelData, fitted: Array, flags: Mask, rejected: Mask, edf: float, wild: bool
    ) -> None:
        if not wild and data.groups is not None:
            raise ValueError("The residual bootstrap ignores groups; use kind='pairs' or 'wild'.")
        if (data.frequencies % 1).any():
            raise ValueError("Weights that are not whole numbers need kind='pairs'.")
        rows = repeated_rows(data.frequencies)
        self.data, self.wild = data.take(rows).counted(np.ones(len(rows))), wild
        self.X, self.y, self.groups = self.data.X, self.data.y, self.data.groups
        self.free = np.flatnonzero(~rejected[rows])
        self.fitted, self.flags = fitted[rows][self.free], flags[rows][self.free]
        if len(self.free) - edf < 1:
            raise ValueError(
                "The fit leaves no degrees of freedom for residuals; use kind='pairs'."
            )
        self.residuals = self.y[self.free] - self.fitted
        if wild:  # as in the HC3 covariance
            self.residuals /= 1 - _leverages(self.X[self.free], edf).clip(max=0.75)
        else:
            self.residuals *= np.sqrt(len(self.free) / (len(self.free) - edf))

    def __call__(self, k: int, rng: np.random.Generator) -> ModelData:
        n = len(self.free)
        if self.wild:
            unit = np.arange(n) if self.groups is None else self.groups[self.free]
            noise = self.residuals * rng.choice([-1.0, 1.0], unit.max() + 1)[unit]
        else:
            drawn = rng.integers(n, size=n)
            while not _within_cap(self.flags[drawn].mean(), self.flags.mean()):
                drawn = rng.integers(n, size=n)
            noise = self.residuals[drawn]
        y = self.y.copy()
        y[self.free] = self.fitted + noise
        return replace(self.data, y=y)


@dataclass
class Jackknife:
    """Deletions of one row or group each or, past 100 of those, 50 random deletions of 2%.

    The sum of the influences in a random deletion has the same skewness, up to the factor that
    the acceleration divides out, so its estimate needs no more fits as the data grow.
    """

    data: ModelData

    def __post_init__(self) -> None:
        groups = self.data.groups
        self.mass = self.data.frequencies if groups is None else np.ones(groups.max() + 1)
        self.exact = len(self.mass) <= EXACT_JACKKNIFE
        self.copies = np.ceil(self.mass)
        self.weights = self.copies if self.exact else np.ones(JACKKNIFE_BLOCKS)

    def __call__(self, k: int, rng: np.random.Generator) -> ModelData:
        if self.exact:
            deleted = np.arange(len(self.mass)) == k
        else:
            deleted = rng.binomial(self.copies.astype(np.int64), 1 / JACKKNIFE_BLOCKS)
        left, data = 1 - deleted / self.copies, self.data
        return data.counted(data.frequencies * (left if data.groups is None else left[data.groups]))
