"""Run every library on one workload, and say how ours compares."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from benchmark.checks import make_check, wrong_centres_share
from benchmark.contenders import OURS, Answer, Contender
from benchmark.timing import Timing, extrapolate_knn, in_own_process, run_once, time_best
from benchmark.workloads import Workload

FAR_BEHIND = 3  # A library estimated at this many times the fastest peer isn't run in full.
PATIENCE_SECONDS = 10  # Stands in for the fastest peer when there is none yet.


@dataclass
class Comparison:
    """A workload's results, by library name."""

    workload: Workload
    timings: dict[str, Timing] = field(default_factory=dict)
    wrong_shares: dict[str, float] = field(default_factory=dict)

    @property
    def ours(self) -> Timing | None:
        return self.timings.get(OURS.name)

    @property
    def fastest_peer(self) -> Timing | None:
        peers = [timing for name, timing in self.timings.items() if name != OURS.name]
        return min(peers, key=lambda timing: timing.seconds, default=None)

    @property
    def ratio(self) -> float | None:
        if self.ours and self.fastest_peer:
            return self.fastest_peer.seconds / self.ours.seconds
        return None


def measure(contender: Contender, so_far: Comparison, repeats: int) -> tuple[Timing, Answer]:
    if contender.probe_first:
        estimate, answer = in_own_process(extrapolate_knn, contender, so_far.workload)
        to_beat = so_far.fastest_peer.seconds if so_far.fastest_peer else PATIENCE_SECONDS
        if estimate.seconds > FAR_BEHIND * to_beat:
            return estimate, answer
    return in_own_process(time_best, contender, so_far.workload, repeats)


def compare(workload: Workload, contenders: Sequence[Contender], repeats: int) -> Comparison:
    print(workload.name, file=sys.stderr)
    comparison = Comparison(workload)
    X = workload.make_rows()
    check = make_check(workload, X)
    for contender in contenders:
        if getattr(contender, workload.task) is None:
            continue
        timing, answer = measure(contender, comparison, repeats)
        wrong = check.wrong_share(answer, strict=contender is OURS)
        if contender is OURS and workload.task == "lloyd":
            # Right labels say nothing of the centres. Runs repeat exactly, so a shorter one
            # gives the assignment that the last update averaged.
            shorter = replace(workload, n_iterations=workload.n_iterations - 1)
            _, previous_labels = in_own_process(run_once, OURS, shorter)
            wrong = max(wrong, wrong_centres_share(X, previous_labels, answer[0]))
        comparison.timings[contender.name] = timing
        comparison.wrong_shares[contender.name] = wrong
        print(f"  {contender.name}: {timing.seconds:.3f} s, {wrong:.2%} wrong", file=sys.stderr)
    return comparison
