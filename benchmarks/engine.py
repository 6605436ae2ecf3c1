"""What `simulate` costs beyond the fits: its overhead, its use of two workers, and its memory."""

import tempfile
import time
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import robustreg as rr
from benchmarks.harness import peak_bytes, publish, verdict
from robustreg.data.model import ModelData
from robustreg.simulation.study import Study

REPLICATIONS = 100


def study_with_tables(replications: int, **options: Any) -> Study:
    study = rr.studies.tahir_ilyas(replications, **options)
    assert study.table["failures"].sum() == 0
    return study


def cpu_of(call: Any, *arguments: Any, **options: Any) -> tuple[Any, float]:
    start = time.process_time()
    return call(*arguments, **options), time.process_time() - start


def bare_loop(scenario: dict[str, Any]) -> tuple[float, float]:
    """CPU seconds for the draws and for the fits of one scenario, with nothing measured or kept."""
    source = rr.studies.tahir_ilyas_design(**scenario).source(scenario, 0)
    fitters = [model.fitter() for model in rr.studies.tahir_ilyas_methods(scenario["p"]).values()]
    drawing, fitting = 0.0, 0.0
    for replication in range(REPLICATIONS):
        start = time.process_time()
        draw = source.draw(replication)
        data = ModelData.of(draw.X, draw.y)
        drawn = time.process_time()
        for fitter in fitters:
            fitter(data)
        drawing, fitting = drawing + drawn - start, fitting + time.process_time() - drawn
    return drawing, fitting


def overhead() -> pd.DataFrame:
    """The bare loop and the engine take turns on twelfths of the study, so drift affects both."""
    totals = np.zeros(4)
    design = rr.studies.tahir_ilyas_design()
    for n, p in dict.fromkeys((s["n"], s["p"]) for s in design.scenarios):
        totals[:2] += np.sum(
            [bare_loop(design.scenarios[k]) for k in design.find({"n": n, "p": p})], 0
        )
        totals[2] += cpu_of(study_with_tables, REPLICATIONS, n=n, p=p)[1]
        with tempfile.TemporaryDirectory() as folder:
            totals[3] += cpu_of(study_with_tables, REPLICATIONS, n=n, p=p, checkpoint=folder)[1]
    drawing, fitting, *whole = totals
    shares = [100 * (total - drawing - fitting) / fitting for total in whole]
    return pd.DataFrame(
        {
            "run": ["in memory", "with a checkpoint"],
            "draws (s)": drawing,
            "fits (s)": fitting,
            "simulate (s)": whole,
            "engine (% of fits)": shares,
            "target": "< 10",
            "verdict": [verdict(share < 10) for share in shares],
        }
    )


def workers() -> pd.DataFrame:
    """Wall time. The first parallel call also starts the workers, which later calls reuse."""
    seconds = []
    for n_jobs in (1, 2, 2):
        start = time.perf_counter()
        study_with_tables(REPLICATIONS, n_jobs=n_jobs)
        seconds.append(time.perf_counter() - start)
    gains = [seconds[0] / each for each in seconds[1:]]
    return pd.DataFrame(
        {
            "two workers": ["started by the call", "already running"],
            "one worker (s)": seconds[0],
            "two workers (s)": seconds[1:],
            "speed-up": gains,
            "target": ">= 1.7",
            "verdict": [verdict(gain >= 1.7) for gain in gains],
        }
    )


def memory() -> pd.DataFrame:
    """Peak memory on two scenarios with n = 500 and p = 25, where one data set takes 100 kB."""
    rows: list[dict[str, Any]] = []
    for replications in (100, 1000):
        levels = {"n": 500, "p": 25, "rho": 0.9, "contamination": [0, 0.3]}
        peak = peak_bytes(partial(study_with_tables, replications, **levels))
        count = 12 * replications
        rows.append(
            {
                "replications": replications,
                "rows": count,
                "peak (MB)": peak / 1e6,
                "bytes per row": round(peak / count),
                "target": "no more per row" if rows else "",
                "verdict": verdict(peak / count <= rows[0]["bytes per row"]) if rows else "",
            }
        )
    return pd.DataFrame(rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        study_with_tables(1)  # loads the compiled code
        publish("engine-overhead", overhead())
        publish("engine-memory", memory())
    publish("engine-workers", workers())
