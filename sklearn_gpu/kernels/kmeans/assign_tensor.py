"""Lloyd's assignment on tensor cores, in three kernels.

``rank_centres`` finds each row's two least scores. ``decide`` accepts the first if the bound rules
out the second, and lists the other rows. ``rescore_centres`` measures their few candidates.

For rows of few features, ``rank_narrow`` replaces the first, and does most of the second's work.
It keeps no scores, so it isn't used where they are wanted.
"""

from functools import cache, lru_cache, partial

import numpy as np

from ...runtime import Device, Program, Tensor
from ...runtime.layout import Shape
from ..basic.direction import KEY_SOURCES
from ..budget import Budget
from ..screen.pack import PackedRows
from ..screen.screens import Screen
from ..sources import load_program
from ..tuning import ceil_div, power_of_two_above
from ..workspace import Workspace
from .score_record import Assign, ScoreRecord, optional, sizing

_SHORTLIST, _BATCH_WORDS = 256, 16
_WORDS_IN_L2 = 128  # Of each row, while every resident group streams a panel of its own.
_MOST_PARTS = 8
_MOST_PER_UNIT = 2  # Groups whose stages fit any multiprocessor's shared memory.
_MOST_NARROW_WORDS = 16
_NARROW_WAVES = 8  # Warps finish unevenly, so later groups fill in.
_RANKING = "kmeans/ranking.cuh", "kmeans/best_tensor.cuh"


