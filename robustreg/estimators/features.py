"""The features that a loss can be composed with: a kernel, principal or fitted components."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np

from robustreg.data.model import ModelData
from robustreg.estimators.composition import Choices, Composed, as_list, is_auto
from robustreg.estimators.parameters import (
    BOOLEAN,
    COUNT,
    FRACTION,
    NONE,
    POSITIVE,
    number,
    one_of,
    tunable,
)
from robustreg.estimators.tuning import thin
from robustreg.fits import Fit, KernelRank, Reduction
from robustreg.numerics.arrays import Array
from robustreg.numerics.linalg import column_variances, covariance, principal_axes, spectrum
from robustreg.numerics.scaling import Units, standard_columns, standardize
from robustreg.numerics.weighted import scale_about_median
from robustreg.reduction.bases import BASES, make_basis
from robustreg.reduction.fitted import STRUCTURES, fitted_axes, ridge_axes
from robustreg.robust.trimmed import robust_scaling
from robustreg.solvers.kernels import (
    KERNELS,
    Kernel,
    KernelSpace,
    RelevanceKernel,
    dense_space,
    factored,
    kernel_space,
    pair_descent,
)
from robustreg.solvers.losses import Loss, Path, Pinball, Tube
from robustreg.solvers.peaks import peak_scale
from robustreg.solvers.relevance import learn_relevance
from robustreg.solvers.resistant import resistant_weights
from robustreg.solvers.spaces import Space

_MOST_COMPONENTS = 200  # that "auto" tries
_FAINT = 1e-3  # the sum of a component's squared scores
_MOST_REFINED = 50_000  # rows; with more, a narrow kernel needs a higher rank than it gets
RELEVANCE = "relevance"  # the value of gamma that learns one for each column
_REMOTE, _MOST_REMOTE = 2.5, 0.15  # MADs from a column's median; the share of rows it may cost
_RELEVANCE_COLUMNS = 50  # the most for which "auto" tries it
_RELEVANCE_ROWS = 30  # the fewest, besides one for each column


class ApproximationWarning(UserWarning):
    """A low-rank kernel misses enough of the exact one that the fit may be too smooth."""


def linear_space(X: Array, w: Array) -> Space:
    """X's columns or, when they outnumber the rows, an orthonormal basis of the rows' span."""
    if X.shape[1] <= len(X):
        return Space(np.ascontiguousarray(X.T))
    axes = spectrum(X, w)[1]
    return Space(axes.T @ X.T, axes)


def _n_varying(X: Array, w: Array) -> int:
    return max(int((X[w.argmax()] != X)[w > 0].any(axis=0).sum()), 1)


def _relevance_kernel(X: Array, y: Array, w: Array) -> RelevanceKernel:
    """The kernel that suits these rows. Its cost is cubic, so of many rows it sees 200 to 600.

    It sees none that are remote in X, since a kernel can always be found that fits those.
    """
    distinct = thin(ModelData(X, y, w), len(y))
    Z, _, _, continuous = robust_scaling(distinct.X, distinct.frequencies)
    distances = np.abs(Z[:, continuous]).max(axis=1, initial=0.0).round(9)
    distinct = distinct.take(distances <= max(_REMOTE, np.quantile(distances, 1 - _MOST_REMOTE)))
    few = thin(distinct, min(max(len(distinct.y) // 2, 200), 600))
    units, X, y = standardize(few.X, few.y, few.frequencies, True, True)
    y /= peak_scale(X, y)
    gammas, strengths, shares = learn_relevance(X, y, few.frequencies, len(distinct.y))
    return RelevanceKernel(gammas=gammas / units.x_scale**2, strengths=strengths, shares=shares)


@dataclass(repr=False, eq=False, kw_only=True)
class KernelFeatures(Composed):
    kernel: str = "linear"
    gamma: Any = "auto"
    degree: int = 3
    max_rank: int | None = None

    _rules = {
        "kernel": one_of(*KERNELS),
        "gamma": tunable(POSITIVE | one_of(RELEVANCE)),
        "degree": COUNT,
        "max_rank": NONE | COUNT,
    }

    def _is_linear(self) -> bool:
        return self.kernel == "linear"

    def _centres(self, loss: Loss) -> bool:
        return self.kernel == "linear" and loss.free

    def _crowding(self, X: Array, w: Array) -> float:
        return max(_n_varying(X, w) / 10, 1.0) if self.kernel == "linear" else 1.0

    def _choices(self, X: Array, w: Array) -> Choices:
        if self.kernel == "linear":
            return {}
        if not is_auto(self.gamma):
            numbers = sorted(each for each in as_list(self.gamma) if each != RELEVANCE)
            learnt = RELEVANCE in as_list(self.gamma)
            if learnt and self.kernel != "rbf":
                raise ValueError(f"gamma='relevance' needs kernel='rbf'; got {self.kernel!r}.")
            return {"gamma": numbers + [RELEVANCE] * learnt}
        p = _n_varying(X, w)
        spread = float(p)  # the mean squared distance from the centre
        if not self.standardize:
            spread = float(column_variances(X - w @ X / w.sum(), w).sum()) or 1.0
        if self.kernel == "poly":
            return {"gamma": [factor / spread for factor in (0.1, 1.0)]}
        if self.kernel == "erbf":
            return {"gamma": [factor / spread**0.5 for factor in (1 / 16, 1 / 4, 1.0)]}
        # The fewer the dimensions, the more detail the rows can resolve.
        gammas: list[Any] = [4.0 ** (k - min(p, 3)) / spread for k in range(5)]
        learnt = 1 < p <= _RELEVANCE_COLUMNS and float(w.sum()) >= _RELEVANCE_ROWS + p
        return {"gamma": gammas + [RELEVANCE] * learnt}

    def _finer(self, X: Array, y: Array, w: Array, fit: Fit) -> Choices | None:
        """Narrower kernels, if the residuals along a single predictor still form a curve."""
        if not (self.kernel == "rbf" and is_auto(self.gamma) and X.shape[1] == 1):
            return None
        x, y, w = X[w > 0], y[w > 0], w[w > 0]
        which = np.unique(x[:, 0], return_inverse=True)[1]
        if not 100 <= which.max() < _MOST_REFINED:
            return None
        means = np.bincount(which, w * (y - fit.predict(x))) / np.bincount(which, w)
        size, step = np.median(np.abs(means)), np.median(np.abs(np.diff(means)))
        if size < 0.01 * scale_about_median(y, w) or step > size:
            return None
        last = self._choices(x, w)["gamma"][-1]
        return {"gamma": [fit.params["gamma"], *(last * 4.0**k for k in range(1, 5))]}

    def _kernel(self, gamma: Any, X: Array, y: Array, w: Array) -> Kernel:
        if gamma == RELEVANCE:
            return _relevance_kernel(X, y, w)
        return Kernel(self.kernel, gamma, self.degree)

    def _kernel_space(self, kernel: Kernel, X: Array) -> KernelSpace:
        return kernel_space(kernel, X, self.max_rank)

    def _spaces(self, X: Array, y: Array, w: Array, choices: Choices) -> Iterator[Space]:
        if self.kernel == "linear":
            yield linear_space(X, w)
            return
        for gamma in choices["gamma"]:
            space = self._kernel_space(self._kernel(gamma, X, y, w), X)
            space.y_scale = 1.0 if self.standardize else None
            yield space

    def _solve(
        self, loss: Loss, X: Array, y: Array, w: Array, choices: Choices
    ) -> tuple[Space, Path]:
        if self.kernel == "linear" or not isinstance(loss, Tube | Pinball):
            return super()._solve(loss, X, y, w, choices)
        kernel = self._kernel(choices["gamma"][0], X, y, w)
        space = factored(kernel, X, self.max_rank)
        if space is None and (solved := pair_descent(kernel, X, y, w, loss.table[0])):
            return solved
        space = space or dense_space(kernel, X)
        return space, loss.solve(space, y, w)

    def _raced(self) -> str | None:
        return "gamma" if self.kernel != "linear" and is_auto(self.gamma) else None

    def _extrapolates(self, choices: Choices) -> bool:
        return RELEVANCE in choices.get("gamma", ())  # a plain kernel falls back to the mean

    def _left_out(self, loss: Loss, X: Array, y: Array, w: Array, choices: Choices) -> list[Array]:
        """A relevance is learnt from y, so each third of the rows is judged under the others'."""
        if RELEVANCE not in choices.get("gamma", ()):
            return super()._left_out(loss, X, y, w, choices)
        learnt, third = np.empty((len(loss.table), len(y))), np.arange(len(y)) % 3
        for rows in (third == k for k in range(3)):
            space = self._kernel_space(_relevance_kernel(X[~rows], y[~rows], w[~rows]), X)
            learnt[:, rows] = loss.leave_one_out(space, y, w)[:, rows]
        return [*super()._left_out(loss, X, y, w, {"gamma": choices["gamma"][:-1]}), learnt]

    def _effort(self, p: int) -> tuple[int, int]:
        return super()._effort(p) if self.kernel == "linear" else (1200, 500)

    def _describe(self, fit: Fit, space: Space, units: Units, w: Array) -> None:
        if isinstance(space, KernelSpace):
            fit.kernel = KernelRank(len(space.centres), space.error)
            if isinstance(space.kernel, RelevanceKernel):
                fit.relevance = space.kernel.shares

    def adopt(self, fit: Fit) -> Self:
        if self.max_rank is None and fit.kernel and fit.kernel.kernel_error > 0.05:
            warnings.warn(
                f"To save memory the kernel was cut to rank {fit.kernel.rank}, which misses "
                f"{fit.kernel.kernel_error:.0%} of its trace. Raise max_rank for a closer fit.",
                ApproximationWarning,
                stacklevel=3,
            )
        return super().adopt(fit)


