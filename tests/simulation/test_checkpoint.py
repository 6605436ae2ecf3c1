import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import robustreg as rr
from robustreg.simulation import engine
from robustreg.simulation.checkpoint import CheckpointError
from robustreg.simulation.designs import collinear, real_data
from robustreg.simulation.fingerprint import fingerprint

STUDY = """
import os, sys, time
import numpy as np
import robustreg as rr
from robustreg.simulation import engine

def marginal(X, y):
    time.sleep(float(os.environ.get("PAUSE", 0)))
    return {"coef": X.T @ y / len(y)}

def run(folder):
    return rr.simulate(rr.designs.collinear([20, 30], 3), [marginal, "ols"], 60, checkpoint=folder)

if __name__ == "__main__":
    engine.CHUNK_SECONDS = 0.1
    run(sys.argv[1])
"""


def run(folder, n=(20, 30), methods=("ols", "pls"), replications=4, **options):
    return rr.simulate(collinear(n, 3), methods, replications, checkpoint=folder, **options)


def assert_same(first, second, **options):
    options = options or {"check_exact": True}
    assert_frame_equal(first.raw.drop(columns="time"), second.raw.drop(columns="time"), **options)
    assert_frame_equal(first.coefficients, second.coefficients, **options)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def fits(monkeypatch):
    """The number of rows in each chunk that is computed."""
    counts, run_chunk = [], engine.run_chunk

    def counting(chunk):
        result = run_chunk(chunk)
        counts.append(len(result[1]["method"]))
        return result

    monkeypatch.setattr(engine, "run_chunk", counting)
    return counts


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("blow", ["SIGKILL", "SIGINT"])
def test_a_killed_study_resumes_and_a_running_one_is_not_disturbed(tmp_path, fits, blow):
    script = {"__name__": "study"}
    exec(STUDY, script)
    folder = tmp_path / "run"
    with subprocess.Popen(
        [sys.executable, "-c", STUDY, str(folder)],
        env=os.environ | {"PAUSE": "0.05"},
        cwd=Path(rr.__file__).parents[1],
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        try:
            while len(list(folder.glob("*.npz"))) < 3:
                assert child.poll() is None
                time.sleep(0.02)
            with pytest.raises(CheckpointError, match="in use by another run"):
                script["run"](folder)
        finally:
            child.send_signal(getattr(signal, blow))
    assert child.returncode != 0
    resumed = script["run"](folder)
    assert 0 < sum(fits) < 240
    assert_same(resumed, script["run"](None))


def test_a_full_disk_leaves_what_was_saved(tmp_path, monkeypatch, fits):
    savez = np.savez

    def fills_up(file, **columns):
        if list(tmp_path.glob("*.npz")):
            file.write(b"half a file")
            raise OSError(errno.ENOSPC, "No space left on device")
        savez(file, **columns)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="same call resumes"):
        patch.setattr(np, "savez", fills_up)
        run(tmp_path)
    assert "study.partial" not in contents(tmp_path)
    fits.clear()
    resumed = run(tmp_path)
    assert sum(fits) == 8
    assert_same(resumed, run(None))


def test_only_what_was_added_is_computed(tmp_path, fits):
    first = run(tmp_path)
    assert_frame_equal(run(tmp_path).raw, first.raw)
    assert sum(fits) == 16
    more = {"n": (10, 20, 30), "methods": ("ridge", "ols", "pls"), "replications": 6}
    grown, fewer = run(tmp_path, **more), run(tmp_path, **more | {"replications": 5})
    assert sum(fits) == 54
    assert_same(grown, run(None, **more))
    assert_same(fewer, run(None, **more | {"replications": 5}))


def test_failures_and_a_fresh_seed_survive_the_folder(tmp_path):
    options = {"methods": {"é/..": lambda X, y: 1 / 0, "ols": "ols"}, "random_state": None}
    with pytest.warns(engine.FailedFitWarning, match="ZeroDivisionError"):
        assert_frame_equal(run(tmp_path, **options).raw, run(tmp_path, **options).raw)


