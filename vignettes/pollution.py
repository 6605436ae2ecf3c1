# %% [markdown]
# # Pollution and mortality in 60 US cities
#
# McDonald & Schwing (1973) relate age-adjusted deaths per 100,000 (`MORT`) to 15 predictors:
# climate (`PREC`, `JANT`, `JULT`, `HUMID`), the population and its living conditions, and the
# pollution potentials of hydrocarbons (`HC`), nitrogen oxides (`NOX`) and sulphur dioxide (`SOx`).
# We number the cities from 1, as Tahir & Ilyas (2025) do.

# %%
import pandas as pd

import r_bridge
import robustreg as rr

data = rr.datasets.pollution()
data.index = pd.RangeIndex(1, 61, name="city")
formula = "MORT ~ ."
X, y = data.drop(columns="MORT"), data["MORT"]

# %% [markdown]
# ## Diagnose

# %%
diagnosis = rr.diagnose(formula, data)
diagnosis.plot()

# %% [markdown]
# `HC` and `NOX` have VIFs of 98.6 and 105.0, as in the paper. No other is above 10.
#
# The paper lists cities 2, 29, 32, 37, 48, 57 and 59 as outliers, from its QQ plot and Cook's
# distances and without a stated cutoff. The rule of 4/n = 0.067 adds 6 and 28, and leaves out 57,
# whose residual is fairly large but whose influence is not.

# %%
rows = [diagnosis.cooks_distance, diagnosis.leverage, diagnosis.standardized_residuals]
pd.concat(rows, axis=1).loc[diagnosis.influential.union([57])]

# %% [markdown]
# Influential does not mean wrong. City 29 has the largest Cook's distance and an ordinary
# residual: its `HC` is 648, where the median is 14.5, so the fit has to pass close to it.
#
# ## Fit

# %%
result = rr.fit(formula, data)
result.summary()

# %%
result.plot()

# %% [markdown]
# The outlier map separates two things that Cook's distance mixes. Cities to the right of the
# vertical line have unusual predictors. A city outside the horizontal lines would disagree with the
# fit, and there is none.
#
# ## Reduce
#
# Principal fitted components look for the combinations of predictors that change with mortality.
# First we ask which error covariance the data allow.

# %%
reduction = rr.PFC(structure="unstr").fit(X, y)
reduction.compare_structures(X, y)

# %% [markdown]
# Every simpler structure is rejected, so we keep the unstructured one. BIC chooses one component,
# while AIC and the likelihood-ratio test would take a second.

# %%
reduction.summary()

# %%
reduction.plot()

# %% [markdown]
# The paper's PFCRSVR puts a bounded loss on such components. Its plots show how the number of
# components was chosen, what they are made of, and which cities they describe badly.

# %%
rr.fit(formula, data, method="pfcrsvr").plot(["cv", "loadings", "distances"])

# %% [markdown]
# ## Compare
#
# MSEBE is the paper's criterion: the mean bootstrap standard error of the slopes.

# %%
methods = ["ols", "ridge", "adaptive", "svr", "eqsvr", "pcsvr", "pfcsvr", "pcrsvr", "pfcrsvr"]
rr.compare(formula, data, methods=methods, n_draws=30)

# %% [markdown]
# The PFC methods have low MSEBEs, as the paper reports. That shows that their slopes are steady,
# not that they are right: on held-out cities they predict no better than least squares. The six
# best methods are within about one standard error of each other.
#
# ## Bootstrap
#
# Each draw resamples the cities and fits again. With only four rows to a coefficient, a draw's
# 38 or so distinct cities say less than all 60, so these intervals are wider than the summary's.

# %%
result.bootstrap(300, random_state=0)

# %% [markdown]
# ## Cross-check against R
#
# The same models are fitted here and by e1071, pls, robustbase and ldr. A check whose R package is
# missing shows as "not run".

# %%
r_bridge.crosscheck(X, y)

# %% [markdown]
# ## Interpret
#
# The three pollutants are so skewed that a few cities decide their slopes. On a log scale the
# largest VIF falls from 105 to 18, and no city has a leverage above 0.7. Does the answer survive
# that change, or the loss of the influential cities?

# %%
logged = "MORT ~ . - HC - NOX - SOx + log(HC) + log(NOX) + log(SOx)"
fits = {
    "all cities": result,
    "without the influential cities": result.refit(drop=diagnosis.influential),
    "pollutants logged": rr.fit(logged, data),
}
pollutants = {label: fit.params.filter(regex="HC|NOX|SOx") for label, fit in fits.items()}
pd.DataFrame(pollutants).reindex(["HC", "NOX", "SOx", "log(HC)", "log(NOX)", "log(SOx)"])

# %% [markdown]
# - In every method's fit, mortality is higher with more rain and with a larger non-white share of
#   the population, and lower with more schooling.
# - Which pollutant carries the association depends on the scale: sulphur dioxide as the data
#   stand, nitrogen oxides after taking logs. `HC` and `NOX` move together so closely that their
#   opposite signs describe a contrast between them, not a protective effect of hydrocarbons.
# - These are associations between 60 cities. They do not measure effects on individuals.
