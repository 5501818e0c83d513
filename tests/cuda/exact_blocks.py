"""A pytest plugin for sanitizers: pooled blocks have room to spare, which hides a small overrun."""

import sklearn_gpu

sklearn_gpu.set_config(fast_alloc=False)
