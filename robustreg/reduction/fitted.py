"""Principal fitted components: maximum likelihood for X | y = mu + Gamma B f(y) + error.

S is the covariance of X, S_fit that of its projection on the basis f, and S_res = S - S_fit.
Delta is the covariance of the error, and the reduction is the span of Delta^-1 Gamma.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from robustreg.numerics.arrays import Array
from robustreg.numerics.linalg import NULL, column_variances, likeliest_ridge, orient, spectrum, svd
from robustreg.reduction.envelope import envelope

STRUCTURES = ("iso", "aniso", "unstr", "unstr2")

# The least share of a variance left unexplained. It keeps an exact fit finite.
EXACT = 1e-14
_MAX_ROUNDS = 5000
MAX_ENVELOPE = 1000  # unknowns in the Newton system of "unstr2", whose time grows as their cube


class Solution(NamedTuple):
    """One structure at one dimension d."""

    eigenvalues: Array
    axes: Array  # p x d, orthonormal, spanning the reduction
    signals: Array  # k x d: the fitted mean of X is (orthonormal basis) @ signals @ patterns
    patterns: Array  # d x p
    log_det: float  # of Delta, within the space in which X varies
    converged: bool = True


def _orthonormal(directions: Array) -> Array:
    return orient(np.linalg.qr(directions)[0])


def _leading(A: Array, d: int | None) -> tuple[Array, Array, Array]:
    """The first d singular triplets (U, s, V), or fewer where A has lower rank."""
    U, s, Vt = svd(A)
    rank = np.count_nonzero(s[:d] > NULL * s[0]) if len(s) else 0
    return U[:, :rank], s[:rank], Vt[:rank].T


class InverseRegression:
    """The least-squares regression of centred predictors on a centred basis of y.

    Every structure and dimension is solved from its few moments, which are computed once.
    """

    def __init__(self, Xc: Array, F: Array, w: Array) -> None:
        self.Xc, self.F, self.w = Xc, F, w
        self._solved: dict[tuple[str, int | None], Solution] = {}
        variances, axes = spectrum(F, w, mixed_units=False)
        self.whitener = axes / np.sqrt(variances)  # F @ whitener is an orthonormal basis
        self.slopes = self.whitener.T.dot((F.T * w).dot(Xc)) / w.sum()  # S_fit = slopes' slopes

    @cached_property
    def variances(self) -> Array:
        return column_variances(self.Xc, self.w)

    @cached_property
    def residual_variances(self) -> Array:
        return np.maximum(self.variances - (self.slopes**2).sum(axis=0), EXACT * self.variances)

    @cached_property
    def principal(self) -> tuple[Array, Array]:
        return spectrum(self.Xc, self.w)

    @cached_property
    def canonical(self) -> tuple[Array, Array, Array]:
        """Canonical correlations of X and the basis, as singular triplets in whitened X."""
        variances, axes = self.principal
        return _leading(self.slopes @ axes / np.sqrt(variances), None)

    @cached_property
    def supports_full_covariance(self) -> bool:
        """False if S_res is singular for lack of distinct rows, rather than by an exact fit."""
        if not (self.canonical[1] > 1 - 1e-6).any():
            return True
        needed, kept = len(self.principal[0]) + len(self.slopes) + 1, np.flatnonzero(self.w)
        return len(kept) >= needed and any(
            len(np.unique(np.hstack([self.Xc[rows], self.F[rows]]), axis=0)) >= needed
            for rows in (kept[: 4 * needed], kept)  # the first few rows nearly always settle it
        )

    def supports_envelope(self, d: int) -> bool:
        """Whether "unstr2" is small enough to solve at every dimension up to d."""
        p = self.dimension("unstr2")
        widest = min(d, p // 2)
        return widest * (p - widest) <= MAX_ENVELOPE

    def dimension(self, structure: str) -> int:
        """The number of dimensions in which the model lets X vary."""
        if structure in ("iso", "aniso"):
            return int(np.count_nonzero(self.variances))
        return len(self.principal[0])

    def unexplained(self, signals: Array, patterns: Array) -> Array:
        """Each predictor's variance about a fitted mean."""
        return self.residual_variances + ((self.slopes - signals @ patterns) ** 2).sum(axis=0)

    def solve(self, structure: str, d: int | None = None) -> Solution:
        """The maximum-likelihood solution with d components, or as many as there are."""
        if structure not in STRUCTURES:
            choices = ", ".join(map(repr, STRUCTURES))
            raise ValueError(f"structure must be one of {choices}; got {structure!r}.")
        if (structure, d) not in self._solved:
            self._solved[structure, d] = getattr(self, f"_{structure}")(d)
        return self._solved[structure, d]

    def _iso(self, d: int | None) -> Solution:
        U, s, V = _leading(self.slopes, d)
        patterns, p = U.T @ self.slopes, self.dimension("iso")
        log_det = p * float(np.log(self.unexplained(U, patterns).sum() / p)) if p else 0.0
        return Solution(s * s, orient(V), U, patterns, log_det)

    def _aniso(self, d: int | None) -> Solution:
        starts = [self.residual_variances]
        if d is not None and 0 < d < len(self.slopes):  # only then can there be local maxima
            starts.append(self.variances)
        return min((self._alternate(start, d) for start in starts), key=lambda end: end.log_det)

    def _alternate(self, delta: Array, d: int | None) -> Solution:
        """Update the mean and the diagonal Delta in turn; each step raises the likelihood."""
        constant = self.variances == 0
        delta = delta + constant
        for _ in range(_MAX_ROUNDS):
            scale = np.sqrt(delta)
            U, s, V = _leading(self.slopes / scale, d)
            patterns = U.T @ self.slopes
            previous, delta = delta, self.unexplained(U, patterns) + constant
            if converged := bool(np.abs(delta / previous - 1).max() < 1e-11):
                break
        axes = _orthonormal(V * (~constant / scale)[:, None])
        return Solution(s * s, axes, U, patterns, float(np.log(delta).sum()), converged)

    def _unstr(self, d: int | None) -> Solution:
        if not self.supports_full_covariance:
            raise ValueError(
                "The structures 'unstr' and 'unstr2' estimate a full error covariance, which is "
                "singular unless there are more distinct rows than predictors and basis functions "
                f"together ({self.Xc.shape[1]} + {len(self.slopes)} here). Use structure='iso' or "
                "'aniso', or fewer predictors."
            )
        variances, axes = self.principal
        U, correlations, V = self.canonical
        U, explained = U[:, :d], correlations[:d] ** 2
        unexplained = np.maximum(1 - explained, EXACT)
        return Solution(
            explained / unexplained,
            _orthonormal(axes @ (V[:, :d] / np.sqrt(variances)[:, None])),
            U,
            U.T @ self.slopes,
            float(np.log(variances).sum() + np.log(unexplained).sum()),
        )

    def _unstr2(self, d: int | None) -> Solution:
        free = self._unstr(d)
        d = len(free.eigenvalues)
        if d == 0:
            return free
        if not self.supports_envelope(d):
            raise ValueError(
                f"structure='unstr2' is limited to d (p - d) <= {MAX_ENVELOPE} at each dimension "
                f"up to d = {d}, and p is {self.dimension('unstr2')}. Use fewer components or "
                "predictors, or structure='unstr'."
            )
        variances, axes = self.principal
        _, correlations, V = self.canonical
        shrink = 1 - np.sqrt(np.maximum(1 - correlations**2, EXACT))
        residual_root = (np.eye(len(V)) - V * shrink @ V.T) * np.sqrt(variances)
        guesses = [axes.T @ free.axes, np.linalg.qr(axes.T @ free.patterns.T)[0]]
        smaller = axes.T @ self.solve("unstr2", d - 1).axes
        log_det, G, converged = envelope(variances, residual_root, guesses, smaller)
        G = axes @ G
        _, s, turn = svd(self.slopes @ G)
        return Solution(s * s, orient(G @ turn.T), self.slopes @ G, G.T, log_det, converged)


