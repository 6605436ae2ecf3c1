"""Resuming never serves rows that the call would not give, and never deletes any."""

import sys
import time
from types import ModuleType

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import robustreg as rr
from robustreg.simulation import engine
from robustreg.simulation.checkpoint import CheckpointError
from robustreg.simulation.designs import Design, collinear
from robustreg.simulation.resuming import UnverifiedWarning
from tests.simulation.test_checkpoint import assert_same, contents, defined, run


def mine(X, y):
    import study_helpers

    return study_helpers.estimate(X, y)


def marginal(X, y, k=0):
    return {"coef": X.T @ y / (len(y) + k)}


@pytest.fixture
def helpers(monkeypatch):
    module = ModuleType("study_helpers")
    module.estimate = marginal
    monkeypatch.setitem(sys.modules, "study_helpers", module)
    return module


def row_files(folder):
    return {name: data for name, data in contents(folder).items() if name.endswith(".npz")}


def test_an_edited_helper_is_named_and_redone_alone(tmp_path, helpers):
    first = run(tmp_path, methods=[mine, "ols"])
    helpers.estimate = lambda X, y: marginal(X, y, 0.01)
    before = contents(tmp_path)
    with pytest.raises(CheckpointError, match=r"method 'mine' changed.*redo=\['mine'\]") as stale:
        run(tmp_path, methods=[mine, "ols"])
    assert stale.value.methods == ["mine"] and contents(tmp_path) == before

    second = run(tmp_path, methods=[mine, "ols"], redo=["mine"])
    assert_same(second, run(None, methods=[mine, "ols"]))
    assert_frame_equal(second.where(method="ols").raw, first.where(method="ols").raw)
    assert_frame_equal(run(tmp_path, methods=[mine, "ols"]).raw, second.raw)
    assert_frame_equal(rr.load_study(tmp_path).raw, second.raw)
    earlier = rr.load_study(tmp_path, replaced=True).means()["mine (before redo 1)"]
    assert earlier.tolist() == first.means()["mine"].tolist()


def test_a_redo_of_fewer_replications_leaves_no_earlier_row_in_use(tmp_path, helpers):
    run(tmp_path, methods=[mine, "ols"])
    helpers.estimate = lambda X, y: marginal(X, y, 1)
    run(tmp_path, methods=[mine], replications=2, redo="mine")
    assert rr.load_study(tmp_path).table["replications"].tolist() == [2, 4, 2, 4]
    assert_same(run(tmp_path, methods=[mine, "ols"]), run(None, methods=[mine, "ols"]))


def test_an_interrupted_redo_goes_on_and_a_finished_one_starts_again(tmp_path, helpers):
    def counted(X, y):
        sizes.append(len(y))
        if len(y) == fatal:
            raise KeyboardInterrupt
        return marginal(X, y, 1)

    run(tmp_path, methods=[mine])
    helpers.estimate, sizes, fatal = counted, [], 30
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, methods=[mine], redo=["mine"])
    fatal = None
    for expected in ([20] + [30] * 4, [20] * 4 + [30] * 4):
        sizes.clear()
        study = run(tmp_path, methods=[mine], redo=["mine"])
        assert sizes == expected
    assert_same(study, run(None, methods=[mine]))


def test_a_mended_failure_and_a_new_cap_are_noticed(tmp_path, helpers):
    worst = run(None, n=20, methods=[mine], replications=30).raw["mse"].idxmax()
    rare = collinear(20, 3).draw(worst).y[0]
    helpers.estimate = lambda X, y: 1 / 0 if y[0] == rare else marginal(X, y)
    with pytest.warns(engine.FailedFitWarning):
        run(tmp_path / "failed", n=20, methods=[mine], replications=30)
    helpers.estimate = marginal
    with pytest.raises(CheckpointError, match="failed was True and is False"):
        run(tmp_path / "failed", n=20, methods=[mine], replications=30)
    run(tmp_path / "capped", n=20, methods=[mine], replications=30)
    helpers.estimate = lambda X, y: marginal(X, y, y[0] == rare)
    with pytest.raises(CheckpointError, match=f"replication {worst} of"):
        run(tmp_path / "capped", n=20, methods=[mine], replications=30)


@pytest.mark.parametrize("replication", range(4))
def test_an_edit_to_the_function_itself_is_noticed_on_any_one_draw(tmp_path, replication):
    source = "def f(X, y): return {'coef': X.T @ y / (len(y) + (y[0] == RARE))}"
    rare = float(collinear(30, 3).draw(replication).y[0])
    first = run(tmp_path, methods=[defined(source.replace("RARE", "9.9"))])
    harmless = run(tmp_path, methods=[defined(source.replace("RARE", "8.8"))])
    assert_frame_equal(harmless.raw, first.raw)
    with pytest.raises(CheckpointError, match=f"replication {replication} of"):
        run(tmp_path, methods=[defined(source.replace("RARE", repr(rare)))])


