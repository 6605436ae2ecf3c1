"""Whether the cells that stand out are errors or a column's real tail.

A cell of column j is an error with probability rate_j. Its z then has the density g of a gross
displacement, and the response ignores it. Otherwise z has the density f of the column's own tail,
and the response follows it wholly, half-way or not at all. Each column has one tail, one rate and
one way of following, each from a short list. Columns mostly share their rate and tend to share
their tail, so a few cells in each of many columns count together.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from robustreg.numerics.arrays import Array, Indices, Mask
from robustreg.numerics.linalg import row_blocks
from robustreg.robust.cells import CellModel
from robustreg.robust.cells_margins import FAR, SUSPECT, Margins, log_t

CUTOFF = 2.5  # on |z|; cells within it are only counted
RATES = np.array([0.0, 0.001, 0.01, 0.03, 0.08])
OWN_RATE = 0.1  # the chance that a column does not share the others' rate
# An error's size in SDs of its column has Burr's distribution: P(size > x) = (1 + (x / m)^4)^-k.
# Errors are gross, vast, of mixed sizes, or as mild as another row's value. Each kind has its m and
# k, and a share that stays within the cutoff.
ERROR_SIZES = np.array([5.0, 6.0, 2.0, 1.2])[:, None]
ERROR_FALLS = np.array([0.4, 0.12, 0.25, 0.8])[:, None]
GROSS_KINDS = 2
UNSEEN = np.array([0.05, 0.05, 0.2, 0.4])
# Student's tails by their degrees of freedom; then t(4) with some real cells as far out as errors.
TAIL_DF, REAL_GROSS = np.array([2.0, 4.0, 10.0, 100.0, 4.0]), np.array([0, 0, 0, 0, 0.1])
TAIL_PRIOR = np.array([2, 4, 6, 6, 1]) / 19
TAIL_PRIOR_COLUMNS = 4.0  # the weight of that prior against the columns' own tails
# The share of a real cell's linear effect that shows in the response, with its SD.
FOLLOWING, FOLLOWING_SD = np.array([1.0, 0.5]), np.array([0.15, 0.25])
# For each tail: wholly, half-way, or not at all. Gross cells that the response ignores are errors.
FOLLOWING_PRIOR = np.array([[0.75, 0.2, 0.05]] * 4 + [[0.8, 0.2, 0.0]])
MOST_LOG_RATIO = 30.0
UNEXPLAINED = 4.0  # SDs; a response this far from both readings of a cell belongs to a bad row
REMOTE = 2.0  # times the usual spread, from which a row's kept cells make it remote
BAD_ROW = 0.001  # a row is bad as a whole if, at a rate of 10%, so many suspects are this unlikely

_WITHIN = (1 - REAL_GROSS) * (1 - 2 * special.stdtr(TAIL_DF, -CUTOFF)) + REAL_GROSS * UNSEEN[0]
# The log chance that a cell is within the cutoff, by kind of errors, tail and rate.
_LOG_WITHIN = np.log(np.outer(_WITHIN, 1 - RATES) + UNSEEN[:, None, None] * RATES)
_LOG_FOLLOWING = special.xlogy(1, FOLLOWING_PRIOR)  # a floor for log 0 would cap the evidence
_T_HEIGHT = 1 / (np.sqrt(TAIL_DF) * special.beta(0.5, TAIL_DF / 2))
# Prior probabilities of a column's rate: with no errors at all, then under each shared rate.
_SHARED = np.vstack([np.eye(5)[0], (1 - OWN_RATE) * np.eye(5) + OWN_RATE / 5])


@dataclass(frozen=True, slots=True)
class Candidates:
    """Recorded cells past the cutoff, outside the rows that are bad as a whole.

    `real` holds f for each tail, and `wrong` holds g for each kind of errors. `odd_rows` are remote
    in their kept cells too, or crowded with suspects.
    """

    rows: Indices
    columns: Indices
    expected: Array
    sd: Array
    z: Array
    real: Array
    wrong: Array
    bad_rows: Mask
    odd_rows: Mask

    @classmethod
    def of(cls, model: CellModel, table: Array, vouched: Mask) -> Self:
        """The `vouched` cells are known to be real, and only show their columns' tails."""
        cells = model.find(table, CUTOFF)
        doubted = ~vouched[cells.rows, cells.columns]
        # Under a nearly exact relation, a trifling departure has a large z.
        far = doubted & (np.abs(cells.z) > SUSPECT) & (cells.z**2 * cells.variance > 1)
        suspects = np.bincount(cells.rows, far, len(table))
        q = int((model.margins.trusted < np.inf).sum())
        unlikely = special.bdtrc(np.arange(q + 1), q, 0.1) < BAD_ROW
        bad_rows = suspects > max(1, min(q / 2, unlikely.argmax()))
        odd_rows = odd(cells.scales, suspects)
        chosen = ~np.isnan(cells.z) & ~bad_rows[cells.rows]
        rows, columns, z = cells.rows[chosen], cells.columns[chosen], cells.z[chosen]
        margins, expected = model.margins.at(columns), cells.expected[chosen]
        real, wrong = densities(margins, table[rows, columns], expected, z, cells.variance[chosen])
        wrong *= doubted[chosen, None]
        return cls(rows, columns, expected, cells.sd[chosen], z, real, wrong, bad_rows, odd_rows)


