"""What tests of several layers share."""

import contextlib
import dataclasses
import itertools
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import sklearn_gpu
from sklearn_gpu import Tensor
from sklearn_gpu.kernels.workspace import work_buffers
from sklearn_gpu.runtime import Program, resolve_device

ROOT = Path(__file__).parent.parent
DTYPES = ["float32", "float64", "int32", "int64"]

cpu_only = pytest.mark.skipif(resolve_device().kind != "cpu", reason="the device is a GPU")


def variant(**changes):
    """The configured device, described differently."""
    return dataclasses.replace(resolve_device(), **changes)


def random(shape, dtype="float32", seed=0):
    values = np.random.default_rng(seed).standard_normal(shape)
    return np.asarray(values * (1 if np.dtype(dtype).kind == "f" else 20)).astype(dtype)


def strided(array):
    """A tensor with the array's values, whose axes have gaps, and run backwards."""
    room = Tensor.empty([2 * size + 1 for size in array.shape], array.dtype, "F")
    view = room[(slice(None, 0, -2),) * array.ndim]
    view.upload(array)
    return view


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def unaligned(X):
    moved = np.empty(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    moved[...] = X
    return moved


def on_host(result):
    return tuple(map(on_host, result)) if isinstance(result, tuple) else result.numpy()


def assert_equal(actual, expected):
    """Equal shapes, dtypes and values, for tensors or tuples of them. NaN equals NaN."""
    if not isinstance(expected, tuple):
        actual, expected = (actual,), (expected,)
    for one, other in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(np.asarray(one), np.asarray(other), strict=True)


def outcome_of(model):
    """All that a fit of k-means found."""
    numbers = np.float64(model.inertia_), np.int64(model.n_iter_)
    return model.cluster_centers_, model.labels_, *numbers


def poison(byte):
    """Fill every closure's work buffers with one byte."""
    for tensor in work_buffers():
        tensor.upload(np.full(tensor.nbytes, byte, np.uint8).view(tensor.dtype))


def stat(name):
    return sklearn_gpu.memory_stats()[name]


def allocations_in(job):
    before = stat("n_allocations")
    job()
    return stat("n_allocations") - before


@contextlib.contextmanager
def host_peak():
    """Gives a function that returns the most bytes that Python and NumPy held since the start."""
    tracemalloc.start()
    try:
        yield lambda: tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@contextlib.contextmanager
def launches():
    """Record each kernel launch as (name, work-groups, program)."""
    seen, launch = [], Program.launch

    def record(program, name, n_groups, *arguments):
        seen.append((name, n_groups, program))
        launch(program, name, n_groups, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Program, "launch", record)
        yield seen


def left_open_by_interrupt(job, owner, name, n_launches, depth=1):
    """Count the generators of ``owner.name`` that an interrupt's traceback keeps open.

    It comes after `n_launches` launches for which at least `depth` of them were open.
    """
    generator, launch, count, opened = getattr(owner, name), Program.launch, itertools.count(), []

    def watched(*arguments):
        opened.append(True)
        try:
            yield from generator(*arguments)
        finally:
            opened.pop()

    def interrupted(*arguments):
        if len(opened) >= depth and next(count) == n_launches:
            raise KeyboardInterrupt
        launch(*arguments)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt) as kept:
        patch.setattr(owner, name, watched)
        patch.setattr(Program, "launch", interrupted)
        job()
    assert kept.tb
    return len(opened)


def run_python(*arguments, cwd=ROOT, **environment):
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True
    )
