"""Two Dask worker processes on the loopback interface."""

import os

import joblib
import pytest
import threadpoolctl
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import robustreg as rr
from robustreg.parallel import run_tasks

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        local_directory=str(tmp_path_factory.mktemp("dask")),
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


def on_cluster(client, call):
    """The result of the call, which must have given the workers something to do."""
    with (
        distributed.get_task_stream(client) as stream,
        joblib.parallel_config("dask", client=client),
    ):
        result = call()
    assert stream.data
    return result


def test_workers_use_one_blas_thread(client):
    def widen():
        threadpoolctl.threadpool_limits(2)

    def threads(task):
        return os.getpid(), {
            pool["num_threads"]
            for pool in threadpoolctl.threadpool_info()
            if pool["user_api"] == "blas"
        }

    for worker in client.nthreads():
        client.submit(widen, workers=[worker], pure=False).result()
    for process, counts in on_cluster(client, lambda: list(run_tasks(threads, range(4)))):
        assert process != os.getpid() and counts == {1}


def test_bootstrap_and_tuning_give_the_serial_answer(client):
    data = rr.datasets.stackloss()
    result = rr.fit("stack.loss ~ .", data, method="ols")
    remote = on_cluster(client, lambda: result.bootstrap(200, random_state=0, n_jobs=-1))
    assert_array_equal(remote.se, result.bootstrap(200, random_state=0).se)
    y = data.pop("stack.loss")
    tuned = on_cluster(client, lambda: rr.SVR(n_jobs=-1).fit(data, y))
    assert_array_equal(tuned.cv_results_["score"], rr.SVR().fit(data, y).cv_results_["score"])


def test_a_study_survives_the_death_of_a_worker(client, tmp_path):
    design, marker, parent = rr.designs.collinear([20, 30], 3), tmp_path / "died", os.getpid()
    fatal = design.draw(5, n=30).y[0]

    def marginal(X, y):
        if y[0] == fatal and os.getpid() != parent and not marker.exists():
            marker.touch()
            os._exit(1)
        return {"coef": X.T @ y / len(y)}

    def run(**options):
        return rr.simulate(design, [marginal, "ols"], 12, **options).raw.drop(columns="time")

    remote = on_cluster(client, lambda: run(checkpoint=tmp_path / "run"))
    assert marker.exists()
    assert_frame_equal(remote, run(), check_exact=True)
