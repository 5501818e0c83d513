"""OpenCL binaries on disk, so that only the first process pays for compiling a program.

A file is a checksum and a binary. It appears whole, by renaming. Whatever goes wrong with a file or
with the folder costs only the time to compile.
"""

import hashlib
import os
import platform
import re
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

from ..errors import CompileError

Built = TypeVar("Built")

_CACHE_BYTES = 256 * 2**20
_DIGEST_BYTES = hashlib.sha256().digest_size


@cache
def processor_flags() -> str:
    """Machines that share a home folder may give one name to CPUs with different instructions."""
    with suppress(OSError), open("/proc/cpuinfo") as lines:
        for line in lines:
            if line.startswith(("flags", "Features")):
                return line
    return platform.node()


def _name(driver: str, source: str) -> str:
    options = sorted(item for item in os.environ.items() if item[0].startswith("CL_CONFIG_"))
    return hashlib.sha256(repr((driver, processor_flags(), options, source)).encode()).hexdigest()


def _folder() -> Path:
    """Return the folder, if no one else can put code in it."""
    base = Path(os.environ.get("XDG_CACHE_HOME", ""))
    folder = (base if base.is_absolute() else Path.home() / ".cache") / "sklearn_gpu"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.stat()
    if os.name == "posix" and (
        status.st_uid != os.geteuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    ):
        raise PermissionError(f"Other users can write to {folder}.")
    return folder


def _digest(name: str, binary: bytes) -> bytes:
    return hashlib.sha256(name.encode() + binary).digest()


def _load(name: str) -> bytes | None:
    with suppress(OSError, RuntimeError):  # Path.home raises the latter.
        path = _folder() / name
        stored = path.read_bytes()
        if _digest(name, stored[_DIGEST_BYTES:]) == stored[:_DIGEST_BYTES]:
            with suppress(OSError):
                os.utime(path)
            return stored[_DIGEST_BYTES:]
    return None


def _evict(folder: Path) -> None:
    """Remove the files that were used longest ago, and those that a killed writer left."""
    files = []
    for entry in os.scandir(folder):
        with suppress(OSError):  # Another process may be doing the same.
            files.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
    room = _CACHE_BYTES
    for _, size, path in sorted(files, reverse=True):
        if (room := room - size) < 0:
            with suppress(OSError):
                os.remove(path)


def _store(name: str, binary: bytes) -> None:
    with suppress(OSError, RuntimeError):
        folder = _folder()
        descriptor, partial = tempfile.mkstemp(dir=folder)
        try:
            with open(descriptor, "wb") as file:
                file.write(_digest(name, binary) + binary)
            os.replace(partial, folder / name)
        finally:
            Path(partial).unlink(missing_ok=True)
        _evict(folder)


def remembered(driver: str, question: str, ask: Callable[[], bool | None]) -> bool:
    """Return an answer about a driver, from disk if it is there. None counts as no, for now."""
    name = _name(driver, question)
    if stored := _load(name):
        return stored == b"yes"
    if (answer := ask()) is not None:
        _store(name, b"yes" if answer else b"no")
    return bool(answer)


def build_cached(
    driver: str,
    source: str,
    build: Callable[[str | bytes], Built],
    binary_of: Callable[[Built], bytes],
) -> Built:
    """Return ``build(binary)`` if there is a sound binary, and else ``build(source)``.

    `driver` names the device and the compiler's version.
    """
    if re.search(r"#\s*include", source):  # The other file may have changed.
        return build(source)
    name = _name(driver, source)
    if binary := _load(name):
        with suppress(CompileError):
            return build(binary)
    program = build(source)
    if binary := binary_of(program):
        _store(name, binary)
    return program
