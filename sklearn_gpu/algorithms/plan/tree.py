"""When a search walks a tree of boxes. It gives the same bits as comparing all pairs."""

from typing import Literal, NamedTuple

from ...kernels.budget import Budget
from ...kernels.codecs import Blocks
from ...kernels.spatial.search import MAX_TREE_FEATURES
from ...kernels.spatial.tree import tree_bytes
from ..rows import Placement
from ..rows.placement import leaves_room_to_work
from .costs import Costs
from .values import Facts, Job

NAMED_TREES = "kd_tree", "ball_tree"
TRIED_QUERIES = 32
USUAL_BALL = 30  # Rows within a radius, until a trial tells.

_FEWEST_PLACES = 4096
_SAMPLE_SHARE = 16  # A sample's tree has one row in so many.
_LIKELY = "at this shape, a walk is likely quicker than all pairs"
_FEW_STEPS = 10  # Hardly any walk takes fewer.
_LEAST_GAMBLE = 5e7  # Nanoseconds. In less, nothing is tried on rows with many features.
_LAUNCH_TIME = 3e8  # Long enough to cost nothing, and short enough to interrupt.
_STALL_TIME = 10 * _LAUNCH_TIME
_FEWEST_ROUNDS = 4  # Queries for each walker, in a launch.
# What all pairs must cost before the next trial. One that loses runs to its limit, and all pairs
# may be several times quicker than their guess.
_TRIALS_AFTER_A_WIN, _TRIALS_AFTER_A_LOSS = 16, 256


class Verdict(NamedTuple):
    """Whether to walk, and why. If it `is_open`, other facts could have changed it."""

    walks: bool
    why: str
    needs: Literal["sample", "trial"] | None = None
    is_open: bool = True


def is_asked_for(job: Job) -> bool:
    """On the globe, "auto" is too: a tree costs about as much as codes, and nearly always wins."""
    is_globe = job.metric.name == "haversine" and job.rows.n_rows >= _FEWEST_PLACES
    return job.algorithm in NAMED_TREES or (job.algorithm == "auto" and is_globe)


def objection(job: Job, costs: Costs, rows: Placement, budget: Budget, facts: Facts) -> str | None:
    """Return why there can be no tree, if there can't."""
    if job.algorithm == "brute":
        return "algorithm='brute'"
    if not job.metric.has_box_bound or not budget.device.has_float64:
        return "no tree runs this metric here"
    if costs.n_features > MAX_TREE_FEATURES:
        return "too many features for a tree"
    if is_asked_for(job) and job.rows.layout == "sparse":  # As scikit-learn's warning says.
        return "the rows are sparse"
    if not rows.stays or rows.slice_rows < costs.n_rows:
        return "a tree needs all the rows on the device"
    held = costs.n_rows * (2 * costs.n_features * job.rows.itemsize + 32)  # With their codes.
    fits = facts.has_tree or leaves_room_to_work(held + bytes_of(job, costs), budget, facts.room)
    return None if fits else "no room for a tree"


def bytes_of(job: Job, costs: Costs) -> int:
    shape = costs.n_rows, costs.n_features
    return tree_bytes(shape, job.rows.itemsize, costs.device, job.metric)


