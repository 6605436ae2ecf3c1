# %% [markdown]
# # The Monte Carlo study of Tahir & Ilyas
#
# Tahir & Ilyas (2025) propose PCRSVR and PFCRSVR, which fit a bounded loss to principal or
# principal fitted components. They compare them with four other SVRs on collinear data with
# outliers in y. We rerun that study, check each of its claims, and then change the one thing that
# it never varies: the direction of the true slopes.
#
# ## The paper's design
#
# There are 144 scenarios: four sample sizes, three numbers of predictors, three strengths of
# collinearity and four shares of outliers. The paper has 100 replications; 30 keep this page quick.
# Every method is fitted to the same draws.

# %%
import robustreg as rr

study = rr.studies.tahir_ilyas(replications=30, random_state=0)
study.where(p=5, rho=0.8).summary("mse")

# %% [markdown]
# That is the layout of the paper's Table 1: the mean squared error of the slopes, with its Monte
# Carlo standard error. A nested-loop plot shows all 144 scenarios at once. The grey steps say which
# level each factor has.

# %%
study.plot()

# %% [markdown]
# Plain SVR is far behind everywhere, and EQSVR is usually next. The four component methods are
# close to each other, so compare them draw by draw. PMSE is the percentage by which the first
# method of a pair lowers the second one's MSE.

# %%
rr.studies.tahir_ilyas_figures(study.where(p=15, rho=0.8))["pmse_p15_rho0.8"]

# %% [markdown]
# ## Which claims hold
#
# We test what the paper's text says, not its tables. A claim holds if 90%
# of its cases agree. It fails if over 10% contradict it by more than Monte Carlo error.

# %%
rr.studies.tahir_ilyas_claims(study).set_index("claim")

# %% [markdown]
# - Both proposals beat SVR and EQSVR almost everywhere, and improve with n, p and rho, as claimed.
# - They do **not** beat PCSVR and PFCSVR in almost all settings. SVR's own loss grows only
#   linearly, which already resists outliers in y, while the paper's small C biases the bounded fits
#   towards 0 in small samples: see `study.summary("bias")`.
# - The errors of PCSVR and PFCSVR **fall** as the collinearity grows; the paper says they rise.
#
# The paper does not state its SVR settings, and we use C = 1 and epsilon = 0.1 on the raw response.
# Its outliers have "magnitude 10", which we read as y + 10 max(y); pass `outliers="shift"` for
# y + 10. Other readings could change the verdicts that involve PCSVR and PFCSVR.
#
# ## When the slopes leave the top eigenvector
#
# In the paper the true slopes are the top eigenvector of X'X, which is exactly the direction that a
# component method keeps. Real slopes need not be so obliging. Here are four patterns, with 15% of
# outliers. Beside the paper's settings we run PCRSVR with its defaults, which choose the components
# by cross-validation, and the default estimator of `rr.fit`.

# %%
paper = rr.studies.tahir_ilyas_methods(p=15)
methods = {
    "pcrsvr (paper)": paper["pcrsvr"],
    "pfcrsvr (paper)": paper["pfcrsvr"],
    "pcrsvr (default)": "pcrsvr",
    "huber": "huber",
    "adaptive": "adaptive",
}
design = rr.designs.collinear(
    n=100, p=15, rho=0.9, contamination=0.15, slopes=["top", "random", "sparse", "last"]
)
slopes = rr.simulate(design, methods, replications=30)
slopes.summary("mse")

# %%
slopes.plot("lines")

# %% [markdown]
# Slopes of zero would score 0.067 on the random pattern, 0.48 on the sparse one and 0.6 on the last
# eigenvector. With the paper's settings, both proposals do little better than that: they have
# discarded the directions that carry the signal. The same shows in the error of prediction on clean
# new rows, where the noise has SD 1.

# %%
slopes.summary("rmse")

# %% [markdown]
# The paper's settings are excellent on the paper's design and poor off it. Cross-validating the
# components gives up some of the first to avoid the worst of the second. The adaptive estimator
# learns from the data how far to shrink each direction, and needs no such choice.
