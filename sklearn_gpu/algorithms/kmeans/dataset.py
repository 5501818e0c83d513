"""The rows that k-means is fitted to."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import NamedTuple, cast

import numpy as np

from ...kernels.basic.extent import Extent, QueuedExtent
from ...kernels.basic.metrics import EUCLIDEAN, Metric
from ...kernels.blocks.look import Look
from ...kernels.blocks.trial import fastest_form
from ...kernels.budget import Budget, Outcome, shortage, within_memory
from ...kernels.codecs import ISLANDS, Blocks, Product
from ...kernels.codecs.base import gathered
from ...kernels.islands.blocks import block_encoder
from ...kernels.kmeans.update import Limbs
from ...kernels.screen.frame import Frame, origin_size
from ...runtime import Device, OutOfMemoryError, Tensor
from ..plan import PLANNER, Facts, Job, Plan, Planner
from ..plan.kmeans import LIKELY_PASSES
from ..plan.values import Task
from ..rows import Matrix, Placement, Rows, Storage
from ..rows.matrix import is_sparse
from .sparse.advice import enough_memory
from .sparse.rows import SparseRows
from .sphere import KEY_OF_ONE_DIRECTION, UNIT_EXTENT, Lengths
from .weights import GivenWeights, Weights

_COPIES_PER_BUFFER = 4


def packed_in(frame: Frame, rows: Rows, codec: Product, role: str, reuses: bool) -> Rows:
    """Return the rows with their codes. K-means needs the same frame for rows and centres."""
    pack = codec.packer(rows.slice_shape, rows.dtype, frame, role, reuses, rows.budget)
    return rows.encoded({codec: pack})


class CheckedRows(NamedTuple):
    """Centres on a dataset's device that need no check, such as some of its rows."""

    values: Tensor

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape


def off_device(centres: Matrix | CheckedRows) -> Matrix:
    centres = centres.values if isinstance(centres, CheckedRows) else centres
    return centres.numpy() if isinstance(centres, Tensor) else centres


