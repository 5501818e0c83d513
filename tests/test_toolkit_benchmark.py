import numpy as np
import pytest

from benchmark import toolkit
from sklearn_gpu import Tensor


def test_every_row_is_checked_and_printed(capsys, monkeypatch):
    monkeypatch.setattr(toolkit, "BATCH_SECONDS", 0)
    toolkit.main(["--shape", "4", "2048", "--repeats", "1", "--peer", "numpy"])
    printed = capsys.readouterr().out
    assert "| top-k, k=1000 |" in printed
    assert "| 8,192 |" in printed


def test_wrong_answer_is_not_timed():
    case = toolkit.Case("wrong", 8, lambda: Tensor.from_numpy([np.nan]), lambda: [np.nan])
    with pytest.raises(AssertionError, match="wrong"):
        toolkit.check(case, toolkit.NumPy())
