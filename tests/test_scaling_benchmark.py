from dataclasses import replace

import pytest

from benchmark import scaling

SMALL = ["--rows", "700", "--repeats", "1"]


def test_each_size_grows_in_turn(capsys):
    scaling.main(SMALL)
    printed = capsys.readouterr().out
    sizes = "rows", "features", "centres", "k", "queries"
    assert [printed.count(f"10× the {size} ") for size in sizes] == [3, 3, 2, 1, 1]


def test_a_wrong_answer_is_not_timed(monkeypatch):
    ours = scaling.OURS
    monkeypatch.setattr(scaling, "OURS", replace(ours, knn=lambda X, k: ours.knn(-X, k)))
    with pytest.raises(SystemExit, match="wrong answers in: KNN"):
        scaling.main(SMALL)
