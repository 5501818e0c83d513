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
    label: str = "",
    k: int = 10,
    metric: str = "euclidean",
) -> Loaded:
    sizes = {"n_queries": n_queries or shape[0], "holds_out": n_queries is not None}
    return Loaded("knn", shape, k, metric=metric, title=title, label=label, load=load, **sizes)


def workloads() -> list[Workload]:
    embeddings = partial(search, "embeddings", datasets.embeddings, (60_000, 384), metric="cosine")
    flights = partial(search, shape=(datasets.N_FLIGHTS, 27), n_queries=None)
    return [
        search("Fashion", datasets.fashion, (60_000, 784), 10_000, "Fashion-MNIST"),
        Workload("knn", PATCHES_SHAPE, 10, "patches", n_queries=5000, label="Photo patches"),
        embeddings(10_000, "Embeddings"),
        embeddings(None, "Embeddings, all rows", k=15),
        flights("flights", datasets.flights, label="Flights, all rows"),
        flights("standardised flights", datasets.standardised_flights, label="Flights, scaled"),
        Workload("knn", (200_000, 128), 10, n_queries=4800),
        *(
            search(name, partial(untidy_rows, name, (102_000, 100)), (100_000, 100), 2000)
            for name in CHANGES
        ),
        Workload("knn", (1023, 784), 10, n_queries=2000),
        Workload("knn", (5000, 100), 700, n_queries=2000),
    ]


if __name__ == "__main__":
    cpu.main(workloads(), "python -m benchmark.real", __doc__, "cpu-search.json")
