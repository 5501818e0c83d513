"""Lloyd's assignment on tensor cores, where many rows are left for a second look."""

from collections.abc import Callable
from typing import Any

from ...runtime import Device, Tensor
from ..screen.pack import PackedRows
from ..screen.screens import Screen
from ..sources import load_program
from ..tuning import ceil_div, groups_for, power_of_two_above
from ..workspace import Workspace

_SHORTLIST = 256
Assign = Callable[[PackedRows, PackedRows, Tensor, Tensor], None]


def tensor_assign(dtype: Any, centres_dtype: Any, screen: Screen, device: Device) -> Assign:
    program = load_program(
        device,
        *("basic/distance.cl", "basic/team_distance.cl", "screen/product_tensor.cuh"),
        *("kmeans/relabel.cuh", "kmeans/assign_tensor.cuh"),
        x_t=dtype,
        y_t=centres_dtype,
        SHORTLIST=_SHORTLIST,
        **screen.macros(),
    )
    paths = ("screen/bound.cl", "kmeans/relabel.cuh", "kmeans/decide_tensor.cuh")
    deciding = load_program(device, *paths, BOUND_LANES=1)
    n_resident = screen.resident_groups * device.compute_units
    shared = Workspace(
        device,
        shortlists=((n_resident, screen.panel_rows, 4 + _SHORTLIST), "int32"),
        n_undecided=(1, "int32"),
    )
    per_row: dict[int, Workspace] = {}

    def workspace_for(n_rows: int) -> Workspace:
        size = power_of_two_above(n_rows)
        if size not in per_row:
            floats, integers = (size, "float32"), (size, "int32")
            per_row[size] = Workspace(
                device, leasts=floats, seconds=floats, proposals=integers, undecided=integers
            )
        return per_row[size]

    def assign(rows: PackedRows, centres: PackedRows, labels: Tensor, n_changed: Tensor) -> None:
        (n_centres, n_features), n_rows = centres.rows.shape, len(labels)
        lists, work, n_words = shared.get(), workspace_for(n_rows).get(), screen.n_words(n_features)
        ranked = work.leasts, work.seconds, work.proposals
        lists.n_undecided._zero()
        program.launch(
            "rank_centres",
            min(n_resident, ceil_div(n_rows, screen.panel_rows)),
            *(rows.words, rows.units, n_rows, *centres.scored, n_centres, n_words, *ranked),
        )
        deciding.launch(
            "decide",
            groups_for(device, n_rows, program.group_size),
            *(rows.norms, rows.residuals, n_rows, n_features, *centres.errors, *ranked),
            *(work.undecided, lists.n_undecided, labels, n_changed),
        )
        program.launch(
            "settle",
            n_resident,
            *(rows.rows, rows.words, rows.units, centres.rows, *centres.scored),
            *(n_centres, n_features, n_words, work.leasts, work.undecided, lists.n_undecided),
            *(lists.shortlists, labels, n_changed),
        )

    return assign
