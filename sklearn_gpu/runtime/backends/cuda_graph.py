"""A sequence of commands as a CUDA graph, which one call submits.

The nodes are added by hand. Capturing a stream would fail, here and there, whenever another
thread waited for the device meanwhile.
"""

import weakref
from collections.abc import Callable, Iterable, Sequence

from cuda.bindings import driver

from ..replay import Command
from . import Pointer, Scalar, is_forked
from .cuda_driver import (
    Kernel,
    ParameterTable,
    PrimaryContext,
    Returned,
    address_of,
    beside_captures,
    checked,
)


class _Builder:
    """Has a queue's methods, each of which adds a node after the last."""

    def __init__(self, graph: driver.CUgraph, context: PrimaryContext) -> None:
        self._graph, self._context = graph, context.handle
        self._last: list[driver.CUgraphNode] = []

    def _add(self, add_node: Callable[..., Returned], *description: object) -> None:
        self._last = [checked(add_node(self._graph, self._last, len(self._last), *description))]

    def launch(
        self, kernel: Kernel, n_groups: int, group_size: int, arguments: Sequence[Pointer | Scalar]
    ) -> None:
        table, node = ParameterTable(arguments), driver.CUDA_KERNEL_NODE_PARAMS()
        node.func, node.sharedMemBytes, _ = kernel
        node.gridDimX, node.blockDimX, node.kernelParams = n_groups, group_size, table.address
        node.gridDimY = node.gridDimZ = node.blockDimY = node.blockDimZ = 1
        self._add(driver.cuGraphAddKernelNode, node)

    def zero(self, target: Pointer, n_bytes: int) -> None:
        node = driver.CUDA_MEMSET_NODE_PARAMS()
        node.dst, node.width, node.height, node.elementSize = address_of(target), n_bytes, 1, 1
        self._add(driver.cuGraphAddMemsetNode, node, self._context)

    def copy(self, source: Pointer, target: Pointer, n_bytes: int) -> None:
        node = driver.CUDA_MEMCPY3D()
        node.srcMemoryType = node.dstMemoryType = driver.CUmemorytype.CU_MEMORYTYPE_UNIFIED
        node.srcDevice, node.dstDevice = address_of(source), address_of(target)
        node.WidthInBytes, node.Height, node.Depth = n_bytes, 1, 1
        self._add(driver.cuGraphAddMemcpyNode, node, self._context)


def _destroy(executable: driver.CUgraphExec) -> None:
    if not is_forked():
        beside_captures(driver.cuGraphExecDestroy, executable)  # A launch in flight finishes.


class Graph:
    def __init__(self, commands: Iterable[Command], context: PrimaryContext) -> None:
        with context:
            graph = checked(driver.cuGraphCreate(0))
            try:
                builder = _Builder(graph, context)
                for command in commands:
                    getattr(builder, command.operation)(*command.arguments)
                self.executable = checked(driver.cuGraphInstantiate(graph, 0))
            finally:
                driver.cuGraphDestroy(graph)
        weakref.finalize(self, _destroy, self.executable).atexit = False
