"""Folders of release 0.1.0 open whole, and resume where their methods still give the same rows."""

import json
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import robustreg as rr
from robustreg.simulation.checkpoint import CheckpointError
from robustreg.simulation.resuming import UnverifiedWarning
from tests.simulation.format_1 import calls, marginal
from tests.simulation.test_checkpoint import contents

pytestmark = pytest.mark.filterwarnings("ignore::robustreg.simulation.engine.FailedFitWarning")
CALLS = calls()


@pytest.fixture
def stored(tmp_path):
    with zipfile.ZipFile(Path(__file__).parent / "data" / "format_1.zip") as archive:
        archive.extractall(tmp_path)
    return tmp_path


def assert_is_the_release_result(raw, file):
    expected = pd.read_csv(file, dtype={"message": str}).fillna({"message": ""})
    assert_frame_equal(raw[expected.columns], expected, check_dtype=False, rtol=1e-12)


def assert_same_errors(first, second):
    columns = ["replication", "method", "rmse" if "rmse" in first.raw else "mse"]
    assert_frame_equal(first.raw[columns], second.raw[columns], rtol=1e-6)


def assert_nothing_lost(before, folder):
    before["study.version-1.json"] = before.pop("study.json")
    assert contents(folder).items() >= before.items()
    assert json.loads((folder / "study.json").read_text())["version"] == 2


@pytest.mark.parametrize("name", CALLS)
def test_it_opens_whole_and_is_not_written_to(stored, name):
    before = contents(stored / name)
    study = rr.load_study(stored / name)
    assert_is_the_release_result(study.raw, stored / f"{name}.csv")
    assert study.random_state == CALLS[name].get("random_state", 0)
    assert study.level == CALLS[name].get("level")
    assert study.table["replications"].sum() == len(study.raw)
    assert "Scenarios" in repr(study) and contents(stored / name) == before


def test_an_unfinished_study_has_the_means_of_its_rows(stored):
    study = rr.load_study(stored / "partly")
    groups = study.raw.groupby(["n", "method"], sort=False)["mse"]
    assert study.table["replications"].tolist() == [4, 4, 2, 2, 0, 0]
    assert study.table["mse"][:4].tolist() == pytest.approx(groups.mean().tolist())
    assert study.table["mse_se"][:4].tolist() == pytest.approx(groups.sem().tolist())
    assert study.pmse("ols", "marginal")["pairs"].tolist() == [4, 2, 0]
    assert set(study.coefficients["n"]) == {20, 30} and "0 to 4 (unfinished)" in repr(study)
    assert study.plot("lines").axes and study.plot().axes
    with pytest.raises(ValueError, match="no generator"):
        study.draw(n=20)


@pytest.mark.filterwarnings("error::robustreg.simulation.resuming.UnverifiedWarning")
@pytest.mark.parametrize("name", [name for name in CALLS if name != "revised"])
def test_it_resumes(stored, name):
    folder = stored / name
    before, times = contents(folder), set(rr.load_study(folder).raw["time"].dropna())
    rr.simulate(**CALLS[name], replications=2, checkpoint=folder)
    assert (contents(folder) == before) == (name != "partly")
    study = rr.simulate(**CALLS[name], replications=6, checkpoint=folder)
    assert times < set(study.raw["time"])
    assert_same_errors(study, rr.simulate(**CALLS[name], replications=6))
    assert_frame_equal(rr.load_study(folder).raw, study.raw)
    assert_nothing_lost(before, folder)


def test_methods_that_a_release_revised_are_named_and_mended(stored):
    folder = stored / "revised"
    revised = {"ols": "ols", "huber": marginal, "adaptive": "ols"}
    call = CALLS["revised"] | {"methods": revised, "replications": 4}
    before, old = contents(folder), rr.load_study(folder)
    with pytest.raises(CheckpointError, match="'huber' changed.*'adaptive' changed"):
        rr.simulate(**call, checkpoint=folder)
    with pytest.raises(CheckpointError, match=r"redo=\['huber', 'adaptive'\]"):
        rr.simulate(**call, checkpoint=folder, redo=["huber"])
    assert contents(folder) == before
    study = rr.simulate(**call, checkpoint=folder, redo=["huber", "adaptive"])
    assert_same_errors(study, rr.simulate(**call))
    assert_nothing_lost(before, folder)
    kept = rr.load_study(folder, replaced=True).means().drop(columns=["huber", "adaptive"])
    assert (kept.to_numpy() == old.means().to_numpy()).all()


def test_other_data_are_refused_or_reported(stored):
    fewer_test_rows = rr.designs.collinear([20, 30, 40], 3, n_test=5)
    with pytest.raises(CheckpointError, match="generator changed"):
        rr.simulate(fewer_test_rows, {"new": marginal}, 2, checkpoint=stored / "partly")
    with pytest.warns(UnverifiedWarning, match=r"rows of \['marginal'\]"):
        rr.simulate(CALLS["labelled"]["design"], "ols", 2, checkpoint=stored / "labelled")
