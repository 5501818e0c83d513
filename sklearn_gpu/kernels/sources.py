"""Assembling programs from the kernel source files."""

from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from ..runtime import Device, Program, build_program
from ..runtime.program import C_TYPES
from .tuning import tuning_for


@cache
def _read(path: str) -> str:
    return f'#line 1 "{path}"\n{files(__package__).joinpath(path).read_text()}'


def load_program(device: Device, *paths: str, group_size: int = 0, **macros: Any) -> Program:
    """Build the files, after ``common.cl``, as one program. A dtype's macro is its C type."""
    group_size = group_size or tuning_for(device).group_size
    lines = [
        f"#define {name} {C_TYPES[value.name] if isinstance(value, np.dtype) else value}\n"
        for name, value in ({"GROUP": group_size} | macros).items()
    ]
    lines += map(_read, ("common.cl", *paths))
    return build_program(device, "".join(lines), group_size)
