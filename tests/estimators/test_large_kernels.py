"""Low-rank kernels: their accuracy, and what is refused."""

import numpy as np
import pytest

import robustreg as rr
from robustreg.estimators.features import ApproximationWarning
from robustreg.solvers.kernels import Kernel, kernel_space
from tests.estimators.oracles import gram


@pytest.mark.parametrize(("p", "limit"), [(1, 100), (4, 150)])
def test_the_stated_error_is_the_missed_share_of_the_trace(p, limit):
    X = np.random.default_rng(0).normal(size=(6000, p))
    space = kernel_space(Kernel("rbf", 0.3), X, limit)
    assert not space.dense and len(space.M) <= limit
    assert space.error == pytest.approx(1 - (space.M**2).sum() / 6000, abs=1e-11)
    missed = gram("rbf", X[:300], X[:300], 0.3) - space.embed(X[:300]) @ space.M[:, :300]
    assert np.abs(missed).mean() <= space.error + 1e-11


@pytest.mark.parametrize("name", ["SVR", "LSSVR", "RHNTSVR"])
def test_many_rows_move_to_a_low_rank_kernel(name):
    rng = np.random.default_rng(0)
    X = rng.uniform(-3, 3, (30_000, 1))
    model = getattr(rr, name)(kernel="rbf", gamma=1).fit(
        X, np.sin(X[:, 0]) + rng.normal(0, 0.1, len(X))
    )
    assert model.rank_ < 50 and model.kernel_error_ == 0
    assert np.abs(model.predict(X) - np.sin(X[:, 0])).mean() < 0.01


def test_a_coarse_default_approximation_warns():
    X = np.random.default_rng(0).normal(size=(5100, 10))
    with pytest.warns(ApproximationWarning, match="max_rank"):
        rr.LSSVR(kernel="rbf", gamma=0.3, C=1).fit(X, X[:, 0])


def test_a_matrix_that_cannot_fit_is_refused_with_its_size_and_the_remedy():
    x = np.arange(200_000.0)
    with pytest.raises(MemoryError, match=r"320\.0 GB.*max_rank=2500"):
        rr.SVR(kernel="rbf", gamma=1, C=1, epsilon=0.1, max_rank=10**6).fit(x[:, None], x)
