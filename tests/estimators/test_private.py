"""A private name that scikit-learn drops costs the features that use it, and not the package."""

import ast
import re
from pathlib import Path

import pytest

import sklearn_gpu
from sklearn_gpu.estimators import private
from tests.test_layers import imported_names
from tests.tools import run_python

PACKAGE = Path(sklearn_gpu.__file__).parent
NAMES = [value for value in vars(private).values() if isinstance(value, private.Private)]


def private_names(source):
    """Those that are imported, or spelled out as text."""
    texts = (node.value for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant))
    names = [*imported_names(source, "sklearn_gpu.a.b.c"), *map(str, texts)]
    return [
        name
        for name in names
        if re.fullmatch(r"sklearn[.\w]*[.:]_[\w.:]+", name) and not name.startswith("sklearn_gpu")
    ]


def test_one_file_names_them_all():
    users = {path.name for path in PACKAGE.rglob("*.py") if private_names(path.read_text("utf-8"))}
    assert users == {"private.py"}
    assert private_names("from sklearn.neighbors import _base") == ["sklearn.neighbors._base"]


@pytest.mark.parametrize("name", NAMES, ids=lambda name: name.path)
def test_each_is_there_today(name):
    assert callable(name.find())


def test_the_package_works_without_them():
    # scikit-learn's own validation reads these two at each call.
    paths = [name.path for name in NAMES if name not in (private.interval, private.string_options)]
    code = f"""
import importlib, sklearn.cluster, sklearn.impute, sklearn.neighbors
for module, name in (path.split(":") for path in {paths}):
    delattr(importlib.import_module(module), name)
from sklearn_gpu import KMeans, NearestNeighbors, engine, kmeans_plusplus
X = [[0], [1], [9]]
engine.enable()
print(NearestNeighbors(n_neighbors=1).fit(X).kneighbors()[1].ravel())
print(KMeans(2, init=X[1:]).fit(X).predict(X))
for feature in (lambda: KMeans(2).fit(X, sample_weight=[1, 2, 3]), lambda: kmeans_plusplus(X, 2)):
    try:
        feature()
    except LookupError as error:
        print(error)
"""
    done = run_python("-c", code)
    assert done.stdout.splitlines() == [
        "[1 0 1]",
        "[0 0 1]",
        "scikit-learn has no sklearn.utils.validation._check_sample_weight",
        "scikit-learn has no sklearn.utils._param_validation.validate_params",
    ], done.stderr
