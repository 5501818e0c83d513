"""The algorithms on a device without float64. They give the same bits as on any other.

The device screens in float32. Everything in float64 is done by NumPy on the host, in the order of
the kernel that it stands in for.
"""
