"""The codec that is fitted to the rows' structure: a CPU's blocks, or a GPU's islands."""

from ...kernels.blocks.forms import ByteForm
from ...kernels.blocks.look import Structure
from ...kernels.blocks.points import MOST_BLOCKS
from ...kernels.codecs import ISLANDS, Blocks, Codec
from ...kernels.screen.screens import screen_for
from ...runtime import Device
from ..rows import Placement
from .values import Facts, Job

_FEWEST_ROWS = {"cpu": 16_384, "gpu": 4096}  # Fewer hardly overflow a plain product's lists.
_BLOCK_FEATURES = range(16, 2**16 + 1)  # Narrower rows have the tree.
_ROWS_PER_BLOCK = 768
_ROWS_PER_QUERY = 6  # An index can't know how much it will be searched.
_VISITED_SHARE = 0.4  # Of the blocks.
_PROJECTING = 0.03  # Nanoseconds for each of a head's products.
_USUAL_K = 10


def is_worth_a_look(job: Job, rows: Placement, device: Device) -> bool:
    n_rows, n_features = job.rows.n_rows, job.rows.n_features
    is_vector = screen_for(device).form == "vector"
    has_bytes = device.is_x86 and device.vector_width >= 8 and n_features in _BLOCK_FEATURES
    return (
        job.metric.is_screened
        and device.has_float64
        and (has_bytes or not is_vector)
        and rows.stays
        and rows.slice_rows >= n_rows >= _FEWEST_ROWS[device.kind]
    )


def _head_width(job: Job, structure: Structure, form: ByteForm) -> int:
    """Weigh a narrower product against projecting the rows, and measuring more of the pairs."""
    n_rows, n_features = job.rows.n_rows, job.rows.n_features
    visited, measuring = _VISITED_SHARE if structure.is_clustered else 1, 20 + 0.04 * n_features
    # The k-th of all rows is nearer than the sample's nearest. Without blocks, limits fall slowly.
    passing = (_USUAL_K * 1000 / n_rows) ** 0.4 * (1.3 if structure.is_clustered else 4)

    def pair_time(width: int, survival: float) -> float:
        projecting = _PROJECTING * n_features * width * (_ROWS_PER_QUERY + 1) / n_rows
        return visited * width / form.speed + survival * passing * measuring + projecting

    times = {width: pair_time(width, survival) for width, survival in structure.survival}
    times[0] = 0.9 * visited * n_features / form.speed
    return min(times, key=times.__getitem__)


def fitted_codec(job: Job, facts: Facts) -> Codec | None:
    """Return the codec that replaces a plain product, if the look has found a use for one."""
    structure, form = facts.structure, facts.byte_form
    if structure is None:
        return None
    if form is None:
        return ISLANDS if structure.is_clustered else None
    n_blocks = min(MOST_BLOCKS, job.rows.n_rows // _ROWS_PER_BLOCK) if structure.is_clustered else 1
    links_copies = structure.has_copies or structure.is_clustered
    return Blocks(form, _head_width(job, structure, form), n_blocks, links_copies)
