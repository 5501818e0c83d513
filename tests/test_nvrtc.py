"""Every source that a GPU runs compiles as CUDA, which needs no GPU; and the cache of cubins."""

import dataclasses
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import sklearn_gpu
from sklearn_gpu import KMeans, NearestNeighbors, Tensor, kernels, pairwise_distances_argmin_min
from sklearn_gpu.algorithms.plan import PLANNER
from sklearn_gpu.algorithms.search import Index, find_neighbours, find_within
from sklearn_gpu.kernels import sources
from sklearn_gpu.kernels.basic.metrics import FORMULAS, Metric
from sklearn_gpu.kernels.batch.stages import stage_program, wide_program
from sklearn_gpu.kernels.budget import Budget
from sklearn_gpu.kernels.codecs import ISLANDS
from sklearn_gpu.kernels.islands.blocks import block_encoder, packing_program
from sklearn_gpu.kernels.islands.labelling import label_program
from sklearn_gpu.kernels.islands.nearest import make_block_search_kernel
from sklearn_gpu.kernels.islands.within import make_block_radius_kernel
from sklearn_gpu.kernels.kmeans.assign import make_assign_kernel
from sklearn_gpu.kernels.kmeans.assign_tensor import deciding_program
from sklearn_gpu.kernels.kmeans.row_bounds import bounds_program
from sklearn_gpu.kernels.kmeans.seeding import make_seeding_kernels
from sklearn_gpu.kernels.screen.pack import pack_program
from sklearn_gpu.kernels.screen.screens import screen_for
from sklearn_gpu.kernels.search.equal import are_equal
from sklearn_gpu.kernels.search.mutual import band_screening
from sklearn_gpu.kernels.search.screened import make_screened_search_kernel
from sklearn_gpu.runtime import CompileError, program, resolve_device
from sklearn_gpu.runtime.backends import cuda_compiler
from sklearn_gpu.runtime.narrow import NARROW_ROWS
from tests.narrow import untidy
from tests.plans import (
    IN_TURN,
    PRUNED,
    forcing,
    on_blocks,
    planned,
    searching_with,
)

KERNEL = "kernel void fill(global float* x) { x[get_global_id(0)] = 1; }"


