"""What a sample shows of the rows' structure. It affects speed, never a result."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ...runtime.locks import lasting_lock
from ...runtime.threads import thread_pools

_GLANCED_ROWS, _GLANCED_VALUES = 192, 2**18
_PRODUCTS_PER_GLANCED_PAIR = 10**6  # Of the search. It holds a glance to a fiftieth of the time.
_SAMPLED_ROWS = 2048
_N_PROBES = 64
_POINTS_PER_CENTRE = 16
_HEAD_WIDTHS = 16, 32, 48, 64, 96, 128, 192, 256
_WIDEST_HEAD = 0.4  # Of the features, so that float32 heads and codes take two bytes for each.
_ROWS_PER_AXIS, _QUERIES_PER_AXIS = 400, 40  # With fewer, projecting costs more than it saves.
_HEAD_BLUR = 2e-5  # About what rounding adds to a limit, as a share of the query's length.
_GREATEST_COORDINATE = 2.0**100  # As in points.cl.

_blas_lock = lasting_lock()


class Structure(NamedTuple):
    """What a plan knows of the rows.

    `survival` pairs widths of a head with the share of the pairs that they leave, among those that
    are farther apart than a sampled row and its nearest in the sample.
    """

    has_copies: bool = False
    is_clustered: bool = False
    survival: tuple[tuple[int, float], ...] = ()


class Look(NamedTuple):
    """The sample's distinct points, about their origin and scaled, and their principal axes."""

    structure: Structure
    origin: np.ndarray
    scale: float
    points: np.ndarray
    axes: np.ndarray | None = None


@contextmanager
def small_algebra() -> Iterator[None]:
    """BLAS's threads would go on spinning beside the kernels that follow."""
    with _blas_lock, thread_pools().limit(limits=1, user_api="blas"), np.errstate(all="ignore"):
        yield


def _distinct(rows: np.ndarray) -> np.ndarray:
    """Rows with the same hash count as copies. A rare mistake only costs the sample a row."""
    words = np.ascontiguousarray(rows).view(np.uint32)
    weights = np.full(words.shape[1], 0x9E3779B97F4A7C15, np.uint64).cumprod()
    firsts = np.unique(np.einsum("ij,j->i", words, weights), return_index=True)[1]
    return rows if len(firsts) == len(rows) else rows[np.sort(firsts)]


