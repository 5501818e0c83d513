"""Finding the rows that repeat an earlier one, so that each is scored once."""

from typing import NamedTuple

import numpy as np

from ...runtime import Tensor
from ..basic.rows import fill
from ..budget import Budget
from ..screen.pack import scattering_step
from ..tuning import groups_for
from .sources import program_for_rows

_EMPTY = np.iinfo(np.int32).max


class Copies(NamedTuple):
    """The later copies of row i are ``rows[starts[i]:starts[i + 1]]``, in ascending order."""

    starts: Tensor
    rows: Tensor


def uploaded(values: np.ndarray, dtype: str, budget: Budget) -> Tensor:
    tensor = budget.empty(values.shape, dtype)
    tensor.upload(values.astype(dtype))
    return tensor


def find_copies(rows: Tensor, budget: Budget) -> tuple[Tensor, Copies]:
    """Return the numbers of the distinct rows, in scattered order, and their copies."""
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
    n_distinct = int(counter.numpy()[0])
    del table, slots
    if n_distinct == n_rows:
        return distinct, Copies(fill(budget.empty(n_rows + 1, "int32"), 0), counter)
    return distinct[:n_distinct], _listed(originals.numpy(), budget)


def _listed(originals: np.ndarray, budget: Budget) -> Copies:
    later = np.flatnonzero(originals != np.arange(len(originals), dtype=np.int32))
    theirs = originals[later].astype(np.int64)
    starts = np.bincount(theirs + 1, minlength=len(originals) + 1).cumsum()
    by_original = np.sort(theirs << 32 | later) & 0xFFFFFFFF
    return Copies(uploaded(starts, "int32", budget), uploaded(by_original, "int32", budget))