def use_every_portable_kernel():
    X = np.random.default_rng(0).standard_normal((1100, 3))
    for rows in (X.astype(np.float32), Tensor.from_numpy((100 * X).astype(np.int32))):
        NearestNeighbors().fit(rows).kneighbors(X[:2])
        KMeans(3, max_iter=1).fit(rows).transform(X[:2])
    planned(KMeans, on_blocks(ISLANDS))(3, max_iter=1).fit(X)
    planned(KMeans, IN_TURN)(3, init=X[[0, 0, 1]], max_iter=1).fit(X)  # A cluster is empty.
    sklearn_gpu.SphericalKMeans(3, max_iter=1).fit(X)
    KMeans(3, init="k-means||", max_iter=1).fit(X)
    sklearn_gpu.MiniBatchKMeans(3, max_iter=1).fit(X)
    for cls in (KMeans, sklearn_gpu.SphericalKMeans):
        cls(3, max_iter=1).fit(sparse.csr_array(np.eye(9, 30_000)))
    planned(KMeans, PRUNED)(3, max_iter=1).fit(X.astype(np.float32))
    planned(NearestNeighbors, forcing("nearest", route="mutual"))().fit(X).kneighbors()
    NearestNeighbors(metric="correlation").fit(X).radius_neighbors(X[:2])
    for metric in ("euclidean", "cosine", "manhattan", "inner_product"):
        NearestNeighbors(metric=metric).fit(sparse.eye(999, format="csr"))
    sklearn_gpu.pairwise_distances(sparse.eye(3, 999, format="csr"), metric="cosine")
    tree = NearestNeighbors(algorithm="kd_tree").fit(X)
    tree.kneighbors(X[:2])
    tree.radius_neighbors(X[:2])
    wide = np.tile(X, 20)  # A tree reads such rows in place.
    NearestNeighbors(algorithm="kd_tree").fit(wide).kneighbors(wide[:2])
    directions = Index(X, resolve_device(), Metric("correlation"), "kd_tree")
    find_neighbours(directions, X[:2], 1)
    find_within(directions, X[:2], 0.1)
    for metric in [*map(Metric, [*FORMULAS, "correlation"]), Metric("minkowski", 1.5, (1, 2))]:
        kernels.make_pairwise_distance_kernel((2, 2), (2, 2), "float32", metric)
    for options in [
        {"metric": "haversine"},
        {"metric": "minkowski", "p": 1.5},
        {"metric": "mahalanobis", "metric_params": {"VI": np.eye(2)}},
    ]:
        tree = NearestNeighbors(algorithm="ball_tree", **options).fit(X[:, :2])
        tree.radius_neighbors(X[:2, :2], tree.kneighbors(X[:2, :2])[0].max())
    sklearn_gpu.HDBSCAN(algorithm="ball_tree", metric="haversine", copy=True).fit(
        np.vstack([X, X + 9])[:, :2] / 99
    )
    sklearn_gpu.pairwise_distances(X[:9], metric="mahalanobis")
    pairwise_distances_argmin_min(X, X, metric="mahalanobis", metric_kwargs={"VI": np.eye(3)})
    for metric in ("inner_product", "nan_euclidean", "jaccard"):
        pairwise_distances_argmin_min(X[:2], X, metric=metric)
    for algorithm in ("brute", "kd_tree"):
        sklearn_gpu.DBSCAN(0.5, algorithm=algorithm).fit(np.tile(X, 3))  # Read in place by a tree.
        sklearn_gpu.HDBSCAN(algorithm=algorithm, copy=True).fit(np.vstack([X, X + 20]))
    kernels.make_arange_kernel(3, "int64")
    for dtypes in [("float16", "int64"), ("uint8", "float16")]:
        kernels.make_astype_kernel(3, *dtypes)
    kernels.make_gather_kernel(3, 3, "float32")
    kernels.make_matmul_kernel((3, 3), (3, 3), "float32")
    kernels.make_group_sum_kernel(3, "float32", 2)
    for metric in ("correlation", "manhattan"):
        sklearn_gpu.silhouette_score(X[:9], np.arange(9) % 2, metric=metric)
    sklearn_gpu.LocalOutlierFactor().fit(Tensor.from_numpy(X))
    sklearn_gpu.KNNImputer().fit(X).transform([[0, 0, np.nan]])
    budget = Budget.of(resolve_device())
    screen = block_encoder(X.shape, X.dtype, 0, False, budget)(Tensor.from_numpy(X)).screen
    make_block_radius_kernel((8, 3), X.shape, "f8", "f8", 1024, 2, screen, 0, budget=budget)
    with sklearn_gpu.config_context(memory_limit=2**20):
        images = np.random.default_rng(0).integers(256, size=(20_000, 3), dtype=np.uint8)
        pairwise_distances_argmin_min(X[:2], images)
        sklearn_gpu.kmeans_plusplus(images, 2)
    kernels.make_topk_kernel((2, 9000), "int32", 3000, largest=True)
    Tensor.from_numpy(X)[::2].numpy()
    are_equal(Tensor.from_numpy(X), Tensor.from_numpy(X), Budget.of(resolve_device()))
    with sklearn_gpu.config_context(
        device=dataclasses.replace(resolve_device(), has_float64=False)
    ):
        NearestNeighbors().fit(X).kneighbors(X[:2])


def use_the_kernels_of_narrow_rows():
    """CUDA refuses any read of a 16-bit float that doesn't convert it."""
    X = untidy(1100, 11, "bfloat16")[0]
    for planner in (PLANNER, searching_with(ISLANDS)):
        model = planned(NearestNeighbors, planner)(algorithm="brute", metric="correlation").fit(X)
        model.kneighbors(X[:2])
        model.radius_neighbors(X[:2])
    X = untidy(1100, 11, "float16")[0]
    NearestNeighbors(algorithm="kd_tree").fit(X).radius_neighbors(X[:2])
    NearestNeighbors(algorithm="brute", p=3).fit(X).kneighbors(X[:2])
    NearestNeighbors(metric="inner_product").fit(X)
    NearestNeighbors(metric="nan_euclidean").fit(X)
    NearestNeighbors(algorithm="ball_tree", p=3).fit(X).kneighbors(X[:2])


def make_tensor_core_kernels(device):
    screen, budget = screen_for(device), Budget.of(device)
    for directions, dtype in enumerate(map(np.dtype, ["f4", "f4", "f8"])):
        pack_program(dtype, screen, directions, (2, 4, 32)[directions], device=device)
        make_screened_search_kernel((8, 8), dtype, "f8", 3, screen, 2048, directions, budget=budget)
    for dtype in NARROW_ROWS[device.compute_capability == 90 :: 2]:  # Each on one architecture.
        pack_program(dtype, screen, 1, 4, device=device)
        packing_program(device, dtype, screen, 0)
    make_block_search_kernel((8, 8), "f4", "f8", 3, 2048, 2, screen, 0, budget=budget)
    make_screened_search_kernel((8, 384), "f4", "f8", 3, screen, 2048, budget=budget)
    for n_features in (8, 384):
        band_screening(device, screen, n_features)
    make_assign_kernel((8, 8), "f4", "f4", screen, budget=budget)
    bounds_program(np.dtype("f4"), screen, device)
    label_program(np.dtype("f4"), screen, 0, device)
    for dtype in ("f4", "f8"):
        stage_program("iterate", dtype, device=device)
    wide_program(3, "f4", device=device)
    for keeps_scores in (False, True):
        deciding_program(screen, device, keeps_scores)
    make_assign_kernel((8, 64), "f4", "f4", screen, 1, budget=budget)
    make_seeding_kernels(8, "f8", screen, budget=budget)
    make_seeding_kernels(8, "f4", screen, 16, 1, budget=budget)


