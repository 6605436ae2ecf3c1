"""The one criterion for which rows belong: minus the log probability of a split and of the data.

The kept responses have their marginal likelihood under a ridge prior. A dropped row is the tail of
the bulk, a stray, a response unrelated to its far predictors, or one of a normal clump. The shares
of these kinds have a Dirichlet prior, and the rows that are far in X may have shares of their own.
"""

from dataclasses import dataclass, field
from math import lgamma, log, pi, sqrt

import numpy as np

from robustreg.numerics.arrays import Array, Indices, Mask
from robustreg.numerics.jit import jit
from robustreg.numerics.weighted import MAD_TO_SD
from robustreg.robust import constants as c
from robustreg.robust.subsets import select, settle

_TAIL, _STRAY, _UNRELATED, _CLUMP = range(4)


@dataclass(slots=True, eq=False)
class Split:
    """Rows divided into the kept ones and the others, with the ridge fit of the kept ones.

    `kept` holds the rows' frequencies, and 0 for the others. `errors` are held out, and in units of
    the errors' SD, whose estimate is `scale`. `cost` is the criterion, and `marginal` the kept
    responses' part of it. `grouped` rows are outliers as a group, whatever each one's own
    error: a tight clump, or far rows.
    """

    kept: Array
    errors: Array
    theta: Array
    penalty: Array
    scale: float
    df: float
    marginal: float
    cost: float
    grouped: Mask


@jit
def _explain(
    z: Array,
    unit: Array,
    u: Array,
    costs: Array,
    size: float,
    clump: tuple[float, float],
    prior: tuple[float, float],
) -> tuple[float, Indices, Array]:
    """Give each dropped row of a stratum to the kind that explains it best.

    `costs` holds minus each row's log density under each kind. The clump's are filled in here, from
    the residuals `z` and its centre and starting width; a width of 0 means that there is none.
    `prior` holds Dirichlet's parameters, for the bulk and for each other kind.
    Returns minus the log probability of the rows and their kinds, the kinds, and their counts.
    """
    kinds, counts, shares = np.zeros(len(z), np.intp), np.zeros(4), np.zeros(4)
    centre, variance, cost = clump[0], clump[1] ** 2, 0.0
    for step in range(4):
        for kind in range(4):
            favoured = kind in (_TAIL, _CLUMP)
            shares[kind] = -np.log(counts[kind] + 0.5) if step else -1.0 * favoured
            counts[kind] = size if kind == _TAIL else 0.0
        cost, squares = 0.0, 3.0  # as if the clump had one more row, a little wider than the bulk
        for i in range(len(z)):
            square, best = (z[i] - centre * unit[i]) ** 2, 0
            normal = (np.log(2 * np.pi * variance) + square / variance) / 2
            costs[i, _CLUMP] = normal if clump[1] else np.inf
            for kind in range(1, 4):
                if costs[i, kind] + shares[kind] < costs[i, best] + shares[best]:
                    best = kind
            kinds[i] = best
            counts[_TAIL] -= u[i]
            counts[best] += u[i]
            cost += u[i] * costs[i, best]
            squares += u[i] * square * (best == _CLUMP)
        variance = squares / (counts[_CLUMP] + 1)
    bulk, a = prior
    cost += lgamma(size + bulk + 3 * a) - lgamma(bulk + 3 * a)
    cost -= lgamma(counts[_TAIL] + bulk) - lgamma(bulk)
    for kind in range(1, 4):
        cost -= lgamma(counts[kind] + a) - lgamma(a)
    return cost, kinds, counts


def _stratum(
    z: Array, unit: Array, u: Array, costs: Array, size: float, credit: float | None
) -> tuple[float, float, Mask]:
    """A stratum's least cost, with or without a clump; a count; and its grouped rows.

    The count is of its outliers but, unless the stratum is far, without those in a narrow clump. A
    far one has a `credit` for a tight clump.
    """
    prior = 1.0 if credit is None else c.FAR_PRIOR, c.KIND_PRIOR
    least, kinds, counts = _explain(z, unit, u, costs, size, (0.0, 0.0), prior)
    tight = narrow = False
    if len(z) > 1 and abs(centre := select(z / unit, u, 0.5)) > c.CUT:
        width = max(MAD_TO_SD * select(np.abs(z - centre * unit), u, 0.5), 1.0)
        clumped = _explain(z, unit, u, costs, size, (centre, width), prior)
        cost, members = clumped[0], clumped[2][_CLUMP]
        apart = abs(centre) > c.TIGHT * width and members >= c.GROUP
        if credit and apart:
            cost -= min(credit, c.FAR_CREDIT * members / (2 * c.GROUP))
        else:  # the centre is as unlikely as a stray that far off, to within the width
            cost += 1 + max(1.5 * log(1 + abs(centre) / c.SCATTER) - log(width), 0)
        if cost < least:
            least, kinds, counts, tight, narrow = cost, *clumped[1:], apart, width < c.TIGHT / 2
    if credit is not None:
        return least, size - counts[_TAIL], kinds != _TAIL
    return least, size - counts[_TAIL] - narrow * counts[_CLUMP], (kinds == _CLUMP) & tight


