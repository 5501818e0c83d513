"""Launching the stages of a batch's fits."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ...runtime import Device, Program, Tensor
from ...runtime.progress import Progress
from ...runtime.transfer import download_later
from ..basic import summation
from ..basic.direction import KEY_SOURCES
from ..basic.extent import MAX_MAGNITUDE
from ..factory import kernel_factory
from ..kmeans.seeding import BLOCK
from ..kmeans.seeding_streamed import visit_macros, visit_sources
from ..kmeans.update import WEIGHT_EXPONENT
from ..pacing import items_per_launch
from ..sources import Macros, load_program
from ..tuning import ceil_div, groups_for, round_up
from .problems import Sizes, form_of, labelling_bytes, work_places

STEPS_PER_ITERATION = 3

_CENTRE_RUN = 32  # As in lloyd.cl.
_ITERATIONS_PER_LOOK = 4  # A GPU has so many queued while the host learns of those before.
_RESIDENT_GROUPS, _NEARLY_FULL = 2, 0.95
_RANKING = "screen/halves.cuh", "batch/pack_tensor.cuh", "batch/rank_tensor.cuh"
_SHARED_BYTES, _HELD_STEPS = 96 * 2**10, range(2, 17)
_LEAST_WIDE_PAIRS = 2**24  # Fewer would not repay a program for each width.
_NEAR_TIES = 4  # They are measured in float64, so a step may take several times its guess.


class Batch(NamedTuple):
    """The tensors of some problems, with one of each along the first axis.

    Attributes
    ----------
    rows, weights : Tensor
        These may be broadcast. A problem has three rows of weights, of one number if all are 1.
    centres, labels : Tensor
    states : Tensor
        The words of a ``STATE``.
    work : Tensor
        Zeros, at first.
    """

    rows: Tensor
    weights: Tensor
    centres: Tensor
    labels: Tensor
    states: Tensor
    work: Tensor


def labelling_time(sizes: Sizes, device: Device) -> float:
    """Return rough nanoseconds of one iteration of one problem, on one core."""
    n_rows, n_features, k = sizes[:3]
    each = 0.04 * sizes.itemsize * (n_features + 3) / max(device.vector_width, 4)
    return n_rows * (15 + n_features + k * each) + 30 * k * n_features


def seeding_time(sizes: Sizes) -> float:
    """The same for choosing one centre."""
    return 1000 + sizes.n_rows * (6 + 0.3 * sizes.n_features) * ceil_div(sizes.n_trials, 8)


@kernel_factory
def stage_program(stage: str, dtype: np.dtype, *, device: Device) -> Program:
    """Seeding is apart from the other stages, since given centres need none of it."""
    form, is_vector = form_of(device), form_of(device) == "vector"
    paths = [*KEY_SOURCES, "basic/team_distance.cl", "batch/problem.cl"]
    paths += ["batch/reductions.cl"]
    if stage == "seed":
        paths += [*visit_sources(device), "kmeans/draw.cl", "batch/seeding.cl"]
    else:
        paths += ["kmeans/limbs.cl", *["kmeans/move_row_vector.cl"] * is_vector]
        paths += ["batch/sums.cl", "batch/totals.cl"]
        if form == "tensor":
            paths += [*_RANKING, "batch/label_tensor.cuh", "batch/lloyd.cl"]
        else:
            paths += ["batch/leads.cl", f"batch/label_{form}.cl", "batch/lloyd.cl"]
        paths += ["batch/label_step.cl"] * (not is_vector)
    return load_program(
        device,
        *paths,
        **visit_macros(dtype, device),
        DIRECTIONS=0,
        MIN_RESIDENT_GROUPS=_RESIDENT_GROUPS,
        bits_t=np.dtype(f"i{dtype.itemsize}"),
        LANES=max(device.vector_width, 4) * 4 // dtype.itemsize,
        ROW_CHUNK=summation.ROW_CHUNK,
        SHORTEST_ROW=summation.SHORTEST_ROW,
        SUM_LANES=summation.LANES,
        MAX_MAGNITUDE=MAX_MAGNITUDE,
    )


@kernel_factory
def formats_program(dtype: np.dtype, *, device: Device) -> Program:
    bits, digits = np.dtype(f"i{dtype.itemsize}"), np.finfo(dtype).nmant + 1
    paths = "basic/extent.cl", "kmeans/limbs.cl", "kmeans/extremes.cl", "batch/problem.cl"
    types: Macros = {"x_t": dtype, "bits_t": bits, "DIGITS": digits, "IS_NARROW": 0}
    constants: Macros = {"ALLOWS_GAPS": 0, "BLOCK": BLOCK, "WEIGHT_EXPONENT": WEIGHT_EXPONENT}
    return load_program(device, *paths, "batch/formats.cl", **types, **constants)


@kernel_factory
def wide_program(n_steps: int, dtype: np.dtype, *, device: Device) -> Program:
    return load_program(
        device,
        *("batch/problem.cl", *_RANKING, "batch/label_wide.cuh"),
        x_t=dtype,
        BLOCK=BLOCK,
        N_STEPS=n_steps,
        MIN_RESIDENT_GROUPS=_RESIDENT_GROUPS,
        DYNAMIC_SHARED_BYTES=_SHARED_BYTES,
    )


def _suits_wide_program(n_problems: int, sizes: Sizes, device: Device) -> bool:
    return (
        form_of(device) == "tensor"
        and ceil_div(sizes.n_features, 16) in _HELD_STEPS
        and labelling_bytes(sizes, device)[1] <= _SHARED_BYTES
        and n_problems * sizes.n_rows * sizes.n_clusters >= _LEAST_WIDE_PAIRS
    )


def _parts_in_whole_waves(n_problems: int, most: int, device: Device) -> int:
    """A group's start is costly. So return the fewest parts that nearly fill two waves or more."""
    wave = _RESIDENT_GROUPS * device.compute_units
    counts = range(n_problems, most * n_problems, n_problems)
    full = (n for n in counts if n >= _NEARLY_FULL * max(2 * wave, round_up(n, wave)))
    return next(full, most * n_problems) // n_problems


