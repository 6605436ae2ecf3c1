import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import svm

import robustreg as rr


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
