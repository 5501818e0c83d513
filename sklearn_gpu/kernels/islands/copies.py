"""Finding the rows that repeat an earlier one, so that each is scored once."""

from typing import NamedTuple

import numpy as np

from ...runtime import Tensor
from ..basic.rows import fill
from ..budget import Budget, uploaded
from ..screen.pack import scattering_step
from ..tuning import groups_for
from .sources import program_for_rows

_EMPTY = np.iinfo(np.int32).max


class Copies(NamedTuple):
    """The later copies of row i are ``rows[starts[i]:starts[i + 1]]``, in ascending order."""

    starts: Tensor
    rows: Tensor


class Distinct(NamedTuple):
    """Each row's original, and the `numbers` of the ``n_distinct[0]`` originals, scattered."""

    originals: Tensor
    numbers: Tensor
    n_distinct: Tensor


def find_distinct(rows: Tensor, budget: Budget) -> Distinct:
    """A row's original is the first row with its values. This doesn't wait for the device."""
    (n_rows, n_features), device = rows.shape, budget.device
    program = program_for_rows(device, (rows.dtype, rows.dtype), 0, "islands/copies.cl")
    n_groups, hashes = groups_for(device, n_rows, 32), budget.empty(n_rows, "int64")
    table, slots = fill(budget.empty(2 * n_rows, "int32"), _EMPTY), budget.empty(n_rows, "int32")
    program.launch("hash_rows", n_groups, rows, n_rows, n_features, hashes)
    program.launch("claim_slots", n_groups, hashes, n_rows, table, len(table), slots)
    del hashes
    originals, distinct = (budget.empty(n_rows, "int32") for _ in range(2))
    counter = fill(budget.empty(1, "int32"), 0)
    program.launch(
        "compare_rows",
        n_groups,
        *(rows, n_rows, n_features, scattering_step(n_rows)),
        *(table, slots, originals, distinct, counter),
    )
    return Distinct(originals, distinct, counter)


def list_copies(on_device: Tensor, n_distinct: int, budget: Budget) -> Copies:
    """Sort the rows by their originals. If there are copies, this waits for the device."""
    if n_distinct == len(on_device):
        return Copies(fill(budget.empty(n_distinct + 1, "int32"), 0), budget.empty(1, "int32"))
    originals = on_device.numpy()
    later = np.flatnonzero(originals != np.arange(len(originals), dtype=np.int32))
    theirs = originals[later].astype(np.int64)
    starts = np.bincount(theirs + 1, minlength=len(originals) + 1).cumsum()
    by_original = np.sort(theirs << 32 | later) & 0xFFFFFFFF
    return Copies(uploaded(starts, "int32", budget), uploaded(by_original, "int32", budget))
