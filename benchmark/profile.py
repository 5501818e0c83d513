"""Where our time goes, kernel by kernel: ``python -m benchmark.profile [SUBSTRING]``."""

import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any
from unittest import mock

from benchmark.contenders import OURS
from benchmark.cpu import WORKLOADS
from benchmark.pruning import FITS
from benchmark.timing import make_job
from sklearn_gpu.runtime import Program
from sklearn_gpu.runtime.replay import Replayed


def kernel_times(job: Callable[[], object]) -> str:
    """Run a warm job, waiting for each kernel. Return milliseconds, and launches in brackets."""
    spent: dict[str, float] = defaultdict(float)
    launches: Counter[str] = Counter()
    launch = Program.launch

    def timed_launch(program: Program, name: str, *arguments: Any) -> None:
        program.device.queue.wait()
        start = time.perf_counter()
        launch(program, name, *arguments)
        program.device.queue.wait()
        spent[name] += 1e3 * (time.perf_counter() - start)
        launches[name] += 1

    never_replayed = mock.patch.object(Replayed, "__call__", lambda replayed: replayed.job())
    with mock.patch.object(Program, "launch", timed_launch), never_replayed:
        start = time.perf_counter()
        job()
        total = 1e3 * (time.perf_counter() - start)
    longest = sorted(spent, key=spent.__getitem__, reverse=True)[:8]
    parts = ", ".join(f"{name} {spent[name]:.2f} ({launches[name]})" for name in longest)
    return f"{total:.2f} ms: {parts}, host {total - sum(spent.values()):.2f}"


def main() -> None:
    wanted, workloads = " ".join(sys.argv[1:]).lower(), (*WORKLOADS, *FITS)
    chosen = [workload for workload in workloads if wanted in workload.name.lower()]
    if not chosen:
        names = "".join(f"\n  {workload.name}" for workload in workloads)
        sys.exit(f"No workload's name has {wanted!r}. Give a part of one of these:{names}")
    for workload in chosen:
        job = make_job(OURS, workload, workload.make_rows())
        job()
        print(f"{workload.name}\n  {kernel_times(job)}", flush=True)


if __name__ == "__main__":
    main()
