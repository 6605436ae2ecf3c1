"""Rerun the study of Tahir & Ilyas (2025), and write its tables and figures to a folder.

Usage: python examples/tahir_ilyas.py [REPLICATIONS [READING]]. Stop it at any time; it resumes.
"""

import sys
from pathlib import Path

import robustreg as rr

replications = int(sys.argv[1]) if len(sys.argv) > 1 else 100
reading = sys.argv[2] if len(sys.argv) > 2 else "unscaled"
folder = Path("tahir-ilyas-output") / reading

study = rr.studies.tahir_ilyas(replications, n_jobs=-1, checkpoint=folder / "run", reading=reading)

print(f"The paper's claims under the reading {reading!r}; others give other verdicts")
print(rr.studies.tahir_ilyas_claims(study).to_string(index=False))
study.table.to_csv(folder / "table.csv", index=False)
(folder / "mse.tex").write_text(
    study.where(p=5, rho=0.8).journal_table().to_latex(), encoding="utf-8"
)
for name, figure in rr.studies.tahir_ilyas_figures(study).items():
    figure.savefig(folder / f"{name}.png")
print(f"Tables and figures are in {folder}.")
