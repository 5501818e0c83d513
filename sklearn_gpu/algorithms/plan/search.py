"""The plans of an index, and of its searches."""

from ...kernels.basic.extent import MAX_MAGNITUDE
from ...kernels.budget import Budget
from ...kernels.codecs import FLOAT64, Codec, Product, ladder_for
from ...kernels.screen.frame import scale_for
from ...kernels.search.improve import improving_room
from ...kernels.search.radius import LEAST_ROOM
from ...kernels.search.screened import list_capacity
from ...runtime import Device
from ..rows import Placement, Storage
from ..rows.placement import place_queries, place_rows
from . import tree
from .costs import LAUNCHES, Costs, arithmetic_time, reading_time
from .layout import fitted_codec, is_worth_a_look
from .sparse import plan_sparse, stays_sparse
from .values import Facts, Job, Plan

# Entries in the lists of all queries, and in the queries themselves.
_MOST_REPLAYED = {"cpu": 2**19, "gpu": 2**22}
_OUT_OF_RANGE = 2.0**64  # In the frame's units.
_REPLAYED_LAUNCHES = LAUNCHES / 5


def costs_of(job: Job, budget: Budget, facts: Facts) -> Costs:
    shape = job.rows.n_rows, job.rows.n_features
    return Costs(*shape, job.metric, budget.device, fitted_codec(job, facts))


def _readings(job: Job) -> int:
    """Return the passes that validate and encode rows."""
    return 1 if job.metric.name == "precomputed" else 2


def _row_bytes(codec: Codec, X: Storage, device: Device) -> int:
    if X.itemsize < 4:
        return codec.narrow_row_bytes(device, X.n_features, X.itemsize)
    return codec.row_bytes(device, X.n_features)


def plan_index(job: Job, budget: Budget, facts: Facts) -> Plan:
    """Place the rows, with the codes that any search of them could use."""
    if stays_sparse(job, budget.device):
        return plan_sparse(job, budget, facts)
    device, metric, costs = budget.device, job.metric, costs_of(job, budget, facts)
    n_rows, width = costs.n_rows, costs.n_features
    if metric.name == "precomputed":
        rows, time = Placement(True, n_rows), 0.0
    else:
        codecs = ladder_for(metric, device, (n_rows, width), k=1)
        coded = sum(_row_bytes(codec, job.rows, device) for codec in codecs)
        rows = facts.placement or place_rows(job.rows, coded, budget, facts.room)
        time = 0.0 if facts.placement and rows.stays else _readings(job) * reading_time(job.rows)
    codecs = ladder_for(metric, device, (rows.slice_rows, width), k=1)
    codecs = (costs.fitted, FLOAT64) if costs.fitted else codecs
    objection = tree.objection(job, costs, rows, budget, facts)
    if objection is None and tree.is_asked_for(job):
        return Plan(job, "tree", f"algorithm={job.algorithm!r}", codecs, rows, nanoseconds=time)
    why = objection or "a tree waits for searches that pay for it"
    plan = Plan(job, "pairs", why, codecs, rows, nanoseconds=time)
    if job.task != "index" or facts.structure is not None or not is_worth_a_look(job, rows, device):
        return plan
    if device.kind == "cpu":
        plan = plan._replace(codecs=(FLOAT64,), why=f"codes wait for a search, and {why}")
    return plan._replace(needs="look")


def _ladder(job: Job, costs: Costs, rows: Placement) -> tuple[Codec, ...]:
    k, fitted = _n_searched(job), costs.fitted
    if fitted:
        return fitted, FLOAT64
    shape = rows.slice_rows, costs.n_features
    return ladder_for(job.metric, costs.device, shape, k, job.queries.n_rows)


def plan_search(job: Job, budget: Budget, facts: Facts) -> Plan:
    if stays_sparse(job, budget.device):
        return plan_sparse(job, budget, facts)
    index, costs = plan_index(job, budget, facts), costs_of(job, budget, facts)
    n_queries, k = job.queries.n_rows, job.k or tree.USUAL_BALL
    objection = tree.objection(job, costs, index.rows, budget, facts)
    verdict = tree.Verdict(False, objection, is_open=False) if objection else None
    walks, why, needs, is_open = verdict or tree.verdict(job, costs, facts)
    rescored = 0 if job.metric.name == "precomputed" else 2 * n_queries * k * costs.n_features
    either_way = _readings(job) * reading_time(job.queries) + 10 * n_queries * k
    plan = index._replace(
        why=why,
        needs="look" if facts.is_look_due else needs,
        codecs=_ladder(job, costs, index.rows),
        nanoseconds=index.nanoseconds + either_way + arithmetic_time(rescored, budget.device),
    )
    if walks:
        return _walking(plan, costs, budget, facts)
    time = costs.comparing(n_queries, k)
    return _comparing(plan._replace(forgone=time if is_open else 0.0), time, budget, facts)


