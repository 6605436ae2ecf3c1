import base64
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx

import robustreg as rr

FIT = "fit", "data.csv", "y ~ ."


def column(rows, name):
    return {label: row[name] for label, row in rows.items()}


def test_help_loads_nothing_numerical():
    code = (
        "import sys; from robustreg.cli import main; main(['fit', '--help']); print(*sys.modules)"
    )
    root = Path(rr.__file__).parents[1]
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=root)
    assert "FORMULA" in done.stdout
    assert "numpy" not in done.stdout.split()


def test_fit_prints_the_summary(run, table):
    assert run(*FIT) == (0, f"{rr.fit('y ~ .', table).summary()}\n", "")


def test_json_has_the_numbers_of_the_api(run, table):
    table.iloc[:3, [2, 1, 0]].to_csv("new.csv", index=False)
    extras = "--anova", "--test", "rate = -2", "--bootstrap", "20", "--predict", "new.csv"
    found = json.loads(run(*FIT, "--json", "--level", "0.9", *extras)[1])
    result = rr.fit("y ~ .", table)
    assert column(found["coefficients"], "lower") == approx(result.conf_int(0.9).lower.to_dict())
    assert 5 in found["outliers"]
    assert column(found["anova"], "F") == approx(result.anova().F.to_dict())
    assert found["test"]["pvalue"] == approx(result.test("rate = -2").pvalue)
    assert found["bootstrap"]["msebe"] == approx(result.bootstrap(20).msebe)
    upper = result.predict(table[:3], "prediction", 0.9).upper
    assert found["predictions"]["upper"] == approx(upper.tolist())


def test_settings_reach_the_method(run):
    found = json.loads(run(*FIT, "--json", "-m", "svr", "--set", "C=2,3", "--set", "kernel=rbf")[1])
    assert found["best_params"]["C"] in (2, 3)
    assert found["coefficients"] is None


def test_labels_survive_dropped_rows(run, table):
    table = table.assign(name=[f"r{k}" for k in table.index], rate=table.rate.astype(object))
    table.loc[2, "rate"] = "n/a"
    table.to_csv("data.csv", index=False)
    assert "'name' looks like an identifier" in run(*FIT)[2]
    found = json.loads(run(*FIT, "--json", "--index", "name")[1])
    assert found["dropped"] == ["r2"] and "r5" in found["outliers"]


def test_intervals(run):
    data = rr.datasets.uncertain_example1()
    data.to_csv("data.csv", index=False)
    formula = "y ~ x1"
    status, out, _ = run("fit", "data.csv", formula, "--json", "--predict", "data.csv")
    assert status == 0
    found, result = json.loads(out), rr.fit(formula, data)
    assert column(found["coefficients"], "estimate") == approx(result.params.to_dict())
    assert found["predictions"]["lower"] == approx(result.forecast(data).lower.tolist())


def test_compare(run, table):
    options = "-m", "ols,huber", "--draws", "5", "-o", "out.json", "-o", "out.html"
    assert run("compare", *FIT[1:], *options)[0] == 0
    scores = rr.compare("y ~ .", table, ["ols", "huber"], n_draws=5).scores
    found = json.loads(Path("out.json").read_text())["scores"]
    assert column(found, "CV MAE") == approx(scores["CV MAE"].to_dict())
    assert 'alt="Held-out error; MSEBE"' in Path("out.html").read_text("utf-8")


def test_diagnose(run, table):
    found = json.loads(run("diagnose", *FIT[1:], "--json")[1])
    assert found["vif"] == approx(rr.diagnose("y ~ .", table).vif.to_dict())


def test_simulate_a_design(run):
    options = "--set", "n=30,40", "-m", "ols", "-r", "4", "--seed", "3", "-o", "out.csv"
    assert run("simulate", "collinear", *options)[0] == 0
    study = rr.simulate(rr.designs.collinear(n=[30, 40]), ["ols"], 4, random_state=3)
    assert pd.read_csv("out.csv").mse.tolist() == approx(study.table.mse.tolist())


