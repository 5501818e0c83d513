"""Run the manual's examples, and check that what it links to and tells the reader to run exists."""

import doctest
import re
from importlib.util import find_spec

import pytest

from tests.tools import ROOT, run_python

DOCS = ROOT / "docs"
PAGES = {
    name: (DOCS / name).read_text(encoding="utf-8")
    for name in ["../README.md", *sorted(path.name for path in DOCS.glob("*.md"))]
}
_BLOCK = re.compile(r"^(?:<!-- needs (\w+) -->\n)?```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks_of(page, language, needs=""):
    found = _BLOCK.findall(PAGES[page])
    return [block for need, kind, block in found if (kind, need) == (language, needs)]


def run_examples(page, needs=""):
    """Run a page's examples, or those after ``<!-- needs ... -->``. Tell whether all passed."""
    text = "\n".join(blocks_of(page, "pycon", needs))
    test = doctest.DocTestParser().get_doctest(text, {"__name__": "example"}, page, page, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    return attempted > 0 and failed == 0


# The tests of Dask and of numba-dpex run the rest, where they have what those need.
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks_of(page, "pycon") and page != "dask.md"]
)
def test_examples(page):
    assert run_examples(page)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page, "python")])
def test_scripts(page):
    if page == "dask.md":
        pytest.importorskip("distributed")
    for script in blocks_of(page, "python"):
        done = run_python("-c", script)
        assert done.returncode == 0, done.stderr


def test_no_example_is_left_out():
    for page, text in PAGES.items():
        for need, kind, block in _BLOCK.findall(text):
            assert kind in ("pycon", "python", "sh", "console", "text"), (page, block)
            assert (">>>" in block) == (kind == "pycon"), (page, block)
            assert not need or (page, need) == ("toolkit.md", "dpex"), (page, block)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r'(?:\]\(|src=")(?!http)([^)"#]*)#?([^)"]*)', PAGES[page]):
        path = (DOCS / page).parent / target if target else DOCS / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_commands_exist():
    text, makefile = "".join(PAGES.values()), (ROOT / "Makefile").read_text()
    targets = set(re.findall(r"(?:`|^)make ([\w-]+)(?=`| +[A-Z#])", text, re.MULTILINE))
    assert {"demo", "test"} <= targets <= set(re.findall(r"^([\w-]+):", makefile, re.MULTILINE))
    modules = set(re.findall(r"python -m ([\w.]+)", text))
    assert modules and [name for name in modules if not find_spec(name)] == []
