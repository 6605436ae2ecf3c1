"""What every fit receives: the numbers, and what they mean."""

from dataclasses import dataclass, replace

import numpy as np

from robustreg.data.roles import Roles
from robustreg.numerics.arrays import Array, Indices, Mask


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
    """

    X: Array
    y: Array
    frequencies: Array
    groups: Indices | None = None
    roles: Roles | None = None

    @staticmethod
    def of(X: Array, y: Array) -> "ModelData":
        """Bare arrays, with each row once."""
        return ModelData(X, y, np.ones(len(y)))

    def counted(self, frequencies: Array) -> "ModelData":
        """The same rows under other frequencies."""
        return replace(self, frequencies=frequencies)

    def take(self, rows: Indices | Mask) -> "ModelData":
        """Some of the rows, with all of the columns."""
        each = {name: getattr(self, name) for name in ("X", "y", "frequencies", "groups")}
        return replace(self, **{name: v[rows] for name, v in each.items() if v is not None})
