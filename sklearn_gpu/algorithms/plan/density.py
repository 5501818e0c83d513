"""The plans of DBSCAN and HDBSCAN. They walk a tree where a search of all the rows would."""

from ...kernels.budget import Budget
from ...kernels.codecs import FLOAT64, Product, ladder_for
from ..rows import Placement
from ..rows.placement import place_queries
from .costs import LAUNCHES
from .search import plan_search
from .sparse_pairs import pairs_stay_sparse, plan_sparse_pairs
from .values import Facts, Job, Plan

_FEWEST_LISTED, _MOST_LISTED = 15, 63
# Beside a search for the lists: the share of it that the scans add, their launches, and the
# nanoseconds that the host spends on a row.
_SCANS = {"dbscan": (0.5, 2 * LAUNCHES, 60), "hdbscan": (2.0, 8 * LAUNCHES, 1000)}
_MERGED_SHARE = 0.25  # Of sparse rows, those that their lists leave to meet all the others.


def n_listed(n_rows: int, min_samples: int) -> int:
    """Return the length of each row's list of its nearest others."""
    is_listed = min_samples - 1 <= _MOST_LISTED
    wanted = min(min_samples + min_samples // 2, _MOST_LISTED) if is_listed else 0
    return max(1, min(max(wanted, _FEWEST_LISTED), n_rows - 1))


def plan_density(job: Job, budget: Budget, facts: Facts) -> Plan:
    n_rows, n_features = job.rows.n_rows, job.rows.n_features
    if job.metric.name == "precomputed":
        why = "the distances are given, and scikit-learn's code reads them"
        return Plan(job, "host", why, (), Placement(True, n_rows))
    is_sparse = pairs_stay_sparse(job, budget.device)
    lists = plan_search(job._replace(task="nearest", may_invert=is_sparse), budget, facts)
    share, launches, per_row = _SCANS[job.task]
    time = (1 + share) * lists.nanoseconds + launches + per_row * n_rows
    if is_sparse:
        scans = plan_sparse_pairs(job, budget)
        return scans._replace(nanoseconds=time + _MERGED_SHARE * scans.nanoseconds)
    plan = lists._replace(job=job, nanoseconds=time, forgone=0.0)
    if lists.route == "tree":
        return plan
    shape = lists.rows.slice_rows, n_features
    first, *_ = ladder_for(job.metric, budget.device, shape, 0, n_rows)
    slice_rows = budget.rows_per_slice(n_rows, 8 * n_features)
    return plan._replace(
        route="pairs",
        why=f"{lists.why}, and the nearest by {lists.codecs[0]} decide most rows",
        codecs=(first, FLOAT64) if isinstance(first, Product) else (FLOAT64,),
        queries=place_queries(job.rows._replace(layout="converted"), slice_rows, budget),
    )
