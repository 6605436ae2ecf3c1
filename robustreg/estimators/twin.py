"""Twin SVRs, which fit a lower and an upper bound and predict their average."""

from dataclasses import dataclass
from typing import Any, cast

from sklearn.utils.validation import check_is_fitted

from robustreg.data.validation import check_new_data
from robustreg.estimators.composition import Range
from robustreg.estimators.docstrings import documented
from robustreg.estimators.features import KernelFeatures
from robustreg.estimators.parameters import BOOLEAN, NON_NEGATIVE, POSITIVE, tunable
from robustreg.estimators.svr import RIDGE
from robustreg.fits import Fit
from robustreg.numerics.arrays import Array
from robustreg.solvers.kernels import Kernel, KernelSpace, low_rank
from robustreg.solvers.losses import Expectiles, Grid, Loss
from robustreg.solvers.resistant import Reweighted
from robustreg.solvers.twins import Twin

_EPSILON = Range((0.1,), power=1)
_TINY_ALPHA = Range((1e-7,))


@dataclass(repr=False, eq=False, kw_only=True)
class _TwoBounds(KernelFeatures):
    C: Any = "auto"
    epsilon: Any = 0.1
    reweight: bool = False

    _rules = {"C": tunable(POSITIVE), "epsilon": tunable(NON_NEGATIVE), "reweight": BOOLEAN}

    def _published(self, grid: Grid) -> Loss:
        return Twin(grid)

    def _loss(self, grid: Grid) -> Loss:
        loss = self._published(grid)
        return Reweighted(loss) if self.reweight else loss

    def predict_bounds(self, X: Any) -> tuple[Array, Array]:
        """The lower and the upper function at the rows of X. They are not a prediction interval."""
        check_is_fitted(self, "fit_")
        X = check_new_data(self, X)
        middle, half = self.fit_.predict(X), cast(Fit, self.fit_.half_width).predict(X)
        return middle - half, middle + half


@documented
@dataclass(repr=False, eq=False, kw_only=True)
class TSVR(_TwoBounds):
    """Twin SVR (Peng 2010), on the design Z = [X, 1] or [K, 1].

    With e = y - epsilon - Z theta for the lower bound and e = Z theta - y - epsilon for the upper,
    each minimises alpha |theta|^2/2 + sum [e^2/2 + C (-e)+]. It resists outliers only with
    `reweight`.
    """

    alpha: Any = "auto"

    _rules = {"alpha": tunable(POSITIVE)}

    def _ranges(self) -> dict[str, Range]:
        return {"alpha": _TINY_ALPHA, "C": Range((0.01, 0.1, 1.0), power=1), "epsilon": _EPSILON}


@documented
@dataclass(repr=False, eq=False, kw_only=True)
class HNTSVR(TSVR):
    """:class:`TSVR` with C h((-e)+) in place of C (-e)+, where h is Huber's function."""

    delta: Any = "auto"
    reweight: bool = True

    _rules = {"delta": tunable(POSITIVE)}

    def _ranges(self) -> dict[str, Range]:
        return {
            "alpha": _TINY_ALPHA,
            "C": Range((0.1, 1.0, 10.0)),
            "delta": Range((1.345, 0.1), power=1),
            "epsilon": _EPSILON,
        }


@documented
@dataclass(repr=False, eq=False, kw_only=True)
class RHNTSVR(HNTSVR):
    """:class:`HNTSVR` with a tuned ridge penalty `alpha` (Gupta & Gupta 2021)."""

    def _ranges(self) -> dict[str, Range]:
        alphas = (100.0, 10.0, 1.0, 0.1, 1e-2, 1e-3, 1e-5, 1e-7)
        return super()._ranges() | {"alpha": Range(alphas, shrinks=1)}


@documented
@dataclass(repr=False, eq=False, kw_only=True)
class TLSSVR(_TwoBounds):
    """Twin least-squares SVR (Zhao, Zhao & Zhao 2013).

    The lower bound minimises |w|^2/2 + C sum v (y - epsilon - f(x))^2/2, and the upper mirrors it.
    The weights are our choice: v is 1.6 for rows outside the bound and 0.4 inside, so the bounds
    are the 0.2 and 0.8 expectiles, moved apart by `epsilon`.
    """

    def _ranges(self) -> dict[str, Range]:
        return {"C": RIDGE, "epsilon": _EPSILON}

    def _published(self, grid: Grid) -> Loss:
        return Expectiles(grid)


@documented
@dataclass(repr=False, eq=False, kw_only=True)
class STLSSVR(TLSSVR):
    """Sparse :class:`TLSSVR`: a kernel expansion on few centres, with every row in the loss.

    The centres are our choice: pivoted Cholesky pivots, until they hold all but 1e-4 of each
    diagonal entry of the kernel or number `max_rank`. `rank_` counts them.
    """

    max_rank: int | None = 200

    def _kernel_space(self, kernel: Kernel, X: Array) -> KernelSpace:
        return low_rank(kernel, X, self.max_rank or len(X), tol=1e-4)