@dataclass(repr=False, eq=False, kw_only=True)
class PrincipalFeatures(Composed):
    n_components: Any = "auto"

    _rules = {"n_components": tunable(COUNT | FRACTION)}
    _uses_y = False  # components that are fitted to y may use up all of X

    def _most_components(self, X: Array, w: Array) -> int:
        return min(X.shape[1], _MOST_COMPONENTS, max(int(w.sum()) - 1, 1))

    def _choices(self, X: Array, w: Array) -> Choices:
        if is_auto(self.n_components):
            most = self._most_components(X, w)
            counts = (
                np.unique(np.geomspace(1, most, 12).round()) if most > 15 else range(1, most + 1)
            )
            return {"n_components": [int(count) for count in counts]}
        sizes = sorted(as_list(self.n_components))
        if sizes[-1] > X.shape[1]:
            raise ValueError(
                f"n_components={sizes[-1]} is more than X has columns (n_features={X.shape[1]})."
            )
        return {"n_components": sizes}

    def _is_faint(self, X: Array, w: Array, choices: Choices) -> bool:
        """Whether a component to be tried has next to no spread, as is usual in spectra."""
        if self._uses_y:
            return False
        variances = spectrum(standard_columns(X, w, self.standardize)[2], w)[0]
        count = max(_count(variances, size) for size in choices["n_components"])
        return bool(count and w.sum() * variances[count - 1] < _FAINT)

    def _spaces(
        self, X: Array, y: Array, w: Array, choices: Choices
    ) -> Iterator[Space | Exception]:
        return _nested(X, *principal_axes(X, w), choices["n_components"])

    def _describe(self, fit: Fit, space: Space, units: Units, w: Array) -> None:
        assert space.axes is not None
        count, spread = len(space.M), covariance(space.M.T, w)
        axes = space.axes.T
        fit.reduction = Reduction(count, axes, spread, units.x_mean, units.x_scale, axes)
        if count and not self._uses_y:
            fit.most_edf = 1.0 + count


