"""The ways to switch the plugin on, and how far it reaches."""

import configparser
import os
import pickle
import pkgutil
from pathlib import Path

import joblib
import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.neighbors._base import KNeighborsMixin

import sklearn_gpu
from sklearn_gpu import engine
from sklearn_gpu.engine.switch import ALL_HOOKS
from tests import hostile
from tests.reference import assert_same
from tests.tools import ROOT, run_python

X = hostile.make("gaussian", 90, 20)
y = np.arange(len(X)) % 3
SCRIPT = """
import sys
from sklearn.cluster import DBSCAN
print(__name__, sys.argv[1:], DBSCAN(min_samples=2).fit_predict([[0], [0.1], [5]]))
"""


def methods():
    return [vars(hook.owner.find())[hook.method] for hook in ALL_HOOKS]


def counts_of_a_search():
    NearestNeighbors().fit(X).kneighbors()
    report = engine.report(clear=True)
    return report.n_served, report.n_fallbacks


def test_it_nests_and_restores_everything():
    stock = methods()
    engine.enable()
    assert not set(methods()) & set(stock)
    with pytest.raises(KeyError), engine.enabled(force=True):
        assert counts_of_a_search() == (1, 0)
        raise KeyError
    assert counts_of_a_search() == (0, 1)
    engine.disable()
    engine.disable()
    assert methods() == stock
    assert counts_of_a_search() == (0, 0)


def test_the_notebook_extension():
    sklearn_gpu.load_ipython_extension(None)
    assert counts_of_a_search() == (0, 1)
    sklearn_gpu.unload_ipython_extension(None)


def test_our_own_estimators_are_not_routed():
    with engine.enabled(strict=True):
        sklearn_gpu.KNeighborsClassifier().fit(X, y).predict_proba(X)
        sklearn_gpu.KMeans(3).fit(X).predict(X)
    assert engine.report().calls == ()


def test_a_changed_method_is_left_alone(monkeypatch):
    def changed(self, X=None, n_neighbors=None, return_distance=True, novelty=0):
        return "changed"

    monkeypatch.setattr(KNeighborsMixin, "kneighbors", changed)
    with pytest.warns(RuntimeWarning, match="kneighbors as it is"), engine.enabled(force=True):
        assert NearestNeighbors().fit(X).kneighbors() == "changed"
        KMeans(3).fit(X)
    assert [call.operation for call in engine.report().calls] == ["KMeans.fit"]


def test_a_fit_is_left_alone_if_a_step_that_it_calls_is_gone(monkeypatch):
    monkeypatch.delattr(KMeans.__base__, "_validate_center_shape")
    with pytest.warns(RuntimeWarning, match="KMeans.fit as it is"), engine.enabled(force=True):
        KMeans(3).fit(X).predict(X)
    assert [call.operation for call in engine.report().calls] == ["KMeans.predict"]


def test_pickles_need_only_scikit_learn(tmp_path):
    with engine.enabled(force=True):
        models = KNeighborsClassifier().fit(X[:, :3], y), KMeans(3).fit(X[:, :3])
        expected = [model.predict(X[:, :3]).tolist() for model in models]
        (tmp_path / "models").write_bytes(pickle.dumps((models, X[:, :3])))
    code = (
        "import pickle, sys; sys.modules['sklearn_gpu'] = None;"
        "models, X = pickle.load(open('models', 'rb'));"
        "print([model.predict(X).tolist() for model in models])"
    )
    assert run_python("-c", code, cwd=tmp_path).stdout == f"{expected}\n"


def worker_state():
    return engine.is_enabled(), sklearn_gpu.get_config()["fast_alloc"]


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_workers_inherit_the_plugin_and_report_back(backend):
    def scores():
        search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 3]}, cv=2, n_jobs=2)
        return search.fit(X, y).cv_results_["mean_test_score"]

    def states():
        return joblib.Parallel(2)(joblib.delayed(worker_state)() for _ in range(2))

    with joblib.parallel_config(backend):
        with engine.enabled(force=True), sklearn_gpu.config_context(fast_alloc=False):
            found = scores()
            assert states() == [(True, False)] * 2
        assert states() == [(False, True)] * 2
        assert_same(found, scores())
    assert (engine.report().n_served, engine.report().n_fallbacks) == (4, 0)


