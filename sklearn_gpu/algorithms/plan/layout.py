"""The codec that is fitted to the rows' structure: a CPU's blocks, or a GPU's islands.

A CPU's blocks can cost as much as a thousand queries. So they wait for searches, are as fine as the
queries so far pay for, and are made again once there have been several times as many.
"""

from ...kernels.blocks.build import LONGEST_MEASURED_BYTES
from ...kernels.blocks.forms import VNNI, ByteForm
from ...kernels.blocks.look import Structure
from ...kernels.blocks.points import MOST_BLOCKS
from ...kernels.codecs import ISLANDS, Blocks, Codec
from ...kernels.codecs.blocks import VISITED_SHARE
from ...kernels.screen.screens import screen_for
from ...runtime import Device
from ..rows import Placement
from .values import Facts, Job

_FEWEST_ROWS = {"cpu": 16_384, "gpu": 4096}  # Fewer hardly overflow a plain product's lists.
_BLOCK_FEATURES = range(16, 2**16 + 1)  # Narrower rows have the tree.
_FEWEST_BLOCKS, _ROWS_PER_BLOCK, _QUERIES_PER_BLOCK = 16, 768, 32
_PROJECTING = 0.03  # Nanoseconds for each of a head's products.
_USUAL_K = 10
_ROWS_PER_NEIGHBOUR = 2000  # With fewer, measuring what bytes let pass takes longer than int16.
_QUERIES_TO_RECODE = 512

_FEWEST_ROW_PRODUCTS, _FEWEST_PRODUCTS, _FEWEST_PASSES = 2**15, 2**30, 5
_LLOYD_PASSES = 20
_ALWAYS_MEASURED = 3  # For reading a row from memory, and measuring its own centre.
_UNKNOWN_SHARE = 0.6  # Of the rivals that a head leaves. A row remembers the others.
_INT16_SPEED = 8  # Products in a nanosecond, for each lane.
_PRUNED_SHARES = {False: 0.7, True: 0.33}  # Of int16's work, by whether rows are clustered.
_LEAST_SHARE_ON_INTEL = 0.6  # Its int16 products share two ports with their sums, which VNNI fuses.
_MOST_LABELLED_BLOCKS, _ROWS_PER_LABELLED_BLOCK = 64, 1536

# In pairs that Lloyd's screen leaves, as they cost a GPU: making islands, for each row and once.
_ISLAND_PAIRS_PER_ROW, _ISLAND_TERMS = 16, 2**30
_TERMS_PER_PAIR = 32  # Besides its features.
_USUAL_PAIRS_PER_ROW = 1


def is_worth_a_look(job: Job, rows: Placement, device: Device) -> bool:
    n_rows, n_features = job.rows.n_rows, job.rows.n_features
    has_bytes = device.is_x86 and device.vector_width >= 8 and n_features in _BLOCK_FEATURES
    return (
        job.metric.is_screened
        and device.has_float64
        and (has_bytes or screen_for(device).form != "vector")
        and rows.stays
        and rows.slice_rows >= n_rows >= _FEWEST_ROWS[device.kind]
    )


def _head_width(job: Job, structure: Structure, form: ByteForm, n_queries: int) -> int:
    """Weigh a narrower product against projecting the rows, and measuring more of the pairs."""
    n_rows, n_features = job.rows.n_rows, job.rows.n_features
    visited = VISITED_SHARE if structure.is_clustered else 1
    is_long = n_features * max(job.rows.itemsize, 4) > LONGEST_MEASURED_BYTES
    measuring = 35 + n_features * (0.01 if is_long else 0.1)
    # The k-th of all rows is nearer than the sample's nearest. Without blocks, limits fall slowly.
    passing = (_USUAL_K * 1000 / n_rows) ** 0.4 * (1.3 if structure.is_clustered else 4)

    def pair_time(width: int, survival: float) -> float:
        projecting = _PROJECTING * n_features * width * (1 / n_rows + 1 / n_queries)
        return visited * width / form.speed + survival * passing * measuring + projecting

    times = {width: pair_time(width, survival) for width, survival in structure.survival}
    times[0] = 0.9 * visited * n_features / form.speed
    return min(times, key=times.__getitem__)


