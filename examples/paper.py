"""A whole paper: a new estimator, six competitors, a study, real data, LaTeX tables and figures."""

import sys
from pathlib import Path

import numpy as np

import robustreg as rr


def new_k(canonical):  # the proposal: ridge on an MM fit, with k from the median coefficient
    return canonical.variance / np.median(canonical.coefficients**2)


methods = {"OLS": "ols", "$k_{HKB}$": rr.Ridge(k="hkb"), "Liu": rr.Liu(), "KL": rr.KibriaLukman()}
methods |= {"M": rr.M(), "MM": rr.MM(), "New": rr.Ridge(k=new_k, base="mm")}
draws, out = int(sys.argv[1]) if len(sys.argv) > 1 else 200, Path("paper")
style = {"labels": {"rho": r"$\rho$", "contamination": r"$\varepsilon$"}, "math": True}

design = rr.designs.collinear([30, 100], [4, 8], [0.9, 0.99], [0, 0.1, 0.2], fixed_x=True)
study = rr.simulate(design, methods, draws, checkpoint=out / "run")

tables = [
    study.where(p=p).journal_table("summed_mse", caption=f"MSE, $p={p}$", label=f"tab:{p}", **style)
    for p in (4, 8)
]
study.plot("lines", "summed_mse", **style).savefig(out / "mse.pdf")
study.where(method=["MM", "New"]).plot("pmse", **style).savefig(out / "gain.pdf")

for name, formula in {"Longley": "TOTEMP ~ . - YEAR", "pollution": "MORT ~ ."}.items():
    data = getattr(rr.datasets, name.lower())()
    found = rr.compare(formula, data, methods, n_draws=draws, kind="residual")
    tables.append(found.journal_table(caption=f"The {name} data", label=f"tab:{name}", **style))

(out / "tables.tex").write_text("\n".join(table.to_latex() for table in tables), encoding="utf-8")
print(*tables, sep="\n\n")
