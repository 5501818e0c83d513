"""Which kernels do the work."""

import numpy as np
import pytest

from sklearn_gpu import KMeans, NearestNeighbors, Tensor, config_context
from sklearn_gpu.kernels import make_pairwise_distance_kernel, make_topk_kernel
from sklearn_gpu.kernels.basic.pairwise import make_measuring_kernel
from tests import reference
from tests.tools import assert_equal, cpu_only, launches, random, variant

pytestmark = pytest.mark.usefixtures("in_turn")

X = random((3000, 5), "f8")


def programs(job):
    with launches() as seen:
        job()
    return {name: program for name, _, program in seen}


def public_programs(k, metric="sqeuclidean"):
    x, y = Tensor.from_numpy(X[:4]), Tensor.from_numpy(X)
    pairwise = make_pairwise_distance_kernel(x.shape, y.shape, "f8", metric)
    topk = make_topk_kernel((4, len(X)), "f8", k)
    return programs(lambda: topk(pairwise(x, y)))


@pytest.mark.parametrize(
    ("case", "k", "screens", "is_direct"),
    # Among duplicates, a smaller k would stop at a CPU's rough distances.
    [("plain", 5, True, False), ("large k", 900, False, True), ("duplicates", 90, True, True)],
)
def test_search_ends_in_the_public_closures(
    every_form, set_slice_bytes, case, k, screens, is_direct
):
    set_slice_bytes(2**20)  # This also empties the caches.
    rows = np.repeat(X[:1], len(X), axis=0) if case == "duplicates" else X
    model, found = NearestNeighbors(n_neighbors=k, algorithm="brute").fit(rows), []
    ran = programs(lambda: found.extend(model.kneighbors(X[:100])))
    assert_equal(tuple(found), reference.nearest(X[:100], rows, k))
    assert (any(name.startswith("screen") for name in ran), "pairwise" in ran) == (
        screens,
        is_direct,
    )
    for factory in (make_measuring_kernel, make_topk_kernel):
        assert factory.cache_info().currsize == is_direct
    if is_direct:
        assert public_programs(k).items() <= ran.items()


def test_transform_is_the_public_pairwise_closure(every_form):
    model = KMeans(3, max_iter=1).fit(X)
    make_pairwise_distance_kernel.cache_clear()
    ran = programs(lambda: model.transform(X))
    assert ran["pairwise"] is public_programs(1, "euclidean")["pairwise"]
    assert make_pairwise_distance_kernel.cache_info().currsize == 2


@cpu_only
@pytest.mark.parametrize(("k", "kernel"), [(5, "screen"), (30000, "pairwise")])
def test_one_query_has_work_for_every_core(k, kernel):
    rows = random((100_000, 3), "f8")
    with config_context(device=variant(compute_units=64)), launches() as seen:
        NearestNeighbors(n_neighbors=k).fit(rows).kneighbors(rows[:1])
    assert [n_groups for name, n_groups, _ in seen if name == kernel][-1] >= 64
