"""A GPU's search of all rows as queries, in which each tile serves its rows and its columns.

Every row has a list throughout, so lists are short. Think of the panels as a ring: each phase takes
the pairs of panels up to a greater distance around it, so that every row has met three times as
many others as before. Those are an even sample, and add about 2 k candidates to its list.
"""

from collections.abc import Iterator
from types import SimpleNamespace

from ...runtime import Device, Tensor
from ...runtime.progress import Progress
from ..basic.rows import put_rows, take_rows
from ..budget import Budget
from ..pacing import items_per_launch, paced, screening_time
from ..screen.pack import PackedRows
from ..screen.screens import Screen
from ..sources import load_program
from ..tuning import ceil_div, groups_for, round_up
from .certify import Certifier, rescoring_buffers
from .direct import Top
from .screened import Overflow
from .screening import Screening

_GROWTH = 3


def _first_offsets(k: int, panel_rows: int) -> int:
    """Return how many offsets, from 0, show each row at least 2 k others."""
    return ceil_div(2 * k, panel_rows) // 2 + 1


def _room(k: int, panel_rows: int) -> int:
    """The first phase lists all its pairs."""
    return max((2 * _first_offsets(k, panel_rows) - 1) * panel_rows, round_up(4 * k + 64, 32))


def mutual_bytes(y: PackedRows, k: int) -> int:
    """Return the memory of the lists."""
    return len(y.rows) * (8 * _room(k, y.screen.panel_rows) + 20)


def _phases(n_panels: int, n_first: int) -> Iterator[tuple[range, ...]]:
    """Yield bands of offsets. Those near `n_panels` are the short way around the ring."""
    start, stop = 0, n_first
    while 2 * stop <= n_panels:
        yield range(start, stop), range(n_panels - stop + 1, n_panels - max(start, 1) + 1)
        start, stop = stop, _GROWTH * stop - _GROWTH // 2
    yield (range(start, n_panels - max(start, 1) + 1),)


def band_screening(device: Device, screen: Screen, n_features: int) -> Screening:
    paths = "search/band.cl", screen.source("search/mutual")
    return Screening(device, screen, n_features, "screen_band", *paths)


def _screen(work: SimpleNamespace, y: PackedRows, k: int, certifier: Certifier) -> None:
    screen, device = y.screen, y.rows.device
    screening = band_screening(device, screen, y.rows.shape[1])
    n_panels, room = ceil_div(len(y.rows), screen.panel_rows), work.scores.shape[1]
    n_words = y.matrix.shape[1]
    offset_time = screening_time(len(y.rows) * screen.panel_rows, y.rows.shape[1])
    step = items_per_launch(device, offset_time, arithmetic=screen.arithmetic)

    def fill(offsets: range) -> None:
        n_owners = n_panels - offsets.start
        panels_per_task = screening.panels_per_task(n_owners, len(offsets))
        screening.program.launch(
            "screen_band",
            n_owners * ceil_div(len(offsets), panels_per_task),
            *(*y.scored, work.limits, n_words, n_panels, offsets.start, offsets.stop),
            *(panels_per_task, work.counts, work.scores, work.positions, room),
        )

    certifier.start(work, y)
    with Progress("Searching", n_panels * (n_panels + 1) // 2, "tiles") as progress:
        for bands in _phases(n_panels, _first_offsets(k, screen.panel_rows)):
            parts = (
                band[i : i + step]
                for band in bands
                for i in paced(device, range(0, len(band), step))
            )
            for offsets in parts:
                fill(offsets)
                progress.advance(n_panels * len(offsets) - sum(offsets))
            certifier.certify(work, y, y)


def _rescore(
    work: SimpleNamespace,
    y: PackedRows,
    numbers: Tensor,
    top: Top,
    certifier: Certifier,
    budget: Budget,
) -> None:
    """Lists go by position, so each slice's rows are gathered, and its results scattered."""
    step = certifier.lists_shape[0]
    buffers = rescoring_buffers(certifier.lists_shape)
    own = SimpleNamespace(**{name: budget.empty(*buffer) for name, buffer in buffers.items()})
    gathered = budget.empty((step, y.rows.shape[1]), y.rows.dtype)
    found = [budget.empty((step, each.shape[1]), each.dtype) for each in top]
    for start in range(0, len(numbers), step):
        part = slice(start, start + step)
        own.counts, own.positions = work.counts[part], work.positions[part]
        own.n_overflowed._zero()
        x = take_rows(y.rows, numbers[part], gathered)
        certifier.rescore(own, x, y, (found[0][: len(x)], found[1][: len(x)]))
        for source, target in zip(found, top, strict=True):
            put_rows(source, numbers[part], target)


def search_mutually(y: PackedRows, k: int, top: Top, budget: Budget) -> Overflow:
    """Write the keys and indices of each row's k nearest, unless its list overflows."""
    device, dtype, (n_rows, n_features) = budget.device, y.rows.dtype, y.rows.shape
    room, n_padded = _room(k, y.screen.panel_rows), round_up(n_rows, y.screen.panel_rows)
    step = budget.rows_per_slice(n_rows, max(8 * room, dtype.itemsize * n_features))
    certifier = Certifier((step, room), (dtype, dtype), k, y.frame.directions, device)
    work = SimpleNamespace(
        limits=budget.empty(n_padded, "float32"),
        counts=budget.empty(n_padded, "int32"),
        scores=budget.empty((n_rows, room), "float32"),
        positions=budget.empty((n_rows, room), "int32"),
        n_overflowed=budget.empty(1, "int32"),
    )
    _screen(work, y, k, certifier)
    del work.scores

    numbers, left = budget.empty(n_rows, "int32"), budget.empty(n_rows, "int32")
    load_program(device, "search/mutual.cl").launch(
        "number_rows",
        groups_for(device, n_rows, 1024),
        *(n_rows, y.step, work.counts, room, numbers, left, work.n_overflowed),
    )
    _rescore(work, y, numbers, top, certifier, budget)
    return Overflow(left, work.n_overflowed)
