"""What k-means on the sphere adds: the lengths of the rows, and scaling the means."""

from functools import cache

import numpy as np

from ...runtime import Device, Program, Tensor
from ..basic.direction import KEY_SOURCES
from ..sources import load_program
from ..tuning import groups_for

_ROWS_PER_GROUP = 32


@cache
def sphere_program(dtype: np.dtype, device: Device) -> Program:
    paths = *KEY_SOURCES, "basic/team_distance.cl", "kmeans/sphere.cl"
    return load_program(device, *paths, x_t=dtype, y_t=np.float64, DIRECTIONS=1)


def find_scalings(rows: Tensor, scalings: Tensor) -> None:
    """Write the two factors that make each row's unit vector. The second is 0 if it has none."""
    n_groups = groups_for(rows.device, len(rows), _ROWS_PER_GROUP)
    program = sphere_program(rows.dtype, rows.device)
    program.launch("find_scalings", n_groups, rows, *rows.shape, scalings)


def put_on_sphere(centres: Tensor) -> Tensor:
    """Make unit vectors of them, in place. One that has no direction gets the first axis."""
    n_groups = groups_for(centres.device, len(centres), _ROWS_PER_GROUP)
    program = sphere_program(centres.dtype, centres.device)
    program.launch("put_on_sphere", n_groups, centres, *centres.shape)
    return centres


def scale_centres(means: Tensor, centres: Tensor) -> None:
    """Move each centre to its mean's direction, if any. Squared shifts replace the means."""
    n_groups = groups_for(means.device, len(means), _ROWS_PER_GROUP)
    program = sphere_program(centres.dtype, centres.device)
    program.launch("scale_centres", n_groups, means, *means.shape, centres)
