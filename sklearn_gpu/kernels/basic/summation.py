"""The order in which reductions combine values. It is the same on every device, and on the host."""

import numpy as np

from ..tuning import ceil_div, round_up

ROW_CHUNK = 16384
COLUMN_CHUNK = 128
SHORTEST_ROW = 129
LANES = 256


def reduction_passes(length: int, n_inner: int) -> list[tuple[str, int, int]]:
    """List each pass's kernel, and the length of the axis before and after it."""
    along_rows = n_inner == 1 and length >= SHORTEST_ROW
    n_chunks = max(1, ceil_div(length, ROW_CHUNK if along_rows else COLUMN_CHUNK))
    first = ("reduce_rows" if along_rows else "reduce_columns", length, n_chunks)
    return [first] if n_chunks == 1 else [first, *reduction_passes(n_chunks, n_inner)]


def _add_chunks(values: np.ndarray, chunk: int, n_lanes: int) -> np.ndarray:
    """Add each chunk of the middle axis in `n_lanes` running totals, and these by halves."""
    n_outer, length, n_inner = values.shape
    chunk = min(chunk, round_up(max(length, 1), n_lanes))
    n_chunks = max(1, ceil_div(length, chunk))
    padded = np.pad(values, [(0, 0), (0, n_chunks * chunk - length), (0, 0)])
    steps = padded.reshape(n_outer, n_chunks, chunk // n_lanes, n_lanes, n_inner)
    totals = np.zeros((n_outer, n_chunks, n_lanes, n_inner))
    for step in range(chunk // n_lanes):
        totals += steps[:, :, step]
    while n_lanes := n_lanes // 2:
        totals = totals[:, :, :n_lanes] + totals[:, :, n_lanes:]
    return totals[:, :, 0]


def sum_on_host(values: np.ndarray, n_outer: int = 1, n_inner: int = 1) -> np.ndarray:
    """Add up the middle axis of ``[n_outer][length][n_inner]`` in float64, as the kernels do."""
    length = values.size // max(n_outer * n_inner, 1)
    values = values.reshape(n_outer, length, n_inner)
    with np.errstate(over="ignore", invalid="ignore"):
        for kernel, _, _ in reduction_passes(length, n_inner):
            sizes = (ROW_CHUNK, LANES) if kernel == "reduce_rows" else (COLUMN_CHUNK, 1)
            values = _add_chunks(values, *sizes)
    return values.reshape(-1)
