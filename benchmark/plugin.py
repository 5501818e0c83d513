"""Time whole unchanged scikit-learn scripts, with the plugin off and on.

Each run is a fresh interpreter, and "whole" is its wall time, with imports. "First" is the very
first such run with the plugin, which finds no binaries on disk and compiles every program. "Warm"
is the work alone: with the plugin, on its second run in one process. Fails if the answers differ.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmark.timing import timed

TEMPLATE = """
import json, sys, time
import numpy as np
from sklearn.cluster import DBSCAN, KMeans
from sklearn.datasets import make_blobs
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, LocalOutlierFactor

X, y = make_blobs({n_rows}, {n_features}, centers=64, center_box=(-1, 1), random_state=0)
for _ in range(int(sys.argv[1])):
    start = time.perf_counter()
    answer = float({job})
print(json.dumps([time.perf_counter() - start, answer]))
"""


class Script(NamedTuple):
    name: str
    n_rows: int
    job: str  # Its value sums up the answer.
    n_features: int = 48


SCRIPTS = (
    Script(
        "LocalOutlierFactor", 100_000, "LocalOutlierFactor().fit(X).negative_outlier_factor_.sum()"
    ),
    Script("DBSCAN", 100_000, "(DBSCAN(eps=7).fit_predict(X) + 1).sum()"),
    Script(
        "KNN grid search",
        60_000,
        "GridSearchCV(KNeighborsClassifier(), {'n_neighbors': [1, 5, 25]}).fit(X, y).best_score_",
    ),
    Script(
        "LOF, 3 features", 500_000, "LocalOutlierFactor().fit(X).negative_outlier_factor_.sum()", 3
    ),
    Script("DBSCAN, 3 features", 500_000, "(DBSCAN(eps=0.08).fit_predict(X) + 1).sum()", 3),
    Script("KMeans", 200_000, "KMeans(256, random_state=0).fit(X).inertia_"),
)


class Times(NamedTuple):
    first: float
    whole: float
    warm: float
    answer: float


def measure(command: list[str], repeats: int, compiles: bool) -> Times:
    def run(n_times: int) -> list[float]:
        done = subprocess.run([*command, str(n_times)], check=True, stdout=subprocess.PIPE)
        return json.loads(done.stdout)

    runs = [timed(lambda: run(1)) for _ in range(repeats + compiles)]
    whole, cold = min(runs[compiles:])
    return Times(runs[0][0], whole, *(run(2) if compiles else cold))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmark.plugin", description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--only", default="", metavar="SUBSTRING", help="of the scripts' names")
    parser.add_argument("--rows", type=int, metavar="N", help="in place of each script's own")
    parser.add_argument("--repeats", type=int, default=1, metavar="N", help="of the whole script")
    args = parser.parse_args()
    plugin = [sys.executable, "-m", "sklearn_gpu", "--device", args.device, "--report"]

    columns = "Whole, off | First, on | Ratio | Whole, on | Ratio | Warm, off | Warm, on | Ratio"
    print(f"| Script | Data | {columns} |\n|---|---|" + "---:|" * 8)
    for script in SCRIPTS:
        if args.only.lower() not in script.name.lower():
            continue
        script = script._replace(n_rows=args.rows or script.n_rows)
        with tempfile.TemporaryDirectory() as folder:
            os.environ["XDG_CACHE_HOME"] = folder
            path = Path(folder, "script.py")
            path.write_text(TEMPLATE.format(**script._asdict()))
            off = measure([sys.executable, str(path)], args.repeats, compiles=False)
            on = measure([*plugin, str(path)], args.repeats, compiles=True)
        if not math.isclose(off.answer, on.answer, rel_tol=1e-9):
            sys.exit(f"{script.name} gave {on.answer} with the plugin, and {off.answer} without.")
        cells = [script.name, f"{script.n_rows:,} × {script.n_features}"]
        for without, with_plugin in ((off.whole, (on.first, on.whole)), (off.warm, (on.warm,))):
            cells.append(f"{without:.2f} s")
            cells += [f"{seconds:.2f} s | {without / seconds:.1f}×" for seconds in with_plugin]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
