"""Result rows as a dict of arrays: what workers return and checkpoints store.

The first axis of every array is the row. `error` and `covered` have a second axis, the intercept
and then each slope. A column that some rows lack is NaN there.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Rows = dict[str, NDArray[Any]]


def join(parts: Sequence[Rows]) -> Rows:
    """Stack the rows of several parts."""
    if len(parts) == 1:
        return parts[0]
    models = {name: column for part in parts for name, column in part.items()}

    def column(part: Rows, name: str) -> NDArray[Any]:
        if name in part:
            return part[name]
        return np.full((len(part["replication"]), *models[name].shape[1:]), np.nan)

    return {name: np.concatenate([column(part, name) for part in parts]) for name in models}


def take(rows: Rows, chosen: Any) -> Rows:
    return {name: column[chosen] for name, column in rows.items()}
