"""Labelling rows with their nearest centre, and the inertia that results."""

from functools import partial
from typing import Any

import numpy as np

from ..kernels.kmeans.assign import make_assign_kernel, make_own_distances_kernel
from ..kernels.screen.pack import make_pack_kernel
from ..kernels.tuning import rows_per_slice
from ..runtime import Device, Tensor
from ..runtime.budget import BUFFERS_PER_LIMIT, per_row
from ..runtime.progress import Progress
from .host_matrix import Matrix
from .no_float64.lloyd import host_labels, weighted_total
from .output import Output
from .residence import within_memory
from .slices import PackedSlices, SlicedRows, packed_capacity
from .weights import device_weights, weighted_sum

_NUMBERS_PER_ROW = 4  # What a slice needs for each row besides its features.


def label_rows(
    X: Matrix, centres: np.ndarray, device: Device, distances: Tensor | None = None
) -> Any:
    """Return each row's nearest centre, and write its squared distance to `distances`, if given."""
    label = _label_on_device if device.has_float64 else host_labels
    job = partial(label, X, centres, device, distances)
    return within_memory(job, device, X.shape[1], len(centres))


def _label_on_device(
    X: Matrix, centres: np.ndarray, device: Device, distances: Tensor | None
) -> Any:
    centre_rows = SlicedRows(centres, device, stays=True)
    frame = centre_rows.frame(centre_rows.extent().greatest)
    row_bytes = (X.shape[1] + _NUMBERS_PER_ROW) * X.dtype.itemsize
    wanted = rows_per_slice(device, X.shape[0], row_bytes, n_shares=BUFFERS_PER_LIMIT)
    rows = SlicedRows(X, device, min(wanted, packed_capacity(X, device)))
    packed = PackedSlices(rows, frame, "panels")

    ((_, on_device),) = centre_rows
    pack = make_pack_kernel(centres.shape, centres.dtype, packed.screen, "tiles", device=device)
    packed_centres = pack(on_device, frame)
    assign = make_assign_kernel(centres.shape, X.dtype, centres.dtype, packed.screen, device=device)
    labels, n_changed = Output(rows, (), "int32"), Tensor.empty(1, "int32", device=device)

    with Progress("Labelling", X.shape[0], "rows") as progress:
        for start, part in packed.validated():
            found = labels.slice(start, len(part.rows))
            assign(part, packed_centres, found, n_changed)
            if distances is not None:
                measure = make_own_distances_kernel(X.dtype, centres.dtype, device=device)
                measure(part.rows, on_device, found, distances[start:])
            labels.collect(start, len(found))
            progress.advance(len(found))
    return labels.values


def labels_and_inertia(
    X: Matrix, centres: np.ndarray, weights: np.ndarray | None, device: Device
) -> tuple[Any, float]:
    """Return each row's nearest centre, and the weighted sum of the squared distances to them."""
    distances = per_row(X.shape[0], "float64", device)
    labels = label_rows(X, centres, device, distances)
    if not device.has_float64:
        return labels, weighted_total(distances.numpy(), weights)
    total = Tensor.empty((), "float64", device=device)
    return labels, weighted_sum(distances, device_weights(weights, X.shape[0], device), total)


def inertia_of(X: Matrix, centres: np.ndarray, weights: np.ndarray | None, device: Device) -> float:
    return labels_and_inertia(X, centres, weights, device)[1]
