"""Time the GPU workloads beside the peers, and save the results. Fails if we are wrong."""

import argparse
import sys
import warnings
from pathlib import Path

from sklearn.exceptions import ConvergenceWarning

import sklearn_gpu
from benchmark.gpu.contenders import CONTENDERS, OURS
from benchmark.gpu.measure import compare, float16_flops, numpy_timings, single_timings
from benchmark.gpu.workloads import WORKLOADS
from benchmark.saved import save
from sklearn_gpu.runtime import resolve_device

GROUPS = [*dict.fromkeys(workload.group for workload in WORKLOADS), "numpy", "single"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmark.gpu", description=__doc__)
    parser.add_argument("--groups", nargs="+", default=GROUPS, choices=GROUPS)
    parser.add_argument("--only", default="", metavar="SUBSTRING", help="of the workloads' names")
    parser.add_argument("--libraries", nargs="+", default=[*CONTENDERS], choices=[*CONTENDERS])
    parser.add_argument("--profile", action="store_true", help="also time each of our kernels")
    parser.add_argument("--json", type=Path, default=Path(__file__).with_name("results.json"))
    args = parser.parse_args()

    warnings.simplefilter("ignore", ConvergenceWarning)  # Duplicates leave clusters empty.
    sklearn_gpu.set_config(device="cuda")
    results = {"device": resolve_device().name, "float16_flops": float16_flops(), "rows": []}
    for workload in WORKLOADS:
        if workload.group in args.groups and args.only.lower() in workload.name.lower():
            row = compare(workload, args.libraries, args.profile)
            results["rows"].append(row)
            times = (
                f"{name} {1e3 * found['seconds']:.2f} ms ({found['wrong_share']:.1%} wrong)"
                for name, found in row["libraries"].items()
            )
            print(f"{workload.name}: {', '.join(times)}", flush=True)
            save(results, args.json)
    if "numpy" in args.groups:
        results["numpy"] = numpy_timings()
        for name, (seconds, without) in results["numpy"].items():
            print(f"{name}, from NumPy: {1e3 * seconds:.1f} ms, without pieces {1e3 * without:.1f}")
    if "single" in args.groups:
        results["single"] = single_timings()
        print(*(f"{name}: {1e3 * s:.1f} ms" for name, s in results["single"].items()), sep="\n")
    save(results, args.json)

    ours = {
        row["name"]: row["libraries"][OURS] for row in results["rows"] if OURS in args.libraries
    }
    if bad := [
        name for name, found in ours.items() if found["wrong_share"] or not found["repeatable"]
    ]:
        sys.exit(f"sklearn_gpu was wrong, or not repeatable, in: {'; '.join(bad)}")


if __name__ == "__main__":
    main()
