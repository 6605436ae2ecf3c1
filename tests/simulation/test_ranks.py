import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import robustreg as rr

# Tables 9, 11 and 13 of Gupta & Gupta (2021), Neural Processing Letters 53, 459-515.
RANKS = pd.read_csv(Path(__file__).parent / "data" / "gupta_gupta_ranks.csv", index_col=[0, 1])


@pytest.mark.parametrize(
    ("table", "chi2", "f", "corrected"),
    [
        (9, 60.3299, 16.5265, 60.7432),
        (11, 53.2653, 13.9336, 53.4106),  # the paper misprints 52.2653; its F is right
        (13, 55.4422, 14.7073, 55.5935),
    ],
)
def test_the_papers_figures_reproduce(table, chi2, f, corrected):
    test = rr.friedman(RANKS.loc[table], alpha=0.1)
    assert (test.chi2, test.f) == pytest.approx((chi2, f), abs=1e-4)
    assert test.critical_difference == pytest.approx(1.057, abs=5e-4)
    assert rr.friedman(RANKS.loc[table]).critical_difference == pytest.approx(1.163, abs=5e-4)
    tied = rr.friedman(RANKS.loc[table], tie_correction=True)
    assert tied.chi2 == pytest.approx(corrected, abs=1e-4)


def test_tied_errors_agree_with_scipy():
    errors = np.random.default_rng(0).integers(4, size=(15, 5))
    test = rr.friedman(errors, tie_correction=True)
    assert (test.chi2, test.chi2_pvalue) == pytest.approx(tuple(stats.friedmanchisquare(*errors.T)))


def test_nemenyi_p_values_groups_and_diagram_agree():
    test = rr.friedman(RANKS.loc[9], alpha=0.1)
    assert test.groups == [["tsvr", "svqr", "hntsvr"], ["svr", "ahsvr"]]
    for first, second in test.nemenyi.stack().index:
        joined = first == second or any({first, second} <= set(group) for group in test.groups)
        assert joined == (test.nemenyi.loc[first, second] > 0.1)
    figure = test.plot()
    figure.savefig(io.BytesIO(), dpi=30)
    assert sum(line.get_linewidth() > 2 for line in figure.axes[0].lines) == 2
    assert figure.axes[0].texts[0].get_text().strip() == "rhntsvr (2.01)"


def test_perfect_agreement_and_total_ties():
    unanimous = rr.friedman([[1, 2, np.inf]] * 3)
    assert (unanimous.f, unanimous.pvalue) == (np.inf, pytest.approx(1 / 36))
    for tie_correction in (False, True):
        assert rr.friedman(np.ones((4, 3)), tie_correction=tie_correction).pvalue == 1


@pytest.mark.parametrize(
    ("errors", "words"),
    [
        ([[1, 2]], "2 or more"),
        ({"a": [1, np.nan], "b": [1, 2]}, "'a' has no error on"),
        ({"data": ["x", "y"], "a": [1, 2], "b": [1, 2]}, "'data' is not numeric"),
    ],
)
def test_bad_tables_are_refused(errors, words):
    with pytest.raises(ValueError, match=words):
        rr.friedman(errors)
