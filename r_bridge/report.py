"""Running the cross-checks, and reporting what agreed, what did not and what could not be run."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import robustreg as rr
from r_bridge.checks import CHECKS, Check, NotComparable
from r_bridge.regressions import checked
from r_bridge.session import RError, RUnavailableError, RWarning, require, versions
from robustreg.numerics.arrays import Array
from robustreg.report.summary import Reportable, Summary

# ldr forms an n x n matrix, and libsvm's time grows at least as n^2.
MAX_ROWS = 1000
SHIPPED = {"pollution": "MORT", "longley": "TOTEMP", "stackloss": "stack.loss", "hbk": "Y"}


@dataclass(frozen=True, repr=False)
class CrossCheck(Reportable):
    """The outcome of :func:`crosscheck`. It prints as a table.

    `table` has a row for each quantity, whose verdict is "agree", "MISMATCH" or "not run".
    `versions` has None for missing software, and `notes` says why a check was not run.
    """

    table: pd.DataFrame
    versions: dict[str, str | None]
    notes: list[str]

    @property
    def mismatches(self) -> pd.DataFrame:
        return self.table[self.table["verdict"] == "MISMATCH"]

    @property
    def ok(self) -> bool:
        """Whether something was compared, and all that was compared agreed."""
        return self.mismatches.empty and bool((self.table["verdict"] == "agree").any())

    def summary(self) -> Summary:
        counts = self.table["verdict"].value_counts()
        facts = {"robustreg": rr.__version__}
        facts |= {name: version or "not available" for name, version in self.versions.items()}
        facts["Verdicts"] = ", ".join(f"{count} {word}" for word, count in counts.items())
        table = self.table.set_index(list(self.table.columns[:-3]))
        return Summary("Cross-check against R", facts, {"Largest differences": table}, self.notes)


def _prepare(X: Any, y: Any, notes: list[str]) -> tuple[Array, Array]:
    X, y = checked(X, y)
    if len(y) > MAX_ROWS:
        notes.append(f"Compared on {MAX_ROWS} evenly spaced rows of the {len(y)}.")
        rows = np.linspace(0, len(y) - 1, MAX_ROWS).astype(int)
        X, y = X[rows], y[rows]
    varies = np.ptp(X, axis=0) > 0
    if not (varies.any() and np.ptp(y)):
        raise ValueError("A cross-check needs y, and at least one column of X, to vary.")
    if not varies.all():
        notes.append(f"Constant columns, which R cannot scale, were left out: {sum(~varies)}.")
    return X[:, varies], y


def _rows(check: Check, X: Array, y: Array, notes: list[str]) -> Iterator[dict[str, Any]]:
    differences = None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RWarning)
        try:
            require(check.package)
            differences = check.run(X, y)
        except RUnavailableError:
            pass  # reported once, not for every check
        except (RError, NotComparable) as error:
            notes.append(f"{check.name} was not run: {error}")
    notes.extend(f"{check.name} warned: {warning.message}" for warning in caught)
    for position, (quantity, tolerance) in enumerate(check.tolerances.items()):
        difference = np.nan if differences is None else differences[position]
        verdict = "agree" if difference <= tolerance else "MISMATCH"
        yield {
            "package": check.package,
            "check": check.name,
            "quantity": quantity,
            "difference": difference,
            "tolerance": tolerance,
            "verdict": "not run" if differences is None else verdict,
        }


def _run(sets: Mapping[str, tuple[Any, Any]]) -> CrossCheck:
    rows, notes = [], []
    for name, (X, y) in sets.items():
        own: list[str] = []
        X, y = _prepare(X, y, own)
        label = {"data": name} if len(sets) > 1 else {}
        rows += [label | row for check in CHECKS for row in _rows(check, X, y, own)]
        notes += [f"{name}: {note}" if label else note for note in own]
    for package in dict.fromkeys(check.package for check in CHECKS):
        try:
            require(package)
        except RUnavailableError as error:
            notes.append(str(error))
    return CrossCheck(pd.DataFrame(rows), versions(), list(dict.fromkeys(notes)))


def crosscheck(X: Any = None, y: Any = None) -> CrossCheck:
    """Fit the same models with robustreg and with R, and compare them.

    Parameters
    ----------
    X : array-like of shape (n, p), optional
    y : array-like of shape (n,), optional
        With neither, the pollution, Longley, stackloss and hbk data are used.

    Returns
    -------
    CrossCheck
        Each quantity, its largest difference, the tolerance and the verdict. Without R or one of
        its packages, the checks that need it are "not run".
    """
    if X is not None or y is not None:
        return _run({"": (X, y)})
    frames = {name: getattr(rr.datasets, name)() for name in SHIPPED}
    return _run(
        {name: (frames[name].drop(columns=y), frames[name][y]) for name, y in SHIPPED.items()}
    )
