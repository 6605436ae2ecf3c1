"""Least trimmed squares and robust distances, by concentration steps from fixed starts.

The steps are those of Rousseeuw & Van Driessen. The starts are deterministic, weights are
frequencies, and neither the order of the rows nor the units of a column matter.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.special import chdtri, ndtri
from sklearn.utils.extmath import randomized_svd

from robustreg.numerics.arrays import Array, Indices, Mask
from robustreg.numerics.jit import for_loops
from robustreg.numerics.linalg import row_blocks, with_ones
from robustreg.numerics.weighted import MAD_TO_SD, evenly
from robustreg.robust import constants as c
from robustreg.robust.subsets import (
    NULL,
    TIES,
    column_spreads,
    concentrate,
    select,
    squared_lengths,
    whitener,
)

_SCALED_ROWS = 20_000  # enough for medians and MADs, which only set the working units
REACH = 1e30  # standardised values are clipped here, so that their squares stay finite


@dataclass(slots=True)
class Trimmed:
    """A least trimmed squares fit. `scale` estimates a normal SD, and is 0 for an exact fit."""

    coef: Array
    intercept: float
    scale: float
    residuals: Array


def enough_rows(n: int) -> Indices | slice:
    """All of n rows or, if they are very many, an even sample."""
    return evenly(n, _SCALED_ROWS) if n > 2 * _SCALED_ROWS else slice(None)


def robust_scaling(X: Array, w: Array, overwrite: bool = False) -> tuple[Array, Array, Array, Mask]:
    """Standardised columns, their medians and spreads, and which columns are continuous.

    A column is not continuous if it has two values, or one value on over half of the weight.
    """
    rows = enough_rows(len(w))
    sample = for_loops(X[rows]), for_loops(w[rows])
    centre, spread, continuous = found = column_spreads(*sample, MAD_TO_SD)
    if len(sample[1]) < len(w):  # the sample may miss a tied column's few other values
        for j in np.flatnonzero(continuous == 0):
            if (X[:, j] != centre[j]).any():
                found[:, [j]] = column_spreads(X[:, [j]].copy(), w, MAD_TO_SD)
    Z = X if overwrite else np.empty(X.shape)
    for rows in row_blocks(X):
        block = np.subtract(X[rows], centre, out=Z[rows])
        block /= spread
        np.maximum(np.minimum(block, REACH, out=block), -REACH, out=block)
    return Z, centre, spread, continuous > 0


def least_rows(scores: Array, w: Array, share: float) -> Mask:
    """The rows whose scores are the least `share` of the weight, with all that tie with them."""
    return scores <= select(scores, w, share) * TIES + NULL**2


def thin(Z: Array, w: Array, p: int) -> tuple[Indices, Array]:
    """Rows and weights of a systematic sample, by distance from the centre, to search on."""
    size = c.SEARCHED_ROWS + 15 * p
    if w.sum() <= size:
        return np.arange(len(w)), w
    pool = enough_rows(len(w))
    pool, Z, w = np.arange(len(w))[pool], Z[pool], w[pool]
    # Unequal column weights part the rows of a balanced design. They go by the columns' sizes, so
    # that the order of the columns matters only among those of one size.
    sizes = np.log1p(np.einsum("ij,ij,i->j", Z, Z, w)).round(9)
    ranks = sizes.argsort(kind="stable").argsort()
    order = np.einsum("ij,ij,j->i", Z, Z, np.sqrt(2 + ranks)).argsort()
    mass = w[order].cumsum()
    picks = mass.searchsorted((np.arange(size) + 0.618034) * mass[-1] / size)
    rows, counts = np.unique(order[picks], return_counts=True)
    return pool[rows], counts.astype(np.float64)


def spherical_scores(Z: Array, w: Array, count: int) -> Array:
    """Scores on the leading principal axes of the rows' directions, which no row can dominate."""
    lengths = np.sqrt(np.einsum("ij,ij->i", Z, Z))
    signs = Z * (np.sqrt(w) / np.maximum(lengths, 1e-9))[:, None]
    if min(Z.shape) > 5 * max(count, 100):  # a few of very many axes need no full decomposition
        return Z @ randomized_svd(signs.T, count, n_iter=1, transpose=False, random_state=0)[0]
    wide = Z.shape[1] > len(Z)
    values, axes = lapack.dsyevd(signs @ signs.T if wide else signs.T @ signs, lower=1)[:2]
    count = min(count, int(np.count_nonzero(values > 1e-10 * values[-1])))
    axes = axes[:, ::-1][:, :count]
    return Z @ (signs.T @ axes / np.sqrt(values[::-1][:count]) if wide else axes)


def _ridge(D: Array, size: float) -> Array:
    """A penalty of this size on all columns but the first."""
    penalty = np.full(D.shape[1], size)
    penalty[0] = 0.0
    return penalty


def far_rows(squared: Array, w: Array, cut: float) -> Mask:
    """Rows whose squared distance is `cut` SDs above the bulk, on the cube-root scale.

    The SD comes from the lower half of the distances, which far rows do not reach.
    """
    roots = np.cbrt(squared)
    low, centre = select(roots, w, 0.15), select(roots, w, 0.5)
    return roots > centre * TIES + cut * max(centre - low, 0.05 * centre)


