"""Labelling rows with their nearest centre, and the inertia that results."""

from functools import partial
from typing import cast

import numpy as np

from ...kernels.basic.extent import Extent
from ...kernels.basic.metrics import EUCLIDEAN, Metric
from ...kernels.budget import Budget, within_memory
from ...kernels.codecs import FLOAT64, Product, Segment
from ...kernels.kmeans.assign import make_own_distances_kernel
from ...kernels.screen.frame import Frame
from ...runtime import Device, Tensor
from ...runtime.progress import Progress
from ..plan import PLANNER, Facts, Job, Plan, Planner
from ..rows import Matrix, Rows, Storage
from ..rows.matrix import dense, is_sparse
from ..rows.output import Array, Output
from .assignment import NearestCentre
from .dataset import packed_in
from .on_host import measured_centres, nearest_centres, weighted_total
from .sparse.advice import enough_memory
from .sparse.queries import label_sparse_rows
from .sparse.rows import greatest_in
from .sphere import LEAST_UNPACKED, inertia_from, packable
from .weights import device_weights, weighted_sum


class _MeasuredLabels(Output):
    """Also writes each row's squared distance to its centre, if there is a place for those."""

    def __init__(
        self, rows: Rows, centres: Tensor, distances: Tensor | None, directions: int
    ) -> None:
        super().__init__(rows, (), "int32")
        self._centres, self._distances, self._directions = centres, distances, directions

    def collect(self, x: Segment) -> None:
        if self._distances is not None:
            dtypes = x.rows.dtype, self._centres.dtype
            measure = make_own_distances_kernel(*dtypes, self._directions, device=x.rows.device)
            measure(x.rows, self._centres, self.place_for(x), self._distances[x.start :])
        super().collect(x)


def label_rows(
    X: Matrix,
    centres: Matrix,
    device: Device,
    planner: Planner = PLANNER,
    distances: Tensor | None = None,
    metric: Metric = EUCLIDEAN,
) -> Array:
    """Return each row's nearest centre, and write its squared distance to `distances`, if given."""
    greatest = greatest_in(centres, "X")
    directions = metric.directions
    if directions and greatest >= LEAST_UNPACKED:
        centres = packable(dense(centres))
    listed = Storage(centres.shape[0], centres.shape[1])
    job = Job("label", listed, Storage.of(X, device), k=1, metric=metric)

    def label(budget: Budget) -> Array:
        planner.announce(plan := planner.decide(job, budget, Facts(room=0)))
        if plan.route == "sparse" and is_sparse(X):
            return label_sparse_rows(X, centres, distances, plan, planner, budget)
        return label_dense(dense(centres), plan, budget)

    def label_dense(centres: np.ndarray, plan: Plan, budget: Budget) -> Array:
        if plan.route == "host":
            if plan.codecs[0] is FLOAT64:
                squared, found = measured_centres(dense(X), centres, directions)
            else:
                squared, found = nearest_centres(Rows(X, plan.queries, budget), centres, directions)
            if distances is not None:
                distances.upload(squared)
            return Tensor.from_numpy(found, device=device) if isinstance(X, Tensor) else found
        rows = Rows(X, plan.queries, budget)
        kept = Rows(centres, plan.rows, budget, Extent(greatest=greatest))
        frame, on_device = Frame.around(kept.sample(greatest, directions)), kept.kept[0].rows
        packed = packed_in(frame, rows, cast(Product, plan.codecs[0]), "panels", reuses=True)
        nearest = NearestCentre(packed, frame, on_device, budget.empty(1, "int32"), plan, budget)
        labels = _MeasuredLabels(rows, on_device, distances, directions)
        with Progress("Labelling", X.shape[0] * len(centres), "pairs") as progress:
            nearest.run(labels, progress)
        return labels.values

    advice = partial(enough_memory, X, job, planner, device, centres)
    return within_memory(label, device, X.shape[1], centres.shape[0], advice=advice)


def labels_and_distances(
    X: Matrix,
    centres: Matrix,
    device: Device,
    planner: Planner = PLANNER,
    metric: Metric = EUCLIDEAN,
) -> tuple[Array, Tensor]:
    """Return each row's nearest centre, and its squared distance to that."""
    distances = Budget.of(device).per_row(X.shape[0], "float64")
    return label_rows(X, centres, device, planner, distances, metric), distances


def labels_and_inertia(
    X: Matrix,
    centres: Matrix,
    weights: np.ndarray | None,
    device: Device,
    planner: Planner = PLANNER,
    metric: Metric = EUCLIDEAN,
) -> tuple[Array, float]:
    """Return each row's nearest centre, and the weighted sum of the squared distances to them."""
    labels, distances = labels_and_distances(X, centres, device, planner, metric)
    if device.has_float64:
        on_device = device_weights(weights, X.shape[0], Budget.of(device))
        total = weighted_sum(distances, on_device, Tensor.empty((), "float64", device=device))
    else:
        total = weighted_total(distances.numpy(), weights)
    return labels, inertia_from(total, metric.directions)
