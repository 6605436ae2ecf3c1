import runpy
import sys
from functools import partial
from pathlib import Path

import pytest

import robustreg as rr

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("script", "printed", "written"),
    [
        ("tahir_ilyas", "PCRSVR has a lower MSE", "tahir-ilyas-output/unscaled/pmse_p5_rho0.8.png"),
        ("demo", "repairs 12 of the 12 bad cells, and 0 others", "demo-output/pmse_p5_rho0.8.png"),
        ("gupta_gupta", "Critical difference", "ranks_noise_0.1.png"),
        ("own_estimator", "theil_sen", "coverage.png"),
        ("paper", "The pollution data", "paper/tables.tex"),
        ("interval_data", "failed fits: 0", "."),
    ],
)
def test_example_runs(script, printed, written, tmp_path, monkeypatch, capsys):
    smaller = {
        "tahir_ilyas": {"p": 5, "rho": 0.8},
        "gupta_gupta": {"datasets": ["wood", "phones"]},
    }
    for name, options in smaller.items():
        study = getattr(rr.studies, name)
        monkeypatch.setattr(rr.studies, name, partial(serially, partial(study, **options)))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [script, "2"])
    runpy.run_path(str(EXAMPLES / f"{script}.py"))
    assert printed in capsys.readouterr().out
    assert (tmp_path / written).exists()


def serially(study, *arguments, **options):
    return study(*arguments, **options | {"n_jobs": 1})


def test_the_whole_paper_is_under_40_lines():
    assert len((EXAMPLES / "paper.py").read_text("utf-8").splitlines()) < 40
