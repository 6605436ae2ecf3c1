"""What verifying a checkpoint by replay costs, beside computing the study."""

import tempfile
import time
from functools import partial

import pandas as pd
from threadpoolctl import threadpool_limits

import robustreg as rr
from benchmarks.harness import publish


def costs() -> pd.DataFrame:
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        run = partial(rr.studies.tahir_ilyas, checkpoint=folder)
        steps = {
            "compute and store": run,
            "the same call again, with its replay": run,
            "load_study": partial(rr.load_study, folder),
            "redo one method of six": partial(run, redo=["pcrsvr"]),
        }
        for name, step in steps.items():
            start = time.process_time()
            assert len(step().raw) == 86_400
            seconds[name] = time.process_time() - start
    return pd.DataFrame({"call": list(seconds), "CPU (s)": list(seconds.values())})


if __name__ == "__main__":
    with threadpool_limits(1):
        rr.studies.tahir_ilyas(1)  # loads the compiled code
        publish("checkpoint-costs", costs())