def fitted_axes(
    Xc: Array, F: Array, w: Array, structure: str = "iso", d: int | None = None
) -> tuple[Array, Array]:
    """Principal fitted components.

    Parameters
    ----------
    Xc : array of shape (n, p)
        Columns of weighted mean 0.
    F : array of shape (n, r)
        The basis, from `make_basis`.
    w : array of shape (n,)
        Frequency weights.
    structure : {"iso", "aniso", "unstr", "unstr2"}
    d : int, optional
        The number of components; all by default. There are never more than the rank of S_fit.

    Returns
    -------
    eigenvalues : array of shape (d,)
        In falling order: of S_fit ("iso"), Delta^-1 S_fit ("aniso"), S_res^-1 S_fit ("unstr"), or
        S_fit within the reduction ("unstr2").
    axes : array of shape (p, d)
        Orthonormal columns. For "iso" and "unstr", the first j span the solution for d = j.

    Raises
    ------
    ValueError
        If there are too few rows for an unstructured covariance.
    """
    regression = InverseRegression(Xc, F, w)
    if structure == "iso":  # spares the pass over X that only the likelihood needs
        _, s, V = _leading(regression.slopes, d)
        return s * s, orient(V)
    return regression.solve(structure, d)[:2]


def ridge_axes(Xc: Array, F: Array, y: Array, w: Array) -> tuple[Array, Array]:
    """`fitted_axes` for "unstr" with a ridge added to S_res, which needs no more rows than columns.

    The ridge maximises the marginal likelihood of the regression of y on X.
    """
    variances, axes = spectrum(Xc, w)
    if not len(variances):
        return variances, axes
    scores, share = Xc @ axes, w / w.sum()
    y = y - share @ y
    ridges = variances.mean() * 10.0 ** np.arange(2, -6.1, -0.25)
    moments = variances, (share * y) @ scores, float(share @ y**2)
    lengths = np.sqrt(variances + likeliest_ridge(*moments, w.sum() - 1, ridges, EXACT)[0])
    values, V = fitted_axes(scores / lengths, F, w)
    return values, _orthonormal(axes @ (V / lengths[:, None]))
