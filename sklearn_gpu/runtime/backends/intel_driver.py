"""Making the OpenCL loader find the CPU driver that pip installed."""

import ctypes
import os
import sys
from importlib import metadata

_LIBRARY_NAMES = ("libintelocl.so", "intelocl64.dll")
_VENDORS_KEY = r"HKLM\SOFTWARE\Khronos\OpenCL\Vendors"


def _installed_drivers() -> list[str]:
    try:
        files = metadata.files("intel-opencl-rt") or []
    except metadata.PackageNotFoundError:
        return []
    return [os.path.realpath(file.locate()) for file in files if file.name in _LIBRARY_NAMES]


def register_cpu_driver() -> None:
    """Add the driver to the loader's list, which is read once, at the first device query.

    The wheel's own ``.icd`` file names a path that doesn't exist.
    """
    known = [path for path in os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep) if path]
    if any(os.path.basename(path) in _LIBRARY_NAMES and os.path.exists(path) for path in known):
        return
    if drivers := _installed_drivers():
        os.environ["OCL_ICD_FILENAMES"] = os.pathsep.join(known + drivers)


def elevation_advice() -> str | None:
    """Say what to do if Windows' loader ignores that list, as it does for an administrator.

    That protects the machine, so only the user may choose to register the driver for all programs.
    """
    if sys.platform != "win32" or not ctypes.WinDLL("shell32").IsUserAnAdmin():
        return None
    if not (drivers := _installed_drivers()):
        return None
    return (
        "an elevated process loads only the OpenCL drivers in the registry. Use a shell that is "
        f'not elevated, or run once: reg add {_VENDORS_KEY} /v "{drivers[0]}" /t REG_DWORD /d 0'
    )
