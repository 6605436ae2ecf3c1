# %% [markdown]
# # The Monte Carlo study of Tahir & Ilyas
#
# Tahir & Ilyas (2025) propose PCRSVR and PFCRSVR, which fit a bounded loss to principal or
# principal fitted components. They compare them with four other SVRs on collinear data with
# outliers in y. We rerun that study, check each of its claims under five readings of what it
# leaves open, and then change the one thing that it never varies: the direction of the true
# slopes.
#
# ## The paper's design
#
# There are 144 scenarios: four sample sizes, three numbers of predictors, three strengths of
# collinearity and four shares of outliers. The paper has 100 replications; 20 keep this page quick.
# Every method is fitted to the same draws. We begin with the default reading, "unscaled".

# %%
import robustreg as rr

study = rr.studies.tahir_ilyas(replications=20)
print(study.where(p=5, rho=0.8).journal_table("mse"))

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
# ## What the paper leaves open
#
# The text that we worked from lacks the paper's equations and tables, and we have not seen its
# code. So three points are open: what outliers of "magnitude 10" are, whether the SVRs scale their
# data, as R's e1071 does by default, and how the components were counted.
#
# | Reading | Outliers | The three tube SVRs | Components |
# |---|---|---|---|
# | `unscaled` | y + 10 max(y) | Raw numbers | 80% of the variance |
# | `rescaled` | y + 10 max(y) | Scaled; slopes put back in the data's units | 80% of the variance |
# | `scaled_axes` | y + 10 | Scaled; slopes left on the scaled axes | 80% of the variance |
# | `two_components` | y + 10 max(y) | Raw numbers | Two |
# | `sd_share` | y + 10 max(y) | Raw numbers | 80% of the summed SDs; both fitted components |
#
# The last three were found by searching for agreement with the paper, so that agreement is no
# proof. The last two depart from its words, which say 80% of the variation.
#
# The paper's Fig 4d has PFCRSVR cut the MSE of PFCSVR by 90, 99 and 98% at n = 100, 300 and 500:

# %%
studies = {"unscaled": study}
for reading in ["rescaled", "scaled_axes", "two_components", "sd_share"]:
    studies[reading] = rr.studies.tahir_ilyas(replications=20, reading=reading)

for reading, each in studies.items():
    part = each.where(n=[100, 300, 500], p=25, rho=0.99, contamination=0.3)
    print(f"{reading:15}", part.pmse("pfcrsvr", "pfcsvr")["pmse"].round().tolist())

# %% [markdown]
# `scaled_axes` comes closest. Under it the gain is the competitor's error of units: its slopes are
# compared with the truth on another scale. Keeping a second component gives gains near 100%
# with no such error. That component is noise of small variance, which the tube SVRs fit and the
# bounded fits, with their much smaller C, shrink away.
#
# ## Which claims hold
#
# We test what the paper's text says. Under one reading a claim holds if 90% of its cases agree, and
# fails if over 10% contradict it by more than Monte Carlo error. `tahir_ilyas_claims(study)` has
# the counts. With 20 replications a few verdicts near those limits differ from the ones that
# `make demo` gives with 100.

# %%
rr.studies.tahir_ilyas_verdicts(studies)

# %% [markdown]
# - **Under every reading** both proposals beat SVR and EQSVR, and improve with p.
# - **Whether they beat PCSVR and PFCSVR depends on the reading.** With two components, or
#   under `sd_share`, each beats its own counterpart almost everywhere. With components that hold
#   80% of the variance, they lose in too many scenarios.
# - **So does the trend in rho.** Under the 80% rule, stronger collinearity leaves a single
#   component, and PCSVR and PFCSVR improve, against the paper. With a second component they worsen
#   and the proposals' gain grows, as the paper says.
# - **No reading gives everything.** Only `scaled_axes` matches Fig 4d, and under it SVR improves
#   with p. Only `sd_share` makes PCSVR worsen with p at rho = 0.99.
# - **Four claims fail under all five readings,** and each concerns EQSVR: that its error falls
#   with n and rises with the outliers, and that outliers raise each proposal's error by a smaller
#   factor than its own. All five solve EQSVR to convergence, so these too may rest on how the
#   authors' solver stops.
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
