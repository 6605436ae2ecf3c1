"""The comparisons that `crosscheck` runs. Each returns its quantities' largest differences.

Slopes are compared in SDs of y per SD of the predictor, and predictions in SDs of y, so that one
tolerance serves any units. Scales, constants and standard errors are compared by their ratios.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.linalg import subspace_angles

import robustreg as rr
from r_bridge.ldr import pfc
from r_bridge.regressions import pcr, svm
from r_bridge.session import call
from robustreg.numerics.arrays import Array
from robustreg.numerics.linalg import with_ones
from robustreg.numerics.scaling import standardize
from robustreg.numerics.span import Span


class NotComparable(Exception):
    """On these data, R's answer is undefined or not unique."""


@dataclass(frozen=True)
class Check:
    """`run(X, y)` returns one difference for each entry of `tolerances`, in their order."""

    package: str
    name: str
    tolerances: dict[str, float]
    run: Callable[[Array, Array], list[float]]


def r_scaled(values: Array) -> Array:
    """As R's scale() does it: by the mean, and the SD with divisor n - 1."""
    return (values - values.mean(axis=0)) / values.std(axis=0, ddof=1)


def largest_angle(A: Array, B: Array) -> float:
    """The largest principal angle between the spans of two sets of rows, in radians."""
    return float(subspace_angles(A.T, B.T).max()) if A.shape == B.shape else np.pi / 2


def _gap(ours: Array, theirs: Array, unit: Array | float = 1.0) -> float:
    return float(np.abs((ours - theirs) / unit).max())


def _svr(kernel: str, scale: bool, X: Array, y: Array) -> list[float]:
    """Whichever side does not scale the data is given them as the other side scales them."""
    gamma = 1 / X.shape[1]
    model = rr.SVR(kernel=kernel, C=1.0, epsilon=0.1, gamma=gamma, standardize=not scale)
    if scale:
        ours, theirs = (r_scaled(X), r_scaled(y)), (X, y)
    else:
        ours, theirs = (X, y), standardize(X, y, np.ones(len(y)), scale=True, centre=True)[1:]
    model.fit(*ours)
    peer = svm(*theirs, kernel=kernel, gamma=gamma, scale=scale, tolerance=1e-7, X_new=theirs[0])
    assert peer.predictions is not None
    fitted = (model.predict(ours[0]) - ours[1].mean()) / ours[1].std()
    gaps = [_gap(fitted, (peer.predictions - theirs[1].mean()) / theirs[1].std())]
    if peer.coef is not None:
        slopes = model.coef_ * ours[0].std(axis=0) / ours[1].std()
        gaps.append(_gap(slopes, peer.coef * theirs[0].std(axis=0) / theirs[1].std()))
    return gaps


def _pcr(X: Array, y: Array) -> list[float]:
    """Stops after the last of the first five components that stands apart from the next."""
    s = np.r_[np.linalg.svd(r_scaled(X), compute_uv=False), 0.0]
    apart = np.flatnonzero(-np.diff(s) > 1e-3 * s[0]) + 1
    count = int(max(apart[apart <= 5], default=apart[0]))
    ours, theirs = rr.PCR(n_components=count).fit(X, y), pcr(X, y, count)
    return [
        _gap(ours.predict(X), theirs.fitted, y.std()),
        _gap(ours.coef_, theirs.coef, y.std() / X.std(axis=0)),
        largest_angle(ours.components_, theirs.components),
    ]


def _require_full_rank(X: Array, spare_rows: int) -> None:
    s = np.linalg.svd(r_scaled(X), compute_uv=False)
    if len(X) <= X.shape[1] + spare_rows or s[-1] < 1e-3 * s[0]:
        raise NotComparable("there are too few rows, or columns too collinear for R's algorithm.")


def _pls(X: Array, y: Array) -> list[float]:
    ours = rr.PLS(n_components=3).fit(X, y)
    count, stretch = ours.n_components_, np.sqrt(len(y) / (len(y) - 1))  # between the two SDs
    if not count:
        raise NotComparable("y is uncorrelated with every column.")
    theirs = call("pls", "fit_plsr", X=X, y=y, ncomp=count)
    return [
        _gap(ours.predict(X), theirs["fitted"], y.std()),
        _gap(ours.coef_, theirs["coef"], y.std() / X.std(axis=0)),
        _gap(ours.loadings_.T, theirs["loadings"]),
        _gap(ours.transform(X), theirs["scores"] * stretch),
    ]


def _ridge(X: Array, y: Array) -> list[float]:
    if X.shape[1] < 2 or _whitened(X).shape[1] < X.shape[1]:
        raise NotComparable("lm.ridge's rules need at least two columns, and none that is aliased.")
    theirs = call("MASS", "fit_ridge", X=X, y=y)
    rules = [rr.Ridge(k=f"m{name}").fit(X, y).best_params_["k"] for name in ("hkb", "lw")]
    ks = np.r_[theirs["hkb"], theirs["lw"]]
    slopes = _gap(rr.Ridge(k=1.0).fit(X, y).coef_, theirs["coef"][1:], y.std() / X.std(axis=0))
    return [slopes, _gap(np.array(rules), ks, ks + 1e-300)]