def test_every_gpu_source_compiles(monkeypatch):
    # A name of its own keeps this device's programs and closures out of every cache.
    posing = dataclasses.replace(resolve_device(), kind="gpu", compute_capability=0, name="NVRTC")
    compiled, build = [], program.Program.__init__

    def compile_too(self, device, source, group_size):
        architecture = device.compute_capability or 75
        assert cuda_compiler.compile_cubin(source, group_size, architecture).startswith(b"\x7fELF")
        compiled.append(source)
        self.group_size = group_size
        if not device.compute_capability:
            build(self, device, source, group_size)

    monkeypatch.setattr(program.Program, "__init__", compile_too)
    with sklearn_gpu.config_context(device=posing):
        use_every_portable_kernel()
        use_the_kernels_of_narrow_rows()
    for capability in (80, 90):
        make_tensor_core_kernels(dataclasses.replace(posing, compute_capability=capability))

    root = Path(sources.__file__).parent
    files = [path for path in root.rglob("*") if path.suffix in (".cl", ".cuh")]
    portable = [
        path for path in files if "_vector" not in path.name and path.parent.name != "blocks"
    ]
    expected = {path.relative_to(root).as_posix() for path in portable}
    assert set(re.findall(r'#line 1 "(.*)"', "".join(compiled))) == expected
    assert any("copy_strided" in source for source in compiled)


def test_an_error_carries_the_log():
    with pytest.raises(CompileError, match=r"\(2\).*missing_name"):
        cuda_compiler.compile_cubin("kernel void f(global int* x) {\n*x = missing_name; }", 32, 90)


@pytest.fixture
def compilations(monkeypatch, tmp_path):
    """Moves the cache to `tmp_path`, and lists the calls that reach the compiler."""
    calls, compile_cubin = [], cuda_compiler.compile_cubin
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(
        cuda_compiler, "compile_cubin", lambda *call: calls.append(call) or compile_cubin(*call)
    )
    cuda_compiler._disk_cache.cache_clear()
    yield calls
    cuda_compiler._disk_cache.cache_clear()


def test_cubins_are_keyed_by_source_group_size_and_architecture(compilations):
    calls = [
        (KERNEL, 32, 90),
        (KERNEL, 32, 80),
        (KERNEL, 64, 90),
        (KERNEL.replace("1", "2"), 32, 90),
    ]
    cubins = [cuda_compiler.cached_cubin(*call) for call in calls * 2]
    assert compilations == calls
    assert cubins[:4] == cubins[4:]
    assert len(set(cubins)) == 4


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[::-1]]
)
def test_a_damaged_file_is_replaced(compilations, tmp_path, damage):
    cubin = cuda_compiler.cached_cubin(KERNEL, 32, 90)
    (entry,) = (path for path in tmp_path.rglob("*") if path.is_file())
    entry.write_bytes(damage(entry.read_bytes()))
    assert [cuda_compiler.cached_cubin(KERNEL, 32, 90) for _ in range(2)] == [cubin, cubin]
    assert len(compilations) == 2


def test_concurrent_writers_leave_whole_files(compilations, monkeypatch):
    sources = [KERNEL.replace("1", str(value)) for value in range(8) for _ in range(8)]
    cubins = {source: source.encode() * 20_000 for source in sources}  # Long enough to interleave.
    monkeypatch.setattr(cuda_compiler, "compile_cubin", lambda source, *_: cubins[source])

    def is_whole(source):
        return cuda_compiler.cached_cubin(source, 32, 90) == cubins[source]

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(is_whole, sources))
    monkeypatch.setattr(cuda_compiler, "compile_cubin", None)
    assert all(map(is_whole, cubins))


def test_a_cache_that_cannot_be_written_only_costs_time(compilations, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert cuda_compiler.cached_cubin(KERNEL, 32, 90) == cuda_compiler.cached_cubin(KERNEL, 32, 90)
    assert len(compilations) == 2
