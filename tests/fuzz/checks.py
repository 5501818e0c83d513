"""Running a case, and judging its answers."""

import warnings
from dataclasses import replace

import numpy as np

import sklearn_gpu
from sklearn_gpu import KMeans, MiniBatchKMeans, NearestNeighbors, OutOfMemoryError, config_context
from sklearn_gpu.algorithms.plan import PLANNER
from sklearn_gpu.kernels.codecs import ISLANDS
from tests.blocks import BYTE_FORMS, AnyBlocks
from tests.fuzz.cases import LAYOUTS
from tests.fuzz.distances import reference
from tests.plans import (
    IN_TURN,
    PRUNED,
    on_blocks,
    planned,
    searching_with,
)
from tests.reference import assert_accurate_means, assert_exact_clustering, assert_same, assign


def _on_host(results):
    return tuple(np.array(result) for result in results)


def _given(case, X, Q):
    return [LAYOUTS[layout](rows) for layout, rows in zip(case.layouts, (X, Q), strict=True)]


def _metric_parameters(case, rng):
    if case.metric == "seuclidean":
        return {"V": 10 ** rng.uniform(-1, 6, case.n_features)}
    if case.metric == "mahalanobis":  # It is singular if the factor has few columns.
        factor = rng.standard_normal((case.n_features, rng.integers(1, 2 * case.n_features + 1)))
        return {"VI": factor @ factor.T / factor.size}
    if case.metric != "minkowski":
        return {}
    weights = rng.choice([0, 0.3, 1, 7], case.n_features) if rng.random() < 0.5 else None
    return {"p": rng.choice([0.7, 3] if weights is None else [2, 3]), "w": weights}


def _planner(case):
    """Few cases are large enough for a plan to fit a codec to their rows, so half are forced to."""
    if case.layout is None or not case.has_float64:
        return PLANNER
    if case.form != "vector":
        return searching_with(ISLANDS)
    return searching_with(_blocks(case), mutual=case.seed % 3) if BYTE_FORMS else PLANNER


def _blocks(case):
    (number, head, n_blocks), forms = case.layout, list(BYTE_FORMS.values())
    head *= head < case.n_features
    return AnyBlocks(forms[number % len(forms)], head, n_blocks, careless=case.seed % 2)


def _clustering_planner(case):
    """Unforced, most cases are small enough for a batch."""
    if case.forces_pruning:
        return PRUNED
    if case.form == "vector" and case.has_float64 and case.layout and BYTE_FORMS:
        return on_blocks(replace(_blocks(case), refines=False))
    return IN_TURN if case.seed % 2 else PLANNER


def _search_for(case, parameters):
    algorithm = "auto" if parameters.get("p", 1) < 1 else case.algorithm
    return planned(NearestNeighbors, _planner(case))(
        n_neighbors=case.k, algorithm=algorithm, metric=case.metric, metric_params=parameters
    )


def _assert_nearest(found, keys, expected, slack):
    distances, indices = found
    order = np.argsort(keys, axis=1, kind="stable")[:, : indices.shape[1]]
    if not slack.any():
        assert_same(found, (np.take_along_axis(expected, order, 1), order))
        return
    for columns in (indices, order):
        wanted, allowed = (np.take_along_axis(each, columns, 1) for each in (expected, slack))
        assert np.array_equal(np.isnan(distances), np.isnan(wanted))
        assert not np.any(np.abs(distances - wanted) > allowed)
    assert not np.any(np.diff(distances) < 0)
    assert np.diff(np.sort(indices)).all()


def _check_nearest(case, X, Q, rng):
    parameters = _metric_parameters(case, rng)
    judged = reference(X if case.job == "others" else Q, X, case.metric, parameters)
    model = _search_for(case, parameters)
    with config_context(**case.config):
        rows, queries = _given(case, X, Q)
        queries = None if case.job == "others" else queries
        found = _on_host(model.fit(rows).kneighbors(queries))
        if case.n_queries < 40 and queries is not None:  # Later calls may replay the first.
            np.testing.assert_equal(_on_host(model.kneighbors(queries)), found)
    if case.job == "others":
        own = np.arange(len(X))[:, None]
        assert np.all(found[1] != own)
        judged = [each[own != own.T].reshape(len(X), -1) for each in judged]
        found = found[0], found[1] - (found[1] > own)
    _assert_nearest(found, *judged)


