"""Finding the fastest form that a device really runs.

A compiler that doesn't know an instruction aborts the process. So a form beyond the device's plain
vectors is tried once in a child process, and the answer is kept with the compiled kernels.
"""

import ctypes
import os
import subprocess
import sys
from contextlib import suppress
from functools import cache

import numpy as np

from ...runtime import CompileError, Device, Tensor, resolve_device
from ...runtime.backends.binary_cache import processor_flags, remembered
from ..budget import Budget
from ..sources import load_program
from .build import build_blocks
from .forms import AMX, FORMS, ByteForm
from .goals import make_nearest_kernel
from .look import look_at
from .points import point_map
from .search import Kind

_ROWS, _WIDTH = 100, 200
_SECONDS = 60
_WRONG = 3
_REFUSALS = _WRONG, -4, -6, -11  # The others are SIGILL, SIGABRT and SIGSEGV.
_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA = 158, 0x1023, 18


def _is_permitted(form: ByteForm) -> bool:
    """Linux lets a process use matrix registers on request, and then wants larger signal stacks."""
    request = map(ctypes.c_long, (_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA))
    return form is not AMX or ctypes.CDLL(None).syscall(*request) == 0


def multiplies_rightly(form: ByteForm, device: Device, width: int = _WIDTH) -> bool:
    program = load_program(device, *form.sources, "blocks/trial.cl", **form.macros())
    n_words, rng = form.n_words(width), np.random.default_rng(0)
    tile, rows = (
        rng.integers(-20, 21, (n, 4 * n_words)) for n in (form.tile_rows, form.panel_rows)
    )
    words = [each.astype(np.uint8).view(np.int32) for each in (tile + form.bias, rows)]
    panel = Tensor.empty(form.panel_size(width), "int32", device=device)
    products = Tensor.empty((len(tile), len(rows)), "int32", device=device)
    on_device = [Tensor.from_numpy(each, device=device) for each in words]
    program.launch("multiply", 1, *on_device, n_words, panel, products)
    return np.array_equal(products.numpy(), tile @ rows.T)


def searches_rightly(form: ByteForm, device: Device) -> bool:
    """Build and run the kernels that a search would. Each row must be its own nearest."""
    X, budget = np.random.default_rng(0).random((_ROWS, _WIDTH), np.float32), Budget.of(device)
    map = point_map(look_at(lambda n: X[:n], X.shape, 1, X.size), _WIDTH, 1, form, budget)
    y = build_blocks(Tensor.from_numpy(X, device=device), map, form, 0, True, budget)
    top = budget.empty((_ROWS, 1), "float64"), budget.empty((_ROWS, 1), "int64")
    kind = Kind(X.dtype, X.dtype, 0, form, _WIDTH, 0)
    make_nearest_kernel(X.shape, kind, 1, budget=budget)(y.rows, y, top)
    return np.array_equal(top[1].numpy()[:, 0], np.arange(_ROWS))


def try_and_exit(form_name: str, device_name: str) -> None:
    form = next(form for form in FORMS if form.name == form_name)
    if not _is_permitted(form):
        sys.exit(1)  # Another process may be allowed.
    with suppress(CompileError):
        device = resolve_device(device_name)
        if multiplies_rightly(form, device) and searches_rightly(form, device):
            sys.exit(0)
    sys.exit(_WRONG)


def _ask_child(form: ByteForm, device: Device) -> bool | None:
    """Return None if the child failed for a reason that may pass."""
    code = f"import sys, {__name__} as trial; trial.try_and_exit(*sys.argv[1:])"
    command = [sys.executable, "-P", "-c", code, form.name, f"{device.backend}:{device.index}"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    with suppress(OSError, subprocess.TimeoutExpired):
        status = subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
            check=False,
        ).returncode
        return True if status == 0 else False if status in _REFUSALS else None
    return None


@cache
def runs(form: ByteForm, device: Device) -> bool:
    if not device.is_x86 or device.vector_width < form.lanes:
        return False
    if not form.features:
        return True
    # A frozen program's executable is the program itself, and no Python.
    has_python = sys.executable and not hasattr(sys, "frozen")
    if not (has_python and {*form.flags} <= {*processor_flags().split()}):
        return False
    question = f"{device.backend} {device.name} {device.driver}", repr(form)
    return remembered(*question, lambda: _ask_child(form, device)) and _is_permitted(form)


def fastest_form(device: Device) -> ByteForm | None:
    return next((form for form in FORMS if runs(form, device)), None)
