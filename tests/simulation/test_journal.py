import re
import shutil
import subprocess

import numpy as np
import pytest

import robustreg as rr

AWKWARD = r"[a]_$\input{x}$ & <b> 5% |"
pytestmark = pytest.mark.filterwarnings("ignore::robustreg.simulation.engine.FailedFitWarning")


def off_by(amount):
    return lambda X, y, draw: {"coef": draw.coef + amount * (2 + np.sign(y[0])), "gain": amount}


@pytest.fixture(scope="module")
def study():
    design = rr.designs.collinear([20, 40], 3, [0.5, 0.9, 0.99], [0, 0.1])
    methods = {"ols": "ols", "$k_{HKB}$": off_by(-0.1), AWKWARD: off_by(0.3)}
    return rr.simulate(design, methods, 6)


def cells(table):
    lines = [line for line in table.to_markdown().splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines]


def test_entries_are_the_means_with_the_least_of_each_scenario_in_bold(study):
    _, _, *body = cells(study.journal_table())
    values, ses = (np.array([row[3:] for row in body[k::2]]) for k in (0, 1))
    means = study.means().to_numpy()
    assert (np.char.startswith(values, "**") == (means == means.min(1, keepdims=True))).all()
    texts = np.char.strip([values, ses], "*()")
    [decimals] = {len(text.partition(".")[2]) for text in texts.flat}
    expected = [means, study.table["mse_se"].to_numpy().reshape(means.shape)]
    assert np.abs(texts.astype(float) - expected).max() <= 0.5 * 10.0**-decimals


def test_rows_are_grouped_and_fixed_factors_go_to_the_note(study):
    table = study.where(rho=0.9).journal_table(se=False, labels={"contamination": "outliers"})
    head, _, *body = cells(table)
    assert [row[:2] for row in [head, *body]] == [
        ["n", "outliers"], ["20", "0"], ["", "0.1"], ["40", "0"], ["", "0.1"]
    ]  # fmt: skip
    assert "p = 3, rho = 0.9" in table.notes[0] and "standard errors" not in repr(table)
    assert table.to_latex().count(r"\addlinespace") == 1


def test_factors_can_span_the_columns(study):
    table = study.journal_table(columns=["contamination", "n"], rows="method", decimals=3)
    assert table.entries.shape == (9, 4)
    entry = table.entries.loc[("ols", 0.9), (0.1, 20)]
    assert entry.value == f"{study.means().loc[(20, 3, 0.9, 0.1), 'ols']:.3f}"
    assert r"\multicolumn{2}{c}{contamination = 0.1}" in table.to_latex()


def test_what_is_best_depends_on_the_measure(study):
    def winners(*arguments, **options):
        entries = study.where(method=study.methods[1:]).journal_table(*arguments, **options).entries
        return entries.map(lambda entry: entry.best).all().tolist()

    assert winners("gain") == [False, False]
    assert winners("gain", best="highest") == winners("gain", best=0.25) == [False, True]
    assert winners("bias") == [True, False] and winners("bias", best=False) == [False, False]


def test_text_stays_text_unless_maths_is_asked_for(study):
    table = study.journal_table(caption=r"$\beta$ <i>", label="tab:mse")
    latex = table.to_latex()
    assert r"\input" not in latex and r"\beta" not in latex and r"\$k\_\{HKB\}\$" in latex
    assert "<b> 5%" not in table.to_html() and "<i>" not in table.to_html()
    maths = study.journal_table(caption=r"$\beta$ & 5%", math=True).to_latex()
    assert r"\caption{$\beta$ \& 5\%}" in maths and "{c}{$k_{HKB}$}" in maths


def test_failures_are_marked_and_extreme_values_stay_visible():
    def moody(X, y, draw):
        return {"coef": draw.coef + 1e-4} if y[0] > 0 else 1 / 0

    methods = {"moody": moody, "near": off_by(1e-4), "exact": off_by(1e-9), "wild": off_by(9)}
    table = rr.simulate(rr.designs.collinear(), methods | {"also": off_by(1e-4)}, 9).journal_table()
    moody, _, exact, wild, _ = table.entries.iloc[0]
    assert "multiplied by 1e+09" in repr(table) and "a: some fits failed" in repr(table)
    assert (float(moody.value), moody.marks) == (10, "a")
    assert 0 < float(exact.value) < 1e-8 and r"\times10^{11}" in table.to_latex() and not wild.best


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"label": "a}\\input{x"}, "label may hold"),
        ({"se": "above"}, "se must be"),
        ({"best": "min"}, "best must be"),
        ({"decimals": -1}, "decimals must be"),
        ({"columns": "rhoo"}, "Did you mean 'rho'"),
        ({"rows": "method"}, "at most once"),
    ],
)
def test_bad_options_are_refused(study, options, words):
    with pytest.raises(ValueError, match=words):
        study.journal_table(**options)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(study, tmp_path):
    tables = [
        study.journal_table("bias", caption=AWKWARD, label="tab:a_b", se="beside"),
        study.journal_table(caption="Long", label="tab:long", columns="p"),
        study.where(method=["$k_{HKB}$", "ols"]).journal_table(columns=["n", "method"], math=True),
    ]
    text = "".join(table.to_latex() for table in tables)
    assert text.count(r"\begin{longtable}") == 1
    preamble = r"\documentclass{article}\usepackage{booktabs,longtable}\begin{document}"
    (tmp_path / "t.tex").write_text(preamble + text + r"\end{document}")
    done = subprocess.run(["pdflatex", "-halt-on-error", "t"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout.decode()
