"""The shapes of uncertain variables about their expected values, in closed form.

A shape describes one column. With F the inverse distribution and m the expected value,
`offset(u)` is F(u) - m, `area(u)` is the integral of the offset from 0 to u, and `volume(u)` is
the integral of the area. The last axis of u runs over the rows.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import betainc, logit, xlogy

from robustreg.numerics.arrays import Array

SIGMA_TO_SCALE = 3**0.5 / np.pi  # a normal uncertain variable is logistic, with this scale


class _Columnar:
    SIZE: ClassVar[str]  # the field to which the offsets are proportional

    @property
    def size(self) -> Array:
        return getattr(self, self.SIZE)

    def resized(self: Any, size: Array) -> Any:
        return replace(self, **{self.SIZE: size})

    def take(self, rows: Any) -> Self:
        return type(self)(*(values[..., rows] for values in vars(self).values()))


@dataclass(frozen=True)
class Linear(_Columnar):
    """An interval. A crisp value has radius 0."""

    SIZE = "radius"
    radius: Array

    def offset(self, u: Any) -> Array:
        return (2 * u - 1) * self.radius

    def area(self, u: Any) -> Array:
        return u * (u - 1) * self.radius

    def volume(self, u: Any) -> Array:
        return u * u * (u / 3 - 0.5) * self.radius

    def ramps(self) -> list[tuple[Any, Any, Array]]:
        return [(0.0, 1.0, 2 * self.radius)]


@dataclass(frozen=True)
class Piecewise(_Columnar):
    """Rises by `rises[k]` between `levels[k]` and `levels[k + 1]`, and is flat elsewhere."""

    SIZE = "rises"
    levels: Array
    rises: Array

    def ramps(self) -> list[tuple[Any, Any, Array]]:
        return list(zip(self.levels[:-1], self.levels[1:], self.rises, strict=True))

    def height(self) -> Array:
        """The expected value less the lowest value."""
        return (self.rises * (1 - (self.levels[:-1] + self.levels[1:]) / 2)).sum(axis=0)

    def offset(self, u: Any) -> Array:
        total = -self.height()
        for start, stop, rise in self.ramps():
            total = total + rise * np.clip((u - start) / (stop - start), 0, 1)
        return total

    def area(self, u: Any) -> Array:
        total = -self.height() * u
        for start, stop, rise in self.ramps():
            inside, past = np.clip(u, start, stop) - start, np.maximum(u - stop, 0)
            total = total + rise * (inside**2 / (2 * (stop - start)) + past)
        return total

    def volume(self, u: Any) -> Array:
        total = -self.height() * u * u / 2
        for start, stop, rise in self.ramps():
            inside, past = np.clip(u, start, stop) - start, np.maximum(u - stop, 0)
            total = total + rise * (inside**3 / (6 * (stop - start)) + past * (u - start) / 2)
        return total


@dataclass(frozen=True)
class Normal(_Columnar):
    """F(u) = m + scale ln(u / (1 - u))."""

    SIZE = "scale"
    scale: Array

    def offset(self, u: Any) -> Array:
        return self.scale * np.where(self.scale > 0, logit(u), 0)

    def area(self, u: Any) -> Array:
        return self.scale * (xlogy(u, u) + xlogy(1 - u, 1 - u))

    def volume(self, u: Any) -> Array:
        return self.scale * (xlogy(u * u, u) - xlogy((1 - u) ** 2, 1 - u) - u) / 2


@dataclass(frozen=True)
class Lognormal(_Columnar):
    """F(u) = median (u / (1 - u))^power, where median = mean sinc(power)."""

    SIZE = "mean"
    mean: Array
    power: Array

    def offset(self, u: Any) -> Array:
        log_ratio = self.power * np.where(self.power > 0, logit(u), 0)
        return self.mean * (np.sinc(self.power) * np.exp(log_ratio) - 1)

    def area(self, u: Any) -> Array:
        return self.mean * (betainc(1 + self.power, 1 - self.power, u) - u)

    def volume(self, u: Any) -> Array:
        moment = (1 + self.power) / 2 * betainc(2 + self.power, 1 - self.power, u)
        return u * self.area(u) - self.mean * (moment - u * u / 2)


Shape = Linear | Piecewise | Normal | Lognormal


def add(first: Shape, second: Shape) -> Shape | None:
    """The shape of a sum, if the two differ in size only."""
    form = vars(first).keys() - {first.SIZE}
    if type(first) is type(second) and all(
        np.array_equal(getattr(first, name), getattr(second, name)) for name in form
    ):
        return first.resized(first.size + second.size)
    return None


def comoment(first: Shape, second: Shape, opposed: bool) -> Array:
    """Per row, the integral of first.offset(u) times second.offset(u).

    If `opposed`, the second variable is negated, which makes its offset -second.offset(1 - u).
    """
    if isinstance(first, Linear | Piecewise):  # by parts: minus the slope times the other's area
        total: Any = 0.0
        for start, stop, rise in first.ramps():
            low, high = (1 - stop, 1 - start) if opposed else (start, stop)
            total = total - rise / (stop - start) * (second.volume(high) - second.volume(low))
        return total
    if isinstance(second, Linear | Piecewise):
        return comoment(second, first, opposed)
    if isinstance(first, Normal):
        if isinstance(second, Normal):
            return first.scale * second.scale / SIGMA_TO_SCALE**2
        k = np.maximum(second.power, 1e-4)  # below this the first term of the series is exact
        slope = (1 / k - np.pi / np.tan(np.pi * k)) * second.power / k
        return first.scale * second.mean * slope
    if isinstance(second, Normal):
        return comoment(second, first, opposed)
    sign = -1 if opposed else 1
    power = first.power + sign * second.power
    ratio = np.sinc(first.power) * np.sinc(second.power) / np.sinc(power)
    return np.where(power < 1, sign * first.mean * second.mean * (ratio - 1), np.inf)
