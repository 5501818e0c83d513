"""The sources that every program of this package starts with."""

from typing import Any

import numpy as np

from ...runtime import Device, Program
from ..basic.direction import KEY_SOURCES
from ..sources import load_program

MOST_BLOCKS = 512
_DISTANCES = *KEY_SOURCES, "basic/team_distance.cl", "islands/teams.cl"


def program_for_rows(
    device: Device, dtypes: tuple[np.dtype, np.dtype], directions: int, *paths: str, **macros: Any
) -> Program:
    """Build a program that measures queries and rows of these `dtypes`."""
    macros |= {"x_t": dtypes[0], "y_t": dtypes[1], "DIRECTIONS": directions}
    return load_program(device, *_DISTANCES, *paths, MOST_BLOCKS=MOST_BLOCKS, **macros)
