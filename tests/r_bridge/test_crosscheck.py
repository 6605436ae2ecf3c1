import dataclasses
import subprocess
import sys

import numpy as np
import pytest

import r_bridge
import robustreg as rr
from benchmarks.from_r import read_frame
from r_bridge import checks, report, session
from r_bridge.__main__ import main


def python(code):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def data_file(tmp_path):
    rr.datasets.stackloss().to_csv(tmp_path / "data.csv", index=False)
    return str(tmp_path / "data.csv")


@pytest.mark.r
def test_everything_installed_agrees_on_the_shipped_data():
    found = r_bridge.crosscheck()
    installed = found.table["package"].map(found.versions).notna()
    assert found.ok and installed.sum() >= 88
    assert (found.table["verdict"] == np.where(installed, "agree", "not run")).all()
    assert found.versions["e1071"] in str(found)


@pytest.mark.r
@pytest.mark.parametrize(("n", "p"), [(15, 40), (30, 1), (80, 4)])
def test_awkward_data_give_no_false_mismatch(n, p):
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(n, p))
    y = np.round(X[:, 0] + rng.standard_t(2, n))
    assert r_bridge.crosscheck(np.c_[X * 1e4, np.ones(n), X[:, 1:2]], y).ok


@pytest.mark.r
@pytest.mark.parametrize("fault", [1 + 1e-6, np.nan])
def test_a_mismatch_is_reported_with_a_failing_status(monkeypatch, capsys, data_file, fault):
    assert main([data_file, "stack.loss ~ ."]) == 0

    def wrong(*arguments):
        fit = r_bridge.pcr(*arguments)
        return dataclasses.replace(fit, coef=fit.coef * fault)

    monkeypatch.setattr(checks, "pcr", wrong)
    assert main([data_file, "stack.loss ~ ."]) == 1
    assert "1 MISMATCH" in capsys.readouterr().out


@pytest.mark.r
def test_a_missing_package_is_not_run(monkeypatch):
    monkeypatch.setattr(report, "require", lambda name: session.require(name.replace("pls", "no")))
    frame = rr.datasets.stackloss()
    table = r_bridge.crosscheck(frame.iloc[:, :3], frame["stack.loss"]).table.set_index("package")
    assert set(table.loc["pls", "verdict"]) == {"not run"}
    assert set(table.loc["e1071", "verdict"]) == {"agree"}


@pytest.mark.parametrize("broken", ["sys.modules['rpy2'] = None", "os.environ['R_HOME'] = HOME"])
def test_without_a_working_r_nothing_passes_and_the_error_says_what_to_do(broken, tmp_path):
    done = python(
        f"import os, sys; HOME = {str(tmp_path)!r}; {broken}\n"
        "from r_bridge.__main__ import main\n"
        "assert 'rpy2.rinterface' not in sys.modules\n"
        "sys.exit(main([]))"
    )
    assert done.returncode == 2, done.stderr
    assert "112 not run" in done.stdout and "agree" not in done.stdout
    assert "conda-forge" in done.stdout


@pytest.mark.r
def test_r_can_start_in_a_worker_thread():
    done = python(
        "import r_bridge; from concurrent.futures import ThreadPoolExecutor\n"
        "fit = lambda: r_bridge.pcr([[1], [2], [4]], [2, 4, 8]).coef[0]\n"
        "print(round(ThreadPoolExecutor().submit(fit).result() + fit(), 9))"
    )
    assert (done.returncode, done.stdout.strip()) == (0, "4.0"), done.stderr


def test_bad_input_is_one_line(capsys, data_file):
    assert main([data_file, "stackloss ~ ."]) == 2
    assert capsys.readouterr().err.count("\n") == 1


@pytest.mark.r
def test_collinear_spectra_are_compared_with_lmrob():
    spectra = read_frame("meatspec", "faraway")
    table = r_bridge.crosscheck(spectra.iloc[:, :100:10], spectra["fat"]).table.set_index("check")
    assert set(table.loc[["M", "MM", "LTS", "PLS", "Ridge"], "verdict"]) == {"agree"}
