"""Runs a kernel with the fault that the named tool of compute-sanitizer must report."""

import sys

from sklearn_gpu import Tensor
from sklearn_gpu.runtime import build_program

SOURCE = """
kernel void memcheck(global int* x) { x[get_local_id(0) + 1] = 0; }

kernel void racecheck(global int* x) {
    local int shared[64];
    shared[get_local_id(0)] = x[get_local_id(0)];
    x[get_local_id(0)] = shared[63 - get_local_id(0)];
}
"""

if __name__ == "__main__":
    x = Tensor.empty(64, "int32", fast_alloc=False)
    build_program(x.device, SOURCE, 64).launch(sys.argv[1], 1, x)
    x.numpy()
