"""One real cluster of two spawned processes, for all these tests."""

import pytest

NO_MONITORING = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
}


@pytest.fixture(scope="package")
def client():
    import dask
    from distributed import Client, LocalCluster

    network = {"host": "127.0.0.1", "dashboard_address": None}
    with (
        dask.config.set(NO_MONITORING),
        LocalCluster(n_workers=2, threads_per_worker=2, memory_limit=0, **network) as cluster,
        Client(cluster) as client,
    ):
        yield client