def odd(scales: Array, suspects: np.ndarray) -> Mask:
    """Rows that are remote, or have more suspects than independent errors give, even in pairs."""
    odd_rows = scales > REMOTE**2
    if len(many := np.flatnonzero(suspects > 2)):
        usual = max(-np.log(max(np.mean(suspects == 0), 0.5)), np.median(suspects))
        odd_rows[many] |= special.gammainc(suspects[many], 2 * usual) < 10 * BAD_ROW
    return odd_rows


def densities(
    margins: Margins, recorded: Array, expected: Array, z: Array, variance: Array
) -> tuple[Array, Array]:
    """At each cell's z: f for each tail, and g for each kind of errors.

    Errors are made on the scale of the data, not on the normal scale.
    """
    unit = ERROR_SIZES * np.exp(margins.skew**2 / 2)  # a skewed column's SD exceeds its spread
    size = np.minimum(np.abs(recorded - expected), FAR * margins.spread) / margins.spread / unit
    density = 2 * ERROR_FALLS * size**3 / (1 + size**4) ** (1 + ERROR_FALLS)  # half on each side
    wrong = (density / unit * margins.stretch(recorded) * np.sqrt(variance) + 1e-30).T
    student = _T_HEIGHT * (1 + z[:, None] ** 2 / TAIL_DF) ** (-(TAIL_DF + 1) / 2)
    return (1 - REAL_GROSS) * student + REAL_GROSS * wrong[:, :1] + 1e-200, wrong


def response_ratios(
    errors: Array, effects: Array, noise: Array, unknown: Array, doubt: Array
) -> Array:
    """The likelihood of each candidate's response if the cell is real, over that if it is an error.

    `errors` are those of prediction from the expected value, and `effects` are what the recorded
    value would add to the prediction. `noise` is the errors' variance but for this cell, which adds
    the `unknown` part if it is an error. `doubt` is the variance of the estimated effect. There is
    a column for each way of following.
    """
    effects = effects.clip(-FAR * np.sqrt(noise), FAR * np.sqrt(noise))[:, None]
    real = log_t(
        errors[:, None] - FOLLOWING * effects,
        (noise + doubt)[:, None] + (FOLLOWING_SD * effects) ** 2,
    )
    logs = (real - log_t(errors, noise + unknown)[:, None]).clip(-MOST_LOG_RATIO, MOST_LOG_RATIO)
    return np.column_stack([np.exp(logs), np.ones(len(errors))])


def explains(errors: Array, effects: Array, variance: Array) -> Mask:
    """Whether some reading of each candidate, from expected to recorded, fits its response."""
    miss = errors - errors.clip(np.minimum(effects, 0), np.maximum(effects, 0))
    return np.abs(miss) < UNEXPLAINED * np.sqrt(variance)


def rough_evidence(real: Array, gross: Array, responses: Array, recorded: int) -> float:
    """The log Bayes factor for gross errors, if all `recorded` cells share a tail and a rate."""
    followed = real * (responses @ FOLLOWING_PRIOR.T)
    logs = np.log(followed[..., None] * (1 - RATES) + gross[:, None, None] * RATES).sum(axis=0)
    logs += (recorded - len(real)) * _LOG_WITHIN[0] + np.log(TAIL_PRIOR)[:, None]
    by_rate = np.logaddexp.reduce(logs)
    return float(np.logaddexp.reduce(by_rate) - np.log(len(RATES)) - by_rate[0])


def _likelihoods(real: Array, wrong: Array, responses: Array) -> tuple[Array, Array]:
    """Each cell's likelihood by tail, way of following and rate; and the part due to errors."""
    errors = wrong[:, None, None, None] * RATES
    return (real[:, :, None] * responses[:, None, :])[..., None] * (1 - RATES) + errors, errors


