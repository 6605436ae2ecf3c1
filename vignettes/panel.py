# %% [markdown]
# # A panel: investment by eleven firms over twenty years
#
# Grunfeld's data, as statsmodels ships them, give each firm's yearly investment, market value and
# capital stock for 1935-1954. How does investment respond when a firm's own value rises?

# %%
from statsmodels import datasets

import robustreg as rr

firms = datasets.grunfeld.load_pandas().data
firms.index = firms["firm"] + " " + firms["year"].astype(int).astype(str)
slopes = "log(invest) ~ log(value) + log(capital)"
firms.head(3)

# %% [markdown]
# ## Rows are not independent
#
# A pooled regression counts 220 independent rows. But a firm that invests more than predicted in
# one year does so in the next. `groups` allows for that, and the standard errors grow.

# %%
rr.fit(slopes, firms, "ols").table()

# %%
rr.fit(slopes, firms, "ols", groups="firm").table()

# %% [markdown]
# ## Compare each firm with itself
#
# The pooled slopes mostly compare large firms with small ones. Factors after the bar take out each
# firm's level and each year's shock, so only changes within a firm are left.

# %%
formula = f"{slopes} | firm + year"
result = rr.fit(formula, firms, groups="firm")
result.summary()

# %% [markdown]
# The column `df` shows how little eleven clusters say, and the intervals are wide to match. A
# bootstrap that draws whole firms gives a second opinion.

# %%
result.bootstrap(300).summary()

# %% [markdown]
# ## A few slipped decimals
#
# Now we make five of the market values 100 times too large. Within a firm these are leverage
# points, and they flatten the slope of least squares. The default fit is hardly moved.

# %%
spoilt = firms.copy()
spoilt.loc[firms.index[[7, 52, 99, 141, 208]], "value"] *= 100
fits = {
    "OLS": rr.fit(formula, firms, "ols", groups="firm"),
    "OLS (spoilt)": rr.fit(formula, spoilt, "ols", groups="firm"),
    "Default": result,
    "Default (spoilt)": rr.fit(formula, spoilt, groups="firm"),
}
rr.table(fits)

# %% [markdown]
# It need not give up those rows: the firm, the year and the capital stock say what each value
# should have been.

# %%
fits["Default (spoilt)"].cells.round(2)

# %%
fits["Default (spoilt)"].plot(["outliers", "residuals"])
