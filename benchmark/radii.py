"""Time warm radius searches of stock estimators, with the plugin off and on.

The cost model can't see how many rows a radius holds, so this is where a served call could lose.
Fails if the answers' sizes differ by more than rounding explains.
"""

import argparse
import math
import sys
import time
from itertools import product

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

import sklearn_gpu
from benchmark.metrics import make_data
from sklearn_gpu import engine


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmark.radii", description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--queries", type=int, default=2000)
    parser.add_argument("--features", type=int, nargs="+", default=[3, 16, 128])
    parser.add_argument("--shares", type=float, nargs="+", default=[0.01, 0.1, 0.3, 0.6, 1.0])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cpu-time", action="store_true", help="in place of wall time")
    args = parser.parse_args()
    sklearn_gpu.set_config(device=args.device, progress=False)
    clock = time.process_time if args.cpu_time else time.perf_counter

    def best(model: NearestNeighbors, Q: np.ndarray, distances: bool) -> tuple[float, int]:
        times = []
        for _ in range(args.repeats + 1):  # The first warms up.
            start = clock()
            found = model.radius_neighbors(Q, return_distance=distances)
            times.append(clock() - start)
            n_found = sum(map(len, found[1] if distances else found))
            del found
        return min(times[1:]), n_found

    print("| Data | Rows in a radius | Distances | Off | On | Ratio | Served |")
    print("|---|---:|---|---:|---:|---:|---|")
    for n_features, share, distances in product(args.features, args.shares, (False, True)):
        X, Q = make_data(args.rows, n_features, args.queries)
        radius = np.quantile(cdist(Q[:64], X), share)
        model = NearestNeighbors(radius=radius).fit(X)
        off, expected = best(model, Q, distances)
        with engine.enabled():
            on, n_found = best(model, Q, distances)
        if not math.isclose(n_found, expected, rel_tol=1e-4):
            sys.exit(f"The plugin found {n_found:,} neighbours, and scikit-learn {expected:,}.")
        cells = [f"{args.queries:,} in {args.rows:,} × {n_features}", f"{share:.0%}"]
        cells += ["yes" if distances else "no", f"{off:.3f} s", f"{on:.3f} s", f"{off / on:.2f}×"]
        cells.append("yes" if engine.report(clear=True).n_served else "no")
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
