"""A run of some workloads loses no other's results, and the plots show what was saved."""

import json
from contextlib import nullcontext

import pytest

from benchmark import cpu
from benchmark.comparison import Comparison
from benchmark.saved import save, save_row
from benchmark.timing import Timing
from benchmark.workloads import Workload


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


@pytest.mark.parametrize(
    ("options", "wrong_share", "saved_k"),
    [([], 0, [1, 2]), (["--only", "k=2"], 0, [2]), (["--libraries", "faiss"], 0, []), ([], 1, [])],
)
def test_only_whole_and_right_rows_are_saved(tmp_path, monkeypatch, options, wrong_share, saved_k):
    def compare(workload, contenders, repeats):
        names = [contender.name for contender in contenders]
        timings = dict.fromkeys(names, Timing(0.5))
        return Comparison(workload, timings, dict.fromkeys(names, wrong_share))

    path, offered = tmp_path / "results.json", [Workload("knn", (9, 2), k) for k in (1, 2)]
    save_row(path, "A CPU", "earlier", "", {"sklearn_gpu": 1})
    monkeypatch.setattr(cpu, "compare", compare)
    monkeypatch.setattr(cpu, "find_spec", bool)
    monkeypatch.setattr(cpu, "in_own_process", lambda describe: ("A CPU", 1e9))
    monkeypatch.setattr("os.environ", {})
    monkeypatch.setattr("sys.argv", ["benchmark", "--save", str(path), *options])
    with pytest.raises(SystemExit, match="wrong answers") if wrong_share else nullcontext():
        cpu.main(offered, results_file="unused.json")
    names = [row["name"] for row in json.loads(path.read_text())["rows"]]
    assert names == ["earlier", *(offered[k - 1].name for k in saved_k)]


def test_plots_compare_real_data_with_the_fastest_peer(tmp_path):
    plots = pytest.importorskip("benchmark.plots")
    folders = ["--results", str(tmp_path), "--into", str(tmp_path)]
    with pytest.raises(SystemExit):
        plots.main(folders)
    path, seconds = tmp_path / "gpu-search.json", {"sklearn_gpu": 2, "slow": 9, "fast": 1}
    save_row(path, "H200", "real", "Real", seconds)
    save_row(path, "H200", "made up", "", seconds)
    save_row(path, "H200", "alone", "Alone", {"sklearn_gpu": 2})
    assert plots.bars_of(json.loads(path.read_text())["rows"]) == [("Real", 0.5, "fast")]
    plots.main(folders)
    assert [picture.name for picture in tmp_path.glob("*.png")] == ["gpu.png"]