def _count(values: Array, size: float) -> int:
    """A number of components, or the fewest that hold a share of the values; at most all."""
    if not isinstance(size, Integral) and len(values):
        held = values.cumsum()
        size = held.searchsorted(size * held[-1] * (1 - 1e-12)) + 1
    return min(int(size), len(values))


def _nested(X: Array, values: Array, axes: Array, sizes: list[Any]) -> Iterator[Space]:
    """The leading components for each size. A size that adds none repeats the same object."""
    counts = [_count(values, size) for size in sizes]
    scores = np.ascontiguousarray(axes[:, : max(counts)].T @ X.T)
    spaces = {count: Space(scores[:count], axes[:, :count]) for count in counts}
    return (spaces[count] for count in counts)


@dataclass(repr=False, eq=False, kw_only=True)
class FittedFeatures(PrincipalFeatures):
    structure: Any = "auto"
    basis: str = "poly"
    degree: int = 2
    n_slices: int = 5
    reweight: bool = True

    _rules = {
        "structure": tunable(one_of(*STRUCTURES, "ridge")),
        "basis": one_of(*BASES),
        "degree": number("an integer >= 0", lambda v: isinstance(v, Integral) and int(v) >= 0),
        "n_slices": COUNT,
        "reweight": BOOLEAN,
    }
    _uses_y = True

    def _most_components(self, X: Array, w: Array) -> int:
        return min(X.shape[1], self.degree if self.basis == "poly" else 4)

    def _choices(self, X: Array, w: Array) -> Choices:
        usual = ["iso", "unstr" if w.sum() > 3 * X.shape[1] else "ridge"]
        structures = usual if is_auto(self.structure) else as_list(self.structure)
        return {"structure": structures, **super()._choices(X, w)}

    def _spaces(
        self, X: Array, y: Array, w: Array, choices: Choices
    ) -> Iterator[Space | Exception]:
        centred, sizes = X, choices["n_components"]
        if self.reweight:
            w = w * resistant_weights(linear_space(X, w), y, w)[0]
            centred = X - w @ X / w.sum()
        F = make_basis(y, w, self.basis, self.degree, self.n_slices)
        for structure in choices["structure"]:
            spaces: list[Space | Exception]
            try:
                if structure == "ridge":
                    values, axes = ridge_axes(centred, F, y, w)
                else:
                    values, axes = fitted_axes(centred, F, w, structure)
                if structure in ("iso", "unstr", "ridge"):
                    spaces = list(_nested(X, values, axes, sizes))
                else:  # the solution for d components does not contain the one for fewer
                    counts = [_count(values, size) for size in sizes]
                    fits = [fitted_axes(centred, F, w, structure, d) for d in counts]
                    spaces = [next(_nested(X, *fit, [len(fit[0])])) for fit in fits]
            except ValueError as too_few_rows:
                spaces = [too_few_rows] * len(sizes)
            yield from spaces
