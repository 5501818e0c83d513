"""What the host has free for this process, within the limits of its control groups.

Cached files never count as taken, since the system drops them when it needs the room.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

_PROC, _CGROUPS = Path("/proc"), Path("/sys/fs/cgroup")
# Some systems report nothing free, and then give up a cache of their own.
_LEAST_FREE = 64 * 2**20
_UNLIMITED = 2**62


class _Version(NamedTuple):
    """The names that a version of control groups has for its files and figures."""

    limit: str
    swap_limit: str
    swap_limit_includes_ram: bool
    taken: tuple[str, ...]


_V1 = _Version(
    "memory.limit_in_bytes", "memory.memsw.limit_in_bytes", True, ("total_rss", "total_shmem")
)
_V2 = _Version("memory.max", "memory.swap.max", False, ("anon", "shmem"))


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _limit(path: Path) -> int:
    with suppress(ValueError):
        return int(_text(path))
    return _UNLIMITED


def _total(path: Path, *names: str) -> int:
    """Add up the named figures of a file that has a name and a number on each line."""
    lines = (line.split() for line in _text(path).splitlines() if line.startswith(names))
    return sum(int(words[1]) for words in lines if words[0] in names)


@cache
def _groups() -> list[tuple[Path, _Version]]:
    """Return this process's groups and those above them. A container may see only the top one."""
    groups = []
    for line in _text(_PROC / "self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            top, version = (_CGROUPS / "memory", _V1) if controllers else (_CGROUPS, _V2)
            own = Path(name.lstrip("/"))
            groups += [(top / folder, version) for folder in (own, *own.parents)]
    return [(folder, version) for folder, version in groups if (folder / version.limit).exists()]


def _swap_limits() -> Iterator[int]:
    for folder, version in _groups():
        limit = _limit(folder / version.swap_limit)
        if version.swap_limit_includes_ram and limit < _UNLIMITED:
            limit -= _limit(folder / version.limit)
        yield limit


def available_ram(held: int) -> int | None:
    """Return the RAM that would be free without the `held` bytes, if the system tells."""
    import psutil

    try:
        free, used = psutil.virtual_memory().available, psutil.Process().memory_info()
    except (OSError, psutil.Error):
        return None
    for folder, version in _groups():
        if (limit := _limit(folder / version.limit)) < _UNLIMITED:
            taken = _total(folder / "memory.stat", *version.taken) or used.rss - used.shared
            free = min(free, limit - taken)
    return int(max(free, _LEAST_FREE) + min(held, used.rss))  # Pages never written are still free.


def available_swap(held: int) -> int:
    """Return the swap that would be free without the `held` bytes. Only Linux tells."""
    if not (free := _total(_PROC / "meminfo", "SwapFree:")):
        return 0
    swapped = _total(_PROC / "self/status", "VmSwap:")
    return min([1024 * free + min(held, 1024 * swapped), *_swap_limits()])
