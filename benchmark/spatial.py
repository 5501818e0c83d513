"""Search in few dimensions: fit, and all rows as queries. Fails if we give a wrong answer.

"peers" and "widths" run on the CPU beside the peers, from NumPy. "growth" times ours alone, and on
a GPU with inputs and outputs on the device.
"""

import argparse
import os
import sys
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from itertools import pairwise

import numpy as np

from benchmark import report
from benchmark.checks import NearestCheck
from benchmark.comparison import Comparison, compare
from benchmark.contenders import OURS, Contender, estimator_knn, scipy_knn
from benchmark.timing import in_own_process, timed
from benchmark.workloads import PIXELS_SHAPE, Workload

K = 10
GROUPS = ("peers", "widths", "growth")
WIDTHS = (2, 4, 6, 8, 12, 16, 24, 32)
BRUTE_FROM = 8  # With fewer features, brute force is far behind the trees.
SLOW_FROM = {"sklearn": 8, "scipy": 12, "sklearnex": 24}  # From here on, a tree may take minutes.
CHECKED_QUERIES = 8


@dataclass(frozen=True)
class AllRows(Workload):
    """A search whose queries are its rows."""

    def make_queries(self, X: np.ndarray) -> np.ndarray:
        return X


def all_rows(shape: tuple[int, int]) -> AllRows:
    return AllRows("knn", shape, K, n_queries=shape[0])


def _peer(name: str, package: str, algorithm: str) -> Contender:
    knn = partial(estimator_knn, f"{package}.neighbors", algorithm=algorithm)
    return Contender(f"{name}, {algorithm}", package, knn)


LIBRARIES = {"intelex": "sklearnex", "scikit-learn": "sklearn"}
BRUTE_FORCES = [_peer(*library, "brute") for library in LIBRARIES.items()]
TREES = [
    *(_peer(*library, "kd_tree") for library in LIBRARIES.items()),
    Contender("cKDTree", "scipy", scipy_knn),
]


def contenders_for(workload: Workload) -> list[Contender]:
    width = workload.shape[1]
    trees = [replace(tree, probe_first=width >= SLOW_FROM[tree.module]) for tree in TREES]
    return [OURS, *(BRUTE_FORCES if width >= BRUTE_FROM else []), *trees]


def time_ours(n_rows: int, repeats: int) -> tuple[float, bool]:
    """Return the best time at three features, and whether a sample of the answer is right."""
    import sklearn_gpu
    from sklearn_gpu.runtime import resolve_device

    X, device = all_rows((n_rows, 3)).make_rows(), resolve_device()
    rows = sklearn_gpu.Tensor.from_numpy(X) if device.kind == "gpu" else X

    def job() -> tuple[np.ndarray, ...]:
        found = sklearn_gpu.NearestNeighbors(n_neighbors=K).fit(rows).kneighbors(rows)
        return tuple(np.array(part[:CHECKED_QUERIES]) for part in found)

    check = NearestCheck(X, X[:CHECKED_QUERIES], K)
    is_right = check.wrong_share(job(), strict=True) == 0
    return min(timed(job)[0] for _ in range(repeats)), is_right


def growth_table(sizes: list[int], seconds: list[float]) -> str:
    growths = [report.ABSENT, *(f"{after / before:.1f}×" for before, after in pairwise(seconds))]
    rows = [
        [f"{n:,}", f"{time:.3f} s", growth]
        for n, time, growth in zip(sizes, seconds, growths, strict=True)
    ]
    return report.markdown_table(["Rows x 3", "Time", "Growth"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmark.spatial", description=__doc__)
    parser.add_argument("--groups", nargs="+", default=GROUPS, choices=GROUPS)
    parser.add_argument("--device", default="cpu", help="for growth")
    parser.add_argument(
        "--rows", type=int, default=1_000_000, help="growth also takes 1/10 and 10x"
    )
    parser.add_argument("--width-rows", type=int, default=50_000)
    parser.add_argument("--widths", type=int, nargs="+", default=WIDTHS)
    parser.add_argument("--repeats", type=int, default=2)
    args = parser.parse_args()

    workloads = []
    if "peers" in args.groups:
        workloads += [
            all_rows((args.rows, 3)),
            replace(all_rows(PIXELS_SHAPE), data="pixels"),
        ]
    if "widths" in args.groups:
        workloads += [all_rows((args.width_rows, width)) for width in args.widths]
    if workloads and not find_spec("sklearnex"):
        parser.error("scikit-learn-intelex is not installed. Use `make bench` once.")
    os.environ["SKLEARN_GPU_DEVICE"] = "cpu"
    rows: list[Comparison] = [compare(w, contenders_for(w), args.repeats) for w in workloads]
    wrong = [row.workload.name for row in rows if row.wrong_shares[OURS.name]]
    if rows:
        print(report.times_table(rows, [each.name for each in (OURS, *TREES, *BRUTE_FORCES)]), "\n")

    if "growth" in args.groups:
        os.environ["SKLEARN_GPU_DEVICE"] = args.device
        sizes = [args.rows // 10, args.rows, 10 * args.rows]
        runs = [in_own_process(time_ours, n_rows, args.repeats) for n_rows in sizes]
        print(growth_table(sizes, [seconds for seconds, _ in runs]))
        wrong += [f"{n:,} rows" for n, (_, right) in zip(sizes, runs, strict=True) if not right]
    if wrong:
        sys.exit(f"sklearn_gpu gave wrong answers in: {'; '.join(wrong)}")


if __name__ == "__main__":
    main()
