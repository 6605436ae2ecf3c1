"""The cases on which PFC is compared with R's ldr, and ldr's recorded answers to them.

With ldr installed, `python -m tests.reduction.ldr_reference` records the answers again.
"""

import functools
import json
from pathlib import Path

import numpy as np

import r_bridge
import robustreg as rr

FILE = Path(__file__).with_name("ldr_reference.json")
BASES = [
    *(("poly", degree, 1) for degree in (1, 2, 3)),
    ("categ", 1, 1),
    ("fourier", 2, 1),
    *(("pdisc", *shape) for shape in ((0, 4), (1, 2), (1, 3), (2, 3), (3, 2))),
    *(("pcont", *shape) for shape in ((1, 3), (2, 2))),
]
CASES = {
    f"{data} {structure} {basis} {degree} {n_slices}": (data, structure, basis, degree, n_slices)
    for data, bases in {"curved": BASES, "pollution": BASES[1::3], "wide": BASES[1:2]}.items()
    for structure in ("iso", "aniso", "unstr")
    for basis, degree, n_slices in bases
    if (data, structure) != ("wide", "unstr")
}


def load(data, basis):
    if data == "pollution":
        frame = rr.datasets.pollution()
        X, y = frame.drop(columns="MORT").to_numpy(), (frame["MORT"].to_numpy() - 940) / 60
    else:
        random = np.random.RandomState(5)  # a stream that numpy promises never to change
        n, p = {"curved": (82, 6), "wide": (20, 30)}[data]
        y = random.normal(size=n)
        noise = random.normal(size=(n, p)) * random.uniform(0.5, 2, p) + random.normal(size=(n, 1))
        X = 3 + np.c_[y, np.abs(y)] @ random.normal(size=(2, p)) + noise
    return X, np.round(y.clip(-2, 2)) if basis == "categ" else y


def ldr_basis(y, basis, degree, n_slices):
    """ldr's own basis where it is right. Its Fourier basis is right once y lies in [0, 1/2]."""
    if basis == "fourier":
        y = (y - y.min()) / np.ptp(y) / 2
    if basis != "pcont":
        return r_bridge.bf(y, basis, degree, n_slices)
    # ldr's continuous basis jumps, so give it truncated powers with knots at its own slices.
    members = r_bridge.bf(y, "pdisc", 0, n_slices) > 0
    knots = [y.min(), *(y[y > y[rows].max()].min() for rows in members.T)]
    return np.array([(y - k).clip(0) ** j for k in knots for j in range(1, degree + 1)]).T


def run_ldr(case):
    data, structure, *basis = CASES[case]
    X, y = load(data, basis[0])
    options = {"structure": structure, "basis": ldr_basis(y, *basis)}
    fit = r_bridge.pfc(X, y, 2, **options, eps_aniso=1e-9, all_dimensions=True)
    screened = r_bridge.screen(X, y, basis=options["basis"])
    return {
        "components": fit.components.tolist(),
        "default_components": r_bridge.pfc(X, y, 1, **options).components.tolist(),
        "eigenvalues": fit.eigenvalues.tolist(),
        "covariance_row": fit.covariance[0].tolist(),
        "loglik": fit.dimensions["loglik"].tolist(),
        "n_parameters": fit.dimensions["n_parameters"].tolist(),
        "screening_F": screened["F"].sort_index().tolist(),
    }


@functools.cache
def recorded():
    return json.loads(FILE.read_text(encoding="utf-8"))


if __name__ == "__main__":
    answers = {"versions": r_bridge.versions()} | {case: run_ldr(case) for case in CASES}
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in answers.items())
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