@dataclass(slots=True, eq=False)
class Criterion:
    """Settles and judges splits of the rows of D, and remembers them.

    The rows have frequencies `w`, and have been multiplied by `unit`, the inverse of their relative
    SDs. `penalty` starts each ridge fit, and no scale is below `floor`. `far` holds sets of rows
    that are far in X, each with the ratio of squared distances across the gap that parts it from
    the others. `dependence` rows hold the evidence of one independent row.
    """

    D: Array
    w: Array
    unit: Array
    n_free: int
    penalty: Array
    floor: float
    far: list[tuple[Mask, float]]
    dependence: float = 1.0
    codes: Mask | None = None  # rows that no split may keep
    offset: float = 0.0  # the charge for a variance function, and its Jacobian
    found: dict[bytes, Split] = field(default_factory=dict)

    def settled(
        self,
        start: Mask,
        penalty: Array | None = None,
        first_cut: float = 0.0,
        barred: Mask | None = None,
    ) -> Split:
        """The split at which refitting from these rows comes to rest, without any `barred` one."""
        w = self.w if barred is None else self.w * ~barred
        w = w if self.codes is None else w * ~self.codes
        kept, penalty = w * start, (self.penalty if penalty is None else penalty).copy()
        cuts = first_cut or c.CUT, c.CUT
        errors, leverages, T, scale, df, marginal = settle(
            self.D, w, kept, penalty, self.n_free, cuts, self.floor
        )
        key = (kept > 0).tobytes()
        if key not in self.found:
            theta, grouped = T[-1, :-1] / -T[-1, -1], np.zeros(len(w), dtype=bool)
            grouped |= self.codes is not None and self.codes
            split = Split(kept, errors, theta, penalty, scale, df, marginal, 0.0, grouped)
            split.cost = self.offset + marginal + self._outliers(split, leverages, w)
            # Where nothing else decides, as between a level's two rows, the smaller effect does.
            split.cost += log(1 + theta[1 : self.n_free] @ theta[1 : self.n_free])
            self.found[key] = split
        return self.found[key]

    def best(self) -> Split:
        """The first of the least costly splits, so that rounding does not choose between ties."""
        least = min(split.cost for split in self.found.values())
        return next(split for split in self.found.values() if split.cost <= least + 1e-6)

    def _outliers(self, split: Split, leverages: Array, allowed: Array) -> float:
        """The cost of the dropped rows. It marks the `grouped` ones too."""
        D, w, scale = self.D, self.w, split.scale
        total, out = float(w.sum()), np.flatnonzero(split.kept == 0)
        if not len(out):
            return log(total + 1)
        u, rows, errors = w[out], D[out], np.abs(split.errors[out]) / scale
        if (lost := float(u.sum())) >= total / 2:
            return 1e300
        z, unit = (rows[:, -1] - rows[:, :-1] @ split.theta) / scale, self.unit[out]
        costs = np.full((len(out), 4), np.inf)
        normal = (np.log(2 * pi * (1 + leverages[out])) + errors**2) / 2
        costs[:, _TAIL] = np.where(allowed[out] > 0, normal, np.inf)
        costs[:, _STRAY] = log(4 * c.SCATTER) + 1.5 * np.log1p(np.abs(z) / c.SCATTER)
        loose = c.LOOSE_CHARGE * (total + c.FEW_ROWS)
        least, count, grouped = _stratum(z, unit, u, costs, total, None)
        least += loose * self.dependence * (count / total) ** 2
        for far, gap in self.far:
            inside, size = far[out], float(w @ far)
            if not inside.any():
                continue
            y = D[:, -1] - split.kept @ D[:, -1] / (total - lost)
            spread = max(sqrt(split.kept @ y**2 / (total - lost)), scale)
            student = log(8 / 3 * spread / scale) + 2.5 * np.log1p((y[out] / spread) ** 2 / 4)
            costs[:, _UNRELATED] = np.where(inside, student, np.inf)
            # Being far counts against rows only if the others miss them too. Behind a wide gap,
            # the leverage of several rows is no excuse.
            missed = select(errors[inside], u[inside], 0.5) > c.MISSED
            credit = missed * c.FAR_CREDIT * min((total - lost) / c.FEW_ROWS, 1) / self.dependence
            cost = c.FAR_CHARGE + (gap < c.GAP) * c.FEW_ROWS / (total - lost)
            if gap > c.GAP and (missed or u @ (inside & (np.abs(z) > c.WIDE_CUT)) >= c.GROUP):
                cost -= min(log(gap / c.GAP), c.FAR_CREDIT) / self.dependence
            members = np.zeros(len(out), dtype=bool)
            strata = (~inside, total - size, None, loose), (inside, size, credit, c.CROWD_CHARGE)
            for part, mass, due, charge in strata:
                arrays = z[part], unit[part], u[part], costs[part]
                own, count, members[part] = _stratum(*arrays, mass, due)
                cost += own + charge * self.dependence * (count / total) ** 2
            if cost < least:
                least, grouped = cost, members
        split.grouped[out[grouped]] = True
        return least + lost * log(scale)
