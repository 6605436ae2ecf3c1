"""`fit`: a formula and a data frame in, a result out."""

from typing import Any

from robustreg.data.frame import as_frame, model_frame
from robustreg.estimators.methods import resolve
from robustreg.report.progress import elapsed
from robustreg.results.interval_fits import IntervalResult, fit_intervals, has_intervals
from robustreg.results.result import Result


def fit(
    formula: str,
    data: Any,
    method: Any = None,
    *,
    weights: Any = None,
    groups: Any = None,
    **parameters: Any,
) -> Result | IntervalResult:
    """Fit a regression to the complete rows of a data frame.

    Parameters
    ----------
    formula : str
        In R's notation, such as "log(y) ~ x + group * poly(z, 2)" or "y ~ . - id".
    data : DataFrame or dict of columns
        Text and categorical columns are factors. Rows with missing values are dropped and counted.
    method : str, estimator or function
        A name such as "adaptive", "pfcrsvr", "rhntsvr" or "ols"; any scikit-learn regressor; or a
        function of (X, y) that returns a mapping with `coef` and `intercept`. The default is
        "adaptive", or "uncertainsvr" if the formula names an interval `x` given by the columns
        `x_lo` and `x_hi`.
    weights : str or array-like, optional
        Frequencies, or the name of their column: 2 equals repeating a row, and 0 deleting it.
        Weights that are not whole numbers are relative, and are scaled to mean 1.
    groups : str or array-like, optional
        Rows of one group stay together in cross-validation and in the bootstrap.
    **parameters
        Set on the method, as in `fit("y ~ x", data, "svr", kernel="rbf")`.

    Returns
    -------
    Result, or IntervalResult for intervals

    Examples
    --------
    >>> import robustreg as rr
    >>> result = rr.fit("stack.loss ~ .", rr.datasets.stackloss())
    >>> list(result.params.index)
    ['Intercept', 'Air.Flow', 'Water.Temp', 'Acid.Conc.']
    """
    with elapsed("Fitting"):
        frame = as_frame(data)
        if has_intervals(formula, frame, method):
            return fit_intervals(formula, frame, method, weights, groups, **parameters)
        resolved = resolve("adaptive" if method is None else method, **parameters)
        return Result(model_frame(formula, frame, weights, groups), resolved)
