"""Typed calls to ldr. They return what ldr computes, faults included; docs/pfc.md lists those."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from r_bridge.regressions import checked, column_names
from r_bridge.session import call
from robustreg.numerics.arrays import Array
from robustreg.numerics.linalg import orient


@dataclass(frozen=True)
class PFCFit:
    """A fit by ldr. The orthonormal rows of `components` span Delta^-1 Gamma.

    `dimensions` has the columns loglik, n_parameters, aic and bic, and a row for the fitted
    dimension or, after `all_dimensions=True`, for each from 0 up to it. `seconds` is the CPU time
    spent inside R.
    """

    components: Array
    eigenvalues: Array
    covariance: Array
    dimensions: pd.DataFrame
    seconds: float

    @property
    def loglik(self) -> float:
        return float(self.dimensions["loglik"].iloc[-1])


def bf(y: Any, basis: str = "poly", degree: int = 2, n_slices: int = 5) -> Array:
    """The centred basis from `ldr::bf`, which applies its functions to y as it stands."""
    y = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
    return call("ldr", "ldr_basis", y=y, case=basis, degree=degree, nslices=n_slices)["basis"]


def _basis(y: Array, basis: Any, degree: int, n_slices: int) -> Array:
    if isinstance(basis, str):
        return bf(y, basis, degree, n_slices)
    F = checked(basis, y)[0]
    return F - F.mean(axis=0)


def pfc(
    X: Any,
    y: Any,
    n_components: int | None = None,
    *,
    structure: str = "iso",
    basis: Any = "poly",
    degree: int = 2,
    n_slices: int = 5,
    eps_aniso: float = 1e-3,
    all_dimensions: bool = False,
) -> PFCFit:
    """Principal fitted components by `ldr::pfc`, on X as it stands.

    `basis` is a name for `bf`, or a matrix with a row for each y. `n_components` defaults to the
    most possible. ldr forms an n x n matrix: 1.8 GB at n = 15,000.
    """
    X, y = checked(X, y)
    F = _basis(y, basis, degree, n_slices)
    count = min(F.shape[1], X.shape[1], X.shape[1] if n_components is None else n_components)
    options = {"structure": structure, "eps_aniso": eps_aniso, "test": all_dimensions}
    fit = call("ldr", "fit_pfc", X=X, y=y, fy=F, numdir=count, **options)
    axes = np.linalg.qr(np.linalg.solve(fit["delta"], fit["gamma"]))[0]
    table = pd.DataFrame(
        {name: fit[name] for name in ("loglik", "n_parameters", "aic", "bic")},
        index=pd.RangeIndex(count + 1 - len(fit["loglik"]), count + 1, name="d"),
    )
    return PFCFit(orient(axes).T, fit["eigenvalues"], fit["delta"], table, fit["seconds"])


def screen(
    X: Any, y: Any, *, basis: Any = "poly", degree: int = 2, n_slices: int = 5
) -> pd.DataFrame:
    """F and p_value of each predictor by `ldr::screen.pfc`, which rounds them to 5 decimals."""
    values, y = checked(X, y)
    found = call("ldr", "screen_pfc", X=values, fy=_basis(y, basis, degree, n_slices))
    names = column_names(X)
    index = [names[int(j) - 1] for j in found["column"]]
    return pd.DataFrame(found, index=index, columns=["F", "p_value"])
