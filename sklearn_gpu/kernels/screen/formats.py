"""The number formats that rows are rounded to, and how much each errs on any device."""

import math
from dataclasses import dataclass

import numpy as np

_FLOAT32_ROUNDING = 2.0**-24


@dataclass(frozen=True, eq=False)
class Format:
    """One way to round rows, and the two errors that the bound needs.

    Attributes
    ----------
    name : str
    word_dtype : numpy.dtype
        The tensor type of a 32-bit word of packed rows.
    features_per_word : int
    product_error : (float, float)
        A dot product of d features errs by at most ``(a + b d) |q| |y|``, in float32 roundings.
    storage_error : (float, float)
        Packing moves a row by at most ``(a + b sqrt(d))`` times its norm.
    """

    name: str
    word_dtype: np.dtype
    features_per_word: int
    product_error: tuple[float, float]
    storage_error: tuple[float, float]

    def dot_error(self, n_features: int) -> float:
        constant, per_feature = self.product_error
        first_order = (constant + per_feature * n_features) * _FLOAT32_ROUNDING
        return first_order / (1 - first_order)

    def worst_residual_ratio(self, n_features: int) -> float:
        return self.storage_error[0] + self.storage_error[1] * math.sqrt(n_features)


# Integer products are exact, and a CPU does twice as many of them as float32 FMAs.
INT16 = Format("int16", np.dtype("int32"), 2, product_error=(4, 0), storage_error=(0, 1 / 65000))

FLOAT32 = Format("float32", np.dtype("float32"), 1, (2, 1), (2 * _FLOAT32_ROUNDING, 0))

# What an index holds without tensor cores: half the memory, and widened exactly as it is read.
INT16_AS_FLOAT32 = Format("int16 as float32", np.dtype("int32"), 2, (2, 1), (0, 1 / 32000))

# Tensor cores align a few products and truncate them. No generation loses more than five
# truncations, of two roundings each, per four features.
FLOAT16 = Format("float16", np.dtype("int32"), 2, (12, 2.5), (1.01 * 2.0**-11, 2.0**-17))
