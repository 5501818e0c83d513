"""Kernel factories.

``make_x_kernel(shape, dtype, ...)`` compiles once and is cached. It returns a closure that holds
its kernels and its work buffers, so that calling it allocates nothing but its result, and with
``reuse_result_buffer=True`` not even that: each call then overwrites the last result. Each thread
gets buffers of its own. Closures take strided tensors, and refuse another shape, dtype or device.

Kernels are OpenCL C in files beside their factory. A hot one has up to three forms:
``*_vector.cl`` with explicit vectors for CPUs, ``*_tiled.cl`` with work-groups for any GPU, and
``*.cuh`` for NVIDIA's tensor cores.
"""

from .basic.arange import make_arange_kernel
from .basic.convert import make_astype_kernel
from .basic.elementwise import (
    make_binary_backward_kernel,
    make_binary_kernel,
    make_unary_backward_kernel,
    make_unary_kernel,
)
from .basic.gather import make_gather_kernel
from .basic.group_sum import make_group_sum_kernel
from .basic.matmul import make_matmul_kernel
from .basic.pairwise import make_pairwise_distance_kernel
from .basic.reduce import (
    make_argmax_kernel,
    make_argmin_kernel,
    make_max_kernel,
    make_min_kernel,
    make_sum_kernel,
)
from .basic.topk import make_topk_kernel
from .basic.zeros import make_zeros_kernel
from .codecs.search import make_search_kernel
from .custom import Launch, custom_factory
from .factory import kernel_factory
from .workspace import Workspace

__all__ = [
    "Launch",
    "Workspace",
    "custom_factory",
    "kernel_factory",
    "make_arange_kernel",
    "make_argmax_kernel",
    "make_argmin_kernel",
    "make_astype_kernel",
    "make_binary_backward_kernel",
    "make_binary_kernel",
    "make_gather_kernel",
    "make_group_sum_kernel",
    "make_matmul_kernel",
    "make_max_kernel",
    "make_min_kernel",
    "make_pairwise_distance_kernel",
    "make_search_kernel",
    "make_sum_kernel",
    "make_topk_kernel",
    "make_unary_backward_kernel",
    "make_unary_kernel",
    "make_zeros_kernel",
]
