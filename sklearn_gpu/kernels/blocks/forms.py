"""The instructions by which an x86 CPU multiplies bytes, as data."""

from dataclasses import dataclass

from ..sources import Macros
from ..tuning import ceil_div, round_up

# By lanes: LLVM's names for pmaddubsw and pmaddwd.
_PAIR_INTRINSICS = {
    8: ("llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd"),
    16: ("llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512"),
}


@dataclass(frozen=True)
class ByteForm:
    """How bytes are laid out and multiplied.

    Attributes
    ----------
    name : str
    lanes : int
        Words in a vector register. A panel of rows fills two.
    tile_rows : int
        Queries that are multiplied with a panel at once.
    speed : float
        Rough products of bytes in a nanosecond of one core.
    run : int
        Words whose products are added in one go.
    bias : int
        What is added to a query's codes, to make them unsigned. 64 leaves room for sums in 16 bits.
    features : tuple of str
        What it needs beyond the device's vectors, as LLVM names it.
    flags : tuple of str
        The same, as Linux names it.
    """

    name: str
    lanes: int
    tile_rows: int
    speed: float
    run: int
    bias: int
    features: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()

    @property
    def panel_rows(self) -> int:
        return 2 * self.lanes

    @property
    def sources(self) -> tuple[str, ...]:
        return "blocks/lanes.cl", f"blocks/bytes_{'vector' if self.bias else 'amx'}.cl"

    def n_words(self, width: int) -> int:
        """Return the words of a row's codes. Matrix registers need runs of equal length."""
        n_words = ceil_div(width, 4)
        return n_words if self.bias else round_up(n_words, ceil_div(n_words, self.run))

    def panel_size(self, width: int) -> int:
        """Return the words of a panel, with those that cancel the bias."""
        n_words = self.n_words(width)
        return self.panel_rows * (n_words + (ceil_div(n_words, self.run) if self.bias else 0))

    def macros(self) -> Macros:
        target = f'__attribute__((target("{",".join(self.features)}")))' if self.features else ""
        multiply_pairs, add_pairs = _PAIR_INTRINSICS[self.lanes]
        has_short_sums = self.bias == 64
        return {
            "MULTIPLY_PAIRS": f'"{multiply_pairs}"',
            "ADD_PAIRS": f'"{add_pairs}"',
            "HAS_SHORT_SUMS": int(has_short_sums),
            "TARGET": target,
            "LANES": self.lanes,
            "PANEL": self.panel_rows,
            "TILE": self.tile_rows,
            "RUN": self.run,
            "BIAS": self.bias,
            "GREATEST_QUERY_CODE": 64 if has_short_sums else 127,
            # Rounding lengthens 32 codes by under 3, and 144 * 226 fits a short.
            "LONGEST_QUERY": 141,
            "LONGEST_ROW": 223,
        }


AVX2 = ByteForm("AVX2", lanes=8, tile_rows=6, speed=100, run=16, bias=64)
AVX512 = ByteForm("AVX-512", lanes=16, tile_rows=8, speed=150, run=16, bias=64)
VNNI = ByteForm("VNNI", 16, 8, 250, 2**20, 128, ("avx512vnni",), ("avx512_vnni",))
AMX = ByteForm("AMX", 16, 32, 400, 16, 0, ("amx-tile", "amx-int8"), ("amx_tile", "amx_int8"))
FORMS = AMX, VNNI, AVX512, AVX2  # The fastest first.
