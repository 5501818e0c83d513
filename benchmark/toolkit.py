"""Time the toolkit's kernels: beside PyTorch on CUDA, and beside NumPy elsewhere.

Run ``python -m benchmark.toolkit``. Inputs are already on the device, and every answer is compared
with the peer's before it is timed. Bandwidth counts the bytes read and the bytes written.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import sklearn_gpu
from sklearn_gpu import Device, Tensor, kernels
from sklearn_gpu.runtime import resolve_device

Job = Callable[[], Any]
SHAPES = {"cpu": (256, 65536), "gpu": (4096, 65536)}
BATCH_SECONDS = 0.05


class NumPy:
    name = "NumPy"
    library = np
    place = staticmethod(np.asarray)
    fetch = staticmethod(np.asarray)

    def wait(self) -> None:
        pass

    def topk(self, x: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        indices = np.argpartition(x, k - 1, axis=1)[:, :k]
        indices = np.take_along_axis(indices, np.take_along_axis(x, indices, 1).argsort(1), 1)
        return np.take_along_axis(x, indices, 1), indices


class PyTorch:
    name = "PyTorch"

    def __init__(self, device: Device) -> None:
        try:
            import torch
        except ImportError:
            raise SystemExit("Install PyTorch, or pass --peer numpy.") from None
        self.library, self._device = torch, f"cuda:{device.index}"

    def place(self, array: np.ndarray) -> Any:
        return self.library.from_numpy(array).to(self._device)

    def fetch(self, tensor: Any) -> np.ndarray:
        return tensor.cpu().numpy()

    def wait(self) -> None:
        self.library.cuda.synchronize(self._device)

    def topk(self, x: Any, k: int) -> tuple[Any, Any]:
        return tuple(self.library.topk(x, k, largest=False))


class Case(NamedTuple):
    name: str
    n_bytes: int
    ours: Job
    theirs: Job
    tolerance: float = 0.0


def best_seconds(job: Job, wait: Job, repeats: int) -> float:
    """The time of one call, in the best of several batches that each end with a wait."""

    def batch(n_calls: int) -> float:
        start = time.perf_counter()
        for _ in range(n_calls):
            job()
        wait()
        return (time.perf_counter() - start) / n_calls

    batch(1)
    n_calls = max(1, int(BATCH_SECONDS / batch(1)))
    return min(batch(n_calls) for _ in range(repeats))


def cases(values: np.ndarray, peer: Any) -> Iterator[Case]:
    shape, size, xp = values.shape, values.nbytes, peer.library
    x, y = Tensor.from_numpy(values), Tensor.from_numpy(values[::-1])
    a, b = peer.place(values), peer.place(values[::-1].copy())

    def closure(name: str, *arguments: Any) -> Callable[..., Any]:
        return getattr(kernels, f"make_{name}_kernel")(*arguments, reuse_result_buffer=True)

    def bound(function: Callable[..., Any], *arguments: Any) -> Job:
        return lambda: function(*arguments)

    for k in (10, min(1000, shape[1])):
        ours = bound(closure("topk", shape, "f4", k), x)
        yield Case(f"top-k, k={k}", size, ours, bound(peer.topk, a, k))
    for axis in (1, 0):
        ours = bound(closure("sum", shape, "f4", axis), x)
        yield Case(f"sum, axis {axis}", size, ours, bound(a.sum, axis), 1e-4)
    yield Case("sum, all", size, bound(closure("sum", shape, "f4", None), x), a.sum, 1e-4)
    yield Case(
        "argmin, axis 1", size, bound(closure("argmin", shape, "f4", 1), x), bound(a.argmin, 1)
    )
    for name, tolerance in {"square": 0.0, "exp": 1e-6}.items():
        ours = bound(closure("unary", shape, "f4", name), x)
        yield Case(name, 2 * size, ours, bound(getattr(xp, name), a), tolerance)
    yield Case(
        "add", 3 * size, bound(closure("binary", shape, shape, "f4", "add"), x, y), lambda: a + b
    )
    add_row = closure("binary", shape, shape[1:], "f4", "add")
    yield Case("add a row", 2 * size, bound(add_row, x, y[0]), lambda: a + b[0])
    n = min(values.size, 2**30)
    on_device = {} if xp is np else {"device": a.device}
    arange = closure("arange", n, "i4")
    yield Case("arange", 4 * n, arange, lambda: xp.arange(n, dtype=xp.int32, **on_device))


def check(case: Case, peer: Any) -> None:
    ours, theirs = case.ours(), case.theirs()
    if isinstance(ours, tuple):  # The peers break top-k's ties in no set order.
        ours, theirs = ours[0], theirs[0]
    np.testing.assert_allclose(
        ours.numpy(), peer.fetch(theirs), case.tolerance, equal_nan=False, err_msg=case.name
    )


def print_comparison(values: np.ndarray, peer: Any, seconds: Callable[..., float]) -> None:
    source, target = Tensor.from_numpy(values), Tensor.empty(values.shape, "f4")
    copy_rate = 2 * values.nbytes / seconds(lambda: source.copy_to(target))
    print(f"float32 {values.shape}. The driver copies at {copy_rate / 1e9:,.1f} GB/s.\n")
    print(f"| Kernel | Ours, ms | {peer.name}, ms | Speed-up | GB/s | Of copy |\n{'|---' * 6}|")
    for case in cases(values, peer):
        check(case, peer)
        ours, theirs = seconds(case.ours), seconds(case.theirs, peer.wait)
        rate = case.n_bytes / ours
        print(
            f"| {case.name} | {1e3 * ours:.3f} | {1e3 * theirs:.3f} | {theirs / ours:.2f}× "
            f"| {rate / 1e9:,.1f} | {rate / copy_rate:.0%} |",
            flush=True,
        )


def print_gains(values: np.ndarray, seconds: Callable[..., float]) -> None:
    """Time one addition, as it is at its fastest and then with each feature taken away."""
    print("\n| Elements added | Reused buffer, µs | Pooled | `fast_alloc=False` | Strided path |")
    print(f"{'|---' * 5}|")
    for size in sorted({min(values.size, n) // 256 * 256 for n in (2**10, 2**22, values.size)}):
        x = Tensor.from_numpy(values.reshape(-1)[:size].reshape(-1, 256))
        reusing = kernels.make_binary_kernel(
            x.shape, x.shape, "f4", "add", reuse_result_buffer=True
        )
        fresh = kernels.make_binary_kernel(x.shape, x.shape, "f4", "add")
        y = fresh(x, x)
        best, pooled = (seconds(lambda f=f, x=x, y=y: f(x, y)) for f in (reusing, fresh))
        with sklearn_gpu.config_context(fast_alloc=False):
            unpooled = seconds(lambda f=fresh, x=x, y=y: f(x, y))
        # With its rows in reverse, a tensor has the same bytes to read, but needs the indexing.
        strided = seconds(lambda f=reusing, x=x, y=y[::-1]: f(x, y))
        slower = (f"{1e6 * t:,.0f} ({t / best:.2f}×)" for t in (pooled, unpooled, strided))
        print(f"| {size:,} | {1e6 * best:,.0f} | {' | '.join(slower)} |", flush=True)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmark.toolkit", description=__doc__)
    parser.add_argument("--shape", type=int, nargs=2, metavar=("ROWS", "COLUMNS"))
    parser.add_argument("--peer", choices=["numpy", "torch"])
    parser.add_argument("--repeats", type=int, default=5)
    options, device = parser.parse_args(arguments), resolve_device()
    uses_torch = options.peer == "torch" if options.peer else device.backend == "cuda"
    peer = PyTorch(device) if uses_torch else NumPy()
    values = np.random.default_rng(0).random(options.shape or SHAPES[device.kind], np.float32)

    def seconds(job: Job, wait: Job = device.queue.wait) -> float:
        return best_seconds(job, wait, options.repeats)

    print(device)
    print_comparison(values, peer, seconds)
    sklearn_gpu.clear_caches()
    print_gains(values, seconds)


if __name__ == "__main__":
    main()
