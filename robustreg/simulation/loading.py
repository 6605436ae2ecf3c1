"""Opening a stored study without the code that made it."""

import os
from typing import Any, NoReturn

from robustreg.simulation.checkpoint import Checkpoint, replaced_label, stored_level
from robustreg.simulation.designs.base import Design
from robustreg.simulation.rows import arrange
from robustreg.simulation.study import Study


def load_study(folder: str | os.PathLike[str], *, replaced: bool = False) -> Study:
    """Every row of a checkpoint, as it was stored. No code is run and nothing is written.

    The study may be unfinished, or still running: `table` then counts each cell's `replications`.
    Whether today's code gives these rows is checked only by `simulate`.

    Parameters
    ----------
    folder : path
        A `checkpoint` of `simulate`, from this release or an earlier one.
    replaced : bool
        Also show the rows that `redo=` replaced, under labels such as "mine (before redo 1)".

    Returns
    -------
    Study
        With all its tables and plots. `draw` needs the generator, and is not available.
    """
    store = Checkpoint(folder)
    if not store.folder.exists():
        raise FileNotFoundError(f"There is no folder {store.folder}.")
    manifest = store.stored() or {"scenarios": {}, "editions": {}}
    scenarios, editions = manifest["scenarios"], manifest["editions"]
    labels = list(dict.fromkeys(label for s in scenarios.values() for label in s["methods"]))
    if replaced:
        labels += [replaced_label(m, k) for m in labels for k in range(editions.get(m, 0))]
    rows = [arrange(store.load(key, editions, replaced), labels) for key in scenarios]
    if not any(len(part["method"]) for part in rows):
        raise store.refusal("holds no rows yet", "run the study first")
    design = Design(_no_generator, [scenario["levels"] for scenario in scenarios.values()])
    return Study(design, labels, rows, manifest["random_state"], stored_level(manifest))


def _no_generator(rng: Any, /, **levels: Any) -> NoReturn:
    raise ValueError(
        "A loaded study has no generator. Call design.draw(replication, random_state, ...) on the "
        "design that made it."
    )
