"""The screens, as data: a format that rounds rows, in the form in which a device multiplies it."""

from dataclasses import dataclass, replace
from functools import cache

from ...runtime import Device
from ..pacing import Arithmetic
from ..sources import Macros
from ..tuning import ceil_div, round_up, tuning_for
from .formats import FLOAT16, FLOAT32, INT16, INT16_AS_FLOAT32, Format


@dataclass(frozen=True)
class Screen:
    """How a device lays out and multiplies rows of one format.

    Attributes
    ----------
    format : Format
    form : str
        The suffix of its source files.
    panel_rows : int
        Rows that are packed together, on the side that has many: the data.
    tile_rows : int
        The same for the other side: the queries, or the centres.
    lanes : int
        Words in a vector register.
    word_multiple : int
        A packed row has enough words for its features, rounded up to this multiple.
    intrinsic : str
        LLVM's name for the instruction that multiplies words, if the device has it.
    uses_wgmma : bool
        Whether tensor cores are driven by Hopper's instruction.
    """

    format: Format
    form: str
    panel_rows: int
    tile_rows: int
    lanes: int = 1
    word_multiple: int = 1
    intrinsic: str = ""
    uses_wgmma: bool = False

    def source(self, stem: str) -> str:
        """Return the path of this screen's form of a kernel."""
        return f"{stem}_{self.form}.{'cuh' if self.form == 'tensor' else 'cl'}"

    @property
    def packing_sources(self) -> tuple[str, ...]:
        """The paths of the sources that the packing kernels share."""
        rounding = {"tensor": ["screen/halves.cuh"], "tiled": ["screen/words_tiled.cl"]}
        return "screen/bound.cl", "screen/packing.cl", *rounding.get(self.form, [])

    @property
    def product_sources(self) -> tuple[str, ...]:
        """The paths of the sources that compute scores."""
        if self.form != "tensor":
            return (self.source("screen/product"),)
        generation = "hopper" if self.uses_wgmma else "ampere"
        parts = "tensor_tiles", f"tensor_{generation}", "product_tensor"
        return tuple(f"screen/{part}.cuh" for part in parts)

    @property
    def arithmetic(self) -> Arithmetic:
        return "tensor" if self.form == "tensor" else "float32"

    def n_words(self, n_features: int) -> int:
        return round_up(ceil_div(n_features, self.format.features_per_word), self.word_multiple)

    def macros(self) -> Macros:
        named = {"MULTIPLY_PAIRS_INTRINSIC": f'"{self.intrinsic}"'} if self.intrinsic else {}
        return named | {
            "word_t": self.format.word_dtype,
            "FEATURES_PER_WORD": self.format.features_per_word,
            "PANEL": self.panel_rows,
            "TILE": self.tile_rows,
            "LANES": self.lanes,
        }


# By vector width. A tile takes 2 * tile_rows registers: AVX-512 has 32, and the others 16.
_VECTOR_SCREENS = {
    lanes: Screen(INT16, "vector", panel_rows=2 * lanes, tile_rows=tile_rows, lanes=lanes)
    for lanes, tile_rows in [(16, 8), (8, 6), (4, 6)]
}
_X86_INTRINSICS = {
    16: "llvm.x86.avx512.pmaddw.d.512",
    8: "llvm.x86.avx2.pmadd.wd",
    4: "llvm.x86.sse2.pmadd.wd",
}
_TILED_SCREEN = Screen(FLOAT32, "tiled", panel_rows=128, tile_rows=128)
_TENSOR_SCREEN = Screen(FLOAT16, "tensor", 128, 128, word_multiple=8)
_MOST_FLOAT16_FEATURES = 2**16


def fastest_format(device: Device, n_features: int) -> Format:
    if device.compute_capability >= 80 and n_features <= _MOST_FLOAT16_FEATURES:
        return FLOAT16
    return INT16 if tuning_for(device).form == "vector" else FLOAT32


def searched_format(device: Device, n_features: int) -> Format:
    """An index keeps its codes, so they take two bytes for a value on every device."""
    format = fastest_format(device, n_features)
    return INT16_AS_FLOAT32 if format is FLOAT32 else format


@cache
def screen_of(format: Format, device: Device) -> Screen:
    """Return the form in which the device runs a format."""
    if format is FLOAT16:
        return replace(_TENSOR_SCREEN, uses_wgmma=device.compute_capability == 90)
    if format is INT16:
        screen = _VECTOR_SCREENS.get(device.vector_width, _VECTOR_SCREENS[4])
        return replace(screen, intrinsic=_X86_INTRINSICS[screen.lanes]) if device.is_x86 else screen
    return replace(_TILED_SCREEN, format=format)


def searched_screen(device: Device, n_features: int) -> Screen:
    return screen_of(searched_format(device, n_features), device)


def screen_for(device: Device, n_features: int = 1) -> Screen:
    return screen_of(fastest_format(device, n_features), device)