def test_simulate_can_redo_a_method(run):
    call = "simulate", "collinear", "-m", "ols,m", "-r", "2", "--checkpoint", "run"
    assert run(*call)[0] == run(*call, "--redo", "m")[0] == 0
    assert rr.load_study("run", replaced=True).methods == ["ols", "m", "m (before redo 1)"]


def test_simulate_a_study(run):
    levels = {"n": 50, "p": 5, "rho": 0.9, "contamination": 0.15}
    options = [f"--set={name}={value}" for name, value in levels.items()]
    rows = json.loads(run("simulate", "tahir-ilyas", "-r", "2", "--json", *options)[1])["table"]
    wanted = rr.studies.tahir_ilyas(2, **levels).table.mse
    assert [row["mse"] for row in rows] == approx(wanted.tolist())


def test_names_stay_text_in_every_output(run, table):
    names = {"rate": "<script>$x_1$ & 5%", "net income": "=1+1", "y": "</title><b>"}
    table.rename(columns=names).to_csv("data.csv", index=False)
    outputs = [f"--output=out.{kind}" for kind in ("html", "tex", "csv")]
    assert run("fit", "data.csv", "`</title><b>` ~ .", *outputs)[0] == 0
    page = Path("out.html").read_text("utf-8")
    assert "&lt;script&gt;$x_1$ &amp; 5%" in page and not re.search("<script|<b>|href=", page)
    (source,) = re.findall('src="([^"]*)"', page)
    assert base64.b64decode(source.removeprefix("data:image/png;base64,")).startswith(b"\x89PNG")
    assert r"\$x\_1\$ \& 5\%" in Path("out.tex").read_text("utf-8")
    assert "'=1+1" in pd.read_csv("out.csv").name.tolist()


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("fit", "none.csv", "y ~ ."), 1, "no file none.csv"),
        (("fit", "data.csv", "y ~ net incme"), 1, "Did you mean 'net income'"),
        ((*FIT, "-m", "adaptiv"), 1, "Did you mean 'adaptive'"),
        ((*FIT, "--set", "shrink"), 1, "NAME=VALUE"),
        ((*FIT, "--level", "95"), 1, "such as 0.95"),
        ((*FIT, "--predict", "new.csv"), 1, "level 'Oslo'"),
        ((*FIT, "-o", "out.pdf"), 1, "must end in"),
        ((*FIT, "-o", "none/out.json"), 1, "not a writable folder"),
        ((*FIT, "--levle", "0.9"), 2, "--level"),
        (("fit", "data.csv"), 2, "FORMULA"),
        (("simulate", "colinear"), 1, "collinear"),
        (("simulate", "collinear", "--set", "rh=0.5"), 1, "'rh'"),
    ],
)
def test_an_error_is_one_line(run, table, arguments, status, message):
    table.assign(city="Oslo").to_csv("new.csv", index=False)
    found, out, errors = run(*arguments)
    assert (found, out, errors.count("\n")) == (status, "", 1)
    assert message in errors


@pytest.mark.parametrize("link", [None, os.link, os.symlink])
def test_the_input_is_never_overwritten(run, link):
    before = Path("data.csv").read_bytes()
    if link:
        link("data.csv", "out.csv")
    status, _, errors = run(*FIT, "-o", "out.csv" if link else "./data.csv")
    assert status == 1 and "is an input" in errors
    assert Path("data.csv").read_bytes() == before


@pytest.mark.parametrize(("error", "status"), [(OSError("disk full"), 1), (KeyboardInterrupt, 130)])
def test_a_failed_write_leaves_the_old_file(run, monkeypatch, error, status):
    def fail(_):
        raise error

    Path("out.json").write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    assert run(*FIT, "-m", "ols", "-o", "out.json")[0] == status
    assert Path("out.json").read_text() == "old"
    assert sorted(os.listdir()) == ["data.csv", "out.json"]


def test_the_manual_shows_what_the_first_command_prints(run):
    page = (Path(__file__).parents[2] / "docs" / "command-line.md").read_text("utf-8")
    command, shown = re.search(r"```sh\n(.*?)```\n\n```text\n(.*?)```", page, re.DOTALL).groups()
    rr.datasets.stackloss().to_csv("stackloss.csv", index=False)
    assert run(*shlex.split(command)[1:])[1].strip() == shown.strip()
