"""A brief run of the fuzzer, and proof that it notices wrong answers."""

from dataclasses import replace

import pytest

from sklearn_gpu import KMeans, NearestNeighbors
from tests.fuzz.cases import draw
from tests.fuzz.checks import run


@pytest.mark.parametrize("seed", range(24))
def test_case(seed):
    if not run(draw(seed)):
        pytest.skip("its memory limit is too small")


def benign(job, metric):
    sizes = {"n_rows": 300, "n_queries": 9, "n_features": 5, "k": 4, "memory_limit": "auto"}
    plain = {"data": ("gaussian",), "layouts": ("plain",) * 2, "dtypes": ("float64",) * 2}
    return replace(draw(0), job=job, metric=metric, has_float64=True, **sizes, **plain)


def skip_the_nearest(stock):
    return lambda model, X: tuple(part[:, 1:] for part in stock(model, X, model.n_neighbors + 1))


def lose_a_row(stock):
    return lambda *given, **options: [[v[1:] for v in part] for part in stock(*given, **options)]


def nudge_the_centres(stock):
    def fit(model, *given, **options):
        stock(model, *given, **options).cluster_centers_ *= 1 + 1e-12

    return fit


@pytest.mark.parametrize(
    ("job", "metric", "cls", "method", "spoil"),
    [
        ("nearest", "euclidean", NearestNeighbors, "kneighbors", skip_the_nearest),
        ("others", "cosine", NearestNeighbors, "kneighbors", skip_the_nearest),
        ("radius", "manhattan", NearestNeighbors, "radius_neighbors", lose_a_row),
        ("kmeans", "euclidean", KMeans, "fit", nudge_the_centres),
    ],
)
def test_a_wrong_answer_is_noticed(monkeypatch, job, metric, cls, method, spoil):
    assert run(benign(job, metric))
    monkeypatch.setattr(cls, method, spoil(getattr(cls, method)))
    with pytest.raises(AssertionError):
        run(benign(job, metric))
