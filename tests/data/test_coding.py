"""The quick ways to a design matrix, against the general ones."""

import numpy as np
import pandas as pd
import pytest

from robustreg.data import coding, source
from robustreg.data.coding import Coding
from robustreg.data.frame import model_frame


@pytest.mark.parametrize(
    "terms",
    ["g", "x + g", "g * x", "x * g * h", "h * g + x:z", "x * z * g", "g + g:x", "0 + x:z", "b * h"],
)
def test_columns_and_names_are_those_of_formulaic(terms, monkeypatch):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(200, 3)), columns=["x", "z", "y"]).assign(
        g=rng.choice(["a", "b:c", "L1"], 200),
        h=pd.Categorical(rng.choice([3, 1, 2, 7], 200), [7, 3, 2, 1]),
        b=rng.random(200) < 0.5,
    )
    ours = model_frame(f"y ~ {terms}", data)
    monkeypatch.setattr(Coding, "_is_usual", lambda *_: False)
    theirs = model_frame(f"y ~ {terms}", data)
    assert ours.names == theirs.names
    assert np.allclose(ours.data.X, theirs.data.X, rtol=1e-14, atol=0)
    assert np.allclose(ours.encode(data[:2]).data.X, theirs.data.X[:2], rtol=1e-14, atol=0)


@pytest.mark.parametrize("formula", ["y ~ x * g + poly(z, 2)", "y ~ z + x * C(g, Sum)"])
def test_a_long_design_is_the_same_in_blocks(monkeypatch, formula):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(50, 3)), columns=[*"xyz"]).assign(g=sorted("abcde" * 10))
    whole = model_frame(formula, data).data.X
    monkeypatch.setattr(coding, "_BLOCK_ROWS", 7)
    np.testing.assert_array_equal(model_frame(formula, data).data.X, whole)


def test_a_wide_frame_is_read_as_column_by_column(monkeypatch):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(20, 40))).add_prefix("x").assign(y=rng.normal(size=20))
    data = data.assign(x1=np.arange(20), x2=[*"ab"] * 10, x3=np.arange(20) % 3, x4=data.x4 > 0)
    data["x5"] = np.r_[-(2**31), 1:20].astype(np.int32)
    data.loc[3, "x6"] = np.nan
    wide = model_frame("y ~ . - x3 + C(x3)", data)
    assert list(wide.dropped) == [0, 3]
    with pytest.raises(ValueError, match="x7 is infinite"):
        model_frame("y ~ .", data.assign(x7=np.inf))
    with pytest.raises(ValueError, match="2 columns called 'x8'"):
        model_frame("y ~ .", data.rename(columns={"x9": "x8"}))
    monkeypatch.setattr(source, "_SHORT", 0)
    narrow = model_frame("y ~ . - x3 + C(x3)", data)
    assert wide.names == narrow.names
    np.testing.assert_array_equal(wide.data.X, narrow.data.X)
