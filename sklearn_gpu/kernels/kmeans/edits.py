"""Small changes to labels and to packed centres, made on the device."""

import numpy as np

from ...runtime import Device, Program, Tensor
from ..factory import kernel_factory
from ..screen.pack import PackedRows
from ..sources import load_program
from ..tuning import groups_for

_RUN = 32


@kernel_factory
def _program(dtype: np.dtype, *, device: Device) -> Program:
    return load_program(device, "kmeans/edits.cl", group_size=None, y_t=dtype, RUN=_RUN)


def choose_fillings(
    weights: Tensor, keys: Tensor, least_key: float, rows: Tensor, labels: Tensor, others: Tensor
) -> None:
    """Give the `rows`, in order, the clusters without weight as their `others`.

    Unless the first of their `keys` exceeds `least_key`, too few rows are distinct. Then they get
    their own labels.
    """
    _program("float32", device=labels.device).launch(
        "choose_fillings", 1, weights, len(weights), keys, least_key, rows, labels, others
    )


def swap_labels(labels: Tensor, rows: Tensor, others: Tensor) -> None:
    """Exchange the labels of these distinct rows with the `others`."""
    n_groups = groups_for(labels.device, len(rows), 256)
    program = _program("float32", device=labels.device)
    program.launch("swap_labels", n_groups, rows, len(rows), others, labels)


def hide_copies(centres: PackedRows) -> None:
    """Keep a GPU's screen from listing the centres that repeat an earlier one."""
    rows = centres.rows
    _program(rows.dtype, device=rows.device).launch(
        "hide_copies",
        groups_for(rows.device, len(rows) ** 2, 256 * _RUN),
        *(rows, *rows.shape, centres.residuals, centres.norms),
    )
