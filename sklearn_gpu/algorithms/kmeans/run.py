"""What runs of Lloyd's algorithm on one device share: scikit-learn's rule for empty clusters."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache, cached_property

import numpy as np

from ...kernels.basic.rows import fill
from ...kernels.basic.topk import make_topk_kernel
from ...kernels.kmeans.edits import choose_fillings, swap_labels
from ...kernels.tuning import power_of_two_above
from ...runtime import Tensor
from ...runtime.transfer import download_later
from ..plan.layout import wasted_pairs
from .dataset import Dataset
from .fit import Shift
from .sphere import inertia_from
from .weights import queue_weighted_sum

_OUTCOME = struct.Struct("iiqd")  # Changed labels, empty clusters, measured pairs, and the shift.


class Run(ABC):
    """The labels of a run, and what it reports to the host."""

    def __init__(self, data: Dataset, n_centres: int) -> None:
        self.data, self._n_centres = data, n_centres
        self.labels = fill(data.budget.per_row(data.X.shape[0], "int32"), -1)
        # One block in the layout of _OUTCOME, so that one copy brings it to the host.
        self._outcome = data.budget.empty(6, "int32")
        self._counters = self._outcome[:4]
        self._total = Tensor(self._outcome._memory, np.dtype("float64"), (), (), offset=2)
        self._n_measured = Tensor(self._outcome._memory, np.dtype("int64"), (1,), (1,), offset=1)
        self._keys_ahead: Tensor | None = None

    @abstractmethod
    def assign(self, counts_rows: bool) -> None:
        """Label the rows, in one pass that can also move them between the clusters' sums."""

    @abstractmethod
    def _update(self) -> Callable[[], tuple[int, int, Shift]]:
        """Do :meth:`update`'s work."""

    @abstractmethod
    def own_keys(self) -> Tensor:
        """Return each row's key to its own centre."""

    @abstractmethod
    def _cluster_weights(self) -> Tensor:
        """Return them as they were last weighed."""

    @abstractmethod
    def _count_all(self) -> None:
        """Count the rows in the clusters of their labels, and weigh those."""

    @abstractmethod
    def _move_all(self) -> None:
        """Move the centres to the means, and the empty ones to the heaviest cluster's."""

    # What follows is made when first needed, by which time the device has work to do meanwhile.
    @cached_property
    def _distances(self) -> Tensor:
        return self.data.budget.per_row(len(self.labels), "float64")

    @cached_property
    def _farthest(self) -> list[Tensor]:
        return [self.data.budget.empty(self._n_centres, of) for of in ("f8", "i8")]

    def _shift(self, total: float) -> Shift:
        return total

    def _outcome_later(self) -> Callable[[], tuple[int, int, Shift]]:
        download = download_later(self._outcome)

        def outcome() -> tuple[int, int, Shift]:
            n_changed, n_empty, n_measured, total = _OUTCOME.unpack(download().tobytes())
            self.data.n_wasted += wasted_pairs(n_measured, len(self.labels))
            return n_changed, n_empty, self._shift(total)

        return outcome

    def update(self, expects_empty: bool) -> Callable[[], tuple[int, int, Shift]]:
        """Queue the move of the centres to the means, which does nothing if a cluster is empty.

        Return what waits for the number of changed labels, of empty clusters, and for the shift.
        If it `expects_empty` ones, a GPU that has the rows begins to fill them meanwhile.
        """
        outcome, data = self._update(), self.data
        goes_ahead = expects_empty and data.device.kind == "gpu" and data.stays
        self._keys_ahead = self.own_keys() if goes_ahead else None
        return outcome

    def update_with_empty_clusters(self, n_empty: int) -> Callable[[], Shift]:
        """Fill them, and move the centres. Return what waits for their total squared shift."""
        self._fill_empty_clusters(n_empty)
        self._counters._zero()
        self._move_all()
        total = download_later(self._total)
        return lambda: self._shift(float(total()))

    def _fill_empty_clusters(self, n_empty: int) -> None:
        """Count the rows farthest from their centres in the empty clusters. Labels don't change."""
        keys = self.own_keys() if self._keys_ahead is None else self._keys_ahead
        k = min(power_of_two_above(n_empty), self._n_centres)
        topk = make_topk_kernel(keys.shape, "f8", k, largest=True, device=self.data.device)
        greatest, farthest = topk(
            self.data.weights.without_zero_rows(keys), out=tuple(top[:k] for top in self._farthest)
        )
        rows, others = farthest[:n_empty], self.data.budget.empty(n_empty, "int32")
        weights, least_key = self._cluster_weights(), self.data.key_of_equals
        choose_fillings(weights, greatest, least_key, rows, self.labels, others)
        swap_labels(self.labels, rows, others)
        self._count_all()
        swap_labels(self.labels, rows, others)

    def own_distances(self) -> np.ndarray:
        return self.own_keys().numpy()

    def inertia_later(self) -> Callable[[], float]:
        keys, weights = self.own_keys(), self.data.weights.as_given
        total = download_later(queue_weighted_sum(keys, weights, self._total))
        directions = self.data.directions  # What is returned must not hold the run.
        return cache(lambda: inertia_from(float(total()), directions))

    def inertia(self) -> float:
        return self.inertia_later()()
