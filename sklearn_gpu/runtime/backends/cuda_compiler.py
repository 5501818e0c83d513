"""NVRTC, and a cache of its cubins on disk."""

import hashlib
from contextlib import suppress
from functools import cache

from cuda.bindings import nvrtc
from cuda.core import Program, ProgramOptions
from cuda.core.utils import FileStreamProgramCache, make_program_cache_key

from ..dialects import to_cuda
from ..errors import CompileError

_LEAST_CAPABILITY = 75
_CACHE_BYTES = 512 * 2**20
_DIGEST_BYTES = hashlib.sha256().digest_size


@cache
def _disk_cache() -> FileStreamProgramCache:
    """Return cuda-core's cache, which is safe against concurrent writers."""
    return FileStreamProgramCache(max_size_bytes=_CACHE_BYTES)


def defect_of(compute_capability: int, driver_version: int) -> str:
    """Return why our kernels can't be compiled for a card or loaded by its driver, if so."""
    if compute_capability < _LEAST_CAPABILITY:
        return (
            f"it is sm_{compute_capability}, and the kernels need sm_{_LEAST_CAPABILITY} or later"
        )
    driver_major = driver_version // 1000
    if driver_major < 12:
        return f"its driver is for CUDA {driver_major}, and the kernels need 12 or later"
    extra = f"pip install '.[{'cuda12' if driver_major == 12 else 'cuda'}]'"
    try:
        (_, major, minor), (_, known) = nvrtc.nvrtcVersion(), nvrtc.nvrtcGetSupportedArchs()
    except RuntimeError:
        return f"the compiler NVRTC doesn't load. Run {extra}"
    if major > driver_major:
        return f"its driver is too old for NVRTC {major}. Update it, or run {extra}"
    if compute_capability not in known:
        return f"NVRTC {major}.{minor} doesn't know sm_{compute_capability}. Update NVRTC"
    return ""


def _options(compute_capability: int) -> ProgramOptions:
    # Hopper's own instructions need the target with the suffix.
    suffix = "a" if compute_capability == 90 else ""
    return ProgramOptions(
        arch=f"sm_{compute_capability}{suffix}",
        std="c++17",
        fma=False,
        device_as_default_execution_space=True,
        disable_warnings=True,
    )


def compile_cubin(source: str, group_size: int, compute_capability: int) -> bytes:
    """Compile OpenCL C for a CUDA architecture. This needs neither a GPU nor a driver."""
    program = Program(to_cuda(source, group_size), "c++", _options(compute_capability))
    try:
        return bytes(program.compile("cubin").code)
    except Exception as error:  # cuda-core doesn't export its exception's class.
        raise CompileError(str(error)) from None


def cached_cubin(source: str, group_size: int, compute_capability: int) -> bytes:
    """Like `compile_cubin`, but reuse a file from an earlier process if there is a sound one."""
    key = make_program_cache_key(
        code=to_cuda(source, group_size),
        code_type="c++",
        options=_options(compute_capability),
        target_type="cubin",
        extra_digest=b"sklearn_gpu: SHA-256, then cubin",
    )
    with suppress(OSError, RuntimeError):  # The home folder may be read-only, or missing.
        stored = bytes(_disk_cache().get(key) or b"")
        if hashlib.sha256(stored[_DIGEST_BYTES:]).digest() == stored[:_DIGEST_BYTES]:
            return stored[_DIGEST_BYTES:]
    cubin = compile_cubin(source, group_size, compute_capability)
    with suppress(OSError, RuntimeError):
        _disk_cache()[key] = hashlib.sha256(cubin).digest() + cubin
    return cubin