def test_a_damaged_file_is_run_again(tmp_path):
    first = run(tmp_path)
    path = next(tmp_path.glob("*.npz"))
    path.write_bytes(path.read_bytes()[:500])
    with pytest.warns(UserWarning, match="damaged"):
        assert_same(run(tmp_path), first)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"random_state": 1}, "its random_state is 0"),
        ({"n": (20, 40)}, "scenario"),
        ({"methods": ("ols",)}, "method 'pls', which this call lacks"),
        ({"methods": {"ols": "ols", "pls": "ridge"}}, "method 'pls' changed"),
        ({"measures": "coverage"}, "measures changed"),
    ],
)
def test_another_study_is_refused_and_left_intact(tmp_path, change, words):
    run(tmp_path)
    before = contents(tmp_path)
    with pytest.raises(CheckpointError, match=words):
        run(tmp_path, **change)
    assert contents(tmp_path) == before


def test_other_data_or_another_generator_is_refused(tmp_path):
    X = np.arange(20.0).reshape(-1, 1)
    rr.simulate(real_data({"line": (X, X[:, 0])}), "ols", 1, checkpoint=tmp_path)
    with pytest.raises(CheckpointError, match="objects behind the labels"):
        rr.simulate(real_data({"line": (X, -X[:, 0])}), "ols", 1, checkpoint=tmp_path)
    with pytest.raises(CheckpointError, match="generator changed"):
        run(tmp_path)


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("thesis.tex", "mine", "holds other files"),
        ("study.json", "[1]", "does not describe a study"),
        ("study.json", '{"format": "robustreg-study", "version": 2}', "version 2"),
        ("study.json", '{"format": "robustreg-study", "version": 1}', "incomplete"),
    ],
)
def test_other_folders_are_refused_and_left_intact(tmp_path, name, text, words):
    (tmp_path / name).write_text(text)
    with pytest.raises(CheckpointError, match=words):
        run(tmp_path)
    assert contents(tmp_path) == {name: text.encode()}


def test_a_stored_version_1_folder_resumes(tmp_path, fits):
    """It was written by `run(folder)`, and one of its two files of rows was then deleted."""
    folder = shutil.copytree(Path(__file__).parent / "data" / "checkpoint_v1", tmp_path / "run")
    assert json.loads((folder / "study.json").read_text())["version"] == 1
    resumed = run(folder)
    assert sum(fits) == 8
    assert_same(resumed, run(None), rtol=1e-8)


def defined(source):
    names = {"__name__": "notebook"}
    exec(source, names)
    return names["f"]


def test_edits_to_code_and_constants_change_the_fingerprint_but_counters_do_not():
    source = (
        "import numpy as np\nRIDGE = 1.0\nOPTIONS = {'power': 2}\ncalls = []\n"
        "def helper(x): return x + RIDGE\n"
        "def f(X, y):\n    calls.append(1)\n    return np.mean(helper(y)) ** OPTIONS['power']\n"
    )
    function = defined(source)
    original = fingerprint(function)
    function(None, 1.0)
    assert fingerprint(function) == fingerprint(defined("# a comment\n" + source)) == original
    for old, new in [("1.0", "2.0"), ("x + R", "x - R"), ("mean", "median"), (": 2}", ": 3}")]:
        assert fingerprint(defined(source.replace(old, new))) != original, new


def test_edits_in_a_module_of_the_users_change_the_fingerprint():
    helpers = ModuleType("helpers")

    def method(X, y):
        return helpers.estimate(y)

    prints = set()
    for body in ("y + 1", "y + 2", "y + 1"):
        exec(f"def estimate(y): return {body}", vars(helpers))
        prints.add(fingerprint(method))
    assert len(prints) == 2


def test_estimators_are_told_apart_by_parameters_that_matter():
    def pipeline(alpha):
        return make_pipeline(StandardScaler(), Ridge(alpha))

    assert fingerprint(pipeline(2)) == fingerprint(pipeline(2.0)) != fingerprint(pipeline(3))
    assert fingerprint(rr.SVR(n_jobs=2)) == fingerprint(rr.SVR()) != fingerprint(rr.EQSVR())
    frozen = [fingerprint(stats.t(df)) for df in (3, 3, 5)]
    assert frozen[0] == frozen[1] != frozen[2]
