"""Ridge, Liu and Kibria-Lukman: each multiplies a base fit's canonical coefficients by factors."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from robustreg.data.folds import merge_rows
from robustreg.data.model import ModelData
from robustreg.estimators import parameters, tuning
from robustreg.estimators.base import Regressor
from robustreg.estimators.classical import rules
from robustreg.estimators.classical.m_estimates import Solution, solve_m, solve_mm
from robustreg.estimators.parameters import BOOLEAN, NON_NEGATIVE, NONE, number, one_of, tunable
from robustreg.fits import Fit, Fitter
from robustreg.numerics.arrays import Array
from robustreg.numerics.linalg import spectrum
from robustreg.numerics.scaling import standard_columns

_ROBUST_BASES: dict[str, Callable[[ModelData], Solution]] = {"m": solve_m, "mm": solve_mm}
_FUNCTION = parameters.Rule("a function", callable)

_BLOCK = 200  # rows whose residuals under every k fit in the processor's cache


class _Axes:
    """Weighted least squares on the principal axes of the centred and scaled columns."""

    def __init__(self, X: Array, y: Array, w: Array, scaling: bool | str) -> None:
        self.centre, sds, Z = standard_columns(X, w, bool(scaling))
        variances, axes = spectrum(Z, w)
        self.w, self.mean = w, float(y[0] + w @ (y - y[0]) / w.sum())
        self.unit = float(w.sum()) if scaling and scaling != "length" else 1.0
        stretch = w.sum() ** -0.5 if scaling == "length" else 1.0
        self.eigenvalues = variances * w.sum() * stretch**2
        self.scores, self.y = Z @ (axes * stretch), y - self.mean
        self.to_slopes = axes * stretch / sds[:, None]
        self.coefficients = (w * self.y) @ self.scores / self.eigenvalues

    def canonical(self, n: float) -> rules.Canonical:
        p, residuals = len(self.eigenvalues), self.y - self.scores @ self.coefficients
        if n <= p + 1:
            raise ValueError(
                f"A rule for k or d needs the residual variance, but {n:g} rows leave no degree of "
                f"freedom beside {p + 1} coefficients. Give a number, or use Ridge()."
            )
        variance = float(self.w @ residuals**2) / (n - p - 1)
        return rules.Canonical(self.eigenvalues, self.coefficients, variance, n, p, self.unit)

    def ridge_slopes(self, ks: Array) -> Array:
        factors = rules.ridge_factors(self.eigenvalues, ks[:, None])
        return (factors * self.coefficients) @ self.to_slopes.T

    def ridge_leave_one_out(self, ks: Array) -> Array:
        """The sum of squares under each k, when each row and all of its weight are left out."""
        inverse, total = 1 / (self.eigenvalues + ks[:, None]), np.zeros(len(ks))
        slopes, share = inverse * self.eigenvalues * self.coefficients, 1 / self.w.sum()
        for start in range(0, len(self.y), _BLOCK):
            scores, y, w = (v[start : start + _BLOCK] for v in (self.scores, self.y, self.w))
            leverage = w * (share + inverse @ (scores**2).T)
            total += ((y - slopes @ scores.T) / np.maximum(1 - leverage, 1e-14)) ** 2 @ w
        return total


def _pseudo_responses(base: Solution) -> Array:
    """Huber's: least squares on them gives the base fit, and about its standard errors."""
    X, y = base.design.data.X, base.design.data.y
    fitted = base.plane.predict(X)
    return fitted + base.weights * (y - fitted) / max(base.mean_slope, 0.1)


def _ridge_predictions(
    ks: Array, scaling: bool | str, X: Array, y: Array, w: Array, new: Array
) -> Array:
    axes = _Axes(X, y, w, scaling)
    return axes.mean + axes.ridge_slopes(ks) @ (new - axes.centre).T


def _cross_validated(ks: Any, scaling: bool | str, data: ModelData, axes: _Axes) -> float:
    """The k of least squared error when a distinct row, or a fifth of the groups, is left out."""
    if isinstance(ks, str):
        size = axes.unit if scaling else axes.eigenvalues.sum() / max(data.X.shape[1], 1) or 1.0
        ks = size * np.logspace(-7, 3, 21)
    ks, data = np.ravel(ks).astype(np.float64), data.pooled()
    rows, w = merge_rows(data.X, data.y, data.frequencies)
    if len(ks) == 1 or len(rows) < 3:
        return float(ks[0])
    if data.groups is not None:
        predict = partial(_ridge_predictions, ks, scaling)
        held_out = tuning.held_out_residuals(predict, data, tuning.FOLDS, None)
        assert held_out is not None
        squares = held_out[0] ** 2 @ held_out[1]
    else:
        axes = axes if len(rows) == len(axes.y) else _Axes(data.X[rows], data.y[rows], w, scaling)
        squares = axes.ridge_leave_one_out(ks)
    return float(ks[squares.argmin()])