def sample_sizes(costs: Costs) -> tuple[int, int]:
    """Return the rows of a sample's tree, and the steps after which a query there gives up."""
    n_sampled = max(1, costs.n_rows // _SAMPLE_SHARE)
    return n_sampled, int(costs._replace(n_rows=n_sampled).all_steps / 2)


def _trial_time(costs: Costs, k: int) -> float:
    return costs.walking(TRIED_QUERIES, k, costs.most_steps(k))


def _walks_untried(job: Job, costs: Costs) -> bool:
    """Tell whether a tree is walked whatever a trial shows, which then only sizes the launches."""
    n_queries, k = job.queries.n_rows, job.k
    return is_asked_for(job) or bool(
        k and costs.walking_pays(n_queries, k, 4 * costs.usual_steps(k))
    )


def steps_on_trial(job: Job, costs: Costs) -> int:
    """Return the steps after which a query gives up. Re-scoring can take far more than losing."""
    k = job.k or USUAL_BALL
    if not (costs.rescoring_steps and _walks_untried(job, costs)):
        return costs.most_steps(k)
    step_time = costs.walking(TRIED_QUERIES, k, 1) - costs.walking(TRIED_QUERIES, k, 0)
    return max(costs.most_steps(k), int(_LAUNCH_TIME / step_time))


def _may_stall(job: Job, costs: Costs) -> bool:
    """Tell whether a launch that is sized for usual queries could hold up Ctrl-C.

    From inside a shell of rows, or far above a slanted plane, a query walks most of a tree. In a
    wide ball, or with a singular matrix and an outlier, it also re-scores most of the rows.
    """
    n_queries, steps = job.queries.n_rows, costs.all_steps
    if not job.k and n_queries <= _FEWEST_ROUNDS * costs.n_walkers:  # No launch takes fewer.
        return False
    if not job.k or job.metric.matrix:
        steps += costs.rescoring_steps
    return costs.walking(n_queries, job.k or USUAL_BALL, steps) > _STALL_TIME


def _whether_to_build(costs: Costs, n_queries: int, k: int, facts: Facts) -> Verdict:
    """Build once the searches without a tree have cost more than it does."""
    time = facts.forgone + costs.comparing(n_queries, k)
    if time <= 2 * costs.building():
        return Verdict(False, "a tree wouldn't yet pay for its building")
    if costs.walking_pays(n_queries, k, costs.usual_steps(k)):
        return Verdict(True, _LIKELY)
    # Rows with many features often have few dimensions. Finding out may take a small share.
    is_promising = isinstance(costs.fitted, Blocks) and costs.fitted.n_blocks > 1
    least = _LEAST_GAMBLE / 5 if is_promising else _LEAST_GAMBLE
    if time < max(least, 20 * costs.walking(TRIED_QUERIES, 2, sample_sizes(costs)[1])):
        return Verdict(False, "too short to try a tree")
    if time > 50 * (costs.building() + _trial_time(costs, k)) or facts.has_few_dimensions:
        return Verdict(True, "the rows may have few dimensions")
    needs: Literal["sample"] | None = "sample" if facts.has_few_dimensions is None else None
    return Verdict(False, "a sample of the rows has many dimensions", needs)


def verdict(job: Job, costs: Costs, facts: Facts) -> Verdict:
    """Judge a search of rows that can have a tree."""
    n_queries, k, is_forced = job.queries.n_rows, job.k or USUAL_BALL, is_asked_for(job)
    if not is_forced and not costs.walking_pays(n_queries, k, _FEW_STEPS):
        return Verdict(False, "too few pairs for a tree", is_open=False)
    if not is_forced and not facts.has_tree:
        return _whether_to_build(costs, n_queries, k, facts)
    if _walks_untried(job, costs):
        tries = _may_stall(job, costs) and not facts.is_tried
        why = f"algorithm={job.algorithm!r}" if is_forced else _LIKELY
        return Verdict(True, why, "trial" if tries and facts.has_tree else None)
    return _by_trial(job, costs, facts)


def _by_trial(job: Job, costs: Costs, facts: Facts) -> Verdict:
    """Where a trial would show in the time, the last one stands in for it."""
    n_queries, k = job.queries.n_rows, job.k or USUAL_BALL
    due = Verdict(True, "a trial is due", "trial")
    if facts.steps is None:
        return due
    n_trials = (facts.forgone + costs.comparing(n_queries, k)) / _trial_time(costs, k)
    # A radius search walks twice: to count, and to copy. What it finds costs as much either way.
    pays = costs.walking_pays(n_queries, job.k, facts.steps * (1 if job.k else 2))
    if not facts.is_tried and n_trials > (_TRIALS_AFTER_A_WIN if pays else _TRIALS_AFTER_A_LOSS):
        return due
    return Verdict(pays, f"tried walks were {'quicker' if pays else 'slower'} than all pairs")


def queries_per_launch(costs: Costs, k: int, steps: float) -> int:
    n_rounds = int(_LAUNCH_TIME / costs.walking(costs.n_walkers, k, steps))
    return costs.n_walkers * max(_FEWEST_ROUNDS, n_rounds)