def test_the_command_line_runs_a_script(tmp_path):
    (tmp_path / "helper.py").touch()
    (tmp_path / "job.py").write_text(f"import helper\n{SCRIPT}sys.exit(3)")
    done = run_python(
        "-m", "sklearn_gpu", "--report", "--force", tmp_path / "job.py", "--info", "-m", "a"
    )
    assert (done.returncode, done.stdout) == (3, "__main__ ['--info', '-m', 'a'] [ 0  0 -1]\n")
    assert "1 served, 0 left" in done.stderr


def test_the_command_line_runs_a_module(tmp_path, monkeypatch):
    (tmp_path / "job.py").write_text(SCRIPT)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    done = run_python("-m", "sklearn_gpu", "--report", "-m", "job", "--force", "--", "a")
    assert (done.returncode, done.stdout) == (0, "__main__ ['--force', '--', 'a'] [ 0  0 -1]\n")
    assert "0 served, 1 left" in done.stderr


def test_the_entry_point_names_the_class_that_fits(monkeypatch):
    metadata = configparser.ConfigParser()
    metadata.read(ROOT / "setup.cfg")
    name, target = metadata["options.entry_points"]["sklearn_engines"].strip().split(" = ")
    assert (name, pkgutil.resolve_name(target)) == ("kmeans", engine.KMeansEngine)
    monkeypatch.setattr(engine.KMeansEngine, "init_centroids", lambda *_: X[:3] * [[1], [0], [9]])
    with engine.enabled(force=True):
        found = KMeans(3).fit(X)
    assert_same(found.labels_, KMeans(3, init=X[:3] * [[1], [0], [9]]).fit(X).labels_)


def test_a_script_stays_main_and_is_served_until_exit(tmp_path, monkeypatch):
    (tmp_path / "job.py").write_text(
        """
import atexit, os, sys, threading
from sklearn.cluster import DBSCAN
def late():
    threading.main_thread().join() if threading.current_thread().name == "late" else None
    DBSCAN().fit([[0], [1]])
    print(os.path.isabs(__file__), sys.modules["__main__"].late is late)
atexit.register(late)
threading.Thread(target=late, name="late").start()
"""
    )
    monkeypatch.setenv("PYTHONPATH", str(Path(sklearn_gpu.__file__).parents[1]), prepend=os.pathsep)
    done = run_python("-m", "sklearn_gpu", "--report", "--force", "job.py", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "True True\n" * 2)
    assert "2 served, 0 left" in done.stderr


def test_missing_private_names_cost_only_their_hooks():
    code = """
import sklearn.cluster, sklearn.impute, sklearn.neighbors
del sklearn.base._fit_context
del sklearn.neighbors._base._check_precomputed
del sklearn.utils._openmp_helpers._openmp_effective_n_threads
from sklearn_gpu import engine
engine.enable()
sklearn.neighbors.NearestNeighbors(n_neighbors=1).fit([[0], [1]]).kneighbors()
sklearn.cluster.KMeans(1).fit([[0], [1]]).predict([[0]])
print([call.operation for call in engine.report().calls])
"""
    done = run_python("-W", "default", "-c", code)
    assert done.stdout == "['pairwise_distances', 'KMeans.predict']\n"
    assert "KMeans.fit as it is: scikit-learn has no sklearn.base._fit_context" in done.stderr


def test_our_estimators_need_no_hash():
    model = type("Own", (sklearn_gpu.NearestNeighbors,), {"__hash__": None})().fit(X)
    assert model.kneighbors(X[:2])[1][:, 0].tolist() == [0, 1]
