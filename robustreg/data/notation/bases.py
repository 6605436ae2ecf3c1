"""R's `poly`, `bs`, `ns` and `cut`, under R's argument names.

Each learns from the first rows that it sees, and keeps that in `_state` for new rows.
"""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from formulaic import transforms
from scipy.interpolate import BSpline

from robustreg.numerics.arrays import Array

MOST_COLUMNS = 1000


def _whole(name: str, value: Any, least: int) -> int:
    if np.ndim(value) or isinstance(value, str) or not least <= value <= MOST_COLUMNS or value % 1:
        raise ValueError(f"{name} must be one whole number from {least} to {MOST_COLUMNS:,}")
    return int(value)


def _finite(name: str, values: Any) -> Array:
    numbers = np.sort(np.ravel(values).astype(np.float64))
    if not np.isfinite(numbers).all():
        raise ValueError(f"{name} must be finite")
    return numbers


def poly(x: Array, degree: Any = 1, *, raw: bool = False, _state: dict[str, Any]) -> Array:
    degree = _whole("degree", degree, 1)
    if not (raw or _state) and len(np.unique(x)) <= degree:
        raise ValueError(f"degree {degree} needs more than {degree} distinct values")
    return np.asarray(transforms.poly(x, degree, raw=raw, _state=_state))


def _knots(x: Array, count: int, inner: Any, ends: Any, degree: int) -> Array:
    """Each end degree + 1 times, around the `inner` knots or else `count` quantiles."""
    ends = _finite("Boundary.knots", (x.min(), x.max()) if ends is None else ends)
    if len(ends) != 2 or ends[0] == ends[1]:
        raise ValueError("a spline needs two distinct boundary knots, by default the range of x")
    low, high = ends
    if inner is not None:
        inner = _finite("knots", inner)
    elif count and len(within := x[(low <= x) & (x <= high)]):
        inner = np.quantile(within, np.linspace(0, 1, count + 2)[1:-1])
        # As in R, quantiles that ties put on an end move an eighth of the way to the next knot.
        for end in ends:
            if len(others := inner[inner != end]):
                inner[inner == end] += (others[np.abs(others - end).argmin()] - end) / 8
    else:
        inner = np.empty(0)
    if (inner <= low).any() or (inner >= high).any():
        raise ValueError(
            f"its knots must lie strictly between {low:g} and {high:g}. If ties put the quantiles "
            "on an end, give knots="
        )
    return np.r_[[low] * (degree + 1), np.sort(inner), [high] * (degree + 1)]


def _b_splines(knots: Array, degree: int, intercept: bool) -> BSpline:
    return BSpline(knots, np.eye(len(knots) - degree - 1)[:, int(not intercept) :], degree)


def bs(
    x: Array,
    df: Any = None,
    knots: Any = None,
    degree: Any = 3,
    intercept: bool = False,
    Boundary_knots: Any = None,
    *,
    _state: dict[str, Any],
) -> Array:
    """B-splines. The end pieces go on beyond the boundary knots."""
    degree = _whole("degree", degree, 1)
    if not _state:
        count = 0 if df is None else max(_whole("df", df, 1) - degree - intercept, 0)
        _state["knots"] = _knots(x, count, knots, Boundary_knots, degree)
    return _b_splines(_state["knots"], degree, intercept)(x)


def ns(
    x: Array,
    df: Any = None,
    knots: Any = None,
    intercept: bool = False,
    Boundary_knots: Any = None,
    *,
    _state: dict[str, Any],
) -> Array:
    """Natural splines: the cubic B-splines' combinations that are lines from the ends outwards."""
    if not _state:
        count = 0 if df is None else max(_whole("df", df, 1) - 1 - intercept, 0)
        _state["knots"] = _knots(x, count, knots, Boundary_knots, 3)
    splines, ends = _b_splines(_state["knots"], 3, intercept), _state["knots"][[0, -1]]
    natural = np.linalg.qr(splines(ends, nu=2).T, mode="complete").Q[:, 2:]
    inside = x.clip(*ends)
    return (splines(inside) + (x - inside)[:, None] * splines(inside, nu=1)) @ natural


def _breaks(x: Array, breaks: Any) -> Array:
    if np.size(breaks) != 1:
        edges = np.sort(np.asarray(breaks, dtype=np.float64))
    else:
        edges = np.linspace(x.min(), x.max(), _whole("breaks", np.ravel(breaks)[0], 2) + 1)
        edges[[0, -1]] += np.ptp(x) / 1000 * np.array([-1, 1])
    if not (edges[1:] > edges[:-1]).all():
        raise ValueError("its breaks must be distinct")
    return edges


def _bands(edges: Array, digits: int, right: bool, closed: bool) -> list[str]:
    """Labels such as "(1,2.5]", with as many digits as tell the edges apart."""
    while len(set(texts := [f"{edge:.{digits}g}" for edge in edges])) < len(edges):
        digits += 1
    spans = [f"{a},{b}".replace("inf", "Inf") for a, b in pairwise(texts)]
    labels = [f"({span}]" if right else f"[{span})" for span in spans]
    if closed:
        labels[0 if right else -1] = f"[{spans[0 if right else -1]}]"
    return labels


def cut(
    x: Array,
    breaks: Any,
    labels: Any = None,
    include_lowest: bool = False,
    right: bool = True,
    dig_lab: Any = 3,
    *,
    _state: dict[str, Any],
) -> pd.Categorical | Array:
    """The band of each value or, with labels=FALSE, its number. Outside the breaks it has none."""
    if not _state:
        _state["edges"] = _breaks(x[np.isfinite(x)], breaks)
    edges = _state["edges"]
    codes = np.searchsorted(edges, x, side="left" if right else "right") - 1
    if include_lowest:
        codes[x == edges[0]], codes[x == edges[-1]] = 0, len(edges) - 2
    codes[codes == len(edges) - 1] = -1
    if labels is False:
        return np.where(codes < 0, np.nan, codes + 1)
    if labels is None:
        labels = _bands(edges, _whole("dig.lab", dig_lab, 1), right, include_lowest)
    if np.ndim(labels) != 1 or not len(labels) == len(set(labels)) == len(edges) - 1:
        raise ValueError(f"it needs {len(edges) - 1} distinct labels")
    return pd.Categorical.from_codes(codes, pd.Index(list(labels), dtype=object))
