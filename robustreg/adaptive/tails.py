"""The law of the errors: where outliers begin, how skewed the rest are, how heavy their tails."""

from dataclasses import dataclass
from math import erf, exp, log, pi, sqrt

import numpy as np
from scipy.special import ndtri

from robustreg.numerics.arrays import Array, Mask
from robustreg.numerics.jit import jit
from robustreg.numerics.weighted import MAD_TO_SD
from robustreg.robust import constants as c
from robustreg.robust.studentized import bonferroni
from robustreg.robust.subsets import held_out, select, whitener

_BINS, _RANGE = 5, 12  # the law is fitted to errors within 12 scales, rounded to fifths


@dataclass(slots=True)
class Law:
    """Rows are outliers beyond `cutoff`, which is `lowered` by this factor if a clump adjoins.

    Errors on the `side` of the longer tail, 1 or -1, count `stretch` times less. `skew` says how
    clear that tail is, from 0 to 1.
    """

    cutoff: float
    lowered: float = 1.0
    side: float = 1.0
    stretch: float = 1.0
    skew: float = 0.0

    def scores(self, z: Array, grouped: Mask) -> Array:
        """Studentised errors, evened for the long tail. A flagged group's lie beyond the ramp."""
        scores = z if self.stretch == 1 else np.where(z * self.side > 0, z / self.stretch, z)
        if not grouped.any():
            return scores
        return np.copysign(np.maximum(np.abs(scores), grouped * (1 + c.RAMP) * self.cutoff), scores)

    def robustness(self, scores: Array) -> Array:
        """Weights that fall smoothly from 1 to 0, and are a half at the cutoff."""
        ramp = 0.5 + (1 - np.abs(scores) / self.cutoff) / (2 * c.RAMP)
        ramp = np.minimum(np.maximum(ramp, 0), 1)
        return ramp * ramp * (3 - 2 * ramp)


@jit
def _mixture(
    z: Array, w: Array, start: tuple[float, float, float], knee: float, far: float
) -> tuple[float, float, float, float, float]:
    """EM for a bulk, a shifted copy of it, and strays of the scale `far`.

    The bulk is normal up to its `knee`, and exponential above. `start` holds its centre and scale,
    and the copy's shift; 0 means no copy. Returns the log-likelihood, those three, and the copy's
    share.
    """
    centre, scale, shift = start
    area = sqrt(pi / 2) * (1 + erf(knee / sqrt(2))) + exp(-knee * knee / 2) / knee
    parts = 2 if shift else 1
    share, stray, likelihood = 0.1 * (parts - 1), 0.01, -np.inf
    density, precision, pull, weight = np.zeros(2), np.zeros(2), np.zeros(2), np.zeros(2)
    for _ in range(25):
        mass = moved = strays = squares = total = pull[0] = pull[1] = 0.0
        weight[0] = weight[1] = 1e-9
        for i in range(len(z)):
            for part in range(parts):
                e = (z[i] - centre - part * shift) / scale
                inner = min(e, knee)
                density[part] = exp(inner * (inner / 2 - e)) / (area * scale)
                precision[part] = inner / e if e else 1.0
            density[0] *= max(1 - share - stray, 0.01)
            density[1] *= share
            distance = 1 + abs(z[i]) / far
            apart = stray / (4 * far * distance * sqrt(distance))
            mixed = density[0] + density[1] + apart
            total += w[i] * log(mixed)
            mass += w[i]
            moved += w[i] * density[1] / mixed
            strays += w[i] * apart / mixed
            for part in range(parts):
                v, e = w[i] * density[part] / mixed * precision[part], z[i] - centre - part * shift
                pull[part] += v * e
                weight[part] += v
                squares += v * e * e
        if total < likelihood + 0.02:
            break
        likelihood, share, stray = total, min(moved / mass, 0.45), (strays + 1) / (mass + 2)
        centre += pull[0] / weight[0]
        scale = max(sqrt(squares / (mass - strays + 1e-9)), 0.25 / _BINS)
        if parts == 2:
            shift += pull[1] / weight[1] - pull[0] / weight[0]
    return total, centre, scale, shift, share


def _crossing(knee: float, shift: float, share: float) -> float:
    """Where a clump becomes likelier than the bulk, both of scale 1; 0 if it is no second mode."""
    e = np.linspace(0, max(shift, 0), 50)
    own = np.minimum(e, knee)
    bulk = (1 - share) * np.exp(own * (own / 2 - e))
    clump = share * np.exp(-(e[::-1] ** 2) / 2)
    mixed = bulk + clump
    return float(e[(clump > bulk).argmax()]) if mixed.min() < 0.9 * mixed[-1] else 0.0


