"""A plan is a pure function of its job, says what runs, and can be replaced by any other."""

import logging
from functools import partial

import numpy as np
import pytest
from sklearn import cluster, neighbors

import sklearn_gpu
from sklearn_gpu import KMeans, MiniBatchKMeans, NearestNeighbors, config_context, engine
from sklearn_gpu.algorithms.plan import Facts, Job, make_plan
from sklearn_gpu.algorithms.rows import Placement, Storage
from sklearn_gpu.kernels.basic.metrics import Metric
from sklearn_gpu.kernels.budget import Budget
from sklearn_gpu.kernels.codecs import FLOAT64, PRODUCTS
from sklearn_gpu.kernels.screen.screens import fastest_format
from sklearn_gpu.runtime import Device, resolve_device
from tests import hostile
from tests.plans import forcing, planned, recording
from tests.reference import assert_same, nearest, nearest_others
from tests.tools import launches, random, stat

GIB = 2**30
# No back end has these, so a plan that touched a device would fail.
CPU = Device("none", 0, "cpu", "", 2, 8, 1, 2**15, 16 * GIB, is_x86=True)
GPU = Device("none", 0, "gpu", "", 132, 1, 1024, 2**17, 80 * GIB, compute_capability=90)
OLD_GPU = Device("none", 0, "gpu", "", 20, 1, 256, 2**15, 8 * GIB, has_float64=False)
X, Q = random((6000, 70)), random((400, 70), seed=1)


def search_plan(device, shape, n_queries, k=10, metric="euclidean", room=8 * GIB, **facts):
    job = Job(
        "nearest" if k else "within",
        Storage(*shape),
        Storage(n_queries, shape[1]),
        k,
        Metric(metric),
    )
    return make_plan(job, Budget.of(device), Facts(room, **facts))


@pytest.mark.parametrize(
    ("question", "outline"),
    [
        ((CPU, (10**5, 128), 5000), "pairs (int16 > differences > float64): too many"),
        ((CPU, (1000, 128), 5000), "pairs (int16 > differences > float64)"),
        ((CPU, (255, 128), 1), "pairs (float64)"),
        ((GPU, (10**6, 128), 5000, 5000), "pairs (float16 > float64)"),
        ((CPU, (10**5, 128), 5000, 0), "pairs (int16 > float64)"),
        ((GPU, (10**6, 128), 5000), "pairs (float16 > float64)"),
        ((GPU, (10**6, 128), 4), "replay (float16 > float64): few queries"),
        ((OLD_GPU, (10**5, 3), 4), "pairs (float32 > float64 on the host)"),
        ((CPU, (10**5, 128), 5000, 10, "manhattan"), "pairs (bytes > float64)"),
        ((CPU, (10**5, 128), 5000, 0, "manhattan"), "pairs (float64)"),
        ((GPU, (10**5, 128), 5000, 10, "manhattan"), "pairs (float64)"),
        ((CPU, (10**5, 128), 5000, 5000), "pairs (float64)"),
        ((CPU, (10**5, 3), 10**5), "tree (float64): at this shape"),
        ((CPU, (10**5, 3), 10**5, 0), "tree (float64)"),
        ((CPU, (10**5, 3), 10**5, 10, "canberra"), "pairs (float64): no tree runs this metric"),
        (
            (CPU, (10**5, 3), 10**5, 10, "euclidean", 10**6),
            "pairs (int16 > differences > float64): no room",
        ),
    ],
)
def test_routes_and_ladders(question, outline):
    assert search_plan(*question).outline.startswith(outline)


def test_a_plan_asks_for_what_it_lacks_and_follows_what_was_measured():
    def plan(**facts):
        found = search_plan(CPU, (30_000, 32), 6000, **facts)
        return found.route, found.needs

    assert plan() == ("pairs", "sample")
    assert plan(has_few_dimensions=False) == ("pairs", None)
    assert plan(has_few_dimensions=True) == ("tree", None)
    assert plan(has_tree=True)[1] == "trial"
    assert plan(has_tree=True, steps=20.0, is_tried=True) == ("tree", None)
    assert plan(has_tree=True, steps=2000.0, is_tried=True) == ("pairs", None)
    assert plan(has_tree=True, steps=20.0)[1] == "trial"
    assert plan(has_tree=True, steps=2000.0) == ("pairs", None)
    assert plan(has_tree=True, steps=2000.0, forgone=1e11)[1] == "trial"


