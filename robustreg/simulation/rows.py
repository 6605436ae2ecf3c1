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


def no_rows() -> Rows:
    kinds = {"replication": int, "method": object, "failed": bool, "converged": bool, "time": float}
    return {name: np.empty(0, kind) for name, kind in (kinds | {"message": object}).items()}


def cells(rows: Rows, labels: Sequence[str]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each row's replication, and the position of its method among the labels, or -1."""
    position = {label: k for k, label in enumerate(labels)}
    return rows["replication"], np.array([position.get(m, -1) for m in rows["method"]], np.intp)


def arrange(parts: Sequence[Rows], labels: Sequence[str]) -> Rows:
    """The rows of these methods, each once, by replication and then in the order of the labels."""
    rows = join(parts) if parts else no_rows()
    replication, method = cells(rows, labels)
    wanted = np.flatnonzero(method >= 0)
    first = np.unique((replication * len(labels) + method)[wanted], return_index=True)[1]
    return take(rows, wanted[first])
