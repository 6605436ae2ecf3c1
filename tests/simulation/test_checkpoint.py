import errno
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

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
from robustreg.simulation.fingerprint import edited, fingerprint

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
    assert len(path.with_suffix(".npz.damaged").read_bytes()) == 500


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"random_state": 1}, "its random_state is 0"),
        ({"n": (20, 40)}, "scenario"),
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
        ("study.json", '{"format": "robustreg-study", "version": 3}', "version 3"),
        ("study.json", '{"format": "robustreg-study", "version": 1}', "incomplete"),
    ],
)
def test_other_folders_are_refused_and_left_intact(tmp_path, name, text, words):
    (tmp_path / name).write_text(text)
    with pytest.raises(CheckpointError, match=words):
        run(tmp_path)
    assert contents(tmp_path) == {name: text.encode()}


def defined(source):
    names = {"__name__": "notebook"}
    exec(source, names)
    return names["f"]


def test_a_functions_fingerprint_is_of_its_own_instructions():
    source = "def f(X, y, k=1):\n    'One.'\n    z = y + 1.0\n    return z.mean()\n"
    original = fingerprint(defined(source))
    for old, new in [("def", "# a comment\ndef"), ("One", "Two"), ("z", "renamed")]:
        assert fingerprint(defined(source.replace(old, new))) == original, new
    for old, new in [("1.0", "2.0"), ("y +", "y -"), ("mean", "std"), ("k=1", "k=2")]:
        assert edited(original, fingerprint(defined(source.replace(old, new)))), new
    assert not edited("cpython-39:0123", original)


@pytest.mark.skipif(os.name != "posix", reason="needs fcntl")
@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_resumes_or_gives_the_remedy(tmp_path, monkeypatch, code):
    def unsupported(*arguments):
        raise OSError(code, os.strerror(code))

    def intruder(X, y):
        with pytest.raises(CheckpointError, match="in use by another run") as refusal:
            run(tmp_path)
        marker = Path(re.search("delete (.*) and call again", str(refusal.value))[1])
        markers[marker] = marker.read_text()
        return {"coef": np.zeros(3)}

    markers = {}
    monkeypatch.setattr("fcntl.flock", unsupported)
    assert not run(tmp_path, methods=[intruder], replications=1).raw["failed"].any()
    [(marker, text)] = markers.items()
    marker.write_text(text)  # as a kill on another node would leave it
    with pytest.raises(CheckpointError, match=f"delete {marker}"):
        run(tmp_path)
    marker.unlink()
    assert_same(run(tmp_path), run(None))


def test_estimators_are_told_apart_by_parameters_that_matter():
    def pipeline(alpha):
        return make_pipeline(StandardScaler(), Ridge(alpha))

    assert fingerprint(pipeline(2)) == fingerprint(pipeline(2.0)) != fingerprint(pipeline(3))
    assert fingerprint(rr.SVR(n_jobs=2)) == fingerprint(rr.SVR()) != fingerprint(rr.EQSVR())
    frozen = [fingerprint(stats.t(df)) for df in (3, 3, 5)]
    assert frozen[0] == frozen[1] != frozen[2]
