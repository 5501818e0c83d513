"""K-means as it is used, on a CPU, beside the peers. Fails if we give a wrong answer."""

from functools import partial

from benchmark import cpu, datasets
from benchmark.real import Loaded, by_cpu
from benchmark.workloads import Workload


def workloads() -> list[Workload]:
    embeddings = partial(Loaded, title="embeddings", load=datasets.embeddings)
    return [
        Loaded(
            "lloyd", (60_000, 784), 256, by_cpu(4, 7, 7), title="Fashion", load=datasets.fashion
        ),
        embeddings("lloyd", (60_000, 384), 1024, by_cpu(4, 7, 10)),
        embeddings("codebooks", (20_000, 384), 256, 3),
        embeddings("minibatch", (60_000, 384), 100, 2, n_iterations=5),
        Workload("tiny", (200, 5), 8, 0.7),
    ]


if __name__ == "__main__":
    cpu.main(workloads(), "python -m benchmark.kmeans", __doc__)
