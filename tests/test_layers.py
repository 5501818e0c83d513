"""Imports keep to the order of docs/architecture.md, and form no cycle."""

import ast
from graphlib import CycleError, TopologicalSorter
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


def import_cycle(sources):
    """Return modules that import each other in a circle, if any do. Paths are the keys."""
    paths = {".".join(p.with_suffix("").parts).removesuffix(".__init__"): p for p in sources}
    graph = {}
    for module, path in paths.items():
        names = imported_names(sources[path], ".".join(path.parent.parts))
        # A name is that of a module, or of something in one.
        graph[module] = {name if name in paths else name.rpartition(".")[0] for name in names}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1][::-1]
    return []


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


def test_no_modules_import_each_other():
    sources = {
        path.relative_to(PACKAGE.parent): path.read_text(encoding="utf-8")
        for path in PACKAGE.rglob("*.py")
    }
    assert sources
    assert import_cycle(sources) == []


@pytest.mark.parametrize(
    "statement",
    [
        "from .first import name",
        "from . import first",
        "from . import name",
        "import package.first",
        "def late():\n    from .first import name",
        "if TYPE_CHECKING:\n    from .first import Name",
    ],
)
def test_a_cycle_is_noticed(statement):
    sources = {
        Path("package/__init__.py"): "from .first import name",
        Path("package/first.py"): "from . import second",
        Path("package/second.py"): "import math",
    }
    assert import_cycle(sources) == []
    assert "package.second" in import_cycle(sources | {Path("package/second.py"): statement})
