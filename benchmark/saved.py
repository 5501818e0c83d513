"""The files of results, which a run of some workloads brings up to date."""

import argparse
import json
from pathlib import Path

FOLDER = Path(__file__).with_name("results")


def _by_workload(rows: list[dict]) -> dict[tuple[str | None, str], dict]:
    return {(row.get("group"), row["name"]): row for row in rows}


def save(results: dict, path: Path) -> None:
    """Keep what the file has for other workloads, unless it is from another device."""
    earlier = json.loads(path.read_text()) if path.exists() else {}
    if earlier.get("device") == results["device"]:
        rows = _by_workload(earlier["rows"]) | _by_workload(results["rows"])
        results = earlier | results | {"rows": [*rows.values()]}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(results, indent=1) + "\n")


def add_save_option(parser: argparse.ArgumentParser, file_name: str) -> None:
    parser.add_argument(
        "--save",
        type=Path,
        default=FOLDER / file_name,
        metavar="PATH",
        help="for the times, unless a peer is left out or we are wrong. Default: %(default)s",
    )


def save_row(path: Path, device: str, name: str, label: str, seconds: dict[str, float]) -> None:
    """Save each library's time for one workload. The plots show the rows that have a label."""
    rounded = {library: float(f"{time:.4g}") for library, time in seconds.items()}
    save({"device": device, "rows": [{"name": name, "label": label, "seconds": rounded}]}, path)
