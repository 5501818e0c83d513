"""Draw shapes, dtypes, strides, metrics, limits and hostile values, and compare with float64.

It runs on the configured device, in each form of the kernels. A case depends only on its seed and
the scale, so ``--first SEED --cases 1`` repeats a failure.
"""

import argparse
import faulthandler
import sys
import time
import traceback
from collections import Counter

from tests.fuzz.cases import draw
from tests.fuzz.checks import run


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop after so long")
    parser.add_argument("--scale", type=int, default=1, help="multiplies the rows and queries")
    parser.add_argument("--verbose", action="store_true", help="print each case before it runs")
    args = parser.parse_args()
    faulthandler.enable()
    outcomes, deadline = Counter(passed=0, failed=0), time.monotonic() + args.seconds
    for seed in range(args.first, args.first + args.cases):
        if time.monotonic() > deadline:
            break
        case = draw(seed, args.scale)
        if args.verbose:
            print(case, flush=True)
        try:
            outcomes["passed" if run(case) else "refused their memory_limit"] += 1
        except Exception:
            outcomes["failed"] += 1
            print(f"FAILED {case}\n{traceback.format_exc(limit=-4)}", flush=True)
    counts = ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.items())
    print(f"{outcomes.total():,} cases from seed {args.first}: {counts}.")
    return int(outcomes["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
