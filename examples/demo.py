"""Plant errors in real data and fit them; then rerun a published study. Results go to a folder.

Usage: python examples/demo.py [REPLICATIONS [FOLDER]]
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes

import robustreg as rr

MEASURED = ["bmi", "bp", "s1", "s2", "s3", "s5"]

replications = int(sys.argv[1]) if len(sys.argv) > 1 else 100
folder = Path(sys.argv[2] if len(sys.argv) > 2 else "demo-output")
folder.mkdir(parents=True, exist_ok=True)
warnings.filterwarnings("ignore", "Repaired .* new rows")  # expected: we plant them

patients = load_diabetes(as_frame=True, scaled=False).frame
recorded, held_out = patients[:342], patients[342:]
rng = np.random.default_rng(0)


def slip(data, rows):
    """A copy with one predictor of each of these rows ten times too large, and those cells."""
    data, cells = data.copy(), [(row, rng.choice(MEASURED)) for row in rows]
    for cell in cells:
        data.loc[cell] *= 10
    return data, set(cells)


def rmse(method, data, new):
    predicted = rr.fit("target ~ .", data, method).predict(new)
    return np.sqrt(np.mean((predicted - new["target"]) ** 2))


bad_rows, with_bad_cells = np.split(rng.choice(recorded.index, 24, replace=False), 2)
spoilt, planted = slip(recorded, with_bad_cells)
spoilt.loc[bad_rows, "target"] *= 10
spoilt_new, _ = slip(held_out, rng.choice(held_out.index, 3, replace=False))

methods = {"least squares": "ols", "ridge": "ridge", "MM, as lmrob": "mm", "default": "adaptive"}
states = {
    "no slips": (recorded, held_out),
    "with the slips": (spoilt, held_out),
    "and 3 in the new rows": (spoilt, spoilt_new),
}
errors = {
    state: {name: rmse(method, *data) for name, method in methods.items()}
    for state, data in states.items()
}
result = rr.fit("target ~ .", spoilt)
mended = result.cells.set_index(["row", "column"])[["recorded", "expected"]]
mended["true"] = recorded.stack()
rows, cells, wrong = set(result.outliers), set(mended.index), set(bad_rows)
(folder / "diabetes.html").write_text(result.summary().to_html(), encoding="utf-8")
result.plot(["outliers", "cells"]).savefig(folder / "diabetes.png")

print(
    f"""The diabetes data of Efron et al. (2004): 342 patients, ten collinear predictors.
We slip the decimal point in 12 responses and in 12 cells of the predictors.

RMSE on 100 new patients
{pd.DataFrame(errors).round(1)}

rr.fit("target ~ .", spoilt), with nothing tuned,
  flags {len(rows & wrong)} of the 12 bad responses, and {len(rows - wrong)} other rows;
  repairs {len(cells & planted)} of the 12 bad cells, and {len(cells - planted)} others:
{mended.head().round(1).reset_index().to_string(index=False)}

Now the study of Tahir & Ilyas (2025), under each reading of what the paper leaves open.""",
    flush=True,
)

studies = {
    reading: rr.studies.tahir_ilyas(replications, n_jobs=-1, reading=reading)
    for reading in rr.studies.READINGS
}
verdicts = rr.studies.tahir_ilyas_verdicts(studies)
verdicts.to_csv(folder / "study_verdicts.csv")
pd.Series(rr.studies.READINGS, name="meaning").to_csv(folder / "study_readings.csv")
print(verdicts["overall"].value_counts().rename_axis("The paper's claims").to_string())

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
print(f"\n{folder}/study_verdicts.csv has each claim under each reading.")
print("The study's other tables and figures there are for the reading 'unscaled'.")
