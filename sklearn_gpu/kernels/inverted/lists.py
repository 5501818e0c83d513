"""The inverted index of a segment: for each feature, the rows that have it, with their codes."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...runtime import Tensor
from ..basic.metrics import Metric
from ..budget import Budget, uploaded
from ..tuning import groups_for, round_up
from .program import PANEL, USUAL_CODE, Csr, make_program

# The most that a segment takes, while it is made, for each stored value and for each row.
VALUE_BYTES, ROW_BYTES = 48, 24

_LEAST_DENSE_SHARE = 1 / 16  # Of the rows. From there on, a column is quicker than a list.
_COLUMN_ENTRIES_PER_VALUE = {"cpu": 4, "gpu": 1.25}  # A GPU reads columns from far memory.
_SAMPLED_VALUES = 1024
_GREATEST_SCALE = 2.0**400  # Its square must not overflow.


class InvertedSegment(NamedTuple):
    """Consecutive sparse rows on a device, by row for measuring and by feature for screening."""

    first_row: int
    n_rows: int
    n_features: int
    rows: Csr
    longest: int  # The most values in a row.
    lengths: Tensor
    least_length: float
    scale: float
    offsets: Tensor
    list_features: Tensor  # Rising. Only those that some row has.
    list_starts: Tensor
    list_columns: Tensor  # Each list's dense column, or -1.
    listed_rows: Tensor
    listed_codes: Tensor
    columns: Tensor  # (panels, columns, PANEL)
    head_norms: Tensor


def _scale_for(values: np.ndarray) -> float:
    """Go by the median, so that an outlier spoils only its own row's bound."""
    sample = np.abs(values[:: len(values) // _SAMPLED_VALUES + 1], dtype=np.float64)
    usual = float(np.median(sample[sample > 0])) if sample.any() else 1.0
    return USUAL_CODE / max(usual, 1 / _GREATEST_SCALE)


def by_feature(X: sparse.csr_array, codes: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the features that occur, where the list of each starts, and the rows and codes."""
    features, places, width = None, X.indices, X.shape[1]
    if width > 4 * len(places):  # Counting every feature would be out of proportion.
        features, places = np.unique(places, return_inverse=True)
        width = max(1, len(features))
    lists = sparse.csr_array((codes, places, X.indptr), (X.shape[0], width)).tocsc()
    used = np.flatnonzero(np.diff(lists.indptr))
    starts = np.append(lists.indptr[used], len(codes))
    return used if features is None else features[used], starts, lists.indices, lists.data


def _dense_lists(starts: np.ndarray, n_rows: int, kind: str) -> np.ndarray:
    """Return the longest lists, as many as pay and keep the columns in proportion to the values."""
    counts = np.diff(starts)
    frequent = np.flatnonzero(counts >= _LEAST_DENSE_SHARE * n_rows)
    most = int(_COLUMN_ENTRIES_PER_VALUE[kind] * int(starts[-1])) // round_up(n_rows, PANEL)
    return frequent[np.argsort(-counts[frequent], kind="stable")[:most]]


def invert(X: sparse.csr_array, first_row: int, metric: Metric, budget: Budget) -> InvertedSegment:
    """Index valid rows. The device encodes them, and SciPy transposes the codes."""
    device, (n_rows, n_features) = budget.device, X.shape
    program, n_padded = make_program(metric, device=device), round_up(n_rows, PANEL)
    n_groups = groups_for(device, n_rows, program.group_size)
    rows, scale = Csr.of(X, budget), _scale_for(X.data)
    codes, lengths = budget.empty(X.nnz, "float32"), budget.empty(n_rows, "float64")
    offsets, head_norms = (budget.empty(n_padded, "float32") for _ in range(2))
    offsets._zero()
    program.launch(
        "encode_rows", n_groups, *rows, n_rows, n_features, scale, codes, lengths, offsets
    )

    features, starts, listed_rows, listed_codes = by_feature(X, codes.numpy())
    codes.upload(listed_codes)
    lists = uploaded(starts, "int32", budget), uploaded(listed_rows, "int32", budget), codes
    dense = _dense_lists(starts, n_rows, device.kind)
    list_columns = np.full(len(features), -1, np.int32)
    list_columns[dense] = np.arange(len(dense))

    columns = budget.empty((n_padded // PANEL, len(dense), PANEL), "float32")
    columns._zero()
    chosen = uploaded(dense, "int32", budget)
    program.launch("fill_columns", n_groups, chosen, len(dense), *lists, columns)
    program.launch("measure_heads", n_groups, columns, len(dense), n_padded, head_norms)
    return InvertedSegment(
        first_row=first_row,
        n_rows=n_rows,
        n_features=n_features,
        rows=rows,
        longest=int(np.diff(X.indptr).max()),
        lengths=lengths,
        least_length=float(lengths.numpy().min()),
        scale=scale,
        offsets=offsets,
        list_features=uploaded(features, "int32", budget),
        list_starts=lists[0],
        list_columns=uploaded(list_columns, "int32", budget),
        listed_rows=lists[1],
        listed_codes=codes,
        columns=columns,
        head_norms=head_norms,
    )
