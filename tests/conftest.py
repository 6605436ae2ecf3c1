"""One BLAS thread, and skips that name the missing program (or fail, under CI)."""

import functools
import os
import shutil
import subprocess
from importlib.util import find_spec

import pytest

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"
os.environ["MPLBACKEND"] = "Agg"
os.environ["SCIPY_ARRAY_API"] = "1"  # without it, scikit-learn skips one of its estimator checks

NEEDS = {
    "r": "R with rpy2, e1071, pls and robustbase",
    "ipopt": "the Ipopt executable",
    "ldr": "R's ldr, which has left CRAN",
}


@functools.cache
def available(marker):
    if marker == "ipopt":
        return shutil.which("ipopt") is not None
    if not (find_spec("rpy2") and shutil.which("Rscript")):
        return False
    packages = ["ldr"] if marker == "ldr" else ["e1071", "pls", "robustbase", "estimatr"]
    code = ";".join(f"library({name})" for name in packages)
    return subprocess.run(["Rscript", "-e", code], capture_output=True).returncode == 0


def pytest_runtest_setup(item):
    for marker, needed in NEEDS.items():
        if item.get_closest_marker(marker) and not available(marker):
            if marker != "ldr" and os.environ.get("ROBUSTREG_REQUIRE_PEERS"):
                pytest.fail(f"{item.name} needs {needed}")
            pytest.skip(f"{item.name} needs {needed}")


@pytest.fixture
def frame():
    """80 rows with two numbers, two unbalanced factors and a response that depends on all four."""
    import numpy as np  # only after the threads are set
    import pandas as pd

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
