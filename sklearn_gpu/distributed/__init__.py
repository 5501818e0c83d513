"""K-means and nearest neighbours on a Dask cluster, with the bits that one device gives.

The chunks that a worker holds are joined into a *shard*, which keeps what its device needs between
tasks. That is only a cache: each task's result follows from its arguments and the shard's rows. So
when a worker dies, Dask rebuilds its shard elsewhere and runs the task again, and nothing changes.

- ``workers``: a worker's device, and the thread that drives it.
- ``scheduling``, ``pinning``: starting tasks, and keeping them beside their rows.
- ``arrays``, ``shards``: input and results, and the rows on the workers.
- ``totals``, ``shard_clustering``, ``lloyd``, ``seeding``, ``search``: the algorithms.
- ``kmeans``, ``neighbors``: the estimators.
"""

from importlib.util import find_spec

if not (find_spec("dask") and find_spec("distributed")):
    raise ModuleNotFoundError(
        "sklearn_gpu.distributed needs Dask: pip install 'dask[array]' distributed", name="dask"
    )

from .kmeans import KMeans
from .neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

__all__ = ["KMeans", "KNeighborsClassifier", "KNeighborsRegressor", "NearestNeighbors"]
