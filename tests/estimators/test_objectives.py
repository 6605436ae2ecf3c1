"""Every convex model against Clarabel on its stated primal objective, and SVR against libsvm."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import svm

import robustreg as rr
from tests.estimators.oracles import features, gram, solve_primal, solve_qp

# (kernel, p, gamma): between them, the factor, low-rank and dense routes.
SPACES = [
    ("linear", 4, 1.0),
    ("linear", 90, 1.0),
    ("rbf", 1, 0.1),
    ("rbf", 4, 0.3),
    ("rbf", 12, 0.05),
    ("erbf", 2, 0.5),
    ("poly", 2, 0.5),
]
spaces = pytest.mark.parametrize(("kernel", "p", "gamma"), SPACES)


def sample(p, n=70, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n + 10, p))
    y = 2 + np.sin(X[:n, 0]) + X[:n, -1] / 2 + 0.3 * rng.standard_t(3, n)
    return X[:n], y, rng.integers(1, 4, n).astype(float), 0.8 * X[n:]


def kernel_design(kernel, X, new, gamma):
    """[phi, 1] for the training and new rows, and the penalty, which spares the intercept."""
    turn = features(gram(kernel, X, X, gamma))
    Z, Z_new = (np.c_[gram(kernel, A, X, gamma) @ turn, np.ones(len(A))] for A in (X, new))
    return Z, Z_new, np.r_[np.ones(turn.shape[1]), 0]


def column_design(kernel, X, new, gamma):
    return [
        np.c_[A if kernel == "linear" else gram(kernel, A, X, gamma), np.ones(len(A))]
        for A in (X, new)
    ]


def free_intercept_cases(y, w, C):
    return {
        rr.SVR(C=C, epsilon=0.2): [(1, y - 0.2, C * w, None), (-1, y + 0.2, C * w, None)],
        rr.SVR(C=C, epsilon=0): [(1, y, C * w, None), (-1, y, C * w, None)],
        rr.LSSVR(C=C): [(1, y, None, C * w), (-1, y, None, C * w)],
        rr.SVQR(C=C, epsilon=0.2, quantile=0.77): [
            (1, y - 0.23 * 0.2, 0.77 * C * w, None),
            (-1, y + 0.77 * 0.2, 0.23 * C * w, None),
        ],
    }


@spaces
@pytest.mark.parametrize("C", [0.3, 30])
def test_kernel_models_match_clarabel(kernel, p, gamma, C):
    X, y, w, new = sample(p)
    Z, Z_new, penalty = kernel_design(kernel, X, new, gamma)
    for model, terms in free_intercept_cases(y, w, C).items():
        model.set_params(kernel=kernel, gamma=gamma, standardize=False).fit(X, y, w)
        theta, least = solve_primal(Z, penalty, terms)
        fitted = model.predict(X)
        norm = np.linalg.lstsq(Z[:, :-1], fitted - model.intercept_)[0]
        value = norm @ norm / 2
        for sign, target, linear, quadratic in terms:
            excess = np.maximum(sign * (target - fitted), 0)
            value += linear @ excess if quadratic is None else quadratic @ excess**2 / 2
        assert value == pytest.approx(least, rel=1e-6)
        # Compare shapes: where the optimal intercept is an interval, Clarabel may take any point.
        assert np.ptp(model.predict(new) - Z_new @ theta) < 1e-5


@spaces
def test_ahsvr_matches_clarabel(kernel, p, gamma):
    X, y, _, new = sample(p)
    Z, Z_new = column_design(kernel, X, new, gamma)
    theta, _ = solve_primal(Z, 1.0, [(1, y - 0.1, 5 * 0.3, 5.0), (-1, y + 0.1, 5 * 1.0, 5.0)])
    model = rr.AHSVR(kernel=kernel, gamma=gamma, C=5, epsilon=0.1, delta_above=0.3, delta_below=1)
    model.set_params(standardize=False).fit(X, y)
    np.testing.assert_allclose(model.predict(new), Z_new @ theta, atol=1e-6)


@spaces
@pytest.mark.parametrize(
    ("name", "alpha", "C"),
    [("TSVR", 1e-2, 0.5), ("TSVR", 1e-4, 20), ("HNTSVR", 1e-4, 3), ("RHNTSVR", 2.0, 300)],
)
def test_twins_match_clarabel(kernel, p, gamma, name, alpha, C):
    X, y, _, new = sample(p)
    Z, Z_new = column_design(kernel, X, new, gamma)
    huber = {} if name == "TSVR" else {"delta": 0.2}
    model = getattr(rr, name)(kernel=kernel, gamma=gamma, C=C, alpha=alpha, epsilon=0.3, **huber)
    bounds = model.set_params(standardize=False, reweight=False).fit(X, y).predict_bounds(new)
    for side, bound in zip((-1, 1), bounds, strict=True):
        u = y + side * 0.3
        outside = (side, u, C * 0.2, C) if huber else (side, u, C, None)
        theta, _ = solve_primal(Z, alpha, [(1, u, None, 1.0), (-1, u, None, 1.0), outside])
        np.testing.assert_allclose(bound, Z_new @ theta, atol=1e-6 * np.abs(y).max())
    np.testing.assert_allclose(model.predict(new), np.mean(bounds, axis=0))


@pytest.mark.parametrize(("p", "gamma"), [(1, 0.1), (2, 0.2), (4, 0.3)])
def test_tsvr_with_the_papers_tiny_alpha_matches_its_dual(p, gamma):
    X, y, _, _ = sample(p)
    U, s, _ = np.linalg.svd(column_design("rbf", X, X, gamma)[0], full_matrices=False)
    H, u, n = U * (s**2 / (s**2 + 1e-7)) @ U.T, y - 0.1, len(y)
    box = np.vstack([np.eye(n), -np.eye(n)])
    a, _ = solve_qp(H, H @ u - u, box, np.r_[np.zeros(n), np.full(n, 1000.0)])
    model = rr.TSVR(kernel="rbf", gamma=gamma, C=1000, standardize=False).fit(X, y)
    np.testing.assert_allclose(model.predict_bounds(X)[0], H @ (u + a), atol=1e-6 * np.abs(y).max())


@spaces
def test_tlssvr_matches_clarabel(kernel, p, gamma):
    X, y, w, new = sample(p)
    Z, Z_new, penalty = kernel_design(kernel, X, new, gamma)
    model = rr.TLSSVR(kernel=kernel, gamma=gamma, C=4, epsilon=0.2, standardize=False).fit(X, y, w)
    for side, bound in zip((-1, 1), model.predict_bounds(new), strict=True):
        u = y + side * 0.2
        terms = [(side, u, None, 4 * 1.6 * w), (-side, u, None, 4 * 0.4 * w)]
        np.testing.assert_allclose(bound, Z_new @ solve_primal(Z, penalty, terms)[0], atol=1e-6)


def test_stlssvr_solves_the_same_loss_on_its_centres():
    X, y, w, new = sample(2)
    model = rr.STLSSVR(kernel="rbf", gamma=0.3, C=4, max_rank=9, standardize=False).fit(X, y, w)
    centres = model.fit_.curve.function.centres
    assert model.rank_ == len(centres) == 9
    turn = features(gram("rbf", centres, centres, 0.3))
    Z, Z_new = (np.c_[gram("rbf", A, centres, 0.3) @ turn, np.ones(len(A))] for A in (X, new))
    terms = [(1, y + 0.1, None, 4 * 1.6 * w), (-1, y + 0.1, None, 4 * 0.4 * w)]
    theta, _ = solve_primal(Z, np.r_[np.ones(9), 0], terms)
    np.testing.assert_allclose(model.predict_bounds(new)[1], Z_new @ theta, atol=1e-6)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
@pytest.mark.parametrize("C", [1e-4, 1, 20])  # at 1e-4 the intercept is an interval's midpoint
def test_svr_matches_libsvm(kernel, C):
    X, y, _, new = sample(3)
    shared = {"kernel": kernel, "gamma": 0.3, "C": C, "epsilon": 0.05}
    peer = svm.SVR(**shared, coef0=1, tol=1e-9).fit(X, y)
    ours = rr.SVR(**shared, standardize=False).fit(X, y)
    # libsvm stores the kernel in single precision.
    np.testing.assert_allclose(ours.predict(new), peer.predict(new), atol=1e-5 * max(C, 1))


def test_linear_svr_converges_at_once_on_raw_longley():
    data = rr.datasets.longley()
    X, y = data.drop(columns="TOTEMP").to_numpy(), data["TOTEMP"].to_numpy()
    model = rr.SVR(C=1, epsilon=0.1, standardize=False).fit(X, y)
    assert model.converged_ and model.n_iter_ < 200
    terms = [(1, y - y.mean() - 0.1, 1.0, None), (-1, y - y.mean() + 0.1, 1.0, None)]
    _, least = solve_primal(np.c_[X - X.mean(0), np.ones(16)], np.r_[np.ones(6), 0], terms)
    value = model.coef_ @ model.coef_ / 2 + np.maximum(abs(y - model.predict(X)) - 0.1, 0).sum()
    assert value == pytest.approx(least, rel=1e-6)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 10**6),
    n=st.integers(2, 40),
    p=st.integers(1, 8),
    log_C=st.integers(-4, 4),
    epsilon=st.sampled_from([0, 0.1, 1, 50]),
)
def test_linear_svr_is_optimal_on_tied_and_singular_data(seed, n, p, log_C, epsilon):
    rng = np.random.default_rng(seed)
    X, y, C = rng.integers(0, 3, (n, p)) * 1.0, rng.integers(0, 4, n) * 1.0, 10.0**log_C
    model = rr.SVR(C=C, epsilon=epsilon, standardize=False).fit(X, y)
    terms = [(1, y - epsilon, C, None), (-1, y + epsilon, C, None)]
    _, least = solve_primal(np.c_[X, np.ones(n)], np.r_[np.ones(p), 0], terms)
    loss = np.maximum(abs(y - model.predict(X)) - epsilon, 0).sum()
    assert model.coef_ @ model.coef_ / 2 + C * loss <= least + 1e-6 * max(least, C)
