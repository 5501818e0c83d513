"""Adding rows to a fitted neighbours model.

Added rows are a *tail* beside the first ones, with an index of its own. Once that has cost searches
as much as a copy would, the two are joined, and the model is like any other again.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from ..algorithms.plan.parts import indexing_time, joining_pays, lost_to_tail
from ..algorithms.rows import Matrix
from ..algorithms.rows.matrix import dense, float_dtype, is_mapped, unconverted
from ..algorithms.search import Index
from ..kernels.basic.convert import converted
from ..kernels.basic.pairwise import check_pair
from ..kernels.budget import Budget
from ..runtime import Device, OutOfMemoryError, Tensor
from ..runtime.exchange import device_of, in_library_of
from ..runtime.float_mode import standard_float_mode
from ..runtime.narrow import BFLOAT16, wide_dtype, widened
from .arrays import MatrixLike, device_for, is_narrow, on_host, read_matrix
from .base import all_or_nothing
from .neighbors_base import DeviceNeighborsMixin


def _stacked(matrices: Sequence[Any]) -> Any:
    """Join matrices on the host, into one of the first's kind."""
    if len(matrices) == 1:
        return matrices[0]
    if sparse.issparse(first := matrices[0]):
        dtype = np.result_type(*map(float_dtype, matrices))
        return sparse.vstack([type(first)(each, dtype=dtype) for each in matrices], "csr")
    arrays = [dense(each) for each in matrices]
    if len({each.dtype for each in arrays}) > 1:  # NumPy can't promote bfloat16.
        arrays = [widened(each) if each.dtype == BFLOAT16 else each for each in arrays]
    return np.concatenate(arrays)


def _stacked_on_device(first: Any, added: np.ndarray) -> Any:
    rows = read_matrix(first, narrow=True)
    assert isinstance(rows, Tensor)
    dtype, budget = rows.dtype, Budget.of(rows.device)
    if added.dtype != dtype:
        added = widened(added)
        dtype = np.result_type(wide_dtype(dtype), float_dtype(added))
    joined = Tensor.empty((len(rows) + len(added), rows.shape[1]), dtype, device=rows.device)
    converted(rows, dtype, budget).copy_to(joined[: len(rows)])
    joined[len(rows) :].upload(added.astype(dtype, copy=False))
    return in_library_of(first, joined)


class _Grown:
    """The rows that a model was fitted to, as it keeps them, and its own copies of those added."""

    def __init__(self, first: Any, added: tuple[Any, ...] = (), lost: float = 0.0) -> None:
        self.first, self.added, self.lost = first, added, lost
        self.tail: Index | None = None

    def with_rows(self, rows: Any) -> "_Grown":
        """Pieces double in length, so that they stay few, and a row is seldom copied."""
        added = [*self.added, rows]
        while len(added) > 1 and added[-2].shape[0] < 2 * added[-1].shape[0]:
            added[-2:] = [_stacked(added[-2:])]
        return _Grown(self.first, tuple(added), self.lost)

    def joined(self) -> Any:
        if device_of(self.first):
            return _stacked_on_device(self.first, dense(_stacked(self.added)))
        return _stacked([self.first, *self.added])


class GrowingMixin(DeviceNeighborsMixin):
    """While a model has a tail, `_grown` takes the place of `_fit_X` in its state."""

    @cached_property
    def _fit_X(self) -> Any:  # type: ignore[override]
        """Whoever reads the rows as one matrix has them joined."""
        if (grown := vars(self).get("_grown")) is None:
            with suppress(KeyError):  # Another thread may just have joined them.
                return vars(self)["_fit_X"]
            raise AttributeError(f"This {type(self).__name__} has no fitted rows.")
        self._fit_X = joined = grown.joined()
        self.__dict__.pop("_grown", None)
        return joined

    @property
    def _first_rows(self) -> Any:
        grown = vars(self).get("_grown")
        return self._fit_X if grown is None else grown.first

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if grown := state.pop("_grown", None):
            state["_fit_X"] = _stacked([on_host(grown.first), *grown.added])
        return state

    @contextmanager
    def _whole_fit(self) -> Iterator[None]:
        with super()._whole_fit():
            self.__dict__.pop("_grown", None)
            yield

    @standard_float_mode()
    def partial_fit(self, X: MatrixLike, y: object = None) -> Self:
        """Add rows, which take the next indices. A model that isn't fitted is fitted to them.

        The time is in proportion to the rows added, and searches then give the bits of one `fit`
        on all the rows. If it fails or is interrupted, the model stays as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The model keeps a copy.
        y : Ignored

        Returns
        -------
        self
        """
        if not hasattr(self, "_first_rows"):
            return self.fit(X)
        if self.effective_metric_ == "precomputed":
            raise ValueError("Rows can't be added to precomputed distances: fit them all again.")
        first, rows = self._first_rows, self._added_rows(X)
        shape = self.n_samples_fit_ + rows.shape[0], rows.shape[1]
        check_pair(shape, shape)
        index = self._new_index(rows, device_for(first))  # It refuses bad values.
        grown = (vars(self).get("_grown") or _Grown(first)).with_rows(unconverted(rows))
        if grown.added[0] is unconverted(rows):
            grown.tail = index
        with all_or_nothing(self):
            self._grown, self.n_samples_fit_ = grown, shape[0]
            self.__dict__.pop("_fit_X", None)
        return self

    def _added_rows(self, X: MatrixLike) -> Matrix:
        """Return the model's own copy of X, on the host, and as sparse as the first rows are."""
        narrow = is_narrow(first := self._first_rows)
        if narrow and device_of(X) and is_narrow(X):  # `on_host` would widen bfloat16.
            return np.array(read_matrix(X, self, narrow=True))
        rows = read_matrix(on_host(X), self, copy=True, narrow=narrow)
        if sparse.issparse(first):
            return type(first)(unconverted(rows), dtype=rows.dtype)
        if sparse.issparse(rows):
            return dense(rows)
        return read_matrix(np.array(unconverted(rows)), narrow=narrow) if is_mapped(rows) else rows

    def _indexes_for(self, device: Device, n_queries: int, k: int) -> list[Index]:
        if (grown := vars(self).get("_grown")) is None:
            return super()._indexes_for(device, n_queries, k)
        n_first, n_features = grown.first.shape
        n_added, tail = self.n_samples_fit_ - n_first, grown.tail
        is_indexed = tail is not None and tail.device == device
        grown.lost += lost_to_tail(n_queries, k)
        grown.lost += 0 if is_indexed else indexing_time(n_added, n_features, device)
        if joining_pays(n_first, n_added, n_features, grown.lost) and not is_mapped(grown.first):
            with suppress(OutOfMemoryError):  # A device has no room for a second copy.
                self._fit_X  # noqa: B018
                self.__dict__.pop("_grown", None)  # An earlier join may have stopped just short.
                del grown, tail
            if "_grown" not in vars(self):
                return super()._indexes_for(device, n_queries, k)
        if not is_indexed:
            grown.added = (_stacked(grown.added),)
            rows = read_matrix(grown.added[0], narrow=is_narrow(grown.first))
            tail = grown.tail = self._new_index(rows, device)
        first = self._index(device)  # Another thread may have joined the rows meanwhile.
        return [first, tail] if first.X.shape[0] == n_first else [first]
