"""MkDocs hooks, which make pages of the README, the examples and each module's ``__all__``."""

import ast
import re
from importlib import import_module
from inspect import ismodule
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
PUBLIC_MODULES = [
    "sklearn_gpu",
    "sklearn_gpu.engine",
    "sklearn_gpu.distributed",
    "sklearn_gpu.kernels",
    "sklearn_gpu.runtime",
]


def _top_level_page(name: str) -> str:
    text = (ROOT / name).read_text(encoding="utf-8")
    return re.sub(r'(\]\(|src=")docs/', r"\1", text).replace("](LICENSE)", "](LICENSE.md)")


def _example_pages() -> dict[str, str]:
    pages = {}
    for path in sorted(ROOT.glob("examples/*.py")):
        source = path.read_text(encoding="utf-8")
        summary = ast.get_docstring(ast.parse(source)).partition("\n\n")[0]
        pages[f"examples/{path.stem}.md"] = f"# {path.name}\n\n{summary}\n\n```python\n{source}```"
    return pages


def _reference_pages() -> dict[str, str]:
    """A name that several modules export is described under the first."""
    pages, described = {}, []
    for module in map(import_module, PUBLIC_MODULES):
        lines = [f"# {module.__name__}"]
        for name in module.__all__:
            if not ismodule(value := getattr(module, name)) and value not in described:
                described.append(value)
                lines.append(f"::: {module.__name__}.{name}")
        pages[f"reference/{module.__name__}.md"] = "\n\n".join(lines)
    return pages


def on_config(config: MkDocsConfig) -> None:
    config.nav += [{"Examples": [*_example_pages()]}, {"API reference": [*_reference_pages()]}]
    config.nav.append({"Licence": "LICENSE.md"})


def on_files(files: Files, config: MkDocsConfig) -> None:
    pages = {
        "index.md": _top_level_page("README.md"),
        "CONTRIBUTING.md": _top_level_page("CONTRIBUTING.md"),
        "LICENSE.md": f"# Licence\n\n```text\n{_top_level_page('LICENSE')}```",
    }
    for path, text in (pages | _example_pages() | _reference_pages()).items():
        files.append(File.generated(config, path, content=text))


def on_page_markdown(markdown: str, **_: object) -> str:
    """Point links that leave the folder of docs to the pages made above."""
    markdown = re.sub(r"\]\((?:\.\./)?(examples/\w+)\.py\)", r"](\1.md)", markdown)
    return markdown.replace("](../README.md", "](index.md").replace("](../CONTRIB", "](CONTRIB")


def on_page_content(html: str, **_: object) -> str:
    """Docstrings name things with Sphinx's roles, which Markdown lacks."""
    return re.sub(r":(?:attr|class|data|func|meth|mod):<code>~?", "<code>", html)
