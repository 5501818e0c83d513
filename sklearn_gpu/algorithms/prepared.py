"""The rows that are searched, and the forms in which a device holds them."""

from collections.abc import Callable, Iterator
from typing import Any

from ..kernels.basic.extent import Extent
from ..kernels.basic.metrics import ANGULAR, EUCLIDEAN, Metric
from ..kernels.screen.frame import sample_positions
from ..kernels.screen.pack import PackedRows
from ..kernels.search.manhattan import CodedRows, code_rows, coding_pays, recode
from ..kernels.search.screened import screening_pays
from ..runtime import Device, OutOfMemoryError, Tensor
from ..runtime.budget import budget_key
from ..runtime.memory import pool_of
from .directions import compared_rows
from .few_queries import FewQueries
from .host_matrix import Matrix
from .no_float64.search import HostIndex
from .residence import Outcome, within_memory
from .slices import PackedSlices
from .spatial import SpatialIndex

Searched = Tensor | PackedRows | CodedRows


class PreparedRows:
    """What a device holds of an index, under one memory limit.

    With precomputed distances, or on a device without float64, `rows` is not set.
    """

    def __init__(self, index: "SearchIndex") -> None:
        X, device, metric = self.X, self.device, self.metric = index.X, index.device, index.metric
        self.budget = budget_key()
        self._packed = self._coded = self.few_queries = self.spatial = None
        self.on_host = None if device.has_float64 else HostIndex(X, device, metric.name)
        if metric.name == "precomputed" or self.on_host:
            return
        self.rows = rows = compared_rows(X, metric, device)
        index.extent = index.extent or rows.extent()
        if metric.is_screened and screening_pays(rows.capacity, k=1):
            self._packed = PackedSlices(rows, rows.frame(index.extent.greatest), "scattered")
            if rows.is_kept and metric.name not in ANGULAR:
                ((_, packed),) = self._packed
                self.few_queries = FewQueries(packed, metric)
        if rows.is_kept and self._codes(X.shape[0], k=1):
            ((_, whole),) = rows
            self._coded = self._code(whole)
        self.spatial = SpatialIndex.of(rows, metric, index.algorithm)

    @property
    def is_packed(self) -> bool:
        return self._packed is not None

    def _codes(self, n_rows: int, k: int) -> bool:
        return self.metric.name == "manhattan" and coding_pays(self.device, n_rows, k)

    def _code(self, rows: Tensor) -> CodedRows:
        return code_rows(rows, self.rows.host_rows(sample_positions(*self.X.shape)))

    def __iter__(self) -> Iterator[tuple[int, Tensor | PackedRows]]:
        return iter(self.rows if self._packed is None else self._packed)

    def for_nearest(self, k: int) -> Iterator[tuple[int, Searched]]:
        """Iterate, with the rows in the form that suits a search for k neighbours."""
        coded = None
        for first_row, y in self:
            if isinstance(y, Tensor) and self._codes(len(y), k):
                coded = self._coded or (self._code(y) if coded is None else recode(coded, y))
                yield first_row, coded
            else:
                yield first_row, y


class SearchIndex:
    """Rows that are ready to be searched on a device. They must not change afterwards.

    What the device holds of them is a cache. It is dropped when memory is short, and made again
    under another limit.
    """

    def __init__(
        self, X: Matrix, device: Device, metric: Metric = EUCLIDEAN, algorithm: str = "auto"
    ) -> None:
        metric.check_features(X.shape[1])
        self.X, self.device, self.metric, self.algorithm = X, device, metric, algorithm
        self.extent: Extent | None = None
        self._prepared: PreparedRows | None = None
        self.search(lambda prepared: None, k=0)

    def search(self, job: Callable[[PreparedRows], Outcome], k: int) -> Outcome:
        """Run a job for k neighbours, and again in smaller slices whenever memory runs out."""
        return within_memory(lambda: job(self._prepare()), self.device, self.X.shape[1], k)

    def search_again(self, array: Any, k: int) -> tuple[Any, Any] | None:
        """Return what :meth:`FewQueries.again` does, or None if a search has to be chosen anew."""
        rows = self._prepared
        if rows is None or not rows.few_queries or rows.spatial or rows.budget != budget_key():
            return None
        try:
            return rows.few_queries.again(array, k)
        except OutOfMemoryError:
            return None

    def _prepare(self) -> PreparedRows:
        prepared = self._prepared
        if prepared is None or prepared.budget != budget_key():
            prepared = self._prepared = None  # Frees the old copy first.
            prepared = self._prepared = PreparedRows(self)
            pool_of(self.device).add_cache(self)
        return prepared

    is_costly = True

    def release(self) -> None:
        """A search in progress has a reference of its own."""
        self._prepared = None
