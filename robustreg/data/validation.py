"""Checks on the data that users pass to an estimator."""

from typing import Any

import numpy as np
from sklearn.utils import get_tags
from sklearn.utils.validation import validate_data

from robustreg.numerics.arrays import Array, Indices
from robustreg.report.wording import examples

SQUARABLE = 1e150
EMPTY_COLUMN = "No value is recorded for {}, so there is nothing to impute from. Leave it out."


def as_floats(values: Any) -> Array:
    """The one array layout that compiled loops take. Copies only when it must."""
    return np.require(values, np.float64, ["C", "W", "E"])


def _plain(values: Any, ndim: int) -> Array | None:
    """Finite numbers in an ordinary array or frame, as floats; None for anything else.

    scikit-learn's validation words every error, but costs more than a small fit. Input that passes
    here does not need it.
    """
    if type(values).__name__ in ("DataFrame", "Series"):
        values = values.to_numpy()
    if type(values) is not np.ndarray or values.ndim != ndim or values.dtype.kind not in "fiu":
        return None
    return as_floats(values) if values.size and np.isfinite(values).all() else None


def _record_columns(estimator: Any, X: Any, reset: bool) -> None:
    """Store the number and names of X's columns, or check them against those stored."""
    if type(X) is np.ndarray and not hasattr(estimator, "feature_names_in_"):
        if reset:
            estimator.n_features_in_ = X.shape[1]
        if getattr(estimator, "n_features_in_", None) == X.shape[1]:
            return
    validate_data(estimator, X, reset=reset, skip_check_array=True)


def _name_bad_column(X: Any, gaps: bool = False) -> None:
    """scikit-learn's errors for a frame with text, dates or gaps do not say which column it is."""
    if type(X).__name__ != "DataFrame":
        return
    hint = "rr.fit reads factors, dates and numbers in text, and drops incomplete rows."
    for name, column in X.items():
        if column.hasnans and not gaps:
            raise ValueError(f"Input X contains NaN in column {name!r}. {hint}")
        if column.dtype.kind not in "fiubc":
            try:
                column.astype(object).astype(np.float64)
            except (TypeError, ValueError) as error:
                raise ValueError(f"Column {name!r} is not numeric ({error}). {hint}") from None


def _gaps(estimator: Any, X: Any) -> dict[str, Any]:
    """The option under which `validate_data` lets NaN pass, if the estimator imputes."""
    imputes = get_tags(estimator).input_tags.allow_nan
    _name_bad_column(X, imputes)
    return {"ensure_all_finite": "allow-nan" if imputes else True}


def _check_not_empty(estimator: Any, X: Array, w: Array | None = None) -> None:
    """Refuse a row with nothing to impute from and, given the weights of a fit, an empty column."""
    gaps = np.isnan(X)
    if w is not None and (empty := gaps[w > 0].all(axis=0)).any():
        names = np.asarray(getattr(estimator, "feature_names_in_", range(X.shape[1])))
        raise ValueError(EMPTY_COLUMN.format(examples(names[empty])))
    if (empty := gaps.all(axis=1) & (w is None or w > 0)).any():
        raise ValueError(
            f"Every predictor is missing in the rows at positions {examples(np.flatnonzero(empty))}"
            ", so there is nothing to impute them from. Leave those rows out."
        )


def check_weights(sample_weight: Any, n_rows: int) -> Array:
    """Frequency weights as an array with one entry per row."""
    w = np.asarray(1.0 if sample_weight is None else sample_weight, dtype=np.float64)
    if w.ndim == 0:
        w = np.full(n_rows, w)
    if w.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {w.shape}, but there are {n_rows} rows.")
    if not np.isfinite(w).all():
        raise ValueError("sample_weight contains NaN or infinity.")
    if (w < 0).any():
        raise ValueError("sample_weight contains negative values; weights are frequencies.")
    if not w.any():
        raise ValueError("Every sample_weight is zero: at least one must be a non-zero number.")
    return as_floats(w)


def check_training_weights(sample_weight: Any, n_rows: int) -> Array:
    if np.count_nonzero(w := check_weights(sample_weight, n_rows)) < 2:
        raise ValueError("Only 1 sample has a non-zero weight; a fit needs at least 2 rows.")
    return w


def check_training_data(
    estimator: Any, X: Any, y: Any, sample_weight: Any
) -> tuple[Array, Array, Array]:
    """Finite X, y and weights of matching lengths. Records the columns on the estimator."""
    table, column = _plain(X, 2), _plain(y, 1)
    if table is not None and column is not None and len(table) == len(column) > 1:
        _record_columns(estimator, X, reset=True)
        X, y = table, column
    else:
        options = {"y_numeric": True, "ensure_min_samples": 2, **_gaps(estimator, X)}
        X, y = validate_data(estimator, X, y, dtype=np.float64, **options)
        _check_not_empty(estimator, X, check_training_weights(sample_weight, len(y)))
    y = as_floats(y)
    if not np.isfinite(y).all():  # scikit-learn misses these in arrays of objects or text
        raise ValueError("Input y contains NaN or infinity.")
    return as_floats(X), y, check_training_weights(sample_weight, len(y))


def check_new_data(estimator: Any, X: Any) -> Array:
    """Finite rows with the columns that the estimator was fitted on."""
    table = _plain(X, 2)
    if table is None:
        table = validate_data(estimator, X, dtype=np.float64, reset=False, **_gaps(estimator, X))
        _check_not_empty(estimator, table)
        return as_floats(table)
    _record_columns(estimator, X, reset=False)
    return table


def group_codes(groups: Any, n_rows: int) -> Indices | None:
    """Group labels as integers whose order is that of the labels, not of the rows."""
    if groups is None:
        return None
    if np.shape(groups) != (n_rows,):
        raise ValueError(f"groups has shape {np.shape(groups)}, but there are {n_rows} rows.")
    return np.unique(np.asarray(groups), return_inverse=True)[1]


def check_magnitudes(X: Array, names: list[str]) -> None:
    """Refuse a column whose usual values cannot be squared, as its variances could not be held.

    A few wild values pass: those are outliers.
    """
    with np.errstate(all="ignore"):
        squares = np.einsum("ij,ij->j", X, X)
    for j in np.flatnonzero(~((squares > len(X) / SQUARABLE**2) & (squares < SQUARABLE**2))):
        sizes = np.abs(X[X[:, j] != 0, j])
        if len(sizes) and not 1 / SQUARABLE <= (usual := np.median(sizes)) <= SQUARABLE:
            raise ValueError(
                f"{names[j]!r} has values near {usual:.0e}, which are too "
                f"{'large' if usual > 1 else 'small'} to square; rescale it."
            )
