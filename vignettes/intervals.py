# %% [markdown]
# # Interval data: the paper's examples and a year of weather
#
# Some observations are known only as ranges. Uncertain SVR treats each as an uncertain variable,
# and finds the plane whose worst expected distance to an observation is least. We redo the two
# examples of "Uncertain support vector regression with imprecise observations", and then see what
# the method does with real ranges. The [manual](../docs/uncertain.md) states the model.
#
# ## Example 1
#
# Fifteen pairs of intervals. A formula's `y` stands for the columns `y_lo` and `y_hi`.

# %%
import pandas as pd

import robustreg as rr

example = rr.datasets.uncertain_example1()
example.head(3)

# %% [markdown]
# The paper measures distance at right angles to the line, and asks that each observation lie within
# 6 of it with belief 0.95.

# %%
result = rr.fit("y ~ x1", example, distance="orthogonal", epsilon=6, alpha=0.95)
result.summary()

# %%
result.plot()

# %% [markdown]
# This is the paper's line, y = 6.425 + 1.95 x, and the certified gap proves that no other is
# better. The three active rows alone determine it. The tube does not bind: any epsilon from 5.4275
# up is feasible, and a smaller one is refused.

# %%
try:
    rr.fit("y ~ x1", example, distance="orthogonal", epsilon=5)
except ValueError as error:
    print(error)

# %% [markdown]
# ### A forecast

# %%
result.forecast(pd.DataFrame({"x1_lo": [25], "x1_hi": [26]}), level=0.95)

# %% [markdown]
# The paper prints the same value, 56.08, but a radius of 6.4507. In the residual y - wx, the widths
# of y and of wx add. The printed radius comes out if they are subtracted, which contradicts the
# paper's own Theorem 1.

# %%
rr.studies.uncertain_forecast().map("{:.4f}".format, na_action="ignore")

# %% [markdown]
# ## Example 2: the printed tables
#
# Twenty observations with two predictors. The paper's Table 4 gives a plane for each alpha and
# epsilon. Here is the global optimum beside each; `excess` is the percentage by which the printed
# plane's objective is too high.

# %%
table = rr.studies.uncertain_table(2)
table[["x1", "printed_x1", "objective", "printed_objective", "excess", "epsilon_binds"]].round(3)

# %% [markdown]
# The tube binds only at epsilon 6. For all wider tubes the optimum is one and the same plane, so
# the variation in the printed slopes is solver error. Over both examples:

# %%
excess = pd.concat([rr.studies.uncertain_table(1), table])["excess"]
print(
    f"{(excess > 0.1).sum()} of {len(excess)} are over 0.1% too high, by up to {excess.max():.1f}%"
)

# %% [markdown]
# ### The orthogonal distance depends on the units
#
# Record y in tens, fit, and convert the slopes back. They ought not to change.

# %%
second = rr.datasets.uncertain_example2()
in_tens = second.assign(y_lo=second["y_lo"] / 10, y_hi=second["y_hi"] / 10)
pd.DataFrame(
    {
        f"{distance}, y in {unit}": factor * rr.fit("y ~ x1 + x2", data, distance=distance).params
        for distance in ("orthogonal", "vertical")
        for unit, data, factor in (("ones", second, 1), ("tens", in_tens, 10))
    }
)

# %% [markdown]
# The orthogonal slope of x1 falls from 2.7 to 0.95. The vertical distance gives the same plane in
# any units, which is why it is the default.
#
# ## Newark weather
#
# Each row holds one day's minimum and maximum at Newark airport in 2013. We explain the temperature
# by the dew point, both in degrees Fahrenheit, and by the wind speed in miles per hour.

# %%
weather = rr.datasets.newark_weather()
weather.index = pd.to_datetime(weather[["month", "day"]].assign(year=2013)).dt.strftime("%b %d")
result = rr.fit("temp ~ dewp + wind_speed", weather)
result.summary()

# %%
result.plot()

# %% [markdown]
# The residuals rise with the fitted value: the line is flatter than the cloud. It is set by three
# days, one of them, 31 January, only because its ranges are so wide.
#
# One day was screened out, although its temperature is ordinary. Its wind speed runs up to 1,048
# miles per hour, an error in the source.

# %%
weather.loc[result.outliers, ["wind_speed_lo", "wind_speed_hi", "temp_lo", "temp_hi"]]

# %% [markdown]
# ### Four methods
#
# Now add the humidity, and leave that day out.

# %%
clean = weather.drop(result.outliers)
methods = ["uncertainsvr", "uncertainleastsquares", "uncertainlad", "centrerange"]
formula = "temp ~ dewp + humid + wind_speed"
pd.DataFrame({method: rr.fit(formula, clean, method=method).params for method in methods})

# %% [markdown]
# The three uncertain methods give humidity a slope of exactly 0. They take each range as an
# independent doubt about one number, so a predictor's width can only add to the residual's, and
# humidity spans about 38 points in an average day. The centre-and-range method regresses the
# midpoints, and finds what physics expects: at a given dew point, drier air is warmer.
#
# Which predicts better? Fit on the odd days of each month, and forecast the even ones.

# %%
train, test = clean[clean["day"] % 2 == 1], clean[clean["day"] % 2 == 0]
midpoint = (test["temp_lo"] + test["temp_hi"]) / 2
fits = {method: rr.fit(formula, train, method=method) for method in methods}
bounds = {f"{method}, 0.95 forecast": fits[method].forecast(test) for method in methods[:3]}
bounds["centrerange, predicted ends"] = fits["centrerange"].predict_bounds(test)


def scores(lower, upper):
    return {
        "RMSE of the midpoint": (((lower + upper) / 2 - midpoint) ** 2).mean() ** 0.5,
        "mean width": (upper - lower).mean(),
        "share of ranges inside": ((lower <= test["temp_lo"]) & (test["temp_hi"] <= upper)).mean(),
    }


pd.DataFrame([scores(ends["lower"], ends["upper"]) for ends in bounds.values()], list(bounds))

# %% [markdown]
# The two kinds of interval do different jobs. A forecast is meant to hold the response, and holds
# nearly every day's range. The predicted ends estimate the range itself, about 15 degrees wide.
#
# ## Interpret
#
# - A day's range is real variation, and the ranges of temperature, dew point and humidity move
#   together. For such data, regress the midpoints: the centre-and-range method predicts them best.
# - The uncertain methods are for ranges that express doubt, such as rounded, censored or elicited
#   values. Their forecast intervals are belief intervals, and here they are wide.
# - The min-max fit rests on a few extreme days, so it predicts a typical day worst. Use it when the
#   worst case is what matters, or when the errors are bounded.
