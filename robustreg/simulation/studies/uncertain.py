"""The two examples of "Uncertain support vector regression with imprecise observations"."""

import numpy as np
import pandas as pd
from scipy.special import logit

from robustreg import datasets
from robustreg.uncertain import Uncertain, UncertainSVR
from robustreg.uncertain.families import SIGMA_TO_SCALE

ALPHAS = [0.9, 0.95, 0.99]
EPSILONS = {1: [10, 9, 8, 7, 6], 2: [20, 15, 10, 8, 6]}
# The paper's Tables 2 and 4: the slopes and the intercept, by alpha and then by epsilon.
PRINTED = {
    1: [
        (1.9268, 6.8544), (1.9239, 6.9073), (1.9499, 6.4266),
        (1.9456, 6.5073), (1.9500, 6.4250),
        (1.9255, 6.8786), (1.9225, 6.9335), (1.9181, 7.0145),
        (1.9500, 6.4250), (1.9500, 6.4250),
        (1.9247, 6.8928), (1.9213, 6.9555), (1.9167, 7.0416),
        (1.9500, 6.4250), (1.9500, 6.4250),
    ],
    2: [
        (2.5003, 0.2500, 20.8722), (2.4657, 0.2500, 21.0809), (2.7000, 0.2750, 18.7628),
        (2.1282, 0.2636, 22.6084), (2.4996, 0.2500, 20.8767),
        (2.7000, 0.2750, 18.7625), (2.5001, 0.2500, 20.8737), (2.7000, 0.2750, 18.7625),
        (2.6878, 0.2735, 18.8910), (2.3026, 0.2500, 22.0592),
        (2.5005, 0.2501, 20.8698), (2.5000, 0.2500, 20.8753), (2.5000, 0.2500, 20.8749),
        (2.6642, 0.2705, 19.1405), (2.1162, 0.2622, 22.7339),
    ],
}  # fmt: skip


def uncertain_data(example: int) -> tuple[Uncertain, Uncertain]:
    """X and y of Example 1 or 2."""
    if example not in (1, 2):
        raise ValueError(f"example must be 1 or 2; got {example!r}.")
    frame = datasets.uncertain_example1() if example == 1 else datasets.uncertain_example2()
    table = Uncertain.from_frame(frame)
    return table[[name for name in table.names if name != "y"]], table["y"]


def uncertain_table(example: int, solver: str = "native") -> pd.DataFrame:
    """The paper's Table 2 (Example 1) or Table 4 (Example 2), solved again.

    Returns
    -------
    DataFrame
        By alpha and epsilon: the columns of `UncertainSVR.sweep`; the printed plane, with the
        prefix `printed_`; its objective; and `excess`, the percentage by which that is too high.
    """
    X, y = uncertain_data(example)
    model = UncertainSVR(distance="orthogonal", solver=solver)
    table = model.sweep(X, y, ALPHAS, EPSILONS[example]).drop(columns="feasible")
    printed, both = np.array(PRINTED[example]), Uncertain.column_stack([X, y])
    table[[f"printed_{name}" for name in ("Intercept", *X.names)]] = np.roll(printed, 1, axis=1)
    table["printed_objective"] = [both.distance([*w, -1], b).max() for *w, b in printed]
    return table.assign(excess=100 * (table["printed_objective"] / table["objective"] - 1))


def uncertain_forecast() -> pd.DataFrame:
    """Example 1's 95% forecast at x = L(25, 26), and the reading that gives the printed radius.

    A residual's half-width is that of y plus |w| times that of x. The printed radius follows if
    they are subtracted, as happens when x and y are both taken at the same level u.
    """
    X, y = uncertain_data(1)
    model = UncertainSVR(distance="orthogonal", epsilon=6).fit(X, y)
    mean, radius = model.forecast(Uncertain.linear(25, 26), 0.95).loc[0, ["mean", "radius"]]
    slope, variance = model.coef_[0], model.residual_moments()[1]
    own, passed_on = (np.ravel(v.inverse(1) - v.inverse(0)) / 2 for v in (y, X))
    smaller = variance - 4 * np.mean(own * slope * passed_on) / 3
    narrower = radius - SIGMA_TO_SCALE * logit(0.975) * (np.sqrt(variance) - np.sqrt(smaller))
    rows = {
        "by the operational law": (mean, variance, radius),
        "x and y at the same level": (mean, smaller, narrower),
        "printed": (56.08, np.nan, 6.4507),
    }
    return pd.DataFrame.from_dict(rows, "index", columns=["mean", "error_variance", "radius"])
