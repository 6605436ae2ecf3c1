"""Parameter descriptions, written once for all the estimators that share them."""

import inspect
from typing import TypeVar

T = TypeVar("T", bound=type)

_TUNED = 'float, list or "auto"'
_PARAMETERS = {
    "n_components": ('int, float, list or "auto"', "A count, or a share of the eigenvalues' sum."),
    "structure": (
        'str, list or "auto"',
        'Error covariance, as in PFC, or "ridge". "auto" tries iso, and unstr or ridge.',
    ),
    "basis": ("str", "Functions of y on which X is regressed, as in PFC."),
    "n_slices": ("int", "Number of slices of a piecewise basis."),
    "kernel": ('{"linear", "rbf", "erbf", "poly"}', "Only a linear fit has `coef_`."),
    "gamma": (
        'float, list, "relevance" or "auto"',
        "In exp(-gamma d^2), exp(-gamma d) or (gamma x.x' + 1)^degree. For rbf, 'relevance'\n"
        "    learns how much each column matters (`relevance_`); 'auto' tries that too.",
    ),
    "degree": ("int", "Degree of the polynomial kernel or basis."),
    "max_rank": ("int or None", "Most centres of a kernel. None is exact up to 5,000 rows."),
    "C": (_TUNED, "Weight of the summed loss against the penalty."),
    "epsilon": (_TUNED, "Width of the tube."),
    "steepness": (_TUNED, "The paper's lambda: the larger, the sooner the loss levels off."),
    "tau": ("float", "Slope for negative residuals. The fit is near the quantile 1/(1 + tau)."),
    "penalize_intercept": ("bool", "Add b^2/2 to the penalty, as the paper does."),
    "quantile": ("float", "The quantile of y to estimate."),
    "delta": (_TUNED, "Where the Huber function turns from quadratic to linear."),
    "delta_above": (_TUNED, "Huber threshold for rows above the fit."),
    "delta_below": (_TUNED, "Huber threshold for rows below the fit."),
    "alpha": (_TUNED, "Ridge penalty on the coefficients, the intercept included."),
    "reweight": ("bool", "First weight the rows against outliers in y. False is as published."),
    "standardize": (
        "bool",
        "Work with X at mean 0 and SD 1, and y at median 0 and MAD 1; the parameters are in those\n"
        "    units. False solves the objective on the raw numbers.",
    ),
    "cv": (
        "int, splitter, list of splits or None",
        "Folds for tuning. None uses 5 folds, or fewer and a sample of the rows on large data.",
    ),
    "n_jobs": ("int or None", "Workers for tuning, as in joblib."),
}
_ATTRIBUTES = """
Attributes
----------
coef_, intercept_
    In the units of the data.
best_params_ : dict
    The values used. A number is fixed, a list is searched, and "auto" searches a standard range.
cv_results_ : dict of arrays
    After a search, each setting and its held-out `score`; lower is better.
n_iter_, converged_
    The solver's steps, and whether it passed its optimality test.
"""


def documented(cls: T) -> T:
    """Append the numpydoc sections for the class's own parameters to its docstring."""
    own = inspect.signature(cls).parameters
    lines = [
        f"{name} : {kind}, default={own[name].default!r}\n    {text}"
        for name, (kind, text) in _PARAMETERS.items()
        if name in own
    ]
    summary = inspect.cleandoc(cls.__doc__ or "")
    cls.__doc__ = "\n".join([summary, "", "Parameters", "----------", *lines, _ATTRIBUTES])
    return cls
