"""The quick part leaves out what it means to, and no more."""

import re
from fnmatch import fnmatchcase
from types import SimpleNamespace
from unittest.mock import Mock

from tests.selection import SLOW, quick_ones
from tests.tools import ROOT


def test_every_slow_test_exists():
    for file, patterns in SLOW.items():
        names = re.findall(r"^def test_(\w+)", (ROOT / "tests" / file).read_text("utf-8"), re.M)
        for pattern in patterns:
            assert any(fnmatchcase(name, pattern) for name in names), (file, pattern)


def test_the_first_case_in_each_form_is_quick():
    def case(name, **params):
        file = "tests/test_nvrtc.py"
        item = Mock(nodeid=f"{file}::{name}", originalname=name)
        item.parent, item.callspec = file, SimpleNamespace(params=params)
        return item

    new = [case("test_new", k=k, every_form=form) for k in (1, 2) for form in ("vector", "tiled")]
    assert quick_ones([case("test_every_gpu_source_compiles"), *new]) == set(new[:2])
