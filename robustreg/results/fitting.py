"""`fit`: a formula and a data frame in, a result out."""

from typing import Any

from robustreg.data.frame import model_frame
from robustreg.data.sampling import Sampling
from robustreg.data.source import as_frame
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
    frequencies: Any = None,
    groups: Any = None,
    time: Any = None,
    vcov: str | None = None,
    missing: str = "drop",
    **parameters: Any,
) -> Result | IntervalResult:
    """Fit a regression to a data frame.

    Parameters
    ----------
    formula : str
        In R's notation, such as "log(y) ~ x + group * poly(z, 2)" or "y ~ . - id". Factors after
        a bar, as in "y ~ x | firm + year", are fitted but not shown.
    data : DataFrame or dict of columns
        Text and categorical columns are factors. Rows with missing values are dropped and counted.
    method : str, estimator or function
        A name such as "adaptive", "pfcrsvr", "rhntsvr" or "ols"; any scikit-learn regressor; or a
        function of (X, y) that returns a mapping with `coef` and `intercept`. The default is
        "adaptive", or "uncertainsvr" if the formula names an interval `x` given by the columns
        `x_lo` and `x_hi`.
    weights : str or array-like, optional
        Relative weights, or the name of their column: precisions or sampling weights, in any unit.
    frequencies : str or array-like, optional
        Counts: 2 equals repeating a row, and 0 deleting it.
    groups : str or array-like, optional
        Clusters, whose rows may be correlated. Errors, tuning and the bootstrap allow for them.
    time : str or array-like, optional
        The order of a series, whose errors may be correlated over time.
    vcov : {"classical", "HC0", "HC1", "HC2", "HC3", "CR1", "CR2", "HAC"}, optional
        A textbook covariance, in place of the one that `groups` and `time` imply.
    missing : {"drop", "impute"}
        With "impute", the default method keeps rows with gaps in their predictors, and fills them
        from the other predictors, in new rows too.
    **parameters
        Set on the method, as in `fit("y ~ x", data, "svr", kernel="rbf")`. With `cells=False` the
        default method takes every cell as recorded.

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
        data, sampling = as_frame(data), Sampling(weights, frequencies, groups, time)
        if has_intervals(formula, data, method):
            if vcov is not None or time is not None:
                raise ValueError(
                    "A fit to intervals has no standard errors, so it takes no vcov or time."
                )
            if missing != "drop":
                raise ValueError("A fit to intervals cannot impute; it takes only missing='drop'.")
            return fit_intervals(formula, data, method, sampling, **parameters)
        resolved = resolve("adaptive" if method is None else method, **parameters)
        resolved = resolved.handling(missing)
        absorb = "absorbed factors" in resolved.honours
        frame = model_frame(
            formula, data, sampling, absorb, resolved.imputes, variables=resolved.reads_variables
        )
        return Result(frame, resolved, vcov)