def fit_law(z: Array, w: Array, df: float, dependence: float, clumps: bool) -> Law:
    """The likeliest law of the studentised errors `z`, among `SHAPES` with and without a clump."""
    level = c.LEVEL * min(max(df, 1) / c.SCARCE_DF, 1) ** 2
    count, cutoff, size = len(z), bonferroni(level, len(z), df), np.abs(z)
    inside = w * (size < c.TAIL * cutoff)
    if df < c.LEAST_DF or not inside.any():
        return Law(cutoff)
    centre = select(z, inside, 0.5)
    gaps = z - centre
    lean = float(inside @ gaps) / sqrt((pi / 2 - 1) * inside @ gaps**2 + 1e-300)
    if abs(lean) < c.LEAN:
        return Law(cutoff)
    side, scale = np.sign(lean), max(MAD_TO_SD * select(np.abs(gaps), inside, 0.5), 1 / _BINS)
    z, w, centre = side * z[size < _RANGE], w[size < _RANGE], side * centre
    counts = np.bincount(np.rint(_BINS * z).astype(np.intp) + _BINS * _RANGE, w)
    counts *= min(1 / dependence, c.EVIDENCE_ROWS / w.sum())
    bins, beyond = np.flatnonzero(counts), w * (z > centre + c.MISSED * scale)
    values, counts = bins / _BINS - _RANGE, counts[bins]
    clumps = clumps and beyond.sum() >= c.GROUP
    shifts = [0.0, select(z, beyond, 0.5) - centre] if clumps else [0.0]
    fits = []
    for knee in c.SHAPES:
        long = knee != c.SHAPES[0]
        for shift in shifts:
            start = (
                centre,
                scale * sqrt(min(knee, 1.0)),
                shift,
            )  # a tail's own scale is scale / knee
            likelihood, *found = _mixture(values, counts, start, knee, c.SCATTER)
            if not shift or _crossing(knee, found[2] / found[1], found[3]):
                parameters = long + (shift != 0) * (2 + long)
                fits.append((likelihood - c.SHAPE_CHARGE * parameters, knee, *found))
    top, knee, centre, scale, shift, share = max(fits)
    odds = {each: exp(each[0] - top) for each in fits}
    skewed = sum(odds[each] for each in fits if each[1] != c.SHAPES[0]) / sum(odds.values())
    limit = cutoff
    if knee != c.SHAPES[0]:  # where the long tail's density falls to the normal's at the cutoff
        normal = ndtri(c.LEVEL / (2 * count))
        limit = max(cutoff, centre + scale * (normal**2 / knee + knee) / 2)
    if shift:
        limit = min(limit, max(centre + scale * _crossing(knee, shift / scale, share), c.MISSED))
    skew = min(max(1.5 * skewed - 0.25, 0.0), 1.0)
    return Law(min(cutoff, limit), min(limit / cutoff, 1.0), side, max(limit / cutoff, 1.0), skew)


@jit
def _best_softness(z: Array, u: Array, columns: int, choices: tuple[float, ...]) -> float:
    """The `a` of least estimated variance, after a charge for softness where rows are few."""
    best, least = 0.0, np.inf
    for a in choices:
        n, slope, scores = 0.0, 0.0, 0.0
        for i in range(len(z)):
            soft = 1 / (1 + a * z[i] ** 2)
            n += u[i]
            slope += u[i] * soft * (2 * soft - 1)
            scores += u[i] * (soft * z[i]) ** 2
        cost = np.log(scores / max(slope, 1e-3 * n) ** 2 + 1e-300)
        cost += np.log(1 + a) * (1 / np.sqrt(n) + (columns - 1) / n)
        if cost < least and a <= (n / columns - 2) / 4:
            best, least = a, cost
    return best


def tail_weights(D: Array, u: Array, z: Array, scale: float, penalty: Array) -> Array | None:
    """Student's weights 1 / (1 + a z^2), with the `a` that makes the slopes least variable.

    `z` holds the held-out errors over `scale`. There are no weights if least squares is best.
    """
    for step in range(2):
        a = _best_softness(z - select(z, u, 0.5), u, D.shape[1], c.SOFTNESS)
        if a == 0:
            return None
        for _ in range(3):
            soft = 1 / (1 + a * z**2)
            T = whitener(D, u * soft, penalty)
            z = D @ (T[-1] / (T[-1, -1] * scale))
        if not step:
            z = held_out(D, u * soft, T)[0] / scale
    return 1 / (1 + a * z**2)
