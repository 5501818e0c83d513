"""Lloyd's assignment on tensor cores, in three kernels.

``rank_centres`` finds each row's two least scores, and accepts a clear lead. Of the doubtful rows,
``decide`` accepts those whose second score the full bound rules out, and lists the others.
``settle`` re-scores their few possible centres.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from ...runtime import Device, Tensor
from ..screen.pack import PackedRows
from ..screen.screens import Screen
from ..sources import load_program
from ..tuning import ceil_div, power_of_two_above, rows_per_slice
from ..workspace import Workspace

_SHORTLIST = 256
_WORDS_IN_L2 = 128  # Of each row, while every resident group streams a panel of its own.
_MOST_PARTS = 8
_DECIDING_PER_UNIT = 3  # As many groups as its registers allow.
_RANKING_SOURCES = "screen/bound.cl", "kmeans/ranking.cuh", "kmeans/margin_tensor.cuh"
Assign = Callable[[PackedRows, PackedRows, Tensor, Tensor], None]


def _n_parts(screen: Screen, n_panels: int, n_centres: int, n_words: int, n_groups: int) -> int:
    """Cut the centres into parts if the groups' rows would overflow L2, or are too few for them."""
    wanted = max(ceil_div(n_words, _WORDS_IN_L2), n_groups // n_panels)
    return min(wanted, _MOST_PARTS, ceil_div(n_centres, screen.tile_rows))


def tensor_assign(
    centres_shape: Any, dtype: Any, centres_dtype: Any, screen: Screen, device: Device
) -> Assign:
    program = load_program(
        device,
        *("basic/distance.cl", "basic/team_distance.cl", *screen.product_sources),
        *(*_RANKING_SOURCES, "kmeans/rank_tensor.cuh", "kmeans/settle_tensor.cuh"),
        x_t=dtype,
        y_t=centres_dtype,
        SHORTLIST=_SHORTLIST,
        BOUND_LANES=1,
        **screen.macros(),
    )
    deciding = load_program(device, *_RANKING_SOURCES, "kmeans/decide_tensor.cuh", BOUND_LANES=1)
    n_centres, n_features = centres_shape
    n_words, n_resident = screen.n_words(n_features), screen.resident_groups * device.compute_units
    n_settling = min(
        n_resident, rows_per_slice(device, n_resident, 4 * n_words * screen.panel_rows)
    )
    settling = Workspace(
        device,
        words=((n_settling, n_words, screen.panel_rows), screen.word_dtype),
        units=((n_settling, screen.panel_rows), "float32"),
        shortlists=((n_settling, screen.panel_rows, 4 + _SHORTLIST), "int32"),
        counts=(2, "int32"),
    )

    @lru_cache(maxsize=4)
    def ranking(capacity: int) -> Workspace:
        floats, integers = (capacity, "float32"), (capacity, "int32")
        return Workspace(
            device,
            leasts=floats,
            seconds=floats,
            proposals=integers,
            doubtful=integers,
            listed=integers,
        )

    def assign(rows: PackedRows, centres: PackedRows, labels: Tensor, n_changed: Tensor) -> None:
        n_rows, n_panels = len(labels), ceil_div(len(labels), screen.panel_rows)
        n_parts = _n_parts(screen, n_panels, n_centres, n_words, n_resident)
        own, work = settling.get(), ranking(power_of_two_above(n_parts * n_rows)).get()
        ranked = n_parts, work.leasts, work.seconds, work.proposals
        doubtful, undecided = (work.doubtful, own.counts[:1]), (work.listed, own.counts[1:])
        own.counts._zero()
        program.launch(
            "rank_centres",
            n_parts * max(1, min(n_resident // n_parts, n_panels)),
            *(*rows.scored, rows.residuals, n_rows),
            *(*centres.scored, n_centres, n_features, n_words, *centres.errors),
            *(*ranked, work.listed, *doubtful, labels, n_changed),
        )
        deciding.launch(
            "decide",
            min(_DECIDING_PER_UNIT * device.compute_units, ceil_div(n_rows, deciding.group_size)),
            *(rows.norms, rows.residuals, n_rows, centres.norms, n_centres, n_features),
            *(*centres.errors, *ranked, *doubtful, *undecided, labels, n_changed),
        )
        limits = work.leasts  # For the listed rows, `decide` has replaced one by the other.
        program.launch(
            "settle",
            n_settling,
            *(rows.rows, rows.words, rows.units, centres.rows, *centres.scored),
            *(n_centres, n_features, n_words, limits, *undecided),
            *(own.words, own.units, own.shortlists, labels, n_changed),
        )

    return assign
