"""The functions of the response on which principal fitted components regress the predictors."""

import numpy as np

from robustreg.numerics.arrays import Array

BASES = ("poly", "fourier", "categ", "pcont", "pdisc")
MAX_CATEGORIES = 500


def slice_starts(y: Array, w: Array, n_slices: int) -> Array:
    """The least y of each slice. Ties stay together, so there may be fewer slices than asked.

    Slices hold equal weight. Whole-number weights are shared out as R's ldr shares out rows, so
    that the two give the same slices where y has no ties.
    """
    values, codes = np.unique(y[w > 0], return_inverse=True)
    if len(values) <= n_slices:
        return values
    mass = np.bincount(codes, w[w > 0]).cumsum()
    total, mass, k = mass[-1], mass[:-1], np.arange(1, n_slices)
    if (w == np.rint(w)).all():
        targets = k * (total // n_slices) + np.minimum(k, total % n_slices) - (n_slices > 2)
    else:
        targets = k * total / n_slices
    nearest = ((mass[:-1] + mass[1:]) / 2).searchsorted(targets - 1e-12 * total)
    return values[np.unique(np.r_[0, nearest + 1])]


def _powers(t: Array, degree: int) -> Array:
    rows = np.empty((degree, len(t)))
    rows[:1] = t
    for k in range(1, degree):
        np.multiply(rows[k - 1], t, out=rows[k])
    return rows


def _categories(y: Array, w: Array) -> Array:
    levels = np.unique(y[w > 0])
    if len(levels) > MAX_CATEGORIES:
        raise ValueError(
            f"basis='categ' takes at most {MAX_CATEGORIES} categories, but y has {len(levels)} "
            "distinct values. To slice a continuous y, use basis='pdisc' with degree=0."
        )
    return (y == levels[:-1, None]).astype(np.float64)


def _pieces(y: Array, w: Array, degree: int, n_slices: int, continuous: bool) -> Array:
    starts = slice_starts(y, w, n_slices)
    piece = starts.searchsorted(y, side="right") - 1
    rows = []
    for k, (low, high) in enumerate(zip(starts, [*starts[1:], y[w > 0].max()], strict=True)):
        ramp = (np.clip(y, low, high) - low) / (high - low or 1.0)
        rows.append(_powers(ramp if continuous else ramp * (piece == k), degree))
    if not continuous:
        rows.append(piece == np.arange(len(starts) - 1)[:, None])
    return np.vstack(rows)


def make_basis(
    y: Array, w: Array, basis: str = "poly", degree: int = 2, n_slices: int = 5
) -> Array:
    """Functions of y, as columns of weighted mean 0 whose span does not depend on y's units.

    =========  ==================================================================================
    "poly"     y, ..., y^degree
    "fourier"  cos(k t) and sin(k t) for k up to `degree`; t runs from 0 to pi over y's range
    "categ"    an indicator for each value of y but the last
    "pcont"    a polynomial of that degree on each of `n_slices` slices, joined continuously
    "pdisc"    the same, with jumps; degree 0 gives the indicators of the slices
    =========  ==================================================================================

    The columns lie within [-2, 2] and may be dependent. Rows of weight 0 hold arbitrary values.
    """
    if basis not in BASES:
        raise ValueError(f"basis must be one of {', '.join(map(repr, BASES))}; got {basis!r}.")
    if degree < 1 and basis not in ("pdisc", "categ"):
        raise ValueError(f"basis={basis!r} needs degree >= 1; got {degree}.")
    share = w / w.sum()
    if basis == "categ":
        rows = _categories(y, w)
    elif basis in ("pcont", "pdisc"):
        rows = _pieces(y, w, degree, n_slices, continuous=basis == "pcont")
    else:
        t = y - y[w.argmax()]  # exactly 0 for a constant y, which y minus its mean need not be
        t -= share.dot(t)
        t[w == 0] = 0
        low, high = t.min(), t.max()
        if basis == "poly":
            rows = _powers(t / (max(high, -low) or 1.0), degree)
        else:
            angles = np.outer(np.arange(1, degree + 1) * np.pi / (high - low or 1.0), t - low)
            rows = np.vstack([np.cos(angles) - 1, np.sin(angles)])
    rows -= rows.dot(share)[:, None]
    return rows.T