def _n_searched(job: Job) -> int:
    return job.k + job.skips_own if job.k else 0


def _walking(plan: Plan, costs: Costs, budget: Budget, facts: Facts) -> Plan:
    """The more queries are ordered together, the more of the tree they find in the cache."""
    job, k = plan.job, plan.job.k or tree.USUAL_BALL
    n_queries, steps = job.queries.n_rows, facts.steps or costs.usual_steps(k)
    query_bytes = (8 if facts.writes_in_place else 8 * k) if job.k else 16
    if job.metric.directions or job.queries.layout != "in place":  # Their points, or their values.
        query_bytes = max(query_bytes, 8 * costs.n_features)
    if job.metric.weights or job.metric.matrix:  # Their stand-ins, while they are ordered.
        query_bytes = max(query_bytes, 8 * costs.n_features)
    slice_rows = min(n_queries, budget.rows_per_slice(n_queries, query_bytes))
    time = costs.walking(n_queries, k, steps)
    if not tree.is_asked_for(job):  # A trial would turn it back, if the rows were so hard.
        time = min(time, costs.comparing(n_queries, k))
    building = 0 if facts.has_tree else LAUNCHES + costs.building()
    return plan._replace(
        route="tree",
        codecs=(FLOAT64,),
        queries=place_queries(job.queries, slice_rows, budget),
        launch_queries=tree.queries_per_launch(costs, k, steps),
        work_bytes=tree.bytes_of(job, costs) + 2 * slice_rows * query_bytes,
        nanoseconds=plan.nanoseconds + LAUNCHES + building + time,
    )


def _comparing(plan: Plan, time: float, budget: Budget, facts: Facts) -> Plan:
    job, codec, k = plan.job, plan.codecs[0], _n_searched(plan.job)
    n_queries, n_features, per_pass = job.queries.n_rows, job.queries.n_features, None
    is_one_segment = plan.rows.slice_rows >= job.rows.n_rows
    if not k:
        slice_rows = budget.rows_per_slice(n_queries, 8 * max(n_features, LEAST_ROOM))
    elif is_one_segment or not codec.improves(k):
        brought = 0 if job.queries.layout == "in place" else n_features
        entries = max(brought, codec.query_entries(n_features, k, budget))
        slice_rows = budget.rows_per_slice(n_queries, 8 * entries)
    else:  # After the first segment, a query's limit lets few rows pass.
        slice_rows = budget.rows_per_slice(n_queries, 8 * max(n_features, improving_room(k)))
    queries = place_queries(job.queries, slice_rows, budget)
    if not is_one_segment:
        queries = queries._replace(stays=n_queries <= slice_rows, piece_rows=0)
        # The queries' best so far must never be a second copy of huge results.
        per_pass = slice_rows * max(1, budget.full_slice // (4 * k * slice_rows)) if k else None
    lists = slice_rows * codec.query_bytes(plan.rows.slice_rows, k, budget)
    plan = plan._replace(
        route="pairs",
        queries=queries,
        queries_per_pass=per_pass,
        work_bytes=min(lists, 2 * budget.slice_bytes()) + 32 * k * slice_rows,
        nanoseconds=plan.nanoseconds + time + LAUNCHES,
    )
    if not (is_one_segment and plan.rows.stays):
        return plan
    if k and job.queries[:2] == job.rows[:2] and codec.halves(budget.device, n_queries, k):
        if job.skips_own or facts.are_the_rows:
            why = f"the queries are the rows, and {plan.why}"
            return plan._replace(route="mutual", why=why, nanoseconds=plan.nanoseconds - time / 2)
        if facts.are_the_rows is None:
            plan = plan._replace(needs=plan.needs or "comparison")
    if _can_replay(plan, budget, facts):
        time = plan.nanoseconds - LAUNCHES + _REPLAYED_LAUNCHES
        return plan._replace(route="replay", why=f"few queries, and {plan.why}", nanoseconds=time)
    return plan


def _can_replay(plan: Plan, budget: Budget, facts: Facts) -> bool:
    """Such queries aren't validated ahead, so this also tells that a bad one would overflow."""
    job, room = plan.job, list_capacity(plan.job.k, budget)
    return (
        job.task == "nearest"
        and (isinstance(plan.codecs[0], Product) or plan.codecs[0] == fitted_codec(job, facts))
        and not (job.skips_own or job.queries.layout == "sparse")
        and job.queries.n_rows * max(room, job.queries.n_features)
        <= _MOST_REPLAYED[budget.device.kind]
        and job.queries.n_rows <= plan.queries.slice_rows
        and job.rows.n_rows > room
        and MAX_MAGNITUDE * scale_for(facts.greatest) > _OUT_OF_RANGE
    )