def _whitened(X: Array) -> Array:
    """Uncorrelated columns with the span of X, so that collinearity cannot stop R."""
    basis = Span(X, np.ones(len(X))).basis[:, 1:] * np.sqrt(len(X))
    if len(X) <= basis.shape[1] + 2:
        raise NotComparable("there are too few rows to leave any residuals.")
    return basis


def _m_estimate(method: str, X: Array, y: Array) -> list[float]:
    """We fit X as it is, and R its whitened columns. That changes neither fit."""
    package, function = {"m": ("MASS", "fit_rlm"), "mm": ("robustbase", "fit_lmrob_closely")}[
        method
    ]
    Z, y = _whitened(X), r_scaled(y)
    theirs = call(package, function, X=Z, y=y)
    ours = rr.fit("y ~ .", pd.DataFrame(X).add_prefix("x").assign(y=y), method)
    if ours.exact or not theirs["converged"][0]:
        raise NotComparable("the fit is exact, or R's did not converge.")
    if method == "mm" and ours.scale < theirs["scale"][0] * (1 - 1e-7):
        raise NotComparable("lmrob's search stopped at a higher scale than ours.")
    if method == "mm" and theirs["repaired"][0]:
        raise NotComparable("lmrob's covariance has a negative eigenvalue.")
    rows = with_ones(Z)
    se = np.sqrt(np.einsum("ij,ij->i", rows @ theirs["cov"], rows))
    return [
        _gap(ours.fitted.to_numpy(), theirs["fitted"]),
        _gap(ours.scale, theirs["scale"], ours.scale),
        _gap(ours.analysis.errors.se_and_df(with_ones(X))[0], se, se.max()),
    ]


def _lts(X: Array, y: Array) -> list[float]:
    """Both searches may miss the least objective, so only an excess over R's counts."""
    theirs = call("robustbase", "fit_lts", X=_whitened(X), y=(y := r_scaled(y)))
    fits, size = (rr.LTS().fit(X, y).predict(X), theirs["raw"]), int(theirs["size"][0])
    ours, peer = (np.sort((y - fitted) ** 2)[:size].sum() for fitted in fits)
    return [max(ours - peer, 0.0) / (peer + 1e-12)]


def _pfc(structure: str, X: Array, y: Array) -> list[float]:
    degree = min(2, len(np.unique(y)) - 1)
    if X.shape[1] < 2:
        raise NotComparable("with one predictor, ldr fits a different model.")
    if structure == "unstr":
        _require_full_rank(X, degree + 1)
    X, y, (n, p) = r_scaled(X), r_scaled(y), X.shape
    ours = rr.PFC(1, structure, degree=degree, standardize=False).fit(X, y)
    if ours.n_components_ == 0 or (structure != "iso" and ours.eigenvalues_[0] > 1e6):
        raise NotComparable("the basis explains all of a direction in X, or nothing.")
    theirs = pfc(X, y, 1, structure=structure, degree=degree, eps_aniso=1e-9)
    loglik = theirs.loglik + (structure != "aniso") * n * p / 2 * np.log(n / (n - 1))
    if not np.isfinite(loglik):
        raise NotComparable("ldr's determinant underflows.")
    if structure == "aniso" and ours.loglik_ > loglik + 1e-6 * n:
        raise NotComparable("ldr stopped at a lower likelihood than ours.")
    return [largest_angle(ours.components_, theirs.components), abs(ours.loglik_ - loglik) / n]


# libsvm holds kernel values in single precision, which limits what any tolerance can buy.
_SVR_TOLERANCE = 1e-3
_M_TOLERANCES = dict.fromkeys(["predictions", "scale", "standard errors"], 1e-5)

CHECKS = (
    *(
        Check(
            "e1071",
            f"SVR {kernel}, scale={str(scale).upper()}",
            dict.fromkeys(quantities, _SVR_TOLERANCE),
            partial(_svr, kernel, scale),
        )
        for kernel, quantities in (("linear", ["predictions", "slopes"]), ("rbf", ["predictions"]))
        for scale in (False, True)
    ),
    Check("pls", "PCR", {"predictions": 1e-8, "slopes": 1e-8, "principal angle": 1e-8}, _pcr),
    Check("pls", "PLS", dict.fromkeys(["predictions", "slopes", "loadings", "scores"], 1e-8), _pls),
    Check("MASS", "Ridge", {"slopes": 1e-8, "HKB and LW rules": 1e-6}, _ridge),
    Check("MASS", "M", _M_TOLERANCES, partial(_m_estimate, "m")),
    Check("robustbase", "MM", _M_TOLERANCES, partial(_m_estimate, "mm")),
    Check("robustbase", "LTS", {"excess objective": 1e-6}, _lts),
    *(
        Check(
            "ldr",
            f"PFC {structure}",
            {"principal angle": tolerance, "log-likelihood / n": tolerance},
            partial(_pfc, structure),
        )
        for structure, tolerance in (("iso", 1e-8), ("aniso", 1e-6), ("unstr", 1e-8))
    ),
)
