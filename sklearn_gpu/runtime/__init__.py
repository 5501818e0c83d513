"""Devices, memory, tensors and compiled programs.

Each device has one in-order queue, which all threads share. Work therefore runs in the order
in which it was submitted, and a block of memory can return to the pool while a kernel still
uses it: whoever gets the block next queues behind that kernel.

Only the modules in ``backends`` import a vendor's library, and only when a device is asked for.
"""

from .config import config_context, get_config, set_config
from .device import Device
from .discovery import describe_backends, devices, resolve_device
from .errors import CompileError, DeviceError, OutOfMemoryError
from .exchange import as_tensor
from .memory import memory_stats
from .packed import PackedTensor
from .program import Program, build_program
from .regions import CopyRegion
from .tensor import Tensor

__all__ = [
    "CompileError",
    "CopyRegion",
    "Device",
    "DeviceError",
    "OutOfMemoryError",
    "PackedTensor",
    "Program",
    "Tensor",
    "as_tensor",
    "build_program",
    "config_context",
    "describe_backends",
    "devices",
    "get_config",
    "memory_stats",
    "resolve_device",
    "set_config",
]
