import sys
from types import SimpleNamespace

import pytest

from sklearn_gpu import KMeans, NearestNeighbors, config_context
from sklearn_gpu.runtime import progress
from tests.tools import random

X = random((300, 4))


@pytest.fixture
def shown(monkeypatch, capsys):
    """Gives a function that returns what some steps, of a second each, write to stderr."""
    now = [1e9]
    monkeypatch.setattr(progress, "time", SimpleNamespace(time=lambda: now[0]))

    def run(n_steps, is_terminal, **settings):
        monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
        with config_context(**settings):
            for _ in progress.tracked(range(n_steps), "Outer", "steps"):
                for _ in progress.tracked(range(2), "Inner", "steps"):
                    now[0] += 0.5
        return capsys.readouterr().err

    return run


def test_a_terminal_gets_a_bar_after_two_seconds(shown):
    assert shown(1, is_terminal=True) == ""
    text = shown(5, is_terminal=True)
    assert "Outer" in text
    assert "/5" in text
    assert "Inner" not in text


def test_a_log_gets_none(shown):
    assert shown(5, is_terminal=False) == ""


def test_a_notebook_counts_as_watched(monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: False)
    for shell, is_watched in [(SimpleNamespace(kernel=1), True), (None, False)]:
        monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda s=shell: s))
        assert progress._is_watched() == is_watched


def test_the_setting_overrules_both(shown):
    assert shown(5, is_terminal=True, progress=False) == ""
    assert "Outer" in shown(1, is_terminal=False, progress=True)
    with pytest.raises(ValueError, match="progress must be"):
        shown(1, is_terminal=True, progress="yes")


def test_every_kind_of_work_has_a_bar(capsys):
    means, search = KMeans(3, random_state=0), NearestNeighbors().fit(X)
    jobs = [
        (means.fit, ["Seeding", "K-means"]),
        (means.predict, ["Labelling"]),
        (means.transform, ["Distances"]),
        (search.kneighbors, ["Searching"]),
        (search.radius_neighbors, ["Searching"]),
    ]
    with config_context(progress=True):
        with pytest.raises(ValueError, match="NaN"):  # A bar that failed mustn't hide later ones.
            search.kneighbors(X * float("nan"))
        for job, labels in jobs:
            capsys.readouterr()
            job(X)
            out, err = capsys.readouterr()
            assert out == ""
            assert all(label in err for label in labels), err
