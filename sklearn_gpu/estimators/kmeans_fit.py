"""Fitting a ``KMeans``: ours, scikit-learn's under the plugin or the engine class, or Dask's."""

import warnings
from collections.abc import Callable, Iterator
from itertools import chain

from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from ..algorithms.kmeans.batch import Fits, fit_together
from ..algorithms.kmeans.clustering import Clustering
from ..algorithms.kmeans.dataset import Dataset
from ..algorithms.kmeans.fit import Clusterer, Fit, Outcome, best_of
from ..algorithms.kmeans.lloyd import Lloyd
from ..algorithms.kmeans.seeding import Start, centres_from
from ..algorithms.plan import Planner
from ..algorithms.plan.kmeans import LIKELY_PASSES
from ..algorithms.rows import Matrix
from ..kernels.basic.metrics import EUCLIDEAN, Metric
from .arrays import ValuesLike, device_for
from .kmeans_base import draws_taken_back_if_refused, resolve_parameters
from .kmeans_weights import weights_of_rows


def aims_of(model: KMeans) -> tuple[int, int, bool]:
    """Return what a plan needs of the parameters: `k`, `n_passes` and `seeds`."""
    seeds = isinstance(model.init, str) and model.init == "k-means++"
    return int(model.n_clusters), min(int(model.max_iter), LIKELY_PASSES), seeds


def place_rows(
    model: KMeans,
    X: Matrix,
    sample_weight: ValuesLike | None,
    planner: Planner,
    batches: bool = True,
    metric: Metric = EUCLIDEAN,
) -> Dataset:
    """Check the parameters against the rows, and bring those to a device.

    Without `batches`, the caller takes each step itself, so bad rows are refused at once.
    """
    resolve_parameters(model, X)
    weights = weights_of_rows(sample_weight, X, device := device_for(X))
    job = *aims_of(model), int(model._n_init) * (batches and not model.verbose), metric
    data = Dataset(X, weights, device, planner, "kmeans", *job, defers=True)
    # Bad input is refused before a bad `init`, and before anything is called, printed or drawn.
    # Only a batch draws first, and then takes its draws back.
    is_given = getattr(model.init, "shape", None) == (model.n_clusters, X.shape[1])
    is_drawn = isinstance(model.init, str) and model.init != "k-means||"
    if not (batches and (is_given or (is_drawn and data.n_at_once))) or model.verbose:
        data.validate()
    Lloyd(data).check_room_for_sums(int(model.n_clusters))
    return data


def set_tolerance(model: KMeans, rows: Clusterer[Outcome]) -> None:
    model._tol = model.tol and model.tol * rows.mean_variance()


def fit_of(model: KMeans, rows: Clusterer[Outcome]) -> Fit[Outcome]:
    return Fit(rows, model.max_iter, lambda: model._tol, bool(model.verbose))


def runs_of(model: KMeans, data: Dataset, next_start: Callable[[], Start]) -> Iterator[Clustering]:
    """Yield the runs: in batches while the plan has those, and then in turn."""
    k, n_left, waiting = int(model.n_clusters), int(model._n_init), list[Start]()

    def together() -> Fits | None:
        if not data.n_at_once:  # Memory has run out.
            return None
        rows, weights = data.rows.whole[None], data.weights.given and data.weights.given[None]
        return fit_together(rows, weights, waiting, model.max_iter, model.tol, data.budget)

    while n_left and data.n_at_once:
        with draws_taken_back_if_refused(model.random_state):
            try:
                waiting = [next_start() for _ in range(min(n_left, data.n_at_once))]
            except (TypeError, ValueError):
                data.validate()  # Bad rows are named first.
                raise
            n_left -= len(waiting)
            fits = data.within_memory(together, k)
        if fits:
            model._tol, waiting = model.tol and float(fits.states["tolerance"][0]), []
            yield from fits.runs(data.weights)
    if waiting or n_left:
        tolerance = (lloyd := Lloyd(data)).tolerance(model.tol)
        fit = Fit(lloyd, model.max_iter, tolerance, bool(model.verbose))
        starts = chain(waiting, (next_start() for _ in range(n_left)))
        yield from fit.runs(centres_from(data, each) for each in starts)
        model._tol = tolerance()


def finish_fit(model: KMeans, runs: Iterator[Outcome]) -> Outcome:
    """Return the best of the runs, having set all but labels and centres."""
    best, n_clusters = best_of(runs), int(model.n_clusters)
    if (n_found := best.n_clusters_found()) < n_clusters:
        warnings.warn(
            f"Number of distinct clusters ({n_found}) found smaller than n_clusters "
            f"({n_clusters}). Possibly due to duplicate points in X.",
            ConvergenceWarning,
            stacklevel=3,
        )
    model.inertia_, model.n_iter_, model._n_features_out = best.inertia, best.n_iter, n_clusters
    model._n_threads = 1  # For scikit-learn's helpers that are handed a fitted model.
    return best