def _n_parts(screen: Screen, n_panels: int, n_centres: int, n_words: int, n_groups: int) -> int:
    """Cut the centres into parts if the groups' rows would overflow L2, or are too few for them."""
    wanted = max(ceil_div(n_words, _WORDS_IN_L2), n_groups // n_panels)
    return min(wanted, _MOST_PARTS, ceil_div(n_centres, screen.tile_rows))


def is_narrow_on(screen: Screen, n_features: int) -> bool:
    return screen.form == "tensor" and screen.n_words(n_features) <= _MOST_NARROW_WORDS


def labelling_program(
    dtypes: tuple[np.dtype, np.dtype], screen: Screen, directions: int, device: Device, *paths: str
) -> Program:
    """Build the kernels of `paths`, which rank and re-score."""
    return load_program(
        device,
        *(*KEY_SOURCES, "basic/team_distance.cl", *screen.product_sources),
        *(
            *_RANKING,
            "kmeans/two_least_tensor.cuh",
            "kmeans/rough.cl",
            "kmeans/shortlist_tensor.cuh",
        ),
        *paths,
        x_t=dtypes[0],
        y_t=dtypes[1],
        BOUND_LANES=1,
        DIRECTIONS=directions,
        SHORTLIST=_SHORTLIST,
        BATCH_WORDS=_BATCH_WORDS,
        **screen.macros(),
    )


def _narrow_program(screen: Screen, n_words: int, device: Device) -> Program:
    paths = "screen/bound.cl", "screen/tensor_tiles.cuh", *_RANKING, "kmeans/margin_tensor.cuh"
    n_steps = n_words // screen.word_multiple
    return load_program(
        device, *paths, "kmeans/rank_narrow.cuh", BOUND_LANES=1, N_STEPS=n_steps, **screen.macros()
    )


def deciding_program(screen: Screen, device: Device, keeps_scores: bool) -> Program:
    paths = (
        "screen/bound.cl",
        "kmeans/ranking.cuh",
        "kmeans/judge_tensor.cuh",
        "kmeans/decide_tensor.cuh",
    )
    return load_program(
        device, *paths, BOUND_LANES=1, TILE=screen.tile_rows, KEEPS_SCORES=int(keeps_scores)
    )


def _ranking_buffers(budget: Budget, capacity: int) -> Workspace:
    floats, integers = (capacity, "float32"), (capacity, "int32")
    return Workspace(
        budget,
        leasts=floats,
        seconds=floats,
        proposals=integers,
        doubtful=integers,
        listed=integers,
    )


def rescoring_buffers(budget: Budget, n_words: int, screen: Screen) -> tuple[int, Workspace]:
    """Return how many groups may re-score at once, and their memory."""
    most = _MOST_PER_UNIT * budget.device.compute_units
    group_bytes = 4 * screen.panel_rows * (n_words + _SHORTLIST + _BATCH_WORDS)
    n_groups = min(most, budget.rows_per_slice(most, group_bytes))
    return n_groups, Workspace(
        budget,
        words=((n_groups, n_words, screen.panel_rows), screen.format.word_dtype),
        units=((n_groups, screen.panel_rows), "float32"),
        shortlists=((n_groups, screen.panel_rows, _SHORTLIST + _BATCH_WORDS), "int32"),
        counts=(2, "int32"),
        unread=(1, "int64"),
    )


def tensor_assign(
    centres_shape: Shape,
    dtype: np.dtype,
    centres_dtype: np.dtype,
    screen: Screen,
    directions: int,
    budget: Budget,
) -> Assign:
    device = budget.device
    paths = "kmeans/rank_tensor.cuh", "kmeans/rescore_tensor.cuh"
    program = labelling_program((dtype, centres_dtype), screen, directions, device, *paths)
    deciding_for = cache(partial(deciding_program, screen, device))
    n_centres, n_features = centres_shape
    n_words = screen.n_words(n_features)
    narrow = _narrow_program(screen, n_words, device) if is_narrow_on(screen, n_features) else None
    n_rescoring, rescoring = rescoring_buffers(budget, n_words, screen)
    ranking = lru_cache(maxsize=4)(partial(_ranking_buffers, budget))

    def assign(
        rows: PackedRows,
        centres: PackedRows,
        labels: Tensor,
        n_changed: Tensor,
        record: ScoreRecord | None = None,
        n_measured: Tensor | None = None,
    ) -> None:
        scores, origins = (record.scores, record.origins) if record else (None, None)
        n_rows, n_panels = len(labels), ceil_div(len(labels), screen.panel_rows)
        n_resident = program.n_resident("rank_centres")
        n_parts = _n_parts(screen, n_panels, n_centres, n_words, n_resident)
        own, work = rescoring.get(), ranking(power_of_two_above(n_parts * n_rows)).get()
        ranked = n_parts, work.leasts, work.seconds, work.proposals
        doubtful, undecided = (work.doubtful, own.counts[:1]), (work.listed, own.counts[1:])
        own.counts._zero()
        sizes = sizing(record, labels)
        is_narrow = narrow is not None and n_parts == 1 and record is None
        if narrow and is_narrow:
            narrow.launch(
                "rank_narrow",
                min(_NARROW_WAVES * n_resident, ceil_div(n_rows, 4 * narrow.group_size)),
                *(*rows.scored, rows.residuals, n_rows, *centres.scored, n_centres, n_features),
                *(*centres.errors, *ranked[1:], *doubtful, labels, n_changed),
            )
        else:
            program.launch(
                "rank_centres",
                n_parts * max(1, min(n_resident // n_parts, n_panels)),
                *(rows.words, rows.units, n_rows),
                *(*centres.scored, n_centres, n_features, n_words, centres.extremes, *ranked),
                *sizes,
            )
        deciding = deciding_for(scores is not None)
        deciding.launch(
            "decide",
            min(deciding.n_resident("decide"), ceil_div(n_rows, deciding.group_size)),
            *(rows.norms, rows.residuals, n_rows, centres.norms, n_centres, n_features),
            *(*centres.errors, *ranked, is_narrow, *doubtful, *undecided),
            *(work.seconds if scores is None else scores, *sizes[1:], labels, n_changed),
        )
        if record and not record.rescores:
            return
        retries = work.leasts, work.seconds  # `decide` has left its limits and stretches there.
        program.launch(
            "rescore_centres",
            min(n_rescoring, n_resident),
            *(rows.rows, rows.words, rows.units, centres.rows, *centres.scored),
            *(n_centres, n_features, n_words, *retries, is_narrow, work.doubtful, *undecided),
            *(own.words, own.units, own.shortlists, *optional(origins, labels)),
            *(own.unread if n_measured is None else n_measured, labels, n_changed),
        )

    return assign
