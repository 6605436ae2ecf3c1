"""The usual dummies, which are built without formulaic, against formulaic's."""

import numpy as np
import pandas as pd
import pytest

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
