"""How many clusters have a row, and whether two labellings divide the rows alike."""

from ...runtime import Tensor
from ..basic.rows import full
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


def labels_disagree(labels: Tensor, others: Tensor, n_clusters: int, weights: Tensor) -> Tensor:
    """Return a flag on the device: 0 if the labels of rows with weight are only renumbered."""
    device, bits = labels.device, weights._reinterpret("int64")  # It may lack float64.
    partners = full(2 * n_clusters + 1, 0, "int32", device)
    program = load_program(device, "kmeans/distinct.cl")
    for checks in (0, 1):
        program.launch(
            "pair_labels",
            groups_for(device, len(labels), 4096),
            *(labels, others, len(labels), bits, bits.strides[0], n_clusters, checks, partners),
        )
    return partners[2 * n_clusters]
