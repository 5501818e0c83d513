"""K-means as it is used, on a CPU, beside the peers. Fails if we give a wrong answer."""

from functools import partial

from benchmark import cpu, datasets
from benchmark.real import Loaded
from benchmark.workloads import Workload


def workloads() -> list[Workload]:
    embeddings = partial(Loaded, title="embeddings", load=datasets.embeddings)
    fashion = partial(Loaded, title="Fashion", load=datasets.fashion)
    return [
        fashion("lloyd", (60_000, 784), 256, label="Fashion-MNIST, 256 centres"),
        embeddings("lloyd", (60_000, 384), 1024, label="Embeddings, 1,024 centres"),
        embeddings("codebooks", (20_000, 384), 256, label="Embeddings, 48 codebooks"),
        embeddings("minibatch", (60_000, 384), 100, n_iterations=5, label="Embeddings, mini-batch"),
        Workload("tiny", (200, 5), 8),
    ]


if __name__ == "__main__":
    cpu.main(workloads(), "python -m benchmark.kmeans", __doc__, "cpu-kmeans.json")