def squared_distances(Z: Array, w: Array) -> Array:
    """Squared distances from the bulk of standardised columns, up to a common factor."""
    count = max(1, min(100, int(w.sum() / 3)))
    if Z.shape[1] > count:
        scores = spherical_scores(Z, w, min(count, 10))
        rest = np.einsum("ij,ij->i", Z, Z) - np.einsum("ij,ij->i", scores, scores)
        Z = robust_scaling(np.column_stack([scores, np.cbrt(rest.clip(1e-6))]), w)[0]
    rows, u = thin(Z, w, Z.shape[1])
    sample = with_ones(Z[rows])
    ridge = _ridge(sample, 0.005 * u.sum() + 0.05 * Z.shape[1])
    squared = np.einsum("ij,ij->i", sample[:, 1:], sample[:, 1:])
    share = min(0.55, (u.sum() + sample.shape[1]) / (2 * u.sum()))
    concentrate(sample, u, squared[None], share, ridge, False, 6)
    for _ in range(2):
        T = whitener(sample, u * ~far_rows(squared, u, c.FAR), 2 * ridge)[1:]
        squared = squared_lengths(sample, T)
    if u is w:
        return squared
    return np.concatenate([squared_lengths(with_ones(Z[part]), T) for part in row_blocks(Z)])


def as_counts(w: Array) -> Array:
    """The weights, scaled up to average 1 if they are too small to be counts."""
    return w * max(1.0, np.count_nonzero(w) / w.sum())


def robust_distances(X: Array, w: Array) -> Array:
    """Distance of each row from the bulk of X, by a reweighted minimum covariance determinant.

    For normal columns the squares are about chi-squared, with as many degrees of freedom as X has
    continuous columns (see `robust_scaling`); the other columns are left out. A small ridge copes
    with collinearity, and a wide X is first reduced to its leading components and the distance
    from them. Rows of weight 0 get a distance but have no influence.
    """
    used, w = w > 0, as_counts(w)
    _, centre, spread, continuous = robust_scaling(X[used], w[used])
    if not continuous.any():
        return np.zeros(len(w))
    Z = ((X - centre) / spread)[:, continuous].clip(-REACH, REACH)
    squared = squared_distances(np.ascontiguousarray(Z), w)
    typical = select(squared, w, 0.5)
    return np.sqrt(squared * chdtri(continuous.sum(), 0.5) / (typical or 1.0))


def trimmed_candidates(
    D: Array, w: Array, share: float, Z: Array, extra: list[Array], penalty: Array
) -> Array:
    """Squared residuals of the best three local minima of the trimmed sum of squares.

    D is a design with the response last. Starts come from the scatter of the centred points Z
    (which end with it too), from least squares, and from `extra` scores of the rows.
    """
    residuals = D @ whitener(D, w, penalty)[-1]
    lengths, sides = np.einsum("ij,ij->i", Z, Z), [residuals, -residuals, Z[:, -1], -Z[:, -1]]
    found = np.array([lengths, Z[:, -1] ** 2, residuals**2, *extra, *sides])
    found[-4:] -= found[-4:].min(axis=1, keepdims=True)
    for steps in 3, 30:
        objectives = concentrate(D, w, found, share, penalty, True, steps).tolist()
        best: list[int] = []
        for i in sorted(range(len(found)), key=objectives.__getitem__):
            if not best or objectives[i] - objectives[best[-1]] > 1e-9 * objectives[i]:
                best.append(i)
        found = found[best[:3]]
    return found


def trimmed_regression(X: Array, y: Array, w: Array, coverage: float = 0.5) -> Trimmed:
    """Least trimmed squares: minimise the least `coverage` of the weighted squared residuals.

    The coverage is raised to (n + p + 2) / 2n if it is lower, where n is the total weight. X may
    have no columns, dummies or collinear columns. As with any trimmed fit, every row of a rare
    level may be left out; its coefficient is then 0.
    """
    used = w > 0
    u = as_counts(w[used])
    Z, centre, spread, continuous = robust_scaling(np.column_stack([X, y])[used], u)
    n, p = u.sum(), X.shape[1]
    share = min(1.0, max(coverage, (n + p + 2) / (2 * n)))
    D, (rows, counts) = with_ones(Z), thin(Z, u, p)
    continuous[-1], penalty = False, np.zeros(p + 2)
    bulk = Z[rows].compress(continuous, axis=1)
    extra = [squared_distances(bulk, counts)] if continuous.any() else []
    squares = trimmed_candidates(
        D[rows],
        counts,
        share,
        Z[rows].compress(np.r_[continuous[:-1], True], axis=1),
        extra,
        penalty,
    )[:1]
    if counts is not u:
        kept = counts * (squares[0] <= select(squares[0], counts, share))
        squares = (whitener(D[rows], kept, penalty)[-1:] @ D.T) ** 2
        concentrate(D, u, squares, share, penalty, True, 5)
    root = np.sqrt(u * least_rows(squares[0], u, share))
    solution = np.linalg.lstsq(D[:, :-1] * root[:, None], D[:, -1] * root, rcond=1e-10)[0]
    unit = spread[-1] if np.isfinite(spread[-1]) else 0.0
    coef = unit * solution[1:] / spread[:-1]
    intercept = float(centre[-1] + unit * solution[0] - centre[:-1] @ coef)
    residuals = y - X @ coef - intercept
    squared = residuals[used] ** 2
    limit = select(squared, u, share)
    mean_square = limit + u @ np.minimum(squared - limit, 0) / (share * n)
    edge = ndtri((1 + min(share, 1 - 1e-12)) / 2)
    normal = 1 - np.sqrt(2 / np.pi) * edge * np.exp(-(edge**2) / 2) / share
    scale = float(np.sqrt(max(mean_square, 0) / normal * n / max(n - p - 1, 1)))
    return Trimmed(coef, intercept, scale if scale > 1e-10 * unit else 0.0, residuals)
