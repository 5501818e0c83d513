"""K-means with pruning on and off, and on a CPU default fits beside the peers.

Fails if we give a wrong answer, or if pruning changes a bit.
"""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from benchmark.checks import LloydCheck
from benchmark.contenders import CPU_PEERS, Answer, Contender
from benchmark.report import ABSENT, markdown_table
from benchmark.timing import in_own_process, time_best, timed
from benchmark.workloads import PATCHES_SHAPE, PIXELS_SHAPE, SEED, Workload

FITS = (
    Workload("fit", PATCHES_SHAPE, data="patches", k=256, n_iterations=100),
    Workload("fit", PIXELS_SHAPE, data="pixels", k=64, n_iterations=100),
)
# Bounds decide little on Gaussian rows.
UNPROMISING = (
    Workload("lloyd", (200_000, 128), k=256),
    Workload("lloyd", (2_000_000, 16), k=128),
    Workload("lloyd", (1_000_000, 32), k=8),
    Workload("seeding", (200_000, 128), k=256),
)
# The passes of the first three are too short for an H100 to try Lloyd's bounds.
ON_A_GPU = (
    *FITS,
    Workload("lloyd", (1_000_000, 128), 1024),
    Workload("lloyd", (2_000_000, 192), 1024),
    *(
        Workload("lloyd", (2_000_000, 192), 4096, data, n_iterations=40)
        for data in ("normal", "noisy patches", "blobs")
    ),
)


def run(workload: Workload, rows: Any, centres: np.ndarray, prunes: bool) -> Answer:
    """Run the job as it is planned, or with a plan that skips nothing."""
    from sklearn_gpu import KMeans
    from sklearn_gpu.algorithms.kmeans.dataset import Dataset
    from sklearn_gpu.algorithms.kmeans.seeding import Draws, choose_seeds
    from sklearn_gpu.algorithms.plan import PLANNER
    from sklearn_gpu.runtime import resolve_device

    plain = PLANNER.revised(lambda plan: plan._replace(route="pairs", seeding="screened"))
    planner = PLANNER if prunes else plain
    if workload.task == "seeding":
        data = Dataset(rows, None, resolve_device(), planner)
        draws = Draws.of(workload.k, np.random.RandomState(SEED))
        return (choose_seeds(data, draws),)
    start = {"random_state": SEED} if workload.task == "fit" else {"init": centres, "tol": 0}
    model = KMeans(workload.k, max_iter=workload.n_iterations, **start)
    model._planner = planner
    model.fit(rows)
    return model.cluster_centers_, model.labels_, np.array(model.n_iter_)


def time_on_and_off(
    workload: Workload, repeats: int, place: Callable[[np.ndarray], Any] = np.ascontiguousarray
) -> tuple[float, float, Answer]:
    """Return the best times, and the answer. Runs take turns, so that noise falls on both."""
    X = workload.make_rows()
    job = partial(run, workload, place(X), workload.make_centres(X))
    expected, times = job(True), ([], [])
    for _ in range(repeats):
        for seconds, prunes in zip(times, (True, False), strict=True):
            elapsed, answer = timed(partial(job, prunes))
            seconds.append(elapsed)
            if not all(map(np.array_equal, answer, expected)):
                raise AssertionError(f"{workload.name}: the bits differ between runs.")
    return min(times[0]), min(times[1]), expected


def measure_on_gpu(workload: Workload, repeats: int) -> list[str]:
    """The rows are on the device already, and the labels are checked against pruning off."""
    from sklearn_gpu import Tensor

    print(workload.name, file=sys.stderr)
    on, off, _ = time_on_and_off(workload, repeats, Tensor.from_numpy)
    times = f"{1000 * on:.1f} ms", f"{1000 * off:.1f} ms", f"{off / on:.2f}"
    return [workload.name, *times]


def measure(workload: Workload, peers: Sequence[Contender], repeats: int) -> list[str]:
    print(workload.name, file=sys.stderr)
    on, off, answer = in_own_process(time_on_and_off, workload, repeats)
    if workload.task != "seeding" and LloydCheck(workload.make_rows()).wrong_share(answer, True):
        sys.exit(f"sklearn_gpu gave wrong labels in: {workload.name}")

    def cell(seconds: float, answer: Answer) -> str:
        return f"{seconds:.3f} s" + (f" ({answer[2]})" if workload.task == "fit" else "")

    cells = [workload.name, cell(on, answer), f"{off:.3f} s", f"{off / on:.2f}"]
    if workload.task != "fit":
        return [*cells, *[ABSENT] * (len(peers) + 1)]
    results = [in_own_process(time_best, peer, workload, repeats) for peer in peers]
    cells += [cell(timing.seconds, answer) for timing, answer in results]
    if not peers:
        return [*cells, ABSENT]
    ratio = min(timing.seconds for timing, _ in results) / on
    return [*cells, f"{ratio:.2f}"]


def main() -> None:
    installed = [peer for peer in CPU_PEERS if peer.fit and find_spec(peer.module)]
    parser = argparse.ArgumentParser(prog="python -m benchmark.pruning", description=__doc__)
    parser.add_argument("--only", default="", metavar="SUBSTRING", help="of the workloads' names")
    parser.add_argument("--peers", nargs="*", choices=[peer.name for peer in installed])
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="default: %(default)s")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    args = parser.parse_args()
    offered = (*FITS, *UNPROMISING) if args.device == "cpu" else ON_A_GPU
    workloads = [each for each in offered if args.only.lower() in each.name.lower()]
    if not workloads or args.repeats < 1:
        parser.error("--only must match a workload, and --repeats must be at least 1")
    peers = [peer for peer in installed if args.peers is None or peer.name in args.peers]

    os.environ["SKLEARN_GPU_DEVICE"] = args.device  # Child processes inherit it.
    header = ["Workload", "sklearn_gpu", "Pruning off", "Gain"]
    if args.device == "cpu":
        header += [*(peer.name for peer in peers), "Ratio"]
        rows = [measure(workload, peers, args.repeats) for workload in workloads]
    else:
        rows = [measure_on_gpu(workload, args.repeats) for workload in workloads]
    print(markdown_table(header, rows))
    print(
        f"\nBest of {args.repeats}, after a warm-up. In brackets: iterations."
        "\nGain: our time without pruning over that with. Ratio: the fastest peer's time over ours."
    )


if __name__ == "__main__":
    main()
