"""What every fit receives: the numbers, and what they mean."""

from dataclasses import dataclass, replace

import numpy as np

from robustreg.data.roles import Roles
from robustreg.data.smooths import Smooth
from robustreg.data.variables import Variables
from robustreg.numerics.arrays import Array, Indices, Mask
from robustreg.numerics.span import Span

_PER_ROW = ("X", "y", "frequencies", "groups", "weights", "time", "variables", "unmended")


@dataclass(slots=True, repr=False, eq=False)
class ModelData:
    """The arrays are finite, C-ordered float64, and are never modified.

    Attributes
    ----------
    X, y
        X has no column for the intercept.
    frequencies
        2 repeats a row, and 0 deletes it. Folds and bootstrap draws differ in these alone.
    groups
        The cluster of each row, as codes from 0.
    roles
        Which columns of X come from factors. Bare arrays have None, and only there is it guessed.
    weights
        Relative weights of mean 1, whether they are precisions or sampling weights.
    time
        The rank of each row's time, from 0.
    intercept
        False if the plane must pass through the origin.
    absorbed
        The level codes of factors whose effects are fitted without columns in X.
    smooths
        The penalised blocks of columns, one for each curve.
    variables
        The recorded values that X is built from, unless they are just its columns. Only for a
        method that imputes may they have gaps; X then holds NaN or stand-ins there.
    unmended
        X as it was, if a fit has replaced some of its cells. A refit starts from this.
    """

    X: Array
    y: Array
    frequencies: Array
    groups: Indices | None = None
    roles: Roles | None = None
    weights: Array | None = None
    time: Indices | None = None
    intercept: bool = True
    absorbed: tuple[Indices, ...] = ()
    smooths: tuple[Smooth, ...] = ()
    variables: Variables | None = None
    unmended: Array | None = None

    @staticmethod
    def of(X: Array, y: Array) -> "ModelData":
        """Bare arrays, with each row once."""
        return ModelData(X, y, np.ones(len(y)))

    @property
    def mass(self) -> Array:
        """Each row's share in a loss: its frequency times its relative weight."""
        return self.frequencies if self.weights is None else self.frequencies * self.weights

    def span(self, w: Array) -> Span:
        """The geometry of least squares under these row weights."""
        return Span(self.X, w, self.intercept, self.absorbed, self.frequencies)

    @property
    def needs(self) -> set[str]:
        """What a method must honour, beyond a plane with an intercept, to fit these data."""
        asked = {
            "no intercept": not self.intercept,
            "no predictors": not self.X.shape[1],
            "absorbed factors": self.absorbed,
            "smooth terms": self.smooths,
        }
        return {name for name, needed in asked.items() if needed}

    def pooled(self) -> "ModelData":
        """For a method that only weighs its loss, and so need not tell weights from frequencies."""
        return self if self.weights is None else replace(self, frequencies=self.mass, weights=None)

    def counted(self, frequencies: Array) -> "ModelData":
        """The same rows under other frequencies."""
        return replace(self, frequencies=frequencies)

    def with_mended(self, X: Array) -> "ModelData":
        return replace(self, X=X, unmended=self.recorded().X)

    def recorded(self) -> "ModelData":
        return self if self.unmended is None else replace(self, X=self.unmended, unmended=None)

    def take(self, rows: Indices | Mask) -> "ModelData":
        """Some of the rows, with all of the columns."""
        each = {name: v[rows] for name in _PER_ROW if (v := getattr(self, name)) is not None}
        return replace(self, absorbed=tuple(codes[rows] for codes in self.absorbed), **each)
