"""The wheel runs outside the checkout, with and without a place to cache compiled code."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FIT = """
import json, sys
import robustreg as rr
heavy = sorted({"numba", "numpy", "pandas", "sklearn"} & set(sys.modules))
from numba.core import event
with event.install_recorder("numba:compile") as compiled:
    result = rr.fit("MORT ~ .", rr.datasets.pollution(), method="pcrsvr")
print(json.dumps({
    "home": rr.__file__, "heavy": heavy, "compiled": len(compiled.buffer),
    "params": result.params.tolist(),
}))
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    junk = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "*-output")
    shutil.copytree(ROOT, folder / "source", ignore=junk)
    pip = [sys.executable, "-m", "pip", "-q"]
    subprocess.run([*pip, "wheel", "--no-deps", "./source"], cwd=folder, check=True)
    (wheel,) = folder.glob("*.whl")
    install = ["install", "--no-deps", "--no-compile", "--target", "site", wheel]
    subprocess.run([*pip, *install], cwd=folder, check=True)
    return folder / "site"


def run(site, **variables):
    env = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
    env |= {"PYTHONPATH": str(site), **variables}
    command = [sys.executable, "-B", "-c", FIT]
    answer = json.loads(subprocess.check_output(command, env=env, cwd=site.parent))
    assert Path(answer["home"]).is_relative_to(site)
    return answer


def test_the_wheel_holds_every_file_of_the_packages(site):
    def files(root):
        found = [path for name in ("robustreg", "r_bridge") for path in (root / name).rglob("*.*")]
        return {path.relative_to(root) for path in found if "__pycache__" not in path.parts}

    assert files(site) == files(site.parent / "source")
    assert (site / "bin" / "robustreg").exists()


def test_later_processes_compile_nothing_and_give_the_same_bits(site, tmp_path):
    first, later = (run(site, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert first["compiled"] > 0 and later["compiled"] == 0
    assert first["params"] == later["params"]
    assert first["heavy"] == []


def test_a_fit_needs_no_writable_cache(site, tmp_path):
    # Permissions do not stop root, but a file in the place of each folder does.
    blocked = tmp_path / "file"
    for path in (blocked, *(file.with_name("__pycache__") for file in site.rglob("__init__.py"))):
        path.touch()
    answer = run(site, HOME=str(blocked), XDG_CACHE_HOME=str(blocked))
    assert answer["compiled"] > 0 and len(answer["params"]) == 16
    assert not list(site.rglob("*.nbi"))