@pytest.mark.parametrize("seed", range(40))
def test_any_plan_keeps_to_its_limit_and_costs_more_for_more_rows(seed):
    rng = np.random.default_rng(seed)
    n_rows, d, n_queries, k = (
        int(10 ** rng.uniform(*span)) for span in [(3, 8), (0, 3), (0, 6), (0, 2)]
    )
    limit, device = int(2 ** rng.uniform(24, 33)), (CPU, GPU)[seed % 2]
    with config_context(memory_limit=limit):
        few, many = (
            search_plan(device, (n, d), n_queries, k, room=limit) for n in (n_rows, 100 * n_rows)
        )
    assert max(few.n_bytes, many.n_bytes) <= limit
    assert 0 < few.nanoseconds < many.nanoseconds


JOBS = {
    "nearest": lambda: partial(NearestNeighbors().fit(X).kneighbors, Q),
    "within": lambda: partial(NearestNeighbors(radius=9).fit(X).radius_neighbors, Q),
    "index": lambda: partial(NearestNeighbors().fit, X),
    "kmeans": lambda: partial(KMeans(5, n_init=3, max_iter=2).fit, X),
    "kmeans seeding": lambda: partial(sklearn_gpu.kmeans_plusplus, X, 3),
    "minibatch": lambda: partial(MiniBatchKMeans(5, max_iter=1, batch_size=99).fit, X),
    "label": lambda: partial(KMeans(5, max_iter=1).fit(X).score, Q),
    "distances": lambda: partial(KMeans(5, max_iter=1).fit(X).transform, Q),
    "nearest one": lambda: partial(sklearn_gpu.pairwise_distances_argmin_min, Q, X),
    "nearest few": lambda: partial(NearestNeighbors().fit(X).kneighbors, Q[:2]),
}


@pytest.mark.parametrize("name", JOBS)
def test_each_call_logs_one_line(name, caplog):
    call = JOBS[name]()
    with caplog.at_level(logging.DEBUG, "sklearn_gpu"):
        for _ in range(3):
            call()
    lines = [record.getMessage() for record in caplog.records]
    assert [(record.name, record.levelname) for record in caplog.records] == [
        ("sklearn_gpu", "DEBUG")
    ] * 3
    assert all(line.startswith(name.split()[0]) and "\n" not in line for line in lines)


@pytest.mark.parametrize(("algorithm", "route"), [("kd_tree", "tree"), ("brute", "pairs")])
def test_the_line_names_the_route_that_ran(algorithm, route, caplog):
    model = NearestNeighbors(algorithm=algorithm).fit(X[:, :3])
    with caplog.at_level(logging.DEBUG, "sklearn_gpu"), launches() as seen:
        model.kneighbors()
    assert f": {route} (" in caplog.text and f"algorithm={algorithm!r}" in caplog.text
    assert any(name == "nearest_in_tree" for name, _, _ in seen) == (route == "tree")


def test_the_plugin_runs_the_estimators_plans_and_reports_them(caplog):
    def lines(search, kmeans):
        model = search().fit(X)
        caplog.clear()
        model.kneighbors(X[:2500]), model.kneighbors(Q[:1]), kmeans(4, max_iter=2).fit(X).predict(Q)
        return caplog.messages.copy()

    engine.report(clear=True)
    with caplog.at_level(logging.DEBUG, "sklearn_gpu"):
        ours = lines(NearestNeighbors, KMeans)
        with engine.enabled(force=True):
            assert lines(neighbors.NearestNeighbors, cluster.KMeans) == ours
    report = engine.report(clear=True)
    assert [call.plan.split()[0] for call in report.calls] == [
        "pairs",
        "replay",
        "batched",
        "pairs",
    ]
    for call, line in zip(report.calls, ours, strict=True):
        assert call.plan in line and call.plan in str(report) and len(call) == 6


