"""K-means on sparse rows whose centres don't fit the device together.

The host keeps them as CSR, which is no larger than the rows. Groups of them take turns on the
device, in the usual kernels, and the host joins the results by their exact keys.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

from ....kernels.basic.rows import fill
from ....kernels.sparse_kmeans.screen import SparseScreen
from ....kernels.sparse_kmeans.update import SparseSums
from ....runtime import Tensor
from ....runtime.progress import keep_alive
from ..dataset import Dataset
from ..fit import Shift
from ..means import format_of, summed_weights
from ..run import Run
from ..weights import device_weights
from .lloyd import RoughShift
from .rows import SparseRows


def _groups(n_centres: int, size: int) -> Iterator[tuple[np.ndarray, int]]:
    """Yield each group's members, and how many of them the last one had too. All are full."""
    for start in range(0, n_centres, size):
        first = min(start, n_centres - size)
        yield np.arange(first, first + size), start - first
        keep_alive()


def _dense(centres: sparse.csr_array) -> np.ndarray:
    """Unlike ``toarray``, it keeps the sign of a zero."""
    values, entries = np.zeros(centres.shape, centres.dtype), centres.tocoo()
    values[entries.row, entries.col] = entries.data
    return values


class Turns:
    """Room for `size` centres, within the columns of the rows and of these. See ``room_for``."""

    def __init__(
        self, rows: SparseRows, centres: sparse.csr_array, greatest: float, size: int
    ) -> None:
        self._rows, self.listed = rows, rows.room_for(centres, greatest, size)
        self._screen = SparseScreen(self.listed, rows.slice_rows)

    def nearest(self, centres: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's label, and its key."""
        rows, budget, n_rows = self._rows, self._rows.budget, self._rows.X.shape[0]
        labels, keys = np.zeros(n_rows, np.int32), np.full(n_rows, np.inf)
        own_labels, own_keys = (
            fill(budget.per_row(n_rows, "int32"), -1),
            budget.per_row(n_rows, "float64"),
        )
        unread = budget.empty(1, "int32")
        for members, _ in _groups(centres.shape[0], self.listed.n_centres):
            self.listed.load(centres[members])
            for x in rows:
                self._screen.assign(x, own_labels, unread)
            found = rows.own_keys(self.listed, own_labels, own_keys).numpy()
            wins = found < keys
            labels[wins], keys[wins] = members[own_labels.numpy()[wins]], found[wins]
        return labels, keys


class RunInTurns(Run):
    """Each update sums the rows afresh, a group of clusters at a time."""

    def __init__(
        self, data: Dataset, rows: SparseRows, initial: sparse.csr_array, size: int
    ) -> None:
        super().__init__(data, initial.shape[0])
        self._rows, self._centres, self._previous = rows, initial, initial
        self._turns = Turns(rows, initial, data.extent.greatest, size)
        self._limbs = format_of(data)
        self._summed = summed_weights(data.weights.on_host, data.weights.extent)
        self._counted = self._found = np.full(len(self.labels), -1, np.int32)

    @property
    def centres(self) -> Tensor:
        """A dense copy."""
        centres = self.data.budget.result(self._centres.shape, self._centres.dtype)
        for members, _ in _groups(len(centres), self._turns.listed.n_centres):
            centres[members[0] : members[-1] + 1].upload(_dense(self._centres[members]))
        return centres

    def assign(self, counts_rows: bool) -> None:
        labels, self._keys = self._turns.nearest(self._centres)
        self._n_changed = int(np.count_nonzero(labels != self._found))
        self._counted = self._found = labels
        self.labels.upload(labels)

    def own_keys(self) -> Tensor:
        self._distances.upload(self._keys)
        return self._distances

    def _update(self) -> Callable[[], tuple[int, int, Shift]]:
        n_empty = int(np.count_nonzero(self._weighed() == 0))
        outcome = self._n_changed, n_empty, self._shift(0.0 if n_empty else self._move([]))
        return lambda: outcome

    def _shift(self, total: float) -> Shift:
        ends = self._centres, self._previous
        return RoughShift(total, lambda: map(_dense, ends))

    def _weighed(self) -> np.ndarray:
        return np.bincount(self._counted, self._summed, self._n_centres)

    def _cluster_weights(self) -> Tensor:
        return device_weights(self._weighed().astype(np.float64), self._n_centres, self.data.budget)

    def _count_all(self) -> None:
        self._counted = np.array(self.labels)

    def _move_all(self) -> None:
        weights = np.empty(self._n_centres)
        for members, _ in _groups(self._n_centres, self._turns.listed.n_centres):
            weights[members] = self._sums_of(members).weights[0].numpy()
        self._total.upload(self._move([int(weights.argmax())]))

    def _sums_of(self, members: np.ndarray) -> SparseSums:
        """Return those clusters' sums, weighed. A cluster's rows go to its last place."""
        budget, n_rows = self.data.budget, len(self.labels)
        places = np.full(self._n_centres, -1, np.int32)
        for place, member in enumerate(members):
            places[member] = place
        labels, counted = budget.per_row(n_rows, "int32"), fill(budget.per_row(n_rows, "int32"), -1)
        labels.upload(places[self._counted])
        weights = device_weights(self._summed, n_rows, budget)
        sums = SparseSums(self._turns.listed, self._limbs, self.data.directions)
        for x in self._rows:
            sums.move_rows(x, weights, labels, counted)
        sums.weigh(self._counters[1:])
        return sums

    def _move(self, heaviest: list[int]) -> float:
        """Return the rough shift. Empty clusters need the `heaviest`, which joins every group."""
        listed, old, moved = self._turns.listed, self._centres, []
        size = listed.n_centres - len(heaviest)
        for members, n_done in _groups(self._n_centres, size):
            members = np.append(members, heaviest).astype(np.intp)
            listed.load(old[members])
            sums = self._sums_of(members)
            self._counters._zero()
            sums.heaviest.upload(len(members) - 1)
            sums.move_centres(self._counters[1:], self._total)
            del sums
            moved.append(listed.on_host(old.dtype)[n_done:size])
        self._centres, self._previous = sparse.vstack(moved, "csr"), old
        with np.errstate(under="ignore"):
            return float(np.square((self._centres.astype(np.float64) - old).data).sum())
