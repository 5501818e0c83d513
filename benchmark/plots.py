"""Draw the saved ratios on real data: a picture for the CPU, and one for the GPU."""

import argparse
import json
from pathlib import Path
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmark.contenders import OURS
from benchmark.saved import FOLDER

DOCS = Path(__file__).parents[1] / "docs"
# For each picture, its panels: the file of results, and the title.
PICTURES = {
    "cpu.png": {"cpu-search.json": "Search, with fit", "cpu-kmeans.json": "K-means"},
    "gpu.png": {"gpu-search.json": "Search", "gpu-kmeans.json": "K-means"},
}
AHEAD, BEHIND = "#2a6fb0", "#d9822b"


class Bar(NamedTuple):
    label: str
    ratio: float
    peer: str


def bars_of(rows: list[dict]) -> list[Bar]:
    bars = []
    for row in rows:
        peers = {name: time for name, time in row["seconds"].items() if name != OURS.name}
        if row["label"] and peers:
            fastest = min(peers, key=peers.get)
            bars.append(Bar(row["label"], peers[fastest] / row["seconds"][OURS.name], fastest))
    return bars


def _draw_panel(axes: Axes, title: str, bars: list[Bar]) -> None:
    labels, ratios, _ = zip(*bars, strict=True)
    colours = [AHEAD if ratio >= 1 else BEHIND for ratio in ratios]
    drawn = axes.barh(range(len(bars)), ratios, 0.65, color=colours, tick_label=labels)
    notes = [f"{bar.ratio:.{1 if bar.ratio >= 2 else 2}f}× {bar.peer}" for bar in bars]
    backing = {"facecolor": "white", "edgecolor": "none", "pad": 1}
    axes.bar_label(drawn, notes, padding=4, fontsize=9, bbox=backing)
    axes.axvline(1, color="black", linewidth=0.8, linestyle=":")
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
    axes.set_ylim(len(bars) - 0.5, -0.5)
    axes.tick_params(labelsize=9, left=False)
    axes.spines[["top", "right"]].set_visible(False)


def draw(panels: dict[str, list[Bar]]) -> Figure:
    heights = [len(bars) for bars in panels.values()]
    figure = Figure((9, 0.4 + 0.45 * len(panels) + 0.28 * sum(heights)), layout="constrained")
    column = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, (title, bars) in zip(column, panels.items(), strict=True):
        _draw_panel(axes, title, bars)
    longest = max(bar.ratio for bars in panels.values() for bar in bars)
    column[-1].set_xlim(0, 1.35 * max(longest, 1))
    column[-1].set_xlabel("The fastest other library's time over ours", fontsize=9)
    return figure


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmark.plots", description=__doc__)
    parser.add_argument("--results", type=Path, default=FOLDER, help="default: %(default)s")
    parser.add_argument("--into", type=Path, default=DOCS, help="default: %(default)s")
    args = parser.parse_args(arguments)

    pictures: dict[str, dict[str, list[Bar]]] = {}
    for picture, titles in PICTURES.items():
        for name, title in titles.items():
            if (path := args.results / name).exists():
                results = json.loads(path.read_text())
                if bars := bars_of(results["rows"]):
                    pictures.setdefault(picture, {})[f"{title}: {results['device']}"] = bars
    if not pictures:
        parser.error(f"{args.results} has no times on real data. `make bench-real` saves some.")
    for picture, panels in pictures.items():
        draw(panels).savefig(args.into / picture, dpi=110)
        print(args.into / picture)


if __name__ == "__main__":
    main()