@dataclass(frozen=True, slots=True)
class Tails:
    """Each column's posterior by tail, way of following and rate, under one `kind` of errors.

    `gross` is the log Bayes factor for gross errors against none. Milder ones look just like a real
    tail, so `mild` counts no more than the response's part of theirs, and they are believed only if
    they explain the response better.
    """

    posterior: Array
    kind: int
    gross: float
    mild: float

    @classmethod
    def of(cls, cells: Candidates, counted: Mask, recorded: Array, responses: Array) -> Self:
        """From the `counted` candidates, among so many `recorded` cells of each column."""
        order = np.flatnonzero(counted)[cells.columns[counted].argsort(kind="stable")]
        within = recorded - np.bincount(cells.columns[order], minlength=len(recorded))

        def pooled(kinds: list[int], responses: Array) -> _Pooled:
            logs = (within[:, None, None] * _LOG_WITHIN[kinds, None])[:, :, :, None]
            logs = logs + _LOG_FOLLOWING[:, :, None]
            for part in (order[block] for block in row_blocks(cells.real[order])):
                columns, first = np.unique(cells.columns[part], return_index=True)
                for each, kind in zip(logs, kinds, strict=True):
                    terms = _likelihoods(cells.real[part], cells.wrong[part, kind], responses[part])
                    each[columns] += np.add.reduceat(np.log(terms[0]), first)
            return _Pooled(logs[:, recorded > 0])

        found = pooled(list(range(len(UNSEEN))), responses)
        evidence = found.evidence
        kind, gross, mild = int(evidence.argmax()), int(evidence[:GROSS_KINDS].argmax()), -np.inf
        if kind != gross:
            blind = pooled([kind, gross], np.ones((len(responses), 1)))
            by_response = evidence[[kind, gross]] - blind.evidence
            if by_response[0] > by_response[1]:
                mild = min(evidence[kind], by_response[0])
            else:
                kind = gross
        posterior = np.zeros((len(recorded), *found.logs.shape[2:]))
        posterior[recorded > 0] = found.posterior(kind)
        return cls(posterior, kind, evidence[0], mild)

    def errors(self, cells: Candidates, responses: Array | None = None) -> Mask:
        """The candidates that are more likely errors than not. New rows have no responses."""
        responses = np.ones((len(cells.z), 3)) if responses is None else responses
        chance = np.empty(len(responses))
        for part in row_blocks(cells.real):
            whole, errors = _likelihoods(
                cells.real[part], cells.wrong[part, self.kind], responses[part]
            )
            chance[part] = (self.posterior[cells.columns[part]] * errors / whole).sum(
                axis=(1, 2, 3)
            )
        return chance > 0.5


class _Pooled:
    """The `evidence` for each kind of errors. EM finds the share of the columns with each tail.

    `logs` are log likelihoods by kind, column, tail, way of following and rate. The other arrays
    are by kind, then by row of `_SHARED`.
    """

    def __init__(self, logs: Array) -> None:
        self.logs, by_rate = logs, np.logaddexp.reduce(logs, axis=3)
        top = by_rate.max(axis=3, keepdims=True)
        some = np.log(np.exp(by_rate - top) @ _SHARED[1:].T) + top
        by_tail = np.moveaxis(np.concatenate([by_rate[..., :1], some], axis=3), 3, 1)
        top = by_tail.max(axis=3, keepdims=True)
        likelihood, shares = np.exp(by_tail - top), TAIL_PRIOR[:, None]
        for _ in range(10):
            counts = shares * (likelihood.mT @ (1 / (likelihood @ shares)))
            shares = counts + TAIL_PRIOR_COLUMNS * TAIL_PRIOR[:, None]
            shares /= logs.shape[1] + TAIL_PRIOR_COLUMNS
        self.shares, self.columns = shares[..., 0], (np.log(likelihood @ shares) + top)[..., 0]
        self.totals = self.columns.sum(axis=2)
        self.totals += TAIL_PRIOR_COLUMNS * np.log(self.shares / TAIL_PRIOR) @ TAIL_PRIOR
        self.some = np.logaddexp.reduce(self.totals[:, 1:], axis=1)
        self.evidence = self.some - np.log(len(RATES)) - self.totals[:, 0]

    def posterior(self, kind: int) -> Array:
        """Given that there may be errors of this kind."""
        priors = np.log(self.shares[kind, 1:, :, None] * _SHARED[1:, None])[:, None, :, None]
        weights = (self.totals[kind, 1:, None] - self.some[kind]) - self.columns[kind, 1:]
        return np.exp(self.logs[kind] + priors + weights[..., None, None, None]).sum(axis=0)
