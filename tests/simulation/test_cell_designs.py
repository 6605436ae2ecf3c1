"""The designs with bad cells and gaps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import robustreg as rr
from robustreg.simulation.designs.cells import draw_cellwise, draw_missing


@pytest.mark.parametrize("damage", ["moved", "decimal", "swapped", "shuffled"])
def test_each_damage_is_what_it_says(damage):
    draw = draw_cellwise(np.random.default_rng(0), n=2000, damage=damage, sigma=0)
    X, clean, cells = draw.X, draw.extras["clean"], draw.extras["cells"]
    assert cells.mean() == pytest.approx(0.05, abs=0.005)
    assert_allclose(draw.y, clean @ draw.coef)
    assert draw.y.std() == pytest.approx(2)
    if damage == "moved":
        assert 4 <= np.abs(X - clean)[cells].min() < np.abs(X - clean).max() <= 40
    elif damage == "decimal":
        assert_allclose(np.abs(np.log10(X / clean))[cells], 1)
    elif damage == "swapped":
        assert_array_equal(np.sort(X), np.sort(clean))
    else:
        assert all(np.isin(X[:, j], clean[:, j]).all() for j in range(12))


@pytest.mark.parametrize("mechanism", ["random", "predictor", "response"])
def test_gaps_depend_on_what_the_mechanism_names(mechanism):
    draw = draw_missing(np.random.default_rng(0), n=4000, contamination=0.1, mechanism=mechanism)
    gaps = np.isnan(draw.X)
    assert gaps.mean() == pytest.approx(0.1, abs=0.005)
    cause = draw.X[:, 0] if mechanism == "predictor" else draw.y
    assert (np.corrcoef(gaps.sum(axis=1), cause)[0, 1] > 0.3) == (mechanism != "random")


def test_only_a_method_that_imputes_gets_the_incomplete_rows():
    def count(X, y):
        return {"coef": np.zeros(X.shape[1]), "rows": len(y)}

    methods = {"impute": rr.AdaptiveRegressor(missing="impute"), "drop": "adaptive", "n": count}
    study = rr.simulate(rr.designs.missing(contamination=0.1), methods, 10, measures=["coverage"])
    table = study.table.set_index("method")
    assert not table["failures"].any() and table.loc["impute", "coverage"] > 0.88
    assert table.loc["impute", "rmse"] < 0.75 * table.loc["drop", "rmse"]
    assert table.loc["n", "rows"] == pytest.approx(200 * 0.9**12, abs=6)
