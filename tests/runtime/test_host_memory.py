"""What the host has free, on made-up machines: with swap, in containers, and without /proc."""

from types import SimpleNamespace

import psutil
import pytest

from sklearn_gpu.runtime import host_memory
from sklearn_gpu.runtime.host_memory import available_ram, available_swap

GIB = 2**30
NO_V1_LIMIT = 2**63 - 4096
V1_STAT = f"rss 5\ntotal_cache {5 * GIB}\ntotal_rss {2 * GIB}\ntotal_rss_huge 7\ntotal_shmem {GIB}"
V2_STAT = f"anon {2 * GIB}\nfile {5 * GIB}\nshmem {GIB}\nanon_thp 7\nshmem_thp 7"


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Gives a function that writes a machine's files. The process has 1 GiB, and a mapped file."""

    def make(own_groups="0::/", files=None, available=32 * GIB):
        everything = {
            "proc/self/cgroup": own_groups,
            "proc/self/status": f"Name:\tpython\nVmSwap:\t{GIB // 1024} kB",
            "proc/meminfo": f"SwapTotal: {16 * GIB // 1024} kB\nSwapFree: {4 * GIB // 1024} kB",
            **{f"cgroup/{name}": text for name, text in (files or {}).items()},
        }
        for name, text in everything.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=available))

    used = SimpleNamespace(rss=3 * GIB, shared=2 * GIB)
    monkeypatch.setattr(psutil.Process, "memory_info", lambda self: used)
    monkeypatch.setattr(host_memory, "_PROC", tmp_path / "proc")
    monkeypatch.setattr(host_memory, "_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(host_memory, "_groups", host_memory._groups.__wrapped__)
    return make


def v1(folder, limit, with_swap):
    return {
        f"memory/{folder}memory.limit_in_bytes": limit,
        f"memory/{folder}memory.memsw.limit_in_bytes": with_swap,
        f"memory/{folder}memory.stat": V1_STAT,
    }


def v2(folder, limit, swap):
    return {
        f"{folder}memory.max": limit,
        f"{folder}memory.swap.max": swap,
        f"{folder}memory.stat": V2_STAT,
    }


@pytest.mark.parametrize(
    ("own_groups", "files", "ram", "swap"),
    [
        ("0::/", {}, 32, 4),
        ("0::/", v2("", "max", "max"), 32, 4),
        ("0::/", v2("", 8 * GIB, 0), 5, 0),
        ("0::/", v2("", 64 * GIB, GIB), 32, 1),
        ("0::/", {"memory.max": 8 * GIB}, 7, 4),
        ("0::/job/step", v2("job/", 8 * GIB, GIB) | v2("job/step/", "max", "max"), 5, 1),
        ("4:memory:/\n0::/", v1("", NO_V1_LIMIT, NO_V1_LIMIT), 32, 4),
        ("5:cpu:/a\n4:memory:/docker/hidden", v1("", 8 * GIB, 10 * GIB), 5, 2),
        ("4:memory:/job", v1("", NO_V1_LIMIT, NO_V1_LIMIT) | v1("job/", 8 * GIB, 8 * GIB), 5, 0),
    ],
)
def test_a_groups_other_processes_count_and_its_cache_does_not(
    machine, own_groups, files, ram, swap
):
    machine(own_groups, files)
    assert (available_ram(0), available_swap(0)) == (ram * GIB, swap * GIB)


def test_what_is_held_counts_as_far_as_it_was_written(machine):
    machine()
    assert (available_ram(5), available_swap(5)) == (32 * GIB + 5, 4 * GIB + 5)
    assert (available_ram(2**50), available_swap(2**50)) == (35 * GIB, 5 * GIB)


@pytest.mark.parametrize("full", [{"available": 0}, {"files": v2("", GIB, 0)}])
def test_small_jobs_may_run_where_nothing_seems_free(machine, full):
    machine(**full)
    assert available_ram(0) == 64 * 2**20


@pytest.mark.parametrize("error", [FileNotFoundError(), psutil.NoSuchProcess(1)])
def test_a_system_may_not_tell(machine, monkeypatch, error):
    def fail(self):
        raise error

    monkeypatch.setattr(psutil.Process, "memory_info", fail)
    assert (available_ram(0), available_swap(0)) == (None, 0)
