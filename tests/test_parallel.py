import os
import signal
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import robustreg as rr
from robustreg.parallel import count_workers, run_tasks


def threads(task=None):
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_tasks_get_one_thread_and_the_caller_keeps_its_own():
    with threadpool_limits(2):
        before = threads()
        for seen in run_tasks(threads, range(2)):
            assert seen == {1} and threads() == before
        with joblib.parallel_config(backend="threading"):
            assert list(run_tasks(threads, range(6), 3)) == [{1}] * 6
        assert threads() == before


def test_workers_keep_the_order_get_writable_arrays_and_do_not_nest():
    large = np.zeros(300_000)

    def describe(k):
        return k, large.flags.writeable, count_workers(2), os.getpid()

    found = list(run_tasks(describe, range(5), 2))
    assert [row[:3] for row in found] == [(k, True, 1) for k in range(5)]
    assert os.getpid() not in {row[3] for row in found}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_multiprocessing_backend_gives_the_serial_answer():
    data = rr.datasets.stackloss()
    result, y = rr.fit("stack.loss ~ .", data, "ols"), data.pop("stack.loss")

    def answers(n_jobs):
        study = rr.simulate(
            rr.designs.collinear(), lambda X, y: {"coef": X.T @ y}, 4, n_jobs=n_jobs
        )
        tuned = rr.PCR(n_jobs=n_jobs, cv=3).fit(data, y).cv_results_["score"]
        return np.r_[
            result.bootstrap(40, random_state=0, n_jobs=n_jobs).se, tuned, study.raw["mse"]
        ]

    serial = answers(1)
    with joblib.parallel_config(backend="multiprocessing"):
        assert_array_equal(answers(2), serial)
        assert os.getpid() not in run_tasks(lambda k: os.getpid(), range(40), 2)


BUSY = """
import time
from robustreg.parallel import run_tasks

def work(task):
    print("working", flush=True)
    time.sleep(60)

list(run_tasks(work, range(1), 2))
"""


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("blow", ["SIGTERM", "SIGKILL"])
def test_busy_and_idle_workers_end_with_their_parent(blow):
    with subprocess.Popen(
        [sys.executable, "-c", BUSY],
        cwd=Path(rr.__file__).parents[1],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as parent:
        assert parent.stdout.readline() == b"working\n"
        parent.send_signal(getattr(signal, blow))
        parent.communicate(timeout=50)  # the pipes close when the last descendant has gone
    assert parent.returncode == -getattr(signal, blow)
