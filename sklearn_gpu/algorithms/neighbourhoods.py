"""What is made of a search's results, on its device: votes, means and outlier factors."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..kernels.basic.convert import converted
from ..kernels.basic.neighbourhoods import neighbourhood_program
from ..kernels.budget import Budget, within_memory
from ..kernels.tuning import groups_for
from ..runtime import Device, Program, Tensor
from .rows.output import Array, copy_array


class _OfQueries(NamedTuple):
    """Marks an argument that has a row for each query."""

    values: Array


def _whole(table: Array, budget: Budget) -> Tensor:
    """Bring a table that has a few numbers for each fitted row."""
    if isinstance(table, Tensor) and table.device == budget.device and table.is_contiguous:
        return table
    tensor = budget.per_row(table.shape, table.dtype)
    copy_array(table, tensor)
    return tensor


def _slicer(values: Array, step: int, budget: Budget) -> Callable[[slice], Tensor]:
    """Return what gives up to `step` rows on the device, until it is called again."""
    whole = values if isinstance(values, Tensor) else Tensor._borrow(values, budget.device)
    if whole is not None:
        return whole.__getitem__
    buffer = budget.empty((step, *values.shape[1:]), values.dtype)

    def bring(part: slice) -> Tensor:
        rows = buffer[: len(values[part])]
        rows.upload(values[part])
        return rows

    return bring


def _placed(argument: object, step: int, budget: Budget) -> object:
    if isinstance(argument, _OfQueries):
        return _slicer(argument.values, step, budget)
    return _whole(argument, budget) if isinstance(argument, Array) else argument


class Neighbourhoods(NamedTuple):
    """A search's results. What is made of tensors is a tensor, and of arrays an array."""

    distances: Array
    indices: Array
    device: Device

    def _program(self, *dtypes: np.dtype, **named: np.dtype) -> Program:
        return neighbourhood_program(self.device, self.indices.shape[1], *dtypes, **named)

    def _run(self, program: Program, kernel: str, like: np.ndarray, *arguments: object) -> Array:
        """Run a kernel on slices of the queries. `like` is the result for no queries."""
        (n_queries, k), row_shape = self.indices.shape, like.shape[1:]
        given = _OfQueries(self.distances), _OfQueries(self.indices)

        def attempt(budget: Budget) -> Array:
            step = budget.rows_per_slice(n_queries, 8 * max(k, *row_shape, 1))
            values = [_placed(each, step, budget) for each in (*given, *arguments)]
            is_kept = isinstance(self.indices, Tensor)
            shape = n_queries, *row_shape
            result = budget.result(shape, like.dtype) if is_kept else np.empty(shape, like.dtype)
            buffer = budget.empty((0 if is_kept else step, *row_shape), like.dtype)
            for start in range(0, n_queries, step):
                part = slice(start, start + step)
                distances, indices, *rest = (v(part) if callable(v) else v for v in values)
                target = result[part]
                out = target if isinstance(target, Tensor) else buffer[: len(target)]
                n_groups = groups_for(self.device, len(out), 256)
                program.launch(kernel, n_groups, distances, indices, len(out), k, *rest, out)
                if not isinstance(target, Tensor):
                    out.download(target)
            return result

        return within_memory(attempt, self.device, k, 0)

    def winners(self, codes: np.ndarray, names: np.ndarray, by_distance: bool) -> Array:
        """Return each output's heaviest class. The fitted rows' `codes` are places in `names`."""
        words = names.view(f"i{names.itemsize}")
        program, like = self._program(word=words.dtype), words[:0]
        tables = codes.astype(np.int32), codes[0].size, words
        found = self._run(program, "vote", like.reshape(0, *codes.shape[1:]), by_distance, *tables)
        return (
            found._reinterpret(names.dtype)
            if isinstance(found, Tensor)
            else found.view(names.dtype)
        )

    def shares(self, codes: np.ndarray, n_classes: int, by_distance: bool) -> Array:
        program, like = self._program(), np.empty((0, n_classes))
        return self._run(program, "share", like, by_distance, codes.astype(np.int32), n_classes)

    def means(self, targets: np.ndarray, by_distance: bool) -> Array:
        """Return float32 for equal weights and float32 targets, and otherwise float64."""
        targets = targets if targets.dtype == np.float32 else targets.astype(np.float64, copy=False)
        like = targets[:0].astype(np.float64 if by_distance else targets.dtype)
        program = self._program(like.dtype, targets.dtype)
        return self._run(program, "average", like, by_distance, targets, targets[0].size)

    def distances_as(self, dtype: np.dtype) -> Array:
        if isinstance(self.distances, Tensor):
            return converted(self.distances, dtype, Budget.of(self.device))
        return self.distances.astype(dtype, copy=False)

    def densities(self, radii: Array, dtype: np.dtype) -> Array:
        """Return local reachability densities, with the distances rounded to `dtype`."""
        like = np.empty(0, np.result_type(dtype, radii.dtype))
        program = self._program(like.dtype, radii.dtype)
        return self._run(program, "find_density", like, bool(dtype == np.float32), radii)

    def negative_factors(self, own: Array, fitted: Array) -> Array:
        """Return minus the local outlier factors, from the queries' densities and the rows'."""
        program = self._program(own.dtype, fitted.dtype)
        return self._run(program, "find_factor", np.empty(0, own.dtype), _OfQueries(own), fitted)