class Dataset:
    """Rows, validated and packed once for every seeding and every run of Lloyd's algorithm.

    An array of `weights` is float64, with none negative and not all zero. The parameters from
    `task` on are those of the :class:`Job`, whose plan is announced if `k` is known.
    The extents of the rows and the weights fix the format of the clusters' sums: parts of one
    matrix that are given the whole's have sums that add. `budget` is that of the attempt in
    progress, and `n_at_once` the runs that may share a batch.
    On the route ``sparse`` the device has `sparse_rows`, and `rows` serve only the host.

    If it `defers`, bad rows and weights may be refused only by :meth:`validate`, or by what needs
    their extents. A batch needs neither, since it checks its own.
    """

    def __init__(
        self,
        X: Matrix,
        weights: GivenWeights | np.ndarray | None,
        device: Device,
        planner: Planner = PLANNER,
        task: Task = "kmeans",
        k: int = 0,
        n_passes: int = LIKELY_PASSES,
        seeds: bool = False,
        n_runs: int = 0,
        metric: Metric = EUCLIDEAN,
        batch_size: int = 0,
        defers: bool = False,
    ) -> None:
        self.X, self.device, self.planner = X, device, planner
        self.weights = Weights(weights, X.shape[0], device)
        job = Job(task, Storage.of(X, device), Storage(batch_size, X.shape[1]), k=k, metric=metric)
        self.job = job._replace(n_passes=n_passes, seeds=seeds, n_runs=n_runs)
        self._rows: Rows | None = None
        self.sparse_rows: SparseRows | None = None
        self._look: Look | None = None
        self.directions, self._defers = metric.directions, defers
        self._packed: tuple[Rows, Frame] | None = None
        self.n_wasted = 0  # Pairs that passes have measured, beyond what is usual.
        place = partial(self._place, extent=None)
        within_memory(place, device, X.shape[1], 0, advice=self._advice)
        self.scalings: Tensor | None = None
        if self.directions:
            self.within_memory(self._measure_lengths, 1)
        if not self._placed.is_deferred:
            self.validate()

    def _measure_lengths(self) -> None:
        has_direction, self.scalings = Lengths.of(self._placed)
        self.weights.leave_out_zero_rows(has_direction)

    def validate(self) -> None:
        """Refuse bad weights, then bad rows, and on the sphere those with no direction at all."""
        _ = self.extent, self.weights.matter

    @cached_property
    def extent(self) -> Extent:
        """Only a deferred one is found here. The GPU packs the rows while the host reads it."""
        if self._packed is None and self.rows.is_deferred and not self.n_at_once:
            with suppress(OutOfMemoryError):  # A job that needs the codes will make room.
                self._pack(cast(Product, self._codecs[0]), self.rows.queued)
        self.weights.refuse_bad()
        return self._placed.extent()

    @property
    def is_validated(self) -> bool:
        return "extent" in vars(self)

    @property
    def point_extent(self) -> Extent:
        """That of the rows, or of their unit vectors."""
        return UNIT_EXTENT if self.directions else self.extent

    @property
    def key_of_equals(self) -> float:
        """The greatest key between a row and the mean of its copies."""
        return KEY_OF_ONE_DIRECTION if self.directions else 0.0

    @property
    def point_dtype(self) -> np.dtype:
        return np.dtype("float64") if self.directions else self.X.dtype

    def _place(self, budget: Budget, extent: Extent | None) -> None:
        self.budget, self._packed, self._rows = budget, None, None  # Frees the old copies first.
        self.sparse_rows = None
        self.weights.keep_to(budget)
        self._room = budget.room(self.job.rows.most_bytes() + budget.slice_bytes())
        plan = self.planner.decide(self.job, budget, Facts(self._room))
        self._codecs, is_dense = plan.codecs, plan.route != "sparse" or not is_sparse(self.X)
        goes_ahead = self.device.kind == "gpu" and plan.route not in ("batched", "host")
        can_wait = goes_ahead or (plan.route == "batched" and not plan.needs)
        defers = self._defers and can_wait and not (budget.halvings or extent)
        if defers and goes_ahead:
            self.weights.measure()
        if not (defers and plan.rows.stays):
            self.weights.refuse_bad()
        if is_dense:
            self._rows = Rows(self.X, plan.rows, budget, extent, defers)
            if self._rows.is_deferred and goes_ahead:
                _ = self._rows.queued  # It runs while the host goes on.
        else:
            self.sparse_rows = SparseRows(self.X, plan.rows, self.directions, budget, defers)
            self._rows = Rows(self.X, Placement(False, 1), budget, Extent())
        if not self._placed.is_deferred:
            self.extent = extent or self._placed.extent()
        if self.job.k:
            self.planner.announce(self._decide(self.job) if plan.needs else plan)
        self.n_at_once = plan.n_at_once if plan.route == "batched" else 0

    def _decide(self, job: Job) -> Plan:
        """Return a plan for the rows as they are placed, after a look at them if it wants one."""
        facts = Facts(0 if self.budget.halvings else self._room, self.rows.placement)
        facts = facts._replace(n_wasted=self.n_wasted)
        if (plan := self.planner.decide(job, self.budget, facts)).needs is None:
            return plan
        if self._look is None:
            self._look = self.rows.look(job.k * job.n_passes, self.directions, job.k)
        facts = facts._replace(structure=self._look.structure, byte_form=fastest_form(self.device))
        return self.planner.decide(job, self.budget, facts)

    @property
    def rows(self) -> Rows:
        assert self._rows is not None
        return self._rows

    @property
    def _placed(self) -> Rows | SparseRows:
        return self.sparse_rows or self.rows

    @property
    def stays(self) -> bool:
        """Whether the rows, dense or sparse, stay on the device."""
        return bool(self.rows.kept) if self.sparse_rows is None else self.sparse_rows.stays

    def chosen_rows(self, row_numbers: np.ndarray) -> Matrix:
        """Return some rows on the host, which are sparse on the route ``sparse``."""
        if self.sparse_rows is None:
            return self.rows.host_rows(row_numbers)
        return self.sparse_rows.X[row_numbers]

    def taken_rows(self, numbers: np.ndarray | Tensor) -> Matrix | CheckedRows:
        """The same, but they stay on a GPU that has them. A tensor of `numbers` is int32."""
        if self._keeps_beside(len(numbers)):
            with suppress(OutOfMemoryError):  # The job that needs them will make room.
                return CheckedRows(gathered(self.rows.whole, numbers, self.budget))
        return self.chosen_rows(np.asarray(numbers))

    def _keeps_beside(self, n_rows: int) -> bool:
        """No later attempt can free these copies, so they must be small beside the limit."""
        has_rows = bool(self.rows.kept) and self.device.kind == "gpu" and self.device.has_float64
        is_small = (
            _COPIES_PER_BUFFER * n_rows * self.job.rows.row_bytes <= self.budget.slice_bytes()
        )
        return has_rows and is_small and not self.budget.halvings

    def have_directions(self, centres: Tensor) -> bool:
        """Refuse bad rows, and then bad centres. Tell whether none of those is zero."""
        queued, placement = QueuedExtent(centres, "init"), Placement(True, len(centres))
        own = Weights(None, len(centres), self.device)

        def measure() -> None:
            own.leave_out_zero_rows(Lengths.of(Rows(centres, placement, self.budget, Extent()))[0])

        self.within_memory(measure, len(centres))
        self.validate()
        queued.checked()
        return own.has_direction is None

    def plan(self, n_centres: int, iterates: bool = True) -> Plan:
        """Return the plan of one run, or of one assignment, that the host takes step by step."""
        n_passes = self.job.n_passes * iterates
        return self._decide(self.job._replace(k=n_centres, n_passes=n_passes, n_runs=0))

    def within_memory(self, job: Callable[[], Outcome], n_centres: int) -> Outcome:
        """Run a job on the rows. Whenever memory runs out, cut them smaller and run it again."""

        def attempt(budget: Budget) -> Outcome:
            self.budget = budget
            if self._rows is None or budget.halvings > self._rows.budget.halvings:
                self._place(budget, self.extent if self.is_validated else None)
            return job()

        sizes = self.X.shape[1], n_centres, self._n_limbs
        return within_memory(attempt, self.device, *sizes, lambda: self._advice(self._n_limbs()))

    def _n_limbs(self) -> int:
        """Return enough of them, for an error's advice."""
        extent = self.point_extent if self.is_validated else Extent()
        return Limbs.spanning(extent, self.point_dtype, self.weights.extent).n_limbs + 1

    @contextmanager
    def advising(self) -> Iterator[None]:
        """If a job on a sample of sparse rows runs out of memory, advise a limit for them all."""
        try:
            yield
        except OutOfMemoryError as error:
            if (enough := self._advice()) is None:
                raise
            raise shortage(self.budget, enough, str(error), getattr(error, "needed", 0)) from None

    def _advice(self, n_limbs: int = 4) -> int | None:
        given = self.X, self.job, self.planner, self.device
        return enough_memory(*given, placed=self.sparse_rows, n_limbs=n_limbs)

    def _pack(self, codec: Product, greatest: float | QueuedExtent) -> tuple[Rows, Frame]:
        rows, self._packed = self.rows, None  # Frees the old copy first.
        if self.device.kind == "cpu" or not rows.kept:
            frame = Frame.around(rows.sample(cast(float, greatest), self.directions))
        else:
            origin = self.budget.empty(origin_size(rows.shape[1] + 1), "float64")
            frame = Frame.among(rows.whole, greatest, origin, self.scalings)
        self._packed = packed_in(frame, rows, codec, "panels", not rows.kept), frame
        return self._packed

    def packed(self, plan: Plan, greatest: float = 0.0) -> tuple[Rows, Frame]:
        """Return the rows with their codes, and a frame that also holds this magnitude."""
        greatest = max(greatest, self.point_extent.greatest)  # On Dask, that may have grown.
        if self._packed is None or not self._packed[1].holds(greatest):
            self._packed = self._pack(cast(Product, plan.codecs[0]), greatest)
        (rows, frame), blocks = self._packed, plan.codecs[1]
        if plan.route == "islands" and ISLANDS not in rows.kept[0].codes:
            sizes = rows.shape, rows.dtype, self.directions, False, self.budget
            self._packed = rows.encoded({ISLANDS: block_encoder(*sizes, are_labelled=True)}), frame
        if isinstance(blocks, Blocks) and blocks not in rows.kept[0].codes:
            sample = rows.sample(greatest, self.directions)._replace(look=self._look)
            encode = blocks.encoder(rows.shape, rows.dtype, sample, False, self.budget)
            self._packed = rows.encoded({blocks: encode}), frame
        return self._packed
