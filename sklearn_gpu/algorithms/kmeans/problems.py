"""Fitting many sets of rows: a batch at a time or, if the plan says so, one after another."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...kernels.budget import Budget, within_memory
from ...runtime import Device, Tensor
from ...runtime.progress import Progress
from ..plan import Facts, Job, Planner
from ..plan.kmeans import LIKELY_PASSES
from ..rows import Matrix, Storage
from ..rows.matrix import Converted, is_plain
from ..rows.output import Array, copy_array
from ..rows.placement import in_place
from .batch import fit_together
from .clustering import Clustering
from .dataset import Dataset
from .fit import Fit
from .lloyd import Lloyd
from .seeding import Draws, Start, centres_from
from .weights import GivenWeights


class Problems(NamedTuple):
    """Matrices of one shape, along the first axis, and their rows' weights."""

    X: Converted | Tensor
    weights: GivenWeights | None
    device: Device

    def rows_of(self, i: int) -> Matrix:
        if isinstance(self.X, Tensor):
            return self.X[i]
        return rows.source if is_plain(rows := Converted(self.X.source[i])) else rows

    def weights_of(self, part: int | slice) -> GivenWeights | None:
        return self.weights and self.weights[part]

    def on_device(self, part: slice, budget: Budget) -> Tensor:
        if (rows := in_place(given := self.X[part], self.device)) is None:
            rows = budget.empty(given.shape, given.dtype)
            rows.upload(given)
        return rows


class Outcomes(NamedTuple):
    """One for each problem along the first axis. The first two are tensors if the rows are."""

    centres: Array
    labels: Array
    inertia: np.ndarray
    n_iter: np.ndarray
    n_found: np.ndarray


def _store(found: Outcomes, outcomes: Outcomes, part: slice) -> None:
    for source, target in zip(found, outcomes, strict=True):
        copy_array(source, target[part])


def _store_run(number: int, run: Clustering, outcomes: Outcomes) -> None:
    numbers = map(np.asarray, (run.inertia, run.n_iter, run.n_clusters_found()))
    _store(Outcomes(run.centres, run.labels, *numbers), outcomes, slice(number, number + 1))


def fit_problems(
    problems: Problems,
    k: int,
    starts: Sequence[Start] | Tensor,
    max_iter: int,
    tol: float,
    planner: Planner,
) -> Outcomes:
    X, device = problems.X, problems.device
    n_problems, n_rows, n_features = X.shape
    aims = k, min(max_iter, LIKELY_PASSES), isinstance(starts[0], Draws)
    job = Job(
        "kmeans", Storage.of(problems.rows_of(0), device), k=k, n_passes=aims[1], seeds=aims[2]
    )
    job = job._replace(n_runs=n_problems, are_apart=True)
    empty = Budget.of(device).result if isinstance(X, Tensor) else np.empty
    outcomes = Outcomes(
        empty((n_problems, k, n_features), X.dtype),
        empty((n_problems, n_rows), "int32"),
        *(np.empty(n_problems, dtype) for dtype in ("float64", "int64", "int64")),
    )
    n_done = 0

    def in_batches(budget: Budget) -> None:
        nonlocal n_done
        plan = planner.decide(job, budget, Facts(budget.room(n_problems * job.rows.most_bytes())))
        planner.announce(plan)
        while plan.route == "batched" and n_done < n_problems:
            part = slice(n_done, n_done + plan.n_at_once)
            rows, weights = problems.on_device(part, budget), problems.weights_of(part)
            fits = fit_together(rows, weights, starts[part], max_iter, tol, budget)
            numbers = fits.states["inertia"], fits.n_iter, fits.states["n_found"]
            _store(Outcomes(fits.centres, fits.labels, *numbers), outcomes, part)
            n_done += len(rows)
            progress.advance(len(rows))
            del rows, fits

    with Progress("K-means", n_problems, "problems") as progress:
        within_memory(in_batches, device, n_features, k)
        waiting: list[tuple[int, Clustering]] = []
        for i in range(n_done, n_problems):
            given = problems.rows_of(i), problems.weights_of(i), device, planner.quiet()
            rows = Lloyd(Dataset(*given, "kmeans", *aims, defers=True))
            fit = Fit(rows, max_iter, rows.tolerance(tol))
            waiting.append((i, fit.run(centres_from(rows.data, starts[i]))))
            del rows, fit
            # A GPU finishes a problem that it holds while the host sets the next one up.
            while len(waiting) > (isinstance(X, Tensor) and i < n_problems - 1):
                _store_run(*waiting.pop(0), outcomes)
            progress.advance()
    return outcomes
