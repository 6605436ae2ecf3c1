import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import robustreg as rr
from robustreg.plots.marks import cloud, panel_grid


def drawn(figure):
    """The panels by title, after checking that they render and that their axes are labelled."""
    figure.savefig(io.BytesIO(), dpi=30)
    assert all(panel.get_xlabel() for panel in figure.axes)
    return {panel.get_title(): panel for panel in figure.axes}


def test_the_outlier_map_sorts_the_rows_of_hbk():
    data = rr.datasets.hbk()
    data.loc[40, "Y"] += 8
    panel = drawn(rr.fit("Y ~ .", data).plot("outliers"))["Outlier map"]
    kinds = ["regular (60)", "vertical outlier (1)", "good leverage (4)", "bad leverage (10)"]
    assert panel.get_legend_handles_labels()[1] == kinds
    assert "40" in [text.get_text() for text in panel.texts]


@pytest.mark.parametrize("method", ["ols", "pcrsvr", "mm"])
def test_the_lines_separate_the_flagged_rows(method):
    result = rr.fit("Y ~ .", rr.datasets.hbk(), method=method)
    panel = result.plot("residuals").axes[0]
    low, high = (line.get_ydata()[0] for line in panel.lines[:2])
    inside, flagged = (points.get_offsets()[:, 1] for points in panel.collections)
    assert len(flagged) == result.flags.sum() > 0
    assert ((low < inside) & (inside < high)).all() and ((flagged < low) | (flagged > high)).all()


def test_coefficients_are_drawn_per_sd_with_their_intervals():
    data = rr.datasets.stackloss()
    result = rr.fit("stack.loss ~ .", data, method="ols")
    panel = result.plot("coefficients").axes[0]
    expected = result.conf_int().iloc[1:].mul(data.iloc[:, :3].std(ddof=0), axis=0)
    assert_allclose(np.array(panel.collections[0].get_segments())[:, :, 0], expected)


def test_a_component_model_adds_its_panels():
    data = rr.datasets.pollution()
    result = rr.fit("MORT ~ .", data[:50], method="pcr")
    panels = drawn(result.plot(new=data[50:]))
    assert len(panels) == 7
    assert_allclose(
        panels["Cross-validation"].lines[0].get_ydata(), result.estimator.cv_results_["score"]
    )
    assert_allclose(
        panels["Distances in X"].collections[1].get_offsets(), result.distances(data[50:])
    )


@pytest.mark.parametrize(
    "method", [rr.PCR(n_components=3), rr.PFCR(n_components=2, structure="unstr")]
)
def test_distances_of_new_rows(method):
    data = rr.datasets.pollution()
    result = rr.fit("MORT ~ .", data[:50], method=method)
    X, axes = data.drop(columns="MORT").to_numpy(), result.estimator.components_.T
    Z = (X - X[:50].mean(axis=0)) / X[:50].std(axis=0)
    precision = np.linalg.inv(np.cov((Z[:50] @ axes).T, bias=True))
    score = cdist(Z[50:] @ axes, 0 * axes[:1], "mahalanobis", VI=precision)[:, 0]
    orthogonal = np.sqrt(np.linalg.lstsq(axes, Z[50:].T)[1])
    assert_allclose(result.distances(data[50:]), np.c_[score, orthogonal])


def awkward():
    rng, x = np.random.default_rng(0), np.arange(1.0, 17)
    wide = pd.DataFrame(rng.normal(size=(20, 60))).add_prefix("$_^ a very long name indeed ")
    yield pd.DataFrame({"x": x, "y": np.r_[x[:-1], 1000]})
    yield pd.DataFrame({"x": x % 5, "y": 2.0})
    yield pd.DataFrame({"g": list("abcd") * 4, "y": rng.normal(size=16)}, index=["$^$"] * 16)
    yield wide.assign(y=wide.iloc[:, :3].sum(axis=1))


@pytest.mark.parametrize("data", list(awkward()), ids=["exact", "constant", "factor", "wide"])
@pytest.mark.parametrize("method", ["adaptive", "pfcrsvr"])
def test_awkward_fits_can_be_drawn(data, method):
    assert {"Outlier map", "Residuals"} <= drawn(rr.fit("y ~ .", data, method=method).plot()).keys()


def test_only_panels_that_apply_are_offered():
    data = rr.datasets.stackloss()
    result = rr.fit("stack.loss ~ .", data, method=rr.SVR(kernel="rbf"))
    assert list(drawn(result.plot())) == [
        "Outlier map",
        "Residuals",
        "Weights from the outlier rule",
    ]
    with pytest.raises(ValueError, match="'weights'; got 'loadings'"):
        result.plot("loadings")
    with pytest.raises(ValueError, match="component model"):
        result.distances(data)


def test_a_large_cloud_is_thinned_without_losing_its_outlier():
    x, y = np.random.default_rng(0).normal(size=(2, 200_000))
    y[77] = 1e9
    panel = panel_grid(1)[1][0]
    cloud(panel, x, y)
    points = panel.collections[0].get_offsets()
    assert 1000 < len(points) < 50_000 and points[:, 1].max() == 1e9


@pytest.mark.parametrize(
    ("basis", "d", "count"), [("poly", 2, 3), ("categ", 1, 2), ("categ", 3, 3)]
)
def test_pfc_draws_its_scores_and_criteria(basis, d, count):
    data = rr.datasets.pollution()
    y = data.pop("MORT")
    y = pd.qcut(y, 4, labels=list("abcd")) if basis == "categ" else y
    figure = rr.PFC(d, basis=basis).fit(data, y).plot()
    assert "Dimension" in drawn(figure) and len(figure.axes) == count
    assert sum(len(points.get_offsets()) for points in figure.axes[0].collections) == 60
