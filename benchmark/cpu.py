"""The CPU table: fit and query from NumPy, beside the peers. Fails if we give a wrong answer."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from benchmark import report
from benchmark.comparison import Comparison, compare
from benchmark.contenders import CPU_PEERS, OURS
from benchmark.peak import describe_cpu
from benchmark.saved import add_save_option, save_row
from benchmark.timing import in_own_process
from benchmark.workloads import PATCHES_SHAPE, Workload

CONTENDERS = (OURS, *CPU_PEERS)
WORKLOADS = (
    Workload("knn", (200_000, 128), k=10, n_queries=4800),
    Workload("knn", (200_000, 32), k=10, n_queries=4800),
    Workload("knn", (50_000, 768), k=10, n_queries=4800),
    Workload("knn", PATCHES_SHAPE, data="patches", k=10, n_queries=4800),
    Workload("lloyd", (200_000, 128), k=256),
    Workload("lloyd", (2_000_000, 16), k=128),
    Workload("lloyd", PATCHES_SHAPE, data="patches", k=256),
    Workload("seeding", (200_000, 128), k=256),
)


def parse_arguments(
    offered: Sequence[Workload], command: str, description: str, results_file: str | None
) -> argparse.Namespace:
    """The options, with the `workloads` and `contenders` that they select."""
    known = ",".join(contender.name for contender in CONTENDERS)
    parser = argparse.ArgumentParser(prog=command, description=description)
    parser.add_argument("--only", default="", metavar="SUBSTRING", help="of the workloads' names")
    parser.add_argument("--libraries", default=known, metavar="A,B", help="default: %(default)s")
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="default: %(default)s")
    parser.add_argument("--json", type=Path, metavar="PATH", help="also save the results here")
    if results_file:
        add_save_option(parser, results_file)
    args = parser.parse_args()

    libraries = set(args.libraries.split(","))
    args.contenders = [each for each in CONTENDERS if each.name in libraries]
    args.workloads = [each for each in offered if args.only.lower() in each.name.lower()]
    if len(args.contenders) < len(libraries):
        parser.error(f"--libraries takes names among {known}")
    if missing := [each.name for each in args.contenders if not find_spec(each.module)]:
        parser.error(f"not installed: {', '.join(missing)}. Use `make bench`, or --libraries.")
    if not args.workloads:
        parser.error("--only matches none of:\n" + "\n".join(each.name for each in offered))
    if args.repeats < 1:
        parser.error("--repeats must be at least 1")
    if args.json and not args.json.parent.is_dir():
        parser.error(f"--json: there is no folder {args.json.parent}")
    return args


def save_if_right(row: Comparison, device: str, path: Path) -> None:
    if not row.wrong_shares[OURS.name]:
        seconds = {library: timing.seconds for library, timing in row.timings.items()}
        save_row(path, device, row.workload.name, row.workload.label, seconds)


def main(
    offered: Sequence[Workload] = WORKLOADS,
    command: str = "python -m benchmark.cpu",
    description: str = __doc__,
    results_file: str | None = None,
) -> None:
    args = parse_arguments(offered, command, description, results_file)
    os.environ["SKLEARN_GPU_DEVICE"] = "cpu"  # Child processes must not pick a GPU.
    device, peak_flops = in_own_process(describe_cpu)
    rows = []
    for workload in args.workloads:
        rows.append(compare(workload, args.contenders, args.repeats))
        if results_file and len(args.contenders) == len(CONTENDERS):
            save_if_right(rows[-1], device, args.save)

    print(
        f"Device: {device}. Best of {args.repeats}, after a warm-up.",
        report.times_table(rows, [contender.name for contender in args.contenders]),
        report.peak_table(rows, peak_flops),
        report.memory_table(rows),
        sep="\n\n",
    )
    if args.json:
        conditions = {"device": device, "peak_flops": peak_flops, "repeats": args.repeats}
        args.json.write_text(report.to_json(rows, **conditions))
    if wrong := [row.workload.name for row in rows if row.wrong_shares.get(OURS.name)]:
        sys.exit(f"sklearn_gpu gave wrong answers in: {'; '.join(wrong)}")


if __name__ == "__main__":
    main()
