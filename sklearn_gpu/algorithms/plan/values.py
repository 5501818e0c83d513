"""What a plan is made from, and the plan itself. All are frozen values."""

import math
from typing import Literal, NamedTuple

from ...kernels.basic.metrics import EUCLIDEAN, Metric
from ...kernels.blocks.forms import ByteForm
from ...kernels.blocks.look import Structure
from ...kernels.codecs import Codec
from ..rows import Placement, Storage

Sweep = Literal["silhouette", "donors", "fold"]
Clustering = Literal["dbscan", "hdbscan"]
Task = Literal[
    "index", "nearest", "within", "label", "distances", "kmeans", "minibatch", Sweep, Clustering
]
Route = Literal[
    "pairs",
    "replay",
    "mutual",
    "tree",
    "pruned",
    "gathered",
    "blocks",
    "islands",
    "batched",
    "host",
    "sparse",
]
Measurement = Literal["look", "comparison", "sample", "trial"]
Seeding = Literal["screened", "filtered", "streamed", "host", "sparse"]


class Job(NamedTuple):
    """What is asked for. K-means has no queries, and to label, the rows are the centres."""

    task: Task
    rows: Storage
    queries: Storage = Storage(0, 0)
    k: int = 0  # Neighbours or clusters, and 0 for a radius.
    metric: Metric = EUCLIDEAN
    algorithm: str = "auto"  # scikit-learn's parameter.
    skips_own: bool = False  # The queries are the rows, and none is its own neighbour.
    n_passes: int = 0  # The iterations that k-means is likely to take.
    seeds: bool = False  # k-means++ comes first.
    n_runs: int = 0  # Fits that may share their launches. With none, the host takes each step.
    are_apart: bool = False  # Each of those has rows of its own.
    n_lists: int = 1  # The most that a query keeps, of k rows each: a list for each of its gaps.
    may_invert: bool = False  # The search can take sparse rows through an inverted index.

    def __str__(self) -> str:
        queries = f"{self.queries.n_rows} in " if self.queries.n_rows else ""
        k = ", radius" if self.task == "within" else f", k={self.k}" if self.k else ""
        runs = f", {self.n_runs} {'problems' if self.are_apart else 'runs'}" * (self.n_runs > 1)
        return f"{queries}{self.rows.n_rows} x {self.rows.n_features}{k}{runs}"


class Facts(NamedTuple):
    """What has been measured, or is already on the device. No clock is read for it."""

    room: int  # Bytes that may stay on the device.
    placement: Placement | None = None  # Where the rows already are.
    greatest: float = 1.0  # Their greatest magnitude.
    is_look_due: bool = (
        False  # At a sample of them: there has been none, or one for far fewer queries.
    )
    structure: Structure | None = None  # What the last showed.
    byte_form: ByteForm | None = None  # The fastest that the CPU runs, once there has been a look.
    n_expected: int = 0  # The queries that the look was taken for.
    holds_blocks: bool | None = None  # Whether the codes are a CPU's blocks, if there are any.
    are_the_rows: bool | None = None  # Whether the queries have the rows' values.
    writes_in_place: bool = False  # Kernels can write the results where they belong.
    has_tree: bool = False
    forgone: float = 0.0  # The sum of the earlier plans', since the tree's last trial for this k.
    has_few_dimensions: bool | None = None  # What the tree of a sample showed.
    steps: float | None = None  # A walk's mean, in the last trial.
    is_tried: bool = False  # That trial was of this job's queries.
    n_wasted: int = 0  # Pairs that a GPU's passes of Lloyd's have measured, beyond what is usual.
    n_columns: int = 0  # That sparse rows or their centres use, once those are known.


class Plan(NamedTuple):
    """What will run, and why. No field changes a result.

    The route ``pairs`` takes all of them down the ladder, and ``replay`` repeats a recording of
    that. ``mutual`` scores each pair of the rows once, and ``tree`` skips rows by their boxes. In
    k-means, ``pruned`` skips centres by a CPU's bounds, ``gathered`` rows by a GPU's, and
    ``blocks`` and ``islands`` pairs by the rows' structure. ``batched`` runs whole fits side by
    side, and ``host`` does the float64 steps in NumPy. ``sparse`` reads only the stored values.
    """

    job: Job
    route: Route
    why: str
    codecs: tuple[Codec, ...]  # The ladder.
    rows: Placement
    queries: Placement = Placement(False, 0)
    work_bytes: int = 0  # A guess, of the memory beside the two placements'.
    nanoseconds: float = 0.0  # Another guess.
    queries_per_pass: int | None = None  # Over the rows, unless it is all of them.
    needs: Measurement | None = None  # What to take, before asking again.
    forgone: float = 0.0  # The time of all pairs, if a tree might have been quicker.
    launch_queries: int = 0  # The most that walk a tree in one launch.
    n_at_once: int = 0  # Fits in a batch, or steps of mini-batch k-means for each wait.
    centres_per_turn: int = 0  # Of sparse k-means, unless the device holds them all.
    hides_copies: bool = False  # A GPU looks for equal centres before each plain pass.
    most_wasted: float = math.inf  # Once the facts' `n_wasted` is that, the plan may be another.
    n_groups: int = 0  # Of centres, for each of which a CPU keeps a row's bound.
    always_prunes: bool = False  # Bounds are kept even where they show no gain.
    seeding: Seeding = "screened"  # How k-means++ finds the rows that a trial wins.

    @property
    def n_bytes(self) -> int:
        return self.rows.n_bytes + self.queries.n_bytes + self.work_bytes

    @property
    def outline(self) -> str:
        """The route and its reason, which calls that are alike share."""
        ladder = "float64" if self.route == "tree" else " > ".join(map(str, self.codecs))
        if self.route == "batched":
            ladder = f"{self.n_at_once} at once"
        if self.route == "sparse" and not self.codecs:
            ladder = "inverted index > float64"
        seeding = f", after {self.seeding} seeding" * (self.job.seeds and self.route != "batched")
        return f"{self.route} ({ladder}){seeding}: {self.why}"

    def __str__(self) -> str:
        rows = "stay" if self.rows.stays else f"stream by {self.rows.slice_rows}"
        if self.job.rows.layout == "sparse" and self.route != "sparse":
            rows = f"are made dense, and {rows}"
        n_at_once = min(self.queries.slice_rows, self.job.queries.n_rows)
        queries = f", queries by {n_at_once}" if n_at_once else ""
        return (
            f"{self.job.task} {self.job}, {self.job.metric.name}: {self.outline}; rows {rows}"
            f"{queries}; about {self.n_bytes / 2**20:.1f} MiB and {self.nanoseconds / 1e6:.1f} ms"
        )
