"""What each part of the default fit earns: its errors with that part switched off."""

from contextlib import nullcontext
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks import adaptive_grid as grid
from benchmarks.adaptive_breaking import CASES
from benchmarks.adaptive_real import data_sets, mae
from benchmarks.harness import publish
from robustreg.adaptive import search, steps
from robustreg.adaptive.fitting import fit_rows
from robustreg.data.model import ModelData
from robustreg.robust import constants

SEED = 2032


def _returning(module, name, value):
    return partial(patch.object, module, name, lambda *arguments: value)


def _constants(**values):
    return partial(patch.multiple, constants, **values)


PARTS = {
    "trimmed starts": _returning(search, "trimmed_candidates", []),
    "far rows": _returning(search, "_far_sets", []),
    "credit for far clumps": _constants(FAR_CREDIT=0.0),
    "judging groups again": _constants(CLOSE=-1.0),
    "charges for large shares": _constants(LOOSE_CHARGE=0.0, CROWD_CHARGE=0.0),
    "ridge starts and judging": _constants(AMPLE_ROWS=0),
    "skew and adjoining clumps": _constants(LEAN=np.inf),
    "deep cuts of wide fits": _constants(DEEP_CUT=np.inf),
    "tail weights": _returning(steps, "tail_weights", None),
    "variance function": _returning(search, "suggest_function", None),
    "Hausman's test": _returning(steps, "_hausman", 0.0),
    "sparse prior": _constants(ODDS=(*constants.ODDS[:-1], 1e-300)),
    "easing for few slopes": _constants(FEW_SLOPES=0),
}


def _fit(X, y):
    return fit_rows(ModelData.of(np.ascontiguousarray(X), np.ascontiguousarray(y)))


def suites():
    """For each suite, a function that gives the error in each of its cells."""
    collinear = [draw for _, draw, _ in grid.draws(grid.FRESH[:2], 2, SEED)]
    sparse = [each for _, each in grid.sparse_draws(grid.SPARSE_FRESH[:3], 3, SEED, "normal")]
    rngs = partial(map, np.random.default_rng, range(30))
    awkward, real = [list(map(case, rngs())) for case in CASES.values()], list(data_sets())

    def missed(X, y, truth):
        return ((_fit(X, y).coefficients - truth) ** 2).sum()

    def predict(X, y, new):
        return _fit(X, y).predict(new)

    return {
        "collinear": lambda: np.reshape(
            [missed(d.X, d.y, np.r_[0, d.coef]) for d in collinear], (-1, 2)
        ).mean(axis=1),
        "sparse": lambda: [
            np.mean([grid.excess_error(d, _fit(d.X, d.y).coefficients) for d in cell])
            for cell in sparse
        ],
        "awkward": lambda: [np.mean([missed(*each) for each in cell]) for cell in awkward],
        "real": lambda: [mae(predict, X, y, s, repeats=1) for _, X, y in real for s in (0, 3)],
    }


def ablation():
    each, errors = suites(), {}
    for part, without in {"": nullcontext, **PARTS}.items():
        with without():
            errors[part] = {name: np.array(suite()) for name, suite in each.items()}
    rows = []
    for part in PARTS:
        ratios = {name: errors[part][name] / errors[""][name] for name in each}
        shown = {k: f"{grid.geometric_mean(v):.2f} ({v.max():.1f})" for k, v in ratios.items()}
        rows.append({"without": part} | shown)
    return pd.DataFrame(rows)


if __name__ == "__main__":
    publish("adaptive-ablation", ablation())
