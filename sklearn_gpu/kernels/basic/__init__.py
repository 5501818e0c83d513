"""Kernels that are useful on their own."""
