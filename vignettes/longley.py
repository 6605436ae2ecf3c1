# %% [markdown]
# # Longley: sixteen years of series that rise together
#
# Longley (1967) chose these data to break regression programs. Total US employment (`TOTEMP`, in
# thousands) for 1947-1962 is explained by the GNP price deflator, GNP, the number unemployed, the
# size of the armed forces and the population. We follow Tahir & Ilyas (2025) in leaving out the
# year as a predictor, and use it to label the rows.

# %%
import pandas as pd

import r_bridge
import robustreg as rr

data = rr.datasets.longley()
data.index = data["YEAR"].astype(int).rename("year")
formula = "TOTEMP ~ . - YEAR"
data.head(3)

# %% [markdown]
# ## Diagnose

# %%
diagnosis = rr.diagnose(formula, data)
diagnosis.plot()

# %% [markdown]
# The deflator, GNP and population correlate at 0.98 or more, so the data hold little on what any
# one of them does with the other two held still. The residuals look normal. Only 1962 has a
# Cook's distance above 4/n.
#
# ### Why the paper's figures differ
#
# The paper gives VIFs of 5,209.50, 306.50, 2,825.30, 37.74 and 39.90. Those are *uncentred* VIFs,
# from regressions without an intercept, with population's listed third. They change when a
# constant is added to a column, although the slopes and their standard errors do not. The centred
# VIFs, which `diagnose` reports, are the factors by which the slopes' variances really grow.

# %%
pd.concat([diagnosis.vif, diagnosis.uncentred_vif], axis=1)

# %% [markdown]
# The paper's condition index, 43,275, belongs to the model with six predictors, the year among
# them. For the five that it analyses the index is 1,094. Anything above 30 is usually read as
# serious, so its conclusion stands.

# %%
with_year = rr.diagnose("TOTEMP ~ .", data)
pd.DataFrame(
    {
        "condition index": [diagnosis.condition_index, with_year.condition_index],
        "centred": [diagnosis.centred_condition_index, with_year.centred_condition_index],
    },
    index=["five predictors", "with the year"],
)

# %% [markdown]
# The paper names rows 6, 10, 12, 14 and 16 as outliers, from its plots and without a stated
# cutoff. Rows 16, 10 and 6 do have the three largest Cook's distances, but only row 16 passes
# 4/n = 0.25. We find nothing unusual in rows 12 and 14.

# %%
rows = pd.concat([diagnosis.cooks_distance, diagnosis.standardized_residuals], axis=1)
rows.assign(row=range(1, 17)).iloc[[5, 9, 11, 13, 15]]

# %% [markdown]
# ## Fit
#
# The default method shrinks along the directions that the data determine poorly, and resists
# outliers. It needs no scaling and no tuning.

# %%
result = rr.fit(formula, data)
result.summary()

# %%
result.plot()

# %% [markdown]
# The first four years, when the armed forces were about half their later size, lie far from the
# rest. They agree with the fit, so they are good leverage points and keep their weight.
#
# ## Compare
#
# The paper ranks methods by MSEBE, the mean bootstrap standard error of the slopes. A method that
# always answered 0 would win that contest, so `compare` puts the error on held-out rows beside it.

# %%
methods = ["ols", "ridge", "adaptive", "svr", "eqsvr", "pcsvr", "pfcsvr", "pcrsvr", "pfcrsvr"]
rr.compare(formula, data, methods=methods)

# %% [markdown]
# The held-out errors differ by at most about two standard errors: sixteen rows cannot rank
# these methods. Yet the slopes of the deflator and of population change sign from one method to
# another. That is what collinearity does: very different slopes give nearly the same predictions.
# MSEBE also depends on the units. Here it mostly measures the deflator's slope, whose numbers are
# the largest.
#
# ## Bootstrap
#
# A resample of 16 rows holds only about 10 distinct ones, which is few for six coefficients. The
# residual bootstrap keeps all the years and resamples the errors instead. It treats them as
# independent, which a time series may not be.

# %%
result.bootstrap(500, kind="residual", random_state=0)

# %% [markdown]
# How much rests on 1962, the one influential year?

# %%
least_squares = rr.fit(formula, data, method="ols")
pd.DataFrame(
    {
        "least squares": least_squares.params,
        "least squares, no 1962": least_squares.refit(drop=[1962]).params,
        "adaptive": result.params,
        "adaptive, no 1962": result.refit(drop=[1962]).params,
    }
)

# %% [markdown]
# ## Cross-check against R
#
# The same models are fitted here and by e1071, pls, robustbase and ldr. A check whose R package is
# missing shows as "not run".

# %%
r_bridge.crosscheck(data.drop(columns=["TOTEMP", "YEAR"]), data["TOTEMP"])

# %% [markdown]
# ## Interpret
#
# - Employment follows the common trend of prices, output and population, and is lower when
#   unemployment is high. Every method agrees on the signs for GNP and unemployment.
# - The data cannot divide the trend among the three series. A shrunken fit divides it by
#   assumption, so no single one of those slopes should be read as an effect.
# - The difficulty is collinearity, not outliers. Predictions are safe only for years in which the
#   three series keep moving together.
