"""Search, Lloyd's algorithm and seeding: plain functions that call the closures slice by slice.

They take validated matrices: C-contiguous float32 or float64 arrays or tensors, or CSR. Results
for a tensor stay on its device. The functions allocate before their loops, never inside them.
"""
