"""The ways to resample: pairs, residuals, wild signs, and deletions for the jackknife."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from robustreg.data.folds import repeated_rows
from robustreg.data.frame import ModelFrame
from robustreg.data.model import ModelData
from robustreg.data.roles import Roles
from robustreg.data.sampling import dense_codes
from robustreg.data.transforms import Coded
from robustreg.inference.analysis import Analysis
from robustreg.inference.clusters import nested
from robustreg.inference.heldout import weight_power
from robustreg.inference.series import blocks
from robustreg.numerics.arrays import Array, Indices, Mask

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


def resampled_groups(analysis: Analysis) -> Indices | None:
    """The clusters, or blocks of a series that are long enough for its residuals; else None."""
    data = analysis.data
    if data.groups is not None or data.time is None:
        return data.groups
    return blocks((data.y - analysis.fitted) * analysis.verdict.weights, data.time)


def _within_cap(drawn: float, observed: float) -> bool:
    """Whether a draw's share of flagged rows is small enough for a robust method to survive."""
    return drawn <= max(observed, OUTLIER_CAP) + 1e-12


class Pairs:
    """Rows, or whole groups, drawn with replacement and passed on as counts.

    A draw in which flagged rows exceed both their observed share and 30% is repeated. Among single
    rows, a level that a draw misses gets one back. A missed group stays out, since a level for each
    would bring all of them back. `size` rows are drawn, if fewer than all are wanted.
    """

    def __init__(
        self, frame: ModelFrame, groups: Indices | None, flags: Mask, size: int | None = None
    ) -> None:
        self.data, self.w, self.groups = frame.data, frame.data.frequencies, groups
        self.flagged = np.flatnonzero(flags)
        self.share = float(self.w @ flags / self.w.sum())
        self.cells = (
            [(rows, needed) for _, rows, needed in rare_cells(frame)] if groups is None else []
        )
        self.mass = self.w if self.groups is None else np.ones(self.groups.max() + 1)
        factors = (
            frame.coding.factors.keys() & frame.coding.main_effects if groups is not None else ()
        )
        codes = (dense_codes(frame.values[v].values.codes) for v in sorted(factors, key=str))
        self.nested = [each for each in codes if nested(each, cast(Indices, groups))]
        self.even = bool((self.mass == 1).all())
        self.size = size or round(self.mass.sum())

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
        while not _within_cap(counts[self.flagged].sum() / counts.sum(), self.share):
            counts = self._counts(rng)
        if self.nested:
            return self._with_own_levels((counts / self.w).round().astype(np.intp))
        for rows, needed in self.cells:
            while np.count_nonzero(counts[rows]) < needed:
                counts[rng.choice(rows[counts[rows] == 0])] = 1
        return self.data.counted(counts)

    def _with_own_levels(self, times: Indices) -> ModelData:
        """A cluster that is drawn twice is two clusters, so its levels get further columns."""
        again = np.arange(len(times)).repeat(np.maximum(times - 1, 0))
        copy = np.arange(len(again)) - again.searchsorted(again)
        sample = self.data.take(np.r_[np.arange(len(times)), again])
        sample.frequencies[: len(times)] *= times > 0
        new = [
            np.unique(codes[again] + copy * len(codes), return_inverse=True)[1]
            for codes in self.nested
        ]
        extra = np.hstack([each[:, None] == np.arange(each.max(initial=-1) + 1) for each in new])
        sample.X = np.block(
            [[self.data.X, np.zeros((len(times), extra.shape[1]))], [self.data.X[again], extra]]
        )
        roles = zip(cast(Roles, sample.roles), (True, False, False), strict=True)
        sample.roles = Roles(
            *(np.r_[role, np.full(extra.shape[1], is_so)] for role, is_so in roles)
        )
        return sample


class FixedX:
    """New responses at the observed X: the fit plus redrawn residuals, or residuals of random sign.

    Rows that the method itself rejected keep their responses: a bad leverage point that was given
    an ordinary residual would pin the fit.
    """

    def __init__(self, analysis: Analysis, groups: Indices | None, wild: bool) -> None:
        if not wild and groups is not None:
            raise ValueError(
                "The residual bootstrap ignores groups and time; use kind='pairs' or 'wild'."
            )
        if wild and analysis.fit.quantile != 0.5:
            raise ValueError("Random signs would move a quantile; use kind='pairs' or 'residual'.")
        rows, flags, edf = (
            repeated_rows(analysis.data.frequencies),
            analysis.verdict.flags,
            analysis.edf or 0.0,
        )
        self.data, self.wild = analysis.data.take(rows).counted(np.ones(len(rows))), wild
        self.groups, rejected = (
            None if groups is None else groups[rows],
            flags & bool(analysis.fit.rows),
        )
        self.free = np.flatnonzero(~rejected[rows])
        self.fitted, self.flags = analysis.fitted[rows][self.free], flags[rows][self.free]
        if len(self.free) - edf < 1:
            raise ValueError(
                "The fit leaves no degrees of freedom for residuals; use kind='pairs'."
            )
        free = self.data.take(self.free)
        self.residuals, self.sd = (
            free.y - self.fitted,
            free.mass ** (-weight_power(free.y - self.fitted, free) / 2),
        )
        if wild:  # as in the HC3 covariance, with leverages that sum to the fit's own freedom
            span = free.span(free.mass)
            h = free.mass * span.leverages * edf / span.rank
            self.residuals /= 1 - h.clip(max=0.75) if groups is None else np.sqrt(1 - edf / len(h))
        else:
            self.residuals *= np.sqrt(len(self.free) / (len(self.free) - edf)) / self.sd

    def __call__(self, k: int, rng: np.random.Generator) -> ModelData:
        n = len(self.free)
        if self.wild:
            unit = np.arange(n) if self.groups is None else self.groups[self.free]
            noise = self.residuals * rng.choice([-1.0, 1.0], unit.max() + 1)[unit]
        else:
            drawn = rng.integers(n, size=n)
            while not _within_cap(self.flags[drawn].mean(), self.flags.mean()):
                drawn = rng.integers(n, size=n)
            noise = self.residuals[drawn] * self.sd
        y = self.data.y.copy()
        y[self.free] = self.fitted + noise
        return replace(self.data, y=y)


@dataclass
class Jackknife:
    """Deletions of one row or group each or, past 100 of those, 50 random deletions of 2%.

    The sum of the influences in a random deletion has the same skewness, up to the factor that
    the acceleration divides out, so its estimate needs no more fits as the data grow.
    """

    data: ModelData
    groups: Indices | None

    def __post_init__(self) -> None:
        groups = self.groups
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
        return data.counted(data.frequencies * (left if self.groups is None else left[self.groups]))