class Stages:
    """Queues the stages for one batch. A GPU's queue is never left empty by a wait."""

    def __init__(self, batch: Batch, sizes: Sizes) -> None:
        self._batch, self._sizes, self._device = batch, sizes, batch.rows.device
        self._n_problems, self._is_vector = len(batch.rows), form_of(self._device) == "vector"
        *places, work_size = work_places(sizes, self._device)
        strides = batch.rows.strides[0], batch.weights.strides[0]
        numbers = self._n_problems, *sizes[:4], *strides, batch.weights.shape[2], work_size
        self._arguments = *batch, numbers, places
        for_cores = ceil_div(groups_for(self._device, 2**31), self._n_problems)
        self._row_parts = min(for_cores, ceil_div(sizes.n_rows, BLOCK))
        self._label_parts = self._row_parts
        if form_of(self._device) == "tensor":
            self._label_parts = _parts_in_whole_waves(
                self._n_problems, self._row_parts, self._device
            )
        self._wide: Program | None = None
        if _suits_wide_program(self._n_problems, sizes, self._device):
            n_steps = ceil_div(sizes.n_features, 16)
            self._wide = wide_program(n_steps, batch.rows.dtype, device=self._device)
        self._centre_parts = min(for_cores, ceil_div(sizes.n_clusters, _CENTRE_RUN))
        self._counters = Tensor.empty(2, "int32", device=self._device)
        self._counters._zero()
        self._looks = deque[Callable[[], np.ndarray]](maxlen=1 if self._is_vector else 2)
        self._n_converged = self._n_set_aside = 0

    def _look(self) -> None:
        """Learn whether all have converged, or one is set aside. A GPU is a look ahead by then."""
        self._looks.append(download_later(self._counters))
        if len(self._looks) == self._looks.maxlen:
            self._n_converged, self._n_set_aside = self._looks[0]().tolist()

    def _program(self, stage: str) -> Program:
        dtype, device = self._batch.rows.dtype, self._device
        if stage == "find_formats":
            return formats_program(dtype, device=device)
        return stage_program("seed" if stage == "seed" else "iterate", dtype, device=device)

    def _run(
        self, stage: str, steps: range, parts: Callable[[int], int], *more: Tensor | float
    ) -> None:
        """`parts` gives the work-groups that share a problem in a step, on a GPU."""
        program = self._program(stage)
        if self._is_vector:
            n_groups = groups_for(self._device, self._n_problems)
            program.launch(stage, n_groups, *self._arguments, 1, steps.start, steps.stop, *more)
            return
        for step in steps:
            n_groups, shared = self._n_problems * parts(step), (*self._arguments, parts(step), step)
            if stage == "iterate" and step % STEPS_PER_ITERATION == 2:
                for kernel in self._labelling(step):
                    own = self._wide if self._wide and kernel == "label" else program
                    own.launch(kernel, n_groups, *shared)
            else:
                program.launch(stage, n_groups, *shared, step + 1, *more)

    def _labelling(self, step: int) -> list[str]:
        if form_of(self._device) != "tensor":
            return ["label", "count"]
        return ["pack_rows"] * (step == 2) + ["label", "measure_open", "count"]

    def _runs_of(self, steps: range, length: int, nanoseconds: float) -> Iterator[range]:
        """Yield whole iterations of that length, as many as may run between interrupts."""
        n_sharing = max(self._n_problems, self._device.compute_units * self._is_vector)
        count = items_per_launch(self._device, _NEAR_TIES * nanoseconds * n_sharing)
        count = count if self._is_vector else min(count, _ITERATIONS_PER_LOOK)
        for first in range(0, len(steps), count * length):
            if self._n_set_aside or self._n_converged == self._n_problems:
                return
            yield steps[first : first + count * length]

    def _over_rows_first(self, step: int) -> int:
        return 1 if step % 2 else self._row_parts

    def find_formats(self, greatest: float, scales_weights: bool) -> None:
        """Set aside the problems with a greater magnitude, bad weights, or sums of more limbs.

        Their `last_step` becomes 0, and the later stages then end early, for all problems. If it
        `scales_weights`, it makes a problem's later rows of weights from the first.
        """
        limits = 1 if self._is_vector else self._row_parts, greatest, self._sizes.n_limbs
        steps = range(2 + scales_weights)
        self._run("find_formats", steps, self._over_rows_first, *limits, self._counters[1:])

    def scale_tolerance(self) -> None:
        self._run("scale_tolerance", range(4), self._over_rows_first)

    def seed(self, uniforms: Tensor) -> None:
        steps = range(2 * self._sizes.n_clusters + 1)
        with Progress("Seeding", len(steps), "steps", self._device) as progress:
            for run in self._runs_of(steps, 2, seeding_time(self._sizes)):
                self._run("seed", run, lambda step: self._over_rows_first(step + 1), uniforms)
                if run.stop < steps.stop and len(self._looks) != self._looks.maxlen:
                    self._look()
                progress.advance(len(run))

    def iterate(self, last_step: int) -> None:
        """Go on until all have converged, or to that step."""
        parts = self._centre_parts, 1, self._label_parts
        steps, time = range(1, last_step + 1), labelling_time(self._sizes, self._device)
        with Progress("K-means", len(steps), "steps") as progress:
            for run in self._runs_of(steps, STEPS_PER_ITERATION, time):
                self._run("iterate", run, lambda step: parts[step % len(parts)], self._counters)
                if run.stop < steps.stop:
                    self._look()
                progress.advance(len(run))

    def total_inertia(self) -> None:
        if not self._n_set_aside:  # The others may then have no labels.
            self._run("total_inertia", range(2), self._over_rows_first)
