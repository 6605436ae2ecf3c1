"""Compare the methods on two real data sets, rerun the paper's study, and save the results.

Usage: python examples/demo.py [REPLICATIONS [FOLDER]]
"""

import sys
from pathlib import Path

import robustreg as rr

replications = int(sys.argv[1]) if len(sys.argv) > 1 else 100
folder = Path(sys.argv[2] if len(sys.argv) > 2 else "demo-output")
folder.mkdir(parents=True, exist_ok=True)

for name, formula in {"pollution": "MORT ~ .", "longley": "TOTEMP ~ . - YEAR"}.items():
    comparison = rr.compare(formula, getattr(rr.datasets, name)())
    print(comparison, end="\n\n")
    comparison.table.to_csv(folder / f"{name}.csv")
    comparison.plot().savefig(folder / f"{name}.png")

studies = {
    reading: rr.studies.tahir_ilyas(replications, n_jobs=-1, reading=reading)
    for reading in rr.studies.READINGS
}
verdicts = rr.studies.tahir_ilyas_verdicts(studies)
print("The claims of Tahir & Ilyas (2025), under each reading of what the paper leaves open")
print(*(f"{name}: {reading}" for name, reading in rr.studies.READINGS.items()), sep="\n")
print(verdicts.to_string(), end="\n\n")
verdicts.to_csv(folder / "study_verdicts.csv")

study = studies["unscaled"]
rr.studies.tahir_ilyas_claims(study).to_csv(folder / "study_claims.csv", index=False)
study.table.to_csv(folder / "study.csv", index=False)
for measure in ("mse", "mae"):
    (folder / f"study_{measure}.md").write_text(study.to_markdown(measure), encoding="utf-8")
for proposed, tube in [("pcrsvr", "pcsvr"), ("pfcrsvr", "pfcsvr")]:
    for competitor in (tube, "eqsvr"):
        gain = study.pmse(proposed, competitor)
        gain.to_csv(folder / f"pmse_{proposed}_against_{competitor}.csv", index=False)
for name, figure in rr.studies.tahir_ilyas_figures(study).items():
    figure.savefig(folder / f"{name}.png")
study.plot().savefig(folder / "study_mse.png")
print(f"Tables and figures are in {folder}. Those of the study are for the reading 'unscaled'.")
