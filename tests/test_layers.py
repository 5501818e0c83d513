"""Imports keep to the order of docs/architecture.md."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

import sklearn_gpu

PACKAGE = Path(sklearn_gpu.__file__).parent
LAYERS = ["runtime", "kernels", "algorithms", "estimators", "engine", "distributed"]
# The only part of the package that may import each library.
HOMES = {
    **dict.fromkeys(["cuda", "dpctl", "numba_dpex", "pyopencl"], "sklearn_gpu.runtime.backends"),
    **dict.fromkeys(["dask", "distributed"], "sklearn_gpu.distributed"),
}


def imported_names(source, package):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def misplaced_imports(source, package):
    allowed = LAYERS[: LAYERS.index(package.split(".")[1]) + 1]

    def is_allowed(name):
        library, *parts = name.split(".")
        if library != "sklearn_gpu":
            return package.startswith(HOMES.get(library, ""))
        return bool(parts) and parts[0] in allowed and not parts[-1].startswith("_")

    return [name for name in imported_names(source, package) if not is_allowed(name)]


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_public_names_of_those_before_it(layer):
    paths = sorted((PACKAGE / layer).rglob("*.py"))
    assert paths
    for path in paths:
        package = ".".join(path.parent.relative_to(PACKAGE.parent).parts)
        assert misplaced_imports(path.read_text(encoding="utf-8"), package) == [], path


@pytest.mark.parametrize(
    "statement",
    ["from ..algorithms import lloyd", "from .sources import _read", "import dpctl", "import dask"],
)
def test_a_misplaced_import_is_noticed(statement):
    assert len(misplaced_imports(statement, "sklearn_gpu.kernels")) == 1
