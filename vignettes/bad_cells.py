# %% [markdown]
# # Bad cells: typos and gaps in clinical records
#
# The diabetes data that come with scikit-learn have ten baseline measurements on 442 patients, and
# the progress of the disease a year later. Four of the blood measurements are closely related:
# total cholesterol, its LDL and HDL parts, and the ratio of total to HDL.

# %%
import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes

import robustreg as rr

clean = load_diabetes(as_frame=True, scaled=False).frame
clean.columns = [
    "age",
    "sex",
    "bmi",
    "bp",
    "total",
    "ldl",
    "hdl",
    "ratio",
    "log_tg",
    "glucose",
    "progress",
]
formula = "progress ~ ."
original = rr.fit(formula, clean)
len(original.cells)

# %% [markdown]
# The fit finds nothing to repair. Now we spoil a copy as data entry would: 2% of the measurements
# get a slipped decimal point, and a laboratory reports twelve patients' total cholesterol in mmol/L
# instead of mg/dL.

# %%
rng = np.random.default_rng(1)
measured = ["bmi", "bp", "total", "ldl", "hdl", "ratio", "log_tg", "glucose"]
slips = rng.choice([0.1, 1, 10], (len(clean), len(measured)), p=[0.01, 0.98, 0.01])
data = clean.assign(**(clean[measured] * slips))
data.loc[200:211, "total"] = (clean["total"] / 38.67).round(1)
wrong = data != clean
print(wrong.sum().sum(), "cells in", wrong.any(axis=1).sum(), "rows")

# %% [markdown]
# ## Fit

# %%
result = rr.fit(formula, data)
print(result.summary())

# %%
result.plot("cells")

# %% [markdown]
# `result.cells` is the list to check against the source. Here we know the truth, so we can set it
# beside what the other columns expected. Total cholesterol is nearly determined by its parts.

# %%
cells = result.cells
cells["truth"] = [clean.loc[cell.row, cell.column] for cell in cells.itertuples()]
print((cells["truth"] != cells["recorded"]).sum(), "of the", len(cells), "cells listed were wrong")
cells.query("200 <= row <= 205").set_index("row")

# %% [markdown]
# ## What the repair is worth
#
# Least squares loses the slopes of the spoilt columns. With the cells as recorded, the default fit
# must find each spoilt row and give it up, and it cannot predict from a spoilt new row.

# %%
fits = {
    "clean data": original,
    "repaired": result,
    "as recorded": rr.fit(formula, data, cells=False),
    "least squares": rr.fit(formula, data, "ols"),
}
pd.DataFrame({label: fit.params for label, fit in fits.items()})

# %% [markdown]
# Cross-validation repeats the repair in each fold, and applies it to the held-out rows.

# %%
methods = {"repaired": "adaptive", "as recorded": rr.AdaptiveRegressor(cells=False), "ols": "ols"}
rr.compare(formula, data, methods, n_draws=0).scores[["CV MAE", "CV RMSE"]]

# %% [markdown]
# ## New patients
#
# New rows come from the same source, so this fit checks them too. `predict` warns when it changes a
# cell, and `cells_in` lists the changes.

# %%
new = clean.loc[[0, 0]].set_axis(["as measured", "mistyped"])
new.loc["mistyped", "bmi"] = 321
result.cells_in(new).set_index("row")

# %% [markdown]
# ## Gaps
#
# With a tenth of the measurements missing, most rows are incomplete. Dropping them, which is the
# default, widens the standard errors. `missing="impute"` keeps them, which narrows most. It does
# not help to tell total cholesterol from its parts: a filled value only repeats their relation, and
# their standard errors grow.

# %%
gappy = clean.assign(**clean[measured].mask(rng.random(slips.shape) < 0.1))
fits = {
    "clean data": original,
    "dropped": rr.fit(formula, gappy),
    "imputed": rr.fit(formula, gappy, missing="impute"),
}
pd.DataFrame({f"{label}, {fit.nobs:.0f} rows": fit.bse for label, fit in fits.items()})

# %% [markdown]
# An interval widens by what the gap hides. The other columns say much about LDL, and little about
# the body mass index.

# %%
new = clean.loc[[0, 0, 0]].set_axis(["complete", "no ldl", "no bmi"])
new.loc["no ldl", "ldl"] = new.loc["no bmi", "bmi"] = np.nan
fits["imputed"].predict(new, interval="confidence").eval("width = upper - lower")
