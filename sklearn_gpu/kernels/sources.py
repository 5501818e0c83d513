"""Assembling programs from the kernel source files."""

from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from ..runtime import Device, Program, build_program
from ..runtime.layout import checked_dtype
from ..runtime.narrow import BFLOAT16, NARROW_ROWS
from ..runtime.program import C_TYPES
from .tuning import tuning_for

Macros = dict[str, Any]  # To be passed on as keywords.

_ROW_TYPES = "x_t", "y_t"  # Of what is read through READ_VALUE and READ_LANES.


@cache
def _read(path: str) -> str:
    return f'#line 1 "{path}"\n{files(__package__).joinpath(path).read_text()}'


def _in_c(value: object) -> object:
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return "bfloat" if value == BFLOAT16 else C_TYPES[checked_dtype(value).name]
    return value


def _fitting_group_size(device: Device) -> int:
    """Return the tuned size of a work-group, halved until the device can run it."""
    return min(tuning_for(device).group_size, 1 << (device.max_group_size.bit_length() - 1))


def load_program(
    device: Device, *paths: str, group_size: int | None = 0, code: str = "", **macros: Any
) -> Program:
    """Build ``common.cl``, the files and then `code` as one program.

    A dtype's macro is its C type. `group_size` defaults to the tuned one, for which tiles are laid
    out. None is for kernels that work with any power of two.
    """
    if group_size is None:
        group_size = _fitting_group_size(device)
    group_size = group_size or tuning_for(device).group_size
    lines = [
        f"#define {name} {_in_c(value)}\n"
        for name, value in ({"GROUP": group_size} | macros).items()
    ]
    row_types = [macros.get(name) for name in _ROW_TYPES]
    if any(isinstance(each, np.dtype) and each in NARROW_ROWS for each in row_types):
        paths = "basic/stored.cl", *paths
        lines.append(f"#define HAS_AVX512 {int(device.is_x86 and device.vector_width >= 16)}\n")
    lines += map(_read, ("common.cl", *paths))
    lines += ['#line 1 "source"\n', code] if code else []
    return build_program(device, "".join(lines), group_size)
