import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles

from benchmarks.harness import peak_bytes
from robustreg.numerics.linalg import principal_axes
from robustreg.reduction.bases import BASES, make_basis, slice_starts
from robustreg.reduction.fitted import STRUCTURES, fitted_axes


def centred(X, w):
    return X - np.average(X, axis=0, weights=w)


def sample(n=60, p=5, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.normal(size=n)
    X = np.c_[y, y**2] @ rng.normal(size=(2, p)) + rng.normal(size=(n, p))
    return centred(X, np.ones(n)), y, np.ones(n)


@pytest.mark.parametrize("shape", [(50, 6), (40_000, 6), (7, 30)])
@pytest.mark.parametrize("condition", [10, 900, 1e8])
def test_known_axes_are_recovered_at_any_conditioning(shape, condition):
    (n, p), rng = shape, np.random.default_rng(0)
    U = np.linalg.qr(centred(rng.normal(size=(n, 6)), np.ones(n)))[0]
    V, s = np.linalg.qr(rng.normal(size=(p, 6)))[0], np.geomspace(1, 1 / condition, 6)
    variances, axes = principal_axes(U * s @ V.T, np.ones(n))
    assert_allclose(variances, s**2 / n, rtol=1e-7)
    assert_allclose(axes, V * np.sign(V[np.abs(V).argmax(axis=0), range(6)]), atol=1e-7)


def test_null_directions_are_dropped_but_small_units_are_not():
    X, _, w = sample()
    variances, axes = principal_axes(np.c_[X, X[:, 0] - X[:, 1], np.zeros(60)], w)
    assert len(variances) == 5 and not axes[-1].any()
    assert len(principal_axes(X * [1e6, 1, 1, 1, 1e-6], w)[0]) == 5
    assert principal_axes(0 * X, w)[1].shape == (5, 0)


def test_rounding_does_not_choose_the_sign():
    for seed in range(20):
        X, _, w = sample(p=2, seed=seed)
        assert (principal_axes(X / X.std(axis=0), w)[1][0] > 0).all()


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("basis", BASES)
def test_weights_repeat_rows_and_the_units_of_y_do_not_matter(structure, basis):
    X, y, _ = sample()
    y = np.round(y * (1 if basis == "categ" else 10))
    counts = np.random.default_rng(1).integers(0, 4, len(y))
    w, rows = counts.astype(float), np.repeat(np.arange(len(y)), counts)
    ones, moved = np.ones(len(rows)), np.where(counts, 1e6 + 0.25 * y, -1e200)
    weighted = fitted_axes(centred(X, w), make_basis(moved, w, basis, 2, 3), w, structure, 2)
    F = make_basis(y[rows], ones, basis, 2, 3)
    for ours, repeated in zip(
        weighted, fitted_axes(centred(X[rows], ones), F, ones, structure, 2), strict=True
    ):
        assert_allclose(ours, repeated, atol=1e-7)


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("basis", BASES)
def test_degenerate_inputs_give_fewer_axes(structure, basis):
    X, y, w = sample()

    def count(X, y):
        values, axes = fitted_axes(X, make_basis(y, w, basis, 2, 3), w, structure)
        assert np.isfinite(values).all()
        assert_allclose(axes.T @ axes, np.eye(len(values)), atol=1e-12)
        return len(values)

    assert count(X, np.full(60, 0.1)) == count(0 * X, np.round(y)) == 0
    assert count(X, np.arange(60) % 2 * 0.3) == 1
    assert count(np.c_[X[:, 0], 2 * X[:, 0], 0 * y], np.round(y)) == 1


def test_an_exact_fit_gives_its_direction_under_unstr():
    X, _, w = sample()
    slopes = np.array([1.0, -2, 0, 3, 0.5])
    values, axes = fitted_axes(X, make_basis(X @ slopes, w), w, "unstr", 1)
    assert np.isfinite(values[0]) and subspace_angles(axes, slopes[:, None])[0] < 1e-10


@pytest.mark.parametrize("structure", ["unstr", "unstr2"])
@pytest.mark.parametrize("copies", [1, 5])
def test_full_covariances_need_enough_distinct_rows(structure, copies):
    X, y, w = (np.repeat(part, copies, axis=0) for part in sample(n=10, p=8))
    with pytest.raises(ValueError, match="more distinct rows"):
        fitted_axes(X, make_basis(y, w), w, structure)


def test_the_continuous_basis_has_no_jumps_and_fourier_survives_integers():
    grid, w = np.linspace(0, 1, 1000), np.ones(1000)
    F = make_basis(grid, w, "pcont", 2, 4)
    assert np.linalg.matrix_rank(F) == 8 and np.abs(np.diff(F, axis=0)).max() < 0.01
    assert np.linalg.matrix_rank(make_basis(np.arange(1000) % 9.0, w, "fourier", 2)) == 4


def test_slices_share_the_weight_and_keep_ties_together():
    assert slice_starts(np.arange(12.0), np.full(12, 1 / 12), 3).tolist() == [0, 4, 8]
    assert slice_starts(np.r_[np.zeros(90), 1:11], np.ones(100), 3).tolist() == [0, 1]


def test_too_many_categories_are_refused():
    with pytest.raises(ValueError, match="pdisc"):
        make_basis(np.arange(100_000.0), np.ones(100_000), "categ")


@pytest.mark.parametrize(
    ("n", "p", "structure", "copies"),
    [(100_000, 20, "unstr", 0.6), (30, 20_000, "iso", 0.6), (30, 20_000, "aniso", 1.5)],
)
def test_memory_stays_near_the_size_of_x(n, p, structure, copies):
    X, y, w = sample(n, p)
    X[:, -1] = X[:, 0]
    assert peak_bytes(lambda: fitted_axes(X, make_basis(y, w), w, structure, 1)) < copies * X.nbytes
