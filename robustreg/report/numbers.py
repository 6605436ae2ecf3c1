"""Numbers as a reader expects them: shared decimals, and p-values with a floor."""

from collections.abc import Iterable

import numpy as np

from robustreg.numerics.arrays import Array

_SMALLEST, _LARGEST = 1e-5, 1e9  # beyond these, a number gets an exponent
_SPARE_DIGITS = 3  # beyond those asked for, that a large entry may show to keep its column even


def format_pvalue(p: float) -> str:
    """Three decimals, or "< 0.001". A missing value is blank."""
    return "" if np.isnan(p) else "< 0.001" if p < 0.001 else f"{p:.3f}"


def decimals_for(value: float, digits: int) -> int:
    """The decimals that show a finite number, other than 0, to this many significant digits."""
    return max(digits - 1 - int(f"{value:.{digits - 1}e}".partition("e")[2]), 0)


def format_fixed(value: float, decimals: int) -> str:
    """With this many decimals, and never "-0.00". A missing value is blank."""
    return "" if np.isnan(value) else f"{round(float(value), decimals) + 0.0:.{decimals}f}"


def needs_exponent(value: float) -> bool:
    return value != 0 and not _SMALLEST <= abs(value) < _LARGEST


def _fewest(digits: int) -> int:
    return min(digits, max(digits - 2, 2))


def format_numbers(values: Iterable[float], digits: int = 4) -> list[str]:
    """A column of numbers with the decimals that give its median entry `digits` significant ones.

    Zeros that every entry ends in are dropped. A much smaller entry takes more decimals, so that it
    loses at most two of those digits and keeps at least two. Missing values are blank.
    """
    numbers = np.array(list(values), dtype=np.float64)
    sizes = sorted(abs(v) for v in numbers if v and not needs_exponent(v))
    shared = decimals_for(sizes[len(sizes) // 2], digits) if sizes else 0
    while shared and all(f"{size:.{shared}f}".endswith("0") for size in sizes):
        shared -= 1
    fewest = _fewest(digits)

    def text(value: float) -> str:
        if not np.isfinite(value) or value == 0:
            return format_fixed(value, shared)
        if needs_exponent(value):
            return f"{value:.{digits}g}"
        own = len(f"{value:.{decimals_for(value, fewest)}f}".rstrip("0").partition(".")[2])
        if own > shared:
            return format_fixed(value, decimals_for(value, fewest))
        return format_fixed(value, min(shared, decimals_for(value, digits + _SPARE_DIGITS)))

    return [text(value) for value in numbers]


def format_estimates(
    estimates: Array, errors: Array, others: list[Array], digits: int
) -> list[list[list[str]]]:
    """The estimates, then each of `others`, with the same decimals throughout a row.

    Rows share the decimals that suit the median entry. A row takes more where its standard errors
    would lose too many digits, and fewer where its estimates would show far too many.
    """

    def sizes(*arrays: Array) -> Array:
        values = np.abs(np.concatenate([array.ravel() for array in arrays]))
        return np.sort(values[np.isfinite(values) & (values > 0)])

    every = sizes(estimates, errors)
    shared = decimals_for(every[len(every) // 2], digits) if len(every) else 0
    texts: list[list[list[str]]] = [[] for _ in (estimates, *others)]
    for j, row in enumerate(estimates):
        own, decimals = sizes(row, errors[j]), shared
        finest = [*sizes(errors[j])[:1], *own[-1:], 0.0][0]
        if finest:
            decimals = min(shared, decimals_for(own[-1], digits + _SPARE_DIGITS))
            decimals = max(decimals, decimals_for(finest, _fewest(digits)))
        for lines, values in zip(texts, (estimates, *others), strict=True):
            if finest and needs_exponent(own[-1]):
                lines.append(["" if np.isnan(v) else f"{v:.{digits - 1}e}" for v in values[j]])
            else:
                lines.append([format_fixed(value, decimals) for value in values[j]])
    return texts
