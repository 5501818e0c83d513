"""Search on real and untidy data, on a CPU, beside the peers. Fails if we give a wrong answer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmark import cpu, datasets
from benchmark.untidy import CHANGES, untidy_rows
from benchmark.workloads import PATCHES_SHAPE, Workload


@dataclass(frozen=True, kw_only=True)
class Loaded(Workload):
    """Rows that are loaded. A search's queries follow the fitted ones, or else are those."""

    load: Callable[[], np.ndarray]
    holds_out: bool = True

    @property
    def name(self) -> str:
        if self.task != "knn":
            return super().name
        queries = f"{self.n_queries:,} queries" if self.holds_out else "all rows"
        return "KNN {}, {:,} x {}, {}, k={}".format(self.title, *self.shape, queries, self.k)

    def make_rows(self) -> np.ndarray:
        return self.load()[: self.shape[0]].copy()

    def make_queries(self, X: np.ndarray) -> np.ndarray:
        return self.load()[len(X) : len(X) + self.n_queries].copy() if self.holds_out else X


def search(
    title: str,
    load: Callable[[], np.ndarray],
    shape: tuple[int, int],
    n_queries: int | None,
    target_ratio: float,
    k: int = 10,
    metric: str = "euclidean",
) -> Loaded:
    sizes = {"n_queries": n_queries or shape[0], "holds_out": n_queries is not None}
    return Loaded("knn", shape, k, target_ratio, metric=metric, title=title, load=load, **sizes)


def by_cpu(plain: float, vnni: float, amx: float) -> float:
    """Return the ratio for this CPU's instructions."""
    with open("/proc/cpuinfo") as lines:
        words = lines.read().split()
    is_amd_with_vnni = "AuthenticAMD" in words and "avx512_vnni" in words
    return amx if "amx_int8" in words else vnni if is_amd_with_vnni else plain


def workloads() -> list[Workload]:
    embeddings = partial(search, "embeddings", datasets.embeddings, (60_000, 384), metric="cosine")
    table_shape = datasets.N_FLIGHTS, 27
    return [
        search("Fashion", datasets.fashion, (60_000, 784), 10_000, by_cpu(6, 10, 10)),
        Workload("knn", PATCHES_SHAPE, 10, by_cpu(8, 12, 12), data="patches", n_queries=5000),
        embeddings(10_000, by_cpu(3.5, 7, 10)),
        embeddings(None, by_cpu(5, 10, 12), k=15),
        search("flights", datasets.flights, table_shape, None, 3),
        search("standardised flights", datasets.standardised_flights, table_shape, None, 6),
        Workload("knn", (200_000, 128), 10, by_cpu(3, 4, 6), n_queries=4800),
        *(
            search(name, partial(untidy_rows, name, (102_000, 100)), (100_000, 100), 2000, 1.5)
            for name in CHANGES
        ),
        Workload("knn", (1023, 784), 10, 1.5, n_queries=2000),
        Workload("knn", (5000, 100), 700, 1.5, n_queries=2000),
    ]


if __name__ == "__main__":
    cpu.main(workloads(), "python -m benchmark.real", __doc__)
