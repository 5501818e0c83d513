"""How many clusters have a row, and whether two labellings divide the rows alike."""

import numpy as np

from ...runtime import Tensor
from ..basic.rows import full
from ..budget import Budget
from ..sources import load_program
from ..tuning import groups_for


def count_distinct_labels(labels: Tensor, n_clusters: int) -> Tensor:
    """Return their number on the device, without waiting for it."""
    device = labels.device
    marks = full(n_clusters + 1, 0, "int32", device)
    n_groups = groups_for(device, len(labels), 16384)
    program = load_program(device, "kmeans/distinct.cl")
    program.launch("mark_labels", n_groups, labels, len(labels), n_clusters, marks)
    return marks[n_clusters]


def labels_disagree(
    labels: Tensor, others: Tensor, n_clusters: int, counted: np.ndarray | None
) -> Tensor:
    """Return a flag on the device: 0 if the labels of the `counted` rows are only renumbered."""
    device, counted = labels.device, np.ones(1, bool) if counted is None else counted
    (mask := Budget.of(device).per_row(len(counted), "bool")).upload(counted)
    partners = full(2 * n_clusters + 1, 0, "int32", device)
    program = load_program(device, "kmeans/distinct.cl")
    for checks in (0, 1):
        program.launch(
            "pair_labels",
            groups_for(device, len(labels), 4096),
            *(labels, others, len(labels), mask, len(mask) > 1, n_clusters, checks, partners),
        )
    return partners[2 * n_clusters]
