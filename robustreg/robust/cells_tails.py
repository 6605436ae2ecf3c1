"""Whether the cells that stand out are errors or a column's real tail.

A cell of column j is an error with probability rate_j. Its z then has the density g of a gross
displacement, and the response ignores it. Otherwise z has the density f of the column's own tail,
and the response follows it wholly, half-way or not at all. Each column has one tail, one rate and
one way of following, each from a short list. Columns mostly share their rate and tend to share
their tail, so a few cells in each of many columns count together.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from robustreg.numerics.arrays import Array, Indices, Mask
from robustreg.numerics.linalg import row_blocks
from robustreg.robust.cells import Aside, CellModel
from robustreg.robust.cells_margins import FAR, SUSPECT, log_t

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
REMOTE = 2.0  # times the usual spread, from which a row's kept cells make it remote
BAD_ROW = 0.001  # a row is bad as a whole if, at a rate of 10%, so many suspects are this unlikely

_WITHIN = (1 - REAL_GROSS) * (1 - 2 * special.stdtr(TAIL_DF, -CUTOFF)) + REAL_GROSS * UNSEEN[0]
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
        odd_rows = (cells.scales > REMOTE**2) | _crowded(suspects)
        chosen = ~np.isnan(cells.z) & ~bad_rows[cells.rows]
        rows, columns, z = cells.rows[chosen], cells.columns[chosen], cells.z[chosen]
        wrong = _error_density(model, table, cells).T[chosen]
        student = _T_HEIGHT * (1 + z[:, None] ** 2 / TAIL_DF) ** (-(TAIL_DF + 1) / 2)
        real = (1 - REAL_GROSS) * student + REAL_GROSS * wrong[:, :1] + 1e-200
        wrong *= doubted[chosen, None]
        return cls(
            rows,
            columns,
            cells.expected[chosen],
            cells.sd[chosen],
            z,
            real,
            wrong,
            bad_rows,
            odd_rows,
        )


def _crowded(suspects: Array) -> Mask:
    """The rows with more suspects than errors that fall independently would give, even in pairs."""
    usual = max(-np.log(max(np.mean(suspects == 0), 0.5)), np.median(suspects))
    return (suspects > 2) & (special.gammainc(np.maximum(suspects, 1), 2 * usual) < 10 * BAD_ROW)


def _error_density(model: CellModel, table: Array, cells: Aside) -> Array:
    """g at each cell's z. Errors are made on the scale of the data, not on the normal scale."""
    margins, recorded = model.margins.at(cells.columns), table[cells.rows, cells.columns]
    unit = ERROR_SIZES * np.exp(margins.skew**2 / 2)  # a skewed column's SD exceeds its spread
    size = np.abs(recorded - cells.expected).clip(max=FAR * margins.spread) / margins.spread / unit
    density = 2 * ERROR_FALLS * size**3 / (1 + size**4) ** (1 + ERROR_FALLS)  # half on each side
    return density / unit * margins.stretch(recorded) * np.sqrt(cells.variance) + 1e-30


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

        def pooled(kind: int, responses: Array) -> _Pooled:
            each = np.log(np.outer(_WITHIN, 1 - RATES) + UNSEEN[kind] * RATES)[:, None]
            logs = within[:, None, None, None] * each.repeat(responses.shape[1], axis=1)
            for part in (order[block] for block in row_blocks(cells.real[order])):
                columns, first = np.unique(cells.columns[part], return_index=True)
                terms = _likelihoods(cells.real[part], cells.wrong[part, kind], responses[part])[0]
                logs[columns] += np.add.reduceat(np.log(terms), first)
            return _pool(logs, recorded > 0)

        found = [pooled(kind, responses) for kind in range(len(UNSEEN))]
        evidence = np.array([each.evidence for each in found])
        kind, gross, mild = int(evidence.argmax()), int(evidence[:GROSS_KINDS].argmax()), -np.inf
        if kind != gross:
            blind = np.ones(responses.shape)
            by_response = [evidence[k] - pooled(k, blind).evidence for k in (kind, gross)]
            if by_response[0] > by_response[1]:
                mild = min(evidence[kind], by_response[0])
            else:
                kind = gross
        return cls(found[kind].posterior, kind, evidence[0], mild)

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


class _Pooled(NamedTuple):
    posterior: Array
    evidence: float


def _pool(logs: Array, checked: Mask) -> _Pooled:
    """From the columns' log likelihoods. EM finds the share of the columns that have each tail."""
    logs = logs + np.log(FOLLOWING_PRIOR + 1e-300)[:, :, None]
    by_rate = np.logaddexp.reduce(logs[checked], axis=2)
    by_tail = np.logaddexp.reduce(by_rate + np.log(_SHARED + 1e-300)[:, None, None, :], axis=3)
    top = by_tail.max(axis=2, keepdims=True)
    likelihood, shares = np.exp(by_tail - top), np.tile(TAIL_PRIOR, (len(_SHARED), 1, 1))
    for _ in range(10):
        joint = likelihood * shares
        counts = (joint / joint.sum(axis=2, keepdims=True)).sum(axis=1, keepdims=True)
        shares = (counts + TAIL_PRIOR_COLUMNS * TAIL_PRIOR) / (checked.sum() + TAIL_PRIOR_COLUMNS)
    columns = np.log((likelihood * shares).sum(axis=2)) + top[..., 0]
    totals = (
        columns.sum(axis=1) + TAIL_PRIOR_COLUMNS * np.log(shares[:, 0] / TAIL_PRIOR) @ TAIL_PRIOR
    )
    some = np.logaddexp.reduce(totals[1:])
    posterior = np.zeros(logs.shape)
    for k in range(1, len(_SHARED)):
        prior = np.log(np.outer(shares[k, 0], _SHARED[k]))[:, None] + totals[k] - some
        posterior[checked] += np.exp(logs[checked] + prior - columns[k, :, None, None, None])
    return _Pooled(posterior, float(some - np.log(len(RATES)) - totals[0]))
