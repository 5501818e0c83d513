"""The plugin skips none of the code that subclasses and other tools add to scikit-learn's."""

from contextlib import nullcontext
from functools import wraps

import numpy as np
import pytest
from scipy import sparse
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.neighbors._base import KNeighborsMixin

from sklearn_gpu import engine
from tests import hostile
from tests.tools import assert_equal, outcome_of

X = hostile.make("gaussian", 90, 20)
y = np.arange(len(X)) % 3


def counted(function, calls):
    @wraps(function)
    def wrapper(*args, **kwargs):
        calls.append(function.__name__)
        return function(*args, **kwargs)

    return wrapper


class Proxy:
    """A wrapper that passes for its function, as those of wrapt do."""

    def __init__(self, function, calls):
        self.__wrapped__, self._counted = function, counted(function, calls)

    def __getattr__(self, name):
        return getattr(self.__wrapped__, name)

    def __call__(self, *args, **kwargs):
        return self._counted(*args, **kwargs)

    def __get__(self, model, owner):
        return self._counted.__get__(model, owner)


def reasons():
    return [call.reason for call in engine.report(clear=True).calls]


@pytest.mark.parametrize("cls", [KMeans, MiniBatchKMeans])
@pytest.mark.parametrize(
    ("step", "method"),
    [
        ("_check_params_vs_input", "fit"),
        ("_init_centroids", "fit"),
        ("_validate_center_shape", "fit"),
        ("_check_test_data", "predict"),
        ("_check_test_data", "score"),
    ],
)
def test_a_subclasss_own_step_runs_and_the_report_says_why(cls, step, method):
    calls = []
    subclass = type("Own", (cls,), {step: counted(getattr(cls, step), calls)})
    model = subclass(3, init=X[:3], n_init=1).fit(X)
    calls.clear()
    with engine.enabled(force=True):
        getattr(model, method)(X)
    assert calls
    assert reasons() == [f"a subclass or another tool has its own {step}"]


@pytest.mark.parametrize("method", ["kneighbors", "radius_neighbors"])
def test_so_does_its_own_choice_of_neighbours(method):
    calls, step = [], f"_{method}_reduce_func"
    own = {step: counted(getattr(NearestNeighbors, step), calls)}
    model = type("Own", (NearestNeighbors,), own)(metric="cosine").fit(X)
    with engine.enabled(force=True):
        getattr(model, method)(X)
    assert calls
    assert reasons() == [f"a subclass or another tool has its own {step}"]


def test_so_does_a_step_that_is_wrapped_on_scikit_learns_class(monkeypatch):
    calls = []
    monkeypatch.setattr(KMeans, "_init_centroids", counted(KMeans._init_centroids, calls))
    with engine.enabled(force=True):
        KMeans(3).fit(X)
    assert calls == ["_init_centroids"]
    assert reasons() == ["a subclass or another tool has its own _init_centroids"]


def test_transform_is_served_the_rows_that_a_subclass_has_checked():
    class Doubling(KMeans):
        def _check_test_data(self, X):
            return 2 * super()._check_test_data(X)

    model = Doubling(3, random_state=0).fit(X)
    with engine.enabled(force=True, strict=True):
        found = model.transform(X)
    np.testing.assert_allclose(found, model.transform(X), rtol=1e-4)


WRAPPED = {
    "fit": (KMeans, lambda: KMeans(3, random_state=0).fit(X)),
    "kneighbors": (KNeighborsMixin, lambda: KNeighborsClassifier().fit(X, y).kneighbors(X)),
}


@pytest.mark.parametrize("wrap", [counted, Proxy])
@pytest.mark.parametrize("method", WRAPPED)
def test_a_wrapper_from_before_the_plugin_runs_once(method, wrap, monkeypatch):
    (owner, job), calls = WRAPPED[method], []
    monkeypatch.setattr(owner, method, wrap(vars(owner)[method], calls))
    with engine.enabled(force=True):
        job()
    assert calls == [method]
    assert reasons() == ["another tool wrapped this method before the plugin was switched on"]
    with engine.enabled(force=True, strict=True), pytest.raises(engine.FallbackError):
        job()


@pytest.mark.parametrize("method", WRAPPED)
def test_a_wrapper_from_after_it_runs_once_and_is_served_whenever_it_is_on(method, monkeypatch):
    (owner, job), calls = WRAPPED[method], []
    monkeypatch.setattr(owner, method, vars(owner)[method])  # To be put back at the end.
    with engine.enabled(force=True):
        setattr(owner, method, counted(vars(owner)[method], calls))
        job()
    for switch in nullcontext(), engine.enabled(force=True):
        with switch:
            job()
    report = engine.report()
    assert (len(calls), report.n_served, report.n_fallbacks) == (3, 2, 0)


def test_a_wrapper_around_a_method_that_only_leads_to_a_search_costs_nothing(monkeypatch):
    calls, stock = [], KNeighborsClassifier.predict_proba
    monkeypatch.setattr(KNeighborsClassifier, "predict_proba", counted(stock, calls))
    with engine.enabled(force=True, strict=True):
        KNeighborsClassifier().fit(X, y).predict_proba(X)
    assert (calls, reasons()) == (["predict_proba"], [None])


@pytest.mark.parametrize("cls", [KMeans, MiniBatchKMeans])
def test_sparse_rows_may_have_64_bit_indices(cls):
    narrow, wide = sparse.csr_matrix(X), sparse.csr_matrix(X)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)

    def job(rows):
        model = cls(3, random_state=0).fit(rows)
        return *outcome_of(model), model.predict(rows), model.score(rows), model.transform(rows)

    with engine.enabled(force=True, strict=True):
        assert_equal(job(wide), job(narrow))
    assert wide.indices.dtype == np.int64
