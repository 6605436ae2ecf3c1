# %% [markdown]
# # Twin SVRs and outlier detection
#
# A twin SVR fits a lower and an upper function and predicts their average. Gupta & Gupta (2021)
# give it a Huber loss and a ridge penalty, and call the result RHN-TSVR. We look at what that does
# and does not resist, rank it against its competitors, and then find outliers in real data.
#
# ## Two bounds and their average
#
# The paper's function 16 is sin(x)/x with normal noise that is largest near 0. `rr.RHNTSVR` tunes
# itself.

# %%
import numpy as np
import pandas as pd

import robustreg as rr
from robustreg.report.style import GREY, new_figure


def plot_fits(draw, models, bounds=False):
    """The data, the true curve, and each model after fitting it."""
    order = draw.X_test[:, 0].argsort()
    grid = draw.X_test[order]
    figure, axis = new_figure(figsize=(8.5, 4.2))
    axis.scatter(draw.X, draw.y, s=10, color=GREY, label="data")
    for (label, model), dash in zip(models.items(), ("-", "-.", ":"), strict=False):
        axis.plot(grid, model.fit(draw.X, draw.y).predict(grid), dash, linewidth=2, label=label)
        if bounds:
            axis.fill_between(grid[:, 0], *model.predict_bounds(grid), alpha=0.15, label="bounds")
    axis.plot(grid, draw.y_test[order], "k--", linewidth=1, label="truth")
    axis.set(xlabel="x", ylabel="y")
    figure.legend(loc="outside right center", frameon=False)
    return figure


twin = rr.RHNTSVR(kernel="rbf", epsilon=0.5)
plot_fits(rr.designs.functions(16).draw(), {"RHN-TSVR": twin}, bounds=True)

# %% [markdown]
# The band's width is set mostly by `epsilon`, which cancels from the average. It is not a
# prediction interval.
#
# ## The published twins do not resist outliers
#
# Their Huber loss applies only to points on the wrong side of a bound. Every point also keeps a
# squared loss, so a gross error pulls as hard as it would in least squares. Raise 10% of the
# responses by 5 and see. By default `RHNTSVR` reweights the rows, which is our addition;
# `reweight=False` is the paper's estimator.

# %%
methods = {
    "RHN-TSVR, published": rr.RHNTSVR(kernel="rbf", reweight=False),
    "RHN-TSVR, reweighted": rr.RHNTSVR(kernel="rbf"),
    "SVR": rr.SVR(kernel="rbf"),
}
plot_fits(rr.designs.functions(16, contamination=0.1, magnitude=5).draw(), methods)

# %% [markdown]
# One sample could be luck. Here is the RMSE from the true curve over a few draws, as the outliers
# grow. The published fit follows them; the others do not notice.

# %%
design = rr.designs.functions(16, contamination=0.1, magnitude=[0, 5, 50]).sharing("magnitude")
rr.simulate(design, methods, replications=4).summary("rmse")

# %% [markdown]
# ## Ranking the six methods
#
# `rr.studies.gupta_gupta()` reruns the paper's comparison on its 24 test functions and on real
# data. We take eight of the functions here, to be quick.

# %%
study = rr.studies.gupta_gupta(functions=[1, 6, 11, 14, 15, 18, 19, 22], datasets=[])
study.means("rmse").droplevel("noise")

# %% [markdown]
# Errors on different data sets are on different scales, so Friedman's test compares their ranks.

# %%
rr.friedman(study).plot()

# %% [markdown]
# Methods joined by a bar cannot be told apart, and here one bar joins all six. With eight data sets
# it takes a large gap in mean rank to separate two methods; the paper has 42.
#
# ## Finding outliers
#
# `rr.detect_outliers` starts from a resistant fit, tests each row against the rows that fit it, and
# allows for testing all of them: a clean normal sample gets any flag about 5% of the time. In the
# `hbk` data, rows 0-9 are bad leverage points, and rows 10-13 are far out in x but on the plane.

# %%
found = rr.detect_outliers("Y ~ .", rr.datasets.hbk())
found.plot()

# %% [markdown]
# It flags the ten and leaves the four. The published fixed-parameter SVR rule (Abdullah et al.
# 2019) is there for comparison, as far as the one page we had lets us rebuild it. These four data
# sets have known outliers; rows count from 0.

# %%
cases = {
    "hbk": ("Y ~ .", "0-9"),
    "starsCYG": ("log.light ~ .", "10, 19, 29, 33"),
    "wood": ("y ~ .", "3, 5, 7, 18"),
    "phones": ("calls ~ .", "14-19, and in part 13 and 20"),
}


def flagged(name, **options):
    rows = rr.detect_outliers(cases[name][0], getattr(rr.datasets, name)(), **options).outliers
    return ", ".join(map(str, rows)) or "none"


pd.DataFrame(
    {
        "known": {name: known for name, (_, known) in cases.items()},
        "default rule": {name: flagged(name) for name in cases},
        "published rule": {name: flagged(name, method="fpsvr") for name in cases},
    }
)

# %% [markdown]
# The published rule looks at fitted values, not residuals, so it finds only rows with a large |y|.
#
# For a curve, pass `kernel="rbf"`. On function 14, two bells with 5% of the responses raised by 1,
# it gives:

# %%
bells = rr.designs.functions(14, contamination=0.05, magnitude=1).draw()
flags = rr.detect_outliers(bells.X, bells.y, kernel="rbf").flags
pd.crosstab(
    pd.Series(np.where(bells.outliers, "raised", "clean"), name="row"),
    np.where(flags, "flagged", "not flagged"),
)

# %% [markdown]
# All ten raised rows are found, and the rule follows the narrow bell instead of flagging it.
#
# A flag says that a row does not follow the others, not that it is wrong. Errors with heavy tails
# also raise flags. Refit without the rows, with `result.refit(drop=...)`, and see what changes.
