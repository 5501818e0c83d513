"""Where the report says that the time went. Sleeps stand for slow work."""

import threading
import time

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sklearn_gpu import engine
from tests.tools import run_python

X = np.arange(8.0).reshape(4, 2)


def slowly(seconds, result):
    def call(*_, **__):
        time.sleep(seconds)
        return result

    return call


def test_time_goes_to_us_to_scikit_learns_calls_or_elsewhere():
    with engine.enabled(force=True, profile=True):
        start = time.perf_counter()
        make_pipeline(FunctionTransformer(slowly(0.3, X)), KMeans(2, init=slowly(0.2, X[:2]))).fit(
            X
        )
        silhouette_score(X, [0, 0, 1, 1], metric=slowly(0.015, 1.0))  # It falls back.
        time.sleep(0.2)
        elapsed = time.perf_counter() - start
    report = engine.report(clear=True)
    total, served, unserved = report.profile
    assert abs(total - elapsed) < 0.15
    assert [name for name, _ in unserved[:2]] == [
        "FunctionTransformer.transform",
        "silhouette_score",
    ]
    assert served > 0.15 and unserved[0][1] > 0.2
    assert total - served - sum(seconds for _, seconds in unserved) > 0.1
    assert "%    FunctionTransformer.transform\n" in repr(report)


def test_nothing_watches_unless_it_is_asked_to():
    threads = threading.enumerate()
    with engine.enabled(profile=True):
        assert set(threading.enumerate()) <= set(threads)  # A script may wait for all that it sees.
    time.sleep(0.05)
    engine.report(clear=True)
    with engine.enabled():
        time.sleep(0.05)
    assert engine.report().profile is None
    assert [*vars(engine.report())] == ["calls", "n_served", "n_fallbacks"]


def test_the_command_line_reports_it(tmp_path):
    (tmp_path / "job.py").write_text(
        "import time\nfrom sklearn.preprocessing import FunctionTransformer\n"
        "FunctionTransformer(time.sleep).transform(0.2)"
    )
    done = run_python("-m", "sklearn_gpu", "--report", tmp_path / "job.py")
    assert "s in all:" in done.stderr and "FunctionTransformer.transform" in done.stderr
