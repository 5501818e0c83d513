"""The OpenCL binaries on disk: each fault costs a compilation and nothing else."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from sklearn_gpu import CompileError, Tensor
from sklearn_gpu.runtime import Program, resolve_device
from sklearn_gpu.runtime.backends import binary_cache
from tests.tools import assert_equal, run_python

SOURCE = "kernel void count(global int* x) { x[get_global_id(0)] = get_global_id(0) + 7; }"


class Driver:
    """Its programs are their own binaries. It lists the sources that it compiles."""

    def __init__(self):
        self.compiled = []
        self.takes_binaries = True

    def build(self, code):
        if isinstance(code, str):
            self.compiled.append(code)
            return code.upper().encode() * 1000
        if not self.takes_binaries:
            raise CompileError("unknown format")
        return code

    def __call__(self, source, version="1"):
        program = binary_cache.build_cached(version, source, self.build, bytes)
        assert program == source.upper().encode() * 1000


@pytest.fixture
def folder(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "sklearn_gpu"


@pytest.fixture
def driver(folder):
    return Driver()


uses_our_cache = pytest.mark.skipif(
    (resolve_device().backend, resolve_device().kind, sys.platform) != ("dpctl", "cpu", "linux"),
    reason="this driver keeps a cache of its own",
)

WITH_A_RENAMED_FUNCTION = """
import numpy as np, warnings, sklearn_gpu
warnings.simplefilter("always")
sklearn_gpu.devices()
from dpctl.program import _program
del _program.__pyx_capi__["SyclProgram_Make"]
for dtype in "int32", "int64":
    print(sklearn_gpu.kernels.make_arange_kernel(3, dtype)().numpy())
"""


@uses_our_cache
def test_a_dpctl_that_cannot_use_the_cache_warns_once_and_works():
    done = run_python("-c", WITH_A_RENAMED_FUNCTION)
    assert done.stdout == "[0 1 2]\n" * 2, done.stderr
    assert done.stderr.count("can't keep compiled kernels") == 1


@uses_our_cache
def test_the_device_runs_a_stored_binary(folder):
    Program(resolve_device(), SOURCE.replace("7", "8"), 1)
    (other,) = folder.iterdir()
    Program(resolve_device(), SOURCE, 1)
    (own,) = set(folder.iterdir()) - {other}
    x = Tensor.empty(3, "int32")
    for binary, first in [(binary_cache._load(other.name), 8), (b"not a program", 7)]:
        binary_cache._store(own.name, binary)
        Program(resolve_device(), SOURCE, 1).launch("count", 3, x)
        assert_equal(x, np.arange(first, first + 3, dtype=np.int32))


def test_the_key_holds_source_driver_options_and_processor(driver, monkeypatch):
    for _ in range(2):
        driver("a"), driver("b"), driver("a", version="2")
    monkeypatch.setenv("CL_CONFIG_CPU_TARGET_ARCH", "corei7")
    driver("a")
    monkeypatch.setattr(binary_cache, "processor_flags", lambda: "another")
    driver("a")
    assert driver.compiled == ["a", "b", "a", "a", "a"]


def test_a_source_that_includes_a_file_is_always_compiled(driver):
    driver('#include "a.h"'), driver('#include "a.h"')
    assert len(driver.compiled) == 2


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:-1] + b"?"])
def test_a_damaged_file_is_replaced(driver, folder, damage):
    driver("a")
    (file,) = folder.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    driver("a"), driver("a")
    assert driver.compiled == ["a", "a"]


def test_a_binary_that_the_driver_refuses_is_compiled_again(driver):
    driver.takes_binaries = False
    driver("a"), driver("a")
    assert driver.compiled == ["a", "a"]


def test_a_folder_that_cannot_be_made_only_costs_time(driver, folder):
    folder.touch()
    driver("a"), driver("a")
    assert driver.compiled == ["a", "a"]


@pytest.mark.skipif(os.name != "posix", reason="needs permission bits")
def test_a_folder_that_others_can_write_is_not_trusted(driver, folder):
    driver("a")
    folder.chmod(0o777)
    driver("a")
    assert driver.compiled == ["a", "a"]


def test_concurrent_writers_leave_whole_files(driver, folder):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(driver, [letter for letter in "abcd" for _ in range(16)]))
    assert len(list(folder.iterdir())) == 4
    driver.compiled.clear()
    list(map(driver, "abcd"))
    assert driver.compiled == []


def test_the_least_recently_used_files_go(driver, folder, monkeypatch):
    monkeypatch.setattr(binary_cache, "_CACHE_BYTES", 2500)
    for age, source in enumerate("ab"):
        driver(source)
        os.utime(folder / binary_cache._name("1", source), (age, age))
    for source in "acab":
        driver(source)
    assert driver.compiled == ["a", "b", "c", "b"]
