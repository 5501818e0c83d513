"""A run of some of the GPU's workloads loses no other's results."""

import json

from benchmark.gpu.results import save


def results(device, seconds, *names, **others):
    rows = [{"group": "main", "name": name, "seconds": seconds} for name in names]
    return {"device": device, "rows": rows, **others}


def test_rows_are_replaced_in_place_and_the_rest_stay(tmp_path):
    path = tmp_path / "results.json"
    save(results("H100", 1, "a", "b", numpy={"fit": 3}), path)
    save(results("H100", 2, "c", "a"), path)
    saved = json.loads(path.read_text())
    assert [(row["name"], row["seconds"]) for row in saved["rows"]] == [
        ("a", 2),
        ("b", 1),
        ("c", 2),
    ]
    assert saved["numpy"] == {"fit": 3}


def test_two_devices_are_never_mixed(tmp_path):
    path = tmp_path / "results.json"
    save(results("H100", 1, "a", "b"), path)
    save(results("H200", 2, "a"), path)
    assert json.loads(path.read_text()) == results("H200", 2, "a")
