"""Seeding in a few passes, with random numbers that belong to rows and not to chunks.

It is k-means‖ with a fixed number of rows per round. Each round draws candidates without
replacement, in proportion to weight times squared distance to those so far: every row divides that
by an exponential variate, and the greatest quotients win. So no total has to be agreed on. One
worker then clusters the candidates, each weighted by the rows nearest to it.
"""

import math
from functools import partial

import numpy as np
from distributed import Future

from ..algorithms.kmeans.dataset import Dataset
from ..algorithms.kmeans.fit import Fit
from ..algorithms.kmeans.lloyd import Lloyd
from ..algorithms.kmeans.seeding import choose_seeds
from ..algorithms.kmeans.weights import rescaled
from ..kernels.basic.extent import Extent
from ..runtime import resolve_device
from .lloyd import ClusterDataset, ClusterRun
from .scheduling import submit
from .shard_clustering import Centres, Ranking, labels, own_distances, weights_of
from .shards import Shard
from .totals import block_pieces
from .workers import on_worker_device

_ROUNDS = 5
_CANDIDATES_PER_CENTRE = 2  # In each round.
_CANDIDATE_ITERATIONS = 20
_STREAM_ROWS = 2**14  # Each block of rows has a random stream of its own.
_WEIGHT_BITS = 30  # Whole numbers this long add exactly, over any number of rows.


def _variates(shard: Shard, seed: int) -> np.ndarray:
    def of(piece: range) -> np.ndarray:
        block, skipped = divmod(piece.start, _STREAM_ROWS)
        generator = np.random.default_rng([seed, block])
        return generator.standard_exponential(skipped + len(piece))[skipped:]

    pieces = (piece for span in shard.spans for piece in block_pieces(span, _STREAM_ROWS))
    return np.maximum(np.concatenate([*map(of, pieces)]), 2.0**-60)


def _scaled_weights(shard: Shard, extent: Extent | None, top_exponent: int) -> np.ndarray:
    weights = weights_of(shard)
    if weights is None or extent is None:
        return np.broadcast_to(2.0 ** (top_exponent - 1), shard.rows.shape[:1])
    with np.errstate(under="ignore"):
        return rescaled(weights, top_exponent, extent.greatest)


def _nearest_candidates(shard: Shard, rounds: tuple[Centres, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's squared distance to its nearest candidate, and that one's number."""
    n_rows, names = shard.rows.shape[0], [candidates.run for candidates in rounds]
    known, distances, owners = shard.notes.pop("candidates", ([], None, None))
    if not known or known != names[: len(known)]:
        known, distances, owners = [], np.full(n_rows, np.inf), np.zeros(n_rows, np.int32)
    first = sum(len(candidates.values) for candidates in rounds[: len(known)])
    for candidates in rounds[len(known) :]:
        found = own_distances(shard, candidates)
        np.copyto(owners, labels(shard, candidates) + first, where=found < distances)
        np.minimum(distances, found, out=distances)
        first += len(candidates.values)
    shard.notes["candidates"] = names, distances, owners
    return distances, owners


def _race(
    shard: Shard, n: int, seed: int, weight_extent: Extent | None, *rounds: Centres
) -> Ranking:
    # Only ratios matter, so scale the weights to where scores neither overflow nor vanish.
    greatest = rounds[0].extent.greatest if rounds else 1.0
    distance_exponent = 2 * math.frexp(2 * greatest)[1] + shard.rows.shape[1].bit_length()
    scores = _scaled_weights(shard, weight_extent, 950 - max(distance_exponent, 0))
    with np.errstate(under="ignore"):
        if rounds:
            scores = scores * _nearest_candidates(shard, rounds)[0]
        return Ranking.of(shard, scores / _variates(shard, seed), n)


def _weigh_candidates(shard: Shard, weight_extent: Extent | None, *rounds: Centres) -> np.ndarray:
    owners = _nearest_candidates(shard, rounds)[1]
    del shard.notes["candidates"]
    weights = np.ceil(_scaled_weights(shard, weight_extent, _WEIGHT_BITS)).astype(np.int64)
    totals = np.zeros(sum(len(candidates.values) for candidates in rounds), np.int64)
    np.add.at(totals, owners, weights)
    return totals


def _add(*parts: np.ndarray) -> np.ndarray:
    return np.sum(parts, axis=0)


def _cluster_candidates(
    weights: np.ndarray, n_clusters: int, seed: int, *rounds: Centres
) -> np.ndarray:
    rows = np.concatenate([candidates.values for candidates in rounds])
    if len(rows) <= n_clusters:  # They are all the distinct rows that have weight.
        return rows[np.arange(n_clusters) % len(rows)]
    data = Dataset(rows, weights.astype(np.float64), resolve_device())
    seeds = rows[choose_seeds(data, n_clusters, np.random.RandomState(seed))]
    return Fit(Lloyd(data), _CANDIDATE_ITERATIONS, tol=0.0).run(seeds).centres.numpy()


def _new_seed(random_state: np.random.RandomState) -> int:
    return int(random_state.randint(2**32, dtype=np.uint32))


def _draw(data: ClusterDataset, n: int, seed: int, *rounds: Future) -> np.ndarray:
    """Return the numbers of n rows, or of fewer if no more have a chance."""
    combine = partial(Ranking.combine, n)
    winners = data.shards.reduce(combine, _race, n, seed, data.weight_extent, *rounds)
    return winners.row_numbers[winners.scores > 0]


def random_rows(
    data: ClusterDataset, n_clusters: int, random_state: np.random.RandomState
) -> np.ndarray:
    """Draw rows without replacement, in proportion to their weights."""
    row_numbers = _draw(data, n_clusters, _new_seed(random_state))
    if len(row_numbers) < n_clusters:
        raise ValueError(
            f"init='random' needs n_clusters={n_clusters} rows whose weight is not zero. "
            f"Got {len(row_numbers)}."
        )
    return data.pick(row_numbers).rows


def parallel_seeds(
    data: ClusterDataset, n_clusters: int, random_state: np.random.RandomState
) -> np.ndarray:
    """Return initial centres by k-means‖."""
    rounds: list[Future] = []
    for n in [1] + [_CANDIDATES_PER_CENTRE * n_clusters] * _ROUNDS:
        row_numbers = _draw(data, n, _new_seed(random_state), *rounds)
        if len(row_numbers) == 0:
            break
        rounds.append(ClusterRun(data, data.pick(row_numbers).rows, is_weighted=False).published)
    weights = data.shards.reduce(_add, _weigh_candidates, data.weight_extent, *rounds)
    task, seed = on_worker_device(_cluster_candidates), _new_seed(random_state)
    return submit(data.shards.client, task, weights, n_clusters, seed, *rounds).result()
