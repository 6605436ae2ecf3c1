"""CPU seconds of the public calls under their defaults, from small to large data.

`python -m benchmarks.calls [--write] [--sizes=50x5,5000x50] [--reports]`; the last runs only the
quick table of effects, tables and competitors.
"""

import resource
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import robustreg as rr
from benchmarks.harness import publish
from robustreg.estimators.features import ApproximationWarning
from robustreg.inference.bootstrap import COMPARED_DRAWS, LINEAR_ROWS

GRID = "50x5,50x50,50x2000,5000x5,5000x50,5000x2000,500000x5,500000x50"
SIZES = next((a.split("=")[1] for a in sys.argv if a.startswith("--sizes=")), GRID)
BUDGET = 3.0  # seconds for a cell of repeated fits, beyond which only some of them are run
MOST_COMPARED = 3_000_000  # cells of X; `compare` takes minutes on more
REPORTED = (50, 5), (5000, 50), (500_000, 5)
COMPETITORS = "m", "mm", "lts", "ridge", "lasso", "pls"
FORMULA = "y ~ ."
LINEAR = rr.AdaptiveRegressor, rr.PFC, rr.PCR, rr.PCRSVR, rr.PFCRSVR, rr.SVR, rr.EQSVR, rr.RHNTSVR
CURVED = rr.SVR, rr.LSSVR, rr.RHNTSVR
ESTIMATORS = [each() for each in LINEAR] + [each(kernel="rbf") for each in CURVED]


def draw(n, p):
    """Predictors with correlation 0.5, five of them active, and 10% outliers."""
    rng = np.random.default_rng([2718, n, p])
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    y = X[:, :5] @ [2, -1, 1, 0.25, 0.5] + rng.normal(size=n) + 15 * (rng.random(n) < 0.1)
    return pd.DataFrame(X).add_prefix("x").assign(y=y).round(4)


def shown(seconds):
    return f"{seconds:,.0f}" if seconds >= 10 else f"{seconds:.2g}"


def timed(call):
    """One call, as results keep what they have computed."""
    start = time.process_time()
    value = call()
    return time.process_time() - start, value


def in_part(call, total, each):
    """The time of `call(total)`, from the repeats of about `each` seconds that the budget buys."""
    count = int(np.clip(BUDGET / each, 2, total))
    seconds = timed(lambda: call(count))[0] * total / count
    return shown(seconds) + f" (from {count})" * (count < total)


def bootstrap(result, each):
    """Linearised draws are quicker than the first ones, so there all of them are run."""
    first = COMPARED_DRAWS + 1
    if len(result.data.y) >= LINEAR_ROWS and each < BUDGET and result.bootstrap(first).n_linearised:
        return shown(timed(lambda: result.bootstrap(1000))[0])
    return in_part(result.bootstrap, 1000, each)


def in_new_process(*arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return shown(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def command_line(data):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.csv"
        np.savetxt(path, data, "%.4f", ",", header=",".join(data), comments="")
        return in_new_process("-m", "robustreg", "fit", str(path), FORMULA)


def column(n, p):
    data, design = draw(n, p), rr.designs.collinear(n=n, p=p, contamination=0.1)
    fitting, result = timed(lambda: rr.fit(FORMULA, data))
    cells = {
        "fit": shown(fitting),
        "summary": shown(timed(lambda: str(result.summary()))[0]),
        "predict n rows, with intervals": shown(
            timed(lambda: result.predict(data, "prediction"))[0]
        ),
        "diagnose": shown(timed(lambda: str(rr.diagnose(FORMULA, data)))[0]),
        "bootstrap, 1,000 draws": bootstrap(result, fitting),
        "simulate adaptive, 100 replications": in_part(
            lambda count: rr.simulate(design, ["adaptive"], count), 100, fitting
        ),
        "compare 11 methods": "not run",
        "robustreg fit, CSV file": command_line(data),
    }
    if n * p <= MOST_COMPARED:
        cells["compare 11 methods"] = shown(timed(lambda: rr.compare(FORMULA, data))[0])
    return cells


def reports(n, p):
    """What follows a least squares fit with a factor and an interaction, and the competitors."""
    data = draw(n, p).assign(g=np.array(list("abcd"))[np.arange(n) % 4])
    fitting, result = timed(lambda: rr.fit("y ~ . + g:x0", data, "ols"))
    calls = {
        "its summary": lambda: str(result.summary()),
        "effects": lambda: str(result.effects("x0", by="g")),
        "contrasts": lambda: str(result.contrasts("g")),
        "slopes": lambda: str(result.slopes("x0", by="g")),
        "table of two fits": lambda: str(rr.table([result, result])),
    }
    calls |= {f'fit, "{name}"': partial(rr.fit, FORMULA, data, name) for name in COMPETITORS}
    times = {name: shown(timed(call)[0]) for name, call in calls.items()}
    return {'fit, "ols" with a factor': shown(fitting), **times}


def estimators(n, p):
    X = draw(n, p)
    y = X.pop("y")
    with warnings.catch_warnings(action="ignore", category=ApproximationWarning):
        return {repr(each): shown(timed(partial(each.fit, X, y))[0]) for each in ESTIMATORS}


def warm_up():
    """Load every module and compiled loop, which a process does once."""
    for n, p in (60, 5), (30, 60), (6000, 5):
        data = draw(n, p)
        rr.fit(FORMULA, data).predict(data, "prediction")
        rr.compare(FORMULA, data, n_draws=2)
        rr.diagnose(FORMULA, data)
        estimators(n, p)
        rr.simulate(rr.designs.collinear(n=n, p=p), ["adaptive"], 2)


def publish_reports():
    with threadpool_limits(1):
        reports(6000, 5), reports(60, 5)  # loads every module and compiled loop
        table = pd.DataFrame({f"{n:,} × {p:,}": reports(n, p) for n, p in REPORTED})
    publish("calls-reports", table.rename_axis("CPU seconds at n × p").reset_index())


def main():
    sizes = [tuple(map(int, size.split("x"))) for size in SIZES.split(",")]
    with threadpool_limits(1):
        warm_up()
        table = pd.DataFrame({f"{n:,} × {p:,}": column(n, p) for n, p in sizes})
        fits = pd.DataFrame({f"{n:,} × {p:,}": estimators(n, p) for n, p in sizes})
    starts = {
        "import robustreg": ("-c", "import robustreg"),
        "robustreg --help": ("-m", "robustreg", "--help"),
    }
    for name, arguments in starts.items():
        table.loc[name] = in_new_process(*arguments)
    for name, each in ("calls", table), ("calls-estimators", fits):
        publish(name, each.rename_axis("CPU seconds at n × p").reset_index())


if __name__ == "__main__":
    publish_reports()
    if "--reports" not in sys.argv:
        main()
