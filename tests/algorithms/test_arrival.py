"""A GPU works on a long upload's first pieces before it waits for the last. A CPU poses as one."""

import gc
import itertools
import pickle
import threading
import time
import weakref
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sklearn_gpu
from sklearn_gpu import Tensor, config_context
from sklearn_gpu.algorithms.kmeans.dataset import Dataset
from sklearn_gpu.algorithms.kmeans.lloyd import start_run
from sklearn_gpu.algorithms.plan import PLANNER
from sklearn_gpu.algorithms.rows import Rows, Storage
from sklearn_gpu.algorithms.rows import rows as uploads
from sklearn_gpu.algorithms.rows.matrix import Converted
from sklearn_gpu.algorithms.rows.placement import place_queries
from sklearn_gpu.runtime import resolve_device
from tests import hostile, reference
from tests.conftest import FORMS
from tests.plans import (
    budget,
    index_plan,
    packed_rows,
    planned,
    seeds,
)
from tests.tools import assert_equal, launches, left_open_by_interrupt, random, stat

pytestmark = pytest.mark.usefixtures("in_turn")

PIECE = 700  # Rows, and no whole number of panels.
X = random((4 * PIECE + 77, 19))
CENTRES = X[:40].copy()
N_PIECES = 5  # Of queries. A fit has two.


