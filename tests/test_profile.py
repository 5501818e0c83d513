import pytest

from benchmark import profile


def test_an_unknown_workload_gets_the_list(monkeypatch):
    monkeypatch.setattr("sys.argv", ["profile", "--help"])
    with pytest.raises(SystemExit, match=r"(?s)name has '--help'.*Lloyd"):
        profile.main()
