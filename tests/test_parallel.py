import os

import joblib
import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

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
