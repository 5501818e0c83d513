"""The GPU benchmark. It needs PyTorch and FlashLib: ``python -m benchmark.gpu``."""
