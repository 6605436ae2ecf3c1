import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import svm

import robustreg as rr
from robustreg.estimators.heads import SaturationWarning
from robustreg.simulation.studies.readings import AsRead


def test_the_papers_grid_and_settings():
    assert len(rr.studies.tahir_ilyas_design()) == 144
    study = rr.studies.tahir_ilyas(1, n=50, p=[5, 25], rho=0.9, contamination=0.15)
    for p, C in [(5, 0.2), (25, 0.04)]:
        draw, found = study.draw(p=p), study.where(p=p).means().iloc[0]
        bounded = rr.EQSVR(C=C, tau=0.7, steepness=0.5, penalize_intercept=True, standardize=False)
        tube = svm.SVR(kernel="linear", C=1, epsilon=0.1, tol=1e-8)
        for label, model in {"eqsvr": bounded, "svr": tube}.items():
            error = model.fit(draw.X, draw.y).coef_ - draw.coef
            assert_allclose(found[label], np.mean(error**2), rtol=1e-3)


def test_claims_are_judged_on_the_study_given():
    study = rr.studies.tahir_ilyas(20, n=[50, 300], p=5, rho=[0.8, 0.99], contamination=[0, 0.3])
    claims = rr.studies.tahir_ilyas_claims(study).set_index("claim")
    assert claims.loc["PCRSVR has a lower MSE than SVR"].tolist() == [8, 8, 0, "holds"]
    assert claims.loc["The MSE of PCSVR falls with n"].tolist() == [4, 4, 0, "holds"]
    assert claims.loc["The MSE of PCSVR rises with rho", "verdict"] == "fails"
    wins = (study.means()["pfcrsvr"] < study.means()["pfcsvr"]).sum()
    assert claims.loc["PFCRSVR has a lower MSE than PFCSVR", "agree"] == wins
    assert not claims.index.str.endswith("with p").any()
    assert list(rr.studies.tahir_ilyas_figures(study)) == ["pmse_p5_rho0.8", "pmse_p5_rho0.99"]
    with pytest.raises(ValueError, match="six methods"):
        rr.studies.tahir_ilyas_claims(rr.simulate(rr.designs.collinear(), "ols", 1))


@pytest.mark.r
def test_the_scaled_readings_are_those_of_e1071():
    from rpy2 import robjects

    draw = rr.designs.collinear(60, 5, 0.8, 0.15, outliers="shift").draw()
    slopes = robjects.r("""function(x, y) {
        pca <- prcomp(matrix(x, length(y), byrow = TRUE))
        q <- which(cumsum(pca$sdev^2) >= 0.8 * sum(pca$sdev^2))[1]
        fit <- e1071::svm(pca$x[, 1:q], y, kernel = "linear", tolerance = 1e-8)
        w <- drop(t(fit$coefs) %*% fit$SV)
        c(pca$rotation[, 1:q] %*% w, pca$rotation[, 1:q] %*% (w * sd(y) / pca$sdev[1:q]))
    }""")(robjects.FloatVector(draw.X.ravel()), robjects.FloatVector(draw.y))
    for reading, expected in zip(
        ["scaled_axes", "rescaled"], np.split(np.array(slopes), 2), strict=True
    ):
        model = rr.studies.tahir_ilyas_methods(5, reading)["pcsvr"].fit(draw.X, draw.y)
        assert_allclose(model.coef_, expected, rtol=1e-4)


@pytest.mark.parametrize(("label", "reduction"), [("pcsvr", "principal"), ("pfcsvr", "fitted")])
def test_readings_share_the_estimators_components(label, reduction):
    draw, methods = rr.designs.collinear(40, 6, 0.7, 0.1).draw(), rr.studies.tahir_ilyas_methods(6)
    fits = [m.fit(draw.X + 3, draw.y) for m in (methods[label], AsRead(methods["svr"], reduction))]
    assert_allclose(*(fit.predict(draw.X) for fit in fits), atol=1e-6)


def test_the_reading_decides_figure_4d_and_the_trend_in_rho():
    levels = {"n": [300, 500], "p": 25, "rho": [0.8, 0.99], "contamination": 0.3}
    studies = {
        reading: rr.studies.tahir_ilyas(20, reading=reading, **levels)
        for reading in ("unscaled", "scaled_axes", "two_components")
    }
    verdicts = rr.studies.tahir_ilyas_verdicts(studies)
    depends = "depends on the reading"
    figure = verdicts.filter(like="Fig 4d", axis=0).iloc[0]
    assert figure[["unscaled", "scaled_axes", "overall"]].tolist() == ["fails", "holds", depends]
    trend = verdicts.loc["The MSE of PCSVR rises with rho"]
    assert trend.tolist() == ["fails", "fails", "holds", depends]
    assert verdicts.loc["PCRSVR has a lower MSE than SVR", "overall"] == "holds"
    with pytest.raises(ValueError, match="Did you mean 'rescaled'"):
        rr.studies.tahir_ilyas(1, reading="rescale")
    with pytest.raises(ValueError, match="scaling must be"):
        rr.studies.tahir_ilyas(1, reading={"scaling": True})


def test_the_papers_settings_on_raw_data_warn_of_saturation(recwarn):
    data, method = rr.datasets.pollution(), rr.studies.tahir_ilyas_methods(15)["pfcrsvr"]
    with pytest.warns(SaturationWarning, match="has saturated"):
        rr.fit("MORT ~ .", data, method)
    X, y = data.drop(columns="MORT"), data["MORT"]
    with pytest.warns(SaturationWarning, match="In 2 fits of pfcrsvr"):
        rr.simulate(rr.designs.real_data({"pollution": (X, y)}), [method], 2)
    method.fit((X - X.mean()) / X.std(), (y - y.mean()) / y.std())
    rr.studies.tahir_ilyas(20, n=50, p=25, rho=0.99, contamination=0.3)
    assert not [one for one in recwarn if one.category is SaturationWarning]


def test_the_twin_comparison_runs_and_can_be_ranked():
    study = rr.studies.gupta_gupta(functions=[15], datasets=["stackloss"], noise=[0, 0.1])
    assert study.means().index.tolist() == [
        ("function 15", 0),
        ("stackloss", 0),
        ("stackloss", 0.1),
    ]
    assert study.table[["failures", "not_converged"]].sum().sum() == 0
    assert (study.means().loc["function 15"] < 0.3 * study.draw(dataset="function 15").y.std()).all(
        axis=None
    )
    assert rr.friedman(study.where(noise=0)).ranks.shape == (2, 6)


def test_the_papers_grid_has_its_size():
    method = rr.studies.gupta_gupta_methods("paper")["rhntsvr"]
    assert [len(method.get_params()[k]) for k in ("C", "alpha", "gamma", "delta")] == [
        11,
        11,
        11,
        5,
    ]
    assert (method.cv, method.reweight) == (10, False)
