"""Each town's nearest by haversine, fit included, beside a k-d tree of unit vectors.

The peer is SciPy's cKDTree on all cores or, with ``--device cuda``, CuPy's KDTree with inputs and
outputs on the device. It is given its unit vectors, and returns chords. Each library runs in a
process of its own. Fails if we give a wrong answer.
"""

import argparse
import os
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import haversine_distances

from benchmark import report
from benchmark.timing import in_own_process, timed

K = 10
CHECKED_QUERIES = 64


def unit_vectors(radians: np.ndarray) -> np.ndarray:
    latitudes, longitudes = radians.T
    across = np.cos(latitudes) * [np.cos(longitudes), np.sin(longitudes)]
    return np.column_stack([*across, np.sin(latitudes)])


def ours(on_gpu: bool) -> Callable[[Any], Any]:
    model = import_module("sklearn_gpu").NearestNeighbors
    return lambda X: model(n_neighbors=K, metric="haversine").fit(X).kneighbors(X)


def peer(on_gpu: bool) -> Callable[[Any], Any]:
    if on_gpu:
        tree = import_module("cupyx.scipy.spatial").KDTree
        return lambda X: tree(X).query(X, K)
    tree = import_module("scipy.spatial").cKDTree
    return lambda X: tree(X).query(X, K, workers=-1)


def time_best(
    library: Callable[[bool], Callable], X: np.ndarray, on_gpu: bool, repeats: int
) -> tuple[float, np.ndarray]:
    """Return the best time after a run that warms up, and the first queries' neighbours."""
    search, cupy = library(on_gpu), import_module("cupy") if on_gpu else None
    rows = cupy.asarray(X) if cupy else X

    def job() -> Any:
        indices = search(rows)[1]
        if cupy:
            cupy.cuda.Device().synchronize()
        return indices

    found = np.array(job()[:CHECKED_QUERIES].tolist())
    return min(timed(job)[0] for _ in range(repeats)), found


def is_right(radians: np.ndarray, indices: np.ndarray) -> bool:
    matrix = haversine_distances(radians[: len(indices)], radians)
    found, expected = np.take_along_axis(matrix, indices, 1), np.sort(matrix)[:, :K]
    return np.allclose(found, expected, rtol=1e-12, atol=0)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmark.places", description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--places", type=Path, help="a .npy file of degrees, in place of GeoNames")
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    os.environ["SKLEARN_GPU_DEVICE"] = args.device
    on_gpu = args.device.startswith("cuda")
    degrees = np.load(args.places) if args.places else import_module("benchmark.density").places()
    radians = np.radians(degrees, dtype=np.float64)

    seconds, found = in_own_process(time_best, ours, radians, on_gpu, args.repeats)
    theirs, _ = in_own_process(time_best, peer, unit_vectors(radians), on_gpu, args.repeats)
    header = ["Places", "sklearn_gpu", "CuPy's KDTree" if on_gpu else "cKDTree", "Peer / ours"]
    times = [f"{1000 * each:.1f} ms" for each in (seconds, theirs)]
    print(
        report.markdown_table(header, [[f"{len(radians):,}", *times, f"{theirs / seconds:.1f}×"]])
    )
    if not is_right(radians, found):
        sys.exit("sklearn_gpu gave wrong neighbours.")


if __name__ == "__main__":
    main()
