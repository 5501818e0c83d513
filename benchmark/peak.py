"""Measure the CPU's float32 FMA peak, the ceiling of a brute force."""

import numpy as np

from benchmark.timing import timed

CHAINS = 12  # Enough to hide the FMA's latency, few enough for AVX2's 16 registers.
STEPS = 20_000_000
REPEATS = 10

SOURCE = """
kernel void peak(global float *data) {
    // Values come from memory and go back to it, so the compiler can't fold the loop.
    VECTOR chain[CHAINS], scale = data[CHAINS], shift = data[CHAINS + 1], sum = 0;
    for (int i = 0; i < CHAINS; i++) chain[i] = data[i];
    for (int step = 0; step < STEPS; step++) {
        #pragma unroll
        for (int i = 0; i < CHAINS; i++) chain[i] = fma(chain[i], scale, shift);
    }
    for (int i = 0; i < CHAINS; i++) sum += chain[i];
    ((global VECTOR *)data)[CHAINS + get_global_id(0)] = sum;
}
"""


def describe_cpu() -> tuple[str, float]:
    """The CPU device's description, and its peak in FLOP/s."""
    # Imported here, to keep the runtime out of the peers' processes.
    from sklearn_gpu.runtime import Tensor, build_program, resolve_device

    device = resolve_device("cpu")
    width = device.vector_width
    n_groups = 4 * device.compute_units  # Several each, so that one late core costs little.
    defines = f"#define VECTOR float{width}\n#define CHAINS {CHAINS}\n#define STEPS {STEPS}\n"
    program = build_program(device, defines + SOURCE)
    values = np.full((CHAINS + n_groups) * width, 0.5, dtype=np.float32)
    data = Tensor.from_numpy(values, device=device)

    def run() -> None:
        program.launch("peak", n_groups, data)
        device.queue.wait()

    seconds = min(timed(run)[0] for _ in range(REPEATS))
    description = f"{device.name}, {device.compute_units} cores, {32 * width}-bit vectors"
    return description, 2 * width * CHAINS * STEPS * n_groups / seconds
