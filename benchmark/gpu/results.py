"""The file of results, which a run of some workloads brings up to date."""

import json
from pathlib import Path


def _by_workload(rows: list[dict]) -> dict[tuple[str, str], dict]:
    return {(row["group"], row["name"]): row for row in rows}


def save(results: dict, path: Path) -> None:
    """Keep what the file has for other workloads, unless it is from another device."""
    earlier = json.loads(path.read_text()) if path.exists() else {}
    if earlier.get("device") == results["device"]:
        rows = _by_workload(earlier["rows"]) | _by_workload(results["rows"])
        results = earlier | results | {"rows": [*rows.values()]}
    path.write_text(json.dumps(results, indent=1) + "\n")
