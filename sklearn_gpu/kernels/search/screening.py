"""Building a kernel that screens, and sharing its panels out among work-groups."""

from functools import cached_property, lru_cache

from ...runtime import Device
from ..screen.screens import Screen
from ..sources import Macros, load_program
from ..tuning import ceil_div, groups_for, round_up

_MOST_FEATURES_BESIDE_ANOTHER_GROUP = 192  # Of queries that stay in half of the shared memory.
_TWO_TILES: Macros = {"group_size": 512, "DYNAMIC_SHARED_BYTES": 219_184}
_MOST_WAVES = 16
_START_IN_TILES = 2  # The time in which a group fills its stages, and adds its last hits.


@lru_cache(maxsize=256)
def _filling_whole_waves(n_blocks: int, n_panels: int, n_resident: int, tiles_at_once: int) -> int:
    """Groups take equally long, so a wave that is nearly empty costs as much as a full one."""

    def duration(length: int) -> int:
        n_waves = ceil_div(n_blocks * ceil_div(n_panels, length), n_resident)
        return n_waves * (length + _START_IN_TILES * tiles_at_once)

    n_ranges = (max(1, (1 + wave) * n_resident // n_blocks) for wave in range(_MOST_WAVES))
    return min((round_up(ceil_div(n_panels, n), tiles_at_once) for n in n_ranges), key=duration)


class Screening:
    """A program of the screen's product and the sources in `paths`, which have the `kernel`."""

    def __init__(
        self, device: Device, screen: Screen, n_features: int, kernel: str, *paths: str
    ) -> None:
        self._device, self._screen, self._kernel = device, screen, kernel
        takes_two = screen.uses_wgmma and n_features > _MOST_FEATURES_BESIDE_ANOTHER_GROUP
        self._tiles_at_once = 2 if takes_two else 1
        macros = screen.macros() | (_TWO_TILES if takes_two else {})
        paths = *screen.product_sources, "search/candidates.cl", *paths
        self.program = load_program(device, *paths, **macros)

    @cached_property
    def _n_resident(self) -> int:
        return self.program.n_resident(self._kernel)

    def panels_per_task(self, n_blocks: int, n_panels: int) -> int:
        """Return the length of a task, if each block of queries meets that many panels."""
        if self._screen.form == "tensor":
            return _filling_whole_waves(n_blocks, n_panels, self._n_resident, self._tiles_at_once)
        return ceil_div(n_panels, ceil_div(groups_for(self._device, n_blocks * n_panels), n_blocks))