def _bytes_pay(job: Job, facts: Facts) -> bool:
    """Judge rows without structure. An index holds one codec, which few queries don't replace."""
    if facts.holds_blocks is not None and job.queries.n_rows < _QUERIES_TO_RECODE:
        return facts.holds_blocks
    return job.k * _ROWS_PER_NEIGHBOUR <= job.rows.n_rows


def _labelling_time(job: Job, form: ByteForm, width: int, survival: float) -> float:
    """Return a row's nanoseconds in a pass of Lloyd's, with its share of making the blocks."""
    n_features = job.rows.n_features
    measuring = 30 + 0.03 * job.rows.row_bytes
    making = 100 + 2 * n_features + (width < n_features) * _PROJECTING * n_features * width
    n_measured = _ALWAYS_MEASURED + _UNKNOWN_SHARE * survival * job.k
    return job.k * (width + 12) / form.speed + n_measured * measuring + making / _LLOYD_PASSES


def is_worth_a_look_for_centres(job: Job, rows: Placement, device: Device) -> bool:
    """Blocks save products, and cost each row a few reads of itself."""
    n_products = job.k * job.rows.n_features
    is_long = (
        n_products >= _FEWEST_ROW_PRODUCTS and n_products * job.rows.n_rows >= _FEWEST_PRODUCTS
    )
    is_cpu = device.kind == "cpu" and job.n_passes >= _FEWEST_PASSES
    return is_long and is_cpu and is_worth_a_look(job, rows, device)


def codec_for_centres(job: Job, device: Device, facts: Facts) -> Blocks | None:
    """Return the blocks that label rows faster than int16 does with bounds, if any do."""
    structure, form, (n_rows, n_features) = facts.structure, facts.byte_form, job.rows[:2]
    if structure is None or form is None:
        return None
    widths = (*structure.survival, (n_features, 0.0))
    time, width = min((_labelling_time(job, form, *each), each[0]) for each in widths)
    unpruned = job.k * (n_features + 12) / (_INT16_SPEED * form.lanes)
    share = _PRUNED_SHARES[structure.is_clustered]
    if form == VNNI and "Intel" in device.name:
        share = max(share, _LEAST_SHARE_ON_INTEL)
    if time > share * unpruned:
        return None
    n_blocks = min(_MOST_LABELLED_BLOCKS, n_rows // _ROWS_PER_LABELLED_BLOCK)
    head, links = width * (width < n_features), structure.has_copies
    return Blocks(form, head, n_blocks if structure.is_clustered else 1, links, refines=False)


def wasted_pairs(n_measured: int, n_rows: int) -> int:
    """Return what islands might have spared a pass of Lloyd's."""
    return max(0, n_measured - _USUAL_PAIRS_PER_ROW * n_rows)


def waste_that_pays_for_islands(job: Job) -> int:
    """A fit may end with any pass, so they wait until it has wasted half of what they cost."""
    n_rows, n_features = job.rows[:2]
    return (_ISLAND_PAIRS_PER_ROW * n_rows + _ISLAND_TERMS // (n_features + _TERMS_PER_PAIR)) // 2


def fitted_codec(job: Job, facts: Facts) -> Codec | None:
    """Return the codec that replaces a plain product, if the look has found a use for one."""
    structure, form, n_rows = facts.structure, facts.byte_form, job.rows.n_rows
    if structure is None or job.k > n_rows // 8:
        return None
    if form is None:
        return ISLANDS if structure.is_clustered else None
    head = _head_width(job, structure, form, facts.n_expected)
    if structure.is_clustered:
        affordable = max(_FEWEST_BLOCKS, facts.n_expected // _QUERIES_PER_BLOCK)
        return Blocks(form, head, min(MOST_BLOCKS, n_rows // _ROWS_PER_BLOCK, affordable))
    pays = head or structure.has_copies or _bytes_pay(job, facts)
    return Blocks(form, head, 1, structure.has_copies) if pays else None