def test_rounding_is_no_change_and_costs_one_draw_of_each_scenario(tmp_path, helpers):
    first, calls = run(tmp_path, methods=[mine]), []
    helpers.estimate = lambda X, y: calls.append(1) or marginal(X, y, 1e-11)
    assert_frame_equal(run(tmp_path, methods=[mine]).raw, first.raw)
    assert len(calls) == 2


def test_a_changed_measure_is_noticed(tmp_path, helpers):
    measures = {"own": lambda draw, fit: helpers.power * fit.coef[0]}
    helpers.power = 1
    run(tmp_path, methods="ols", measures=measures)
    helpers.power = 2
    for asked in (measures, None):
        with pytest.raises(CheckpointError, match="measures changed.*own was"):
            run(tmp_path, methods="ols", measures=asked)
    redone = run(tmp_path, methods="ols", measures=measures, redo="ols")
    assert_same(redone, run(None, methods="ols", measures=measures))


def test_other_data_are_refused_even_if_no_stored_method_is_called(tmp_path):
    file, folder = tmp_path / "slopes.txt", tmp_path / "run"

    def generate(rng):
        X, coef = rng.normal(size=(9, 2)), np.loadtxt(file)
        return X, X @ coef + rng.normal(size=9), coef

    file.write_text("1 2")
    rr.simulate(Design(generate), "ols", 2, checkpoint=folder)
    file.write_text("1 2.001")
    for options in ({"methods": marginal}, {"methods": "ols", "redo": "ols"}):
        with pytest.raises(CheckpointError, match="generator changed, or what it reads"):
            rr.simulate(Design(generate), replications=2, checkpoint=folder, **options)


def test_fewer_methods_and_scenarios_are_served_and_nothing_is_lost(tmp_path):
    whole = run(tmp_path, methods=["ols", marginal])
    before = contents(tmp_path)
    part = run(tmp_path, n=30, methods=[marginal])
    assert_frame_equal(part.raw, whole.where(n=30, method="marginal").raw)
    assert contents(tmp_path) == before
    with pytest.raises(CheckpointError, match="all of its scenarios"):
        run(tmp_path, n=30, methods=[marginal], redo="marginal")
    files = row_files(tmp_path)
    run(tmp_path, n=30, methods=["pcr"])
    assert row_files(tmp_path).items() > files.items()
    loaded = rr.load_study(tmp_path)
    assert loaded.table["replications"].tolist() == [4, 4, 0, 4, 4, 4]
    assert_frame_equal(loaded.where(method=whole.methods).raw, whole.raw)
    with pytest.raises(CheckpointError, match="also has rows of 'pcr'"):
        run(tmp_path, n=20, methods=["pcr"])


def test_what_does_not_repeat_itself_resumes_with_a_warning(tmp_path, helpers):
    def unseeded(X, y):
        return {"coef": np.random.default_rng().normal(size=3)}

    helpers.estimate = lambda X, y: marginal(X, y) | {"clock": time.perf_counter_ns() % 10**6}
    first = run(tmp_path, methods=[unseeded, mine])
    with pytest.warns(UnverifiedWarning) as seen:
        assert_frame_equal(run(tmp_path, methods=[unseeded, mine]).raw, first.raw)
    assert ["fit of 'unseeded'" in str(seen[0].message), "clock of" in str(seen[1].message)] == [
        1,
        1,
    ]
    assert seen[0].filename == run.__code__.co_filename
    helpers.estimate = lambda X, y: marginal(X, y, 1) | {"clock": time.perf_counter_ns() % 10**6}
    with pytest.raises(CheckpointError, match="'mine' changed"):
        run(tmp_path, methods=[mine])


def test_one_folder_has_one_level_of_coverage(tmp_path):
    run(tmp_path, methods="ols", measures="coverage", level=0.9)
    with pytest.raises(CheckpointError, match="level 0.9"):
        run(tmp_path, methods="pcr", measures="coverage")
    run(tmp_path, methods=marginal)
    assert rr.load_study(tmp_path).level == 0.9


def test_mistaken_calls_are_explained(tmp_path):
    with pytest.raises(ValueError, match="Did you mean 'ols'"):
        run(tmp_path, redo=["olss"])
    with pytest.raises(ValueError, match="none was given"):
        run(None, redo=["ols"])
    with pytest.raises(FileNotFoundError, match="no folder"):
        rr.load_study(tmp_path / "absent")
    with pytest.raises(CheckpointError, match="no rows yet"):
        rr.load_study(tmp_path)
    assert not contents(tmp_path)
