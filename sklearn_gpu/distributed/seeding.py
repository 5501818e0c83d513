"""Seeding in a few passes. Each shard runs its part of the race that one device would."""

from functools import partial

import numpy as np
from distributed import Future

from ..algorithms.kmeans.parallel_seeding import clustered, draw_candidates, new_seed
from ..algorithms.kmeans.race import Race
from ..kernels.basic.extent import Extent
from ..runtime import resolve_device
from .lloyd import ClusterDataset, ClusterRun
from .scheduling import publish, submit
from .shard_clustering import Centres, Ranking, labels, own_distances, weights_of
from .shards import Shard
from .workers import on_worker_device

Rules = tuple[Extent, Extent | None, int]  # The extents of the values and the weights, and a seed.


def _race(shard: Shard, rules: Rules, rounds: tuple[Centres, ...]) -> Race:
    """Bring the shard's race up to date. It starts again if the shard was just rebuilt."""
    names = [rules, *(candidates.run for candidates in rounds)]
    known, race = shard.notes.pop("candidates", ([], None))
    if not known or known != names[: len(known)]:
        extent, weight_extent, seed = rules
        rows = shard.spans, shard.rows.shape[1], extent
        known, race = [rules], Race(*rows, weights_of(shard), weight_extent, seed)
    for candidates in rounds[len(known) - 1 :]:
        race.add(
            len(candidates.values), labels(shard, candidates), own_distances(shard, candidates)
        )
    shard.notes["candidates"] = names, race
    return race


def _leaders(shard: Shard, n: int, rules: Rules, *rounds: Centres) -> Ranking:
    return Ranking.of(shard, _race(shard, rules, rounds).scores(), n)


def _totals(shard: Shard, rules: Rules, *rounds: Centres) -> np.ndarray:
    totals = _race(shard, rules, rounds).totals()
    del shard.notes["candidates"]
    return totals


def _add(*parts: np.ndarray) -> np.ndarray:
    return np.sum(parts, axis=0)


class _OnCluster:
    def __init__(self, data: ClusterDataset, seed: int) -> None:
        self._data, self._rules = data, (data.extent, data.weight_extent, seed)
        self._rounds: list[Future] = []

    def leaders(self, n: int) -> np.ndarray:
        """Return n rows, or fewer if no more have a chance."""
        combine = partial(Ranking.combine, n)
        winners = self._data.shards.reduce(combine, _leaders, n, self._rules, *self._rounds)
        return self._data.pick(winners.row_numbers[winners.scores > 0]).rows

    def draw(self, n: int) -> np.ndarray:
        if len(candidates := self.leaders(n)):
            self._rounds.append(ClusterRun(self._data, candidates, is_weighted=False).published)
        return candidates

    def totals(self) -> np.ndarray:
        return self._data.shards.reduce(_add, _totals, self._rules, *self._rounds)


def random_rows(
    data: ClusterDataset, n_clusters: int, random_state: np.random.RandomState
) -> np.ndarray:
    """Draw rows without replacement, in proportion to their weights."""
    rows = _OnCluster(data, new_seed(random_state)).leaders(n_clusters)
    if len(rows) < n_clusters:
        raise ValueError(
            f"init='random' needs n_clusters={n_clusters} rows whose weight is not zero. "
            f"Got {len(rows)}."
        )
    return rows


def _clustered(candidates: tuple[np.ndarray, np.ndarray], n_clusters: int, seed: int) -> np.ndarray:
    return np.asarray(clustered(*candidates, n_clusters, seed, resolve_device()))


def parallel_seeds(
    data: ClusterDataset, n_clusters: int, random_state: np.random.RandomState
) -> np.ndarray:
    """Return initial centres by k-means‖. One worker clusters the candidates."""
    client, seed = data.shards.client, new_seed(random_state)
    candidates = publish(client, draw_candidates(_OnCluster(data, seed), n_clusters))
    return submit(client, on_worker_device(_clustered), candidates, n_clusters, seed).result()
