"""Making the OpenCL loader find the CPU driver that pip installed."""

import os
from importlib import metadata

_LIBRARY_NAMES = ("libintelocl.so", "intelocl64.dll")


def register_cpu_driver() -> None:
    """Add the driver to the loader's list, which is read once, at the first device query.

    The wheel's own ``.icd`` file names a path that doesn't exist.
    """
    try:
        files = metadata.files("intel-opencl-rt") or []
    except metadata.PackageNotFoundError:
        return
    known = [path for path in os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep) if path]
    if any(os.path.basename(path) in _LIBRARY_NAMES and os.path.exists(path) for path in known):
        return
    drivers = [os.path.realpath(file.locate()) for file in files if file.name in _LIBRARY_NAMES]
    os.environ["OCL_ICD_FILENAMES"] = os.pathsep.join(known + drivers)
