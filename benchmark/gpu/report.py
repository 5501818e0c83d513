"""Turn the saved results into Markdown tables and a chart: ``python -m benchmark.gpu.report``.

This needs no GPU.
"""

import json
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

RESULTS = Path(__file__).with_name("results.json")
CHART = Path(__file__).parents[2] / "docs" / "h100.png"
OURS = "sklearn_gpu"
SWEEPS = {
    "k": lambda row: row["k"],
    "features": lambda row: row["shape"][1],
    "queries": lambda row: row["n_queries"],
    "centres": lambda row: row["k"],
}
TASKS = {"knn": ("KNN", "tab:blue"), "lloyd": ("Lloyd", "tab:orange")}
Row = dict[str, Any]


def _cell(found: Row) -> str:
    notes = [f"{found['wrong_share']:.1%} wrong"] if found["wrong_share"] else []
    notes += [] if found["repeatable"] else ["varies"]
    milliseconds = f"{1e3 * found['seconds']:.{2 if found['seconds'] < 0.01 else 1}f}"
    return f"{milliseconds} ({', '.join(notes)})" if notes else milliseconds


def table(rows: list[Row], float16_flops: float) -> str:
    libraries = list(rows[0]["libraries"])
    lines = [["Workload", *libraries, "Ratio", "Share of floor"]]
    lines.append(["---"] * len(lines[0]))
    for row in rows:
        share = row["flops"] / float16_flops / row["libraries"][OURS]["seconds"]
        cells = [_cell(row["libraries"][name]) for name in libraries]
        lines.append([row["name"], *cells, f"{row['ratio']:.2f}", f"{share:.0%}"])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def draw(results: Row) -> None:
    figure, axes = plt.subplot_mosaic(
        [["table"] * (len(SWEEPS) + 1), [*SWEEPS, "float64"]],
        figsize=(11, 7),
        height_ratios=(3, 2),
        width_ratios=(2,) * len(SWEEPS) + (1,),
        layout="constrained",
    )
    top, bottom = axes["table"], [axes[name] for name in SWEEPS]
    rows = [row for row in results["rows"] if row["group"] == "table"][::-1]
    ratios = [row["ratio"] for row in rows]
    top.bar_label(top.barh(range(len(rows)), ratios), fmt="{:.2f}×", padding=4)
    top.axvline(1, color="black", linewidth=1)
    top.set_xlim(0, 1.12 * max(ratios))
    top.set_title(f"{results['device']}: the fastest float32 peer's time over ours")
    top.set_yticks(range(len(rows)), [row["name"] for row in rows], fontsize=8)
    for plot, (name, size_of) in zip(bottom, SWEEPS.items(), strict=True):
        for task, (label, colour) in TASKS.items():
            if swept := [r for r in results["rows"] if (r["group"], r["task"]) == (name, task)]:
                sizes, ratios = [*map(size_of, swept)], [row["ratio"] for row in swept]
                plot.loglog(sizes, ratios, "o-", color=colour, label=label)
        plot.legend(loc="lower right", fontsize=8)
    for row in results["rows"]:
        if row["group"] == "float64":
            label, colour = TASKS[row["task"]]
            axes["float64"].semilogy(label, row["ratio"], "o", color=colour)
    axes["float64"].margins(x=0.4)
    for name in *SWEEPS, "float64":
        axes[name].axhline(1, color="black", linewidth=1)
        axes[name].set(xlabel=name, ylim=(0.1, 100))
    axes["float64"].tick_params(axis="x", labelsize=8, rotation=90)
    bottom[0].set_ylabel("PyTorch's time over ours")
    figure.savefig(CHART, dpi=90)


def main() -> None:
    results = json.loads(RESULTS.read_text())
    for groups in (["table"], ["hard", "float64"]):
        rows = [row for row in results["rows"] if row["group"] in groups]
        print(table(rows, results["float16_flops"]), end="\n\n")
    for name, (seconds, without_pieces) in results["numpy"].items():
        print(f"| {name} | {1e3 * seconds:.1f} | {1e3 * without_pieces:.1f} |")
    print()
    for name, seconds in results["single"].items():
        print(f"| {name} | {1e3 * seconds:,.0f} |")
    draw(results)


if __name__ == "__main__":
    main()
