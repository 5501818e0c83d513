"""Markdown tables and JSON from comparisons."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from benchmark.comparison import Comparison
from benchmark.timing import Timing

ABSENT = "-"


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def time_cell(row: Comparison, library: str) -> str:
    if library not in row.timings:
        return ABSENT
    timing, wrong = row.timings[library], row.wrong_shares[library]
    text = f"~{timing.seconds:.1f} s" if timing.extrapolated else f"{timing.seconds:.3f} s"
    return f"{text} ({100 * wrong:.3g}% wrong)" if wrong else text


def times_table(rows: Sequence[Comparison], libraries: Sequence[str]) -> str:
    def cells(row: Comparison) -> list[str]:
        times = [time_cell(row, library) for library in libraries]
        return [row.workload.name, *times, ABSENT if row.ratio is None else f"{row.ratio:.2f}"]

    header = ["Workload", *libraries, "Ratio"]
    return markdown_table(header, [cells(row) for row in rows]) + (
        "\n\nRatio: the fastest peer's time over ours. ~: extrapolated from a few queries."
        "\nWrong: sampled queries, labels or seeds that differ from float64's; shown unless 0."
    )


def peak_table(rows: Sequence[Comparison], peak_flops: float) -> str:
    def cells(row: Comparison) -> list[str]:
        def share(timing: Timing | None) -> float | None:
            return row.workload.flops / timing.seconds / peak_flops if timing else None

        ours, peer = share(row.ours), share(row.fastest_peer)
        shares = [ABSENT if value is None else f"{value:.0%}" for value in (ours, peer)]
        return [row.workload.name, *shares]

    header = ["Workload", "Our share of the peak", "Fastest peer's"]
    return markdown_table(header, [cells(row) for row in rows]) + (
        f"\n\nShares count a brute force's arithmetic against {peak_flops / 1e9:.0f} GFLOP/s:"
        " skipping work can pass 100%."
    )


def memory_table(rows: Sequence[Comparison]) -> str:
    def cells(row: Comparison) -> list[str]:
        if not (row.ours and row.ours.peak_bytes and row.ours.allowed_bytes):
            return [row.workload.name, ABSENT, ABSENT]
        peak, allowed = row.ours.peak_bytes, row.ours.allowed_bytes
        sizes = [f"{size / 2**20:,.0f} MiB" for size in (peak, allowed)]
        return [row.workload.name, *sizes]

    header = ["Workload", "Our process's peak memory", "Allowance"]
    return markdown_table(header, [cells(row) for row in rows]) + (
        "\n\nAllowance: the input, two copies of it, the results and 512 MiB."
    )


def to_json(rows: Sequence[Comparison], **conditions: Any) -> str:
    results = [
        {"name": row.workload.name, "flops": row.workload.flops, "ratio": row.ratio, **asdict(row)}
        for row in rows
    ]
    return json.dumps({**conditions, "results": results}, indent=2) + "\n"
