"""The screens, as data: how each stores rows, how large its tiles are, and how much it errs."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...runtime import Device
from ..tuning import ceil_div, round_up, tuning_for

FLOAT32_ROUNDING = 2.0**-24


@dataclass(frozen=True)
class Screen:
    """One way to store rows and multiply them.

    Attributes
    ----------
    form : str
        The suffix of its source files.
    word_dtype : numpy.dtype
        The tensor type of a 32-bit word of packed rows.
    features_per_word, word_multiple : int
        A packed row has enough words for its features, rounded up to this multiple.
    panel_rows : int
        Rows that are packed together, on the side that has many: the data.
    tile_rows : int
        The same for the other side: the queries, or the centres.
    lanes : int
        Words in a vector register.
    product_error : (float, float)
        A dot product of d features errs by at most ``(a + b d) |q| |y|``, in float32 roundings.
    storage_error : (float, float)
        Packing moves a row by at most ``(a + b sqrt(d))`` times its norm.
    intrinsic : str
        LLVM's name for the instruction that multiplies words, if the device has it.
    uses_wgmma : bool
        Whether tensor cores are driven by Hopper's instruction.
    resident_groups : int
        Work-groups of a tensor-core kernel that a multiprocessor holds at once.
    """

    form: str
    word_dtype: np.dtype
    features_per_word: int
    word_multiple: int
    panel_rows: int
    tile_rows: int
    lanes: int
    product_error: tuple[float, float]
    storage_error: tuple[float, float]
    intrinsic: str = ""
    uses_wgmma: bool = False
    resident_groups: int = 0

    def source(self, stem: str) -> str:
        """Return the path of this screen's form of a kernel."""
        return f"{stem}_{self.form}.{'cuh' if self.form == 'tensor' else 'cl'}"

    @property
    def product_sources(self) -> tuple[str, ...]:
        """The paths of the sources that compute scores."""
        if self.form != "tensor":
            return (self.source("screen/product"),)
        generation = "hopper" if self.uses_wgmma else "ampere"
        parts = "tensor_tiles", f"tensor_{generation}", "product_tensor"
        return tuple(f"screen/{part}.cuh" for part in parts)

    def n_words(self, n_features: int) -> int:
        return round_up(ceil_div(n_features, self.features_per_word), self.word_multiple)

    def dot_error(self, n_features: int) -> float:
        constant, per_feature = self.product_error
        first_order = (constant + per_feature * n_features) * FLOAT32_ROUNDING
        return first_order / (1 - first_order)

    def worst_residual_ratio(self, n_features: int) -> float:
        return self.storage_error[0] + self.storage_error[1] * math.sqrt(n_features)

    def macros(self) -> dict[str, Any]:
        named = {"MULTIPLY_PAIRS_INTRINSIC": f'"{self.intrinsic}"'} if self.intrinsic else {}
        return named | {
            "word_t": self.word_dtype,
            "PANEL": self.panel_rows,
            "TILE": self.tile_rows,
            "LANES": self.lanes,
        }


def _int16_screen(lanes: int, tile_rows: int) -> Screen:
    """Integer products are exact, and a CPU does twice as many of them as float32 FMAs."""
    return Screen(
        form="vector",
        word_dtype=np.dtype("int32"),
        features_per_word=2,
        word_multiple=1,
        panel_rows=2 * lanes,
        tile_rows=tile_rows,
        lanes=lanes,
        product_error=(4, 0),
        storage_error=(0, 1 / 65000),
    )


# By vector width. A tile takes 2 * tile_rows registers: AVX-512 has 32, and the others 16.
_VECTOR_SCREENS = {16: _int16_screen(16, 8), 8: _int16_screen(8, 6), 4: _int16_screen(4, 6)}

_X86_INTRINSICS = {
    16: "llvm.x86.avx512.pmaddw.d.512",
    8: "llvm.x86.avx2.pmadd.wd",
    4: "llvm.x86.sse2.pmadd.wd",
}

FLOAT32_SCREEN = Screen(
    form="tiled",
    word_dtype=np.dtype("float32"),
    features_per_word=1,
    word_multiple=1,
    panel_rows=128,
    tile_rows=128,
    lanes=1,
    product_error=(2, 1),
    storage_error=(2 * FLOAT32_ROUNDING, 0),
)


# Tensor cores align a few products and truncate them. No generation loses more than five
# truncations, of two roundings each, per four features.
FLOAT16_SCREEN = Screen(
    form="tensor",
    word_dtype=np.dtype("int32"),
    features_per_word=2,
    word_multiple=8,
    panel_rows=128,
    tile_rows=128,
    lanes=1,
    product_error=(12, 2.5),
    storage_error=(1.01 * 2.0**-11, 2.0**-17),
    resident_groups=2,
)
_MOST_FLOAT16_FEATURES = 2**16


def screen_for(device: Device, n_features: int = 1) -> Screen:
    if device.compute_capability >= 80 and n_features <= _MOST_FLOAT16_FEATURES:
        return replace(FLOAT16_SCREEN, uses_wgmma=device.compute_capability == 90)
    if tuning_for(device).form == "vector":
        screen = _VECTOR_SCREENS.get(device.vector_width, _VECTOR_SCREENS[4])
        return replace(screen, intrinsic=_X86_INTRINSICS[screen.lanes]) if device.is_x86 else screen
    return FLOAT32_SCREEN
