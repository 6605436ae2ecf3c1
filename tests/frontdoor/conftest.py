import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def frame():
    """80 rows with two numbers, two unbalanced factors and a response that depends on all four."""
    rng = np.random.default_rng(0)
    n = 80
    data = pd.DataFrame(
        {
            "x": rng.uniform(1, 5, n),
            "z": rng.normal(size=n),
            "a": rng.choice(list("pqr"), n, p=[0.5, 0.3, 0.2]),
            "b": rng.choice(list("uv"), n),
        }
    )
    signal = 10 + 2 * data.x - data.z + 1.5 * (data.a == "q") + 0.5 * data.x * (data.b == "v")
    return data.assign(y=signal + rng.normal(size=n))
