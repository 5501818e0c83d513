"""The GPU's jobs, and their data, which is made on the device from fixed seeds."""

from dataclasses import dataclass, replace

import torch

from benchmark import workloads as host

ROWS = 2**20
QUERIES = 10_240
N_ITERATIONS = 20


@dataclass(frozen=True)
class Workload:
    """`k` counts neighbours for "knn" and centres for "lloyd". `group` names a table or a sweep."""

    group: str
    task: str
    shape: tuple[int, int]
    k: int
    data: str = "normal"
    n_queries: int = QUERIES
    dtype: str = "float32"

    @property
    def name(self) -> str:
        size = "{:,} x {}".format(*self.shape)
        notes = [note for note in (self.data, self.dtype) if note not in ("normal", "float32")]
        if self.task == "lloyd":
            return ", ".join([f"Lloyd {size}", *notes, f"{self.k:,} centres"])
        queries = f"{self.n_queries:,} queries" if self.n_queries > 1 else "one query"
        return ", ".join([f"KNN {size}", *notes, queries, f"k={self.k}"])

    @property
    def flops(self) -> int:
        passes = self.n_queries if self.task == "knn" else self.k * N_ITERATIONS
        return 2 * self.shape[0] * self.shape[1] * passes

    def make(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the rows, and the queries or the initial centres."""
        torch.manual_seed(host.SEED)
        X = _ROWS[self.data](self.shape).to(getattr(torch, self.dtype))
        size = self.n_queries if self.task == "knn" else self.k
        if self.task == "knn" and self.data in ("normal", "offset", "outliers"):
            return X, _normal((size, X.shape[1])).to(X.dtype) + 100 * (self.data == "offset")
        drawn = X[torch.randperm(len(X), device="cuda")[:size]]
        return X, drawn + 0.001 * _normal(drawn.shape) if self.task == "knn" else drawn


def _normal(shape: tuple[int, ...]) -> torch.Tensor:
    return torch.randn(shape, device="cuda")


def _repeated(shape: tuple[int, int], n_distinct: int) -> torch.Tensor:
    return _normal((n_distinct, shape[1]))[torch.randint(n_distinct, shape[:1], device="cuda")]


def _with_outliers(shape: tuple[int, int]) -> torch.Tensor:
    X = _normal(shape)
    X[:: shape[0] // 16] *= 1e6
    return X


def _patches(shape: tuple[int, int]) -> torch.Tensor:
    return torch.from_numpy(host.Workload("knn", shape, 1, "patches").make_rows().copy()).cuda()


_ROWS = {
    "normal": _normal,
    "offset": lambda shape: _normal(shape) + 100,
    "patches": _patches,
    "tight blobs": lambda shape: _repeated(shape, 100) + 0.001 * _normal(shape),
    "duplicates": lambda shape: _repeated(shape, 200),
    "outliers": _with_outliers,
}

_KNN = Workload("table", "knn", (ROWS, 128), 10)
_LLOYD = Workload("table", "lloyd", (ROWS, 128), 1024)
_SWEPT_KNN = replace(_KNN, n_queries=4096)
_SWEPT_LLOYD = replace(_LLOYD, shape=(ROWS // 4, 128))

WORKLOADS = (
    _KNN,
    replace(_KNN, data="offset"),
    replace(_KNN, shape=(ROWS, 768), k=100),
    replace(_KNN, shape=(ROWS, 16)),
    replace(_KNN, n_queries=1),
    replace(_KNN, shape=host.PATCHES_SHAPE, data="patches"),
    _LLOYD,
    replace(_LLOYD, shape=(10_000_000, 16), k=128),
    replace(_LLOYD, shape=(ROWS, 768), k=4096),
    *(
        replace(job, group="hard", data=data)
        for job in (_KNN, _LLOYD)
        for data in ("tight blobs", "duplicates", "outliers")
    ),
    replace(_LLOYD, group="hard", shape=host.PATCHES_SHAPE, data="patches"),
    *(replace(job, group="float64", dtype="float64") for job in (_SWEPT_KNN, _SWEPT_LLOYD)),
    *(replace(_SWEPT_KNN, group="k", k=4**i) for i in range(7)),
    *(
        replace(job, group="features", shape=(ROWS // 4, d))
        for job in (_SWEPT_KNN, _SWEPT_LLOYD)
        for d in (2, 3, 8, 17, 64, 200, 512, 1536, 4096)
    ),
    *(
        replace(_SWEPT_KNN, group="queries", shape=(ROWS // 4, 128), n_queries=n)
        for n in (1, 8, 64, 512, 4096, 65_536, 1_000_000)
    ),
    *(replace(_SWEPT_LLOYD, group="centres", k=k) for k in (2, 16, 128, 1024, 8192, 65_536)),
)
