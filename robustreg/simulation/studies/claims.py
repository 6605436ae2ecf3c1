"""Checking a study against what Tahir & Ilyas (2025) say of theirs, in section 4."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from robustreg.numerics.arrays import Array
from robustreg.simulation.studies.components import PAIRS
from robustreg.simulation.study import Study

ALMOST_ALL = 0.9
_PROPOSED, _BASELINES = ("pcrsvr", "pfcrsvr"), ("svr", "eqsvr", "pcsvr", "pfcsvr")
_METHODS = (*_BASELINES, *_PROPOSED)
# The methods whose error is said to rise with each factor; that of the others is said to fall.
_RISING = {"n": (), "contamination": _METHODS, "rho": ("svr", "pcsvr", "pfcsvr"), "p": ("svr",)}
_PRINTED_PMSE = {100: 90, 300: 99, 500: 98}  # by n, at p = 25, rho = 0.99 and 30% outliers
_SLACK = 5  # percentage points

# The words, and for each case a margin, which is positive if the case agrees, and its SE.
_Claim = tuple[str, Array, Array]


def tahir_ilyas_claims(study: Study, measure: str = "mse") -> pd.DataFrame:
    """Which of the paper's claims hold in one study from `tahir_ilyas`, under that study's reading.

    Judge the paper by `tahir_ilyas_verdicts`: many claims fail under one reading and hold under
    another.

    A case is a scenario or, for a trend, the lowest against the highest level of a factor with the
    others held fixed. Claims with no case in the study are left out.

    Returns
    -------
    DataFrame
        For each `claim`: the number of `cases`, those that `agree`, and those that `contradict` it
        by over 1.96 Monte Carlo SEs. The `verdict` is "holds" if 90% agree, "fails" if over 10%
        contradict, and otherwise "unclear".
    """
    for label in set(_METHODS) - set(study.methods):
        raise ValueError(f"The claims concern the paper's six methods; the study lacks {label!r}.")
    rows = []
    for words, margin, se in _claims(study, measure):
        if len(margin):
            agree, against = margin > 0, margin < -1.96 * se
            doubt = "fails" if 1 - against.mean() < ALMOST_ALL else "unclear"
            verdict = "holds" if agree.mean() >= ALMOST_ALL else doubt
            rows.append((words, len(margin), agree.sum(), against.sum(), verdict))
    return pd.DataFrame(rows, columns=["claim", "cases", "agree", "contradict", "verdict"])


def tahir_ilyas_verdicts(studies: Mapping[str, Study], measure: str = "mse") -> pd.DataFrame:
    """Each claim's verdict under each reading, from a dict of studies by the readings' names.

    Returns
    -------
    DataFrame
        Claims x readings, as by `tahir_ilyas_claims`. `overall` is "holds" if the claim does under
        every reading, "depends on the reading" if it holds under one and fails under another, and
        "fails under these readings" only if it fails under all. Otherwise it is "holds, or is
        unclear" or "unclear".
    """
    if not isinstance(studies, Mapping) or len(studies) < 2:
        raise ValueError(
            "studies must be a dict with the studies of two or more readings; for a single study "
            "use tahir_ilyas_claims."
        )
    each = {
        name: tahir_ilyas_claims(study, measure).set_index("claim")["verdict"]
        for name, study in studies.items()
    }
    verdicts = pd.concat(each, axis=1, join="inner")
    holds, fails = verdicts == "holds", verdicts == "fails"
    cases = {
        "holds": holds.all(axis=1),
        "fails under these readings": fails.all(axis=1),
        "depends on the reading": holds.any(axis=1) & fails.any(axis=1),
        "holds, or is unclear": holds.any(axis=1),
    }
    overall = np.select(list(cases.values()), list(cases), "unclear")
    return verdicts.assign(overall=overall)


def _claims(study: Study, measure: str) -> Iterator[_Claim]:
    name, factors = measure.upper(), study.design.factors
    for proposed in _PROPOSED:
        for other in _BASELINES:
            gain = study.difference(other, proposed, measure)
            words = f"{proposed.upper()} has a lower {name} than {other.upper()}"
            yield words, gain["difference"].to_numpy(), gain["difference_se"].to_numpy()
    for factor, rising in _RISING.items():
        for method in _METHODS:
            rows = study.table[study.table["method"] == method]
            if (factor, method) == ("p", "pcsvr"):  # the paper's own exception
                words = f"The {name} of PCSVR rises with p when rho = 0.99"
                yield words, *_rise(rows[rows["rho"] == 0.99], factors, factor, measure)
                rows = rows[rows["rho"] != 0.99]
            rise, se = _rise(rows, factors, factor, measure)
            verb, sign = ("rises", 1) if method in rising else ("falls", -1)
            yield f"The {name} of {method.upper()} {verb} with {factor}", sign * rise, se
    reductions = {pair: study.pmse(*pair, measure) for pair in PAIRS}
    for (proposed, other), frame in reductions.items():
        words = f"Outliers raise the {name} of {proposed.upper()} by a smaller factor than"
        yield f"{words} {other.upper()}'s", *_rise(frame, factors, "contamination", "pmse")
    if measure != "mse":
        return
    for proposed, other in PAIRS[:2]:
        words = f"{proposed.upper()} gains more over {other.upper()} as rho grows"
        yield words, *_rise(reductions[proposed, other], factors, "rho", "pmse")
    frame = reductions["pfcrsvr", "pfcsvr"].query(
        "p == 25 and rho == 0.99 and contamination == 0.3"
    )
    frame = frame[frame["n"].isin(_PRINTED_PMSE)]
    if len(frame):
        words = "PFCRSVR cuts PFCSVR's MSE by 90, 99 and 98% in Fig 4d (within 5 points)"
        margin = _SLACK - (frame["pmse"] - frame["n"].map(_PRINTED_PMSE)).abs()
        yield words, margin.to_numpy(), frame["pmse_se"].to_numpy()
        best = pd.concat(reductions.values()).nlargest(1, "pmse")
        words = "The largest cut in MSE against PCSVR, PFCSVR or EQSVR reaches 99%"
        yield words, best["pmse"].to_numpy() - 98.5, best["pmse_se"].to_numpy()


def _rise(frame: pd.DataFrame, factors: list[str], factor: str, column: str) -> tuple[Array, Array]:
    """The change from a factor's lowest level to its highest, whose draws are independent."""
    if frame[factor].nunique() < 2:
        return np.empty(0), np.empty(0)
    low, high = (frame[frame[factor] == level] for level in frame[factor].agg(["min", "max"]))
    both = high.merge(
        low, on=[other for other in factors if other != factor], suffixes=("", "_low")
    )
    se = np.hypot(both[f"{column}_se"], both[f"{column}_se_low"])
    return (both[column] - both[f"{column}_low"]).to_numpy(), se.to_numpy()
