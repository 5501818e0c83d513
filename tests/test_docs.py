"""Run the manual's examples, which are written as interactive sessions."""

import doctest
import re

import pytest

from tests.tools import ROOT

_EXAMPLE = re.compile(r"(?:<!-- needs (\w+) -->\n)?```pycon\n(.*?)```", re.DOTALL)


def run_examples(page, needs=""):
    """Run a page's examples, or those after ``<!-- needs ... -->``. Tell whether all passed."""
    blocks = _EXAMPLE.findall((ROOT / "docs" / page).read_text(encoding="utf-8"))
    text = "\n".join(block for need, block in blocks if need == needs)
    test = doctest.DocTestParser().get_doctest(text, {"__name__": "example"}, page, page, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    return attempted > 0 and failed == 0


@pytest.mark.parametrize(
    "page", ["../README.md", "toolkit.md", "devices.md", "estimators.md", "plugin.md"]
)
def test_examples(page):
    assert run_examples(page)
