from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import robustreg as rr
from robustreg.uncertain.families import comoment
from tests.uncertain.oracles import FAMILIES, column, combination, expected_size, integral

U = rr.Uncertain
PAIRS = list(combinations_with_replacement(FAMILIES, 2))


@pytest.mark.parametrize("family", FAMILIES)
def test_inverse_and_expected_value(family):
    x, F = column(family, np.array([2.0, -3.0]), np.random.default_rng(0))
    for u in (0.02, 0.5, 0.77):
        assert_allclose(x.inverse(u), [F(0, u), F(1, u)], rtol=1e-12)
    assert_allclose(x.inverse([0.2, 0.9]), [F(0, 0.2), F(1, 0.9)], rtol=1e-12)
    assert_allclose(x.expected_value()[1], integral(lambda u: F(1, u)), rtol=1e-9)


@pytest.mark.parametrize("pair", PAIRS, ids="-".join)
def test_distance_matches_quadrature(pair):
    rng = np.random.default_rng(1)
    parts, inverses = zip(*(column(f, np.array([2.0, 2.3]), rng) for f in pair), strict=True)
    table = U.column_stack(parts)
    for v, shift in (([1.3, -0.7], 0.2), ([-0.4, -2.0], -0.9), ([1.0, 0.0], 9.0)):
        b = shift - table.expected_value()[0] @ v
        truth = [expected_size(combination(inverses, row, v, b)) for row in (0, 1)]
        assert_allclose(table.distance(v, b) * np.linalg.norm(v), truth, rtol=1e-8)


@pytest.mark.parametrize("pair", PAIRS, ids="-".join)
def test_second_moments_match_quadrature(pair):
    rng = np.random.default_rng(2)
    (a, F), (b, G) = (column(f, np.array([2.0]), rng) for f in pair)
    ma, mb = a.expected_value()[0], b.expected_value()[0]
    aligned = integral(lambda u: (F(0, u) - ma) * (G(0, u) - mb))
    opposed = integral(lambda u: (F(0, u) - ma) * (mb - G(0, 1 - u)))
    for first, second in ((a, b), (b, a)):
        found = [comoment(first.shapes[0], second.shapes[0], flag)[0] for flag in (False, True)]
        assert_allclose(found, [aligned, opposed], rtol=1e-7, atol=1e-10)


def test_heavy_lognormal_has_lius_mean():
    sigma = 1.7
    mean = np.sqrt(3) * sigma * np.exp(0.5) / np.sin(np.sqrt(3) * sigma)
    assert_allclose(U.lognormal(0.5, sigma).expected_value(), mean)
    assert_allclose(U.lognormal(0.5, sigma).distance(1.0), mean)


def test_frames_give_names_and_labels():
    data = pd.DataFrame(
        {
            "a_lo": [1, 2],
            "a_hi": [3, 6],
            "b": [5, 7],
            "c": pd.arrays.IntervalArray.from_breaks([0, 1, 4]),
        },
        index=["p", "q"],
    )
    table = U.from_frame(data)
    assert table.names == ["a", "b", "c"] and list(table.index) == ["p", "q"]
    assert_array_equal(table.inverse(0), [[1, 5, 0], [2, 7, 1]])
    assert_array_equal(table["c"].inverse(1), [1, 4])
    assert_array_equal(table[1:, ["b", "a"]].expected_value(), [[7, 4]])
    assert U.from_frame(data, "a").shape == (2,)
    assert U.linear(data[["a_lo"]], data[["a_hi"]]).names == ["a"]
    with pytest.raises(ValueError, match="neither 'aa'.*Did you mean 'a'"):
        U.from_frame(data, "aa")
    with pytest.raises(ValueError, match="row labels"):
        U.linear(data["a_lo"], data["a_hi"][::-1])


def test_values_are_copied():
    values = np.array([1.0, 2.0])
    variables = [U.crisp(values), U.normal(values, values), U.lognormal(0, values / 4)]
    before = [x.inverse(0.7) for x in variables]
    values[:] = 0
    assert_array_equal([x.inverse(0.7) for x in variables], before)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda: U.linear([1, 5], [2, 4]),
            r"lower bound is above the upper bound in row 1 \(5, 4\)",
        ),
        (lambda: U.linear([1, np.nan], [2, 4]), "lower is NaN or infinity in row 1"),
        (lambda: U.linear([1, 2], [2, 3, 4]), "shapes"),
        (lambda: U.linear([1, 2], [[2], [3]]), "single column with a flat array"),
        (lambda: U.zigzag(0, 3, 2), "median is outside"),
        (lambda: U.normal(0, -1), "sigma is negative"),
        (lambda: U.lognormal(0, 1.82), "infinite mean"),
        (lambda: U.empirical([[2, 1]], [0, 1]), "values decrease"),
        (lambda: U.empirical([[1, 2]], [0.5, 0.5]), "levels must increase"),
        (lambda: U.linear(0, 1).inverse(1.5), "level from 0 to 1"),
        (lambda: U.linear(0, 1).distance(0), "not all zero"),
        (lambda: U.column_stack([[1, 2], [1]]), "rows"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()
