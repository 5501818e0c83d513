"""Checks on a sample of a clustering by density, in float64 on the host."""

from typing import Any

import numpy as np

from ..algorithms.rows.matrix import Matrix, taken
from ..estimators.hdbscan import Spanned
from ..kernels.basic.metrics import ANGULAR, Metric
from .verification import VerificationError, sample_of, sampled_distances

_ROUNDING = 1e-11


def _blur(distance: float, metric: Metric) -> float:
    return _ROUNDING * distance + (1e-13 if metric.name in ANGULAR else 1e-300)


def check_dbscan(model: Any, rows: Matrix, metric: Metric, weights: np.ndarray | None) -> None:
    """A row is passed over if rounding decides whether another is within `eps` of it."""
    labels, is_core = model.labels_, np.zeros(rows.shape[0], bool)
    is_core[model.core_sample_indices_] = True
    for i, distances in sampled_distances(None, rows, metric):
        distances[i] = 0
        if np.any(np.abs(distances - model.eps) <= _blur(model.eps, metric)):
            continue
        is_near = distances <= model.eps
        terms = np.ones(is_near.sum()) if weights is None else weights[is_near]
        lead = terms.sum() - model.min_samples
        is_clear = weights is None or abs(lead) > _ROUNDING * np.abs(terms).sum()
        if is_clear and is_core[i] != (lead >= 0):
            raise VerificationError(f"Row {i} is {'' if is_core[i] else 'not '}core on the device.")
        near = np.unique(labels[is_near & is_core]).tolist() or [-1]
        if labels[i] != near[0] or (is_core[i] and len(near) > 1):
            raise VerificationError(
                f"Row {i} has the label {labels[i]}, and the core rows near it have {near}."
            )


def check_spanning_tree(spanned: Spanned, min_samples: int) -> None:
    """Measure the edge by which the tree reaches a row, and the core distances of both its ends."""
    rows, metric, edges = spanned.rows, spanned.metric, spanned.edges
    for edge in sample_of(len(edges.weights)):
        ends = np.array([edges.first[edge], edges.second[edge]])
        first, second = (found for _, found in sampled_distances(taken(rows, ends), rows, metric))
        cores = (np.partition(found, min_samples - 1)[min_samples - 1] for found in (first, second))
        expected = max(*cores, first[ends[1]] / spanned.alpha)
        if not abs(edges.weights[edge] - expected) <= _blur(expected, metric):
            raise VerificationError(
                f"The edge between rows {ends[0]} and {ends[1]}: the device gave "
                f"{edges.weights[edge]}, and float64 gives {expected}."
            )
