"""K-means on many problems of one shape."""

import numbers
import warnings
from collections.abc import Iterator, Sequence
from itertools import starmap
from typing import Any, cast

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state

from ..algorithms.kmeans.dataset import Dataset, off_device
from ..algorithms.kmeans.parallel_seeding import new_seed, parallel_seeds
from ..algorithms.kmeans.problems import Problems, fit_problems
from ..algorithms.kmeans.seeding import Chosen, Draws, Start
from ..algorithms.kmeans.weights import GivenWeights
from ..algorithms.plan import PLANNER
from ..runtime import Tensor
from ..runtime.float_mode import standard_float_mode
from . import private
from .arrays import ValuesLike, beside, device_for, is_held_as, on_host, read_stack
from .kmeans_base import draws_taken_back_if_refused, random_seeds
from .kmeans_weights import for_each, weights_of_problems
from .parameters import positive_integers, with_checks

Seed = int | np.random.RandomState | None


def _constraints() -> dict[str, list]:
    return {
        "X": ["array-like"],
        "n_clusters": [positive_integers()],
        "init": [private.string_options({"k-means++", "k-means||", "random"}), "array-like"],
        "sample_weight": ["array-like", numbers.Real, None],
        "max_iter": [positive_integers()],
        "tol": [private.interval(numbers.Real, 0, None, closed="left")],
        "random_state": ["random_state", "array-like"],
    }


def _generators(seeds: np.ndarray) -> Iterator[np.random.RandomState]:
    """Seeding one generator again is twenty times as fast as making another."""
    reused = np.random.RandomState(0)
    for seed in seeds:
        if isinstance(seed, numbers.Integral):
            reused.seed(int(seed))
        yield reused if isinstance(seed, numbers.Integral) else check_random_state(seed)


def _starts(
    problems: Problems, k: int, init: object, seeds: np.ndarray
) -> Sequence[Start] | Tensor:
    n_problems, n_rows, n_features = problems.X.shape
    if is_held_as(init, problems.device, (n_problems, k, n_features), problems.X.dtype):
        return cast(Tensor, read_stack(cast(ValuesLike, init)))
    if not isinstance(init, str):
        rules = {"ensure_2d": False, "allow_nd": True, "ensure_all_finite": False}
        centres = check_array(on_host(init), dtype=problems.X.dtype, input_name="init", **rules)
        return list(for_each(centres, (n_problems, k, n_features), "init"))
    each = (
        (i, problems.weights_of(i), generator)
        for i, generator in enumerate(_generators(for_each(seeds, (n_problems,), "random_state")))
    )
    if init == "k-means++":
        return [Draws.of(k, generator) for _, _, generator in each]
    if init == "random":
        return [
            Chosen(random_seeds(n_rows, own and own.checked(), k, generator))
            for _, own, generator in each
        ]

    def seeds_of(i: int, weights: GivenWeights | None, generator: np.random.RandomState) -> Start:
        data = Dataset(problems.rows_of(i), weights, problems.device)
        return off_device(parallel_seeds(data, k, new_seed(generator)))  # All would not fit.

    return list(starmap(seeds_of, each))


@with_checks(_constraints)
@standard_float_mode()
def batched_kmeans(
    X: ValuesLike,
    n_clusters: int,
    *,
    init: str | ValuesLike = "k-means++",
    sample_weight: ValuesLike | None = None,
    max_iter: int = 300,
    tol: float = 1e-4,
    random_state: Seed | Sequence[Seed] | ValuesLike = None,
) -> tuple[Any, Any, Any, Any]:
    """Cluster many sets of rows at once.

    Each gets the bits of its own :class:`KMeans` fit, with these parameters and ``n_init=1``.

    Parameters
    ----------
    X : array-like or device array of shape (n_problems, n_rows, n_features)
    n_clusters : int
    init : {"k-means++", "k-means||", "random"} or array-like
        Centres have shape (n_problems, n_clusters, n_features), or lack the first axis.
    sample_weight : number, or array-like of shape (n_problems, n_rows) or (n_rows,), optional
    max_iter : int
    tol : float
    random_state : int, RandomState, None, or a sequence with one of those for each problem
        One integer seeds every problem alike. One generator serves the problems in turn.

    Returns
    -------
    centres : array of shape (n_problems, n_clusters, n_features)
        Float32 if X is, and otherwise float64. Like the other results, it is where X is.
    labels : int32 array of shape (n_problems, n_rows)
    inertia : float64 array of shape (n_problems,)
    n_iter : int64 array of shape (n_problems,)

    Examples
    --------
    >>> from sklearn_gpu import batched_kmeans
    >>> X = [[[0], [1], [10], [12]], [[5], [5], [6], [9]]]
    >>> centres, labels, inertia, n_iter = batched_kmeans(X, 2, random_state=0)
    >>> labels
    array([[1, 1, 0, 0],
           [0, 0, 0, 1]], dtype=int32)
    """
    stack, k = read_stack(X), int(n_clusters)
    if stack.shape[1] < k:
        raise ValueError(f"n_samples={stack.shape[1]} should be >= n_clusters={k}.")
    weights = weights_of_problems(sample_weight, stack.shape[:2], device := device_for(stack))
    problems = Problems(stack, weights, device)
    seeds = np.asarray(on_host(random_state) if isinstance(init, str) else [], object)
    with draws_taken_back_if_refused(*seeds.flat):
        starts = _starts(problems, k, init, seeds)
        *results, n_found = fit_problems(problems, k, starts, int(max_iter), tol, PLANNER)
    if len(short := np.flatnonzero(n_found < k)):
        warnings.warn(
            f"Number of distinct clusters found smaller than n_clusters ({k}) in {len(short)} of "
            f"the problems, first in number {short[0]}. Possibly due to duplicate points in X.",
            ConvergenceWarning,
            stacklevel=5,
        )
    centres, labels, inertia, n_iter = (beside(X, each) for each in results)
    return centres, labels, inertia, n_iter
