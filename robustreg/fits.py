"""What every fit returns: a function of X, and the parts that its method has."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

import numpy as np

from robustreg.data.model import ModelData
from robustreg.data.variables import Variables
from robustreg.numerics.arrays import Array, Indices, Mask
from robustreg.numerics.linalg import row_blocks
from robustreg.numerics.span import Span

_EMPTY = partial(np.empty, (0, 0))


@dataclass(slots=True)
class RowWeights:
    """A method's own robustness `weights`, from 0 to 1, and its flags, in the caller's order.

    Each row counts in the fit by its robustness weight times its `precision`, if there is one.
    A fit without an `ErrorModel` may keep its studentised residuals and their cutoff here.
    """

    weights: Array
    outliers: Mask
    precision: Array | None = None
    scores: Array | None = None
    cutoff: float = np.inf


@dataclass(slots=True)
class ErrorModel:
    """What the default fit found out about its errors.

    A row is flagged when its studentised held-out error, in `scores`, exceeds `cutoff` in size.
    That is Bonferroni's limit on `df` degrees of freedom, times `lowered` if a clump adjoins the
    bulk. A longer tail's scores were divided by `stretch`, whose sign gives its side.

    The errors' SD follows `driver` (a column of X, or -1 for the fit), may differ `by_level`, and
    falls as the relative weight to half of `weight_power`. The precision weights allow for `heavy`
    tails too, and count with the exponent `power`. The intercept is `shift` above that of weighted
    least squares.
    """

    scores: Array
    cutoff: float
    df: float
    lowered: float
    stretch: float
    driver: int | None
    by_level: bool
    weight_power: float | None
    heavy: bool
    power: float
    shift: float


@dataclass(slots=True)
class Reduction:
    """Components, as rows, of the columns Z = (X - x_mean) / x_scale.

    The scores are Z @ components.T, and scores @ loadings is the part of Z that they hold. The two
    sets of rows are the same where the components are orthonormal.
    """

    n_components: int
    components: Array
    score_covariance: Array
    x_mean: Array
    x_scale: Array
    loadings: Array

    def scores(self, X: Array) -> Array:
        return (X - self.x_mean) / self.x_scale @ self.components.T


@dataclass(slots=True)
class KernelRank:
    """The number of centres, and the share of the kernel's trace that they miss."""

    rank: int
    kernel_error: float


@dataclass(slots=True)
class Curves:
    """The effective degrees of freedom of each smooth block. For each column of X, what its penalty
    adds to the variance of its score in the unshrunken fit."""

    edf: Array
    penalties: Array


@dataclass(slots=True)
class MinMax:
    """The certificate of a min-max fit, the rows that determine it, and those screened out."""

    gap: float
    epsilon_min: float
    epsilon_binds: bool
    active: Mask
    outliers: Mask


@dataclass(slots=True)
class Cells:
    """The cells that were replaced, by row and variable. A gap has no `recorded` value and no `z`.

    `X` is the design afterwards, and `added_variance` is what the replacements add to the error
    variance of each of its rows.
    """

    rows: Indices
    variables: Indices
    recorded: Array
    expected: Array
    z: Array
    X: Array
    added_variance: Array


@dataclass(slots=True)
class Scores:
    """An unshrunken linear fit to first order. Every covariance is computed from this.

    `estimate` holds the fit at the row `origin`, then the slopes. Its error is

        bread @ sum_i frequency_i design_i residual_i.

    The rows are the caller's. `design` is sqrt(weights) [1, X - origin] @ bread, and its columns
    are orthonormal under the frequencies. The sum has the covariance `meat` if the rows are
    independent, by the method's own estimate on `df` degrees of freedom. `bias` is added to any
    estimate of it, and `posterior` is the share of it that shrinking leaves.

    `reach(X, weights, level)` says how far below and above their means new responses lie, given
    their relative weights if those are known. If there is a `reason`
    why coefficients have no errors, the arrays after it are empty.
    """

    origin: Array
    estimate: Array
    df: float
    reach: Callable[[Array, Array | None, float], tuple[Array | float, Array | float]]
    reason: str = ""
    bread: Array = field(default_factory=_EMPTY)
    design: Array = field(default_factory=_EMPTY)
    residuals: Array = field(default_factory=_EMPTY)
    weights: Array = field(default_factory=_EMPTY)
    meat: Array = field(default_factory=_EMPTY)
    bias: Array | float = 0.0
    posterior: Array | None = None
    widened: Callable[[Array], Array] | None = None  # adds what the weights cost to another meat
    reshrunk: Callable[[Array], Array] | None = None  # the shrunken fit's change, from that sum
    spreads: Array | float = 1.0  # the residuals' relative SDs, of mean square 1, if levels differ
    note: str = ""  # for the summary

    def gap(self, plane: Array, X: Array, frequencies: Array) -> Array:
        """How far another plane lies from `estimate`, in the coordinates of the design."""
        change = plane - self.estimate
        moved = np.concatenate([(X[rows] - self.origin) @ change[1:] for rows in row_blocks(X)])
        return (frequencies * np.sqrt(self.weights) * (change[0] + moved)) @ self.design


