"""Rows in the narrow dtypes, beside the same values in float64."""

import numpy as np

from sklearn_gpu import Tensor
from sklearn_gpu.runtime.narrow import BFLOAT16


def rounded(values, dtype):
    """An array of that dtype, or for bfloat16 a tensor, and what it holds in float64."""
    if dtype == "bfloat16":
        bits = values.astype(np.float32).view(np.uint32) & 0xFFFF0000
        rows = Tensor.from_numpy((bits >> 16).astype(np.uint16).view(BFLOAT16))
        return rows, bits.view(np.float32).astype(np.float64)
    if dtype != "float16":
        limits = np.iinfo(dtype)
        values = (60 * values + limits.min + 128).clip(limits.min, limits.max)
    return values.astype(dtype), values.astype(dtype).astype(np.float64)


def untidy(n_rows, n_features, dtype, seed=0):
    """Such rows with copies, zeros, the dtype's greatest values and its least."""
    values = np.random.default_rng(seed).standard_normal((n_rows, n_features))
    least, greatest = (2.0**-133, 2.0**127) if dtype == "bfloat16" else (2.0**-24, 65504)
    values[1], values[2] = 0, np.rint(4 * values[2]) * least
    values[3] = np.sign(values[3]) * greatest
    values[-9:] = values[5]
    return rounded(values, dtype)