def _usual_scale(rows: np.ndarray) -> float:
    """Return the power of two that brings a usual difference near 1, whatever the outliers."""
    gaps = np.abs(np.diff(rows[:: max(1, len(rows) // 12)].astype(np.float64), axis=0))
    usual = float(np.median(gaps[gaps > 0])) if gaps.any() else 1.0
    return math.ldexp(1.0, min(max(-math.frexp(usual)[1], -500), 500))


def _in_frame(rows: np.ndarray, origin: np.ndarray, scale: float) -> np.ndarray:
    points = np.subtract(rows, origin, dtype=np.float64)
    points *= scale
    return points.clip(-_GREATEST_COORDINATE, _GREATEST_COORDINATE, out=points)


def squared_distances(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", x, x)[:, None] + np.einsum("ij,ij->i", y, y) - 2 * x @ y.T


def _shape_of(points: np.ndarray) -> tuple[float, bool]:
    """Return how many axes the variance is spread over, and whether rows have close neighbours."""
    (n_points, n_features), centred = points.shape, points - points.mean(axis=0)
    products = centred @ centred.T
    norms = products.diagonal().copy()
    # The participation ratio, without the share that any small sample adds to its inverse.
    n_axes = 1 / max(np.vdot(products, products) / norms.sum() ** 2 - 1 / n_points, 1 / n_features)
    np.fill_diagonal(products, -np.inf)
    contrast = np.median(norms + (norms - 2 * products).min(axis=1)) / (2 * norms.mean())
    of_gaussians = 1 if 2 * n_axes < n_features else math.exp(-4 / math.sqrt(n_features))
    return float(n_axes), bool(contrast < 0.5 * of_gaussians)


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    return linalg.qr(columns, mode="economic", check_finite=False)[0]


def _principal_axes(points: np.ndarray, n_axes: int) -> np.ndarray:
    """Return orthonormal columns, by subspace iteration from some of the points."""
    rough = (points / max(points.max(), -points.min(), 1)).astype(np.float32)
    rough -= rough.mean(axis=0)
    basis = _orthonormal(rough.T @ (rough @ rough[:n_axes].T))
    projected = rough @ basis
    turned = projected @ np.linalg.eigh(projected.T @ projected)[1][:, ::-1]
    return _orthonormal((rough.T @ turned).astype(np.float64))


def heads_of(points: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Return each point's coordinates along the axes, and last the length of its tail."""
    heads = points @ axes
    tails = np.einsum("ij,ij->i", points, points) - np.einsum("ij,ij->i", heads, heads)
    return np.column_stack([heads, np.sqrt(np.maximum(tails, 0))])


def _means_of(points: np.ndarray, n_centres: int) -> np.ndarray:
    """Return centres like those of k-means, whose tails are far shorter than the points'."""
    seeds = points[:: max(_POINTS_PER_CENTRE, len(points) // n_centres)]
    members = squared_distances(seeds, points).argmin(axis=0) == np.arange(len(seeds))[:, None]
    return members @ points / members.sum(axis=1, keepdims=True).clip(min=1)


def _survival(
    points: np.ndarray, axes: np.ndarray, widths: list[int], n_centres: int
) -> Iterator[float]:
    is_probe = np.arange(len(points)) % max(2, len(points) // _N_PROBES) == 0
    if n_centres:
        points = np.concatenate([points[is_probe], _means_of(points[~is_probe], n_centres)])
        is_probe = np.arange(len(points)) < is_probe.sum()
    nearest = squared_distances(points[is_probe], points[~is_probe]).min(axis=1, keepdims=True)
    n_rivals = (~is_probe).sum()
    if n_centres:  # More centres lie nearer, so the number that survive grows slowly.
        n_rivals = n_rivals**0.25 * n_centres**0.75
    blur = _HEAD_BLUR * np.linalg.norm(points[is_probe], axis=1, keepdims=True)
    nearest, whole = (np.sqrt(np.maximum(nearest, 0)) + blur) ** 2, heads_of(points, axes)
    for width in widths:
        heads = np.column_stack(
            [whole[:, : width - 1], np.linalg.norm(whole[:, width - 1 :], axis=1)]
        )
        n_within = (squared_distances(heads[is_probe], heads[~is_probe]) <= nearest).sum(axis=1)
        yield float(np.maximum(n_within - 1, 0).mean() / n_rivals)


def look_at(
    take: Callable[[int], np.ndarray],
    shape: tuple[int, int],
    n_queries: int,
    most_values: int,
    n_centres: int = 0,
) -> Look:
    """`take` gives that many rows' points. Rows without structure get only a glance.

    With `n_centres`, the queries are those of k-means, in all its passes.
    """
    n_rows, n_features = shape
    affordable = math.isqrt(n_queries * n_rows * n_features // _PRODUCTS_PER_GLANCED_PAIR)
    glanced = take(max(48, min(_GLANCED_ROWS, _GLANCED_VALUES // n_features, affordable)))
    rows = _distinct(glanced)
    with small_algebra():
        origin = np.sort(rows.T.copy())[:, len(rows) // 2].astype(np.float64)
        scale = _usual_scale(rows)
        points, has_copies = _in_frame(rows, origin, scale), len(rows) < len(glanced)
        is_varied = 8 * len(rows) > len(glanced)
        n_axes, is_clustered = _shape_of(points) if is_varied else (n_features, False)
    widest = min(_WIDEST_HEAD * n_features, n_rows / _ROWS_PER_AXIS, n_queries / _QUERIES_PER_AXIS)
    has_few_axes = 2 * n_axes < (n_features if n_centres else widest)
    widths = [width for width in _HEAD_WIDTHS if width <= widest and has_few_axes]
    if not widths and not is_clustered:
        return Look(Structure(has_copies), origin, scale, points)

    repaid = min(
        _SAMPLED_ROWS * (2 if n_centres else 1), n_rows // 16, max(_GLANCED_ROWS, n_queries // 2)
    )
    rows = _distinct(take(max(64, min(repaid, most_values // n_features))))
    widths = [width for width in widths if 4 * width <= len(rows)]
    with small_algebra():
        points = _in_frame(rows, origin, scale)
        # Axes fit the rows that they come from too well, so other rows judge them.
        axes = _principal_axes(points[::2], widths[-1] - 1) if widths else None
        shares = [] if axes is None else list(_survival(points[1::2], axes, widths, n_centres))
    survival = tuple(zip(widths, shares, strict=True))
    return Look(Structure(has_copies, is_clustered, survival), origin, scale, points, axes)