@dataclass(slots=True)
class Fit:
    """A fitted function in the units of the data. A part that a method lacks is None.

    Attributes
    ----------
    coef, intercept, curve
        A linear fit has `coef`; any other has `curve`, to which `intercept` is added.
    params, cv_results
        The values of the tuning parameters, and the table of their search.
    quantile
        The quantile of y that it aims at.
    resampling
        The kind of bootstrap that suits it on these data.
    classical
        Whether it is plain least squares.
    saturated
        Whether most rows lie where a bounded loss is flat, and so had no say in the fit.
    edf, most_edf
        The effective number of coefficients, or a bound on it below the rank of X.
    relevance
        Each column's share of a learnt kernel's variance.
    cells, check
        The cells that it replaced; and a function of new rows' X and variables that does the same
        for them. It fills their gaps, and repairs bad cells if its third argument is true.
    scores, unshrunk
        For a method with its own errors, a function that gives them; and the fit that is tested.
    effects, span
        The effects of each absorbed factor's levels, of mean 0; the final weighted design.
    inclusion
        A function that gives each slope's probability of not being 0.
    half_width, ranges
        Half the gap between a twin's bounds; the regression of intervals' half-widths.
    lower, upper, recorded
        Confidence limits that an outside method gave, and whatever else it returned.
    """

    coef: Array | None
    intercept: float
    n_iter: int = 1
    converged: bool = True
    params: dict[str, Any] = field(default_factory=dict)
    curve: Callable[[Array], Array] | None = None
    quantile: float = 0.5
    classical: bool = False
    resampling: str = "pairs"
    saturated: bool = False
    scale: float | None = None
    edf: float | None = None
    most_edf: float | None = None
    objective: float | None = None
    objective_history: Array | None = None
    cv_results: dict[str, Array] | None = None
    rows: RowWeights | None = None
    noise: ErrorModel | None = None
    inclusion: Callable[[], Array] | None = None
    reduction: Reduction | None = None
    kernel: KernelRank | None = None
    relevance: Array | None = None
    curves: Curves | None = None
    minmax: MinMax | None = None
    cells: Cells | None = None
    check: Callable[[Array, Variables, bool], Cells] | None = None
    scores: Callable[[], Scores] | None = None
    unshrunk: "Callable[[], Fit] | None" = None
    effects: list[Array] | None = None
    span: Span | None = None
    half_width: "Fit | None" = None
    ranges: "Fit | None" = None
    lower: Array | None = None
    upper: Array | None = None
    recorded: dict[str, Any] | None = None

    def predict(self, X: Array) -> Array:
        if self.curve is not None:
            return self.curve(X) + self.intercept
        return X @ cast(Array, self.coef) + self.intercept

    @property
    def coefficients(self) -> Array:
        """The intercept, the slopes, and any effects of absorbed levels."""
        return np.r_[self.intercept, self.coef, *(self.effects or ())]

    def mean(self, data: ModelData) -> Array:
        """The fit at these rows and their levels. `predict` takes an average level."""
        mean = self.predict(data.X)
        if self.effects is not None:
            for effects, codes in zip(self.effects, data.absorbed, strict=True):
                mean += effects.take(codes)
        return mean

    def mended(self, data: ModelData, repair: bool = True) -> tuple[ModelData, Cells | None]:
        """New rows after its `check`, if it has one, and the cells that were replaced."""
        data = data.recorded()
        if self.check is None or not len(data.y):
            return data, None
        cells = self.check(data.X, data.variables or Variables.of(data.X), repair)
        return data.with_mended(cells.X), cells

    def at(self, origin: Array) -> Array:
        """The fit at one row, then the slopes. Near the data, this form loses no digits."""
        return np.r_[self.predict(origin), self.coef]

    def attributes(self) -> dict[str, Any]:
        """The parts by name, as an estimator shows them and as a study records their numbers."""
        found = {name: value for name in _SHOWN if (value := getattr(self, name)) is not None}
        if rows := self.rows:
            found |= {"weights": rows.weights, "outliers": rows.outliers}
            found |= {} if rows.precision is None else {"precision": rows.precision}
        for part in (self.reduction, self.kernel, self.minmax):
            if part is not None:
                found |= {name: getattr(part, name) for name in part.__slots__}
        if self.ranges:
            found |= {"range_coef": self.ranges.coef, "range_intercept": self.ranges.intercept}
        return found | (self.recorded or {})


_SHOWN = (
    "coef",
    "relevance",
    "scale",
    "edf",
    "objective",
    "objective_history",
    "cv_results",
    "lower",
    "upper",
)

# It neither validates nor warns, so that tuning, the bootstrap and studies can call it cheaply.
Fitter = Callable[[ModelData], Fit]
