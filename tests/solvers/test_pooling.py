"""Pooling the rows far from a kink must not change the answer."""

import numpy as np
import pytest

from robustreg.solvers import newton, pooling
from robustreg.solvers.losses import problems


@pytest.mark.parametrize("data", ["smooth", "tied", "rare dummy", "heavy weight"])
@pytest.mark.parametrize("free", [True, False])
@pytest.mark.parametrize(
    "table",
    [problems((1, 1), (0.3, 0.3)), problems((0.001, 0.02)), problems((0.7, 1), bend=0.5)],
    ids=["tube", "quantile", "bounded"],
)
def test_screened_and_whole_solutions_agree(data, free, table):
    rng, n = np.random.default_rng(0), 20_001
    M, w = rng.normal(size=(3, n)), np.ones(n)
    y = np.array([1, -2, 0.5]) @ M + rng.standard_t(2, n) + 20 * (np.arange(n) % 10 == 0)
    if data == "tied":
        M, y = M.round(), y.round()
    elif data == "rare dummy":
        M[2] = np.arange(n) < 7
        y += 4 * M[2]
    elif data == "heavy weight":
        w[11] = 5000
    assert pooling.pays(M, table)
    (whole, _), (screened, history) = (
        solve(M, False, free, y[None], w, table, 1.0, 1e-9, *start)
        for solve, start in ((newton.solve, [newton.COLD]), (pooling.solve, []))
    )
    assert whole[0, -1] == screened[0, -1] == 1
    np.testing.assert_allclose(screened[0, :4], whole[0, :4], atol=1e-6)
    assert np.all(np.diff(history) < 1e-8 * history[1:])
