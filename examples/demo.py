"""Classify digits, then search, cluster and recolour a photo, beside stock scikit-learn.

It needs Pillow. The first call of each kind compiles kernels, unless they are on disk already.
Saves photo_64_colours.png in the working directory. Fails if a float64 check disagrees.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from scipy.spatial.distance import cdist
from sklearn import cluster, datasets, model_selection, neighbors

import sklearn_gpu
from sklearn_gpu.runtime import resolve_device

PICTURE = "photo_64_colours.png"
ROUNDING = 1e-13  # Two float64 sums of the same terms, in different orders, agree this well.


def race(job: Callable[[Any], Any], ours: type, stock: type) -> Any:
    """Time `job` with our estimator class and with scikit-learn's, and return our result."""

    def timed(estimator: type) -> tuple[float, Any]:
        start = time.perf_counter()
        result = job(estimator)
        return time.perf_counter() - start, result

    first_seconds, _ = timed(ours)
    our_seconds, result = timed(ours)
    timed(stock)  # scikit-learn gets a warm-up too.
    stock_seconds, _ = timed(stock)
    print(f"  sklearn_gpu   {our_seconds:7.3f} s  (first call: {first_seconds:.3f} s)")
    print(f"  scikit-learn  {stock_seconds:7.3f} s  ({stock_seconds / our_seconds:.1f} times ours)")
    return result


def report_check(what: str, agrees: bool) -> bool:
    print(f"  float64 check of {what}: {'agrees' if agrees else 'DISAGREES'}")
    return agrees


def check_nearest(X: np.ndarray, Q: np.ndarray, indices: np.ndarray) -> bool:
    """Whether each row of `indices` lists its query's nearest rows of X, in order."""
    blocks = np.array_split(X, 16)  # cdist makes a float64 copy of what it is given.
    distances = np.hstack([cdist(Q, block, "sqeuclidean") for block in blocks])
    found = np.take_along_axis(distances, indices, axis=1)
    nearest = np.sort(distances, axis=1)[:, : indices.shape[1]]
    distinct = np.diff(np.sort(indices, axis=1)).all()
    return bool(distinct and np.allclose(found, nearest, rtol=ROUNDING, atol=0, equal_nan=False))


def check_labels(X: np.ndarray, model: sklearn_gpu.KMeans) -> bool:
    sample = slice(None, None, 10)
    agrees = check_nearest(model.cluster_centers_, X[sample], model.labels_[sample, None])
    return report_check("every 10th label", agrees)


def classify_digits() -> bool:
    X, y = datasets.load_digits(return_X_y=True)
    X_train, X_test, y_train, y_test = model_selection.train_test_split(X, y, random_state=0)
    print(f"\nClassify {len(X_test)} digits by their 5 nearest of {len(X_train):,}")
    predicted = race(
        lambda estimator: estimator(n_neighbors=5).fit(X_train, y_train).predict(X_test),
        sklearn_gpu.KNeighborsClassifier,
        neighbors.KNeighborsClassifier,
    )
    print(f"  accuracy: {np.mean(predicted == y_test):.1%}")
    nearest = np.argsort(cdist(X_test, X_train), axis=1, kind="stable")[:, :5]
    votes = [np.bincount(labels).argmax() for labels in y_train[nearest]]
    return report_check("every prediction", np.array_equal(predicted, votes))


def search_patches(patches: np.ndarray) -> bool:
    Q = np.random.default_rng(0).choice(patches, 2000, replace=False)
    print(f"\nFind the 10 nearest of {len(patches):,} 8x8 patches, for {len(Q):,} of them")
    _, indices = race(
        lambda estimator: estimator(n_neighbors=10).fit(patches).kneighbors(Q),
        sklearn_gpu.NearestNeighbors,
        neighbors.NearestNeighbors,
    )
    return report_check("50 queries", check_nearest(patches, Q[:50], indices[:50]))


def cluster_patches(patches: np.ndarray) -> bool:
    print("\nGroup the patches into 64 clusters (k-means++, then 20 iterations)")
    model = race(
        lambda estimator: estimator(64, max_iter=20, tol=0, random_state=0).fit(patches),
        sklearn_gpu.KMeans,
        cluster.KMeans,
    )
    return check_labels(patches, model)


def recolour(photo: np.ndarray) -> bool:
    pixels = photo.reshape(-1, 3)
    print(f"\nReduce {len(pixels):,} pixels to 64 colours (k-means++, then 50 iterations)")
    model = race(
        lambda estimator: estimator(64, max_iter=50, tol=0, random_state=0).fit(pixels),
        sklearn_gpu.KMeans,
        cluster.KMeans,
    )
    palette = np.rint(model.cluster_centers_ * 255).astype(np.uint8)
    Image.fromarray(palette[model.labels_].reshape(photo.shape)).save(PICTURE)
    print(f"  saved {PICTURE}")
    return check_labels(pixels, model)


def main() -> None:
    print(f"Device: {resolve_device()}")
    photo = datasets.load_sample_image("china.jpg").astype(np.float32) / 255
    patches = sliding_window_view(photo, (8, 8, 3)).reshape(-1, 8 * 8 * 3)
    checks = [classify_digits(), search_patches(patches), cluster_patches(patches), recolour(photo)]
    if not all(checks):
        sys.exit("\nA float64 check disagrees.")
    print("\nEvery float64 check agrees.")


if __name__ == "__main__":
    main()
