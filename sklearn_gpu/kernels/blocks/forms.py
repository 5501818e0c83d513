"""The instructions by which an x86 CPU multiplies bytes, as data."""

from dataclasses import dataclass

from ..sources import Macros
from ..tuning import ceil_div, round_up

_PAIRS_RUN = 16  # Words whose products are added in 16 bits.
_AMX_RUN = 16  # Words in a row of a matrix register.
_ONE_RUN = 2**20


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
    multiply, widen : str
        LLVM's names for the instruction and, if its sums have 16 bits, for the one that adds them.
    features : tuple of str
        What it needs beyond the device's vectors, as LLVM names it.
    flags : tuple of str
        The same, as Linux names it.
    """

    name: str
    lanes: int
    tile_rows: int
    speed: float
    multiply: str = ""
    widen: str = ""
    features: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()

    @property
    def panel_rows(self) -> int:
        return 2 * self.lanes

    @property
    def sources(self) -> tuple[str, ...]:
        return "blocks/lanes.cl", f"blocks/bytes_{'vector' if self.multiply else 'amx'}.cl"

    @property
    def _run(self) -> int:
        return _PAIRS_RUN if self.widen else _ONE_RUN if self.multiply else _AMX_RUN

    @property
    def bias(self) -> int:
        """What is added to a query's codes, to make them unsigned."""
        return 64 if self.widen else 128 if self.multiply else 0

    def n_words(self, width: int) -> int:
        """Return the words of a row's codes. Matrix registers need runs of equal length."""
        n_words = ceil_div(width, 4)
        return n_words if self.multiply else round_up(n_words, ceil_div(n_words, _AMX_RUN))

    def panel_size(self, width: int) -> int:
        """Return the words of a panel, with those that cancel the bias."""
        n_words = self.n_words(width)
        return self.panel_rows * (n_words + (ceil_div(n_words, self._run) if self.bias else 0))

    def macros(self) -> Macros:
        target = f'__attribute__((target("{",".join(self.features)}")))' if self.features else ""
        # Rounding lengthens 32 codes by under 3, and 144 * 226 fits a short.
        return ({"WIDEN": f'"{self.widen}"'} if self.widen else {}) | {
            "MULTIPLY": f'"{self.multiply}"',
            "TARGET": target,
            "LANES": self.lanes,
            "PANEL": self.panel_rows,
            "TILE": self.tile_rows,
            "RUN": self._run,
            "BIAS": self.bias,
            "GREATEST_QUERY_CODE": 64 if self.widen else 127,
            "LONGEST_QUERY": 141,
            "LONGEST_ROW": 223,
        }


AVX2 = ByteForm("AVX2", 8, 6, 100, "llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd")
AVX512 = ByteForm(
    "AVX-512", 16, 8, 150, "llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512"
)
VNNI = ByteForm(
    "VNNI",
    16,
    8,
    250,
    "llvm.x86.avx512.vpdpbusd.512",
    features=("avx512vnni",),
    flags=("avx512_vnni",),
)
AMX = ByteForm(
    "AMX", 16, 32, 800, features=("amx-tile", "amx-int8"), flags=("amx_tile", "amx_int8")
)
FORMS = AMX, VNNI, AVX512, AVX2  # The fastest first.
