"""For devices without float64: the device screens in float32, and the host does the rest.

The host follows the kernels' orders of summation, so the results have the same bits.
"""
