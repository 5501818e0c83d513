"""The narrow dtypes in which searched rows are stored. Float32 holds all their values."""

import numpy as np

BFLOAT16 = np.dtype([("bfloat16", np.uint16)])  # NumPy lacks it, and can't compute in this record.
HALVES = np.dtype("float16"), BFLOAT16
NARROW_ROWS = (*HALVES, np.dtype("uint8"), np.dtype("int8"))


def wide_dtype(dtype: np.dtype) -> np.dtype:
    """Return the dtype in which such rows are read."""
    return np.dtype("float32") if dtype in NARROW_ROWS else dtype


def widened(values: np.ndarray) -> np.ndarray:
    """Return narrow values as float32, and any others as they are."""
    if values.dtype == BFLOAT16:
        return np.left_shift(values.view(np.uint16), 16, dtype=np.uint32).view(np.float32)
    return values.astype(wide_dtype(values.dtype), copy=False)
