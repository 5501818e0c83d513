"""The search by rough distances, as the only rung, on rows that mislead it."""

import numpy as np
import pytest

from sklearn_gpu import NearestNeighbors, Tensor, config_context
from sklearn_gpu.kernels.codecs import DIFFERENCES
from sklearn_gpu.kernels.sources import load_program
from sklearn_gpu.runtime import resolve_device
from tests import reference
from tests.plans import forcing, planned
from tests.tools import assert_equal, cpu_only, launches, poison, random, variant

pytestmark = cpu_only
ByDifferences = planned(NearestNeighbors, forcing("nearest", route="pairs", codecs=(DIFFERENCES,)))


def permutations(X, rng):
    """From a constant query they all tie but for rounding, which differs between the two sums."""
    return np.vstack(
        [np.full((2, X.shape[1]), [[0.1], [3]]), *map(rng.permutation, X[[0] * len(X)])]
    )


def squares_round_up(X, rng):
    """From the first two rows, each square is 0.6 of float32's least value."""
    return (np.arange(len(X)) >= 2)[:, None] * (0.55 + 0.005 * X) * 2.0**-74


def with_scale(power):
    return lambda X, rng: X * 2.0**power


KINDS = {
    "bands": lambda X, rng: X + np.eye(1, X.shape[1]) * rng.integers(1, 4, (len(X), 1)) * 2e4,
    "sentinels": lambda X, rng: np.where(rng.random(X.shape) < 0.05, -9999, X),
    "blank rows": lambda X, rng: X * rng.integers(2, size=(len(X), 1)),  # Zeros of both signs.
    "groups": lambda X, rng: X + 1e5 * X[rng.integers(3, size=len(X))],
    "ten rows": lambda X, rng: X[rng.integers(10, size=len(X))],
    "one row": lambda X, rng: X[[0] * len(X)],
    "whole numbers": lambda X, rng: np.sign(X),
    "sorted": lambda X, rng: X + 1000 * np.arange(len(X))[:, None],
    "permutations": permutations,
    "squares overflow": with_scale(63),
    "differences overflow": lambda X, rng: np.sign(X) * (3e38 - 1e37 * np.abs(X)),
    "squares underflow": with_scale(-74),
    "squares round up": squares_round_up,
    "subnormal": with_scale(-140),
}


def rows_of(kind, n_rows, n_features, dtype, seed=0):
    X = random((n_rows, n_features), "f8", seed)
    return KINDS[kind](X, np.random.default_rng(seed)).astype(dtype)


def check(Q, X, k, estimator=ByDifferences):
    model = estimator(n_neighbors=k, algorithm="brute").fit(X)
    with launches() as seen:
        found = model.kneighbors(Q)
    assert "search_differences" in {name for name, _, _ in seen}
    assert_equal(found, reference.nearest(Q, X, k))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("n_features", [1, 19, 100])
def test_misleading_rows(kind, dtype, n_features):
    X = rows_of(kind, 3001, n_features, dtype)
    check(X[:37], X[2:], 5)


@pytest.mark.parametrize("power", [-1070, -537, -520, 490])
def test_the_ends_of_float64(power):
    X = np.ldexp(random((2000, 20), "f8"), power)
    check(X[:20], X[10:], 3)


@pytest.mark.parametrize("seed", range(30))
def test_any_shape_precision_and_width_of_vector(seed):
    rng = np.random.default_rng(seed)
    n_rows, n_features = rng.integers(1, 9000), rng.choice([1, 7, 8, 16, 33, 300])
    X = rows_of(rng.choice([*KINDS]), n_rows + 300, n_features, "f4", seed)
    Q = X[: rng.choice([1, 2, 31, 33, 300])].astype(rng.choice(["f4", "f8"]))
    X = X[-n_rows:].astype(rng.choice(["f4", "f8"]))
    k = min(n_rows, rng.choice([1, 2, 10, 70, 1000]))
    device = variant(vector_width=int(rng.choice([4, 8, 16])), compute_units=int(1 + seed % 9))
    with config_context(device=device):
        check(Q, X, int(k))
        poison(0x7F)
        check(Q, X, int(k))


@pytest.mark.parametrize("kind", ["bands", "blank rows", "groups", "one row"])
@pytest.mark.parametrize("memory_limit", ["auto", 2**22])
def test_it_takes_what_the_product_leaves(kind, memory_limit):
    X = rows_of(kind, 16_000, 60, "f4")
    with config_context(memory_limit=memory_limit):
        check(X[:40], X, 4, NearestNeighbors)


def test_among_many_rows_long_lists_take_a_few_thousand_ties():
    X = random((300_000, 8))
    X[::100] = X[0]
    with launches() as seen:
        found = NearestNeighbors(algorithm="brute").fit(X).kneighbors(X[:3])
    assert_equal(found, reference.nearest(X[:3], X, 5))
    ran = [name for name, _, _ in seen]
    assert (ran.count("rescore"), ran.count("search_differences")) == (2, 0)


def test_a_row_that_skips_itself_finds_its_first_copies():
    X = rows_of("ten rows", 2000, 9, "f4")
    distances, indices = ByDifferences(n_neighbors=3, algorithm="brute").fit(X).kneighbors()
    for row in range(0, len(X), 7):
        copies = np.flatnonzero((X[row] == X).all(axis=1))
        assert_equal(indices[row], copies[copies != row][:3])
    assert not distances.any()


def test_rows_too_wide_for_a_panel_go_to_float64(set_slice_bytes):
    set_slice_bytes(2**16)
    X = rows_of("one row", 1100, 2100, "f4")
    with launches() as seen:
        found = NearestNeighbors(algorithm="brute").fit(X).kneighbors(X[:2])
    assert_equal(found, reference.nearest(X[:2], X, 5))
    assert "search_differences" not in {name for name, _, _ in seen}


@pytest.mark.parametrize("n_features", [1, 16, 45])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_only_the_first_k_copies_are_needed(n_features, dtype):
    rng = np.random.default_rng(0)
    distinct = np.repeat(random((1, n_features), dtype), 6, axis=0)
    distinct[:, -1] += np.arange(6)
    kinds, k = rng.integers(6, size=640), 3
    X, needed = Tensor.from_numpy(distinct[kinds]), Tensor.empty(10, "int64")
    program = load_program(
        resolve_device(), "basic/hash_vector.cl", "search/copies_vector.cl", y_t=X.dtype, RUN=64
    )
    program.launch("flag_needed_rows", 1, X, *X.shape, k, needed)
    flags = np.unpackbits(needed.numpy().view(np.uint8), bitorder="little")
    expected = [np.count_nonzero(kinds[:row] == kind) < k for row, kind in enumerate(kinds)]
    assert flags.tolist() == expected