def _check_argmin(case, X, Q, rng):
    parameters = _metric_parameters(case, rng)
    with config_context(**case.config):
        rows, queries = _given(case, X, Q)
        found = sklearn_gpu.pairwise_distances_argmin_min(
            queries, rows, metric=case.metric, metric_kwargs=parameters
        )
    indices, distances = _on_host(found)
    judged = reference(Q, X, case.metric, parameters)
    _assert_nearest((distances[:, None], indices[:, None]), *judged)


def _check_radius(case, X, Q, rng):
    parameters = _metric_parameters(case, rng)
    _, expected, slack = reference(Q, X, case.metric, parameters)
    radii = np.nan_to_num(np.sort(expected)[:, case.k - 1])  # Each is on a row.
    radii = radii if case.metric == "inner_product" else radii.clip(0)
    radius = radii if rng.random() < 0.5 else rng.choice(radii)
    by_distance = bool(rng.random() < 0.5)
    model = _search_for(case, parameters)
    with config_context(**case.config):
        rows, queries = _given(case, X, Q)
        found = model.fit(rows).radius_neighbors(queries, radius, sort_results=by_distance)
    answers = zip(*found, expected, slack, np.broadcast_to(radius, len(Q)), strict=True)
    for distances, indices, wanted, allowed, own_radius in answers:
        assert np.all(distances <= own_radius)
        assert np.all(np.abs(distances - wanted[indices]) <= allowed[indices])
        assert np.isin(np.flatnonzero(wanted + allowed <= own_radius), indices).all()
        order = np.lexsort((indices, distances) if by_distance else (indices,))
        assert_same(order, np.arange(len(indices)))
        assert np.diff(np.sort(indices)).all()


def _fitted_on_host(model, rows, weights):
    model.fit(rows, sample_weight=weights)
    model.cluster_centers_, model.labels_ = _on_host((model.cluster_centers_, model.labels_))
    return model


def _outcome(model):
    return model.cluster_centers_, model.labels_, model.inertia_, model.n_iter_


def _check_clustering(case, X, Q, rng):
    weights = [None, rng.integers(1, 4, len(X)) / 2, 10 ** rng.uniform(-9, 0, len(X))]
    weights, max_iter = weights[rng.integers(3)], int(rng.integers(2, 9))
    rows = X[rng.choice(len(X), case.k, replace=False)]
    init = ["k-means++", "random", rows, "k-means||"][rng.integers(3 + (case.job == "kmeans"))]
    parameters = {"init": init, "n_init": 1, "tol": 0, "random_state": case.seed}
    cls = KMeans
    if case.job == "minibatch":
        cls, max_iter = MiniBatchKMeans, 1
        parameters["batch_size"] = len(X) // 3 + 1

    def fit(rows, n_iter, planner=PLANNER):
        return _fitted_on_host(
            planned(cls, planner)(case.k, max_iter=n_iter, **parameters), rows, weights
        )

    with config_context(**case.config):
        rows, queries = _given(case, X, Q)
        model = fit(rows, max_iter, _clustering_planner(case))
        (labels,) = _on_host([model.predict(queries)])
    assert_exact_clustering(model, X, 1.0 if weights is None else weights)
    assert_same(labels, assign(Q, model.cluster_centers_)[0])
    assert_same(_outcome(model), _outcome(fit(X, max_iter)))
    if cls is KMeans and model.n_iter_ == max_iter:
        before = assign(X, fit(X, max_iter - 1).cluster_centers_)[0]
        if len(np.unique(before)) == case.k:  # Otherwise rows were moved to the empty clusters.
            feature = [rng.integers(case.n_features)]
            each = np.ones(len(X)) if weights is None else weights
            assert_accurate_means(model.cluster_centers_[:3, feature], X[:, feature], before, each)


_CHECKS = {
    "nearest": _check_nearest,
    "others": _check_nearest,
    "argmin": _check_argmin,
    "radius": _check_radius,
    "kmeans": _check_clustering,
    "minibatch": _check_clustering,
}


def run(case):
    """Raise if an answer is wrong. Return False if the memory limit was refused as too small."""
    X, Q = case.matrices()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings(
            "ignore",
            "Number of distinct|Mind that|Parameter p is|cannot use tree|.*compare all pairs",
        )
        try:
            _CHECKS[case.job](case, X, Q, np.random.default_rng([case.seed, 2]))
        except OutOfMemoryError as error:
            if "memory_limit" not in str(error):
                raise
            return False
    return True