def _in_pieces(plan):
    def cut(placement, X, piece_rows):
        is_long = X.layout == "plain" and X.n_rows > PIECE
        return placement._replace(piece_rows=piece_rows * is_long)

    job, rows, queries = plan.job, plan.rows, plan.queries
    if rows.stays:
        rows = cut(rows, job.rows, job.rows.n_rows * 3 // 4)
        queries = cut(queries, job.queries, min(PIECE, queries.slice_rows))
    return plan._replace(rows=rows, queries=queries)


IN_PIECES = PLANNER.revised(_in_pieces)
KMeans = planned(sklearn_gpu.KMeans, IN_PIECES)
MiniBatchKMeans = planned(sklearn_gpu.MiniBatchKMeans, IN_PIECES)


class NearestNeighbors(sklearn_gpu.NearestNeighbors):  # A pickle finds it by name.
    _planner = IN_PIECES


@pytest.fixture(autouse=True, params=[form for form in FORMS if form != "vector"])
def gpu(request, monkeypatch):
    monkeypatch.setattr(FORMS[request.param].queue, "borrow", lambda array: None)
    with config_context(device=FORMS[request.param]):
        yield


def kernels_between_pieces(job, monkeypatch):
    """Return, for each piece, the kernels that were launched before the next was waited for."""
    write_in_pieces, names = uploads.write_in_pieces, []

    def watched(*arguments):
        for n_arrived in write_in_pieces(*arguments):
            seen.clear()
            yield n_arrived
            names.append({name for name, _, _ in seen})

    with launches() as seen, monkeypatch.context() as patch:
        patch.setattr(uploads, "write_in_pieces", watched)
        job()
    return names


def lloyd(rows):
    model = KMeans(len(CENTRES), init=CENTRES, max_iter=3).fit(rows)
    return model.labels_, model.cluster_centers_, model.inertia_


@pytest.mark.parametrize(
    ("job", "kernels"),
    [
        (lambda: seeds(X, 3, IN_PIECES), {"find_extent"}),
        (lambda: MiniBatchKMeans(3, max_iter=1, batch_size=99).fit(X), {"find_extent"}),
        (lambda: NearestNeighbors().fit(X), {"find_extent"}),
    ],
    ids=["seeding", "mini-batch", "neighbours"],
)
def test_a_fit_works_on_each_piece_as_it_arrives(job, kernels, monkeypatch):
    assert kernels_between_pieces(job, monkeypatch)[:2] == [kernels] * 2


@pytest.mark.parametrize(
    "method", ["predict", "score", "transform", "kneighbors", "radius_neighbors"]
)
def test_each_piece_of_queries_is_answered_as_it_arrives(method, monkeypatch):
    is_search = "neighbors" in method
    model = NearestNeighbors(radius=4.0) if is_search else KMeans(40, init=CENTRES, max_iter=1)
    query = getattr(model.fit(X[:PIECE]), method)
    found = []
    kernels = kernels_between_pieces(lambda: found.append(query(X)), monkeypatch)
    assert len(kernels) == N_PIECES
    assert all(names - {"find_extent", "pack"} for names in kernels)
    whole = getattr(type(model).__base__(**model.get_params()).fit(X[:PIECE]), method)(X)
    np.testing.assert_equal(*(listed(answer) for answer in (*found, whole)))


def pieces(rows, slice_rows):
    """Where a slice is eight times as long as a piece."""
    given = budget()._replace(full_slice=8 * PIECE * X[0].nbytes)
    placement = place_queries(Storage.of(rows, given.device), slice_rows, given)
    with Rows(rows, placement, given).segments() as segments:
        return [x.rows.numpy() for x in segments]


@pytest.mark.parametrize(
    ("capacity", "lengths"),
    [(1500, [PIECE] * 4 + [77]), (1400, [1400, 1400, 77])],
    ids=["room for all", "three slices"],
)
def test_queries_come_in_pieces_only_if_the_slices_buffers_could_hold_them(capacity, lengths):
    parts = pieces(X, capacity)
    assert [*map(len, parts)] == lengths
    assert_equal(np.vstack(parts), X)


def test_no_piece_is_longer_than_a_slice():
    assert [*map(len, pieces(X[:1000], 512))] == [512, 488]


def test_a_long_fit_is_planned_in_two_pieces():
    given = budget()._replace(full_slice=8 * PIECE * X[0].nbytes)
    assert index_plan(X, given).rows.piece_rows == len(X) * 3 // 4
    assert index_plan(X[:PIECE], given).rows.piece_rows == 0
    assert index_plan(Converted(np.asfortranarray(X)), given).rows.piece_rows == 0


def listed(answer):
    return [list(part) for part in answer] if isinstance(answer, tuple) else answer


def packed_bits(rows):
    data = Dataset(rows, None, resolve_device(), IN_PIECES)
    packed = packed_rows(data)
    tensors = *packed.scored, packed.residuals, packed.extremes, packed.frame.origin, packed.rows
    return *(tensor.numpy() for tensor in tensors), packed.frame.scale, data.extent


@pytest.mark.parametrize("name", hostile.NAMES)
def test_hostile_rows_are_packed_to_the_same_bits_in_pieces(name):
    rows = hostile.make(name, len(X), 19, "float32")
    assert_equal(packed_bits(rows), packed_bits(Tensor.from_numpy(rows)))


@settings(max_examples=20, derandomize=True, deadline=None)
@given(
    st.integers(PIECE + 1, len(X)),
    st.lists(st.sampled_from([0, 1e-140, 1, 1.5, 3, 1e140]), min_size=5, max_size=5),
)
def test_so_are_pieces_of_any_magnitude_and_length(n_rows, scales):
    rows = (X * np.repeat(np.float64(scales), PIECE)[: len(X), None])[:n_rows]
    assert_equal(packed_bits(rows), packed_bits(Tensor.from_numpy(rows)))


def test_a_fit_whose_last_piece_has_the_outlier_is_exact():
    rows = X.copy()
    rows[-1] *= 1e20
    before = stat("bytes_uploaded")
    labels, centres, inertia = lloyd(rows)
    assert rows.nbytes <= stat("bytes_uploaded") - before < 2 * rows.nbytes
    assert_equal(labels, reference.nearest(rows, centres, 1)[1][:, 0].astype(np.int32))
    assert_equal((labels, centres, inertia), lloyd(Tensor.from_numpy(rows)))


@pytest.mark.parametrize("factor", [1e3, 1e8, 1e30])
def test_a_shard_that_was_packed_follows_centres_that_other_shards_pull_away(factor):
    data, centres = Dataset(X, None, resolve_device()), CENTRES * np.float32(factor)
    packed_rows(data)
    data.extent = Dataset(centres, None, data.device).extent.union(data.extent)
    run = start_run(data, CENTRES)
    run.assign_to(centres)
    assert_equal(run.labels.numpy(), reference.nearest(X, centres, 1)[1][:, 0].astype(np.int32))


@pytest.mark.parametrize("row", [0, PIECE, -1])
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_a_bad_value_in_any_piece_is_refused_and_loses_nothing(row, value, cause):
    bad = X.copy()
    bad[row] = value
    kmeans, search = KMeans(40, init=CENTRES, max_iter=1).fit(X), NearestNeighbors().fit(X)
    before = kmeans.predict(X), *search.kneighbors(X)
    for job in kmeans.fit, kmeans.predict, search.fit, search.kneighbors:
        with pytest.raises(ValueError, match=f"Input X contains {cause}"):
            job(bad)
    assert_equal((kmeans.predict(X), *search.kneighbors(X)), before)


def test_rows_are_uploaded_while_the_model_copies_them(monkeypatch):
    has_arrived, copyto, write_in_pieces = threading.Event(), np.copyto, uploads.write_in_pieces

    def copy_afterwards(*arguments):
        assert has_arrived.wait(30)
        time.sleep(0.3)  # A fit that didn't wait would have returned by now.
        copyto(*arguments)

    def watched(*arguments):
        yield from write_in_pieces(*arguments)
        has_arrived.set()

    monkeypatch.setattr(np, "copyto", copy_afterwards)
    monkeypatch.setattr(uploads, "write_in_pieces", watched)
    rows = X + 1  # Unlike any freed array that the copy could take the place of.
    model = NearestNeighbors().fit(rows)
    rows[:] = 0
    assert_equal(model._fit_X, X + 1)


def test_a_failed_fit_leaves_no_thread_reading_the_rows(monkeypatch):
    copyto, copying = np.copyto, []

    def copy_slowly(*arguments):
        copying.append(True)
        time.sleep(0.2)
        copyto(*arguments)
        copying.pop()

    bad = X.copy()
    bad[-1] = np.nan
    monkeypatch.setattr(np, "copyto", copy_slowly)
    with pytest.raises(ValueError, match="NaN"):
        NearestNeighbors().fit(bad)
    assert not copying


@pytest.mark.parametrize(
    ("method", "n_launches"),
    [
        *itertools.product(["predict", "kneighbors"], range(4)),
        ("predict", 6),
        ("fit", 0),
        ("fit", 1),
    ],
)
def test_an_interrupt_ends_the_upload_though_its_traceback_is_kept(method, n_launches):
    model = KMeans(40, init=CENTRES, max_iter=1) if method == "predict" else NearestNeighbors()
    model.set_params(**{"metric": "cosine"} if method == "kneighbors" else {})
    job = partial(getattr(model.fit(X[:PIECE]), method), X)
    assert not left_open_by_interrupt(job, uploads, "write_in_pieces", n_launches)


@pytest.mark.parametrize("limit", ["auto", 2**19], ids=["kept", "streamed"])
@pytest.mark.parametrize(
    "options", [{}, {"metric": "cosine"}, {"metric": "manhattan"}, {"algorithm": "kd_tree"}]
)
def test_a_model_that_copied_meanwhile_keeps_no_hold_on_the_users_array(options, limit):
    expected = NearestNeighbors(**options).fit(Tensor.from_numpy(X)).kneighbors(X[:50])
    gc.collect()
    with config_context(memory_limit=limit if limit == "auto" else limit + stat("in_use")):
        rows = X.copy()
        model, alive = NearestNeighbors(**options).fit(rows), weakref.ref(rows)
        rows[:] = 0
        assert_equal(model.kneighbors(X[:50]), expected)
    del rows
    assert alive() is None
    assert_equal(pickle.loads(pickle.dumps(model)).kneighbors(X[:50]), expected)
    assert_equal(model.kneighbors()[1][:50, :4], expected[1][:, 1:])