@dataclass(frozen=True)
class _Plan:
    """The array-level fit. `choice` gives the constant, which is reported as `name`."""

    kind: type["_Filter"]
    name: str
    choice: Any
    base: str
    scaling: bool | str

    def _constant(self, data: ModelData, axes: _Axes) -> float:
        if self.name == "alpha":
            return _cross_validated(self.choice, self.scaling, data, axes)
        if not (callable(self.choice) or isinstance(self.choice, str)):
            return float(self.choice)
        rule: rules.Rule = self.choice if callable(self.choice) else self.kind._named[self.choice]
        if not axes.coefficients.any():  # there is nothing to shrink
            return 0.0
        with np.errstate(divide="ignore"):
            value = float(rule(axes.canonical(float(data.frequencies.sum()))))
        if not (np.isfinite(value) if self.name == "d" else value >= 0):
            wanted = "a finite number" if self.name == "d" else "a number >= 0"
            raise ValueError(f"The rule gave {self.name}={value}, but it must give {wanted}.")
        return value

    def __call__(self, data: ModelData) -> Fit:
        base = _ROBUST_BASES[self.base](data) if self.base != "ols" else None
        data = replace(data, y=_pseudo_responses(base)) if base else data
        used = data if data.frequencies.all() else data.take(data.frequencies > 0)
        axes = _Axes(used.X, used.y, used.mass, self.scaling)
        constant = self._constant(data, axes)
        factors = self.kind._factors(axes.eigenvalues, constant)
        slopes = axes.to_slopes @ (factors * axes.coefficients)
        fit, centre, level = Fit(slopes, 0.0), axes.centre, axes.mean
        if base:  # the plane turns about the centre of the rows that the base trusts
            centre = np.average(data.X, axis=0, weights=data.mass * base.weights)
            fit = replace(base.fit(), coef=slopes, unshrunk=base.fit)
            level = float(base.plane.predict(centre))
        fit.intercept = level - float(centre @ slopes)
        fit.params, fit.recorded = {self.name: constant}, {"factors": factors}
        fit.edf = 1 + float(factors.sum()) if (factors >= 0).all() else None
        return fit


_SHARED = """
    base : {"ols", "m", "mm"}, default="ols"
        The fit that is shrunk: least squares, or `M` or `MM` with their defaults.
    standardize : bool or "length", default=True
        The centred columns Z have SD 1 with the divisor n, as in MASS::lm.ridge. "length" makes
        Z'Z the correlation matrix, and False leaves the columns in their units.

    Attributes
    ----------
    coef_, intercept_
        In the units of the data. The intercept is not shrunk.
    best_params_ : dict
        The constant that was used.
    factors_ : array
        What the coefficient of each principal axis was multiplied by, from the largest axis down.
    """


class _Filter(Regressor):
    _rules: ClassVar[dict[str, parameters.Rule]] = {
        "base": one_of("ols", *_ROBUST_BASES),
        "standardize": BOOLEAN | one_of("length"),
    }
    _factors: ClassVar[Callable[..., Array]]  # of the eigenvalues and the constant
    _named: ClassVar[Mapping[str, rules.Rule]]
    base: str
    standardize: bool | str

    def _plan(self, name: str) -> Fitter:
        return _Plan(type(self), name, getattr(self, name), self.base, self.standardize)


class Ridge(_Filter):
    __doc__ = f"""Ridge regression, (Z'Z + kI)^-1 Z'Z b for a base fit b.

    Parameters
    ----------
    k : float, str or function, optional
        A number; a rule, out of {", ".join(rules.RIDGE_RULES)}; or a function of
        the canonical form, which has `eigenvalues`, `coefficients`, `variance`, `n` and `p`.
    alpha : float, list or "auto", default="auto"
        Without `k`, the values of k to search. Each distinct row is left out in turn, or five folds
        of whole groups.{_SHARED}"""

    _factors, _named = staticmethod(rules.ridge_factors), rules.RIDGE_RULES
    _rules = {
        "k": NONE | NON_NEGATIVE | one_of(*_named) | _FUNCTION,
        "alpha": tunable(parameters.POSITIVE),
    }

    def __init__(
        self, k: Any = None, base: str = "ols", standardize: bool | str = True, alpha: Any = "auto"
    ) -> None:
        self.k, self.base, self.standardize, self.alpha = k, base, standardize, alpha

    def _fitter(self) -> Fitter:
        if self.k is not None and not isinstance(self.alpha, str):
            raise ValueError("Ridge: k and alpha both set the penalty; give only one.")
        return self._plan("alpha" if self.k is None else "k")


class Liu(_Filter):
    __doc__ = f"""Liu's estimator, (Z'Z + I)^-1 (Z'Z + dI) b for a base fit b.

    Parameters
    ----------
    d : float, str or function, default="opt"
        A number; a rule, out of {", ".join(rules.LIU_RULES)}; or a function, as for `Ridge`. A rule
        may give a negative d, which is used as it is.{_SHARED}"""

    _factors, _named = staticmethod(rules.liu_factors), rules.LIU_RULES
    _rules = {"d": number("a number", lambda v: True) | one_of(*_named) | _FUNCTION}

    def __init__(self, d: Any = "opt", base: str = "ols", standardize: bool | str = True) -> None:
        self.d, self.base, self.standardize = d, base, standardize

    def _fitter(self) -> Fitter:
        return self._plan("d")


class KibriaLukman(_Filter):
    __doc__ = f"""Kibria and Lukman's estimator, (Z'Z + kI)^-1 (Z'Z - kI) b for a base fit b.

    Parameters
    ----------
    k : float, str or function, default="min"
        As for `Ridge`, with the further rules "min" and "harmonic". A k above an eigenvalue turns
        the sign of that axis's coefficient, which "min" never does.{_SHARED}"""

    _factors, _named = staticmethod(rules.kibria_lukman_factors), rules.KIBRIA_LUKMAN_RULES
    _rules = {"k": NON_NEGATIVE | one_of(*_named) | _FUNCTION}

    def __init__(self, k: Any = "min", base: str = "ols", standardize: bool | str = True) -> None:
        self.k, self.base, self.standardize = k, base, standardize

    def _fitter(self) -> Fitter:
        return self._plan("k")
