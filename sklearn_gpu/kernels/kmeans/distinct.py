"""How many clusters have a row."""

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
