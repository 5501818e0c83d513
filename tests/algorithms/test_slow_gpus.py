"""A slow GPU gets short launches and a short queue, and plans that spare its float64."""

from dataclasses import replace

import pytest

from sklearn_gpu import KMeans, NearestNeighbors, clear_caches, config_context
from sklearn_gpu.kernels.codecs import FLOAT64, ISLANDS
from sklearn_gpu.runtime import Program
from tests.algorithms.test_plan import GPU, search_plan
from tests.algorithms.test_pruning import blobs
from tests.conftest import FORMS
from tests.plans import PRUNED, UNPRUNED, forcing, planned, searching_with
from tests.reference import assert_same
from tests.tools import random

X, Q = random((3000, 40)), random((300, 40), seed=1)


def search(planner, queries=Q):
    return lambda: planned(NearestNeighbors, planner)(algorithm="brute").fit(X).kneighbors(queries)


def lloyd(planner):
    def job():
        rows = blobs(3000, 40, 30)
        model = planned(KMeans, planner)(30, init=rows[:30], max_iter=8, tol=0).fit(rows)
        return model.cluster_centers_, model.labels_

    return job


JOBS = {
    "screen": (search(forcing("nearest", route="pairs")), {"screen"}),
    "islands": (search(searching_with(ISLANDS), Q[:8]), {"start_search"}),
    "making islands": (search(searching_with(ISLANDS), Q[:1]), {"measure_points", "label_rows"}),
    "all rows": (search(forcing("nearest", route="mutual"), None), {"screen_band"}),
    "float64": (search(forcing("nearest", route="pairs", codecs=(FLOAT64,)), Q[:8]), {"pairwise"}),
    "Lloyd": (lloyd(UNPRUNED), {"assign", "rank_centres"}),
    "Lloyd with bounds": (lloyd(PRUNED), {"assign", "rank_centres"}),
}


def between_waits(job, device, kernels):
    """Return the job's results, and how many of those kernels came before each wait."""
    counts, queue = [0], type(device.queue)
    waiting = "catch_up" if hasattr(queue, "catch_up") else "wait"
    launch, wait = Program.launch, getattr(queue, waiting)

    def counted(program, name, *arguments):
        counts[-1] += name in kernels
        launch(program, name, *arguments)

    with pytest.MonkeyPatch.context() as patch, config_context(device=device):
        patch.setattr(Program, "launch", counted)
        patch.setattr(queue, waiting, lambda self: counts.append(0) or wait(self))
        return job(), counts


@pytest.mark.parametrize("form", [form for form in FORMS if form != "vector"])
@pytest.mark.parametrize("name", JOBS)
def test_short_launches_change_no_bit(name, form):
    job, kernels = JOBS[name]
    expected, long = between_waits(job, FORMS[form], kernels)
    found, short = between_waits(job, replace(FORMS[form], unit_speed=1e-6), kernels)
    clear_caches()
    assert_same(found, expected)
    assert sum(short) > 2 * sum(long) > 0
    assert max(short) < 4  # Short last parts may share a wait.


def test_slow_float64_turns_a_plan_from_the_tree_to_the_screen():
    gaming = replace(GPU, compute_capability=89, float64_slowdown=64)
    fast, slow = (
        [search_plan(device, (10**6, width), 10**6).route for width in range(2, 20)]
        for device in (GPU, gaming)
    )
    assert slow[0] == "tree"
    assert slow.count("tree") < fast.count("tree")


def test_a_slow_card_walks_fewer_queries_in_a_launch():
    slow = replace(GPU, unit_speed=GPU.unit_speed / 20)
    fast, slow = (search_plan(device, (10**7, 3), 10**7) for device in (GPU, slow))
    assert slow.launch_queries < fast.launch_queries / 10