@pytest.mark.parametrize("name", ["gaussian", "grid", "duplicates"])
@pytest.mark.parametrize(
    ("tasks", "fields", "kernel"),
    [
        (["nearest"], {"route": "tree", "launch_queries": 64}, "nearest_in_tree"),
        (["nearest"], {"route": "pairs", "codecs": (FLOAT64,)}, "pairwise"),
        (["index"], {"rows": Placement(True, 1100)}, "merge"),
        (["index"], {"rows": Placement(False, 3)}, "merge"),
    ],
    ids=["tree", "no screen", "segments that stay", "segments shorter than k"],
)
def test_a_plan_that_is_passed_runs_with_the_same_bits(every_form, name, tasks, fields, kernel):
    is_tiny = fields.get("rows", (0, 0))[1] == 3
    rows, queries = hostile.make_with_queries(name, 40 if is_tiny else 2500, 30, 19)
    model = planned(NearestNeighbors, forcing(*tasks, **fields))(algorithm="brute").fit(rows)
    with launches() as seen:
        assert_same(model.kneighbors(queries), nearest(queries, rows, 5))
    assert kernel in {name for name, _, _ in seen}
    assert_same(model.kneighbors(), nearest_others(rows, 5))
    usual = NearestNeighbors().fit(rows)
    radii = nearest(queries, rows, 9)[0][:, -1]
    for found, expected in zip(
        *(each.radius_neighbors(queries, radii) for each in (model, usual)), strict=True
    ):
        assert_same(tuple(found), tuple(expected))


def test_a_codec_that_is_passed_runs_where_the_fit_made_no_codes(every_form):
    codecs = PRODUCTS[fastest_format(every_form, 70)], FLOAT64
    model = planned(NearestNeighbors, forcing("nearest", codecs=codecs))().fit(X[:900])
    with launches() as seen:
        assert_same(model.kneighbors(Q), nearest(Q, X[:900], 5))
    assert "screen" in {name for name, _, _ in seen}


@pytest.mark.parametrize(
    ("device", "shape", "room", "outline"),
    [
        (CPU, (10**5, 50), GIB, "pruned (int16 > float64), after filtered seeding"),
        (CPU, (10**7, 50), GIB // 16, "pruned (int16 > float64), after streamed seeding"),
        (CPU, (500, 50), GIB, "pairs (int16 > float64), after screened seeding: too small"),
        (GPU, (10**5, 50), GIB, "pairs (float16 > float64), after screened seeding"),
        (OLD_GPU, (10**5, 50), GIB, "host (float32 > float64 on the host), after host seeding"),
    ],
)
def test_routes_of_a_fit(device, shape, room, outline):
    job = Job("kmeans", Storage(*shape), k=100, n_passes=10, seeds=True)
    assert make_plan(job, Budget.of(device), Facts(room)).outline.startswith(outline)


@pytest.mark.parametrize("job", ["search", "k-means"])
def test_the_guess_of_memory_is_near_the_peak(job):
    rows, (planner, plans) = random((40_000, 70)), recording()
    with config_context(memory_limit=1):
        sklearn_gpu.clear_caches()
    before = stat("in_use")
    if job == "search":
        planned(NearestNeighbors, planner)().fit(rows).kneighbors(rows[:2000])
    else:
        planned(KMeans, planner)(64, max_iter=2).fit(rows)
    assert 0.4 < plans[-1].n_bytes / (stat("peak") - before) < 2.5


def test_a_job_that_runs_out_of_memory_gets_a_smaller_plan(monkeypatch):
    planner, plans = recording()
    model, queue = planned(NearestNeighbors, planner)().fit(X), resolve_device().queue
    allocate = queue.allocate

    def scarcely(n_bytes, host_visible):
        if n_bytes > 2**21:
            raise MemoryError
        return allocate(n_bytes, host_visible)

    sklearn_gpu.clear_caches()
    monkeypatch.setattr(queue, "allocate", scarcely)
    assert_same(model.kneighbors(Q), nearest(Q, X, 5))
    _, first, *_, last = plans
    assert "memory ran out" in last.why and last.n_bytes < first.n_bytes
